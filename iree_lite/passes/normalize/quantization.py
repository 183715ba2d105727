"""quantize_affine and dequantize_affine as generics. Later passes know quantization by its arithmetic."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from iree_lite.analysis.schedule import KEY
from iree_lite.dialects import linalg_ext
from iree_lite.dialects.upstream import arith, math
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.conversions import converted


def _generic(
    b: Builder, op: linalg_ext.QuantizationOp, operands: Sequence[SSAValue], body: Callable[..., SSAValue]
) -> list[SSAValue]:
    """`body` takes the result's element, and then those of the inputs."""
    *inputs, output = zip(operands, op.maps)
    made = shaped.generic(b, inputs, [output], lambda elements: [body(elements[-1], *elements[:-1])])
    if KEY in op.attributes:
        made.attributes[KEY] = op.attributes[KEY]
    return list(made.results)


def quantize(b: Builder, op: linalg_ext.QuantizeAffineOp, operands: Sequence[SSAValue]) -> list[SSAValue]:
    def body(result: SSAValue, value: SSAValue, scale: SSAValue, zero: SSAValue | None = None) -> SSAValue:
        real = scale.type
        steps = b.unary(math.RoundEvenOp, b.binary(arith.DivfOp, converted(b, value, real), scale))
        if zero is not None:
            steps = b.binary(arith.AddfOp, steps, converted(b, zero, real, op.zp_unsigned is not None))
        for limit, bound in zip((arith.MaxnumfOp, arith.MinnumfOp), op.bounds):
            steps = b.binary(limit, steps, b.constant(bound, real))
        return converted(b, steps, result.type, op.is_unsigned)

    return _generic(b, op, operands, body)


def dequantize(b: Builder, op: linalg_ext.DequantizeAffineOp, operands: Sequence[SSAValue]) -> list[SSAValue]:
    def body(result: SSAValue, value: SSAValue, scale: SSAValue, zero: SSAValue | None = None) -> SSAValue:
        if zero is None:
            steps = converted(b, value, scale.type, op.is_unsigned)
        else:
            wide = converted(b, value, op.difference_type, op.is_unsigned)
            offset = converted(b, zero, op.difference_type, op.zp_unsigned is not None)
            steps = converted(b, b.binary(arith.SubiOp, wide, offset), scale.type)
        return converted(b, b.binary(arith.MulfOp, steps, scale), result.type)

    return _generic(b, op, operands, body)
