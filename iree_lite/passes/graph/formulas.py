"""What a run of ops computes from a product of two tensors, as one formula on their shared loops.

Equal parts of a formula are one node, so it does not matter how the work is divided among the ops, or
whether they store a value or compute it twice.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.network import moved_operand
from iree_lite.analysis.structured import (
    combiners,
    domain,
    independent_loops,
    is_elementwise,
    is_read,
    spread_value,
    yielded,
)
from iree_lite.analysis.values import Facts, constant_of, element_of, static_shape
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.graph.shared_loops import (
    Axis,
    Loop,
    Placed,
    Position,
    across_reshape,
    leaves,
    loops_within,
    operand_at,
)
from iree_lite.support.recursion import reachable

PRODUCT, UNIFORM, ELEMENT, INDEX, REDUCE, UNKNOWN = (
    "product",
    "uniform",
    "element",
    "index",
    "reduce",
    "unknown",
)
"""The kinds of node besides scalar ops."""


@dataclass(eq=False)
class Node:
    kind: str
    """The name of a scalar op, or one of the kinds above. A reduction's includes its combiner's name."""
    value: SSAValue
    """The op's result, the tensor of an element, or the `uniform_source` of a uniform."""
    operands: Sequence["Node"] = ()
    """Those of a reduction are its term and its initial value."""
    position: Position = ()
    """Of an element. An index and a reduction have their loops here, as one axis."""

    @property
    def constant(self) -> int | float | None:
        return constant_of(self.value) if self.kind in (UNIFORM, "arith.constant") else None

    @property
    def loops(self) -> set[Loop]:
        return set(Placed(self.value, self.position).loops)

    def as_pairs(self, *kinds: str) -> Iterator[tuple["Node", "Node"]]:
        """The operands in both orders, if the node is one of these commutative ops."""
        if self.kind in kinds:
            first, second = self.operands
            yield from ((first, second), (second, first))

    def nodes(self) -> list["Node"]:
        roots: list[Node] = [self]
        return list(reachable(roots, lambda node: node.operands))


def uniform_source(value: SSAValue) -> SSAValue | None:
    """The scalar, splat or single element that fills a tensor, if one does."""
    while (source := moved_operand(value.owner) or spread_value(value.owner)) is not None:
        value = source
    is_single = all(size == 1 for size in static_shape(value))
    return value if is_single or constant_of(value) is not None else None


class Formulas:
    """Takes a contraction, and then the ops that depend on it, in order."""

    def __init__(self, product: linalg.StructuredOp, facts: Facts) -> None:
        self.facts = facts
        self._nodes: dict[Hashable, Node] = {}
        loops = self._with_new_loops(product, [None] * len(product.iterators))
        self.factors = [operand_at(product, number, loops) for number in (0, 1)]
        self.product = Node(PRODUCT, product.results[0])

        start = operand_at(product, 2, loops)
        total, initial = self.product, self._read(start)
        if initial.constant != 0:
            total = self._apply((combiners(product) or [])[0].op, [total, initial])
        self.positions: dict[SSAValue, Position] = {product.results[0]: start.position}
        self.of: dict[SSAValue, Node] = {product.results[0]: total}
        """The formula for an element of each tensor."""

    def placed(self, value: SSAValue) -> Placed:
        return Placed(value, self.positions[value])

    def _with_new_loops(self, op: linalg.StructuredOp, loops: Sequence[Axis]) -> list[Axis]:
        sizes = domain(op, self.facts)
        return [((Loop(size),) * (size != 1)) if axis is None else axis for axis, size in zip(loops, sizes)]

    def _node(self, kind: str, value: SSAValue, position: Position = ()) -> Node:
        key = kind, None if kind == INDEX else value, tuple(map(leaves, position))
        return self._nodes.setdefault(key, Node(kind, value, (), position))

    def _apply(self, op: Operation, operands: Sequence[Node]) -> Node:
        key = op.name, *operands, repr(op.properties), op.results[0].type
        return self._nodes.setdefault(key, Node(op.name, op.results[0], operands))

    def _read(self, operand: Placed) -> Node:
        """An element of a tensor that does not depend on the product."""
        if (source := uniform_source(operand.value)) is not None:
            return self._node(UNIFORM, source)
        return self._node(UNKNOWN if None in operand.position else ELEMENT, *operand)

    def add(self, op: Operation) -> bool:
        """Work out the formulas of an op's results. Returns whether it runs on the shared loops."""
        if isinstance(op, linalg.StructuredOp):
            return self._add_structured(op)
        result = across_reshape(op, self.placed(op.operands[0]), self.facts, lambda _: True)
        if result is not None:
            self.positions[result.value], self.of[result.value] = result.position, self.of[op.operands[0]]
        return result is not None

    def _add_structured(self, op: linalg.StructuredOp) -> bool:
        known = [(n, self.positions[x]) for n, x in enumerate(op.operands) if x in self.of and is_read(op, n)]
        loops, parallel = loops_within(op, known), independent_loops(op)
        if loops is None or parallel is None:
            return False
        if not is_elementwise(op):
            loops = self._with_new_loops(op, loops)
        operands = [operand_at(op, number, loops) for number in range(len(op.operands))]
        elements = [self.of.get(operand.value) or self._read(operand) for operand in operands]

        count, arguments = len(op.inputs), op.body.block.args
        if is_elementwise(op):
            results = self._body(op, elements, loops)
        else:
            totals = [self._node(UNKNOWN, argument) for argument in arguments[count:]]
            reduced = tuple(x for dim, axis in enumerate(loops) if dim not in parallel for x in leaves(axis))
            updates = zip(self._body(op, elements[:count] + totals, loops), totals, elements[count:])
            results = [self._reduction(*update, reduced) for update in updates]
        for result, node, output in zip(op.results, results, operands[count:]):
            self.positions[result], self.of[result] = output.position, node
        return True

    def _body(self, op: linalg.StructuredOp, arguments: Sequence[Node], loops: Sequence[Axis]) -> list[Node]:
        nodes: dict[SSAValue, Node] = dict(zip(op.body.block.args, arguments))

        def node_of(value: SSAValue) -> Node:
            is_scalar = value.type == element_of(value.type)
            return nodes.get(value) or self._node(UNIFORM if is_scalar else UNKNOWN, value)

        for inner in op.body.block.ops:
            if isinstance(inner, linalg.IndexOp):
                axis = loops[inner.dimension]
                nodes[inner.result] = self._node(UNKNOWN if axis is None else INDEX, inner.result, (axis,))
            elif len(inner.results) == 1 and not inner.regions:
                nodes[inner.results[0]] = self._apply(inner, [*map(node_of, inner.operands)])
            else:
                nodes.update((result, self._node(UNKNOWN, result)) for result in inner.results)
        return [*map(node_of, yielded(op))]

    def _reduction(self, update: Node, total: Node, initial: Node, loops: Axis) -> Node:
        for accumulator, term in update.as_pairs("arith.addf", "arith.maximumf", "arith.maxnumf"):
            if accumulator is total:
                return Node(f"{REDUCE} {update.kind}", update.value, (term, initial), (loops,))
        return self._node(UNKNOWN, update.value)
