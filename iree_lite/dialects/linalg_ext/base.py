"""The syntax and the checks that all LinalgExt ops share."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

from xdsl.dialects.builtin import IndexType, IntegerType, MemRefType, TensorType
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure

from iree_lite.dialects.common import operand_shape
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.records import Clause, parse_clauses, print_clauses
from iree_lite.dialects.upstream.common import (
    may_be_equal,
    parse_properties,
    print_properties,
    require,
    verify_types,
)
from iree_lite.dialects.upstream.linalg.structured import DestinationOp, parse_operand_group


def is_signless(type: Attribute) -> bool:
    return isinstance(type, IndexType) or type == IntegerType(getattr(type, "bitwidth", 1))


class LinalgExtOp(DestinationOp):
    """`name <{properties}> {attributes} clauses ins(...) outs(...) {body} -> types`."""

    CLAUSES: ClassVar[Sequence[Clause]] = ()
    PROPERTIES: ClassVar[Sequence[str]] = ()
    """Those that are written as `<{...}>` before the attributes, in this order."""
    BEFORE_RESULTS: ClassVar[Literal["->", ":"]] = "->"

    @classmethod
    def parse_head(cls, parser: Parser) -> tuple[dict[str, Attribute], dict[str, Attribute]]:
        """The attributes and the properties."""
        properties = parse_properties(parser) if cls.PROPERTIES else {}
        return parser.parse_optional_attr_dict(), properties | parse_clauses(parser, cls.CLAUSES)

    def print_head(self, printer: Printer) -> None:
        if self.PROPERTIES:
            print_properties(printer, self, self.PROPERTIES)
        printer.print_op_attributes(self.attributes)
        print_clauses(printer, self, self.CLAUSES)

    @classmethod
    def parse_operands(cls, parser: Parser, properties: dict[str, Attribute]) -> list[SSAValue]:
        position = parser.pos
        inputs, outputs = parse_operand_group(parser, "ins"), parse_operand_group(parser, "outs")
        if len(outputs) != cls.OUTPUTS:
            parser.raise_error(f"'{cls.name}' op expected {cls.OUTPUTS} output(s)", position)
        return [*inputs, *outputs]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, properties = cls.parse_head(parser)
        operands = cls.parse_operands(parser, properties)
        regions = [parser.parse_region() for _ in cls.get_irdl_definition().regions]
        types: Sequence[Attribute] = ()
        if parser.parse_optional_punctuation(cls.BEFORE_RESULTS):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return cls.create(
            operands=operands,
            result_types=types,
            properties=properties,
            attributes=attributes,
            regions=regions,
        )

    def print(self, printer: Printer) -> None:
        self.print_head(printer)
        self.print_operand_groups(printer)
        for region in self.regions:
            printer.print_string(" ")
            printer.print_region(region)
        if self.results:
            printer.print_string(f" {self.BEFORE_RESULTS} ")
            printer.print_list(self.result_types, printer.print_attribute)

    def reads(self, number: int) -> bool:
        """Whether the elements of an operand matter. Those of an output that is only overwritten do not."""
        return number < len(self.inputs)

    def verify_arrays(self, *values: SSAValue) -> None:
        for value in values:
            require(
                isinstance(value.type, TensorType | MemRefType),
                "expected a tensor or a memref, not {}",
                value.type,
            )

    def verify_shape(self, what: str, value: SSAValue, wanted: Sequence[int]) -> None:
        shape = operand_shape(value)
        require(may_be_equal(shape, wanted), "{} has shape {}, but must have {}", what, shape, wanted)

    def verify_body(self, arguments: Sequence[Attribute], *results: Attribute) -> None:
        block = self.regions[0].block
        verify_types("the body's arguments", block.arg_types, arguments)
        require(
            isinstance(block.last_op, YieldOp) and tuple(block.last_op.operand_types) == results,
            "the body must end in an iree_linalg_ext.yield of {}",
            f"one {results[0]}" if len(results) == 1 else results,
        )


@op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    name = "iree_linalg_ext.yield"
    traits = traits_def(IsTerminator(), Pure())

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), LinalgExtOp), "must end the body of a LinalgExt op")
