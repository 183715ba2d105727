"""Compare native code with the interpreter on random programs, and save each failure as a lit test."""

import itertools
import sys
from collections import Counter
from pathlib import Path

import click
from fuzzer.campaign import check_each_pass, check_native, judge_apart, shrink, warm_up
from fuzzer.cases import batch


def _counts(tally: Counter[str]) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in tally.most_common())


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--count", default=200, help="Stop after the seed that brings the checked programs to this.")
@click.option("--seed", "start", default=0, help="The first seed. Each gives about 50 programs.")
@click.option("--length", default=4, help="The most recipes in a program. Each writes a few ops.")
@click.option("--only", type=int, help="Check just the program with this number, of the first seed.")
@click.option("--each-pass", is_flag=True, help="Interpret each pass's output, and compile nothing.")
@click.option("--shrink", "shrinks", is_flag=True, help="Shrink the first failure of each kind.")
@click.option("--output", default="build/fuzz", type=click.Path(path_type=Path), help="Where failures go.")
def main(
    count: int, start: int, length: int, only: int | None, each_pass: bool, shrinks: bool, output: Path
) -> None:
    check = check_each_pass if each_pass else check_native
    total, failures = Counter[str](), dict[str, list[str]]()
    warm_up()
    for seed in itertools.count(start):
        cases = {number: case for number, case in enumerate(batch(seed, length)) if only in (None, number)}
        tally = Counter[str]()
        for verdict, (number, case) in zip(judge_apart([*cases.values()], check), cases.items()):
            tally[verdict.kind] += 1
            if verdict.is_failure:
                if shrinks and verdict.signature not in failures:
                    case, verdict = shrink(case, verdict, check)
                output.mkdir(parents=True, exist_ok=True)
                (output / f"{seed}_{number}.mlir").write_text(verdict.lit_test(case))
                failures.setdefault(verdict.signature, []).append(f"{seed}_{number}")
        total += tally
        click.echo(f"seed {seed}: {_counts(tally)}")
        if only is not None or total.total() - total["discarded"] >= count:
            break
    for signature, names in failures.items():
        click.echo(f"{signature}\n  in {output}: {' '.join(names)}")
    click.echo(f"in all: {_counts(total)}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
