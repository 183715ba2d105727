"""What arith ops make of constants, bit for bit. None means undefined, or better left to run time."""

import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from math import copysign, fmod, frexp, inf, isfinite, isnan
from typing import Any

from xdsl.dialects.builtin import AnyFloat, bf16, f16, f32, f64
from xdsl.ir import Attribute, Operation

from iree_lite.analysis.index import wrapped
from iree_lite.analysis.values import bits_of, element_of, is_integer
from iree_lite.dialects.upstream import arith
from iree_lite.support.constants import float_bits, float_from_bits

Number = int | float
_Table = dict[str, Callable[..., Any]]

# Significant bits, and the power of two at which a value overflows.
_FORMATS: dict[Attribute, tuple[int, int]] = {f16: (11, 16), bf16: (8, 128), f32: (24, 128), f64: (53, 1024)}


def _rounded(value: Number, type: Attribute) -> float:
    """To nearest even. A double has enough spare bits that a sum, product or quotient may pass through it."""
    if not isfinite(value) or value == 0:
        return float(value)
    precision, limit = _FORMATS[type]
    unit = Fraction(2) ** (max(frexp(value)[1], 3 - limit) - precision)
    size = round(abs(Fraction(value)) / unit) * unit
    return copysign(float(size) if size < 2**limit else inf, value)


def _truncated(a: int, b: int) -> int:
    return int(Fraction(a, b))


def _with_signed_zeros(pick: Callable[..., float]) -> Callable[[float, float], float]:
    return lambda *values: pick(values, key=lambda value: (value, copysign(1, value)))


_SIGNED: _Table = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "minsi": min,
    "maxsi": max,
    "divsi": _truncated,
    "remsi": lambda a, b: a - b * _truncated(a, b),
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b),
    "shli": operator.lshift,
    "shrsi": operator.rshift,
    **dict.fromkeys(("extsi", "trunci", "index_cast", "sitofp"), int),
}
_UNSIGNED: _Table = {
    "minui": min,
    "maxui": max,
    "divui": operator.floordiv,
    "remui": operator.mod,
    "ceildivui": _SIGNED["ceildivsi"],
    "shrui": operator.rshift,
    **dict.fromkeys(("extui", "index_castui", "uitofp"), int),
}
_FLOAT: _Table = {
    "addf": operator.add,
    "subf": operator.sub,
    "mulf": operator.mul,
    "divf": lambda a, b: a / b if b else a * copysign(inf, b),
    "remf": lambda a, b: fmod(a, b) if b and isfinite(a) else None,
    "negf": operator.neg,
    **dict.fromkeys(("maximumf", "maxnumf"), _with_signed_zeros(max)),
    **dict.fromkeys(("minimumf", "minnumf"), _with_signed_zeros(min)),
    **dict.fromkeys(("extf", "truncf"), float),
    **dict.fromkeys(("fptosi", "fptoui"), lambda a: int(a) if isfinite(a) else None),
}
_MEANINGS = _SIGNED | _UNSIGNED | _FLOAT
_RELATIONS: _Table = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def _compared(op: arith.CmpiOp | arith.CmpfOp, a: Number, b: Number) -> bool:
    predicate = op.predicate_name
    if isinstance(op, arith.CmpiOp):
        modulus = 2 ** bits_of(op.lhs.type)
        return _RELATIONS[predicate[-2:]](*((a % modulus, b % modulus) if predicate[0] == "u" else (a, b)))
    if isnan(a) or isnan(b):
        return predicate[0] == "u" or predicate == "true"
    return _RELATIONS[predicate[1:]](a, b) if predicate[1:] in _RELATIONS else predicate in ("ord", "true")


def _bitcast(value: Any, source: Attribute, target: Attribute) -> Number:
    bits = float_bits(value, source) if isinstance(source, AnyFloat) else value % 2 ** bits_of(source)
    return float_from_bits(bits, target).value.data if isinstance(target, AnyFloat) else bits


def _exact(op: Operation, operands: Sequence[Number], source: Attribute, target: Attribute) -> Number | None:
    name, bits = op.name.removeprefix("arith."), bits_of(source)
    if isinstance(op, arith.CmpiOp | arith.CmpfOp):
        return int(_compared(op, *operands))
    if isinstance(op, arith.BitcastOp):
        return _bitcast(operands[0], source, target)
    if name not in _MEANINGS or any(map(isnan, operands)):
        return None
    if name in _UNSIGNED:
        operands = [operand % 2**bits for operand in operands]
    is_division = name not in _FLOAT and ("div" in name or "rem" in name)
    if (is_division and operands[1] == 0) or (name.startswith("sh") and not 0 <= operands[1] < bits):
        return None
    result = _MEANINGS[name](*operands)
    if result is not None and (is_division or name.startswith("fpto")):
        least = 0 if name.endswith("ui") else -(2 ** (bits_of(target) - 1))
        return result if 0 <= result - least < 2 ** bits_of(target) else None
    return result


def evaluate(op: Operation, operands: Sequence[Number]) -> Number | None:
    """One element of an op's result. Integers are signed. A NaN is never made: its bits are the machine's."""
    source, target = element_of(op.operands[0].type), element_of(op.results[0].type)
    if not all(is_integer(type) or type in _FORMATS for type in (source, target)):
        return None
    result = _exact(op, operands, source, target)
    if result is None or isnan(result):
        return None
    return wrapped(int(result), bits_of(target)) if is_integer(target) else _rounded(result, target)
