"""Networks with dynamic sizes, their twins with fixed ones, and calls with descriptors."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from fetch_models import IMAGE, MODELS
from huggingface_hub import hf_hub_download
from onnxruntime.tools.onnx_model_utils import fix_output_shapes, make_dim_param_fixed

Sizes = Mapping[str, int]
"""A value for each of a model's symbolic sizes."""


class DynamicModel(NamedTuple):
    make: Callable[[], onnx.ModelProto]
    inputs: Callable[..., list[np.ndarray]]
    """Seeded values for its arguments, given its sizes."""
    sizes: Sequence[Sizes]
    """Those that it is timed at."""

    def twin(self, sizes: Sizes) -> onnx.ModelProto:
        model = self.make()
        for name, size in sizes.items():
            make_dim_param_fixed(model.graph, name, size)
        fix_output_shapes(model)
        return model


def _minilm() -> onnx.ModelProto:
    return onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def _resnet18() -> onnx.ModelProto:
    model = MODELS["resnet18"].make()
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch_size"
    return model


def _text(batch_size: int, sequence_length: int) -> list[np.ndarray]:
    """The last fifth of the tokens is padding."""
    tokens = np.random.default_rng(0).integers(0, 30522, (batch_size, sequence_length))
    mask = np.broadcast_to(np.arange(sequence_length) < sequence_length * 0.8, tokens.shape)
    return [tokens, mask.astype(np.int64), np.zeros_like(tokens)]


def _images(batch_size: int) -> list[np.ndarray]:
    return [np.random.default_rng(0).normal(size=(batch_size, *IMAGE[1:])).astype(np.float32)]


DYNAMIC_MODELS = {
    "dynamic-minilm": DynamicModel(
        _minilm, _text, [{"batch_size": 1, "sequence_length": length} for length in (7, 128, 384)]
    ),
    "dynamic-resnet18": DynamicModel(_resnet18, _images, [{"batch_size": batch} for batch in (1, 8)]),
}


def _descriptor(array: np.ndarray) -> Any:
    strides = (stride // array.itemsize for stride in array.strides)
    fields = [array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides]
    return (ctypes.c_int64 * len(fields))(*fields)


def with_descriptors(function: Any, inputs: Sequence[np.ndarray], got: np.ndarray) -> Callable[[], int]:
    """A call of a `_mlir_ciface_` function that copies its one result to `got` and frees it."""
    result, arguments = _descriptor(got), [*map(_descriptor, inputs)]
    free = ctypes.CDLL(None).free

    def call() -> int:
        if status := function(result, *arguments):
            return status
        assert tuple(result[3 : 3 + got.ndim]) == got.shape
        ctypes.memmove(got.ctypes.data, result[1], got.nbytes)
        free(ctypes.c_void_p(result[0]))
        return 0

    return call
