"""Searches for the loops along which to split one op between threads, and for the size of a chunk.

An object does not know how many cores it will run on. So of the splits that are about the fastest on a few
threads, the one wins that does best on many. The search tries every split of one loop, and then keeps cutting
the chunk along whichever loop adds the least work.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, log, prod

from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.chunk_costs import ChunkCosts, Steps
from iree_lite.passes.schedule.fusion import FusionGroup
from iree_lite.support.integers import ceil_div


@dataclass(frozen=True)
class Split:
    group: FusionGroup
    steps: Steps
    count: int
    chunk_cycles: float
    relative_work: float
    """The time of all the chunks on one thread, as a share of the time of the unsplit op."""
    relative_times: dict[int, float]
    """The same on each number of threads."""
    excess_bytes: int
    """By how much a chunk's data is over the limit."""

    def mean_time(self, weights: Mapping[int, float]) -> float:
        return prod(self.relative_times[threads] ** weight for threads, weight in weights.items())

    @property
    def score(self) -> float:
        """Lower is better."""
        return self.mean_time(tuning.THREAD_WEIGHTS)


def _busiest_share(counts: Sequence[int], ragged: int, last_share: float, threads: int) -> float:
    """The work of the busiest thread, in whole chunks. Each thread runs a contiguous part of them.

    The chunks are in a nest of loops with these counts. In loop number `ragged`, the last ones are lighter.
    """
    total, inner = prod(counts), prod(counts[ragged + 1 :])
    if last_share == 1:
        return ceil_div(total, threads)
    period = counts[ragged] * inner

    def work_before(number: int) -> float:
        light = number // period * inner + max(number % period - (period - inner), 0)
        return number - light * (1 - last_share)

    ends = [work_before(total * thread // threads) for thread in range(threads + 1)]
    return max(end - start for start, end in pairwise(ends))


class SplitSearch:
    """`group_for` gives the ops that share the chunks of some loops, or None to rule those loops out."""

    def __init__(
        self,
        costs: ChunkCosts,
        loops: Sequence[int],
        group_for: Callable[[tuple[int, ...]], FusionGroup | None],
        min_cycles: int,
        max_bytes: int,
    ) -> None:
        self.costs, self.root, self.group_for = costs, costs.root, group_for
        self.min_cycles, self.max_bytes = min_cycles, max_bytes
        self.sizes = {dim: costs.assumed(self.root.sizes[dim]) for dim in costs.schedule.ordered(loops)}
        """Of each loop that may be split, outermost first."""
        self._ladders = {dim: self._steps_to_try(dim) for dim in self.sizes}
        self._unsplit_cycles: dict[FusionGroup, float] = {}
        self._tried: dict[tuple[tuple[int, int], ...], Split | None] = {}

    def _steps_to_try(self, dim: int) -> list[int]:
        """Largest first. For each count of chunks: whole register tiles, whole vectors, or neither."""
        size, lanes = self.sizes[dim], self.costs.lanes
        units = {lanes} if self.root.is_sparse else {1, lanes, self.costs.granule(dim)}
        if self.root.sizes[dim].terms and self.root.sizes[dim] not in self.costs.batches:
            units = {max(self.costs.granule(dim), lanes if dim == len(self.root.sizes) - 1 else 1)}
        steps = {ceil_div(size, count * unit) * unit for count in tuning.CHUNK_COUNTS for unit in units}
        steps |= {size // count for count in tuning.DIVIDING_COUNTS if size % count == 0 and 1 in units}
        if dim == self.costs.schedule.lane and size > lanes:
            steps = {step for step in steps if step % lanes == 0}
        if dim in self.costs.streamed_rows[-1:]:
            steps = {step for step in steps if step >= tuning.MIN_CHUNK_ROWS}
        if self.costs.block_chunks:
            loop, unit = self.costs.block_chunks
            steps = {ceil_div(step, unit) * unit for step in steps if dim == loop}
        return sorted((step for step in steps if step < size), reverse=True)

    def _has_tail(self, dim: int, step: int) -> bool:
        return not self.root.sizes[dim].terms and self.sizes[dim] % step > 0

    def _short_loop_penalty(self, counts: dict[int, int], threads: int) -> float:
        """By how much the time grows on average, given that any one dynamic loop may turn out short."""
        total = prod(counts.values())
        totals = [total, *(total // counts.get(dim, 1) for dim in self.sizes if self.root.sizes[dim].terms)]
        shares = [ceil(count / threads) / count for count in totals]
        return prod(shares) ** (1 / len(shares)) / shares[0]

    def _evaluate(self, steps: Steps) -> Split | None:
        costs, tails = self.costs, [dim for dim, step in steps.items() if self._has_tail(dim, step)]
        group = self.group_for(tuple(steps)) if len(tails) <= 1 else None  # Each doubles the code.
        if group is None or not group.exported:
            return None
        if group not in self._unsplit_cycles:
            whole = costs.chunk(group, {})
            self._unsplit_cycles[group] = whole.cycles + whole.cold_cycles
        unsplit = self._unsplit_cycles[group]
        if unsplit < max(self.min_cycles, 1):
            return None

        cost, start = costs.chunk(group, steps), min(tuning.CHUNK_START_CYCLES, self.min_cycles)
        counts = {dim: ceil_div(self.sizes[dim], step) for dim, step in steps.items()}
        last = (
            costs.chunk(group, {**steps, **{dim: self.sizes[dim] % steps[dim] for dim in tails}})
            if tails
            else cost
        )
        ragged = list(steps).index(tails[0]) if tails else 0
        cycles = cost.cycles + start
        last_share = (last.cycles + start) / max(cycles, 1)
        serial = cost.cold_cycles
        serial += sum(costs.joining_cycles(counts[dim]) for dim in steps if dim not in self.root.parallel)
        # Near ties go to splits with less code, and to those that leave the order of a sum as it is.
        handicap = tuning.CHUNK_TOLERANCE ** (len(tails) + 2 * group.is_reduction)

        def time(threads: int) -> float:
            chunks = _busiest_share(list(counts.values()), ragged, last_share, threads)
            return (chunks * self._short_loop_penalty(counts, threads) * cycles + serial) / unsplit * handicap

        excess_bytes = max(cost.held_bytes - self.max_bytes, 0) if self.max_bytes else 0
        times = {threads: time(threads) for threads in tuning.THREAD_WEIGHTS}
        return Split(group, steps, prod(counts.values()), cost.cycles, time(1), times, excess_bytes)

    def _split(self, steps: Steps) -> Split | None:
        key = tuple((dim, steps[dim]) for dim in self.sizes if dim in steps)
        if key not in self._tried:
            self._tried[key] = self._evaluate(dict(key))
        return self._tried[key]

    def _finer(self, steps: Steps, dim: int, most: int) -> Iterator[Split]:
        """Up to so many splits that differ from `steps` by a smaller step of one loop."""
        for step in (n for n in self._ladders[dim] if n < steps.get(dim, self.sizes[dim])):
            if split := self._split({**steps, dim: step}):
                is_too_fine = split.chunk_cycles < self.min_cycles * tuning.MIN_CHUNK_SHARE
                if (is_too_fine and not self.max_bytes) or split.count > tuning.MAX_CHUNKS:
                    return
                yield split
                if not (most := most - 1):
                    return

    def _candidates(self) -> Iterator[Split]:
        batches = [dim for dim in self.sizes if self.root.sizes[dim] in self.costs.batches]
        current = self._split(dict.fromkeys(batches, 1)) if batches else None
        if current is None or current.chunk_cycles < self.min_cycles:
            current = None
        else:  # A chunk of one image is that of the static op, and needs no scratch of a dynamic size.
            yield current
        first_steps = current.steps if current else {}
        for dim in self.sizes:
            yield from self._finer(first_steps, dim, len(self._ladders[dim]))

        while True:
            steps = current.steps if current else {}
            count, work = (current.count, current.relative_work) if current else (1, 1)
            finer = [split for dim in self.sizes for split in self._finer(steps, dim, tuning.STEPS_AT_A_TIME)]
            yield from finer
            finer = [split for split in finer if split.count > count]
            if not finer:
                return
            current = min(finer, key=lambda s: (log(s.relative_work / work) / log(s.count / count), s.score))

    def best(self) -> Split | None:
        """None if the op is too brief, or if no split gains enough."""
        splits = list(self._candidates())
        if not splits:
            return None
        least_excess = min(split.excess_bytes for split in splits)
        splits = [split for split in splits if split.excess_bytes == least_excess]
        limit = (
            min(split.mean_time(tuning.FEW_THREAD_WEIGHTS) for split in splits) * tuning.FEW_THREAD_TOLERANCE
        )
        close = [split for split in splits if split.mean_time(tuning.FEW_THREAD_WEIGHTS) <= limit]
        best = min(close, key=lambda split: split.score)
        is_required = self.max_bytes > 0 or self.min_cycles == 0
        return best if is_required or best.relative_times[2] < tuning.WORTH_SPLITTING else None
