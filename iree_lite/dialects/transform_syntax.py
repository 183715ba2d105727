"""Reading and printing the ops of a transform script, from a short description of each.

MLIR used to write an op's settings as `{factor = 2}`. It now writes them as `factor = 2` or `<factor = 2>`,
depending on the op. All three are read for any op, and the one that `iree-opt` 3.14 wants is printed.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, ClassVar, Self

from xdsl.dialects import transform as stock
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    UnitAttr,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.irdl import traits_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import NoTerminator

from iree_lite.dialects.transform_settings import FLAG, SIZES, Setting, numbers_of
from iree_lite.dialects.upstream.common import require

_BOOKKEEPING = ("operandSegmentSizes", "scalable_sizes")
"""Properties of the generic form that only describe sizes of the kinds that are refused."""
_OLD_KEYS = {"tile_interchange": "interchange", "pack_paddings": "nofold_flags"}


class ScriptOp(Operation):
    """An op of a script. The words of `syntax` are keywords, punctuation, or one of these:

    %  %?  %*     one handle, an optional one, or any number between commas
    =?            `=`, before an optional handle
    $name         the value of a setting
    KEYWORDS      the settings that have a spelling, if they go before the handles
    SETTINGS      the other settings, in any order
    SIGNATURE     `: (operand types) -> result types`
    TYPES         `: operand types`, if there are operands
    TYPE          `: type`, that of every operand and of the one result
    RESULTS       `-> result types`, if there are results
    RESULT        a result's type
    BODY          a region that ends in transform.yield
    PATTERNS      a region that only lists ops
    """

    syntax: ClassVar[Sequence[str]]
    settings: ClassVar[dict[str, Setting]]
    result_count: ClassVar[int | None]
    """None if it varies."""
    segments: ClassVar[int]
    """How many groups of operands MLIR's op has, if it records their sizes."""

    def setting(self, name: str, default: Any = None) -> Any:
        """A setting as a Python value."""
        attribute = self.properties.get(name)
        return default if attribute is None else self.settings[name].kind.value(attribute)

    def verify_(self) -> None:
        for name, attribute in self.properties.items():
            if name in self.settings:
                kind = self.settings[name].kind
                require(kind.accepts(attribute), "needs {} for '{}'", kind.what, name)
            else:
                is_empty = isinstance(attribute, ArrayAttr) and not attribute.data  # A default.
                require(is_empty or name in _BOOKKEEPING, "does not support '{}'", name)
        for name in self.attributes:
            require("." in name, "does not support '{}'", name)
        for name, setting in self.settings.items():
            require(name in self.properties or not setting.is_required, "needs '{}'", name)
        scalable = self.properties.get("scalable_sizes")
        require(scalable is None or not any(numbers_of(scalable)), "does not support scalable sizes")

        fewest = self.syntax.count("%")
        most = len(self.operands) if "%*" in self.syntax else fewest + self.syntax.count("%?")
        require(fewest <= len(self.operands) <= most, "cannot take {} handles", len(self.operands))
        require(self.result_count in (None, len(self.results)), "has {} results", self.result_count)
        for type in (*self.operand_types, *self.result_types):
            require(isinstance(type, stock.TransformHandleType), "works on handles, not on {}", type)
        has_region = "BODY" in self.syntax or "PATTERNS" in self.syntax
        require([len(region.blocks) for region in self.regions] == [1] * has_region, "has the wrong regions")
        if "BODY" in self.syntax:
            block = self.regions[0].block
            require(len(block.args) == max(len(self.operands), 1), "needs a block argument for each handle")
            require(isinstance(block.last_op, stock.YieldOp), "must end in transform.yield")
            assert block.last_op is not None
            require(block.last_op.operand_types == self.result_types, "must yield its results' types")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        reader = _Reader(cls, parser)
        for word in cls.syntax:
            reader.read(word)
        operands = parser.resolve_operands(reader.operands, reader.operand_types, parser.pos)
        if cls.segments:
            sizes = [len(operands)] + [0] * (cls.segments - 1)
            reader.properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, sizes)
        for name in ("static_sizes", "static_vector_sizes"):
            if name in reader.properties and SIZES.accepts(sizes := reader.properties[name]):
                reader.properties["scalable_sizes"] = DenseArrayBase.from_list(
                    i1, [0] * len(numbers_of(sizes))
                )
        return cls.create(
            operands=operands,
            result_types=reader.result_types,
            properties=reader.properties,
            attributes=reader.attributes,
            regions=reader.regions,
        )

    def print(self, printer: Printer) -> None:
        operands = list(self.operands)
        for previous, word in pairwise(["", *self.syntax]):
            space = "" if previous in ("(", "[", "failures") or word in ("[", "]", ")") else " "
            if word in ("%", "%?", "%*"):
                count = len(operands) if word == "%*" else 1
                _print_list(printer, space, operands[:count], printer.print_operand)
                del operands[:count]
            elif word == "=?":
                printer.print_string(" =" if operands else "")
            elif word.startswith("$"):
                printer.print_string(space)
                self._print_value(printer, word[1:])
            elif word in ("KEYWORDS", "SETTINGS"):
                self._print_settings(printer, word)
            elif word == "SIGNATURE":
                printer.print_string(" : ")
                printer.print_function_type(self.operand_types, self.result_types)
            elif word in ("TYPES", "TYPE"):
                types = self.operand_types if word == "TYPES" else self.result_types
                _print_list(printer, " : ", types, printer.print_attribute)
            elif word in ("RESULTS", "RESULT"):
                prefix = " -> " if word == "RESULTS" else " "
                _print_list(printer, prefix, self.result_types, printer.print_attribute)
            elif word in ("BODY", "PATTERNS"):
                printer.print_string(" ")
                printer.print_region(self.regions[0], print_empty_block=False)
            else:
                printer.print_string(space + word)
        if "BODY" in self.syntax:
            printer.print_op_attributes(self.attributes)

    def _print_value(self, printer: Printer, name: str) -> None:
        if spell := self.settings[name].kind.spell:
            printer.print_string(spell(self.setting(name)))
        else:
            printer.print_attribute(self.properties[name])

    def _print_settings(self, printer: Printer, word: str) -> None:
        def print_setting(name: str) -> None:
            kind, spelling, _ = self.settings[name]
            before, has_value, after = (spelling or (name if kind is FLAG else f"{name} = $")).partition("$")
            printer.print_string(before)
            if has_value:
                self._print_value(printer, name)
            printer.print_string(after)

        names = [name for name in self.settings if name in self.properties and f"${name}" not in self.syntax]
        names = [name for name in names if self.settings[name].kind is not FLAG or self.setting(name)]
        for name in names if word == "KEYWORDS" or "KEYWORDS" not in self.syntax else ():
            if self.settings[name].spelling:
                printer.print_string(" ")
                print_setting(name)
        if word == "KEYWORDS":
            return
        if bracketed := [name for name in names if not self.settings[name].spelling]:
            _print_list(printer, " <", bracketed, print_setting)
            printer.print_string(">")
        if "BODY" not in self.syntax:
            printer.print_op_attributes(self.attributes)


