"""Turn a Llama-style model from Hugging Face into model.mlir and model.safetensors, for iree-lite-compile.

It also writes sizes.h for generate.c, and copies the tokenizer for chat.py.
"""

import argparse
import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import decoder
import ml_dtypes
import numpy as np
from safetensors.numpy import load_file, save_file
from writer import Value

FLOATS = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
BITS = {"i8": 8, "i4": 4}
GROUP = 32
"""So many neighbours in a row of a quantized matrix share a scale."""
REQUIRED = {
    "model_type": "llama",
    "hidden_act": "silu",
    "rope_scaling": None,
    "attention_bias": False,
    "mlp_bias": False,
}
LAYER = {
    "attention_norm": ["input_layernorm"],
    "qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "output": ["self_attn.o_proj"],
    "mlp_norm": ["post_attention_layernorm"],
    "gate": ["mlp.gate_proj"],
    "up": ["mlp.up_proj"],
    "down": ["mlp.down_proj"],
}
"""Each of our tensors, and the checkpoint's that it stacks."""


def folder_of(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(model, allow_patterns=["*config.json", "tokenizer.json", "model*.safetensors"])
    )


def head_size(config: dict[str, Any]) -> int:
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def tensors(folder: Path, config: dict[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    checkpoint = {
        name: x for file in folder.glob("model*.safetensors") for name, x in load_file(file).items()
    }
    sources = {"embedding": ["model.embed_tokens"], "final_norm": ["model.norm"]}
    if not config.get("tie_word_embeddings"):
        sources["head"] = ["lm_head"]
    for layer in range(config["num_hidden_layers"]):
        for name, parts in LAYER.items():
            sources[f"{name}{layer}"] = [f"model.layers.{layer}.{part}" for part in parts]
    for name, parts in sources.items():
        yield name, np.concatenate([checkpoint[f"{part}.weight"] for part in parts]).astype(np.float32)


def frequencies(config: dict[str, Any]) -> np.ndarray:
    """RoPE's angle per position, for the two halves of a head."""
    exponents = np.arange(0, head_size(config), 2, dtype=np.float32) / head_size(config)
    positive = 1 / np.float32(config.get("rope_theta", 10000)) ** exponents
    return np.stack([-positive, positive])


def quantized(matrix: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Integers by group, and f16 scales. The element of the largest magnitude becomes the most negative."""
    groups = matrix.reshape(len(matrix), -1, GROUP)
    extremes = np.take_along_axis(groups, abs(groups).argmax(2)[..., None], 2)
    highest = 2 ** (bits - 1) - 1
    lowest = -highest if bits == 8 else -highest - 1
    scales = (extremes / lowest).astype(np.float16)
    integers = np.rint(groups / np.where(scales == 0, 1, scales)).clip(lowest, highest)
    return integers.astype(np.int8), scales[..., 0]


def stored(name: str, tensor: np.ndarray, form: str) -> Iterator[tuple[str, str, np.ndarray]]:
    """The name, element type and elements of each parameter that holds a tensor."""
    if tensor.ndim == 1:
        yield name, "f32", tensor
    elif form in FLOATS:
        yield name, form, tensor.astype(FLOATS[form])
    elif tensor.shape[1] % GROUP:
        sys.exit(
            f"error: the rows of {name} have {tensor.shape[1]} elements, which is no multiple of {GROUP}"
        )
    else:
        element = "i8" if name in ("embedding", "head") else form  # The logits suffer most from 4 bits.
        integers, scales = quantized(tensor, BITS[element])
        yield name, element, integers
        yield f"{name}_scales", "f16", scales


def two_to_a_byte(integers: np.ndarray) -> np.ndarray:
    pairs = integers.view(np.uint8).reshape(-1, 2)
    return pairs[:, 0] & 15 | pairs[:, 1] << 4


def export(
    folder: Path,
    output: Path,
    form: str,
    context: int = 2048,
    chunk: int = 64,
    rounds_activations: bool = False,
) -> None:
    if output.resolve() == folder.resolve():
        sys.exit("error: the output would replace the model's own model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    for key, wanted in REQUIRED.items():
        if config.get(key, wanted) != wanted:
            sys.exit(f"error: the model's {key} is {config[key]}, and this script knows only {wanted}")

    parameters = [each for name, tensor in tensors(folder, config) for each in stored(name, tensor, form)]
    parameters.append(("frequencies", "f32", frequencies(config)))
    model = decoder.Model(
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        kv_heads=config.get("num_key_value_heads") or config["num_attention_heads"],
        head_size=head_size(config),
        epsilon=config["rms_norm_eps"],
        weights={name: Value(f"@{name}", element, x.shape) for name, element, x in parameters},
        context=context,
        cache_element="f32" if form == "f32" else "f16",
        rounds_activations=rounds_activations,
    )
    data = {name: two_to_a_byte(x) if element == "i4" else x for name, element, x in parameters}
    sizes = {"VOCABULARY": config["vocab_size"], "CONTEXT": context, "CHUNK": chunk}
    (output / "tokenizer").mkdir(parents=True, exist_ok=True)
    for file in folder.glob("tokenizer*.json"):
        shutil.copyfile(file, output / "tokenizer" / file.name)
    save_file(data, output / "model.safetensors")
    (output / "model.mlir").write_text(decoder.module(model, chunk))
    (output / "sizes.h").write_text("".join(f"#define {name} {size}\n" for name, size in sizes.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or a name on Hugging Face")
    parser.add_argument("--output", type=Path, default=Path(), help="the folder to write to")
    parser.add_argument("--form", choices=[*FLOATS, *BITS], default="f32", help="the type of the matrices")
    parser.add_argument("--context", type=int, default=2048, help="the tokens that the cache holds")
    parser.add_argument("--chunk", type=int, default=64, help="the tokens that a call of prefill takes")
    parser.add_argument("--round-activations", action="store_true", help="multiply i8 and i4 by bytes")
    given = parser.parse_args()
    if not 1 <= given.chunk <= given.context:
        parser.error("--chunk must be from 1 to --context")
    export(
        folder_of(given.model), given.output, given.form, given.context, given.chunk, given.round_activations
    )


if __name__ == "__main__":
    main()
