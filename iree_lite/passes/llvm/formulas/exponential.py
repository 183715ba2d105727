"""exp and the functions that are built on it: the hyperbolic ones and the error function."""

from collections.abc import Sequence
from math import log

from xdsl.dialects.builtin import f32

from iree_lite.dialects.upstream import arith
from iree_lite.passes.llvm.formulas import coefficients
from iree_lite.passes.llvm.formulas.floats import (
    exact_product,
    fitted,
    for_type,
    is_tiny,
    layout_of,
    odd_polynomial,
    ordered_exact_sum,
    rarely,
    with_sign_of,
)
from iree_lite.rewrite.terms import Term

LN2 = log(2)
_ERFC_VANISHES = {32: 10.1, 64: 27.3}
"""From here on, erfc rounds to 0."""


def _multiple_of_ln2(x: Term, bias: int) -> tuple[Term, Term]:
    """The n for which n ln 2 is nearest to `x`, and bits whose low ones are n + `bias`."""
    rounder = layout_of(x).rounder + bias
    rounded = x.fma(1 / LN2, rounder)
    return rounded - rounder, rounded.bits()


def _split_by_ln2(x: Term, bias: int) -> tuple[Term, Term]:
    """`x` as n ln 2 + r. Gives r, and bits whose low ones are n + `bias`."""
    n, exponent = _multiple_of_ln2(x, bias)
    high, low = for_type(x, coefficients.LN2_PARTS)
    return n.fma(-low, n.fma(-high, x)), exponent


def _scaled(x: Term, exponent: Term) -> Term:
    """`x` times 2^(exponent - 2 bias). Two factors let the product be subnormal, or overflow."""
    layout = layout_of(x)
    first = exponent << layout.fraction_bits - 1 & layout.exponent_mask
    second = (exponent << layout.fraction_bits) - first
    return x * first.as_float(x.element) * second.as_float(x.element)


def _exponent_limits(x: Term, unit: float) -> tuple[float, float]:
    """In that unit, exponents of 2 beyond which a power is 0 and infinite.

    Intel's CPUs are slow on a product that only just rounds to 0, so the lower limit is well past that.
    """
    layout = layout_of(x)
    return -(layout.bias + 2 * layout.fraction_bits) * unit, (layout.bias + 1.4) * unit


def _may_leave_normal_range(x: Term) -> Term:
    """Unless this holds, exp(x) can be scaled by adding to its exponent's bits."""
    return abs(x).test("ugt", (layout_of(x).bias - 3) * LN2)


def exp(x: Term) -> Term:
    layout, series = layout_of(x), (1, *for_type(x, coefficients.EXP))

    def if_normal() -> list[Term]:
        r, exponent = _split_by_ln2(x, 0)
        return [(r.polynomial(series).bits() + (exponent << layout.fraction_bits)).as_float(x.element)]

    def in_general() -> list[Term]:
        r, exponent = _split_by_ln2(x.clamped(*_exponent_limits(x, LN2)), 2 * layout.bias)
        return [_scaled(r.polynomial(series), exponent)]

    return rarely(_may_leave_normal_range(x), if_normal, in_general)[0]


def exp2(x: Term) -> Term:
    layout, x = layout_of(x), x.clamped(*_exponent_limits(x, 1))
    rounder = layout.rounder + 2 * layout.bias
    rounded = x + rounder
    return _scaled((x - (rounded - rounder)).polynomial((1, *for_type(x, coefficients.EXP2))), rounded.bits())


def _split_exp_of_pair(high: Term, low: Term) -> tuple[Term, Term]:
    """exp(high + low) as (1 + p) 2^n, within the limits. Gives p, and n as `_scaled` takes it."""
    n, exponent = _multiple_of_ln2(high + low, 2 * layout_of(high).bias)
    ln2_high, ln2_low = for_type(high, coefficients.LN2_PARTS)
    r, lost = ordered_exact_sum(n.fma(-ln2_high, high), n.fma(-ln2_low, low))
    return r + (r * r).fma(fitted(r, coefficients.EXPM1), lost), exponent


def exp_of_pair(high: Term, low: Term) -> Term:
    """exp(high + low), where `low` is a small correction, or anything if `high` is out of range."""
    layout = layout_of(high)

    def if_normal() -> list[Term]:
        p, exponent = _split_exp_of_pair(high, low)
        return [((p + 1).bits() + (exponent - 2 * layout.bias << layout.fraction_bits)).as_float(p.element)]

    def in_general() -> list[Term]:
        clamped = high.clamped(*_exponent_limits(high, LN2))
        p, exponent = _split_exp_of_pair(clamped, low.unless(clamped.test("une", high), 0))
        return [_scaled(p + 1, exponent)]

    return rarely(_may_leave_normal_range(high), if_normal, in_general)[0]


