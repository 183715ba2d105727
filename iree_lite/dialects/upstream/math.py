"""The math dialect: xDSL's ops, and those that it lacks."""

from typing import ClassVar

from xdsl.dialects import math as stock
from xdsl.dialects.arith import FastMathFlagsAttr, floatingPointLike
from xdsl.dialects.builtin import i1
from xdsl.dialects.math import *  # noqa: F403  # pyright: ignore
from xdsl.irdl import IRDLOperation, VarConstraint, operand_def, prop_def, result_def, traits_def
from xdsl.traits import Pure

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.arith import NO_FASTMATH, OneBitEach
from iree_lite.dialects.upstream.common import (
    FASTMATH_FORMAT,
    dialect_of,
    element_of,
    require,
    verify_types,
    with_element,
)
from iree_lite.dialects.upstream.rounding import with_rounding_modes


class FPowIOp(stock.FPowIOp):
    def verify_(self) -> None:
        super().verify_()
        base, power = self.operand_types
        require(with_element(base, element_of(power)) == power, "shapes of {} and {} differ", base, power)


class _FloatOperation(IRDLOperation):
    T: ClassVar = VarConstraint("T", floatingPointLike)
    operand = operand_def(T)
    fastmath = prop_def(FastMathFlagsAttr, default_value=NO_FASTMATH)
    traits = traits_def(Pure())


@op_definition
class ErfcOp(_FloatOperation):
    name = "math.erfc"
    result = result_def(_FloatOperation.T)
    assembly_format = f"$operand {FASTMATH_FORMAT} attr-dict `:` type($result)"


@op_definition
class ClampFOp(IRDLOperation):
    name = "math.clampf"
    value = operand_def(_FloatOperation.T)
    min = operand_def(_FloatOperation.T)
    max = operand_def(_FloatOperation.T)
    result = result_def(_FloatOperation.T)
    fastmath = prop_def(FastMathFlagsAttr, default_value=NO_FASTMATH)
    traits = traits_def(Pure())
    assembly_format = f"$value `to` ` ` `[` $min `,` $max `]` {FASTMATH_FORMAT} attr-dict `:` type($result)"


class _Classification(_FloatOperation):
    result = result_def()
    assembly_format = (
        f"$operand {FASTMATH_FORMAT} attr-dict `:` custom<OneBitEach>(type($operand), type($result))"
    )
    custom_directives = (OneBitEach,)

    def verify_(self) -> None:
        verify_types("results", self.result_types, [with_element(self.operand.type, i1)])


@op_definition
class IsNaNOp(_Classification):
    name = "math.isnan"


@op_definition
class IsInfOp(_Classification):
    name = "math.isinf"


@op_definition
class IsFiniteOp(_Classification):
    name = "math.isfinite"


Math = with_rounding_modes(dialect_of("math", globals()), "math.fma")
