"""Chooses the tiles of a Winograd transform."""

from math import prod

from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import bytes_of
from iree_lite.dialects.linalg_ext import INPUT_TILE, OUTPUT_TILE
from iree_lite.passes.schedule.profile import TYPICAL_SIZE, even_step
from iree_lite.passes.tiling.winograd import WinogradTiler
from iree_lite.support.target import Target

STREAM_BYTES = 16 << 20
"""A result of this size would only push other data out of the last cache."""
_LINE_OF_CHANNELS = 32
"""So many 16-bit results fill a cache line."""


def transform_schedule(tiler: WinogradTiler, target: Target) -> Schedule:
    """One row of 8x8 tiles at a time, with as much of the axis that is contiguous in the image as fits."""
    op = tiler.op
    sizes = [max(min(size.high, TYPICAL_SIZE) if size.terms else size.offset, 1) for size in tiler.sizes]
    steps, channel = [1] * (len(sizes) - 2) + [0, 0], len(sizes) - 3
    column = channel - 1
    room = target.l1_bytes // (INPUT_TILE * OUTPUT_TILE * max(bytes_of(op.input.type), 4))
    if op.layout.endswith("W"):
        steps[channel] = min(_LINE_OF_CHANNELS, sizes[channel])
        steps[column] = even_step(sizes[column], 8 * room // steps[channel] if op.grid_axes else 16)
    else:
        steps[channel] = min(4 * _LINE_OF_CHANNELS, sizes[channel])
        steps[column] = even_step(sizes[column], max(room // steps[channel], 4) if op.grid_axes else 1)
    is_large = prod(sizes) * 2 >= STREAM_BYTES and not any(size.terms for size in tiler.sizes)
    order = (*range(column), channel, column) if op.layout.endswith("W") else ()
    return Schedule(tiles=(tuple(steps),), order=order, static_tiles=True, stream=is_large)
