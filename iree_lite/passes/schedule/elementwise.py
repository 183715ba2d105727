"""The register tiles that an op without a reduction could have, each with its rough cost per element."""

from collections.abc import Iterator
from math import prod

from iree_lite.analysis.schedule import MAX_LANES, Schedule
from iree_lite.analysis.values import bytes_of
from iree_lite.passes.codegen.transposes import block_size
from iree_lite.passes.schedule.profile import CODE_BUDGET, TRANSPOSE, Profile, Touch, Walk, ceil_div
from iree_lite.target.machines import LINE_BYTES, Target


def _interleaved(size: int, lanes: int, target: Target) -> int:
    """A math function is a long chain of dependent steps. A wider vector interleaves several chains."""
    widths = [n * lanes for n in (1, 2, 4) if n * 8 <= target.vector_registers and n * lanes <= MAX_LANES]
    return min(widths, key=lambda width: ceil_div(size, width) * (width + lanes / 4))


def _can_transpose(touch: Touch, lane: int) -> bool:
    return touch.walks[lane] is Walk.STRIDED and touch.number is not None


def elementwise_candidates(profile: Profile, target: Target) -> Iterator[tuple[float, Schedule]]:
    sizes, order = profile.sizes, tuple(dim for dim in profile.free if profile.sizes[dim] > 1)
    touches = (*profile.reads, *profile.writes)
    for lane in (dim for dim in reversed(order) if dim not in profile.switches):
        # With unknown strides, each row of a transposed tile also has a version that gathers. Keep them few.
        is_costly = any(size.terms for size in profile.domain) and any(
            _can_transpose(t, lane) for t in touches
        )
        lanes = min(profile.lanes(lane, target), 16 if is_costly else MAX_LANES)
        vector = [size if dim in profile.switches else 1 for dim, size in enumerate(sizes)]
        shared = prod(vector)
        cost = work = profile.work / shared
        for touch in touches:
            share = 1 if touch in profile.writes or any(map(touch.moves, profile.switches)) else 1 / shared
            if _can_transpose(touch, lane) and (profile.has_neighbours(touch) or touch.row is not None):
                cost += share * (TRANSPOSE + 2 * (touch in profile.writes))
                if touch.row is not None and not profile.has_neighbours(touch) and vector[touch.row] == 1:
                    vector[touch.row] = block_size(lanes, bytes_of(touch.source.type), sizes[touch.row])
            else:
                cost += share * touch.loads(lane, lanes)
        count = ceil_div(sizes[lane], lanes)
        instructions = round(prod(vector) * (work + len(profile.reads) + 1))
        if prod(vector) > shared and (is_costly or prod(vector) * cost > 4 * CODE_BUDGET):
            unroll = 1
        elif prod(vector) > shared:  # Each row of a transposed tile should fill a cache line.
            unroll = ceil_div(
                LINE_BYTES, lanes * min(bytes_of(touch.source.type) for touch in profile.writes)
            )
        elif count * instructions <= CODE_BUDGET and not profile.domain[lane].terms:
            unroll = count
        else:
            unroll = min(max(CODE_BUDGET // instructions, 1), 4)
        vector[lane] = lanes * min(unroll, count)
        if profile.has_math(lane) and prod(vector) == vector[lane]:
            lanes = _interleaved(sizes[lane], lanes, target)
            vector[lane] = max(vector[lane] // lanes, 1) * lanes
        yield cost * count / sizes[lane], Schedule(order=order, vector=tuple(vector), lane=lane, lanes=lanes)
