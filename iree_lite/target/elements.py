"""The table of element types. Nothing else works out an element's size, C type or NumPy type.

An element lies in memory in one of two ways. *Stored*, it takes the next larger C type: an `i4` is a byte
and an `i24` is four. *Packed*, several share a byte, low bits first; see `passes/normalize/packed.py`.
"""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from xdsl.dialects.builtin import ComplexType, IntegerType
from xdsl.ir import Attribute

if TYPE_CHECKING:
    import numpy as np

MAX_INTEGER_BITS = 64
"""Wider integers are read and printed, but have no row: they are neither compiled nor interpreted."""


@dataclass(frozen=True)
class FloatFormat:
    """How a float encodes numbers. Conversions to and from the compute type are derived from this."""

    exponent_bits: int
    fraction_bits: int
    bias: int
    nan: Literal["ieee", "all_ones", "negative_zero", "none"] = "ieee"
    """Which bits are a NaN. Only "ieee" has infinities, in the highest exponent. The others overflow to
    their NaN, or to their largest number if they have none."""

    @property
    def is_scale(self) -> bool:
        """Whether a value is just an exponent: a power of two, with no sign and no zero."""
        return not self.fraction_bits

    @property
    def precision(self) -> int:
        """The significant bits of a normal number."""
        return self.fraction_bits + 1


@dataclass(frozen=True)
class Element:
    name: str
    """As MLIR spells the type."""
    kind: Literal["signless", "signed", "unsigned", "float", "complex"]
    bits: int
    compute: str
    """The name of the type that arithmetic is done in. A type that the CPU has names itself."""
    c_type: str
    numpy_name: str
    """The name of a type of NumPy or of ml_dtypes."""
    format: FloatFormat | None = None

    @property
    def bytes(self) -> int:
        """The room that one stored element takes."""
        return storage_bytes(self.bits)

    @property
    def dtype(self) -> "np.dtype[Any]":
        return _dtype(self.numpy_name)

    @property
    def is_emulated(self) -> bool:
        """Whether values are kept as their bits, and converted to another type for arithmetic."""
        return self.kind == "float" and self.compute != self.name

    @property
    def has_signed_c_type(self) -> bool:
        return self.c_type.startswith("int")

    @property
    def extends_sign(self) -> bool:
        """Whether a stored element's spare bits repeat its sign. A signless type has zeros there."""
        return self.kind == "signed"


def storage_bytes(bits: int) -> int:
    """The size of the smallest C type that holds so many bits. LLVM lays out integers in the same way."""
    whole_bytes = (bits + 7) // 8
    return 1 << (whole_bytes - 1).bit_length()


@cache
def _dtype(name: str) -> "np.dtype[Any]":
    # NumPy is slow to import, and most compilations never need it. ml_dtypes is several times slower.
    import numpy as np

    if hasattr(np, name):
        return np.dtype(name)
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name))


def _integer(kind: Literal["signless", "signed", "unsigned"], bits: int) -> Element:
    name = {"signless": "i", "signed": "si", "unsigned": "ui"}[kind] + str(bits)
    if bits == 1:
        return Element(name, kind, bits, name, "uint8_t", "bool")
    stored = f"{'uint' if kind == 'unsigned' else 'int'}{8 * storage_bytes(bits)}"
    return Element(name, kind, bits, name, f"{stored}_t", stored)


def _small_float(name: str, bits: int, numpy_name: str, format: FloatFormat) -> Element:
    return Element(name, "float", bits, "f32", "uint8_t", numpy_name, format)


_ROWS = [
    *(
        _integer(kind, bits)
        for kind in ("signless", "signed", "unsigned")
        for bits in range(1, MAX_INTEGER_BITS + 1)
    ),
    Element("index", "signless", 64, "index", "int64_t", "int64"),
    Element("f16", "float", 16, "f32", "uint16_t", "float16", FloatFormat(5, 10, 15)),
    Element("bf16", "float", 16, "f32", "uint16_t", "bfloat16", FloatFormat(8, 7, 127)),
    Element("f32", "float", 32, "f32", "float", "float32", FloatFormat(8, 23, 127)),
    Element("f64", "float", 64, "f64", "double", "float64", FloatFormat(11, 52, 1023)),
    _small_float("f8E5M2", 8, "float8_e5m2", FloatFormat(5, 2, 15)),
    _small_float("f8E4M3FN", 8, "float8_e4m3fn", FloatFormat(4, 3, 7, "all_ones")),
    _small_float("f8E5M2FNUZ", 8, "float8_e5m2fnuz", FloatFormat(5, 2, 16, "negative_zero")),
    _small_float("f8E4M3FNUZ", 8, "float8_e4m3fnuz", FloatFormat(4, 3, 8, "negative_zero")),
    _small_float("f8E8M0FNU", 8, "float8_e8m0fnu", FloatFormat(8, 0, 127, "all_ones")),
    _small_float("f4E2M1FN", 4, "float4_e2m1fn", FloatFormat(2, 1, 1, "none")),
    Element("complex<f32>", "complex", 64, "f32", "iree_lite_complex_f32", "complex64"),
    Element("complex<f64>", "complex", 128, "f64", "iree_lite_complex_f64", "complex128"),
]
ELEMENTS = {row.name: row for row in _ROWS}


def find_element(type: Attribute) -> Element | None:
    """The row of a scalar type, or of the elements of a tensor, memref or vector. None if it has no row."""
    if type.__class__ is not ComplexType:  # isinstance is slow on xDSL's classes.
        type = getattr(type, "element_type", type)
    return ELEMENTS.get(_name_of(type))


def element(type: Attribute) -> Element:
    """Like `find_element`, for a type that is known to have a row."""
    row = find_element(type)
    assert row is not None, f"{type} is not in the table of element types"
    return row


_INTEGER_PREFIXES = {"SIGNLESS": "i", "SIGNED": "si", "UNSIGNED": "ui"}


def _name_of(type: Any) -> str:
    """The spelling of a scalar type, without the cost of a printer."""
    if type.__class__ is IntegerType:
        return f"{_INTEGER_PREFIXES[type.signedness.data.name]}{type.width.data}"
    if type.__class__ is ComplexType:
        return f"complex<{_name_of(type.element_type)}>"
    return type.name


def bits_of(type: Attribute) -> int:
    """The width of a scalar type, or of a shaped type's elements.

    A type without a row has the width that MLIR gives it, or that of a pointer, so that it passes through
    the early stages and is refused at its line by the one that would have to compute with it.
    """
    if row := find_element(type):
        return row.bits
    return getattr(getattr(type, "element_type", type), "bitwidth", 64)


def bytes_of(type: Attribute) -> int:
    """The room that one stored element of the type takes."""
    return storage_bytes(bits_of(type))


def is_small_float(type: Attribute) -> bool:
    """Whether a float has 8 bits or fewer. Such a type may lack an infinity, a NaN, -0 or even 0, so no
    rewrite may count on those, or on an op having an identity."""
    row = find_element(type)
    return row is not None and row.kind == "float" and row.bits <= 8
