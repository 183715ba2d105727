#!/usr/bin/env python3
"""Run whole models in real IREE with and without our kernels, and print a markdown table.

It follows docs/iree.md, requires that every executable is replaced, and compares the outputs before it times
anything. Needs `tools/setup test`, and the models from tools/fetch_models.py.
"""

import hashlib
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import version
from math import inf
from pathlib import Path

import click
import numpy as np
from bench.contestants import TOOLS

MODELS = Path.home() / ".cache" / "iree-lite" / "models"
TARGET = ("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu")
TOLERANCE = 1e-4
_CHANNELS_LAST = "builtin.module(iree-preprocessing-convert-conv-to-channels-last)"
_SETTINGS = {
    "channels last": [f"--iree-preprocessing-pass-pipeline={_CHANNELS_LAST}"],
    "im2col": ["--iree-opt-level=O3", "--iree-opt-data-tiling", "--iree-global-opt-use-im2col-for-convs"],
    "data tiling": ["--iree-opt-data-tiling"],
}
_RIVALS = {"resnet18": ("channels last", "im2col"), "minilm": ("data tiling",)}
_DEVICES = {
    "local-sync": ["--device=local-sync"],
    "local-task": ["--device=local-task", "--task_topology_group_count=2"],
}


def tool(name: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([TOOLS / name, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{name} failed:\n{done.stderr[-2000:]}")
    return done


def inputs_of(model: str) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    if model == "resnet18":
        return [random.standard_normal((1, 3, 224, 224), np.float32)]
    tokens = random.integers(1000, 30000, (1, 128))
    return [tokens, np.int64(np.arange(128) < 100)[None], np.zeros_like(tokens)]


class Model:
    """IREE's own modules stay in a folder beside the model, so that they are compiled once."""

    def __init__(self, folder: Path, cpu: str) -> None:
        self.source, self.flags = folder / "input.mlir", [*TARGET, f"--iree-llvmcpu-target-cpu={cpu}"]
        if not self.source.exists():
            sys.exit(f"{self.source} is missing; run tools/fetch_models.py")
        key = repr((version("iree-base-compiler"), cpu, self.source.stat().st_mtime, _SETTINGS))
        self.work = folder / f"dropin-{hashlib.sha256(key.encode()).hexdigest()[:8]}"
        self.work.mkdir(exist_ok=True)
        self.arguments = [f"--function={'main_graph' if folder.name == 'resnet18' else 'torch_jit'}"]
        for number, array in enumerate(inputs_of(folder.name)):
            np.save(path := self.work / f"input{number}.npy", array)
            self.arguments.append(f"--input=@{path}")

    def compiled(self, name: str, flags: Sequence[str]) -> Path:
        if not (path := self.work / f"{name}.vmfb").exists():
            tool("iree-compile", self.source, *self.flags, *flags, "-o", partial := self.work / "partial")
            partial.rename(path)
        return path

    def with_stubs(self, flags: Sequence[str]) -> Path:
        shutil.rmtree(stubs := self.work / "stubs", ignore_errors=True)
        tool("iree-lite-compile", self.work / "sources", "--emit=iree", "--strict", *flags, "-o", stubs)
        substitute, path = f"--iree-hal-substitute-executable-sources-from={stubs}", self.work / "after.vmfb"
        log = tool("iree-compile", self.source, *self.flags, substitute, "-o", path).stderr
        if (count := len(re.findall("NOTE: .* substituted", log))) != len(list(stubs.iterdir())):
            sys.exit(f"IREE substituted only {count} of the stubs in {stubs}")
        return path

    def output(self, module: Path, device: Sequence[str]) -> np.ndarray:
        path = self.work / "output.npy"
        tool("iree-run-module", f"--module={module}", *device, *self.arguments, f"--output=@{path}")
        return np.load(path)

    def milliseconds(self, module: Path, device: Sequence[str]) -> float:
        flags = ["--benchmark_repetitions=5", "--benchmark_min_time=0.1s", "--benchmark_format=json"]
        flags += ["--time_unit=ms", "--device_allocator=caching", f"--module={module}"]
        runs = json.loads(tool("iree-benchmark-module", *flags, *device, *self.arguments).stdout)[
            "benchmarks"
        ]
        return min(run["real_time"] for run in runs if run["run_type"] == "iteration")


def report(name: str, model: Model, flags: Sequence[str], rounds: int) -> None:
    dump = f"--iree-hal-dump-executable-sources-to={model.work / 'sources'}"
    modules = {"before": model.compiled("before", [dump]), "after": model.with_stubs(flags)}
    modules |= {setting: model.compiled(setting, _SETTINGS[setting]) for setting in _RIVALS[name] if rounds}
    want = model.output(modules["before"], _DEVICES["local-sync"])
    for device, arguments in _DEVICES.items():
        if not (error := abs(model.output(modules["after"], arguments) - want).max()) <= TOLERANCE:
            sys.exit(f"{name} on {device}: an output is off by {error}")
        times = dict.fromkeys(modules, inf)
        for _ in range(rounds):  # They take turns, so that a slow spell of the machine hits them all.
            times = {
                key: min(times[key], model.milliseconds(path, arguments)) for key, path in modules.items()
            }
        after, best = times.pop("after"), min(times, key=times.__getitem__)
        cells = [f"{times['before']:.1f}", f"{after:.1f}", f"{times['before'] / after:.2f}x"]
        cells += [f"{times[best]:.1f} ({best.replace('before', 'default')})", f"{times[best] / after:.2f}x"]
        click.echo(f"| {name} | {device} | {' | '.join(cells if rounds else '-' * 5)} | {error:.0e} |")


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(_RIVALS)))
@click.option("--cpu", default="host", show_default=True, help="What both compilers compile for.")
@click.option("--rounds", default=3, show_default=True, help="How often each is timed; 0 only checks.")
@click.option("--winograd", is_flag=True, help="Compile the stubs with --winograd.")
@click.option(
    "--cache", type=click.Path(path_type=Path), default=MODELS, help="Where the models' folders are."
)
def main(names: Sequence[str], cpu: str, rounds: int, winograd: bool, cache: Path) -> None:
    click.echo("| Model | Device | IREE, ms | With stubs, ms | Gain | IREE's best, ms | Gain | Error |")
    click.echo("|---|---|--:|--:|--:|--:|--:|--:|")
    for name in names or _RIVALS:
        report(name, Model(cache / name, cpu), ["--winograd"] * winograd, rounds)


if __name__ == "__main__":
    main()
