"""Tiles of the LinalgExt ops whose operands follow their loops axis by axis: all but Winograd."""

from collections.abc import Sequence

from xdsl.ir import Operation

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import Facts, Slice, is_tensor, static_shape
from iree_lite.dialects import linalg_ext
from iree_lite.dialects.upstream import arith
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.tiling import Fetch, Tiler

Loops = Sequence[int | None]
"""For each axis of an operand, the loop that it follows. None is an axis that every tile needs whole."""


def _attention_loops(op: linalg_ext.AttentionOp) -> tuple[list[Loops], Sequence[int]]:
    return [op.loops_of(number) for number in range(len(op.operands))], op.loops_of(-1)


def _indexed_loops(op: linalg_ext.IndexedOp) -> tuple[list[Loops], Sequence[int]]:
    """The loops are the axes of the slices."""
    every, batch = range(len(static_shape(op.slices))), range(op.batch_rank)
    loops: list[Loops] = [[*batch, None][: len(static_shape(operand))] for operand in op.operands]
    loops[op.SLICES], loops[op.TABLE] = every, [*[None] * len(op.axes), *every[len(batch) :]]
    return loops, [dim for dim in loops[-1] if dim is not None]


def _row_loops(op: linalg_ext.RowOp) -> tuple[list[Loops], Sequence[int]]:
    """The loops are the axes of the first input."""
    every = range(len(static_shape(op.operands[0])))
    free = [dim for dim in every if dim != op.dimension]
    row = [dim if dim in free else None for dim in every]
    return [every, *(row if len(static_shape(x)) == len(every) else free for x in op.operands[1:])], free


class ExtensionTiler(Tiler[linalg_ext.LinalgExtOp]):
    def __init__(self, op: linalg_ext.LinalgExtOp, facts: Facts) -> None:
        if isinstance(op, linalg_ext.AttentionOp):
            self.loops, free = _attention_loops(op)
        elif isinstance(op, linalg_ext.IndexedOp):
            self.loops, free = _indexed_loops(op)
        else:
            assert isinstance(op, linalg_ext.RowOp)
            self.loops, free = _row_loops(op)
        sizes: dict[int | None, list[Index]] = {}
        for operand, loops in zip(op.operands, self.loops):
            for dim, size in zip(loops, facts.shape(operand)):
                sizes.setdefault(dim, []).append(size)
        sizes.pop(None, None)
        surest = [min(sizes[dim], key=lambda size: size.high - size.low) for dim in range(len(sizes))]
        super().__init__(op, facts, surest, free)
        if isinstance(op, linalg_ext.ScatterOp):
            self.carried, self.is_sparse = list(range(op.batch_rank)), True

    def may_reorder(self, strict_fp: bool) -> bool:
        return isinstance(self.op, linalg_ext.ScatterOp) and bool(self.op.unique_indices.value.data)

    def operand_loops(self, number: int) -> Loops | None:
        return self.loops[number] if self.op.reads(number) else None

    def result_loops(self, number: int) -> Loops:
        return self.loops[len(self.op.inputs) + number]

    def _part(self, number: int, box: Slice) -> Slice:
        spans = [
            (Index(), whole) if dim is None else (box.offsets[dim], box.sizes[dim])
            for dim, whole in zip(self.loops[number], self.facts.shape(self.op.operands[number]))
        ]
        return Slice.dense([offset for offset, _ in spans], [size for _, size in spans])

    def result_box(self, number: int, box: Slice) -> Slice:
        return self._part(len(self.op.inputs) + number, box)

    def needs(self, box: Slice) -> dict[int, Slice]:
        operands = enumerate(self.op.operands)
        return {n: self._part(n, box) for n, operand in operands if is_tensor(operand) and self.op.reads(n)}

    def tile(self, b: Builder, box: Slice, fetch: Fetch) -> Operation:
        op, split, needed = self.op, len(self.op.inputs), self.needs(box)
        operands = [
            fetch(n, needed[n])
            if n in needed
            else self.blank(b, n - split, box)
            if is_tensor(operand)
            else operand
            for n, operand in enumerate(op.operands)
        ]
        regions = [region.clone() for region in op.regions]
        for inner in [inner for region in regions for inner in region.block.ops]:
            if isinstance(inner, linalg_ext.IndexOp) and (offset := box.offsets[inner.dimension]) != 0:
                assert inner.next_op is not None
                moved = Builder(inner.next_op).binary(arith.AddiOp, inner.result, b.index(offset))
                inner.result.replace_uses_with_if(
                    moved, lambda use, moved=moved: use.operation is not moved.owner
                )
        return b.create(
            type(op), operands, [x.type for x in operands[split:] if is_tensor(x)], regions, **op.properties
        )
