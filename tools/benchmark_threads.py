#!/usr/bin/env python3
"""Estimate what many cores could gain for whole networks, and measure two. Needs `tools/setup models`.

The estimate runs the threads of each parallel region one after the other, on one core. It adds up the serial
parts, each region's slowest thread, and the cost of starting the regions. It knows nothing of the bandwidth
that real cores share, or of moving data between their caches, so a real machine gains less.
"""

import os

os.environ.update(OMP_NUM_THREADS="2")  # OpenMP reads it as it loads.

import ctypes
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from bench.model_contestants import (
    TOLERANCE,
    built,
    checked_error,
    function_name,
    inputs_for,
    onnx_runtime,
    timer,
)
from fetch_models import CACHE, MODELS, convert

from iree_lite.runtime.limits import aligned

CORES = (2, 8, 32, 96)
TARGETS = {"measured": 1.8, 8: 6.0}
START_SECONDS_PER_THREAD = 0.33e-6
"""An empty region takes libgomp 0.65 us on two Zen cores. All its threads meet at one counter."""
_LOG_ENTRIES = 1 << 20


class Network:
    """A model's object, linked with OpenMP or with the stand-in for it."""

    def __init__(self, folder: Path, code: Path, runtime: str | Path, want: np.ndarray) -> None:
        path = code.with_suffix(f".{Path(runtime).stem}.so")
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", "-Wl,-Bsymbolic", code, runtime, "-o", path], check=True
        )
        self.library, self.result = ctypes.CDLL(str(path)), aligned(np.zeros_like(want))
        self._function = self.library[function_name(folder)]
        self._arrays = [*inputs_for(folder.name), self.result]
        self._pointers = [ctypes.c_void_p(array.ctypes.data) for array in self._arrays]

    def __call__(self) -> None:
        if status := self._function(*self._pointers):
            sys.exit(f"status {status}")

    def laps(self, threads: int, work: Callable[[], None] | None = None) -> np.ndarray:
        """The stand-in's log of one run."""
        log = np.zeros(_LOG_ENTRIES)
        self.library.team_begin(threads, ctypes.c_void_p(log.ctypes.data), ctypes.c_long(len(log)))
        (work or self)()
        return log[: len(log) - self.library.team_end()].copy()


@dataclass(frozen=True)
class Estimate:
    serial: float
    regions: np.ndarray
    """For each region, the seconds of each thread."""

    @staticmethod
    def of(laps: np.ndarray, threads: int) -> "Estimate":
        rows = laps[:-1].reshape(-1, threads + 1)
        return Estimate(rows[:, 0].sum() + laps[-1], rows[:, 1:])

    @property
    def seconds(self) -> float:
        return float(self.serial + self.regions.max(1).sum() + self.regions.size * START_SECONDS_PER_THREAD)


def estimates(plain: Network, team: Network, rounds: int) -> tuple[float, dict[int, Estimate]]:
    """The time without threads, and an estimate for each number of cores. Each lap counts with its median."""
    logs: dict[int, list[np.ndarray]] = {cores: [] for cores in CORES}
    alone, results = [], set()
    for _ in range(rounds):
        alone.append(plain.laps(1).sum())
        for cores in CORES:
            logs[cores].append(team.laps(cores))
            results.add(team.result.tobytes())
    if len(results) > 1:
        sys.exit("the result depends on the number of threads")
    clock = np.median([team.laps(1, lambda: None) for _ in range(99)])
    laps = {cores: np.maximum(np.median(logs[cores], 0) - clock, 0) for cores in CORES}
    return float(np.median(alone)), {cores: Estimate.of(laps[cores], cores) for cores in CORES}


def _gain(gain: float, target: float | None) -> str:
    return f"{gain:.2f}x" + (f" (target {target}x{', missed' * (gain < target)})" if target else "")


def report(folder: Path, cpu: str, build: Path, rounds: int, measure: bool) -> None:
    want, stand_in = (
        onnx_runtime(folder, inputs_for(folder.name), 1)(),
        Path(__file__).parent / "bench/team.c",
    )
    single, threaded = (build / f"{folder.name}-{cpu}-{kind}.o" for kind in ("single", "threaded"))
    built(single, "iree-lite-compile", folder / "input.mlir", f"--cpu={cpu}")
    built(threaded, "iree-lite-compile", folder / "input.mlir", f"--cpu={cpu}", "--threads=openmp")
    plain, team = (Network(folder, code, stand_in, want) for code in (single, threaded))
    real = Network(folder, threaded, "-fopenmp", want)
    for network in (plain, team):
        network.laps(1)
        checked_error(folder.name, network.result, want, TOLERANCE)
    if not rounds:
        return

    click.echo(f"\n| {folder.name} | ms | Gain | Serial, ms | Regions | Threads busy in them |")
    click.echo("|---|--:|--:|--:|--:|--:|")
    if measure:
        one, two = np.min([(timer(plain)(), timer(real)()) for _ in range(rounds)], 0).tolist()
        checked_error(folder.name, real.result, want, TOLERANCE)
        click.echo(f"| 1 core, measured | {one * 1e3:.1f} | | | | |")
        click.echo(f"| 2 cores, measured | {two * 1e3:.1f} | {_gain(one / two, TARGETS['measured'])} | | | |")
    alone, by_cores = estimates(plain, team, rounds)
    for cores, each in by_cores.items():
        busy = each.regions.mean(1).sum() / each.regions.max(1).sum()
        cells = f"{each.seconds * 1e3:.1f}", _gain(alone / each.seconds, TARGETS.get(cores))
        cells += f"{each.serial * 1e3:.2f}", str(len(each.regions)), f"{busy:.0%}"
        click.echo(f"| {cores} cores, estimated | {' | '.join(cells)} |")


@click.command(help=__doc__)
@click.argument("models", nargs=-1, type=click.Choice(list(MODELS)))
@click.option("--cpu", default="host", show_default=True, help="What to compile for.")
@click.option("--rounds", default=5, type=click.IntRange(0), help="0 only compiles and checks.")
@click.option("--measure/--no-measure", default=True, help="Whether to time two real cores as well.")
@click.option(
    "--build",
    type=click.Path(path_type=Path, file_okay=False, resolve_path=True),
    help="Keep the objects in this folder, and use those that are there already, however old.",
)
@click.option("--cache", type=click.Path(path_type=Path), default=CACHE, help="Where the models' folders go.")
def main(
    models: Sequence[str], cpu: str, rounds: int, measure: bool, build: Path | None, cache: Path
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (build := build or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for model in models or ("resnet50", "minilm"):
            convert(cache / model, MODELS[model].make)
            report(cache / model, cpu, build, rounds, measure)


if __name__ == "__main__":
    main()
