"""map_load and map_store: copies between two tensors, at positions that a region computes."""

from typing import Self

from xdsl.dialects.builtin import IndexType, MemRefType, ShapedType, TensorType, i1
from xdsl.ir import Attribute
from xdsl.irdl import region_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.linalg_ext.base import LinalgExtOp
from iree_lite.dialects.upstream.common import (
    element_of,
    parse_result_types,
    require,
    shape_of,
    verify_same_element,
    verify_types,
)
from iree_lite.dialects.upstream.linalg.structured import tensor_types


class MappedOp(LinalgExtOp):
    """`%source into %output {body} : types`. The source may be a vector, whatever the output is."""

    body = region_def("single_block")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, attributes = parser.pos, parser.parse_optional_attr_dict()
        source = parser.parse_unresolved_operand()
        parser.parse_keyword("into")
        output, body = parser.parse_unresolved_operand(), parser.parse_region()
        parser.parse_punctuation(":")
        source_type = parser.parse_type()
        parser.parse_keyword("into")
        operands = parser.resolve_operands([source, output], [source_type, parser.parse_type()], position)
        types = parse_result_types(parser)
        return cls.create(operands=operands, result_types=types, attributes=attributes, regions=[body])

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand, " into ")
        printer.print_string(" ")
        printer.print_region(self.body)
        printer.print_string(" : ")
        printer.print_list(self.operand_types, printer.print_attribute, " into ")
        self.print_result_types(printer)

    def verify_operands(self) -> tuple[Attribute, Attribute]:
        require(len(self.operands) == 2, "expected a source and an output")
        source, output = self.operand_types
        require(isinstance(source, ShapedType), "the source must be a tensor, a memref or a vector")
        require(isinstance(output, TensorType | MemRefType), "the output must be a tensor or a memref")
        verify_same_element(source, output)
        verify_types("results", self.result_types, tensor_types(self.outputs))
        return source, output

    def verify_mapping(self, visited: Attribute, reached: Attribute, last: Attribute) -> None:
        """The body takes a position in one operand, and yields a position in the other and one more value."""
        arguments, position = ([IndexType()] * len(shape_of(type)) for type in (visited, reached))
        self.verify_body(arguments, *position, last)


@op_definition
class MapLoadOp(MappedOp):
    """For each output position, the body gives a source position, and a value for when that is outside."""

    name = "iree_linalg_ext.map_load"

    def verify_(self) -> None:
        source, output = self.verify_operands()
        self.verify_mapping(output, source, element_of(source))


@op_definition
class MapStoreOp(MappedOp):
    """For each source position, the body gives an output position, and whether to store there."""

    name = "iree_linalg_ext.map_store"

    def reads(self, number: int) -> bool:
        return True

    def verify_(self) -> None:
        self.verify_mapping(*self.verify_operands(), i1)
