"""The register tile that puts the loop of a selection, such as an argmax, across the lanes."""

from collections.abc import Collection, Iterator
from math import prod

from iree_lite.analysis.schedule import MAX_LANES, Schedule
from iree_lite.analysis.selection import selection_of
from iree_lite.analysis.values import bytes_of
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.model import NestModel
from iree_lite.support.integers import ceil_div
from iree_lite.target.machines import Target


def selection_candidates(
    model: NestModel, lane_loops: Collection[int], target: Target
) -> Iterator[tuple[float, Schedule]]:
    """One, with its cost in cycles, if the op is a selection and its innermost loop fills a vector."""
    lane = max((dim for dim in model.reduction if model.sizes[dim] > 1), default=None)
    if lane is None or lane not in lane_loops or (selection := selection_of(model.op)) is None:
        return
    size, lanes = model.sizes[lane], target.vector_bytes // max(bytes_of(selection.key.type), 4)
    if size < lanes:
        return
    step = lanes
    while 2 * step <= min(size // 2, tuning.MAX_UNROLL * lanes, MAX_LANES):
        step *= 2

    loads = sum(read.loads_per_vector(lane, lanes) for read in model.reads if read.depends_on(lane))
    row_cycles = (
        tuning.SELECTION_CYCLES + ceil_div(size + step, lanes) * (loads + model.work) / target.fma_ports
    )
    vector = tuple(step if dim == lane else 1 for dim in range(len(model.sizes)))
    schedule = Schedule(order=(*model.parallel, *model.reduction), vector=vector, lane=lane, lanes=lanes)
    yield prod(model.sizes) // size * row_cycles, schedule
