"""A language model as each contestant runs it. Each keeps its files in a folder, and reuses them."""

import ctypes
import json
import re
import subprocess
import sys
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import ml_dtypes  # noqa: F401  It teaches NumPy the checkpoint's bfloat16.
import numpy as np
from safetensors.numpy import load_file

import iree_lite
from bench.contestants import TOOLS
from iree_lite.runtime.limits import aligned

EXAMPLE = Path(__file__).parents[2] / "docs/examples/chat"
CONTEXT = 1024


class Decoder(Protocol):
    def prefill(self, tokens: Sequence[int]) -> np.ndarray:
        """Start afresh, and give the logits of what follows the tokens."""
        ...

    def decode(self, token: int, position: int) -> np.ndarray: ...


class Example:
    """The object of docs/examples/chat."""

    def __init__(self, model: Path, folder: Path, export_flags: Sequence[str], cpu: str) -> None:
        if not (folder / "sizes.h").exists():
            export = [
                sys.executable,
                EXAMPLE / "export.py",
                model,
                f"--output={folder}",
                f"--context={CONTEXT}",
            ]
            subprocess.run([*export, *export_flags], check=True)
        self.path = folder / f"{cpu}.so"
        if not self.path.exists():
            flags = [f"--parameters=={folder / 'model.safetensors'}", f"--cpu={cpu}", "-o", self.path]
            flags += ["--threads=openmp"]
            start = time.perf_counter()
            subprocess.run([TOOLS / "iree-lite-compile", folder / "model.mlir", *flags], check=True)
            self.path.with_suffix(".seconds").write_text(str(time.perf_counter() - start))
        self.compile_seconds = float(self.path.with_suffix(".seconds").read_text())
        self.weight_bytes = (folder / "model.safetensors").stat().st_size
        sizes = dict(re.findall(r"#define (\w+) (\d+)", (folder / "sizes.h").read_text()))
        self.tokens = np.zeros(int(sizes["CHUNK"]), np.int32)
        self.logits = aligned(np.zeros(int(sizes["VOCABULARY"]), np.float32))
        self.library = ctypes.CDLL(str(self.path))

    def _call(self, name: str, tokens: Sequence[int], *numbers: int) -> np.ndarray:
        self.tokens[: len(tokens)] = tokens
        if status := self.library[name](
            self.tokens.ctypes, *map(ctypes.c_int64, numbers), self.logits.ctypes
        ):
            sys.exit(f"{self.path}: {name} gave the status {status}")
        return self.logits

    def prefill(self, tokens: Sequence[int]) -> np.ndarray:
        for position in range(0, len(tokens), len(self.tokens)):
            chunk = tokens[position : position + len(self.tokens)]
            self._call("prefill", chunk, position, len(chunk))
        return self.logits

    def decode(self, token: int, position: int) -> np.ndarray:
        return self._call("decode", [token], position)


def export_onnx(model: Path, path: Path, is_prefill: bool) -> None:
    """Tokens, positions and the past keys and values go in. The last logits and the present come out."""
    import torch
    import transformers

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            settings = {"attn_implementation": "eager", "dtype": torch.float32}
            self.model = transformers.AutoModelForCausalLM.from_pretrained(model, **settings)

        def forward(self, tokens: Any, positions: Any, *past: Any) -> tuple[Any, ...]:
            length = past[0].shape[2] + (tokens.shape[1] if is_prefill else 1)
            mask = torch.zeros(1, 1, 1, length)
            if is_prefill:
                mask = torch.where(torch.arange(length) > positions[:, None, :, None], -torch.inf, mask)
            cache = transformers.DynamicCache(list(zip(past[::2], past[1::2])))
            logits = self.model(tokens, mask, positions, cache, logits_to_keep=1).logits
            return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))

    step, count = Step().eval(), 3 if is_prefill else 1
    config = step.model.config
    names = [f"past{number}" for number in range(2 * config.num_hidden_layers)]
    past = torch.randn(len(names), 1, config.num_key_value_heads, 5, config.head_dim)
    axes = {name: {2: "past"} for name in names}
    axes |= dict.fromkeys(["tokens", "positions"] if is_prefill else [], {1: "count"})  # noqa: RUF024
    inputs = (torch.ones(1, count, dtype=torch.int64), torch.arange(5, 5 + count)[None], *past)
    with warnings.catch_warnings(action="ignore"):
        settings = {"input_names": ["tokens", "positions", *names], "dynamic_axes": axes, "opset_version": 17}
        torch.onnx.export(step, inputs, path.with_suffix(".part"), dynamo=False, **settings)
    path.with_suffix(".part").rename(path)


