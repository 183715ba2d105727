"""Tries one case against the interpreter."""

import re
import signal
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random
from typing import NoReturn

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from fuzzer.aarch64 import Emulator
from fuzzer.cases import TOOLBOX, Case
from iree_lite.analysis.signature import signatures
from iree_lite.backend.emit import emit
from iree_lite.compiler.module import Compilation
from iree_lite.compiler.settings import Settings
from iree_lite.interpreter.values import Fault, Unsupported
from iree_lite.pipeline import Driver, compile_steps, lowers_to_llvm
from iree_lite.rewrite.editing import erase_dead
from iree_lite.runtime import native
from iree_lite.runtime.comparison import Reference
from iree_lite.runtime.guards import run_between_guards
from iree_lite.runtime.interface import Interface, Runner, entry_points, interpreted
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.pool import Pool
from iree_lite.support.printing import print_module
from iree_lite.target.machines import Options

INTERPRETER_SECONDS = 2
"""A program that takes the interpreter longer is discarded, since many others can be tried in that time."""
_VERIFIED_SHARE = 1 / 4
Phase = Callable[[str], None]
"""Says what a check does next, such as `compiling`. Each phase is timed, and has a limit."""


@dataclass(frozen=True)
class Verdict:
    kind: str
    """One of passed, discarded, wrong, refused, crashed and slow."""
    problem: str = ""
    first: tuple[str, ...] | None = None
    """The passes to blame, if they are not the case's own."""

    @property
    def is_failure(self) -> bool:
        return self.kind not in ("passed", "discarded")

    @property
    def signature(self) -> str:
        """The same for failures that are likely to have one cause."""
        line = self.problem.partition("\n")[0]
        words = re.sub(r"\b[-\d.]*\d|(?<=[%i])v?\d+|<.*>|\[.*\]| is \S+ but should be .*", "", line)
        return f"{self.kind}: {' '.join(words.split())[:120]}"

    def save(self, case: Case, path: Path) -> None:
        replace(case, first=self.first or case.first).save(path, self.problem)


Check = Callable[[Case, ModuleOp, Reference, Phase], Verdict]


def _compared(problem: str | None) -> Verdict:
    return Verdict("wrong", problem) if problem else Verdict("passed")


def _attempt(work: Callable[[], Verdict]) -> Verdict:
    try:
        return work()
    except Unsupported as error:
        return Verdict("refused", error.diagnostic.message)
    except Fault as fault:
        return Verdict("wrong", fault.diagnostic.message)
    except CompileError as error:
        return Verdict("refused", f"{error.diagnostic.message}\nat {error.diagnostic.position}")
    except Exception as error:
        frames = traceback.format_tb((error.__cause__ or error).__traceback__, -3)
        return Verdict("crashed", f"{error}\n{''.join(frames)}")


def _driver(case: Case) -> Driver:
    """Invalid IR between two passes may well give the right result, so some cases verify after each."""
    return Driver(verify_each=Random(case.salt).random() < _VERIFIED_SHARE)


def _lower_apart(case: Case, module: ModuleOp) -> dict[str, bytes]:
    """Lower as iree-lite-compile does, with each dispatch by itself. Returns the dispatches' objects."""
    driver, settings = _driver(case), Settings(case.options(), case.winograd, tile_sizes=case.tile_sizes)
    run = partial(driver.run, module=module, options=settings.options)
    return Compilation(module, settings, driver, run, Pool(1, None)).lower()


def _to_buffers(case: Case, module: ModuleOp) -> ModuleOp:
    """Run the case's own passes on the whole module."""
    driver, options = _driver(case), case.options()
    first, pipeline = case.stages()
    if first:
        driver.run(first, module, options)
        module = driver.read(print_module(module), "printed.mlir")
    driver.run(pipeline, module, options)
    return module


def _lower(module: ModuleOp, options: Options) -> ModuleOp:
    Driver().run(filter(lowers_to_llvm, compile_steps()), module, options)
    return module


