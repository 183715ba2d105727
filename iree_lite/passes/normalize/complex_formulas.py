"""Each op of the complex dialect as real arithmetic on the parts of its operands.

The formulas do not overflow or cancel where the result itself is of moderate size. They do not recover an
infinity from a NaN in the way of C's Annex G.
"""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from iree_lite.dialects.upstream import arith, math
from iree_lite.rewrite.terms import Term

_LARGE_EXPONENT = 80
"""Above this, e^x comes close to overflowing an f32, so it is applied as two factors of e^(x/2)."""


class Complex(NamedTuple):
    re: Term
    im: Term

    def unless(self, condition: Term, re: float, im: float) -> "Complex":
        return Complex(self.re.unless(condition, re), self.im.unless(condition, im))

    def is_zero(self) -> Term:
        return self.re.test("oeq", 0) & self.im.test("oeq", 0)


def _add(z: Complex, w: Complex) -> Complex:
    return Complex(z.re + w.re, z.im + w.im)


def _multiply(z: Complex, w: Complex) -> Complex:
    return Complex(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re)


def _times_i(z: Complex) -> Complex:
    return Complex(-z.im, z.re)


def _over_i(z: Complex) -> Complex:
    return Complex(z.im, -z.re)


def _divide(z: Complex, w: Complex) -> Complex:
    """Smith's method: scale by the divisor's larger part, so that no square can overflow."""
    is_steep = abs(w.re).test("olt", abs(w.im))
    larger, smaller = w.re.unless(is_steep, w.im), w.im.unless(is_steep, w.re)
    ratio = (smaller / larger).unless(larger.test("oeq", 0), 0)
    divisor = larger + smaller * ratio
    re = (z.re + z.im * ratio).unless(is_steep, z.re * ratio + z.im)
    im = (z.im - z.re * ratio).unless(is_steep, z.im * ratio - z.re)
    return Complex(re / divisor, im / divisor)


def _scale_and_ratio(z: Complex) -> tuple[Term, Term]:
    """The size of the larger part, and that of the smaller as a share of it: |z| = scale sqrt(1 + ratio²)."""
    re, im = abs(z.re), abs(z.im)
    scale, smaller = re.apply(arith.MaximumfOp, im), re.apply(arith.MinimumfOp, im)
    is_infinite = re.test("oeq", inf) | im.test("oeq", inf)
    ratio = (smaller / scale).unless(is_infinite | scale.test("oeq", 0), 0)
    return scale.unless(is_infinite, inf), ratio


def _stretch(ratio: Term) -> Term:
    return (ratio * ratio + 1).apply(math.SqrtOp)


def _abs(z: Complex) -> Term:
    scale, ratio = _scale_and_ratio(z)
    return scale * _stretch(ratio)


def _angle(z: Complex) -> Term:
    return z.im.apply(math.Atan2Op, z.re)


def _sign(z: Complex) -> Complex:
    scale, ratio = _scale_and_ratio(z)
    stretch = _stretch(ratio)
    return Complex(z.re / scale / stretch, z.im / scale / stretch).unless(z.is_zero(), 0, 0)


def _sqrt(z: Complex) -> Complex:
    scale, ratio = _scale_and_ratio(z)
    real_share = ratio.unless(abs(z.re).test("oge", abs(z.im)), 1)
    # The root's larger part is sqrt((|re| + |z|) / 2). The other follows from 2 * larger * smaller = |im|.
    larger = scale.apply(math.SqrtOp) * ((real_share + _stretch(ratio)) * 0.5).apply(math.SqrtOp)
    smaller = (abs(z.im) / (larger * 2)).unless(z.is_zero(), 0).unless(abs(z.im).test("oeq", inf), inf)
    is_left = z.re.test("olt", 0)
    im = smaller.unless(is_left, larger).apply(math.CopySignOp, z.im)
    return Complex(larger.unless(is_left, smaller), im)


def _rsqrt(z: Complex) -> Complex:
    return _divide(Complex(z.re.like(1), z.re.like(0)), _sqrt(z))


def _scaled(x: Term, first: Term, second: Term) -> Term:
    """x * first * second, where a zero stays one however large the factors are."""
    return (x * first * second).unless(x.test("oeq", 0), x)


def _exp(z: Complex) -> Complex:
    is_large = z.re.test("ogt", _LARGE_EXPONENT)
    first = z.re.unless(is_large, z.re * 0.5).apply(math.ExpOp)
    second = first.like(1).unless(is_large, first)
    return Complex(z.im.apply(math.CosOp) * first * second, _scaled(z.im.apply(math.SinOp), first, second))


