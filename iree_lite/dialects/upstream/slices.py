"""Index lists that mix numbers and values, as in `[0, %i]`, and the slices made of three of them.

Such a list is stored as an array property with DYNAMIC_INDEX in the place of each value, and a
variadic operand that holds the values.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, IndexType, i64
from xdsl.dialects.utils import get_dynamic_index_list, split_dynamic_index_list, verify_dynamic_index_list
from xdsl.ir import Attribute, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from iree_lite.dialects.upstream.common import require, shape_of, verify_same_element

Index = int | SSAValue
_Item = TypeVar("_Item")


def mixed(static: DenseArrayBase[Any], dynamic: Sequence[SSAValue]) -> list[Index]:
    """The list that a property and its operands stand for."""
    numbers = static.get_values()
    verify_dynamic_index_list(numbers, dynamic, DYNAMIC_INDEX)
    return get_dynamic_index_list(numbers, dynamic, DYNAMIC_INDEX)


def split(indices: Sequence[Index]) -> tuple[DenseArrayBase[Any], list[SSAValue]]:
    """The property and the operands that store a list."""
    static, dynamic = split_dynamic_index_list(indices, DYNAMIC_INDEX)
    return DenseArrayBase.from_list(i64, static), dynamic


def static_shape(sizes: Sequence[Index]) -> tuple[int, ...]:
    return tuple(size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes)


def parse_indices(parser: Parser, delimiter: Parser.Delimiter = Parser.Delimiter.SQUARE) -> list[Index]:
    def parse_index() -> Index:
        return parser.parse_optional_operand(IndexType()) or parser.parse_integer(allow_boolean=False)

    return parser.parse_comma_separated_list(delimiter, parse_index)


def print_indices(printer: Printer, indices: Sequence[Index], brackets: str = "[]") -> None:
    with printer.delimited(*brackets):
        printer.print_list(
            indices, lambda i: printer.print_int(i) if isinstance(i, int) else printer.print_operand(i)
        )


class Slice(NamedTuple):
    offsets: list[Index]
    sizes: list[Index]
    strides: list[Index]


def slice_of(op: Any) -> Slice:
    """The slice of an op with the fields `offsets`, `sizes`, `strides` and their `static_` twins."""
    return Slice(
        mixed(op.static_offsets, op.offsets),
        mixed(op.static_sizes, op.sizes),
        mixed(op.static_strides, op.strides),
    )


def kept_dimensions(
    sizes: Sequence[int], full: Sequence[_Item], reduced: Sequence[_Item]
) -> list[int] | None:
    """The positions of `full` that spell `reduced`, if only dimensions of size 1 need be dropped."""
    kept: list[int] = []
    for dimension, item in enumerate(full):
        if len(kept) < len(reduced) and item == reduced[len(kept)]:
            kept.append(dimension)
        elif sizes[dimension] != 1:
            return None
    return kept if len(kept) == len(reduced) else None


def verify_slice(slice: Slice, whole: Attribute, part: Attribute) -> None:
    """Check that the slice lies in `whole` as far as is known, and that `part` is its type."""
    shape = shape_of(whole)
    for name, indices in zip(slice._fields, slice):
        require(len(indices) == len(shape), "needs {} {}, but has {}", len(shape), name, len(indices))
    for dimension, (extent, offset, size, stride) in enumerate(zip(shape, *slice)):
        for name, index in (("offset", offset), ("size", size)):
            require(not isinstance(index, int) or index >= 0, "{} {} is negative", name, index)
        if extent == DYNAMIC_INDEX or not isinstance(offset, int):
            continue
        message = "slice is out of bounds: it reaches index {} of dimension {}, whose size is {}"
        if isinstance(size, int) and size > 0:
            last = offset + (size - 1) * stride if isinstance(stride, int) else offset
            for index in (offset, last):
                require(0 <= index < extent, message, index, dimension, extent)
        require(offset <= extent, message, offset, dimension, extent)
    verify_same_element(whole, part)
    sizes = static_shape(slice.sizes)
    kept = kept_dimensions(sizes, sizes, shape_of(part))
    require(kept is not None, "{} does not match the slice's sizes {}", part, sizes)
