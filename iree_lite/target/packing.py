"""Where elements of fewer than 8 bits share bytes, as IREE lays them out.

A packed tensor is a stream of bits in row-major order, the first element in the low bits of the first byte.
Rows are not padded. The passes and the interpreter both take the layout from here.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute

from iree_lite.target.elements import bits_of, bytes_of

PACKED_STORAGE = "iree_encoding.packed_storage"


def has_packed_storage(type: Attribute) -> bool:
    encoding = getattr(type, "encoding", None)
    return encoding is not None and encoding.name == PACKED_STORAGE


def bits_in_binding(type: Attribute) -> int:
    """The room that IREE gives each element of a tensor or memref. An i1 is a byte unless it is encoded."""
    bits = bits_of(type)
    shares_bytes = bits in (2, 4) or (bits == 1 and has_packed_storage(type))
    return bits if shares_bytes else 8 * bytes_of(type)


def packed_bits(type: Attribute, is_binding: bool = False) -> int | None:
    """The width of the elements of an argument, a result or a binding, if they share bytes."""
    if hasattr(type, "tensor"):  # A dispatch tensor type.
        return packed_bits(getattr(type, "tensor"), is_binding=True)  # noqa: B009
    if not (is_binding or has_packed_storage(type)):
        return None
    bits = bits_in_binding(type)
    return bits if bits < 8 else None


def has_whole_rows(shape: Sequence[int], bits: int) -> bool:
    """Whether each row of a packed tensor is certain to start at a byte."""
    return bool(shape) and shape[-1] != DYNAMIC_INDEX and shape[-1] * bits % 8 == 0


def bitcast_widths(source: Any, target: Any) -> tuple[int, int] | None:
    """The bits that a bitcast between two tensor types gives to an element of each. None if sizes differ.

    They are the widths in IREE's memory. Where only the types' own widths add up, as from 2xi8 to 16xi1,
    it is those.
    """
    shapes = source.get_shape(), target.get_shape()
    choices = [(bits_in_binding(source), bits_in_binding(target)), (bits_of(source), bits_of(target))]
    if any(DYNAMIC_INDEX in shape for shape in shapes):
        return choices[0]
    source_count, target_count = map(prod, shapes)
    for source_bits, target_bits in choices:
        if source_count * source_bits == target_count * target_bits:
            return source_bits, target_bits
    return None
