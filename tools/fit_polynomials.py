#!/usr/bin/env python3
"""Print iree_lite/passes/llvm/formulas/coefficients.py: the polynomials and constants of the math functions.

Each polynomial is a weighted minimax fit by Lawson's iteration, in long double, of the least degree that
meets its tolerance. Its coefficients are rounded one at a time from the lowest, and the rest are fitted
again to make up for it.
"""

import math
import textwrap
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import count
from typing import NamedTuple

import numpy as np
from long_double import erf, erfc

Function = Callable[[np.ndarray], np.ndarray]
TYPES = {32: np.float32, 64: np.float64}
LN2 = np.log(np.longdouble(2))
FIXED_POINT = 1400
"""The bits to which pi and ln 2 are worked out. Reducing the largest f64 takes about 1200."""


class Fit(NamedTuple):
    meaning: str
    low: float
    high: float
    target: Function
    weight: Function
    """The relative error in the final result that an error of 1 in the polynomial causes."""
    tolerances: dict[int, float]
    """The relative error allowed, for each width of float that evaluates the polynomial."""


def _roundings(single: float | None, double: float | None) -> dict[int, float]:
    """Tolerances in units of the largest relative error of one rounding."""
    both = {32: single and single * 2.0**-24, 64: double and double * 2.0**-53}
    return {bits: tolerance for bits, tolerance in both.items() if tolerance}


def _odd(name: str, function: Function, limit: float, tolerances: dict[int, float]) -> Fit:
    """The P for which an odd function is x + x^3 P(x^2)."""
    return Fit(
        f"{name}(x) = x + x^3 P(x^2)",
        0,
        limit**2,
        lambda z: (function(np.sqrt(z)) / np.sqrt(z) - 1) / z,
        lambda z: z * np.sqrt(z) / function(np.sqrt(z)),
        tolerances,
    )


def _atanh_ratio(z: np.ndarray) -> np.ndarray:
    return np.arctanh(np.sqrt(z)) / np.sqrt(z)


def _atanh_tail(z: np.ndarray) -> np.ndarray:
    """By its series, since long double is too short for the difference."""
    return sum((z**n / (2 * n + 5) for n in reversed(range(20))), 0 * z)


def _scaled_erfc(q: np.ndarray) -> np.ndarray:
    x = 3 * (0.5 + q) / (0.5 - q)
    return (1 + 2 * x) * np.exp(x * x) * erfc(x)


def _erfc_fit(limit: float, tolerances: dict[int, float]) -> Fit:
    return Fit(
        "(1 + 2x) exp(x^2) erfc(x) = 1 + v P(v - 1/2), where v = x / (x + 3)",
        -0.5,
        limit / (limit + 3) - 0.5,
        lambda q: (_scaled_erfc(q) - 1) / (q + 0.5),
        lambda q: (q + 0.5) / _scaled_erfc(q),
        tolerances,
    )


HALF_LN2 = 0.3467
ATANH_LIMIT = 0.1717
"""The largest (m - 1) / (m + 1) for an m within a factor of sqrt(2) from 1."""

