"""The conversions of the arith dialect, on scalars, vectors and tensors."""

from typing import ClassVar

from xdsl.dialects.arith import FastMathFlagsAttr, IntegerOverflowAttr, floatingPointLike, signlessIntegerLike
from xdsl.dialects.builtin import (
    AnyFloat,
    FixedBitwidthType,
    IndexType,
    IntegerType,
    UnitAttr,
    container_of,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, operand_def, opt_prop_def, prop_def, result_def, traits_def
from xdsl.traits import Pure

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import FASTMATH_FORMAT, element_of, require, with_element

_CAST_TYPES = "attr-dict `:` type($input) `to` type($result)"
_INTEGERS = container_of(IntegerType)


class CastOperation(IRDLOperation):
    """A conversion of each element, which keeps the shape."""

    # How the result's width must compare with the input's: -1, 0 or 1, or None for any.
    WIDTH_CHANGE: ClassVar[int | None] = None
    traits = traits_def(Pure())
    assembly_format = f"$input {_CAST_TYPES}"

    def __init__(self, input: SSAValue | Operation, type: Attribute) -> None:
        super().__init__(operands=[input], result_types=[type])

    def verify_(self) -> None:
        source, result = self.operands[0].type, self.results[0].type
        old, new = element_of(source), element_of(result)
        require(with_element(source, new) == result, "cannot change the shape, from {} to {}", source, result)
        if isinstance(old, FixedBitwidthType) and isinstance(new, FixedBitwidthType):
            change = (new.bitwidth > old.bitwidth) - (new.bitwidth < old.bitwidth)
            if self.WIDTH_CHANGE is not None:
                relation = ("as wide as", "wider than", "narrower than")[self.WIDTH_CHANGE]
                require(change == self.WIDTH_CHANGE, "result type {} must be {} {}", new, relation, old)


class _UnsignedCast(CastOperation):
    nonNeg = opt_prop_def(UnitAttr)
    assembly_format = f"$input (`nneg` $nonNeg^)? {_CAST_TYPES}"


class _IndexCast(CastOperation):
    input = operand_def(signlessIntegerLike)
    result = result_def(signlessIntegerLike)

    def verify_(self) -> None:
        super().verify_()
        ends = (element_of(self.input.type), element_of(self.result.type))
        require(ends.count(IndexType()) == 1, "must convert between index and an integer type")


class _Extension(CastOperation):
    WIDTH_CHANGE: ClassVar[int | None] = 1
    input = operand_def(_INTEGERS)
    result = result_def(_INTEGERS)


class _ToFloat(CastOperation):
    input = operand_def(_INTEGERS)
    result = result_def(floatingPointLike)


class _ToInteger(CastOperation):
    input = operand_def(floatingPointLike)
    result = result_def(_INTEGERS)


@op_definition
class IndexCastOp(_IndexCast):
    name = "arith.index_cast"


@op_definition
class IndexCastUIOp(_IndexCast, _UnsignedCast):
    name = "arith.index_castui"


@op_definition
class ExtSIOp(_Extension):
    name = "arith.extsi"


@op_definition
class ExtUIOp(_Extension, _UnsignedCast):
    name = "arith.extui"


@op_definition
class SIToFPOp(_ToFloat):
    name = "arith.sitofp"


@op_definition
class UIToFPOp(_ToFloat, _UnsignedCast):
    name = "arith.uitofp"


@op_definition
class FPToSIOp(_ToInteger):
    name = "arith.fptosi"


@op_definition
class FPToUIOp(_ToInteger):
    name = "arith.fptoui"


@op_definition
class BitcastOp(CastOperation):
    name = "arith.bitcast"
    WIDTH_CHANGE: ClassVar[int | None] = 0
    input = operand_def(container_of(IntegerType | AnyFloat))
    result = result_def(container_of(IntegerType | AnyFloat))


@op_definition
class TruncIOp(CastOperation):
    name = "arith.trunci"
    WIDTH_CHANGE: ClassVar[int | None] = -1
    input = operand_def(_INTEGERS)
    result = result_def(_INTEGERS)
    overflowFlags = prop_def(IntegerOverflowAttr, default_value=IntegerOverflowAttr("none"))
    assembly_format = f"$input (`overflow` `` $overflowFlags^)? {_CAST_TYPES}"


class _FloatCast(CastOperation):
    input = operand_def(floatingPointLike)
    result = result_def(floatingPointLike)
    fastmath = opt_prop_def(FastMathFlagsAttr)
    assembly_format = f"$input {FASTMATH_FORMAT} {_CAST_TYPES}"


@op_definition
class ExtFOp(_FloatCast):
    name = "arith.extf"
    WIDTH_CHANGE: ClassVar[int | None] = 1


@op_definition
class TruncFOp(_FloatCast):
    name = "arith.truncf"
    WIDTH_CHANGE: ClassVar[int | None] = -1


class _ScalingCast(CastOperation):
    input = operand_def(floatingPointLike)
    scale = operand_def(floatingPointLike)
    result = result_def(floatingPointLike)
    fastmath = opt_prop_def(FastMathFlagsAttr)
    assembly_format = (
        f"$input `,` $scale {FASTMATH_FORMAT} attr-dict `:` type($input) `,` type($scale) `to` type($result)"
    )

    def verify_(self) -> None:
        super().verify_()
        wanted = with_element(self.input.type, element_of(self.scale.type))
        require(self.scale.type == wanted, "the scale must have the shape of the input")


@op_definition
class ScalingExtFOp(_ScalingCast):
    """extf(input) * scale."""

    name = "arith.scaling_extf"
    WIDTH_CHANGE: ClassVar[int | None] = 1


@op_definition
class ScalingTruncFOp(_ScalingCast):
    """truncf(input / scale)."""

    name = "arith.scaling_truncf"
    WIDTH_CHANGE: ClassVar[int | None] = -1


@op_definition
class ConvertFOp(_FloatCast):
    """Between floats of one width."""

    name = "arith.convertf"
    WIDTH_CHANGE: ClassVar[int | None] = 0
    assembly_format = f"$input {FASTMATH_FORMAT} {_CAST_TYPES}"

    def verify_(self) -> None:
        super().verify_()
        require(self.input.type != self.result.type, "must change the element type")
