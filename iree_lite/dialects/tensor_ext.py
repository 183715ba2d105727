"""IREE 3's names for the ops of dispatch_tensors.py. Passes match the `flow` classes, and so get both."""

from xdsl.ir import Dialect
from xdsl.irdl import irdl_attr_definition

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
class ComputeBarrierStartOp(flow_host.IdentityOp):
    name = "iree_tensor_ext.compute_barrier.start"
    assembly_format = f"$source `:` {with_dims('source', 'result_dims')} `->` type($result) attr-dict"


class ComputeBarrierEndOp(ComputeBarrierStartOp):
    name = "iree_tensor_ext.compute_barrier.end"


TensorExt = Dialect(
    "iree_tensor_ext",
    [
        *(TensorLoadOp, TensorStoreOp, WorkloadOrdinalOp, WorkgroupCountFromSliceOp),
        *(BitcastOp, ComputeBarrierStartOp, ComputeBarrierEndOp),
    ],
    [DispatchTensorType],
)
