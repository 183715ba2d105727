"""Small pieces that the linalg and IREE dialects are built from."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.ir import Attribute, Data, SSAValue
from xdsl.irdl import AttrSizedOperandSegments, IRDLOperation
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    TypeDirective,
    irdl_custom_directive,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from iree_lite.dialects.upstream.common import element_of, require, shape_of

SEGMENTS = (AttrSizedOperandSegments(as_property=True),)


def with_dims(value: str, dims: str | None = None) -> str:
    """The assembly format of a value's type and its dynamic sizes, as in `tensor<?xf32>{%n}`."""
    return f"type(${value}) (`` `{{` ${dims or value + '_dims'}^ `}}`)?"


def operand_shape(value: SSAValue) -> tuple[int, ...]:
    """The shape of a tensor or a memref. Anything else, even a vector, counts as one element."""
    return shape_of(value.type) if type(value.type) in (TensorType, MemRefType) else ()


def operand_element(value: SSAValue) -> Attribute:
    return element_of(value.type) if type(value.type) in (TensorType, MemRefType) else value.type


@irdl_custom_directive
class TypedValue(CustomDirective):
    """An attribute such as `1 : i32`, whose type is that of the result."""

    value: AttributeVariable
    result: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        value = parser.parse_attribute()
        if not isinstance(type := getattr(value, "type", None), Attribute):
            parser.raise_error("expected a number or the elements of a tensor")
        self.value.set(state, value)
        self.result.set(state, [type])

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        self.value.print(printer, state, op)


class KeywordAttr(Data[str]):
    """`#dialect.name<keyword>`."""

    KEYWORDS: ClassVar[Sequence[str]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            keyword = parser.parse_optional_keyword_in(cls.KEYWORDS)
            return keyword or parser.raise_error(f"expected one of {', '.join(cls.KEYWORDS)}")

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")

    def verify(self) -> None:
        require(self.data in self.KEYWORDS, f"expected one of {', '.join(self.KEYWORDS)}")
