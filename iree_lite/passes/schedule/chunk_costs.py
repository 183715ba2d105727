"""Estimates the time and the memory of one chunk of a fusion group.

Each chunk reads, and may pack, its own part of every operand. So a split that makes every chunk read all of a
large operand costs more than one that cuts it. A thread runs neighbouring chunks, and what they share stays
in its cache.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from math import prod
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.index import Index, Symbol
from iree_lite.analysis.network import is_uncached_weight, is_weight
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import TYPICAL_SIZE, Slice, bytes_of
from iree_lite.extensions.base import Extension
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.blocks import block_chunks, streamed_rows
from iree_lite.passes.schedule.choose import complete_schedule, model_of
from iree_lite.passes.schedule.fusion import FusedOp, FusionGroup
from iree_lite.rewrite.structured_tiling import StructuredTiler
from iree_lite.rewrite.tiling import Tiler
from iree_lite.support.integers import power_of_two, round_up
from iree_lite.target.machines import Options

Steps = Mapping[int, int]
"""For each loop that is split, its trips in one chunk."""


class Cost(NamedTuple):
    cycles: float
    held_bytes: int = 0
    """What the chunk may stage or keep in scratch."""
    fetch_cycles: float = 0
    """The part of `cycles` that waits for memory, and so is the same for any register tile."""
    cold_cycles: float = 0
    """What a thread's first chunk takes besides, to fetch what the later ones find in the cache."""


def _is_unbounded(size: Index) -> bool:
    return bool(size.terms) and size.high > 1 << 32


