"""Chooses how each loop ends when its step does not divide it.

    peel      for i in 0, 6, 12: tile(i, 6)             then tile(18, 5), in code of its own
    overlap   for i in 0, 6, 12, 18: tile(min(i, 17), 6)

Overlapping needs no more code, but does some trips twice. Code generation peels wherever that would be wrong.

A contraction's dynamic rows may be fewer than a tile, so their last tile cannot move back. They end in half
tiles that repeat the last row, since one row at a time the sums would wait on each other.
"""

from collections.abc import Sequence

from iree_lite.analysis.index import Index
from iree_lite.analysis.schedule import Schedule
from iree_lite.passes.schedule import tuning


def _should_overlap(schedule: Schedule, dim: int, size: int) -> bool:
    """Whether a loop has a tail at some level of tiles, and repeats few enough trips at each such level."""
    levels = [(level[dim], tuning.TILE_OVERLAP_RATIO) for level in schedule.tiles]
    if schedule.vector and dim != schedule.lane:  # The lanes end with a mask.
        levels.append((schedule.vector[dim], tuning.REGISTER_OVERLAP_RATIO))
    verdicts = []
    for step, ratio in levels:
        if 0 < step < size:
            if repeated := -size % step:
                verdicts.append(ratio * repeated <= size)
            size = step
    return bool(verdicts) and all(verdicts)


def with_overlaps(schedule: Schedule, sizes: Sequence[Index], is_contraction: bool = False) -> Schedule:
    """Fill in `overlap`, for loops of these sizes."""

    def overlaps(dim: int, size: Index) -> bool:
        if not size.terms:
            return _should_overlap(schedule, dim, size.offset)
        has_rows = dim != schedule.lane and dim < len(schedule.vector) and schedule.vector[dim] > 2
        return has_rows and (is_contraction or bool(schedule.stage))

    return schedule.filled(overlap=tuple(dim for dim, size in enumerate(sizes) if overlaps(dim, size)))
