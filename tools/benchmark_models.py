#!/usr/bin/env python3
"""Check whole networks against ONNX Runtime, time them beside it, OpenVINO and IREE, and print tables.

Each of WHAT is a model, or `scaling`: compile time and memory for ten times the layers. The default is all.
A `dynamic-` model is compiled once, and timed at several sizes beside twins that are compiled for each.
Needs `tools/setup models`. OpenVINO takes part if it is installed; `pip install --no-deps openvino` leaves
out its telemetry.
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
from functools import partial
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import click
import numpy as np
import onnxruntime
from bench import networks
from bench.contestants import TOOLS, Timer, aligned
from bench.dynamic_models import DYNAMIC_MODELS, with_descriptors
from fetch_models import CACHE, MODELS, convert

from iree_lite.runtime.interface import type_of
from iree_lite.target.machines import target_for

TOLERANCE, PEER_TOLERANCE = 1e-4, 2e-2
"""Of the largest result. OpenVINO approximates some activations."""
CALLS, ROUND_SECONDS = 8, 1.0
"""A round ends after so many calls or so long. Its fastest call counts."""
TARGET_MEAN, TARGET_WORST = 0.8, 1.0
"""Our time over that of the faster of ONNX Runtime and OpenVINO, on one thread and without --winograd."""
TARGET_DYNAMIC, TARGET_DYNAMIC_COMPILE = 1.1, 1.5
"""A dynamic model's time over that of its static twin, to run and to compile."""

_CHANNELS_LAST = (
    "--iree-preprocessing-pass-pipeline=builtin.module(iree-preprocessing-convert-conv-to-channels-last)"
)
_TILED = ["--iree-opt-level=O3", "--iree-opt-data-tiling"]
IREE_SETTINGS = {
    "convolutions": {
        "default": [],
        "channels last": [_CHANNELS_LAST],
        "O3, data tiling, im2col": [*_TILED, "--iree-global-opt-use-im2col-for-convs"],
    },
    "transformer": {
        "default": [],
        "data tiling": ["--iree-opt-data-tiling"],
        "global data tiling": ["--iree-global-opt-data-tiling"],
    },
}


@dataclass(frozen=True)
class Settings:
    """The command's options."""

    cpu: str
    rounds: int
    threads: Sequence[int]
    winograd: bool
    iree: bool
    reuse_iree: bool
    cache: Path
    build: Path
    baseline: Path | None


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

    def fastest() -> float:
        times = [once(), once()]
        while len(times) < CALLS and sum(times) < ROUND_SECONDS:
            times.append(once())
        return min(times)

    return fastest


def inputs_for(model: str) -> list[np.ndarray]:
    return [aligned(array) for array in MODELS[model].inputs().values()]


def kind_of(model: str) -> str:
    return "convolutions" if "image" in MODELS[model].inputs() else "transformer"


def checked_error(name: str, got: np.ndarray, want: np.ndarray, tolerance: float) -> float:
    error = float(abs(got - want).max() / abs(want).max())
    if not error <= tolerance:
        sys.exit(f"{name}: the result is wrong, by {error:.1e}")
    return error


