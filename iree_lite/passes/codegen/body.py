"""Runs a scalar region across lanes: the body of a generic, or the border of a pad.

Values are made on demand, so a select whose condition the index algebra settles costs one side only.
"""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import VectorType, i1
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter

from iree_lite.analysis.index import Index
from iree_lite.analysis.lanewise import DIVISIONS, is_lanewise
from iree_lite.analysis.values import (
    AFFINE_OPS,
    compare,
    constant_of,
    has_index_meaning,
    index_meaning,
    is_exact,
    is_integer,
    unknown,
)
from iree_lite.dialects.upstream import arith, cf, linalg, tensor, vector
from iree_lite.passes.codegen.lanes import Lanes, mask_of, value_of
from iree_lite.rewrite.builder import Builder, vector_type
from iree_lite.support.recursion import BoundedRecursion


class Body:
    """One run of a region. `argument` gives a block argument, `point` the loop indices."""

    def __init__(
        self,
        b: Builder,
        block: Block,
        lanes: Lanes,
        point: Sequence[Index],
        argument: Callable[[int], SSAValue | Index],
        extract: Callable[[tensor.ExtractOp, list[Index]], SSAValue],
    ) -> None:
        self.b, self.block, self.lanes, self.point = b, block, lanes, point
        self.argument, self.extract = argument, extract
        self.values: dict[SSAValue, SSAValue] = {}
        self.forms: dict[SSAValue, Index] = {}
        self._recursion = BoundedRecursion()

    def run(self, effects: Sequence[Operation] = ()) -> list[SSAValue]:
        """The values that the region yields, after its ops with side effects."""
        for op in effects:
            self._run(op)
        assert self.block.last_op is not None
        return [self.value(operand) for operand in self.block.last_op.operands]

    def _is_inner(self, value: SSAValue) -> bool:
        return (value.op.parent if isinstance(value, OpResult) else value.owner) is self.block

    def value(self, value: SSAValue) -> SSAValue:
        """A scalar if it is the same in all lanes, else a vector."""
        if value in self.values:
            return self.values[value]
        return self._recursion.call(self._record_value, value) if self._is_inner(value) else value

    def _record_value(self, value: SSAValue) -> SSAValue:
        op = value.owner
        if isinstance(value, BlockArgument):
            made = self.argument(value.index)
            self.values[value] = made if isinstance(made, SSAValue) else self._materialize(made)
        elif isinstance(op, linalg.IndexOp | AFFINE_OPS):
            self.values[value] = self._materialize(self.symbolic(value))
        else:
            assert isinstance(op, Operation)
            self.values.update(zip(op.results, self._run(op)))
        return self.values[value]

    def _materialize(self, form: Index) -> SSAValue:
        return value_of(self.b, form, self.lanes.width)

    def symbolic(self, value: SSAValue) -> Index:
        """An integer value as a symbolic index. One that has none is computed, and becomes an unknown."""
        if not self._is_inner(value) or constant_of(value) is not None:
            return self.b.facts.of(value)
        form = self.forms.get(value)
        return self._recursion.call(self._record_form, value) if form is None else form

    def _record_form(self, value: SSAValue) -> Index:
        form = self._meaning(value)
        self.forms[value] = self._opaque(value) if form is None else form
        return self.forms[value]

    def _meaning(self, value: SSAValue) -> Index | None:
        op = value.owner
        if isinstance(value, BlockArgument):
            return made if isinstance(made := self.argument(value.index), Index) else None
        if isinstance(op, linalg.IndexOp):
            return self.point[op.dimension]
        if not isinstance(op, Operation) or not has_index_meaning(op):
            return None
        forms = [self.symbolic(operand) for operand in op.operands]
        if isinstance(op, AFFINE_OPS):
            forms = [form if is_exact(form) else unknown(self._materialize(form)) for form in forms]
        return index_meaning(op, forms)

    def _opaque(self, value: SSAValue) -> Index:
        made = self.value(value)
        return unknown(made) if isinstance(made.type, VectorType) else self.b.facts.of(made)

    def _run(self, op: Operation) -> Sequence[SSAValue]:
        b = self.b
        if isinstance(op, tensor.ExtractOp) and not self._is_inner(op.operands[0]):
            return [self.extract(op, [self.symbolic(index) for index in op.operands[1:]])]
        if isinstance(op, arith.CmpiOp) and is_integer(op.lhs.type):
            if (outcome := compare(op, self.symbolic(op.lhs), self.symbolic(op.rhs))) is not None:
                return [b.constant(outcome, i1)]
        elif (
            isinstance(op, arith.SelectOp) and (known := constant_of(self.value(op.operands[0]))) is not None
        ):
            return [self.value(op.operands[1 if known else 2])]
        if is_lanewise(op):
            return self._lanewise(op)
        if isinstance(op, cf.AssertOp) and isinstance((holds := self.value(op.operands[0])).type, VectorType):
            kind = vector.CombiningKindAttr(vector.CombiningKindFlag.AND)
            b.clone(op, {op.operands[0]: b.pure(vector.ReductionOp, [self._if_live(holds)], i1, kind=kind)})
            return []
        return self._clone(op)

    def _clone(self, op: Operation) -> Sequence[SSAValue]:
        """Any other op, with its regions, on one lane."""
        used = [operand for inner in op.walk() for operand in inner.operands]
        mapping = {operand: self.value(operand) for operand in used if self._is_inner(operand)}
        indices = {
            inner.results[0]: self._materialize(self.point[inner.dimension])
            for inner in op.walk()
            if isinstance(inner, linalg.IndexOp) and not _in_structured_op(inner, op)
        }
        copy = self.b.clone(op, mapping)
        for original, index in indices.items():
            mapping[original].replace_all_uses_with(index)
            Rewriter.erase_op(mapping[original].owner)  # pyright: ignore[reportArgumentType]
        self.values.update(zip(op.results, copy.results))
        return copy.results

    def _if_live(self, value: SSAValue) -> SSAValue:
        """A vector with 1 in the lanes that are not live, so that they cannot trap or fail."""
        mask = mask_of(self.b, self.lanes.bounds, self.lanes.width)
        return value if mask is None else self.b.select(mask, value, self.b.constant(1, value.type))

    def _lanewise(self, op: Operation) -> Sequence[SSAValue]:
        b, width = self.b, self.lanes.width
        operands, types = [self.value(operand) for operand in op.operands], list(op.result_types)
        if any(isinstance(operand.type, VectorType) for operand in operands):
            first = int(isinstance(op, arith.SelectOp))  # A scalar condition may choose between vectors.
            operands[first:] = [b.splat(operand, width) for operand in operands[first:]]
            types = [vector_type(type, width) for type in types]
            if op.name in DIVISIONS and (constant_of(operands[1]) or 0) < 1:
                operands[1] = self._if_live(operands[1])
        outer, b.location = b.location, op.location
        if (known := constant_of(op.results[0])) is not None and known == known:
            results = [b.constant(known, types[0])]
        elif len(types) == 1:
            results = [b.pure(type(op), operands, types[0], **op.properties)]
        else:
            results = b.create(type(op), operands, types, (), **op.properties).results
        b.location = outer
        return results


def _in_structured_op(op: Operation, limit: Operation) -> bool:
    while op is not limit and (parent := op.parent_op()) is not None:
        if isinstance(op := parent, linalg.StructuredOp):
            return True
    return False
