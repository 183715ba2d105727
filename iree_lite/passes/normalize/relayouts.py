"""Rewrite the ops that only move elements, as generics, slices and reshapes.

linalg.pack      =>  tensor.pad, tensor.expand_shape, a transpose
linalg.unpack    =>  a transpose, tensor.collapse_shape, tensor.extract_slice
tensor.gather    =>  linalg.generic { tensor.extract }
tensor.scatter   =>  a loop of tensor.insert_slice
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import Slice, element_of, static_shape
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.generics import current_indices
from iree_lite.rewrite.shaped import through_tensors


def _groups(op: linalg.RelayoutOp) -> tuple[list[list[int]], list[int]]:
    """Split each plain axis into tiles and positions. Gives the groups, and the packed axis of each part."""
    groups, packed, rank = [], [], len(op.outer_axes)
    for axis in range(rank):
        axes = [
            op.outer_axes.index(axis),
            *([rank + op.tiled_axes.index(axis)] if axis in op.tiled_axes else []),
        ]
        groups.append(list(range(len(packed), len(packed) + len(axes))))
        packed += axes
    return groups, packed


def _pack(b: Builder, op: linalg.RelayoutOp, source: SSAValue, destination: SSAValue) -> SSAValue:
    (groups, packed), shape = _groups(op), list(b.facts.shape(destination))
    for axis, tile in enumerate(op.tiles, len(groups)):
        shape[axis] = Index(tile) if isinstance(tile, int) else shape[axis]
    sizes = [shape[axis] for axis in packed]
    whole = [sizes[first] * (sizes[rest[0]] if rest else 1) for first, *rest in groups]
    whole = [new if len(group) > 1 else old for new, old, group in zip(whole, b.facts.shape(source), groups)]
    fill = op.padding or b.constant(0, element_of(source.type))
    tiles = shaped.expand_shape(
        b, shaped.pad(b, source, [Index()] * len(whole), whole, lambda _: fill), groups, sizes
    )
    return shaped.transpose(b, tiles, [packed.index(axis) for axis in range(len(packed))])


def _unpack(b: Builder, op: linalg.RelayoutOp, source: SSAValue, destination: SSAValue) -> SSAValue:
    groups, packed = _groups(op)
    whole = shaped.collapse_shape(b, shaped.transpose(b, source, packed), groups)
    return shaped.extract_slice(b, whole, Slice.whole(b.facts.shape(destination)))


def relayout(b: Builder, op: linalg.RelayoutOp) -> Sequence[SSAValue]:
    rule = _pack if isinstance(op, linalg.PackOp) else _unpack
    return through_tensors(b, op, op.operands[1:2], lambda operands: [rule(b, op, *operands[:2])])


def _picked(b: Builder, indices: SSAValue, batch: Sequence[Index], axes: Sequence[int]) -> dict[int, Index]:
    return {axis: b.facts.of(shaped.load(b, indices, [*batch, Index(n)])) for n, axis in enumerate(axes)}


def gather(b: Builder, op: tensor.GatherOp) -> Sequence[SSAValue]:
    axes, table = op.gather_dims.get_values(), b.facts.shape(op.source)
    batch = b.facts.shape(op.indices)[:-1]
    keeps_axes = len(static_shape(op.result)) == len(batch) + len(table)
    inner = [axis for axis in range(len(table)) if keeps_axes or axis not in axes]
    sizes = [*batch, *(Index(1) if axis in axes else table[axis] for axis in inner)]
    each = AffineMap.identity(len(sizes))

    def body(_: list[SSAValue]) -> list[SSAValue]:
        point = current_indices(b, each)
        position = dict(zip(inner, point[len(batch) :])) | _picked(b, op.indices, point[: len(batch)], axes)
        return [shaped.load(b, op.source, [position[axis] for axis in range(len(table))])]

    return shaped.generic(b, [], [(shaped.empty(b, sizes, element_of(op.source.type)), each)], body).results


def scatter(b: Builder, op: tensor.ScatterOp) -> Sequence[SSAValue]:
    axes, table = op.scatter_dims.get_values(), b.facts.shape(op.dest)
    batch = b.facts.shape(op.indices)[:-1]
    inner = b.facts.shape(op.source)[len(batch) :]
    type = TensorType(element_of(op.dest.type), shaped.static_sizes(inner))
    rest = iter(inner)
    sizes = [
        Index(1) if axis in axes and len(inner) < len(table) else next(rest) for axis in range(len(table))
    ]

    def visit(point: list[Index], tables: list[SSAValue]) -> Sequence[SSAValue]:
        source = Slice.dense([*point, *[Index()] * len(inner)], [*[Index(1)] * len(batch), *inner])
        [part] = shaped.slice_op(b, tensor.ExtractSliceOp, [op.source], source, [type]).results
        offsets = _picked(b, op.indices, point, axes)
        target = Slice.dense([offsets.get(axis, Index()) for axis in range(len(table))], sizes)
        return shaped.slice_op(b, tensor.InsertSliceOp, [part, *tables], target, [op.dest.type]).results

    return b.loops(batch, [op.dest], visit)
