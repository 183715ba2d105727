#!/usr/bin/env python3
"""Time random programs of realistic sizes beside IREE, and list those where iree-lite does worst.

Each time is kept in the folder as it is measured, beside its program, and a run goes on from there.
"""

import json
import sys
import tempfile
from dataclasses import asdict, dataclass
from itertools import compress
from math import inf
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import click
import numpy as np
from bench import contestants
from bench.programs import Program
from bench.random_programs import random_program, viewing_results
from bench.suites import Case

import iree_lite

TARGET = 1.25
"""The most that a program may take, in IREE's time."""
_VERSION = 1


@dataclass(frozen=True)
class Times:
    """In seconds of CPU time."""

    recipes: str
    ours: float
    iree: float
    """Infinite if IREE cannot compile or run the program."""
    copy: float
    """To copy as many bytes as the results have."""
    viewed: float = 0
    """The share of those bytes that only show an argument or a constant."""

    @property
    def ratio(self) -> float:
        """IREE may return views, or write over an argument, where we have to fill the caller's buffers.

        So it is charged for copying the views, and in all for no less than copying every result.
        """
        return self.ours / max(self.iree + self.viewed * self.copy, self.copy)

    def row(self, number: int) -> str:
        iree, ratio = (f"{self.iree * 1e6:,.0f}", f"{self.ratio:.2f}x") if self.iree < inf else ("fails", "")
        cells = [number, self.recipes, f"{self.ours * 1e6:,.0f}", iree, ratio, f"{self.copy * 1e6:,.0f}"]
        return f"| {' | '.join(map(str, cells))} |"


HEADER = (
    "| Program | Recipes | Ours, µs | IREE, µs | Ratio | Copying the results, µs |\n|--:|---|--:|--:|--:|--:|"
)


def measure(recipes: str, program: Program, rounds: int) -> Times:
    """The contestants take turns. There is no second round if iree-lite is far ahead."""
    assert program.inputs is not None
    inputs: list[Any] = [
        x if np.isscalar(x) else contestants.aligned(x) for x in program.inputs(np.random.default_rng())
    ]
    function: Any = iree_lite.compile(program.text, cpu="host").only
    arrays = [*map(np.asarray, inputs)]
    sizes = [np.asarray(result).nbytes for result in function.results(*arrays)]
    result_bytes = sum(sizes)
    viewed = sum(compress(sizes, viewing_results(program.text))) / max(result_bytes, 1)
    bound = function.runner.bind(function.interface.prepare(arrays), contestants.aligned)
    ours = contestants.timer(bound.repeatable(), on_cpu=True)
    source, destination = (np.ones(result_bytes, np.uint8) for _ in range(2))
    copy = contestants.timer(lambda: np.copyto(destination, source), on_cpu=True)()

    times = Times(recipes, inf, inf, copy, viewed)
    with tempfile.TemporaryDirectory() as folder:
        peers = dict(contestants.iree(Case(recipes, program), "host", inputs, Path(folder), on_cpu=True))
        for _ in range(rounds):
            iree = min([times.iree, *(peer() for peer in peers.values())])
            times = Times(recipes, min(times.ours, ours()), iree, copy, viewed)
            if times.ratio < 1 / TARGET:
                break
    return times


def load(path: Path, program: Program) -> Times | None:
    """The times of an earlier run, unless the fuzzer has since come to write another program."""
    source = path.with_suffix(".mlir")
    is_same = path.exists() and source.exists() and source.read_text() == program.text
    entry = json.loads(path.read_text()) if is_same else {}
    return Times(**entry["times"]) if entry.get("version") == _VERSION else None


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--count", default=300, help="How many programs.")
@click.option("--seed", default=0, help="Each seed gives its own endless row of programs.")
@click.option("--start", default=0, help="The number of the first program.")
@click.option("--only", type=int, multiple=True, help="Time just the program with this number, afresh.")
@click.option("--again", default=inf, metavar="RATIO", help="Time those again that were over this ratio.")
@click.option("--rounds", default=3, type=click.IntRange(1), help="How often each contestant is timed.")
@click.option("--worst", default=20, help="How many programs to list.")
@click.option("--output", default="build/random", type=click.Path(path_type=Path), help="The folder.")
def main(
    count: int, seed: int, start: int, only: list[int], again: float, rounds: int, worst: int, output: Path
) -> None:
    output.mkdir(parents=True, exist_ok=True)
    measured: dict[int, Times] = {}
    for number in only or range(start, start + count):
        path = output / f"{seed}_{number}.json"
        recipes, program = random_program(seed, number)
        times = load(path, program)
        if times is None or only or times.ratio > again:
            path.unlink(missing_ok=True)
            path.with_suffix(".mlir").write_text(program.text)
            times = measure(recipes, program, rounds)
            path.write_text(json.dumps({"version": _VERSION, "times": asdict(times)}))
            click.echo(times.row(number), err=True)
        measured[number] = times

    compared = {number: times for number, times in measured.items() if times.iree < inf}
    click.echo(HEADER)
    for number in sorted(compared, key=lambda number: -compared[number].ratio)[:worst]:
        click.echo(compared[number].row(number))
    ratios = [times.ratio for times in compared.values()]
    over = sum(ratio > TARGET for ratio in ratios)
    click.echo(f"\nIREE runs {len(ratios)} of {len(measured)} programs. {over} take over {TARGET}x its time.")
    if ratios:
        click.echo(f"The geometric mean of the ratios is {geometric_mean(ratios):.2f}x.")
    sys.exit(over > 0)


if __name__ == "__main__":
    main()
