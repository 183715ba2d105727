"""Estimates the time and the memory of one chunk of a fusion group.

Each chunk reads, and may pack, its own part of every operand. So a split that makes every chunk read all of a
large operand costs more than one that cuts it.
"""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.index import Index, Symbol
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import TYPICAL_SIZE, Slice, bytes_of
from iree_lite.extensions.base import Extension
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.choose import complete_schedule, model_of
from iree_lite.passes.schedule.fusion import FusedOp, FusionGroup
from iree_lite.rewrite.structured_tiling import StructuredTiler
from iree_lite.rewrite.tiling import Tiler
from iree_lite.support.integers import power_of_two, round_up
from iree_lite.target.machines import Options


class Cost(NamedTuple):
    cycles: float
    held_bytes: int
    """What the chunk may stage or keep in scratch."""


def _is_unbounded(size: Index) -> bool:
    return bool(size.terms) and size.high > 1 << 32


class ChunkCosts:
    """The costs of chunks of the groups that have one root."""

    def __init__(self, root: Tiler, options: Options) -> None:
        self.root, self.target = root, options.target
        self.lanes = self.target.vector_bytes // 4
        given = Schedule() if root.schedule.hint else root.schedule
        is_view = isinstance(root, Extension) and root.is_view
        schedule = given if is_view else complete_schedule(root, given, options)
        self.schedule = schedule if schedule.tiles else Schedule()
        """The schedule of the whole op, if it is tiled. Chunks should hold whole tiles of it."""
        self._work_per_trip: dict[Operation, int] = {}

        bounded_trips = prod(size.high for size in root.sizes if not _is_unbounded(size))
        unbounded_loops = max(sum(map(_is_unbounded, root.sizes)), 1)
        side = (tuning.UNKNOWN_TRIPS / bounded_trips) ** (1 / unbounded_loops)
        self._unbounded_size = max(power_of_two(round(side)), TYPICAL_SIZE)

    def assumed(self, size: Index) -> int:
        """The largest that a size can be, or a guess that makes the op worth splitting if it has no bound."""
        return self._unbounded_size if _is_unbounded(size) else max(size.high, 0)

    def granule(self, dim: int) -> int:
        """The trips of a loop that the root's schedule takes at once."""
        has_vector_rows = bool(self.schedule.vector) and self.schedule.lane in self.root.parallel
        steps = self.schedule.vector if has_vector_rows else next(iter(self.schedule.tiles), ())
        return max(steps[dim], 1) if steps else 1

    def _traffic(self, value: SSAValue, part: Slice) -> int:
        """The bytes of a box of a tensor, with an allowance for the start of each of its runs in memory."""
        sizes = list(map(self.assumed, part.sizes))
        whole = map(self.assumed, self.root.facts.shape(value))
        last_cut_axis = max((axis for axis, size in enumerate(whole) if sizes[axis] < size), default=0)
        runs, run_bytes = prod(sizes[:last_cut_axis]), prod(sizes[last_cut_axis:]) * bytes_of(value.type)
        return runs * (run_bytes + tuning.ROW_START_BYTES)

    def _reads_of(self, tiler: Tiler, number: int, box: Slice) -> float:
        """How often an operand is read. One that is broadcast is read again for each register tile."""
        lane = self.schedule.lane
        if tiler is not self.root or not isinstance(tiler, StructuredTiler) or lane not in tiler.parallel:
            return 1
        if lane is None or lane in tiler.op.maps[number].used_dims():
            return 1
        return self.assumed(box.sizes[lane]) / self.granule(lane) * tuning.CACHED_READ_COST

    def _arithmetic_cycles(self, tiler: Tiler, box: Slice) -> float:
        sizes, work = list(map(self.assumed, box.sizes)), 0
        if isinstance(tiler, Extension):
            work = tiler.work(sizes, self.lanes)
        elif isinstance(tiler, StructuredTiler):
            if tiler.op not in self._work_per_trip:
                schedule = self.schedule if tiler is self.root else Schedule()
                self._work_per_trip[tiler.op] = model_of(tiler, schedule).work
            work = prod(sizes) * self._work_per_trip[tiler.op]
        return work / self.lanes / (2 * self.target.fma_ports)  # A multiply-add does two operations.

    def _op_costs(self, fused: FusedOp, box: Slice) -> Iterator[Cost]:
        """The arithmetic and the reads of one op's tile, and of the producers that are computed for it."""
        tiler, schedule = fused.tiler, self.schedule
        yield Cost(self._arithmetic_cycles(tiler, box), 0)
        copied = {*schedule.stage, *schedule.widen, *((0, 1) if schedule.dot else ())}
        for number, part in tiler.needs(box).items():
            value = tiler.op.operands[number]
            size = self._traffic(value, part)
            is_copied = tiler is self.root and number in copied
            passes = self._reads_of(tiler, number, box) + (tuning.STAGING_PASSES if is_copied else 0)
            yield Cost(size * passes / self.target.memory_bytes_per_cycle, size if is_copied else 0)
            if producer := fused.producers.get(number):
                yield from self._op_costs(producer, producer.tiler.box_for_result(value, part))

    def chunk(self, group: FusionGroup, step: int) -> Cost:
        """The cost of `step` trips of the group's one loop."""
        [dim] = group.loops
        size = self.assumed(self.root.sizes[dim])
        offset = Index.of(Symbol("chunk", 0, size - step, step)) if step < size else Index()
        boxes, results = group.member_boxes({dim: (offset, Index(step))})
        costs = [cost for member, box in zip(group.members, boxes) for cost in self._op_costs(member, box)]
        for value, part in results.items():
            written = self._traffic(value, part)
            costs.append(Cost(written / self.target.memory_bytes_per_cycle, written))

        # Unused lanes take their full time, and the missing rows of a register tile some of it.
        lanes = (self.schedule.lanes or 1) if dim == self.schedule.lane else 1
        missing_rows = round_up(step, self.granule(dim)) - step
        paid_trips = round_up(step, lanes) + missing_rows * tuning.PARTIAL_TILE_COST
        cycles = sum(cost.cycles for cost in costs) * paid_trips / step
        return Cost(cycles, sum(cost.held_bytes for cost in costs))
