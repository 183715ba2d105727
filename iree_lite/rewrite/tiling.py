"""The one tiling protocol: an op states its loops, and the box of each operand that a box of them needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import Generic, Self, TypeVar

from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.index import Index, clamp, minimum
from iree_lite.analysis.schedule import Schedule, schedule_of
from iree_lite.analysis.values import Facts, Slice, element_of, kept_axes
from iree_lite.dialects.upstream import tensor
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder

Op = TypeVar("Op", bound=Operation)
Fetch = Callable[[int, Slice], SSAValue]
"""Gives a box of the operand with that number."""
Spans = dict[int, tuple[Index, Index]]
"""An offset and a size for some loops. The others are whole."""
AxisLoops = Sequence[int | None]
"""For each axis of an operand, the loop that it follows one to one, or None if it follows no loop."""


def box_of(spans: Sequence[tuple[Index, Index]]) -> Slice:
    """The box with these offsets and sizes."""
    return Slice.dense([offset for offset, _ in spans], [size for _, size in spans])


class Tiler(ABC, Generic[Op]):
    """How to compute one tile of an op, as MLIR's TilingInterface says it."""

    is_pointwise = False
    """Whether each result element is computed on its own, so that any box of it is cheap to compute."""
    is_sparse = False
    """Whether the op leaves most of its result as it was, which tiles along parallel loops have to copy."""

    def __init__(self, op: Op, facts: Facts, sizes: Sequence[Index], parallel: Sequence[int]) -> None:
        self.op, self.facts = op, facts
        self.sizes = list(sizes)
        """The trips of each loop."""
        self.parallel = list(parallel)
        """The loops that can be split into tiles which write different elements."""
        self.reduction: list[int] = []
        """Other loops that can be split, into tiles that update the whole outputs one after another."""

    @property
    def schedule(self) -> Schedule:
        """What the op's attribute says now."""
        return schedule_of(self.op, len(self.sizes))

    def resized(self, sizes: Sequence[Index]) -> Self:
        """A view of the op as if its loops had other sizes, to plan a tile of it that is not built yet."""
        view = copy(self)
        view.sizes = list(sizes)
        return view

    def may_reorder(self, strict_fp: bool) -> bool:
        """Whether the trips of the reduction loops may run in any order."""
        return False

    def independent_updates(self) -> list[int]:
        """The reduction loops whose trips update different elements. `decompose` obeys their `chunks`."""
        return []

    def box(self, spans: Spans) -> Slice:
        """The box of loops that has these spans, and all of every other loop."""
        return box_of([spans.get(dim, (Index(), size)) for dim, size in enumerate(self.sizes)])

    @abstractmethod
    def needs(self, box: Slice) -> dict[int, Slice]:
        """The box of each operand whose elements the tile reads."""

    @abstractmethod
    def tile(self, b: Builder, box: Slice, fetch: Fetch) -> Operation | SSAValue:
        """The op that computes a tile, or the tile itself if it takes none. Unread outputs start empty."""

    def operand_loops(self, number: int) -> AxisLoops | None:
        """The loops on an operand's axes. None if a box of the operand does not tell which tile reads it."""
        return None

    def result_loops(self, number: int) -> AxisLoops:
        return range(len(self.sizes))

    def result_box(self, number: int, box: Slice) -> Slice:
        """The part of a result that a tile writes."""
        unit = Index(), Index(1)
        loops = self.result_loops(number)
        return box_of([unit if dim is None else (box.offsets[dim], box.sizes[dim]) for dim in loops])

    def spans_for(self, loops: AxisLoops, value: SSAValue, part: Slice) -> Spans | None:
        """The tile that goes with a part of an operand or a result, whose axes follow `loops`.

        None if the part cuts an axis that is not a parallel loop, or cuts one loop in two different ways.
        """
        spans: Spans = {}
        for dim, whole, offset, size in zip(loops, self.facts.shape(value), part.offsets, part.sizes):
            if offset == 0 and size == whole:
                continue
            if dim not in self.parallel or spans.setdefault(dim, (offset, size)) != (offset, size):
                return None
        return spans

    def box_for_result(self, result: SSAValue, part: Slice) -> Slice:
        """The box of loops that computes a part of a result, given that `spans_for` finds one."""
        loops = self.result_loops(self.op.results.index(result))
        return self.box(self.spans_for(loops, result, part) or {})

    def empty_result(self, b: Builder, number: int, box: Slice) -> SSAValue:
        """A new tensor for a tile of a result."""
        return shaped.empty(b, self.result_box(number, box).sizes, element_of(self.op.results[number].type))


class SliceTiler(Tiler[tensor.ExtractSliceOp]):
    """A dense slice that keeps its rank."""

    is_pointwise = True

    def __init__(self, op: tensor.ExtractSliceOp, facts: Facts) -> None:
        self.slice = facts.slice(op)
        super().__init__(op, facts, self.slice.sizes, range(len(self.slice.sizes)))

    @staticmethod
    def accepts(op: tensor.ExtractSliceOp, facts: Facts) -> bool:
        strides = facts.slice(op).strides
        return len(kept_axes(op, op.result)) == len(strides) and all(stride == 1 for stride in strides)

    def operand_loops(self, number: int) -> AxisLoops | None:
        is_crop = number == 0 and all(offset == 0 for offset in self.slice.offsets)
        return self.parallel if is_crop else None

    def spans_for(self, loops: AxisLoops, value: SSAValue, part: Slice) -> Spans | None:
        """A crop takes as much of a tile of its source as lies within it."""
        spans = super().spans_for(loops, value, part)
        if spans is None or value is self.op.result:
            return spans
        return {
            dim: (minimum(offset, self.sizes[dim]), clamp(self.sizes[dim] - offset, 0, size))
            for dim, (offset, size) in spans.items()
        }

    def needs(self, box: Slice) -> dict[int, Slice]:
        offsets = [start + offset for start, offset in zip(self.slice.offsets, box.offsets)]
        return {0: Slice.dense(offsets, box.sizes)}

    def tile(self, b: Builder, box: Slice, fetch: Fetch) -> SSAValue:
        return fetch(0, self.needs(box)[0])
