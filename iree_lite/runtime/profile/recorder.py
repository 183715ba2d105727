"""Runs code that reports in at each loop nest, and keeps the times."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from iree_lite.backend import elf
from iree_lite.backend.dwarf import discriminators
from iree_lite.passes.base import Pass
from iree_lite.pipeline import STAGES, lowers_to_llvm
from iree_lite.runtime.native import NativeFunction
from iree_lite.runtime.profile.nests import ENTRY, OUTSIDE, Nest, Nests
from iree_lite.runtime.profile.probes import IS_SIZE, Probes
from iree_lite.support.diagnostics import position_of
from iree_lite.support.walking import all_ops

_SECONDS, _MIN_RUNS, _MAX_RUNS = 1.0, 5, 1000
_SAMPLING_SHARE = 0.5
"""How long the samples take, beside the timed runs."""
_AFTER_TILING = {step.partition("{")[0] for stage in ("vector", "memory", "llvm") for step in STAGES[stage]}


@dataclass(frozen=True)
class Span:
    """One time through a nest. Times are in seconds from the start of the run."""

    nest: Nest
    sizes: tuple[int, ...]
    call: int
    """How many calls of dispatches the run has begun."""
    start: float
    seconds: float


@dataclass(frozen=True)
class Run:
    seconds: float
    spans: Sequence[Span]


@dataclass(frozen=True)
class Profile:
    name: str
    runs: Sequence[Run]
    samples: Mapping[int, int]
    """How often the timer met the code of each part, by the part's number."""


class Recorder:
    def __init__(self) -> None:
        self.object_code = b""
        """What the instrumented module was compiled to, with line tables."""
        self._nests: Nests | None = None
        self._is_found = self._is_marked = False
        self._probes = Probes()
        self.imports = self._probes.imports

    def instrument(self, step: Pass, module: ModuleOp) -> None:
        """For `Driver.before_pass`."""
        if self._nests is None:
            self._nests = Nests({position_of(op): op.name for op in reversed(all_ops(module))})
        if step.name in _AFTER_TILING and not self._is_found:
            self._is_found = True
            self._nests.find(module)
        if lowers_to_llvm(step) and not self._is_marked:
            self._is_marked = True
            self._nests.mark(module)

    def _run(self, invoke: Callable[[], object]) -> Run:
        assert self._nests is not None
        origin, reports, end = self._probes.reports(invoke)
        spans: list[Span] = []
        sizes: list[int] = []
        call, begun = 0, None
        for number, value in reports:
            if number == IS_SIZE:
                sizes.append(value)
                continue
            now = (value - origin) / 1e9
            if begun:
                spans.append(Span(*begun, max(now - begun[-1], 1e-9)))
            call += number == ENTRY
            begun = None
            if number not in (ENTRY, OUTSIDE):
                nest = self._nests.by_number[number]
                begun = nest, tuple(sizes[len(sizes) - len(nest.sizes) :]), call, now
        return Run((end - origin) / 1e9, spans)

    def _samples(self, function: NativeFunction, invoke: Callable[[], object]) -> Counter[int]:
        starts, numbers = discriminators(elf.read(self.object_code), function.signature.symbol)
        offsets = self._probes.samples(invoke, _SECONDS * _SAMPLING_SHARE) - function.address
        rows = np.searchsorted(starts, offsets, side="right") - 1
        return Counter(numbers[row] for row in rows if row >= 0)

    def record(self, name: str, function: NativeFunction, invoke: Callable[[], object]) -> Profile:
        """Several runs after one to warm up, and then samples of some more."""
        invoke()
        runs, deadline = list[Run](), time.perf_counter() + _SECONDS
        while len(runs) < _MIN_RUNS or (len(runs) < _MAX_RUNS and time.perf_counter() < deadline):
            runs.append(self._run(invoke))
        return Profile(name, runs, self._samples(function, invoke))
