"""Replaces a chain of ops by the attention op, if its formula is that of attention.

Scaling and a last addition become the op's scale and mask. Whatever else happens to a score, such as a
select or a soft cap, goes into the op's body as it is written. So a masked row keeps its result.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import prod

from xdsl.dialects.builtin import IndexType, IntegerAttr, f32, f64, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.index import Index, linearize
from iree_lite.analysis.network import moved_operand
from iree_lite.analysis.structured import is_elementwise, yielded
from iree_lite.analysis.values import (
    RESHAPES,
    Facts,
    constant_of,
    element_of,
    is_tensor,
    static_shape,
    typical_size,
)
from iree_lite.dialects import linalg_ext
from iree_lite.dialects.linalg_ext.attention import SCALE, VALUE
from iree_lite.dialects.upstream import arith, linalg, tensor
from iree_lite.dialects.upstream.linalg.named import projection
from iree_lite.dialects.upstream.linalg.structured import maps_attr
from iree_lite.passes.graph.attention_formula import AttentionFormula, match_attention
from iree_lite.passes.graph.formulas import ELEMENT, INDEX, UNIFORM, Formulas, Node, uniform_source
from iree_lite.passes.graph.shared_loops import (
    Loop,
    Placed,
    across_reshape,
    in_shape_of,
    leaves,
    loops_within,
    operand_at,
    with_axis_per_loop,
)
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.conversions import converted
from iree_lite.rewrite.editing import erase_dead, replace, users
from iree_lite.rewrite.generics import why_pinned
from iree_lite.rewrite.sizes import ShallowFacts, resolved_dim
from iree_lite.support.diagnostics import remark
from iree_lite.support.recursion import postorder

MAX_HEAD_SIZE = 512
"""With more features or columns, a tile of queries leaves the caches, and two packed matmuls are faster."""
LONG_SEQUENCE = 512
"""With so many queries and keys, a copy that brings each head's keys together pays for itself."""

Factor = tuple[type[Operation], SSAValue]
"""A multiplication or a division, and the uniform value that it is by."""


def _uniform_factor(op: linalg.StructuredOp) -> tuple[int, Factor] | None:
    """If an op only multiplies or divides one input by a number: that input, and the factor."""
    block, step = op.body.block, yielded(op)[0].owner
    if not isinstance(step, arith.MulfOp | arith.DivfOp):
        return None
    inputs: dict[SSAValue, SSAValue] = dict(zip(block.args, op.inputs))
    orders = [step.operands, step.operands[::-1]] if isinstance(step, arith.MulfOp) else [step.operands]
    for scaled, factor in orders:
        is_outside = not op.is_ancestor(factor.owner) or constant_of(factor) is not None
        source = uniform_source(inputs[factor]) if factor in inputs else factor if is_outside else None
        if source is not None and scaled in inputs and is_tensor(inputs[scaled]):
            return block.args.index(scaled), (type(step), source)
    return None


class _Surroundings:
    """Looks through the ops that only move elements into or out of the attention.

    It splits no loop but those of the batch, since the lanes and the blocks of keys need long loops.
    """

    def __init__(self, batch: Iterable[Loop], facts: Facts) -> None:
        self.batch, self.facts = list(batch), facts
        self.factors: list[Factor] = []

    def _across(self, op: Operation, known: Placed) -> Placed | None:
        return across_reshape(op, known, self.facts, lambda loop: loop in leaves(self.batch))

    def source(self, placed: Placed, droppable: Iterable[Loop], may_scale: bool = False) -> Placed:
        """The tensor that an operand is a rearrangement of. It may be a broadcast along `droppable`."""
        best, droppable = placed, list(droppable)
        while isinstance(op := placed.value.owner, Operation):
            if isinstance(op, RESHAPES | tensor.CastOp):
                if (earlier := self._across(op, placed)) is None:
                    break
                placed = earlier
                continue
            if not isinstance(op, linalg.StructuredOp) or len(op.results) != 1 or why_pinned(op):
                break
            scaling = _uniform_factor(op) if may_scale and is_elementwise(op) else None
            loops = loops_within(op, [(len(op.inputs), placed.position)])
            if loops is None or (scaling is None and moved_operand(op) is None):
                break
            earlier = operand_at(op, scaling[0] if scaling else 0, loops)
            if not earlier.loops or not set(placed.loops) <= {*earlier.loops, *leaves(droppable)}:
                break
            self.factors += scaling[1:] if scaling else ()
            best = placed = earlier
        return best

    def destination(self, placed: Placed) -> Placed:
        """The last transpose of a result, as long as nothing else reads what lies between."""
        best = placed
        while len(readers := [op for op in users(placed.value) if not isinstance(op, tensor.DimOp)]) == 1:
            [op], later = readers, None
            if op.parent is not placed.value.owner.parent:
                break
            if isinstance(op, RESHAPES | tensor.CastOp):
                later = self._across(op, placed)
            elif isinstance(op, linalg.StructuredOp) and moved_operand(op) is placed.value:
                loops = loops_within(op, [(0, placed.position)])
                if loops is not None and None not in loops and not why_pinned(op):
                    best = later = Placed(op.results[0], operand_at(op, 1, loops).position)
            if later is None:
                break
            placed = later
        return best


