"""Chooses what to prefetch: the accesses that the hardware would fetch too late.

A *strided* access goes through a buffer in runs too short for the hardware to follow. It is fetched a few
trips ahead:

    scf.for %c { scf.for %w = 0 to 128 step 16 { read %x[%c, %w]     + prefetch %x[%c + 2, %w]

A *panel* is a run that a reduction reads, perhaps many times. Meanwhile the next one is fetched, bit by bit:

    scf.for %n { scf.for %m { scf.for %k { read %w[%n, %k, 0]        + prefetch %w[%n + 1, progress]

The last panel fetches itself, since each prefetch from a page that is not mapped walks the page tables. The
choice needs the buffers, so it is made after bufferization, from the distance that each op's schedule left on
its accesses.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.index import Index, minimum, product
from iree_lite.analysis.network import is_weight
from iree_lite.analysis.schedule import PREFETCH
from iree_lite.analysis.values import Facts, bytes_of, static_shape
from iree_lite.dialects.upstream import memref
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.uncached import Loop, UncachedAccess, is_reduction_loop, uncached_accesses
from iree_lite.support.integers import ceil_div, power_of_two
from iree_lite.target.machines import Target


@dataclass(frozen=True)
class StridedPrefetch:
    """Just before an access, fetch another position of its buffer into the L1 cache."""

    access: UncachedAccess
    position: Sequence[Index]


@dataclass(frozen=True)
class PanelPrefetch:
    """At the top of a loop's body, fetch some offsets of a flattened buffer into the L2 cache."""

    loop: Loop
    buffer: SSAValue
    offsets: Sequence[Index]
    period: int = 1
    """It is done in one of so many trips."""


def _lines_ahead(access: UncachedAccess) -> int:
    """The prefetch distance of the schedule that made an access."""
    distance = access.op.attributes.get(PREFETCH)
    return distance.value.data if isinstance(distance, IntegerAttr) else tuning.PREFETCH_LINES


