"""Chooses an op's register tile: the loop across the lanes, what to unroll, and what to stage."""

from dataclasses import replace
from math import prod

from iree_lite.analysis import structured
from iree_lite.analysis.schedule import MAX_LANES, Schedule
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.codegen.body import why_not_lanewise
from iree_lite.passes.codegen.transposes import power_of_two
from iree_lite.passes.schedule.elementwise import elementwise_candidates
from iree_lite.passes.schedule.profile import Profile
from iree_lite.passes.schedule.reductions import reduction_candidates
from iree_lite.support.diagnostics import remark
from iree_lite.target.machines import Options

_MAX_REGISTER_TILE = 512


def scalar_schedule(op: linalg.StructuredOp) -> Schedule:
    return Schedule(vector=(1,) * len(op.iterators))


def why_scalar(op: linalg.StructuredOp) -> str | None:
    if structured.independent_loops(op) is None:
        return "its outputs are not indexed by the same plain loops"
    return why_not_lanewise(op.body.block)


def register_schedule(profile: Profile, options: Options, may_stage: bool = False) -> Schedule:
    """The cheapest of the candidates."""
    if why_scalar(profile.op):
        return scalar_schedule(profile.op)
    if profile.folded:
        candidates = reduction_candidates(profile, options, may_stage)
    else:
        candidates = elementwise_candidates(profile, options.target)
    _, best = min(candidates, key=lambda candidate: candidate[0], default=(0, None))
    if best is None:
        return Schedule(
            vector=tuple(size if dim in profile.switches else 1 for dim, size in enumerate(profile.sizes))
        )
    return best


def completed(op: linalg.StructuredOp, given: Schedule, options: Options) -> Schedule:
    """A schedule that is legal for the op: the given one as far as it goes, and our choice for the rest."""
    if reason := why_scalar(op):
        remark(op, f"runs as scalar loops: {reason}")
        return scalar_schedule(op)
    profile = Profile(op)
    if given.vector:
        vector = tuple(max(min(step, size.high), 1) for step, size in zip(given.vector, profile.domain))
        lanes = 1
        if given.lane is not None:
            wanted = given.lanes or min(
                profile.native_lanes(given.lane, options.target), given.vector[given.lane]
            )
            lanes = min(power_of_two(wanted), MAX_LANES)
        schedule = replace(given, vector=vector, lanes=lanes, lane=given.lane if lanes > 1 else None)
        if not (reason := _why_illegal(profile, schedule, options)):
            return schedule
        remark(op, f"the vector sizes of its lowering_config are not used: {reason}")
    return replace(register_schedule(profile, options), stream=given.stream)


def _why_illegal(profile: Profile, schedule: Schedule, options: Options) -> str | None:
    if prod(schedule.vector) > _MAX_REGISTER_TILE * (schedule.lanes or 1):
        return f"they would unroll the body more than {_MAX_REGISTER_TILE} times"
    folded = [dim for dim in profile.folded if profile.sizes[dim] > 1]
    is_reordered = schedule.ordered(folded) != folded or any(schedule.vector[dim] > 1 for dim in folded[:-1])
    if (is_reordered or schedule.lane in profile.folded) and not structured.may_reorder(
        profile.op, options.strict_fp
    ):
        return "they would reorder a reduction whose order matters"
    return None
