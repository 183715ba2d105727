"""Runs pure tasks side by side in forked processes, and looks them up in a cache first.

The workers inherit the IR, so nothing is sent to them. They take their tasks from one shared file and leave
their results in files, so none ever waits for another, and none outlives its task if the parent is killed.
"""

import os
import signal
import struct
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import IO

from iree_lite.support.cache import Cache

_NUMBER = struct.Struct("<I")
_RESULT_HEADER = struct.Struct("<IQ")
"""The number of a task, and the size of its result."""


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

    def results(self, tasks: Sequence[Task]) -> list[bytes | None]:
        """The result of each task. It is None if the task failed, or its worker died."""
        cache = self.cache
        keys = [task.key() if cache else b"" for task in tasks]
        results = [cache.load(key) if cache else None for key in keys]

        def run(number: int) -> bytes | None:
            result = tasks[number].work()
            if cache and result is not None:
                cache.store(keys[number], result)
            return result

        missing = [number for number, result in enumerate(results) if result is None]
        processes = min(self.jobs, len(missing))
        found = _in_parallel(run, missing, processes) if processes > 1 else {n: run(n) for n in missing}
        return [found.get(number, result) for number, result in enumerate(results)]


def _claims(queue: IO[bytes]) -> Iterator[int]:
    """The numbers that this process gets. All share the file's offset, so each is read by one."""
    while claim := os.read(queue.fileno(), _NUMBER.size):
        yield _NUMBER.unpack(claim)[0]


def _fork_worker(run: Callable[[int], bytes | None], queue: IO[bytes], output: IO[bytes]) -> int:
    parent = os.getpid()
    if worker := os.fork():
        return worker
    try:
        for number in _claims(queue):
            if os.getppid() != parent:
                break
            if (result := run(number)) is not None:
                output.write(_RESULT_HEADER.pack(number, len(result)) + result)
                output.flush()
    finally:
        os._exit(0)


def _whole_results(output: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    output.seek(0)
    while len(header := output.read(_RESULT_HEADER.size)) == _RESULT_HEADER.size:
        number, size = _RESULT_HEADER.unpack(header)
        if len(result := output.read(size)) == size:
            yield number, result


def _in_parallel(
    run: Callable[[int], bytes | None], numbers: Sequence[int], processes: int
) -> dict[int, bytes | None]:
    """This process is one of those that work, so it does the rest if the system gives it fewer."""
    with ExitStack() as files:
        queue = files.enter_context(tempfile.TemporaryFile())
        queue.write(b"".join(map(_NUMBER.pack, numbers)))
        queue.seek(0)
        workers: dict[int, IO[bytes]] = {}
        try:
            with suppress(OSError):
                for _ in range(processes - 1):
                    output = files.enter_context(tempfile.TemporaryFile())
                    workers[_fork_worker(run, queue, output)] = output
            results = {number: run(number) for number in _claims(queue)}
        except BaseException:
            for worker in workers:
                os.kill(worker, signal.SIGKILL)
            raise
        finally:
            for worker in workers:
                with suppress(ChildProcessError):  # The caller may have told the system to reap them.
                    os.waitpid(worker, 0)
        for output in workers.values():
            results.update(_whole_results(output))
        return results
