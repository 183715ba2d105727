"""The types and values that lowering works with, which are far cheaper to make and compare than xDSL's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from xdsl.dialects import builtin
from xdsl.ir import Attribute, SSAValue

from iree_lite.dialects.upstream import llvm
from iree_lite.support.constants import float_from_bits
from iree_lite.target.elements import storage_bytes


class Type(NamedTuple):
    element: str
    """`ptr`, `f16`, `bf16`, `f32`, `f64` or an integer type such as `i8`."""
    lanes: int = 0
    """0 for a scalar."""

    @property
    def bits(self) -> int:
        return 64 if self.element == "ptr" else int(self.element.lstrip("bfi"))

    @property
    def bytes(self) -> int:
        """The room that one element takes in memory."""
        return storage_bytes(self.bits)

    @property
    def is_float(self) -> bool:
        return self.element[0] in "fb"

    def of(self, element: str) -> Type:
        return Type(element, self.lanes)

    def times(self, lanes: int) -> Type:
        return Type(self.element, lanes)


I1, I8, I32, I64, PTR = map(Type, ("i1", "i8", "i32", "i64", "ptr"))


@cache
def mlir_type(type: Type) -> Any:
    if type.lanes:
        return builtin.VectorType(mlir_type(type.times(0)), [type.lanes])
    if type == PTR:
        return llvm.PTR
    return getattr(builtin, type.element) if type.is_float else builtin.IntegerType(type.bits)


@dataclass(eq=False, slots=True)
class Value:
    type: Type
    serial: int
    """Grows with the time of making, so that a value from outside a loop sorts before those in it."""
    ssa: SSAValue | None = None
    known: tuple[int, ...] | None = None
    """For a constant, the bits of each lane as a signed number. True is -1."""

    @property
    def uniform(self) -> int | None:
        """The number in every lane, if that is one constant."""
        return self.known[0] if self.known and len(set(self.known)) == 1 else None


def literal(type: Type, lanes: Sequence[int]) -> Attribute:
    data = b"".join(lane.to_bytes(type.bytes, "little", signed=True) for lane in lanes)
    if type.lanes:
        return builtin.DenseIntOrFPElementsAttr(mlir_type(type), builtin.BytesAttr(data))
    if type.is_float:
        return float_from_bits(lanes[0] % 2**type.bits, mlir_type(type))
    return builtin.IntegerAttr(lanes[0], mlir_type(type))
