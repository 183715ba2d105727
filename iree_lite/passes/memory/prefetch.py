"""Prefetch for loops that jump through a large buffer in runs too short for the hardware to follow.

    scf.for %c {                                 scf.for %c {
      scf.for %w = 0 to 128 step 16 {      =>      scf.for %w = 0 to 128 step 16 {
        vector.transfer_read %x[%c, %w]              memref.prefetch %x[%c + 2, %w]
                                                     vector.transfer_read %x[%c, %w]

The index algebra gives each access's stride in each loop around it. A prefetch past the end is harmless.
"""

from collections import Counter
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, MemRefType, ModuleOp, i32
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.access import Position, resolve
from iree_lite.analysis.index import Index, Symbol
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
_LINES_AHEAD = 64
"""Enough to cover the latency of memory."""


@dataclass(frozen=True)
class Jump:
    op: Operation
    buffer: SSAValue
    position: Position
    address: Index
    """In bytes from the start of the buffer."""
    loop: scf.ForOp
    """The innermost loop that leaves the run."""
    lines: float
    """How many cache lines the access goes through in one trip of that loop."""


def _jump(op: vector.TransferReadOp | vector.TransferWriteOp, facts: Facts, target: Target) -> Jump | None:
    if not isinstance(op.source.type, MemRefType) or STREAM in op.attributes:
        return None
    access = resolve(op.source, [facts.of(index) for index in op.indices], facts, lambda *_: True)
    buffer, size = access.source, bytes_of(op.source.type)
    if not is_static(buffer) or prod(static_shape(buffer)) * size < 4 * target.l2_bytes:
        return None
    strides = layouts.layout_of(buffer.type).strides  # pyright: ignore[reportArgumentType]
    if None in strides:
        return None
    address = sum(
        (index * ((stride or 0) * size) for index, stride in zip(access.position, strides)), Index()
    )
    run = lines = prod(static_shape((*op.results, *op.operands)[0])) * size
    for loop in (outer for outer in ancestors(op) if isinstance(outer, scf.ForOp)):
        step, stride = facts.of(loop.step).constant, address.stride(Symbol(loop.body.block.args[0]))
        if not step or not stride:
            return None
        if abs(stride * step) > max(2 * run, 4 * LINE_BYTES):
            return Jump(op, buffer, access.position, address, loop, lines / LINE_BYTES)
        trips = (facts.of(loop.ub) - facts.of(loop.lb)).ceildiv(step).high
        run, lines = run + abs(stride * step) * (trips - 1), lines * trips
        if run >= _RUN_BYTES:
            return None
    return None


@dataclass(frozen=True)
class Prefetch(Pass):
    """Prefetch the vector accesses that jump through a buffer much larger than the L2 cache."""

    name = "prefetch"

    def run(self, module: ModuleOp, options: Options) -> None:
        facts, jumps = Facts(), dict[object, Jump]()
        for op in find(module, (vector.TransferReadOp, vector.TransferWriteOp)):
            if jump := _jump(op, facts, options.target):
                line = jump.address - jump.address.offset % LINE_BYTES
                jumps.setdefault((op.parent, jump.buffer, line), jump)
        traffic = Counter[Operation]()
        for jump in jumps.values():
            traffic[jump.loop] += round(max(jump.lines, 1))
        for jump in jumps.values():
            counter, b = jump.loop.body.block.args[0], Builder(jump.op, facts)
            ahead = facts.of(counter) + facts.of(jump.loop.step) * -(-_LINES_AHEAD // traffic[jump.loop])
            b.create(
                memref.PrefetchOp,
                [
                    jump.buffer,
                    *(b.index(index.substitute({Symbol(counter): ahead})) for index in jump.position),
                ],
                isWrite=BoolAttr.from_bool(isinstance(jump.op, vector.TransferWriteOp)),
                localityHint=IntegerAttr(3, i32),
                isDataCache=BoolAttr.from_bool(True),
            )
