"""Questions about the layers of a network: which ops carry its work, and which values are its weights."""

from math import prod

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.traits import SymbolTable

from iree_lite.analysis.structured import factors, independent_loops, is_elementwise, is_read, yielded
from iree_lite.analysis.timeline import ancestors
from iree_lite.analysis.values import RESHAPES, TYPICAL_SIZE, constant_of, groups_of, is_tensor, static_shape
from iree_lite.dialects import flow, hal, linalg_ext
from iree_lite.dialects.upstream import arith, func, linalg, tensor
from iree_lite.support.walking import all_ops

DISPATCH = "iree_lite.dispatch"
"""Marks a private function that holds one group of fused ops."""
WEIGHT = "iree_lite.weight"
"""Marks an argument for which every call passes a constant."""
UNCACHED_WEIGHTS = "iree_lite.uncached_weights"
"""Marks a dispatch of a network whose weights together overflow the L2 cache, as each run reads them all."""
NEUTRAL_PADDING = "iree_lite.neutral_padding"
"""Marks a convolution whose result is the same without the products with its first input's padding."""

_DERIVED = tensor.ExtractSliceOp | tensor.PadOp | linalg_ext.WinogradFilterOp
_MAX_DERIVATION = 16
"""How many such ops to look through for a constant. Each op of a long chain may ask."""


def is_dispatch(op: object) -> bool:
    return isinstance(op, func.FuncOp) and DISPATCH in op.attributes and is_internal(op)


def is_internal(function: func.FuncOp) -> bool:
    visibility = function.sym_visibility
    return len(function.body.blocks) == 1 and visibility is not None and visibility.data == "private"


def uses_bindings(function: func.FuncOp) -> bool:
    arguments = function.function_type.inputs
    return any(isinstance(argument, flow.DispatchTensorType) for argument in arguments) or any(
        isinstance(op, hal.BindingSubspanOp) for op in all_ops(function)
    )


def calls_by_callee(module: ModuleOp) -> dict[func.FuncOp, list[func.CallOp]]:
    """The calls to each dispatch that --form-dispatches made, in order."""
    dispatches = {
        op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp) and is_dispatch(op)
    }
    if not dispatches:
        return {}
    calls: dict[func.FuncOp, list[func.CallOp]] = {}
    for member in module.ops:
        if member.has_trait(SymbolTable):  # Calls in there name other functions.
            continue
        for op in all_ops(member):
            if isinstance(op, func.CallOp) and (callee := dispatches.get(op.callee.root_reference.data)):
                calls.setdefault(callee, []).append(op)
    return calls


def moved_operand(op: object) -> SSAValue | None:
    """The input of a reshape, transpose or broadcast, which only moves elements. None for any other op."""
    if isinstance(op, RESHAPES):
        return op.operands[0]
    if isinstance(op, linalg.StructuredOp) and len(op.inputs) == len(op.results) == 1 and is_elementwise(op):
        body = op.body.block
        if yielded(op) == [body.args[0]] and body.first_op is body.last_op:
            return op.inputs[0]
    return None


def is_weight(value: SSAValue) -> bool:
    """Whether a tensor is known at compile time, so that a copy in another layout is free."""
    for _ in range(_MAX_DERIVATION):
        op = value.owner
        if isinstance(op, Block) or not (isinstance(op, _DERIVED) or moved_operand(op) is not None):
            break
        value = op.operands[0]
    if not isinstance(value, BlockArgument):
        return isinstance(value.owner, arith.ConstantOp) and is_tensor(value)
    function = value.block.parent_op()
    if not (isinstance(function, func.FuncOp) and is_dispatch(function) and function.arg_attrs):
        return False
    return WEIGHT in function.arg_attrs.data[value.index].data


def is_uncached_weight(value: SSAValue, user: Operation) -> bool:
    """Whether an op reads a weight of a network that has more of them than the caches keep."""
    return is_weight(value) and any(UNCACHED_WEIGHTS in outer.attributes for outer in ancestors(user))


def window_loops(op: linalg.StructuredOp) -> set[int]:
    """The loops in indices such as `2 * row + tap`, which mix a parallel loop and a reduction loop."""
    parallel = set(independent_loops(op) or range(len(op.iterators)))
    found: set[int] = set()
    for indexing in op.maps:
        for expr in indexing.results:
            loops = expr.used_dims()
            if loops & parallel and loops - parallel:
                found |= loops
    return found


def pads_with_zeros(pad: tensor.PadOp) -> bool:
    *others, last = pad.region.block.ops
    return constant_of(last.operands[0]) == 0 and all(isinstance(op, arith.ConstantOp) for op in others)


def has_neutral_padding(op: linalg.StructuredOp) -> bool:
    """Whether an op has the mark, and nothing has been fused into its body since."""
    return NEUTRAL_PADDING in op.attributes and factors(op) is not None


def is_heavy(op: Operation) -> bool:
    """Whether an op is a contraction, convolution or pooling: its results share the elements they reduce."""
    if not isinstance(op, linalg.StructuredOp) or (loops := independent_loops(op)) is None:
        return False
    parallel = set(loops)
    if len(parallel) == len(op.iterators):
        return False
    for number in range(len(op.inputs)):
        used = op.maps[number].used_dims()
        is_reduced, is_reused = used - parallel, parallel - used
        if is_read(op, number) and is_reduced and is_reused:
            return True
    return bool(window_loops(op))


def splits_rows(value: SSAValue) -> bool:
    """Whether a value is a reshape that has split the last axis, as into the heads of an attention."""
    if not isinstance(value.owner, tensor.ExpandShapeOp):
        return False
    return sum(static_shape(value)[axis] != 1 for group in groups_of(value.owner)[-1:] for axis in group) > 1


def trips_per_element(op: linalg.StructuredOp, number: int) -> int:
    """How many trips read each element of an operand, windows aside. An unknown size is a typical one."""
    sizes = (size for dim, size in enumerate(op.loop_sizes) if dim not in op.maps[number].used_dims())
    return prod(TYPICAL_SIZE if size < 0 else size for size in sizes)
