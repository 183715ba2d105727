#!/usr/bin/env python3
"""Tune the benchmark's cases, and print what that gains over the cost model as a markdown table.

Each of SUITES is a suite of benchmark.py; the default is kernels and shapes. A gain is a fault of the cost
model, so the schedules that won are listed after the table, each below the one that it replaced.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="2")  # The libraries read these as they load.

import re
import time
from collections.abc import Iterator, Sequence
from statistics import geometric_mean

import click
from bench.suites import SUITES, Case

from iree_lite.compiler.settings import Settings
from iree_lite.passes.schedule.schedule_file import ScheduleFile
from iree_lite.pipeline import Driver
from iree_lite.runtime.interface import entry_points
from iree_lite.target.machines import Options, target_for
from iree_lite.tuner.search import Search, spelled
from iree_lite.tuner.session import Progress, Session, distinct, through_graph
from iree_lite.tuner.workloads import Inputs, workloads_of

TARGET = 1.05
"""The geometric mean of the gains should stay below this."""
HEADER = "| Case | Cost model, µs | Tuned, µs | Gain | Schedules tried |\n|---|--:|--:|--:|--:|"


def tuned(case: Case, budget: float) -> list[Progress]:
    """What `iree-lite-run --tune` does, without the file."""
    deadline = time.monotonic() + budget
    options = Options(target_for("host"), threads="openmp" if case.threads > 1 else None)
    driver = Driver()
    module = driver.read(case.program.text, case.name)
    settings = through_graph(module, Settings(options, case.winograd), driver)
    [entry] = entry_points(module)
    session = Session(ScheduleFile.parse(case.name, ""), lambda _: None, deadline)
    session.run(distinct(workloads_of(module, entry, settings, Inputs())))
    return session.progress


def changes(search: Search) -> Iterator[str]:
    for number, schedule in sorted(search.best.choices.items()):
        yield f"  op {number} was {spelled(search.default.plan.schedules[number])}"
        yield f"  op {number} now {spelled(schedule)}"


@click.command(help=__doc__)
@click.argument("suites", nargs=-1, type=click.Choice(["kernels", "shapes", "sweep", "threads"]))
@click.option("--only", default="", metavar="REGEX", help="Run the cases whose names match.")
@click.option("--budget", default=60.0, show_default=True, help="The seconds to spend on each case.")
def main(suites: Sequence[str], only: str, budget: float) -> None:
    cases = [case for suite in suites or ("kernels", "shapes") for case in SUITES[suite]()]
    # The other cases repeat one of these, or bring a schedule that is not the cost model's.
    cases = [case for case in cases if not case.twin and case.peer is None and re.search(only, case.name)]
    if not cases:
        raise click.BadParameter("it matches no case", param_hint="--only")

    gains: list[float] = []
    winners: list[str] = []
    click.echo(HEADER)
    for case in cases:
        progress = tuned(case, budget)
        before = sum(each.default_seconds for each in progress)
        after = sum(each.seconds for each in progress)
        tried = sum(each.search.tried for each in progress)
        gains.append(before / after)
        click.echo(f"| {case.name} | {before * 1e6:,.1f} | {after * 1e6:,.1f} | {gains[-1]:.2f}x | {tried} |")
        if lines := [line for each in progress for line in changes(each.search)]:
            winners += [case.name, *lines]

    mean = geometric_mean(gains)
    verdict = "" if mean < TARGET else " (missed)"
    click.echo(f"\nThe geometric mean of the gains is {mean:.3f}x, of a target of under {TARGET}x{verdict}.")
    if winners:
        click.echo("\n".join(["", "```", *winners, "```"]))


if __name__ == "__main__":
    main()
