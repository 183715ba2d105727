"""online_attention and exp_reduction as generics. Both carry a running maximum, and totals that follow it:

new_max = max(old_max, max of the scores)
total   = total * 2^(old_max - new_max) + sum of 2^(score - new_max) * ...
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import e, inf, log2
from typing import NamedTuple

from xdsl.dialects.builtin import f32, f64, i1
from xdsl.ir import Attribute, Operation, SSAValue

from iree_lite.analysis.values import element_of, is_integer
from iree_lite.dialects import linalg_ext
from iree_lite.dialects.upstream import arith, math
from iree_lite.dialects.upstream.linalg.named import projection
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase_dead, inline
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.elements import bits_of, is_small_float


class Operand(NamedTuple):
    value: SSAValue
    loops: Sequence[int]
    """The loop on each of its axes."""


def _loops_of(operands: Sequence[Operand]) -> list[int]:
    return sorted({loop for operand in operands for loop in operand.loops})


def _update(b: Builder, inputs: Sequence[Operand], output: Operand, body: Callable[..., SSAValue]) -> Operand:
    """A generic over just the loops that its operands have. Those that the output lacks are reductions."""
    loops = _loops_of([*inputs, output])
    *ins, out = ((x.value, projection(len(loops), map(loops.index, x.loops))) for x in (*inputs, output))
    iterators = ["parallel" if loop in output.loops else "reduction" for loop in loops]
    generic = shaped.generic(b, ins, [out], lambda elements: [body(*elements)], iterators)
    erase_dead(generic.body.block.ops)
    return Operand(generic.results[0], output.loops)


def _to(b: Builder, x: SSAValue, type: Attribute) -> SSAValue:
    if x.type != type and bits_of(x.type) == bits_of(type):
        x = b.cast(arith.ExtFOp, x, f32)
    cls = arith.ExtFOp if bits_of(x.type) < bits_of(type) else arith.TruncFOp
    return x if x.type == type else b.cast(cls, x, type)


def _add_product(b: Builder, x: SSAValue, y: SSAValue, total: SSAValue) -> SSAValue:
    product = b.binary(arith.MulfOp, _to(b, x, total.type), _to(b, y, total.type))
    return b.binary(arith.AddfOp, total, product)


class _Softmax:
    """The new maximum of some scores, their weights, and the factor for totals of the old maximum."""

    def __init__(self, b: Builder, scores: Operand, old_max: Operand, power: type[Operation]) -> None:
        def weight(peak: SSAValue, x: SSAValue) -> SSAValue:
            return b.unary(power, b.binary(arith.SubfOp, x, _to(b, peak, x.type)))

        def larger(x: SSAValue, peak: SSAValue) -> SSAValue:
            return b.binary(arith.MaximumfOp, peak, _to(b, x, peak.type))

        def weights_of(x: Operand) -> Operand:
            blank = Operand(shaped.empty_like(b, x.value), x.loops)
            return _update(b, [self.max, x], blank, lambda peak, score, _: weight(peak, score))

        self.b = b
        self.max = _update(b, [scores], old_max, larger)
        self.weights = weights_of(scores)
        self.factor = weights_of(old_max)

    def rescaled(self, total: Operand, element: Attribute) -> Operand:
        b = self.b

        def body(factor: SSAValue, old: SSAValue, _: SSAValue) -> SSAValue:
            return b.binary(arith.MulfOp, _to(b, old, element), _to(b, factor, element))

        blank = Operand(shaped.empty_like(b, total.value, element), total.loops)
        return _update(b, [self.factor, total], blank, body)


def exp_reduction(b: Builder, op: linalg_ext.ExpReductionOp, values: Sequence[SSAValue]) -> list[SSAValue]:
    operands = [
        Operand(value, [min(index.used_dims()) for index in indexing.results])
        for value, indexing in zip(values, op.maps)
    ]
    first, block = len(op.inputs), op.body.block
    softmax = _Softmax(b, operands[0], operands[first], math.Exp2Op)
    operands[0], operands[first] = softmax.weights, softmax.max
    for number in (first + output for output in op.exp_reduced_operands.get_values()):
        operands[number] = softmax.rescaled(operands[number], block.args[number].type)

    def reduced(output: int) -> SSAValue:
        needed = op.arguments_of(output)

        def body(*elements: SSAValue) -> SSAValue:
            # The copies of ops that other outputs need are dead, and go at once.
            return inline(b, block, {block.args[n]: x for n, x in zip(needed, elements)})[output]

        *inputs, total = (operands[number] for number in needed)
        return _update(b, inputs, total, body).value

    return [reduced(output) for output in range(len(op.outputs))]


def _scores(
    b: Builder, op: linalg_ext.OnlineAttentionOp, operands: Sequence[Operand], wide: Attribute, unit: float
) -> Operand:
    """body(query . key * scale * unit) + mask * unit."""
    query, key, _, scale, *masks = operands[: len(op.inputs)]
    sizes = {loop: size for x in operands for loop, size in zip(x.loops, b.facts.shape(x.value))}
    multiplied = [loop for loop in _loops_of([query, key]) if loop not in op.features]
    loops, block = sorted({*op.rows, *op.keys}), op.body.block

    def blank(loops: Sequence[int]) -> SSAValue:
        return shaped.empty(b, [sizes[loop] for loop in loops], wide)

    zeros = Operand(shaped.fill(b, b.constant(0, wide), blank(multiplied)), multiplied)
    products = _update(b, [query, key], zeros, partial(_add_product, b))
    factor = b.binary(arith.MulfOp, _to(b, scale.value, wide), b.constant(unit, wide))

    def addend(mask: SSAValue) -> SSAValue:
        if not is_integer(mask.type):
            return b.binary(arith.MulfOp, _to(b, mask, wide), b.constant(unit, wide))
        keeps = mask if mask.type == i1 else b.cast(arith.TruncIOp, mask, i1)
        return b.select(keeps, b.constant(0, wide), b.constant(-inf, wide))

    def body(product: SSAValue, *others: SSAValue) -> SSAValue:
        mapping: dict[SSAValue, SSAValue] = {
            inner.result: shaped.loop_index(b, loops.index(inner.dimension))
            for inner in block.ops
            if isinstance(inner, linalg_ext.IndexOp)
        }
        mapping[block.args[0]] = _to(b, b.binary(arith.MulfOp, product, factor), block.args[0].type)
        score = _to(b, inline(b, block, mapping)[0], wide)
        return b.binary(arith.AddfOp, score, addend(others[0])) if masks else score

    return _update(b, [products, *masks], Operand(blank(loops), loops), body)


def online_attention(
    b: Builder, op: linalg_ext.OnlineAttentionOp, values: Sequence[SSAValue]
) -> list[SSAValue]:
    if any(is_small_float(value.type) for value in values):
        raise CompileError(op, f"{op.name} is not supported on floats of 8 bits or fewer")
    operands = [Operand(value, op.loops_of(number)) for number, value in enumerate(values)]
    value, (old_output, old_max, old_sum) = operands[2], operands[-3:]
    wide = f64 if any(element_of(value.type) == f64 for value in values) else f32
    scores = _scores(b, op, operands, wide, log2(e) if op.is_base_2 else 1.0)
    softmax = _Softmax(b, scores, old_max, math.Exp2Op if op.is_base_2 else math.ExpOp)
    output = _update(
        b, [softmax.weights, value], softmax.rescaled(old_output, wide), partial(_add_product, b)
    )
    total = _update(b, [softmax.weights], softmax.rescaled(old_sum, wide), partial(b.binary, arith.AddfOp))

    def narrowed(new: Operand, old: Operand) -> SSAValue:
        if element_of(old.value.type) == wide:
            return new.value
        return _update(b, [new], old, lambda x, before: _to(b, x, before.type)).value

    return [narrowed(output, old_output), softmax.max.value, narrowed(total, old_sum)]
