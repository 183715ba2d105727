"""What the ops that work along rows share: scan, sort, topk and arg_compare."""

from collections.abc import Sequence
from typing import TypeVar

from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue

from iree_lite.analysis.access import contiguous_axis
from iree_lite.analysis.index import Index
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import Facts, static_shape
from iree_lite.dialects.linalg_ext import RowOp
from iree_lite.dialects.upstream import arith
from iree_lite.extensions.base import AxisExtension
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import inline
from iree_lite.target.machines import Target

Values = list[SSAValue]
AnyRowOp = TypeVar("AnyRowOp", bound=RowOp)

_COLUMN_VECTORS = 8
"""Where rows lie across memory, a tile takes so many vectors of them, to use whole cache lines."""


class RowExtension(AxisExtension[AnyRowOp]):
    """The loops are the axes of the first input, and all but that along the rows are parallel."""

    def __init__(self, op: AnyRowOp, facts: Facts) -> None:
        every = range(len(static_shape(op.operands[0])))
        parallel = [dim for dim in every if dim != op.dimension]
        whole_rows = [dim if dim in parallel else None for dim in every]
        others = [whole_rows if len(static_shape(x)) == len(every) else parallel for x in op.operands[1:]]
        super().__init__(op, facts, [every, *others], parallel)

    def contiguous_rows_per_tile(self, lanes: int) -> int:
        """How many rows a tile takes if each lies along memory."""
        return 1

    def tile_hint(self, target: Target) -> Schedule:
        lanes = target.vector_bytes // 4
        is_contiguous = contiguous_axis(self.op.operands[0]) == self.op.dimension
        rows = self.contiguous_rows_per_tile(lanes) if is_contiguous else _COLUMN_VECTORS * lanes
        return Schedule(tiles=(self.tile_sizes(self.parallel, rows),), static_tiles=True)


def call_body(b: Builder, op: RowOp, *arguments: SSAValue) -> SSAValue:
    return inline(b, op.body.block, dict(zip(op.body.block.args, arguments)))[0]


def with_axis(others: Sequence[Index], axis: int, index: Index | int) -> list[Index]:
    return [*others[:axis], Index.of(index), *others[axis:]]


def without_axis(sizes: Sequence[Index], axis: int) -> list[Index]:
    return [*sizes[:axis], *sizes[axis + 1 :]]


def negated(b: Builder, condition: SSAValue) -> SSAValue:
    return b.binary(arith.XOrIOp, condition, b.constant(1, i1))


def precedes(b: Builder, op: RowOp, first: Sequence[SSAValue], second: Sequence[SSAValue]) -> SSAValue:
    """Whether `first` comes strictly before `second`, even if the body is also true of equal elements."""
    forward, backward = (
        call_body(b, op, *(x for pair in zip(*sides) for x in pair))
        for sides in ((first, second), (second, first))
    )
    return b.binary(arith.AndIOp, forward, negated(b, backward))
