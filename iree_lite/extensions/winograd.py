"""The three Winograd transforms. Their loops are the axes of the transformed operand, the 8x8 ones last.

For an image these are the batch, the rows and the columns of tiles, and the channels.
`winograd_decomposition.py` has the arithmetic.
"""

from collections.abc import Iterator, Sequence
from math import prod

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.index import Index, maximum, minimum
from iree_lite.analysis.network import is_heavy
from iree_lite.analysis.schedule import Schedule, Sizes
from iree_lite.analysis.values import Facts, Slice, bytes_of, is_static, static_shape, typical_size
from iree_lite.dialects.linalg_ext import INPUT_TILE, KERNEL, OUTPUT_TILE, WinogradOp
from iree_lite.extensions.base import Extension, Role
from iree_lite.extensions.winograd_decomposition import decompose_transform
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import users
from iree_lite.rewrite.tiling import AxisLoops, Fetch, box_of
from iree_lite.support.integers import even_step
from iree_lite.target.machines import Target

_NARROWEST_BYTES = 2
"""A result may be rounded to 16 bits. A tile has enough channels to fill cache lines even then."""
_RUN_LINES = 4
"""Memory takes runs of so many cache lines much faster than single ones."""
_MIN_BLOCK_TILES = 16
"""Each block of a convolution reads the whole transformed filter, which takes so many tiles to pay."""


