#!/usr/bin/env python3
"""Print the coefficients in iree_lite/passes/llvm/elementary.py, each list with its relative error.

Each is a weighted minimax fit by Lawson's iteration. The coefficients of an f32 polynomial are rounded
one at a time from the lowest, and the rest are fitted again to make up for it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Function = Callable[[np.ndarray], np.ndarray]
LN2 = math.log(2)
erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)


class Fit(NamedTuple):
    low: float
    high: float
    degree: int
    target: Function
    weight: Function
    """The relative error in the final result that an error of 1 in the polynomial causes."""
    rounded: type = np.float32


def sigmoid(high: float, degree: int, function: Function, complement: Function, floor: float) -> Fit:
    """P such that function(x) = y / sqrt(y^2 + floor), with y = x + x^3 P(x^2)^2."""

    def room(x: np.ndarray) -> np.ndarray:
        return complement(x) * (1 + function(x))

    def y(x: np.ndarray) -> np.ndarray:
        return function(x) * np.sqrt(floor / room(x))

    def target(z: np.ndarray) -> np.ndarray:
        return np.sqrt((y(z**0.5) - z**0.5) / z**1.5)

    return Fit(0, high**2, degree, target, lambda z: 2 * z**1.5 * target(z) / y(z**0.5) * room(z**0.5))


def _atanh_ratio(z: np.ndarray) -> np.ndarray:
    return 2 * np.arctanh(z**0.5) / z**0.5 / LN2


FITS = {
    "EXP": Fit(-0.3467, 0.3467, 4, lambda x: np.expm1(x) / x, lambda x: x / np.exp(x)),
    "EXP2": Fit(-0.5, 0.5, 4, lambda x: np.expm1(x * LN2) / x, lambda x: x / np.exp2(x)),
    "EXPM1": Fit(-0.3467, 0.3467, 4, lambda x: (np.expm1(x) - x) / x**2, lambda x: x**2 / np.expm1(x)),
    "LOG": Fit(-0.293, 0.4143, 7, lambda x: (np.log1p(x) - x) / x**2, lambda x: x**2 / np.log1p(x)),
    "SIN": Fit(0, 1.58**2, 3, lambda z: (np.sin(z**0.5) / z**0.5 - 1) / z, lambda z: z**1.5 / np.sin(z**0.5)),
    "ERF": sigmoid(4, 5, erf, erfc, float(np.float32(math.pi / 4))),
    "TANH": sigmoid(9, 4, np.tanh, lambda x: 2 / (np.exp(2 * x) + 1), 1),
    "WIDE_LOG2": Fit(0, 0.0295, 4, _atanh_ratio, lambda z: 1 / _atanh_ratio(z), np.float64),
    "WIDE_EXP2": Fit(-0.5, 0.5, 5, lambda x: np.expm1(x * LN2) / x, lambda x: x / np.exp2(x), np.float64),
}


def minimax(columns: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    scales, emphasis = np.abs(columns).max(axis=0), np.ones(len(wanted))
    for _ in range(200):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(columns / scales * root[:, None], wanted * root)[0] / scales
        emphasis *= np.abs(columns @ solution - wanted)
        emphasis = emphasis / emphasis.max() + 1e-12
    return solution


def solve(fit: Fit) -> tuple[list[float], float]:
    x = fit.low + (fit.high - fit.low) * (np.arange(1000) + 0.5) / 1000
    weight = np.abs(fit.weight(x))
    columns, left = np.vander(x, fit.degree + 1, increasing=True) * weight[:, None], fit.target(x) * weight
    coefficients = []
    for power in range(fit.degree + 1):
        coefficient = fit.rounded(minimax(columns[:, power:], left)[0])
        left = left - columns[:, power] * float(coefficient)
        coefficients.append(float(str(coefficient)))
    return coefficients, np.abs(left).max()


if __name__ == "__main__":
    for name, fit in FITS.items():
        coefficients, error = solve(fit)
        print(f"_{name} = {tuple(coefficients)}  # {error:.1e}")
