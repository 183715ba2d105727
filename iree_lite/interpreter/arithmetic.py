"""arith and math: tables of NumPy functions, which serve scalars, vectors and tensors alike."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Attribute, Operation

from iree_lite.dialects.upstream.common import is_sign_cast
from iree_lite.interpreter.attributes import constant, held, shape_of
from iree_lite.interpreter.bits import bits_in, with_bits
from iree_lite.interpreter.machine import Machine, Step, direct, staged
from iree_lite.interpreter.numbers import Function, rounded, signed, unsigned, width_of, wrapper
from iree_lite.interpreter.values import (
    POISON_TYPE,
    Array,
    Unsupported,
    computed,
    dtype_of,
    selected,
    undefined,
)
from iree_lite.target.elements import is_small_float


def _extremum(pick: Function, of_equals: Function) -> Function:
    """A float maximum or minimum that ranks -0 below +0, by combining the bits of equal operands."""

    def function(a: Any, b: Any) -> Any:
        bits = f"u{a.dtype.itemsize}"
        return np.where(a == b, of_equals(a.view(bits), b.view(bits)).view(a.dtype), pick(a, b))

    return function


def _each(function: Function, type: type = float) -> Function:
    return np.vectorize(function, otypes=[type])


def _truncated_quotient(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


_maximum, _minimum = _extremum(np.maximum, operator.and_), _extremum(np.minimum, operator.or_)

# Computed in the operands' own type.
_FLOAT: dict[str, Function] = {
    "arith.addf": operator.add,
    "arith.subf": operator.sub,
    "arith.mulf": operator.mul,
    "arith.divf": operator.truediv,
    "arith.negf": operator.neg,
    "arith.remf": np.fmod,
    "arith.maximumf": _maximum,
    "arith.minimumf": _minimum,
    **dict.fromkeys(("arith.maxnumf", "arith.maximumnumf"), _extremum(np.fmax, operator.and_)),
    **dict.fromkeys(("arith.minnumf", "arith.minimumnumf"), _extremum(np.fmin, operator.or_)),
    "math.absf": np.abs,
    "math.clampf": lambda x, low, high: _maximum(_minimum(x, high), low),
    "math.roundeven": np.rint,
    **{f"math.{name}": getattr(np, name) for name in ("ceil", "floor", "trunc", "copysign")},
    **{f"math.{name}": getattr(np, name) for name in ("isnan", "isinf", "isfinite")},
}

# Computed in f64, then rounded.
_REAL: dict[str, Function] = {
    "math.erf": _each(math.erf),
    "math.erfc": _each(math.erfc),
    "math.fpowi": np.power,
    "math.powf": np.power,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "math.round": lambda x: np.copysign(np.trunc(x) + np.trunc(2 * np.modf(x)[0]), x),
    **dict.fromkeys(("math.fma", "vector.fma"), lambda a, b, c: a.astype(np.longdouble) * b + c),
    **{f"math.{name}": getattr(np, name) for name in ("exp", "exp2", "expm1", "sqrt", "cbrt", "atan2")},
    **{f"math.{name}": getattr(np, name) for name in ("log", "log2", "log10", "log1p")},
    **{
        f"math.{arc}{name}{h}": getattr(np, f"{arc}{name}{h}")
        for name in ("sin", "cos", "tan")
        for arc in ("", "a")
        for h in ("", "h")
    },
}

# Computed on operands extended to 64 bits with their sign, then wrapped.
_SIGNED: dict[str, Function] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.divsi": _truncated_quotient,
    "arith.floordivsi": operator.floordiv,
    "arith.ceildivsi": lambda a, b: a // b + (a % b != 0),
    "arith.remsi": np.fmod,
    "arith.shrsi": operator.rshift,
    "math.absi": np.abs,
    "math.ipowi": lambda a, n: np.where(n < 0, (abs(a) == 1) * a ** (n & 1), a ** np.maximum(n, 0)),
    **dict.fromkeys(("arith.extsi", "arith.trunci", "arith.index_cast"), operator.pos),
}

# Likewise, extended with zeros.
_UNSIGNED: dict[str, Function] = {
    "arith.maxui": np.maximum,
    "arith.minui": np.minimum,
    "arith.divui": operator.floordiv,
    "arith.ceildivui": lambda a, b: a // b + (a % b != 0),
    "arith.remui": operator.mod,
    "arith.shli": operator.lshift,
    "arith.shrui": operator.rshift,
    "math.ctpop": np.bitwise_count,
    **dict.fromkeys(("arith.extui", "arith.index_castui"), operator.pos),
}

_SIGNED_DIVISIONS = ("arith.divsi", "arith.floordivsi", "arith.ceildivsi")
_DIVISIONS = (*_SIGNED_DIVISIONS, "arith.remsi", "arith.divui", "arith.ceildivui", "arith.remui")
_SHIFTS = ("arith.shli", "arith.shrsi", "arith.shrui")
_DOTS = ("iree_lite.dot", "iree_lite.pair_dot")

ROUNDING = {"arith.addf", "arith.subf", "arith.mulf", "arith.divf", *_DOTS, *_REAL} - {"math.round"}
"""The ops whose results a compiler may round otherwise than the interpreter does."""


def _function_of(name: str, operand: Attribute, result: Attribute) -> Function:
    """The NumPy function of an elementwise op, given the types of its first operand and its result."""
    if name in _FLOAT and is_small_float(result):
        plain, small = _FLOAT[name], dtype_of(result)
        return lambda *values: rounded(plain(*[value.astype(np.float32) for value in values]), small)
    if name in _FLOAT:
        return _FLOAT[name]
    if name in _REAL:
        real, dtype = _REAL[name], dtype_of(result)
        return lambda *values: rounded(real(*[value.astype(np.float64) for value in values]), dtype)
    wrap, width = wrapper(result), width_of(operand)
    is_native = width in (8, 16, 32, 64)  # NumPy's own types wrap in the same way, and take less time.
    if name in _UNSIGNED:
        natural = _UNSIGNED[name]
        if is_native:
            return lambda *values: wrap(natural(*[value.astype(f"u{width // 8}") for value in values]))
        return lambda *values: wrap(natural(*[unsigned(value, width) for value in values]))
    integral = _SIGNED[name]
    if is_native and width == width_of(result):
        return integral
    if integral is operator.pos and width > 1:
        return wrap
    return lambda *values: wrap(integral(*map(signed, values)))


def _elementwise(function: Function) -> Step:
    return lambda *operands: computed(function(*[operand.data for operand in operands]), operands)


@staged(*_FLOAT, *_REAL, *_SIGNED, *_UNSIGNED, lanewise=True)
def _table(machine: Machine, op: Operation) -> Step:
    step = _elementwise(_function_of(op.name, op.operands[0].type, op.results[0].type))
    width = width_of(op.operands[0].type)

    def division(dividend: Array, divisor: Array) -> Array:
        machine.forbid(machine.defined(divisor) == 0, "integer division by zero")
        if op.name in _SIGNED_DIVISIONS:
            overflows = (signed(dividend.data) == -(2 ** (width - 1))) & (signed(divisor.data) == -1)
            machine.forbid(overflows, "the quotient overflows")
        return step(dividend, divisor)

    def shift(value: Array, amount: Array) -> Array:
        return _poisoned(machine, op, step(value, amount), unsigned(amount.data, width) >= width)

    return division if op.name in _DIVISIONS else shift if op.name in _SHIFTS else step


def _poisoned(machine: Machine, op: Operation, value: Array, where: Any) -> Array:
    if not np.count_nonzero(where):
        return value
    return computed(value.data, (value, Array(None, where * POISON_TYPE.type(machine.origin(op)))))


@staged("arith.extf", "arith.truncf", "arith.convertf", "arith.sitofp", "arith.uitofp", lanewise=True)
def _to_float(machine: Machine, op: Operation) -> Step:
    dtype, width = dtype_of(op.results[0].type), width_of(op.operands[0].type)
    read = {"arith.sitofp": signed, "arith.uitofp": partial(unsigned, width=width)}.get(op.name, np.asarray)
    return _elementwise(lambda value: rounded(read(value), dtype))


@direct("arith.fptosi", "arith.fptoui", lanewise=True)
def _to_integer(machine: Machine, op: Operation, value: Array) -> Array:
    type, whole = op.results[0].type, np.trunc(value.data.astype(np.float64))
    # Importers rely on a narrow result being the low bits of an i32, where MLIR would call it poison.
    is_narrow = width_of(type) < 32
    span = 2.0 ** max(width_of(type), 32)
    low, wide = (-span / 2, np.int64) if op.name == "arith.fptosi" or is_narrow else (0, np.uint64)
    result = computed(wrapper(type)(whole.astype(wide)), (value,))
    return _poisoned(machine, op, result, ~((low <= whole) & (whole < low + span)))


@staged("arith.bitcast", "tensor.bitcast", lanewise=True)
def _bitcast(machine: Machine, op: Operation) -> Step:
    source, target = op.operands[0].type, op.results[0].type
    return _elementwise(lambda value: with_bits(bits_in(value, source), target))


@staged("builtin.unrealized_conversion_cast", lanewise=True)
def _sign_cast(machine: Machine, op: Operation) -> Step:
    if not is_sign_cast(op):
        raise Unsupported("only a cast between signless, signed and unsigned integers has a meaning")
    return _bitcast(machine, op)


@staged("math.ctlz", "math.cttz", lanewise=True)
def _count_zeros(machine: Machine, op: Operation) -> Step:
    width, wrap = width_of(op.results[0].type), wrapper(op.results[0].type)

    def count(value: int) -> int:
        digits = f"{value:0{width}b}"
        return width - len(digits.lstrip("0") if op.name == "math.ctlz" else digits.rstrip("0"))

    return _elementwise(lambda value: wrap(_each(count, int)(unsigned(value, width))))


_EXTENDED: dict[str, Function] = {
    "arith.addui_extended": operator.add,
    "arith.subui_extended": operator.sub,
    **dict.fromkeys(("arith.mului_extended", "arith.mulsi_extended"), operator.mul),
}


@direct(*_EXTENDED, lanewise=True)
def _extended(machine: Machine, op: Operation, *operands: Array) -> list[Array]:
    width = width_of(op.results[0].type)
    a, b = (signed(x.data) if "si" in op.name else unsigned(x.data, width) for x in operands)
    combine = _EXTENDED[op.name]

    def half(shift: int) -> Any:
        return _each(lambda a, b: (combine(int(a), int(b)) >> shift) % 2**64, np.uint64)(a, b)

    return [
        computed(wrapper(type)(half(shift)), operands) for type, shift in zip(op.result_types, (0, width))
    ]


_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)
_CMPI = (operator.eq, operator.ne, *_ORDERS, *_ORDERS)
_ORDERED: tuple[Callable[[Any, Any], Any], ...] = (
    lambda a, b: (a < b) & False,
    operator.eq,
    operator.gt,
    operator.ge,
    operator.lt,
    operator.le,
    lambda a, b: (a < b) | (a > b),
    lambda a, b: (a == a) & (b == b),
)


@staged("arith.cmpi", lanewise=True)
def _cmpi(machine: Machine, op: Operation) -> Step:
    predicate, width = held(op, "predicate").value.data, width_of(op.operands[0].type)
    compare = _CMPI[predicate]
    if predicate < 6 and width > 1:
        return _elementwise(compare)
    read = signed if predicate < 6 else partial(unsigned, width=width)
    return _elementwise(lambda a, b: compare(read(a), read(b)))


@staged("arith.cmpf", lanewise=True)
def _cmpf(machine: Machine, op: Operation) -> Step:
    predicate = held(op, "predicate").value.data
    if predicate < 8:
        return _elementwise(_ORDERED[predicate])
    # ueq, ugt, uge, ult, ule, une, uno and true deny one, ole, olt, oge, ogt, oeq, ord and false.
    opposite = _ORDERED[(6, 5, 4, 3, 2, 1, 7, 0)[predicate - 8]]
    return _elementwise(lambda a, b: ~opposite(a, b))


@direct("arith.select", lanewise=True)
def _select(machine: Machine, op: Operation, condition: Array, if_true: Array, if_false: Array) -> Array:
    if condition.data.ndim == 0 and condition.poison is None:
        return if_true if condition.data else if_false
    return selected(condition, if_true, if_false)


@staged("arith.constant", lanewise=True)
def _constant(machine: Machine, op: Operation) -> Step:
    value = Array(constant(held(op, "value")))
    return lambda: value


@direct("ub.poison", lanewise=True)
def _poison(machine: Machine, op: Operation) -> Array:
    return undefined(shape_of(op.results[0].type), dtype_of(op.results[0].type), machine.origin(op))


_IN_ORDER = {"arith.addf": np.add, "arith.mulf": np.multiply}
FOLDABLE = {
    *_IN_ORDER,
    *(f"arith.{name}i" for name in ("add", "mul", "and", "or", "xor")),
    *(f"arith.{which}{kind}" for which in ("max", "min") for kind in ("imumf", "numf", "si", "ui")),
}


def folded(name: str, type: Attribute, stack: Array) -> Array:
    """What combining the entries along the first axis one after another gives, for a `FOLDABLE` op."""
    data = stack.data
    if name in _IN_ORDER:
        data = _IN_ORDER[name].accumulate(data, axis=0, dtype=data.dtype)[-1:]
    combine = _function_of(name, type, type)
    while half := len(data) // 2:  # For the other ops, the order makes no difference.
        data = np.concatenate([combine(data[:half], data[half : 2 * half]), data[2 * half :]])
    return Array(data[0], None if stack.poison is None else stack.poison.max(axis=0))
