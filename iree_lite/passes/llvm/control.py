"""Rules for the scf and cf ops."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, Region, SSAValue

from iree_lite.analysis.assertions import detailed_status, message_of
from iree_lite.analysis.index import Index
from iree_lite.passes.llvm.lowering import Lowered, Lowering, field_types, llvm_type, lowers, segments
from iree_lite.passes.llvm.outlining import outline_loop, should_outline
from iree_lite.passes.llvm.values import Value


@lowers("scf.for")
def _for(lower: Lowering, op: Operation) -> list[Lowered] | None:
    if should_outline(lower, op):
        return outline_loop(lower, op)
    b, counter_type = lower.b, op.operands[0].type
    unsigned = op.get_attr_or_prop("unsignedCmp") is not None
    # The counter has 64 bits whatever its type, so that the last step cannot wrap around.
    bounds = (
        b.resize(lower.value(bound), "i64", "zext" if unsigned else "sext") for bound in op.operands[:3]
    )
    start, stop, step = map(b.form, bounds)

    def body(counter: Index, carried: list[Value]) -> list[Value]:
        narrow = not isinstance(counter_type, IndexType)
        first = b.resize(b.index(counter), llvm_type(counter_type).element) if narrow else counter
        return lower.pack(lower.region(op.regions[0], [first, *lower.unpack(op.result_types, carried)], ()))

    results = b.loop(start, stop, step, body, lower.fields(op.operands[3:]), "ult" if unsigned else "slt")
    return lower.unpack(op.result_types, results)


@lowers("scf.while")
def _while(lower: Lowering, op: Operation) -> list[Lowered]:
    before, after = op.regions

    def test(carried: list[Value]) -> tuple[Value, list[Value]]:
        condition, *values = lower.pack(lower.region(before, lower.unpack(op.operand_types, carried), ()))
        return condition, values

    def body(values: list[Value]) -> list[Value]:
        return lower.pack(lower.region(after, lower.unpack(op.result_types, values), ()))

    return lower.unpack(op.result_types, lower.b.repeat(lower.fields(op.operands), test, body))


def _arm(lower: Lowering, region: Region) -> list[Value]:
    return lower.pack(lower.region(region, (), ())) if region.blocks and region.block.ops else []


@lowers("scf.if")
def _if(lower: Lowering, op: Operation) -> list[Lowered]:
    arms = (partial(_arm, lower, region) for region in op.regions)
    return lower.unpack(op.result_types, lower.b.branch(lower.value(op.operands[0]), *arms))


@lowers("scf.index_switch")
def _index_switch(lower: Lowering, op: Any) -> list[Lowered]:
    b, selector = lower.b, lower.value(op.operands[0])
    default, *regions = op.regions
    cases = op.properties["cases"].get_values()
    if selector.known:
        taken = dict(zip(cases, regions)).get(selector.known[0], default)
        return lower.unpack(op.result_types, _arm(lower, taken))

    join, results = b.new_block(field_types(op.result_types))
    with b.scope():
        for case, region in reversed(list(zip(cases, regions))):
            matched, unmatched = Block(), Block()
            b.fork(b.compare("eq", selector, case), matched, unmatched)
            b.enter(matched)
            with b.scope():
                b.jump(join, _arm(lower, region))
            b.enter(unmatched)
        b.jump(join, _arm(lower, default))
    b.enter(join)
    return lower.unpack(op.result_types, results)


@lowers("scf.execute_region")
def _execute_region(lower: Lowering, op: Operation) -> list[Lowered]:
    return lower.region(op.regions[0], (), op.result_types)


def _go(lower: Lowering, target: Block, operands: Sequence[SSAValue], condition: Value | None = None) -> None:
    """Leave for `target`. With a condition, building goes on where it does not hold."""
    b, fields = lower.b, lower.fields(operands)
    if condition is None:
        return b.jump(lower.blocks[target][0], fields)
    taken, otherwise = Block(), Block()
    b.fork(condition, taken, otherwise)
    b.enter(taken)
    b.jump(lower.blocks[target][0], fields)
    b.enter(otherwise)


@lowers("cf.br")
def _branch(lower: Lowering, op: Operation) -> None:
    _go(lower, op.successors[0], op.operands)


@lowers("cf.cond_br")
def _conditional_branch(lower: Lowering, op: Operation) -> None:
    [condition], then, otherwise = segments(op)
    with lower.b.scope():
        _go(lower, op.successors[0], then, lower.value(condition))
        _go(lower, op.successors[1], otherwise)


@lowers("cf.switch")
def _switch(lower: Lowering, op: Any) -> None:
    [flag], default, others = segments(op)
    cases, operands = op.properties.get("case_values"), iter(others)
    with lower.b.scope():
        for case, target in zip(cases.get_values() if cases else (), op.successors[1:]):
            matches = lower.b.compare("eq", lower.value(flag), case)
            _go(lower, target, [next(operands) for _ in target.args], matches)
        _go(lower, op.successors[0], default)


@lowers("cf.assert")
def _assert(lower: Lowering, op: Operation) -> None:
    lower.require(lower.value(op.operands[0]), detailed_status(message_of(op)))
