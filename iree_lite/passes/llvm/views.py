"""A memref at compile time: two pointers, and index forms for its offset, sizes and strides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import MemRefType, NoneAttr
from xdsl.ir import Attribute

from iree_lite.analysis.index import Index
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.values import Type, Value
from iree_lite.target.elements import find_element


@dataclass(frozen=True)
class View:
    element: Type
    allocated: Value
    """What to free; null for memory that is not the heap's."""
    aligned: Value
    offset: Index
    sizes: Sequence[Index]
    strides: Sequence[Index]

    @property
    def stored(self) -> Type:
        return in_memory(self.element)

    def position(self, b: Builder, indices: Sequence[Index]) -> Index:
        """How many elements after the view's first the one at `indices` is."""
        return sum((b.product(index, stride) for index, stride in zip(indices, self.strides)), Index())

    def address(self, b: Builder, position: Index | int = 0) -> Value:
        return b.advance(self.aligned, self.offset + position, self.stored)

    def as_real(self) -> View:
        """Complex elements as pairs of floats, along one more axis."""
        return replace(
            self,
            element=Type(f"f{self.element.bits // 2}"),
            offset=self.offset * 2,
            sizes=[*self.sizes, Index(2)],
            strides=[*(stride * 2 for stride in self.strides), Index(1)],
        )

    def conformed(self, b: Builder, type: MemRefType) -> View:
        """The same view, with constants wherever `type` states them."""
        sizes = [Index(n) if n >= 0 else size for n, size in zip(type.get_shape(), self.sizes)]
        if isinstance(type.layout, NoneAttr):
            return replace(self, offset=Index(), sizes=sizes, strides=row_major(b, sizes))
        offset, stated = type.get_offset(), type.get_strides() or ()
        strides = [stride if n is None else Index(n) for n, stride in zip(stated, self.strides)]
        return replace(
            self, offset=self.offset if offset is None else Index(offset), sizes=sizes, strides=strides
        )


def row_major(b: Builder, sizes: Sequence[Index], innermost: Index | int = 1) -> list[Index]:
    strides = [Index.of(innermost)]
    for size in reversed(sizes[1:]):
        strides.insert(0, b.product(strides[0], size))
    return strides[: len(sizes)]


def in_memory(type: Type) -> Type:
    """Integers take whole bytes in memory and in C's hands; i1 is a byte."""
    return type if type.is_float or type.element == "ptr" else type.of(f"i{8 * type.bytes}")


def extends_sign(type: Attribute) -> bool:
    """Whether the spare bits of a stored element of this type repeat its sign."""
    row = find_element(type)
    return row is not None and row.extends_sign


def to_memory(b: Builder, value: Value, is_signed: bool) -> Value:
    return b.cast("sext" if is_signed else "zext", value, in_memory(value.type).element)


def from_memory(b: Builder, value: Value, element: str) -> Value:
    """Spare bits may hold anything. An i1 is true unless its byte is 0."""
    return b.compare("ne", value, 0) if element == "i1" else b.cast("trunc", value, element)
