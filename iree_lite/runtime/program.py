"""The Python API: compile or interpret MLIR text, and call its functions with NumPy arrays."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from xdsl.dialects.builtin import UnitAttr

from iree_lite.compiler.added_passes import AddedPasses
from iree_lite.compiler.module import Compilation
from iree_lite.compiler.settings import Settings, resumed
from iree_lite.compiler.weights_file import ExportWeights
from iree_lite.parameters.supply import Paths, parameter_files, read_program
from iree_lite.passes.normalize.dispatches import set_workgroup_count
from iree_lite.passes.normalize.unwrap import unwrap_entry_points
from iree_lite.passes.schedule.schedule_file import ScheduleFile
from iree_lite.passes.syntax import PipelineError, Step
from iree_lite.pipeline import BACKEND, Driver
from iree_lite.runtime import native
from iree_lite.runtime.comparison import ROUNDS_TO_BF16, Reference, undefined_element
from iree_lite.runtime.expectations import Expectations, expectations_in
from iree_lite.runtime.generation import generated
from iree_lite.runtime.guards import guarded
from iree_lite.runtime.interface import Interface, Runner, entry_points, interpreted, name_of
from iree_lite.runtime.state import State
from iree_lite.support.cache import Cache
from iree_lite.support.diagnostics import CompileError, Diagnostic, is_heard, listening
from iree_lite.support.mapped import spilled
from iree_lite.support.pool import Pool
from iree_lite.target.machines import Options, target_for, within_host

if TYPE_CHECKING:
    from iree_lite.runtime.profile import Recorder

_MAX_LOADED_WEIGHTS = 1 << 28
"""More bytes of weights are mapped from a temporary file, as loading an object makes copies of it."""


@dataclass(frozen=True)
class Function:
    """One public function of a program. Every method raises `CompileError` for a fault."""

    interface: Interface
    runner: Runner
    state: State | None = None
    """What the functions of a program share. Without it, each call starts from a new state."""

    @property
    def name(self) -> str:
        return self.interface.name

    @property
    def argument_names(self) -> list[str]:
        return self.interface.names

    def _run(self, inputs: Sequence[Any], constants: Sequence[int], in_place: bool) -> list[np.ndarray]:
        arrays = self.interface.accept(inputs, constants)
        for position in self.interface.ties.values() if in_place else ():
            given, array = inputs[position], arrays[position]
            if not (isinstance(given, np.ndarray) and array.flags.writeable and _is_view(array, given)):
                problem = f"input {position} of @{self.name} must be a writable array of the argument's type"
                raise CompileError(self.interface.function, problem)
        outcome = self.interface.run(self.runner, arrays, constants, self.state, in_place)
        for name, value in replace(outcome, globals={}).named().items():
            if fault := undefined_element(outcome, name, value):
                raise fault
        if not self.interface.is_dispatch:
            for array, parameter, value in zip(arrays, self.interface.parameters(), outcome.arguments):
                if (
                    parameter.writable
                    and array.flags.writeable
                    and not np.may_share_memory(array, value.data)
                ):
                    array[...] = value.data
        return [np.asarray(result.data) for result in outcome.results]

    def results(self, /, *inputs: Any, constants: Sequence[int] = (), **named: Any) -> list[np.ndarray]:
        """Run the function. What it writes to a memref argument is written to that array."""
        return self._run(self.interface.ordered(inputs, named), constants, in_place=False)

    def __call__(self, /, *inputs: Any, constants: Sequence[int] = (), **named: Any) -> Any:
        """Like `results`, but gives one array, a tuple of several, or None."""
        return _unwrapped(self.results(*inputs, constants=constants, **named))

    def in_place(self, /, *inputs: Any, **named: Any) -> Any:
        """Like a call, but each result that is tied to an argument is written over that array."""
        return _unwrapped(self._run(self.interface.ordered(inputs, named), (), in_place=True))

    def check(self, /, *inputs: Any, constants: Sequence[int] = (), seed: int = 0, **named: Any) -> None:
        """Compare the function with the interpreter, on these inputs or else on random ones.

        With state or tied results, a second call is compared too. The program's state does not change.
        """
        if inputs or named:
            arrays = self.interface.accept(self.interface.ordered(inputs, named), constants)
            reference = Reference(self.interface, arrays, constants, state=self.state)
        else:
            reference = generated(self.interface, seed, constants or None)
        for each, when in ((reference, ""), (reference.sequel(), " in a second call")):
            if each and (problem := each.mismatch(self.runner)):
                raise CompileError(
                    self.interface.function, f"@{self.name} differs from the interpreter{when}: {problem}"
                )


def _is_view(array: np.ndarray, of: np.ndarray) -> bool:
    return not array.size or np.may_share_memory(array, of)


def _unwrapped(results: Sequence[np.ndarray]) -> Any:
    return results[0] if len(results) == 1 else tuple(results) or None


class Program(Mapping[str, Function]):
    """The public functions of a module, by name. A program of one function can be called itself."""

    def __init__(self, functions: Sequence[Function], state: State | None = None) -> None:
        self._state = state or (functions[0].interface.new_state() if functions else None)
        self._functions = {function.name: replace(function, state=self._state) for function in functions}

    def reset(self) -> None:
        """Give the mutable globals their first values again."""
        if self._state:
            self._state.is_initialized = False

    def fork(self) -> "Program":
        """The same code with a copy of the state. The two may be called from two threads at once."""
        return Program(list(self.values()), self._state and self._state.copy())

    def __getitem__(self, name: str) -> Function:
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    @property
    def only(self) -> Function:
        if len(self) != 1:
            raise CompileError(
                None, f"expected one public function, but found {len(self)}: {', '.join(self)}"
            )
        return next(iter(self.values()))

    def __call__(self, /, *inputs: Any, constants: Sequence[int] = (), **named: Any) -> Any:
        return self.only(*inputs, constants=constants, **named)


def interpret(
    text: str,
    *,
    workgroup_count: Sequence[int] | None = None,
    parameters: Paths | Mapping[str, Paths] = (),
    filename: str = "<text>",
) -> Program:
    """Read MLIR text, to be run by the reference interpreter."""
    module = read_program(Driver(), text, filename, parameter_files(parameters))
    if workgroup_count:
        set_workgroup_count(module, workgroup_count)
    unwrap_entry_points(module)
    return Program([Function(Interface(module, f), interpreted(module, f)) for f in entry_points(module)])


def _warn(diagnostic: Diagnostic) -> None:
    if diagnostic.severity == "warning":
        warnings.warn(str(diagnostic), stacklevel=1)


def _added_passes(
    plugins: Sequence[str | PathLike[str] | type], passes_after: Mapping[str, str] | Sequence[str]
) -> AddedPasses:
    if isinstance(plugins, str | PathLike | type) or isinstance(passes_after, str):
        raise CompileError(None, "plugins takes a list, and passes_after a dict from stages to pipelines")
    if isinstance(passes_after, Mapping):
        passes_after = [f"{stage}={pipeline}" for stage, pipeline in passes_after.items()]
    try:
        if not plugins:
            return AddedPasses().extended(passes_after)
        from iree_lite.passes.plugins import load_plugins

        with listening(_warn):
            return AddedPasses(tuple(load_plugins(plugins))).extended(passes_after)
    except PipelineError as error:
        raise CompileError(None, str(error)) from None


def compile(
    text: str,
    *,
    cpu: str = "host",
    cpu_features: str = "",
    codegen_cpu: str | None = None,
    strict_fp: bool = False,
    tile_sizes: Sequence[int] = (),
    schedules: str | PathLike[str] | None = None,
    winograd: bool = False,
    precision: Literal["bf16"] | None = None,
    threads: Literal["openmp"] | None = None,
    workgroup_count: Sequence[int] | None = None,
    parameters: Paths | Mapping[str, Paths] = (),
    plugins: Sequence[str | PathLike[str] | type] = (),
    passes_after: Mapping[str, str] | Sequence[str] = (),
    guard_pages: bool = False,
    jobs: int = 1,
    cache: str | PathLike[str] | None = None,
    recorder: "Recorder | None" = None,
    driver: Driver | None = None,
    filename: str = "<text>",
) -> Program:
    """Compile MLIR text and load it into this process.

    With `codegen_cpu`, tiles and vectors are shaped for `cpu`, but the instructions are this CPU's.
    `schedules` is a file that `iree-lite-run --tune` wrote.
    `workgroup_count` is for a dispatch that IREE has distributed, if the text does not give its count.
    `parameters` are the files of named parameters: a list as for --parameters, or a dict from scopes.
    `plugins` are files or classes with one's own passes, and `passes_after` gives pipelines for some stages.
    With `guard_pages`, each call runs in a child process, and an access outside a buffer raises an error.
    A network's dispatches are compiled `jobs` at a time, and kept in the folder `cache`.
    A `recorder` can then time each loop nest, and a `driver` has timed each pass.
    """
    if threads not in (None, "openmp"):
        raise CompileError(None, f"threads must be 'openmp' or None, not {threads!r}")
    if precision not in (None, "bf16"):
        raise CompileError(None, f"precision must be 'bf16' or None, not {precision!r}")
    if jobs < 1:
        raise CompileError(None, f"jobs must be at least 1, not {jobs}")
    options = Options(target_for(cpu, cpu_features), strict_fp, threads, line_tables=recorder is not None)
    codegen_target = within_host(target_for(codegen_cpu) if codegen_cpu else options.target)
    native.require_host(Options(codegen_target))
    added = _added_passes(plugins, passes_after)
    cache = cache if added.is_cacheable else None
    driver = driver or Driver()
    driver.plugins = [*driver.plugins, *added.plugins]
    driver.before_pass += [recorder.instrument] if recorder else []
    module = read_program(driver, text, filename, parameter_files(parameters))
    if workgroup_count:
        set_workgroup_count(module, workgroup_count)
    unwrap_entry_points(module)
    original = module.clone()
    if precision:
        original.attributes[ROUNDS_TO_BF16] = UnitAttr()
    expectations = Expectations()
    if expectations_in(module):
        driver.run([expectations], module, options)
    asked = Settings(
        options, winograd, tile_sizes=tuple(tile_sizes), codegen_target=codegen_target, added=added
    )
    tuned = None if schedules is None else ScheduleFile.read(schedules)
    settings = resumed(module, replace(asked, precision=precision, schedules=tuned))

    def run(steps: Sequence[Step]) -> None:
        for step in steps:
            with listening(_warn) if step.name == "apply-schedules" and not is_heard() else nullcontext():
                driver.run([step], module, settings.options_for(step))

    is_apart = (jobs > 1 or cache) and not (driver.before_pass or driver.after_pass)
    pool = Pool(jobs, Cache(cache) if cache else None) if is_apart else None
    export = ExportWeights(least=_MAX_LOADED_WEIGHTS) if parameters else None
    compiled = Compilation(module, settings, driver, run, pool, export).lower()
    with driver.stage(BACKEND):
        imports = expectations.imports | (recorder.imports if recorder else {})
        code = native.build(module, settings.codegen_options, compiled)
        loaded = code.load(imports)
    if recorder:
        recorder.object_code = code.object_code
    weights = np.frombuffer(spilled(export.parts), np.uint8) if export and export.parts else None
    for function in loaded.values():
        function.weights = weights
        function.after_call = expectations.settle
    functions = entry_points(original)
    if not functions and loaded:
        raise CompileError(module, "a module that is already in the LLVM dialect cannot be run")
    runners = (guarded(loaded[name_of(f)]) if guard_pages else loaded[name_of(f)] for f in functions)
    return Program([Function(Interface(original, f), runner) for f, runner in zip(functions, runners)])
