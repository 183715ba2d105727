"""The globals of MLIR's ml_program dialect, in which some importers keep weights and state."""

from typing import Self

from xdsl.dialects.builtin import SymbolRefAttr, UnitAttr
from xdsl.ir import Attribute, Dialect
from xdsl.irdl import IRDLOperation, operand_def, opt_prop_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.executables import SymbolOp


@op_definition
class GlobalOp(SymbolOp):
    """`[visibility] [mutable] @name[(value)] : type {attributes}`."""

    name = "ml_program.global"
    type = prop_def()
    initial_value = opt_prop_def(prop_name="value")
    is_mutable = opt_prop_def(UnitAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute | None] = {**cls.parse_visibility(parser)}
        properties["is_mutable"] = UnitAttr() if parser.parse_optional_keyword("mutable") else None
        properties["sym_name"] = parser.parse_symbol_name()
        if parser.parse_optional_punctuation("("):
            properties["value"] = parser.parse_attribute()
            parser.parse_punctuation(")")
        parser.parse_punctuation(":")
        properties["type"] = parser.parse_type()
        return cls.build(properties=properties, attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        self.print_visibility(printer)
        printer.print_string(" mutable " if self.is_mutable else " ")
        printer.print_symbol_name(self.sym_name)
        if self.initial_value is not None:
            with printer.in_parens():
                printer.print_attribute(self.initial_value)
        printer.print_string(f" : {self.type}")
        printer.print_op_attributes(self.attributes)


@op_definition
class GlobalLoadOp(IRDLOperation):
    name = "ml_program.global_load"
    symbol = prop_def(SymbolRefAttr, prop_name="global")
    result = result_def()
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$global `:` type($result) attr-dict"


class GlobalLoadConstOp(GlobalLoadOp):
    name = "ml_program.global_load_const"


@op_definition
class GlobalStoreOp(IRDLOperation):
    name = "ml_program.global_store"
    value = operand_def()
    symbol = prop_def(SymbolRefAttr, prop_name="global")
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$global `=` $value `:` type($value) attr-dict"


MLProgram = Dialect("ml_program", [GlobalOp, GlobalLoadOp, GlobalLoadConstOp, GlobalStoreOp])
