#!/usr/bin/env python3
"""How many of IREE's dumps of a dispatch run here, and agree with NumPy.

A case is NAME.mlir, and NAME.py with `inputs(rng)`, `expected(*inputs)` and perhaps `TOLERANCE`, a share of
the largest result. IREE compiles it with --mlir-print-ir-after-all. Each dump of a dispatch then takes that
dispatch's place in the program, whose buffers and launches are read from IREE's own host code.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
from xdsl.dialects.builtin import ModuleOp

from iree_lite.interpreter.values import Storage
from iree_lite.pipeline import Driver, InternalError, compile_steps
from iree_lite.runtime import native
from iree_lite.runtime.bisection import Trial, bisect
from iree_lite.runtime.comparison import describe, differing, largest
from iree_lite.runtime.history import History, histories
from iree_lite.runtime.interface import Call, Runner, interpreted
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.dumps import Dump
from iree_lite.support.printing import print_module
from iree_lite.target.machines import Options, target_for

TOOLS = Path(sys.executable).parent
IREE_FLAGS = (
    *("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"),
    *("--mlir-disable-threading", "--mlir-print-ir-after-all", "--compile-to=executable-targets"),
)
UNWRITTEN = 0xA5
NO_EFFECT = r"func|constant|timepoint.*|resource(\.dealloca)?|cmd\.concurrent"
NAME = r"(%[\w#-]+)"


class NotSimulated(Exception):
    """The host code computes something, which `run_program` does not follow."""


def aligned(size: int) -> np.ndarray:
    roomy = np.full(size + 64, UNWRITTEN, np.uint8)
    return roomy[-roomy.ctypes.data % 64 :][:size]


def run_program(host: str, kernels: Mapping[str, Runner], inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Follow the stream ops of an entry point whose sizes are static. Gives the bytes of each result."""
    numbers = {name: int(text) for name, text in re.findall(rf"{NAME} = arith.constant (-?\d+)", host)}
    buffers: dict[str, np.ndarray] = {}
    for number, array in enumerate(inputs):
        buffers[f"%arg{number}"] = aligned(array.nbytes)
        buffers[f"%arg{number}"][:] = array.reshape(-1).view(np.uint8)

    def part(name: str, start: str, size: str) -> np.ndarray:
        return buffers[name][numbers[start] :][: numbers[size]]

    for statement in re.sub(r"\n +(?=(ro|wo|rw) )", " ", host).splitlines():
        op = next(iter(re.findall(r"(?:stream|util|arith|scf|cf)\.([\w.]+)", statement)), None)
        names = re.findall(NAME, statement)
        if op in ("tensor.import", "tensor.export"):
            buffers[names[0]] = buffers[names[1]]
        elif op == "resource.alloca":
            buffers[names[0]] = aligned(numbers[names[-1]])
        elif op == "resource.subview":
            buffers[names[0]] = part(names[1], names[2], names[-1])
        elif op == "cmd.execute":
            buffers |= {inner: buffers[outer] for outer, inner in re.findall(rf"{NAME} as {NAME}", statement)}
        elif op == "timepoint.await":
            awaited = [buffers[name] for name in names[2:] if name in buffers]
            buffers |= {names[0]: awaited[0], **{f"{names[0]}#{n}": x for n, x in enumerate(awaited)}}
        elif op == "cmd.fill":
            bits = re.findall(r": i(\d+) ->", statement)[0]
            part(*names[1:4]).view(f"i{int(bits) // 8}")[:] = numbers[names[0]]
        elif op == "cmd.copy":
            part(names[2], names[3], names[4])[:] = part(names[0], names[1], names[4])
        elif op == "cmd.dispatch":
            name, constants = re.findall(r"::@([\w$]+)(?:\((.*?) :.*?\))? \{", statement)[0]
            ranges = re.findall(rf"{NAME}\[{NAME} for {NAME}\]", statement)
            bindings = {number: (Storage.of(part(*each)), 0) for number, each in enumerate(ranges)}
            words = [numbers[constant] % 2**32 for constant in re.findall(NAME, constants)]
            kernels[name](Call(bindings=bindings, constants=words))
        elif op == "return":
            return [buffers[name] for name in names]
        elif op and not re.fullmatch(NO_EFFECT, op):
            raise NotSimulated(op)
    raise NotSimulated("a function without an end")


class Case:
    def __init__(self, mlir: Path, first_dump: Dump) -> None:
        module = runpy.run_path(str(mlir.with_suffix(".py")))
        self.inputs = [np.asarray(array, order="C") for array in module["inputs"](np.random.default_rng(0))]
        with np.errstate(all="ignore"):
            self.expected = [np.asarray(array, order="C") for array in module["expected"](*self.inputs)]
        self.tolerance = module.get("TOLERANCE", 1e-5)
        self.host = first_dump.text[first_dump.text.rindex("util.func public") :]

    def mismatch(self, kernels: Mapping[str, Runner]) -> str | None:
        results = run_program(self.host, kernels, self.inputs)
        for number, (raw, want) in enumerate(zip(results, self.expected, strict=True)):
            got = raw[: want.nbytes].view(want.dtype).reshape(want.shape)
            if np.any(wrong := differing(got, want, self.tolerance * largest(want))):
                return describe(f"result {number}", got, want, np.asarray(wrong))
        return None