def _print_list(printer: Printer, prefix: str, items: Sequence[Any], show: Callable[[Any], object]) -> None:
    if items:
        printer.print_string(prefix)
        printer.print_list(items, show)


class _Reader:
    """Collects the parts of an op, one word of its syntax at a time."""

    def __init__(self, cls: type[ScriptOp], parser: Parser) -> None:
        self.cls, self.parser = cls, parser
        self.operands: list[UnresolvedOperand] = []
        self.operand_types: Sequence[Attribute] = []
        self.result_types: Sequence[Attribute] = []
        self.properties: dict[str, Attribute] = {}
        self.attributes: dict[str, Attribute] = {}
        self.regions: list[Region] = []

    def _list(self, parse: Callable[[], Any]) -> list[Any]:
        return self.parser.parse_comma_separated_list(self.parser.Delimiter.NONE, parse)

    def read(self, word: str) -> None:
        parser = self.parser
        if word == "%":
            self.operands.append(parser.parse_unresolved_operand())
        elif word == "%?":
            self.operands += filter(None, [parser.parse_optional_unresolved_operand()])
        elif word == "%*":
            self.operands += (
                parser.parse_optional_undelimited_comma_separated_list(
                    parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
                )
                or ()
            )
        elif word == "=?":
            parser.parse_optional_punctuation("=")
        elif word.startswith("$"):
            self.properties[word[1:]] = self.cls.settings[word[1:]].kind.parse(parser)
        elif word == "KEYWORDS":
            self._read_keywords()
        elif word == "SETTINGS":
            self._read_settings()
        elif word == "SIGNATURE":
            self._expect_colon()
            signature = parser.parse_function_type()
            self.operand_types, self.result_types = signature.inputs.data, signature.outputs.data
        elif word == "TYPES":
            if self.operands:
                self._expect_colon()
                self.operand_types = self._list(parser.parse_type)
        elif word == "TYPE":
            self._expect_colon()
            self.result_types = [parser.parse_type()]
            self.operand_types = self.result_types * len(self.operands)
        elif word == "RESULTS":
            if parser.parse_optional_punctuation("->"):
                self.result_types = self._list(parser.parse_type)
        elif word == "RESULT":
            self.result_types = [parser.parse_type()]
        elif word in ("BODY", "PATTERNS"):
            self._read_region(word == "BODY")
        else:
            parser.parse_characters(word)

    def _expect_colon(self) -> None:
        position = self.parser.pos
        if word := self.parser.parse_optional_identifier():
            self.parser.raise_error(f"'{self.cls.name}' does not support '{word}'", position)
        self.parser.parse_punctuation(":")

    def _read_region(self, is_body: bool) -> None:
        region = self.parser.parse_region()
        if not region.blocks:
            region.add_block(Block())
        if is_body:
            terminate(region)
            self._store(self.parser.parse_optional_attr_dict())
        self.regions.append(region)

    def _read_keywords(self) -> None:
        while any(self._read_spelled(name, setting) for name, setting in self.cls.settings.items()):
            pass

    def _read_settings(self) -> None:
        parser = self.parser
        for name, setting in self.cls.settings.items():  # Older MLIR gave these sizes no keyword.
            if setting.spelling == "tile_sizes $" and parser.lexer.input.at(parser.pos) == "[":
                self.properties[name] = SIZES.parse(parser)
        self._read_keywords()
        self._store(
            dict(parser.parse_optional_comma_separated_list(parser.Delimiter.ANGLE, self._entry) or ())
        )
        if "BODY" not in self.cls.syntax or parser.parse_optional_keyword("attributes"):
            self._store(parser.parse_optional_attr_dict())

    def _entry(self) -> tuple[str, Attribute]:
        name = self.parser.parse_identifier()
        has_value = self.parser.parse_optional_punctuation("=")
        return name, self.parser.parse_attribute() if has_value else UnitAttr()

    def _read_spelled(self, name: str, setting: Setting) -> bool:
        """Read a setting if it comes next."""
        words = _words(setting.spelling)
        if not words or name in self.properties or self.parser.parse_optional_characters(words[0]) is None:
            return False
        self.properties[name] = UnitAttr()
        for word in words[1:]:
            if word == "$":
                self.properties[name] = setting.kind.parse(self.parser)
            else:
                self.parser.parse_characters(word)
        return True

    def _store(self, entries: dict[str, Attribute]) -> None:
        """Take the entries of a dictionary. A setting may go by its name or by its keyword."""
        settings = self.cls.settings
        names = {word: name for name in settings for word in _words(settings[name].spelling)[:1]}
        names |= {name: name for name in settings}
        for key, attribute in entries.items():
            name = names.get(_OLD_KEYS.get(key, key))
            if name is None:
                self.attributes[key] = attribute
            elif settings[name].kind is SIZES and SIZES.accepts(attribute):
                self.properties[name] = DenseArrayBase.from_list(i64, numbers_of(attribute))
            else:
                self.properties[name] = attribute


def _words(spelling: str) -> list[str]:
    for mark in "(){}":
        spelling = spelling.replace(mark, f" {mark} ")
    return spelling.split()


def terminate(region: Region) -> None:
    """Add the transform.yield that may be left out."""
    if (block := region.last_block) is not None and not isinstance(block.last_op, stock.YieldOp):
        block.add_op(stock.YieldOp())


def script_op(
    name: str, syntax: str, results: int | None, segments: int = 0, /, **settings: Setting
) -> type[ScriptOp]:
    """The class of the op `transform.<name>`."""
    members = {
        "name": f"transform.{name}",
        "syntax": syntax.split(),
        "settings": settings,
        "result_count": results,
        "segments": segments,
        "traits": traits_def(NoTerminator()) if "PATTERNS" in syntax else traits_def(),
    }
    return type(name, (ScriptOp,), members)
