#!/usr/bin/env python3
"""Check ResNet-18 and MiniLM against ONNX Runtime, time them beside it and IREE, and print markdown tables.

Each of WHAT is a model, or `scaling`: compile time and memory for ten times the layers. The default is all.
Needs `tools/setup models`.
"""

import os

os.environ.update(OMP_NUM_THREADS="2")  # OpenMP reads it as it loads.

import compileall
import ctypes
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from math import inf
from pathlib import Path

import click
import numpy as np
import onnxruntime
from bench import networks
from bench.contestants import TOOLS, Timer, aligned
from fetch_models import CACHE, MODELS, convert

from iree_lite.runtime.interface import type_of
from iree_lite.target.machines import target_for

TOLERANCE = 1e-4
CALLS = 8
"""In each round, of which the fastest counts."""

_CHANNELS_LAST = (
    "--iree-preprocessing-pass-pipeline=builtin.module(iree-preprocessing-convert-conv-to-channels-last)"
)
_TILED = ["--iree-opt-level=O3", "--iree-opt-data-tiling"]
IREE_SETTINGS = {
    "resnet18": {
        "default": [],
        "channels last": [_CHANNELS_LAST],
        "O3, data tiling, im2col": [*_TILED, "--iree-global-opt-use-im2col-for-convs"],
    },
    "minilm": {
        "default": [],
        "data tiling": ["--iree-opt-data-tiling"],
        "global data tiling": ["--iree-global-opt-data-tiling"],
    },
}
OUR_SETTINGS = {
    "resnet18": [[], ["--winograd"], ["--threads=openmp"], ["--winograd", "--threads=openmp"]],
    "minilm": [[], ["--threads=openmp"]],
}


@dataclass(frozen=True)
class Cost:
    """Of one compile, as a whole process."""

    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} | {self.cpu_seconds:.1f} | {self.megabytes:,.0f}"


@dataclass(frozen=True)
class Contestant:
    name: str
    threads: int
    timer: Timer
    error: float | None = None
    cost: Cost | None = None


# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_MEASURE = """import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(bool(status))"""


def compile_cost(tool: str | Path, *arguments: str | Path) -> Cost:
    command = [sys.executable, "-c", _MEASURE, TOOLS / tool, *arguments]
    return Cost(*map(float, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()))


def timer(work: Callable[[], object]) -> Timer:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return lambda: min(once() for _ in range(CALLS))


def inputs_for(model: str) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    if model == "resnet18":
        return [aligned(random.normal(size=(1, 3, 224, 224)).astype(np.float32))]
    tokens, mask = random.integers(0, 30522, (1, 128)), np.arange(128)[None] < 100
    return [aligned(array.astype(np.int64)) for array in (tokens, mask, np.zeros((1, 128)))]


