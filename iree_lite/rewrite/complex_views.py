"""Tensors and memrefs of complex numbers as pairs of floats, and as their real and imaginary parts."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ComplexType, MemRefType, TensorType
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import Slice, element_of, is_static, is_tensor, static_shape
from iree_lite.dialects.own import ViewAsComplexOp, ViewAsRealOp, pairs_type
from iree_lite.dialects.upstream import tensor
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.builder import Builder


def as_real(b: Builder, whole: SSAValue) -> SSAValue:
    """A view with one more axis, of size 2."""
    return b.pure(ViewAsRealOp, [whole], pairs_type(whole.type))


def as_complex(b: Builder, pairs: SSAValue) -> SSAValue:
    """The opposite of `as_real`, for a tensor or a dense memref."""
    container = TensorType if is_tensor(pairs) else MemRefType
    type = container(ComplexType(element_of(pairs.type)), static_shape(pairs)[:-1])  # pyright: ignore
    return b.pure(ViewAsComplexOp, [shaped.cast(b, pairs, pairs_type(type))], type)


def take_apart(b: Builder, whole: SSAValue) -> list[SSAValue]:
    """The real and the imaginary parts. Those of a memref are views of it."""
    pairs, sizes = as_real(b, whole), b.facts.shape(whole)
    origin = [Index()] * len(sizes)
    boxes = [Slice.dense([*origin, Index(part)], [*sizes, Index(1)]) for part in (0, 1)]
    if is_tensor(whole) and sizes and is_static(whole) and 0 not in sizes:
        # As every other element of a row, a part is read by two loads and a shuffle, and not by a gather.
        last = len(sizes) - 1
        pairs = shaped.collapse_shape(b, pairs, [*([axis] for axis in range(last)), [last, last + 1]])
        steps = (*[Index(1)] * last, Index(2))
        boxes = [Slice((*origin[:last], Index(part)), sizes, steps) for part in (0, 1)]
    if is_tensor(whole):
        type = TensorType(element_of(pairs.type), shaped.static_sizes(sizes))
        parts = [shaped.slice_op(b, tensor.ExtractSliceOp, [pairs], box, [type]).results[0] for box in boxes]
        return [shaped.cast(b, part, TensorType(type.element_type, static_shape(whole))) for part in parts]
    return [views.subview(b, pairs, box, range(len(sizes))) for box in boxes]


def put_together(b: Builder, parts: Sequence[SSAValue]) -> SSAValue:
    """The complex tensor that has these two tensors as its parts. Two scalars give a tensor of rank 0."""
    sizes = b.facts.shape(parts[0])
    every_loop = AffineMap.identity(len(sizes) + 1)
    outer_loops = AffineMap(every_loop.num_dims, 0, every_loop.results[:-1])

    def body(elements: list[SSAValue]) -> list[SSAValue]:
        is_real = b.cmpi("eq", shaped.loop_index(b, len(sizes)), b.constant(0))
        return [b.select(is_real, elements[0], elements[1])]

    output = shaped.empty(b, [*sizes, Index(2)], element_of(parts[0].type))
    pairs = shaped.generic(b, [(part, outer_loops) for part in parts], [(output, every_loop)], body)
    return as_complex(b, pairs.results[0])
