"""Dense constants whose elements are all the same. A large one holds its element only once."""

from math import prod
from typing import Any

from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr, TensorType

from iree_lite.support.mapped import in_pieces

MAX_EXPANDED_ELEMENTS = 1024
"""A splat tensor of more elements is never expanded. Smaller ones, such as strides, hold every element."""


def is_large(type: Any) -> bool:
    return isinstance(type, TensorType) and prod(type.get_shape()) > MAX_EXPANDED_ELEMENTS


def splat(type: Any, element: bytes) -> DenseIntOrFPElementsAttr:
    """The constant of a tensor or vector type that has the same bytes in every element."""
    count = 1 if is_large(type) else prod(type.get_shape())
    return DenseIntOrFPElementsAttr(type, BytesAttr(element * count))


def splat_of(type: Any, number: float) -> DenseIntOrFPElementsAttr:
    one = DenseIntOrFPElementsAttr.from_list(TensorType(type.element_type, []), [number])  # pyright: ignore
    return splat(type, one.data.data)


def repeated_element(literal: DenseIntOrFPElementsAttr) -> bytes | None:
    """The bytes of a constant's element, if all are the same."""
    data, size = literal.data.data, literal.get_element_type().compile_time_size
    if not data or data[size : 2 * size] not in (b"", data[:size]):
        return None
    pairs = zip(in_pieces([memoryview(data)[size:]]), in_pieces([memoryview(data)[:-size]]))
    return bytes(data[:size]) if all(bytes(a) == bytes(b) for a, b in pairs) else None


def dense_bytes(literal: Any) -> int:
    """The room that a dense constant takes with every element laid out."""
    return prod(literal.get_shape()) * literal.get_element_type().compile_time_size
