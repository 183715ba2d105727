"""The loops of one structured op, around a register tile of 1-D vectors.

for each parallel loop, by its `vector` size, then its tail:
    if the tile touches no padding:                 (else the same again, with masks)
        accumulators = read the outputs
        for each reduction loop: accumulators = body(reads, accumulators)
        write the accumulators

`tile_loops.py` builds each loop, and `points.py` each read, copy of the body and write.
"""

from collections.abc import Collection, Sequence
from functools import cached_property, partial, reduce
from itertools import product

from iree_lite.analysis import structured
from iree_lite.analysis.index import Index
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.selection import selection_of
from iree_lite.analysis.values import is_tensor
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.codegen.best_trips import select
from iree_lite.passes.codegen.borders import around_padding, may_skip_padding, padding_bounds, tile_borders
from iree_lite.passes.codegen.lanes import Lanes, first_lane, mask_of
from iree_lite.passes.codegen.points import Points
from iree_lite.passes.codegen.reader import Reader
from iree_lite.passes.codegen.tile_loops import Operands, Point, Slot, Tile, TileLoops, Values, points_of
from iree_lite.passes.codegen.transposes import totals
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder, vector_type
from iree_lite.support.integers import ceil_div, power_of_two
from iree_lite.target.machines import Target


class VectorNest:
    """Builds the loops for an op, under a schedule that is complete and legal for it."""

    def __init__(self, b: Builder, op: linalg.StructuredOp, schedule: Schedule, target: Target) -> None:
        self.b, self.op, self.schedule, self.target = b, op, schedule, target
        self.loops = TileLoops(b, op, schedule, target)
        self.at = Points(self.loops)
        self.notes = self.at.notes

    @cached_property
    def skips_padding(self) -> bool:
        return may_skip_padding(self.loops)

    def build(self) -> Values:
        """Build the loops, and return the op's new results."""
        destinations = [
            output if number in self.loops.in_place else shaped.empty_like(self.b, output)
            for number, output in zip(self.loops.outputs, self.op.outputs)
            if is_tensor(output)
        ]
        return self.loops.around(self.loops.outer, {}, destinations, self._interior_or_border_tile)

    def _interior_or_border_tile(self, tile: Tile, destinations: Values) -> Values:
        """A branch between a version of the tile that meets no pad, and one with masks.

        Where masks are slow, a tile that lies wholly on a pad's border gets a version that loads nothing.
        """

        if self.skips_padding:
            return self._tile(Reader(self.b, self.notes), tile, destinations)
        b, spans = self.b, {dim: (slots[0].index, slots[-1].index) for dim, slots in tile.items()}
        borders = tile_borders(b, self.op, self.loops.sizes, spans, self.loops.width)

        def version(assumed: Sequence[Index] = (), beyond: int | None = None) -> Values:
            return self._tile(Reader(b, self.notes, assumed, beyond), tile, destinations)

        def border() -> Values:
            if self.loops.reduction or self.target.has_mask_registers or not borders.reaching:
                return version()
            beyond = partial(version, (), borders.only_padded)
            return (
                beyond()
                if borders.is_never_crossed
                else b.branch(b.all_nonnegative(borders.reaching), version, beyond)
            )

        return b.branch(b.all_nonnegative(borders.interior), partial(version, borders.interior), border)

    def _tile(self, reader: Reader, tile: Tile, carried: Values) -> Values:
        destinations = dict(zip(self.loops.outputs, carried or self.op.outputs))
        inits = {
            n: destinations[n] if n in self.loops.in_place else self.op.operands[n]
            for n in self.loops.outputs
        }
        if self.schedule.lane not in self.loops.reduction:
            self._parallel_lanes_tile(reader, tile, inits, destinations)
        elif selection := selection_of(self.op):
            for point in points_of(tile, self.loops.outer):
                select(self.at, reader, selection, point, inits, destinations)
        else:
            self._reduction_lanes_tile(reader, tile, inits, destinations)
        return list(destinations.values()) if carried else []

    def _parallel_lanes_tile(
        self, reader: Reader, tile: Tile, inits: Operands, destinations: Operands
    ) -> None:
        """Build a tile in which each lane has an output element of its own, and update `destinations`."""
        transposed = self.at.transposed_loop(tile)
        points = points_of(tile, sorted(self.loops.outer, key=lambda dim: dim == transposed))
        wanted = {number: init for number, init in inits.items() if self.loops.needs_init(number)}
        self.at.announce_reads(reader, wanted, points)
        states = [{n: self.at.read(reader, n, init, point) for n, init in wanted.items()} for point in points]
        if self.loops.reduction:
            start = [[self.at.as_vector(value) for value in state.values()] for state in states]
            results = iter(self._reduce(reader, points, start))
        else:
            self.at.announce_reads(reader, dict(enumerate(self.op.inputs)), points)
            # Computed lazily, so that each result is stored before the next one takes a register.
            results = (self.at.run_body(reader, point, state) for point, state in zip(points, states))
        count = 1 if transposed is None else len(tile[transposed])
        for first in range(0, len(points), count):
            group = points[first : first + count]
            by_point = [next(results) for _ in group]
            for number, values in zip(self.loops.outputs, zip(*by_point)):
                destinations[number] = self.at.write(number, destinations[number], group, values, transposed)

    def _reduction_lanes_tile(
        self, reader: Reader, tile: Tile, inits: Operands, destinations: Operands
    ) -> None:
        """Build a tile whose lanes hold partial sums of one output element, and update `destinations`.

        Output elements that are neighbours in memory are totalled together, into the lanes of one vector.
        """
        b, combiners, lane = self.b, structured.combiners(self.op) or [], self.schedule.lane or 0
        row = self.loops.contiguous_loop(self.loops.outputs[0])
        points = points_of(tile, sorted(self.loops.outer, key=lambda dim: dim == row))
        vectors_per_step = max(
            ceil_div(min(self.schedule.vector[lane], self.loops.sizes[lane].high), self.loops.width), 1
        )
        identities = [
            b.constant(c.identity, vector_type(c.op.results[0].type, self.loops.width)) for c in combiners
        ]
        partials = self._reduce(reader, points, [identities * vectors_per_step] * len(points))

        all_have_row = all(self.loops.contiguous_loop(number) == row for number in self.loops.outputs)
        row_length = len(tile[row]) if row is not None and all_have_row else 1
        for first in (n for n in range(len(points)) if n % row_length % self.loops.width == 0):
            count = min(row_length - first % row_length, self.loops.width)
            lanes, point = Lanes(power_of_two(count), Index(count)), points[first]
            if row is not None:
                point = {**point, row: Slot(point[row].index + lanes.number)}
            for n, (number, combiner) in enumerate(zip(self.loops.outputs, combiners)):
                merge, position = partial(b.binary, combiner.merge), self.at.position(number, point)
                vectors = [
                    reduce(merge, each[n :: len(combiners)]) for each in partials[first : first + count]
                ]
                total = totals(b, combiner.merge, vectors)
                init = reader.operand(self.op, number, inits[number], position, lanes)
                if count == 1:
                    value = merge(init, first_lane(b, total))
                else:
                    value = merge(b.splat(init, lanes.width), total)
                destinations[number] = self.at.store(value, destinations[number], position, lanes)

    def _update_order(self, points: Sequence[Point]) -> list[tuple[int, Point]]:
        """The points with their numbers, in the order that needs the fewest registers for operands.

        The operand with fewer values in a step stays in registers while the other streams past it.
        """
        lane = self.schedule.lane
        counts = {dim: len({point[dim] for point in points}) for dim in self.loops.outer}
        vectors_stay = lane is not None and counts.get(lane, 1) ** 2 <= len(points)
        dims = sorted(self.loops.outer, key=lambda dim: (vectors_stay and dim == lane, -counts[dim]))
        return sorted(enumerate(points), key=lambda pair: [pair[1][dim].index.offset for dim in dims])

    def _reduce(self, reader: Reader, points: Sequence[Point], start: list[Values]) -> list[Values]:
        """Build the reduction loops, and return the final accumulators of each point.

        A point has an accumulator for each output, times the unrolled vectors if the lane loop reduces.
        The loops carry them all in one flat list.
        """
        b, lane, outputs, per_point = self.b, self.schedule.lane, len(self.loops.outputs), len(start[0])
        numbered_points = self._update_order(points)

        def step(reader: Reader, numbers: Collection[int], tile: Tile, carried: Values) -> Values:
            """Update the points with these numbers."""
            carried, steps = list(carried), points_of(tile, self.loops.reduction)
            inputs = dict(enumerate(self.op.inputs))
            self.at.announce_reads(
                reader, inputs, [{**outer, **inner} for inner in steps for outer in points]
            )
            for inner, (number, outer) in product(
                steps, [pair for pair in numbered_points if pair[0] in numbers]
            ):
                point = {**outer, **inner}
                vector_number = tile[lane].index(point[lane]) if lane is not None and lane in tile else 0
                first = number * per_point + vector_number * outputs
                olds = carried[first : first + outputs]
                news = map(
                    self.at.as_vector, self.at.run_body(reader, point, dict(zip(self.loops.outputs, olds)))
                )
                live = mask_of(b, self.at.lanes(point).bounds, self.loops.width) if lane in tile else None
                carried[first : first + outputs] = [
                    new if live is None else b.select(live, new, old) for new, old in zip(news, olds)
                ]
            return carried

        def innermost_loop(tile: Tile, carried: Values) -> Values:
            def update(numbers: Sequence[int], assumed: Sequence[Index]) -> Values:
                body = partial(step, Reader(b, self.notes, assumed), numbers)
                return self.loops.around(self.loops.reduction[-1:], tile, carried, body)

            return around_padding(b, padding_bounds(self.at, points, tile), update, carried)

        first_values = [value for values in start for value in values]
        if self.skips_padding:
            final = self.loops.around(self.loops.reduction[:-1], {}, first_values, innermost_loop)
        else:
            final = self.loops.around(
                self.loops.reduction, {}, first_values, partial(step, reader, range(len(points)))
            )
        return [final[at : at + per_point] for at in range(0, len(final), per_point)]
