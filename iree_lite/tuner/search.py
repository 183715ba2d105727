"""The search for one workload: change one op's schedule in one way, and go on from there if it is faster."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp

from iree_lite.analysis.access import is_view
from iree_lite.analysis.schedule import KEY, Schedule, set_schedule
from iree_lite.analysis.values import Facts
from iree_lite.extensions import tiler_for
from iree_lite.pipeline import InternalError
from iree_lite.runtime import native
from iree_lite.support.diagnostics import CompileError, warning
from iree_lite.tuner import timing
from iree_lite.tuner.moves import moves
from iree_lite.tuner.trials import Choices, Plan, Trials
from iree_lite.tuner.workloads import work_of

_TURNS = {"registers": 3, "tiles": 2, "fusion": 1 / 4}
"""How many turns a kind of change gets for each turn of the others."""


@dataclass(frozen=True)
class Version:
    choices: Choices
    plan: Plan
    code: bytes
    contestant: timing.Contestant


class Search:
    def __init__(self, trials: Trials, earlier: Choices) -> None:
        """`earlier` is what the file has for the workload. It stays until something is found to be faster."""
        self.trials = trials
        self.default = self._version({}, trials.build({}))
        self.best = self._version(earlier, trials.build(earlier)) if earlier else self.default
        self.default_seconds, self.seconds = timing.best_seconds(
            [self.default.contestant, self.best.contestant]
        )
        self.seconds = self.seconds if earlier else self.default_seconds
        self.tried = 0
        self._seen_plans = {self.default.plan.schedules, self.best.plan.schedules}
        self._seen_code = {self.default.code, self.best.code}
        self._turns = Counter[tuple[int, str]]()
        self._candidates = self._around_best()
        if earlier:
            self._challenge(self.default)

    def _version(self, choices: Choices, code: native.Code) -> Version:
        return Version(choices, self.trials.plan(choices), code.object_code, self.trials.checked(code))

    def _around_best(self) -> Iterator[Choices]:
        """The candidates that differ from the best in one op. Each op gets turns by its share of the work."""
        best, options = self.best, self.trials.workload.settings.options
        queues: dict[tuple[int, str], list[Schedule]] = {}
        for number, (op, schedule) in enumerate(zip(best.plan.ops, best.plan.schedules)):
            if not is_view(op) and (tiler := tiler_for(op, Facts())):
                kinds = {"afresh": [Schedule()], **moves(tiler, schedule, options)}
                queues |= {(number, kind): queue for kind, queue in kinds.items() if queue}
        work = [work_of(op) + 1 for op in best.plan.ops]

        def waiting(turn: tuple[int, str]) -> float:
            number, kind = turn
            return work[number] * _TURNS.get(kind, 1) / (self._turns[turn] + 1)

        while queues:
            turn = number, _ = max(queues, key=waiting)
            candidate = {**best.choices, number: queues[turn].pop(0)}
            if not queues[turn]:
                del queues[turn]
            try:
                schedules = self.trials.plan(candidate).schedules
            except (CompileError, InternalError):
                continue
            if schedules not in self._seen_plans:
                self._seen_plans.add(schedules)
                self._turns[turn] += 1
                yield {number: _plain(schedules[number]) for number in candidate}

    def next_candidate(self) -> Choices | None:
        """None once no small change to the best is left to try."""
        return next(self._candidates, None)

    def judge(self, choices: Choices, code: native.Code) -> bool:
        """Check and time a candidate. Returns whether it is the new best."""
        if code.object_code in self._seen_code:
            return False
        self._seen_code.add(code.object_code)
        self.tried += 1
        try:
            version = self._version(choices, code)
        except CompileError as error:
            problem = error.diagnostic.message
            warning(
                self.trials.workload.source, f"a candidate is dropped, as {problem}: {described(choices)}"
            )
            return False
        return self._challenge(version)

    def _challenge(self, version: Version) -> bool:
        if (gain := timing.gain(self.best.contestant, version.contestant)) is None:
            return False
        self.best, self.seconds = version, self.seconds / gain
        self._candidates = self._around_best()
        return True

    def confirm(self) -> None:
        """Time the best beside the default once more. A winner among many has often been lucky."""
        if self.best is not self.default:
            contestants = [self.default.contestant, self.best.contestant]
            self.default_seconds, self.seconds = timing.best_seconds(contestants, carefully=True)
            if self.seconds >= self.default_seconds:
                self.best = self.default
        if self.best is self.default:
            self.seconds = self.default_seconds


def _plain(schedule: Schedule) -> Schedule:
    """A complete schedule need not spell out what is off, except for what is decided before it is read."""
    return replace(schedule, off=schedule.off & {"chunks", "fuse"}) if schedule.complete else schedule


def described(choices: Choices) -> str:
    return "; ".join(f"op {number} = {spelled(schedule)}" for number, schedule in sorted(choices.items()))


def spelled(schedule: Schedule) -> str:
    """As a lowering_config, without the types of its numbers."""
    holder = ModuleOp([])
    set_schedule(holder, schedule)
    return str(holder.attributes.get(KEY, "{}")).replace(" : i64", "")