class OnnxRuntime:
    """One export for each phase. The caller passes each step's present keys and values to the next."""

    def __init__(self, model: Path, folder: Path, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry(
            "session.force_spinning_stop", "1"
        )  # Or it slows the next contestant.
        folder.mkdir(parents=True, exist_ok=True)
        self.sessions = {}
        for phase in "prefill", "decode":
            if not (path := folder / f"{phase}.onnx").exists():
                export_onnx(model, path, phase == "prefill")
            self.sessions[phase] = onnxruntime.InferenceSession(path, options)
        self.inputs = self.sessions["decode"].get_inputs()
        self.past: Sequence[np.ndarray] = ()

    def run(self, phase: str, *inputs: np.ndarray) -> Sequence[Any]:
        return self.sessions[phase].run(None, {each.name: array for each, array in zip(self.inputs, inputs)})

    def prefill(self, tokens: Sequence[int]) -> np.ndarray:
        past = (np.zeros((*each.shape[:2], 0, each.shape[3]), np.float32) for each in self.inputs[2:])
        logits, *self.past = self.run("prefill", np.array([tokens]), np.arange(len(tokens))[None], *past)
        return logits[0, 0]

    def decode(self, token: int, position: int) -> np.ndarray:
        logits, *self.past = self.run("decode", np.array([[token]]), np.array([[position]]), *self.past)
        return logits[0, 0]


class CompiledOnnx(OnnxRuntime):
    """Decodes with our code for ONNX Runtime's file. The prompt is left to ONNX Runtime."""

    def __init__(self, model: Path, folder: Path, cpu: str, threads: int) -> None:
        from fetch_models import OPSET, TO_INPUT

        super().__init__(model, folder, threads)
        del self.sessions["decode"]
        if not (folder / "decode.mlir").exists():
            importing = [
                TOOLS / "iree-import-onnx",
                "decode.onnx",
                "--opset-version",
                str(OPSET),
                "-o",
                "onnx.mlir",
            ]
            subprocess.run(
                [*importing, "--externalize-params", "--save-params-to=decode.irpa"], cwd=folder, check=True
            )
            subprocess.run(
                [TOOLS / "iree-compile", "onnx.mlir", *TO_INPUT, "-o", "decode.mlir"], cwd=folder, check=True
            )
        settings: dict[str, Any] = {
            "cpu": cpu,
            "cache": folder / "cache",
            "threads": "openmp",
        }
        text = (folder / "decode.mlir").read_text()
        self.step = iree_lite.compile(text, parameters={"model": folder / "decode.irpa"}, **settings)

    def run(self, phase: str, *inputs: np.ndarray) -> Sequence[Any]:
        return self.step(*inputs) if phase == "decode" else super().run(phase, *inputs)


def write_gguf(model: Path, path: Path) -> None:
    """In f32 and without a tokenizer, since the benchmark passes numbers."""
    import gguf

    config = json.loads((model / "config.json").read_text())
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    head_size = config["hidden_size"] // heads
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(layers)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in load_file(model / "model.safetensors").items():
        if "q_proj" in name or "k_proj" in name:  # Its RoPE turns neighbours, not the two halves of a head.
            tensor = (
                tensor.reshape(-1, 2, head_size // 2, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            )
        if renamed := names.get_name(name, try_suffixes=[".weight"]):
            writer.add_tensor(renamed, tensor.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class LlamaCpp:
    """Through the C API, with its default settings. `form` is its name for a quantization."""

    def __init__(self, model: Path, folder: Path, form: str, threads: int) -> None:
        import llama_cpp as api

        self.api, self._quiet = api, api.llama_log_callback(lambda level, text, data: None)
        api.llama_log_set(self._quiet, None)
        api.llama_backend_init()
        folder.mkdir(parents=True, exist_ok=True)
        if not (source := folder / "F32.gguf").exists():
            write_gguf(model, source)
        if not (path := folder / f"{form}.gguf").exists():
            wanted = api.llama_model_quantize_default_params()
            wanted.ftype, wanted.nthread = getattr(api, f"LLAMA_FTYPE_MOSTLY_{form}"), 1
            if api.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(wanted)):
                sys.exit(f"llama.cpp could not make {path}")
        self.weight_bytes = path.stat().st_size
        loaded = api.llama_model_load_from_file(bytes(path), api.llama_model_default_params())
        settings = api.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = CONTEXT, threads, threads
        self.context = api.llama_init_from_model(loaded, settings)
        self.vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(loaded))

    def _run(self, tokens: Sequence[int]) -> np.ndarray:
        array = (ctypes.c_int32 * len(tokens))(*tokens)
        if status := self.api.llama_decode(self.context, self.api.llama_batch_get_one(array, len(tokens))):
            sys.exit(f"llama.cpp gave the status {status}")
        return np.ctypeslib.as_array(self.api.llama_get_logits_ith(self.context, -1), [self.vocabulary])

    def prefill(self, tokens: Sequence[int]) -> np.ndarray:
        self.api.llama_memory_clear(self.api.llama_get_memory(self.context), False)
        return self._run(tokens)

    def decode(self, token: int, position: int) -> np.ndarray:
        return self._run([token])
