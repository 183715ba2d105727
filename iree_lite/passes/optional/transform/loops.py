"""The ops of a script that peel and unroll an scf.for.

scf.for %i = 0 to 7 step 1 { f(%i) }    by 3    scf.for %i = 0 to 6 step 3 { f(%i) f(%i + 1) f(%i + 2) }
                                         =>     f(6)
"""

from xdsl.ir import Block, Operation, Region, SSAValue

from iree_lite.analysis.index import INDEX_MAX, Index, maximum, minimum
from iree_lite.analysis.values import constant_of
from iree_lite.dialects.upstream import scf
from iree_lite.passes.optional.peel_loops import peel_loop
from iree_lite.passes.optional.transform.step import DoesNotApply, Payload, Step, expect
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import inline, replace
from iree_lite.rewrite.sizes import ShallowFacts
from iree_lite.support.walking import all_ops

MAX_UNROLLED_OPS = 100_000
"""A larger body would take minutes to compile."""


def _index_loop(op: Operation) -> scf.ForOp:
    loop = expect(op, scf.ForOp, "an scf.for")
    if loop.lb.type != INDEX:
        raise DoesNotApply("its counter is not an index", loop)
    return loop


def _bounds(b: Builder, loop: scf.ForOp) -> tuple[Index, Index, Index]:
    return b.facts.of(loop.lb), b.facts.of(loop.ub), b.facts.of(loop.step)


def _split_off_front(b: Builder, loop: scf.ForOp, at: Index) -> scf.ForOp:
    """Give the trips before `at` to a copy of a loop, and return the copy."""
    split = b.index(at)
    front = b.clone(loop, {})
    front.operands[1] = split
    loop.operands = [split, loop.ub, loop.step, *front.results]
    return front


def peel(step: Step) -> list[Payload]:
    """The first result is the loop with most of the trips, and the second the trip that was peeled off."""

    def rule(op: Operation) -> list[Payload]:
        if not step.setting("peel_front"):
            last = peel_loop(expect(op, scf.ForOp, "an scf.for"))
            if last is None:
                raise DoesNotApply("it does not have both a whole step and a partial one", op)
            return [[op], [last]]
        loop = _index_loop(op)
        b = Builder(loop, ShallowFacts())
        start, stop, stride = _bounds(b, loop)
        if (stop - start - stride).high <= 0:
            raise DoesNotApply("it has no second trip", loop)
        return [[loop], [_split_off_front(b, loop, minimum(start + stride, stop))]]

    return step.for_each(rule)


def _trip(b: Builder, loop: scf.ForOp, counter: SSAValue, carried: list[SSAValue]) -> list[SSAValue]:
    block = loop.body.block
    return inline(b, block, dict(zip(block.args, [counter, *carried])))


def _inline_if_one_trip(loop: scf.ForOp) -> None:
    b = Builder(loop, ShallowFacts())
    start, stop, stride = _bounds(b, loop)
    if (stop - start).low > 0 and (stop - start - stride).high <= 0:
        replace(loop, _trip(b, loop, loop.lb, list(loop.iter_args)))


def _unroll(loop: scf.ForOp, factor: int) -> None:
    """Put a loop that does `factor` trips at a time before the loop, which keeps those that are left over."""
    b = Builder(loop, ShallowFacts())
    start, stop, stride = _bounds(b, loop)
    trips = maximum(stop - start, 0).ceildiv(stride)
    split = start + trips // factor * factor * stride
    has_rest = trips % factor != 0
    operands = [loop.lb, b.index(split) if has_rest else loop.ub, b.index(stride * factor), *loop.iter_args]

    block = Block(arg_types=loop.body.block.arg_types)
    counter, *carried = block.args
    first = b.facts.counter(counter, start, stop, stride * factor)
    with b.inside(block):
        for copy in range(factor):
            carried = _trip(b, loop, b.index(first + stride * copy), list(carried))
        b.create(scf.YieldOp, carried)
    unrolled = b.create(scf.ForOp, operands, loop.result_types, [Region(block)])
    unrolled.attributes.update(loop.attributes)

    if has_rest:
        loop.operands = [unrolled.ub, loop.ub, loop.step, *unrolled.results]
        _inline_if_one_trip(loop)
    else:
        replace(loop, unrolled.results)
    if unrolled.parent is not None:
        _inline_if_one_trip(unrolled)


def unroll(step: Step) -> list[Payload]:
    factor = step.setting("factor")
    if factor < 1:
        raise DoesNotApply("the factor must be at least 1")

    def rule(op: Operation) -> list[Payload]:
        if factor * len(all_ops(op)) > MAX_UNROLLED_OPS:
            raise DoesNotApply(f"its body would have more than {MAX_UNROLLED_OPS} ops", op)
        loop = _index_loop(op)
        if (constant_of(loop.step) or 1) * factor > INDEX_MAX:
            raise DoesNotApply("its step would overflow", loop)
        _unroll(loop, factor)
        return []

    return step.for_each(rule)
