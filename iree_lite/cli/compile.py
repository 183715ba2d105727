"""iree-lite-compile: compile MLIR text to LLVM IR, assembly, an object or a shared library."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from iree_lite.backend.emit import emit
from iree_lite.cli.files import STANDARD_STREAM, make_rule, write_outputs
from iree_lite.cli.progress import progress
from iree_lite.cli.reporting import reporting
from iree_lite.cli.shared import (
    SETTINGS,
    Job,
    PassCommand,
    added_passes,
    cache_option,
    flag,
    jobs_option,
    passes_after_option,
    precision_option,
    schedules_option,
    shared_options,
    tile_sizes_option,
    winograd_option,
)
from iree_lite.compiler.module import Compilation
from iree_lite.compiler.settings import Settings, record, resumed
from iree_lite.compiler.weights_file import ExportWeights
from iree_lite.dialects.upstream import llvm
from iree_lite.parameters.supply import read_program
from iree_lite.passes.schedule.schedule_file import ScheduleFile
from iree_lite.pipeline import BACKEND, STAGES
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.printing import print_module

_KINDS = {".ll": "llvm", ".s": "asm", ".o": "obj", ".so": "shared"}


def _print_cmake_dir(ctx: click.Context, parameter: click.Parameter, is_set: bool) -> None:
    if is_set:
        print(Path(__file__).parents[1] / "cmake")
        ctx.exit()


@click.command(cls=PassCommand, context_settings=SETTINGS)
@shared_options
@click.option(
    "--emit",
    "kind",
    type=click.Choice([*_KINDS.values(), "iree"]),
    help="What to write. [default: by the suffix of -o, else llvm]",
)
@click.option("--header", metavar="FILE", help="Also write a C header.")
@click.option(
    "--weights", metavar="FILE", help="Write the packed weights to this file, and not into the object."
)
@click.option("--symbol-prefix", metavar="PREFIX", default="", help="Put this before each exported symbol.")
@click.option("-g", "line_tables", is_flag=True, help="Add line tables that point into FILE.")
@click.option("--compile-to", type=click.Choice(list(STAGES)), help="Stop after this stage, and print MLIR.")
@passes_after_option
@click.option("--depfile", metavar="FILE", help="Also list the files that the output depends on, for make.")
@jobs_option
@cache_option
@flag("--reconfigure", "Ignore each lowering_config in the input.")
@schedules_option
@tile_sizes_option
@winograd_option
@precision_option
@flag("--strict", "With --emit=iree, fail rather than leave an executable to IREE.")
@click.option(
    "--workgroup-memory",
    "memory",
    type=click.IntRange(0, 2**27),
    metavar="BYTES",
    help="With --emit=iree, the most scratch that a workgroup may take. [default: the CPU's L2 cache]",
)
@click.option(
    "--cmake-dir",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_cmake_dir,
    help="Print the folder of the CMake module, and exit.",
)
def main(
    kind: Any,
    header: str | None,
    weights: str | None,
    symbol_prefix: str,
    line_tables: bool,
    compile_to: str | None,
    passes_after: Sequence[str],
    depfile: str | None,
    jobs: int,
    cache: str | None,
    reconfigure: bool,
    schedules: str | None,
    tile_sizes: Sequence[int],
    winograd: bool,
    precision: str | None,
    strict: bool,
    memory: int | None,
    **shared: Any,
) -> None:
    """Compile the MLIR in FILE or standard input for a CPU.

    With --emit=iree, FILE is an executable that IREE dumped, or a folder of them.
    """
    job = Job(**shared, reads_code=True)
    added = added_passes(job.plugins, passes_after)
    if depfile and STANDARD_STREAM in (job.file, job.output):
        raise click.UsageError("--depfile needs a FILE to read, and one to write with -o.")
    if schedules and tile_sizes:
        raise click.UsageError("--schedules and --tile-sizes do not go together.")
    if compile_to and (kind or header):
        raise click.UsageError("--compile-to prints MLIR, so --emit and --header do not go with it.")
    if weights is not None and (compile_to or kind == "iree" or not weights):
        raise click.UsageError(
            "--weights needs a file's name, and goes with neither --compile-to nor --emit=iree."
        )
    if not (kind or compile_to):
        kind = _KINDS.get(os.path.splitext(job.output)[1], "llvm")
    if kind in ("obj", "shared") and job.output == STANDARD_STREAM and sys.stdout.isatty():
        raise click.UsageError("An object is not written to a terminal; name a file with -o.")
    if not re.fullmatch(r"([A-Za-z_]\w*)?", symbol_prefix, re.ASCII):
        raise click.BadParameter("it must be the start of a C identifier.", param_hint="--symbol-prefix")
    if kind == "iree":
        from iree_lite.cli.stubs import compile_stubs

        if header or depfile or job.html or job.threads:
            raise click.UsageError("--header, --depfile, --html and --threads do not go with --emit=iree.")
        if job.parameters:
            raise click.UsageError("With --emit=iree, it is IREE that takes --parameters.")
        if precision:
            raise click.UsageError(
                "--precision does not go with --emit=iree, whose kernels compute what IREE's do."
            )
        choices = {"winograd": winograd, "reconfigure": reconfigure, "tile_sizes": tile_sizes, "added": added}
        choices |= {"memory": memory, "line_tables": line_tables}
        return compile_stubs(job, symbol_prefix, strict, jobs, cache, schedules, **choices)
    if strict or memory is not None:
        raise click.UsageError("--strict and --workgroup-memory need --emit=iree.")
    job.require_distinct_outputs(
        {"--header": header, "--weights": weights, "--depfile": depfile, "--schedules": schedules}
    )
    with job.driver() as driver, reporting(job.file, job.remarks) as source, progress(driver):
        module = read_program(driver, source.text, source.name, job.parameter_files)
        options = replace(job.options(driver, module), line_tables=line_tables)
        tuned = None if schedules is None else ScheduleFile.read(schedules)
        asked = Settings(
            options,
            winograd,
            reconfigure,
            tuple(tile_sizes),
            added=added,
            schedules=tuned,
            precision=precision,
        )
        settings = resumed(module, asked)
        inputs = [job.file, *settings.added.files(), *filter(None, [schedules])]
        inputs += [file.path for file in job.parameter_files]
        rule = {depfile: make_rule(job.output, inputs)} if depfile else {}
        run = partial(job.run_passes, driver, module=module, options=settings.options)
        if compile_to:
            run(settings.steps(compile_to))
            with driver.stage("the printer"):
                record(module, settings, compile_to)
                outputs = {job.output: print_module(module).encode()}
            return write_outputs(outputs | rule | job.rendered(source))
        if weights and any(isinstance(op, llvm.LLVMOp) for op in module.ops):
            raise CompileError(module, "--weights needs a module that is not yet in the LLVM dialect")
        export = ExportWeights() if weights else None
        compilation = Compilation(module, settings, driver, run, job.pool(jobs, cache), export)
        code, header_text = compilation.outputs(kind, symbol_prefix, bool(header))
        outputs = {header: header_text, job.output: code} if header else {job.output: code}
        beside = {weights: export.parts} if weights and export else {}
        with driver.stage(BACKEND):
            assembly = emit(module, settings.options, "asm", symbol_prefix).decode() if job.html else None
        write_outputs({**beside, **outputs, **rule, **job.rendered(source, assembly)})