def _with_a_shorter_input(case: Case, reference: Reference, run: Runner) -> str | None:
    """Lower one dynamic size. The code must still be right, or give a status if sizes have to be equal."""
    erase_dead([live := reference.interface.module.clone()])  # Nothing checks the sizes of a dead op.
    interface, inputs = Interface(live, entry_points(live)[0]), list(reference.inputs)
    axes = [
        (number, axis)
        for number, parameter in enumerate([] if case.is_dispatch else interface.parameters())
        for axis, size in enumerate(parameter.shape)
        if size < 0 and inputs[number].shape[axis]
    ]
    if not axes:
        return None
    number, axis = Random(case.salt).choice(axes)
    inputs[number] = np.delete(inputs[number], -1, axis)
    change = f"with axis {axis} of input {number} shorter"
    try:
        with _patience():
            shorter = Reference(interface, inputs, ())
    except Fault as fault:
        is_tiled = case.first or any(op.name == "scf.forall" for op in interface.function.walk())
        if is_tiled or "where it must have size" not in fault.diagnostic.message:
            return None
        try:
            interface.run(run, inputs, ())
        except Fault as failure:
            message = failure.diagnostic.message
            return None if "status" in message else f"{change}: {message}"
        return f"{change}, there is no status for: {fault.diagnostic.message}"
    try:
        problem = shorter.mismatch(run)
    except Fault as failure:
        try:
            Reference(reference.interface, inputs, ())
        except Fault:  # A dead op's sizes do not fit, and were checked after all.
            return None
        problem = failure.diagnostic.message
    return problem and f"{change}: {problem}"


def check_native(
    case: Case, module: ModuleOp, reference: Reference, phase: Phase, emulator: Emulator | None = None
) -> Verdict:
    """Compile the program, and run it between guard pages. A stray access ends this process.

    Code for a CPU that cannot run here is still generated. Unless the emulator runs it, the same tiles
    and vectors are then compiled again, with the host's instructions.
    """
    phase("compiling")
    options = case.options()
    emulator = None if options.target.is_x86 or case.threads or reference.state_after else emulator
    is_foreign = case.runnable_cpu != case.cpu and not emulator
    compiled: dict[str, bytes] = {}
    if case.first or case.threads or is_foreign:
        module = _to_buffers(case, module)
        if is_foreign:
            emit(_lower(module.clone(), options), options, "obj")
            options = case.options(case.runnable_cpu)
        _lower(module, options)
    else:
        compiled = _lower_apart(case, module)

    if emulator:
        object_code = emit(module, options, "obj", "fuzz_", compiled)
        signature = next(each for each in signatures(module, "fuzz_") if each.name == "main")
        phase("running")
        return _compared(reference.mismatch(partial(emulator.run, object_code, signature)))

    run = partial(run_between_guards, native.load(module, options, None, compiled)["main"])
    phase("running")
    problems = (reference.mismatch(partial(run, at_end=at_end)) for at_end in (False, True))
    problem = next(filter(None, problems), None)
    return _compared(problem or _with_a_shorter_input(case, reference, partial(run, at_end=True)))


def check_each_pass(case: Case, module: ModuleOp, reference: Reference, phase: Phase) -> Verdict:
    """Run each pass of the toolbox alone on the program, and interpret what it leaves."""
    driver, before = Driver(), print_module(module)

    def check(name: str) -> Verdict:
        phase("compiling")
        driver.run(replace(case, first=(name,)).stages()[0], copy := module.clone(), case.options())
        if (text := print_module(copy)) == before:
            return Verdict("passed")
        copy = driver.read(text, "printed.mlir")
        phase("interpreting")
        with _patience():
            return _compared(reference.mismatch(interpreted(copy, entry_points(copy)[0])))

    for name in TOOLBOX:
        if (verdict := _attempt(partial(check, name))).is_failure:
            return Verdict(verdict.kind, f"after {name}: {verdict.problem}", (name,))
    return Verdict("passed")


class _OutOfPatience(BaseException):
    """Not an Exception, so that no handler in the interpreter takes it for a fault."""


@contextmanager
def _patience() -> Iterator[None]:
    def give_up(*_: object) -> NoReturn:
        raise _OutOfPatience

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, INTERPRETER_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def judge(case: Case, check: Check, phase: Phase) -> Verdict:
    def work() -> Verdict:
        phase("writing")
        if (program := case.program()) is None:
            return Verdict("discarded", "it has no ops")
        phase("parsing")
        module = Driver().read(program.text, "fuzz.mlir")
        phase("interpreting")
        interface = Interface(original := module.clone(), entry_points(original)[0])
        try:
            with _patience():
                reference = Reference(interface, program.inputs, program.constants, case.is_strided)
        except Unsupported:
            raise
        except Fault as fault:
            return Verdict("discarded", fault.diagnostic.message)
        return check(case, module, reference, phase)

    try:
        return _attempt(work)
    except _OutOfPatience:
        return Verdict("discarded", "the interpreter took too long")
