"""The two shapes that most of IREE's syntax takes.

A record is the body of an attribute: `<value, key = value, ...>`. It prints as it was spelled, so one
attribute class reads every version of IREE. A clause is part of an op: `keyword(value)`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

from xdsl.dialects.builtin import (
    AffineMapAttr,
    BoolAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    IntegerType,
    i64,
)
from xdsl.ir import Attribute, Data, Operation
from xdsl.irdl.declarative_assembly_format import CustomDirective
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from iree_lite.dialects.directives import spelled
from iree_lite.dialects.upstream.common import require

Value: TypeAlias = "int | str | Attribute | Record | tuple[Value, ...]"
"""A `str` is a bare keyword or `?`, and a tuple is a list in square brackets."""


@dataclass(frozen=True)
class Record:
    fields: tuple[tuple[str | None, Value], ...]

    def get(self, key: str | int, default: Any = None) -> Any:
        """The field with this key, or the field without a key at this position."""
        found = (value for at, (name, value) in enumerate(self.fields) if key == (name or at))
        return next(found, default)

    @staticmethod
    def parse(parser: AttrParser) -> "Record":
        return Record(
            tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, lambda: _field(parser)))
        )

    def __str__(self) -> str:
        fields = (f"{key} = {_spell(value)}" if key else _spell(value) for key, value in self.fields)
        return f"<{', '.join(fields)}>"


def _field(parser: AttrParser) -> tuple[str | None, Value]:
    value = _value(parser)
    if isinstance(value, str) and parser.parse_optional_punctuation("="):
        return value, _value(parser)
    return None, value


def _value(parser: AttrParser) -> Value:
    if (number := parser.parse_optional_integer(allow_boolean=False)) is not None:
        return IntegerAttr(number, parser.parse_type()) if parser.parse_optional_punctuation(":") else number  # pyright: ignore
    if parser.parse_optional_keyword("affine_map"):
        with parser.in_angle_brackets():
            return AffineMapAttr(parser.parse_affine_map())
    if keyword := parser.parse_optional_identifier() or parser.parse_optional_punctuation("?"):
        return keyword
    items = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, lambda: _value(parser))
    if items is not None:
        return tuple(items)
    attribute = parser.parse_optional_attribute()
    return Record.parse(parser) if attribute is None else attribute


def _spell(value: Value) -> str:
    return f"[{', '.join(map(_spell, value))}]" if isinstance(value, tuple) else str(value)


def is_list_of(value: Value, kind: Any) -> bool:
    return isinstance(value, tuple) and all(isinstance(item, kind) for item in value)


class RecordAttr(Data[Record]):
    FIELDS: ClassVar[Mapping[str | int, Any]] = {}
    """The class of each field that may appear, by its key or its position."""
    REQUIRED: ClassVar[Sequence[str | int]] = ()

    @classmethod
    def of(cls, **fields: Value) -> Self:
        return cls(Record(tuple(fields.items())))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Record:
        return Record.parse(parser)

    @classmethod
    def parse_short(cls, parser: AttrParser) -> Attribute:
        """The attribute, with or without its `#dialect.name`."""
        attribute = parser.parse_optional_attribute()
        return cls(cls.parse_parameter(parser)) if attribute is None else attribute

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(str(self.data))

    def verify(self) -> None:
        keys = [name or at for at, (name, _) in enumerate(self.data.fields)]
        for key, (_, value) in zip(keys, self.data.fields):
            require(
                isinstance(value, self.FIELDS.get(key, ())) and keys.count(key) == 1,
                f"#{self.name} has an unexpected field {key!r}",
            )
        for key in self.REQUIRED:
            require(key in keys, f"#{self.name} lacks its field {key!r}")


@dataclass(frozen=True)
class Clause:
    """How one property of an op is spelled. The clause is left out where the property is."""

    keyword: str
    parse: Callable[[AttrParser], Attribute]
    spell: Callable[[Any], str] = str

    def read(self, parser: AttrParser) -> Attribute | None:
        if not parser.parse_optional_keyword(self.keyword):
            return None
        with parser.in_parens():
            return self.parse(parser)

    def text(self, value: Attribute) -> str:
        return f"{self.keyword}({self.spell(value)})"

    def directive(self) -> type[CustomDirective]:
        """The clause for an assembly format, as `custom<Keyword>($property)`."""
        return spelled(self.keyword.title(), self.read, self.text)

    @staticmethod
    def integer(keyword: str, kind: IntegerType | IndexType) -> "Clause":
        def parse(parser: AttrParser) -> Attribute:
            return IntegerAttr(parser.parse_integer(allow_boolean=False, allow_negative=False), kind)

        return Clause(keyword, parse, lambda number: str(number.value.data))

    @staticmethod
    def boolean(keyword: str) -> "Clause":
        def parse(parser: AttrParser) -> Attribute:
            return BoolAttr.from_bool(parser.parse_boolean())

        return Clause(keyword, parse, lambda flag: "true" if flag.value.data else "false")

    @staticmethod
    def integers(keyword: str) -> "Clause":
        def parse(parser: AttrParser) -> Attribute:
            numbers = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
            return DenseArrayBase.from_list(i64, numbers)

        return Clause(keyword, parse, lambda numbers: str(list(numbers.get_values())))

    @staticmethod
    def record(keyword: str, kind: type[RecordAttr]) -> "Clause":
        return Clause(keyword, kind.parse_short, lambda attribute: str(attribute.data))


def parse_clauses(parser: AttrParser, clauses: Sequence[Clause]) -> dict[str, Attribute]:
    return {clause.keyword: value for clause in clauses if (value := clause.read(parser)) is not None}


def print_clauses(printer: Printer, op: Operation, clauses: Sequence[Clause]) -> None:
    for clause in clauses:
        if (value := op.properties.get(clause.keyword)) is not None:
            printer.print_string(f" {clause.text(value)}")
