"""sin, cos and tan of any magnitude, and their inverses."""

from math import inf, pi

from xdsl.dialects.builtin import IntegerType, f32, f64

from iree_lite.dialects.upstream import arith, math
from iree_lite.passes.llvm.formulas import coefficients
from iree_lite.passes.llvm.formulas.floats import (
    for_type,
    halves,
    layout_of,
    odd_polynomial,
    rarely,
    roundeven,
    with_sign_of,
)
from iree_lite.rewrite.terms import Term, exact_sum

_NEAR = {32: 2.0**15, 64: 2.0**30}
"""Up to here, subtracting a multiple of each of the parts of pi leaves enough digits."""
_NEAR_WITHOUT_FMA = {32: 2.0**11, 64: 2.0**20}
"""Likewise for the short parts, whose multiples must be exact."""
_DIGIT_BITS = 26
"""Those of one of INVERSE_PI_DIGITS. Its product with an f32, or with half of an f64, is exact in f64."""


def _near_turns(x: Term, period: float, shift: float) -> tuple[Term, Term]:
    """`x` as (k - shift) period pi + r, if it is not large. Gives r, and bits whose lowest is that of k."""
    rounder, inverse = layout_of(x).rounder, 1 / (period * pi)
    rounded = (x.fma(inverse, shift) + rounder) if shift else x.fma(inverse, rounder)
    turns = rounded - rounder - shift if shift else rounded - rounder
    for part in for_type(x, coefficients.PI_PARTS if x.has_fma else coefficients.SHORT_PI_PARTS):
        x = turns.fma(-part * period, x)
    return x, rounded.bits()


def _far_turns(x: Term, period: float, shift: float) -> tuple[Term, Term]:
    """The same for any finite `x`: a loop multiplies it by 1 / pi, a digit at a time, exactly.

    Whole turns are cast out of each product before it is added, so a pair of f64 can hold the sum.
    """
    layout, wide = layout_of(x), x.to(arith.ExtFOp, f64)
    rounder = layout_of(wide).rounder
    # No float is nearer to a multiple of pi than 2^-(fraction_bits + 10), and the rest has to be precise.
    places = 2 * layout.fraction_bits + 24 + _DIGIT_BITS
    digits = coefficients.INVERSE_PI_DIGITS[: (layout.bias + 2 + places) // _DIGIT_BITS]

    def add_digit(place: Term, scaled: Term, high: Term, low: Term, whole: Term) -> list[Term]:
        digit = wide.entry(digits, place)
        for piece in [scaled] if x.element == f32 else halves(scaled):
            part = piece * digit
            high, lost = exact_sum(high, part - roundeven(part * 0.5) * 2)
            carry = high + rounder - rounder
            high, low = exact_sum(high - carry, low + lost)
            whole += carry
        scaled *= 2.0**-_DIGIT_BITS
        return [place + 1, scaled.unless(scaled.test("olt", 2.0**-places), 0), high, low, whole]

    first = x.like(x.b.index(0))
    start = [first, wide * (2.0**-_DIGIT_BITS / period), *map(wide.like, (shift, 0, rounder))]
    _, _, high, low, whole = x.repeat(start, add_digit, lambda _, scaled, *rest: scaled.test("ogt", 0))

    pi_high, pi_low, _ = (part * period for part in coefficients.PI_PARTS[64])
    r = high.fma(pi_high, low.fma(pi_high, high * pi_low))
    return r.to(arith.TruncFOp, x.element), whole.bits().to(arith.TruncIOp, IntegerType(layout.bits))


def _turns(x: Term, period: float, shift: float) -> list[Term]:
    """`_near_turns` of an `x` that is not negative, or `_far_turns` in the lanes that need it."""
    near = _near_turns(x, period, shift)
    is_large = x.test("ogt", (_NEAR if x.has_fma else _NEAR_WITHOUT_FMA)[layout_of(x).bits])

    def with_far_lanes() -> list[Term]:
        is_far = is_large & x.test("olt", inf)
        far = _far_turns(x.like(0).unless(is_far, x), period, shift)
        return [old.unless(is_far, new) for old, new in zip(near, far)]

    return rarely(is_large, lambda: near, with_far_lanes)


def _shifted_sine(x: Term, shift: float) -> Term:
    """sin(|x| + shift pi)."""
    r, k = _turns(abs(x), 1, shift)
    sine = odd_polynomial(r, r * r, coefficients.SIN).clamped(-1, 1)
    return (sine.bits() ^ k << layout_of(x).bits - 1).as_float(x.element)


def sin(x: Term) -> Term:
    return with_sign_of(_shifted_sine(x, 0), x)


def cos(x: Term) -> Term:
    return _shifted_sine(x, 0.5)


def tan(x: Term) -> Term:
    r, k = _turns(abs(x), 0.5, 0)
    tangent = odd_polynomial(r, r * r, coefficients.TAN)
    return with_sign_of(tangent.unless((k & 1).test("ne", 0), x.like(-1) / tangent), x)


def _folded_asin(x: Term) -> tuple[Term, Term]:
    """Whether |x| is above 1/2. Then asin(sqrt((1 - |x|) / 2)), which is acos(|x|) / 2, or else asin(|x|)."""
    size = abs(x)
    is_folded, folded_square = size.test("ogt", 0.5), size.fma(-0.5, 0.5)
    square = (x * x).unless(is_folded, folded_square)
    root = size.unless(is_folded, folded_square.apply(math.SqrtOp))
    return is_folded, odd_polynomial(root, square, coefficients.ASIN)


def asin(x: Term) -> Term:
    is_folded, angle = _folded_asin(x)
    return with_sign_of(angle.unless(is_folded, angle.fma(-2, pi / 2)), x)


def acos(x: Term) -> Term:
    is_folded, angle = _folded_asin(x)
    angle = with_sign_of(angle, x)
    return (x.like(pi / 2) - angle).unless(is_folded, angle.fma(2, x.like(0).unless(x.test("olt", 0), pi)))


def _first_quadrant(ratio: Term, is_steep: Term) -> Term:
    """The angle of a slope. The ratio is at most 1, since it is the inverse of a steep one."""
    angle = odd_polynomial(ratio, ratio * ratio, coefficients.ATAN)
    return angle.unless(is_steep, ratio.like(pi / 2) - angle)


def atan(x: Term) -> Term:
    size = abs(x)
    is_steep = size.test("ogt", 1)
    return with_sign_of(_first_quadrant(size.unless(is_steep, x.like(1) / size), is_steep), x)


def atan2(y: Term, x: Term) -> Term:
    rise, run = abs(y), abs(x)
    is_steep = rise.test("ogt", run)
    smaller, larger = rise.unless(is_steep, run), run.unless(is_steep, rise)
    larger = larger.unless(larger.test("oeq", 0), 1)
    angle = _first_quadrant((smaller / larger).unless(smaller.test("oeq", larger), 1), is_steep)
    return with_sign_of(angle.unless(x.bits().test("slt", 0), x.like(pi) - angle), y)
