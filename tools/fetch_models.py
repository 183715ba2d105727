#!/usr/bin/env python3
"""Fetch ResNet-18 and MiniLM from Hugging Face, and convert each to linalg on tensors.

Each model gets a folder with model.onnx (static shapes), plain.mlir (one func.func) and input.mlir
(the same inside IREE's wrappers). Files that are there already are kept. Needs `tools/setup models`.
"""

import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.tools.onnx_model_utils import fix_output_shapes, make_dim_param_fixed
from safetensors.numpy import load_file

CACHE = Path.home() / ".cache" / "iree-lite" / "models"
TOOLS = Path(sys.executable).parent
OPSET = 17
TO_INPUT = (
    "--compile-to=input",
    "--iree-input-demote-f64-to-f32=false",
    "--iree-torch-emit-async-entry-points=false",
)
TO_LINALG = (
    "builtin.module(torch-onnx-to-torch-backend-pipeline,torch-backend-to-linalg-on-tensors-backend-pipeline)"
)


def resnet(weights: Mapping[str, np.ndarray], side: int = 224) -> onnx.ModelProto:
    """A ResNet of basic blocks, from weights with timm's names. Batch norms fold into their convolutions."""
    nodes, constants = [], []

    def node(kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else constant(each) for each in inputs]
        nodes.append(helper.make_node(kind, names, [f"{kind}_{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(array: np.ndarray) -> str:
        constants.append(numpy_helper.from_array(array.astype(np.float32), f"weight_{len(constants)}"))
        return constants[-1].name

    def conv(x: str, name: str, norm: str, stride: int) -> str:
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"].astype(np.float64) + 1e-5)
        kernel = weights[f"{name}.weight"] * scale[:, None, None, None]
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
        size = kernel.shape[-1]
        return node(
            "Conv", x, kernel, bias, kernel_shape=[size] * 2, pads=[size // 2] * 4, strides=[stride] * 2
        )

    x = node("Relu", conv("image", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    blocks = {name.rpartition(".conv1")[0] for name in weights if name.startswith("layer")} - {""}
    for block in sorted(blocks, key=lambda name: [int(n) for n in name.removeprefix("layer").split(".")]):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = node("Relu", conv(x, f"{block}.conv1", f"{block}.bn1", stride))
        y = conv(y, f"{block}.conv2", f"{block}.bn2", 1)
        shortcut = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if stride == 2 else x
        x = node("Relu", node("Add", y, shortcut))
    x = node("Flatten", node("GlobalAveragePool", x))
    logits = node("Gemm", x, weights["fc.weight"], weights["fc.bias"], transB=1)
    graph = helper.make_graph(
        nodes,
        "main_graph",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, side, side])],
        [helper.make_tensor_value_info(logits, TensorProto.FLOAT, [1, len(weights["fc.bias"])])],
        constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8)


def resnet18() -> onnx.ModelProto:
    return resnet(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))


def minilm() -> onnx.ModelProto:
    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    make_dim_param_fixed(model.graph, "batch_size", 1)
    make_dim_param_fixed(model.graph, "sequence_length", 128)
    fix_output_shapes(model)
    return model


MODELS: dict[str, Callable[[], onnx.ModelProto]] = {"resnet18": resnet18, "minilm": minilm}


def convert(folder: Path, make: Callable[[], onnx.ModelProto]) -> None:
    """Fill a model's folder. The last file appears only when all are complete."""
    if (folder / "plain.mlir").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(make(), folder / "model.onnx")
    for tool, *arguments in (
        ("iree-import-onnx", "model.onnx", "--opset-version", str(OPSET), "-o", "onnx.mlir"),
        ("iree-compile", "onnx.mlir", *TO_INPUT, "-o", "input.mlir"),
        ("iree-opt", "onnx.mlir", f"--pass-pipeline={TO_LINALG}", "-o", "partial.mlir"),
    ):
        subprocess.run([TOOLS / tool, *arguments], cwd=folder, check=True)
    (folder / "onnx.mlir").unlink()
    (folder / "partial.mlir").rename(folder / "plain.mlir")


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(MODELS)))
@click.option("--cache", type=click.Path(path_type=Path), default=CACHE, help="Where the models' folders go.")
def main(names: tuple[str, ...], cache: Path) -> None:
    for name in names or MODELS:
        convert(cache / name, MODELS[name])
        click.echo(cache / name)


if __name__ == "__main__":
    main()
