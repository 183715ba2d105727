"""What flow's and hal's executables share: named containers, and exports that count their workgroups."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import IndexType, StringAttr
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.irdl import IRDLOperation, opt_prop_def, prop_def, region_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, SymbolOpInterface, SymbolTable

from iree_lite.dialects.records import Clause, parse_clauses, print_clauses
from iree_lite.dialects.upstream.common import require


def parse_keyword_attributes(parser: Parser) -> dict[str, Attribute]:
    """`attributes {...}`, or nothing."""
    attributes = parser.parse_optional_attr_dict_with_keyword()
    return dict(attributes.data) if attributes else {}


class SymbolOp(IRDLOperation):
    sym_name = prop_def(StringAttr)
    sym_visibility = opt_prop_def(StringAttr)
    traits = traits_def(SymbolOpInterface(), IsolatedFromAbove())

    @staticmethod
    def parse_visibility(parser: Parser) -> dict[str, Attribute]:
        visibility = parser.parse_optional_visibility_keyword()
        return {"sym_visibility": visibility} if visibility else {}

    @classmethod
    def parse_name(cls, parser: Parser) -> dict[str, Attribute]:
        return cls.parse_visibility(parser) | {"sym_name": parser.parse_symbol_name()}

    def print_visibility(self, printer: Printer) -> None:
        if self.sym_visibility:
            printer.print_string(f" {self.sym_visibility.data}")

    def print_name(self, printer: Printer, name: StringAttr | None = None) -> None:
        self.print_visibility(printer)
        printer.print_string(" ")
        printer.print_symbol_name(name or self.sym_name)


class EndOp(IRDLOperation):
    """The terminator of a container. Only the generic form shows it."""

    traits = traits_def(IsTerminator())


class ContainerOp(SymbolOp):
    """`name [visibility] @symbol clauses [attributes {...}] { ops }`."""

    END: ClassVar[type[EndOp]]
    CLAUSES: ClassVar[Sequence[Clause]] = ()

    body = region_def("single_block")
    traits = traits_def(SymbolTable())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = cls.parse_name(parser) | parse_clauses(parser, cls.CLAUSES)
        attributes = parse_keyword_attributes(parser)
        body = parser.parse_region()
        if not body.blocks:
            body.add_block(Block())
        body.blocks[-1].add_op(cls.END.create())
        return cls.create(properties=properties, attributes=attributes, regions=[body])

    def print(self, printer: Printer) -> None:
        self.print_name(printer)
        print_clauses(printer, self, self.CLAUSES)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_block_terminators=False)


class ExportOp(SymbolOp):
    """An entry point. Its region, if it has one, gives the number of workgroups along x, y and z."""

    @property
    def workgroup_count(self) -> Region:
        return self.regions[0]

    @property
    def function_name(self) -> str:
        return self.sym_name.data

    @property
    def function_body(self) -> Region | None:
        """The body of the exported function, if the executable has it."""
        modules = (op for op in self.parent.ops if op.name == "builtin.module") if self.parent else ()
        function = next(filter(None, (symbol_in(module, self.function_name) for module in modules)), None)
        has_body = function is not None and function.regions and function.regions[0].blocks
        return function.regions[0] if function and has_body else None

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), ContainerOp), "must be inside an executable")
        verify_count(self.workgroup_count)


def parse_count(parser: Parser, keyword: str) -> Region:
    """`keyword(arguments) -> (index, index, index) { ... }`, or nothing."""
    if not parser.parse_optional_keyword(keyword):
        return Region()
    arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_argument)
    parser.parse_punctuation("->")
    if parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type) != [IndexType()] * 3:
        parser.raise_error("a workgroup count is (index, index, index)")
    return parser.parse_region(arguments)


def print_count(printer: Printer, count: Region, keyword: str) -> None:
    if entry := count.first_block:
        printer.print_string(f" {keyword}")
        with printer.in_parens():
            printer.print_list(entry.args, printer.print_block_argument)
        printer.print_string(" -> (index, index, index) ")
        printer.print_region(count, print_entry_block_args=False)


def verify_count(count: Region) -> None:
    if last := count.last_block:
        require(
            last.last_op is not None and last.last_op.operand_types == (IndexType(),) * 3,
            "the workgroup count must return three indices",
        )


def symbol_in(table: Operation, name: str) -> Operation | None:
    """The op of this name directly inside a module or a container."""
    return next(
        (op for op in table.regions[0].ops if op.properties.get("sym_name") == StringAttr(name)), None
    )
