"""Chooses an op's register tile: the loop across the lanes, what to unroll, and what to stage.

Each candidate gets a rough cost in cycles, and the cheapest wins. There is no case for a kind of op:
a matmul, a convolution and a row sum differ only in how their accesses move.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

from iree_lite.analysis import structured
from iree_lite.analysis.schedule import MAX_LANES, Schedule
from iree_lite.analysis.values import bytes_of
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.schedule.profile import Profile, Touch, Walk
from iree_lite.passes.vector.body import why_not_lanewise
from iree_lite.passes.vector.transposes import block_size, power_of_two
from iree_lite.support.diagnostics import remark
from iree_lite.support.target import LINE_BYTES, Options, Target

_LATENCY = 4
"""Cycles from one update of an accumulator to the next."""
_PORTS = 2
"""Loads per cycle, and multiply-adds per cycle."""
_TRANSPOSE = 4
"""What moving a vector through a register transpose costs, in loads."""
_CODE_BUDGET = 48
"""Unrolling for its own sake stops at about so many instructions."""
_MAX_REGISTER_TILE = 512


def _ceil(a: int, b: int) -> int:
    return -(-a // b)


def _cost_in_loads(touch: Touch, lane: int, lanes: int) -> int:
    return {Walk.STILL: 1, Walk.CONTIGUOUS: 1, Walk.EVERY_OTHER: 3}.get(touch.walks[lane], 2 * lanes)


def _can_transpose(touch: Touch, lane: int) -> bool:
    return touch.walks[lane] is Walk.STRIDED and touch.number is not None


def _lanes(profile: Profile, dim: int, target: Target) -> int:
    return min(profile.native_lanes(dim, target), power_of_two(profile.sizes[dim]))


def _elementwise(profile: Profile, target: Target) -> Iterator[tuple[float, Schedule]]:
    sizes = profile.sizes
    for lane in reversed(profile.free):
        if sizes[lane] == 1 or lane in profile.switches:
            continue
        lanes, vector = _lanes(profile, lane, target), [1] * len(sizes)
        for dim in profile.switches:
            vector[dim] = sizes[dim]
        shared, cost = prod(vector), float(profile.work)
        for touch in (*profile.reads, *profile.writes):
            share = 1 if touch in profile.writes or any(map(touch.moves, profile.switches)) else 1 / shared
            if _can_transpose(touch, lane) and (profile.has_neighbours(touch) or touch.row is not None):
                cost += share * (_TRANSPOSE + 2 * (touch in profile.writes))
                if touch.row is not None and not profile.has_neighbours(touch) and vector[touch.row] == 1:
                    vector[touch.row] = block_size(lanes, bytes_of(touch.source.type), sizes[touch.row])
            else:
                cost += share * _cost_in_loads(touch, lane, lanes)
        count, instructions = (
            _ceil(sizes[lane], lanes),
            prod(vector) * (profile.work + len(profile.reads) + 1),
        )
        if prod(vector) > shared:  # Each row of a transposed tile should fill a cache line.
            unroll = _ceil(LINE_BYTES, lanes * min(bytes_of(touch.source.type) for touch in profile.writes))
        elif count * instructions <= _CODE_BUDGET and not profile.domain[lane].terms:
            unroll = count
        else:
            unroll = min(max(_CODE_BUDGET // instructions, 1), 4)
        vector[lane] = lanes * min(unroll, count)
        order = [dim for dim in profile.free if sizes[dim] > 1]
        yield (
            cost * count / sizes[lane],
            Schedule(order=tuple(order), vector=tuple(vector), lane=lane, lanes=lanes),
        )


def _is_packable(profile: Profile, touch: Touch) -> bool:
    return (
        touch.number is not None
        and structured.on_tensors(profile.op)
        and structured.axis_loops(profile.op, touch.number) is not None
    )


def _step_cycles(
    profile: Profile, loads: dict[int, int], lane: int, row: int | None, vectors: int, rows: int
) -> float:
    """One trip of the reduction loops, on a tile of so many vectors by so many rows."""
    count = sum(
        loads[n] * (vectors if touch.moves(lane) else 1) * (rows if touch.moves(row) else 1)
        for n, touch in enumerate(profile.reads)
    )
    arithmetic = vectors * rows * max(profile.work - 1, 1)
    return max(arithmetic / _PORTS, count / _PORTS, _LATENCY) + count / 16 + 0.25


def _parts(size: int, step: int) -> list[tuple[int, int]]:
    """How many tiles of which size a loop has."""
    return [(size // step, step), *([(1, size % step)] if size % step else [])]


def _reduction(profile: Profile, options: Options) -> Iterator[tuple[float, Schedule]]:
    sizes, target = profile.sizes, options.target
    may_reorder = structured.may_reorder(profile.op, options.strict_fp)
    folded = sorted(profile.folded, key=sizes.__getitem__) if may_reorder else profile.folded
    for lane in (*reversed(profile.free), *(profile.folded if may_reorder else ())):
        if sizes[lane] == 1:
            continue
        lanes = _lanes(profile, lane, target)
        count, loads, stage, fixed = _ceil(sizes[lane], lanes), {}, [], 0.0
        for n, touch in enumerate(profile.reads):
            loads[n], reuse = _cost_in_loads(touch, lane, lanes), profile.reuse(touch)
            moved = prod(size for dim, size in enumerate(sizes) if touch.moves(dim)) / lanes
            is_scattered = loads[n] > 1 and touch.row is not None
            if (
                touch.moves(lane)
                and lane in profile.free
                and _is_packable(profile, touch)
                and (is_scattered or reuse > 24)
            ):
                stage.append(touch.number)
                loads[n], fixed = 1, fixed + moved * (_TRANSPOSE if is_scattered else 1)
            elif touch.is_padded and touch.number is not None and reuse > 1:
                stage.append(touch.number)
        outputs = prod(sizes[dim] for dim in profile.free)
        if lane in profile.folded:
            fixed += outputs * 2 * _LATENCY
        elif any(touch.walks[lane] is not Walk.CONTIGUOUS for touch in profile.writes):
            fixed += outputs / lanes * _TRANSPOSE
            stage += [touch.number for touch in profile.writes if structured.on_tensors(profile.op)]
        for row in (None, *(dim for dim in reversed(profile.free) if dim != lane and sizes[dim] > 1)):
            others = prod(size for dim, size in enumerate(sizes) if dim not in (lane, row))
            for vectors in range(1, min(count, 8 if row is None else 4) + 1):
                spare = (
                    target.vector_registers - 2 - (vectors if row is not None else 0) - 2 * (profile.work > 2)
                )
                most = min(
                    spare // (vectors * len(profile.writes)), 1 if row is None else min(sizes[row], 14)
                )
                if vectors * most * profile.work > 4 * _CODE_BUDGET:
                    most = 4 * _CODE_BUDGET // (vectors * profile.work)
                for rows in range(max(most - 3, 1), max(most, vectors == 1) + 1):
                    cycles = sum(
                        a * c * _step_cycles(profile, loads, lane, row, v, r)
                        for a, v in _parts(count, vectors)
                        for c, r in _parts(1 if row is None else sizes[row], rows)
                    )
                    vector = [
                        vectors * lanes if dim == lane else rows if dim == row else 1
                        for dim in range(len(sizes))
                    ]
                    inner = [*(dim for dim in folded if dim != lane), *([lane] if lane in folded else [])]
                    order = (*_free_order(profile, lane, row, stage), *inner)
                    yield (
                        fixed + others * cycles,
                        Schedule((), order, tuple(vector), lane, lanes, tuple(stage)),
                    )


def _free_order(profile: Profile, lane: int, row: int | None, stage: list[int]) -> list[int]:
    """A packed operand's loops go outermost, so that one panel of it serves all the other loops."""
    packed = [
        touch
        for touch in profile.reads
        if touch.number in stage and touch.moves(lane) and _is_packable(profile, touch)
    ]
    if not packed:
        return profile.free
    return sorted(profile.free, key=lambda dim: (not packed[0].moves(dim), dim in (lane, row)))


def scalar_schedule(op: linalg.StructuredOp) -> Schedule:
    return Schedule(vector=(1,) * len(op.iterators))


def why_scalar(op: linalg.StructuredOp) -> str | None:
    if structured.independent_loops(op) is None:
        return "its outputs are not indexed by the same plain loops"
    return why_not_lanewise(op.body.block)


def register_schedule(profile: Profile, options: Options) -> Schedule:
    if why_scalar(profile.op):
        return scalar_schedule(profile.op)
    candidates = _reduction(profile, options) if profile.folded else _elementwise(profile, options.target)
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