class _Transform(Extension[WinogradOp]):
    """A transform from the plain operand to the transformed one."""

    def __init__(self, op: WinogradOp, facts: Facts) -> None:
        shape = facts.shape(op.transformed)
        axes = [*(axis for axis in range(len(shape)) if axis not in op.tile_axes), *op.tile_axes]
        self.transformed_loops = [axes.index(axis) for axis in range(len(shape))]
        batch_loops = {plain: self.transformed_loops[axis] for plain, axis in op.batch_axes}
        self.plain_loops = [batch_loops.get(axis) for axis in range(len(op.layout))]
        super().__init__(op, facts, [shape[axis] for axis in axes], range(len(shape) - 2))

    def equal_sizes(self) -> Iterator[tuple[Index, Index]]:
        op = self.op
        plain, transformed = map(self.facts.shape, (op.plain, op.transformed))
        yield from ((plain[axis], transformed[other]) for axis, other in op.batch_axes)
        yield from ((transformed[axis], Index(INPUT_TILE)) for axis in op.tile_axes)

    def plain_box(self, box: Slice, has_halo: bool) -> Slice:
        """The pixels of some tiles. With the halo, which the filter reaches, it ends at the image's edge."""
        shape = self.facts.shape(self.op.plain)
        spans = [
            (Index(), whole) if dim is None else (box.offsets[dim], box.sizes[dim])
            for dim, whole in zip(self.plain_loops, shape)
        ]
        for axis, grid_axis in zip(self.op.spatial_axes, self.op.grid_axes):
            dim = self.transformed_loops[grid_axis]
            start, size = box.offsets[dim] * OUTPUT_TILE, box.sizes[dim] * OUTPUT_TILE
            spans[axis] = start, minimum(size + KERNEL - 1, shape[axis] - start) if has_halo else size
        return box_of(spans)

    def transformed_box(self, box: Slice) -> Slice:
        return box_of([(box.offsets[dim], box.sizes[dim]) for dim in self.transformed_loops])

    def operand_loops(self, number: int) -> AxisLoops | None:
        return None if number else self.plain_loops

    def result_loops(self, number: int) -> AxisLoops:
        return self.transformed_loops

    def needs(self, box: Slice) -> dict[int, Slice]:
        return {0: self.plain_box(box, has_halo=True)}

    def tile(self, b: Builder, box: Slice, fetch: Fetch) -> Operation:
        source = fetch(0, self.needs(box)[0])
        output = self.empty_result(b, 0, box)
        return b.create(type(self.op), [source, output], [output.type], (), **self.op.properties)

    def decompose(self, b: Builder, operands: Sequence[SSAValue], schedule: Schedule) -> list[SSAValue]:
        return [decompose_transform(b, self.op, operands[0])]

    def strip(self, target: Target) -> tuple[Sizes, tuple[int, ...]]:
        """The sizes and loop order of a strip: one row of tiles, as long as suits the image's layout."""
        op, sizes = self.op, list(map(typical_size, self.sizes))
        channel, column = len(sizes) - 3, len(sizes) - 4
        line_of_channels = target.line_bytes // _NARROWEST_BYTES
        tiles_in_l1 = target.l1_bytes // (INPUT_TILE * OUTPUT_TILE * max(bytes_of(op.input.type), 4))
        steps = [1] * (len(sizes) - 2) + [0, 0]
        if op.layout.endswith("W"):  # Long runs of each channel's rows matter more than staying in L1.
            steps[channel] = min(line_of_channels, sizes[channel])
            columns = 8 * tiles_in_l1 // steps[channel] if op.grid_axes else 16
            order = (*range(column), channel, column)
        else:
            steps[channel] = min(_RUN_LINES * line_of_channels, sizes[channel])
            columns = max(tiles_in_l1 // steps[channel], 4) if op.grid_axes else 1
            order = ()
        steps[column] = even_step(sizes[column], columns)
        return tuple(steps), order

    def tile_hint(self, target: Target) -> Schedule:
        """A strip at a time. A result too large for the last cache is written in longer runs of channels."""
        steps, order = self.strip(target)
        result = self.op.transformed
        is_large = is_static(result) and prod(static_shape(result)) * _NARROWEST_BYTES >= target.l3_bytes
        channel = len(steps) - 3
        run = min(typical_size(self.sizes[channel]), _RUN_LINES * target.line_bytes // _NARROWEST_BYTES)

        def widened(factor: int) -> Sizes:
            return (*steps[:channel], steps[channel] * factor, 0, 0)

        tiles = (steps,)
        if is_large and steps[channel] < run:
            collects_results = target.streams_well or target.bursts_well
            tiles = (widened(_RUN_LINES), steps) if collects_results else (widened(2),)
        return Schedule(tiles=tiles, order=order, static_tiles=True, stream=is_large and target.streams_well)


class FilterTransform(_Transform):
    role = Role.PREPARES_WEIGHTS

    def equal_sizes(self) -> Iterator[tuple[Index, Index]]:
        yield from super().equal_sizes()
        yield from ((self.facts.shape(self.op.plain)[axis], Index(KERNEL)) for axis in self.op.spatial_axes)


class InputTransform(_Transform):
    role = Role.FEEDS_CONTRACTION

    def equal_sizes(self) -> Iterator[tuple[Index, Index]]:
        yield from super().equal_sizes()
        plain, transformed = map(self.facts.shape, (self.op.plain, self.op.transformed))
        for axis, grid_axis in zip(self.op.spatial_axes, self.op.grid_axes):
            yield transformed[grid_axis], maximum((plain[axis] - (KERNEL - 1)).ceildiv(OUTPUT_TILE), 0)

    def tile_hint(self, target: Target) -> Schedule:
        if (block := self._convolution_block(target)) is None:
            return super().tile_hint(target)
        steps, order = self.strip(target)
        return Schedule(tiles=(block, steps), order=order, static_tiles=True)

    def _convolution_block(self, target: Target) -> Sizes | None:
        """The rows of tiles that go through a convolution's product and its output transform together.

        They fit in the L2 cache, or are as large as the filter. None if the op feeds no such product.
        """
        consumers = users(self.op.results[0])
        if len(consumers) != 1 or not is_heavy(consumers[0]) or any(size.terms for size in self.sizes[-5:]):
            return None

        def one_image(value: SSAValue) -> list[int]:
            """The shape, with a dynamic batch as 1."""
            return [1 if size == DYNAMIC_INDEX else size for size in static_shape(value)]

        image_bytes, *filter_bytes, result_bytes = (
            prod(one_image(value)) * bytes_of(value.type) for value in consumers[0].operands
        )
        whole = dict(zip(self.transformed_loops, one_image(self.op.transformed)))
        *batch, rows, columns = map(typical_size, self.sizes[:-3])
        all_rows = max(prod(whole[dim] for dim in range(len(batch) + 1)), 1)
        row_bytes = max((image_bytes + result_bytes) // all_rows, 1)
        most = max(min(max(target.l2_bytes, *filter_bytes) // row_bytes, rows), 1)
        step = max(n for n in range(1, most + 1) if rows % n == 0)
        return (*[1] * len(batch), step, 0, 0, 0, 0) if step * columns >= _MIN_BLOCK_TILES else None


class OutputTransform(_Transform):
    """The inverse direction: from the transformed operand to the plain one."""

    role = Role.FOLLOWS_CONTRACTION

    def equal_sizes(self) -> Iterator[tuple[Index, Index]]:
        yield from super().equal_sizes()
        plain, transformed = map(self.facts.shape, (self.op.plain, self.op.transformed))
        for axis, grid_axis in zip(self.op.spatial_axes, self.op.grid_axes):
            yield plain[axis], transformed[grid_axis] * OUTPUT_TILE

    def operand_loops(self, number: int) -> AxisLoops | None:
        return None if number else self.transformed_loops

    def result_loops(self, number: int) -> AxisLoops:
        return self.plain_loops

    def result_box(self, number: int, box: Slice) -> Slice:
        return self.plain_box(box, has_halo=False)

    def needs(self, box: Slice) -> dict[int, Slice]:
        return {0: self.transformed_box(box)}