def _expm1(x: Term, bias: int) -> tuple[Term, Term]:
    """exp(x) as (1 + p) 2^n, for an n at which the scale is normal. Gives p, and the scale 2^(n + bias)."""
    layout = layout_of(x)
    r, exponent = _split_by_ln2(x, layout.bias + bias)
    scale = (exponent << layout.fraction_bits).as_float(x.element)
    return (r * r).fma(fitted(r, coefficients.EXPM1), r), scale


def _saturation(x: Term) -> float:
    """The number whose exp is so large that 1 is lost beside it."""
    return (layout_of(x).fraction_bits + 6) * LN2


def expm1(x: Term) -> Term:
    # 2^n itself may overflow where the result does not.
    p, half_scale = _expm1(x.clamped(-_saturation(x), _exponent_limits(x, LN2)[1]), -1)
    half = half_scale.fma(p, half_scale - 0.5)
    return (half + half).unless(is_tiny(x), x)


def _hyperbolic(x: Term, is_sine: bool) -> Term:
    """sinh or cosh of |x| = n ln 2 + r, by the rule for a sum. It is worked out at half size, to fit."""
    layout = layout_of(x)
    size = abs(x).apply(arith.MinimumfOp, (layout.bias + 2.4) * LN2)
    r, exponent = _split_by_ln2(size, layout.bias - 2)
    rising = exponent << layout.fraction_bits
    falling = (rising.like(2 * (layout.bias - 2) << layout.fraction_bits) - rising).apply(arith.MaxSIOp, 0)
    rising, falling = rising.as_float(x.element), falling.as_float(x.element)
    same, other = (rising - falling, rising + falling) if is_sine else (rising + falling, rising - falling)

    square = r * r
    cosh_less_1 = square * fitted(square, coefficients.COSH)
    half = same + other.fma(odd_polynomial(r, square, coefficients.SINH), same * cosh_less_1)
    return half + half


def sinh(x: Term) -> Term:
    return with_sign_of(_hyperbolic(x, is_sine=True), x).unless(is_tiny(x), x)


def cosh(x: Term) -> Term:
    return _hyperbolic(x, is_sine=False)


def _sigmoid(x: Term, limit: float, rising: Sequence[float], rest: Sequence[float]) -> Term:
    """y / (|y| + g) for an odd y that grows fast and a positive g. It never passes 1, where errors fade."""
    x = x.clamped(-limit, limit)
    size = abs(x)
    factor = size.polynomial(rising)
    return x * factor / size.fma(factor, size.polynomial(rest))


def tanh(x: Term) -> Term:
    if x.element == f32:
        return _sigmoid(x, 9.1, *coefficients.TANH_SIGMOID)
    size = abs(x)
    p, scale = _expm1((size + size).apply(arith.MinimumfOp, _saturation(x)), 0)
    return with_sign_of(scale.fma(p, scale - 1) / scale.fma(p, scale + 1), x)


def _positive_erfc(x: Term) -> Term:
    """exp(-x^2) (1 + p) / (1 + 2x), where p is small. exp would magnify any error in the square."""
    x = x.apply(arith.MinimumfOp, _ERFC_VANISHES[layout_of(x).bits])
    v = x / (x + 3)
    p = v * fitted(v - 0.5, coefficients.ERFC)
    q, exponent = _split_exp_of_pair(*exact_product(x, -x))
    return _scaled((p.fma(q, p) + q + 1) / x.fma(2, 1), exponent)


def erfc(x: Term) -> Term:
    tail = _positive_erfc(abs(x))
    return tail.unless(x.test("olt", 0), x.like(2) - tail)


def erf(x: Term) -> Term:
    if x.element == f32:
        return _sigmoid(x, 3.95, *coefficients.ERF_SIGMOID)
    size = abs(x).apply(arith.MinimumfOp, 6)  # The result is 1 there, and erfc has no subnormal to slow it.
    near_zero = size.fma(fitted(size * size, coefficients.ERF), size)
    return with_sign_of(near_zero.unless(size.test("ogt", 1), x.like(1) - _positive_erfc(size)), x)
