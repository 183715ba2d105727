#!/usr/bin/env python3
"""Measure compile time beside IREE's, whole process, and print Markdown tables.

usage: benchmark_compile.py [--runs=N] [--cpu-time] [--only=kernels|opt|scaling|models|cache] PATH...

Each figure is the least wall time of N runs, and the two tools take turns. --cpu-time suits a busy machine,
but charges IREE for all of its threads, and cannot show what -j gains.

`models` times those that fetch_models.py has made, beside IREE and with -j 2. `cache` times a network of 40
blocks that all differ: with -j 2, and with a warm cache after one layer has changed.
"""

import compileall
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import click
from bench import growing, networks

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
MODELS = Path.home() / ".cache" / "iree-lite" / "models"
IREE_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=znver4",
    "--iree-opt-level=O3",
)

Command = Sequence[str | Path]


def cpu_clock() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@dataclass(frozen=True)
class Timer:
    runs: int
    clock: Callable[[], float]

    def once(self, command: Command) -> float:
        start = self.clock()
        subprocess.run([BIN / command[0], *command[1:], "-o", os.devnull], check=True)
        return self.clock() - start

    def best(self, commands: Sequence[Command]) -> list[float]:
        rounds = [[*map(self.once, commands)] for _ in range(self.runs)]
        return [min(times) for times in zip(*rounds)]


def heading(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")


def row(name: str, *figures: float) -> None:
    print(f"| {name} | {' | '.join(f'{figure:.2f}' for figure in figures)} |", flush=True)


def compiling(file: Path) -> Command:
    return ["iree-lite-compile", file, "--cpu=znver4", "--emit=obj"]


def kernels(files: Sequence[Path], timer: Timer) -> None:
    heading("Kernel", "iree-lite-compile, s", "iree-compile, s", "Ratio")
    times = []
    for file in files:
        ours, theirs = timer.best([compiling(file), ["iree-compile", file, *IREE_FLAGS]])
        times.append((ours, theirs))
        row(file.stem, ours, theirs, ours / theirs)
    ours, theirs = map(geometric_mean, zip(*times))
    row("geometric mean", ours, theirs, ours / theirs)


# What grows, its smaller count, and the module for a count.
FAMILIES: dict[str, tuple[int, Callable[[int], str]]] = {
    "functions": (30, growing.functions),
    "arguments": (200, growing.arguments),
    "matmuls in a chain": (5, growing.matmuls),
    "generics in a chain": (300, growing.generics),
    "elementwise ops in a chain": (1000, growing.elementwise_ops),
    "scalar ops in a chain": (1000, growing.scalar_ops),
    "scalar ops in one body": (1000, growing.body_ops),
    "insert_slices in a chain": (300, growing.insert_slices),
    "insert_slices, each into the next": (100, growing.nested_insert_slices),
    "operands of a concat": (120, growing.concat_operands),
    "computed operands of a concat": (30, growing.computed_concat_operands),
    "elements of a decimal literal": (100_000, growing.literal_elements),
}


def opt(folder: Path, timer: Timer) -> None:
    heading("One small function", "iree-lite-opt, s", "iree-opt, s", "Ratio")
    (file := folder / "small.mlir").write_text(growing.functions(1))
    for flags in ([], ["--cse"], ["--canonicalize"]):
        ours, theirs = timer.best([[tool, file, *flags] for tool in ("iree-lite-opt", "iree-opt")])
        row(f"`{flags[0]}`" if flags else "no pass", ours, theirs, ours / theirs)


def scaling(folder: Path, timer: Timer) -> None:
    heading("N", "N, s", "10 N, s", "Ratio")
    for name, (count, module) in FAMILIES.items():
        files = [folder / "small.mlir", folder / "large.mlir"]
        files[0].write_text(module(count))
        files[1].write_text(module(10 * count))
        small, large = timer.best([*map(compiling, files)])
        row(f"{count} {name}", small, large, large / small)


def models(folder: Path, timer: Timer) -> None:
    """The targets: no more than IREE's time, and -j 2 at least 1.4 times as fast as -j 1."""
    heading("Model", "-j 1, s", "-j 2, s", "IREE, s", "-j 1 over IREE", "-j 2 over IREE", "Gain of -j 2")
    for file in (MODELS / name / "input.mlir" for name in ("resnet18", "minilm")):
        if not file.exists():
            print(f"{file} is missing; tools/fetch_models.py makes it", file=sys.stderr)
            continue
        iree = ["iree-compile", file, *(flag for flag in IREE_FLAGS if "opt-level" not in flag)]
        one, two, theirs = timer.best([[*compiling(file), "-j1"], [*compiling(file), "-j2"], iree])
        row(file.parent.name, one, two, theirs, one / theirs, two / theirs, one / two)


def cache(folder: Path, timer: Timer) -> None:
    """The targets: -j 2 at least 1.4 times as fast as -j 1, and warm in at most a quarter of the time."""
    net = networks.Network((1, 3, 112, 112))
    text = net.text(networks.resnet(net, [(32 + block, 1) for block in range(40)]))
    middle = text.index("arith.cmpf ugt", len(text) // 2)
    (original := folder / "network.mlir").write_text(text)
    (changed := folder / "changed.mlir").write_text(text[:middle] + text[middle:].replace("ugt", "ogt", 1))
    entries = folder / "cache"

    def times() -> list[float]:
        shutil.rmtree(entries, ignore_errors=True)
        cold = timer.once([*compiling(original), "-j1", f"--cache={entries}"])
        warm = timer.once([*compiling(changed), "-j1", f"--cache={entries}"])
        return [cold, timer.once([*compiling(original), "-j2"]), warm]

    cold, two, warm = map(min, zip(*(times() for _ in range(timer.runs))))
    heading("Network", "Cold, s", "-j 2, s", "Warm, s", "Gain of -j 2", "Warm over cold")
    row("40 blocks that all differ", cold, two, warm, cold / two, warm / cold)


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--runs", default=3, type=click.IntRange(1))
@click.option("--only", type=click.Choice(["kernels", "opt", "scaling", "models", "cache"]))
@click.option("--cpu-time", is_flag=True)
def main(paths: Sequence[Path], runs: int, only: str | None, cpu_time: bool) -> None:
    timer = Timer(runs, cpu_clock if cpu_time else time.perf_counter)
    compileall.compile_dir(ROOT / "iree_lite", quiet=1)  # As an installation does.
    files = [file for path in paths for file in (sorted(path.glob("*.mlir")) if path.is_dir() else [path])]
    if files and only in (None, "kernels"):
        kernels(files, timer)
    with tempfile.TemporaryDirectory() as folder:
        for measure in (opt, scaling, models, cache):
            if only in (None, measure.__name__):
                measure(Path(folder), timer)


if __name__ == "__main__":
    main()
