"""The loops of one structured op, around a register tile of 1-D vectors.

for each parallel loop, by its `vector` size, then its tail:
    if the tile touches no padding:                 (else the same again, with masks)
        accumulators = read the outputs
        for each reduction loop: accumulators = body(reads, accumulators)
        write the accumulators
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import product
from typing import NamedTuple

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from iree_lite.analysis import structured
from iree_lite.analysis.access import Position, contiguous_axis
from iree_lite.analysis.index import Index, apply_map, loop_indices, maximum, minimum
from iree_lite.analysis.lanewise import effects_of
from iree_lite.analysis.network import has_neutral_padding, pads_with_zeros
from iree_lite.analysis.schedule import MAX_LANES, STREAM, Schedule
from iree_lite.analysis.selection import Selection, selection_of
from iree_lite.analysis.values import bytes_of, element_of, is_array, is_tensor
from iree_lite.dialects import flow
from iree_lite.dialects.upstream import linalg, tensor, vector
from iree_lite.passes.codegen.best_trips import BestTrips
from iree_lite.passes.codegen.body import Body
from iree_lite.passes.codegen.borders import around_padding, tile_borders
from iree_lite.passes.codegen.lanes import ONE_LANE, Lanes, in_lane, mask_of, varies
from iree_lite.passes.codegen.reader import Reader
from iree_lite.passes.codegen.transposes import columns_to_rows, totals
from iree_lite.passes.schedule.elementwise import transpose_columns
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder, vector_type
from iree_lite.support.integers import ceil_div, power_of_two
from iree_lite.target.machines import Target


@dataclass(frozen=True)
class Slot:
    """One unrolled trip of a loop, or one vector of trips."""

    index: Index
    lanes: Lanes = ONE_LANE


class _Range(NamedTuple):
    """A part of a loop that becomes one scf.for."""

    start: Index
    stop: Index
    step: int
    slots_at: Callable[[Index], list[Slot]]
    """The unrolled trips at each value of the induction variable."""


Tile = Mapping[int, Sequence[Slot]]
"""A register tile: the slots of each loop."""
Point = Mapping[int, Slot]
"""One copy of the body in a register tile: one slot of each loop."""
Values = list[SSAValue]
Operands = dict[int, SSAValue]


def _points(tile: Tile, dims: Sequence[int]) -> list[dict[int, Slot]]:
    """Every combination of the slots of some loops. The last loop changes fastest."""
    return [dict(zip(dims, slots)) for slots in product(*(tile[dim] for dim in dims))]


def _only_lane(b: Builder, value: SSAValue) -> SSAValue:
    return b.insert(vector.ExtractOp(value, [0], element_of(value.type))).results[0]


class VectorNest:
    """Builds the loops for an op, under a schedule that is complete and legal for it."""

    def __init__(self, b: Builder, op: linalg.StructuredOp, schedule: Schedule, target: Target) -> None:
        self.b, self.op, self.schedule, self.target = b, op, schedule, target
        self.sizes, self.maps = structured.domain(op, b.facts), op.maps
        self.width = schedule.lanes or 1
        self.effects = effects_of(op.body.block)
        self.outputs = range(len(op.inputs), len(op.operands))
        self.notes: dict[tuple[Operation, str], None] = {}
        """How each access was made, in order."""
        loops, parallel = range(len(self.sizes)), structured.independent_loops(op)
        if parallel is None or (self.effects and schedule.lane is None):
            # The trips run as they are written, and each reads and writes the outputs in memory.
            self.outer, self.reduction, self.in_place = list(loops), [], set(self.outputs)
        else:
            self.outer = schedule.ordered(parallel)
            self.reduction = schedule.ordered([dim for dim in loops if dim not in parallel])
            self.in_place = {number for number in self.outputs if _is_updated_in_place(op.operands[number])}
        reads_own_writes = not structured.on_tensors(op) or any(map(self._needs_init, self.in_place))
        self.may_repeat_trips = parallel is not None and not self.effects and not reads_own_writes

    def _needs_init(self, number: int) -> bool:
        """Whether the old contents of an output matter."""
        return bool(self.reduction) or structured.is_read(self.op, number)

    def build(self) -> Values:
        """Build the loops, and return the op's new results."""
        destinations = [
            output if number in self.in_place else shaped.empty_like(self.b, output)
            for number, output in zip(self.outputs, self.op.outputs)
            if is_tensor(output)
        ]
        return self._loops(self.outer, {}, destinations, self._interior_or_border_tile)

    # Loops

    def _loops(
        self, dims: Sequence[int], tile: Tile, carried: Values, body: Callable[[Tile, Values], Values]
    ) -> Values:
        """Loops over `dims`, around a body that gets the tile with their slots added."""
        if not dims:
            return body(tile, carried)
        dim, *inner = dims

        def trip(part: _Range, index: Index, values: Values) -> Values:
            return self._loops(inner, {**tile, dim: part.slots_at(index)}, values, body)

        for part in self._dynamic_ranges(dim) if self.sizes[dim].terms else self._static_ranges(dim):
            carried = self.b.loop(part.start, part.stop, part.step, carried, partial(trip, part))
        return carried

    def _width_of(self, dim: int) -> int:
        """The trips of a loop in one slot."""
        return self.width if dim == self.schedule.lane else 1

    def _dynamic_ranges(self, dim: int) -> Iterator[_Range]:
        """A loop of unknown size: whole register tiles, then single trips or vectors, and masks last."""
        size, step, width = self.sizes[dim], self.schedule.vector[dim], self._width_of(dim)
        if size.high <= width and width > 1:
            yield _Range(Index(), minimum(size, 1), 1, lambda _: [self._slot(dim, Index(), size)])
            return

        masks_are_free = width > 1 and self.target.has_mask_registers
        steps = [step, width] if step > width and step % width == 0 and not masks_are_free else [step]
        start = Index()
        if dim in self.schedule.overlap and self._may_repeat_rows(dim):
            yield from self._row_ranges(dim)
            return
        if step > 1 and dim in self.schedule.overlap and self.may_repeat_trips and dim in self.outer:
            # The last tile moves back, so that only a loop shorter than one tile is left with a tail.
            start, steps = minimum(size, size // step * 2 * step), []
            last = maximum(size - step, 0)
            yield _Range(Index(), start, step, lambda at: self._slots(dim, step, minimum(at, last)))
        for count in steps:
            stop = size - size % count
            yield _Range(start, stop, count, partial(self._slots, dim, count))
            start = stop

        def masked_slot(index: Index) -> list[Slot]:
            is_only_trip = steps[-1:] == [width]  # Then the mask is the same in every row.
            return [self._slot(dim, index, size % width if is_only_trip else minimum(width, size - index))]

        if steps[-1:] != [1]:
            yield _Range(start, size, width, masked_slot)

    def _row_ranges(self, dim: int) -> Iterator[_Range]:
        """Whole register tiles, then half tiles that may repeat the last row, and a lone last row."""
        size, step = self.sizes[dim], self.schedule.vector[dim]
        stop, half = size - size % step, ceil_div(step, 2)
        yield _Range(Index(), stop, step, partial(self._slots, dim, step))
        yield _Range(stop, size - 1, half, lambda at: [Slot(minimum(at + n, size - 1)) for n in range(half)])
        yield _Range(stop + (size % step - 1).ceildiv(half) * half, size, 1, partial(self._slots, dim, 1))

    def _may_repeat_rows(self, dim: int) -> bool:
        """Whether a register tile may have a trip of a loop twice.

        A reduction reads all its accumulators before it writes any, so both copies store the same value.
        """
        lane = self.schedule.lane
        is_row = dim in self.outer and dim != lane and self.schedule.vector[dim] > 2
        is_stored_apart = dim not in map(self._contiguous_loop, self.outputs)
        return bool(self.reduction) and not self.effects and lane in self.outer and is_row and is_stored_apart

    def _static_ranges(self, dim: int) -> list[_Range]:
        """A loop of known size: whole register tiles, and a tail that is peeled or overlaps the last one."""
        size = self.sizes[dim]
        step = max(min(self.schedule.vector[dim], size.offset), 1)
        tail = size.offset % step
        may_overlap = self.may_repeat_trips and dim in self.outer and self._width_of(dim) == 1
        if tail and may_overlap and dim in self.schedule.overlap:
            return [_Range(Index(), size, step, lambda at: self._slots(dim, step, minimum(at, size - step)))]
        whole_tiles = _Range(Index(), size - tail, step, partial(self._slots, dim, step))
        return [whole_tiles, _Range(size - tail, size, max(tail, 1), partial(self._slots, dim, tail))]

    def _slots(self, dim: int, count: int, start: Index) -> list[Slot]:
        """The slots for `count` trips of a loop. Without cheap masks, a partial last vector moves back."""
        width = self._width_of(dim)
        slots = [self._slot(dim, start + at, Index(min(width, count - at))) for at in range(0, count, width)]
        last_whole = start + (count - width)
        may_move_back = last_whole.low >= 0 and self.may_repeat_trips and not self.reduction
        if count % width and may_move_back and not self.target.has_mask_registers:
            slots[-1] = self._slot(dim, last_whole, Index(width))
        return slots

    def _slot(self, dim: int, start: Index, live: Index) -> Slot:
        if dim != self.schedule.lane:
            return Slot(start)
        lanes = Lanes(self.width, live)
        return Slot(start + lanes.number, lanes)

    # One register tile

    def _interior_or_border_tile(self, tile: Tile, destinations: Values) -> Values:
        """A branch between a version of the tile that meets no pad, and one with masks.

        Where masks are slow, a tile that lies wholly on a pad's border gets a version that loads nothing.
        """

        if self._may_skip_padding:
            return self._tile(Reader(self.b, self.notes), tile, destinations)
        b, spans = self.b, {dim: (slots[0].index, slots[-1].index) for dim, slots in tile.items()}
        borders = tile_borders(b, self.op, self.sizes, spans, self.width)

        def version(assumed: Sequence[Index] = (), beyond: int | None = None) -> Values:
            return self._tile(Reader(b, self.notes, assumed, beyond), tile, destinations)

        def border() -> Values:
            if self.reduction or self.target.has_mask_registers or not borders.reaching:
                return version()
            beyond = partial(version, (), borders.only_padded)
            return (
                beyond()
                if borders.is_never_crossed
                else b.branch(b.all_nonnegative(borders.reaching), version, beyond)
            )

        return b.branch(b.all_nonnegative(borders.interior), partial(version, borders.interior), border)

    def _tile(self, reader: Reader, tile: Tile, carried: Values) -> Values:
        destinations = dict(zip(self.outputs, carried or self.op.outputs))
        inits = {n: destinations[n] if n in self.in_place else self.op.operands[n] for n in self.outputs}
        if self.schedule.lane not in self.reduction:
            self._parallel_lanes_tile(reader, tile, inits, destinations)
        elif selection := selection_of(self.op):
            for point in _points(tile, self.outer):
                self._select(reader, selection, point, inits, destinations)
        else:
            self._reduction_lanes_tile(reader, tile, inits, destinations)
        return list(destinations.values()) if carried else []

    def _parallel_lanes_tile(
        self, reader: Reader, tile: Tile, inits: Operands, destinations: Operands
    ) -> None:
        """Build a tile in which each lane has an output element of its own, and update `destinations`."""
        transposed = self._transposed_loop(tile)
        points = _points(tile, sorted(self.outer, key=lambda dim: dim == transposed))
        wanted = {number: init for number, init in inits.items() if self._needs_init(number)}
        self._announce_reads(reader, wanted, points)
        states = [{n: self._read(reader, n, init, point) for n, init in wanted.items()} for point in points]
        if self.reduction:
            start = [[self._as_vector(value) for value in state.values()] for state in states]
            results = iter(self._reduce(reader, points, start))
        else:
            self._announce_reads(reader, dict(enumerate(self.op.inputs)), points)
            # Computed lazily, so that each result is stored before the next one takes a register.
            results = (self._run_body(reader, point, state) for point, state in zip(points, states))
        count = 1 if transposed is None else len(tile[transposed])
        for first in range(0, len(points), count):
            group = points[first : first + count]
            by_point = [next(results) for _ in group]
            for number, values in zip(self.outputs, zip(*by_point)):
                destinations[number] = self._write(number, destinations[number], group, values, transposed)

    def _reduction_lanes_tile(
        self, reader: Reader, tile: Tile, inits: Operands, destinations: Operands
    ) -> None:
        """Build a tile whose lanes hold partial sums of one output element, and update `destinations`.

        Output elements that are neighbours in memory are totalled together, into the lanes of one vector.
        """
        b, combiners, lane = self.b, structured.combiners(self.op) or [], self.schedule.lane or 0
        row = self._contiguous_loop(self.outputs[0])
        points = _points(tile, sorted(self.outer, key=lambda dim: dim == row))
        vectors_per_step = max(
            ceil_div(min(self.schedule.vector[lane], self.sizes[lane].high), self.width), 1
        )
        identities = [
            b.constant(c.identity, vector_type(c.op.results[0].type, self.width)) for c in combiners
        ]
        partials = self._reduce(reader, points, [identities * vectors_per_step] * len(points))

        all_have_row = all(self._contiguous_loop(number) == row for number in self.outputs)
        row_length = len(tile[row]) if row is not None and all_have_row else 1
        for first in (n for n in range(len(points)) if n % row_length % self.width == 0):
            count = min(row_length - first % row_length, self.width)
            lanes, point = Lanes(power_of_two(count), Index(count)), points[first]
            if row is not None:
                point = {**point, row: Slot(point[row].index + lanes.number)}
            for n, (number, combiner) in enumerate(zip(self.outputs, combiners)):
                merge, position = partial(b.binary, combiner.merge), self._position(number, point)
                vectors = [
                    reduce(merge, each[n :: len(combiners)]) for each in partials[first : first + count]
                ]
                total = totals(b, combiner.merge, vectors)
                init = reader.operand(self.op, number, inits[number], position, lanes)
                if count == 1:
                    value = merge(init, _only_lane(b, total))
                else:
                    value = merge(b.splat(init, lanes.width), total)
                destinations[number] = self._store(value, destinations[number], position, lanes)

    def _select(
        self, reader: Reader, selection: Selection, point: Point, inits: Operands, destinations: Operands
    ) -> None:
        """Build one output element of a selection whose lanes search its innermost loop."""
        b, lane = self.b, self.schedule.lane or 0
        vectors = power_of_two(ceil_div(min(self.schedule.vector[lane], MAX_LANES), self.width))

        def row(tile: Tile, carried: Values) -> Values:
            outer = {**point, **{dim: slots[0] for dim, slots in tile.items()}}

            def keys_at(start: Index) -> SSAValue:
                at = {**outer, lane: self._slot(lane, start, Index(self.width))}
                return self._as_vector(self._body(reader, at, {}).value(selection.key))

            def trip(index: Index, olds: Values) -> Values:
                return self._run_body(reader, {**outer, lane: Slot(index)}, dict(zip(self.outputs, olds)))

            search = BestTrips(b, selection, self.width, vectors, keys_at)
            return b.loop(*search.among(self.sizes[lane], carried[selection.output]), 1, carried, trip)

        start = [self._read(reader, number, init, point) for number, init in inits.items()]
        finals = self._loops([dim for dim in self.reduction if dim != lane], {}, start, row)
        for number, value in zip(self.outputs, finals):
            position = self._position(number, point)
            destinations[number] = self._store(value, destinations[number], position, ONE_LANE)

    def _position(self, number: int, point: Point) -> Position:
        indices = [point[dim].index if dim in point else Index() for dim in range(len(self.sizes))]
        return tuple(apply_map(self.maps[number], indices))

    def _lanes(self, point: Point) -> Lanes:
        lane = self.schedule.lane
        return point[lane].lanes if lane is not None and lane in point else ONE_LANE

    def _announce_reads(
        self, reader: Reader, sources: Mapping[int, SSAValue], points: Sequence[Point]
    ) -> None:
        """Tell the reader what is coming, so that reads of neighbouring elements can share a transpose."""
        for number, source in sources.items():
            if self.schedule.lane in self.maps[number].used_dims():
                for point in points:
                    reader.expect(source, self._position(number, point), self._lanes(point))

    def _read(self, reader: Reader, number: int, source: SSAValue, point: Point) -> SSAValue:
        if not is_array(source):
            return source
        return reader.operand(self.op, number, source, self._position(number, point), self._lanes(point))

    def _run_body(self, reader: Reader, point: Point, state: Mapping[int, SSAValue]) -> Values:
        return self._body(reader, point, state).run(self.effects)

    def _body(self, reader: Reader, point: Point, state: Mapping[int, SSAValue]) -> Body:
        """One copy of the body. `state` has the outputs' current values, by operand number."""

        def argument(number: int) -> SSAValue:
            return (
                state[number]
                if number in state
                else self._read(reader, number, self.op.operands[number], point)
            )

        lanes, indices = self._lanes(point), [point[dim].index for dim in range(len(self.sizes))]
        extract = partial(reader.extract, lanes)
        return Body(self.b, self.op.body.block, lanes, indices, argument, extract)

    # Reductions

    def _update_order(self, points: Sequence[Point]) -> list[tuple[int, Point]]:
        """The points with their numbers, in the order that needs the fewest registers for operands.

        The operand with fewer values in a step stays in registers while the other streams past it.
        """
        lane = self.schedule.lane
        counts = {dim: len({point[dim] for point in points}) for dim in self.outer}
        vectors_stay = lane is not None and counts.get(lane, 1) ** 2 <= len(points)
        dims = sorted(self.outer, key=lambda dim: (vectors_stay and dim == lane, -counts[dim]))
        return sorted(enumerate(points), key=lambda pair: [pair[1][dim].index.offset for dim in dims])

    @cached_property
    def _may_skip_padding(self) -> bool:
        """Whether the padding is neutral, and a point is on it or off it for all of the innermost loop."""
        lane, reduction = self.schedule.lane, self.reduction
        if not reduction or lane not in self.outer or not has_neutral_padding(self.op):
            return False
        position = apply_map(self.maps[0], loop_indices(self.sizes))
        access = Reader(self.b, {}).resolve(self.op.inputs[0], position, ONE_LANE)
        loops = {symbol.key for bound in access.bounds for symbol in bound.symbols()}
        is_plain = len(access.borders) == 1 and pads_with_zeros(access.borders[0].pad)
        is_jammed = any(self.schedule.vector[dim] > 1 for dim in reduction[:-1])
        return is_plain and not is_jammed and loops.isdisjoint((lane, reduction[-1]))

    def _padding_bounds(self, points: Sequence[Point], taps: Tile) -> list[list[Index]]:
        """For each point, the forms that are negative if it reads the padding at one tap of the window."""
        [tap] = _points(taps, self.reduction[:-1])
        tap[self.reduction[-1]] = Slot(loop_indices(self.sizes)[self.reduction[-1]])
        reader, source = Reader(self.b, {}), self.op.inputs[0]
        return [
            reader.resolve(source, self._position(0, {**point, **tap}), ONE_LANE).bounds for point in points
        ]

    def _reduce(self, reader: Reader, points: Sequence[Point], start: list[Values]) -> list[Values]:
        """Build the reduction loops, and return the final accumulators of each point.

        A point has an accumulator for each output, times the unrolled vectors if the lane loop reduces.
        The loops carry them all in one flat list.
        """
        b, lane, outputs, per_point = self.b, self.schedule.lane, len(self.outputs), len(start[0])
        numbered_points = self._update_order(points)

        def step(reader: Reader, numbers: Collection[int], tile: Tile, carried: Values) -> Values:
            """Update the points with these numbers."""
            carried, steps = list(carried), _points(tile, self.reduction)
            inputs = dict(enumerate(self.op.inputs))
            self._announce_reads(reader, inputs, [{**outer, **inner} for inner in steps for outer in points])
            for inner, (number, outer) in product(
                steps, [pair for pair in numbered_points if pair[0] in numbers]
            ):
                point = {**outer, **inner}
                vector_number = tile[lane].index(point[lane]) if lane is not None and lane in tile else 0
                first = number * per_point + vector_number * outputs
                olds = carried[first : first + outputs]
                news = map(self._as_vector, self._run_body(reader, point, dict(zip(self.outputs, olds))))
                live = mask_of(b, self._lanes(point).bounds, self.width) if lane in tile else None
                carried[first : first + outputs] = [
                    new if live is None else b.select(live, new, old) for new, old in zip(news, olds)
                ]
            return carried

        def innermost_loop(tile: Tile, carried: Values) -> Values:
            def update(numbers: Sequence[int], assumed: Sequence[Index]) -> Values:
                body = partial(step, Reader(b, self.notes, assumed), numbers)
                return self._loops(self.reduction[-1:], tile, carried, body)

            return around_padding(b, self._padding_bounds(points, tile), update, carried)

        first_values = [value for values in start for value in values]
        if self._may_skip_padding:
            final = self._loops(self.reduction[:-1], {}, first_values, innermost_loop)
        else:
            final = self._loops(self.reduction, {}, first_values, partial(step, reader, range(len(points))))
        return [final[at : at + per_point] for at in range(0, len(final), per_point)]

    def _as_vector(self, value: SSAValue) -> SSAValue:
        return value if self.schedule.lane is None else self.b.splat(value, self.width)

    # Writes

    def _contiguous_loop(self, number: int) -> int | None:
        """The loop that goes through neighbouring elements of an operand."""
        axis = contiguous_axis(self.op.operands[number])
        return None if axis is None else structured.plain_dim(self.maps[number].results[axis])

    def _transposed_loop(self, tile: Tile) -> int | None:
        """The unrolled loop, if any, along which an output is contiguous when the lanes are not."""
        lane = self.schedule.lane
        if lane is None or lane not in tile or any(slot.lanes.live.terms for slot in tile[lane]):
            return None
        loops = map(self._contiguous_loop, self.outputs)
        return next((dim for dim in loops if dim is not None and dim != lane and len(tile[dim]) > 1), None)

    def _write(
        self,
        number: int,
        destination: SSAValue,
        points: Sequence[Point],
        values: Sequence[SSAValue],
        row: int | None,
    ) -> SSAValue:
        """Store an output's values at some points, by a register transpose if they run along its rows."""
        b, lanes = self.b, self._lanes(points[0])
        positions = [self._position(number, point) for point in points]
        if row is None or row != self._contiguous_loop(number):
            for position, value in zip(positions, values):
                destination = self._store(value, destination, position, lanes)
            return destination
        self.notes[self.op, f"operand {number} is written by register transposes"] = None
        size = transpose_columns(self.width, bytes_of(destination.type), len(values))
        for first in range(0, len(values), size):
            columns = [self._as_vector(value) for value in values[first : first + size]]
            part = Lanes(power_of_two(len(columns)), Index(len(columns)))
            rows = columns_to_rows(b, (columns * size)[: part.width], lanes.live.offset)
            for lane, value in enumerate(rows):
                at = list(in_lane(positions[first], lane))
                at[contiguous_axis(self.op.operands[number]) or 0] += part.number
                value = _only_lane(b, value) if part.width == 1 else value
                destination = self._store(value, destination, at, part)
        return destination

    def _store(
        self, value: SSAValue, destination: SSAValue, position: Sequence[Index], lanes: Lanes
    ) -> SSAValue:
        b = self.b
        axis = next((axis for axis, index in enumerate(position) if varies(index)), None)
        if axis is None:
            return shaped.store(b, value, destination, position)
        mask = mask_of(b, lanes.bounds, lanes.width)
        stream: dict[str, Attribute] = {STREAM: UnitAttr()} if self.schedule.stream and mask is None else {}
        return shaped.write_row(
            b, b.splat(value, lanes.width), destination, in_lane(position, 0), mask, axis, stream
        )


def _is_carried(value: SSAValue) -> bool:
    """Whether a value is an argument of a loop's body."""
    parent = value.block.parent_op() if isinstance(value, BlockArgument) else None
    return parent is not None and parent.name.startswith("scf.")


def _is_updated_in_place(output: SSAValue) -> bool:
    """Whether the nest writes into an output itself, rather than reading it and writing a new tensor.

    It does for a memref, and for a tensor that already has a place which nothing else uses: one that a loop
    carries or a dispatch loads, or a slice of such a one.
    """
    if not is_tensor(output):
        return True
    while output.has_one_use() and isinstance(output.owner, tensor.ExtractSliceOp | tensor.CastOp):
        output = output.owner.operands[0]
        if _is_carried(output) or isinstance(output.owner, flow.TensorLoadOp):
            return True
    return output.has_one_use() and (_is_carried(output) or isinstance(output.owner, flow.TensorLoadOp))
