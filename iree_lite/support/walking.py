"""Listing and copying ops quickly.

xDSL's `walk` passes each op up through three generators for each level around it.
"""

from collections.abc import Sequence
from typing import TypeVar

from xdsl.ir import Block, Operation, Region, SSAValue

from iree_lite.support.xdsl_private import new_op, op_after, operands_of

Op = TypeVar("Op", bound=Operation)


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


def clone(op: Op, mapping: dict[SSAValue, SSAValue]) -> Op:
    """As `op.clone(mapping)`, which walks the op three times in case a use comes before its definition."""
    has_branches = op.regions and any(region.first_block is not region.last_block for region in op.regions)
    if has_branches or op.successor_uses:
        return op.clone(mapping)
    operands = [mapping.get(operand, operand) for operand in operands_of(op)]
    types = [result.type for result in op.results]
    copy = new_op(type(op), operands, types, op.properties, op.location, op.attributes)
    for region in op.regions:
        copy.add_region(Region([_cloned_block(block, mapping) for block in region.blocks]))
    _map_values(op.results, copy.results, mapping)
    return copy


def _cloned_block(block: Block, mapping: dict[SSAValue, SSAValue]) -> Block:
    copy = Block(arg_types=block.arg_types)
    _map_values(block.args, copy.args, mapping)
    copy.add_ops(clone(op, mapping) for op in block.ops)
    return copy


def _map_values(
    values: Sequence[SSAValue], copies: Sequence[SSAValue], mapping: dict[SSAValue, SSAValue]
) -> None:
    for value, copy in zip(values, copies):
        mapping[value] = copy
        if value.name_hint:
            copy.name_hint = value.name_hint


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
