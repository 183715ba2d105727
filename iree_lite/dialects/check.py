"""IREE's check dialect: what a test function expects of the values that it computes."""

from typing import ClassVar

from xdsl.dialects.builtin import AnyFloat, DenseIntOrFPElementsAttr, FloatAttr, IntegerType, TensorType, f32
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    base,
    irdl_to_attr_constraint,
    operand_def,
    opt_prop_def,
    prop_def,
)
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import verify_types


@irdl_custom_directive
class Tolerances(CustomDirective):
    """`[, atol NUMBER] [, rtol NUMBER]`."""

    atol: AttributeVariable
    rtol: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        while parser.parse_optional_punctuation(","):
            name = parser.parse_keyword_in(
                [name for name in ("atol", "rtol") if name not in state.properties]
            )
            state.properties[name] = FloatAttr(float(parser.parse_number()), f32)

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        for name in ("atol", "rtol"):
            if isinstance(tolerance := op.properties.get(name), FloatAttr):
                printer.print_string(f", {name} ")
                printer.print_float(tolerance.value.data, f32)


class ExpectOp(IRDLOperation):
    """Has an effect, so that it stays: it can fail."""

    def verify_(self) -> None:
        if isinstance(value := self.properties.get("value"), DenseIntOrFPElementsAttr):
            verify_types("the expected values", [value.type], self.operand_types)


@op_definition
class ExpectTrueOp(ExpectOp):
    name = "check.expect_true"
    operand = operand_def(IntegerType)
    assembly_format = "`(` $operand `)` attr-dict `:` type($operand)"


class ExpectFalseOp(ExpectTrueOp):
    name = "check.expect_false"


@op_definition
class ExpectAllTrueOp(ExpectOp):
    name = "check.expect_all_true"
    operand = operand_def(TensorType.constr(base(IntegerType)))
    assembly_format = "`(` $operand `)` attr-dict `:` type($operand)"


@op_definition
class ExpectEqOp(ExpectOp):
    name = "check.expect_eq"
    TENSOR: ClassVar = VarConstraint("TENSOR", base(TensorType))
    lhs = operand_def(TENSOR)
    rhs = operand_def(TENSOR)
    assembly_format = "`(` $lhs `,` $rhs `)` attr-dict `:` type($lhs)"


@op_definition
class ExpectEqConstOp(ExpectOp):
    name = "check.expect_eq_const"
    lhs = operand_def(TensorType)
    value = prop_def(DenseIntOrFPElementsAttr)
    assembly_format = "`(` $lhs `,` $value `)` attr-dict `:` type($lhs)"


_FLOATS = VarConstraint("FLOATS", irdl_to_attr_constraint(TensorType[AnyFloat]))


class AlmostOp(ExpectOp):
    atol = opt_prop_def(FloatAttr)
    rtol = opt_prop_def(FloatAttr)
    custom_directives = (Tolerances,)


@op_definition
class ExpectAlmostEqOp(AlmostOp):
    name = "check.expect_almost_eq"
    lhs = operand_def(_FLOATS)
    rhs = operand_def(_FLOATS)
    assembly_format = "`(` $lhs `,` $rhs custom<Tolerances>($atol, $rtol) `)` attr-dict `:` type($lhs)"


@op_definition
class ExpectAlmostEqConstOp(AlmostOp):
    name = "check.expect_almost_eq_const"
    lhs = operand_def(_FLOATS)
    value = prop_def(DenseIntOrFPElementsAttr)
    assembly_format = "`(` $lhs `,` $value custom<Tolerances>($atol, $rtol) `)` attr-dict `:` type($lhs)"


Check = Dialect(
    "check",
    [
        *(ExpectTrueOp, ExpectFalseOp, ExpectAllTrueOp),
        *(ExpectEqOp, ExpectEqConstOp, ExpectAlmostEqOp, ExpectAlmostEqConstOp),
    ],
)
