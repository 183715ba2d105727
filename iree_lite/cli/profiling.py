"""iree-lite-run --profile and --trace."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from iree_lite.cli.files import write_outputs
from iree_lite.runtime.limits import Limits, aligned
from iree_lite.runtime.native import NativeFunction
from iree_lite.runtime.profile.recorder import Profile, Recorder
from iree_lite.runtime.profile.report import chrome_trace, tables
from iree_lite.runtime.program import Function


class Profiler:
    def __init__(self, trace: str | None, uses_openmp: bool) -> None:
        self.recorder = Recorder()
        self._trace, self._uses_openmp = trace, uses_openmp
        self._profiles: list[Profile] = []

    @cached_property
    def _limits(self) -> Limits:
        return Limits("host", self._uses_openmp)

    def show(self, function: Function, inputs: Sequence[np.ndarray], constants: Sequence[int]) -> None:
        """Profile a function that was compiled with our recorder. The trace gets all the profiles so far."""
        assert isinstance(function.runner, NativeFunction)
        call = function.interface.prepare(inputs, constants)
        call.in_place = True
        bound = function.runner.bind(call, aligned)
        self._profiles.append(self.recorder.record(function.name, function.runner, bound.repeatable()))
        print(tables(self._profiles[-1], self._limits))
        write_outputs({self._trace: chrome_trace(self._profiles)} if self._trace else {})
