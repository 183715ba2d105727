"""Run iree-lite-compile on many programs in one process, for compare_commits.py.

Standard input is a JSON list of [text, flags, result path]. Each path is printed before its compile
starts, so that the caller knows which one crashed. This uses only the command line, which any commit has.
"""

import gc
import io
import json
import math
import os
import resource
import sys
import tempfile
import time
from contextlib import redirect_stderr
from pathlib import Path

from iree_lite.cli.compile import main

CPU_SECONDS = 30


def assembly(text: str, flags: list[str]) -> str:
    """The assembly of a program, or `failed:` and the messages."""
    Path("program.mlir").write_text(text)
    with redirect_stderr(io.StringIO()) as messages:
        try:
            main(["program.mlir", "-o", "program.s", *flags])
        except SystemExit as request:
            if request.code:
                return f"failed: {messages.getvalue()}"
    return Path("program.s").read_text()


def compile_all(jobs: list[tuple[str, list[str], str]]) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_CPU)
    for text, flags, path in jobs:
        print(path, flush=True)
        resource.setrlimit(resource.RLIMIT_CPU, (math.ceil(time.process_time()) + CPU_SECONDS, most))
        temporary = Path(f"{path}.{os.getpid()}")
        temporary.write_text(assembly(text, flags))
        temporary.replace(path)


if __name__ == "__main__":
    gc.set_threshold(200_000)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        compile_all(json.load(sys.stdin))