def _expm1(z: Complex) -> Complex:
    power, half_sine = _exp(z), (z.im * 0.5).apply(math.SinOp)
    near_zero = z.re.apply(math.ExpM1Op) * z.im.apply(math.CosOp) - half_sine * half_sine * 2
    return Complex(near_zero.unless(z.re.test("ogt", 1), power.re - 1), power.im)


def _log(z: Complex) -> Complex:
    scale, ratio = _scale_and_ratio(z)
    return Complex(scale.apply(math.LogOp) + (ratio * ratio).apply(math.Log1pOp) * 0.5, _angle(z))


def _log1p(z: Complex) -> Complex:
    plain = _log(Complex(z.re + 1, z.im))
    near_zero = (z.re * (z.re + 2) + z.im * z.im).apply(math.Log1pOp) * 0.5
    is_small = abs(z.re).test("olt", 0.5) & abs(z.im).test("olt", 0.5)
    return Complex(plain.re.unless(is_small, near_zero), plain.im)


def _pow(z: Complex, w: Complex) -> Complex:
    power = _exp(_multiply(w, _log(z)))
    return power.unless(z.is_zero() & w.re.test("ogt", 0), 0, 0).unless(w.is_zero(), 1, 0)


def _powi(z: Complex, n: Term) -> Complex:
    return _pow(z, Complex(n.to(arith.SIToFPOp, z.re.element), z.re.like(0)))


def _hyperbolic(x: Term) -> tuple[Term, Term, Term]:
    """sinh x and cosh x, each without a common factor, and that factor, which is 1 unless x is large."""
    is_large = abs(x).test("ogt", _LARGE_EXPONENT)
    excess = abs(x).unless(is_large, abs(x) * 0.5).apply(math.ExpM1Op)
    power = excess + 1
    cosh = (power + x.like(1) / power) * 0.5
    sinh = ((excess + excess / power) * 0.5).unless(is_large, cosh)
    return sinh.apply(math.CopySignOp, x), cosh, x.like(1).unless(is_large, power)


def _sin(z: Complex) -> Complex:
    sinh, cosh, factor = _hyperbolic(z.im)
    return Complex(_scaled(z.re.apply(math.SinOp), cosh, factor), z.re.apply(math.CosOp) * sinh * factor)


def _cos(z: Complex) -> Complex:
    sinh, cosh, factor = _hyperbolic(z.im)
    return Complex(z.re.apply(math.CosOp) * cosh * factor, _scaled(-z.re.apply(math.SinOp), sinh, factor))


def _tanh(z: Complex) -> Complex:
    """(sinh a cosh a + i sin b cos b) / (sinh² a + cos² b), with both sides divided by cosh² a."""
    decay = (-abs(z.re)).apply(math.ExpOp)
    tanh, sech = z.re.apply(math.TanhOp), decay * 2 / (decay * decay + 1)
    sine, cosine = z.im.apply(math.SinOp) * sech, z.im.apply(math.CosOp) * sech
    divisor = tanh * tanh + cosine * cosine
    return Complex(tanh / divisor, sine * cosine / divisor)


def _atan2(y: Complex, x: Complex) -> Complex:
    """-i log((x + iy) / sqrt(x² + y²)), as MLIR defines it."""
    radius = _sqrt(_add(_multiply(x, x), _multiply(y, y)))
    return _over_i(_log(_divide(_add(x, _times_i(y)), radius)))


FORMULAS: dict[str, Callable[..., Term | Sequence[Term]]] = {
    "complex.create": Complex,
    "complex.re": lambda z: z.re,
    "complex.im": lambda z: z.im,
    "complex.eq": lambda z, w: z.re.test("oeq", w.re) & z.im.test("oeq", w.im),
    "complex.neq": lambda z, w: z.re.test("une", w.re) | z.im.test("une", w.im),
    "complex.neg": lambda z: Complex(-z.re, -z.im),
    "complex.conj": lambda z: Complex(z.re, -z.im),
    "complex.add": _add,
    "complex.sub": lambda z, w: Complex(z.re - w.re, z.im - w.im),
    "complex.mul": _multiply,
    "complex.div": _divide,
    "complex.abs": _abs,
    "complex.angle": _angle,
    "complex.sign": _sign,
    "complex.sqrt": _sqrt,
    "complex.rsqrt": _rsqrt,
    "complex.exp": _exp,
    "complex.expm1": _expm1,
    "complex.log": _log,
    "complex.log1p": _log1p,
    "complex.pow": _pow,
    "complex.powi": _powi,
    "complex.sin": _sin,
    "complex.cos": _cos,
    "complex.tan": lambda z: _over_i(_tanh(_times_i(z))),
    "complex.tanh": _tanh,
    "complex.atan2": _atan2,
}
"""By the op's name. A complex operand or result is a `Complex`, and any other a `Term`."""
