"""Tries cases against the interpreter, and shrinks those that fail."""

import gc
import multiprocessing
import pkgutil
import re
import traceback
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection

from xdsl.dialects.builtin import ModuleOp

import iree_lite
from fuzzer.cases import TOOLBOX, Case
from iree_lite import dialects
from iree_lite.interpreter.values import Fault
from iree_lite.passes.syntax import parse_steps
from iree_lite.pipeline import Driver, compile_steps, find_pass, lowers_to_llvm
from iree_lite.runtime import native
from iree_lite.runtime.comparison import Reference
from iree_lite.runtime.guards import run_between_guards
from iree_lite.runtime.interface import Interface, entry_points, interpreted
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.printing import print_module
from iree_lite.target.machines import Options, target_for

SECONDS_PER_CASE = 300


@dataclass(frozen=True)
class Verdict:
    kind: str
    """One of passed, discarded, wrong, refused and crashed."""
    problem: str = ""
    first: tuple[str, ...] | None = None
    """The passes to blame, if they are not the case's own."""

    @property
    def is_failure(self) -> bool:
        return self.kind not in ("passed", "discarded")

    @property
    def signature(self) -> str:
        """The same for failures that are likely to have one cause."""
        words = re.sub(r"[-\d.]*\d|<.*>|\[.*\]", "", self.problem.partition("\n")[0])
        return f"{self.kind}: {' '.join(words.split())[:120]}"

    def lit_test(self, case: Case) -> str:
        return replace(case, first=self.first or case.first).lit_test(self.problem)


Check = Callable[[Case, ModuleOp, Reference], Verdict]


def _compared(problem: str | None) -> Verdict:
    return Verdict("wrong", problem) if problem else Verdict("passed")


def _attempt(work: Callable[[], Verdict]) -> Verdict:
    try:
        return work()
    except Fault as fault:
        return Verdict("wrong", fault.diagnostic.message)
    except CompileError as error:
        return Verdict("refused", f"{error.diagnostic.message}\nat {error.diagnostic.position}")
    except Exception as error:
        frames = traceback.format_tb((error.__cause__ or error).__traceback__, -3)
        return Verdict("crashed", f"{error}\n{''.join(frames)}")


def check_native(case: Case, module: ModuleOp, reference: Reference) -> Verdict:
    """Compile the program, and run it between guard pages. A stray access ends this process."""
    driver, (first, pipeline) = Driver(), case.stages()
    options, codegen = (Options(target_for(cpu), case.strict_fp) for cpu in (case.cpu, case.codegen_cpu))
    if first:
        driver.run(first, module, options)
        module = driver.read(print_module(module), "printed.mlir")
    driver.run(pipeline, module, options)
    driver.run(filter(lowers_to_llvm, compile_steps()), module, codegen)
    run = partial(run_between_guards, native.load(module, codegen)["main"])
    problems = (reference.mismatch(partial(run, at_end=at_end)) for at_end in (False, True))
    return _compared(next(filter(None, problems), None))


def check_each_pass(case: Case, module: ModuleOp, reference: Reference) -> Verdict:
    """Run each pass of the toolbox alone on the program, and interpret what it leaves."""
    driver, options, before = Driver(), Options(target_for(case.cpu), case.strict_fp), print_module(module)

    def check(name: str) -> Verdict:
        driver.run(replace(case, first=(name,)).stages()[0], copy := module.clone(), options)
        if (text := print_module(copy)) == before:
            return Verdict("passed")
        copy = driver.read(text, "printed.mlir")
        return _compared(reference.mismatch(interpreted(copy, entry_points(copy)[0])))

    for name in TOOLBOX:
        if (verdict := _attempt(partial(check, name))).is_failure:
            return Verdict(verdict.kind, f"after {name}: {verdict.problem}", (name,))
    return Verdict("passed")


def judge(case: Case, check: Check) -> Verdict:
    def work() -> Verdict:
        if (program := case.program()) is None:
            return Verdict("discarded", "it has no ops")
        module = Driver().read(program.text, "fuzz.mlir")
        interface = Interface(original := module.clone(), entry_points(original)[0])
        try:
            reference = Reference(interface, program.inputs, program.constants, case.is_strided)
        except CompileError as error:
            return Verdict("discarded", error.diagnostic.message)
        return check(case, module, reference)

    return _attempt(work)


def warm_up() -> None:
    """Do once what each child process would otherwise do again."""
    for module in pkgutil.walk_packages(dialects.__path__, f"{dialects.__name__}."):
        import_module(module.name)
    parse_steps(",".join(TOOLBOX), find_pass)
    iree_lite.compile("func.func @f(%x: tensor<1xf32>) { return }").only.check()
    gc.freeze()


def judge_apart(cases: Sequence[Case], check: Check) -> Generator[Verdict, None, None]:
    """Judge in a child process, and in a new one after a crash or an endless loop."""

    def work(sender: Connection, rest: Sequence[Case]) -> None:
        gc.disable()
        for case in rest:
            sender.send(judge(case, check))

    context, done = multiprocessing.get_context("fork"), 0
    while done < len(cases):
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=work, args=(sender, cases[done:]))
        child.start()
        sender.close()
        try:
            while done < len(cases):
                done += 1
                if not receiver.poll(SECONDS_PER_CASE):
                    yield Verdict("crashed", "it took too long")
                    break
                yield receiver.recv()
        except EOFError:
            yield Verdict("crashed", "the compiler or the code died")
        finally:
            child.kill()
            child.join()


def shrink(case: Case, verdict: Verdict, check: Check) -> tuple[Case, Verdict]:
    """Simplify a case for as long as it fails in the same way."""
    candidates = list(case.simpler())
    with closing(judge_apart(candidates, check)) as verdicts:
        alike = (pair for pair in zip(candidates, verdicts) if pair[1].signature == verdict.signature)
        found = next(alike, None)
    return shrink(*found, check) if found else (case, verdict)
