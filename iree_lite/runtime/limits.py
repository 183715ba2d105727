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
from iree_lite.target.dots import Elements, dot_instructions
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
def _chains(cpu: str, elements: Elements | None = None) -> tuple[Callable[[], object], int]:
    """Independent chains of multiply-adds in registers, and how many operations they make.

    They are f32 FMAs, or else the best dot instruction for numbers of these types.
    """
    target, chains, trips = target_for(cpu), range(12), 100_000
    lanes, element, group = target.vector_bytes // 4, "f32", 1
    step = "vector.fma %v12, %v12, {0} : {1}"
    if elements and (dot := next(dot_instructions(target, *elements), None)):
        element, group = "f32" if "bf16" in elements else "i32", dot.group
        # An instruction that does not accumulate gets a changing operand, or it would leave the loop.
        lhs, words = "%words" if dot.accumulates else "{0}", f"vector<{lanes}xi32>"
        step = f"iree_lite.dot {{0}}, {lhs} as {dot.elements[0]}, %words as {dot.elements[1]}"
        step += f" : ({{1}}, {words}, {words}) -> {{1}}"
    vector, memory = f"vector<{lanes}x{element}>", f"memref<{len(chains) + 1}x{lanes}x{element}>"
    types, each = ", ".join([vector] * len(chains)), "\n".join
    text = f"""func.func @peak(%m: {memory}) {{
      {each(f"%c{n} = arith.constant {n} : index" for n in (*chains, len(chains), trips))}
      {each(f"%v{n} = vector.load %m[%c{n}, %c0] : {memory}, {vector}" for n in (*chains, len(chains)))}
      %words = vector.bitcast %v12 : {vector} to vector<{lanes}xi32>
      %r:{len(chains)} = scf.for %i = %c0 to %c{trips} step %c1
          iter_args({", ".join(f"%a{n} = %v{n}" for n in chains)}) -> ({types}) {{
        {each(f"%b{n} = " + step.format(f"%a{n}", vector) for n in chains)}
        scf.yield {", ".join(f"%b{n}" for n in chains)} : {types}
      }}
      {each(f"vector.store %r#{n}, %m[%c{n}, %c0] : {memory}, {vector}" for n in chains)}
      return
    }}"""
    function: Any = program.compile(text, cpu=cpu).only
    values = np.random.default_rng(0).uniform(0.001, 0.002, (len(chains) + 1, lanes)).astype(np.float32)
    bound = function.runner.bind(function.interface.prepare([values.view(f"{element[0]}4")]))
    return bound.repeatable(), 2 * group * lanes * len(chains) * trips


def fma_peak(cpu: str, flops: int, elements: Elements | None = None) -> Timer:
    """The time of so many operations at the peak. A long kernel is compared with an equally long run."""
    run, each = _chains(cpu, elements)
    count = flops // each + 1
    best = timer(lambda: [run() for _ in range(count)])
    return lambda: best() * flops / (count * each)


class Limits:
    """The shortest times that this machine allows. Each rate is measured when it is first needed."""

    def __init__(self, cpu: str, uses_openmp: bool) -> None:
        self.threads = ctypes.CDLL(OPENMP_LIBRARY).omp_get_max_threads() if uses_openmp else 1
        self._cpu, self._peaks = cpu, dict[Elements | None, float]()
        self._bandwidths: dict[int, float] = {}

    def peak(self, elements: Elements | None = None) -> float:
        """The operations of one core in a second: in f32, or in dot products of such numbers."""
        if elements not in self._peaks:
            run, operations = _chains(self._cpu, elements)
            self._peaks[elements] = operations / timer(run, *_SHORT_BATCHES)()
        return self._peaks[elements]

    def arithmetic_seconds(self, operations: float, is_threaded: bool, elements: Elements | None) -> float:
        return operations / self.peak(elements) / (self.threads if is_threaded else 1)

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
        return f"the FMA peak is {self.peak() / 1e9:.1f} GFLOP/s{threads}"
