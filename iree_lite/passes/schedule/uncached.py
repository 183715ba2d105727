"""Finds the accesses to buffers that are too large for the L2 cache, and how their loops move them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import MemRefType, ModuleOp, VectorType
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.access import Position, resolve
from iree_lite.analysis.index import Index, Symbol, linearize
from iree_lite.analysis.network import is_uncached_weight
from iree_lite.analysis.schedule import STREAM
from iree_lite.analysis.timeline import ancestors
from iree_lite.analysis.values import MAX_SIZE, Facts, bytes_of, static_shape
from iree_lite.dialects.upstream import memref, scf, vector
from iree_lite.passes.schedule import tuning
from iree_lite.rewrite import views
from iree_lite.rewrite.editing import find
from iree_lite.support.integers import ceil_div
from iree_lite.target.machines import Target


def is_reduction_loop(op: Operation) -> bool:
    """Whether an op is a loop that carries accumulators in vector registers."""
    return isinstance(op, scf.ForOp) and any(isinstance(type, VectorType) for type in op.result_types)


@dataclass(frozen=True)
class Loop:
    """An scf.for with a constant step."""

    op: scf.ForOp
    counter: Symbol
    """The induction variable, as a key for substitutions."""
    index: Index
    """The induction variable, with its range."""
    start: Index
    step: int
    trips: int
    """The most that it may make, or a guess if that has no bound."""
    is_counted: bool = True
    """Whether `trips` is no guess."""
    is_dynamic: bool = False
    """Whether its trips depend on a dynamic size, so that there may be far fewer."""

    @property
    def is_reduction(self) -> bool:
        return is_reduction_loop(self.op)


@dataclass(frozen=True)
class UncachedAccess:
    """A read or write inside loops. Its offset, length and strides count elements of a dense buffer.

    Where the buffer has dynamic sizes, they are those of a guess at its shape.
    """

    op: Operation
    buffer: SSAValue
    position: Position
    offset: Index
    length: int
    loops: Sequence[Loop]
    """The loops around it, innermost first."""

    @property
    def is_read(self) -> bool:
        return bool(self.op.results)

    def stride(self, loop: Loop) -> int:
        """How far the access moves from the first trip of a loop to the second."""
        first = {each.counter: Index(each.start.low) for each in self.loops}
        second = first | {loop.counter: first[loop.counter] + loop.step}
        return (self.offset.substitute(second) - self.offset.substitute(first)).constant or 0


def _loops_around(op: Operation, facts: Facts) -> Iterator[Loop]:
    """The loops around an op, innermost first, up to one whose step is not a constant."""
    for loop in ancestors(op):
        if not isinstance(loop, scf.ForOp):
            continue
        step = facts.of(loop.step).constant or 0
        if step < 1:
            return
        start, variable = facts.of(loop.lb), loop.body.block.args[0]
        length = facts.of(loop.ub) - start
        trips = length.ceildiv(step).high
        is_dynamic = any(symbol.high >= MAX_SIZE for symbol in length.symbols())
        is_counted = trips < tuning.UNKNOWN_TRIPS * tuning.UNKNOWN_AXIS
        trips = max(trips, 1) if is_counted else ceil_div(tuning.UNKNOWN_AXIS, step)
        yield Loop(
            loop,
            Symbol(variable),
            facts.of(variable),
            start,
            step,
            trips,
            is_counted,
            is_dynamic or not is_counted,
        )


def _assumed_shape(buffer: SSAValue) -> list[int]:
    return [size if size >= 0 else tuning.UNKNOWN_AXIS for size in static_shape(buffer)]


def _buffer_bytes(buffer: SSAValue) -> int:
    return prod(_assumed_shape(buffer)) * bytes_of(buffer.type)


def uncached_accesses(module: ModuleOp, facts: Facts, target: Target) -> Iterator[UncachedAccess]:
    """The accesses in loops to large buffers. Weights count together, as each run reads them all."""
    for op in find(module, (vector.TransferReadOp, vector.TransferWriteOp, memref.LoadOp)):
        source, *others = op.operands if op.results else op.operands[1:]
        if not isinstance(source.type, MemRefType) or STREAM in op.attributes:
            continue
        indices = [facts.of(index) for index in others[: len(static_shape(source))]]
        access = resolve(source, indices, facts, lambda *_: True)
        buffer = access.source
        if not views.is_dense(buffer):
            continue
        if _buffer_bytes(buffer) <= target.l2_bytes and not is_uncached_weight(buffer, op):
            continue
        if loops := list(_loops_around(op, facts)):
            offset = linearize(access.position, [*map(Index, _assumed_shape(buffer))])
            moved = op.results[0] if op.results else op.operands[0]
            yield UncachedAccess(op, buffer, access.position, offset, prod(static_shape(moved)), loops)
