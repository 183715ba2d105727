"""The complex dialect, and the views of complex numbers as pairs of floats."""

import operator
from typing import Any

import numpy as np
from xdsl.ir import Operation

from iree_lite.interpreter.attributes import constant, held
from iree_lite.interpreter.machine import Machine, Step, direct, staged
from iree_lite.interpreter.numbers import Function
from iree_lite.interpreter.values import Array, MemRef, computed, dtype_of


def _create(re: Any, im: Any) -> Any:
    """`re + 1j * im` would turn an infinity into a NaN, and lose the sign of a zero."""
    pairs = np.stack(np.broadcast_arrays(re, im), axis=-1)
    return np.ascontiguousarray(pairs).view(np.result_type(pairs, np.complex64))[..., 0]


def _multiply(z: Any, w: Any) -> Any:
    """NumPy's own product may fuse its multiplies and adds."""
    return _create(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


def _log1p(z: Any) -> Any:
    """NumPy's own rounds 1 + z first."""
    near_zero = np.log1p(z.real * (2 + z.real) + z.imag**2) / 2
    plain = np.log(_create(z.real + 1, z.imag))
    return _create(np.where(abs(z) < 0.5, near_zero, plain.real), plain.imag)


# Computed in the operands' own type.
_PLAIN: dict[str, Function] = {
    "complex.create": _create,
    "complex.re": np.real,
    "complex.im": np.imag,
    "complex.eq": operator.eq,
    "complex.neq": operator.ne,
    "complex.neg": operator.neg,
    "complex.conj": np.conj,
    "complex.add": operator.add,
    "complex.sub": operator.sub,
    "complex.mul": _multiply,
}

# Computed in the widest type that NumPy has, then rounded.
_WIDE: dict[str, Function] = {
    "complex.div": operator.truediv,
    "complex.pow": np.power,
    "complex.powi": np.power,
    "complex.log1p": _log1p,
    "complex.rsqrt": lambda z: 1 / np.sqrt(z),
    "complex.atan2": lambda y, x: -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y)),
    **{f"complex.{name}": getattr(np, name) for name in ("abs", "angle", "sign", "sqrt", "exp", "expm1")},
    **{f"complex.{name}": getattr(np, name) for name in ("log", "sin", "cos", "tan", "tanh")},
}

ROUNDING = {"complex.add", "complex.sub", "complex.mul", *_WIDE}
"""The ops whose results a compiler may round otherwise than the interpreter does."""


@staged(*_PLAIN, *_WIDE, "complex.bitcast", lanewise=True)
def _table(machine: Machine, op: Operation) -> Step:
    dtype = dtype_of(op.results[0].type)

    def function(*values: Any) -> Any:
        if op.name in _PLAIN:
            return _PLAIN[op.name](*values)
        if op.name in _WIDE:
            return _WIDE[op.name](*(value.astype(np.clongdouble) for value in values)).astype(dtype)
        return values[0].view(dtype)

    return lambda *operands: computed(function(*(operand.data for operand in operands)), operands)


@staged("complex.constant", lanewise=True)
def _constant(machine: Machine, op: Operation) -> Step:
    dtype_of(op.results[0].type)  # Refuses parts that are not f32 or f64.
    value = Array(_create(*map(constant, held(op, "value"))))
    return lambda: value


@direct("iree_lite.view_as_real")
def _view_as_real(machine: Machine, op: Operation, whole: Array) -> Array:
    if isinstance(whole, MemRef):
        dtype, strides = dtype_of(op.results[0].type), [*(2 * stride for stride in whole.strides), 1]
        return MemRef(whole.storage, dtype, [*whole.data.shape, 2], strides, 2 * whole.offset, whole.base)
    poison = None if whole.poison is None else np.stack([whole.poison] * 2, axis=-1)
    return Array(np.stack([whole.data.real, whole.data.imag], axis=-1), poison)


@direct("iree_lite.view_as_complex")
def _view_as_complex(machine: Machine, op: Operation, pairs: Array) -> Array:
    if isinstance(pairs, MemRef):
        dtype, strides = dtype_of(op.results[0].type), [stride // 2 for stride in pairs.strides[:-1]]
        return MemRef(pairs.storage, dtype, pairs.data.shape[:-1], strides, pairs.offset // 2, pairs.base)
    poison = None if pairs.poison is None else pairs.poison.max(axis=-1)
    return Array(_create(pairs.data[..., 0], pairs.data[..., 1]), poison)
