#!/usr/bin/env python3
"""Fetch the benchmark's networks from Hugging Face, and convert each to linalg on tensors.

`whisper` is the encoder of Whisper-tiny. A name that ends in `-int8` is quantized, and made on request.

Each model gets a folder with model.onnx (static shapes), plain.mlir (one func.func) and input.mlir
(the same inside IREE's wrappers). Files that are there already are kept. Needs `tools/setup models`.
"""

import io
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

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
IMAGE = (1, 3, 224, 224)
TO_INPUT = (
    "--compile-to=input",
    "--iree-input-demote-f64-to-f32=false",
    "--iree-torch-emit-async-entry-points=false",
)
TO_LINALG = (
    "builtin.module(torch-onnx-to-torch-backend-pipeline,torch-backend-to-linalg-on-tensors-backend-pipeline)"
)


class ImageNetwork:
    """Builds the ONNX graph of a classifier from weights with timm's names."""

    def __init__(self, repository: str) -> None:
        self.weights = load_file(hf_hub_download(repository, "model.safetensors"))
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"{kind}_{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, array: np.ndarray) -> str:
        name = f"weight_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array.astype(np.float32), name))
        return name

    def has(self, layer: str) -> bool:
        return f"{layer}.weight" in self.weights

    def blocks(self, prefix: str) -> list[tuple[str, int, int]]:
        """The name, stage and place in its stage of each block, in order."""
        found = (re.match(rf"{re.escape(prefix)}(\d+)\.(\d+)", name) for name in self.weights)
        return sorted({(m[0], int(m[1]), int(m[2])) for m in found if m}, key=lambda block: block[1:])

    def conv(self, x: str, name: str, norm: str, stride: int = 1) -> str:
        """A convolution, with its batch norm folded in."""
        weights = self.weights
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"].astype(np.float64) + 1e-5)
        kernel = weights[f"{name}.weight"] * scale[:, None, None, None]
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
        filters, channels, size, _ = kernel.shape
        window = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [stride] * 2}
        return self.node("Conv", x, kernel, bias, group=filters if channels == 1 else 1, **window)

    def classifier(self, x: str, name: str) -> onnx.ModelProto:
        """The whole model, which ends in a pooling of `x` and a dense layer."""
        matrix, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        pooled = self.node("Flatten", self.node("GlobalAveragePool", x))
        logits = self.node("Gemm", pooled, matrix, bias, transB=1)
        graph = helper.make_graph(
            self.nodes,
            "main_graph",
            [helper.make_tensor_value_info("image", TensorProto.FLOAT, IMAGE)],
            [helper.make_tensor_value_info(logits, TensorProto.FLOAT, [1, len(bias)])],
            self.constants,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8)


