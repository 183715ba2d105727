"""Whether the scalar body of a generic or a pad can run on all the lanes of a vector at once."""

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Attribute, Block, Operation
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.values import AFFINE_OPS, constant_of, is_integer
from iree_lite.dialects.upstream import cf, linalg, tensor
from iree_lite.dialects.upstream.common import is_sign_cast

DIVISIONS = {
    f"arith.{name}" for name in ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui")
}
"""The ops that can trap, and so must not see what is in an unused lane."""


def is_scalar(type: Attribute) -> bool:
    return is_integer(type) or isinstance(type, AnyFloat)


def is_lanewise(op: Operation) -> bool:
    """Whether an op on scalars does the same to each lane if it is given vectors."""
    is_listed = op.name.startswith(("arith.", "math.", "iree_lite.")) or isinstance(op, AFFINE_OPS)
    is_listed = is_listed or is_sign_cast(op)
    return is_listed and all(is_scalar(value.type) for value in (*op.operands, *op.results))


def why_not_lanewise(block: Block) -> str | None:
    """Why a region can only be run one trip at a time."""
    for op in block.ops:
        if isinstance(op, tensor.ExtractOp | tensor.DimOp):
            if op.operands[0].owner in (block, *block.ops) or not is_scalar(op.results[0].type):
                return "it looks into a tensor of its own, or of elements that are not numbers"
            if isinstance(op, tensor.DimOp) and constant_of(op.operands[1]) is None:
                return "it asks for the size of an axis that is not constant"
        elif not (is_lanewise(op) or isinstance(op, linalg.IndexOp | cf.AssertOp) or op is block.last_op):
            return f"it holds {op.name}"
    if not all(is_scalar(argument.type) for argument in block.args):
        return "its elements are not numbers"
    return None


def is_speculatable(block: Block) -> bool:
    """Whether a region may also be run where its value is not wanted."""
    return all(is_lanewise(op) and op.name not in DIVISIONS for op in block.ops if op is not block.last_op)


def effects_of(block: Block) -> list[Operation]:
    """The ops of a region that have side effects."""
    return [op for op in block.ops if op is not block.last_op and not is_side_effect_free(op)]
