"""The register tiles that an op without a reduction could have, each with its rough cost per element."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from math import prod

from iree_lite.analysis.schedule import MAX_LANES, Schedule
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.model import MemoryAccess, NestModel, Stride
from iree_lite.support.integers import ceil_div, power_of_two
from iree_lite.target.machines import Target

SHUFFLE_GROUP_BYTES = 16
"""Shuffles that stay within 128 bits are the cheap ones."""
_MATH_CHAINS = (1, 2, 4)
"""Four pay even with 16 registers: what they spill costs less than waiting for each step."""


def transpose_columns(lanes: int, element_bytes: int, columns: int) -> int:
    """How many columns one register transpose takes.

    It is half the lanes, since loading or storing half vectors does the work of one round of shuffles.
    """
    return min(max(SHUFFLE_GROUP_BYTES // element_bytes, lanes // 2), lanes, power_of_two(columns))


def _interleaved_lanes(size: int, lanes: int) -> int:
    """The lanes for a body with a math function, which is a long chain of dependent steps.

    A vector of several registers interleaves as many chains. It should not leave many lanes empty in the end.
    """
    widths = [chains * lanes for chains in _MATH_CHAINS if chains * lanes <= MAX_LANES]
    return min(widths, key=lambda width: ceil_div(size, width) * (width + lanes / 4))


def _is_across_rows(access: MemoryAccess, lane: int) -> bool:
    """Whether each lane is in another row of an operand, so that a transpose can replace a gather."""
    return access.strides[lane] is Stride.LARGE and access.operand is not None


def _cost_and_rows(model: NestModel, lane: int, lanes: int) -> tuple[float, list[int]]:
    """What one vector costs, and how far the other loops are unrolled: for selects and for transposes."""
    vector = [size if dim in model.selector_loops else 1 for dim, size in enumerate(model.sizes)]
    selections = prod(vector)
    cost = model.work / selections
    for access in model.accesses:
        is_write = access in model.writes
        is_shared = not is_write and not any(map(access.depends_on, model.selector_loops))
        is_tap, row = model.is_stencil_tap(access), access.contiguous_loop
        if _is_across_rows(access, lane) and (is_tap or row is not None):
            loads = tuning.TRANSPOSE_COST + (tuning.TRANSPOSED_WRITE_COST if is_write else 0)
            if row is not None and not is_tap and vector[row] == 1:
                vector[row] = transpose_columns(lanes, access.element_bytes, model.sizes[row])
        else:
            loads = access.loads_per_vector(lane, lanes)
        cost += (1 / selections if is_shared else 1) * loads
    return cost, vector


def _candidate(model: NestModel, lane: int, target: Target) -> tuple[float, Schedule]:
    size = model.sizes[lane]
    is_dynamic = any(extent.terms for extent in model.domain)
    may_gather_rows = is_dynamic and any(_is_across_rows(each, lane) for each in model.accesses)
    lanes = min(model.lanes(lane, target), tuning.DYNAMIC_TRANSPOSE_LANES if may_gather_rows else MAX_LANES)
    saves_code = may_gather_rows and (model.has_unknown_strides or lanes < model.lanes(lane, target))
    vector_count = ceil_div(size, lanes)

    cost, vector = _cost_and_rows(model, lane, lanes)
    rows, selections = prod(vector), prod(model.sizes[dim] for dim in model.selector_loops)
    instructions = round(rows * (model.work / selections + len(model.reads) + 1))
    is_transposed = rows > selections
    if is_transposed and (saves_code or rows * cost > tuning.TILE_CODE_BUDGET):
        unroll = 1
    elif is_transposed:  # Each row of the tile should fill a cache line.
        unroll = ceil_div(target.line_bytes, lanes * min(write.element_bytes for write in model.writes))
    elif vector_count * instructions <= tuning.CODE_BUDGET and not model.domain[lane].terms:
        unroll = vector_count
    else:
        unroll = min(max(tuning.CODE_BUDGET // instructions, 1), tuning.MAX_UNROLL)
    vector[lane] = lanes * min(unroll, vector_count)

    if model.has_math(lane) and rows == 1:
        lanes = _interleaved_lanes(size, lanes)
        vector[lane] = max(vector[lane] // lanes, 1) * lanes
    order = tuple(dim for dim in model.parallel if model.sizes[dim] > 1)
    schedule = Schedule(order=order, vector=tuple(vector), lane=lane, lanes=lanes)
    if is_transposed:  # The tail of a dynamic loop would gather or scatter.
        dynamic = [dim for dim, extent in enumerate(model.domain) if extent.terms and vector[dim] > 1]
        schedule = replace(schedule, overlap=tuple(dynamic))
    return cost * vector_count / size, schedule


def elementwise_candidates(
    model: NestModel, lane_loops: Collection[int], target: Target
) -> Iterator[tuple[float, Schedule]]:
    """A register tile for each of the loops that may go across the lanes, innermost first."""
    for lane in reversed(model.parallel):
        if lane in lane_loops and model.sizes[lane] > 1 and lane not in model.selector_loops:
            yield _candidate(model, lane, target)
