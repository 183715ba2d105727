#!/usr/bin/env python3
"""Check whole networks against ONNX Runtime, time them beside it, OpenVINO and IREE, and print tables.

Each of WHAT is a model, or `scaling`: compile time and memory for ten times the layers. The default is all.
An `-int8` model is quantized, and a `-bf16` one is the f32 model with --precision=bf16.
A `dynamic-` model is compiled once, and timed at several sizes beside twins that are compiled for each.
Needs `tools/setup models`. OpenVINO takes part if it is installed; `pip install --no-deps openvino` leaves
out its telemetry.
"""

import os

os.environ.update(OMP_NUM_THREADS="2")  # OpenMP reads it as it loads.

import compileall
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import click
from bench import low_precision, networks
from bench.contestants import aligned
from bench.dynamic_models import DYNAMIC_MODELS
from bench.model_contestants import (
    Contestant,
    Settings,
    best_times,
    compile_cost,
    inputs_for,
    iree,
    onnx_runtime,
    openvino,
    ours,
    timer,
)
from fetch_models import CACHE, MODELS, QUANTIZED, convert

LOW_PRECISION = [*QUANTIZED, *(f"{name}-bf16" for name in ("resnet18", "resnet50", "minilm", "distilbert"))]
TARGET_MEAN, TARGET_WORST = 0.8, 1.0
"""Our time over that of the faster of ONNX Runtime and OpenVINO, on one thread and without --winograd."""
TARGET_DYNAMIC, TARGET_DYNAMIC_COMPILE = 1.1, 1.5
"""A dynamic model's time over that of its static twin, to run and to compile."""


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
@click.argument("what", nargs=-1, type=click.Choice([*MODELS, *DYNAMIC_MODELS, *LOW_PRECISION, "scaling"]))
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
    times, rows = {}, []
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings(build=build or Path(scratch), **options)
        settings.build.mkdir(parents=True, exist_ok=True)
        for name in what or [*MODELS, *DYNAMIC_MODELS, *LOW_PRECISION, "scaling"]:
            if name == "scaling":
                scaling(settings.cpu, Path(scratch))
            elif name in LOW_PRECISION:
                rows.append(low_precision.measure(name, settings))
            elif name in DYNAMIC_MODELS:
                dynamic(name, settings)
            else:
                field = contestants(name, settings)
                if settings.rounds:
                    times[name] = race(name, field, settings.rounds)
    if times and 1 in settings.threads:
        summary(times)
    if settings.rounds:
        low_precision.report(rows, settings.cpu)


if __name__ == "__main__":
    main()
