"""The elementary functions of f32 as formulas. docs/numerics.md has their errors.

tools/fit_polynomials.py prints the coefficients, and says what each polynomial approximates.
"""

from collections.abc import Sequence
from math import inf, log, nan, pi

from xdsl.dialects.builtin import f32, f64, i32

from iree_lite.dialects.upstream import arith, math
from iree_lite.rewrite.terms import Term

_EXP = (0.9999997, 0.49999154, 0.16667649, 0.041897465, 0.008289484)
_EXP2 = (0.693147, 0.24022248, 0.055507112, 0.009671195, 0.0013269234)
_EXPM1 = (0.49999997, 0.16666546, 0.041667458, 0.00836624, 0.0013868421)
_LOG = (-0.4999999, 0.33333942, -0.25001764, 0.19962363, -0.16570778, 0.14915428, -0.14303438, 0.0873595)
_SIN = (-0.1666666, 0.0083330665, -0.00019809442, 2.6051478e-06)
_ERF = (
    (
        1,
        -0.1997733,
        0.15225054,
        0.046300344,
        0.018376023,
        0.0011702565,
        0.0068838536,
        -0.0017512937,
        0.0008950436,
    ),
    (0.8862269, -1.1770416, 0.630058, -0.16980864, 0.023027863, -0.0012562205),
)
_TANH = (
    (1, 0.5341196, 0.28424546, 0.09965787, 0.026657602, 0.0063835536, 0.0006611631, 0.00024174392),
    (1.0, -0.4658832, 0.08350437, -0.006797772, 0.00021111233),
)
_WIDE_LOG2 = (
    2.885390081790433,
    0.9617966730966679,
    0.577083625674179,
    0.41167038994240013,
    0.3407725832311002,
)
_WIDE_EXP2 = (
    0.6931472027327154,
    0.24022647929898908,
    0.05550332762146847,
    0.009618436109757504,
    0.0013398752302883517,
    0.00015353484722015968,
)

_LN2 = log(2)
_LN2_HIGH = 0.693145751953125
"""So short that its product with an exponent is exact."""
_ROUNDER, _WIDE_ROUNDER = 1.5 * 2**23, 1.5 * 2**52
"""Adding this to a small number rounds it to an integer, which is then the low bits of the sum."""


def _split_by_ln2(x: Term, bias: int) -> tuple[Term, Term]:
    """`x` as n ln 2 + r. Gives r, and bits whose low ones are n + `bias`."""
    rounded = x.fma(1 / _LN2, _ROUNDER + bias)
    n = rounded - (_ROUNDER + bias)
    return n.fma(_LN2_HIGH - _LN2, n.fma(-_LN2_HIGH, x)), rounded.bits()


def _scaled(x: Term, exponent: Term) -> Term:
    """`x` times 2^(exponent - 254). Two factors let the product be subnormal, or overflow."""
    first = exponent << 22 & 0x7F800000
    return x * first.as_float(f32) * ((exponent << 23) - first).as_float(f32)


def exp(x: Term) -> Term:
    # Intel's CPUs are slow on a product that only just rounds to 0, so the lower limit is well past that.
    r, exponent = _split_by_ln2(x.clamped(-120, 89), 254)
    return _scaled(r.polynomial((1, *_EXP)), exponent)


def exp2(x: Term) -> Term:
    x = x.clamped(-173, 129)
    rounded = x + (_ROUNDER + 254)
    return _scaled((x - (rounded - (_ROUNDER + 254))).polynomial((1, *_EXP2)), rounded.bits())


def expm1(x: Term) -> Term:
    r, exponent = _split_by_ln2(x.clamped(-20, 89), 126)
    half_scale = (exponent << 23).as_float(f32)  # 2^n itself may overflow where the result does not.
    half = half_scale.fma((r * r).fma(r.polynomial(_EXPM1), r), half_scale - 0.5)
    return (half + half).unless(abs(x).test("olt", 2.0**-24), x)


def _logarithm_parts(x: Term) -> tuple[Term, Term, Term]:
    """For a positive finite `x`: e, f and a small c such that log(x) = e ln 2 + f + c."""
    subnormal = x.test("olt", 2.0**-126)
    bits = x.unless(subnormal, x * 2.0**23).bits()
    exponent = (bits - 0x3F3504F3).apply(arith.ShRSIOp, 23)  # So the rest is within sqrt(2) of 1.
    f = (bits - (exponent << 23)).as_float(f32) - 1
    return exponent.unless(subnormal, exponent - 23).to(arith.SIToFPOp, f32), f, f * f * f.polynomial(_LOG)


def _at_the_edges(logarithm: Term, x: Term) -> Term:
    return (
        logarithm.unless(x.test("oeq", inf), x).unless(x.test("oeq", 0), -inf).unless(x.test("ult", 0), nan)
    )


