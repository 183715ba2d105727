#!/usr/bin/env python3
"""Feed mutated valid text to the parsers, and print each input that is not taken or refused cleanly.

MLIR is parsed, verified, printed and read back. With --compile, what is accepted is also compiled.
The corpus is the small pieces of the lit tests and the examples, or else of the PATHS. One input in
twenty goes to the parser of pipelines, of --input values or of expected-error comments instead.
"""

import random
import re
import signal
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import click

from iree_lite.analysis.targets import choose_target
from iree_lite.backend.emit import emit
from iree_lite.cli.expectations import discrepancies
from iree_lite.passes.syntax import PipelineError, parse_steps
from iree_lite.pipeline import BACKEND, Driver, UnknownPass, compile_steps, find_pass
from iree_lite.runtime.literals import parse_literal
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.printing import print_module
from iree_lite.target.machines import Options

ROOT = Path(__file__).resolve().parent.parent
MAX_CHARACTERS = 2500
CPU_SECONDS = 20

TOKEN = re.compile(r'"[^"\n]*"|[%@#!^][\w$.]+|\d+(?:\.\d*)?|x(?=[\d?fib])|[A-Za-z_][\w.]*|\s+|.', re.DOTALL)
# Tokens of one class stand in for each other, which gets past the syntax and on to the verifiers.
CLASSES = [
    re.compile(text) for text in (r"%", r"[\d?]", r"(b?f|[su]?i)\d+$|index$", r"\w+\.\w", r'"', r"\w", r"")
]
EXTREMES = {
    CLASSES[1]: [
        "0",
        "1",
        "-1",
        "?",
        "3",
        "65",
        "1.5",
        "0x7F",
        str(2**31),
        str(2**63 - 1),
        "9" * 30,
        "1e999",
    ],
    CLASSES[2]: [
        "i1",
        "i7",
        "i128",
        "ui8",
        "index",
        "bf16",
        "f64",
        "f80",
        "f8E4M3FN",
        "none",
        "complex<f32>",
    ],
    CLASSES[-1]: [*'()[]{}<>,:=-*"\\\0\u00e9', "->", "{-#", "loc(", "vector<4xf32>", "tensor<f32>", "//"],
}


def class_of(token: str) -> re.Pattern[str]:
    return next(pattern for pattern in CLASSES if pattern.match(token))


def mutated(text: str, other: str, generator: random.Random) -> str:
    """The text with one change to a token, to all tokens like it, or to a line. `other` donates pieces."""
    kind = generator.choice(["token"] * 5 + ["everywhere"] * 2 + ["span", "span", "line", "cut"])
    parts, donated = (x.splitlines(True) if kind == "line" else TOKEN.findall(x) for x in (text, other))
    at = generator.choice([i for i, part in enumerate(parts) if part.strip()] or [0])
    if kind == "cut" or not parts:
        return "".join(parts[:at])
    if kind in ("span", "line"):
        source = generator.choice([parts, donated])
        start = generator.randrange(len(source))
        parts[at : at + generator.randrange(3)] = source[start : start + generator.randrange(3)]
        return "".join(parts)
    old, pattern = parts[at], class_of(parts[at])
    alike = [part for part in {*parts, *donated} if class_of(part) is pattern]
    new = generator.choice(generator.choice([sorted(alike), EXTREMES.get(pattern, sorted(alike))]))
    return "".join(new if i == at or (kind == "everywhere" and x == old) else x for i, x in enumerate(parts))


def corpus(paths: Sequence[Path]) -> Iterator[str]:
    """Each small piece that is valid, in custom and in generic form."""
    for file in (
        file for path in paths for file in (sorted(path.rglob("*.mlir")) if path.is_dir() else [path])
    ):
        text = re.sub(r"(?m)[ \t]*//(?! -----).*\n?", "\n", file.read_text())
        for piece in re.split(r"// -----.*", text):
            aliases = "".join(re.findall(r"(?m)^[#!].*\n", piece))
            for part in [piece] if len(piece) <= MAX_CHARACTERS else re.findall(r"(?ms)^\w.*?^}\n", piece):
                with suppress(CompileError):
                    part = part if part is piece else aliases + part
                    generic = print_module(Driver().read(part, "in.mlir"), generic=True)
                    yield from (x for x in (part, generic) if 40 < len(x) <= MAX_CHARACTERS)


