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
    """Describe a pack as an expand_shape and then a transpose.

    Return the reassociation, which splits each tiled axis in two, and the packed axis of each expanded one.
    """
    rank = len(op.outer_axes)
    groups, packed_axes = [], []
    for axis in range(rank):
        parts = [op.outer_axes.index(axis)]
        if axis in op.tiled_axes:
            parts.append(rank + op.tiled_axes.index(axis))
        groups.append(list(range(len(packed_axes), len(packed_axes) + len(parts))))
        packed_axes += parts
    return groups, packed_axes


def _pack(b: Builder, op: linalg.RelayoutOp, source: SSAValue, destination: SSAValue) -> SSAValue:
    groups, packed_axes = _groups(op)
    packed_shape = list(b.facts.shape(destination))
    for axis, tile in enumerate(op.tiles, len(groups)):
        if isinstance(tile, int):
            packed_shape[axis] = Index(tile)
    expanded_shape = [packed_shape[axis] for axis in packed_axes]
    padded_shape = [
        size if len(group) == 1 else expanded_shape[group[0]] * expanded_shape[group[1]]
        for size, group in zip(b.facts.shape(source), groups)
    ]

    padding = op.padding or b.constant(0, element_of(source.type))
    padded = shaped.pad(b, source, [Index()] * len(groups), padded_shape, lambda _: padding)
    expanded = shaped.expand_shape(b, padded, groups, expanded_shape)
    return shaped.transpose(b, expanded, [packed_axes.index(axis) for axis in range(len(packed_axes))])


def _unpack(b: Builder, op: linalg.RelayoutOp, source: SSAValue, destination: SSAValue) -> SSAValue:
    groups, packed = _groups(op)
    whole = shaped.collapse_shape(b, shaped.transpose(b, source, packed), groups)
    return shaped.extract_slice(b, whole, Slice.whole(b.facts.shape(destination)))


def relayout(b: Builder, op: linalg.RelayoutOp) -> Sequence[SSAValue]:
    rule = _pack if isinstance(op, linalg.PackOp) else _unpack
    return through_tensors(b, op, op.operands[1:2], lambda operands: [rule(b, op, *operands[:2])])


def _load_coordinates(
    b: Builder, indices: SSAValue, batch: Sequence[Index], axes: Sequence[int]
) -> dict[int, Index]:
    """The coordinate that `indices` holds for each of the gathered or scattered axes, at one batch point."""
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
        position = dict(zip(inner, point[len(batch) :])) | _load_coordinates(
            b, op.indices, point[: len(batch)], axes
        )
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
        offsets = _load_coordinates(b, op.indices, point, axes)
        target = Slice.dense([offsets.get(axis, Index()) for axis in range(len(table))], sizes)
        return shaped.slice_op(b, tensor.InsertSliceOp, [part, *tables], target, [op.dest.type]).results

    return b.loops(batch, [op.dest], visit)
