"""quantize_affine and dequantize_affine. Each step rounds to the type of the scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from iree_lite.interpreter.linalg_ext import stored
from iree_lite.interpreter.machine import Machine, direct
from iree_lite.interpreter.numbers import rounded, signed, unsigned, width_of, wrapper
from iree_lite.interpreter.values import Array, Fault, computed, require_shape


def _aligned_inputs(op: Any, operands: Sequence[Array]) -> list[Array]:
    """The inputs with their axes in the output's order, and an axis of 1 for each loop that they lack."""
    *inputs, output = operands
    output_loops = [expr.position for expr in op.maps[-1].results]
    aligned = []
    for operand, indexing in zip(inputs, op.maps):
        axes = [output_loops.index(expr.position) for expr in indexing.results]
        require_shape(np.shape(operand.data), [output.data.shape[axis] for axis in axes])
        shape = [size if axis in axes else 1 for axis, size in enumerate(output.data.shape)]
        order = np.argsort(axes)
        aligned.append(operand.moved(lambda a, order=order, shape=shape: a.transpose(order).reshape(shape)))
    return aligned


def _whole(op: Any, number: int, value: Array, is_unsigned: bool) -> Any:
    return unsigned(value.data, width_of(op.operands[number].type)) if is_unsigned else signed(value.data)


@direct("iree_linalg_ext.quantize_affine")
def _quantize(machine: Machine, op: Any, *operands: Array) -> Any:
    value, scale, *zero_point = inputs = _aligned_inputs(op, operands)
    dtype = scale.data.dtype

    def step(number: Any) -> Any:
        return rounded(np.asarray(number), dtype).astype(np.float64)

    steps = np.rint(step(step(value.data) / step(scale.data)))
    for zero in zero_point:
        steps = step(steps + step(_whole(op, 2, zero, op.zp_unsigned is not None)))
    low, high = map(step, op.bounds)
    steps = np.fmin(np.fmax(steps, low), high)

    type = op.outputs[0].type
    span = 2.0 ** width_of(type)
    least = 0 if op.is_unsigned else -span / 2
    if np.any((steps < least) | (steps >= least + span)):
        raise Fault("a value saturates at a bound that the scale's type cannot hold")
    data = wrapper(type)(steps.astype(np.uint64 if op.is_unsigned else np.int64))
    return stored(op, operands[-1:], [computed(data, inputs)])


@direct("iree_linalg_ext.dequantize_affine")
def _dequantize(machine: Machine, op: Any, *operands: Array) -> Any:
    value, scale, *zero_point = inputs = _aligned_inputs(op, operands)
    steps = _whole(op, 0, value, op.is_unsigned)
    for zero in zero_point:
        offset = _whole(op, 2, zero, op.zp_unsigned is not None)
        steps = wrapper(op.difference_type)(steps.astype(np.int64) - offset.astype(np.int64))
    dtype = scale.data.dtype
    product = rounded(rounded(steps, dtype).astype(np.float64) * scale.data.astype(np.float64), dtype)
    return stored(op, operands[-1:], [computed(rounded(product, operands[-1].data.dtype), inputs)])
