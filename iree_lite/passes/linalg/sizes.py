"""Answering tensor.dim and memref.dim from whatever fixed the shape.

    %e = tensor.empty(%n)                         %e = tensor.empty(%n)
    %f = linalg.fill ins(%c) outs(%e)      =>     %f = linalg.fill ins(%c) outs(%e)
    %d = tensor.dim %f, %c0                       (%d is %n)

Afterwards no result has a user that only wants its size, which would stand in the way of a rewrite.
"""

from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.index import Index, Symbol
from iree_lite.analysis.values import Facts, constant_of
from iree_lite.dialects.upstream import memref, tensor
from iree_lite.passes.builder import Builder
from iree_lite.passes.editing import find, replace


class ShallowFacts(Facts):
    """Sees constants but no arithmetic, so that forms are built from the values at hand, not computed again."""

    def _read(self, value: SSAValue) -> Index | None:
        return None if constant_of(value) is None else super()._read(value)


def resolved_dim(b: Builder, op: Operation) -> SSAValue | None:
    source, axis = op.operands[0], constant_of(op.operands[1])
    shape = b.facts.shape(source)
    if not isinstance(axis, int) or not 0 <= axis < len(shape) or Symbol((source, axis)) in shape[axis].terms:
        return None
    return b.index(shape[axis])


def resolve_dims(root: Operation) -> None:
    facts = ShallowFacts()
    for op in find(root, (tensor.DimOp, memref.DimOp)):
        if size := resolved_dim(Builder(op, facts), op):
            replace(op, [size])
