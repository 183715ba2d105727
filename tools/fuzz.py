"""Compare native code with the interpreter on random programs, and save each failure as a lit test."""

import itertools
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from fuzzer.aarch64 import Emulator
from fuzzer.campaign import COMPILE_SECONDS, Campaign, warm_up
from fuzzer.cases import draw
from fuzzer.checks import check_each_pass, check_native
from fuzzer.elements import FAMILIES
from fuzzer.programs import RECIPES

REPORT_EVERY = 250


def _counts(tally: Counter[str]) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in tally.most_common())


def _cost(seconds: Counter[str], programs: int) -> str:
    phases = ", ".join(
        f"{phase} {1000 * time / programs:.0f}" for phase, time in seconds.most_common() if phase
    )
    return f"{1000 * seconds.total() / programs:.0f} ms of CPU time for each program: {phases}"


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--count", default=200, help="How many programs to check, besides those that are discarded.")
@click.option("--seed", default=0, help="Each seed gives its own endless row of programs.")
@click.option("--start", default=0, help="The number of the first program.")
@click.option("--only", type=int, multiple=True, help="Check just the program with this number.")
@click.option("--jobs", "-j", default=1, type=click.IntRange(1), help="How many to check side by side.")
@click.option("--length", default=4, help="The most recipes in a program. Each writes a few ops.")
@click.option("--types", multiple=True, type=click.Choice(list(FAMILIES)), help="Only such element types.")
@click.option("--recipe", "recipes", multiple=True, type=click.Choice(list(RECIPES)), help="Start with this.")
@click.option("--compile-seconds", default=float(COMPILE_SECONDS), help="The CPU time for one compile.")
@click.option("--each-pass", is_flag=True, help="Interpret each pass's output, and compile nothing.")
@click.option("--shrink", "shrinks", is_flag=True, help="Shrink the first failure of each kind.")
@click.option("--output", default="build/fuzz", type=click.Path(path_type=Path), help="Where failures go.")
def main(
    count: int,
    seed: int,
    start: int,
    only: Sequence[int],
    jobs: int,
    length: int,
    types: Sequence[str],
    recipes: Sequence[str],
    compile_seconds: float,
    each_pass: bool,
    shrinks: bool,
    output: Path,
) -> None:
    warm_up()
    scratch = Path(click.get_current_context().with_resource(TemporaryDirectory()))
    check = check_each_pass if each_pass else partial(check_native, emulator=Emulator.build(scratch))
    campaign = Campaign(check, jobs, compile_seconds)
    numbers, names = itertools.tee(only or itertools.count(start))
    cases = (draw(seed, number, length, types, recipes) for number in numbers)

    tally, failures = Counter[str](), dict[str, list[str]]()
    with closing(campaign.judge(cases)) as verdicts:
        for number, (case, verdict) in zip(names, verdicts):
            tally[verdict.kind] += 1
            if verdict.is_failure:
                if shrinks and verdict.signature not in failures:
                    case, verdict = Campaign(check, jobs, compile_seconds).shrink(case, verdict)
                name = f"{seed}_{number}"
                verdict.save(case, output / f"{name}.mlir")
                failures.setdefault(verdict.signature, []).append(name)
                click.echo(f"{name} ({' '.join([case.cpu, *case.unusual])}): {verdict.signature}")
            if tally.total() - tally["discarded"] >= count:
                break
            if tally.total() % REPORT_EVERY == 0:
                click.echo(f"up to program {number}: {_counts(tally)}")

    for signature, failed in failures.items():
        click.echo(f"{signature}\n  in {output}: {' '.join(failed)}")
    click.echo(_cost(campaign.seconds, tally.total()))
    click.echo(f"in all: {_counts(tally)}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
