"""Judges many cases in worker processes, which may crash or hang, and shrinks those that fail."""

import ctypes
import gc
import multiprocessing
import os
import pkgutil
import signal
import time
from collections import Counter
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from importlib import import_module
from multiprocessing.connection import Connection, wait

import iree_lite
from fuzzer.cases import TOOLBOX, Case
from fuzzer.checks import Check, Verdict, judge
from iree_lite import dialects
from iree_lite.passes.syntax import parse_steps
from iree_lite.pipeline import find_pass

COMPILE_SECONDS = 20
_IDLE_SECONDS = 600
"""By the clock, and so long that only a deadlock reaches it. The other limits are in CPU time."""
_CASES_PER_WORKER = 300
"""Then it is replaced, which frees whatever LLVM keeps."""
_FORK = multiprocessing.get_context("fork")


def warm_up() -> None:
    """Do once what each worker would otherwise do again."""
    # Three threads split work unevenly. They sleep while they wait, as spinning would count as running.
    os.environ.update(OMP_NUM_THREADS="3", OMP_WAIT_POLICY="passive")
    for module in pkgutil.walk_packages(dialects.__path__, f"{dialects.__name__}."):
        import_module(module.name)
    parse_steps(",".join(TOOLBOX), find_pass)
    iree_lite.compile("func.func @f(%x: tensor<1xf32>) { return }").only.check()
    gc.freeze()


def _cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


class _Worker:
    """A process that judges one case after another."""

    def __init__(self, check: Check, limit: float) -> None:
        self.check, self.limit = check, limit
        self.judged = 0
        self._phase = _FORK.RawArray(ctypes.c_char, 32)  # Shared, so that it outlasts a crash.
        self.connection, theirs = _FORK.Pipe()
        self._process = _FORK.Process(target=self._serve, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()

    def _enter(self, phase: str) -> None:
        now = _cpu_seconds()
        self._seconds[self._phase.value.decode()] += now - self._since
        self._since, self._phase.value = now, phase.encode()
        signal.setitimer(signal.ITIMER_PROF, self.limit)  # Its signal ends the process, even inside LLVM.

    def _serve(self, connection: Connection) -> None:
        self.connection.close()
        gc.disable()
        self._since = _cpu_seconds()
        while True:
            case, self._seconds = connection.recv(), Counter[str]()
            signal.alarm(_IDLE_SECONDS)
            verdict = judge(case, self.check, self._enter)
            self._enter("freeing")
            gc.collect(0)
            self._enter("writing")
            signal.alarm(0)
            connection.send((verdict, self._seconds))

    def answer(self) -> tuple[Verdict, Counter[str]]:
        """The verdict on the case that was sent last, and the CPU time of each phase."""
        self.judged += 1
        try:
            return self.connection.recv()
        except EOFError:
            self._process.join()
        phase, status = self._phase.value.decode(), self._process.exitcode or 0
        if status == -signal.SIGPROF:
            return Verdict("slow", f"{phase} took over {self.limit} s"), Counter({phase: self.limit})
        cause = signal.Signals(-status).name if status < 0 else f"status {status}"
        return Verdict("crashed", f"it died of {cause} while {phase}"), Counter()

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()


@dataclass
class Campaign:
    check: Check
    jobs: int = 1
    limit: float = COMPILE_SECONDS
    """The CPU time that compiling one program may take, as may each other phase."""
    seconds: Counter[str] = field(default_factory=Counter)
    """The CPU time that each phase has taken so far."""

    def judge(self, cases: Iterable[Case]) -> Generator[tuple[Case, Verdict], None, None]:
        """Each case with its verdict, in the order given."""
        waiting = enumerate(cases)
        idle: list[_Worker] = []
        busy: dict[object, tuple[_Worker, int, Case]] = {}
        finished: dict[int, tuple[Case, Verdict]] = {}
        given = 0
        try:
            while True:
                while len(busy) < self.jobs and (job := next(waiting, None)):
                    worker = idle.pop() if idle else _Worker(self.check, self.limit)
                    worker.connection.send(job[1])
                    busy[worker.connection] = (worker, *job)
                if not busy:
                    return

                for connection in wait([worker.connection for worker, _, _ in busy.values()]):
                    worker, number, case = busy.pop(connection)
                    verdict, seconds = worker.answer()
                    self.seconds.update(seconds)
                    finished[number] = case, verdict
                    # Wrong code may have damaged the worker's heap.
                    if verdict.kind in ("wrong", "crashed", "slow") or worker.judged == _CASES_PER_WORKER:
                        worker.stop()
                    else:
                        idle.append(worker)

                while given in finished:
                    yield finished.pop(given)
                    given += 1
        finally:
            for worker in (*idle, *(worker for worker, _, _ in busy.values())):
                worker.stop()

    def shrink(self, case: Case, verdict: Verdict) -> tuple[Case, Verdict]:
        """Simplify a case for as long as it fails in the same way."""
        with closing(self.judge(case.simpler())) as verdicts:
            found = next((pair for pair in verdicts if pair[1].signature == verdict.signature), None)
        return self.shrink(*found) if found else (case, verdict)
