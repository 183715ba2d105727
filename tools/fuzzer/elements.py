"""The element types that programs use. This table is the fuzzer's own, so that it checks the compiler's."""

import ml_dtypes
import numpy as np

_FLOATS = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E8M0FNU": ml_dtypes.float8_e8m0fnu,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
}
FLOAT_BITS = {name: ml_dtypes.finfo(dtype).bits for name, dtype in _FLOATS.items()}
EXACT = {
    **{"bf16": 2**8, "f16": 2**11, "f32": 2**24, "f64": 2**24},
    **{"f8E4M3FN": 16, "f8E4M3FNUZ": 16, "f8E5M2": 8, "f8E5M2FNUZ": 8},
}
"""The floats that programs compute with, each with a magnitude up to which it holds every whole number."""
BITS = {f"i{bits}": bits for bits in range(1, 65)} | {"index": 64}
"""The integers that programs compute with."""
SIGNED_BITS = {f"{sign}{bits}": bits for sign in ("si", "ui") for bits in range(2, 65)}
COMPLEX = {"complex<f32>": "f32", "complex<f64>": "f64"}
WIDTHS = FLOAT_BITS | SIGNED_BITS | {name: bits for name, bits in BITS.items() if name != "index"}
"""The types that a bitcast takes."""

USUAL = (*["f32"] * 7, *["i32"] * 3, "bf16", "f16", "f64", "i1", "i8", "i16", "i64", "index")
FAMILIES = {
    "usual": (),
    "widths": (*["i4", "i2", "i24", "i48"] * 12, *(name for name in BITS if name not in USUAL)),
    "signs": (*["ui8", "si8", "ui16", "ui32", "si32", "ui64", "ui4", "si4"] * 12, *SIGNED_BITS),
    "floats": tuple(name for name, bits in FLOAT_BITS.items() if bits <= 8),
    "complex": tuple(COMPLEX),
}
"""A program has the usual types, and a few from one of these."""


def is_opaque(element: str) -> bool:
    """Whether the general recipes only move such elements, and leave the rest to those of conversions.py."""
    return element not in EXACT and element not in BITS


def wrapped(number: int, element: str) -> int:
    """The number that an integer type holds in place of this one."""
    half = 2 ** (BITS[element] - 1)
    return number % 2 if element == "i1" else (number + half) % (2 * half) - half


def dtype_of(element: str) -> np.dtype:
    """The NumPy type of an argument. An integer takes the next larger C type."""
    if element in _FLOATS:
        return np.dtype(_FLOATS[element])
    if element in COMPLEX:
        return np.dtype(f"complex{2 * FLOAT_BITS[COMPLEX[element]]}")
    if element == "i1":
        return np.dtype(bool)
    bits = BITS.get(element) or SIGNED_BITS[element]
    stored = next(size for size in (8, 16, 32, 64) if size >= bits)
    return np.dtype(f"{'uint' if element.startswith('u') else 'int'}{stored}")


def random_array(random: np.random.Generator, shape: tuple[int, ...], element: str, most: int) -> np.ndarray:
    """Floats are whole numbers up to `most`, or any bits if they are opaque. Integers have any size."""
    dtype = dtype_of(element)
    if element in EXACT:
        return np.asarray(random.integers(-most, most, shape)).astype(dtype)
    if element in COMPLEX:
        real, imaginary = random.integers(-most, most, (2, *shape))
        return np.asarray(real + 1j * imaginary).astype(dtype)
    if element in FLOAT_BITS:
        return np.asarray(random.integers(0, 2 ** FLOAT_BITS[element], shape, np.uint8)).view(dtype)
    # An index is left room, since the compiler may take it that sums and products of indices do not wrap.
    bits = min(WIDTHS.get(element, 41), int(random.choice([4, 8, 64])))
    if element.startswith("u"):
        return np.asarray(random.integers(0, 2**bits, shape, np.uint64)).astype(dtype)
    return np.asarray(random.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), shape)).astype(dtype)
