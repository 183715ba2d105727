"""Powers, cube roots and remainders."""

from math import inf, nan

from xdsl.dialects.builtin import IntegerType, f32, i1, i32

from iree_lite.analysis.values import bits_of, constant_of
from iree_lite.dialects.upstream import arith, math
from iree_lite.passes.llvm.formulas import coefficients
from iree_lite.passes.llvm.formulas.exponential import exp_of_pair
from iree_lite.passes.llvm.formulas.floats import (
    exact_product,
    fitted,
    halves,
    layout_of,
    ordered_exact_sum,
    rarely,
    trunc,
    with_sign_of,
)
from iree_lite.passes.llvm.formulas.logarithm import log_as_pair
from iree_lite.rewrite.terms import Term


def _small_power(x: Term, y: Term) -> Term | None:
    """A few multiplications, if the exponent is a constant for which they lose at most 2 ulp."""
    match constant_of(y.value):
        case -1:
            return x.like(1) / x
        case 1:
            return x
        case 2:
            return x * x
        case 3:
            return x * x * x
        case _:
            return None


def _magnitude(x: Term, y: Term, y_low: Term | None = None) -> Term:
    """|x| to the power of y + y_low. It is a NaN for 1 to an infinite power, and for 0 or infinity to the 0.

    y magnifies the logarithm's error, so that is a pair of floats.
    """
    logarithm, logarithm_low = log_as_pair(abs(x))
    high, low = exact_product(logarithm, y)
    low = logarithm_low.fma(y, low)
    return exp_of_pair(high, low if y_low is None else logarithm.fma(y_low, low))


def _as_exponent(n: Term, x: Term) -> tuple[Term, ...]:
    """An integer in the type of `x`, and what that loses of it if it may be too long."""
    if bits_of(n.element) <= layout_of(x).fraction_bits:
        return (n.to(arith.SIToFPOp, x.element),)
    upper, lower = (part.to(arith.SIToFPOp, x.element) for part in (n & -4096, n & 4095))
    return ordered_exact_sum(upper, lower)


def powf(x: Term, y: Term) -> Term:
    if (result := _small_power(x, y)) is not None:
        return result
    magnitude = _magnitude(x, y)

    def in_general() -> list[Term]:
        half, whole = y * 0.5, trunc(y)
        is_odd = y.test("oeq", whole) & half.test("one", trunc(half))
        has_no_root = x.test("olt", 0) & x.test("ogt", -inf) & y.test("une", whole)
        is_one = y.test("oeq", 0) | (abs(x).test("oeq", 1) & y.test("ord", y)) | x.test("oeq", 1)
        power = magnitude.unless(is_one, 1)
        return [power.unless(is_odd, with_sign_of(power, x)).unless(has_no_root, nan)]

    return rarely(x.test("ole", 0) | magnitude.test("uno", magnitude), lambda: [magnitude], in_general)[0]


def fpowi(x: Term, n: Term) -> Term:
    if (result := _small_power(x, n)) is not None:
        return result
    power = _magnitude(x, *_as_exponent(n, x)).unless(n.test("eq", 0), 1)
    return power.unless(n.to(arith.TruncIOp, i1), with_sign_of(power, x))


def _rough_inverse_cbrt(x: Term) -> Term:
    """Within 3.5%, for a positive normal `x`. A float's bits are close to its logarithm."""
    layout = layout_of(x)
    dropped = layout.bits - 32
    offset = (4 / 3 * layout.bias - 0.0661) * 2 ** (layout.fraction_bits - dropped)  # It evens out the error.
    upper = (x.bits() >> dropped if dropped else x.bits()).to(arith.TruncIOp, i32)
    upper = upper.to(arith.SIToFPOp, f32).fma(-1 / 3, offset).to(arith.FPToSIOp, i32)
    return (upper.to(arith.ExtUIOp, IntegerType(64)) << dropped if dropped else upper).as_float(x.element)


def cbrt(x: Term) -> Term:
    """x r^2 for an r near x^(-1/3), which needs no division, and then a step of Newton's method."""
    size = abs(x)
    is_small, step = size.test("olt", 1), 2.0 ** layout_of(x).fraction_bits
    size *= x.like(step**-3).unless(is_small, step**3)  # Away from both subnormals and overflow.

    r = _rough_inverse_cbrt(size)
    error = (size * r).fma(r * -r, 1)
    r = (r * error).fma(fitted(error, coefficients.CBRT), r)
    square = r * r
    root = size * square
    root = (root * -root).fma(root, size).fma(square * (1 / 3), root)
    root *= x.like(step).unless(is_small, 1 / step)
    return root.apply(math.CopySignOp, x).unless(x.test("ueq", x + x), x)


def remf(x: Term, y: Term) -> Term:
    """C's fmod, exactly. It is long division, and takes one trip unless the quotient is large."""
    layout, size, divisor = layout_of(x), abs(x), abs(y)
    # A trip finds so few bits of the quotient that its product with the divisor can be subtracted exactly.
    step = layout.fraction_bits - 1 if x.has_fma else layout.fraction_bits // 2 - 1
    normal = divisor.unless(divisor.test("olt", layout.least_normal), divisor * 2.0**layout.fraction_bits)
    fraction = normal.bits() & (1 << layout.fraction_bits) - 1
    lowered = (fraction | layout.bias - step << layout.fraction_bits).as_float(x.element)

    def subtract(rest: Term) -> list[Term]:
        shifted = lowered * (rest.bits() & layout.exponent_mask).as_float(x.element)
        multiple = divisor.unless(shifted.test("ogt", divisor), shifted)
        quotient, left = -trunc(rest / multiple), rest
        for piece in [multiple] if x.has_fma else halves(multiple):
            left = quotient.fma(piece, left)
        left = left.unless(left.test("olt", 0), left + multiple)  # The division may have rounded up.
        return [rest.unless(rest.test("oge", divisor), left)]

    size = size.unless(size.test("oeq", inf) | divisor.test("ule", 0), nan)
    [rest] = x.repeat([size], subtract, lambda rest: rest.test("oge", divisor))
    return rest.apply(math.CopySignOp, x)
