"""The `iree_lite` dialect: the few ops that the passes need, and upstream MLIR lacks."""

from typing import Any

from xdsl.dialects.builtin import (
    ComplexType,
    IntegerType,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    TensorType,
    f32,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute, Dialect, TypeAttribute
from xdsl.irdl import IRDLOperation, operand_def, prop_def, result_def, traits_def
from xdsl.traits import Pure

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import require, with_element
from iree_lite.dialects.upstream.rounding import RoundedOp
from iree_lite.target.elements import bits_of

_DOT_ELEMENT_BITS = {"ui8": 8, "si8": 8, "si16": 16, "bf16": 16}


class DotProduct(IRDLOperation):
    """`total` plus the products of the numbers in two words, the highest first. On scalars or vectors."""

    total = operand_def()
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    @property
    def elements(self) -> tuple[str, str]:
        """The types of the numbers in `lhs` and in `rhs`."""
        raise NotImplementedError

    @property
    def group(self) -> int:
        """How many numbers a word holds."""
        return bits_of(self.lhs.type) // _DOT_ELEMENT_BITS[self.elements[0]]

    def verify_(self) -> None:
        type = self.total.type
        require(self.result.type == type, "the result must have the type of the total")
        require(set(self.elements) <= set(_DOT_ELEMENT_BITS), "the numbers must be ui8, si8, si16 or bf16")
        require(self.group in (2, 4) and bits_of(self.lhs.type) <= 32, "a word must hold 2 or 4 numbers")
        for words, element in zip((self.lhs, self.rhs), self.elements):
            total = with_element(type, f32 if element == "bf16" else i32)
            require(type == total, "the total of {} numbers must be {}", element, total)
            bits = self.group * _DOT_ELEMENT_BITS[element]
            wanted = with_element(type, IntegerType(bits))
            require(
                bits <= 32 and words.type == wanted,
                "{} cannot hold {} of {}",
                words.type,
                self.group,
                element,
            )


@op_definition
class DotOp(DotProduct):
    name = "iree_lite.dot"
    lhs_element = prop_def(TypeAttribute)
    rhs_element = prop_def(TypeAttribute)
    assembly_format = (
        "$total `,` $lhs `as` $lhs_element `,` $rhs `as` $rhs_element attr-dict "
        "`:` functional-type(operands, results)"
    )

    @property
    def elements(self) -> tuple[str, str]:
        return str(self.lhs_element), str(self.rhs_element)


@op_definition
class PairDotOp(DotProduct):
    """The dot of IR version 1. Each i32 holds two bf16 if the total is an f32, and else two si16."""

    name = "iree_lite.pair_dot"
    assembly_format = "$total `,` $lhs `,` $rhs attr-dict `:` functional-type(operands, results)"

    @property
    def elements(self) -> tuple[str, str]:
        is_float = with_element(self.total.type, f32) == self.total.type
        return ("bf16", "bf16") if is_float else ("si16", "si16")


@op_definition
class NibbleDotOp(IRDLOperation):
    """Each half of `total`, as an i16, plus two products: of the low four bits of a byte of `lhs`, and a
    signed byte of `rhs`. Eight such sums fit in a half. On i32, or on vectors of them."""

    name = "iree_lite.nibble_dot"
    total = operand_def()
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$total `,` $lhs `,` $rhs attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        type = with_element(self.result.type, i32)
        require(
            {*self.operand_types, self.result.type} == {type}, "the operands and the result must be {}", type
        )


@op_definition
class ViewAsWordsOp(IRDLOperation):
    """The same bytes of a tensor or a dense memref, with neighbours along the last axis as one integer."""

    name = "iree_lite.view_as_words"
    source = operand_def(TensorType | MemRefType)
    result = result_def(TensorType | MemRefType)
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def verify_(self) -> None:
        narrow: Any = self.source.type
        words: Any = self.result.type
        require(type(narrow) is type(words), "the source and the result must both be tensors or memrefs")
        makes_words = bits_of(narrow) in (8, 16, 32) and words.element_type in (i16, i32, i64)
        require(makes_words and bits_of(narrow) <= bits_of(words), "the widths do not make words")
        *outer, length = words.get_shape() or [0]
        shape = (*outer, length * bits_of(words) // bits_of(narrow))
        require(length > 0 and narrow.get_shape() == shape, "{} does not have the bytes of {}", words, narrow)
        is_dense = isinstance(narrow, TensorType) or narrow.layout == words.layout == NoneAttr()
        require(is_dense, "a memref must be dense")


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


Own = Dialect(
    "iree_lite", [DotOp, PairDotOp, NibbleDotOp, ViewAsWordsOp, ViewAsRealOp, ViewAsComplexOp, RoundedOp]
)
