"""How a dispatch reaches its buffers. These classes carry the `flow` spelling; see also tensor_ext.py."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    StringAttr,
    TensorType,
)
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    base,
    irdl_attr_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure

from iree_lite.dialects.common import SEGMENTS, with_dims
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.upstream.common import require, shape_of
from iree_lite.dialects.upstream.slices import slice_of, verify_slice


class DispatchTensorType(ParametrizedAttribute, TypeAttribute):
    """`<readonly:tensor<...>>`: a buffer that holds the tensor densely, in row-major order."""

    access_mode: StringAttr
    tensor: TensorType

    @property
    def access(self) -> str:
        """One of "readonly", "writeonly" and "readwrite"."""
        return self.access_mode.data

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            access = parser.parse_keyword_in(("readonly", "writeonly", "readwrite"))
            parser.parse_punctuation(":")
            return StringAttr(access), parser.parse_type()

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.access}:{self.tensor}>")


@irdl_attr_definition
class FlowDispatchTensorType(DispatchTensorType):
    name = "flow.dispatch.tensor"


def dynamic_dim_count(kind: Attribute) -> int:
    return shape_of(kind.tensor if isinstance(kind, DispatchTensorType) else kind).count(DYNAMIC_INDEX)


def verify_dynamic_dims(types: Sequence[Attribute], dims: Sequence[SSAValue]) -> None:
    count = sum(map(dynamic_dim_count, types))
    require(len(dims) == count, f"expected {count} dynamic size(s) in braces, but found {len(dims)}")


_SLICE = (
    "`,` `offsets` `=` custom<DynamicIndexList>($offsets, $static_offsets) "
    "`,` `sizes` `=` custom<DynamicIndexList>($sizes, $static_sizes) "
    "`,` `strides` `=` custom<DynamicIndexList>($strides, $static_strides) attr-dict"
)


def _verify_slice(op: "TensorLoadOp | TensorStoreOp", buffer: Attribute, part: Attribute) -> None:
    assert isinstance(buffer, DispatchTensorType) and isinstance(part, TensorType)
    verify_dynamic_dims([buffer], op.dynamic_dims)
    verify_slice(slice_of(op), buffer.tensor, part)


@op_definition
class TensorLoadOp(IRDLOperation):
    """Read a slice of a buffer. The result may leave out dimensions of size 1."""

    name = "flow.dispatch.tensor.load"
    source = operand_def(DispatchTensorType)
    dynamic_dims = var_operand_def(IndexType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    static_offsets = prop_def(DenseArrayBase[I64])
    static_sizes = prop_def(DenseArrayBase[I64])
    static_strides = prop_def(DenseArrayBase[I64])
    result = result_def(TensorType)
    irdl_options = SEGMENTS
    traits = traits_def(MemoryReadEffect())
    custom_directives = (DynamicIndexList,)
    assembly_format = f"$source {_SLICE} `:` {with_dims('source', 'dynamic_dims')} `->` type($result)"

    def verify_(self) -> None:
        _verify_slice(self, self.source.type, self.result.type)


@op_definition
class TensorStoreOp(IRDLOperation):
    """Write a slice of a buffer, and leave the rest as it is."""

    name = "flow.dispatch.tensor.store"
    value = operand_def(TensorType)
    target = operand_def(DispatchTensorType)
    dynamic_dims = var_operand_def(IndexType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    static_offsets = prop_def(DenseArrayBase[I64])
    static_sizes = prop_def(DenseArrayBase[I64])
    static_strides = prop_def(DenseArrayBase[I64])
    irdl_options = SEGMENTS
    traits = traits_def(MemoryWriteEffect())
    custom_directives = (DynamicIndexList,)
    assembly_format = (
        f"$value `,` $target {_SLICE} `:` type($value) `->` {with_dims('target', 'dynamic_dims')}"
    )

    def verify_(self) -> None:
        buffer = self.target.type
        assert isinstance(buffer, DispatchTensorType)
        require(buffer.access != "readonly", "cannot write to a readonly tensor")
        _verify_slice(self, buffer, self.value.type)


@op_definition
class TieShapeOp(IRDLOperation):
    """Returns its operand, and says what its dynamic sizes are."""

    name = "flow.dispatch.tie_shape"
    BUFFER: ClassVar = VarConstraint("BUFFER", base(DispatchTensorType))
    operand = operand_def(BUFFER)
    dynamic_dims = var_operand_def(IndexType)
    result = result_def(BUFFER)
    traits = traits_def(Pure())
    assembly_format = f"$operand attr-dict `:` {with_dims('result', 'dynamic_dims')}"

    def verify_(self) -> None:
        verify_dynamic_dims(self.result_types, self.dynamic_dims)


@op_definition
class WorkloadOrdinalOp(IRDLOperation):
    """Returns its operand, and marks it as one of the sizes that the workgroup count depends on."""

    name = "flow.dispatch.workload.ordinal"
    operand = operand_def(IndexType)
    ordinal = prop_def(IntegerAttr[IndexType])
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict $operand `,` $ordinal `:` type($operand)"


class WorkgroupCountOp(IRDLOperation):
    """Stands for the workgroup count that the code generator will choose."""

    workload = var_operand_def(IndexType)
    x = result_def(IndexType)
    y = result_def(IndexType)
    z = result_def(IndexType)
    traits = traits_def(Pure())


@op_definition
class WorkgroupCountFromSliceOp(WorkgroupCountOp):
    name = "flow.dispatch.workgroup_count_from_slice"
    assembly_format = "attr-dict $workload"
