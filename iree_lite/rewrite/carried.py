"""Dropping the values that loops and branches carry for nothing.

Each rule returns what takes the place of the op's results, or None if it has changed nothing.
"""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, Region, SSAValue

from iree_lite.dialects.upstream import scf
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase_dead
from iree_lite.rewrite.generics import live_arguments

Results = Sequence[SSAValue] | None


def _end(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def _keeping(
    b: Builder, op: Operation, operands: Sequence[SSAValue], kept: Sequence[int]
) -> dict[int, SSAValue]:
    """Move an op's regions to a new op that has only some of its results, and return those by number."""
    regions = [Region() for _ in op.regions]
    for old, new in zip(op.regions, regions):
        old.move_blocks(new)
        for end in map(_end, new.blocks):
            first = int(isinstance(end, scf.ConditionOp))
            end.operands = [*end.operands[:first], *(end.operands[first + number] for number in kept)]
    new_op = b.create(
        type(op), operands, [op.results[number].type for number in kept], regions, **op.properties
    )
    new_op.attributes.update(op.attributes)
    return dict(zip(kept, new_op.results))


def drop_carried(b: Builder, op: scf.ForOp) -> Results:
    """Values that never change, and values that only feed themselves."""
    block, inits = op.body.block, list(op.iter_args)
    carried = dict(zip(block.args[1:], _end(block).operands))
    changing = [n for n, (argument, value) in enumerate(carried.items()) if value not in (argument, inits[n])]
    needed = [block.args[n + 1] for n in changing if op.results[n].first_use]
    if len(needed) == len(inits):
        return None
    live = live_arguments(block, {block.args[n + 1]: carried[block.args[n + 1]] for n in changing}, needed)
    kept = [n for n in changing if block.args[n + 1] in live]
    if len(kept) == len(inits):
        return None
    results = _keeping(b, op, [op.lb, op.ub, op.step, *(inits[n] for n in kept)], kept)
    for number, argument in enumerate(carried):
        if number not in results:
            argument.replace_all_uses_with(inits[number])
            block.erase_arg(argument)
    erase_dead(block.ops)
    return [results.get(number, init) for number, init in enumerate(inits)]


def drop_unchanged(b: Builder, op: scf.WhileOp) -> Results:
    """Values that a while loop hands round as they came, as JAX's loops do with their weights."""
    before, after = (region.block for region in op.regions)
    inits, forwarded, yielded = list(op.operands), _end(before).operands[1:], _end(after).operands
    if len(forwarded) != len(inits):
        return None
    # Start from the hope that none changes: two may only be swapped, and yet be equal.
    first = {after.args[n]: init for n, init in enumerate(inits) if forwarded[n] is before.args[n]}
    while changing := [x for x, init in first.items() if first.get(y := yielded[x.index], y) is not init]:
        del first[changing[0]]
    if not first:
        return None

    kept = [argument.index for argument in after.args if argument not in first]
    results = _keeping(b, op, [inits[number] for number in kept], kept)
    for number in sorted((argument.index for argument in first), reverse=True):
        for block in before, after:
            block.args[number].replace_all_uses_with(inits[number])
            block.erase_arg(block.args[number])
    return [results.get(number, init) for number, init in enumerate(inits)]


def drop_branch_results(b: Builder, op: scf.IfOp) -> Results:
    """Results that are unused, or the same on both sides."""
    if not op.results:
        return None
    then, otherwise = (list(_end(region.block).operands) for region in op.regions)
    kept = [n for n, result in enumerate(op.results) if result.first_use and then[n] is not otherwise[n]]
    if len(kept) == len(then):
        return None
    results = _keeping(b, op, op.operands, kept)
    return [results.get(number, value) for number, value in enumerate(then)]
