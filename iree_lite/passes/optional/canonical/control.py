"""Loops and branches whose course is known, and values that they carry for nothing."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, Region, SSAValue

from iree_lite.analysis.values import constant_of
from iree_lite.dialects.upstream import scf
from iree_lite.passes.optional.canonical.indices import composed
from iree_lite.passes.optional.canonical.shapes import Results
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase_dead
from iree_lite.rewrite.generics import live_arguments


def _end(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def _unwrap(op: Operation, block: Block, arguments: Sequence[SSAValue] = ()) -> list[SSAValue]:
    """Move a block's ops out, to run once in the place of the op around them. Returns what they yield."""
    assert op.parent is not None
    for old, new in zip(block.args, arguments):
        old.replace_all_uses_with(new)
    *ops, end = block.ops
    op.parent.insert_ops_before([block.detach_op(inner) for inner in ops], op)
    return list(end.operands)


def _keeping(
    b: Builder, op: Operation, operands: Sequence[SSAValue], kept: Sequence[int]
) -> dict[int, SSAValue]:
    """Move an op's regions to a new op that has only some of its results, and return those by number."""
    regions = [Region() for _ in op.regions]
    for old, new in zip(op.regions, regions):
        old.move_blocks(new)
        for end in map(_end, new.blocks):
            end.operands = [end.operands[number] for number in kept]
    new_op = b.create(type(op), operands, [op.results[number].type for number in kept], regions)
    new_op.attributes.update(op.attributes)
    return dict(zip(kept, new_op.results))


def fold_trips(b: Builder, op: scf.ForOp) -> Results:
    start, stop, step = (composed(value, b.facts.of) for value in (op.lb, op.ub, op.step))
    if (stop - start).high <= 0:
        return list(op.iter_args)
    if (stop - start).low > 0 and (stop - start - step).high <= 0:
        return _unwrap(op, op.body.block, [op.lb, *op.iter_args])
    return None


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


def fold_condition(b: Builder, op: scf.IfOp) -> Results:
    if (known := constant_of(op.cond)) is None:
        return None
    region = op.true_region if known else op.false_region
    return _unwrap(op, region.block) if region.blocks else []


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


def unwrap_region(b: Builder, op: Operation) -> Results:
    blocks = op.regions[0].blocks
    return _unwrap(op, blocks[0]) if len(blocks) == 1 and "no_inline" not in op.attributes else None


def fold_assertion(b: Builder, op: Operation) -> Results:
    return [] if constant_of(op.operands[0]) else None
