"""Tiles of the Winograd transforms. The loops are the transformed operand's axes, the 8x8 ones last."""

from collections.abc import Sequence

from xdsl.ir import Operation

from iree_lite.analysis.index import Index, minimum
from iree_lite.analysis.values import Facts, Slice
from iree_lite.dialects.linalg_ext import KERNEL, OUTPUT_TILE, WinogradOp, WinogradOutputOp
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.tiling import Fetch, Spans, Tiler


class WinogradTiler(Tiler[WinogradOp]):
    def __init__(self, op: WinogradOp, facts: Facts) -> None:
        shape = facts.shape(op.transformed)
        axes = [*(axis for axis in range(len(shape)) if axis not in op.tile_axes), *op.tile_axes]
        self.loop_of = [axes.index(axis) for axis in range(len(shape))]
        """The loop on each axis of the transformed operand."""
        self.is_inverse = isinstance(op, WinogradOutputOp)
        super().__init__(op, facts, [shape[axis] for axis in axes], range(len(shape) - 2))

    def _plain_loops(self) -> list[int | None]:
        loops = {plain: self.loop_of[axis] for plain, axis in self.op.batch_axes}
        return [loops.get(axis) for axis in range(len(self.op.layout))]

    def _plain_box(self, box: Slice) -> Slice:
        shape = self.facts.shape(self.op.plain)
        spans: Spans = {axis: (Index(), size) for axis, size in enumerate(shape)}
        for axis, dim in enumerate(self._plain_loops()):
            if dim is not None:
                spans[axis] = box.offsets[dim], box.sizes[dim]
        for axis, grid in zip(self.op.spatial_axes, self.op.grid_axes):
            start, size = (forms[self.loop_of[grid]] * OUTPUT_TILE for forms in (box.offsets, box.sizes))
            spans[axis] = start, size if self.is_inverse else minimum(size + KERNEL - 1, shape[axis] - start)
        return Slice.dense([offset for offset, _ in spans.values()], [size for _, size in spans.values()])

    def _transformed_box(self, box: Slice) -> Slice:
        return Slice.dense(
            [box.offsets[dim] for dim in self.loop_of], [box.sizes[dim] for dim in self.loop_of]
        )

    def operand_loops(self, number: int) -> Sequence[int | None] | None:
        return None if number else self.loop_of if self.is_inverse else self._plain_loops()

    def result_loops(self, number: int) -> Sequence[int | None]:
        return self._plain_loops() if self.is_inverse else self.loop_of

    def result_box(self, number: int, box: Slice) -> Slice:
        return self._plain_box(box) if self.is_inverse else self._transformed_box(box)

    def needs(self, box: Slice) -> dict[int, Slice]:
        return {0: self._transformed_box(box) if self.is_inverse else self._plain_box(box)}

    def tile(self, b: Builder, box: Slice, fetch: Fetch) -> Operation:
        operands = [fetch(0, self.needs(box)[0]), self.blank(b, 0, box)]
        return b.create(type(self.op), operands, [operands[1].type], (), **self.op.properties)
