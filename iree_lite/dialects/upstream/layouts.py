"""The strides and offset of each kind of memref view, as MLIR infers them. None means dynamic."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr, StridedLayoutAttr

from iree_lite.dialects.upstream.slices import Index, Slice


class Layout(NamedTuple):
    strides: tuple[int | None, ...]
    offset: int | None

    def attribute(self) -> StridedLayoutAttr:
        return StridedLayoutAttr(self.strides, self.offset)


def known(index: Index | None) -> int | None:
    return index if isinstance(index, int) and index != DYNAMIC_INDEX else None


def _times(first: Index | None, second: Index | None) -> int | None:
    a, b = known(first), known(second)
    if a == 0 or b == 0:
        return 0
    return None if a is None or b is None else a * b


def _row_major(sizes: Sequence[int], innermost: int | None) -> list[int | None]:
    strides = [innermost]
    for size in reversed(sizes):
        strides.insert(0, _times(strides[0], size))
    return strides[1:]


def has_identity_layout(type: MemRefType[Any]) -> bool:
    return isinstance(type.layout, NoneAttr)


def layout_of(type: MemRefType[Any]) -> Layout:
    if isinstance(type.layout, StridedLayoutAttr):
        return Layout(tuple(type.layout.get_strides()), type.layout.get_offset())
    # MLIR calls the strides outside an empty dimension dynamic.
    return Layout(tuple(_row_major([size or DYNAMIC_INDEX for size in type.get_shape()], 1)), 0)


def sliced(source: MemRefType[Any], slice: Slice) -> Layout:
    """The layout of a subview, before any dimension is dropped."""
    strides, offset = layout_of(source)
    for term in map(_times, slice.offsets, strides):
        offset = None if offset is None or term is None else offset + term
    return Layout(tuple(map(_times, slice.strides, strides)), offset)


def transposed(source: MemRefType[Any], permutation: Sequence[int]) -> Layout:
    strides, offset = layout_of(source)
    return Layout(tuple(strides[dimension] for dimension in permutation), offset)


def expanded(source: MemRefType[Any], groups: list[list[int]], shape: Sequence[int]) -> Layout:
    strides, offset = layout_of(source)
    parts = (_row_major([shape[d] for d in group], stride) for group, stride in zip(groups, strides))
    return Layout(tuple(stride for part in parts for stride in part) or (1,) * len(shape), offset)


def collapsed(source: MemRefType[Any], groups: list[list[int]]) -> Layout | None:
    """The layout after collapse_shape, or None if a group is known not to be contiguous."""
    (strides, offset), shape = layout_of(source), source.get_shape()
    result: list[int | None] = []
    for group in groups:
        inner = next((d for d in reversed(group) if shape[d] != 1), group[0])
        # A dynamic size may turn out to be 1, and then its stride says nothing.
        stride = strides[inner] if shape[inner] != DYNAMIC_INDEX or inner == group[0] else None
        for d, needed in zip(group, _row_major([shape[d] for d in group], stride)):
            if shape[d] != 1 and None not in (needed, strides[d]) and needed != strides[d]:
                return None
        result.append(stride)
    return Layout(tuple(result), offset)
