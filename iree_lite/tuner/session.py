"""Shares a budget of seconds between a program's workloads, and keeps the file of schedules up to date."""

import gc
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.analysis.values import Facts
from iree_lite.compiler.added_passes import AddedPasses
from iree_lite.compiler.settings import UNSCHEDULED_STAGES, Settings
from iree_lite.extensions import tiler_for
from iree_lite.passes.schedule.apply import entry_schedules
from iree_lite.passes.schedule.schedule_file import ScheduleFile, Subject
from iree_lite.pipeline import Driver, InternalError
from iree_lite.support.diagnostics import CompileError, printable, warning
from iree_lite.support.pool import Pool, Task
from iree_lite.tuner.search import Search, spelled
from iree_lite.tuner.trials import Choices, Trials
from iree_lite.tuner.workloads import Workload

_FIRST_TIMES_SHARE = 0.5
"""At most this much of the budget goes to timing workloads as they are, the largest first."""
_CONFIRMATION_SECONDS = 0.5
"""What is kept back for the last measurement of each workload that has gained."""


def through_graph(module: ModuleOp, settings: Settings, driver: Driver) -> Settings:
    """Take a module to where schedules are applied. Returns the settings for the rest of its way."""
    if settings.done not in (None, *UNSCHEDULED_STAGES):
        raise CompileError(module, f"this is past the stage '{settings.done}'; tune the program's source")
    driver.run(settings.steps("graph"), module, settings.options)
    _, later = settings.added.split_after("graph")
    added = AddedPasses(settings.added.plugins).extended(later)
    return replace(settings, done="graph", added=added, schedules=None, reconfigure=False)


def distinct(workloads: Iterable[Workload]) -> list[Workload]:
    """One workload for each subject, with the calls of all that share it. The most work comes first."""
    found: dict[Subject, Workload] = {}
    for workload in workloads:
        if first := found.get(workload.subject):
            first.calls += workload.calls
        else:
            found[workload.subject] = replace(workload)
    return sorted(found.values(), key=lambda workload: -workload.work * workload.calls)


@dataclass
class Progress:
    """How one workload stands."""

    workload: Workload
    search: Search
    spent: float = 0
    """The seconds that its candidates have taken."""
    is_finished: bool = False

    @property
    def seconds(self) -> float:
        return self.search.seconds * self.workload.calls

    @property
    def default_seconds(self) -> float:
        return self.search.default_seconds * self.workload.calls

    @property
    def has_gained(self) -> bool:
        return self.search.best is not self.search.default


def _loops(op: Operation) -> str:
    tiler = tiler_for(op, Facts())
    sizes = ["?" if size.terms else str(size.offset) for size in tiler.sizes] if tiler else []
    return f"{op.name}, loops {'x'.join(sizes)}" if sizes else op.name


def _entry(progress: Progress) -> list[str]:
    """The lines of an entry. A schedule that the compiler chooses anyway is a comment, there to be edited."""
    search, best = progress.search, progress.search.best
    times = f"{search.default_seconds * 1e6:.1f} us"
    times += f" -> {search.seconds * 1e6:.1f} us" if progress.has_gained else ", and nothing was faster"
    lines = [f"// {printable(progress.workload.name)}: {times}"]
    for number, (op, schedule) in enumerate(zip(best.plan.ops, best.plan.schedules)):
        if number in best.choices:
            lines += [f"// {_loops(op)}", f"op {number} = {spelled(best.choices[number])}"]
        elif schedule.complete:
            lines += [f"// {_loops(op)}", f"// op {number} = {spelled(schedule)}"]
    return lines


class Session:
    def __init__(
        self, file: ScheduleFile, save: Callable[[ScheduleFile], None], deadline: float, jobs: int = 1
    ) -> None:
        """`save` is given the file after each change. The deadline is by `time.monotonic`."""
        self.file, self._save, self._deadline, self._jobs = file, save, deadline, jobs
        self.progress: list[Progress] = []
        self.current = ""
        """The name of the workload that is being worked on."""

    def _record(self, progress: Progress) -> None:
        self.file = self.file.with_entry(progress.workload.subject, _entry(progress))
        self._save(self.file)

    def _start(self, workload: Workload, earlier: Choices) -> None:
        self.current = workload.name
        progress = Progress(workload, Search(Trials(workload), earlier))
        self.progress.append(progress)
        self._record(progress)

    def _earlier(self, workload: Workload, files: Sequence[ScheduleFile]) -> Choices:
        entry = next(filter(None, (file.find(workload.subject) for file in files)), None)
        return entry_schedules(entry, workload.source, workload.settings.options) if entry else {}

    def _step(self, progress: Progress) -> None:
        """Try as many candidates as can be compiled at a time. None is timed while another compiles."""
        search, self.current = progress.search, progress.workload.name
        candidates = [each for _ in range(self._jobs) if (each := search.next_candidate()) is not None]
        progress.is_finished = not candidates

        def build(choices: Choices) -> bytes | None:
            with suppress(CompileError, InternalError):
                return pickle.dumps(search.trials.build(choices))

        tasks = [Task(bytes, partial(build, choices)) for choices in candidates]
        for number, code in sorted(Pool(self._jobs).results(tasks)):
            if search.judge(candidates[number], pickle.loads(code)):
                self._record(progress)

    def _turns(self) -> Iterator[Progress]:
        """Each workload gets a share of the budget like its share of the program's time."""
        while unfinished := [each for each in self.progress if not each.is_finished]:
            reserve = _CONFIRMATION_SECONDS * sum(each.has_gained for each in self.progress)
            if time.monotonic() + reserve >= self._deadline:
                return
            yield max(unfinished, key=lambda each: each.seconds / (each.spent + 1))

    def run(self, workloads: Sequence[Workload], seeds: ScheduleFile | None = None) -> None:
        """The search starts from the entries of `seeds`, or else from those that the file has."""
        files = [seeds, self.file] if seeds else [self.file]
        starts = [self._earlier(workload, files) for workload in workloads]
        self._save(self.file.with_version())
        now = time.monotonic()
        halfway = now + (self._deadline - now) * _FIRST_TIMES_SHARE
        for workload, earlier in zip(workloads, starts):
            if self.progress and time.monotonic() >= halfway:
                self._search_until_finished()
                if time.monotonic() >= self._deadline or not all(each.is_finished for each in self.progress):
                    break
            try:
                self._start(workload, earlier)
            except CompileError as error:
                if len(workloads) == 1:
                    raise
                warning(workload.source, f"{workload.name} is not tuned: {error.diagnostic.message}")
            gc.collect(0)
        self._search_until_finished()
        for progress in self.progress:
            progress.search.confirm()
            self._record(progress)

    def _search_until_finished(self) -> None:
        for progress in self._turns():
            start = time.monotonic()
            self._step(progress)
            gc.collect(0)  # The commands switch collection off, and each candidate leaves its IR behind.
            progress.spent += time.monotonic() - start