def onnx_runtime(folder: Path, inputs: Sequence[np.ndarray], threads: int) -> Callable[[], np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or it slows the next contestant.
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    feed = {each.name: array for each, array in zip(session.get_inputs(), inputs)}
    return lambda: np.asarray(session.run(None, feed)[0])


def function_name(folder: Path) -> str:
    with open(folder / "plain.mlir") as lines:
        return next(found[1] for line in lines if (found := re.search(r"func\.func @(\w+)", line)))


def ours(
    folder: Path,
    flags: Sequence[str],
    cpu: str,
    want: np.ndarray,
    scratch: Path,
    baseline: Path | None = None,
) -> Contestant:
    """The plain entry point, which allocates its workspace in each call."""
    name = " ".join(["baseline" if baseline else "iree-lite", *flags])
    library, got = scratch / f"{folder.name} {name}.so", aligned(np.zeros_like(want))
    cost = compile_cost(
        baseline or "iree-lite-compile", folder / "input.mlir", f"--cpu={cpu}", *flags, "-o", library
    )
    function, arrays = ctypes.CDLL(str(library))[function_name(folder)], [*inputs_for(folder.name), got]

    def call() -> int:
        return function(*(ctypes.c_void_p(array.ctypes.data) for array in arrays))

    error = inf if call() else abs(got - want).max() / abs(want).max()
    if not error <= TOLERANCE:
        sys.exit(f"{folder.name}, {name}: the result is wrong, by {error:.1e}")
    return Contestant(name, 2 if "--threads=openmp" in flags else 1, timer(call), error, cost)


def iree(folder: Path, cpu: str, reuse: bool, scratch: Path) -> Iterator[Contestant]:
    target = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    target.append(f"--iree-llvmcpu-target-cpu={target_for(cpu).cpu}")
    command = [TOOLS / "iree-benchmark-module", f"--function={function_name(folder)}", "--time_unit=us"]
    command += ["--device_allocator=caching", "--benchmark_format=json", "--benchmark_min_time=1x"]
    for number, array in enumerate(inputs_for(folder.name)):
        array.tofile(path := scratch / f"{number}.bin")
        command.append(f"--input={type_of(array)}=@{path}")

    def run(*more: str) -> float:
        done = subprocess.run(
            [*command, f"--benchmark_repetitions={CALLS}", *more], capture_output=True, check=True
        )
        runs = json.loads(done.stdout)["benchmarks"]
        return min(each["real_time"] / 1e6 for each in runs if each["run_type"] == "iteration")

    for setting, flags in IREE_SETTINGS[folder.name].items():
        stem = re.sub(r"\W+", "-", f"iree {version('iree-base-compiler')} {target_for(cpu).cpu} {setting}")
        module, record = folder / f"{stem}.vmfb", folder / f"{stem}.json"
        if not (reuse and record.exists()):
            cost = compile_cost("iree-compile", folder / "input.mlir", *target, *flags, "-o", module)
            record.write_text(json.dumps(asdict(cost)))
        cost = Cost(**json.loads(record.read_text()))
        devices = ["--device=local-sync"], ["--device=local-task", "--task_topology_group_count=2"]
        for threads, device in enumerate(devices, 1):
            more = f"--module={module}", *device
            yield Contestant(f"IREE, {setting}", threads, lambda more=more: run(*more), None, cost)


def race(
    model: str, cache: Path, cpu: str, rounds: int, reuse: bool, scratch: Path, baseline: Path | None
) -> None:
    """The contestants take turns, so that a slow spell of the machine hits them all."""
    convert(folder := cache / model, MODELS[model])
    sessions = {threads: onnx_runtime(folder, inputs_for(model), threads) for threads in (1, 2)}
    field = [Contestant("ONNX Runtime", threads, timer(run)) for threads, run in sessions.items()]
    field += [ours(folder, flags, cpu, sessions[1](), scratch) for flags in OUR_SETTINGS[model]]
    if baseline:
        field += [ours(folder, flags, cpu, sessions[1](), scratch, baseline) for flags in OUR_SETTINGS[model]]
    else:
        field += iree(folder, cpu, reuse, scratch)
    field.sort(key=lambda each: each.threads)
    best = [min(times) for times in zip(*([each.timer() for each in field] for _ in range(rounds)))]
    click.echo(
        f"\n| {model} | Threads | ms | Speed-up | Error | Compile, s | Its CPU time, s | Its peak, MB |"
    )
    click.echo("|---|--:|--:|--:|--:|--:|--:|--:|")
    for each, seconds in zip(field, best):
        error = "" if each.error is None else f"{each.error:.0e}"
        cells = each.name, each.threads, f"{seconds * 1e3:.1f}", f"{best[0] / seconds:.2f}x", error
        click.echo(f"| {' | '.join(map(str, cells))} | {each.cost or '| |'} |")


def scaling(cpu: str, scratch: Path) -> None:
    """Layers that are alike share their code, so there is also a network in which none are."""
    kinds: dict[str, Callable[[networks.Network, int], networks.Tensor]] = {
        "ResNet, equal blocks": lambda net, n: networks.resnet(net, [(64, 1)] * n),
        "ResNet, each block of another width": lambda net, n: networks.resnet(
            net, [(32 + k, 1) for k in range(n)]
        ),
        "Encoder, equal layers": lambda net, n: networks.encoder(net, [512] * n, 4),
    }
    click.echo("\n| Network | Blocks | Text, MB | Compile, s | Its CPU time, s | Its peak, MB |")
    click.echo("|---|--:|--:|--:|--:|--:|")
    for name, build in kinds.items():
        for count in (4, 40):
            net = networks.Network((1, 3, 112, 112) if name.startswith("ResNet") else (1, 64, 128))
            size = (path := scratch / "network.mlir").write_text(net.text(build(net, count)))
            cost = compile_cost("iree-lite-compile", path, f"--cpu={cpu}", "-o", scratch / "network.o")
            click.echo(f"| {name} | {count} | {size / 2**20:.0f} | {cost} |")


@click.command(help=__doc__)
@click.argument("what", nargs=-1, type=click.Choice([*MODELS, "scaling"]))
@click.option("--cpu", default="host", show_default=True, help="What both compilers compile for.")
@click.option("--rounds", default=5, type=click.IntRange(1), help="How often each contestant is timed.")
@click.option("--reuse-iree", is_flag=True, help="Keep IREE's modules and compile times from an earlier run.")
@click.option("--cache", type=click.Path(path_type=Path), default=CACHE, help="Where the models' folders go.")
@click.option(
    "--baseline",
    type=click.Path(path_type=Path, resolve_path=True),
    help="Another iree-lite-compile, in place of IREE.",
)
def main(
    what: Sequence[str], cpu: str, rounds: int, reuse_iree: bool, cache: Path, baseline: Path | None
) -> None:
    compileall.compile_dir(Path(__file__).parents[1] / "iree_lite", quiet=1)  # As an installation does.
    with tempfile.TemporaryDirectory() as scratch:
        for name in what or [*MODELS, "scaling"]:
            if name == "scaling":
                scaling(cpu, Path(scratch))
            else:
                race(name, cache, cpu, rounds, reuse_iree, Path(scratch), baseline)


if __name__ == "__main__":
    main()
