"""The register tiles that a reduction could have, each with its rough cost in cycles.

A tile is some vectors along the lane loop, times some trips of one or two other loops. There is no case
for a kind of op: a matmul, a convolution and a row sum differ only in how their accesses move.
"""

from collections.abc import Iterator, Mapping
from itertools import permutations, product
from math import gcd, prod

from iree_lite.analysis import structured
from iree_lite.analysis.network import is_weight, window_loops
from iree_lite.analysis.schedule import Schedule
from iree_lite.passes.schedule.loads import load_of
from iree_lite.passes.schedule.profile import (
    CODE_BUDGET,
    TRANSPOSE,
    Profile,
    Touch,
    Walk,
    ceil_div,
    even_step,
)
from iree_lite.target.machines import Options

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
_MAX_TAPS = 7
_BRIEF_USE = 256
_LONG_LOOP = 64
"""An inner loop of so many trips is worth unrolling by two, which halves its counting."""

Tile = Mapping[int, int]
"""For some loops, how many vectors or rows of it are in registers."""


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
        may_reorder = structured.may_reorder(profile.op, options.strict_fp)
        self.folded = self._folded_order() if may_reorder else profile.folded
        self.window = self._window() if may_reorder else None
        self.folded = sorted(self.folded, key=lambda dim: self.window is not None and dim == self.window[0])
        may_pack = self.may_stage and lane in profile.free
        self.loads = [load_of(profile, t, lane, self.folded, self.target, may_pack) for t in profile.reads]
        self.stage = [
            load.touch.number
            for load in self.loads
            if self.may_stage and load.touch.number is not None
            if load.packing is not None or (load.touch.padded and self._checks_are_dear(load.touch))
        ]
        self.fixed = sum(load.packing or 0 for load in self.loads)
        """The cycles that do not depend on the tile."""
        vectors = prod(self.counts[dim] for dim in profile.free)
        if lane in profile.folded:
            self.fixed += vectors * _LATENCY
        elif strided := [touch for touch in profile.writes if touch.walks[lane] is not Walk.CONTIGUOUS]:
            self.fixed += vectors * (2 * TRANSPOSE if self.may_stage else self.lanes)
            self.stage += [t.number for t in strided if self.may_stage and t.number is not None]

    def _checks_are_dear(self, touch: Touch) -> bool:
        """Whether a padded copy beats a version of the tile for the border."""
        return self.profile.reuse(touch) > 1 or (
            self.lane in touch.padded and bool(window_loops(self.profile.op))
        )

    def _folded_order(self) -> list[int]:
        """The order in memory of the operand that is dearest to read in any other."""
        reads, lane = self.profile.reads, self.lane
        leader = min(
            reads, key=lambda t: (is_weight(t.source), not t.moves(lane), -t.footprint), default=None
        )
        return sorted(
            self.profile.folded, key=lambda dim: (dim == lane, -leader.strides[dim] if leader else 0)
        )

    def _window(self) -> tuple[int, int, int] | None:
        """If vectors slide through a window and serve nothing else: its loop, its output loop, the stride."""
        profile, lane = self.profile, self.lane
        for touch in (
            t for t in profile.reads if t.moves(lane) and profile.reuse(t) == 1 and lane in profile.free
        ):
            for tap, row in product(reversed(self.folded), profile.free):
                is_short = not profile.domain[tap].terms and profile.sizes[tap] <= _MAX_TAPS
                if (
                    is_short
                    and row != lane
                    and touch.moves(tap)
                    and touch.strides[row] in (touch.strides[tap], 2 * touch.strides[tap])
                ):
                    return tap, row, touch.strides[row] // max(touch.strides[tap], 1)
        return None

    def _step_cycles(self, tile: Tile) -> float:
        """One trip of the reduction loops."""
        loads = shuffles = traffic = 0.0
        for load in self.loads:
            count: float = prod(n for dim, n in tile.items() if load.touch.moves(dim))
            if self.window and load.touch.moves(self.window[1]):  # Neighbouring rows share what they load.
                (_, row, stride), taps = self.window, self.counts[self.window[0]]
                count *= min(((tile.get(row, 1) - 1) * stride + taps) / (tile.get(row, 1) * taps), 1)
            loads, shuffles = loads + count * load.loads, shuffles + count * load.shuffles
            traffic += count * load.l2_bytes
        arithmetic = prod(tile.values()) * max(self.profile.work - 1, 1) + shuffles
        return (
            max(arithmetic / _PORTS, loads / _PORTS, traffic / _L2_BYTES_PER_CYCLE, _LATENCY)
            + loads / 3
            + 0.25
        )

    def _has_conflicts(self, tile: Tile) -> bool:
        """Whether the rows of an operand would push each other out of the L1 cache."""
        return any(
            rows * gcd(load.touch.strides[dim], _PAGE_BYTES) > _WAYS * _PAGE_BYTES
            for load in self.loads
            for dim, rows in tile.items()
            if load.touch.moves(dim) and load.packing is None
        )

    def cycles(self, tile: Tile) -> float:
        others = [dim for dim in range(len(self.counts)) if dim not in tile]
        steps = prod(self.counts[dim] for dim in others if dim in self.folded)
        total = 0.0
        for parts in product(*([(self.counts[d] // n, n), (1, self.counts[d] % n)] for d, n in tile.items())):
            if all(size for _, size in parts):
                part = {dim: size for dim, (_, size) in zip(tile, parts)}
                rows = prod(part.values()) // part[self.lane]
                entries = (
                    1 / ceil_div(self.counts[self.lane], tile[self.lane]) if self.lane in self.folded else 1
                )
                each = (
                    steps * self._step_cycles(part) + (_TILE_CYCLES + rows * (part[self.lane] + 2)) * entries
                )
                total += prod(count for count, _ in parts) * each
        total *= prod(self.counts[dim] for dim in others if dim not in self.folded)
        return self.fixed + total * (1.3 if self._has_conflicts(tile) else 1)

    def best_tile(self) -> Tile:
        """Of tiles that are about as fast, a narrow one suits a panel that is used only briefly."""
        brief = [load for load in self.loads if load.touch.moves(self.lane) and load.l2_bytes]
        brief = [load.touch for load in brief if self.profile.reuse(load.touch) <= _BRIEF_USE]
        bias = max((0.2 if is_weight(touch.source) else 0.7 for touch in brief), default=0)
        return min(
            self.tiles(),
            key=lambda t: self.cycles(t) * (1 + bias * t[self.lane] / prod(t.values())),
        )

    def tiles(self) -> Iterator[Tile]:
        profile, lane, counts = self.profile, self.lane, self.counts
        rows = [dim for dim in reversed(profile.free) if dim != lane and counts[dim] > 1][:3]
        spare = self.target.vector_registers - 2 - 2 * (profile.work > 2)
        spare //= 1 + (self.window[2] if self.window else 0)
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
        """One panel of the operand along the lanes serves all other loops, unless all of it is near."""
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
        # Unrolled steps may share their loads, which then need registers too.
        is_small = 2 * prod(tile.values()) < self.target.vector_registers
        is_small &= self.counts[last] * prod(tile.values()) * self.profile.work <= 2 * CODE_BUDGET
        if last != self.lane and not self.profile.domain[last].terms:
            is_halved = (
                self.counts[last] % 2 == 0 and self.counts[last] >= _LONG_LOOP and self.profile.work <= 2
            )
            # LLVM keeps up to four neighbouring loads together, even those of two steps.
            is_halved &= prod(tile.values()) + 5 <= self.target.vector_registers
            vector[last] = self.counts[last] if is_small or self.window else 1 + is_halved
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
                tile = choice.best_tile()
                best = min(best, cycles := choice.cycles(tile))
                yield cycles, choice.schedule(tile)