def onnx_runtime(folder: Path, inputs: Sequence[np.ndarray], threads: int) -> Callable[[], np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or it slows the next contestant.
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    feed = {each.name: array for each, array in zip(session.get_inputs(), inputs)}
    return lambda: np.asarray(session.run(None, feed)[0])


def openvino(folder: Path, inputs: Sequence[np.ndarray], threads: int, want: np.ndarray) -> Contestant:
    """In f32, which it would not choose on a CPU with bf16 instructions."""
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": 1}
    config["ENABLE_CPU_PINNING"] = False  # Or it pins the thread that the other contestants run on.
    model = import_module("openvino").Core().compile_model(folder / "model.onnx", "CPU", config)
    request = model.create_infer_request()

    def run() -> np.ndarray:
        return request.infer(list(inputs), share_inputs=True, share_outputs=True)[0]

    error = checked_error(f"{folder.name}, OpenVINO", run(), want, PEER_TOLERANCE)
    return Contestant("OpenVINO", threads, timer(run), error)


def function_name(folder: Path) -> str:
    with open(folder / "plain.mlir") as lines:
        return next(found[1] for line in lines if (found := re.search(r"func\.func @(\w+)", line)))


def built(output: Path, tool: str | Path, *arguments: str | Path, reuse: bool = True) -> Cost:
    """Compile to a file, unless an earlier run has. What that took is kept beside it."""
    record = output.with_suffix(".json")
    if not (reuse and record.exists()):
        record.write_text(json.dumps(asdict(compile_cost(tool, *arguments, "-o", output))))
    return Cost(**json.loads(record.read_text()))


def ours(
    folder: Path,
    flags: Sequence[str],
    inputs: Sequence[np.ndarray],
    want: np.ndarray,
    settings: Settings,
    baseline: Path | None = None,
) -> Contestant:
    """The plain entry point, which allocates its workspace in each call."""
    name = " ".join(["baseline" if baseline else "iree-lite", *flags])
    library = settings.build / f"{folder.name} {settings.cpu} {name}.so"
    cost = built(
        library, baseline or "iree-lite-compile", folder / "input.mlir", f"--cpu={settings.cpu}", *flags
    )
    got = aligned(np.zeros_like(want))
    functions, symbol = ctypes.CDLL(str(library)), function_name(folder)
    if folder.name in DYNAMIC_MODELS:
        call = with_descriptors(functions[f"_mlir_ciface_{symbol}"], inputs, got)
    else:
        call = partial(
            functions[symbol], *(array.ctypes.data_as(ctypes.c_void_p) for array in (*inputs, got))
        )

    if status := call():
        sys.exit(f"{folder.name}, {name}: status {status}")
    error = checked_error(f"{folder.name}, {name}", got, want, TOLERANCE)
    return Contestant(name, 2 if "--threads=openmp" in flags else 1, timer(call), error, cost)


def iree(folder: Path, settings: Settings) -> Iterator[Contestant]:
    cpu = target_for(settings.cpu).cpu
    target = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    target.append(f"--iree-llvmcpu-target-cpu={cpu}")
    command = [TOOLS / "iree-benchmark-module", f"--function={function_name(folder)}", "--time_unit=us"]
    command += ["--device_allocator=caching", "--benchmark_format=json", "--benchmark_min_time=1x"]
    for number, array in enumerate(inputs_for(folder.name)):
        array.tofile(path := settings.build / f"{number}.bin")
        command.append(f"--input={type_of(array)}=@{path}")

    def run(*more: str) -> float:
        done = subprocess.run(
            [*command, f"--benchmark_repetitions={CALLS}", *more], capture_output=True, check=True
        )
        runs = json.loads(done.stdout)["benchmarks"]
        return min(each["real_time"] / 1e6 for each in runs if each["run_type"] == "iteration")

    for setting, flags in IREE_SETTINGS[kind_of(folder.name)].items():
        stem = re.sub(r"\W+", "-", f"iree {version('iree-base-compiler')} {cpu} {setting}")
        module, source = folder / f"{stem}.vmfb", folder / "input.mlir"
        cost = built(module, "iree-compile", source, *target, *flags, reuse=settings.reuse_iree)
        devices = {1: ["--device=local-sync"], 2: ["--device=local-task", "--task_topology_group_count=2"]}
        for threads in settings.threads:
            more = f"--module={module}", *devices[threads]
            yield Contestant(f"IREE, {setting}", threads, lambda more=more: run(*more), None, cost)


def contestants(model: str, settings: Settings) -> list[Contestant]:
    convert(folder := settings.cache / model, MODELS[model].make)
    inputs, field = inputs_for(model), list[Contestant]()
    has_winograd = settings.winograd and model.startswith("resnet")
    for threads in settings.threads:
        reference = onnx_runtime(folder, inputs, threads)
        want = reference()
        field.append(Contestant("ONNX Runtime", threads, timer(reference)))
        if find_spec("openvino"):
            field.append(openvino(folder, inputs, threads, want))
        for rewrite in [[], ["--winograd"]] if has_winograd else [[]]:
            flags = rewrite + ["--threads=openmp"] * (threads > 1)
            field.append(ours(folder, flags, inputs, want, settings))
            if settings.baseline:
                field.append(ours(folder, flags, inputs, want, settings, settings.baseline))
    if settings.iree and not settings.baseline:
        field += iree(folder, settings)
    return sorted(field, key=lambda each: each.threads)


def best_times(field: Sequence[Contestant], rounds: int) -> list[float]:
    """The contestants take turns, so that a slow spell of the machine hits them all."""
    return [min(times) for times in zip(*([each.timer() for each in field] for _ in range(rounds)))]


def race(model: str, field: Sequence[Contestant], rounds: int) -> dict[str, float]:
    """Print a table, and return the times on one thread."""
    best = best_times(field, rounds)
    click.echo(
        f"\n| {model} | Threads | ms | Speed-up | Error | Compile, s | Its CPU time, s | Its peak, MB |"
    )
    click.echo("|---|--:|--:|--:|--:|--:|--:|--:|")
    for each, seconds in zip(field, best):
        error = "" if each.error is None else f"{each.error:.0e}"
        cells = each.name, each.threads, f"{seconds * 1e3:.1f}", f"{best[0] / seconds:.2f}x", error
        click.echo(f"| {' | '.join(map(str, cells))} | {each.cost or '| |'} |")
    return {each.name: seconds for each, seconds in zip(field, best) if each.threads == 1}


def summary(times: dict[str, dict[str, float]]) -> None:
    """Our time on one thread as a share of the faster peer's, beside the targets."""

    def row(name: str, peer: str, share: float, target: float) -> None:
        click.echo(f"| {name} | {peer} | {share:.2f} | {target}{' (missed)' * (share > target)} |")

    click.echo("\n| Model | The faster peer | Our share of its time | Target |\n|---|---|--:|--:|")
    shares = []
    for model, seconds in times.items():
        peer = min(seconds.keys() & {"ONNX Runtime", "OpenVINO"}, key=seconds.__getitem__)
        shares.append(seconds["iree-lite"] / seconds[peer])
        row(model, peer, shares[-1], TARGET_WORST)
    row("Geometric mean", "", geometric_mean(shares), TARGET_MEAN)


def _beside(ratio: float, target: float) -> str:
    return f"{ratio:.2f}{' (missed)' * (ratio > target)}"


def dynamic(name: str, settings: Settings) -> None:
    """On one thread. The compile times are CPU times."""
    model, folder = DYNAMIC_MODELS[name], settings.cache / name
    convert(folder, model.make)
    click.echo(
        f"\n| {name} | ms | Static twin, ms | ONNX Runtime, ms | Over the twin ({TARGET_DYNAMIC}) "
        f"| Over ONNX Runtime ({TARGET_WORST}) | Compile, over the twin ({TARGET_DYNAMIC_COMPILE}) |"
    )
    click.echo("|---|--:|--:|--:|--:|--:|--:|")
    for sizes in model.sizes:
        label, inputs = "x".join(map(str, sizes.values())), [*map(aligned, model.inputs(**sizes))]
        convert(twin_folder := settings.cache / f"{name}-{label}", partial(model.twin, sizes))
        reference = onnx_runtime(folder, inputs, 1)
        own, twin = (ours(each, [], inputs, reference(), settings) for each in (folder, twin_folder))
        if settings.rounds and own.cost and twin.cost:
            times = best_times([own, twin, Contestant("ONNX Runtime", 1, timer(reference))], settings.rounds)
            ratios = [
                _beside(times[0] / times[1], TARGET_DYNAMIC),
                _beside(times[0] / times[2], TARGET_WORST),
                _beside(own.cost.cpu_seconds / twin.cost.cpu_seconds, TARGET_DYNAMIC_COMPILE),
            ]
            click.echo(f"| {' | '.join([label, *(f'{each * 1e3:.1f}' for each in times), *ratios])} |")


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
@click.argument("what", nargs=-1, type=click.Choice([*MODELS, *DYNAMIC_MODELS, "scaling"]))
@click.option("--cpu", default="host", show_default=True, help="What both compilers compile for.")
@click.option(
    "--rounds",
    default=5,
    type=click.IntRange(0),
    help="How often each contestant is timed. 0 only compiles and checks.",
)
@click.option(
    "--threads", default=[1, 2], multiple=True, type=click.IntRange(1, 2), help="1 or 2. The default is both."
)
@click.option("--winograd/--no-winograd", default=True, help="Whether ResNets also run with --winograd.")
@click.option("--iree/--no-iree", default=True, help="Whether IREE takes part. It is slow to compile.")
@click.option(
    "--build",
    type=click.Path(path_type=Path, file_okay=False, resolve_path=True),
    help="Keep our libraries in this folder, and use those that are there already, however old.",
)
@click.option("--reuse-iree", is_flag=True, help="Keep IREE's modules and compile times from an earlier run.")
@click.option("--cache", type=click.Path(path_type=Path), default=CACHE, help="Where the models' folders go.")
@click.option(
    "--baseline",
    type=click.Path(path_type=Path, resolve_path=True),
    help="Another iree-lite-compile, in place of IREE.",
)
def main(what: Sequence[str], build: Path | None, **options: Any) -> None:
    compileall.compile_dir(Path(__file__).parents[1] / "iree_lite", quiet=1)  # As an installation does.
    times = {}
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings(build=build or Path(scratch), **options)
        settings.build.mkdir(parents=True, exist_ok=True)
        for name in what or [*MODELS, *DYNAMIC_MODELS, "scaling"]:
            if name == "scaling":
                scaling(settings.cpu, Path(scratch))
            elif name in DYNAMIC_MODELS:
                dynamic(name, settings)
            else:
                field = contestants(name, settings)
                if settings.rounds:
                    times[name] = race(name, field, settings.rounds)
    if times and 1 in settings.threads:
        summary(times)


if __name__ == "__main__":
    main()
