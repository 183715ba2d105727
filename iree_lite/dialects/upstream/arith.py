"""The arith dialect: xDSL's ops where they are complete, and the rest for vectors and with flags."""

from typing import ClassVar, Self

from xdsl.dialects.arith import (  # noqa: F401
    CMPF_COMPARISON_OPERATIONS,
    CMPI_COMPARISON_OPERATIONS,
    AddfOp,
    AddiOp,
    AddUIExtendedOp,
    AndIOp,
    ConstantOp,
    DivfOp,
    FastMathFlagsAttr,
    FloatingPointLikeBinaryOperation,
    IntegerOverflowAttr,
    MaximumfOp,
    MaxnumfOp,
    MaxSIOp,
    MaxUIOp,
    MinimumfOp,
    MinnumfOp,
    MinSIOp,
    MinUIOp,
    MulfOp,
    MuliOp,
    MulSIExtendedOp,
    MulUIExtendedOp,
    NegfOp,
    OrIOp,
    ShLIOp,
    SignlessIntegerBinaryOperation,
    SubfOp,
    SubiOp,
    XOrIOp,
    floatingPointLike,
    signlessIntegerLike,
)
from xdsl.dialects.builtin import (
    I64,
    IntegerAttr,
    UnitAttr,
    i1,
    i64,
)
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoMemoryEffect, Pure

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.arith_casts import (  # noqa: F401
    BitcastOp,
    CastOperation,
    ConvertFOp,
    ExtFOp,
    ExtSIOp,
    ExtUIOp,
    FPToSIOp,
    FPToUIOp,
    IndexCastOp,
    IndexCastUIOp,
    SIToFPOp,
    TruncFOp,
    TruncIOp,
    UIToFPOp,
)
from iree_lite.dialects.upstream.common import dialect_of, require, verify_types, with_element

NO_FASTMATH = FastMathFlagsAttr("none")


def parse_fastmath(parser: Parser) -> FastMathFlagsAttr | None:
    if parser.parse_optional_keyword("fastmath"):
        return FastMathFlagsAttr(FastMathFlagsAttr.parse_parameter(parser))
    return None


def print_fastmath(printer: Printer, op: Operation) -> None:
    if isinstance(flags := op.properties.get("fastmath"), FastMathFlagsAttr) and flags.data:
        printer.print_string(" fastmath")
        flags.print_parameter(printer)


class _Division(SignlessIntegerBinaryOperation):
    """Not speculatable, since it can trap."""

    traits = traits_def(NoMemoryEffect())


class _MaybeExact(SignlessIntegerBinaryOperation):
    isExact = opt_prop_def(UnitAttr)
    assembly_format = "$lhs `,` $rhs (`exact` $isExact^)? attr-dict `:` type($result)"


@op_definition
class DivSIOp(_MaybeExact, _Division):
    name = "arith.divsi"


@op_definition
class DivUIOp(_MaybeExact, _Division):
    name = "arith.divui"


@op_definition
class CeilDivSIOp(_Division):
    name = "arith.ceildivsi"


@op_definition
class CeilDivUIOp(_Division):
    name = "arith.ceildivui"


@op_definition
class FloorDivSIOp(_Division):
    name = "arith.floordivsi"


@op_definition
class RemSIOp(_Division):
    name = "arith.remsi"


@op_definition
class RemUIOp(_Division):
    name = "arith.remui"


@op_definition
class ShRSIOp(_MaybeExact):
    name = "arith.shrsi"
    traits = traits_def(Pure())


@op_definition
class ShRUIOp(_MaybeExact):
    name = "arith.shrui"
    traits = traits_def(Pure())


@op_definition
class RemfOp(FloatingPointLikeBinaryOperation):
    name = "arith.remf"
    traits = traits_def(Pure())


class _Comparison(IRDLOperation):
    PREDICATES: ClassVar[list[str]]
    predicate = prop_def(IntegerAttr[I64])
    result = result_def()
    traits = traits_def(Pure())

    def __init__(self, lhs: SSAValue | Operation, rhs: SSAValue | Operation, predicate: str) -> None:
        super().__init__(
            operands=[lhs, rhs],
            result_types=[with_element(SSAValue.get(lhs).type, i1)],
            properties={"predicate": IntegerAttr(self.PREDICATES.index(predicate), i64)},
        )

    @property
    def predicate_name(self) -> str:
        return self.PREDICATES[self.predicate.value.data]

    def verify_(self) -> None:
        require(0 <= self.predicate.value.data < len(self.PREDICATES), "has an unknown predicate")
        type = self.operands[0].type
        verify_types("operands", self.operand_types, (type, type))
        verify_types("results", self.result_types, (with_element(type, i1),))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        if (predicate := parser.parse_identifier_or_str_literal()) not in cls.PREDICATES:
            parser.raise_error(f"expected one of {', '.join(cls.PREDICATES)}", position)
        parser.parse_punctuation(",")
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        fastmath, attributes = parse_fastmath(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        lhs, rhs = parser.resolve_operands(operands, [parser.parse_type()] * 2, position)
        op = cls(lhs, rhs, predicate)
        op.attributes = attributes
        if fastmath is not None:
            op.properties["fastmath"] = fastmath
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.predicate_name}, ")
        printer.print_list(self.operands, printer.print_operand)
        print_fastmath(printer, self)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.operands[0].type)


@op_definition
class CmpiOp(_Comparison):
    name = "arith.cmpi"
    PREDICATES: ClassVar[list[str]] = CMPI_COMPARISON_OPERATIONS
    lhs = operand_def(signlessIntegerLike)
    rhs = operand_def(signlessIntegerLike)


@op_definition
class CmpfOp(_Comparison):
    name = "arith.cmpf"
    PREDICATES: ClassVar[list[str]] = CMPF_COMPARISON_OPERATIONS
    lhs = operand_def(floatingPointLike)
    rhs = operand_def(floatingPointLike)
    fastmath = prop_def(FastMathFlagsAttr, default_value=NO_FASTMATH)


@op_definition
class SelectOp(IRDLOperation):
    name = "arith.select"
    cond = operand_def()
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    traits = traits_def(Pure())

    def __init__(
        self, cond: SSAValue | Operation, lhs: SSAValue | Operation, rhs: SSAValue | Operation
    ) -> None:
        super().__init__(operands=[cond, lhs, rhs], result_types=[SSAValue.get(lhs).type])

    def verify_(self) -> None:
        type = self.result.type
        condition = i1 if self.cond.type == i1 else with_element(type, i1)
        verify_types("operands", self.operand_types, (condition, type, type))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        condition, type = i1, parser.parse_type()
        if parser.parse_optional_punctuation(","):
            condition, type = type, parser.parse_type()
        values = parser.resolve_operands(operands, [condition, type, type], position)
        return cls.create(operands=values, result_types=[type], attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        types = [self.result.type] if self.cond.type == i1 else [self.cond.type, self.result.type]
        printer.print_list(types, printer.print_attribute)


Arith = dialect_of("arith", globals(), FastMathFlagsAttr, IntegerOverflowAttr)
