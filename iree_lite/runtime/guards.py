"""Running native code in a child process, with each buffer against a page that cannot be touched."""

import ctypes
import faulthandler
import mmap
import os
import pickle
import signal
from collections.abc import Callable
from typing import Any

import numpy as np

from iree_lite.interpreter.values import Array, Fault
from iree_lite.runtime.descriptors import LIBC
from iree_lite.runtime.interface import Call, Outcome, Runner
from iree_lite.runtime.native import NativeFunction
from iree_lite.support.diagnostics import Diagnostic

_FILLER = 0xA5


def run_between_guards(function: NativeFunction, call: Call, at_end: bool) -> Outcome:
    margins: list[np.ndarray] = []

    def place(raw: np.ndarray, alignment: int) -> np.ndarray:
        page = mmap.PAGESIZE
        room = (raw.size // page + 1) * page
        whole = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
        for guard in (0, page + room):
            if LIBC.mprotect(ctypes.c_void_p(whole.ctypes.data + guard), ctypes.c_size_t(page), 0):
                raise OSError(ctypes.get_errno(), "mprotect failed")
        start = page + (room - raw.size) // alignment * alignment * at_end
        whole[page : page + room] = _FILLER
        whole[start : start + raw.size] = raw
        margins.extend((whole[page:start], whole[start + raw.size : page + room]))
        return whole[start : start + raw.size]

    outcome = function.bind(call, place).run()
    if any((margin != _FILLER).any() for margin in margins):
        raise Fault("the code wrote outside a buffer")
    return outcome


def _in_child(work: Callable[[], Any]) -> Any:
    """What `work` returns when run in a forked process, whose crash becomes a fault here."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            faulthandler.disable()
            try:
                answer = work()
            except Fault as fault:
                answer = fault.diagnostic
            with open(writing, "wb") as pipe:
                pickle.dump(answer, pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        data = pipe.read()
    if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) < 0:
        outside = ": it touched memory outside a buffer" * (-status == signal.SIGSEGV)
        raise Fault(f"the code died of {signal.Signals(-status).name}{outside}")
    if not data:
        raise Fault("the code could not be called")
    if isinstance(answer := pickle.loads(data), Diagnostic):
        raise Fault(answer.message, at=answer.position)
    return answer


def guarded(function: NativeFunction, once: bool = False) -> Runner:
    """Runs the function with each buffer just before a guard page. Unless `once`, also just after one."""

    def run(call: Call) -> Outcome:
        written = [storage.bytes for storage, _ in call.bindings.values()]
        written += [call.state.bytes] if call.state else []

        def work(at_end: bool) -> Any:
            outcome = run_between_guards(function, call, at_end)
            groups = [[np.array(x.data) for x in group] for group in (outcome.results, outcome.arguments)]
            return *groups, written

        if not once:
            _in_child(lambda: work(at_end=False) and None)
        results, arguments, contents = _in_child(lambda: work(at_end=True))
        for buffer, raw in zip(written, contents):
            buffer[:] = raw
        if call.state:
            call.state.is_initialized = True
        return Outcome([*map(Array, results)], [*map(Array, arguments)])

    return run
