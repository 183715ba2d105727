"""What this machine can do at best, measured: multiply-adds in registers, and memcpy."""

import ctypes
import time
from collections.abc import Callable
from functools import cache
from math import log2
from typing import Any

import numpy as np

from iree_lite.backend.emit import OPENMP_LIBRARY
from iree_lite.runtime import program
from iree_lite.target.cpus import LINE_BYTES
from iree_lite.target.machines import target_for

Timer = Callable[[], float]
"""Runs its work for a short while, and gives the best mean time of a call."""
BATCHES, BATCH_SECONDS = 5, 0.01

_SHORT_BATCHES = 60, 0.0005
"""For a profile, which counts the best of many short runs, so that a busy machine flatters nothing."""
_LEAST_COPY, _LARGEST_COPY = 2**15, 2**28
"""Calling NumPy would outweigh a smaller copy, and a larger one is in no cache either."""


def timer(
    work: Callable[[], object], batches: int = BATCHES, seconds: float = BATCH_SECONDS, on_cpu: bool = False
) -> Timer:
    """`on_cpu` counts only the time that this thread runs, which a busy machine disturbs less."""
    clock = time.thread_time if on_cpu else time.perf_counter

    def batch(count: int) -> float:
        start = clock()
        for _ in range(count):
            work()
        return (clock() - start) / count

    def best() -> float:
        count = int(seconds / min(batch(1), batch(1))) + 1
        return min(batch(count) for _ in range(batches))

    return best


def aligned(array: np.ndarray, _: int = 0) -> np.ndarray:
    """A copy that starts on a cache line, as IREE's buffers do."""
    room = np.empty(array.nbytes + LINE_BYTES, np.uint8)
    copy = room[-room.ctypes.data % LINE_BYTES :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def memcpy(total_bytes: int, batches: int = BATCHES, seconds: float = BATCH_SECONDS) -> Timer:
    """Reads and writes so many bytes in all."""
    source, destination = (aligned(np.ones(total_bytes // 2, np.uint8)) for _ in range(2))
    return timer(lambda: np.copyto(destination, source), batches, seconds)


@cache
def _fma_chains(cpu: str) -> tuple[Callable[[], object], int]:
    """Independent chains of multiply-adds in registers, and how many operations they make."""
    lanes, chains, trips = target_for(cpu).vector_bytes // 4, range(12), 100_000
    vector, memory = f"vector<{lanes}xf32>", f"memref<{len(chains) + 1}x{lanes}xf32>"
    types, each = ", ".join([vector] * len(chains)), "\n".join
    text = f"""func.func @peak(%m: {memory}) {{
      {each(f"%c{n} = arith.constant {n} : index" for n in (*chains, len(chains), trips))}
      {each(f"%v{n} = vector.load %m[%c{n}, %c0] : {memory}, {vector}" for n in (*chains, len(chains)))}
      %r:{len(chains)} = scf.for %i = %c0 to %c{trips} step %c1
          iter_args({", ".join(f"%a{n} = %v{n}" for n in chains)}) -> ({types}) {{
        {each(f"%b{n} = vector.fma %v12, %v12, %a{n} : {vector}" for n in chains)}
        scf.yield {", ".join(f"%b{n}" for n in chains)} : {types}
      }}
      {each(f"vector.store %r#{n}, %m[%c{n}, %c0] : {memory}, {vector}" for n in chains)}
      return
    }}"""
    function: Any = program.compile(text, cpu=cpu).only
    values = np.random.default_rng(0).uniform(0.001, 0.002, (len(chains) + 1, lanes)).astype(np.float32)
    bound = function.runner.bind(function.interface.prepare([values]))
    return bound.repeatable(), 2 * lanes * len(chains) * trips


def fma_peak(cpu: str, flops: int) -> Timer:
    """The time of so many operations at the peak. A long kernel is compared with an equally long run."""
    run, each = _fma_chains(cpu)
    count = flops // each + 1
    best = timer(lambda: [run() for _ in range(count)])
    return lambda: best() * flops / (count * each)


class Limits:
    """The shortest times that this machine allows. Each rate is measured when it is first needed."""

    def __init__(self, cpu: str, uses_openmp: bool) -> None:
        self.threads = ctypes.CDLL(OPENMP_LIBRARY).omp_get_max_threads() if uses_openmp else 1
        run, operations = _fma_chains(cpu)
        self.peak = operations / timer(run, *_SHORT_BATCHES)()
        """The f32 operations of one core in a second."""
        self._bandwidths: dict[int, float] = {}

    def fma_seconds(self, operations: float, is_threaded: bool) -> float:
        return operations / self.peak / (self.threads if is_threaded else 1)

    def memcpy_seconds(self, total_bytes: float) -> float:
        """At one core's rate for a copy of about this size, which decides the cache that it runs in."""
        size = round(2 ** (round(2 * log2(min(max(total_bytes, _LEAST_COPY), _LARGEST_COPY))) / 2))
        if size not in self._bandwidths:
            batches, seconds = _SHORT_BATCHES
            batches = min(batches, _LARGEST_COPY // size + 2)
            self._bandwidths[size] = size / memcpy(size, batches, seconds)()
        return total_bytes / self._bandwidths[size]

    def __str__(self) -> str:
        threads = f" on each of {self.threads} threads" if self.threads > 1 else ""
        return f"the FMA peak is {self.peak / 1e9:.1f} GFLOP/s{threads}"