def resnet(repository: str) -> onnx.ModelProto:
    """A ResNet of basic blocks, or of bottlenecks that stride in their middle convolution."""
    net = ImageNetwork(repository)
    x = net.node("Relu", net.conv("image", "conv1", "bn1", 2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for block, stage, place in net.blocks("layer"):
        stride = 2 if stage > 1 and place == 0 else 1
        strides = [1, stride, 1] if net.has(f"{block}.conv3") else [stride, 1]
        y = x
        for number, step in enumerate(strides, 1):
            y = net.conv(y, f"{block}.conv{number}", f"{block}.bn{number}", step)
            y = net.node("Relu", y) if number < len(strides) else y
        if net.has(f"{block}.downsample.0"):
            x = net.conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = net.node("Relu", net.node("Add", y, x))
    return net.classifier(x, "fc")


def mobilenetv2() -> onnx.ModelProto:
    net = ImageNetwork("timm/mobilenetv2_100.ra_in1k")
    stage_strides = 1, 2, 2, 2, 1, 2, 1

    def activated(x: str, name: str, norm: str, stride: int = 1) -> str:
        return net.node("Clip", net.conv(x, name, norm, stride), np.array(0), np.array(6))

    x = activated("image", "conv_stem", "bn1", 2)
    for block, stage, place in net.blocks("blocks."):
        stride = stage_strides[stage] if place == 0 else 1
        if net.has(f"{block}.conv_pwl"):
            y = activated(x, f"{block}.conv_pw", f"{block}.bn1")
            y = activated(y, f"{block}.conv_dw", f"{block}.bn2", stride)
            y = net.conv(y, f"{block}.conv_pwl", f"{block}.bn3")
        else:
            y = activated(x, f"{block}.conv_dw", f"{block}.bn1", stride)
            y = net.conv(y, f"{block}.conv_pw", f"{block}.bn2")
        x = net.node("Add", y, x) if place else y
    return net.classifier(activated(x, "conv_head", "bn2"), "classifier")


def minilm() -> onnx.ModelProto:
    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    make_dim_param_fixed(model.graph, "batch_size", 1)
    make_dim_param_fixed(model.graph, "sequence_length", 128)
    fix_output_shapes(model)
    return model


def exported(repository: str, inputs: Mapping[str, np.ndarray], part: str = "") -> onnx.ModelProto:
    """The last hidden state of a `transformers` model, or of one of its parts, as PyTorch exports it."""
    torch, transformers = import_module("torch"), import_module("transformers")
    model = transformers.AutoModel.from_pretrained(repository, return_dict=False).get_submodule(part)
    arguments, file = tuple(map(torch.from_numpy, inputs.values())), io.BytesIO()
    torch.onnx.export(model.eval(), arguments, file, input_names=[*inputs], opset_version=OPSET, dynamo=False)
    return onnx.load_from_string(file.getvalue())


def image() -> dict[str, np.ndarray]:
    return {"image": np.random.default_rng(0).normal(size=IMAGE).astype(np.float32)}


def text() -> dict[str, np.ndarray]:
    """128 tokens, of which the last 28 are padding."""
    tokens, mask = np.random.default_rng(0).integers(0, 30522, (1, 128)), np.arange(128)[None] < 100
    return {"input_ids": tokens, "attention_mask": mask.astype(np.int64)}


def typed_text() -> dict[str, np.ndarray]:
    return text() | {"token_type_ids": np.zeros((1, 128), np.int64)}


def spectrogram() -> dict[str, np.ndarray]:
    """30 seconds."""
    return {"input_features": np.random.default_rng(0).uniform(-1, 1, (1, 80, 3000)).astype(np.float32)}


class Model(NamedTuple):
    make: Callable[[], onnx.ModelProto]
    inputs: Callable[[], dict[str, np.ndarray]]
    """Seeded values for its arguments, in order."""


MODELS = {
    "resnet18": Model(lambda: resnet("timm/resnet18.a1_in1k"), image),
    "resnet50": Model(lambda: resnet("timm/resnet50.a1_in1k"), image),
    "mobilenetv2": Model(mobilenetv2, image),
    "minilm": Model(minilm, typed_text),
    "distilbert": Model(lambda: exported("distilbert/distilbert-base-uncased", text()), text),
    "whisper": Model(lambda: exported("openai/whisper-tiny", spectrogram(), "encoder"), spectrogram),
}


class Calibration:
    """A few inputs like the benchmark's, as ONNX Runtime's quantizer reads them."""

    def __init__(self) -> None:
        self.images = iter(np.random.default_rng(1).normal(size=(4, *IMAGE)).astype(np.float32))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({"image": image} for image in self.images), None)


def quantized(name: str, is_static: bool) -> onnx.ModelProto:
    """By ONNX Runtime's tools: in QDQ form with a scale for each channel, or else dynamically."""
    tools = import_module("onnxruntime.quantization")
    model = onnx.version_converter.convert_version(MODELS[name].make(), OPSET)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, source := Path(folder, "f32.onnx"))
        if is_static:
            unsigned = tools.QuantType.QUInt8
            tools.quantize_static(source, source, Calibration(), per_channel=True, activation_type=unsigned)
        else:
            tools.quantize_dynamic(source, source, weight_type=tools.QuantType.QInt8)
        return onnx.load(source)


QUANTIZED = {
    f"{name}-int8": Model(partial(quantized, name, MODELS[name].inputs is image), MODELS[name].inputs)
    for name in ("resnet18", "resnet50", "mobilenetv2", "minilm", "distilbert")
}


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
@click.argument("names", nargs=-1, type=click.Choice([*MODELS, *QUANTIZED]))
@click.option("--cache", type=click.Path(path_type=Path), default=CACHE, help="Where the models' folders go.")
def main(names: tuple[str, ...], cache: Path) -> None:
    for name in names or MODELS:
        convert(cache / name, (MODELS | QUANTIZED)[name].make)
        click.echo(cache / name)


if __name__ == "__main__":
    main()