def _chunk_loops(part: Slice) -> set[int]:
    """The split loops with which a part of an operand moves."""
    keys = (symbol.key for offset in part.offsets for symbol in offset.symbols())
    return {key[1] for key in keys if isinstance(key, tuple) and key[0] == "chunk"}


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
        self.block_chunks = None
        """For a weight in blocks: the one loop to split, and the unit of its steps."""
        self.streamed_rows: Sequence[int] = ()
        """The loops that reuse a block which comes from memory."""
        if isinstance(root, StructuredTiler) and root.reduction:
            model = model_of(root, Schedule())
            self.block_chunks = block_chunks(model, schedule.lane, self.target)
            self.streamed_rows = streamed_rows(model, schedule.lane, self.target)
        self._work_per_trip: dict[Operation, int] = {}

        guesses = model_of(root, Schedule()).sizes if isinstance(root, StructuredTiler) else ()
        self.batches = {
            size: guess
            for size, guess in zip(root.sizes, guesses)
            if _is_unbounded(size) and guess < TYPICAL_SIZE
        }
        """The dynamic sizes that are likely to be small, each with a guess."""
        open_sizes = [size for size in root.sizes if _is_unbounded(size) and size not in self.batches]
        other_trips = prod(self.assumed(size) for size in root.sizes if size not in open_sizes)
        side = (tuning.UNKNOWN_TRIPS / other_trips) ** (1 / max(len(open_sizes), 1))
        self._unbounded_size = max(power_of_two(round(side)), TYPICAL_SIZE)

    def assumed(self, size: Index) -> int:
        """The largest that a size can be, or a guess that makes the op worth splitting if it has no bound."""
        if not _is_unbounded(size):
            return max(size.high, 0)
        return self.batches.get(size) or self._unbounded_size

    def granule(self, dim: int) -> int:
        """The trips of a loop that the root's schedule takes at once."""
        has_vector_rows = bool(self.schedule.vector) and self.schedule.lane in self.root.parallel
        steps = self.schedule.vector if has_vector_rows else next(iter(self.schedule.tiles), ())
        return max(steps[dim], 1) if steps and dim in self.root.parallel else 1

    def _traffic(self, value: SSAValue, part: Slice) -> int:
        """The bytes of a box of a tensor, with an allowance for the start of each of its runs in memory."""
        sizes = list(map(self.assumed, part.sizes))
        whole = map(self.assumed, self.root.facts.shape(value))
        last_cut_axis = max((axis for axis, size in enumerate(whole) if sizes[axis] < size), default=0)
        runs, run_bytes = prod(sizes[:last_cut_axis]), prod(sizes[last_cut_axis:]) * bytes_of(value.type)
        return runs * (run_bytes + tuning.ROW_START_BYTES)

    def _bytes(self, value: SSAValue, sizes: tuple[Index, ...]) -> int:
        return prod(map(self.assumed, sizes)) * bytes_of(value.type)

    def _reads_of(self, tiler: Tiler, number: int, box: Slice) -> float:
        """How often an operand is read. One that is broadcast is read again for each register tile."""
        lane = self.schedule.lane
        if tiler is not self.root or not isinstance(tiler, StructuredTiler) or lane not in tiler.parallel:
            return 1
        if lane is None or lane in tiler.op.maps[number].used_dims():
            return 1
        return max(self.assumed(box.sizes[lane]) / self.granule(lane), 1)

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

    def _fetched_share(self, steps: Steps, value: SSAValue, part: Slice) -> float:
        """The share of a thread's chunks that fetch their part of an operand. The others find it in L2."""
        moving, room = _chunk_loops(part), self.target.l2_bytes * tuning.L2_PANEL_SHARE
        if moving.issuperset(steps):
            return 1
        inner = list(takewhile(lambda dim: dim not in moving, reversed(list(steps))))
        if self._bytes(value, part.sizes if inner else self.root.facts.shape(value)) > room:
            return 1
        if not (inner and moving):
            return 0
        return min(prod(steps[dim] / max(self.assumed(self.root.sizes[dim]), 1) for dim in inner), 1)

    def _op_costs(self, steps: Steps, fused: FusedOp, box: Slice) -> Iterator[Cost]:
        """The arithmetic and the reads of one op's tile, and of the producers that are computed for it."""
        tiler, schedule = fused.tiler, self.schedule
        yield Cost(self._arithmetic_cycles(tiler, box))
        copied = {*schedule.stage, *schedule.widen, *((0, 1) if schedule.dot else ())}
        for number, part in tiler.needs(box).items():
            value = tiler.op.operands[number]
            if tiler.is_sparse and number == len(tiler.op.operands) - 1:  # Little of it is touched.
                continue
            is_copied = tiler is self.root and number in copied
            # A weight's parts are packed at compile time if they are a row, one for each trip of one loop.
            is_prepacked = is_copied and is_weight(value) and len(_chunk_loops(part)) <= 1
            size = self._bytes(value, part.sizes) if is_prepacked else self._traffic(value, part)
            from_memory = size / self.target.memory_bytes_per_cycle
            from_cache = from_memory * tuning.CACHED_READ_COST

            cycles = from_cache * self._reads_of(tiler, number, box)
            if is_copied and not is_prepacked:
                cycles += from_memory * tuning.STAGING_PASSES
            if is_uncached_weight(value, tiler.op):
                from_memory *= tuning.UNCACHED_WEIGHT_COST
            fetching, held = from_memory - from_cache, size if is_copied else 0
            usual = fetching * self._fetched_share(steps, value, part)
            yield Cost(cycles + usual, held, usual, fetching - usual)
            if producer := fused.producers.get(number):
                yield from self._op_costs(steps, producer, producer.tiler.box_for_result(value, part))

    def chunk(self, group: FusionGroup, steps: Steps) -> Cost:
        """The cost of so many trips of some of the group's loops, and of all the trips of the others."""
        spans = {}
        for dim, step in steps.items():
            last = max(self.assumed(self.root.sizes[dim]) - step, step)
            spans[dim] = Index.of(Symbol(("chunk", dim), 0, last, step)), Index(step)
        boxes, results = group.member_boxes(spans)
        members = zip(group.members, boxes)
        costs = [cost for member, box in members for cost in self._op_costs(steps, member, box)]
        for value, part in () if self.root.is_sparse else results.items():
            written = self._traffic(value, part)
            costs.append(Cost(written / self.target.memory_bytes_per_cycle, written))

        total = Cost(*map(sum, zip(*costs)))
        cycles = total.cycles - total.fetch_cycles
        for dim in self.root.parallel:
            # Unused lanes take their full time, and the missing rows of a register tile some of it.
            step = steps.get(dim) or self.assumed(self.root.sizes[dim])
            lanes = (self.schedule.lanes or 1) if dim == self.schedule.lane else 1
            missing_rows = round_up(step, self.granule(dim)) - step
            cycles *= (round_up(step, lanes) + missing_rows * tuning.PARTIAL_TILE_COST) / step
        return total._replace(cycles=cycles + total.fetch_cycles)

    def joining_cycles(self, partials: int) -> float:
        """The time for one thread to total so many partial results of the root."""
        result_bytes = sum(self._bytes(x, self.root.facts.shape(x)) for x in self.root.op.results)
        return partials * result_bytes * tuning.JOINING_COST / self.target.memory_bytes_per_cycle
