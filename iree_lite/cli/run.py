"""iree-lite-run: compile and run a function in this process, or interpret it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import click
import numpy as np

from iree_lite.cli.benchmark import benchmark_lines, made_up_sizes
from iree_lite.cli.files import STANDARD_STREAM, write_outputs
from iree_lite.cli.progress import progress
from iree_lite.cli.reporting import Source, reporting
from iree_lite.cli.shared import (
    SETTINGS,
    WORD,
    added_passes,
    cache_option,
    cpu_features_option,
    flag,
    jobs_option,
    parameters_option,
    passes_after_option,
    plugins_option,
    precision_option,
    schedules_option,
    strict_fp_option,
    threads_option,
    tile_sizes_option,
    version_option,
    winograd_option,
    workgroup_count_option,
)
from iree_lite.cli.stubs import is_dump, is_folder, shared_schedules, source_files
from iree_lite.cli.survey import survey
from iree_lite.passes.base import Pass
from iree_lite.pipeline import Driver
from iree_lite.runtime import program
from iree_lite.runtime.comparison import describe, differing
from iree_lite.runtime.expectations import expectations_in
from iree_lite.runtime.generation import generated
from iree_lite.runtime.guards import guarded
from iree_lite.runtime.interface import Parameter, type_of
from iree_lite.runtime.literals import format_literal, npy_bytes, parse_literal
from iree_lite.runtime.native import NativeFunction
from iree_lite.runtime.program import Function, Program
from iree_lite.support.diagnostics import CompileError, did_you_mean

_BUDGET_SECONDS = 60


def _chosen(functions: Program, name: str | None, needs_one: bool) -> list[Function]:
    if name is not None and name not in functions:
        raise CompileError(None, f"there is no public function '{name}'.{did_you_mean(name, functions)}")
    if name is None and (not functions or (needs_one and len(functions) > 1)):
        found = f"choose one of {', '.join(functions)} with --function" if functions else "there is none"
        raise CompileError(None, f"expected one public function; {found}")
    return list(functions.values()) if name is None else [functions[name]]


def _one_each(function: Function, results: Sequence[np.ndarray], values: Sequence[str], option: str) -> Any:
    if len(values) != len(results):
        problem = f"gives {len(results)} result(s), but {option} was given {len(values)} time(s)"
        raise CompileError(function.interface.function, f"@{function.name} {problem}")
    return enumerate(zip(results, values))


def _expect(
    function: Function, results: Sequence[np.ndarray], expected: Sequence[str], threshold: float
) -> None:
    for number, (got, text) in _one_each(function, results, expected, "--expected_output"):
        if text == "(ignored)":
            continue
        literal = parse_literal(text)
        if (want := Parameter(got.dtype, got.shape).accept(literal)) is None:
            problem = f"result {number} is {type_of(got)} but should be {type_of(literal)}"
        elif np.any(wrong := differing(got, want, threshold)):
            problem = describe(f"result {number}", got, want, np.asarray(wrong))
        else:
            continue
        raise CompileError(function.interface.function, f"@{function.name}: {problem}")


def _deliver(function: Function, results: Sequence[np.ndarray], outputs: Sequence[str]) -> None:
    files = {}
    for number, (result, output) in _one_each(function, results, outputs, "--output"):
        if output == STANDARD_STREAM:
            print(f"result[{number}]: {format_literal(result)}")
        elif output:
            files[output[1:]] = npy_bytes(result) if output.endswith(".npy") else result.tobytes()
    write_outputs(files)


def _is_test(function: Function) -> bool:
    """Whether all that a function can do is to fail an expectation."""
    type: Any = function.interface.function.properties["function_type"]
    return not (type.inputs or type.outputs) and bool(expectations_in(function.interface.module))


def _run_tests(tests: Sequence[Function], source: Source) -> None:
    """Run them all, and show the first failure of each."""
    failed = []
    for function in tests:
        assert isinstance(function.runner, NativeFunction)
        print(f"EXEC @{function.name}", flush=True)
        try:
            Function(function.interface, guarded(function.runner)).results()
            print("check: every expectation holds")
        except CompileError as error:
            source.show(error.diagnostic)
            failed.append(f"@{function.name}")
    if failed:
        raise CompileError(None, f"{len(failed)} of {len(tests)} functions failed: {', '.join(failed)}")


@click.command(context_settings=SETTINGS)
@click.argument("file", default=STANDARD_STREAM)
@click.option("--function", "name", metavar="NAME", help="The function to run. [default: each public one]")
@click.option(
    "--input", "inputs", metavar="VALUE", multiple=True, help="Such as 2x3xf32=1 or @x.npy; one for each."
)
@click.option(
    "--constant", "constants", type=WORD, multiple=True, help="The next push constant of a dispatch."
)
@click.option("--seed", type=click.IntRange(0), help="Make up random inputs from this seed.")
@click.option(
    "--output", "outputs", metavar="WHERE", multiple=True, help="-, @x.npy, @x.bin or nothing; one for each."
)
@click.option(
    "--expected_output",
    "--expected-output",
    "expected",
    metavar="VALUE",
    multiple=True,
    help="Fail unless the next result is this.",
)
@click.option(
    "--threshold", default=1e-4, show_default=True, help="How far a float may be from the expected one."
)
@flag("--interpret", "Use the reference interpreter instead of compiling.")
@flag("--check", "Compare native code with the interpreter, and evaluate check.expect_* ops.")
@flag("--bisect", "Find the pass that changes a result, in the output of IREE's --mlir-print-ir-after-all.")
@flag("--benchmark", "Print the time and the bandwidth of each function.")
@flag("--profile", "Print the time and the rates of each dispatch and loop nest.")
@click.option("--trace", metavar="FILE", help="Write the profile as a Chrome trace, for Perfetto.")
@click.option("--tune", metavar="OUT", help="Time other schedules, and keep the fastest in this file.")
@click.option(
    "--budget", type=float, metavar="SECONDS", help=f"How long --tune may take. [default: {_BUDGET_SECONDS}]"
)
@schedules_option
@click.option("--cpu", default="host", show_default=True, help="The CPU to compile for.")
@cpu_features_option
@click.option(
    "--codegen-cpu", metavar="CPU", help="Shape the code for --cpu, but use this CPU's instructions."
)
@strict_fp_option
@threads_option
@tile_sizes_option
@winograd_option
@precision_option
@workgroup_count_option
@parameters_option
@plugins_option
@passes_after_option
@jobs_option
@cache_option
@version_option
def main(
    file: str,
    name: str | None,
    inputs: Sequence[str],
    constants: Sequence[int],
    seed: int | None,
    outputs: Sequence[str],
    expected: Sequence[str],
    threshold: float,
    interpret: bool,
    check: bool,
    bisect: bool,
    benchmark: bool,
    profile: bool,
    trace: str | None,
    tune: str | None,
    budget: float | None,
    workgroup_count: Sequence[int] | None,
    parameters: Sequence[str],
    plugins: Sequence[type[Pass]],
    passes_after: Sequence[str],
    **settings: Any,
) -> None:
    """Run the functions in FILE or standard input, and print their results.

    Given only an executable that IREE dumped, or a folder of them, check and time each kernel.
    """
    profiler = None
    if profile or trace:
        from iree_lite.cli.profiling import Profiler

        profiler = Profiler(trace, uses_openmp=bool(settings["threads"]))
    is_quiet = bool(check or benchmark or profiler)
    if interpret and is_quiet:
        raise click.UsageError(
            "--check, --benchmark and profiles need native code, so they do not go with --interpret."
        )
    added = added_passes(plugins, passes_after)
    if passes_after and (interpret or bisect):
        raise click.UsageError(
            "--interpret and --bisect run no passes, so --passes-after does not go with them."
        )
    if any(output not in ("", STANDARD_STREAM) and not output.startswith("@") for output in outputs):
        raise click.BadParameter("it takes -, @FILE or nothing.", param_hint="--output")
    if (tune is not None or settings["schedules"]) and (interpret or bisect or settings["tile_sizes"]):
        raise click.UsageError("--tune and --schedules do not go with --interpret, --bisect or --tile-sizes.")
    if budget is not None and (tune is None or not 0 < budget < float("inf")):
        raise click.BadParameter("it takes a positive number of seconds for --tune.", param_hint="--budget")
    opened = None
    if tune is not None:
        from iree_lite.cli import tuning

        request = tuning.Request(name, inputs, constants, seed or 0, workgroup_count, added, parameters)
        opened = tuning.tune(file, tune, budget or _BUDGET_SECONDS, request, **settings)
        if not (is_quiet or outputs or expected):
            return
        settings["schedules"] = tune
    if bisect:
        from iree_lite.cli.bisection import Trial, bisect_dumps

        if is_quiet or outputs or expected:
            raise click.UsageError("--bisect compares dumps with each other, and gives no times or results.")
        with reporting(file) as source:
            trial = Trial([*map(parse_literal, inputs)], constants, seed or 0, workgroup_count)
            return bisect_dumps(source, name, trial)
    is_plain = not (name or inputs or outputs or expected or interpret or parameters or settings["threads"])

    def survey_dumps(sources: Iterable[AbstractContextManager[Source]]) -> None:
        if settings["precision"]:
            raise click.UsageError("--precision is for whole programs, and not for IREE's dumps.")
        unused = "threads", "jobs", "cache", "precision"
        choices = {key: value for key, value in settings.items() if key not in unused}
        with shared_schedules(settings["schedules"]) as apply:
            survey(sources, seed or 0, constants, **choices | {"added": added, "schedules": apply})

    if is_folder(file):
        if not is_plain:
            raise click.UsageError("A folder is only checked and timed, on inputs that are made up.")
        return survey_dumps(map(reporting, source_files(file)))
    with reporting(opened or file) as source, Driver().stage("the run"):
        if is_plain and seed is None and not is_quiet and is_dump(source.text):
            return survey_dumps([nullcontext(source)])

        def compiled(**more: Any) -> Program:
            with progress(driver := Driver()):
                more |= {"filename": source.name, "workgroup_count": workgroup_count, "driver": driver}
                return program.compile(
                    source.text, plugins=plugins, parameters=parameters, **settings, **more
                )

        if interpret:
            functions = program.interpret(
                source.text, workgroup_count=workgroup_count, parameters=parameters, filename=source.name
            )
        else:
            functions = compiled(passes_after=passes_after, recorder=profiler.recorder if profiler else None)
        without_passes: Mapping[str, Function] = compiled() if benchmark and passes_after else {}
        chosen = _chosen(functions, name, bool(inputs or outputs or expected))
        tests = [function for function in chosen if check and not inputs and _is_test(function)]
        _run_tests(tests, source)
        for function in [function for function in chosen if function not in tests]:
            interface, runner, words = function.interface, function.runner, constants
            safely = Function(interface, guarded(runner)) if isinstance(runner, NativeFunction) else function
            if not inputs and (seed is not None or is_quiet):
                reference = generated(interface, seed or 0, constants or None)
                arrays, words = reference.inputs, reference.constants
            else:
                arrays = interface.accept([*map(parse_literal, inputs)], constants)
            print(f"EXEC @{function.name}")
            is_timed_on_random = (benchmark or profiler) and not inputs
            if is_timed_on_random and (flags := made_up_sizes(function, arrays, words, constants)):
                print(f"made-up sizes: {flags}")
            if check:
                safely.check(*arrays, constants=words)
                print("check: native code agrees with the interpreter")
            results = safely.results(*(written := [array.copy() for array in arrays]), constants=words)
            if benchmark:
                print(*benchmark_lines(function, without_passes.get(function.name), arrays, words), sep="\n")
            if profiler:
                profiler.show(function, arrays, words)
            if is_quiet and not (outputs or expected):
                continue
            if not interface.is_dispatch:
                results += [array for array, p in zip(written, interface.parameters()) if p.writable]
            if expected:
                _expect(function, results, expected, threshold)
                print("[SUCCESS] all results are as expected")
            if outputs or not expected:
                _deliver(function, results, outputs or [STANDARD_STREAM] * len(results))
