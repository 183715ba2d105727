"""The register tiles that a reduction could have, each with its rough cost in cycles.

A tile is some vectors along the lane loop, times some trips of one or two other loops. There is no case
for a kind of op: a matmul, a convolution and a row sum differ only in how their accesses move.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations, product
from math import gcd, prod

from iree_lite.analysis import structured
from iree_lite.analysis.network import is_weight
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import bytes_of
from iree_lite.passes.schedule.profile import (
    CODE_BUDGET,
    TRANSPOSE,
    Profile,
    Touch,
    Walk,
    ceil_div,
    even_step,
)
from iree_lite.support.target import LINE_BYTES, Options

_LATENCY = 4
"""Cycles from one update of an accumulator to the next."""
_PORTS = 2
"""Loads per cycle, and multiply-adds per cycle."""
_L2_BYTES_PER_CYCLE = 24
_PAGE_BYTES = 4096
"""Addresses this far apart compete for the same few ways of the L1 cache."""
_WAYS = 7
_TILE_CYCLES = 20
"""Entering and leaving the reduction loops."""
_MAX_ROWS = 14
_WORTH_PACKING = 24
"""How often each element must be read for a copy to pay, if it only improves the layout in the cache."""

Tile = Mapping[int, int]
"""For some loops, how many vectors or rows of it are in registers."""


@dataclass(frozen=True)
class _Load:
    touch: Touch
    cost: float
    """In loads, for each value."""
    shuffles: int = 0
    l2_bytes: int = 0
    is_packed: bool = False


def _steps(size: int, most: int) -> set[int]:
    """The few numbers of rows that are worth trying."""
    most = min(size, most)
    return {step for n in range(max(most - 2, 1), most + 1) for step in (n, even_step(size, n))}


class _LaneChoice:
    """What follows from putting one loop across the lanes."""

    def __init__(self, profile: Profile, lane: int, options: Options, may_stage: bool) -> None:
        self.profile, self.lane, self.target = profile, lane, options.target
        self.may_stage = may_stage and structured.on_tensors(profile.op)
        self.lanes = profile.lanes(lane, self.target)
        self.counts = [ceil_div(n, self.lanes) if dim == lane else n for dim, n in enumerate(profile.sizes)]
        self.folded = (
            self._folded_order() if structured.may_reorder(profile.op, options.strict_fp) else profile.folded
        )
        self.stage: list[int] = []
        self.fixed = 0.0
        """The cycles that do not depend on the tile."""
        self.loads = [self._load(touch) for touch in profile.reads]
        vectors = prod(self.counts[dim] for dim in profile.free)
        if lane in profile.folded:
            self.fixed += vectors * _LATENCY
        elif strided := [touch for touch in profile.writes if touch.walks[lane] is not Walk.CONTIGUOUS]:
            self.fixed += vectors * (2 * TRANSPOSE if self.may_stage else self.lanes)
            self.stage += [t.number for t in strided if self.may_stage and t.number is not None]

    def _folded_order(self) -> list[int]:
        """The order in memory of the operand that is dearest to read in any other."""
        reads, lane = self.profile.reads, self.lane
        leader = min(
            reads, key=lambda t: (is_weight(t.source), not t.moves(lane), -t.footprint), default=None
        )
        return sorted(
            self.profile.folded, key=lambda dim: (dim == lane, -leader.strides[dim] if leader else 0)
        )

    def _load(self, touch: Touch) -> _Load:
        profile, lane, size = self.profile, self.lane, self.lanes * bytes_of(touch.source.type)
        cost, reuse = touch.loads(lane, self.lanes), profile.reuse(touch)
        panel = prod(self.counts[dim] for dim in profile.folded if touch.moves(dim))
        jump = next((touch.strides[dim] for dim in reversed(self.folded) if touch.moves(dim)), 0)
        is_far = touch.moves(lane) and touch.footprint > self.target.l1_bytes and reuse > 1
        l2_bytes = size if is_far and panel * size * 4 > self.target.l1_bytes else 0
        is_split = (
            cost == 1
            and size >= LINE_BYTES
            and touch.moves(lane)
            and gcd(*(s for d, s in enumerate(touch.strides) if d != lane)) % size != 0
        )
        if self.may_stage and touch.number is not None and lane in profile.free:
            is_spread = jump >= 8 * LINE_BYTES and panel * jump > self.target.l2_bytes // 4
            if touch.moves(lane):
                pays = (
                    is_weight(touch.source)
                    or cost > 1
                    or ((is_split or is_spread) and reuse > _WORTH_PACKING)
                )
            else:
                pays = is_spread and reuse > 4 * _WORTH_PACKING
            if pays and structured.axis_loops(profile.op, touch.number) is not None:
                self.stage.append(touch.number)
                each = 0 if is_weight(touch.source) else 2 * TRANSPOSE if cost > 1 else TRANSPOSE
                self.fixed += touch.footprint / size * each
                return _Load(touch, 1, 0, l2_bytes, True)
        if self.may_stage and touch.number is not None and touch.is_padded and profile.visits(touch) > 2:
            self.stage.append(touch.number)
        is_thinned = touch.walks[lane] is Walk.EVERY_OTHER
        return _Load(
            touch,
            cost + is_split,
            2 * is_thinned,
            l2_bytes
            or LINE_BYTES
            * (jump >= LINE_BYTES and touch.footprint > self.target.l1_bytes and not touch.moves(lane))
            // 4,
        )

    def _step_cycles(self, tile: Tile) -> float:
        """One trip of the reduction loops."""
        loads = shuffles = traffic = 0.0
        for load in self.loads:
            count = prod(n for dim, n in tile.items() if load.touch.moves(dim))
            loads, shuffles = loads + count * load.cost, shuffles + count * load.shuffles
            traffic += count * load.l2_bytes
        arithmetic = prod(tile.values()) * max(self.profile.work - 1, 1) + shuffles
        return (
            max(arithmetic / _PORTS, loads / _PORTS, traffic / _L2_BYTES_PER_CYCLE, _LATENCY)
            + loads / 8
            + 0.25
        )

    def _has_conflicts(self, tile: Tile) -> bool:
        """Whether the rows of an operand would push each other out of the L1 cache."""
        return any(
            rows * gcd(load.touch.strides[dim], _PAGE_BYTES) > _WAYS * _PAGE_BYTES
            for load in self.loads
            for dim, rows in tile.items()
            if load.touch.moves(dim) and not load.is_packed
        )

    def cycles(self, tile: Tile) -> float:
        others = [dim for dim in range(len(self.counts)) if dim not in tile]
        steps = prod(self.counts[dim] for dim in others if dim in self.folded)
        total = 0.0
        for parts in product(*([(self.counts[d] // n, n), (1, self.counts[d] % n)] for d, n in tile.items())):
            if all(size for _, size in parts):
                part = {dim: size for dim, (_, size) in zip(tile, parts)}
                entries = (
                    1 / ceil_div(self.counts[self.lane], tile[self.lane]) if self.lane in self.folded else 1
                )
                each = steps * self._step_cycles(part) + (_TILE_CYCLES + prod(part.values())) * entries
                total += prod(count for count, _ in parts) * each
        total *= prod(self.counts[dim] for dim in others if dim not in self.folded)
        return self.fixed + total * (1.3 if self._has_conflicts(tile) else 1)

    def tiles(self) -> Iterator[Tile]:
        profile, lane, counts = self.profile, self.lane, self.counts
        rows = [dim for dim in reversed(profile.free) if dim != lane and counts[dim] > 1][:3]
        spare = self.target.vector_registers - 2 - 2 * (profile.work > 2)
        room = min(spare // len(profile.writes), max(4 * CODE_BUDGET // max(profile.work, 1), 1))
        for vectors in range(1, min(counts[lane], room, 8) + 1):
            yield {lane: vectors}
            most = min((spare - vectors) // len(profile.writes), room) // vectors
            for row in rows:
                yield from (
                    {lane: vectors, row: n} for n in sorted(_steps(counts[row], min(most, _MAX_ROWS)))
                )
            for inner, outer in permutations(rows, 2):
                for n in {counts[inner], 4} if lane in self.folded else {counts[inner]}:
                    if n <= counts[inner] and (left := min(most, 16) // n) > 1:
                        yield {lane: vectors, inner: n, outer: even_step(counts[outer], left)}

    def _free_order(self, tile: Tile) -> list[int]:
        """One panel of the operand along the lanes serves all other loops, unless all of it is near anyway."""
        profile, target = self.profile, self.target
        along = [t for t in profile.reads if t.moves(self.lane) and profile.reuse(t) > 1]
        if not along or self.lane in self.folded:
            return profile.free
        others = [touch for touch in (*profile.reads, *profile.writes) if touch is not along[0]]
        room = (
            target.l2_bytes // 4
            if sum(t.footprint for t in others) > target.l2_bytes // 2
            else target.l1_bytes // 2
        )
        if along[0].footprint <= room:
            return sorted(profile.free, key=lambda dim: dim == profile.writes[0].row)
        return sorted(
            profile.free, key=lambda dim: (not along[0].moves(dim), dim == self.lane or dim in tile)
        )

    def schedule(self, tile: Tile) -> Schedule:
        vector = [
            tile.get(dim, 1) * (self.lanes if dim == self.lane else 1) for dim in range(len(self.counts))
        ]
        last = next((dim for dim in reversed(self.folded) if self.counts[dim] > 1), self.lane)
        if (
            last != self.lane
            and not self.profile.domain[last].terms
            and self.counts[last] * prod(tile.values()) * self.profile.work <= 2 * CODE_BUDGET
        ):
            vector[last] = self.counts[last]
        order = (*self._free_order(tile), *self.folded)
        return Schedule((), order, tuple(vector), self.lane, self.lanes, tuple(self.stage))


def reduction_candidates(
    profile: Profile, options: Options, may_stage: bool
) -> Iterator[tuple[float, Schedule]]:
    """The best tile for each loop that could be across the lanes."""
    may_reorder, best = structured.may_reorder(profile.op, options.strict_fp), float("inf")
    for lane in (*reversed(profile.free), *(profile.folded if may_reorder else ())):
        if profile.sizes[lane] > 1:
            choice = _LaneChoice(profile, lane, options, may_stage)
            if choice.fixed + prod(choice.counts) / _PORTS < best:
                cycles, tile = min(
                    ((choice.cycles(tile), tile) for tile in choice.tiles()), key=lambda pair: pair[0]
                )
                best = min(best, cycles)
                yield cycles, choice.schedule(tile)
