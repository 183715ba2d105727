"""The entry points. A command is a short-lived process, so it never collects garbage or tears down."""

import gc
import os
import signal
import sys
from contextlib import nullcontext, suppress
from functools import partial
from importlib import import_module
from typing import NoReturn


def _reserve_closed_streams() -> None:
    """Put the null device in the place of each closed standard stream, or the next file opened would get it.

    Input and output are opened the wrong way round, so that using them fails. Messages are just lost.
    """
    streams = ("stdin", "r", os.O_WRONLY), ("stdout", "w", os.O_RDONLY), ("stderr", "w", os.O_WRONLY)
    for name, mode, access in streams:
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode, errors="backslashreplace"))


def _launch(name: str) -> NoReturn:
    gc.disable()
    _reserve_closed_streams()
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # See support/signals.py.
    status = 1
    try:
        try:
            import_module(f"iree_lite.cli.{name}").main(prog_name=f"iree-lite-{name}")
        except SystemExit as request:
            status = request.code if isinstance(request.code, int) else 1
        with suppress(OSError) if status else nullcontext():  # A failed write has been reported already.
            sys.stdout.flush()
        sys.stderr.flush()
    except BrokenPipeError:
        status = 1
    except OSError as error:  # Files report their own errors, so this is a standard stream's.
        status = 1
        with suppress(OSError):
            print(f"error: cannot write the standard output: {error.strerror}", file=sys.stderr, flush=True)
    os._exit(status)


opt = partial(_launch, "opt")
compile = partial(_launch, "compile")
run = partial(_launch, "run")
