"""Compares the times of two versions of a kernel, on a machine that may be doing other things."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

MIN_GAIN = 1.02
"""Where a buffer or a loop happens to lie changes a time by about this much."""
_SAMPLE_SECONDS = 5e-4
"""Long enough for the clock, and short enough to fit between interruptions."""
_FIRST_LOOK, _SECOND_LOOK = (0.08, 3), (0.4, 9)
"""The seconds and the rounds that each measurement takes at least."""


@dataclass(frozen=True)
class Contestant:
    call: Callable[[], object]
    prepare: Callable[[], object] | None = None
    """Puts the caches as each call would find them. Without it, calls run back to back."""
    clock: Callable[[], float] = time.thread_time
    """A thread's clock stops while other programs have the core. Several threads need the wall clock."""

    def sample(self) -> float:
        """The seconds of one call."""
        (self.prepare or self.call)()
        start, count = self.clock(), 0
        while True:
            calls = count // 4 + 1  # Reading the clock may take as long as a short call.
            for _ in range(calls):
                self.call()
            seconds, count = self.clock() - start, count + calls
            if self.prepare or seconds >= _SAMPLE_SECONDS:
                return seconds / count


def _interleaved(contestants: Sequence[Contestant], seconds: float, rounds: int) -> list[list[float]]:
    """The samples of each. They take turns, so that a slow spell hits them all."""
    samples: list[list[float]] = [[] for _ in contestants]
    turns, deadline = list(zip(contestants, samples)), time.perf_counter() + seconds
    while len(samples[0]) < rounds or time.perf_counter() < deadline:
        for contestant, times in turns:
            times.append(contestant.sample())
        turns.reverse()
    return samples


def best_seconds(contestants: Sequence[Contestant], carefully: bool = False) -> list[float]:
    return [*map(min, _interleaved(contestants, *(_SECOND_LOOK if carefully else _FIRST_LOOK)))]


def gain(old: Contestant, new: Contestant) -> float | None:
    """How many times faster `new` is, if a gain shows in one measurement and holds in a second."""
    before, after = best_seconds([old, new])
    if before < after * MIN_GAIN:
        return None
    olds, news = _interleaved([old, new], *_SECOND_LOOK)
    at_best, as_a_rule = min(olds) / min(news), median(a / b for a, b in zip(olds, news))
    smaller = min(at_best, as_a_rule)
    return smaller if smaller >= MIN_GAIN else None
