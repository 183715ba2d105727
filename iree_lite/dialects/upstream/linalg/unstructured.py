"""The linalg ops that are not one loop nest: softmax, and the two ops that make views."""

from typing import Self

from xdsl.dialects.builtin import I64, AnyFloat, IndexType, IntegerAttr, MemRefType, i64
from xdsl.ir import ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from iree_lite.dialects.common import operand_element, operand_shape
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import may_be_equal, parse_result_types, require
from iree_lite.dialects.upstream.linalg.structured import (
    DestinationOp,
    parse_operand_group,
)


@op_definition
class SoftmaxOp(DestinationOp):
    """exp(x - max(x)) / sum(exp(x - max(x))), along one axis."""

    name = "linalg.softmax"
    dim = prop_def(IntegerAttr[I64], prop_name="dimension")

    @property
    def dimension(self) -> int:
        return self.dim.value.data

    def verify_(self) -> None:
        DestinationOp.verify_(self)
        source, output = self.operands
        require(
            may_be_equal(operand_shape(source), operand_shape(output)),
            "the input and the output differ in shape",
        )
        require(0 <= self.dimension < len(operand_shape(source)), f"has no dimension {self.dimension}")
        require(
            isinstance(operand_element(source), AnyFloat)
            and operand_element(source) == operand_element(output),
            "the input and the output must have the same floating-point element type",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict()
        parser.parse_keyword("dimension")
        with parser.in_parens():
            dimension = IntegerAttr(parser.parse_integer(), i64)
        return cls.create(
            operands=[*parse_operand_group(parser, "ins"), *parse_operand_group(parser, "outs")],
            result_types=parse_result_types(parser),
            properties={"dimension": dimension},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" dimension({self.dimension})")
        self.print_operand_groups(printer)
        self.print_result_types(printer)


@irdl_attr_definition
class RangeType(ParametrizedAttribute, TypeAttribute):
    name = "linalg.range"


@op_definition
class RangeOp(IRDLOperation):
    """The indices min, min + step, ... below max."""

    name = "linalg.range"
    min = operand_def(IndexType)
    max = operand_def(IndexType)
    step = operand_def(IndexType)
    result = result_def(RangeType)
    traits = traits_def(Pure())
    assembly_format = "$min `` `:` `` $max `` `:` `` $step attr-dict `:` type($result)"


@op_definition
class SliceOp(IRDLOperation):
    """A view of a memref. A range keeps its dimension, with max clamped to the size; an index drops it."""

    name = "linalg.slice"
    source = operand_def(MemRefType)
    indexings = var_operand_def(RangeType | IndexType)
    result = result_def(MemRefType)
    traits = traits_def(Pure())

    def verify_(self) -> None:
        rank = len(operand_shape(self.source))
        require(len(self.indexings) == rank, f"expected {rank} ranges or indices, one for each dimension")
        kept = sum(isinstance(indexing.type, RangeType) for indexing in self.indexings)
        require(
            len(operand_shape(self.result)) == kept, f"the result must have rank {kept}, the number of ranges"
        )
        require(operand_element(self.result) == operand_element(self.source), "must keep the element type")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        names = [parser.parse_unresolved_operand()]
        names += parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        *types, result = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        operands = parser.resolve_operands(names, types, position)
        return cls.create(operands=operands, result_types=[result], attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.source)
        with printer.in_square_brackets():
            printer.print_list(self.indexings, printer.print_ssa_value)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_list([*self.operand_types, self.result.type], printer.print_attribute)
