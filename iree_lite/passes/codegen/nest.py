"""The loops of one structured op, around a register tile of 1-D vectors.

for each independent loop, by its `vector` size, then its tail:
    if the tile is inside every pad:                (else the same again, with masks)
        accumulators = read the outputs
        for each reduction loop: accumulators = body(reads, accumulators)
        write the accumulators
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from iree_lite.analysis import structured
from iree_lite.analysis.access import Position, contiguous_axis
from iree_lite.analysis.index import Index, Symbol, apply_map, minimum
from iree_lite.analysis.schedule import STREAM, Schedule
from iree_lite.analysis.values import bytes_of, element_of, is_array, is_tensor
from iree_lite.dialects import flow
from iree_lite.dialects.upstream import linalg, tensor, vector
from iree_lite.passes.codegen.body import Body, effects_of
from iree_lite.passes.codegen.lanes import LANE, ONE_LANE, Lanes, in_lane, mask_of, varies
from iree_lite.passes.codegen.reader import Reader
from iree_lite.passes.codegen.transposes import block_size, columns_to_rows, power_of_two, totals
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder, vector_type
from iree_lite.target.machines import Target


@dataclass(frozen=True)
class Slot:
    """One unrolled trip of a loop, or one vector of trips."""

    index: Index
    lanes: Lanes = ONE_LANE


Tile = Mapping[int, Sequence[Slot]]
Point = Mapping[int, Slot]
Values = list[SSAValue]
Operands = dict[int, SSAValue]


def _points(tile: Tile, dims: Sequence[int]) -> list[dict[int, Slot]]:
    return [dict(zip(dims, slots)) for slots in product(*(tile[dim] for dim in dims))]


def _only_lane(b: Builder, value: SSAValue) -> SSAValue:
    return b.insert(vector.ExtractOp(value, [0], element_of(value.type))).results[0]


class Nest:
    """Builds the loops for an op, under a schedule that is complete and legal for it."""

    def __init__(self, b: Builder, op: linalg.StructuredOp, schedule: Schedule, target: Target) -> None:
        self.b, self.op, self.schedule, self.target = b, op, schedule, target
        self.sizes, self.maps = structured.domain(op, b.facts), op.maps
        self.width = schedule.lanes or 1
        self.effects = effects_of(op.body.block)
        self.outputs = range(len(op.inputs), len(op.operands))
        self.notes: dict[tuple[Operation, str], None] = {}
        """How each access was made, in order."""
        loops, independent = range(len(self.sizes)), structured.independent_loops(op)
        if independent is None or (self.effects and schedule.lane is None):
            self.outer, self.inner, self.in_place = list(loops), [], set(self.outputs)
        else:
            self.outer = schedule.ordered(independent)
            self.inner = schedule.ordered([dim for dim in loops if dim not in independent])
            self.in_place = {number for number in self.outputs if _is_worth_updating(op.operands[number])}
        # Doing a trip twice is harmless if it reads nothing that the nest writes.
        self.may_repeat = structured.on_tensors(op) and not any(map(self._needs_init, self.in_place))
        self.may_repeat &= independent is not None and not self.effects

    def _needs_init(self, number: int) -> bool:
        return bool(self.inner) or structured.is_read(self.op, number)

    def build(self) -> Values:
        """The op's results."""
        b, op = self.b, self.op
        destinations = [
            output
            if number in self.in_place
            else shaped.empty(b, b.facts.shape(output), element_of(output.type))
            for number, output in zip(self.outputs, op.outputs)
            if is_tensor(output)
        ]
        return self._loops(self.outer, {}, destinations, self._versions)

    # Loops

    def _loops(
        self, dims: Sequence[int], tile: Tile, carried: Values, body: Callable[[Tile, Values], Values]
    ) -> Values:
        if not dims:
            return body(tile, carried)
        for start, stop, step, slots in self._pieces(dims[0]):

            def trip(index: Index, values: Values, slots: Callable[[Index], list[Slot]] = slots) -> Values:
                return self._loops(dims[1:], {**tile, dims[0]: slots(index)}, values, body)

            carried = self.b.loop(start, stop, step, carried, trip)
        return carried

    def _pieces(self, dim: int) -> Iterator[tuple[Index, Index, int, Callable[[Index], list[Slot]]]]:
        """A loop as whole tiles and then its tail: the range and step of each part, and a trip's slots."""
        size, step = self.sizes[dim], self.schedule.vector[dim]
        width = self.width if dim == self.schedule.lane else 1
        if size.terms:
            steps = [step, *([width] if step > width and step % width == 0 else [])]
            start = Index()
            for count in steps:
                yield start, size - size % count, count, partial(self._slots, dim, count)
                start = size - size % count
            if steps[-1] > 1:
                live = partial(minimum, width) if steps[-1] > width else Index.of
                yield start, size, width, lambda index: [self._slot(dim, index, live(size - index))]
            return
        step = max(min(step, size.offset), 1)
        tail = size.offset % step
        if (
            tail
            and width == 1
            and self.may_repeat
            and dim in self.outer
            and 32 * (step - tail) <= size.offset
        ):
            yield Index(), size, step, lambda index: self._slots(dim, step, minimum(index, size - step))
            return
        yield Index(), size - tail, step, partial(self._slots, dim, step)
        yield size - tail, size, max(tail, 1), partial(self._slots, dim, tail)

    def _slots(self, dim: int, count: int, start: Index) -> list[Slot]:
        width = self.width if dim == self.schedule.lane else 1
        slots = [self._slot(dim, start + at, Index(min(width, count - at))) for at in range(0, count, width)]
        last = start + (count - width)
        if (
            count % width
            and last.low >= 0
            and self.may_repeat
            and not (self.inner or self.target.has_mask_registers)
        ):
            slots[-1] = self._slot(dim, last, Index(width))
        return slots

    def _slot(self, dim: int, start: Index, live: Index) -> Slot:
        if dim != self.schedule.lane:
            return Slot(start)
        lanes = Lanes(self.width, live)
        return Slot(start + lanes.number, lanes)

    # One register tile

    def _versions(self, tile: Tile, destinations: Values) -> Values:
        def version(assumed: Sequence[Index]) -> Values:
            return self._tile(Reader(self.b, self.notes, assumed), tile, destinations)

        interior = self._interior(tile)
        return self.b.branch(self.b.all_nonnegative(interior), lambda: version(interior), lambda: version(()))

    def _interior(self, tile: Tile) -> list[Index]:
        """Forms that, when none is negative, put the whole tile inside the pads whose edge it may meet."""
        spans = {dim: Symbol(("span", dim), 0, max(size.high - 1, 0)) for dim, size in enumerate(self.sizes)}
        point = [Index.of(span) for span in spans.values()]
        for dim, slots in tile.items():
            spans[dim] = Symbol(("span", dim), 0, (slots[-1].index - slots[0].index).high)
            point[dim] = slots[0].index + Index.of(spans[dim])
        within, lanes = {LANE, *spans.values()}, Lanes(self.width, Index(self.width))
        tightest: dict[Index, int] = {}
        for source, indexing in zip(self.op.inputs, self.maps):
            for bound in Reader(self.b, {}).resolve(source, apply_map(indexing, point), lanes).bounds:
                rest = Index(0, {atom: factor for atom, factor in bound.terms.items() if atom not in within})
                worst = (bound - rest).low
                if rest.terms and not rest.symbols() & within and rest.high + worst >= 0:
                    tightest[rest] = min(worst, tightest.get(rest, worst))
        return [rest + worst for rest, worst in tightest.items()]

    def _tile(self, reader: Reader, tile: Tile, carried: Values) -> Values:
        destinations = dict(zip(self.outputs, carried or self.op.outputs))
        inits = {n: destinations[n] if n in self.in_place else self.op.operands[n] for n in self.outputs}
        make = self._across_lanes if self.schedule.lane in self.inner else self._along_lanes
        make(reader, tile, inits, destinations)
        return list(destinations.values()) if carried else []

    def _along_lanes(self, reader: Reader, tile: Tile, inits: Operands, destinations: Operands) -> None:
        """Each lane has an output element of its own."""
        row = self._transposed_row(tile)
        points = _points(tile, sorted(self.outer, key=lambda dim: dim == row))
        wanted = {number: init for number, init in inits.items() if self._needs_init(number)}
        self._expect(reader, wanted, points)
        states = [{n: self._read(reader, n, init, point) for n, init in wanted.items()} for point in points]
        if self.inner:
            start = [[self._widened(value) for value in state.values()] for state in states]
            results = iter(self._reduce(reader, points, start))
        else:
            self._expect(reader, dict(enumerate(self.op.inputs)), points)
            results = (self._run(reader, point, state) for point, state in zip(points, states))
        count = 1 if row is None else len(tile[row])
        for first in range(0, len(points), count):
            group = points[first : first + count]
            for number, values in zip(self.outputs, zip(*[next(results) for _ in group])):
                destinations[number] = self._write(number, destinations[number], group, values, row)

    def _across_lanes(self, reader: Reader, tile: Tile, inits: Operands, destinations: Operands) -> None:
        """The lanes hold parts of one output element. Neighbouring elements are totalled together."""
        b, combiners, lane = self.b, structured.combiners(self.op) or [], self.schedule.lane or 0
        row = self._contiguous_loop(self.outputs[0])
        is_shared = row is not None and all(self._contiguous_loop(number) == row for number in self.outputs)
        points = _points(tile, sorted(self.outer, key=lambda dim: dim == row))
        copies = max(-(-min(self.schedule.vector[lane], self.sizes[lane].high) // self.width), 1)
        start = [b.constant(c.identity, vector_type(c.op.results[0].type, self.width)) for c in combiners]
        parts = self._reduce(reader, points, [start * copies] * len(points))
        length = len(tile[row]) if is_shared and row is not None else 1
        for first in (n for n in range(len(points)) if n % length % self.width == 0):
            count = min(length - first % length, self.width)
            lanes, point = Lanes(power_of_two(count), Index(count)), points[first]
            if row is not None:
                point = {**point, row: Slot(point[row].index + lanes.number)}
            for n, (number, combiner) in enumerate(zip(self.outputs, combiners)):
                merge, position = partial(b.binary, combiner.merge), self._position(number, point)
                vectors = [reduce(merge, part[n :: len(combiners)]) for part in parts[first : first + count]]
                total = totals(b, combiner.merge, vectors)
                init = reader.operand(self.op, number, inits[number], position, lanes)
                value = (
                    merge(init, _only_lane(b, total))
                    if count == 1
                    else merge(b.splat(init, lanes.width), total)
                )
                destinations[number] = self._store(value, destinations[number], position, lanes)

    def _position(self, number: int, point: Point) -> Position:
        indices = [point[dim].index if dim in point else Index() for dim in range(len(self.sizes))]
        return tuple(apply_map(self.maps[number], indices))

    def _lanes(self, point: Point) -> Lanes:
        lane = self.schedule.lane
        return point[lane].lanes if lane is not None and lane in point else ONE_LANE

    def _expect(self, reader: Reader, sources: Mapping[int, SSAValue], points: Sequence[Point]) -> None:
        for number, source in sources.items():
            if self.schedule.lane in self.maps[number].used_dims():
                for point in points:
                    reader.expect(source, self._position(number, point), self._lanes(point))

    def _read(self, reader: Reader, number: int, source: SSAValue, point: Point) -> SSAValue:
        if not is_array(source):
            return source
        return reader.operand(self.op, number, source, self._position(number, point), self._lanes(point))

    def _run(self, reader: Reader, point: Point, state: Mapping[int, SSAValue]) -> Values:
        def argument(number: int) -> SSAValue:
            return (
                state[number]
                if number in state
                else self._read(reader, number, self.op.operands[number], point)
            )

        lanes, indices = self._lanes(point), [point[dim].index for dim in range(len(self.sizes))]
        extract = partial(reader.extract, lanes)
        return Body(self.b, self.op.body.block, lanes, indices, argument, extract).run(self.effects)

    # Reductions

    def _reduce(self, reader: Reader, points: Sequence[Point], start: list[Values]) -> list[Values]:
        """The accumulators at each point. Each vector of a reduction loop's lanes has its own."""
        b, lane, count, each = self.b, self.schedule.lane, len(self.outputs), len(start[0])
        # The operand with fewer values in a step stays in registers while the other streams past it.
        slots = {dim: len({point[dim] for point in points}) for dim in self.outer}
        is_resident = lane is not None and slots.get(lane, 1) ** 2 <= len(points)
        dims = sorted(self.outer, key=lambda dim: (is_resident and dim == lane, -slots[dim]))
        in_order = sorted(enumerate(points), key=lambda pair: [pair[1][dim].index.offset for dim in dims])

        def step(tile: Tile, carried: Values) -> Values:
            carried, steps = list(carried), _points(tile, self.inner)
            self._expect(reader, dict(enumerate(self.op.inputs)), [{**p, **s} for s in steps for p in points])
            for inner, (number, outer) in product(steps, in_order):
                point = {**outer, **inner}
                copy = tile[lane].index(point[lane]) if lane is not None and lane in tile else 0
                at = slice(first := number * each + copy * count, first + count)
                values = map(self._widened, self._run(reader, point, dict(zip(self.outputs, carried[at]))))
                live = mask_of(b, self._lanes(point).bounds, self.width) if lane in tile else None
                carried[at] = [
                    new if live is None else b.select(live, new, old) for new, old in zip(values, carried[at])
                ]
            return carried

        final = self._loops(self.inner, {}, [value for values in start for value in values], step)
        return [final[at : at + each] for at in range(0, len(final), each)]

    def _widened(self, value: SSAValue) -> SSAValue:
        return value if self.schedule.lane is None else self.b.splat(value, self.width)

    # Writes

    def _contiguous_loop(self, number: int) -> int | None:
        axis = contiguous_axis(self.op.operands[number])
        return None if axis is None else structured.plain_dim(self.maps[number].results[axis])

    def _transposed_row(self, tile: Tile) -> int | None:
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
        b, lanes = self.b, self._lanes(points[0])
        positions = [self._position(number, point) for point in points]
        if row is None or row != self._contiguous_loop(number):
            for position, value in zip(positions, values):
                destination = self._store(value, destination, position, lanes)
            return destination
        self.notes[self.op, f"operand {number} is written by register transposes"] = None
        size = block_size(self.width, bytes_of(destination.type), len(values))
        for first in range(0, len(values), size):
            columns = [self._widened(value) for value in values[first : first + size]]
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


def _is_worth_updating(output: SSAValue) -> bool:
    """Whether to write into an output itself, or else to read it as an input and write a new tensor."""
    if not is_tensor(output):
        return True
    if isinstance(output, BlockArgument):
        return output.has_one_use() and output.block.parent_op().name.startswith("scf.")  # pyright: ignore
    if isinstance(op := output.owner, tensor.ExtractSliceOp | tensor.CastOp):
        source = op.operands[0]
        is_carried = isinstance(source, BlockArgument) and source.block.parent_op().name.startswith("scf.")  # pyright: ignore
        return output.has_one_use() and (
            is_carried or _is_worth_updating(source) or isinstance(source.owner, flow.TensorLoadOp)
        )
    return output.has_one_use() and isinstance(op, flow.TensorLoadOp)
