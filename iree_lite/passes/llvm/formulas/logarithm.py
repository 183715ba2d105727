"""The logarithms, and the inverse hyperbolic functions that are built on them."""

from math import inf, nan, sqrt

from xdsl.dialects.builtin import f32, i32

from iree_lite.dialects.upstream import arith, math
from iree_lite.passes.llvm.formulas import coefficients
from iree_lite.passes.llvm.formulas.exponential import LN2
from iree_lite.passes.llvm.formulas.floats import (
    exact_product,
    fitted,
    for_type,
    layout_of,
    ordered_exact_sum,
    rarely,
    with_sign_of,
)
from iree_lite.rewrite.terms import Term


def _exponent_bits(x: Term) -> Term:
    """The e of `_split` for a normal `x`, shifted to where a float keeps its exponent."""
    layout = layout_of(x)
    return x.bits() - layout.bits_near(sqrt(0.5)) & -1 << layout.fraction_bits


def _as_number(exponent_bits: Term, like: Term) -> Term:
    exponent = exponent_bits.apply(arith.ShRSIOp, layout_of(like).fraction_bits)
    if like.target.is_x86 and "avx512dq" not in like.target.features:  # These cannot convert vectors of i64.
        exponent = exponent.to(arith.TruncIOp, i32)
    return exponent.to(arith.SIToFPOp, like.element)


def _divided(x: Term, exponent_bits: Term) -> Term:
    return (x.bits() - exponent_bits).as_float(x.element)


def _split_normal(x: Term) -> tuple[Term, Term]:
    exponent_bits = _exponent_bits(x)
    return _as_number(exponent_bits, x), _divided(x, exponent_bits) - 1


def _at_the_edges(logarithm: Term, x: Term) -> Term:
    """A logarithm that is right for a positive finite `x`, mended for the others."""
    return (
        logarithm.unless(x.test("oeq", inf), x).unless(x.test("oeq", 0), -inf).unless(x.test("ult", 0), nan)
    )


def _split(x: Term) -> list[Term]:
    """`x` as 2^e (1 + f), with 1 + f within a factor of sqrt(2) from 1. Gives e and f.

    Where the logarithm is not finite, e is that logarithm, and f is some small number.
    """
    layout = layout_of(x)

    def in_general() -> list[Term]:
        is_subnormal = x.test("olt", layout.least_normal)
        e, f = _split_normal(x.unless(is_subnormal, x * 2.0**layout.fraction_bits))
        return [_at_the_edges(e.unless(is_subnormal, e - layout.fraction_bits), x), f]

    least = 1 << layout.fraction_bits
    is_abnormal = (x.bits() - least).test("uge", layout.exponent_mask - least)
    return rarely(is_abnormal, lambda: _split_normal(x), in_general)


def _correction(f: Term) -> Term:
    """log(1 + f) - f. In f64, a division is cheaper than the 20 terms that it would take without."""
    if f.element == f32:
        return f * f * fitted(f, coefficients.LOG)
    s = f / (f + 2)
    square = s * s
    return s * square.fma(fitted(square, coefficients.ATANH), -f)


def log_e(x: Term) -> Term:
    e, f = _split(x)
    return e.fma(LN2, f + _correction(f))


def log2(x: Term) -> Term:
    e, f = _split(x)
    return f.fma(1 / LN2, _correction(f) * (1 / LN2)) + e


def log10(x: Term) -> Term:
    e, f = _split(x)
    high, low = for_type(x, coefficients.LOG10_2_PARTS)
    unit = 0.4342944819032518  # 1 / ln 10
    return e.fma(high, f.fma(unit, _correction(f).fma(unit, e * low)))


def log_as_pair(x: Term) -> tuple[Term, Term]:
    """The logarithm as a sum with 12 more bits. The second term is below a thousandth of the first.

    It is e ln 2 + s + s^3 / 12 + s^5 P, where s = f / (1 + f / 2). Only the last term is plain arithmetic.
    """
    e, f = _split(x)
    inverse = x.like(1) / f.fma(0.5, 1)
    s = f.fma(inverse, 0)  # As in `exact_product`.
    if x.has_fma:
        residual = s.fma(f * -0.5, f - s)
    else:
        product, product_low = exact_product(s, f * -0.5)
        residual = f - s + product + product_low
    s_low = residual * inverse

    square, square_low = exact_product(s, s)
    cube, cube_low = exact_product(square, s)
    twelfth, twelfth_low = for_type(x, coefficients.TWELFTH_PARTS)
    second, low = exact_product(cube, x.like(twelfth))
    low = square_low.fma(s, cube_low).fma(twelfth, low)
    low = s_low.fma(square.polynomial((1, 1 / 4, 1 / 16)), low)
    low = cube.fma(square.fma(fitted(square, coefficients.POWER_LOG), twelfth_low), low)

    ln2_high, ln2_low = for_type(x, coefficients.LN2_PARTS)
    high, lost = ordered_exact_sum(e * ln2_high, s)
    high, lost_again = ordered_exact_sum(high, second)
    return high, e.fma(ln2_low, lost + lost_again) + low


def _log1p(x: Term, is_doubled: Term | None = None) -> Term:
    """log(1 + x) for a finite `x` above -1, plus ln 2 where it `is_doubled`.

    1 + x = 2^e (1 + f) gives f = x / 2^e + (1 / 2^e - 1), which keeps the digits that 1 + x would lose.
    """
    exponent_bits = _exponent_bits(x + 1)
    f = _divided(x, exponent_bits) + _divided(x.like(4), exponent_bits).fma(0.25, -1)  # 4 keeps it normal.
    e = _as_number(exponent_bits, x)
    return (e if is_doubled is None else e.unless(is_doubled, e + 1)).fma(LN2, f + _correction(f))


def log1p(x: Term) -> Term:
    return _at_the_edges(_log1p(x), x + 1).unless(x.test("oeq", 0), x)


def _is_huge(x: Term) -> Term:
    """Whether 1 is lost beside x. Then asinh and acosh are log(2x), and need no square to overflow."""
    return x.test("ogt", 2.0 ** (layout_of(x).fraction_bits + 1))


def asinh(x: Term) -> Term:
    """log(1 + |x| + w), where w = sqrt(1 + x^2) - 1.

    A step of Newton's method restores the digits of a small w. It is so short that a rough inverse will do.
    """
    layout, size = layout_of(x), abs(x)
    root = size.fma(size, 1).apply(math.SqrtOp)
    w = root - 1
    residual = w.fma(-w, size.fma(size, w * -2))
    half_inverse = _divided(x.like(2.0 ** (layout.bias - 1)), root.bits())
    is_huge = _is_huge(size)
    result = _log1p((size + residual.fma(half_inverse, w)).unless(is_huge, size), is_huge)
    return with_sign_of(result, x).unless(size.test("uge", inf), x)


def acosh(x: Term) -> Term:
    t, is_huge = x - 1, _is_huge(x)
    result = _log1p((t + t.fma(t, t + t).apply(math.SqrtOp)).unless(is_huge, x), is_huge)
    return result.unless(x.test("oeq", inf), x).unless(x.test("ult", 1), nan)


def atanh(x: Term) -> Term:
    size = abs(x)
    result = _log1p((size + size) / (x.like(1) - size)) * 0.5
    return with_sign_of(result.unless(size.test("oeq", 1), inf).unless(size.test("ugt", 1), nan), x)
