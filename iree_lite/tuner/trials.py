"""Compiles one workload with some schedules, checks the code against the interpreter, and readies it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.analysis.schedule import Schedule
from iree_lite.compiler.module import Compilation
from iree_lite.extensions import loop_nest_ops
from iree_lite.passes.schedule.apply import schedule_in, set_schedules
from iree_lite.passes.schedule.configure import Configure
from iree_lite.passes.syntax import Step
from iree_lite.pipeline import BACKEND, Driver
from iree_lite.runtime import native
from iree_lite.runtime.guards import guarded
from iree_lite.runtime.interface import Interface, aligned_bytes, entry_points, name_of
from iree_lite.support.diagnostics import CompileError, listening
from iree_lite.support.pool import Pool
from iree_lite.target.cpus import LINE_BYTES, MIB
from iree_lite.tuner.timing import Contestant
from iree_lite.tuner.workloads import Workload

Choices = Mapping[int, Schedule]
"""Schedules for some ops of a function, by their numbers."""

_MOST_COLD_BYTES = 32 * MIB
"""Reading more than this would only take longer: it empties a core's share of any last cache."""


@cache
def _filler() -> np.ndarray:
    return np.ones(_MOST_COLD_BYTES, np.uint8)


@dataclass(frozen=True)
class Plan:
    """What the scheduler makes of some choices."""

    ops: Sequence[Operation]
    schedules: tuple[Schedule, ...]
    """One for each op. Equal ones give equal code."""


class Trials:
    def __init__(self, workload: Workload) -> None:
        self.workload, self._module = workload, workload.program()
        entries = entry_points(self._module)
        entry = next((op for op in entries if name_of(op) == name_of(workload.source)), entries[0])
        self._reference = workload.reference(Interface(self._module, entry))
        self._call = self._reference.interface.prepare(self._reference.inputs, self._reference.constants)
        self._buffers: dict[int, np.ndarray] = {}

    def _scheduled(self, choices: Choices) -> ModuleOp:
        module = self._module.clone()
        set_schedules(self.workload.function_in(module), choices)
        return module

    def plan(self, choices: Choices) -> Plan:
        module = self._scheduled(choices)
        ops = list(loop_nest_ops(self.workload.function_in(module)))
        with listening(lambda _: None):
            Driver().run([Configure()], module, self.workload.settings.options)
        return Plan(ops, tuple(map(schedule_in, ops)))

    def build(self, choices: Choices) -> native.Code:
        """A network's dispatch goes through `compile_dispatch`, as it does in the network."""
        module, settings, driver = self._scheduled(choices), self.workload.settings, Driver()

        def run(steps: Sequence[Step]) -> None:
            for step in steps:
                driver.run([step], module, settings.options_for(step))

        with listening(lambda _: None):
            compiled = Compilation(module, settings, driver, run, Pool()).lower()
            with driver.stage(BACKEND):
                return native.build(module, settings.codegen_options, compiled)

    def checked(self, code: native.Code) -> Contestant:
        """Raises a CompileError if a result is wrong, or if the code strays outside a buffer."""
        interface = self._reference.interface
        function = code.load()[interface.name]
        if problem := self._reference.mismatch(guarded(function, once=True)):
            raise CompileError(self.workload.source, f"it differs from the interpreter: {problem}")
        numbers = count()
        bound = function.bind(self._call, lambda raw, _: self._shared(next(numbers), raw))
        prepare = self._cool_weights if self.workload.cold_bytes else None
        clock = time.perf_counter if self.workload.settings.options.threads else time.thread_time
        return Contestant(bound.repeatable(), prepare, clock)

    def _shared(self, number: int, raw: np.ndarray) -> np.ndarray:
        """All versions work on the same buffers, since where one lies can change the time by 10%."""
        if number not in self._buffers:
            self._buffers[number] = aligned_bytes(raw.size)
            self._buffers[number][:] = raw
        return self._buffers[number]

    def _cool_weights(self) -> None:
        """In a network, the other layers' weights have pushed these out, and the inputs were just written."""
        for buffer in (_filler()[: self.workload.cold_bytes], *self._buffers.values()):
            buffer[::LINE_BYTES].max(initial=0)
