"""Finds the ops that change a part of a tensor which outlasts the call: the state, or a tied argument."""

from xdsl.ir import BlockArgument, Operation, SSAValue

from iree_lite.analysis.arguments import ties
from iree_lite.analysis.values import RESHAPES, destination_of
from iree_lite.dialects import linalg_ext
from iree_lite.dialects.upstream import bufferization, func, memref, tensor

_VIEWS = tensor.ExtractSliceOp | tensor.CastOp | RESHAPES


def reads_global(op: object) -> bool:
    """Whether an op finds a global, or loads from one."""
    if isinstance(op, bufferization.ToTensorOp | memref.LoadOp):
        op = op.operands[0].owner
    return isinstance(op, memref.GetGlobalOp)


def outlasts_the_call(value: SSAValue) -> bool:
    """Whether a tensor is a global or a tied argument, or a view or an updated version of one."""
    while source := value.owner.operands[0] if isinstance(value.owner, _VIEWS) else destination_of(value):
        value = source
    if not isinstance(value, BlockArgument):
        return reads_global(value.owner)
    function = value.block.parent_op()
    return isinstance(function, func.FuncOp) and value.index in ties(function).values()


def is_lasting_update(op: Operation) -> bool:
    """Whether an op writes some elements of such a tensor. Anywhere but in place, it would copy them all."""
    if not isinstance(op, tensor.InsertSliceOp | linalg_ext.ScatterOp) or not op.results:
        return False
    return outlasts_the_call(op.results[0])
