"""The entry points that only wrap others: those that take a context, and those that supply one.

    f(x, r)                          { return f_body(x, r, own context) }
    f_invoke(context, args, results) { return f_body(args[0], results[0], context) }
    initialize_state(context)        { return the initializer(context) }

A function that can reach a global of the context takes a pointer to it as its last parameter. No field of
that context is null: a wrapper puts the object's own in the place of one. See docs/c-abi.md.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from xdsl.ir import Attribute, Block, Operation, Region

from iree_lite.analysis.assertions import PLAIN_STATUS_MASK, WRONG_WEIGHTS
from iree_lite.analysis.context import FIELDS, STATE, WEIGHTS, WORKSPACE
from iree_lite.analysis.signature import Signature, is_scalar
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.functions import c_type, has_result_struct, struct_bytes, struct_layout
from iree_lite.passes.llvm.lowering import field_types, llvm_type
from iree_lite.passes.llvm.values import I1, I8, I32, PTR, Type, Value
from iree_lite.passes.llvm.views import in_memory


class Callee(NamedTuple):
    name: str
    signature: Signature


@dataclass(frozen=True)
class OwnState:
    """The names in the module of the object's own state, and of what goes with it."""

    memory: str
    is_ready: str
    """A byte that says whether the initializer has run on that memory."""
    initializer: Callee | None


class Needs(NamedTuple):
    """What an entry point has to find in its context."""

    state: OwnState | None
    weights_header: bytes | None


def _address(b: Builder, name: str) -> Value:
    return b.pure("mlir.addressof", [], PTR, global_name=name)


def _is_null(b: Builder, pointer: Value) -> Value:
    return b.constant(1, I1) if pointer.known else b.compare("eq", b.cast("ptrtoint", pointer, "i64"), 0)


def _entry(b: Builder, table: Value, number: int) -> Value:
    return b.load(b.advance(table, number, PTR), PTR)


def _field(b: Builder, context: Value, name: str) -> Value:
    """A pointer of the caller's context, which may itself be null."""
    null = b.constant(0, PTR)
    return b.branch(_is_null(b, context), lambda: [null], lambda: [_entry(b, context, FIELDS.index(name))])[0]


def _call(b: Builder, callee: Callee, arguments: Sequence[Value], context: Value) -> Value:
    arguments = [*arguments, *[context] * callee.signature.has_context]
    return b.call(callee.name, arguments, c_type(callee.signature)[1])[0]


def _check_weights(b: Builder, weights: Value, header: bytes) -> Value:
    """A status that says whether the weights start with this header."""
    wrong = b.constant(WRONG_WEIGHTS, I32)

    def compare() -> list[Value]:
        status = b.constant(0, I32)
        for offset, word in enumerate(memoryview(header).cast("i")):
            is_same = b.compare("eq", b.load(b.advance(weights, offset, I32), I32), word)
            status = b.select(is_same, status, wrong)
        return [status]

    return b.branch(_is_null(b, weights), lambda: [wrong], compare)[0]


def _resolve(b: Builder, given: Value, needs: Needs, reset: bool = False) -> tuple[Value, Value]:
    """A context that is ready for use, and a status."""
    context, weights = b.stack(len(FIELDS) * PTR.bytes), _field(b, given, WEIGHTS)
    b.store(weights, b.advance(context, FIELDS.index(WEIGHTS), PTR))

    def prepare_state() -> Value:
        return _prepare_state(b, given, context, needs.state, reset) if needs.state else b.constant(0, I32)

    if needs.weights_header is None:
        return context, prepare_state()
    return context, _unless_failed(b, _check_weights(b, weights, needs.weights_header), prepare_state)


def _prepare_state(b: Builder, given: Value, context: Value, own: OwnState, reset: bool) -> Value:
    """The object's own state is initialized when it is first used. With `reset`, any state is, now."""
    state, success = _field(b, given, STATE), b.constant(0, I32)
    is_own = _is_null(b, state)
    b.store(b.select(is_own, _address(b, own.memory), state), b.advance(context, FIELDS.index(STATE), PTR))

    def initialize() -> list[Value]:
        return [_call(b, own.initializer, [], context) if own.initializer else success]

    def initialize_own() -> list[Value]:
        [status] = initialize()
        b.store(b.cast("zext", b.compare("eq", status, 0), "i8"), _address(b, own.is_ready))
        return [status]

    def initialize_own_once() -> list[Value]:
        is_ready = b.compare("ne", b.load(_address(b, own.is_ready), I8), 0)
        return b.branch(is_ready, lambda: [success], initialize_own)

    if reset:
        [status] = b.branch(is_own, initialize_own, initialize)
    else:
        [status] = b.branch(is_own, initialize_own_once, lambda: [success])
    return b.binary("and", status, PLAIN_STATUS_MASK)