FITS: dict[str, Sequence[Fit]] = {
    "EXP": [
        Fit("exp(x) = 1 + x P(x)", -HALF_LN2, HALF_LN2,
            lambda x: np.expm1(x) / x, lambda x: x / np.exp(x), _roundings(1.8, 1)),
    ],
    "EXP2": [
        Fit("2^x = 1 + x P(x)", -0.5, 0.5,
            lambda x: np.expm1(x * LN2) / x, lambda x: x / np.exp2(x), _roundings(1.8, 1)),
    ],
    "EXPM1": [
        Fit("exp(x) = 1 + x + x^2 P(x)", -HALF_LN2, HALF_LN2,
            lambda x: (np.expm1(x) - x) / x**2, lambda x: x**2 / np.expm1(x), _roundings(0.5, 0.2)),
    ],
    "SINH": [_odd("sinh", np.sinh, HALF_LN2, _roundings(0.5, 0.5))],
    "COSH": [
        Fit("cosh(x) = 1 + x^2 P(x^2)", 0, HALF_LN2**2,
            lambda z: 2 * np.sinh(np.sqrt(z) / 2) ** 2 / z, lambda z: z, _roundings(0.3, 0.3)),
    ],
    "LOG": [
        Fit("log(1 + x) = x + x^2 P(x)", -0.293, 0.4143,
            lambda x: (np.log1p(x) - x) / x**2, lambda x: x**2 / np.log1p(x), _roundings(0.7, None)),
    ],
    "ATANH": [
        Fit("2 atanh(x) = 2x + x^3 P(x^2)", 0, ATANH_LIMIT**2,
            lambda z: 2 * (_atanh_ratio(z) - 1) / z, lambda z: z / 2, _roundings(None, 0.5)),
    ],
    "SIN": [_odd("sin", np.sin, 1.58, _roundings(0.5, 0.5))],
    "TAN": [_odd("tan", np.tan, 0.79, _roundings(0.5, 0.5))],
    "ASIN": [_odd("asin", np.arcsin, 0.5, _roundings(0.5, 0.5))],
    "ATAN": [_odd("atan", np.arctan, 1, _roundings(0.5, 0.5))],
    "ERF": [
        Fit("erf(x) = x + x P(x^2)", 0, 1,
            lambda z: erf(np.sqrt(z)) / np.sqrt(z) - 1, lambda z: np.sqrt(z) / erf(np.sqrt(z)),
            _roundings(None, 0.5)),
    ],
    "ERFC": [_erfc_fit(10.1, _roundings(0.3, None)), _erfc_fit(27.3, _roundings(None, 0.3))],
    "CBRT": [  # A step of Newton's method follows, which doubles the digits.
        Fit("(1 - x)^(-1/3) = 1 + x P(x)", -0.11, 0.11,
            lambda x: (1 / np.cbrt(1 - x) - 1) / x, lambda x: x, {32: 2.0**-16, 64: 2.0**-30}),
    ],
    "POWER_LOG": [  # An exponent magnifies the error, by up to the logarithm of the least float.
        Fit("2 atanh(x / 2) = x + x^3 / 12 + x^5 P(x^2)", 0, 4 * ATANH_LIMIT**2,
            lambda z: _atanh_tail(z / 4) / 16, lambda z: z * z, _roundings(0.2 / 104, 0.2 / 745)),
    ],
}  # fmt: skip


