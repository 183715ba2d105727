"""Conversions between f32 and each narrower float format, as integer arithmetic that works on vectors.

The formats differ only in their row of the element table. A *magnitude* is the bits without the sign.
"""

from xdsl.dialects.builtin import IntegerType, f16, f32, i16, i32
from xdsl.ir import Attribute

from iree_lite.dialects.upstream import arith
from iree_lite.rewrite.terms import Term
from iree_lite.target.elements import FloatFormat, bits_of, element

_F32_FRACTION_BITS, _F32_BIAS = 23, 127
_F32_INFINITY, _F32_NAN = 0x7F800000, 0x7FC00000
_F32_QUIET_BIT = _F32_NAN - _F32_INFINITY
_F16_SIGN, _F16_TOP_EXPONENT_BIT = -0x8000, 0x4000


def _format_of(type: Attribute) -> FloatFormat:
    format = element(type).format
    assert format is not None
    return format


def _f32_power_of_two(exponent: int) -> int:
    return (exponent + _F32_BIAS) << _F32_FRACTION_BITS


def _all_ones(format: FloatFormat) -> int:
    return 2 ** (format.exponent_bits + format.fraction_bits) - 1


def _overflow_magnitude(format: FloatFormat) -> int:
    """What a number that is too large becomes. It follows the finite ones, or is the last of them."""
    if format.nan == "ieee":
        return (2**format.exponent_bits - 1) << format.fraction_bits
    return _all_ones(format) + 1 if format.nan == "negative_zero" else _all_ones(format)


def _by_way_of_f16(x: Term, format: FloatFormat) -> Term:
    """An 8-bit float whose exponent is an f16's, or shorter. The instruction sees to its subnormals."""
    half, bits = _format_of(f16), x.bits().to(arith.ExtSIOp, i16)
    shift = half.fraction_bits - format.fraction_bits
    if format.nan == "ieee":
        return (bits << shift).as_float(f16).to(arith.ExtFOp, f32)
    moved = (bits << shift) & (_F16_SIGN | _all_ones(format) << shift)
    if format.nan == "all_ones":  # Only a NaN carries into the exponent's top bit.
        moved = moved | (moved + (1 << shift)) & _F16_TOP_EXPONENT_BIT
    else:
        moved = moved.unless(moved.test("eq", _F16_SIGN), -1)
    return moved.as_float(f16).to(arith.ExtFOp, f32) * 2.0 ** (half.bias - format.bias)


