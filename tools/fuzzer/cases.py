"""A case is a random program and a way to compile it. Hypothesis draws them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import hypothesis
import numpy as np
from hypothesis import strategies as st

from fuzzer.programs import COMMON, RECIPES, Program, write
from fuzzer.writer import Writer
from iree_lite.passes.syntax import Step, parse_steps, spelling
from iree_lite.pipeline import compile_steps, find_pass, lowers_to_llvm
from iree_lite.runtime.interface import type_of
from iree_lite.target.machines import host_can_run, target_for

TOOLBOX = (
    *("fuse-linalgext", "vectorize-extract", "decompose-winograd", "vectorize", "bufferize"),
    *("tile{sizes=2,3,4}", "tile{sizes=0,5,2,3 fuse}", "tile{sizes=4 fuse}", "tile-and-fuse"),
    *("generalize", "fuse-elementwise", "fold-reshapes-by-expansion", "split-reduction", "peel-loops"),
    *("swap-slice-of-pad", "generalize-pad", "vectorize-pad", "canonicalize", "cse"),
)
DRAWS = 150
"""How many cases hypothesis draws from one seed."""
_LARGEST = (3, 9, 9, 20, 20, 40, 70, 150)
_PLAIN = {
    **dict.fromkeys(("first", "dynamic_share", "config_share"), 0),
    **dict.fromkeys(("is_dispatch", "is_strided", "strict_fp"), False),
}


@dataclass(frozen=True)
class Case:
    steps: tuple[tuple[str, str], ...]
    """Each recipe, with a seed of its own."""
    salt: str
    largest: int
    dynamic_share: float
    config_share: float
    is_dispatch: bool
    is_strided: bool
    cpu: str
    strict_fp: bool
    tile_sizes: tuple[int, ...]
    first: tuple[str, ...] | int
    """What runs before the IR is printed, read back and compiled: passes, or so many of the pipeline's."""

    def program(self) -> Program | None:
        writer = Writer(self.largest, self.dynamic_share, self.config_share)
        return write(writer, self.steps, self.salt, self.is_dispatch)

    @property
    def codegen_cpu(self) -> str:
        """Tiles and vectors may be shaped for a CPU whose instructions cannot run here."""
        return self.cpu if host_can_run(target_for(self.cpu)) else "host"

    def stages(self) -> tuple[list[Step], list[Step]]:
        """The passes before the IR is printed, and those after it, down to buffers and vectors."""
        pipeline = [step for step in compile_steps(tile_sizes=self.tile_sizes) if not lowers_to_llvm(step)]
        if isinstance(self.first, int):
            return pipeline[: self.first], pipeline
        return parse_steps(",".join(self.first), find_pass), pipeline

    def simpler(self) -> Iterator["Case"]:
        """Each way to take one thing away. The other recipes keep their seeds, and so stay much the same."""
        for name in ("steps", "first", "tile_sizes"):
            if isinstance(items := getattr(self, name), tuple):
                yield from (replace(self, **{name: items[:n] + items[n + 1 :]}) for n in range(len(items)))
        for name, plain in _PLAIN.items():
            if getattr(self, name):
                yield replace(self, **{name: plain})
        yield from (replace(self, largest=size) for size in sorted(set(_LARGEST)) if size < self.largest)

    def lit_test(self, problem: str) -> str:
        """A test that checks each pass in the interpreter, and then the native code."""
        program = self.program()
        assert program is not None
        passes = ",".join(spelling(step) for stage in self.stages() for step in stage)
        values = [f"input='{_spelled(array)}'" for array in program.inputs]
        values += [f"constant={word}" for word in program.constants]
        strict = " --strict-fp" * self.strict_fp
        opt = f"iree-lite-opt %s -o %t --cpu={self.cpu}{strict} --verify-each --check-semantics=strict"
        commands = [
            [opt, f"--pass-pipeline='{passes}'", *(f"--check-{value}" for value in values)],
            [f"iree-lite-run %t --check --cpu={self.codegen_cpu}{strict}", *(f"--{v}" for v in values)],
        ]
        runs = ["// RUN: " + " \\\n// RUN:   ".join(command) for command in commands]
        return "\n".join([*(f"// {line}" for line in problem.splitlines()), *runs, program.text])


def _spelled(array: np.ndarray) -> str:
    numbers = array.astype(int if array.dtype.kind in "ib" else float).ravel().tolist()
    return f"{type_of(array)}={' '.join(f'{n:.0f}' if isinstance(n, float) else f'{n:d}' for n in numbers)}"


# Hypothesis mixes numbers from the source files into the integers that it draws, so seeds are bytes.
_SEEDS = st.binary(min_size=11, max_size=11).map(bytes.hex)
_STEPS = st.tuples(st.sampled_from([*COMMON, *RECIPES]), _SEEDS)
_CASES = partial(
    st.builds,
    Case,
    salt=_SEEDS,
    largest=st.sampled_from(_LARGEST),
    dynamic_share=st.sampled_from([0, 0, 0, 0.1, 0.5]),
    config_share=st.sampled_from([0, 0, 0.7]),
    is_dispatch=st.sampled_from([False, False, False, True]),
    is_strided=st.booleans(),
    cpu=st.sampled_from([*["x86-64-v3", "znver4", "host"] * 6, "x86-64"]),
    strict_fp=st.sampled_from([False, False, False, True]),
    tile_sizes=st.one_of(st.just(()), st.lists(st.integers(0, 9), max_size=5).map(tuple)),
    first=st.one_of(
        st.just(0), st.integers(0, 15), st.lists(st.sampled_from(TOOLBOX), min_size=1, max_size=3).map(tuple)
    ),
)


def batch(seed: int, length: int) -> list[Case]:
    """The cases of a seed, each of up to `length` recipes."""
    drawn: list[Case] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=DRAWS,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(_CASES(steps=st.lists(_STEPS, min_size=1, max_size=length).map(tuple)))
    def draw(case: Case) -> None:
        drawn.append(case)

    draw()
    # Hypothesis starts with a trivial case, and follows others with near copies. Those are left out.
    distinct = {case.salt: case for case in reversed(drawn) if case.salt != drawn[0].salt}
    return [case for case in reversed(distinct.values()) if case.program() is not None]
