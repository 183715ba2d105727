#!/usr/bin/env python3
"""Compare the assembly that the commits BASE and OTHER generate. OTHER is the working tree by default.

The programs are the benchmark's kernels, programs from the fuzzer, and the .mlir files in each folder of
--cases. Lists those that differ, saves both texts of each, and exits with 1 if there is any.
"""

import hashlib
import io
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import click

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path.home() / ".cache" / "iree-lite" / "assembly-v1"
CPUS = ("znver4", "x86-64-v3", "neoverse-n1")
LIBRARIES = ("xdsl", "llvmlite", "numpy")
FAULTS = (signal.SIGABRT, signal.SIGSEGV, signal.SIGILL, signal.SIGBUS, signal.SIGXCPU)
"""The signals that a compiler brings on itself. Any other interrupts the comparison."""


@dataclass(frozen=True)
class Program:
    name: str
    text: str
    flags: Sequence[str] = ()

    def on(self, cpu: str) -> "Program":
        return Program(f"{self.name}.{cpu}", self.text, [*self.flags, f"--cpu={cpu}"])


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


def _write_whole(path: Path, data: bytes) -> None:
    """Write a file of the cache, so that an interrupted run leaves no part of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{path.name}.{os.getpid()}")
    temporary.write_bytes(data)
    temporary.replace(path)


def _sources(commit: str | None) -> dict[str, bytes]:
    """The compiler's Python files by their paths, at a commit or in the working tree."""
    if commit is None:
        return {str(path.relative_to(ROOT)): path.read_bytes() for path in ROOT.glob("iree_lite/**/*.py")}
    git = subprocess.run(["git", "archive", commit, "--", "iree_lite"], cwd=ROOT, capture_output=True)
    if git.returncode:
        raise click.UsageError(git.stderr.decode().strip())
    with tarfile.open(fileobj=io.BytesIO(git.stdout)) as archive:
        files = {name: archive.extractfile(name) for name in archive.getnames() if name.endswith(".py")}
        return {name: file.read() for name, file in files.items() if file}


def checkout(commit: str | None, cache: Path) -> Path:
    """Copy a compiler to a folder named after its contents. Its results are kept there too."""
    sources = _sources(commit)
    folder = cache / _digest((sorted(sources.items()), [version(name) for name in LIBRARIES]))
    for name, data in sources.items():
        if not (folder / name).exists():
            _write_whole(folder / name, data)
    return folder


def case_programs(folders: Sequence[Path]) -> Iterator[Program]:
    for folder in folders:
        for path in sorted(folder.rglob("*.mlir")):
            name = path.relative_to(folder.parent).with_suffix("")
            yield Program(str(name), path.read_text())


def benchmark_programs() -> Iterator[Program]:
    from bench import suites

    for case in (*suites.kernels(), *suites.dynamic(), *suites.threads()):
        flags = ["--winograd"] * case.winograd + ["--threads=openmp"] * (case.threads > 1)
        if "against" not in case.name:
            yield Program("bench/" + re.sub(r"[^\w?]+", "_", case.name), case.program.text, flags)


def _drawn_programs() -> Iterator[Program]:
    from fuzzer.cases import draw

    for number in itertools.count():
        case = draw(0, number)
        flags = case.flags() + ["--winograd"] * case.winograd
        flags += [f"--tile-sizes={','.join(map(str, case.tile_sizes))}"] * bool(case.tile_sizes)
        if program := case.program():
            yield Program(f"fuzz/0_{number}", program.text, flags)


def fuzzer_programs(count: int, base: Path) -> list[Program]:
    """The first programs of the fuzzer. They stay with the base, so that its results outlast new recipes."""
    path = base / "fuzzer.json"
    programs = [Program(**fields) for fields in json.loads(path.read_text())] if path.exists() else []
    if len(programs) < count:
        programs = list(itertools.islice(_drawn_programs(), count))
        _write_whole(path, json.dumps([asdict(program) for program in programs]).encode())
    return programs[:count]


def result_path(compiler: Path, program: Program) -> Path:
    return compiler / "results" / f"{_digest((program.text, program.flags))}.s"


def compile_missing(compiler: Path, programs: Sequence[Program]) -> None:
    """Compile what is not in the cache yet, in one process, and in a new one after each crash."""
    (compiler / "results").mkdir(exist_ok=True)
    while missing := [program for program in programs if not result_path(compiler, program).exists()]:
        click.echo(f"compiling {len(missing)} programs with {compiler}", err=True)
        jobs = [(program.text, program.flags, str(result_path(compiler, program))) for program in missing]
        worker = subprocess.run(
            [sys.executable, ROOT / "tools" / "compile_many.py"],
            input=json.dumps(jobs),
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": str(compiler), "PYTHONHASHSEED": "0"},
        )
        if -worker.returncode in FAULTS and worker.stdout:
            latest = Path(worker.stdout.splitlines()[-1])
            _write_whole(latest, f"failed: {signal.strsignal(-worker.returncode)}\n".encode())
        elif worker.returncode:
            raise click.ClickException(f"the compiler in {compiler} ended with status {worker.returncode}")


def _summary(text: str) -> str:
    return text.partition("\n")[0][:100] if text.startswith("failed") else f"{len(text.splitlines())} lines"


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("base")
@click.argument("other", required=False)
@click.option(
    "--cases",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A folder of .mlir files. May be repeated.",
)
@click.option("--cpu", "cpus", multiple=True, default=CPUS, help="May be repeated.")
@click.option("--count", default=200, help="How many programs of the fuzzer.")
@click.option("--filter", "pattern", default="", metavar="REGEX", help="Only the names that hold a match.")
@click.option("--output", default="build/compare", type=Path, help="Where the texts that differ go.")
@click.option("--cache", default=CACHE, type=Path, help="Where each commit's results are kept.")
def main(
    base: str,
    other: str | None,
    cases: Sequence[Path],
    cpus: Sequence[str],
    count: int,
    pattern: str,
    output: Path,
    cache: Path,
) -> None:
    old, new = (checkout(commit, cache.resolve()) for commit in (base, other))
    sources = [*case_programs(cases), *benchmark_programs(), *fuzzer_programs(count, old)]
    programs = [source.on(cpu) for source in sources for cpu in cpus]
    programs = [program for program in programs if re.search(pattern, program.name)]
    if not programs:
        raise click.UsageError("No program's name matches the filter.")
    compile_missing(old, programs)
    compile_missing(new, programs)

    different = failed = 0
    for program in programs:
        before, after = (result_path(compiler, program).read_text() for compiler in (old, new))
        saved = {".mlir": program.text, ".base.s": before, ".other.s": after}
        for suffix, text in saved.items():
            path = output / f"{program.name}{suffix}"
            if before == after:
                path.unlink(missing_ok=True)
            else:
                _write_whole(path, text.encode())
        if before != after:
            different += 1
            click.echo(f"{program.name} {' '.join(program.flags)}: {_summary(before)} -> {_summary(after)}")
        elif before.startswith("failed"):
            failed += 1
    click.echo(f"{different} of {len(programs)} differ, and {failed} fail alike in both")
    if different:
        click.echo(f"the texts are in {output}, as NAME.base.s and NAME.other.s")
        sys.exit(1)


if __name__ == "__main__":
    main()
