#!/usr/bin/env python3
"""Answer a prompt. Hugging Face's tokenizer turns text into numbers and back; `generate` does the rest."""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path

os.environ.update(USE_TORCH="0", TRANSFORMERS_VERBOSITY="error", TOKENIZERS_PARALLELISM="false")

from tokenizers.decoders import DecodeStream
from transformers import PreTrainedTokenizerFast

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("prompt")
parser.add_argument("--tokens", type=int, default=256, help="the longest answer")
given = parser.parse_args()

signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # End quietly in a pipeline, as after `head`.
folder = Path(__file__).absolute().parent
tokenizer = PreTrainedTokenizerFast.from_pretrained(folder / "tokenizer")
prompt = tokenizer.apply_chat_template(
    [{"role": "user", "content": given.prompt}], add_generation_prompt=True
)
command = [folder / "generate", *map(str, [given.tokens, tokenizer.eos_token_id, *prompt])]
with subprocess.Popen(command, stdout=subprocess.PIPE) as generator:
    stream = DecodeStream(skip_special_tokens=True)
    for line in generator.stdout:
        print(stream.step(tokenizer.backend_tokenizer, int(line)) or "", end="", flush=True)
print()
sys.exit(generator.returncode)
