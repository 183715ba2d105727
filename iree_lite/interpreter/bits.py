"""Elements as bits: for bitcasts, and for buffers in which several elements share a byte."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import i8
from xdsl.ir import Attribute

from iree_lite.interpreter.numbers import width_of, wrapper
from iree_lite.interpreter.values import POISON_TYPE, Array, MemRef, dtype_of
from iree_lite.target.packing import has_whole_rows


def bits_in(data: Any, type: Attribute) -> Any:
    """The encoding of each element, as an unsigned integer whose spare bits are zero."""
    unsigned = np.dtype(f"u{data.dtype.itemsize}")
    return data.view(unsigned) & unsigned.type(2 ** width_of(type) - 1)


def with_bits(bits: Any, type: Attribute) -> Any:
    """The elements whose encodings are the low bits of these unsigned integers."""
    dtype = dtype_of(type)
    if dtype.kind in "biu":
        return wrapper(type)(bits)
    return bits_in(bits.astype(f"u{dtype.itemsize}"), type).view(dtype)


def reinterpreted(
    value: Array, source: Attribute, target: Attribute, shape: Sequence[int], widths: tuple[int, int]
) -> Array:
    """An array's bits as elements of another type. `widths` are the bits that each takes, before and after.

    Bits that are missing at the end are zeros, and any too many are dropped.
    """
    old, new = widths
    count, size = math.prod(shape), dtype_of(target).itemsize

    def regrouped(stream: np.ndarray) -> np.ndarray:
        missing = max(count * new - stream.size, 0)
        return np.pad(stream.ravel(), (0, missing))[: count * new].reshape(count, new)

    words = np.ravel(value.data)
    if width_of(source) < 8 * words.itemsize:
        words = bits_in(words, source)
    stream = np.unpackbits(words.view(np.uint8).reshape(-1, words.itemsize), 1, old, bitorder="little")
    padded = np.pad(regrouped(stream), ((0, 0), (0, 8 * size - new)))
    data = np.packbits(padded, bitorder="little")
    is_narrow = width_of(target) < 8 * size
    data = (with_bits(data.view(f"u{size}"), target) if is_narrow else data.view(dtype_of(target))).reshape(
        shape
    )
    if value.poison is None or not np.count_nonzero(value.poison):
        return Array(data)
    return Array(data, regrouped(np.repeat(np.ravel(value.poison), old)).max(axis=1).reshape(shape))


def byte_count(shape: Sequence[int], width: int) -> int:
    return -(-math.prod(shape) * width // 8)


def packed(value: Array, type: Any, width: int) -> Array:
    """The bytes of a tensor: by rows if its type makes each a number of whole bytes, and else flat."""
    shape = np.shape(value.data)
    by_rows = has_whole_rows(type.get_shape(), width)
    byte_shape = [*shape[:-1], shape[-1] * width // 8] if by_rows else [byte_count(shape, width)]
    return reinterpreted(value, type, i8, byte_shape, (width, 8))


def unpacked(value: Array, type: Attribute, shape: Sequence[int], width: int) -> Array:
    return reinterpreted(value, i8, type, shape, (8, width))


class PackedBuffer(Array):
    """A binding whose elements share bytes. An element is undefined if any in its byte is."""

    __slots__ = ("_bytes", "_shape", "_type", "_width")

    def __init__(self, bytes: MemRef, type: Attribute, shape: Sequence[int], width: int) -> None:
        self._bytes, self._type, self._shape, self._width = bytes, type, shape, width
        self.exclusive = False

    def _elements(self) -> Array:
        return unpacked(self._bytes, self._type, self._shape, self._width)

    @property
    def data(self) -> np.ndarray:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self._elements().data

    @property
    def poison(self) -> Any:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self._elements().poison

    def writable(self) -> "PackedBuffer":
        self._bytes.writable()
        return self

    def assign(self, key: Any, value: Array) -> None:
        """The spare bits of the last byte are read and written as elements, so they stay as they are."""
        [size], count = self._bytes.data.shape, math.prod(self._shape)
        every = unpacked(self._bytes, self._type, [size * 8 // self._width], self._width)
        if every.poison is None:
            every.poison = np.zeros(every.data.shape, POISON_TYPE)
        every.moved(lambda array: array[:count].reshape(self._shape)).assign(key, value)
        self._bytes.assign(..., reinterpreted(every, self._type, i8, [size], (self._width, 8)))
