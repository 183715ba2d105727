"""The `iree_lite` dialect: the few ops that the passes need, and upstream MLIR lacks."""

from typing import Any

from xdsl.dialects.builtin import ComplexType, MemRefType, StridedLayoutAttr, TensorType, VectorType, f32, i32
from xdsl.ir import Attribute, Dialect
from xdsl.irdl import IRDLOperation, operand_def, result_def, traits_def
from xdsl.traits import Pure

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import require
from iree_lite.dialects.upstream.rounding import RoundedOp


@op_definition
class PairDotOp(IRDLOperation):
    """`total + lhs.high * rhs.high + lhs.low * rhs.low`, on scalars or vectors.

    Each i32 holds two 16-bit numbers: bf16 if the total is an f32, and signed integers if it is an i32.
    """

    name = "iree_lite.pair_dot"
    total = operand_def()
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$total `,` $lhs `,` $rhs attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        type = self.total.type
        is_vector = isinstance(type, VectorType)
        pairs = VectorType(i32, type.get_shape()) if is_vector else i32
        require((type.element_type if is_vector else type) in (f32, i32), "the total must be f32 or i32")
        require(self.lhs.type == self.rhs.type == pairs, "both pairs must be {}", pairs)
        require(self.result.type == type, "the result must have the type of the total")


def pairs_type(type: Any) -> Attribute:
    """For a tensor or memref of complex numbers, the type that has their parts on a last axis of 2."""
    part, shape = type.element_type.element_type, [*type.get_shape(), 2]
    if isinstance(type, TensorType):
        return TensorType(part, shape)
    if not isinstance(type.layout, StridedLayoutAttr):
        return MemRefType(part, shape, type.layout, type.memory_space)
    *strides, offset = (n and 2 * n for n in (*type.layout.get_strides(), type.layout.get_offset()))
    return MemRefType(part, shape, StridedLayoutAttr([*strides, 1], offset), type.memory_space)


class ComplexView(IRDLOperation):
    """The same bytes of a tensor or memref, seen as complex numbers or as pairs of their parts."""

    source = operand_def(TensorType | MemRefType)
    result = result_def(TensorType | MemRefType)
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def verify_types(self, whole: Any, pairs: Attribute) -> None:
        require(isinstance(whole.element_type, ComplexType), "{} must hold complex numbers", whole)
        require(pairs == pairs_type(whole), "the parts of {} have the type {}", whole, pairs_type(whole))


@op_definition
class ViewAsRealOp(ComplexView):
    name = "iree_lite.view_as_real"

    def verify_(self) -> None:
        self.verify_types(self.source.type, self.result.type)


@op_definition
class ViewAsComplexOp(ComplexView):
    name = "iree_lite.view_as_complex"

    def verify_(self) -> None:
        self.verify_types(self.result.type, self.source.type)


Own = Dialect("iree_lite", [PairDotOp, ViewAsRealOp, ViewAsComplexOp, RoundedOp])
