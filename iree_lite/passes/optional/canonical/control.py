"""Loops and branches whose course is known."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from iree_lite.analysis.values import constant_of
from iree_lite.dialects.upstream import scf
from iree_lite.passes.optional.canonical.indices import composed
from iree_lite.passes.optional.canonical.shapes import Results
from iree_lite.rewrite.builder import Builder


def _unwrap(op: Operation, block: Block, arguments: Sequence[SSAValue] = ()) -> list[SSAValue]:
    """Move a block's ops out, to run once in the place of the op around them. Returns what they yield."""
    assert op.parent is not None
    for old, new in zip(block.args, arguments):
        old.replace_all_uses_with(new)
    *ops, end = block.ops
    op.parent.insert_ops_before([block.detach_op(inner) for inner in ops], op)
    return list(end.operands)


def fold_trips(b: Builder, op: scf.ForOp) -> Results:
    start, stop, step = (composed(value, b.facts.of) for value in (op.lb, op.ub, op.step))
    if (stop - start).high <= 0:
        return list(op.iter_args)
    if (stop - start).low > 0 and (stop - start - step).high <= 0:
        return _unwrap(op, op.body.block, [op.lb, *op.iter_args])
    return None


def fold_condition(b: Builder, op: scf.IfOp) -> Results:
    if (known := constant_of(op.cond)) is None:
        return None
    region = op.true_region if known else op.false_region
    return _unwrap(op, region.block) if region.blocks else []


def unwrap_region(b: Builder, op: Operation) -> Results:
    blocks = op.regions[0].blocks
    return _unwrap(op, blocks[0]) if len(blocks) == 1 and "no_inline" not in op.attributes else None


def fold_assertion(b: Builder, op: Operation) -> Results:
    return [] if constant_of(op.operands[0]) else None
