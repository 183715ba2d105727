"""docs/examples/chat on a tiny decoder with random weights, beside the same model in NumPy."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import iree_lite

EXAMPLE = Path(__file__).parents[2] / "docs/examples/chat"
WIDTH, HEADS, KV_HEADS, HEAD, INNER, VOCABULARY, LAYERS, THETA = 64, 4, 2, 16, 96, 80, 2, 500.0
SHAPES = {
    "input_layernorm": [WIDTH],
    "self_attn.q_proj": [HEADS * HEAD, WIDTH],
    "self_attn.k_proj": [KV_HEADS * HEAD, WIDTH],
    "self_attn.v_proj": [KV_HEADS * HEAD, WIDTH],
    "self_attn.o_proj": [WIDTH, HEADS * HEAD],
    "post_attention_layernorm": [WIDTH],
    "mlp.gate_proj": [INNER, WIDTH],
    "mlp.up_proj": [INNER, WIDTH],
    "mlp.down_proj": [WIDTH, INNER],
}
PROMPT = [3, 77, 5, 41, 0, 12, 12, 60, 29, 8, 79]


def write_model(folder, **changes):
    """Every form holds its matrices almost exactly: they have 16 levels, and each group has the lowest."""
    shapes = {f"layers.{n}.{name}": shape for n in range(LAYERS) for name, shape in SHAPES.items()}
    shapes |= {"embed_tokens": [VOCABULARY, WIDTH], "norm": [WIDTH]}
    random, weights = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        levels = random.integers(-7, 8, shape)
        levels[..., ::32] = -8
        weights[name] = np.float32(levels / 32 if shape[1:] else 1 + levels / 16)
    config = {
        "hidden_size": WIDTH,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "num_hidden_layers": LAYERS,
        "vocab_size": VOCABULARY,
        "rope_theta": THETA,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
    }
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config | changes))
    save_file({f"model.{name}.weight": x for name, x in weights.items()}, folder / "model.safetensors")
    return weights


def last_logits(weights, tokens):
    """Without a cache."""
    count = len(tokens)
    turns = np.exp(1j * np.arange(count)[:, None] * THETA ** -np.linspace(0, 1, HEAD // 2, endpoint=False))

    def normalized(x, name):
        return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * weights[name]

    def heads(x, name):
        split = (x @ weights[name].T).reshape(count, -1, HEAD).swapaxes(0, 1)
        return split.repeat(HEADS // len(split), 0)

    def turned(x):
        return (x[..., : HEAD // 2] + 1j * x[..., HEAD // 2 :]) * turns

    x = np.float64(weights["embed_tokens"][tokens])
    for layer in (f"layers.{n}." for n in range(LAYERS)):
        h = normalized(x, layer + "input_layernorm")
        q, k, v = (heads(h, f"{layer}self_attn.{name}_proj") for name in "qkv")
        shares = np.tril(np.exp((turned(q) @ turned(k).conj().mT).real / np.sqrt(HEAD)))
        mixed = (shares / shares.sum(2, keepdims=True) @ v).swapaxes(0, 1).reshape(count, -1)
        x = x + mixed @ weights[layer + "self_attn.o_proj"].T
        h = normalized(x, layer + "post_attention_layernorm")
        gate, up = (h @ weights[f"{layer}mlp.{name}_proj"].T for name in ("gate", "up"))
        x = x + gate / (1 + np.exp(-gate)) * up @ weights[layer + "mlp.down_proj"].T
    return normalized(x, "norm")[-1] @ weights["embed_tokens"].T


def run(*command, cwd):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    command = list(map(str, command))
    return subprocess.run(command, cwd=cwd, env=os.environ | {"PATH": path}, capture_output=True, text=True)


def test_make_builds_a_program_that_continues_a_prompt(tmp_path):
    weights = write_model(tmp_path / "tiny")
    make = "make", "-f", EXAMPLE / "Makefile", "MODEL=tiny", "EXPORTFLAGS=--context=24 --chunk=8"
    assert (built := run(*make, cwd=tmp_path)).returncode == 0, built.stderr
    assert "iree-lite-compile" not in run(*make, cwd=tmp_path).stdout

    tokens = list(PROMPT)
    while len(tokens) <= 24:
        tokens.append(int(last_logits(weights, tokens).argmax()))
    assert len(set(tokens[len(PROMPT) :])) > 4
    for length in len(PROMPT), 19:  # A chunk and part of one; two chunks, then three tokens.
        done = run("./generate", 100, -1, *tokens[:length], cwd=tmp_path)
        assert [*map(int, done.stdout.split())] == tokens[length:]
        assert (done.returncode, done.stderr) == (1, "generate: the context is full\n")
    assert "not in the vocabulary" in run("./generate", 1, -1, VOCABULARY, cwd=tmp_path).stderr


@pytest.mark.parametrize("flags", ["--form=i8", "--form=i4 --round-activations"])
def test_a_narrow_form_is_the_same_model(tmp_path, flags):
    weights = write_model(tmp_path / "tiny")
    export = sys.executable, EXAMPLE / "export.py", "tiny", "--context=16", "--chunk=12", *flags.split()
    assert (done := run(*export, cwd=tmp_path)).returncode == 0, done.stderr
    model = iree_lite.interpret(
        (tmp_path / "model.mlir").read_text(), parameters=tmp_path / "model.safetensors"
    )
    first = model["prefill"](np.int32([*PROMPT, 0]), 0, len(PROMPT) - 1)
    second = model["decode"](np.int32(PROMPT[-1:]), len(PROMPT) - 1)
    for got, want in (first, last_logits(weights, PROMPT[:-1])), (second, last_logits(weights, PROMPT)):
        np.testing.assert_allclose(got, want, atol=0.05 * abs(want).max())


def test_another_architecture_is_refused(tmp_path):
    write_model(tmp_path / "tiny", attention_bias=True)
    done = run(sys.executable, EXAMPLE / "export.py", "tiny", cwd=tmp_path)
    assert done.returncode == 1 and "attention_bias is True" in done.stderr
    assert not (tmp_path / "model.mlir").exists()
