"""Chooses the sizes for which an op with dynamic loops gets code of its own.

The general schedule takes each dynamic loop to be long. A version is worth its code if a short loop would
change one of the decisions that cost a multiple when they are wrong: the loop across the lanes, or packing.
"""

from collections.abc import Iterator, Sequence
from math import prod

from iree_lite.analysis import structured
from iree_lite.analysis.index import Index, minimum
from iree_lite.analysis.network import is_dispatch, is_weight, window_loops
from iree_lite.analysis.schedule import Schedule, Sizes
from iree_lite.analysis.timeline import ancestors
from iree_lite.analysis.values import is_tensor, typical_size
from iree_lite.dialects.upstream import arith, func, linalg
from iree_lite.extensions import is_view_extension
from iree_lite.extensions.base import AxisExtension, Role
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.blocks import streamed_rows
from iree_lite.passes.schedule.choose import complete_schedule, model_of
from iree_lite.passes.schedule.fusion import FusionGroup
from iree_lite.rewrite.structured_tiling import StructuredTiler
from iree_lite.rewrite.tiling import Tiler
from iree_lite.target.machines import Options


def bounded(size: Index, limit: int) -> Index:
    """The size of a loop in a version. A limit of 1 means exactly 1, and 0 is no limit."""
    return Index(1) if limit == 1 else minimum(size, limit) if limit else size


def why_no_versions(tiler: Tiler) -> str | None:
    if isinstance(tiler, AxisExtension) and tiler.role is Role.CONTRACTS:
        return None
    if not isinstance(tiler, StructuredTiler) or not structured.on_tensors(tiler.op):
        return "it is not a linalg op on tensors"
    op = tiler.op
    if any(is_tensor(x) and structured.axis_loops(op, n) is None for n, x in enumerate(op.operands)):
        return "an operand's indices are not plain loops"
    return None


def version_group(root: Tiler) -> FusionGroup:
    """The ops that have their versions together: a root, and the consumers that could share its loops."""

    def may_join(user: Tiler, _: object) -> bool:
        if not isinstance(user, StructuredTiler) or why_no_versions(user):
            return False
        return user.schedule.fuse is True and not user.schedule.versions

    loops = [dim for dim in root.parallel if root.sizes[dim].high > 1][:1]
    return FusionGroup(root, loops, [1] * len(root.sizes), may_join)


def _limited(sizes: Sequence[Index], dim: int, limit: int) -> list[Index]:
    """The sizes of the loops when one of them, and so any that is known to equal it, has a limit."""
    return [bounded(size, limit) if size == sizes[dim] else size for size in sizes]


def _candidates(tiler: StructuredTiler, general: Schedule, options: Options) -> Iterator[tuple[int, int]]:
    """Each loop with a limit that calls for another schedule. The narrowest versions come first."""
    sizes, lane, lanes = tiler.sizes, general.lane, general.lanes or 1
    is_contraction = model_of(tiler, Schedule()).is_contraction
    if lane is not None and sizes[lane].terms and (general.collapse or 1) < len(sizes):
        if sizes[lane].low <= 1 and lane in tiler.parallel:
            yield lane, 1
        if not is_contraction and sizes[lane].low <= lanes < sizes[lane].high:
            yield lane, lanes

    for dim in tiler.parallel if general.stage or general.widen or general.dot else ():
        if dim != lane and sizes[dim].low <= tuning.FEW_ROWS < sizes[dim].high:
            few = tiler.resized(_limited(sizes, dim, tuning.FEW_ROWS))
            if len(complete_schedule(few, Schedule(), options).stage) < len(general.stage):
                if sizes[dim].low <= 1:
                    yield dim, 1
                yield dim, tuning.FEW_ROWS


def _has_weights(op: linalg.StructuredOp) -> bool:
    return any(is_weight(x) or isinstance(x.owner, arith.ConstantOp) for x in op.inputs)


def initial_schedule(original: Tiler) -> Schedule:
    """What a version of an op starts from. It reads a weight in blocks as it is, so that one copy serves."""
    general, off = original.schedule, frozenset({"versions"})
    if isinstance(original, StructuredTiler) and general.versions and _has_weights(original.op):
        is_in_blocks = model_of(original, Schedule()).is_contraction and not general.stage
        return Schedule(lane=general.lane, off=off | {"stage"}) if is_in_blocks else Schedule(off=off)
    return Schedule(off=off)


def _versions_with_weights(tiler: StructuredTiler, general: Schedule, options: Options) -> tuple[Sizes, ...]:
    """One for a single row, if the weight is in blocks already. Otherwise it would pack a second copy."""
    rows = streamed_rows(model_of(tiler, Schedule()), general.lane, options.target)
    is_converted = general.stage or general.widen or general.dot
    if not rows or is_converted or any(tiler.sizes[dim].low > 1 for dim in rows):
        return ()
    return (tuple(int(dim in rows) for dim in range(len(tiler.sizes))),)


def choose_versions(tiler: Tiler, general: Schedule, options: Options) -> tuple[Sizes, ...]:
    """The `versions` for an op that has this schedule for all other sizes."""
    if not any(size.terms for size in tiler.sizes) or why_no_versions(tiler):
        return ()
    if options.threads == "workgroups":  # They can only share a loop that is in no branch.
        return ()
    if isinstance(tiler, AxisExtension):
        return tuple(tiler.version_hints(general))
    assert isinstance(tiler, StructuredTiler)
    op, sizes = tiler.op, tiler.sizes
    if window_loops(op) or any(is_view_extension(value.owner) for value in op.inputs):
        return ()

    is_contraction = model_of(tiler, Schedule()).is_contraction
    if is_contraction and _has_weights(op):
        return _versions_with_weights(tiler, general, options)
    is_in_network = any(isinstance(outer, func.FuncOp) and is_dispatch(outer) for outer in ancestors(op))
    least_trips = tuning.MIN_VERSION_TRIPS_IN_NETWORK if is_in_network else tuning.MIN_VERSION_TRIPS

    versions = []
    for dim, limit in _candidates(tiler, general, options):
        if prod(typical_size(size) for size in sizes if size != sizes[dim]) >= least_trips:
            versions.append(tuple(limit if size == sizes[dim] else 0 for size in sizes))
    return tuple(dict.fromkeys(versions))[: tuning.MAX_VERSIONS]
