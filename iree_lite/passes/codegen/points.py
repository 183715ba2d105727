"""What happens at the points of a register tile: reading the operands, the body, and writing the outputs."""

from collections.abc import Mapping, Sequence
from functools import partial

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue

from iree_lite.analysis.access import Position, contiguous_axis
from iree_lite.analysis.index import Index, apply_map
from iree_lite.analysis.schedule import STREAM
from iree_lite.analysis.values import bytes_of, is_array
from iree_lite.passes.codegen.body import Body
from iree_lite.passes.codegen.lanes import ONE_LANE, Lanes, first_lane, in_lane, mask_of, varies
from iree_lite.passes.codegen.reader import Reader
from iree_lite.passes.codegen.tile_loops import Point, Tile, TileLoops, Values
from iree_lite.passes.codegen.transposes import columns_to_rows
from iree_lite.passes.schedule.elementwise import transpose_columns
from iree_lite.rewrite import shaped
from iree_lite.support.integers import power_of_two


class Points:
    def __init__(self, loops: TileLoops) -> None:
        self.loops, self.b, self.op, self.schedule = loops, loops.b, loops.op, loops.schedule
        self.notes: dict[tuple[Operation, str], None] = {}
        """How each access was made, in order."""

    def position(self, number: int, point: Point) -> Position:
        indices = [point[dim].index if dim in point else Index() for dim in range(len(self.loops.sizes))]
        return tuple(apply_map(self.loops.maps[number], indices))

    def lanes(self, point: Point) -> Lanes:
        lane = self.schedule.lane
        return point[lane].lanes if lane is not None and lane in point else ONE_LANE

    def announce_reads(
        self, reader: Reader, sources: Mapping[int, SSAValue], points: Sequence[Point]
    ) -> None:
        """Tell the reader what is coming, so that reads of neighbouring elements can share a transpose."""
        for number, source in sources.items():
            if self.schedule.lane in self.loops.maps[number].used_dims():
                for point in points:
                    reader.expect(source, self.position(number, point), self.lanes(point))

    def read(self, reader: Reader, number: int, source: SSAValue, point: Point) -> SSAValue:
        if not is_array(source):
            return source
        return reader.operand(self.op, number, source, self.position(number, point), self.lanes(point))

    def run_body(self, reader: Reader, point: Point, state: Mapping[int, SSAValue]) -> Values:
        return self.body(reader, point, state).run(self.loops.effects)

    def body(self, reader: Reader, point: Point, state: Mapping[int, SSAValue]) -> Body:
        """One copy of the body. `state` has the outputs' current values, by operand number."""

        def argument(number: int) -> SSAValue:
            return (
                state[number]
                if number in state
                else self.read(reader, number, self.op.operands[number], point)
            )

        lanes, indices = self.lanes(point), [point[dim].index for dim in range(len(self.loops.sizes))]
        extract = partial(reader.extract, lanes)
        return Body(self.b, self.op.body.block, lanes, indices, argument, extract)

    def as_vector(self, value: SSAValue) -> SSAValue:
        return value if self.schedule.lane is None else self.b.splat(value, self.loops.width)

    def transposed_loop(self, tile: Tile) -> int | None:
        """The unrolled loop, if any, along which an output is contiguous when the lanes are not."""
        lane = self.schedule.lane
        if lane is None or lane not in tile or any(slot.lanes.live.terms for slot in tile[lane]):
            return None
        loops = map(self.loops.contiguous_loop, self.loops.outputs)
        return next((dim for dim in loops if dim is not None and dim != lane and len(tile[dim]) > 1), None)

    def write(
        self,
        number: int,
        destination: SSAValue,
        points: Sequence[Point],
        values: Sequence[SSAValue],
        row: int | None,
    ) -> SSAValue:
        """Store an output's values at some points, by a register transpose if they run along its rows."""
        b, lanes = self.b, self.lanes(points[0])
        positions = [self.position(number, point) for point in points]
        if row is None or row != self.loops.contiguous_loop(number):
            for position, value in zip(positions, values):
                destination = self.store(value, destination, position, lanes)
            return destination
        self.notes[self.op, f"operand {number} is written by register transposes"] = None
        size = transpose_columns(self.loops.width, bytes_of(destination.type), len(values))
        for first in range(0, len(values), size):
            columns = [self.as_vector(value) for value in values[first : first + size]]
            part = Lanes(power_of_two(len(columns)), Index(len(columns)))
            rows = columns_to_rows(b, (columns * size)[: part.width], lanes.live.offset)
            for lane, value in enumerate(rows):
                at = list(in_lane(positions[first], lane))
                at[contiguous_axis(self.op.operands[number]) or 0] += part.number
                value = first_lane(b, value) if part.width == 1 else value
                destination = self.store(value, destination, at, part)
        return destination

    def store(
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
