"""Questions about the layers of a network: which ops carry its work, and which values are its weights."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.traits import SymbolTable

from iree_lite.analysis.structured import independent_loops, is_elementwise, is_read, plain_dim, yielded
from iree_lite.analysis.values import RESHAPES, is_tensor
from iree_lite.dialects import linalg_ext
from iree_lite.dialects.upstream import arith, func, linalg, tensor
from iree_lite.support.walking import all_ops

DISPATCH = "iree_lite.dispatch"
"""Marks a private function that holds one group of fused ops."""
WEIGHT = "iree_lite.weight"
"""Marks an argument for which every call passes a constant."""

_DERIVED = tensor.ExtractSliceOp | tensor.PadOp | linalg_ext.WinogradFilterOp


def is_dispatch(op: object) -> bool:
    return isinstance(op, func.FuncOp) and DISPATCH in op.attributes and is_internal(op)


def is_internal(function: func.FuncOp) -> bool:
    visibility = function.sym_visibility
    return len(function.body.blocks) == 1 and visibility is not None and visibility.data == "private"


def calls_by_callee(module: ModuleOp) -> dict[func.FuncOp, list[func.CallOp]]:
    """The calls to each formed dispatch, in order."""
    calls: dict[func.FuncOp, list[func.CallOp]] = {}
    dispatches = {
        op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp) and is_dispatch(op)
    }
    for member in module.ops if dispatches else ():
        for op in () if member.has_trait(SymbolTable) else all_ops(member):
            if isinstance(op, func.CallOp) and (callee := dispatches.get(op.callee.root_reference.data)):
                calls.setdefault(callee, []).append(op)
    return calls


def moved_operand(op: object) -> SSAValue | None:
    """The one tensor whose elements an op only rearranges or repeats, as a transpose or a broadcast does."""
    if isinstance(op, linalg.StructuredOp) and len(op.inputs) == len(op.results) == 1 and is_elementwise(op):
        return (
            op.inputs[0] if yielded(op) == [op.body.block.args[0]] and len(op.body.block.ops) == 1 else None
        )
    return op.operands[0] if isinstance(op, RESHAPES) else None


def is_weight(value: SSAValue) -> bool:
    """Whether a tensor is known at compile time, so that a copy in another layout is free."""
    while isinstance(op := value.owner, _DERIVED) or moved_operand(op) is not None:
        value = op.operands[0]  # pyright: ignore
    if not isinstance(value, BlockArgument):
        return isinstance(value.owner, arith.ConstantOp) and is_tensor(value)
    function = value.block.parent_op()
    is_marked = isinstance(function, func.FuncOp) and is_dispatch(function) and function.arg_attrs
    return bool(is_marked) and WEIGHT in is_marked.data[value.index].data


def window_loops(op: linalg.StructuredOp) -> set[int]:
    """The loops in indices such as `2 * row + tap`, where a reduction slides along an operand."""
    free = set(independent_loops(op) or range(len(op.iterators)))
    used = (expr.used_dims() for each in op.maps for expr in each.results if plain_dim(expr) is None)
    return {dim for dims in used if dims & free and dims - free for dim in dims}


def is_heavy(op: Operation) -> bool:
    """Whether an op reduces over elements that many of its results share: a contraction or a window."""
    if not isinstance(op, linalg.StructuredOp) or (loops := independent_loops(op)) is None:
        return False
    reads = (op.maps[number].used_dims() for number in range(len(op.inputs)) if is_read(op, number))
    return any(dims - set(loops) and set(loops) - dims for dims in reads) or bool(window_loops(op))
