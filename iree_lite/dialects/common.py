"""Small pieces that the linalg and IREE dialects are built from."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.ir import Attribute, Data, SSAValue
from xdsl.irdl import AttrSizedOperandSegments
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from iree_lite.dialects.upstream.common import require

SEGMENTS = (AttrSizedOperandSegments(as_property=True),)


def with_dims(value: str, dims: str | None = None) -> str:
    """The assembly format of a value's type and its dynamic sizes, as in `tensor<?xf32>{%n}`."""
    return f"type(${value}) (`` `{{` ${dims or value + '_dims'}^ `}}`)?"


def operand_shape(value: SSAValue) -> tuple[int, ...]:
    """The shape of a tensor or a memref. Anything else, even a vector, counts as one element."""
    return value.type.get_shape() if isinstance(value.type, TensorType | MemRefType) else ()


def operand_element(value: SSAValue) -> Attribute:
    return value.type.element_type if isinstance(value.type, TensorType | MemRefType) else value.type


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
