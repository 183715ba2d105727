"""Templates that give both the parser and the printer of an LLVM op.

In a template, `%0` is an operand and `t0` its type, `%*` and `t*` are all of them, `r` is the result's
type, `$name` is a property, and `^` is a successor. Anything else stands for itself.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.arith import CMPF_COMPARISON_OPERATIONS, CMPI_COMPARISON_OPERATIONS
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, UnitAttr, VectorType, i1, i32, i64
from xdsl.ir import Attribute, Block, Data, Operation, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer

from iree_lite.dialects.upstream.common import element_of, with_element

DYNAMIC_OFFSET = -(2**31)
"""Stands for an operand among the constant indices of `llvm.getelementptr`."""
PREDICATES = {"llvm.icmp": CMPI_COMPARISON_OPERATIONS, "llvm.fcmp": CMPF_COMPARISON_OPERATIONS}


@dataclass(frozen=True)
class _Keywords(Data[tuple[str, ...]]):
    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[str, ...]:
        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parser.parse_identifier))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{', '.join(self.data)}>")


@irdl_attr_definition
class FastMathAttr(_Keywords):
    name = "llvm.fastmath"


@irdl_attr_definition
class LinkageAttr(_Keywords):
    name = "llvm.linkage"


def tokens(template: str) -> list[str]:
    return re.findall(r"[%t][\d*]|\$\w+|->|[a-z]+\d*|.", template)


def i32_array(numbers: Sequence[int]) -> Attribute:
    return DenseArrayBase.from_list(i32, numbers)


@dataclass
class _Reader:
    parser: Parser
    name: str
    operands: dict[int, UnresolvedOperand] = field(default_factory=dict)
    types: dict[int, Attribute] = field(default_factory=dict)
    results: list[Attribute] = field(default_factory=list)
    properties: dict[str, Attribute] = field(default_factory=dict)
    successors: list[Block] = field(default_factory=list)

    def read(self, token: str) -> None:
        parser = self.parser
        if token == "%*":
            operands = parser.parse_optional_undelimited_comma_separated_list(
                parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
            )
            self.operands = dict(enumerate(operands or ()))
        elif token[0] == "%":
            self.operands[int(token[1])] = parser.parse_unresolved_operand()
        elif token == "t*":
            for number in range(len(self.operands)):
                self.read("," if number else " ")
                self.read(f"t{number}")
        elif re.fullmatch(r"t\d+", token):
            self.types[int(token[1:])] = parser.parse_type()
        elif token == "r":
            is_void = parser.parse_optional_punctuation("(") and parser.parse_punctuation(")")
            self.results = [] if is_void else [parser.parse_type()]
        elif token == "^":
            self.successors.append(parser.parse_successor())
        elif token[0] == "$":
            if (value := self._property(token[1:])) is not None:
                self.properties[token[1:]] = value
        elif token != " ":
            parser.parse_characters(token)

    def _property(self, name: str) -> Attribute | None:
        parser = self.parser
        match name:
            case "alignment":
                return IntegerAttr(parser.parse_integer(), i64)
            case "predicate":
                if (predicate := parser.parse_str_literal()) not in PREDICATES[self.name]:
                    parser.raise_error(f"unknown predicate '{predicate}'")
                return IntegerAttr(PREDICATES[self.name].index(predicate), i64)
            case "fastmathFlags":
                present = parser.parse_optional_keyword("fastmath")
                return FastMathAttr(FastMathAttr.parse_parameter(parser)) if present else None
            case "nontemporal":
                return (
                    UnitAttr()
                    if parser.parse_optional_punctuation(",") and parser.parse_keyword(name)
                    else None
                )
            case "branch_weights":
                if not parser.parse_optional_keyword("weights"):
                    return None
                with parser.in_parens():
                    return self._property("mask")
            case "mask":
                return i32_array(
                    parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
                )
            case "rawConstantIndices":
                if (index := parser.parse_optional_unresolved_operand()) is None:
                    return i32_array([parser.parse_integer()])
                self.operands[1] = index
                return i32_array([DYNAMIC_OFFSET])
            case _:
                return parser.parse_attribute()

    def resolved(self) -> list[SSAValue]:
        """An operand whose type is not written has the result's, or else the first operand's."""
        usual = self.results[0] if self.results else self.types.get(0, i1)
        types = self.types | ({1: element_of(usual)} if self.name == "llvm.insertelement" else {})
        return [
            self.parser.resolve_operand(self.operands[n], types.get(n, usual)) for n in sorted(self.operands)
        ]

    def result_types(self) -> list[Attribute]:
        """Those that were read, or else those that follow from the operands."""
        if self.name in PREDICATES:
            return [with_element(self.types[0], i1)]
        if self.name == "llvm.extractelement":
            return [element_of(self.types[0])]
        if isinstance(mask := self.properties.get("mask"), DenseArrayBase):
            return [VectorType(element_of(self.types[0]), [len(mask)])]
        return self.results


def _optional_part(op_name: str) -> list[str]:
    """What follows the template if the op has operands, as a branch and a return need not."""
    return {"llvm.br": tokens("(%* : t*)"), "llvm.return": tokens(" %0 : t0")}.get(op_name, [])


def parse_op(cls: Any, parser: Parser) -> Operation:
    reader = _Reader(parser, cls.name)
    for token in cls.template:
        reader.read(token)
    if (more := _optional_part(cls.name)) and parser.lexer.input.at(parser.pos) == (
        "(" if cls.template else "%"
    ):
        for token in more:
            reader.read(token)
    operands = reader.resolved()
    if cls.name in ("llvm.call", "llvm.call_intrinsic"):
        reader.properties |= {
            "operandSegmentSizes": i32_array([len(operands), 0]),
            "op_bundle_sizes": i32_array([]),
        }
    elif cls.name == "llvm.cond_br":
        reader.properties["operandSegmentSizes"] = i32_array([1, 0, 0])
    return cls.create(
        operands=operands,
        result_types=reader.result_types(),
        properties=reader.properties,
        successors=reader.successors,
    )


def _print_property(printer: Printer, op: Operation, name: str) -> None:
    value: Any = op.properties.get(name)
    match name:
        case "alignment":
            printer.print_string(str(value.value.data))
        case "predicate":
            printer.print_string(f'"{PREDICATES[op.name][value.value.data]}"')
        case "fastmathFlags":
            printer.print_string(f" fastmath<{', '.join(value.data)}>" if value else "")
        case "nontemporal":
            printer.print_string(", nontemporal" if value else "")
        case "branch_weights":
            printer.print_string(f" weights({list(value.get_values())})" if value else "")
        case "mask":
            printer.print_string(str(list(value.get_values())))
        case "rawConstantIndices" if len(op.operands) > 1:
            printer.print_operand(op.operands[1])
        case "rawConstantIndices":
            printer.print_string(str(value.get_values()[0]))
        case _:
            printer.print_attribute(value)


def print_op(op: Any, printer: Printer) -> None:
    successors = iter(op.successors)
    for token in op.template + (_optional_part(op.name) if op.operands else []):
        if token == "%*":
            printer.print_list(op.operands, printer.print_operand)
        elif token[0] == "%":
            printer.print_operand(op.operands[int(token[1])])
        elif token == "t*":
            printer.print_list(op.operand_types, printer.print_attribute)
        elif token in ("t0", "t1", "t2"):
            printer.print_attribute(op.operands[int(token[1])].type)
        elif token == "r" and op.results:
            printer.print_attribute(op.results[0].type)
        elif token == "^":
            printer.print_block_name(next(successors))
        elif token[0] == "$":
            _print_property(printer, op, token[1:])
        else:
            printer.print_string("()" if token == "r" else token)
