"""What gets timed. A timer runs its work for a short while, and gives the best mean time of a call."""

import ctypes
import hashlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

import iree_lite
from bench.programs import Program
from bench.suites import Case
from iree_lite.runtime.interface import type_of
from iree_lite.runtime.limits import BATCH_SECONDS, BATCHES, Timer, aligned, timer
from iree_lite.target.machines import target_for

TOOLS = Path(sys.executable).parent
CACHE = Path.home() / ".cache" / "iree-lite" / "benchmark"
IREE_SECONDS = 120
"""IREE counts as failing if it takes longer to compile a program, or to time it."""

_DATA_TILING = ["--iree-opt-data-tiling", "--iree-llvmcpu-enable-ukernels=all"]
IREE_SETTINGS = {
    "O3": [],
    "data tiling": _DATA_TILING,
    "im2col": [*_DATA_TILING, "--iree-global-opt-use-im2col-for-convs"],
    "fused pads": ["--iree-dispatch-creation-enable-fuse-padding-into-linalg-consumer-ops"],
}


def inputs_for(program: Program) -> list[np.ndarray]:
    random, arrays = np.random.default_rng(0), []
    if program.inputs:
        return [aligned(array) for array in program.inputs(random)]
    for number, parameter in enumerate(iree_lite.interpret(program.text).only.interface.parameters()):
        shape = program.shapes[number] if program.shapes else parameter.shape
        is_integer = parameter.dtype.kind == "i"
        values = random.integers(0, program.index_limit, shape) if is_integer else random.normal(size=shape)
        arrays.append(aligned(values.astype(parameter.dtype)))
    return arrays


def _as_tuple(result: Any) -> tuple[np.ndarray, ...]:
    return result if isinstance(result, tuple) else (result,)


def _is_close(result: np.ndarray, want: np.ndarray, tolerance: float) -> bool:
    if result.dtype.kind == "i":
        return np.array_equal(result, want)
    want = np.asarray(want, np.float32)
    last_place = abs(want) * 2.0 ** (-7 if result.itemsize == 2 else -23)
    return bool(np.all(abs(np.float32(result) - want) <= tolerance * abs(want).max() + last_place))


def ours(case: Case, cpu: str, inputs: Sequence[np.ndarray], check: bool) -> tuple[Timer, int]:
    """Also gives the bytes that are read and written."""
    threads: dict[str, Any] = {"threads": "openmp"} if case.threads > 1 else {}
    with tempfile.NamedTemporaryFile(suffix=".safetensors") as file:
        files = [file.name] if case.program.parameters else []
        if case.program.parameters:
            safetensors.numpy.save_file(case.program.parameters(np.random.default_rng(0)), file.name)
        settings = {"cpu": cpu, "winograd": case.winograd, "parameters": files, **threads}
        function: Any = iree_lite.compile(case.program.text, **settings).only
        reference = check and (case.program.numpy or iree_lite.interpret(case.program.text, parameters=files))
    results = _as_tuple(function(*inputs))
    if reference:
        wanted = _as_tuple(reference(*inputs))
        if not all(_is_close(*pair, case.program.tolerance) for pair in zip(results, wanted, strict=True)):
            sys.exit(f"{case.name}: the result is wrong")
    bound = function.runner.bind(function.interface.prepare(inputs), aligned)
    return timer(bound.repeatable()), case.program.traffic or sum(x.nbytes for x in (*inputs, *results))


def built_by(
    compilers: Sequence[Path], case: Case, cpu: str, inputs: Sequence[np.ndarray], folder: Path
) -> Iterator[Timer]:
    """A function of static tensors, as each version's iree-lite-compile builds it.

    They share the result's buffer, since where a buffer lies in the cache can change the time by 10%.
    """
    function = iree_lite.compile(case.program.text, cpu=cpu).only
    arrays = [*inputs, *map(aligned, _as_tuple(function(*inputs)))]
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
    flags = [f"--cpu={cpu}", *["--winograd"] * case.winograd, *["--threads=openmp"] * (case.threads > 1)]
    for number, compiler in enumerate(compilers):
        library = folder / f"{number}.so"
        subprocess.run([compiler, "-", *flags, "-o", library], input=case.program.text.encode(), check=True)
        entry = ctypes.CDLL(str(library))[function.name]
        yield timer(lambda entry=entry, keep=arrays: entry(*pointers))


def _output(command: Sequence[str | Path], text: str = "") -> bytes:
    """What one of IREE's tools prints, or nothing if it fails."""
    try:
        done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=IREE_SECONDS)
    except subprocess.TimeoutExpired:
        return b""
    return b"" if done.returncode else done.stdout


def _iree_module(text: str, flags: Sequence[str]) -> Path | None:
    """IREE's module, compiled once. None if IREE fails."""
    key = hashlib.sha256(repr((version("iree-base-compiler"), text, flags)).encode()).hexdigest()[:24]
    if not (path := CACHE / f"{key}.vmfb").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_output([TOOLS / "iree-compile", "-", *flags], text))
    return path if path.stat().st_size else None


def iree_modules(case: Case, cpu: str) -> dict[str, Path]:
    """One for each setting that applies to the program and that IREE can compile it with."""
    text, modules = (case.peer or case.program).text, {}
    flags = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    flags += [f"--iree-llvmcpu-target-cpu={target_for(cpu).cpu}", "--iree-opt-level=O3"]
    flags += ["--iree-input-demote-f64-to-f32=false"] * ("f64" in text)
    needs = {"data tiling": ("matmul", "conv_2d"), "im2col": ("linalg.conv",), "fused pads": ("tensor.pad",)}
    for name, more in IREE_SETTINGS.items():
        if any(op in text for op in needs.get(name, [""])) and (path := _iree_module(text, flags + more)):
            modules[name] = path
    return modules


def iree(
    case: Case, cpu: str, inputs: Sequence[np.ndarray], folder: Path, on_cpu: bool = False
) -> Iterator[tuple[str, Timer]]:
    """An input that is a NumPy scalar is passed as a scalar. A timer gives infinity if IREE fails."""
    name = iree_lite.interpret((case.peer or case.program).text).only.name
    command = [str(TOOLS / "iree-benchmark-module"), f"--function={name}", "--device_allocator=caching"]
    command += [f"--benchmark_repetitions={BATCHES}", f"--benchmark_min_time={BATCH_SECONDS}s"]
    command += ["--benchmark_format=json", "--time_unit=us"]
    workers = ["--device=local-task", f"--task_topology_group_count={case.threads}"]
    command += workers if case.threads > 1 else ["--device=local-sync"]
    for number, array in enumerate(inputs):
        array.tofile(path := folder / f"{number}.bin")
        command.append(f"--input={array if np.isscalar(array) else f'{type_of(array)}=@{path}'}")
    clock = "cpu_time" if on_cpu else "real_time"

    def run(module: Path) -> float:
        output = _output([*command, f"--module={module}"])
        runs = json.loads(output)["benchmarks"] if output else []
        return min((r[clock] / 1e6 for r in runs if r["run_type"] == "iteration"), default=np.inf)

    for setting, module in iree_modules(case, cpu).items():
        yield setting, lambda module=module: run(module)


def libraries(program: Program, inputs: Sequence[np.ndarray]) -> Iterator[tuple[str, Timer]]:
    if numpy_version := program.numpy:
        yield "NumPy", timer(lambda: numpy_version(*inputs))
    if (torch_version := program.torch) and find_spec("torch"):
        import torch

        torch.set_num_threads(1)
        tensors = [torch.from_numpy(array) for array in inputs]
        yield "PyTorch", timer(lambda: torch_version(torch, *tensors))
