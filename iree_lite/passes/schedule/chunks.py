"""Chooses which ops are split between threads, along which loop, and into chunks of what size.

Of the splits that are about the fastest on two threads, the one with the most chunks wins.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from math import prod

from xdsl.ir import Operation, SSAValue
from xdsl.traits import is_side_effect_free

from iree_lite.analysis import structured
from iree_lite.analysis.access import is_view
from iree_lite.analysis.index import Index, minimum
from iree_lite.analysis.schedule import Schedule, set_schedule
from iree_lite.analysis.timeline import ancestors
from iree_lite.analysis.values import RESHAPES, Facts, typical_size
from iree_lite.dialects.upstream import linalg, scf, tensor
from iree_lite.extensions import extension_of, has_loop_nest, tiler_for
from iree_lite.extensions.base import Extension, Role
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.choose import model_of
from iree_lite.passes.schedule.chunk_costs import ChunkCosts
from iree_lite.passes.schedule.fusion import FusionGroup
from iree_lite.rewrite.editing import users
from iree_lite.rewrite.structured_tiling import StructuredTiler
from iree_lite.rewrite.tiling import Tiler
from iree_lite.support.integers import ceil_div
from iree_lite.target.machines import Options


def is_stored(value: SSAValue) -> bool:
    """Whether a pad, a fill or a broadcast has a user that needs it in memory, and cannot look through it."""
    pending = [value]
    while pending:
        for user in users(pending.pop()):
            if has_loop_nest(user):
                continue
            if not (is_view(user) or isinstance(user, tensor.ExtractSliceOp | RESHAPES)):
                return True
            pending.append(user.results[0])
    return False


def may_be_chunked(op: Operation) -> bool:
    if not (has_loop_nest(op) or extension_of(op)) or not op.results or not is_side_effect_free(op):
        return False
    if isinstance(op, linalg.StructuredOp) and not structured.on_tensors(op):
        return False
    is_in_a_chunk = any(isinstance(outer, scf.ForallOp) for outer in ancestors(op))
    return not is_in_a_chunk and (not is_view(op) or is_stored(op.results[0]))


def chunk_group(root: Tiler, taken: Collection[Operation] = ()) -> FusionGroup | None:
    """The ops that a root's `chunks` split together, or None if they split no parallel loop."""
    steps = root.schedule.chunks
    loops = [dim for dim in root.parallel if steps and 0 < steps[dim] < root.sizes[dim].high]
    if not loops or any(size.high <= 0 for size in root.sizes):
        return None
    return FusionGroup(root, loops, steps, lambda user, _: not user.schedule.chunks, taken)


def _is_contraction(tiler: Tiler) -> bool:
    return isinstance(tiler, StructuredTiler) and model_of(tiler, Schedule()).is_contraction


def _wants_own_chunks(root: Tiler, user: Tiler) -> bool:
    """Whether a consumer should stay out of a root's chunks and choose its own.

    A contraction should, unless the root is a transform that makes its largest input, as in Winograd.
    """
    if not _is_contraction(user):
        return False
    largest = max(user.op.operands[:2], key=lambda value: prod(map(typical_size, user.facts.shape(value))))
    return not (
        isinstance(root, Extension) and root.role is Role.FEEDS_CONTRACTION and largest.owner is root.op
    )


@dataclass(frozen=True)
class _Split:
    group: FusionGroup
    step: int
    count: int
    relative_time: float
    """On two threads, as a share of the time of the whole on one."""
    excess_bytes: int
    """By how much a chunk's data is over the limit."""


