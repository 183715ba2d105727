"""iree-lite-run on IREE's dumps: check and time the kernels that their stubs would hold."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

from xdsl.dialects.builtin import AnyFloat, ModuleOp
from xdsl.ir import Operation

from iree_lite.cli.reporting import Source
from iree_lite.cli.stubs import unless_left
from iree_lite.dialects import hal
from iree_lite.dialects.upstream import linalg
from iree_lite.dropin import Settings, executable_in
from iree_lite.passes.syntax import Step
from iree_lite.pipeline import Driver, lowers_to_llvm
from iree_lite.runtime import native
from iree_lite.runtime.comparison import Reference
from iree_lite.runtime.generation import generated
from iree_lite.runtime.guards import guarded
from iree_lite.runtime.interface import Interface, entry_points, name_of
from iree_lite.runtime.native import NativeFunction
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.machines import Options, Target, target_for

_ROW = "{:>10} {:>8} {:>6} {:>10} {:>11}  {:<9}  {}"
_SECONDS = 0.1
Kernel = tuple[Interface, NativeFunction]


def _flops(function: Operation) -> int:
    """One for each op that gives a float, in each trip of a linalg op whose sizes are static."""
    return sum(
        prod(op.loop_sizes)
        * sum(isinstance(t, AnyFloat) for inner in op.body.ops for t in inner.result_types)
        for op in function.walk()
        if isinstance(op, linalg.StructuredOp) and min(op.loop_sizes, default=0) >= 0
    )


def _kernels(source: Source, settings: Settings, machine: Target) -> Iterator[Kernel]:
    driver = Driver(plugins=settings.added.plugins)

    def run(steps: Sequence[Step], module: ModuleOp, options: Options) -> None:
        for step in steps:
            driver.run([step], module, replace(options, target=machine) if lowers_to_llvm(step) else options)

    executable = executable_in(driver.read(source.text, source.name))
    for variant in (op for op in executable.body.ops if isinstance(op, hal.VariantOp)):
        lowered, options = replace(settings, run=run).lowered(variant)
        with driver.stage("the backend"):
            loaded = native.load(lowered, replace(options, target=machine))
        original = ModuleOp([variant.clone()])
        yield from ((Interface(original, f), loaded[name_of(f)]) for f in entry_points(original))


def _seconds(code: NativeFunction, reference: Reference) -> float:
    call = code.bind(reference.interface.prepare(reference.inputs, reference.constants)).repeatable()
    times, deadline = list[float](), time.thread_time() + _SECONDS
    while (start := time.thread_time()) < deadline or len(times) < 3:
        call()
        times.append(time.thread_time() - start)
    return min(filter(None, times), default=_SECONDS / len(times))  # The clock may stand still for a call.


def _measure(source: Source, kernel: Kernel, seed: int, constants: Sequence[int]) -> float | None:
    """Print a kernel's row. Gives its time, or None after an error that says why it has none."""
    (interface, code), verdict, seconds, rates = kernel, "unchecked", None, ["-"] * 3
    try:
        reference, verdict = generated(interface, seed, constants or None), "WRONG"
        if problem := reference.mismatch(guarded(code)):
            raise CompileError(
                interface.function, f"@{interface.name} differs from the interpreter: {problem}"
            )
        seconds, verdict, flops = _seconds(code, reference), "ok", _flops(interface.function)
        size = sum(array.nbytes for array in reference.inputs)
        rates = [
            f"{n:.1f}" if n else "-" for n in (seconds * 1e6, flops / seconds / 1e9, size / seconds / 1e9)
        ]
    except CompileError as error:
        source.show(error.diagnostic)
    memory = -(-code.signature.memory // 1024)
    print(_ROW.format(*rates, code.signature.workgroups, memory, verdict, interface.name), flush=True)
    return seconds


def survey(
    sources: Iterable[AbstractContextManager[Source]],
    seed: int,
    constants: Sequence[int],
    codegen_cpu: str | None,
    **choices: Any,
) -> None:
    times, left, settings = list[float | None](), 0, Settings(**choices)
    for opened in sources:
        with opened as source, Driver().stage("the run"):
            named = target_for(settings.cpu or "host", settings.cpu_features)
            native.require_host(Options(machine := target_for(codegen_cpu) if codegen_cpu else named))
            kernels = unless_left(source, False, partial(list, _kernels(source, settings, machine)))
            if kernels and not times:
                print(_ROW.format("us", "GFLOP/s", "GB/s", "workgroups", "scratch KiB", "check", "dispatch"))
            times += [_measure(source, kernel, seed, constants) for kernel in kernels or ()]
            left += kernels is None
    good = [seconds for seconds in times if seconds is not None]
    print(
        f"{len(good)} of {len(times)} kernel(s) agree with the interpreter, and take "
        f"{sum(good) * 1e6:.1f} us together; {left} executable(s) left to IREE"
    )
    if len(good) < len(times):
        sys.exit(1)
