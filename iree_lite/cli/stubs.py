"""iree-lite-compile --emit=iree: a stub for each of the executables that IREE dumped."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click
from xdsl.dialects.builtin import ModuleOp

from iree_lite.backend.stub import MARK
from iree_lite.cli.files import STANDARD_STREAM, read_text, write_outputs
from iree_lite.cli.reporting import Source, reporting
from iree_lite.cli.shared import Job
from iree_lite.compiler.network import unless_reported
from iree_lite.compiler.settings import compiler_digest
from iree_lite.dropin import Settings
from iree_lite.passes.schedule.apply import ApplyLoadedSchedules, BadEntry, warn_of_unused
from iree_lite.passes.schedule.schedule_file import ScheduleFile, Subject
from iree_lite.passes.syntax import Step
from iree_lite.pipeline import InternalError, PluginError
from iree_lite.runtime.semantics import Miscompile
from iree_lite.support.cache import digest
from iree_lite.support.diagnostics import CompileError, Diagnostic, Position
from iree_lite.support.pool import Pool, Task
from iree_lite.target.machines import Options, target_for

Result = TypeVar("Result")


def is_folder(path: str) -> bool:
    return path != STANDARD_STREAM and Path(path).is_dir()


def source_files(path: str) -> list[str]:
    """The file, or the folder's MLIR files in the order of the numbers in their names."""
    if not is_folder(path):
        return [path]
    if not (files := [str(file) for file in Path(path).glob("*.mlir")]):
        raise click.ClickException(
            f"{path} has no .mlir file; --iree-hal-dump-executable-sources-to writes them"
        )
    return sorted(files, key=lambda name: re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name))


def is_dump(text: str) -> bool:
    """Whether text looks like one whole executable. It may still hold ops that we cannot read."""
    code = re.sub(r'"(?:[^"\\\n]++|\\.)*+"|//.*', "", text)
    begins = re.match(r"(\s*[#!].*\n)*+\s*((builtin\.)?module\s*\{\s*)?hal\.executable\s", code)
    return bool(begins) and code.count("{") == code.count("}")


def unless_left(source: Source, strict: bool, work: Callable[[], Result]) -> Result | None:
    """What `work` gives, or None after a line that says why the executable is left to IREE."""
    if not is_dump(source.text):
        problem = "expected one whole hal.executable, as --iree-hal-dump-executable-sources-to writes it"
        raise CompileError(Position(source.name, 1, 1), problem)
    try:
        return work()
    except (Miscompile, BadEntry, PluginError):
        raise
    except (CompileError, InternalError) as error:
        if strict:
            raise
        found = error.diagnostic if isinstance(error, CompileError) else Diagnostic("error", str(error), None)
        position = found.position or Position(source.name, 1, 1)
        print(Diagnostic("warning", f"left to IREE: {found.message}", position), file=sys.stderr)
        return None


