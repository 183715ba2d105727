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


def _atanh_ratio(z: np.ndarray) -> np.ndarray:
    return 2 * np.arctanh(z**0.5) / z**0.5 / LN2


FITS = {
    "EXP": Fit(-0.3467, 0.3467, 4, lambda x: np.expm1(x) / x, lambda x: x / np.exp(x)),
    "EXP2": Fit(-0.5, 0.5, 4, lambda x: np.expm1(x * LN2) / x, lambda x: x / np.exp2(x)),
    "EXPM1": Fit(-0.3467, 0.3467, 4, lambda x: (np.expm1(x) - x) / x**2, lambda x: x**2 / np.expm1(x)),
    "LOG": Fit(-0.293, 0.4143, 7, lambda x: (np.log1p(x) - x) / x**2, lambda x: x**2 / np.log1p(x)),
    "SIN": Fit(0, 1.58**2, 3, lambda z: (np.sin(z**0.5) / z**0.5 - 1) / z, lambda z: z**1.5 / np.sin(z**0.5)),
    "WIDE_LOG2": Fit(0, 0.0295, 4, _atanh_ratio, lambda z: 1 / _atanh_ratio(z), np.float64),
    "WIDE_EXP2": Fit(-0.5, 0.5, 5, lambda x: np.expm1(x * LN2) / x, lambda x: x / np.exp2(x), np.float64),
}


def _least_squares(columns: np.ndarray, wanted: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
    scales, root = np.abs(columns).max(axis=0), np.sqrt(emphasis)
    return np.linalg.lstsq(columns / scales * root[:, None], wanted * root)[0] / scales


def minimax(columns: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    emphasis = np.ones(len(wanted))
    for _ in range(200):
        solution = _least_squares(columns, wanted, emphasis)
        emphasis *= np.abs(columns @ solution - wanted)
        emphasis = emphasis / emphasis.max() + 1e-12
    return solution


def _rounded(columns: np.ndarray, left: np.ndarray, type: type) -> tuple[list[float], float]:
    coefficients = []
    for number in range(columns.shape[1]):
        coefficient = type(minimax(columns[:, number:], left)[0])
        left = left - columns[:, number] * float(coefficient)
        coefficients.append(float(str(coefficient)))
    return coefficients, np.abs(left).max()


def solve(fit: Fit) -> tuple[list[float], float]:
    x = fit.low + (fit.high - fit.low) * (np.arange(1000) + 0.5) / 1000
    weight = np.abs(fit.weight(x))
    columns = np.vander(x, fit.degree + 1, increasing=True) * weight[:, None]
    return _rounded(columns, fit.target(x) * weight, fit.rounded)


def sigmoid(high: float, degrees: tuple[int, int], function: Function, complement: Function) -> tuple:
    """P and G such that function(x) = x P(x) / (x P(x) + G(x)) for positive x, with P(0) = 1.

    Each round solves the problem with the denominator of the round before. G must stay positive,
    so the error may not pass half of the complement.
    """
    x = high * (1 - np.cos(np.pi * (np.arange(1200) + 0.5) / 1200)) / 2
    value, rest, (n, m) = function(x), complement(x), degrees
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
    "ERF": (3.95, (8, 5), erf, erfc),
    "TANH": (9.1, (7, 4), np.tanh, lambda x: 2 / (np.exp(2 * x) + 1)),
}

if __name__ == "__main__":
    for name, arguments in SIGMOIDS.items():
        print("_{} = {}  # {:.1e}".format(name, *sigmoid(*arguments)))
    for name, fit in FITS.items():
        coefficients, error = solve(fit)
        print(f"_{name} = {tuple(coefficients)}  # {error:.1e}")
