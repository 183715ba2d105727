"""The `iree_codegen` ops, which appear in a dispatch while IREE compiles it."""

from xdsl.dialects.builtin import (
    I64,
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    SymbolRefAttr,
    TensorType,
)
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Dialect
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsolatedFromAbove, IsTerminator, MemoryReadEffect, MemoryWriteEffect, Pure

from iree_lite.dialects import codegen
from iree_lite.dialects.common import SEGMENTS
from iree_lite.dialects.definition import op_definition
from iree_lite.dialects.directives import IndexTuple
from iree_lite.dialects.upstream.common import require, verify_compatible
from iree_lite.dialects.upstream.slices import Index, mixed, split


@op_definition
class LoadFromBufferOp(IRDLOperation):
    """What a memref holds now, as a tensor."""

    name = "iree_codegen.load_from_buffer"
    buffer = operand_def(MemRefType)
    tensor = result_def(TensorType)
    traits = traits_def(MemoryReadEffect())
    assembly_format = "$buffer attr-dict `:` type($buffer) `->` type($tensor)"

    def verify_(self) -> None:
        verify_compatible(self.buffer.type, self.tensor.type)


@op_definition
class StoreToBufferOp(IRDLOperation):
    name = "iree_codegen.store_to_buffer"
    tensor = operand_def(TensorType)
    buffer = operand_def(MemRefType)
    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$tensor `,` $buffer attr-dict `:` type($tensor) `into` type($buffer)"

    def verify_(self) -> None:
        verify_compatible(self.tensor.type, self.buffer.type)


@op_definition
class WorkgroupCountHintOp(IRDLOperation):
    """`(x, y, z)`: the workgroups that the function around it needs. A size that is left out is 1."""

    name = "iree_codegen.workgroup_count_hint"
    dynamic_sizes = var_operand_def(IndexType)
    static_sizes = prop_def(DenseArrayBase[I64])
    assembly_format = "`` custom<IndexTuple>($dynamic_sizes, $static_sizes) attr-dict"
    custom_directives = (IndexTuple,)

    @classmethod
    def of(cls, sizes: list[Index]) -> "WorkgroupCountHintOp":
        static, dynamic = split(sizes)
        return cls.create(operands=dynamic, properties={"static_sizes": static})

    @property
    def sizes(self) -> list[Index]:
        return mixed(self.static_sizes, self.dynamic_sizes)

    def verify_(self) -> None:
        require(len(self.sizes) <= 3, "takes at most three sizes")
        require(all(size >= 0 for size in self.sizes if isinstance(size, int)), "has a negative size")


@op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    name = "iree_codegen.yield"
    traits = traits_def(IsTerminator(), Pure())


@op_definition
class DispatchConfigOp(IRDLOperation):
    """What a function's export says, kept beside the function. Its region counts the workgroups."""

    name = "iree_codegen.dispatch_config"
    function_ref = prop_def(SymbolRefAttr)
    workgroup_size = opt_prop_def(DenseArrayBase[I64])
    subgroup_size = opt_prop_def(IntegerAttr[I64])
    workgroup_local_memory = opt_prop_def(IntegerAttr[IndexType])
    workgroup_count = region_def("single_block")
    traits = traits_def(IsolatedFromAbove())
    assembly_format = (
        "$function_ref (`workgroup_size` `=` $workgroup_size^)? (`subgroup_size` `=` $subgroup_size^)?"
        " (`workgroup_local_memory` `=` $workgroup_local_memory^)? attr-dict-with-keyword $workgroup_count"
    )

    @property
    def function_name(self) -> str:
        return self.function_ref.root_reference.data

    def verify_(self) -> None:
        end = self.workgroup_count.block.last_op
        require(
            isinstance(end, YieldOp) and end.operand_types == (IndexType(),) * 3,
            "the workgroup count must yield three indices",
        )


@op_definition
class UKernelOp(IRDLOperation):
    """A call to one of IREE's hand-written kernels. It is read and printed, but neither run nor compiled."""

    name = "iree_codegen.ukernel.generic"
    inputs = var_operand_def()
    outputs = var_operand_def()
    others = var_operand_def()
    returned = var_result_def()
    u_kernel_fn_name = prop_def(StringAttr)
    fn_def_attrs = opt_prop_def(DictionaryAttr)
    strided_dims = opt_prop_def(ArrayAttr)
    irdl_options = SEGMENTS
    assembly_format = (
        "attr-dict $u_kernel_fn_name (`ins` `(` $inputs^ `:` type($inputs) `)`)? "
        "(`outs` `(` $outputs^ `:` type($outputs) `)`)? (` ` `(` $others^ `:` type($others) `)`)? "
        "(`fn_def_attrs` $fn_def_attrs^)? (`strided_dims` `(` $strided_dims^ `)`)? (`->` type($returned)^)?"
    )


Codegen = Dialect(
    "iree_codegen",
    [LoadFromBufferOp, StoreToBufferOp, WorkgroupCountHintOp, YieldOp, DispatchConfigOp, UKernelOp],
    [*codegen.ATTRIBUTES],
)
