"""A line on the terminal that says how far a long compile is. A pipe or a file never gets it."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from iree_lite.pipeline import Driver

_DELAY, _PERIOD = 1.0, 0.2
_USUAL_COLUMNS = 80
_CLEAR = "\r\x1b[K"


@contextmanager
def status_line(text: Callable[[], str]) -> Iterator[None]:
    """Show the latest text after the first second, and leave nothing behind."""
    if not sys.stderr.isatty():
        yield
        return
    done, start = threading.Event(), time.perf_counter()

    def show() -> None:
        while not done.wait(_PERIOD):
            if time.perf_counter() - start >= _DELAY:
                # The cursor goes back to the start of the line, so that a message takes its place.
                columns = os.get_terminal_size(sys.stderr.fileno()).columns or _USUAL_COLUMNS
                sys.stderr.write(f"{_CLEAR}{text()[: columns - 1]}\r")
                sys.stderr.flush()

    (thread := threading.Thread(target=show, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        if time.perf_counter() - start >= _DELAY:
            sys.stderr.write(_CLEAR)


def progress(driver: Driver) -> AbstractContextManager[None]:
    """Show the driver's stage."""
    start = time.perf_counter()
    return status_line(
        lambda: (
            f"{time.perf_counter() - start:.0f} s, {driver.passes_run} passes done, now in {driver.current}"
        )
    )