def _scaled_product(scores: Node, product: Node) -> tuple[Node, list[Factor]]:
    """The last node of the scores that is just the product times some numbers, and those numbers."""
    found: list[Factor] = []
    nodes = scores.nodes()
    while len(readers := [node for node in nodes if product in node.operands]) == 1:
        [step] = readers
        others = [operand for operand in step.operands if operand is not product]
        is_scaling = step.kind == "arith.mulf" or (step.kind == "arith.divf" and step.operands[0] is product)
        if not is_scaling or not others or others[0].kind not in (UNIFORM, "arith.constant"):
            break
        found.append((arith.MulfOp if step.kind == "arith.mulf" else arith.DivfOp, others[0].value))
        product = step
    return product, found


def _scalar(b: Builder, uniform: SSAValue) -> SSAValue:
    if (known := constant_of(uniform)) is not None and known == known:
        return b.constant(known, element_of(uniform.type))
    return shaped.load(b, uniform, [Index()] * len(static_shape(uniform))) if is_tensor(uniform) else uniform


@dataclass
class _Plan:
    """The parts of the attention op. All loops have been split for good."""

    formula: AttentionFormula
    query: Placed
    key: Placed
    value: Placed
    output: Placed
    factors: Sequence[Factor]
    scaled: Node
    """The body's argument."""
    adjusted: Node
    """The body's result."""
    mask: Placed | None
    tables: dict[Node, Placed]
    """The tensors that the body reads."""

    @property
    def loops(self) -> list[Loop]:
        shared = [loop for loop in self.output.loops if loop in self.key.loops]
        return list(dict.fromkeys([*shared, *self.output.loops, *self.query.loops, *self.key.loops]))

    def _map(self, used: Iterable[Loop]) -> AffineMap:
        return projection(len(self.loops), map(self.loops.index, used))

    def _scale(self, b: Builder) -> SSAValue:
        type = element_of(self.output.value.type)
        scale = b.constant(1.0, type)
        for cls, uniform in self.factors:
            factor = _scalar(b, uniform)
            first, second = constant_of(scale), constant_of(factor)
            if first is not None and second and 2**-60 < abs(first * second) + abs(first / second) < 2**60:
                scale = b.constant(first * second if cls is arith.MulfOp else first / second, type)
            else:
                scale = b.binary(cls, scale, factor)
        return scale

    def _body(self, b: Builder) -> Region:
        nodes = list(postorder([self.adjusted], lambda node: () if node is self.scaled else node.operands))
        tables = {node: with_axis_per_loop(b, placed) for node, placed in self.tables.items()}
        block = Block(arg_types=[element_of(self.output.value.type)])
        values = {node: _scalar(b, node.value) for node in nodes if node.kind == UNIFORM}
        values[self.scaled] = block.args[0]

        def indices(loops: Iterable[Loop]) -> list[Index]:
            dims = (IntegerAttr(self.loops.index(loop), i64) for loop in loops)
            return [b.facts.of(b.pure(linalg_ext.IndexOp, [], IndexType(), dim=dim)) for dim in dims]

        with b.inside(block):
            for node in (node for node in nodes if node not in values):
                if node.kind == ELEMENT:
                    values[node] = shaped.load(b, tables[node], indices(self.tables[node].loops))
                elif node.kind == INDEX:
                    loops = leaves(node.position[0])
                    values[node] = b.index(linearize(indices(loops), [loop.size for loop in loops]))
                else:
                    op = node.value.owner
                    assert isinstance(op, Operation)
                    operands = dict(zip(op.operands, (values[operand] for operand in node.operands)))
                    values[node] = b.clone(op, operands).results[0]
            b.create(linalg_ext.YieldOp, [values[self.adjusted]])
        return Region(block)

    def _without_weights(self, b: Builder, result: SSAValue, value: SSAValue) -> SSAValue:
        """Give a row whose weights are dropped, or that has no keys, its sum of 0 * value instead of NaN.

        That sum is a NaN only where a value is not finite, and then the original gives one in any row.
        """
        element, rank = element_of(result.type), len(self.output.loops)
        same = AffineMap.identity(rank)
        inputs, zero = [(result, same)], b.constant(0.0, element)
        if self.formula.drops_nans:
            loops = self.value.loops
            kept = [dim for dim, loop in enumerate(loops) if loop in self.output.loops]
            zeros = shaped.fill(b, zero, shaped.empty(b, [b.facts.shape(value)[n] for n in kept], element))
            sums = shaped.generic(
                b,
                [(value, AffineMap.identity(len(loops)))],
                [(zeros, projection(len(loops), kept))],
                lambda xs: [
                    b.binary(arith.AddfOp, xs[1], b.binary(arith.MulfOp, converted(b, xs[0], element), zero))
                ],
                ["parallel" if dim in kept else "reduction" for dim in range(len(loops))],
            )
            inputs.append(
                (sums.results[0], projection(rank, (self.output.loops.index(loops[n]) for n in kept)))
            )

            def body(elements: list[SSAValue]) -> list[SSAValue]:
                return [b.select(b.cmpf("uno", elements[0], elements[0]), elements[1], elements[0])]
        else:
            has_keys = b.all_nonnegative(
                [loop.size - 1 for loop in self.value.loops if loop not in self.output.loops]
            )
            if has_keys is None or self.formula.divides_last:
                return result

            def body(elements: list[SSAValue]) -> list[SSAValue]:
                return [b.select(has_keys, elements[0], zero)]

        return shaped.generic(b, inputs, [(shaped.empty_like(b, result), same)], body).results[0]

    def _by_heads(self, b: Builder, placed: Placed) -> Placed:
        """The keys or the values, with the batch outermost if it is worth a copy."""
        batch = [loop for loop in self.output.loops if loop in self.key.loops]
        queries = [loop for loop in self.output.loops if loop in self.query.loops and loop not in batch]
        if any(
            prod(loop.size.low for loop in loops) < LONG_SEQUENCE
            for loops in (queries, leaves(self.formula.keys))
        ):
            return placed
        loops = sorted(placed.loops, key=lambda loop: loop not in batch)
        copy = shaped.transpose(b, with_axis_per_loop(b, placed), [*map(placed.loops.index, loops)])
        return Placed(copy, tuple((loop,) for loop in loops))

    def build(self, b: Builder) -> SSAValue:
        self.key, self.value = self._by_heads(b, self.key), self._by_heads(b, self.value)
        tensors = [self.query, self.key, self.value, *([self.mask] if self.mask else [])]
        operands = [with_axis_per_loop(b, placed) for placed in tensors]
        sizes: dict[Loop, Index] = {}
        for placed, operand in zip(tensors[::-1], operands[::-1]):
            sizes.update(zip(placed.loops, b.facts.shape(operand)))
        blank = shaped.empty(
            b, [sizes[loop] for loop in self.output.loops], element_of(self.output.value.type)
        )
        maps = [self._map(placed.loops) for placed in (*tensors, self.output)]
        operands.insert(SCALE, self._scale(b))
        maps.insert(SCALE, self._map(()))
        op = b.create(
            linalg_ext.AttentionOp,
            [*operands, blank],
            [blank.type],
            [self._body(b)],
            indexing_maps=maps_attr(maps),
        )
        return in_shape_of(b, self._without_weights(b, op.results[0], operands[VALUE]), self.output)


