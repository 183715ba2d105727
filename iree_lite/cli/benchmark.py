"""iree-lite-run --benchmark: times a function, beside itself without the user's passes if there are any."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from iree_lite.runtime.generation import is_count
from iree_lite.runtime.interface import type_of
from iree_lite.runtime.literals import format_literal
from iree_lite.runtime.native import NativeFunction
from iree_lite.runtime.program import Function

_SECONDS = 0.5
_LEAST_CALLS = 3
_TURNS = 10
"""Two versions take turns, so that a change in the machine's load or clock reaches both."""


class _Timer:
    def __init__(self, function: Function, inputs: Sequence[np.ndarray], constants: Sequence[int]) -> None:
        assert isinstance(function.runner, NativeFunction)
        prepared = function.interface.prepare([array.copy() for array in inputs], constants)
        prepared.in_place = True
        self._bound = function.runner.bind(prepared)
        results = [np.asarray(result.data) for result in self._bound.run().results]
        in_place = sum(results[number].nbytes for number in function.interface.ties)  # Little of it may move.
        self._bytes = sum(array.nbytes for array in (*results, *inputs)) - 2 * in_place
        self.times: list[float] = []

    def take_turn(self, seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            self._bound.rewind()
            start = time.perf_counter()
            self._bound.invoke()
            self.times.append(time.perf_counter() - start)

    def __str__(self) -> str:
        """The best time, and the rate at which that call went through its inputs and results."""
        best, median = min(self.times), float(np.median(self.times))
        spread = f"median {median * 1e6:.1f} us, {len(self.times)} runs"
        return f"{best * 1e6:.1f} us ({spread}), {self._bytes / best / 1e9:.2f} GB/s"


def benchmark_lines(
    function: Function, baseline: Function | None, inputs: Sequence[np.ndarray], constants: Sequence[int]
) -> Iterator[str]:
    timers = [_Timer(each, inputs, constants) for each in (function, baseline) if each]
    deadline = time.perf_counter() + _SECONDS * len(timers)
    while time.perf_counter() < deadline or any(len(timer.times) < _LEAST_CALLS for timer in timers):
        for timer in timers:
            timer.take_turn(_SECONDS / _TURNS)
    yield f"benchmark: {timers[0]}"
    if baseline:
        yield f"without --passes-after: {timers[1]}"
        yield f"speed-up from the passes: {min(timers[1].times) / min(timers[0].times):.2f}x"


def made_up_sizes(
    function: Function, inputs: Sequence[np.ndarray], words: Sequence[int], given_words: Sequence[int]
) -> str | None:
    """Random inputs as the flags that would give their sizes, or None if the function's types say it all."""
    parameters = function.interface.parameters(words)
    counts = {number for number, parameter in enumerate(parameters) if is_count(parameter)}
    is_dynamic = any(size < 0 for parameter in parameters for size in parameter.shape)
    if not (is_dynamic or counts or (words and not given_words)):
        return None
    values = [format_literal(x) if n in counts else f"{type_of(x)}=1" for n, x in enumerate(inputs)]
    return " ".join([*(f"--constant={word}" for word in words), *(f"--input={value}" for value in values)])
