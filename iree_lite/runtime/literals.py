"""Arrays spelled as for iree-run-module: `2x3xf32=1`, `2x2xi32=[1 2][3 4]`, `@x.npy`, `4xf32=@x.bin`."""

import io
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from iree_lite.interpreter.bits import byte_count
from iree_lite.interpreter.numbers import rounded
from iree_lite.interpreter.values import FLOATS, zeros
from iree_lite.runtime.interface import type_of
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.elements import ELEMENTS, Element

_TYPED = re.compile(r"((?:\d+x)*)(b?f\d\w*|[su]?i\d+|index|complex<\w+>)(?:=(.*))?", re.DOTALL)


def parse_literal(text: str) -> np.ndarray | int | float:
    try:
        if text.startswith("@"):
            array = np.load(text[1:])
            if not isinstance(array, np.ndarray):
                raise ValueError("it holds more than one array")
            return array.view(FLOATS["bf16"]) if array.dtype == "V2" else array  # .npy has no name for bf16.
        if not (match := _TYPED.fullmatch(text)):
            return int(text) if re.fullmatch(r"[-+]?\d+", text) else float(text)
        if match[2] not in ELEMENTS:
            raise ValueError(f"there is no element type {match[2]}")
        return _elements(
            match[3] or "0", [int(size) for size in match[1].split("x")[:-1]], ELEMENTS[match[2]]
        )
    except (OSError, ValueError, OverflowError, EOFError) as error:
        reason = getattr(error, "strerror", None) or error
        raise CompileError(None, f"cannot read the value '{text[:60]}': {reason}") from None


def _elements(text: str, shape: list[int], element: Element) -> np.ndarray:
    words, dtype = re.findall(r"[^\s,\[\]]+", text), element.dtype
    if text.startswith("@"):
        values = np.frombuffer(raw := Path(text[1:]).read_bytes(), dtype)
        if element.bits < 8 and values.size == byte_count(shape, element.bits) < math.prod(shape):
            return np.frombuffer(raw, np.uint8)  # Packed, as iree-run-module takes it.
    elif element.kind == "complex":
        if len(words) % 2 and text != "0":
            raise ValueError("a complex number is written as its real and its imaginary part")
        values = _elements(text, [max(len(words), 2)], ELEMENTS[element.compute]).view(dtype)
    elif dtype in FLOATS.values():
        with np.errstate(over="ignore"):
            values = rounded(np.array([*map(float, words)]), dtype)
    else:
        numbers, span = [*map(int, words)], 2**element.bits
        if not all(-span // 2 <= number < span for number in numbers):
            raise ValueError("a number does not fit the type")
        sign = span // 2 if element.has_signed_c_type else 0
        values = np.array([(number + sign) % span - sign for number in numbers], dtype)
    if values.size not in (1, math.prod(shape)):
        raise ValueError(f"expected 1 or {math.prod(shape)} elements, but found {values.size}")
    array = zeros(shape, dtype)
    array.flat[:] = values
    return array


def _word(number: Any) -> str:
    if number.dtype.kind == "c":
        return f"{_word(number.real)},{_word(number.imag)}"
    return str(int(number) if number.dtype == bool else number).removesuffix(".0")


def format_literal(array: np.ndarray, limit: int = 1024) -> str:
    """The array as `parse_literal` reads it, cut short after `limit` elements."""
    words = [_word(x) for x in array.flat[:limit]]
    for size in array.shape[:0:-1] if words else ():
        words = [f"[{' '.join(words[i : i + size])}]" for i in range(0, len(words), size)]
    body = " ".join(words).replace("] [", "][")
    return f"{type_of(array)}={body}{'...' * (array.size > limit)}"


def npy_bytes(array: np.ndarray) -> bytes:
    stream = io.BytesIO()
    # NumPy cannot read back the name that ml_dtypes gives to f8E5M2.
    np.save(stream, array.view("V1") if array.dtype == FLOATS["f8E5M2"] else array)
    return stream.getvalue()
