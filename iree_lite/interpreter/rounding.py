"""Float ops with a rounding mode, by exact fractions, and the ops that scale as they convert."""

import math
import operator
from fractions import Fraction
from typing import Any

import numpy as np
from xdsl.ir import Operation

from iree_lite.interpreter.attributes import held
from iree_lite.interpreter.machine import Machine, direct
from iree_lite.interpreter.numbers import Function, rounded
from iree_lite.interpreter.values import FLOATS, Array, computed, dtype_of

_DOWNWARD, _UPWARD, _TOWARD_ZERO, _NEAREST_AWAY = 1, 2, 3, 4
_EXACT: dict[str, Function] = {
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": operator.truediv,
    "math.fma": lambda a, b, c: a * b + c,
    **dict.fromkeys(("arith.truncf", "arith.convertf", "arith.scaling_truncf"), operator.pos),
}


def _to_format(exact: Fraction, mode: int, info: Any) -> float:
    """A number other than 0 in a float format. Too large a one gives the largest, or an infinity."""
    size, sign = abs(exact), -1.0 if exact < 0 else 1.0
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    grows = mode == (_DOWNWARD if exact < 0 else _UPWARD)
    if mode == _NEAREST_AWAY:
        size = math.floor(size / unit + Fraction(1, 2)) * unit
    else:
        size = (math.ceil if grows else math.floor)(size / unit) * unit
    if size > float(info.max):
        return sign * (math.inf if grows or mode == _NEAREST_AWAY else float(info.max))
    return sign * max(float(size), float(info.min))  # A type without a zero stops at its least value.


def _scale(scale: Any, dtype: np.dtype) -> Any:
    """Of a scale of 16 bits or more, only the exponent counts."""
    if scale.dtype.itemsize > 1:
        exponent = (scale.astype(np.float32).view(np.uint32) >> 23).astype(np.uint8)
        scale = exponent.view(FLOATS["f8E8M0FNU"])
    return rounded(scale, dtype)


def _unscaled(value: Any, scale: Any) -> Any:
    return rounded(value.astype(np.float64) / _scale(scale, value.dtype).astype(np.float64), value.dtype)


@direct("arith.scaling_extf", lanewise=True)
def _scaling_extf(machine: Machine, op: Operation, value: Array, scale: Array) -> Array:
    dtype = dtype_of(op.results[0].type)
    product = value.data.astype(np.float64) * _scale(scale.data, dtype).astype(np.float64)
    return computed(rounded(product, dtype), (value, scale))


@direct("arith.scaling_truncf", lanewise=True)
def _scaling_truncf(machine: Machine, op: Operation, value: Array, scale: Array) -> Array:
    return computed(rounded(_unscaled(value.data, scale.data), dtype_of(op.results[0].type)), (value, scale))


@direct("iree_lite.rounded", lanewise=True)
def _rounded(machine: Machine, op: Operation, *operands: Array) -> Array:
    import ml_dtypes  # It is slow to import, and packing f32 weights does not need it.

    name, mode = held(op, "op_name").data, held(op, "roundingmode").value.data
    function, dtype = _EXACT[name], dtype_of(op.results[0].type)
    info, values = ml_dtypes.finfo(dtype), [operand.data for operand in operands]
    if name == "arith.scaling_truncf":
        values = [_unscaled(*values)]

    def one(*numbers: float) -> float:
        nearest = function(*map(np.float64, numbers))
        if not all(map(math.isfinite, numbers)) or (name == "arith.divf" and not numbers[1]):
            return nearest
        if exact := function(*map(Fraction, numbers)):
            return _to_format(exact, mode, info)
        if mode == _DOWNWARD and name in ("arith.addf", "arith.subf", "math.fma"):
            # Terms that cancel give -0, as the sum of their opposites gives +0.
            return -function(*(x if name == "math.fma" and n == 0 else -x for n, x in enumerate(numbers)))
        return nearest

    wide = np.vectorize(one, otypes=[np.float64])(*(value.astype(np.float64) for value in values))
    return computed(rounded(wide, dtype), operands)
