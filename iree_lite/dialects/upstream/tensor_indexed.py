"""tensor.gather and tensor.scatter. Each row of the indices picks a slice of a table, by some of its axes.

The slices are stacked along the other axes of the indices. They may keep the picked axes, with size 1.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import I64, DenseArrayBase, IndexType, IntegerType, TensorType, UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, operand_def, opt_prop_def, prop_def, result_def, traits_def
from xdsl.traits import NoMemoryEffect

from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import (
    element_of,
    require,
    shape_of,
    verify_same_element,
    verify_types,
)

_TYPES = "(`unique` $unique^)? attr-dict `:` functional-type(operands, results)"


def _verify(table: SSAValue, indices: SSAValue, slices: SSAValue, axes: Sequence[int]) -> None:
    shape, (*batch, depth) = shape_of(table.type), shape_of(indices.type) or (0,)
    require(
        axes and list(axes) == sorted(set(axes) & set(range(len(shape)))),
        "needs rising axes of {}",
        table.type,
    )
    require(depth == len(axes), "the last axis of the indices must have size {}", len(axes))
    require(isinstance(element_of(indices.type), IndexType | IntegerType), "the indices must be integers")
    kept = [*batch, *(1 if axis in axes else size for axis, size in enumerate(shape))]
    dropped = [*batch, *(size for axis, size in enumerate(shape) if axis not in axes)]
    require(
        list(shape_of(slices.type)) in (kept, dropped),
        "the slices must have the shape {} or {}",
        kept,
        dropped,
    )
    verify_same_element(table.type, slices.type)


@op_definition
class GatherOp(IRDLOperation):
    name = "tensor.gather"
    source = operand_def(TensorType)
    indices = operand_def(TensorType)
    gather_dims = prop_def(DenseArrayBase[I64])
    unique = opt_prop_def(UnitAttr)
    result = result_def(TensorType)
    traits = traits_def(NoMemoryEffect())
    assembly_format = f"$source `[` $indices `]` `gather_dims` `(` $gather_dims `)` {_TYPES}"

    def verify_(self) -> None:
        _verify(self.source, self.indices, self.result, self.gather_dims.get_values())


@op_definition
class ScatterOp(IRDLOperation):
    name = "tensor.scatter"
    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    indices = operand_def(TensorType)
    scatter_dims = prop_def(DenseArrayBase[I64])
    unique = opt_prop_def(UnitAttr)
    result = result_def(TensorType)
    traits = traits_def(NoMemoryEffect())
    assembly_format = f"$source `into` $dest `[` $indices `]` `scatter_dims` `(` $scatter_dims `)` {_TYPES}"

    def verify_(self) -> None:
        _verify(self.dest, self.indices, self.source, self.scatter_dims.get_values())
        verify_types("results", self.result_types, [self.dest.type])
        require(self.unique is not None, "needs the keyword `unique`")
