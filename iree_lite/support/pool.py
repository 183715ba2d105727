"""Runs pure tasks side by side in forked processes, and looks them up in a cache first.

The workers inherit the IR, so nothing is sent to them. They take their tasks from one shared file and leave
their results in files, so none ever waits for another, and none outlives its task if the parent is killed.
"""

import os
import signal
import struct
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import IO

from iree_lite.support.cache import Cache

_NUMBER = struct.Struct("<I")
_RESULT_HEADER = struct.Struct("<IQ")
"""The number of a task, and the size of its result."""
_Run = Callable[[Iterable[int]], Iterator[tuple[int, bytes]]]


@dataclass(frozen=True)
class Task:
    key: Callable[[], bytes]
    """A digest of all that the result depends on. It is only computed if there is a cache."""
    work: Callable[[], bytes | None]
    """Gives the result, or None if it fails."""


@dataclass(frozen=True)
class Pool:
    jobs: int = 1
    cache: Cache | None = None

    def results(self, tasks: Sequence[Task]) -> Iterator[tuple[int, bytes]]:
        """The number and the result of each task, in no fixed order. The workers go on between results.

        A task that fails has no result, and nor has one whose worker dies.
        """
        cache = self.cache
        keys = [task.key() if cache else b"" for task in tasks]
        stored = {number: result for number, key in enumerate(keys) if cache and (result := cache.load(key))}
        missing = [number for number in range(len(tasks)) if number not in stored]

        def run(numbers: Iterable[int]) -> Iterator[tuple[int, bytes]]:
            for number in numbers:
                if result := tasks[number].work():
                    if cache:
                        cache.store(keys[number], result)
                    yield number, result

        # Taking the stored results is work for this process too.
        helpers = min(self.jobs, len(missing) + bool(stored)) - 1
        if helpers < 1:
            yield from chain(stored.items(), run(missing))
            return
        with tempfile.TemporaryFile() as queue, _workers(helpers, run, missing, queue) as workers:
            for result in chain(stored.items(), run(_claims(queue))):
                yield result
                for worker in workers:
                    yield from worker.new_results()
            for worker in workers:
                worker.wait()
                yield from worker.new_results()


def _claims(queue: IO[bytes]) -> Iterator[int]:
    """The numbers that this process gets. All share the file's offset, so each is read by one."""
    while claim := os.read(queue.fileno(), _NUMBER.size):
        yield _NUMBER.unpack(claim)[0]


class _Worker:
    """A forked process that takes tasks from the queue until there are none."""

    def __init__(self, run: _Run, queue: IO[bytes], output: IO[bytes]) -> None:
        self._output, self._offset = output.fileno(), 0
        parent = os.getpid()
        self._pid = os.fork()
        if self._pid:
            return
        try:
            for number, result in run(takewhile(lambda _: os.getppid() == parent, _claims(queue))):
                output.write(_RESULT_HEADER.pack(number, len(result)) + result)
                output.flush()
        finally:
            os._exit(0)

    def new_results(self) -> Iterator[tuple[int, bytes]]:
        """Those that have been written whole since the last call."""
        while len(header := os.pread(self._output, _RESULT_HEADER.size, self._offset)) == _RESULT_HEADER.size:
            number, size = _RESULT_HEADER.unpack(header)
            result = os.pread(self._output, size, self._offset + len(header))
            if len(result) < size:
                return
            self._offset += len(header) + size
            yield number, result

    def wait(self) -> None:
        with suppress(ChildProcessError):  # The caller may have told the system to reap its children.
            os.waitpid(self._pid, 0)
        self._pid = 0

    def stop(self) -> None:
        if self._pid:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            self.wait()


@contextmanager
def _workers(count: int, run: _Run, numbers: Sequence[int], queue: IO[bytes]) -> Iterator[list[_Worker]]:
    """Fill the queue, and start as many of `count` workers as the system allows."""
    queue.write(b"".join(map(_NUMBER.pack, numbers)))
    queue.seek(0)
    workers: list[_Worker] = []
    with ExitStack() as cleanup:
        with suppress(OSError):
            for _ in range(count):
                workers.append(_Worker(run, queue, cleanup.enter_context(tempfile.TemporaryFile())))
                cleanup.callback(workers[-1].stop)
        yield workers
