"""Chooses the tiles of a Winograd transform."""

from math import prod

from iree_lite.analysis.network import is_heavy
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import bytes_of, is_static, static_shape
from iree_lite.dialects.linalg_ext import INPUT_TILE, OUTPUT_TILE, WinogradInputOp
from iree_lite.passes.codegen.tiled_winograd import WinogradTiler
from iree_lite.passes.schedule.profile import even_step, typical
from iree_lite.rewrite.editing import users
from iree_lite.target.machines import Target

STREAM_BYTES = 16 << 20
"""A result of this size would only push other data out of the last cache."""
_LINE_OF_CHANNELS = 32
"""So many 16-bit results fill a cache line."""
_MIN_BLOCK = 16
"""Each block of a convolution reads the whole transformed filter, which takes so many tiles to pay."""


def _block(tiler: WinogradTiler, sizes: list[int], target: Target) -> tuple[int, ...] | None:
    """For a convolution's input: rows of tiles that go through the product and back together."""
    [product, *others] = users(tiler.op.results[0]) or [tiler.op]
    if others or not is_heavy(product) or not all(map(is_static, product.operands)):
        return None
    *batch, rows, columns = sizes[:-3]
    held = [prod(static_shape(value)) * bytes_of(value.type) for value in product.operands]
    row_bytes = (held[0] + held[-1]) // (prod(batch) * rows)
    most = max(target.l2_bytes, *held[1:-1]) // max(row_bytes, 1)
    step = max(n for n in range(1, max(min(most, rows), 1) + 1) if rows % n == 0)
    return (*[1] * len(batch), step, 0, 0, 0, 0) if step * columns >= _MIN_BLOCK else None


def transform_schedule(tiler: WinogradTiler, target: Target) -> Schedule:
    """One row of 8x8 tiles at a time, with as much of the axis that is contiguous in the image as fits."""
    op, sizes = tiler.op, list(map(typical, tiler.sizes))
    steps, channel = [1] * (len(sizes) - 2) + [0, 0], len(sizes) - 3
    column, is_planar = channel - 1, op.layout.endswith("W")
    room = target.l1_bytes // (INPUT_TILE * OUTPUT_TILE * max(bytes_of(op.input.type), 4))
    steps[channel] = min(_LINE_OF_CHANNELS * (1 if is_planar else 4), sizes[channel])
    if is_planar:
        steps[column] = even_step(sizes[column], 8 * room // steps[channel] if op.grid_axes else 16)
    else:
        steps[column] = even_step(sizes[column], max(room // steps[channel], 4) if op.grid_axes else 1)
    order = (*range(column), channel, column) if is_planar else ()
    if isinstance(op, WinogradInputOp) and (block := _block(tiler, sizes, target)):
        return Schedule((block, tuple(steps)), order, static_tiles=True)
    is_large = prod(sizes) * 2 >= STREAM_BYTES and not any(size.terms for size in tiler.sizes)
    if not is_large or steps[channel] >= min(sizes[channel], 4 * _LINE_OF_CHANNELS):
        return Schedule((tuple(steps),), order, static_tiles=True, stream=is_large and target.streams_well)
    # Memory takes runs of several cache lines much faster than single ones.
    wide = list(steps)
    wide[channel] *= 4 if target.streams_well else 2
    levels = (wide, steps) if target.streams_well else (wide,)
    return Schedule(tuple(map(tuple, levels)), order, static_tiles=True, stream=target.streams_well)
