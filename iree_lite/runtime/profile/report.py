"""A profile as tables, and as a trace."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from math import isnan
from statistics import median

from iree_lite.runtime.limits import Limits
from iree_lite.runtime.profile.nests import Nest, Part
from iree_lite.runtime.profile.recorder import Profile, Run, Span
from iree_lite.runtime.profile.work import total
from iree_lite.support.diagnostics import printable

_LEAST_SHARE = 0.005
"""A part with less of the whole time gets no row. It has only a few samples."""


@cache
def _operations(counted: Nest | Part, nest: Nest, sizes: tuple[int, ...]) -> float:
    return total(counted.operations, dict(zip(nest.sizes, sizes)))


@cache
def _bytes(nest: Nest, sizes: tuple[int, ...]) -> float:
    return sum(each.total(dict(zip(nest.sizes, sizes))) for each in nest.traffic)


@dataclass(frozen=True)
class _Sum:
    """Some spans together."""

    spans: Sequence[Span]

    @property
    def seconds(self) -> float:
        return sum(span.seconds for span in self.spans)

    def operations(self, part: Part | None = None) -> float:
        return sum(_operations(part or span.nest, span.nest, span.sizes) for span in self.spans)

    @property
    def bytes(self) -> float:
        return sum(_bytes(span.nest, span.sizes) for span in self.spans)


def _rate(amount: float, seconds: float) -> str:
    return f"{amount / seconds / 1e9:.1f}" if amount and not isnan(amount) else "-"


def _slowest_first(spans: Sequence[Span], field: str) -> list[_Sum]:
    """A sum for each nest, or for each dispatch."""
    groups: dict[object, list[Span]] = {}
    for span in spans:
        groups.setdefault(span.nest if field == "nest" else span.nest.dispatch, []).append(span)
    return sorted((_Sum(group) for key, group in groups.items() if key), key=lambda each: -each.seconds)


def _dispatch_table(spans: Sequence[Span], whole: float) -> Iterator[str]:
    def row(name: str, seconds: float, counted: _Sum) -> str:
        calls = len({span.call for span in counted.spans if span.nest.dispatch}) or "-"
        rate = _rate(counted.operations(), seconds)
        return f"{seconds * 1e3:9.3f} {seconds / whole:6.1%} {rate:>8} {calls:>6}  {printable(name)}"

    dispatches = _slowest_first(spans, "dispatch")
    yield f"{'ms':>9} {'share':>6} {'GFLOP/s':>8} {'calls':>6}  dispatch"
    for each in dispatches:
        yield row(each.spans[0].nest.dispatch or "", each.seconds, each)
    yield row("(outside dispatches)", max(whole - sum(each.seconds for each in dispatches), 0), _Sum([]))
    yield row("total", whole, _Sum(spans))


def _label(counted: Nest | Part) -> str:
    at = counted.position
    return printable(
        f"{os.path.basename(at.file)}:{at.line}:{at.column} {counted.name}" if at else counted.name
    )


def _of_limit(nest: Nest, operations: float, size: float, seconds: float, limits: Limits) -> str:
    """How near some work comes to the limit that binds it: the one that allows the least speed."""
    arithmetic = limits.arithmetic_seconds(operations * (1 + nest.is_double), nest.has_forall, nest.dot)
    shortest = {"dot" if nest.dot else "FMA": arithmetic}
    shortest["memcpy"] = limits.memcpy_seconds(size) if size > 0 else 0
    name = max(shortest, key=lambda key: shortest[key] if shortest[key] > 0 else 0)
    return f"{shortest[name] / seconds:.0%} {name:<6}" if shortest[name] > 0 else f"- {'':<6}"


def _nest_table(profile: Profile, spans: Sequence[Span], whole: float, limits: Limits) -> Iterator[str]:
    def row(seconds: float, operations: float, size: float, limit: str, calls: object, label: str) -> str:
        rates = f"{_rate(operations, seconds):>8} {_rate(size, seconds):>7}"
        return f"{seconds * 1e6:9.1f} {seconds / whole:6.1%} {rates} {limit:>12} {calls:>6}  {label}"

    yield f"{'us':>9} {'share':>6} {'GFLOP/s':>8} {'GB/s':>7} {'of limit':>11}  {'calls':>6}  loop nest"
    for each in _slowest_first(spans, "nest"):
        nest, calls, operations = each.spans[0].nest, len(each.spans), each.operations()
        limit = _of_limit(nest, operations / calls, each.bytes / calls, each.seconds / calls, limits)
        place = f" in @{printable(nest.dispatch)}" if nest.dispatch else ""
        yield row(each.seconds, operations, each.bytes, limit, calls, _label(nest) + place)

        samples = sum(profile.samples.get(counted.number, 0) for counted in (nest, *nest.parts))
        times = {
            part: each.seconds * profile.samples.get(part.number, 0) / (samples or 1) for part in nest.parts
        }
        shown = [part for part in nest.parts if times[part] >= _LEAST_SHARE * whole]
        for part in shown if len(shown) > 1 else ():
            operations = each.operations(part)
            limit = _of_limit(nest, operations, 0, times[part], limits)
            yield row(times[part], operations, 0, limit, "", f"  {_label(part)}")
    rest = max(whole - _Sum(spans).seconds, 0)
    yield row(rest, 0, 0, f"- {'':<6}", "-", "(outside loop nests)")


def tables(profile: Profile, limits: Limits) -> str:
    """A row for each dispatch and for each nest. Each span counts with its best time of all the runs."""
    path = [span.nest for span in profile.runs[0].spans]
    runs = [run for run in profile.runs if [span.nest for span in run.spans] == path]  # Data may steer a run.
    best = [min(same, key=lambda span: span.seconds) for same in zip(*(run.spans for run in runs))]
    whole = _Sum(best).seconds + min(run.seconds - _Sum(run.spans).seconds for run in runs) or 1e-9

    lines = [*_dispatch_table(best, whole)] if any(nest.dispatch for nest in path) else []
    lines += _nest_table(profile, best, whole, limits)
    typical = median(run.seconds for run in profile.runs)
    lines.append(f"{len(profile.runs)} runs, median {typical * 1e3:.3f} ms; {limits}")
    return "\n".join(lines)


def _events(name: str, run: Run) -> Iterator[tuple[str, float, float, float]]:
    """The name, start, length and operations of the run, of each call of a dispatch, and of each nest."""
    yield name, 0, run.seconds, _Sum(run.spans).operations()
    for (dispatch, _), group in groupby(run.spans, lambda span: (span.nest.dispatch, span.call)):
        spans = list(group)
        if dispatch:
            length = spans[-1].start + spans[-1].seconds - spans[0].start
            yield dispatch, spans[0].start, length, _Sum(spans).operations()
    for span in run.spans:
        yield _label(span.nest), span.start, span.seconds, _Sum([span]).operations()


def chrome_trace(profiles: Sequence[Profile]) -> bytes:
    """The runs one after another, in the JSON that Perfetto and chrome://tracing open."""
    events, origin = [], 0.0
    for profile in profiles:
        for run in profile.runs:
            for name, start, seconds, operations in _events(profile.name, run):
                times = {"ts": round((origin + start) * 1e6, 3), "dur": round(seconds * 1e6, 3)}
                details = (
                    {} if isnan(operations) else {"GFLOP/s": round(operations / max(seconds, 1e-9) / 1e9, 1)}
                )
                events.append({"name": name, "ph": "X", "pid": 1, "tid": 1, **times, "args": details})
            origin += run.seconds + 1e-6
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode()
