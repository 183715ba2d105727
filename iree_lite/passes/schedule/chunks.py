"""Chooses which ops are split between threads, and which others share their chunks."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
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
from iree_lite.passes.schedule.collapse import loops_to_collapse
from iree_lite.passes.schedule.fusion import FusionGroup
from iree_lite.passes.schedule.splits import Split, SplitSearch
from iree_lite.rewrite.editing import users
from iree_lite.rewrite.structured_tiling import StructuredTiler
from iree_lite.rewrite.tiling import Tiler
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


def splittable_reductions(root: Tiler, options: Options) -> list[int]:
    """The loops whose chunks may give partial results. Workgroups cannot wait to total them."""
    is_legal = isinstance(root, StructuredTiler) and root.may_reorder(options.strict_fp)
    return root.reduction if is_legal and options.threads != "workgroups" else []


def chunk_group(root: Tiler, options: Options, taken: Collection[Operation] = ()) -> FusionGroup | None:
    """The ops that a root's `chunks` split together, or None if they split no loop that may be split."""
    schedule = root.schedule
    reductions = splittable_reductions(root, options)
    steps = schedule.chunks or (0,) * len(root.sizes)
    loops = [dim for dim in (*reductions, *root.parallel) if 0 < steps[dim] < root.sizes[dim].high]
    if not loops or any(size.high <= 0 for size in root.sizes):
        return None
    return FusionGroup(
        root, schedule.ordered(loops), steps, lambda user, _: not user.schedule.chunks, taken, is_flat=True
    )


def is_merged_first(root: Tiler) -> bool:
    """Whether an op's `chunks` count the trips of the one loop that `collapse` makes of its dynamic ones."""
    schedule, is_dynamic = root.schedule, any(size.terms for size in root.sizes)
    return (
        is_dynamic
        and root.is_pointwise
        and bool(schedule.chunks)
        and schedule.collapse == len(root.sizes) > 1
    )


def _decoded_operand(root: Tiler) -> int | None:
    """A contraction's largest input, if it is decoded a block at a time. Chunks must keep it that way."""
    if not isinstance(root, StructuredTiler) or root.is_pointwise or not root.op.inputs:
        return None
    counts = [prod(map(typical_size, root.facts.shape(value))) for value in root.op.inputs]
    number = counts.index(max(counts))
    producer = tiler_for(root.op.inputs[number].owner, root.facts)
    is_decoded = producer is not None and producer.schedule.staged and producer.schedule.fuse is not False
    return number if is_decoded else None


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
        if not given.chunks and "chunks" not in given.off:
            self._choose(tiler, given)
        if is_merged_first(tiler):
            self._taken.add(tiler.op)
        elif group := chunk_group(tiler, self.options, self._taken):
            self._record(group)
        elif not (isinstance(tiler, Extension) and tiler.schedule.chunks):
            self.unsplit.append(tiler)

    def _choose(self, tiler: Tiler, given: Schedule) -> None:
        """Write an op's `chunks`, if it is worth splitting."""
        loops = range(len(tiler.sizes))
        if self._is_best_merged(tiler, given):
            steps = (*[0] * len(loops[1:]), tuning.FLAT_CHUNK_ELEMENTS)
            set_schedule(tiler.op, replace(given, chunks=steps, collapse=len(loops)))
        elif self._has_many_updates(tiler):
            steps = tuple(int(dim in tiler.independent_updates()) for dim in loops)
            set_schedule(tiler.op, replace(given, chunks=steps, off=given.off | {"tiles"}))
        elif split := self._best_split(tiler):
            set_schedule(tiler.op, replace(given, chunks=tuple(split.steps.get(dim, 0) for dim in loops)))
            declined = tiler_for(split.group.declined, tiler.facts)
            if declined is not None and _wants_own_chunks(tiler, declined):
                set_schedule(declined.op, replace(declined.schedule, fuse=False))

    def _is_best_merged(self, tiler: Tiler, given: Schedule) -> bool:
        """Whether an op's loops can be one. No split of several dynamic loops would suit all their sizes."""
        if not isinstance(tiler, StructuredTiler) or not tiler.is_pointwise or given != Schedule():
            return False
        is_dynamic = any(size.terms for size in tiler.sizes[1:])
        return is_dynamic and loops_to_collapse(tiler.op, tiler.sizes, self.options.target) == len(
            tiler.sizes
        )

    def _has_many_updates(self, tiler: Tiler) -> bool:
        if not isinstance(tiler, Extension) or not tiler.independent_updates() or tiler.schedule.tiles:
            return False
        costs = ChunkCosts(tiler, self.options)
        updates = prod(costs.assumed(tiler.sizes[dim]) for dim in tiler.independent_updates())
        work = tiler.work([*map(costs.assumed, tiler.sizes)], costs.lanes) / costs.lanes
        return updates > 1 and updates * tuning.UPDATE_CYCLES + work >= self.min_cycles

    def _record(self, group: FusionGroup) -> None:
        root = group.root
        spans = {dim: (Index(), minimum(root.sizes[dim], root.schedule.chunks[dim])) for dim in group.loops}
        boxes, _ = group.member_boxes(spans)
        self.chunk_sizes |= {member.tiler.op: list(box.sizes) for member, box in zip(group.members, boxes)}
        consumers = [member.tiler for member in group.members[1:] if member.tiler.is_pointwise]
        producers = [
            tiler for tiler in group.producers() if has_loop_nest(tiler.op) and not is_view(tiler.op)
        ]
        self.followers.update(tiler.op for tiler in (*consumers, *producers))
        self._taken |= group.member_ops | self.followers

    def _best_split(self, root: Tiler) -> Split | None:
        if any(size.high <= 0 for size in root.sizes):
            return None
        is_contraction, decoded = _is_contraction(root), _decoded_operand(root)
        reductions = splittable_reductions(root, self.options)
        long_reductions = [dim for dim in reductions if root.sizes[dim].high >= tuning.MIN_SPLIT_REDUCTION]
        loops = [dim for dim in (*long_reductions[:1], *root.parallel) if root.sizes[dim].high > 1]
        if not loops:
            return None

        def may_join(user: Tiler, _: object) -> bool:
            return not user.schedule.chunks and not _wants_own_chunks(root, user)

        @cache
        def group_of(dims: tuple[int, ...]) -> FusionGroup:
            return FusionGroup(root, dims, [1] * len(root.sizes), may_join, self._taken, is_flat=True)

        def group_for(dims: tuple[int, ...]) -> FusionGroup | None:
            """Any op but a contraction is bound by memory, so it keeps all the consumers that it can."""
            group = group_of(dims)
            if decoded is not None and decoded not in group.members[0].producers:
                return None
            return group if is_contraction or len(group.members) == most_members else None

        most_members = max(len(group_of((dim,)).members) for dim in loops)
        costs = ChunkCosts(root, self.options)
        return SplitSearch(costs, loops, group_for, self.min_cycles, self.max_bytes).best()
