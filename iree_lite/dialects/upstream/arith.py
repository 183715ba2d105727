"""The arith dialect: xDSL's ops where they are complete, and the rest for vectors and with flags."""

from typing import Any, ClassVar, Self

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
from xdsl.dialects.builtin import I64, IntegerAttr, UnitAttr, i1, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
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
from iree_lite.dialects.directives import implying, spelled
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
    ScalingExtFOp,
    ScalingTruncFOp,
    SIToFPOp,
    TruncFOp,
    TruncIOp,
    UIToFPOp,
)
from iree_lite.dialects.upstream.common import (
    FASTMATH_FORMAT,
    dialect_of,
    require,
    verify_types,
    with_element,
)
from iree_lite.dialects.upstream.rounding import with_rounding_modes

NO_FASTMATH = FastMathFlagsAttr("none")


OneBitEach = implying("OneBitEach", lambda type: [with_element(type, i1)])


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


@op_definition
class MaximumNumFOp(FloatingPointLikeBinaryOperation):
    """Ignores a NaN as maxnumf does, and ranks -0 below +0 as maximumf does."""

    name = "arith.maximumnumf"
    traits = traits_def(Pure())


@op_definition
class MinimumNumFOp(FloatingPointLikeBinaryOperation):
    name = "arith.minimumnumf"
    traits = traits_def(Pure())


@op_definition
class SubUIExtendedOp(IRDLOperation):
    name = "arith.subui_extended"
    T: ClassVar = VarConstraint("T", signlessIntegerLike)
    lhs = operand_def(T)
    rhs = operand_def(T)
    diff = result_def(T)
    borrow = result_def()
    traits = traits_def(Pure())
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($diff) `,` type($borrow)"

    def verify_(self) -> None:
        verify_types("results", self.result_types, [self.lhs.type, with_element(self.lhs.type, i1)])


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
        verify_types("results", self.result_types, [with_element(self.operands[0].type, i1)])


def _predicate(names: list[str]) -> Any:
    def read(parser: Parser) -> Attribute:
        position, name = parser.pos, parser.parse_identifier_or_str_literal()
        if name not in names:
            parser.raise_error(f"expected one of {', '.join(names)}", position)
        return IntegerAttr(names.index(name), i64)

    return spelled("Predicate", read, lambda number: names[number.value.data])


_COMPARED = "custom<Predicate>($predicate) `,` $lhs `,` $rhs"
_COMPARED_TYPE = "attr-dict `:` custom<OneBitEach>(type($lhs), type($result))"


@op_definition
class CmpiOp(_Comparison):
    name = "arith.cmpi"
    PREDICATES: ClassVar[list[str]] = CMPI_COMPARISON_OPERATIONS
    T: ClassVar = VarConstraint("T", signlessIntegerLike)
    lhs = operand_def(T)
    rhs = operand_def(T)
    assembly_format = f"{_COMPARED} {_COMPARED_TYPE}"
    custom_directives = (_predicate(PREDICATES), OneBitEach)


@op_definition
class CmpfOp(_Comparison):
    name = "arith.cmpf"
    PREDICATES: ClassVar[list[str]] = CMPF_COMPARISON_OPERATIONS
    T: ClassVar = VarConstraint("T", floatingPointLike)
    lhs = operand_def(T)
    rhs = operand_def(T)
    fastmath = prop_def(FastMathFlagsAttr, default_value=NO_FASTMATH)
    assembly_format = f"{_COMPARED} {FASTMATH_FORMAT} {_COMPARED_TYPE}"
    custom_directives = (_predicate(PREDICATES), OneBitEach)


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


Arith = with_rounding_modes(
    dialect_of("arith", globals(), FastMathFlagsAttr, IntegerOverflowAttr),
    *(f"arith.{name}" for name in ("addf", "subf", "mulf", "divf", "truncf", "convertf", "scaling_truncf")),
)
