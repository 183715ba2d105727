"""A line on the terminal that says how far a long compile is. A pipe or a file never gets it."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from iree_lite.pipeline import Driver

_DELAY, _PERIOD = 1.0, 0.2
_CLEAR = "\r\x1b[K"


@contextmanager
def progress(driver: Driver) -> Iterator[None]:
    """Show the driver's stage after the first second, and leave nothing behind."""
    if not sys.stderr.isatty():
        yield
        return
    done, start = threading.Event(), time.perf_counter()

    def show() -> None:
        while not done.wait(_PERIOD):
            if (seconds := time.perf_counter() - start) >= _DELAY:
                # The cursor goes back to the start of the line, so that a message takes its place.
                sys.stderr.write(
                    f"{_CLEAR}{seconds:.0f} s, {driver.passes_run} passes done, now in {driver.current}\r"
                )
                sys.stderr.flush()

    (thread := threading.Thread(target=show, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        if time.perf_counter() - start >= _DELAY:
            sys.stderr.write(_CLEAR)
