"""The settings of transform ops: how each type of them is read, checked and given to Python."""

from collections.abc import Callable
from typing import Any, NamedTuple

from xdsl.dialects.builtin import (
    ArrayAttr,
    BoolAttr,
    DenseArrayBase,
    DictionaryAttr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute
from xdsl.parser import Parser


class Kind(NamedTuple):
    """A type of setting."""

    what: str
    accepts: Callable[[Any], bool]
    parse: Callable[[Parser], Attribute] = lambda parser: parser.parse_attribute()
    value: Callable[[Any], Any] = lambda attribute: attribute
    """The attribute as a Python value."""
    spell: Callable[[Any], str] | None = None
    """The text for that value, if it is not the attribute's own."""


def _is(cls: Any) -> Callable[[Any], bool]:
    return lambda attribute: isinstance(attribute, cls)


def _list_of(cls: type) -> Callable[[Any], bool]:
    return lambda attribute: isinstance(attribute, ArrayAttr) and all(map(_is(cls), attribute.data))


def _is_boolean(attribute: Attribute) -> bool:
    return isinstance(attribute, IntegerAttr) and attribute.type == i1


def _parse_sizes(parser: Parser) -> Attribute:
    def size() -> int:
        number = parser.parse_optional_integer(allow_boolean=False)
        if number is None:
            parser.raise_error("expected a number; handles and scalable sizes are not supported here")
        return number

    return DenseArrayBase.from_list(i64, parser.parse_comma_separated_list(parser.Delimiter.SQUARE, size))


def numbers_of(attribute: Any) -> list[int]:
    if isinstance(attribute, DenseArrayBase):
        return [int(number) for number in attribute.get_values()]
    return [number.value.data for number in attribute]


def choice(*words: str, first: int = 0) -> Kind:
    """One of some keywords, which MLIR stores by number."""

    def parse(parser: Parser) -> Attribute:
        word = parser.parse_optional_keyword_in(words) or parser.raise_error(f"expected {what}")
        return IntegerAttr(first + words.index(word), i32)

    def accepts(attribute: Attribute) -> bool:
        return isinstance(attribute, IntegerAttr) and 0 <= attribute.value.data - first < len(words)

    what = " or ".join(words)
    return Kind(what, accepts, parse, lambda attribute: words[attribute.value.data - first], str)


FLAG = Kind(
    "a flag",
    lambda attribute: isinstance(attribute, UnitAttr) or _is_boolean(attribute),
    value=lambda attribute: isinstance(attribute, UnitAttr) or bool(attribute.value.data),
)
BOOLEAN = Kind(
    "true or false", _is_boolean, lambda parser: BoolAttr.from_bool(parser.parse_boolean()), FLAG.value
)
INTEGER = Kind(
    "an integer",
    _is(IntegerAttr),
    lambda parser: IntegerAttr(parser.parse_integer(allow_boolean=False), i64),
    lambda attribute: attribute.value.data,
    str,
)
STRING = Kind(
    "a string", _is(StringAttr), lambda parser: StringAttr(parser.parse_str_literal()), lambda text: text.data
)
SIZES = Kind(
    "a list of integers",
    lambda attribute: isinstance(attribute, DenseArrayBase) or _list_of(IntegerAttr)(attribute),
    _parse_sizes,
    numbers_of,
    str,
)
STRINGS = Kind("a list of strings", _list_of(StringAttr), value=lambda items: [item.data for item in items])
LIST = Kind("a list", _is(ArrayAttr), value=list)
INTEGERS = SIZES._replace(parse=LIST.parse)
DICTIONARY = Kind("a dictionary", _is(DictionaryAttr), value=lambda attribute: dict(attribute.data))
SYMBOL = Kind("a symbol", _is(SymbolRefAttr), value=lambda attribute: attribute.string_value())
ANY = Kind("an attribute", _is(Attribute))


class Setting(NamedTuple):
    kind: Kind
    spelling: str = ""
    """Tokens, with `$` for the value. If it is empty, the setting goes between angle brackets."""
    is_required: bool = False
