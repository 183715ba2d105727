"""The exact bits of constants, which Python's conversions between float widths do not keep for NaNs."""

import struct
from math import copysign

from xdsl.dialects.builtin import AnyFloat, DenseResourceAttr, FloatAttr, FloatData

_FRACTION_BITS = {"f8E5M2": 2, "f16": 10, "bf16": 7, "f32": 23}
"""Of the types whose NaNs have a payload that a Python float would lose."""


class Blob(bytes):
    """The data of a dense attribute that was written as `dense_resource<key>`, and prints that way."""

    key: str
    alignment: bytes


def float_from_bits(bits: int, type: AnyFloat) -> FloatAttr:
    (value,) = type.unpack(bits.to_bytes(type.compile_time_size, "little"), 1)
    if value != value and (width := _FRACTION_BITS.get(type.name)):
        sign, fraction = bits >> (type.bitwidth - 1), bits % 2**width
        (value,) = struct.unpack("<d", struct.pack("<Q", sign << 63 | 0x7FF << 52 | fraction << (52 - width)))
    elif value != value:
        value = copysign(value, -(bits >> (type.bitwidth - 1)))
    return FloatAttr.new([FloatData(value), type])


def float_bits(value: float, type: AnyFloat) -> int:
    """The encoding of a value that `type` can hold. A signalling NaN stays one."""
    if value != value and (width := _FRACTION_BITS.get(type.name)):
        (double,) = struct.unpack("<Q", struct.pack("<d", value))
        exponent = 2 ** (type.bitwidth - 1) - 2**width
        return double >> 63 << (type.bitwidth - 1) | exponent | double % 2**52 >> (52 - width)
    return int.from_bytes(type.pack((value,)), "little")


def missing_blob(resource: DenseResourceAttr) -> str:
    """What to say when the data of a resource is needed, but the file did not have it."""
    cure = "export it again with its dialect_resources, and without the --mlir-elide-... flags"
    return f"dense_resource<{resource.resource_handle.data}> has no data in this file; {cure}"
