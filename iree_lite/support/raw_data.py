"""The bytes of dense constants whose elements do not fill a C type, such as i4 and i24.

xDSL holds such an element in the next larger C type. MLIR's hex gives it the fewest whole bytes, with
zeros in the spare bits. Packed data has several to a byte. Only that needs NumPy, which is slow to import.
"""

from functools import cache
from typing import Any

from xdsl.dialects.builtin import FixedBitwidthType, IntegerType, Signedness


def has_spare_bits(element: Any) -> bool:
    return isinstance(element, FixedBitwidthType) and element.bitwidth < 8 * element.compile_time_size


@cache
def _low_bits(width: int) -> bytes:
    """A table for `bytes.translate` that keeps the low `width` bits of a byte."""
    return bytes(byte % 2**width for byte in range(256))


def from_raw_data(data: bytes, element: Any) -> bytes:
    """MLIR's layout as xDSL's."""
    raw_size, size = -(-element.bitwidth // 8), element.compile_time_size
    top_width = element.bitwidth - 8 * (raw_size - 1)
    top = data[raw_size - 1 :: raw_size].translate(_low_bits(top_width))
    result = bytearray(len(top) * size)
    if isinstance(element, IntegerType) and element.signedness.data != Signedness.UNSIGNED:
        half = 2 ** (top_width - 1)
        for place in range(raw_size, size):
            result[place::size] = top.translate(bytes(0xFF * (byte >= half) for byte in range(256)))
        top = top.translate(bytes(((byte ^ half) - half) % 256 for byte in range(256)))
    for place in range(raw_size - 1):
        result[place::size] = data[place::raw_size]
    result[raw_size - 1 :: size] = top
    return bytes(result)


def to_raw_data(data: bytes, element: Any) -> bytes:
    """xDSL's layout as MLIR's."""
    if not has_spare_bits(element):
        return data
    raw_size, size = -(-element.bitwidth // 8), element.compile_time_size
    result = bytearray(len(data) // size * raw_size)
    for place in range(raw_size):
        result[place::raw_size] = data[place::size].translate(_low_bits(min(element.bitwidth - 8 * place, 8)))
    return bytes(result)


def unpacked_data(data: bytes, width: int, count: int) -> bytes:
    """A byte for each of `count` packed elements."""
    import numpy as np

    packed = np.frombuffer(data, np.uint8)
    fields = [(packed >> shift) & (2**width - 1) for shift in range(0, 8, width)]
    return np.stack(fields, axis=1).ravel()[:count].tobytes()


def packed_data(data: bytes, width: int) -> bytes:
    """The reverse of `unpacked_data`."""
    import numpy as np

    per_byte = 8 // width
    fields = np.frombuffer(data + bytes(-len(data) % per_byte), np.uint8) & (2**width - 1)
    shifted = [fields[place::per_byte] * 2 ** (place * width) for place in range(per_byte)]
    return np.bitwise_or.reduce(shifted).tobytes()