def _why_not_attention(formula: AttentionFormula, query: Placed, key: Placed, result: Placed) -> str | None:
    """Why the loops of a formula do not suit the attention op."""
    value = Placed(formula.value.value, formula.value.position)
    keys, outputs = set(leaves(formula.keys)), set(result.loops)
    multiplied = {*query.loops, *key.loops}
    features, columns = multiplied - keys - outputs, outputs - multiplied
    scored = {loop for node in formula.scores.nodes() for loop in node.loops}
    has_keys = keys and keys <= set(key.loops) & set(value.loops) and keys.isdisjoint(query.loops)
    if not has_keys or not scored <= multiplied or not columns <= set(value.loops):
        return "the softmax does not run along the keys alone"
    if max(prod(typical_size(loop.size) for loop in loops) for loops in (features, columns)) > MAX_HEAD_SIZE:
        return f"a head has more than {MAX_HEAD_SIZE} features or columns"
    return None


def _plan(formula: AttentionFormula, formulas: Formulas, query: Placed, key: Placed, result: Placed) -> _Plan:
    type, value = element_of(result.value.type), Placed(formula.value.value, formula.value.position)
    batch = [loop for loop in result.loops if loop in key.loops]
    shared = [loop for loop in batch if loop in query.loops]
    around = _Surroundings(batch, formulas.facts)
    query = around.source(query, (), element_of(query.value.type) == type)
    key = around.source(key, shared, element_of(key.value.type) == type)
    value, result = around.source(value, shared), around.destination(result)

    def table(node: Node) -> Placed:
        return around.source(Placed(node.value, node.position), node.loops)

    adjusted, mask = formula.scores, None
    for other, addend in formula.scores.as_pairs("arith.addf"):
        if addend.kind == ELEMENT and other.kind != ELEMENT:
            adjusted, mask = other, table(addend)
    scaled, factors = _scaled_product(adjusted, formulas.product)
    tables = {node: table(node) for node in adjusted.nodes() if node.kind == ELEMENT}
    return _Plan(formula, query, key, value, result, around.factors + factors, scaled, adjusted, mask, tables)


