"""The three transforms of the Winograd convolution F(6x6, 3x3).

Each moves data between a plain operand (an image or a filter) and a transformed one made of 8x8 tiles:

    input_transform    image  N x H x W x C  ->  8 x 8 x N x rows x columns x C     BT d B
    filter_transform   filter 3 x 3 x C x F  ->  8 x 8 x C x F                      G g GT
    output_transform   8 x 8 x N x rows x columns x C  ->  image N x H x W x C      AT m A

An image may also be NCHW, or lack N; a filter may also be FCHW. `input_tile_dimensions` moves the two
8-sized axes. Tiles start every 6 pixels, and read zeros past the edge.
"""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, I64, AnyFloat, DenseArrayBase, IntegerAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def

from iree_lite.dialects.common import operand_element, operand_shape
from iree_lite.dialects.linalg_ext.base import LinalgExtOp
from iree_lite.dialects.records import Clause
from iree_lite.dialects.upstream.common import may_be_equal, require
from iree_lite.dialects.upstream.linalg.structured import (
    DestinationOp,
    tensor_types,
)

OUTPUT_TILE, KERNEL, INPUT_TILE = 6, 3, 8


def _winograd_clauses(spatial: str) -> tuple[Clause, ...]:
    sizes = Clause.integer("output_tile_size", i64), Clause.integer("kernel_size", i64)
    return *sizes, Clause.integers(spatial), Clause.integers("input_tile_dimensions")


