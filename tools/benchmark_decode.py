#!/usr/bin/env python3
"""Time a language model's prefill and decoding beside ONNX Runtime and llama.cpp, and print a table.

Each of FORMS is a type of weights in docs/examples/chat, or `onnx`: an export with past and present inputs.
Needs `tools/setup models`. llama.cpp takes part if `pip install llama-cpp-python gguf` has built it here.
"""

import ctypes
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import click
import numpy as np
from bench import decoders
from bench.decoders import Decoder
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

import iree_lite
from iree_lite.backend.emit import OPENMP_LIBRARY
from iree_lite.runtime.limits import aligned
from iree_lite.target.machines import target_for

PROMPT, ANSWER = 128, 128
EXTRA_PROMPTS = 5
"""For each round. A prompt takes long enough to meet most of the machine's noise, so it needs more tries."""
TEXT = topics["execmodel"]
"""A chapter of Python's own manual. Every contestant is fed its tokens, whatever it would have chosen."""
TOLERANCE = 1e-3
"""Of the largest logit, between two contestants in f32."""
FORMS = {
    "f32": (["--form=f32"], None),
    "onnx": ([], None),
    "bf16": (["--form=bf16"], "F16"),
    "i8": (["--form=i8", "--round-activations"], "Q8_0"),
    "i4": (["--form=i4", "--round-activations"], "Q4_0"),
}
"""The flags of the export, and llama.cpp's form with as many bits."""


@dataclass
class Contestant:
    """The prompt and each step count with their best time in any round."""

    name: str
    decoder: Decoder
    prefill_seconds: float = np.inf
    step_seconds: np.ndarray = field(default_factory=lambda: np.full(ANSWER, np.inf))
    logits: np.ndarray | None = None
    """For each token of the answer."""

    def run_prompt(self, tokens: Sequence[int]) -> np.ndarray:
        start = time.perf_counter()
        logits = self.decoder.prefill(tokens[:PROMPT])
        self.prefill_seconds = min(self.prefill_seconds, time.perf_counter() - start)
        return logits

    def run(self, tokens: Sequence[int]) -> None:
        logits, rows = self.run_prompt(tokens), []
        for step, token in enumerate(tokens[PROMPT:]):
            rows.append(logits.copy())
            start = time.perf_counter()
            logits = self.decoder.decode(token, PROMPT + step)
            self.step_seconds[step] = min(self.step_seconds[step], time.perf_counter() - start)
        self.logits = np.stack(rows)

    @property
    def rates(self) -> np.ndarray:
        """Tokens a second, in decoding and in prefill."""
        return np.array([1 / self.step_seconds.mean(), PROMPT / self.prefill_seconds])

    def perplexity(self, tokens: Sequence[int]) -> float:
        """Of the answer."""
        assert self.logits is not None
        shifted = self.logits - self.logits.max(1, keepdims=True)
        losses = np.log(np.exp(shifted).sum(1)) - shifted[range(ANSWER), tokens[PROMPT:]]
        return float(np.exp(losses.mean()))


def _reader(array: np.ndarray, streams: int, cpu: str) -> Callable[[], object]:
    """Adds up an array, from so many places in it at once."""
    lanes, each = target_for(cpu).vector_bytes // 4, "\n".join
    rows = array.reshape(streams, -1, lanes)
    memory, vector = f"memref<{'x'.join(map(str, rows.shape))}xf32>", f"vector<{lanes}xf32>"
    text = f"""func.func @read(%m: {memory}) {{
      {each(f"%c{n} = arith.constant {n} : index" for n in {*range(streams), 1, rows.shape[1]})}
      %zero = arith.constant dense<0.0> : {vector}
      %total = scf.for %i = %c0 to %c{rows.shape[1]} step %c1 iter_args(%s{streams} = %zero) -> {vector} {{
        {each(f"%v{n} = vector.load %m[%c{n}, %i, %c0] : {memory}, {vector}" for n in range(streams))}
        %s0 = arith.addf %v0, %zero : {vector}
        {each(f"%s{n} = arith.addf %v{n}, %s{n - 1} : {vector}" for n in range(1, streams))}
        %next = arith.addf %s{streams - 1}, %s{streams} : {vector}
        scf.yield %next : {vector}
      }}
      vector.store %total, %m[%c0, %c0, %c0] : {memory}, {vector}
      return
    }}"""
    function: Any = iree_lite.compile(text, cpu=cpu).only
    return function.runner.bind(function.interface.prepare([rows])).repeatable()


