"""A case is a random program and a way to compile it. A seed and a number fix each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from fuzzer.elements import FAMILIES
from fuzzer.programs import LARGE, RECIPES, WEIGHTED, Program, write
from fuzzer.writer import Writer
from iree_lite.passes.syntax import Step, parse_steps, spelling
from iree_lite.pipeline import compile_steps, find_pass, lowers_to_llvm
from iree_lite.runtime.interface import type_of
from iree_lite.target.machines import Options, host_can_run, target_for

TOOLBOX = (
    *("fuse-linalgext", "vectorize-extract", "decompose-winograd", "vectorize", "bufferize"),
    *("tile{sizes=2,3,4}", "tile{sizes=0,5,2,3 fuse}", "tile{sizes=4 fuse}", "tile-and-fuse"),
    *("generalize", "fuse-elementwise", "fold-reshapes-by-expansion", "split-reduction", "peel-loops"),
    *("swap-slice-of-pad", "generalize-pad", "vectorize-pad", "canonicalize", "cse"),
)
CPUS = (*["znver4", "x86-64-v3", "host", "neoverse-n1"] * 5, "x86-64")
_LARGEST = (3, 3, 9, 9, 9, 9, 20, 20, 20, 40, 40, 70, 70, 150, 400)
_FEW_CYCLES = 100
"""Threads normally get only large ops. The fuzzer gives them any op that takes this long."""
_LONGEST_LITERAL = 2000
_PLAIN = {
    **dict.fromkeys(("first", "dynamic_share", "config_share"), 0),
    **dict.fromkeys(("is_dispatch", "is_strided", "strict_fp", "threads", "winograd"), False),
}
_FAVOURITES = {
    "widths": ("normalization", "normalization", "elementwise", "reduction", "matmul", "repack", "constant"),
    "signs": ("bitcast",),
    "floats": ("round_floats", "round_floats", "normalization", "bitcast", "repack"),
    "complex": ("complex_numbers",),
}
"""The recipes that a family of element types needs more often."""


@dataclass(frozen=True)
class Case:
    steps: tuple[tuple[str, str], ...]
    """Each recipe, with a seed of its own."""
    salt: str
    unusual: tuple[str, ...]
    """The element types that it has besides the usual ones."""
    largest: int
    dynamic_share: float
    config_share: float
    is_dispatch: bool
    is_strided: bool
    cpu: str
    strict_fp: bool
    threads: bool
    winograd: bool
    tile_sizes: tuple[int, ...]
    first: tuple[str, ...] | int
    """What runs before the IR is printed, read back and compiled: passes, or so many of the pipeline's."""

    def program(self) -> Program | None:
        writer = Writer(self.largest, self.dynamic_share, self.config_share, self.unusual, self.winograd)
        return write(writer, self.steps, self.salt, self.is_dispatch)

    def options(self, cpu: str | None = None) -> Options:
        return Options(target_for(cpu or self.cpu), self.strict_fp, "openmp" if self.threads else None)

    def flags(self) -> list[str]:
        """Those that all three commands take."""
        return ["--strict-fp"] * self.strict_fp + ["--threads=openmp"] * self.threads

    @property
    def runnable_cpu(self) -> str:
        """Tiles and vectors may be shaped for a CPU whose instructions cannot run here."""
        return self.cpu if host_can_run(target_for(self.cpu)) else "host"

    def stages(self) -> tuple[list[Step], list[Step]]:
        """The passes before the IR is printed, and those after it, down to buffers and vectors."""
        steps = compile_steps(tile_sizes=self.tile_sizes, winograd=self.winograd, threads=self.threads)
        pipeline = [_eager_for_threads(step) for step in steps if not lowers_to_llvm(step)]
        if isinstance(self.first, int):
            return pipeline[: self.first], pipeline
        return parse_steps(",".join(self.first), find_pass), pipeline

    def simpler(self) -> Iterator["Case"]:
        """Each way to take one thing away. The other recipes keep their seeds, and so stay much the same."""
        for name in ("steps", "first", "tile_sizes", "unusual"):
            if isinstance(items := getattr(self, name), tuple):
                yield from (replace(self, **{name: items[:n] + items[n + 1 :]}) for n in range(len(items)))
        for name, plain in _PLAIN.items():
            if getattr(self, name):
                yield replace(self, **{name: plain})
        yield from (replace(self, largest=size) for size in sorted(set(_LARGEST)) if size < self.largest)

    def save(self, path: Path, problem: str) -> None:
        """Write a lit test that checks each pass in the interpreter, and then the native code.

        An input that is long, or has no plain spelling, goes in a file beside it.
        """
        program = self.program()
        assert program is not None
        path.parent.mkdir(parents=True, exist_ok=True)
        values = [f"constant={word}" for word in program.constants]
        for number, array in enumerate(program.inputs):
            if array.size <= _LONGEST_LITERAL and array.dtype.kind in "biuf":
                numbers = array.astype(float if array.dtype.kind == "f" else object).ravel().tolist()
                spelled = " ".join(f"{n:g}" if isinstance(n, float) else f"{n:d}" for n in numbers)
            else:
                path.with_suffix(f".{number}.bin").write_bytes(array.tobytes())
                spelled = f"@%S/{path.stem}.{number}.bin"
            values.append(f"input='{type_of(array)}={spelled}'")

        passes = ",".join(spelling(step) for stage in self.stages() for step in stage)
        opt = ["iree-lite-opt %s -o %t", f"--cpu={self.cpu}", *self.flags(), "--check-semantics=strict"]
        run = ["iree-lite-run %t --check", f"--cpu={self.runnable_cpu}", *self.flags()]
        commands = [
            [" ".join(opt), f"--pass-pipeline='{passes}'", *(f"--check-{value}" for value in values)],
            [" ".join(run), *(f"--{value}" for value in values)],
        ]
        runs = ["// RUN: " + " \\\n// RUN:   ".join(command) for command in commands]
        path.write_text("\n".join([*(f"// {line}" for line in problem.splitlines()), *runs, program.text]))


