"""Times each dispatch of a network as it runs among the others: the caller reports in around every call."""

import ctypes
import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from statistics import median

from xdsl.dialects.builtin import AnyFloat, ModuleOp, i32

from iree_lite.analysis.network import calls_by_callee
from iree_lite.dialects.upstream import func, linalg
from iree_lite.passes.base import Pass
from iree_lite.passes.graph.form_dispatches import FormDispatches
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find

_MARK = "iree_lite_profile_mark"
_SECONDS, _MIN_RUNS, _MAX_RUNS = 1.0, 5, 1000


def operations(function: func.FuncOp) -> int:
    """The float operations of the linalg ops as they are written. A math function counts as one."""

    def per_trip(op: linalg.StructuredOp) -> int:
        inner = (each for each in op.body.block.ops if each.dialect_name() in ("arith", "math"))
        return sum(bool(each.operands) and isinstance(each.operands[0].type, AnyFloat) for each in inner)

    return sum(prod(op.loop_sizes) * per_trip(op) for op in find(function, linalg.StructuredOp))


@dataclass(frozen=True)
class Span:
    """One call of a dispatch. Times are in seconds from the start of the run."""

    name: str
    operations: int
    start: float
    seconds: float


@dataclass(frozen=True)
class Run:
    name: str
    seconds: float
    spans: Sequence[Span]


class Recorder:
    def __init__(self) -> None:
        self._dispatches: list[tuple[func.FuncOp, int]] = []
        self._marks: list[tuple[int, float]] = []
        self._callback = ctypes.CFUNCTYPE(None, ctypes.c_int32)(
            lambda number: self._marks.append((number, time.perf_counter()))
        )
        self.imports = {_MARK: ctypes.cast(self._callback, ctypes.c_void_p).value or 0}

    def instrument(self, step: Pass, module: ModuleOp) -> None:
        """For `Driver.after_pass`."""
        if not isinstance(step, FormDispatches):
            return
        for function, calls in calls_by_callee(module).items():
            if function.parent_op() is module:
                for op in (op for call in calls for op in (call, call.next_op or call)):
                    b = Builder(op)
                    b.insert(func.CallOp(_MARK, [b.constant(len(self._dispatches), i32)], []))
                self._dispatches.append((function, operations(function)))
        if self._dispatches:
            module.body.block.add_op(func.FuncOp.external(_MARK, [i32], []))

    def _run(self, name: str, invoke: Callable[[], object]) -> Run:
        self._marks.clear()
        origin = time.perf_counter()
        invoke()
        seconds, spans = time.perf_counter() - origin, []
        for (number, start), (_, stop) in zip(self._marks[::2], self._marks[1::2]):
            function, count = self._dispatches[number]
            spans.append(Span(function.sym_name.data, count, start - origin, stop - start))
        return Run(name, seconds, spans)

    def record(self, name: str, invoke: Callable[[], object]) -> list[Run]:
        """Several runs, after one to warm up."""
        invoke()
        runs, deadline = list[Run](), time.perf_counter() + _SECONDS
        while len(runs) < _MIN_RUNS or (len(runs) < _MAX_RUNS and time.perf_counter() < deadline):
            runs.append(self._run(name, invoke))
        return runs


def table(runs: Sequence[Run]) -> str:
    """A row for each dispatch, the slowest first. Each call counts with its best time of all the runs."""
    best = [min(same, key=lambda span: span.seconds) for same in zip(*(run.spans for run in runs))]
    rest = min(run.seconds - sum(span.seconds for span in run.spans) for run in runs)
    total, calls = rest + sum(span.seconds for span in best), dict[str, list[Span]]()
    for span in best:
        calls.setdefault(span.name, []).append(span)

    def row(name: str, spans: Sequence[Span], more: float = 0) -> tuple[float, str]:
        seconds, count = more + sum(span.seconds for span in spans), sum(span.operations for span in spans)
        rate = f"{count / seconds / 1e9:.1f}" if count else "-"
        return (
            seconds,
            f"{seconds * 1e3:9.3f} {seconds / total:6.1%} {rate:>8} {len(spans) or '-':>6}  {name}",
        )

    rows = sorted((row(name, spans) for name, spans in calls.items()), reverse=True)
    rows += row("(outside dispatches)", [], rest), row("total", best, rest)
    heading = f"{'ms':>9} {'share':>6} {'GFLOP/s':>8} {'calls':>6}  dispatch"
    summary = f"{len(runs)} runs, median {median(run.seconds for run in runs) * 1e3:.3f} ms"
    return "\n".join([heading, *(line for _, line in rows), summary])


def chrome_trace(runs: Sequence[Run]) -> bytes:
    """The runs one after another, in the JSON that Perfetto and chrome://tracing open."""
    events, origin = [], 0.0
    for run in runs:
        for span in [Span(run.name, sum(span.operations for span in run.spans), 0, run.seconds), *run.spans]:
            times = {"ts": round((origin + span.start) * 1e6, 3), "dur": round(span.seconds * 1e6, 3)}
            details = {"GFLOP/s": round(span.operations / max(span.seconds, 1e-9) / 1e9, 1)}
            events.append({"name": span.name, "ph": "X", "pid": 1, "tid": 1, **times, "args": details})
        origin += run.seconds + 1e-6
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode()