def read_bandwidth(cpu: str, threads: int) -> float:
    """Bytes a second from memory, with the best number of streams."""
    # The odd factor keeps the streams out of each other's cache sets.
    parts = [aligned(np.ones(256 * 500009 // threads // 256 * 256, np.float32)) for _ in range(threads)]
    seconds = []
    with ThreadPoolExecutor(threads) as pool:
        for streams in 1, 2, 4, 8, 16:
            readers = [_reader(part, streams, cpu) for part in parts]
            for _ in range(3):
                start = time.perf_counter()
                list(pool.map(lambda read: read(), readers))
                seconds.append(time.perf_counter() - start)
    return sum(part.nbytes for part in parts) / min(seconds)


def contestants(form: str, model: Path, build: Path, cpu: str, threads: int) -> Iterator[Contestant]:
    """Ours, then the peer."""
    flags, their_form = FORMS[form]
    if form == "onnx":
        yield Contestant("iree-lite", decoders.CompiledOnnx(model, build / "onnx", cpu, threads))
    else:
        yield Contestant(
            "iree-lite", decoders.Example(model, build / form, [*flags, f"--chunk={PROMPT}"], cpu)
        )
    if their_form is None:
        yield Contestant("ONNX Runtime", decoders.OnnxRuntime(model, build / "onnx", threads))
    elif find_spec("llama_cpp"):
        yield Contestant(
            f"llama.cpp {their_form}", decoders.LlamaCpp(model, build / "gguf", their_form, threads)
        )


def row(form: str, threads: int, both: Sequence[Contestant], tokens: Sequence[int], bandwidth: float) -> str:
    ours, peer = both[0], both[1] if both[1:] else None
    if peer and FORMS[form][1] is None:
        want: Any = peer.logits
        if not (error := abs(ours.logits - want).max() / abs(want).max()) <= TOLERANCE:
            sys.exit(f"{form}: the logits are wrong, by {error:.1e}")
    cells = [form, str(threads), peer.name if peer else "-"]
    for phase in 0, 1:
        rates = " / ".join(f"{each.rates[phase]:.1f}" for each in both)
        cells.append(f"{rates} = {ours.rates[phase] / peer.rates[phase]:.2f}x" if peer else rates)
    cells.append(" / ".join(f"{each.perplexity(tokens):.2f}" for each in both))
    if isinstance(example := ours.decoder, decoders.Example):
        cells.append(f"{example.weight_bytes * ours.rates[0] / bandwidth:.0%} of {bandwidth / 1e9:.1f} GB/s")
        cells.append(f"{example.path.stat().st_size / 1e6:.0f} / {example.weight_bytes / 1e6:.0f}")
        cells.append(f"{example.compile_seconds:.0f}")
    else:
        cells[4:5], cells[6:] = ["-"], ["-"] * 3
    return f"| {' | '.join(cells)} |"


@click.command(help=__doc__)
@click.argument("forms", nargs=-1, type=click.Choice(list(FORMS)))
@click.option("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="A name, or a folder.")
@click.option("--cpu", default="host")
@click.option("--threads", "thread_counts", type=click.IntRange(1), multiple=True, default=[1, 2])
@click.option("--rounds", type=click.IntRange(0), default=3, help="0 only exports and compiles.")
@click.option("--build", type=Path, help="Keep the files here, and reuse those that it has.")
def main(
    forms: Sequence[str], model: str, cpu: str, thread_counts: Sequence[int], rounds: int, build: Path | None
) -> None:
    files = ["*config.json", "tokenizer.json", "model.safetensors"]
    folder = Path(model if Path(model).is_dir() else snapshot_download(model, allow_patterns=files))
    tokens = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids[: PROMPT + ANSWER]
    print(
        f"{model} on {target_for(cpu).cpu}: {PROMPT} tokens, then {ANSWER} more. Ours first, then the peer.\n"
    )
    print("| Form | Threads | Peer | Decoding, tokens/s | Prefill, tokens/s | Perplexity ", end="")
    print("| Weights read | Library / weights, MB | Compiling, s |\n|---|--:|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as temporary:
        for threads in thread_counts:
            ctypes.CDLL(OPENMP_LIBRARY).omp_set_num_threads(threads)
            bandwidth = read_bandwidth(cpu, threads) if rounds else 0
            for form in forms or FORMS:
                both = list(contestants(form, folder, (build or Path(temporary)).absolute(), cpu, threads))
                for contestant in both * rounds:
                    contestant.run(tokens)
                for contestant in both * rounds * EXTRA_PROMPTS:
                    contestant.run_prompt(tokens)
                if rounds:
                    print(row(form, threads, both, tokens, bandwidth), flush=True)


if __name__ == "__main__":
    main()
