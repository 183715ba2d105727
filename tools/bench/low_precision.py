"""Quantized networks, and f32 ones with --precision=bf16, beside the peers and our own f32. On one thread.

An error is the root mean square of the difference from the f32 model's result, over that of the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from statistics import geometric_mean

import click
import numpy as np
from fetch_models import MODELS, QUANTIZED, convert

from bench.model_contestants import (
    Contestant,
    Settings,
    best_times,
    inputs_for,
    onnx_runtime,
    openvino,
    ours,
    timer,
)
from iree_lite.target.dots import dot_group
from iree_lite.target.machines import target_for

_ANY_ERROR = float("inf")
"""The table judges the errors."""


@dataclass(frozen=True)
class Row:
    name: str
    seconds: dict[str, float]
    errors: dict[str, float]
    size: float
    """Of our library, over that of the f32 one."""


def measure(name: str, settings: Settings) -> Row:
    model, _, kind = name.rpartition("-")
    convert(f32_folder := settings.cache / model, MODELS[model].make)
    inputs, folder, flags = inputs_for(model), f32_folder, ["--precision=bf16"]
    if kind == "int8":
        folder, flags = settings.cache / name, []
        convert(folder, QUANTIZED[name].make)
    want, reference = onnx_runtime(f32_folder, inputs, 1)(), onnx_runtime(folder, inputs, 1)

    field = {
        "ours": ours(folder, flags, inputs, want, settings, tolerance=_ANY_ERROR),
        "f32": ours(f32_folder, [], inputs, want, settings),
        "ONNX Runtime": Contestant("ONNX Runtime", 1, timer(reference), result=reference()),
    }
    if find_spec("openvino"):
        field["OpenVINO"] = openvino(folder, inputs, 1, want, "bf16" if flags else "f32", _ANY_ERROR)
    seconds = dict(zip(field, best_times([*field.values()], settings.rounds)))
    errors = {
        key: float(np.linalg.norm(each.result - want) / np.linalg.norm(want)) for key, each in field.items()
    }
    sizes = [field[key].library.stat().st_size for key in ("ours", "f32")]
    return Row(name, seconds, errors, sizes[0] / sizes[1])


def _at_most(figure: float, target: float) -> str:
    return f"{figure:.2f}" + f" (over {target})" * (figure > target)


def _at_least(figure: float, target: float) -> str:
    return f"{figure:.2f}" + f" (under {target})" * (figure < target)


def _table(kind: str, rows: Sequence[Row], judge: str, targets: tuple[float, float, float, float]) -> None:
    """The targets are for the last four columns. The error is compared with that of the peer `judge`."""
    most_time, least_gain, most_error, most_size = targets
    click.echo(
        f"\n| {kind} | ms | ONNX Runtime | OpenVINO | Our f32 | Error | Time over the faster peer's "
        f"| Speed-up over our f32 | Error over {judge}'s | Size over our f32's |\n|---{'|--:' * 9}|"
    )
    shares, gains = [], []
    for row in rows:
        seconds, error = row.seconds, row.errors["ours"]
        shares.append(seconds["ours"] / min(seconds["ONNX Runtime"], seconds.get("OpenVINO", np.inf)))
        gains.append(seconds["f32"] / seconds["ours"])
        times = (
            f"{seconds.get(key, np.nan) * 1e3:.1f}" for key in ("ours", "ONNX Runtime", "OpenVINO", "f32")
        )
        is_judged = row.errors.get(judge, 0) > 1e-4  # A peer falls back on f32 if the CPU lacks the type.
        cells = [row.name, *times, f"{error:.1e}", f"{shares[-1]:.2f}", f"{gains[-1]:.2f}"]
        cells += [
            _at_most(error / row.errors[judge], most_error) if is_judged else "",
            _at_most(row.size, most_size),
        ]
        click.echo(f"| {' | '.join(cells)} |")
    means = _at_most(geometric_mean(shares), most_time), _at_least(geometric_mean(gains), least_gain)
    click.echo(f"| Geometric mean | | | | | | {' | '.join(means)} | | |")


def report(rows: Sequence[Row], cpu: str) -> None:
    target = target_for(cpu)
    if int8 := [row for row in rows if row.name.endswith("int8")]:
        has_quads = dot_group(target, "ui8", "si8") == 4
        _table("int8", int8, "ONNX Runtime", (0.9, 2.5, 1.25, 0.3) if has_quads else (1.25, 1.3, 1.25, 0.3))
    if bf16 := [row for row in rows if row.name.endswith("bf16")]:
        has_pairs = dot_group(target, "bf16", "bf16") == 2
        _table("bf16", bf16, "OpenVINO", (np.inf, 2 if has_pairs else 0, 1.5, np.inf))