def _line_elements(buffer: SSAValue, target: Target) -> int:
    return max(target.line_bytes // bytes_of(buffer.type), 1)


def _striding_loop(access: UncachedAccess, target: Target) -> tuple[Loop, int] | None:
    """The innermost loop that jumps away from a short run, and the cache lines that one trip of it touches.

    None if the run is long enough for the hardware, or if a loop repeats it, which keeps it in the cache.
    """
    element_bytes = bytes_of(access.buffer.type)
    run_bytes = touched_bytes = access.length * element_bytes
    for loop in access.loops:
        stride = abs(access.stride(loop)) * element_bytes
        if not stride:
            return None
        if stride > max(2 * run_bytes, tuning.JUMP_LINES * target.line_bytes):
            return loop, round(max(touched_bytes / target.line_bytes, 1))
        run_bytes += stride * (loop.trips - 1)
        touched_bytes *= loop.trips
        if run_bytes >= target.prefetcher_run_bytes:
            return None
    return None


def _tile_loop(access: UncachedAccess, striding: Loop) -> Loop | None:
    """The loop over register tiles, if a loop goes through the few rows of results that a reduction has made.

    The time to fetch such rows is during the reduction of the next tile.
    """
    if striding.trips > tuning.MAX_ROWS_OF_TWO_LOOPS:
        return None
    outer = access.loops[access.loops.index(striding) :][:2]
    tiles = (loop for loop in outer if any(map(is_reduction_loop, loop.op.body.block.ops)))
    return next((loop for loop in tiles if loop is not striding and access.stride(loop)), None)


def _once_for_each_line(
    strided: Sequence[tuple[UncachedAccess, Loop]], target: Target
) -> Iterator[tuple[UncachedAccess, Loop, Sequence[Index]]]:
    """Rows that stay on their cache lines for a few trips, as those of a transpose do, take turns.

    Gives the accesses that get a prefetch, each with its striding loop and the row whose turn it is.
    """
    groups: dict[tuple[Loop, object, SSAValue, bool], list[UncachedAccess]] = {}
    for access, loop in strided:
        groups.setdefault((loop, access.op.parent, access.buffer, access.is_read), []).append(access)

    for (loop, *_), rows in groups.items():
        rows.sort(key=lambda row: row.offset.offset)
        inner = rows[0].loops[0]
        turns = min(_line_elements(rows[0].buffer, target) // max(abs(rows[0].stride(inner)), 1), inner.trips)
        count = len(rows) // max(turns, 1)
        moves = {tuple(y - x for x, y in zip(a.position, b.position)) for a, b in zip(rows, rows[count:])}
        if turns < 2 or len(rows) % turns or len(moves) != 1 or any(step.terms for step in next(iter(moves))):
            yield from ((row, loop, row.position) for row in rows)
            continue
        [move], turn = moves, (inner.index - inner.start) // inner.step % turns
        for row in rows[:count]:
            yield row, loop, [index + turn * step.offset for index, step in zip(row.position, move)]


def _strided_prefetches(accesses: Sequence[UncachedAccess], target: Target) -> Iterator[StridedPrefetch]:
    """A prefetch for each cache line that a strided access touches.

    The distance counts the lines of all the accesses in a loop, so a loop with many looks fewer trips ahead.
    """
    by_line: dict[object, UncachedAccess] = {}
    for access in accesses:
        line = access.offset - access.offset.offset % _line_elements(access.buffer, target)
        by_line.setdefault((access.op.parent, access.buffer, line), access)

    strided: list[tuple[UncachedAccess, Loop]] = []
    lines_per_trip = Counter[Operation]()
    for access in by_line.values():
        if (found := _striding_loop(access, target)) is None:
            continue
        loop, lines = found
        if tiles := _tile_loop(access, loop):
            ahead = {tiles.counter: tiles.index + tiles.step}
            yield StridedPrefetch(access, [index.substitute(ahead) for index in access.position])
        else:
            strided.append((access, loop))
            lines_per_trip[loop.op] += lines

    for access, loop, position in _once_for_each_line(strided, target):
        lines = _lines_ahead(access) * (1 if access.is_read else tuning.WRITE_PREFETCH_FACTOR)
        longest = max(loop.trips // tuning.PREFETCH_LOOP_FRACTION, 1)
        trips = min(ceil_div(lines, lines_per_trip[loop.op]), longest)
        ahead = {loop.counter: loop.index + loop.step * trips}
        yield StridedPrefetch(access, [index.substitute(ahead) for index in position])


@dataclass(frozen=True)
class _Panel:
    buffer: SSAValue
    start: Index
    length: int
    loops: Sequence[Loop]
    """Outermost first: those that repeat the panel, and then those that go through it."""

    @property
    def trips(self) -> int:
        return prod(loop.trips for loop in self.loops)

    @property
    def is_dynamic(self) -> bool:
        return any(loop.is_dynamic for loop in self.loops)


def _is_known_before(loop: Loop, buffer: SSAValue, offset: Index) -> bool:
    """Whether an address can be computed before a loop starts. One that depends on a load in it cannot."""
    keys = (symbol.key for symbol in offset.symbols())
    values = [buffer, *(key[0] if isinstance(key, tuple) else key for key in keys)]
    return not any(isinstance(value, SSAValue) and loop.op.is_ancestor(value.owner) for value in values)


def _is_streamed(reads: Sequence[UncachedAccess], loops: Sequence[Loop], target: Target) -> bool:
    """Whether a panel is several long rows that are read once, as in a matvec. The hardware does better."""
    first, inner = reads[0], loops[-1]
    run = abs(first.stride(inner)) * inner.trips
    offsets = [read.offset.offset for read in reads]
    has_rows = max(offsets) - min(offsets) >= run
    is_long = run * bytes_of(first.buffer.type) >= target.prefetcher_run_bytes
    return has_rows and is_long and all(map(first.stride, loops))


def _is_in_cached_block(access: UncachedAccess, loops: Sequence[Loop], target: Target) -> bool:
    """Whether the first of some loops goes through a block that the second repeats, and that stays cached."""
    if len(loops) < 2 or access.stride(loops[1]):
        return False
    block_bytes = abs(access.stride(loops[0])) * loops[0].trips * bytes_of(access.buffer.type)
    return block_bytes <= target.l2_bytes * tuning.L2_PANEL_SHARE


def _panel(reads: Sequence[UncachedAccess], target: Target) -> _Panel | None:
    """The panel that the reads of one buffer in one block go through, if the next one is worth fetching.

    It grows outwards, loop by loop, until a parallel loop moves on from a run that was reduced or reused.
    """
    first = min(reads, key=lambda read: read.offset.offset)
    start = first.offset
    length = max(read.offset.offset + read.length for read in reads) - start.offset
    touched = sum(read.length for read in reads)
    loops: list[Loop] = []
    distance_to_next = 0
    for loop in first.loops:
        stride = first.stride(loop)
        is_consumed = any(inner.is_reduction or not first.stride(inner) for inner in loops)
        if stride and is_consumed and not loop.is_reduction:
            distance_to_next = stride
            break
        loops.insert(0, loop)
        length += abs(stride) * (loop.trips - 1)
        touched *= loop.trips if stride else 1
        start = start.substitute({loop.counter: loop.start})

    if _is_streamed(reads, loops, target) or _is_in_cached_block(first, first.loops[len(loops) :], target):
        return None
    is_next_wanted = distance_to_next == length or is_weight(first.buffer)
    fits = target.prefetcher_run_bytes <= length * bytes_of(first.buffer.type) <= target.l2_bytes
    is_exact = min(static_shape(first.buffer)[1:], default=0) >= 0
    is_exact &= all(loop.is_counted or not first.stride(loop) for loop in loops)
    is_dense = touched >= length
    if is_next_wanted and fits and is_exact and is_dense and _is_known_before(loops[0], first.buffer, start):
        return _Panel(first.buffer, start, length, loops)
    return None


def _panel_prefetch(panel: _Panel, facts: Facts, target: Target) -> PanelPrefetch:
    """Spread the next panel over the trips of the outermost loop whose share of it is small enough.

    A loop of unknown length may make a single trip, so each of its trips fetches all of it.
    """
    line = _line_elements(panel.buffer, target)
    burst = tuning.BURST_LINES * line
    progress, share, loop = Index(), panel.length, panel.loops[0]
    for loop in panel.loops:
        if not loop.is_counted or (loop.is_dynamic and not loop.is_reduction):
            continue
        share = ceil_div(share, loop.trips)
        progress += (loop.index - loop.start) // loop.step * share
        if share <= burst:
            break
    last_start = product(facts.shape(panel.buffer)) - max(progress.high + share, panel.length)
    start = minimum(panel.start + panel.length, last_start) + progress
    trips_per_line = power_of_two(line // share + 1) // 2 if loop.is_counted else 1
    period = trips_per_line if trips_per_line >= tuning.MIN_PREFETCH_PERIOD else 1
    offsets = [start + at for at in range(0, min(share, burst), line)]
    return PanelPrefetch(loop, panel.buffer, offsets, period)


def plan_prefetches(
    module: ModuleOp, facts: Facts, target: Target
) -> tuple[list[StridedPrefetch], list[PanelPrefetch]]:
    """All the prefetches of a bufferized module."""
    vector_accesses: list[UncachedAccess] = []
    panel_reads: dict[object, list[UncachedAccess]] = {}
    for access in filter(_lines_ahead, uncached_accesses(module, facts, target)):
        if access.is_read and (access.loops[0].is_reduction or is_weight(access.buffer)):
            panel_reads.setdefault((access.op.parent, access.buffer), []).append(access)
        elif not isinstance(access.op, memref.LoadOp):
            vector_accesses.append(access)

    # Of the nests that go through one panel, such as those of a peeled loop, the longest has the most time.
    # With dynamic sizes, any of them may be the only one that runs.
    panels = [panel for reads in panel_reads.values() if (panel := _panel(reads, target))]
    most_trips = Counter[object]()
    for panel in panels:
        most_trips[panel.buffer, panel.start] = max(most_trips[panel.buffer, panel.start], panel.trips)
    longest = [
        panel for panel in panels if panel.is_dynamic or panel.trips == most_trips[panel.buffer, panel.start]
    ]
    return (
        list(_strided_prefetches(vector_accesses, target)),
        [_panel_prefetch(panel, facts, target) for panel in longest],
    )