def try_mlir(text: str, compiles: bool) -> str:
    driver = Driver()
    try:
        module = driver.read(text, "in.mlir")
    except CompileError as error:
        assert re.fullmatch(r"in\.mlir:\d+:\d+: error: .{1,600}", str(error)), f"a poor message: {error}"
        return "refused"
    printed = print_module(module)
    assert print_module(driver.read(printed, "printed.mlir")) == printed, "it reads back differently"
    if not compiles:
        return "accepted"
    try:
        options = Options(choose_target(module, None))
        driver.run(compile_steps(), module, options)
        with driver.stage(BACKEND):
            emit(module, options, "obj")
    except CompileError:
        return "refused by a pass"
    return "compiled"


# The smaller parsers, each with valid inputs.
OTHERS: dict[Callable[[str], object], list[str]] = {
    lambda text: parse_steps(text, find_pass): [
        "builtin.module(func.func(cse),tile{sizes=3,5 fuse=true},repeat{max=4}(generalize,canonicalize))",
        "configure{reconfigure sizes=1,0},split-reduction,peel-loops",
    ],
    parse_literal: ["2x2xf32=[1 2][3 4]", "3xi8=1,-2,3", "bf16=0.5", "2xi1=true false", "4x1xf64=nan", "7"],
    lambda text: discrepancies(text, "in.mlir", [], True): [
        "// expected-error-re @+1 {{a{{[0-9]+(b|c)*}}}}\n// expected-remark @below {{x}}\n"
    ],
}


def try_other(parse: Callable[[str], object], text: str) -> str:
    try:
        parse(text)
    except (CompileError, PipelineError, UnknownPass):
        return "refused"
    return "accepted"


class Hang(BaseException):
    """Not an Exception, which the parser would turn into a message."""


def stop(*_: object) -> None:
    raise Hang(f"no answer after {CPU_SECONDS} seconds")


def fuzz(texts: Sequence[str], seeds: range, compiles: bool = False) -> Counter[str]:
    """Count the outcomes. The first input that fails at each place is printed."""
    outcomes, places = Counter[str](), set[object]()
    signal.signal(signal.SIGVTALRM, stop)
    for seed in seeds:
        generator = random.Random(seed)
        parse = generator.choice(list(OTHERS)) if seed % 20 == 0 else None
        text, other = generator.choices(OTHERS[parse] if parse else texts, k=2)
        for _ in range(generator.choice([1, 1, 1, 2, 4])):
            text = mutated(text, other, generator)
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
            outcomes[try_other(parse, text) if parse else try_mlir(text, compiles)] += 1
        except (Exception, Hang) as error:
            outcomes["failed"] += 1
            frame = traceback.extract_tb((error.__cause__ or error).__traceback__)[-1]
            if (place := f"{frame.filename}:{frame.lineno}") not in places:
                places.add(place)
                print(f"// seed {seed}: {error!r:.300}\n// at {place}\n{text}\n// -----", flush=True)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return outcomes


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--count", default=20_000, show_default=True, help="How many inputs to try.")
@click.option("--seed", default=0, show_default=True, help="The seed of the first input.")
@click.option("--compile", "compiles", is_flag=True, help="Also compile the inputs that are accepted.")
def main(paths: Sequence[Path], count: int, seed: int, compiles: bool) -> None:
    texts = list(corpus(paths or [ROOT / "lit_tests", ROOT / "docs/examples"]))
    outcomes = fuzz(texts, range(seed, seed + count), compiles)
    print(f"// From {len(texts)} texts: {', '.join(f'{n} {name}' for name, n in sorted(outcomes.items()))}")
    sys.exit("failed" in outcomes)


if __name__ == "__main__":
    main()
