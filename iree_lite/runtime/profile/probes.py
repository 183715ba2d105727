"""Native code that logs what profiled code reports, and where a timer interrupts it.

A Python callback would take longer than a small nest, and Python's signal handlers wait for a call to end.
"""

import ctypes
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from iree_lite.backend import jit
from iree_lite.backend.emit import compile_llvm_ir
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.machines import target_for

MARK, SIZE = "iree_lite_profile_mark", "iree_lite_profile_size"
"""What the code calls: with a nest's number as it begins, and before that with each of its dynamic sizes."""
IS_SIZE = -2

_PERIOD_NANOSECONDS = 197_000
"""Long beside an interrupt, which takes some microseconds, and not round, so as to keep step with no loop."""
_CAPACITY = 2**18
_SA_SIGINFO, _SA_RESTART, _SIGEV_THREAD_ID = 4, 0x10000000, 4
_PROGRAM_COUNTER = {True: 168, False: 440}
"""Its offset in Linux's ucontext_t on x86-64, and on AArch64."""

# A log is its length, and then its numbers. When it is full, the last one is overwritten.
_PROBES = """
target triple = "{triple}"
@reports = dso_local global [{capacity} x i64] zeroinitializer
@samples = dso_local global [{capacity} x i64] zeroinitializer
declare i32 @clock_gettime(i32, ptr)

define internal void @append(ptr %log, i64 %number) {{
  %length = load i64, ptr %log
  %more = add i64 %length, 1
  %next = call i64 @llvm.umin(i64 %more, i64 {last})
  %slot = getelementptr i64, ptr %log, i64 %next
  store i64 %number, ptr %slot
  store i64 %next, ptr %log
  ret void
}}
define dso_local void @{mark}(i64 %number) {{
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 {clock}, ptr %time)
  %seconds = load i64, ptr %time
  %field = getelementptr i64, ptr %time, i64 1
  %nanoseconds = load i64, ptr %field
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %nanoseconds
  call void @append(ptr @reports, i64 %number)
  call void @append(ptr @reports, i64 %now)
  ret void
}}
define dso_local void @{size}(i64 %size) {{
  call void @append(ptr @reports, i64 {is_size})
  call void @append(ptr @reports, i64 %size)
  ret void
}}
define dso_local void @handler(i32 %signal, ptr %info, ptr %context) {{
  %field = getelementptr i8, ptr %context, i64 {program_counter}
  %address = load i64, ptr %field
  call void @append(ptr @samples, i64 %address)
  ret void
}}"""


class _SignalAction(ctypes.Structure):
    _fields_ = (
        ("handler", ctypes.c_void_p),
        ("mask", ctypes.c_uint64 * 16),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


class _SignalEvent(ctypes.Structure):
    _fields_ = (
        ("value", ctypes.c_void_p),
        ("signal", ctypes.c_int),
        ("notify", ctypes.c_int),
        ("thread", ctypes.c_int),
        ("padding", ctypes.c_int * 11),
    )


@contextmanager
def _interrupts(handler: int) -> Iterator[None]:
    """Have this thread run a signal handler at short intervals."""
    system, timer, earlier = ctypes.CDLL("librt.so.1"), ctypes.c_void_p(), _SignalAction()
    event = _SignalEvent(signal=signal.SIGPROF, notify=_SIGEV_THREAD_ID, thread=threading.get_native_id())
    if system.timer_create(time.CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(timer)):
        raise CompileError(None, "the system gives no timer for the profile")
    action = _SignalAction(handler=handler, flags=_SA_SIGINFO | _SA_RESTART)
    system.sigaction(signal.SIGPROF, ctypes.byref(action), ctypes.byref(earlier))
    try:
        system.timer_settime(timer, 0, (ctypes.c_int64 * 4)(*[0, _PERIOD_NANOSECONDS] * 2), None)
        yield
    finally:
        system.timer_delete(timer)
        system.sigaction(signal.SIGPROF, ctypes.byref(earlier), None)


class Probes:
    def __init__(self) -> None:
        host = target_for("host")
        text = _PROBES.format(
            triple=host.triple,
            capacity=_CAPACITY + 1,
            last=_CAPACITY,
            mark=MARK,
            size=SIZE,
            is_size=IS_SIZE,
            clock=time.CLOCK_MONOTONIC,
            program_counter=_PROGRAM_COUNTER[host.is_x86],
        )
        self._library = jit.load(compile_llvm_ir(text, host), [MARK, SIZE, "handler", "reports", "samples"])
        self.imports = {name: self._library.address(name) for name in (MARK, SIZE)}

    def _emptied(self, name: str) -> np.ndarray:
        log = np.asarray((ctypes.c_int64 * (_CAPACITY + 1)).from_address(self._library.address(name)))
        log[0] = 0
        return log

    def reports(self, work: Callable[[], object]) -> tuple[int, list[list[int]], int]:
        """When the work began, what it reported, and when it ended. Times are in nanoseconds.

        A report is a mark and its time, or `IS_SIZE` and a size.
        """
        log = self._emptied("reports")
        start = time.monotonic_ns()
        work()
        stop = time.monotonic_ns()
        return start, log[1 : min(log[0], _CAPACITY - 2) + 1].reshape(-1, 2).tolist(), stop

    def samples(self, work: Callable[[], object], seconds: float) -> np.ndarray:
        """The address at which each interrupt met this thread, while it did the work again and again."""
        log, deadline = self._emptied("samples"), time.perf_counter() + seconds
        with _interrupts(self._library.address("handler")):
            work()
            while time.perf_counter() < deadline:
                work()
        return log[1 : log[0] + 1].copy()
