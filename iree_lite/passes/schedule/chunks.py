"""Chooses the loop along which an op is split between threads, and the size of the chunks.

Each chunk reads, and may pack, its own part of every operand. Of the splits that are about the fastest
on two threads, the one with the most chunks wins.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import prod

from xdsl.ir import SSAValue

from iree_lite.analysis.index import Index, Symbol
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import Slice, bytes_of
from iree_lite.dialects import linalg_ext
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.codegen.groups import Group, Node, consumer_spans, is_light
from iree_lite.passes.codegen.tiled_winograd import WinogradTiler
from iree_lite.passes.codegen.transposes import power_of_two
from iree_lite.passes.schedule.configure import choose
from iree_lite.passes.schedule.extensions import extension_work
from iree_lite.passes.schedule.profile import TYPICAL_SIZE, Profile
from iree_lite.rewrite.tiling import Tiler
from iree_lite.target.machines import Options

MIN_CYCLES = 40_000
"""Waking other threads would take a good part of a shorter time."""
_COUNTS = (2, 4, 6, 8, 12, 16)
_FINE_COUNTS = (32, 64, 128, 256)
"""Only for when larger chunks do not fit in memory."""
_TOLERANCE = 1.03
_BYTES_PER_CYCLE = 16
_ROW_BYTES = 128
"""What starting a row costs, as the bytes that could have been read instead."""
_PACKING = 2
"""A staged operand is also written, and read again."""
_UNKNOWN_TRIPS = 1 << 20
"""An op whose sizes are only known at run time is taken to be at least so large."""


def member_boxes(group: Group, span: tuple[Index, Index]) -> tuple[list[Slice], dict[SSAValue, Slice]]:
    """For a span of the group's one loop: each member's box of loops, and the box of each result."""
    boxes, parts = list[Slice](), dict[SSAValue, Slice]()
    for member in group.members:
        tiler = member.tiler
        boxes.append(tiler.box(consumer_spans(tiler, parts) or {} if boxes else {group.loops[0]: span}))
        parts |= {result: tiler.result_box(n, boxes[-1]) for n, result in enumerate(tiler.op.results)}
    return boxes, parts


def _is_unknown(size: Index) -> bool:
    return bool(size.terms) and size.high > 1 << 32


def _typical(size: Index, stand_in: int = TYPICAL_SIZE) -> int:
    return stand_in if _is_unknown(size) else max(size.high, 0)


def _is_contraction(tiler: Tiler) -> bool:
    if not isinstance(tiler.op, linalg.StructuredOp) or is_light(tiler.op):
        return False
    profile = Profile(tiler.op)
    return sum(profile.reuse(touch) > 1 for touch in profile.reads) > 1


def _may_join(root: Tiler, user: Tiler) -> bool:
    """A contraction chooses its own chunks, unless its largest input comes straight from a transform."""
    if not _is_contraction(user):
        return True
    largest = max(user.op.operands[:2], key=lambda value: prod(map(_typical, user.facts.shape(value))))
    return isinstance(root, WinogradTiler) and largest.owner is root.op


class _Costs:
    """Rough cycles and bytes of chunks."""

    def __init__(self, root: Tiler, options: Options) -> None:
        self.root, self.lanes = root, options.target.vector_bytes // 4
        self.schedule = choose(root, options, False) or Schedule()
        self._work: dict[object, int] = {}
        known = prod(size.high for size in root.sizes if not _is_unknown(size))
        side = (_UNKNOWN_TRIPS / known) ** (1 / max(sum(map(_is_unknown, root.sizes)), 1))
        self.typical = partial(_typical, stand_in=max(power_of_two(round(side)), TYPICAL_SIZE))

    def _bytes(self, value: SSAValue, part: Slice) -> int:
        sizes, whole = list(map(self.typical, part.sizes)), map(self.typical, self.root.facts.shape(value))
        cut = max((axis for axis, size in enumerate(whole) if sizes[axis] < size), default=0)
        return prod(sizes[:cut]) * (prod(sizes[cut:]) * bytes_of(value.type) + _ROW_BYTES)

    def _passes(self, tiler: Tiler, number: int, box: Slice) -> float:
        """An operand that stays still along the lanes is read from the cache for each register tile."""
        op, lane = tiler.op, self.schedule.lane
        if tiler is not self.root or not isinstance(op, linalg.StructuredOp) or lane not in tiler.free:
            return 1
        is_still = lane not in op.maps[number].used_dims()
        return self.typical(box.sizes[lane]) / self.granule(lane) / 4 if is_still else 1

    def _nodes(self, node: Node, box: Slice) -> Iterator[tuple[float, int]]:
        tiler, op = node.tiler, node.tiler.op
        if op not in self._work:
            self._work[op] = Profile(op).work if isinstance(op, linalg.StructuredOp) else 0
        sizes, is_extension = list(map(self.typical, box.sizes)), isinstance(op, linalg_ext.LinalgExtOp)
        work = extension_work(op, sizes, self.lanes) if is_extension else prod(sizes) * self._work[op]
        yield work / self.lanes / 4, 0
        for number, part in tiler.needs(box).items():
            value = op.operands[number]
            size, is_staged = self._bytes(value, part), tiler is self.root and number in self.schedule.stage
            passes = (_PACKING if is_staged else 0) + self._passes(tiler, number, box)
            yield size * passes / _BYTES_PER_CYCLE, size if is_staged else 0
            if producer := node.pulled.get(number):
                loops = producer.tiler.result_loops(producer.tiler.op.results.index(value))
                spans = producer.tiler.spans_for(loops, value, part) or {}
                yield from self._nodes(producer, producer.tiler.box(spans))

    def chunk(self, group: Group, step: int) -> tuple[float, int]:
        """The cycles that a chunk takes, and the bytes that it may stage or keep."""
        [dim], size = group.loops, self.typical(self.root.sizes[group.loops[0]])
        offset = Index.of(Symbol("chunk", 0, size - step, step)) if step < size else Index()
        boxes, parts = member_boxes(group, (offset, Index(step)))
        costs = [cost for member, box in zip(group.members, boxes) for cost in self._nodes(member, box)]
        for value, part in parts.items():
            written = self._bytes(value, part)
            costs.append((written / _BYTES_PER_CYCLE, written))
        # Unused lanes are wasted, and a partial register tile loads more for each multiply.
        lanes = self.schedule.lanes or 1 if dim == self.schedule.lane else 1
        trips = step + -step % lanes + (-step % self.granule(dim)) / 4
        return sum(cycles for cycles, _ in costs) * trips / step, sum(size for _, size in costs)

    def granule(self, dim: int) -> int:
        steps = self.schedule.vector or next(iter(self.schedule.tiles), ())
        return max(steps[dim], 1) if steps else 1


@dataclass(frozen=True)
class _Split:
    dim: int
    step: int
    count: int
    time: float
    """On two threads, as a share of the time of the whole on one."""
    excess: int


def _splits(costs: _Costs, group: Group, min_cycles: int, max_bytes: int) -> Iterator[_Split]:
    [dim] = group.loops
    extent = costs.root.sizes[dim]
    size = costs.typical(extent)
    if size < 2 or (whole := costs.chunk(group, size)[0]) < max(min_cycles, 1):
        return
    counts = [n for n in _COUNTS if n * min_cycles <= 4 * whole] + list(_FINE_COUNTS if max_bytes else ())
    units = 1, costs.lanes, costs.granule(dim)
    steps = {-(-size // (count * unit)) * unit for count in counts for unit in units}
    for step in sorted(step for step in steps if step < size):
        (cycles, held), count = costs.chunk(group, step), -(-size // step)
        tail = costs.chunk(group, size % step)[0] if size % step else cycles
        time = max(count // 2 * cycles, (count - count // 2 - 1) * cycles + tail) / whole
        time *= _TOLERANCE ** (bool(size % step) + (count > _COUNTS[-1]) + 8 * bool(extent.terms))
        yield _Split(dim, step, count, time, max(held - max_bytes, 0) if max_bytes else 0)


def choose_chunks(root: Tiler, options: Options, min_cycles: int, max_bytes: int) -> tuple[Group, int] | None:
    """The ops to split together, along the group's one loop, and the step. None if it would not pay."""
    if root.is_sparse or any(size.high <= 0 for size in root.sizes):
        return None

    def group(dim: int, step: int) -> Group:
        return Group(root, [dim], [step] * len(root.sizes), lambda user, _: _may_join(root, user))

    costs, groups = _Costs(root, options), [group(dim, 1) for dim in root.free if root.sizes[dim].high > 1]
    if not _is_contraction(root):  # It is bound by memory, so fusion matters most.
        most = max((len(each.members) for each in groups), default=0)
        groups = [each for each in groups if len(each.members) == most]
    splits = [split for each in groups for split in _splits(costs, each, min_cycles, max_bytes)]
    if not splits:
        return None
    best = min(splits, key=lambda split: (split.excess, split.time))
    close = (s for s in splits if s.excess == best.excess and s.time <= best.time * _TOLERANCE)
    best = max(close, key=lambda split: (split.count % 2 == 0, min(split.count, _COUNTS[-1]), -split.time))
    return (group(best.dim, best.step), best.step) if best.time < 0.9 or max_bytes or not min_cycles else None
