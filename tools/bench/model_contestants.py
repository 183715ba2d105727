"""The compilers and runtimes that run a whole network, each as something to time."""

import ctypes
import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnxruntime
from fetch_models import MODELS

from bench.contestants import TOOLS, Timer, aligned
from bench.dynamic_models import DYNAMIC_MODELS, with_descriptors
from iree_lite.runtime.interface import type_of
from iree_lite.target.machines import target_for

TOLERANCE, PEER_TOLERANCE = 1e-4, 2e-2
"""Of the largest result. OpenVINO approximates some activations."""
CALLS, ROUND_SECONDS = 8, 1.0
"""A round ends after so many calls or so long. Its fastest call counts."""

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
    result: np.ndarray | None = None
    library: Path | None = None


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


def openvino(
    folder: Path,
    inputs: Sequence[np.ndarray],
    threads: int,
    want: np.ndarray,
    precision: str = "f32",
    tolerance: float = PEER_TOLERANCE,
) -> Contestant:
    """By default in f32, which it would not choose on a CPU with bf16 instructions."""
    config = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": 1}
    config["ENABLE_CPU_PINNING"] = False  # Or it pins the thread that the other contestants run on.
    model = import_module("openvino").Core().compile_model(folder / "model.onnx", "CPU", config)
    request = model.create_infer_request()

    def run() -> np.ndarray:
        return request.infer(list(inputs), share_inputs=True, share_outputs=True)[0]

    error = checked_error(f"{folder.name}, OpenVINO", run(), want, tolerance)
    return Contestant("OpenVINO", threads, timer(run), error, result=run().copy())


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
    tolerance: float = TOLERANCE,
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
    error = checked_error(f"{folder.name}, {name}", got, want, tolerance)
    return Contestant(name, 2 if "--threads=openmp" in flags else 1, timer(call), error, cost, got, library)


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


def best_times(field: Sequence[Contestant], rounds: int) -> list[float]:
    """The contestants take turns, so that a slow spell of the machine hits them all."""
    return [min(times) for times in zip(*([each.timer() for each in field] for _ in range(rounds)))]
