"""Custom directives for assembly formats. Most are made from one or two functions."""

from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, i64
from xdsl.dialects.utils import parse_dynamic_index_list_without_types
from xdsl.ir import Attribute
from xdsl.irdl import IRDLOperation
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    TypeDirective,
    VariadicOperandVariable,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from iree_lite.dialects.upstream.slices import mixed, print_indices


@irdl_custom_directive
class _OneProperty(CustomDirective):
    variable: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if (value := self.read(parser)) is not None:
            self.variable.set(state, value)

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        if (value := self.variable.get(op)) is not None and (text := self.spell(value)):
            state.print_whitespace(printer)
            printer.print_string(text)

    @staticmethod
    def read(parser: Parser) -> Attribute | None: ...

    @staticmethod
    def spell(value: Any) -> str: ...


def spelled(
    name: str, read: Callable[[Parser], Attribute | None], spell: Callable[[Any], str] = str
) -> type[CustomDirective]:
    """`custom<name>($property)`: a property with a syntax of its own. `read` gives None if it is absent."""
    return type(name, (_OneProperty,), {"read": staticmethod(read), "spell": staticmethod(spell)})


Unspelled = spelled("Unspelled", lambda parser: None, lambda value: "")
"""For a property that only the generic form shows."""


@irdl_custom_directive
class _OneType(CustomDirective):
    written: TypeDirective
    implied: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.written.set(state, [type := parser.parse_type()])
        self.implied.set(state, self.infer(type))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        self.written.print(printer, state, op)

    @staticmethod
    def infer(type: Attribute) -> list[Attribute]: ...


def implying(name: str, infer: Callable[[Attribute], list[Attribute]]) -> type[CustomDirective]:
    """`custom<name>(type($a), type($b))`: only the first type is written, and `infer` gives the others."""
    return type(name, (_OneType,), {"infer": staticmethod(infer)})


@irdl_custom_directive
class IndexTuple(CustomDirective):
    """`(4, %n)`: xDSL's DynamicIndexList, in parentheses."""

    dynamic: VariadicOperandVariable
    static: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        parentheses = parser.Delimiter.PAREN
        dynamic, static = parse_dynamic_index_list_without_types(parser, DYNAMIC_INDEX, delimiter=parentheses)
        self.dynamic.set(state, dynamic)
        self.static.set(state, DenseArrayBase.from_list(i64, static))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        static: Any = self.static.get(op)
        state.print_whitespace(printer)
        print_indices(printer, mixed(static, self.dynamic.get(op)), "()")