class WinogradOp(LinalgExtOp):
    SPATIAL: ClassVar[str] = "image_dimensions"
    """The property that holds `spatial_axes`."""
    LAYOUTS: ClassVar[dict[tuple[int, tuple[int, ...]], str]] = {
        (4, (1, 2)): "NHWC",
        (4, (2, 3)): "NCHW",
        (3, (0, 1)): "HWC",
        (3, (1, 2)): "CHW",
    }
    """The plain operand's axes, by its rank and its spatial axes."""
    ORDER: ClassVar[str] = "NHWC"
    """The order of the transformed operand's axes, apart from the tile's. H and W count tiles."""
    CLAUSES: ClassVar = _winograd_clauses(SPATIAL)

    output_tile_size = prop_def(IntegerAttr[I64])
    kernel_size = prop_def(IntegerAttr[I64])
    input_tile_dimensions = opt_prop_def(DenseArrayBase[I64])

    def __init__(
        self,
        input: SSAValue,
        output: SSAValue,
        spatial_axes: Sequence[int],
        tile_axes: Sequence[int] = (0, 1),
    ) -> None:
        moved = tuple(tile_axes) != (0, 1)
        super().__init__(
            operands=[[input, output]],
            result_types=[tensor_types([output])],
            properties={
                "output_tile_size": IntegerAttr(OUTPUT_TILE, i64),
                "kernel_size": IntegerAttr(KERNEL, i64),
                self.SPATIAL: DenseArrayBase.from_list(i64, spatial_axes),
                "input_tile_dimensions": DenseArrayBase.from_list(i64, tile_axes) if moved else None,
            },
        )

    @property
    def input(self) -> SSAValue:
        return self.operands[0]

    @property
    def output(self) -> SSAValue:
        return self.operands[1]

    @property
    def plain(self) -> SSAValue:
        """The image or the filter."""
        return self.input

    @property
    def transformed(self) -> SSAValue:
        """The operand made of 8x8 tiles."""
        return self.output

    @property
    def spatial_axes(self) -> tuple[int, ...]:
        """The row and column axes of `plain`."""
        axes = self.properties[self.SPATIAL]
        assert isinstance(axes, DenseArrayBase)
        return tuple(map(int, axes.get_values()))

    @property
    def tile_axes(self) -> tuple[int, ...]:
        """The axes of `transformed` for the row and the column within a tile."""
        return (0, 1) if self.input_tile_dimensions is None else self.input_tile_dimensions.get_values()

    @property
    def layout(self) -> str:
        """A letter for each axis of `plain`, such as "NCHW"."""
        return self.LAYOUTS[len(operand_shape(self.plain)), self.spatial_axes]

    @property
    def _letters(self) -> list[str]:
        return [letter for letter in self.ORDER if letter in self.layout]

    @property
    def _outer_axes(self) -> dict[str, int]:
        axes = (axis for axis in range(len(operand_shape(self.transformed))) if axis not in self.tile_axes)
        return dict(zip(self._letters, axes))

    @property
    def grid_axes(self) -> tuple[int, ...]:
        """The axes of `transformed` that count rows and columns of tiles. A filter has none."""
        return tuple(axis for letter, axis in self._outer_axes.items() if letter in "HW")

    @property
    def batch_axes(self) -> tuple[tuple[int, int], ...]:
        """For each of N, C and F, its axis in `plain` and its axis in `transformed`."""
        outer = self._outer_axes.items()
        return tuple((self.layout.index(letter), axis) for letter, axis in outer if letter not in "HW")

    def verify_(self) -> None:
        DestinationOp.verify_(self)
        require(
            (self.output_tile_size.value.data, self.kernel_size.value.data) == (OUTPUT_TILE, KERNEL),
            f"only output_tile_size({OUTPUT_TILE}) with kernel_size({KERNEL}) is supported",
        )
        require(
            isinstance(operand_element(self.input), AnyFloat)
            and operand_element(self.input) == operand_element(self.output),
            "the input and the output must have the same floating-point element type",
        )
        plain, transformed = operand_shape(self.plain), operand_shape(self.transformed)
        require(
            (len(plain), self.spatial_axes) in self.LAYOUTS,
            f"the rank and {self.SPATIAL} must describe one of {', '.join(self.LAYOUTS.values())}",
        )
        rank = len(self._letters) + 2
        require(len(transformed) == rank, f"the transformed operand must have rank {rank}")
        require(
            len(self.tile_axes) == len(set(self.tile_axes) & set(range(rank))) == 2,
            "input_tile_dimensions must name two axes of the transformed operand",
        )
        expected = [INPUT_TILE] * rank
        for plain_axis, axis in self.batch_axes:
            expected[axis] = plain[plain_axis]
        sizes = [plain[axis] for axis in self.spatial_axes]
        self.verify_spatial_sizes([size for size in sizes if size != DYNAMIC_INDEX])
        for size, axis in zip(sizes, self.grid_axes):
            expected[axis] = size if size == DYNAMIC_INDEX else self.tile_count(size)
        spelled = "x".join("?" if size == DYNAMIC_INDEX else str(size) for size in expected)
        require(may_be_equal(expected, transformed), f"the transformed operand must have shape {spelled}")

    def verify_spatial_sizes(self, sizes: Sequence[int]) -> None:
        """Check those of the height and the width of `plain` that are static."""

    @staticmethod
    def tile_count(size: int) -> int:
        """How many tiles go with this many rows or columns of the image."""
        return -(-size // OUTPUT_TILE)


@irdl_op_definition
class WinogradInputOp(WinogradOp):
    name = "iree_linalg_ext.winograd.input_transform"
    image_dimensions = prop_def(DenseArrayBase[I64])

    @staticmethod
    def tile_count(size: int) -> int:
        return WinogradOp.tile_count(size - (KERNEL - 1))


@irdl_op_definition
class WinogradFilterOp(WinogradOp):
    name = "iree_linalg_ext.winograd.filter_transform"
    SPATIAL: ClassVar = "kernel_dimensions"
    LAYOUTS: ClassVar = {(4, (0, 1)): "HWCF", (4, (2, 3)): "FCHW"}
    ORDER: ClassVar = "CF"
    CLAUSES: ClassVar = _winograd_clauses(SPATIAL)
    kernel_dimensions = prop_def(DenseArrayBase[I64])

    def verify_spatial_sizes(self, sizes: Sequence[int]) -> None:
        require(list(sizes) == [KERNEL, KERNEL], f"the filter must be {KERNEL}x{KERNEL}")


@irdl_op_definition
class WinogradOutputOp(WinogradOp):
    name = "iree_linalg_ext.winograd.output_transform"
    image_dimensions = prop_def(DenseArrayBase[I64])

    @property
    def plain(self) -> SSAValue:
        return self.output

    @property
    def transformed(self) -> SSAValue:
        return self.input

    def verify_spatial_sizes(self, sizes: Sequence[int]) -> None:
        require(
            all(size % OUTPUT_TILE == 0 for size in sizes),
            f"the image must be whole {OUTPUT_TILE}x{OUTPUT_TILE} tiles",
        )
