"""Prefetch what the hardware would fetch too late. A prefetch past the end of a buffer is harmless.

A *jump* goes through a buffer in runs too short for the hardware to follow. It fetches a few trips ahead:

    scf.for %c { scf.for %w = 0 to 128 step 16 { vector.transfer_read %x[%c, %w]     + prefetch %x[%c + 2, %w]

A *block* is what a reduction reads over and over in one trip of an outer loop. It fetches the next
block a little at a time, behind the arithmetic:

    scf.for %n { scf.for %m { scf.for %k { vector.transfer_read %w[%n, %k, 0]        + prefetch %w[%n + 1, ...]

The index algebra gives each access's stride in each loop around it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, MemRefType, ModuleOp, VectorType, i32
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.access import Position, resolve
from iree_lite.analysis.index import Index, Symbol, linearize
from iree_lite.analysis.network import is_weight
from iree_lite.analysis.timeline import ancestors
from iree_lite.analysis.values import Facts, bytes_of, is_static, static_shape
from iree_lite.dialects.upstream import layouts, memref, scf, vector
from iree_lite.passes.base import Pass
from iree_lite.passes.builder import Builder
from iree_lite.passes.editing import find
from iree_lite.passes.vector.nest import STREAM
from iree_lite.support.target import LINE_BYTES, Options, Target

_RUN_BYTES = 2048
"""The hardware picks up a run of this length by itself."""
_LINES_AHEAD = 32
"""Enough to cover the latency of memory."""
_TO_L1, _TO_L2 = 3, 2


@dataclass(frozen=True)
class _Loop:
    op: scf.ForOp
    counter: Symbol
    start: Index
    step: int
    trips: int

    @property
    def reduces(self) -> bool:
        return any(isinstance(type, VectorType) for type in self.op.result_types)


@dataclass(frozen=True)
class _Far:
    """An access to a buffer that is not likely to be in the L2 cache."""

    op: Operation
    buffer: SSAValue
    position: Position
    address: Index
    """In bytes from the start of the buffer."""
    size: int
    loops: Sequence[_Loop]
    """Innermost first."""

    def stride(self, loop: _Loop) -> int:
        """How far the first trip of a loop moves the access."""
        first = {each.counter: Index(each.start.low) for each in self.loops}
        second = first | {loop.counter: first[loop.counter] + loop.step}
        return (self.address.substitute(second) - self.address.substitute(first)).constant or 0

    def prefetch(self, facts: Facts, position: Sequence[Index], locality: int) -> None:
        b = Builder(self.op, facts)
        b.create(
            memref.PrefetchOp,
            [self.buffer, *map(b.index, position)],
            isWrite=BoolAttr.from_bool(not self.op.results),
            localityHint=IntegerAttr(locality, i32),
            isDataCache=BoolAttr.from_bool(True),
        )


def _loops_around(op: Operation, facts: Facts) -> Iterator[_Loop]:
    for loop in (outer for outer in ancestors(op) if isinstance(outer, scf.ForOp)):
        if (step := facts.of(loop.step).constant or 0) < 1:
            return
        start = facts.of(loop.lb)
        trips = (facts.of(loop.ub) - start).ceildiv(step).high
        yield _Loop(loop, Symbol(loop.body.block.args[0]), start, step, max(trips, 1))


def _far(op: Operation, facts: Facts, target: Target) -> _Far | None:
    source, *others = op.operands if op.results else op.operands[1:]
    if not isinstance(source.type, MemRefType) or STREAM in op.attributes:
        return None
    indices = [facts.of(index) for index in others[: len(static_shape(source))]]
    access = resolve(source, indices, facts, lambda *_: True)
    buffer, size = access.source, bytes_of(source.type)
    if is_weight(buffer) or not is_static(buffer) or prod(static_shape(buffer)) * size <= target.l2_bytes:
        return None
    strides = layouts.layout_of(buffer.type).strides  # pyright: ignore[reportArgumentType]
    if None in strides or strides[-1] != 1:
        return None
    address = sum(
        (index * ((stride or 0) * size) for index, stride in zip(access.position, strides)), Index()
    )
    moved = prod(static_shape((*op.results, *op.operands)[0])) * size
    return _Far(op, buffer, access.position, address, moved, list(_loops_around(op, facts)))


def _jump(access: _Far) -> tuple[_Loop, float] | None:
    """The innermost loop that leaves the access's run, and how many cache lines one trip of it covers."""
    run = covered = access.size
    for loop in access.loops:
        if not (stride := abs(access.stride(loop))):
            return None
        if stride > max(2 * run, 4 * LINE_BYTES):
            return loop, covered / LINE_BYTES
        run, covered = run + stride * (loop.trips - 1), covered * loop.trips
        if run >= _RUN_BYTES:
            return None
    return None


def _prefetch_jumps(accesses: Sequence[_Far], facts: Facts) -> None:
    by_line = {
        (a.op.parent, a.buffer, a.address - a.address.offset % LINE_BYTES): a for a in reversed(accesses)
    }
    jumps = [(access, *jump) for access in reversed(by_line.values()) if (jump := _jump(access))]
    traffic = Counter[Operation]()
    for _, loop, lines in jumps:
        traffic[loop.op] += round(max(lines, 1))
    for access, loop, _ in jumps:
        counter = facts.of(loop.op.body.block.args[0])
        ahead = {loop.counter: counter + loop.step * -(-_LINES_AHEAD // traffic[loop.op])}
        access.prefetch(facts, [index.substitute(ahead) for index in access.position], _TO_L1)


def _prefetch_block(reads: Sequence[_Far], facts: Facts, target: Target) -> None:
    """The reads are those of one buffer in one reduction loop. They share a single prefetch."""
    first = min(reads, key=lambda read: read.address.offset)
    span = max(read.address.offset + read.size for read in reads) - first.address.offset
    for depth, loop in enumerate(first.loops):
        stride, inner = first.stride(loop), first.loops[:depth]
        if stride > 0 and not loop.reduces:
            trips, size = prod(each.trips for each in inner), bytes_of(first.buffer.type)
            if span / 2 <= stride <= min(2 * span, target.l2_bytes // 2, trips * 2 * LINE_BYTES):
                passed = [(facts.of(each.op.body.block.args[0]) - each.start) // each.step for each in inner]
                progress = linearize(passed[::-1], [Index(each.trips) for each in inner[::-1]])
                starts = {each.counter: each.start for each in inner}
                *outer, last = (index.substitute(starts) for index in first.position)
                ahead = progress * -(-stride // (size * trips)) + stride // size
                first.prefetch(facts, [*outer, last + ahead], _TO_L2)
            return
        span += abs(stride) * (loop.trips - 1)


@dataclass(frozen=True)
class Prefetch(Pass):
    """Prefetch the next block of a reduction, and the accesses that jump, in buffers larger than the L2 cache."""

    name = "prefetch"

    def run(self, module: ModuleOp, options: Options) -> None:
        facts, moving, reduced = Facts(), list[_Far](), dict[object, list[_Far]]()
        for op in find(module, (vector.TransferReadOp, vector.TransferWriteOp, memref.LoadOp)):
            if (access := _far(op, facts, options.target)) and access.loops:
                if access.loops[0].reduces and op.results:
                    reduced.setdefault((op.parent, access.buffer), []).append(access)
                elif not isinstance(op, memref.LoadOp):
                    moving.append(access)
        _prefetch_jumps(moving, facts)
        for reads in reduced.values():
            _prefetch_block(reads, facts, options.target)
