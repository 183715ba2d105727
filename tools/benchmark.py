#!/usr/bin/env python3
"""Check each kernel, then time it beside real IREE, and print a markdown table. Needs `tools/setup test`.

Each of WHAT is a file of MLIR, or a suite: kernels (the default), shapes, dynamic, threads, configs, sweep,
cliffs or narrow. With --baseline, the peer is another version of iree-lite.
"""

import os

# The libraries read these as they load.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="2")
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from math import inf
from pathlib import Path
from statistics import geometric_mean

import click
from bench import contestants, report
from bench.programs import Program
from bench.suites import MEAN_TARGETS, SUITES, Case

from iree_lite.runtime import limits

_HOPELESS = 1.5
"""A contestant that is this much slower than the best of its kind gets no more rounds."""


def measure(case: Case, twin: Case | None, cpu: str, rounds: int, baseline: Path | None) -> report.Row:
    """The contestants take turns, so that a slow spell of the machine hits them all."""
    inputs = contestants.inputs_for(case.program)
    ours, traffic = contestants.ours(case, cpu, inputs, check=case.is_checked)
    with_libraries = case.threads == 1 and baseline is None
    timers = {"ours": ours, **dict(contestants.libraries(case.program, inputs) if with_libraries else ())}
    if case.program.flops:
        timers["limit"] = limits.fma_peak(cpu, case.program.flops // case.threads, case.program.dot)
    else:
        timers["limit"] = limits.memcpy(traffic)
    with tempfile.TemporaryDirectory() as folder:
        if baseline is not None:
            case = replace(case, target=1 / 1.03)
            compilers = contestants.TOOLS / "iree-lite-compile", baseline
            timers["ours"], older = contestants.built_by(compilers, case, cpu, inputs, Path(folder))
            peers = {"baseline": older}
        elif twin is not None:
            own = contestants.inputs_for(twin.program) if twin.program.inputs else inputs
            peers = {twin.name: contestants.ours(twin, cpu, own, check=False)[0]}
        else:
            found = contestants.iree(case, cpu, inputs, Path(folder)) if case.target else ()
            peers = {f"IREE, {setting}": timer for setting, timer in found}
            if case.is_against_numpy:
                peers["NumPy"] = timers.pop("NumPy")
        seconds = dict.fromkeys(timers | peers, inf)
        for _ in range(rounds):
            for name, timer in (timers | peers).items():
                seconds[name] = min(seconds[name], timer())
            best = min((seconds[name] for name in peers), default=inf)
            peers = {name: timer for name, timer in peers.items() if seconds[name] < _HOPELESS * best}
    return report.Row(case, seconds, min(peers, key=seconds.__getitem__, default=None))


@click.command(help=__doc__)
@click.argument("what", nargs=-1)
@click.option("--only", default="", metavar="REGEX", help="Run the cases whose names match.")
@click.option("--cpu", default="host", show_default=True, help="What both compilers compile for.")
@click.option("--rounds", default=5, show_default=True, help="How often each contestant is timed.")
@click.option("--chart", type=click.Path(path_type=Path), help="Also draw the speed-ups into this SVG file.")
@click.option("--baseline", type=click.Path(path_type=Path), help="Another version's iree-lite-compile.")
def main(
    what: Sequence[str], only: str, cpu: str, rounds: int, chart: Path | None, baseline: Path | None
) -> None:
    cases: list[Case] = []
    for name in what or ["kernels"]:
        if name not in SUITES and not Path(name).is_file():
            raise click.BadParameter(f"{name} is neither a suite nor a file", param_hint="WHAT")
        cases += SUITES[name]() if name in SUITES else [Case(name, Program(Path(name).read_text()), 1)]
    by_name, rows = {case.name: case for case in cases}, []
    click.echo(report.HEADER)
    for case in (case for case in cases if re.search(only, case.name)):
        rows.append(measure(case, by_name.get(case.twin), cpu, rounds, baseline))
        click.echo(rows[-1])
    click.echo(f"\n{sum(row.is_short for row in rows)} of {len(rows)} miss their targets.")
    if speedups := [row.speedup for row in rows if row.peer]:
        target = MEAN_TARGETS.get(what[0]) if len(what) == 1 and not only and not baseline else None
        goal = f", of a target of {target}x" if target else ""
        click.echo(f"The geometric mean of the speed-ups is {geometric_mean(speedups):.2f}x{goal}.")
    if chart:
        chart.write_text(report.chart(rows))


if __name__ == "__main__":
    main()
