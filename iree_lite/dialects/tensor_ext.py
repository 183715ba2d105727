"""IREE's tensor_ext dialect. Most of its ops were once flow's: passes match those classes, and get both."""

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Dialect
from xdsl.irdl import irdl_attr_definition, operand_def

from iree_lite.dialects import dispatch_tensors, flow_host
from iree_lite.dialects.common import with_dims
from iree_lite.dialects.definition import op_definition


@irdl_attr_definition
class DispatchTensorType(dispatch_tensors.DispatchTensorType):
    name = "iree_tensor_ext.dispatch.tensor"


class TensorLoadOp(dispatch_tensors.TensorLoadOp):
    name = "iree_tensor_ext.dispatch.tensor.load"


class TensorStoreOp(dispatch_tensors.TensorStoreOp):
    name = "iree_tensor_ext.dispatch.tensor.store"


class WorkloadOrdinalOp(dispatch_tensors.WorkloadOrdinalOp):
    name = "iree_tensor_ext.dispatch.workload.ordinal"


class BitcastOp(flow_host.TensorBitcastOp):
    name = "iree_tensor_ext.bitcast"


@op_definition
class WorkgroupCountFromSliceOp(dispatch_tensors.WorkgroupCountOp):
    name = "iree_tensor_ext.dispatch.workgroup_count_from_slice"
    assembly_format = "`(` $workload `)` attr-dict"


@op_definition
class SplitReductionCountOp(dispatch_tensors.WorkgroupCountOp):
    """Stands for a count that the code generator will multiply by the parts of a split reduction."""

    name = "iree_tensor_ext.dispatch.workgroup_count_split_reduction_modifier"
    source_x = operand_def(IndexType)
    source_y = operand_def(IndexType)
    source_z = operand_def(IndexType)
    assembly_format = (
        "`workgroups` `(` $source_x `,` $source_y `,` $source_z `)` `workload` `(` $workload `)` attr-dict"
    )


@op_definition
class ComputeBarrierStartOp(flow_host.IdentityOp):
    name = "iree_tensor_ext.compute_barrier.start"
    assembly_format = f"$source `:` {with_dims('source', 'result_dims')} `->` type($result) attr-dict"


class ComputeBarrierEndOp(ComputeBarrierStartOp):
    name = "iree_tensor_ext.compute_barrier.end"


TensorExt = Dialect(
    "iree_tensor_ext",
    [
        *(TensorLoadOp, TensorStoreOp, WorkloadOrdinalOp, WorkgroupCountFromSliceOp),
        *(SplitReductionCountOp, BitcastOp, ComputeBarrierStartOp, ComputeBarrierEndOp),
    ],
    [DispatchTensorType],
)