def _write_folder(folder: Path, stubs: dict[str, str | None]) -> None:
    """An earlier stub of an executable that is now left to IREE would still be substituted, so it goes."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_outputs({str(folder / name): stub.encode() for name, stub in stubs.items() if stub})
        for old in (folder / name for name, stub in stubs.items() if not stub):
            if old.is_file() and old.read_bytes().startswith(MARK.encode()):
                old.unlink()
    except OSError as error:
        raise CompileError(None, f"cannot write to {folder}: {error.strerror}") from None


def _readable(files: Sequence[str]) -> Iterator[Source]:
    for file in files:
        with suppress(CompileError):
            yield Source(file, read_text(file))


@contextmanager
def shared_schedules(path: str | None) -> Iterator[ApplyLoadedSchedules | None]:
    """The pass that applies a file to one executable after another. Unused entries get a warning after."""
    if path is None:
        yield None
        return
    with reporting(Source(path)):
        step = ApplyLoadedSchedules(ScheduleFile.read(path), several=True)
    yield step
    with reporting(Source(path)):
        warn_of_unused(step.schedules, step.seen)


def _stubs_ahead(
    sources: Sequence[Source],
    stub_of: Callable[[Source], str],
    inputs: Callable[[Source], str],
    pool: Pool,
    seen: set[Subject],
) -> dict[str, str]:
    """The stub of each file that compiles without a message. It depends on the text and on `inputs`.

    `stub_of` adds a file's dispatches to `seen`. They come back from the workers and the cache too.
    """

    def work(source: Source) -> bytes:
        seen.clear()
        return json.dumps([stub_of(source), sorted(seen)]).encode()

    def task(source: Source) -> Task:
        return Task(
            key=lambda: digest([compiler_digest(), inputs(source), source.text]),
            work=lambda: unless_reported(partial(work, source)),
        )

    dumps = [source for source in sources if is_dump(source.text)]
    results = {n: json.loads(result) for n, result in pool.results([task(source) for source in dumps])}
    seen.update(Subject(*fields) for _, subjects in results.values() for fields in subjects)
    return {dumps[number].name: stub for number, (stub, _) in results.items()}


def _stub_inputs(flags: object, line_tables: bool, source: Source) -> str:
    """Line tables hold the file's name and the working directory."""
    return repr((flags, source.name, Path.cwd()) if line_tables else flags)


def compile_stubs(
    job: Job, prefix: str, strict: bool, jobs: int, cache: str | None, schedules: str | None, **choices: Any
) -> None:
    files, stubs = source_files(job.file), dict[str, str | None]()
    to_folder = is_folder(job.file) or is_folder(job.output)
    if to_folder and STANDARD_STREAM in (job.file, job.output):
        raise click.UsageError("A folder of stubs needs a file or a folder to read, and -o FOLDER.")
    places = {
        (Path(job.output, Path(file).name) if to_folder else Path(job.output)).resolve() for file in files
    }
    if job.output != STANDARD_STREAM and any(Path(file).resolve() in places for file in files):
        raise click.UsageError("The stubs would overwrite their sources.")
    with job.driver() as driver, shared_schedules(schedules) as apply:

        def run(steps: Sequence[Step], module: ModuleOp, options: Options) -> None:
            job.run_passes(driver, steps, module, options)

        def stub_of(source: Source) -> str:
            module = driver.read(source.text, source.name)
            with driver.stage("the stub"):
                return settings.stub(module, source.text, prefix)

        settings = Settings(
            job.cpu, job.strict_fp, run=run, cpu_features=job.cpu_features, schedules=apply, **choices
        )
        tuned, seen = (apply.schedules.text, apply.seen) if apply else (None, set[Subject]())
        ready: dict[str, str] = {}
        for file in files:
            with reporting(file, job.remarks) as source:
                target = target_for(job.cpu or "x86-64", job.cpu_features)  # A wrong flag is an error.
                if file is files[0] and (jobs > 1 or cache) and (pool := job.pool(jobs, cache)):
                    flags = job.cpu, target.cpu, target.switches, job.strict_fp, job.workgroup_count
                    plain, added = choices | {"added": None}, settings.added.fingerprint()
                    inputs = partial(
                        _stub_inputs, (*flags, prefix, plain, added, tuned), settings.line_tables
                    )
                    ready = _stubs_ahead([source, *_readable(files[1:])], stub_of, inputs, pool, seen)
                stub = ready.get(source.name) or unless_left(source, strict, partial(stub_of, source))
                stubs[Path(file).name] = stub
                if not to_folder:  # IREE substitutes a source for itself like any other.
                    write_outputs({job.output: (stub or source.text).encode()})
                elif file is files[-1]:
                    _write_folder(Path(job.output), stubs)
    left = sum(stub is None for stub in stubs.values())
    print(f"{len(stubs) - left} of {len(stubs)} executable(s) compiled, {left} left to IREE", file=sys.stderr)