def _eager_for_threads(step: Step) -> Step:
    return replace(step, min_cycles=_FEW_CYCLES) if hasattr(step, "min_cycles") else step


def draw(
    seed: int, number: int, length: int = 4, families: Sequence[str] = (), recipes: Sequence[str] = ()
) -> Case:
    """A case of up to `length` recipes. It has one of `families` and one of `recipes`, if any are given."""
    random = Random(f"{seed} {number}")

    def chance(share: float) -> bool:
        return random.random() < share

    family = random.choice(families or (*["usual"] * 7, "widths", "widths", *FAMILIES))
    unusual = random.choices(FAMILIES[family], k=random.randint(1, 2)) if FAMILIES[family] else []

    names = random.choices(WEIGHTED, k=random.randint(1, length))
    if recipes:
        names[0] = random.choice(recipes)
    elif chance(0.07):
        names = [random.choice(LARGE), *names[: random.randint(0, 1)]]
    elif family in _FAVOURITES and chance(0.8):
        names[random.randrange(len(names))] = random.choice(_FAVOURITES[family])
    assert set(names) <= RECIPES.keys()

    cpu = random.choice(CPUS)
    routes = (0, 0, 0, 0, random.randint(1, 36), tuple(random.choices(TOOLBOX, k=random.randint(1, 3))))
    has_convolution = bool({"window", "convolutional_network"} & set(names))
    case = Case(
        steps=tuple((name, random.randbytes(8).hex()) for name in names),
        salt=random.randbytes(8).hex(),
        unusual=tuple(unusual),
        largest=random.choice(_LARGEST),
        dynamic_share=random.choice([0, 0, 0, 0, 0.1, 0.5, 0.9]),
        config_share=random.choice([0, 0, 0, 0.7]),
        is_dispatch=chance(0.25),
        is_strided=chance(0.5),
        cpu=cpu,
        strict_fp=chance(0.2),
        threads=chance(0.2),
        winograd=chance(0.6) and has_convolution,
        tile_sizes=tuple(random.choices(range(10), k=random.randint(1, 5))) if chance(0.25) else (),
        first=random.choice(routes),
    )
    if names[0] in LARGE and chance(0.6):  # As models are mostly compiled.
        share = random.choice([0, 0, 0.5])
        return replace(case, dynamic_share=share, config_share=0, is_dispatch=False, tile_sizes=(), first=0)
    return case
