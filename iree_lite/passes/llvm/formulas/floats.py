"""What the formulas share: the layout of f32 and f64, exact sums and products, and rounding to integers."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from iree_lite.analysis.values import bits_of
from iree_lite.dialects.upstream import math
from iree_lite.rewrite.terms import Term
from iree_lite.target.elements import find_element
from iree_lite.target.machines import Target


class Layout(NamedTuple):
    bits: int
    fraction_bits: int
    bias: int

    @property
    def rounder(self) -> float:
        """Adding this to a small number rounds it to an integer, which is then the low bits of the sum."""
        return 1.5 * 2**self.fraction_bits

    @property
    def least_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def exponent_mask(self) -> int:
        return 2 * self.bias + 1 << self.fraction_bits

    @property
    def sign_mask(self) -> int:
        return 1 << self.bits - 1

    def bits_near(self, value: float) -> int:
        """The bits of a number between 1/2 and 1, rounded down."""
        return (self.bias - 2 << self.fraction_bits) + int(value * 2 ** (self.fraction_bits + 1))


def layout_of(x: Term) -> Layout:
    row = find_element(x.element)
    assert row is not None and row.format is not None
    return Layout(row.bits, row.format.fraction_bits, row.format.bias)


def for_type(x: Term, table: Mapping[int, Sequence[float]]) -> Sequence[float]:
    """The row of a table in coefficients.py for the type of `x`."""
    return table[bits_of(x.element)]


def fitted(x: Term, table: Mapping[int, Sequence[float]]) -> Term:
    return x.polynomial(for_type(x, table))


def odd_polynomial(x: Term, square: Term, table: Mapping[int, Sequence[float]]) -> Term:
    """x + x^3 P(x^2)."""
    return (x * square).fma(fitted(square, table), x)


def with_sign_of(value: Term, x: Term) -> Term:
    """`value`, negated if `x` has its sign set. It extends an odd function from |x| to x."""
    return (value.bits() ^ x.bits() & layout_of(x).sign_mask).as_float(x.element)


def is_tiny(x: Term) -> Term:
    """Whether x^2 is lost beside x."""
    return abs(x).test("olt", 2.0 ** -(layout_of(x).fraction_bits + 1))


def rarely(
    condition: Term, usual: Callable[[], Sequence[Term]], general: Callable[[], Sequence[Term]]
) -> list[Term]:
    """The `general` values if the condition holds in any lane, and else the cheaper `usual` ones.

    The two must agree in the other lanes, so that no result depends on its neighbours.
    """
    results = condition.b.branch(
        condition.in_any_lane(),
        lambda: [term.value for term in general()],
        lambda: [term.value for term in usual()],
    )
    return [condition.like(result) for result in results]


def ordered_exact_sum(larger: Term, smaller: Term) -> tuple[Term, Term]:
    """`exact_sum` in fewer steps, if the first is no smaller than the second, or is 0."""
    total = larger + smaller
    return total, (larger - total) + smaller


def halves(x: Term, to_nearest: bool = False) -> tuple[Term, Term]:
    """The upper half of the digits of `x`, and the rest."""
    dropped = layout_of(x).fraction_bits // 2 + 1
    bits = x.bits() + (1 << dropped - 1) if to_nearest else x.bits()
    high = (bits & -1 << dropped).as_float(x.element)
    return high, x - high


def exact_product(x: Term, y: Term) -> tuple[Term, Term]:
    """x y, and what rounding lost of it."""
    if x.has_fma:
        product = x.fma(y, 0)  # LLVM could fuse a plain product into a later sum, and skip this rounding.
        return product, x.fma(y, -product)
    product = x * y
    (x_high, x_low), (y_high, y_low) = halves(x, to_nearest=True), halves(y, to_nearest=True)
    return product, x_high * y_high - product + x_high * y_low + x_low * y_high + x_low * y_low


def has_rounding_instructions(target: Target) -> bool:
    return not target.is_x86 or "sse4.1" in target.features


def roundeven(x: Term) -> Term:
    if has_rounding_instructions(x.target):
        return x.apply(math.RoundEvenOp)
    size, whole = abs(x), 2.0 ** layout_of(x).fraction_bits  # From there on, each float is an integer.
    return size.unless(size.test("olt", whole), size + whole - whole).apply(math.CopySignOp, x)


def floor(x: Term) -> Term:
    if has_rounding_instructions(x.target):
        return x.apply(math.FloorOp)
    nearest = roundeven(x)
    return nearest.unless(nearest.test("ogt", x), nearest - 1)


def ceil(x: Term) -> Term:
    return -floor(-x)


def trunc(x: Term) -> Term:
    return x.apply(math.TruncOp) if has_rounding_instructions(x.target) else with_sign_of(floor(abs(x)), x)


def round_half_away(x: Term) -> Term:
    just_under_half = 0.5 - 2.0 ** -(layout_of(x).fraction_bits + 2)
    return with_sign_of(floor(abs(x) + just_under_half), x)
