"""The complex dialect: xDSL's ops, and the one that it lacks."""

from typing import ClassVar

from xdsl.dialects import complex as stock
from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import AnyFloatConstr, ComplexType, IntegerType
from xdsl.dialects.complex import AddOp, ConstantOp, CreateOp, DivOp, MulOp, NegOp, SubOp  # noqa: F401
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, VarConstraint, operand_def, opt_prop_def, result_def, traits_def
from xdsl.traits import Pure

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import FASTMATH_FORMAT


@op_definition
class PowiOp(IRDLOperation):
    name = "complex.powi"
    T: ClassVar = VarConstraint("T", ComplexType.constr(AnyFloatConstr))
    lhs = operand_def(T)
    rhs = operand_def(IntegerType)
    result = result_def(T)
    fastmath = opt_prop_def(FastMathFlagsAttr)
    traits = traits_def(Pure())
    assembly_format = f"$lhs `,` $rhs {FASTMATH_FORMAT} attr-dict `:` type($result) `,` type($rhs)"


Complex = Dialect("complex", [*stock.Complex.operations, PowiOp], list(stock.Complex.attributes))