def compiled(module: ModuleOp, name: str) -> Runner:
    options = Options(target_for("host"))
    Driver().run(compile_steps(), module, options)
    return native.load(module, options)[name]


def outcome(case: Case, kernels: Mapping[str, Runner], history: History, dump: Dump, way: str) -> str:
    """One of "agree", "differ: ..." and "refused: ...". The way to run is "interpret" or "compile"."""
    try:
        with Driver().stage("the run"):
            module, function = history.read(dump)
            history.supply_count(function, ())
            if way == "compile":
                runner = compiled(module, history.name)
            else:
                runner = interpreted(module, function, reads_past_the_end=True)
            problem = case.mismatch({**kernels, history.name: runner})
    except (CompileError, InternalError) as error:
        return f"refused: {error}"
    return f"differ: {problem}" if problem else "agree"


def against_numpy(case: Case, found: Sequence[History], way: str, every: int) -> Iterator[tuple[Dump, str]]:
    kernels = {history.name: interpreted(*history.read(history.dumps[0])) for history in found}
    case.mismatch(kernels)  # Raises NotSimulated before there is any outcome.
    for history in found:
        known: dict[str, str] = {}
        for dump in history.dumps:
            if dump.ir not in known:
                is_sampled = (len(known) + len(history.dumps)) % every == 0
                if not is_sampled and "dispatch_config" in dump.ir:
                    with suppress(CompileError):
                        history.read(dump)  # For the count and the globals.
                known[dump.ir] = outcome(case, kernels, history, dump, way) if is_sampled else "skipped"
            yield dump, known[dump.ir]


def against_the_first(found: Sequence[History]) -> Iterator[tuple[Dump, str]]:
    """For a program that `run_program` cannot follow, what --bisect says."""
    for history in found:
        verdict = bisect(history, Trial())
        yield from ((dump, "agree with the first dump") for dump in verdict.agreed)
        yield from ((dump, f"refused: {reason}") for dump, reason in verdict.not_run.items())
        rest = history.dumps[len(verdict.agreed) + len(verdict.not_run) :]
        yield from ((dump, f"differ: {verdict.problem}") for dump in rest)


def reprinted(found: Sequence[History], every: int) -> Iterator[tuple[Dump, str]]:
    """Print each distinct dump, and see whether iree-opt reads that."""
    texts: dict[Dump, str] = {}
    for history in found:
        for number, dump in enumerate({dump.ir: dump for dump in history.dumps}.values()):
            if number % every and "memref.global" not in dump.ir:
                continue
            try:
                texts[dump] = print_module(history.read(dump)[0])
            except CompileError as error:
                yield dump, f"refused: {error}"
    command = [TOOLS / "iree-opt", "--split-input-file", "--mlir-disable-threading", "-o", os.devnull]
    done = subprocess.run(command, input="\n// -----\n".join(texts.values()), capture_output=True, text=True)
    result = (
        f"in a batch that iree-opt refuses: {done.stderr[:500]}" if done.returncode else "read by iree-opt"
    )
    yield from ((dump, result) for dump in texts)


def outcomes(mlir: Path, log: Path, way: str, every: int) -> Iterator[tuple[Dump, str]]:
    found = histories(log.read_text(), str(log))
    # Before the program itself, IREE may compile others, to work out its constants.
    found = [history for history in found if history.dumps[0] is found[-1].dumps[0]]
    if way == "print":
        yield from reprinted(found, every)
    elif found:
        try:
            yield from against_numpy(Case(mlir, found[0].dumps[0]), found, way, every)
        except NotSimulated:
            skipped = ((dump, "skipped") for history in found for dump in history.dumps)
            yield from against_the_first(found) if way == "interpret" else skipped


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--way", type=click.Choice(["interpret", "compile", "print"]), default="interpret")
@click.option("--every", default=1, type=click.IntRange(1), help="Take only one in so many distinct dumps.")
@click.option("--logs", type=click.Path(path_type=Path), help="Keep IREE's output here, and reuse it.")
@click.option("--iree-flags", default="--iree-llvmcpu-target-cpu=znver4", show_default=True)
def main(paths: Sequence[Path], way: str, every: int, logs: Path | None, iree_flags: str) -> None:
    files = [file for path in paths for file in (sorted(path.glob("*.mlir")) if path.is_dir() else [path])]
    total = Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := logs or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for mlir in files:
            if not (log := folder / f"{mlir.stem}.txt").exists():
                command = [TOOLS / "iree-compile", mlir, *IREE_FLAGS, *shlex.split(iree_flags)]
                log.write_bytes(subprocess.run(command, capture_output=True).stderr)

            tally, shown = Counter[str](), set[str]()
            for dump, result in outcomes(mlir, log, way, every):
                kind, _, detail = result.partition(": ")
                tally[kind] += 1
                if detail and (gist := detail.rpartition("error: ")[2]) not in shown:
                    shown.add(gist)
                    print(f"  line {dump.line}, after {dump.pass_name}: {result}")
            print(f"{mlir.stem}: {summary(tally)}", flush=True)
            total += tally
    print(f"{total.total()} dumps: {summary(total)}")


def summary(tally: Counter[str]) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in tally.most_common())


if __name__ == "__main__":
    main()
