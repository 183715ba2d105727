"""The one tiling protocol: an op states its loops, and the box of each operand that a box of them needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.index import Index, clamp, minimum
from iree_lite.analysis.values import Facts, Slice, element_of, kept_axes
from iree_lite.dialects.upstream import tensor
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.pads import clip, slice_of_pad

Op = TypeVar("Op", bound=Operation)
Fetch = Callable[[int, Slice], SSAValue]
"""Gives a box of the operand with that number."""
Spans = dict[int, tuple[Index, Index]]
"""An offset and a size for some loops. The others are whole."""


class Tiler(ABC, Generic[Op]):
    def __init__(self, op: Op, facts: Facts, sizes: Sequence[Index], free: Sequence[int]) -> None:
        self.op, self.facts = op, facts
        self.sizes = list(sizes)
        """The trips of each loop."""
        self.free = list(free)
        """The loops that can be split into tiles which write different elements."""
        self.carried: list[int] = []
        """Other loops that can be split, into tiles that update the whole outputs one after another."""
        self.is_sparse = False
        """Whether the op leaves most of its result as it was, which tiles along free loops have to copy."""

    def may_reorder(self, strict_fp: bool) -> bool:
        """Whether the trips of the carried loops may run in any order."""
        return False

    def box(self, spans: Spans) -> Slice:
        pairs = [spans.get(dim, (Index(), size)) for dim, size in enumerate(self.sizes)]
        return Slice.dense([offset for offset, _ in pairs], [size for _, size in pairs])

    @abstractmethod
    def needs(self, box: Slice) -> dict[int, Slice]:
        """The box of each operand whose elements the tile reads."""

    @abstractmethod
    def tile(self, b: Builder, box: Slice, fetch: Fetch) -> Operation | SSAValue:
        """The op that computes a tile, or the tile itself if it takes none. Unread outputs start empty."""

    def operand_loops(self, number: int) -> Sequence[int | None] | None:
        """For each axis of an operand, the loop that it follows one to one. None if there is no such view."""
        return None

    def result_loops(self, number: int) -> Sequence[int | None]:
        return range(len(self.sizes))

    def result_box(self, number: int, box: Slice) -> Slice:
        pairs = [
            (Index(), Index(1)) if d is None else (box.offsets[d], box.sizes[d])
            for d in self.result_loops(number)
        ]
        return Slice.dense([offset for offset, _ in pairs], [size for _, size in pairs])

    def spans_for(self, loops: Sequence[int | None], value: SSAValue, part: Slice) -> Spans | None:
        """The tile that goes with a part of an operand or result whose axes follow `loops`, if any."""
        spans: Spans = {}
        for dim, whole, *span in zip(loops, self.facts.shape(value), part.offsets, part.sizes):
            if span != [0, whole] and (
                dim not in self.free or spans.setdefault(dim, (span[0], span[1])) != tuple(span)
            ):
                return None
        return spans

    def blank(self, b: Builder, number: int, box: Slice) -> SSAValue:
        """A new tensor for a tile of a result."""
        return shaped.empty(b, self.result_box(number, box).sizes, element_of(self.op.results[number].type))


class PadTiler(Tiler[tensor.PadOp]):
    def __init__(self, op: tensor.PadOp, facts: Facts) -> None:
        sizes = facts.shape(op.result)
        super().__init__(op, facts, sizes, range(len(sizes)))

    def needs(self, box: Slice) -> dict[int, Slice]:
        return {0: clip(Builder(self.op, self.facts), self.op, box)[0]}

    def tile(self, b: Builder, box: Slice, fetch: Fetch) -> SSAValue:
        return slice_of_pad(b, self.op, box, lambda _, part: fetch(0, part))


class SliceTiler(Tiler[tensor.ExtractSliceOp]):
    """A dense slice that keeps its rank."""

    def __init__(self, op: tensor.ExtractSliceOp, facts: Facts) -> None:
        self.slice = facts.slice(op)
        super().__init__(op, facts, self.slice.sizes, range(len(self.slice.sizes)))

    @staticmethod
    def takes(op: tensor.ExtractSliceOp, facts: Facts) -> bool:
        strides = facts.slice(op).strides
        return len(kept_axes(op, op.result)) == len(strides) and all(stride == 1 for stride in strides)

    def operand_loops(self, number: int) -> Sequence[int | None] | None:
        return self.free if number == 0 and all(offset == 0 for offset in self.slice.offsets) else None

    def spans_for(self, loops: Sequence[int | None], value: SSAValue, part: Slice) -> Spans | None:
        """A crop takes as much of a tile of its source as lies within it."""
        spans = super().spans_for(loops, value, part)
        if spans is None or value is self.op.result:
            return spans
        return {
            d: (minimum(at, self.sizes[d]), clamp(self.sizes[d] - at, 0, n)) for d, (at, n) in spans.items()
        }

    def needs(self, box: Slice) -> dict[int, Slice]:
        return {0: Slice.dense([a + b for a, b in zip(self.slice.offsets, box.offsets)], box.sizes)}

    def tile(self, b: Builder, box: Slice, fetch: Fetch) -> SSAValue:
        return fetch(0, self.needs(box)[0])
