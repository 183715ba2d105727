"""iree-lite-run --tune: search for faster schedules, and say what was gained."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import click

from iree_lite.cli.files import STANDARD_STREAM, write_outputs
from iree_lite.cli.progress import status_line
from iree_lite.cli.reporting import Source, reporting
from iree_lite.cli.stubs import is_folder, source_files
from iree_lite.compiler.added_passes import AddedPasses
from iree_lite.compiler.settings import Settings, resumed
from iree_lite.parameters.supply import parameter_files, read_program
from iree_lite.passes.normalize.dispatches import set_workgroup_count
from iree_lite.passes.schedule.schedule_file import ScheduleFile
from iree_lite.pipeline import Driver
from iree_lite.runtime.interface import entry_points, name_of
from iree_lite.runtime.literals import parse_literal
from iree_lite.support.diagnostics import CompileError, did_you_mean, printable, warning
from iree_lite.target.machines import Options, host_can_run, target_for, within_host
from iree_lite.tuner.session import Session, distinct, through_graph
from iree_lite.tuner.workloads import Inputs, Workload, workloads_of

_BAR_WIDTH = 20
_ROW = "{:>11} {:>11} {:>6} {:>6} {:>6}  {}"


@dataclass(frozen=True)
class Request:
    """The flags that say what to run."""

    name: str | None
    inputs: Sequence[str]
    constants: Sequence[int]
    seed: int
    workgroup_count: Sequence[int] | None
    added: AddedPasses
    parameters: Sequence[str]


def _settings(
    cpu: str,
    cpu_features: str,
    strict_fp: bool,
    threads: Any,
    winograd: bool,
    precision: str | None,
    **_: Any,
) -> Settings:
    target, host = target_for(cpu, cpu_features), target_for("host")
    if not host_can_run(target):
        problem = f"tuning runs the code, and this machine ({host.cpu}) cannot run code for {target.cpu}"
        raise CompileError(None, problem)
    if target.cpu != host.cpu:
        warning(None, f"the schedules are for {target.cpu}, but they are timed on this machine ({host.cpu})")
    return Settings(
        Options(target, strict_fp, threads), winograd, codegen_target=within_host(target), precision=precision
    )


def _workloads(source: Source, asked: Settings, request: Request) -> Iterator[Workload]:
    driver = Driver(plugins=asked.added.plugins)
    module = read_program(driver, source.text, source.name, parameter_files(request.parameters))
    if request.workgroup_count:
        set_workgroup_count(module, request.workgroup_count)
    settings = through_graph(module, resumed(module, asked), driver)
    entries = {name_of(function): function for function in entry_points(module)}
    if request.name is not None and request.name not in entries:
        hint = did_you_mean(request.name, entries)
        raise CompileError(None, f"there is no public function '{request.name}'.{hint}")
    chosen = [entries[request.name]] if request.name else list(entries.values())
    if request.inputs and len(chosen) > 1:
        raise CompileError(
            None, f"expected one public function; choose one of {', '.join(entries)} with --function"
        )
    inputs = Inputs([*map(parse_literal, request.inputs)], request.constants, request.seed)
    for entry in chosen:
        yield from workloads_of(module, entry, settings, inputs)


def _folder_workloads(folder: str, asked: Settings, request: Request) -> Iterator[Workload]:
    """An executable that we cannot run is left out, as --emit=iree leaves it to IREE."""
    for file in source_files(folder):
        with reporting(file) as source:
            try:
                yield from list(_workloads(source, asked, request))
            except CompileError as error:
                warning(error.diagnostic.position, f"not tuned: {error.diagnostic.message}")


def _bar(session: Session, start: float, budget: float) -> str:
    seconds = time.monotonic() - start
    filled = min(int(seconds / budget * _BAR_WIDTH), _BAR_WIDTH)
    progress = list(session.progress)
    tried = sum(each.search.tried for each in progress)
    gain = sum(each.default_seconds for each in progress) / (sum(each.seconds for each in progress) or 1)
    standing = f"{tried} tried, {gain or 1:.2f}x so far, {printable(session.current)}"
    return f"[{'#' * filled:.<{_BAR_WIDTH}}] {seconds:.0f} of {budget:g} s, {standing}"


def _table(session: Session, workloads: Sequence[Workload]) -> Iterator[str]:
    def row(before: float, after: float, calls: object, tried: int, name: str) -> str:
        return _ROW.format(
            f"{before * 1e6:.1f}", f"{after * 1e6:.1f}", f"{before / after:.2f}x", calls, tried, name
        )

    progress = sorted(session.progress, key=lambda each: -each.default_seconds)
    yield _ROW.format("before, us", "after, us", "gain", "calls", "tried", "dispatch")
    for each in progress:
        name = printable(each.workload.name)
        yield row(each.default_seconds, each.seconds, each.workload.calls, each.search.tried, name)
    if len(progress) > 1:
        before, after = sum(each.default_seconds for each in progress), sum(each.seconds for each in progress)
        yield row(before, after, "", sum(each.search.tried for each in progress), "total")
    if missing := len(workloads) - len(progress):
        yield f"{missing} of {len(workloads)} dispatches were not timed; those with the most work go first"


def tune(file: str, output: str, budget: float, request: Request, **flags: Any) -> Source:
    """Returns the source, as standard input cannot be read again.

    The output is rewritten after each gain, so that it holds the best so far whenever the process ends.
    """
    start = time.monotonic()
    if flags["codegen_cpu"]:
        raise click.UsageError("--tune times the code of --cpu, so --codegen-cpu does not go with it.")
    if output in ("", STANDARD_STREAM) or (os.path.exists(output) and not os.path.isfile(output)):
        raise click.BadParameter("it takes a file, which is rewritten after each gain.", param_hint="--tune")
    with reporting(Source(file) if is_folder(file) else file) as source, Driver().stage("the tuner"):
        schedules = ScheduleFile.read(output) if os.path.exists(output) else ScheduleFile.parse(output, "")
        seeds = ScheduleFile.read(flags["schedules"]) if flags["schedules"] else None
        settings = replace(_settings(**flags), added=request.added)
        session = Session(schedules, partial(_save, output), start + budget, flags["jobs"])
        with status_line(partial(_bar, session, start, budget)):
            if is_folder(file):
                workloads = distinct(_folder_workloads(file, settings, request))
            else:
                workloads = distinct(_workloads(source, settings, request))
            if not workloads:
                warning(None, "there is nothing to tune: no public function has a linalg or LinalgExt op")
            session.run(workloads, seeds)
        if workloads:
            print("\n".join(_table(session, workloads)))
            cpu = f"--cpu={flags['cpu']}"
            print(f"to use them, compile with {cpu} --schedules={printable(output)}", file=sys.stderr)
    return source


def _save(path: str, schedules: ScheduleFile) -> None:
    write_outputs({path: schedules.text.encode()})
