"""Runs each outermost scf.forall on OpenMP's threads. Its body becomes a function of its own.

    scf.forall (%i) in (%n) {            store %n, %m and status 0 in %context
      ... %m ...                   =>    GOMP_parallel(@worker, %context)
    }                                    fail if the status is no longer 0

Thread t of T runs the trips from n * t / T up to n * (t + 1) / T, all in the same scratch. A loop that
turns out to have a single trip wakes no thread.
IREE's workgroups share the trips in the same way, but the runtime calls the function itself for each.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from xdsl.ir import Block, Operation, SSAValue

from iree_lite.analysis.index import Index
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.functions import frame
from iree_lite.passes.llvm.lowering import Lowering, lowers
from iree_lite.passes.llvm.values import I32, I64, PTR, Value

RUNTIME = ("GOMP_parallel", "omp_get_thread_num", "omp_get_num_threads")


def _bounds(lower: Lowering, op: Operation) -> list[Sequence[Index]]:
    """The start, stop and step of each loop."""
    return list(zip(*lower.mixed(op, ("staticLowerBound", "staticUpperBound", "staticStep"), op.operands)))


def _trip_counts(lower: Lowering, op: Operation) -> tuple[list[Value], Value]:
    """The trips of each loop, and of all together."""
    b = lower.b
    counts = [
        b.binary("intr.smax", b.binary("sdiv", b.index(stop - start + step - 1), b.index(step)), 0)
        for start, stop, step in _bounds(lower, op)
    ]
    return counts, reduce(lambda x, y: b.binary("mul", x, y), counts, b.constant(1))


def _captured(op: Operation) -> list[SSAValue]:
    used = dict.fromkeys(operand for inner in op.walk() for operand in inner.operands)
    return [value for value in used if not op.is_ancestor(value.owner)]


def _scratch(block: Block) -> list[tuple[Operation, Operation]]:
    """The allocations of a fixed size that each trip makes and frees."""
    frees = [op for op in block.ops if op.name == "memref.dealloc"]
    return [
        (alloc, free)
        for free in frees
        if isinstance(alloc := free.operands[0].owner, Operation)
        and (alloc.name, alloc.parent, len(alloc.operands)) == ("memref.alloc", block, 0)
    ]


def _run_share(lower: Lowering, op: Operation, thread: Value, threads: Value) -> None:
    """The trips of one thread out of so many."""
    b, block, bounds = lower.b, op.regions[0].block, _bounds(lower, op)
    counts, total = _trip_counts(lower, op)
    first, end = (
        b.binary("udiv", b.binary("mul", total, b.binary("add", thread, n)), threads) for n in (0, 1)
    )
    scratch = _scratch(block)

    def trip(numbers: list[Index]) -> None:
        rest = b.index(numbers[0])
        for argument, (start, _, step), count in reversed(list(zip(block.args, bounds, counts))):
            number = b.binary("urem", rest, count) if argument is not block.args[0] else rest
            lower.values[argument] = start + b.product(b.form(number), step)
            rest = b.binary("udiv", rest, count) if argument is not block.args[0] else rest
        for inner in list(block.ops)[:-1]:
            if not any(inner in pair for pair in scratch):
                lower.op(inner)

    def work() -> list[Value]:
        for alloc, _ in scratch:
            lower.op(alloc)
        b.nest([(b.form(first), b.form(end), 1)], trip)
        for _, free in scratch:
            lower.op(free)
        return []

    b.branch(b.compare("ult", first, end), work)


def _offsets(fields: Sequence[Value]) -> list[int]:
    """Where each value is in the context, after the status, and then the context's size."""
    offsets = [I64.bytes]
    for field in fields:
        offsets.append(
            offsets[-1] + (0 if field.known else -(-field.type.bytes * (field.type.lanes or 1) // 8) * 8)
        )
    return offsets


def _share(outer: Lowering, op: Operation, captured: Sequence[SSAValue], fields: Sequence[Value]) -> str:
    """Define one thread's share. Constants are made again rather than passed, so that they stay known."""
    b = Builder([PTR, I64, I64], op.location)
    lower, [context, *numbers] = Lowering(b, outer.linker, replace(outer.options, threads=None)), b.parameters
    with frame(lower, op, has_status=True):
        values = [
            b.constant(f.known, f.type) if f.known else b.load(b.advance(context, offset), f.type)
            for f, offset in zip(fields, _offsets(fields))
        ]
        types = [value.type for value in captured]
        lower.values.update(zip(captured, lower.unpack(types, values)))
        if outer.interface:
            lower.interface = values[-len(outer.interface) :]
        _run_share(lower, op, *numbers)
        lower.leave(b.constant(0, I32))
    return outer.linker.define("share", b, I32)


def _worker(outer: Lowering, op: Operation, share: str) -> str:
    """Define what OpenMP runs on each thread."""
    b = Builder([PTR], op.location)
    lower = Lowering(b, outer.linker, outer.options)
    numbers = [b.cast("zext", lower.call_library(name, [], I32)[0], "i64") for name in RUNTIME[1:]]
    [status] = b.call(share, [*b.parameters, *numbers], I32)
    b.branch(b.compare("ne", status, 0), lambda: b.store(status, b.parameters[0]) or [])
    b.emit("return", [])
    return outer.linker.define("thread", b, None)


@lowers("scf.forall")
def _forall(lower: Lowering, op: Operation) -> None:
    b = lower.b
    if (workgroup := lower.workgroup) and op is workgroup.plan.loop:
        return _run_share(lower, op, workgroup.number, workgroup.total)
    if lower.options.threads != "openmp":
        return b.nest(_bounds(lower, op), lambda counters: lower.block(op.regions[0].block, counters))
    captured = _captured(op)
    fields = [*lower.fields(captured), *lower.interface]
    offsets, zero = _offsets(fields), b.constant(0, I32)
    b.store(zero, context := b.stack(offsets[-1]))
    for field, offset in zip(fields, offsets):
        if not field.known:
            b.store(field, b.advance(context, offset))
    share = _share(lower, op, captured, fields)

    def on_all_threads() -> list[Value]:
        worker = b.pure("mlir.addressof", [], PTR, global_name=_worker(lower, op, share))
        lower.call_library(RUNTIME[0], [worker, context, zero, zero], None)
        return [b.load(context, I32)]

    _, total = _trip_counts(lower, op)
    [status] = b.branch(
        b.compare("ugt", total, 1),
        on_all_threads,
        lambda: b.call(share, [context, b.constant(0), b.constant(1)], I32),
    )
    return lower.require(b.compare("eq", status, 0), status)
