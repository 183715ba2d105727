"""The func dialect. Declarations keep their argument attributes, and calls verify in constant time."""

from collections.abc import Mapping, Sequence
from typing import Self

from xdsl.dialects import func as stock
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FlatSymbolRefAttrConstr,
    FunctionType,
    SymbolRefAttr,
)
from xdsl.dialects.func import ReturnOp  # noqa: F401
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, prop_def, var_operand_def, var_result_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import dialect_of, require, verify_types
from iree_lite.support.names import set_exact_name

_Dictionaries = ArrayAttr[DictionaryAttr] | None


def _parse_signature_part(parser: Parser) -> tuple[list[Parser.Argument], list[Attribute], _Dictionaries]:
    """Parse `(%name: type {attributes}, ...)`, where names and attributes are optional."""
    named: list[Parser.Argument] = []
    dictionaries: list[DictionaryAttr] = []

    def parse_item() -> Attribute:
        argument = parser.parse_optional_argument()
        type = argument.type if argument else parser.parse_type()
        dictionaries.append(DictionaryAttr(parser.parse_optional_attr_dict()))
        location = parser.parse_optional_location()
        if argument:
            named.append(parser.Argument(argument.name, type, location))
        return type

    types = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_item)
    if named and len(named) != len(types):
        parser.raise_error("either every argument has a name, or none has")
    return named, types, ArrayAttr(dictionaries) if any(item.data for item in dictionaries) else None


def parse_function(parser: Parser) -> tuple[dict[str, Attribute | None], dict[str, Attribute], Region]:
    """The properties, the attributes and the body of a function, from its name on."""
    name = parser.parse_symbol_name()
    arguments, inputs, arg_attrs = _parse_signature_part(parser)
    outputs, res_attrs = [], None
    if parser.parse_optional_punctuation("->"):
        if parser.lexer.input.at(parser.pos) == "(":
            _, outputs, res_attrs = _parse_signature_part(parser)
        else:
            outputs = [parser.parse_type()]
    attributes = parser.parse_optional_attr_dict_with_keyword(("sym_name", "function_type"))
    body = parser.parse_optional_region(arguments if len(arguments) == len(inputs) else None) or Region()
    for argument, value in zip(arguments, body.blocks[0].args if body.blocks else ()):
        set_exact_name(value, argument.name.text[1:])
    type = FunctionType.from_lists(inputs, outputs)
    properties = {"sym_name": name, "function_type": type, "arg_attrs": arg_attrs, "res_attrs": res_attrs}
    return properties, dict(attributes.data) if attributes else {}, body


def print_signature_part(
    printer: Printer, names: Sequence[SSAValue], types: Sequence[Attribute], dictionaries: _Dictionaries
) -> None:
    def print_item(index: int) -> None:
        if names:
            printer.print_operand(names[index])
            printer.print_string(": ")
        printer.print_attribute(types[index])
        if dictionaries:
            printer.print_op_attributes(dictionaries.data[index].data)

    with printer.in_parens():
        printer.print_list(range(len(types)), print_item)


class FuncOp(stock.FuncOp):
    @staticmethod
    def external(name: str, input_types: Sequence[Attribute], return_types: Sequence[Attribute]) -> "FuncOp":
        return FuncOp(name, (input_types, return_types), Region(), "private")

    def verify_(self) -> None:
        super().verify_()
        visibility = self.sym_visibility.data if self.sym_visibility else "public"
        require(visibility != "public" or not self.is_declaration, "without a body must be private")
        type = self.function_type
        for dictionaries, types in ((self.arg_attrs, type.inputs), (self.res_attrs, type.outputs)):
            matches = dictionaries is None or len(dictionaries) == len(types)
            require(matches, "needs one attribute dictionary for each argument or result")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        visibility = parser.parse_optional_visibility_keyword()
        properties, attributes, body = parse_function(parser)
        properties["sym_visibility"] = visibility
        return cls.build(properties=properties, attributes=attributes, regions=[body])

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.sym_visibility.data} " if self.sym_visibility else " ")
        printer.print_symbol_name(self.sym_name.data)
        inputs, outputs = self.function_type.inputs.data, list(self.function_type.outputs)
        print_signature_part(printer, () if self.is_declaration else self.args, inputs, self.arg_attrs)
        if outputs:
            printer.print_string(" -> ")
            if len(outputs) > 1 or self.res_attrs or isinstance(outputs[0], FunctionType):
                print_signature_part(printer, (), outputs, self.res_attrs)
            else:
                printer.print_attribute(outputs[0])
        printer.print_op_attributes(self.attributes, print_keyword=True)
        if not self.is_declaration:
            printer.print_string(" ")
            printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)


@op_definition
class CallOp(IRDLOperation):
    name = "func.call"
    arguments = var_operand_def()
    callee = prop_def(FlatSymbolRefAttrConstr)
    res = var_result_def()
    assembly_format = "$callee `(` $arguments `)` attr-dict `:` functional-type($arguments, $res)"

    def __init__(
        self, callee: str | SymbolRefAttr, arguments: Sequence[SSAValue], return_types: Sequence[Attribute]
    ) -> None:
        properties = {"callee": SymbolRefAttr.get(callee)}
        super().__init__(operands=[arguments], result_types=[return_types], properties=properties)

    def verify_symbol_uses(self, symbols: Mapping[str, Operation]) -> None:
        if not isinstance(callee := symbols.get(self.callee.root_reference.data), stock.FuncOp):
            raise VerifyException(f"{self.callee} is not a function of this module")
        verify_types("operands", self.operand_types, callee.function_type.inputs.data)
        verify_types("results", self.result_types, callee.function_type.outputs.data)


Func = dialect_of("func", globals())
