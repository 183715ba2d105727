"""The tensor dialect: xDSL's ops with MLIR's checks, and the ops that it lacks."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects import tensor as stock
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, FixedBitwidthType, IndexType, TensorType, i64
from xdsl.dialects.tensor import DimOp, SplatOp  # noqa: F401
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import (
    IsTerminator,
    NoMemoryEffect,
    Pure,
    RecursiveMemoryEffect,
    SingleBlockImplicitTerminator,
)

from iree_lite.dialects.common import SEGMENTS
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import (
    dialect_of,
    element_of,
    may_be_equal,
    require,
    shape_of,
    verify_compatible,
    verify_dynamic_sizes,
    verify_fields,
    verify_indices,
    verify_same_element,
    verify_types,
    with_own_fields,
)
from iree_lite.dialects.upstream.reshapes import groups_of, verify_output_shape, verify_reshape
from iree_lite.dialects.upstream.slices import mixed, slice_of, static_shape, verify_slice
from iree_lite.dialects.upstream.tensor_indexed import GatherOp, ScatterOp  # noqa: F401


@op_definition
class EmptyOp(IRDLOperation):
    name = "tensor.empty"
    dynamic_sizes = var_operand_def(IndexType)
    tensor = result_def(TensorType)
    traits = traits_def(NoMemoryEffect())
    assembly_format = "`(` $dynamic_sizes `)` attr-dict `:` type($tensor)"

    def __init__(self, dynamic_sizes: Sequence[SSAValue], tensor_type: Attribute) -> None:
        super().__init__(operands=[dynamic_sizes], result_types=[tensor_type])

    def verify_(self) -> None:
        verify_dynamic_sizes(self.tensor.type, self.dynamic_sizes)


@op_definition
class RankOp(IRDLOperation):
    name = "tensor.rank"
    tensor = operand_def(TensorType)
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$tensor attr-dict `:` type($tensor)"


class CastOp(stock.CastOp):
    def verify_(self) -> None:
        verify_fields(self)
        verify_compatible(self.source.type, self.dest.type)


@op_definition
class BitcastOp(IRDLOperation):
    name = "tensor.bitcast"
    source = operand_def(TensorType)
    dest = result_def(TensorType)
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($dest)"

    def verify_(self) -> None:
        old, new = element_of(self.source.type), element_of(self.dest.type)
        widths = [type.bitwidth for type in (old, new) if isinstance(type, FixedBitwidthType)]
        require(len(widths) == 2 and widths[0] == widths[1], "{} and {} must be equally wide", old, new)
        require(may_be_equal(shape_of(self.source.type), shape_of(self.dest.type)), "cannot change the shape")


class ExtractOp(stock.ExtractOp):
    # Not speculatable: a condition around it may be what keeps the indices in bounds.
    traits = traits_def(NoMemoryEffect())

    def verify_(self) -> None:
        super().verify_()
        verify_indices(self.tensor.type, self.indices)


class InsertOp(stock.InsertOp):
    traits = traits_def(NoMemoryEffect())

    def verify_(self) -> None:
        super().verify_()
        verify_indices(self.dest.type, self.indices)


class FromElementsOp(stock.FromElementsOp):
    def verify_(self) -> None:
        super().verify_()
        shape = shape_of(self.result.type)
        fits = DYNAMIC_INDEX not in shape and prod(shape) == len(self.elements)
        require(fits, "cannot fill {} with {} elements", self.result.type, len(self.elements))


@with_own_fields
class ConcatOp(stock.ConcatOp):
    def verify_(self) -> None:
        super().verify_()
        require(self.dim.value.data >= 0, "dimension must not be negative")


class ReshapeOp(stock.ReshapeOp):
    def verify_(self) -> None:
        verify_fields(self)
        verify_same_element(self.source.type, self.result.type)
        old, new = shape_of(self.source.type), shape_of(self.result.type)
        require(shape_of(self.shape.type) == (len(new),), "needs a shape operand of {} elements", len(new))
        require(DYNAMIC_INDEX in old + new or prod(old) == prod(new), "cannot change the number of elements")


class CollapseShapeOp(stock.CollapseShapeOp):
    def verify_(self) -> None:
        verify_fields(self)
        verify_reshape(groups_of(self.reassociation), self.result.type, self.src.type)


class ExpandShapeOp(stock.ExpandShapeOp):
    def verify_(self) -> None:
        verify_fields(self)
        verify_reshape(groups_of(self.reassociation), self.src.type, self.result.type)
        verify_output_shape(mixed(self.static_output_shape, self.dynamic_output_shape), self.result.type)


class ExtractSliceOp(stock.ExtractSliceOp):
    def verify_(self) -> None:
        verify_fields(self)
        verify_slice(slice_of(self), self.source.type, self.result.type)


class InsertSliceOp(stock.InsertSliceOp):
    def verify_(self) -> None:
        verify_fields(self)
        verify_slice(slice_of(self), self.dest.type, self.source.type)


@op_definition
class ParallelInsertSliceOp(IRDLOperation):
    name = "tensor.parallel_insert_slice"
    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    static_offsets = prop_def(DenseArrayBase.constr(i64))
    static_sizes = prop_def(DenseArrayBase.constr(i64))
    static_strides = prop_def(DenseArrayBase.constr(i64))
    irdl_options = SEGMENTS
    assembly_format = stock.InsertSliceOp.assembly_format
    custom_directives = (DynamicIndexList,)

    def verify_(self) -> None:
        parent = self.parent_op()
        require(parent and parent.name == "scf.forall.in_parallel", "must be in an scf.forall.in_parallel")
        verify_slice(slice_of(self), self.dest.type, self.source.type)


class YieldOp(stock.YieldOp):
    traits = traits_def(IsTerminator(), Pure())

    def verify_(self) -> None:
        super().verify_()
        require(
            isinstance(self.parent_op(), PadOp | GenerateOp), "must be in a tensor.pad or tensor.generate"
        )


def _verify_element_region(op: Operation) -> None:
    """Check a region that computes an element of the result from its indices."""
    block, type = op.regions[0].block, op.results[0].type
    verify_types("the region's arguments", block.arg_types, [IndexType()] * len(shape_of(type)))
    assert block.last_op is not None
    verify_types("the yielded values", block.last_op.operand_types, [element_of(type)])


class PadOp(stock.PadOp):
    def verify_(self) -> None:
        verify_fields(self)
        source, result = self.source.type, self.result.type
        verify_same_element(source, result)
        low, high = (
            static_shape(mixed(self.static_low, self.low)),
            static_shape(mixed(self.static_high, self.high)),
        )
        shape, padded = shape_of(source), shape_of(result)
        require(len(low) == len(high) == len(shape), "needs a low and a high amount for each dimension")
        require(all(n >= 0 or n == DYNAMIC_INDEX for n in low + high), "does not support negative padding")
        expected = [
            DYNAMIC_INDEX if DYNAMIC_INDEX in parts else sum(parts) for parts in zip(low, shape, high)
        ]
        matches = len(padded) == len(shape) and all(a in (b, DYNAMIC_INDEX) for a, b in zip(expected, padded))
        require(matches, "pads {} to {}, not to {}", source, expected, result)
        _verify_element_region(self)


@op_definition
class GenerateOp(IRDLOperation):
    name = "tensor.generate"
    dynamicExtents = var_operand_def(IndexType)
    result = result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect(), SingleBlockImplicitTerminator(stock.YieldOp))
    assembly_format = "$dynamicExtents $body attr-dict `:` type($result)"

    def verify_(self) -> None:
        verify_dynamic_sizes(self.result.type, self.dynamicExtents)
        _verify_element_region(self)


Tensor = dialect_of("tensor", globals())