def _trap(b: Builder) -> list[Value]:
    b.emit("intr.trap", [])
    return []


def _unless_failed(b: Builder, status: Value, proceed: Callable[[], Value]) -> Value:
    return b.branch(b.compare("eq", status, 0), lambda: [proceed()], lambda: [status])[0]


def _wrapper(function: Operation, parameters: Sequence[Type], build: Callable[[Builder], Value]) -> Region:
    b = Builder(parameters, function.location)
    b.enter(start := Block())
    b.emit("return", [build(b)])
    b.block = b.entry
    b.jump(start)
    return b.region


def plain_status_body(function: Operation, signature: Signature, detailed: str) -> Region:
    """The usual entry point of a function with assertions, which calls the symbol `detailed`.

    If `signature` returns a scalar and no status, a failure traps.
    """
    parameters, result = c_type(signature)
    assert result is not None
    b = Builder(parameters, function.location)
    if signature.has_status:
        [status] = b.call(detailed, b.parameters, I32)
        returned = b.binary("and", status, PLAIN_STATUS_MASK)
    else:
        slot = b.stack(result.bytes)
        [status] = b.call(detailed, [slot, *b.parameters], I32)
        has_failed = b.compare("ne", status, 0)
        b.branch(has_failed, lambda: _trap(b))
        returned = b.load(slot, result)
    b.emit("return", [returned])
    return b.region


def own_context_body(function: Operation, callee: Callee, needs: Needs) -> Region:
    """The usual entry point of a function that takes a context."""

    def build(b: Builder) -> Value:
        context, status = _resolve(b, b.constant(0, PTR), needs)
        if callee.signature.has_status:
            return _unless_failed(b, status, lambda: _call(b, callee, b.parameters, context))
        b.branch(b.compare("ne", status, 0), lambda: _trap(b))
        return _call(b, callee, b.parameters, context)

    return _wrapper(function, c_type(callee.signature)[0][:-1], build)


def initialize_state_body(function: Operation, needs: Needs) -> Region:
    return _wrapper(function, [PTR], lambda b: _resolve(b, b.parameters[0], needs, reset=True)[1])


def _hand_out(b: Builder, types: Sequence[Attribute], struct: Value, targets: Sequence[Value]) -> None:
    """Copy each member of a struct of results to where the caller wants it."""
    fields = struct_layout(types)
    for type, target in zip(types, targets):
        own = list(islice(fields, len(field_types([type]))))
        for offset, field in own:
            b.store(
                b.load(b.advance(struct, offset), in_memory(field)), b.advance(target, offset - own[0][0])
            )


def _call_with_tables(b: Builder, callee: Callee, twin: Callee | None, context: Value) -> Value:
    """Call a function, or its twin that takes a workspace, with the parameters of `f_invoke`."""
    (given, argument_table, result_table), signature = b.parameters, callee.signature
    pointers = [_entry(b, argument_table, number) for number in range(len(signature.arguments))]
    arguments = [
        b.load(pointer, in_memory(llvm_type(type))) if is_scalar(type) else pointer
        for pointer, type in zip(pointers, signature.arguments)
    ]
    results = [_entry(b, result_table, number) for number in range(len(signature.results))]
    for result, argument in signature.ties if signature.kind == "plain" else ():
        results[result] = b.select(_is_null(b, results[result]), pointers[argument], results[result])

    struct = [b.stack(struct_bytes(signature.results))] if has_result_struct(signature) else []
    arguments += results if signature.kind == "plain" else []

    def call(target: Callee, *workspace: Value) -> list[Value]:
        return [_call(b, target, [*struct, *workspace, *arguments], context)]

    if twin is None:
        [returned] = call(callee)
    else:
        workspace = _field(b, given, WORKSPACE)
        [returned] = b.branch(_is_null(b, workspace), lambda: call(callee), lambda: call(twin, workspace))
    if signature.returned:
        b.store(returned, results[0])
        return b.constant(0, I32)

    if struct:
        _hand_out(b, signature.results, struct[0], results)
    return returned


def invoke_body(function: Operation, callee: Callee, twin: Callee | None, needs: Needs) -> Region:
    """`f_invoke`. Its status is detailed if that of the callee is."""

    def build(b: Builder) -> Value:
        given = b.parameters[0]
        if not callee.signature.has_context:
            return _call_with_tables(b, callee, twin, given)
        context, status = _resolve(b, given, needs)
        return _unless_failed(b, status, lambda: _call_with_tables(b, callee, twin, context))

    return _wrapper(function, [PTR] * 3, build)
