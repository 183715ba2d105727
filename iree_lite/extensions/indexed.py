"""What gather and scatter share: slices of a table, picked by a tensor of indices."""

from collections.abc import Sequence
from typing import TypeVar

from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import (
    Facts,
    static_shape,
)
from iree_lite.dialects.linalg_ext import IndexedOp
from iree_lite.dialects.upstream import arith
from iree_lite.extensions.base import AxisExtension
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.tiling import AxisLoops

AnyIndexedOp = TypeVar("AnyIndexedOp", bound=IndexedOp)


class IndexedExtension(AxisExtension[AnyIndexedOp]):
    """The loops are the axes of the slices: those of the batch of indices, then those within a slice."""

    def __init__(self, op: AnyIndexedOp, facts: Facts) -> None:
        every, batch = range(len(static_shape(op.slices))), range(op.batch_rank)
        axes: list[AxisLoops] = [[*batch, None][: len(static_shape(operand))] for operand in op.operands]
        axes[op.SLICES] = every
        axes[op.TABLE] = [*[None] * len(op.axes), *every[len(batch) :]]
        super().__init__(op, facts, axes, [dim for dim in axes[-1] if dim is not None])


def index_positions(op: IndexedOp, batch: Sequence[Index]) -> list[list[Index]]:
    """For each indexed axis of the table, where the index of a batch element is."""
    rank = len(static_shape(op.indices))
    return [[*batch, Index(op.axes.index(axis))][:rank] for axis in range(len(op.axes))]


def is_set(b: Builder, mask: SSAValue) -> SSAValue:
    return mask if mask.type == i1 else b.cast(arith.TruncIOp, mask, i1)
