"""Which masked accesses to keep out of line.

Where the CPU has no instruction for one, LLVM expands it to a branch for each lane, and its time grows
faster than the number of branches. A function with thousands calls one shared copy of each kind instead.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import VectorType
from xdsl.ir import Block, Operation

from iree_lite.target.elements import bits_of
from iree_lite.target.machines import Target

_MAX_BRANCHES = 1500
"""So many cost LLVM about a second."""
_MASK_OPERANDS = {
    "llvm.intr.masked.load": 1,
    "llvm.intr.masked.gather": 1,
    "llvm.intr.masked.store": 2,
    "llvm.intr.masked.scatter": 2,
}


def _branches(op: Operation, target: Target) -> int:
    """How many branches LLVM expands an op to."""
    if op.name not in _MASK_OPERANDS:
        return 0
    mask, data = op.operands[_MASK_OPERANDS[op.name]], (*op.results, *op.operands)[0]
    is_constant = isinstance(mask.owner, Operation) and mask.owner.name == "llvm.mlir.constant"
    has_instruction = "avx2" in target.features and bits_of(data.type) >= 32 and "scatter" not in op.name
    repeats_operand = len(set(op.operands)) < len(op.operands)  # It could not serve as the shared copy.
    if is_constant or repeats_operand or has_instruction or not isinstance(mask.type, VectorType):
        return 0
    return mask.type.element_count()


def accesses_to_outline(blocks: Sequence[Block], target: Target) -> set[Operation]:
    """Of a function's blocks, the masked accesses that should be calls. For most functions there are none."""
    if target.has_mask_registers:
        return set()
    branches = {op: count for block in blocks for op in block.ops if (count := _branches(op, target))}
    return set(branches) if sum(branches.values()) > _MAX_BRANCHES else set()