@dataclass
class ChunkPlanner:
    """Writes `chunks` on the ops of a module that are worth splitting."""

    options: Options
    min_cycles: int = tuning.MIN_CHUNKED_CYCLES
    max_bytes: int = 0
    """The most data that a chunk may hold, or 0 for any amount."""
    chunk_sizes: dict[Operation, list[Index]] = field(default_factory=dict)
    """For each root and consumer that is split, the sizes of its loops in a whole chunk."""
    followers: set[Operation] = field(default_factory=set)
    """The pointwise producers and consumers that are computed in another op's chunks."""
    unsplit: list[Tiler] = field(default_factory=list)
    """The ops that were considered and stay whole."""
    _taken: set[Operation] = field(default_factory=set)

    def plan(self, ops: Iterable[Operation]) -> None:
        """Plan those of the ops that can be split.

        Reductions and ops with several users go first, and take their consumers along. The other pointwise
        ops go from last to first, so that each takes its producers along.
        """
        tilers = [tiler_for(op, Facts()) for op in ops if may_be_chunked(op)]
        leaders, others = [], []
        for tiler in filter(None, tilers):
            has_several_users = sum(len(users(result)) for result in tiler.op.results) > 1
            is_leader = not tiler.is_pointwise or (has_several_users and not is_view(tiler.op))
            (leaders if is_leader else others).append(tiler)
        for tiler in (*leaders, *reversed(others)):
            if tiler.op not in self._taken:
                self._plan_op(tiler)

    def _plan_op(self, tiler: Tiler) -> None:
        given = tiler.schedule
        is_open = not given.chunks and "chunks" not in given.off
        if is_open and (split := self._best_split(tiler)):
            steps = tuple(split.step if dim in split.group.loops else 0 for dim in range(len(tiler.sizes)))
            set_schedule(tiler.op, replace(given, chunks=steps))
            declined = tiler_for(split.group.declined, tiler.facts)
            if declined is not None and _wants_own_chunks(tiler, declined):
                set_schedule(declined.op, replace(declined.schedule, fuse=False))
        if group := chunk_group(tiler, self._taken):
            self._record(group)
        else:
            self.unsplit.append(tiler)

    def _record(self, group: FusionGroup) -> None:
        [dim] = group.loops
        step = minimum(group.root.sizes[dim], group.root.schedule.chunks[dim])
        boxes, _ = group.member_boxes({dim: (Index(), step)})
        self.chunk_sizes |= {member.tiler.op: list(box.sizes) for member, box in zip(group.members, boxes)}
        consumers = [member.tiler for member in group.members[1:] if member.tiler.is_pointwise]
        producers = [
            tiler for tiler in group.producers() if has_loop_nest(tiler.op) and not is_view(tiler.op)
        ]
        self.followers.update(tiler.op for tiler in (*consumers, *producers))
        self._taken |= group.member_ops | self.followers

    def _splits(self, costs: ChunkCosts, group: FusionGroup) -> Iterator[_Split]:
        """The chunk sizes worth trying for the group's one loop. There are none if the work is too short."""
        [dim] = group.loops
        extent = group.root.sizes[dim]
        size = costs.assumed(extent)
        unsplit_cycles = costs.chunk(group, size).cycles if size > 1 else 0
        if unsplit_cycles < max(self.min_cycles, 1):
            return
        counts = [count for count in tuning.CHUNK_COUNTS if unsplit_cycles / count >= self.min_cycles / 4]
        counts += tuning.FINE_CHUNK_COUNTS if self.max_bytes else ()
        alignments = 1, costs.lanes, costs.granule(dim)
        steps = {ceil_div(size, count * unit) * unit for count in counts for unit in alignments}

        for step in sorted(step for step in steps if step < size):
            cost, count, tail = costs.chunk(group, step), ceil_div(size, step), size % step
            last_cycles = costs.chunk(group, tail).cycles if tail else cost.cycles
            # Each of two threads takes a contiguous half of the chunks.
            first_thread = count // 2 * cost.cycles
            second_thread = (count - count // 2 - 1) * cost.cycles + last_cycles
            # A tail, too many chunks or a dynamic size each add a handicap, which decides near ties.
            penalties = bool(tail) + (count > tuning.CHUNK_COUNTS[-1])
            penalties += tuning.DYNAMIC_SPLIT_PENALTY if extent.terms else 0
            time = max(first_thread, second_thread) / unsplit_cycles * tuning.CHUNK_TOLERANCE**penalties
            excess_bytes = max(cost.held_bytes - self.max_bytes, 0) if self.max_bytes else 0
            yield _Split(group, step, count, time, excess_bytes)

    def _groups(self, root: Tiler) -> list[FusionGroup]:
        """A fusion group for each loop that could be split.

        An op that is not a contraction is bound by memory, so it only gets the groups with the most members.
        """

        def may_join(user: Tiler, _: object) -> bool:
            return not user.schedule.chunks and not _wants_own_chunks(root, user)

        loops = [dim for dim in root.parallel if root.sizes[dim].high > 1]
        groups = [FusionGroup(root, [dim], [1] * len(root.sizes), may_join, self._taken) for dim in loops]
        if _is_contraction(root):
            return groups
        most = max((len(group.members) for group in groups), default=0)
        return [group for group in groups if len(group.members) == most]

    def _best_split(self, root: Tiler) -> _Split | None:
        if root.is_sparse or not root.parallel or any(size.high <= 0 for size in root.sizes):
            return None
        costs = ChunkCosts(root, self.options)
        splits = [split for group in self._groups(root) for split in self._splits(costs, group)]
        if not splits:
            return None
        fastest = min(splits, key=lambda split: (split.excess_bytes, split.relative_time))
        close = [
            split
            for split in splits
            if split.excess_bytes == fastest.excess_bytes
            and split.relative_time <= fastest.relative_time * tuning.CHUNK_TOLERANCE
        ]
        best = max(
            close, key=lambda s: (s.count % 2 == 0, min(s.count, tuning.CHUNK_COUNTS[-1]), -s.relative_time)
        )
        is_required = self.max_bytes > 0 or self.min_cycles == 0
        return (
            best
            if best.group.exported and (is_required or best.relative_time < tuning.WORTH_SPLITTING)
            else None
        )
