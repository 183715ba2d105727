"""The part of MLIR's LLVM dialect that we emit, as one table of ops.

Descriptors never exist at run time, so there are no struct types; f16 and bf16 values are i16.
"""

from dataclasses import dataclass
from typing import ClassVar, cast

from xdsl.dialects.builtin import ArrayAttr, IntAttr, NoneAttr, StringAttr
from xdsl.ir import Attribute, Data, Dialect, Operation, OpTraits, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoTerminator, OpTrait, Pure


@irdl_attr_definition
class PointerType(ParametrizedAttribute, TypeAttribute):
    name = "llvm.ptr"


PTR = PointerType()
DYNAMIC_OFFSET = -(2**31)
"""Stands for an operand among the constant indices of `llvm.getelementptr`."""


def _parse_inner_type(parser: AttrParser) -> Attribute:
    if parser.parse_optional_keyword("ptr"):
        return PTR
    return NoneAttr() if parser.parse_optional_keyword("void") else parser.parse_type()


def _inner_type(type: Attribute) -> str:
    return "void" if isinstance(type, NoneAttr) else str(type).removeprefix("!llvm.")


@irdl_attr_definition
class ArrayType(ParametrizedAttribute, TypeAttribute):
    name = "llvm.array"

    size: IntAttr
    element: Attribute

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> list[Attribute]:
        with parser.in_angle_brackets():
            size = parser.parse_integer()
            parser.parse_shape_delimiter()
            return [IntAttr(size), _parse_inner_type(parser)]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.size.data} x {_inner_type(self.element)}>")


@irdl_attr_definition
class FunctionType(ParametrizedAttribute, TypeAttribute):
    name = "llvm.func"

    inputs: ArrayAttr[Attribute]
    output: Attribute
    """`NoneAttr` for void."""

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> list[Attribute]:
        with parser.in_angle_brackets():
            output = _parse_inner_type(parser)
            inputs = parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, lambda: _parse_inner_type(parser)
            )
            return [ArrayAttr(inputs), output]

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{_inner_type(self.output)} ({', '.join(map(_inner_type, self.inputs))})>")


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


class LLVMOp(Operation):
    instruction: ClassVar[str]
    """The name without `llvm.`."""


BINARY = (
    *("add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "and", "or", "xor", "shl", "lshr", "ashr"),
    *("fadd", "fsub", "fmul", "fdiv"),
)
CASTS = (
    *("trunc", "zext", "sext", "fptrunc", "fpext", "fptosi", "fptoui", "sitofp", "uitofp"),
    *("bitcast", "ptrtoint"),
)
INTRINSICS = (
    *("smin", "smax", "umin", "umax", "ctpop", "minimum", "maximum", "minnum", "maxnum"),
    *("fabs", "copysign", "sqrt", "fma", "floor", "ceil", "trunc", "round", "roundeven"),
)
"""Those whose operands and result have one type."""

_PURE = (
    *BINARY,
    *CASTS,
    *(f"intr.{name}" for name in (*INTRINSICS, "ctlz", "cttz")),
    *("mlir.constant", "mlir.zero", "mlir.addressof", "fneg", "icmp", "fcmp", "select", "getelementptr"),
    *("extractelement", "insertelement", "shufflevector"),
)
_EFFECTS = (
    *("alloca", "load", "store", "call", "call_intrinsic", "intr.trap", "intr.prefetch"),
    *(f"intr.masked.{name}" for name in ("load", "store", "gather", "scatter")),
)


def _define(instruction: str, *traits: OpTrait) -> type[LLVMOp]:
    members = {"name": f"llvm.{instruction}", "instruction": instruction, "traits": OpTraits(lambda: traits)}
    return cast(type[LLVMOp], type(instruction, (LLVMOp,), members))


OPS = {
    **{name: _define(name, Pure()) for name in _PURE},
    **{name: _define(name) for name in _EFFECTS},
    **{name: _define(name, IsTerminator()) for name in ("br", "cond_br", "return", "unreachable")},
    "func": _define("func", IsolatedFromAbove()),
    "mlir.global": _define("mlir.global", NoTerminator()),
}


def symbol_name(op: Operation) -> str:
    return cast(StringAttr, op.properties["sym_name"]).data


def is_declaration(op: Operation) -> bool:
    return op.name == "llvm.func" and not op.regions[0].blocks


def is_exported(op: Operation) -> bool:
    return op.properties.get("linkage", EXTERNAL) == EXTERNAL


EXTERNAL, INTERNAL = LinkageAttr(("external",)), LinkageAttr(("internal",))

LLVM = Dialect("llvm", list(OPS.values()), [PointerType, ArrayType, FunctionType, FastMathAttr, LinkageAttr])
