"""The entry points. A command is a short-lived process, so it never collects garbage or tears down."""

import gc
import os
import signal
import sys
from functools import partial
from importlib import import_module
from typing import NoReturn


def _launch(name: str) -> NoReturn:
    gc.disable()
    sys.setrecursionlimit(10_000)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # See support/signals.py.
    status = 1
    try:
        try:
            import_module(f"iree_lite.cli.{name}").main(prog_name=f"iree-lite-{name}")
        except SystemExit as request:
            status = request.code if isinstance(request.code, int) else 1
        sys.stdout.flush()
        sys.stderr.flush()
    except BrokenPipeError:
        status = 1
    os._exit(status)


opt = partial(_launch, "opt")
compile = partial(_launch, "compile")
run = partial(_launch, "run")
