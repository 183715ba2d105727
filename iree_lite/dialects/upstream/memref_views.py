"""The memref ops that make another view of the same memory, each with its layout checked."""

from typing import Any

from xdsl.dialects import memref as stock
from xdsl.dialects.builtin import AffineMapAttr, MemRefType
from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr
from xdsl.irdl import IRDLOperation, operand_def, prop_def, result_def, traits_def
from xdsl.traits import NoMemoryEffect
from xdsl.utils.exceptions import VerifyException

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.directives import spelled
from iree_lite.dialects.upstream import layouts
from iree_lite.dialects.upstream.common import (
    may_be_equal,
    require,
    verify_compatible,
    verify_fields,
    verify_same_element,
)
from iree_lite.dialects.upstream.layouts import Layout, has_identity_layout, layout_of
from iree_lite.dialects.upstream.reshapes import groups_of, verify_output_shape, verify_reshape
from iree_lite.dialects.upstream.slices import kept_dimensions, mixed, slice_of, static_shape, verify_slice
from iree_lite.support.printing import affine_map_text


def _types_of(view: Operation) -> tuple[MemRefType[Any], MemRefType[Any]]:
    """The types of a view's source and result, which must hold the same elements in the same place."""
    source, result = view.operands[0].type, view.results[0].type
    assert isinstance(source, MemRefType) and isinstance(result, MemRefType)
    verify_same_element(source, result)
    require(source.memory_space == result.memory_space, "cannot change the memory space")
    return source, result


def _verify_layout(result: MemRefType[Any], expected: Layout) -> None:
    if layout_of(result) != expected:
        raise VerifyException(f"result {result} must have the layout {expected.attribute()}")


@op_definition
class CastOp(IRDLOperation):
    name = "memref.cast"
    source = operand_def(MemRefType)
    dest = result_def(MemRefType)
    traits = traits_def(NoMemoryEffect())
    assembly_format = "$source attr-dict `:` type($source) `to` type($dest)"

    def verify_(self) -> None:
        source, result = _types_of(self)
        verify_compatible(source, result)
        old, new = layout_of(source), layout_of(result)
        # The stride of a dimension of size 1 is never used.
        used = [d for d, sizes in enumerate(zip(source.get_shape(), result.get_shape())) if 1 not in sizes]
        agree = may_be_equal(*([layout.offset, *(layout.strides[d] for d in used)] for layout in (old, new)))
        require(agree, "layouts of {} and {} differ", source, result)


class SubviewOp(stock.SubviewOp):
    def verify_(self) -> None:
        verify_fields(self)
        (source, result), slice = _types_of(self), slice_of(self)
        verify_slice(slice, source, result)
        sizes, full = static_shape(slice.sizes), layouts.sliced(source, slice)
        reduced = list(zip(result.get_shape(), layout_of(result).strides))
        kept = kept_dimensions(sizes, list(zip(sizes, full.strides)), reduced)
        kept = kept or kept_dimensions(sizes, sizes, result.get_shape()) or []
        _verify_layout(result, Layout(tuple(full.strides[d] for d in kept), full.offset))


class CollapseShapeOp(stock.CollapseShapeOp):
    def verify_(self) -> None:
        verify_fields(self)
        (source, result), groups = _types_of(self), groups_of(self.reassociation)
        verify_reshape(groups, result, source)
        if has_identity_layout(source):
            require(has_identity_layout(result), "result must have the identity layout, as the source has")
        elif expected := layouts.collapsed(source, groups):
            _verify_layout(result, expected)
        else:
            raise VerifyException(f"cannot collapse dimensions of {source} that are not contiguous")


class ExpandShapeOp(stock.ExpandShapeOp):
    def verify_(self) -> None:
        verify_fields(self)
        (source, result), groups = _types_of(self), groups_of(self.reassociation)
        verify_reshape(groups, source, result)
        verify_output_shape(mixed(self.static_output_shape, self.output_shape), result)
        if has_identity_layout(source):
            require(has_identity_layout(result), "result must have the identity layout, as the source has")
        else:
            _verify_layout(result, layouts.expanded(source, groups, result.get_shape()))


class ReinterpretCastOp(stock.ReinterpretCastOp):
    def verify_(self) -> None:
        verify_fields(self)
        (_, result), slice = _types_of(self), slice_of(self)
        verify_output_shape(slice.sizes, result)
        require(all(size >= 0 for size in slice.sizes if isinstance(size, int)), "has a negative size")
        strides, offset = layout_of(result)
        require(
            len(slice.offsets) == 1 and len(slice.strides) == len(strides), "needs one offset, and strides"
        )
        for in_type, given in zip((offset, *strides), slice.offsets + slice.strides):
            require(in_type in (None, layouts.known(given)), "offset and strides do not match {}", result)


BareMap = spelled(
    "BareMap", lambda parser: AffineMapAttr(parser.parse_affine_map()), lambda map: affine_map_text(map.data)
)


@op_definition
class TransposeOp(IRDLOperation):
    name = "memref.transpose"
    source = operand_def(MemRefType)
    permutation = prop_def(AffineMapAttr)
    result = result_def(MemRefType)
    traits = traits_def(NoMemoryEffect())
    assembly_format = "$source custom<BareMap>($permutation) attr-dict `:` type($source) `to` type($result)"
    custom_directives = (BareMap,)

    @property
    def order(self) -> list[int]:
        """For each dimension of the result, the dimension of the source."""
        return [d.position if isinstance(d, AffineDimExpr) else -1 for d in self.permutation.data.results]

    def verify_(self) -> None:
        (source, result), order = _types_of(self), self.order
        shape = source.get_shape()
        is_permutation = sorted(order) == list(range(self.permutation.data.num_dims))
        require(
            is_permutation and len(order) == len(shape), "needs a permutation of {} dimensions", len(shape)
        )
        expected = tuple(shape[d] for d in order)
        require(result.get_shape() == expected, "result {} must have the shape {}", result, expected)
        _verify_layout(result, layouts.transposed(source, order))
