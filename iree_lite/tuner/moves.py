"""The schedules worth timing beside the one that an op has: the cost model's runners-up, and small changes.

A change to the register tile leaves the other keys open, so that the scheduler chooses them to suit it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from math import prod
from typing import Any

from iree_lite.analysis.schedule import MAX_LANES, Schedule, Sizes
from iree_lite.analysis.values import bytes_of, is_array, typical_size
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.choose import model_of
from iree_lite.passes.schedule.reductions import ranked_candidates
from iree_lite.passes.schedule.registers import choose_registers, why_scalar
from iree_lite.passes.schedule.tails import with_overlaps
from iree_lite.rewrite.structured_tiling import StructuredTiler
from iree_lite.rewrite.tiling import Tiler
from iree_lite.support.integers import ceil_div, round_up
from iree_lite.target.machines import Options

Moves = dict[str, list[Schedule]]
"""Candidates by the kind of change. Kinds, and the candidates of a kind, come likeliest first."""

_RUNNERS_UP = 6
_RUNNER_UP_SLOWDOWN = 1.5
"""The cost model is seldom wrong by more than this."""
_OUTER_TILE_FACTORS = (8, 32)
"""How many of its tiles a new outer level takes, along one loop."""


def _with(schedule: Schedule, **changes: Any) -> Schedule:
    """A schedule that states these keys, even those that are switched off."""
    off = {key for key, value in changes.items() if value is False or value == ()}
    return replace(schedule, **changes, off=(schedule.off - changes.keys()) | off)


def _resized(sizes: Sizes, dim: int, size: int) -> Sizes:
    return (*sizes[:dim], size, *sizes[dim + 1 :])


class _Neighbourhood:
    def __init__(self, tiler: Tiler, schedule: Schedule, options: Options) -> None:
        self.tiler, self.schedule, self.options = tiler, schedule, options
        self.sizes = [typical_size(size) for size in tiler.sizes]
        for dim in schedule.dot:
            self.sizes[dim] = ceil_div(self.sizes[dim], schedule.dot_group)
        self.loops = [dim for dim in (*reversed(tiler.parallel), *tiler.reduction) if self.sizes[dim] > 1]

    def _reopened(self, **changes: Any) -> Schedule:
        """The schedule without its register tile and all that follows from that."""
        kept = ("dot", "widen", "chunks", "stream", "prefetch")
        stated = {key: getattr(self.schedule, key) for key in kept}
        return _with(Schedule(), **(stated | changes))

    def _retiled(self, levels: Sequence[Sizes]) -> Schedule:
        tiles = tuple(filter(any, levels))
        is_static = bool(tiles) and (self.schedule.static_tiles or not self.schedule.tiles)
        changed = replace(self.schedule, tiles=tiles, static_tiles=is_static, overlap=(), complete=False)
        return replace(with_overlaps(changed, self.tiler.sizes), complete=True)

    def _exceeds(self, values: Sequence[Any], cache_bytes: int) -> bool:
        arrays = filter(is_array, values)
        shapes = ((map(typical_size, self.tiler.facts.shape(value)), value.type) for value in arrays)
        return sum(prod(shape) * bytes_of(type) for shape, type in shapes) > cache_bytes

    # Registers

    def runners_up(self, tiler: StructuredTiler) -> Iterator[Schedule]:
        model = model_of(tiler, self._reopened())
        if not model.reduction:
            lanes = [dim for dim in self.loops if dim != self.schedule.lane]
            contiguous = {access.contiguous_loop for access in model.accesses}
            yield from (self._reopened(lane=dim) for dim in lanes if dim in contiguous)
            return
        ranked = ranked_candidates(model, self.options)
        for cycles, other in ranked[:_RUNNERS_UP]:
            if cycles <= ranked[0][0] * _RUNNER_UP_SLOWDOWN:
                yield self._reopened(vector=other.vector, lane=other.lane, lanes=other.lanes)

    def unrollings(self) -> Iterator[Schedule]:
        """One size of the register tile doubled or halved."""
        schedule, vector = self.schedule, self.schedule.vector
        innermost = schedule.ordered([dim for dim in self.tiler.reduction if dim in self.loops])[-1:]
        for dim in dict.fromkeys([*innermost, schedule.lane, *self.loops]):
            if dim is None or (dim in self.tiler.reduction and dim not in (*innermost, schedule.lane)):
                continue
            unit = schedule.lanes or 1 if dim == schedule.lane else 1
            for size in (min(vector[dim] * 2, round_up(self.sizes[dim], unit)), vector[dim] // 2):
                changed = _resized(vector, dim, round_up(size, unit))
                vectors = prod(changed[loop] for loop in self.tiler.parallel) // (schedule.lanes or 1)
                if not size or changed == vector or vectors > self.options.target.vector_registers:
                    continue
                if dim in self.tiler.reduction or self.tiler.is_pointwise:
                    yield replace(schedule, vector=changed)
                else:
                    yield self._reopened(vector=changed, lane=schedule.lane, lanes=schedule.lanes)

    def widths(self) -> Iterator[Schedule]:
        """Wider vectors interleave the steps of an elementwise body, and narrower ones free registers."""
        schedule, lane = self.schedule, self.schedule.lane
        if lane is not None and schedule.lanes and self.tiler.is_pointwise:
            for lanes in (schedule.lanes * 2, schedule.lanes // 2):
                if 1 < lanes <= min(MAX_LANES, self.sizes[lane]):
                    vector = _resized(schedule.vector, lane, round_up(schedule.vector[lane], lanes))
                    yield replace(schedule, lanes=lanes, vector=vector)

    # Copies

    def stagings(self, tiler: StructuredTiler) -> Iterator[Schedule]:
        if tiler.reduction:
            model = model_of(tiler, self.schedule)
            reused = [read.operand for read in model.reads if model.reuse(read) > 1]
            for number in dict.fromkeys([*self.schedule.stage, *reused]):
                if number is not None:
                    yield _with(self.schedule, stage=tuple(sorted({*self.schedule.stage} ^ {number})))

    def conversions(self) -> Iterator[Schedule]:
        if self.schedule.dot:
            yield replace(_with(Schedule(), dot=()), chunks=self.schedule.chunks)
        if self.schedule.widen:
            yield self._reopened(widen=())

    # Tiles

    def tile_sizes(self) -> Iterator[Schedule]:
        """One size of one level doubled or halved. It stays a multiple of the size within it."""
        levels = self.schedule.tiles
        for scale in (2, 1 / 2):
            for depth, level in enumerate(levels):
                within = [*levels[depth + 1 :], self.schedule.vector or (1,) * len(level)]
                for dim in self.loops:
                    whole = self.sizes[dim]
                    unit = next((sizes[dim] for sizes in within if sizes[dim]), 1)
                    now = min(level[dim] or whole, whole)
                    size = min(round_up(max(int(now * scale), 1), unit), whole)
                    if size != now:
                        changed = _resized(level, dim, size if size < whole else 0)
                        yield self._retiled([*levels[:depth], changed, *levels[depth + 1 :]])

    def levels(self) -> Iterator[Schedule]:
        """One level fewer, or one more around the others, which keeps a block of one loop in the cache."""
        levels = self.schedule.tiles
        if len(levels) > 1 or (levels and self.schedule.vector):
            yield self._retiled(levels[1:])
        if len(levels) == 1 and self._exceeds(self.tiler.op.operands, self.options.target.l2_bytes):
            for factor in _OUTER_TILE_FACTORS:
                for dim in self.loops:
                    if 0 < (size := levels[0][dim] * factor) < self.sizes[dim]:
                        yield self._retiled([_resized((0,) * len(self.sizes), dim, size), *levels])

    def orders(self) -> Iterator[Schedule]:
        """Two neighbouring loops swapped, or the outermost one moved inside the others."""
        steps = [*self.schedule.tiles, self.schedule.vector][0] or self.sizes
        running = [
            dim for dim in self.loops if dim in self.tiler.parallel and 0 < steps[dim] < self.sizes[dim]
        ]
        order = self.schedule.ordered(range(len(self.sizes)))
        places = [place for place, dim in enumerate(order) if dim in running]
        for outer, inner in reversed(list(pairwise(places))):
            swapped = list(order)
            swapped[outer], swapped[inner] = order[inner], order[outer]
            yield replace(self.schedule, order=tuple(swapped))
        if len(places) > 2:
            rotated = list(order)
            rotated.insert(places[-1], rotated.pop(places[0]))
            yield replace(self.schedule, order=tuple(rotated))

    def blocks(self) -> Iterator[Schedule]:
        if block := self.schedule.block:
            yield from (replace(self.schedule, block=size) for size in (block * 2, block // 2) if size)

    def chunks(self) -> Iterator[Schedule]:
        """Larger or smaller chunks, chunks of another loop, or none."""
        if not self.options.threads:
            return
        now, none = self.schedule.chunks, (0,) * len(self.sizes)
        count = prod(ceil_div(size, step) for size, step in zip(self.sizes, now) if step)
        for dim in (dim for dim in self.loops if dim in self.tiler.parallel):
            unit = self.schedule.vector[dim] if self.schedule.vector else 1
            if now and now[dim]:
                splits = [
                    _resized(now, dim, round_up(n, unit)) for n in (now[dim] * 2, ceil_div(now[dim], 2))
                ]
            else:
                splits = [_resized(none, dim, round_up(ceil_div(self.sizes[dim], max(count, 2)), unit))]
            yield from (self._reopened(chunks=split) for split in splits if split[dim] < self.sizes[dim])
        if now:
            yield self._reopened(chunks=())

    # Memory

    def streaming(self) -> Iterator[Schedule]:
        if self.schedule.stream or self._exceeds(self.tiler.op.results, self.options.target.l2_bytes):
            yield _with(self.schedule, stream=not self.schedule.stream)

    def prefetching(self) -> Iterator[Schedule]:
        now = self.schedule.prefetch or tuning.PREFETCH_LINES
        for lines in (0, now * 2, now // 2):
            yield replace(self.schedule, prefetch=lines)


def _fused_moves(tiler: Tiler, schedule: Schedule, options: Options) -> Moves:
    """An op in another's nest may leave it, or state a register tile near the one that it would get."""
    kinds = {"fusion": [Schedule(fuse=False, off=frozenset({"fuse"}))]}
    if not isinstance(tiler, StructuredTiler) or why_scalar(tiler.op) or 0 in tiler.sizes:
        return kinds
    if not schedule.vector:
        schedule = choose_registers(model_of(tiler, schedule), schedule, options).schedule
    near = _Neighbourhood(tiler, schedule, options)
    for kind, candidates in ("lanes", near.widths()), ("unrolling", near.unrollings()):
        kinds[kind] = [Schedule(fuse=True, vector=x.vector, lane=x.lane, lanes=x.lanes) for x in candidates]
    return kinds


def moves(tiler: Tiler, schedule: Schedule, options: Options) -> Moves:
    """The candidates for an op whose schedule is now this one."""
    if not schedule.complete:
        return _fused_moves(tiler, schedule, options) if schedule.fuse else {}
    near = _Neighbourhood(tiler, schedule, options)
    kinds: dict[str, Iterator[Schedule]] = {}
    if isinstance(tiler, StructuredTiler):
        if why_scalar(tiler.op) or not schedule.vector:
            return {}
        kinds |= {"registers": near.runners_up(tiler), "staging": near.stagings(tiler)}
        kinds |= {"unrolling": near.unrollings(), "lanes": near.widths(), "conversions": near.conversions()}
    kinds |= {"streaming": near.streaming(), "tiles": near.tile_sizes(), "order": near.orders()}
    kinds |= {"block": near.blocks(), "chunks": near.chunks(), "levels": near.levels()}
    kinds["prefetching"] = near.prefetching()
    return {kind: list(candidates) for kind, candidates in kinds.items()}