def log_e(x: Term) -> Term:
    e, f, c = _logarithm_parts(x)
    return _at_the_edges(e.fma(_LN2, f + c), x)


def log2(x: Term) -> Term:
    e, f, c = _logarithm_parts(x)
    return _at_the_edges(f.fma(1 / _LN2, c * (1 / _LN2)) + e, x)


def log1p(x: Term) -> Term:
    total = x + 1
    e, f, c = _logarithm_parts(total)
    lost = (x - (total - 1)) / total
    return _at_the_edges(e.fma(_LN2, f + (c + lost)), total).unless(x.test("oeq", 0), x)


def _sigmoid(x: Term, limit: float, rising: Sequence[float], rest: Sequence[float]) -> Term:
    """y / (|y| + g) for an odd y that grows fast and a positive g. It never passes 1, where errors fade."""
    x = x.clamped(-limit, limit)
    size = abs(x)
    factor = size.polynomial(rising)
    return x * factor / size.fma(factor, size.polynomial(rest))


def erf(x: Term) -> Term:
    return _sigmoid(x, 3.95, *_ERF)


def tanh(x: Term) -> Term:
    return _sigmoid(x, 9.1, *_TANH)


_PI_PARTS = (3.1415927410125732, -8.742277657347586e-08, -3.4302490200117637e-15)
_INVERSE_PI = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107F9
"""1 / pi in units of 2^-203: seven digits of 29 bits, whose products with an f32 are exact in f64."""
_NEAR = 2.0**15


def _near_turns(x: Term, shift: float) -> tuple[Term, Term]:
    """x / pi + shift as k + r / pi, for x up to `_NEAR`. Gives r, and bits whose lowest is that of k."""
    rounded = (x.fma(1 / pi, shift) + _ROUNDER) if shift else x.fma(1 / pi, _ROUNDER)
    turns = rounded - _ROUNDER - shift if shift else rounded - _ROUNDER
    for part in _PI_PARTS:
        x = turns.fma(-part, x)
    return x, rounded.bits()


def _far_turns(x: Term, shift: float) -> tuple[Term, Term]:
    """The same for any x. Whole turns are cast out of each exact partial product before it is added."""
    wide = x.to(arith.ExtFOp, f64)
    fraction, whole = wide.like(shift), wide.like(_WIDE_ROUNDER)
    for place in range(1, 8):
        part = wide * ((_INVERSE_PI >> 29 * (7 - place)) % 2**29 * 2.0 ** (-29 * place))
        part -= (part * 0.5).apply(math.RoundEvenOp) * 2
        carry = (fraction + part + _WIDE_ROUNDER) - _WIDE_ROUNDER
        fraction, whole = (fraction - carry) + part, whole + carry
    return (fraction * pi).to(arith.TruncFOp, f32), whole.bits().to(arith.TruncIOp, i32)


def _shifted_sine(x: Term, shift: float) -> Term:
    """sin(x + shift pi) for an x that is not negative."""
    if "fma" in x.target.features:
        near, is_far = _near_turns(x, shift), x.test("ogt", _NEAR)
        r, k = map(
            x.like,
            x.b.branch(
                is_far.in_any_lane(),
                lambda: [old.unless(is_far, new).value for old, new in zip(near, _far_turns(x, shift))],
                lambda: [term.value for term in near],
            ),
        )
    else:
        r, k = _far_turns(x, shift)
    square = r * r
    sine = (r * square).fma(square.polynomial(_SIN), r).clamped(-1, 1)
    return (sine.bits() ^ k << 31).as_float(f32)


def sin(x: Term) -> Term:
    return (_shifted_sine(abs(x), 0).bits() ^ x.bits() & 1 << 31).as_float(f32)


def cos(x: Term) -> Term:
    return _shifted_sine(abs(x), 0.5)


def positive_power(x: Term, y: Term) -> Term:
    """An f32 that is not negative, to the power of an f64. In f64, y cannot magnify the logarithm's error."""
    wide = x.to(arith.ExtFOp, f64)
    exponent = (wide.bits() - 0x3FE6A09E667F3BCD).apply(arith.ShRSIOp, 52)
    mantissa = (wide.bits() - (exponent << 52)).as_float(f64)
    ratio = (mantissa - 1) / (mantissa + 1)
    whole = exponent.to(arith.TruncIOp, i32).to(arith.SIToFPOp, f64)
    t = (_at_the_edges(ratio.fma((ratio * ratio).polynomial(_WIDE_LOG2), whole), wide) * y).clamped(-200, 200)
    rounded = t + (_WIDE_ROUNDER + 1023)
    power = (t - (rounded - (_WIDE_ROUNDER + 1023))).polynomial((1, *_WIDE_EXP2))
    power *= (rounded.bits() << 52).as_float(f64)
    return power.unless(y.test("oeq", 0) | wide.test("oeq", 1), 1).to(arith.TruncFOp, f32)
