"""Listing ops quickly. xDSL's `walk` passes each op up through three generators for each level around it."""

from xdsl.ir import Operation

from iree_lite.support.xdsl_private import op_after, operands_of


def all_ops(root: Operation) -> list[Operation]:
    """`root` and every op inside it, each before those that it contains."""
    found = [root]
    if root.regions:
        _add_contents(root, found)
    return found


def _add_contents(parent: Operation, found: list[Operation]) -> None:
    for region in parent.regions:
        block = region.first_block
        while block is not None:
            op = block.first_op
            while op is not None:
                found.append(op)
                if op.regions:
                    _add_contents(op, found)
                op = op_after(op)
            block = block.next_block


def nesting_depth(root: Operation) -> int:
    """How many regions of `root` and of the ops in it are around its most deeply nested op."""
    depth, level = 0, [root]
    while True:
        blocks = (block for op in level for region in op.regions for block in region.blocks)
        level = [op for block in blocks for op in block.ops]
        if not level:
            return depth
        depth += 1


def sort_uses(root: Operation) -> None:
    """Order each value's uses by the text alone. Otherwise the order tells how the IR was built."""
    for op in all_ops(root):
        if operands := operands_of(op):
            op.operands = operands
