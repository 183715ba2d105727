"""Integers of any width up to 64 bits, and conversions to floats that round once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import Attribute

from iree_lite.interpreter.values import FLOATS, dtype_of
from iree_lite.target.elements import bits_of

Function = Callable[..., Any]


def width_of(type: Attribute) -> int:
    return bits_of(type)


def signed(value: Any) -> Any:
    return -value.astype(np.int64) if value.dtype.kind == "b" else value.astype(np.int64)


def unsigned(value: Any, width: int) -> Any:
    return value.astype(np.uint64) & np.uint64(2**width - 1)


def wrapper(type: Attribute) -> Function:
    """The function that keeps the low bits of an integer, as a value of this type."""
    dtype, width = dtype_of(type), width_of(type)
    if width == 1:
        return lambda value: (value & 1).astype(bool)
    if spare := 8 * dtype.itemsize - width:
        return lambda value: value.astype(dtype) << spare >> spare
    return lambda value: value.astype(dtype)


def rounded(value: Any, dtype: np.dtype) -> Any:
    """Round a number to the nearest value of a float type, ties to even."""
    if value.dtype.itemsize <= 2:
        value = value.astype(np.float32)  # This is exact, and ml_dtypes lacks casts between its own types.
    if dtype.itemsize == 1 and dtype == FLOATS["f4E2M1FN"] and value.dtype.kind == "f":
        value = np.where(np.isnan(value), -0.0, value)  # It has no NaN, and a NaN's sign is not specified.
    if dtype.itemsize == 1 and dtype == FLOATS["f8E8M0FNU"] and value.dtype.kind == "f":
        least = 2.0**-127  # Just above it, ml_dtypes before 0.7 rounds up.
        value = np.where((least < value) & (value < 1.5 * least), least, value)
    if dtype.itemsize > 2 or value.dtype == np.float32:
        return value.astype(dtype)
    # NumPy may go by way of f32 and round twice. Rounding to odd on that way makes the first one harmless.
    exact = value.astype(np.longdouble) if value.dtype.kind in "iu" else value
    near = exact.astype(np.float32)
    toward_zero = near.view(np.uint32) - (abs(near) > abs(exact))
    odd = toward_zero | ((near < exact) | (near > exact))
    return odd.view(np.float32).astype(dtype)
