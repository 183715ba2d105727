"""Convert a few bits of a word to a float without shifting them down.

    sitofp((word >> 4 & 15) - 8)   =>   bitcast(word & 0xF0 ^ bits(2^19)) - (2^19 + 8)

The field becomes part of the fraction of a float whose exponent gives it a unit of 1. Every step is exact.
That takes three instructions for any port, or two with AVX-512, in place of four for the busiest ones.
"""

from dataclasses import dataclass, replace

from xdsl.dialects.builtin import f32, i32

from iree_lite.analysis.values import bits_of
from iree_lite.dialects.upstream import arith
from iree_lite.passes.graph.scalar_terms import Apply, Constant, Element, Term

_FRACTION_BITS, _BIAS = 23, 127
_HALF_WORD = 16
"""A field in the upper half is shifted into the lower one, all of which lies within the fraction."""
_MAX_FIELD_BITS = 4
_MAX_ZERO_BITS = 8
"""A zero point of more bits might not add exactly to the float's leading 1."""
_TO_FLOAT = (arith.SIToFPOp, arith.UIToFPOp)


@dataclass(frozen=True)
class Field:
    """An integer that is some bits of a word. The spare bits of its type are zeros, or copies of its sign."""

    word: Element
    low: int
    width: int
    is_signed: bool = False


def _read_as(term: Term, is_signed: bool) -> Field | None:
    """The field that an integer is to an op which takes it as signed or as unsigned."""
    field = _field(term)
    if field is None or field.width == bits_of(term.type):
        return field and replace(field, is_signed=is_signed)
    return None if field.is_signed and not is_signed else field


def _field(term: Term) -> Field | None:
    if isinstance(term, Element):
        return Field(term, 0, 32) if term.type == i32 else None
    if not isinstance(term, Apply):
        return None
    source, last = term.operands[0], term.operands[-1]
    number = int(last.value) if isinstance(last, Constant) and isinstance(last.value, int) else -1
    if term.cls in (arith.ExtUIOp, arith.ExtSIOp):
        return _read_as(source, term.cls is arith.ExtSIOp)
    if term.cls is arith.TruncIOp and (field := _field(source)):
        return replace(field, width=min(field.width, bits_of(term.type)))
    if term.cls in (arith.ShRUIOp, arith.ShRSIOp) and (field := _read_as(source, term.cls is arith.ShRSIOp)):
        if 0 <= number < field.width:
            return replace(field, low=field.low + number, width=field.width - number)
    elif term.cls is arith.AndIOp and number > 0 and number & (number + 1) == 0 and (field := _field(source)):
        return Field(field.word, field.low, number.bit_length()) if number < 1 << field.width else None
    return None


def _small_bits(term: Term, is_signed: bool) -> int:
    """At most how many bits an integer has, besides its sign."""
    if isinstance(term, Constant):
        return int(term.value).bit_length() if is_signed or term.value >= 0 else bits_of(term.type)
    if isinstance(term, Apply) and (term.cls is arith.ExtUIOp or (is_signed and term.cls is arith.ExtSIOp)):
        return _small_bits(term.operands[0], term.cls is arith.ExtSIOp)
    return bits_of(term.type) - is_signed


def _is_small_whole_number(term: Term) -> bool:
    if isinstance(term, Constant):
        return float(term.value).is_integer() and abs(term.value) < 1 << _MAX_ZERO_BITS
    if not isinstance(term, Apply) or term.cls not in _TO_FLOAT:
        return False
    return _small_bits(term.operands[0], term.cls is arith.SIToFPOp) <= _MAX_ZERO_BITS


def _less_zero_point(term: Term) -> tuple[Field, Term] | None:
    """For an f32 that is a field less a small whole number: the field, and that number as an f32."""
    if not isinstance(term, Apply) or term.type != f32:
        return None
    if term.cls is arith.SubfOp and _is_small_whole_number(term.operands[1]):
        found = _less_zero_point(term.operands[0])
        return (found[0], term.operands[1]) if found and found[1] == Constant(0.0, f32) else None
    if term.cls not in _TO_FLOAT:
        return None
    [number], is_signed = term.operands, term.cls is arith.SIToFPOp
    if field := _read_as(number, is_signed):
        return field, Constant(0.0, f32)
    while is_signed and isinstance(number, Apply) and number.cls is arith.ExtSIOp:
        [number] = number.operands
    if not (is_signed and isinstance(number, Apply) and number.cls is arith.SubiOp):
        return None
    field, zero = _read_as(number.operands[0], True), number.operands[1]
    bits = _small_bits(zero, True)
    if field is None or bits > _MAX_ZERO_BITS or max(bits, field.width) + 2 > bits_of(number.type):
        return None  # The difference might wrap.
    is_known = isinstance(zero, Constant)
    return field, Constant(float(zero.value), f32) if is_known else Apply(arith.SIToFPOp, [zero], f32)


def _converted(field: Field, zero: Term) -> Term:
    word: Term = field.word
    low = field.low % _HALF_WORD
    if field.low >= _HALF_WORD:
        word = Apply(arith.ShRUIOp, [word, Constant(_HALF_WORD, i32)], i32)
    exponent = _FRACTION_BITS - low
    sign = 1 << field.width - 1 if field.is_signed else 0  # Flipping it adds this much.
    bits = Apply(arith.AndIOp, [word, Constant((1 << field.width) - 1 << low, i32)], i32)
    bits = Apply(arith.XOrIOp, [bits, Constant(_BIAS + exponent << _FRACTION_BITS | sign << low, i32)], i32)
    excess = float((1 << exponent) + sign)
    if isinstance(zero, Constant):
        offset: Term = Constant(excess + zero.value, f32)
    else:
        offset = Apply(arith.AddfOp, [zero, Constant(excess, f32)], f32)
    return Apply(arith.SubfOp, [Apply(arith.BitcastOp, [bits], f32), offset], f32)


def with_fields_in_place(term: Term) -> Term:
    """The term, with each conversion of a field of an i32 rewritten as above."""
    found = _less_zero_point(term)
    if found and found[0].width <= _MAX_FIELD_BITS:
        return _converted(*found)
    if isinstance(term, Apply):
        return replace(term, operands=[*map(with_fields_in_place, term.operands)])
    return term
