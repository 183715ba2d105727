"""Chooses an op's register tile: the loop across the lanes, what to unroll, and what to stage."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, prod
from typing import NamedTuple

from iree_lite.analysis import structured
from iree_lite.analysis.index import Index
from iree_lite.analysis.lanewise import why_not_lanewise
from iree_lite.analysis.schedule import MAX_LANES, Schedule, schedule_of
from iree_lite.analysis.selection import selection_of
from iree_lite.analysis.values import Facts
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.elementwise import elementwise_candidates
from iree_lite.passes.schedule.model import NestModel
from iree_lite.passes.schedule.reductions import reduction_candidates
from iree_lite.passes.schedule.selections import selection_candidates
from iree_lite.passes.schedule.tails import with_overlaps
from iree_lite.support.diagnostics import remark
from iree_lite.support.integers import power_of_two
from iree_lite.target.machines import Options


class Choice(NamedTuple):
    cost: float
    """Comparable between choices for the same op."""
    schedule: Schedule


def scalar_schedule(op: linalg.StructuredOp) -> Schedule:
    return Schedule(vector=(1,) * len(op.iterators), complete=True)


def why_scalar(op: linalg.StructuredOp) -> str | None:
    """Why an op has to run one trip at a time."""
    if structured.independent_loops(op) is None:
        return "its outputs are not indexed by the same plain loops"
    return why_not_lanewise(op.body.block)


def _lane_loops(model: NestModel, given: Schedule) -> Sequence[int]:
    """The loops that a partial schedule allows across the lanes."""
    if given.lane is not None:
        return [given.lane]
    if given.vector:
        return [dim for dim, size in enumerate(given.vector) if size > 1]
    return range(len(model.sizes))


def choose_registers(model: NestModel, given: Schedule, options: Options, may_stage: bool = False) -> Choice:
    """Fill in `vector`, `lane`, `lanes`, `order` and `stage` with the cheapest choice that suits `given`.

    A 0 in a given `vector` is filled in too.
    """
    lane_loops = _lane_loops(model, given)
    if model.reduction:
        candidates = reduction_candidates(model, lane_loops, given.vector, options, may_stage)
        candidates = [*candidates, *selection_candidates(model, lane_loops, options.target)]
    else:
        candidates = elementwise_candidates(model, lane_loops, options.target)
    unrolled_selects = tuple(
        size if dim in model.selector_loops else 1 for dim, size in enumerate(model.sizes)
    )
    cost, best = min(candidates, key=lambda each: each[0], default=(inf, Schedule(vector=unrolled_selects)))

    vector, lanes = best.vector, best.lanes
    if given.vector:
        vector = tuple(stated or ours for stated, ours in zip(given.vector, best.vector))
        if best.lane is not None:
            lanes = min(model.native_lanes(best.lane, options.target), power_of_two(vector[best.lane]))
    schedule = given.filled(stage=best.stage, order=best.order, lane=best.lane, lanes=lanes)
    schedule = schedule.filled(overlap=best.overlap, prefetch=best.prefetch)
    if vector == best.vector and schedule.order == best.order:
        schedule = schedule.filled(interleave=best.interleave)
    return Choice(cost, replace(schedule, vector=vector))


def _clamped(op: linalg.StructuredOp, domain: Sequence[Index], given: Schedule, options: Options) -> Schedule:
    """A given register tile, no larger than the loops, and with a power of two for its lanes."""
    vector = tuple(max(min(step, size.high), 1) for step, size in zip(given.vector, domain))
    lanes = 1
    if given.lane is not None:
        native = given.lanes or NestModel(op, domain, Schedule()).native_lanes(given.lane, options.target)
        wanted = given.lanes or min(native, given.vector[given.lane])
        lanes = min(power_of_two(wanted), MAX_LANES)
    return replace(given, vector=vector, lanes=lanes, lane=given.lane if lanes > 1 else None)


def _why_illegal(
    op: linalg.StructuredOp, domain: Sequence[Index], schedule: Schedule, options: Options
) -> str | None:
    if prod(schedule.vector) > tuning.MAX_REGISTER_TILE * (schedule.lanes or 1):
        return f"they would unroll the body more than {tuning.MAX_REGISTER_TILE} times"
    parallel = structured.independent_loops(op) or []
    reduction = [dim for dim in range(len(domain)) if dim not in parallel]
    running = [dim for dim in reduction if domain[dim].high > 1]
    is_interchanged = schedule.ordered(running) != running
    is_unrolled_and_jammed = any(schedule.vector[dim] > 1 for dim in running[:-1])
    is_searched = [schedule.lane] == running[-1:] and selection_of(op) is not None
    is_reordered = (
        is_interchanged or is_unrolled_and_jammed or (schedule.lane in reduction and not is_searched)
    )
    if is_reordered and not structured.may_reorder(op, options.strict_fp):
        return "they would reorder a reduction whose order matters"
    return None


def _why_not_interleaved(
    op: linalg.StructuredOp, domain: Sequence[Index], schedule: Schedule, options: Options
) -> str | None:
    parallel = structured.independent_loops(op) or []
    dim = schedule.outermost([dim for dim in range(len(domain)) if dim not in parallel], domain)
    if dim is None or not structured.may_reorder(op, options.strict_fp):
        return "it has no reduction that may be reordered"
    if domain[dim].terms or domain[dim].offset % (schedule.vector[dim] * (schedule.interleave or 1)):
        return f"loop {dim} does not divide into so many parts of whole steps"
    return None


def legal_registers(op: linalg.StructuredOp, options: Options) -> Schedule:
    """The schedule to vectorize an op by: its own, unless that has no register tile or an illegal one."""
    given = schedule_of(op, len(op.iterators))
    if reason := why_scalar(op):
        remark(op, f"runs as scalar loops: {reason}")
        return scalar_schedule(op)

    domain = structured.domain(op, Facts())
    if given.vector:
        schedule = _clamped(op, domain, given, options)
        reason = _why_illegal(op, domain, schedule, options)
        if reason is None:
            if schedule.interleave and (why := _why_not_interleaved(op, domain, schedule, options)):
                remark(op, f"the 'interleave' of its lowering_config is not used: {why}")
                schedule = replace(schedule, interleave=None)
            return with_overlaps(replace(schedule, tiles=()), domain)
        remark(op, f"the vector sizes of its lowering_config are not used: {reason}")
    open_ended = Schedule(stream=given.stream, prefetch=given.prefetch)
    chosen = choose_registers(NestModel(op, domain, open_ended), open_ended, options)
    return with_overlaps(chosen.schedule, domain)