def _orthonormal(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The QR decomposition, by Gram and Schmidt done twice. NumPy has none for long double."""
    q, r = columns.copy(), np.zeros((columns.shape[1],) * 2, columns.dtype)
    for j in range(len(r)):
        for _ in range(2):
            shares = q[:, j] @ q[:, :j]
            q[:, j] -= q[:, :j] @ shares
            r[:j, j] += shares
        r[j, j] = np.sqrt(q[:, j] @ q[:, j])
        q[:, j] /= r[j, j]
    return q, r


def _least_squares(columns: np.ndarray, wanted: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
    scales, root = np.abs(columns).max(axis=0), np.sqrt(emphasis)
    return np.linalg.lstsq(columns / scales * root[:, None], wanted * root)[0] / scales


def minimax(columns: np.ndarray, wanted: np.ndarray, rounds: int = 200) -> tuple[np.floating, float]:
    """The weight of the last column in the best fit, and that fit's error."""
    q, r = _orthonormal(columns.astype(np.longdouble))
    projection = wanted @ q
    basis, rest = q.astype(float), (wanted - q @ projection).astype(float)  # What is left fits an f64.
    emphasis, correction, errors = np.ones(len(wanted)), 0 * projection, rest
    for _ in range(rounds):
        weighted = basis.T * emphasis
        correction = np.linalg.solve(weighted @ basis, weighted @ rest)
        errors = np.abs(basis @ correction - rest)
        emphasis = emphasis * errors / (emphasis * errors).max() + 1e-12
    return (projection[-1] + correction[-1]) / r[-1, -1], errors.max()


def _rounded(columns: np.ndarray, left: np.ndarray, type: type) -> tuple[list[float], float]:
    coefficients = []
    for number in range(columns.shape[1]):
        coefficient = type(minimax(columns[:, number:][:, ::-1], left)[0])
        left = left - columns[:, number] * float(coefficient)
        coefficients.append(float(str(coefficient)))
    return coefficients, np.abs(left).max()


def _nodes(low: float, high: float, number: int) -> np.ndarray:
    """Chebyshev's points, which crowd towards the ends."""
    return low + (high - low) * (1 - np.cos(np.pi * (np.arange(number) + 0.5) / number)) / 2


def solve(fit: Fit, bits: int) -> tuple[list[float], float]:
    x = _nodes(fit.low, fit.high, 400).astype(np.longdouble)
    weight = np.abs(fit.weight(x))
    wanted = fit.target(x) * weight
    choices = (np.vander(x, size, increasing=True) * weight[:, None] for size in count(1))
    columns = next(choice for choice in choices if minimax(choice, wanted, 30)[1] <= fit.tolerances[bits])
    return _rounded(columns, wanted, TYPES[bits])


def sigmoid(high: float, degrees: tuple[int, int], function: Function, complement: Function) -> tuple:
    """P and G such that function(x) = x P(x) / (x P(x) + G(x)) for positive x, with P(0) = 1.

    Each round solves the problem with the denominator of the round before. G must stay positive,
    so the error may not pass half of the complement.
    """
    x = _nodes(0, high, 1200)
    value, rest, (n, m) = function(x).astype(float), complement(x).astype(float), degrees
    powers, denominator, emphasis = np.vander(x, max(degrees) + 2, increasing=True), 1 + x**6, np.ones(len(x))
    terms = np.hstack([-rest[:, None] * powers[:, 2 : n + 2], value[:, None] * powers[:, : m + 1]])
    for number in range(150):
        weight = np.maximum(1, 6e-8 / rest) / (value * denominator)
        solution = _least_squares(terms * weight[:, None], rest * x * weight, emphasis)
        errors = np.abs(terms @ solution - rest * x) * weight
        denominator = np.abs(x + powers[:, 2 : n + 2] @ solution[:n] + powers[:, : m + 1] @ solution[n:])
        emphasis = emphasis * errors / (emphasis * errors).max() + 1e-12 if number > 8 else emphasis
    coefficients, error = _rounded(terms * weight[:, None], rest * x * weight, np.float32)
    return ((1, *coefficients[:n]), tuple(coefficients[n:])), error


SIGMOIDS = {
    "erf": (3.95, (8, 5), erf, erfc),
    "tanh": (9.1, (7, 4), np.tanh, lambda x: 2 / (np.exp(2 * x) + 1)),
}


def _inverse_tangent(n: int, sign: int) -> Fraction:
    """atan(1 / n) for a sign of -1, and atanh(1 / n) for +1."""
    one = 1 << FIXED_POINT
    return Fraction(sum(sign**k * (one // n ** (2 * k + 1) // (2 * k + 1)) for k in range(FIXED_POINT)), one)


def parts(value: Fraction, *lengths: int) -> tuple[float, ...]:
    """Floats with so many significant bits each, whose sum is close to the value."""
    found = []
    for length in lengths:
        unit = Fraction(2) ** (math.frexp(value)[1] - length)
        found.append(float(round(value / unit) * unit))
        value -= Fraction(found[-1])
    return tuple(found)


def _show(name: str, value: object, meaning: str) -> None:
    lines = textwrap.wrap(f"{name} = {value}", 110, subsequent_indent="    ")
    print("", *lines, f'"""{meaning}"""', sep="\n")


def _show_constants() -> None:
    pi = 16 * _inverse_tangent(5, -1) - 4 * _inverse_tangent(239, -1)
    ln2 = 2 * _inverse_tangent(3, 1)
    log10_2 = ln2 / (3 * ln2 + 2 * _inverse_tangent(9, 1))
    for name, value in {"LN2": ln2, "LOG10_2": log10_2}.items():
        both = {32: parts(value, 15, 24), 64: parts(value, 42, 53)}
        assert all(low > 0 for _, low in both.values()), "infinite multiples of the two would cancel"
        _show(f"{name}_PARTS", both, "The first is so short that its product with an exponent is exact.")
    twelfth = Fraction(1, 12)
    _show("TWELFTH_PARTS", {32: parts(twelfth, 24, 24), 64: parts(twelfth, 53, 53)}, "Their sum is 1 / 12.")
    _show("PI_PARTS", {32: parts(pi, 24, 24, 24), 64: parts(pi, 53, 53, 53)}, "Their sum is pi.")
    short = {32: parts(pi, 13, 13, 13, 24), 64: parts(pi, 33, 33, 33, 53)}
    _show("SHORT_PI_PARTS", short, "Likewise, with exact products by a number of 11 bits, or of 20 in f64.")
    digits = tuple(int(2 ** (26 * place) / pi) % 2**26 for place in range(1, 49))
    _show("INVERSE_PI_DIGITS", digits, "1 / pi in base 2^26.")


def main() -> None:
    print('"""Made by tools/fit_polynomials.py. The keys are widths, and coefficients rise in degree."""')
    print("\n# fmt: off")
    for name, fits in FITS.items():
        solved = {bits: solve(fit, bits) for fit in fits for bits in fit.tolerances}
        errors = " and ".join(f"{error:.1e}" for _, error in solved.values())
        table = {bits: tuple(coefficients) for bits, (coefficients, _) in solved.items()}
        _show(name, table, f"{fits[0].meaning}, within {errors}.")
    for name, arguments in SIGMOIDS.items():
        pair, error = sigmoid(*arguments)
        _show(f"{name.upper()}_SIGMOID", pair, f"{name}(x) = x P(x) / (x P(x) + G(x)), within {error:.1e}.")
    _show_constants()


if __name__ == "__main__":
    main()