def decode(x: Term) -> Term:
    """A narrow float as the f32 of the same value."""
    format, width = _format_of(x.element), bits_of(x.element)
    bits, shift = x.bits().to(arith.ExtUIOp, i32), _F32_FRACTION_BITS - format.fraction_bits
    overflow = _overflow_magnitude(format)
    if format.is_scale:
        # The least value, 2^-127, is a subnormal f32.
        wide = (bits << shift).unless(bits.test("eq", 0), _f32_power_of_two(-126) // 2)
        return wide.unless(bits.test("eq", overflow), _F32_NAN).as_float(f32)
    if format.bias == _F32_BIAS:
        return (bits << shift).as_float(f32)
    if width == 8 and x.target.converts_f16 and format.exponent_bits == (5 if format.nan == "ieee" else 4):
        return _by_way_of_f16(x, format)

    magnitude = bits & _all_ones(format)
    wide = (magnitude << shift) + _f32_power_of_two(-format.bias)
    if format.nan == "ieee":
        wide = wide.unless(magnitude.test("sge", overflow), wide | _F32_INFINITY)
    subnormal = magnitude.to(arith.SIToFPOp, f32) * 2.0 ** (1 - format.bias - format.fraction_bits)
    wide = wide.unless(magnitude.test("slt", 2**format.fraction_bits), subnormal.bits())
    if format.nan in ("all_ones", "negative_zero"):
        is_nan = (magnitude if format.nan == "all_ones" else bits).test("eq", overflow)
        wide = wide.unless(is_nan, _F32_NAN)
    return (wide | (bits ^ magnitude) << (32 - width)).as_float(f32)


def encode(x: Term, type: Attribute, exact: bool) -> Term:
    """An f32 as the nearest value of a narrow float type. `exact` promises that it needs no rounding."""
    format = _format_of(type)
    if format.is_scale:
        bits = _nearest_exponent(x, format)
    elif format.bias == _F32_BIAS:
        bits = _upper_bits(x, format, exact)
    else:
        bits = _rebiased(x, format)
    return _as_type(bits, type)


def with_tame_nans(x: Term, type: Attribute) -> Term:
    """An f32 whose NaNs are quiet, and have none of the bits that rounding to bf16 drops."""
    bits, shift = x.bits(), _F32_FRACTION_BITS - _format_of(type).fraction_bits
    return bits.unless(x.test("uno", x), (bits | _F32_QUIET_BIT) & -1 << shift).as_float(f32)


def encode_tame(x: Term, type: Attribute) -> Term:
    """`encode` for a result of `with_tame_nans`."""
    shift = _F32_FRACTION_BITS - _format_of(type).fraction_bits
    return _as_type(_before_shift(x.bits(), shift) >> shift, type)


def _as_type(bits: Term, type: Attribute) -> Term:
    return bits.to(arith.TruncIOp, IntegerType(bits_of(type))).as_float(type)


def _before_shift(bits: Term, count: int) -> Term:
    """`bits`, adjusted so that a shift right by `count` rounds to nearest even."""
    half = 2 ** (count - 1)
    if bits.target.has_mask_registers:  # A test and a masked add. A tie that is even already stays.
        return bits.unless((bits & 2 * half + half - 1).test("ne", 0), bits + half)
    return bits + (half - 1) + (bits >> count & 1)


def _upper_bits(x: Term, format: FloatFormat, exact: bool) -> Term:
    """With the exponents of f32, as bf16 has, subnormals and overflow need no care."""
    bits, shift = x.bits(), _F32_FRACTION_BITS - format.fraction_bits
    if not exact:
        bits = _before_shift(bits, shift).unless(x.test("uno", x), bits | _F32_QUIET_BIT)
    return bits >> shift


def _nearest_exponent(x: Term, format: FloatFormat) -> Term:
    """A tie goes up. Zero and negative numbers have no nearest power of two, and give a NaN."""
    bits, half = x.bits(), 2 ** (_F32_FRACTION_BITS - 1)
    exponent = (bits + half) >> _F32_FRACTION_BITS
    exponent = exponent.unless(x.test("olt", 1.5 * 2.0**-format.bias), 0)
    return exponent.unless(x.test("ule", 0), _overflow_magnitude(format))


def _rebiased(x: Term, format: FloatFormat) -> Term:
    bits, shift = x.bits(), _F32_FRACTION_BITS - format.fraction_bits
    wide_magnitude, overflow = bits & 0x7FFFFFFF, _overflow_magnitude(format)
    sign_bit = _all_ones(format) + 1
    normal = _before_shift(wide_magnitude - _f32_power_of_two(-format.bias), shift) >> shift
    normal = normal.apply(arith.MinSIOp, overflow)

    # Beside this power of two, the last place of an f32 is that of a subnormal, so an addition rounds.
    anchor = 1 - format.bias + shift
    subnormal = (abs(x) + 2.0**anchor).bits() - _f32_power_of_two(anchor)
    magnitude = normal.unless(wide_magnitude.test("slt", _f32_power_of_two(1 - format.bias)), subnormal)

    # A NaN has overflowed by now, which is right unless the format has infinities, or no NaN.
    if format.nan == "ieee":
        magnitude = magnitude.unless(x.test("uno", x), overflow | 2 ** (format.fraction_bits - 1))
    signed = magnitude | (bits ^ wide_magnitude) >> (32 - sign_bit.bit_length())
    if format.nan == "negative_zero":
        return signed.unless(magnitude.test("eq", 0), 0)
    return signed.unless(x.test("uno", x), sign_bit) if format.nan == "none" else signed
