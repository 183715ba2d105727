"""Prefetch what the hardware would fetch too late. A prefetch past the end of a buffer is harmless.

A *jump* goes through a buffer in runs too short for the hardware to follow. It fetches a few trips ahead:

    scf.for %c { scf.for %w = 0 to 128 step 16 { read %x[%c, %w]     + prefetch %x[%c + 2, %w]

A *panel* is a run that a reduction reads, perhaps many times. Meanwhile it fetches the next, bit by bit:

    scf.for %n { scf.for %m { scf.for %k { read %w[%n, %k, 0]        + prefetch %w[%n + 1, progress]

Past a dispatch's last panel of weights lie those of the next dispatch.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, ModuleOp, i32
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.index import Index
from iree_lite.analysis.network import is_weight
from iree_lite.analysis.values import Facts, bytes_of, static_shape
from iree_lite.dialects.upstream import memref
from iree_lite.passes.base import Pass
from iree_lite.passes.codegen.far_accesses import Far, Loop, far_accesses
from iree_lite.rewrite import views
from iree_lite.rewrite.builder import Builder
from iree_lite.target.machines import LINE_BYTES, Options, Target

_RUN_BYTES = 2048
"""The hardware picks up a run of this length by itself."""
_READS_AHEAD, _WRITES_AHEAD = 8, 16
"""In cache lines. More only queue for the few misses that a core can have open."""
_BURST_LINES = 4
"""The most of a panel to ask for at once."""
_TO_L1, _TO_L2 = 3, 2


def _prefetch(
    b: Builder, buffer: SSAValue, position: Sequence[Index], locality: int, writes: bool = False
) -> None:
    b.create(
        memref.PrefetchOp,
        [buffer, *map(b.index, position)],
        isWrite=BoolAttr.from_bool(writes),
        localityHint=IntegerAttr(locality, i32),
        isDataCache=BoolAttr.from_bool(True),
    )


def _jump(access: Far) -> tuple[Loop, float] | None:
    """The innermost loop that leaves the access's run, and how many cache lines one trip of it covers."""
    size = bytes_of(access.buffer.type)
    run = covered = access.length * size
    for loop in access.loops:
        if not (stride := abs(access.stride(loop)) * size):
            return None
        if stride > max(2 * run, 4 * LINE_BYTES):
            return loop, covered / LINE_BYTES
        run, covered = run + stride * (loop.trips - 1), covered * loop.trips
        if run >= _RUN_BYTES:
            return None
    return None


def _prefetch_jumps(accesses: Sequence[Far], facts: Facts) -> None:
    by_line: dict[object, Far] = {}
    for access in accesses:
        line = access.offset - access.offset.offset % max(LINE_BYTES // bytes_of(access.buffer.type), 1)
        by_line.setdefault((access.op.parent, access.buffer, line), access)
    jumps, traffic = (
        [(access, *jump) for access in by_line.values() if (jump := _jump(access))],
        Counter[Operation](),
    )
    for _, loop, lines in jumps:
        traffic[loop.op] += round(max(lines, 1))
    for access, loop, _ in jumps:
        counter = facts.of(loop.op.body.block.args[0])
        lines = _READS_AHEAD if access.op.results else _WRITES_AHEAD
        trips = min(-(-lines // traffic[loop.op]), max(loop.trips // 8, 1))  # Past the loop's end is wasted.
        ahead = {loop.counter: counter + loop.step * trips}
        position = [index.substitute(ahead) for index in access.position]
        _prefetch(Builder(access.op, facts), access.buffer, position, _TO_L1, not access.op.results)


@dataclass(frozen=True)
class _Panel:
    buffer: SSAValue
    start: Index
    length: int
    loops: Sequence[Loop]
    """Those that repeat it, and then those that go through it."""


def _panel(reads: Sequence[Far], target: Target) -> _Panel | None:
    """The reads are those of one buffer in one reduction loop."""
    first, loops = min(reads, key=lambda read: read.offset.offset), list[Loop]()
    length = max(read.offset.offset + read.length for read in reads) - first.offset.offset
    touched, start, step = sum(read.length for read in reads), first.offset, 0
    for loop in first.loops:
        is_past = not loop.reduces and any(inner.reduces or not first.stride(inner) for inner in loops)
        if (stride := first.stride(loop)) and is_past:
            step = stride
            break
        loops.insert(0, loop)
        length, touched = length + abs(stride) * (loop.trips - 1), touched * (loop.trips if stride else 1)
        start = start.substitute({loop.counter: loop.start})
    is_next_wanted = step == length or is_weight(first.buffer)
    fits = _RUN_BYTES <= length * bytes_of(first.buffer.type) <= target.l2_bytes
    return (
        _Panel(first.buffer, start, length, loops) if is_next_wanted and fits and touched >= length else None
    )


def _prefetch_next(panel: _Panel, facts: Facts) -> None:
    """In the outermost loop whose trips each have a small enough share of the next panel."""
    line = max(LINE_BYTES // bytes_of(panel.buffer.type), 1)
    progress, share, host = Index(), panel.length, panel.loops[0]
    for host in panel.loops:
        number = (facts.of(host.op.body.block.args[0]) - host.start) // host.step
        progress, share = progress * host.trips + number, -(-share // host.trips)
        if share <= _BURST_LINES * line:
            break
    b = Builder(host.op.body.block.first_op or host.op, facts)
    if (flat := views.collapse(b, panel.buffer, [list(range(len(static_shape(panel.buffer))))])) is not None:
        for offset in range(0, min(share, _BURST_LINES * line), line):
            _prefetch(b, flat, [panel.start + panel.length + progress * share + offset], _TO_L2)


@dataclass(frozen=True)
class Prefetch(Pass):
    """Prefetch a reduction's next panel, and the accesses that jump, in data that overflows the L2 cache."""

    name = "prefetch"

    def run(self, module: ModuleOp, options: Options) -> None:
        facts, moving, reduced = Facts(), list[Far](), dict[object, list[Far]]()
        for access in far_accesses(module, facts, options.target):
            if access.op.results and (access.loops[0].reduces or is_weight(access.buffer)):
                reduced.setdefault((access.op.parent, access.buffer), []).append(access)
            elif not isinstance(access.op, memref.LoadOp):
                moving.append(access)
        _prefetch_jumps(moving, facts)
        # Of the nests that go through one panel, such as those of a peeled loop, the longest has the time.
        panels = [panel for reads in reduced.values() if (panel := _panel(reads, options.target))]
        panels.sort(key=lambda panel: prod(loop.trips for loop in panel.loops))
        for panel in {(panel.buffer, panel.start): panel for panel in panels}.values():
            _prefetch_next(panel, facts)