def _resolve_dims(ops: Iterable[Operation]) -> None:
    """Free the ops of users that only want their sizes."""
    for user in [user for op in ops for result in op.results for user in users(result)]:
        if isinstance(user, tensor.DimOp) and (size := resolved_dim(Builder(user, ShallowFacts()), user)):
            user.results[0].replace_all_uses_with(size)
            erase_dead([user])


def try_to_raise(chain: Sequence[Operation]) -> str | None:
    """Replace the ops, of which the first is a contraction, or say why not."""
    first, *rest = chain
    assert isinstance(first, linalg.StructuredOp)
    if element_of(first.results[0].type) not in (f32, f64):
        return "its narrow floats round after each op"
    formulas = Formulas(first, Facts())
    if not all(map(formulas.add, rest)):
        return "a reshape or a map mixes the loops of the scores"
    last = chain[-1].results
    formula = match_attention(formulas.of[last[0]]) if len(last) == 1 else None
    if formula is None or formulas.product not in formula.scores.nodes():
        return "the ops between the contractions are not a softmax"
    query, key = sorted(formulas.factors, key=lambda factor: not formula.keys.isdisjoint(factor.loops))
    result = formulas.placed(last[0])
    if element_of(first.results[0].type) != element_of(result.value.type):
        return "the two contractions sum in different types"
    if reason := _why_not_attention(formula, query, key, result):
        return reason

    plan = _plan(formula, formulas, query, key, result)
    old = plan.output.value.owner
    assert isinstance(old, Operation)
    remark(first, "raised to attention")
    moves = list(takewhile(lambda op: op is not chain[-1], _first_operands(old)))
    _resolve_dims([*chain, *moves])
    b = Builder(old)
    b.location = first.location
    replace(old, [plan.build(b)])
    return None


def _first_operands(op: object) -> Iterator[Operation]:
    """An op, the op that makes its first operand, and so on."""
    while isinstance(op, Operation):
        yield op
        op = op.operands[0].owner
