"""The loops that step through a structured op by register tiles, with their tails.

A tile has some *slots* of each loop: its unrolled trips, or its vectors of trips.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

from xdsl.ir import BlockArgument, SSAValue

from iree_lite.analysis import structured
from iree_lite.analysis.access import contiguous_axis
from iree_lite.analysis.index import Index, maximum, minimum
from iree_lite.analysis.lanewise import effects_of
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import is_tensor
from iree_lite.dialects import flow
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.passes.codegen.lanes import ONE_LANE, Lanes
from iree_lite.rewrite.builder import Builder
from iree_lite.support.integers import ceil_div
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


def points_of(tile: Tile, dims: Sequence[int]) -> list[dict[int, Slot]]:
    """Every combination of the slots of some loops. The last loop changes fastest."""
    return [dict(zip(dims, slots)) for slots in product(*(tile[dim] for dim in dims))]


class TileLoops:
    """Sorts an op's loops into those around a register tile and those that reduce, and builds them."""

    def __init__(self, b: Builder, op: linalg.StructuredOp, schedule: Schedule, target: Target) -> None:
        self.b, self.op, self.schedule, self.target = b, op, schedule, target
        self.sizes, self.maps = structured.domain(op, b.facts), op.maps
        self.width = schedule.lanes or 1
        self.effects = effects_of(op.body.block)
        self.outputs = range(len(op.inputs), len(op.operands))
        loops, parallel = range(len(self.sizes)), structured.independent_loops(op)
        if parallel is None or (self.effects and schedule.lane is None):
            # The trips run as they are written, and each reads and writes the outputs in memory.
            self.outer, self.reduction, self.in_place = list(loops), [], set(self.outputs)
        else:
            self.outer = schedule.ordered(parallel)
            self.reduction = schedule.ordered([dim for dim in loops if dim not in parallel])
            self.in_place = {number for number in self.outputs if _is_updated_in_place(op.operands[number])}
        reads_own_writes = not structured.on_tensors(op) or any(map(self.needs_init, self.in_place))
        self.may_repeat_trips = parallel is not None and not self.effects and not reads_own_writes

    def needs_init(self, number: int) -> bool:
        """Whether the old contents of an output matter."""
        return bool(self.reduction) or structured.is_read(self.op, number)

    def contiguous_loop(self, number: int) -> int | None:
        """The loop that goes through neighbouring elements of an operand."""
        axis = contiguous_axis(self.op.operands[number])
        return None if axis is None else structured.plain_dim(self.maps[number].results[axis])

    def around(
        self, dims: Sequence[int], tile: Tile, carried: Values, body: Callable[[Tile, Values], Values]
    ) -> Values:
        """Loops over `dims`, around a body that gets the tile with their slots added."""
        if not dims:
            return body(tile, carried)
        dim, *inner = dims

        def trip(part: _Range, index: Index, values: Values) -> Values:
            return self.around(inner, {**tile, dim: part.slots_at(index)}, values, body)

        if self.schedule.interleave and dim == self.schedule.outermost(self.reduction, self.sizes):
            return self._interleaved(dim, carried, trip)
        for part in self._dynamic_ranges(dim) if self.sizes[dim].terms else self._static_ranges(dim):
            carried = self.b.loop(part.start, part.stop, part.step, carried, partial(trip, part))
        return carried

    def _interleaved(
        self, dim: int, carried: Values, trip: Callable[[_Range, Index, Values], Values]
    ) -> Values:
        """A loop through the steps of one part, around a loop through the parts."""
        size, step = self.sizes[dim], self.schedule.vector[dim]
        length = size.offset // (self.schedule.interleave or 1)

        def turns(at: Index, values: Values) -> Values:
            starts = _Range(Index(), size, length, lambda start: self._slots(dim, step, start + at))
            return self.b.loop(starts.start, starts.stop, starts.step, values, partial(trip, starts))

        return self.b.loop(Index(), Index(length), step, carried, turns)

    def _width_of(self, dim: int) -> int:
        """The trips of a loop in one slot."""
        return self.width if dim == self.schedule.lane else 1

    def _dynamic_ranges(self, dim: int) -> Iterator[_Range]:
        """A loop of unknown size: whole register tiles, then single trips or vectors, and masks last."""
        size, step, width = self.sizes[dim], self.schedule.vector[dim], self._width_of(dim)
        if size.high <= width and width > 1:
            yield _Range(Index(), minimum(size, 1), 1, lambda _: [self.slot(dim, Index(), size)])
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
            return [self.slot(dim, index, size % width if is_only_trip else minimum(width, size - index))]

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
        is_stored_apart = dim not in map(self.contiguous_loop, self.outputs)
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
        slots = [self.slot(dim, start + at, Index(min(width, count - at))) for at in range(0, count, width)]
        last_whole = start + (count - width)
        may_move_back = last_whole.low >= 0 and self.may_repeat_trips and not self.reduction
        if count % width and may_move_back and not self.target.has_mask_registers:
            slots[-1] = self.slot(dim, last_whole, Index(width))
        return slots

    def slot(self, dim: int, start: Index, live: Index) -> Slot:
        if dim != self.schedule.lane:
            return Slot(start)
        lanes = Lanes(self.width, live)
        return Slot(start + lanes.number, lanes)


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
