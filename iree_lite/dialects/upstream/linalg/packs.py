"""linalg.pack and linalg.unpack, between a plain tensor and one that is stored in tiles.

A packed tensor has an axis for each plain one, in the order `outer_dims_perm`, and then the axes within a
tile. The plain axes in `inner_dims_pos` count tiles there, and their last tile may be partial.
"""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, I64, DenseArrayBase, IndexType, MemRefType, TensorType
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    opt_result_def,
    prop_def,
    traits_def,
    var_operand_def,
)

from iree_lite.dialects.common import SEGMENTS, operand_element, operand_shape
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.directives import implying
from iree_lite.dialects.upstream.common import may_be_equal, require, verify_same_element, verify_types
from iree_lite.dialects.upstream.linalg.structured import PureOnTensors, tensor_types
from iree_lite.dialects.upstream.slices import Index, mixed, static_shape

_TILES_AND_TYPES = (
    "(`outer_dims_perm` `=` $outer_dims_perm^)? `inner_dims_pos` `=` $inner_dims_pos"
    " `inner_tiles` `=` custom<DynamicIndexList>($inner_tiles, $static_inner_tiles) `into` $destination"
    " attr-dict `:` type($source) `->` custom<Destination>(type($destination), type($result))"
)
Destination = implying("Destination", lambda type: [type] if isinstance(type, TensorType) else [])


class RelayoutOp(IRDLOperation):
    PACKED: ClassVar[int]
    """Which of the first two operands, the source and the destination, is in tiles."""

    outer_dims_perm = opt_prop_def(DenseArrayBase[I64])
    inner_dims_pos = prop_def(DenseArrayBase[I64])
    static_inner_tiles = prop_def(DenseArrayBase[I64])
    result = opt_result_def(TensorType)
    traits = traits_def(PureOnTensors())
    custom_directives = (DynamicIndexList, Destination)

    @property
    def packed(self) -> SSAValue:
        return self.operands[self.PACKED]

    @property
    def plain(self) -> SSAValue:
        return self.operands[1 - self.PACKED]

    @property
    def tiles(self) -> list[Index]:
        return mixed(self.static_inner_tiles, self.operands[2 + (self.padding is not None) :])

    @property
    def padding(self) -> SSAValue | None:
        return None

    @property
    def tiled_axes(self) -> Sequence[int]:
        return self.inner_dims_pos.get_values()

    @property
    def outer_axes(self) -> Sequence[int]:
        """The plain axis of each of the packed operand's first axes."""
        given = self.outer_dims_perm
        return (given is not None and given.get_values()) or range(len(operand_shape(self.plain)))

    def verify_(self) -> None:
        source, destination = self.operands[:2]
        require(source.type.name == destination.type.name, "operands must not mix tensors and memrefs")
        verify_types("results", self.result_types, tensor_types([destination]))
        verify_same_element(source.type, destination.type)
        plain, tiles, axes = list(operand_shape(self.plain)), static_shape(self.tiles), self.tiled_axes
        require(
            sorted(self.outer_axes) == list(range(len(plain))), "outer_dims_perm must permute the plain axes"
        )
        require(
            len(tiles) == len(axes) == len(set(axes) & set(range(len(plain)))),
            "inner_dims_pos must name a distinct plain axis for each tile size",
        )
        require(all(tile > 0 or tile == DYNAMIC_INDEX for tile in tiles), "tile sizes must be positive")
        for axis, tile in zip(axes, tiles):
            is_static = DYNAMIC_INDEX not in (plain[axis], tile)
            is_filled = not is_static or plain[axis] % tile == 0 or self.padding or not self.PACKED
            require(is_filled, "needs a padding_value, since {} does not divide {}", tile, plain[axis])
            plain[axis] = -(-plain[axis] // tile) if is_static else DYNAMIC_INDEX
        expected = [*(plain[axis] for axis in self.outer_axes), *tiles]
        require(may_be_equal(expected, operand_shape(self.packed)), "the packed shape must be {}", expected)
        if self.padding is not None:
            verify_types("padding values", [self.padding.type], [operand_element(source)])


@op_definition
class PackOp(RelayoutOp):
    name = "linalg.pack"
    PACKED: ClassVar = 1

    source = operand_def(TensorType | MemRefType)
    destination = operand_def(TensorType | MemRefType)
    padding_value = opt_operand_def()
    inner_tiles = var_operand_def(IndexType)
    irdl_options = SEGMENTS
    assembly_format = (
        f"$source (`padding_value` `(` $padding_value^ `:` type($padding_value) `)`)? {_TILES_AND_TYPES}"
    )

    @property
    def padding(self) -> SSAValue | None:
        return self.padding_value


@op_definition
class UnpackOp(RelayoutOp):
    name = "linalg.unpack"
    PACKED: ClassVar = 0

    source = operand_def(TensorType | MemRefType)
    destination = operand_def(TensorType | MemRefType)
    inner_tiles = var_operand_def(IndexType)
    assembly_format = f"$source {_TILES_AND_TYPES}"
