"""Chooses the tiles of a LinalgExt op, and estimates their work."""

from collections.abc import Sequence
from math import prod

from xdsl.ir import Operation

from iree_lite.analysis import structured
from iree_lite.analysis.access import contiguous_axis
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import bytes_of, element_of, is_integer, static_shape
from iree_lite.dialects import linalg_ext
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.codegen.tiled_winograd import WinogradTiler
from iree_lite.passes.schedule.profile import TYPICAL_SIZE, typical
from iree_lite.passes.schedule.transforms import transform_schedule
from iree_lite.rewrite.editing import users
from iree_lite.rewrite.tiling import Tiler
from iree_lite.target.machines import Target

_QUERY_VECTORS = 4
"""The vectors of queries that share each load of a key or a value."""
_ELEMENT_WORK, _SOFTMAX_WORK = 16, 48


def _steps(tiler: Tiler, dims: Sequence[int], room: int, others: Sequence[int] = ()) -> list[int]:
    """About `room` trips of some loops, given to the last of them first, and one trip of the `others`."""
    steps = [int(dim in others) for dim in range(len(tiler.sizes))]
    for dim in reversed(dims):
        steps[dim] = max(min(tiler.sizes[dim].high, room), 1)
        room //= steps[dim]
    return steps


def _volume(tiler: Tiler, dims: Sequence[int]) -> int:
    sizes = (tiler.sizes[dim] for dim in dims)
    return prod(map(typical, sizes))


def _scatter_steps(tiler: Tiler, op: linalg_ext.ScatterOp, target: Target) -> list[int]:
    """Strips of the table copy all of it, so they only pay if a consumer goes over all of it anyway."""
    size = bytes_of(op.table.type)
    steps = _steps(
        tiler, tiler.carried[:1], target.l1_bytes // 2 // size // _volume(tiler, range(1, len(tiler.sizes)))
    )
    consumers = [user for user in users(op.results[0]) if isinstance(user, linalg.StructuredOp)]
    if any(map(structured.is_elementwise, consumers)):
        rows = prod(n if n > 0 else TYPICAL_SIZE for n in static_shape(op.table)[: len(op.axes)])
        lines = max(target.l2_bytes // 4 // rows // target.vector_bytes, 4)
        return _steps(tiler, tiler.free, lines * target.vector_bytes // size)
    return steps


def _row_count(tiler: Tiler, op: linalg_ext.RowOp, lanes: int) -> int:
    """Rows that lie along memory are transposed to be scanned side by side. That beats slow adds only."""
    if contiguous_axis(op.operands[0]) != op.dimension:
        return 8 * lanes
    is_slow = isinstance(op, linalg_ext.ScanOp) and not is_integer(element_of(op.operands[0].type))
    return lanes if is_slow and not tiler.sizes[op.dimension].terms else 1


def extension_schedule(tiler: Tiler, target: Target) -> Schedule:
    op, lanes = tiler.op, target.vector_bytes // 4
    if isinstance(tiler, WinogradTiler):
        return transform_schedule(tiler, target)
    if isinstance(op, linalg_ext.AttentionOp):
        steps = _steps(tiler, op.queries, _QUERY_VECTORS * lanes, op.rows)
        return Schedule(tiles=(tuple(steps),), order=(*op.batch, *op.queries), static_tiles=True)
    if isinstance(op, linalg_ext.ScatterOp):
        steps = _scatter_steps(tiler, op, target)
    elif isinstance(op, linalg_ext.RowOp):
        steps = _steps(tiler, tiler.free, _row_count(tiler, op, lanes))
    else:
        steps = _steps(tiler, tiler.free, target.l1_bytes // 2 // bytes_of(op.results[0].type))
    return Schedule(
        tiles=(tuple(steps),), static_tiles=not isinstance(op, linalg_ext.SortOp | linalg_ext.TopkOp)
    )


def extension_work(op: Operation, sizes: Sequence[int], lanes: int) -> int:
    """Roughly how many operations on elements a tile is worth. A scalar op wastes a whole vector."""
    if isinstance(op, linalg_ext.AttentionOp):
        columns = [dim for dim in op.loops_of(-1) if dim not in op.rows]
        batch, queries, keys, features, columns = (
            prod(sizes[dim] for dim in dims) for dims in (op.batch, op.queries, op.keys, op.features, columns)
        )
        queries += -queries % lanes * (queries > 1)
        return batch * queries * keys * (2 * features + 2 * columns + _SOFTMAX_WORK)
    if isinstance(op, linalg_ext.SortOp):
        return prod(sizes) * sizes[op.dimension].bit_length() * 4 * _ELEMENT_WORK * lanes
    return prod(sizes) * _ELEMENT_WORK * (lanes if isinstance(op, linalg_ext.TopkOp) else 1)
