"""iree-lite-opt: run passes on MLIR text."""

import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import click

from iree_lite.cli.expectations import discrepancies
from iree_lite.cli.files import STANDARD_STREAM, write_outputs
from iree_lite.cli.reporting import reporting
from iree_lite.cli.shared import SETTINGS, Job, PassCommand, flag, shared_options
from iree_lite.parameters.supply import supply_parameters
from iree_lite.passes.base import Pass
from iree_lite.passes.syntax import PipelineError, Step, default_settings, parse_steps
from iree_lite.pipeline import PASSES, UnknownPass, find_pass
from iree_lite.support.diagnostics import CompileError, Diagnostic, did_you_mean, listening
from iree_lite.support.printing import print_module

_SPLIT_MARKER = re.compile(r"^[ \t]*// -----(?://.*|[ \t]*)$", re.MULTILINE)


class OptCommand(PassCommand):
    """A command on which each pass is a flag: `--tile="sizes=4"` means `--pass-pipeline="tile{sizes=4}"`."""

    def own_flags(self, ctx: click.Context) -> list[str]:
        return [name for parameter in self.get_params(ctx) for name in parameter.opts]

    def respell(self, ctx: click.Context, argument: str) -> str:
        argument = super().respell(ctx, argument)
        name, _, settings = argument.partition("=")
        is_pass = name.startswith("--") and name not in self.own_flags(ctx)
        return f"--pass-pipeline={name[2:]}{{{settings}}}" if is_pass else argument

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        plugins = ctx.params.get("plugins", ())
        rows = []
        for name in (*PASSES, *(plugin.name for plugin in plugins)):
            try:
                cls = find_pass(name, plugins)
            except Exception as error:
                rows.append((f"--{name}", f"Unavailable: {error}"))
                continue
            settings = " ".join(default_settings(cls))
            summary = (inspect.getdoc(cls) or "").partition("\n\n")[0]
            rows.append((f'--{name}[="{settings}"]' if settings else f"--{name}", summary))
        with formatter.section("Passes, which run in the order typed"):
            formatter.write_dl(rows)


def _steps(ctx: click.Context, pipelines: Sequence[str], plugins: Sequence[type[Pass]]) -> list[Step]:
    try:
        return [step for text in pipelines for step in parse_steps(text, partial(find_pass, plugins=plugins))]
    except PipelineError as error:
        raise click.UsageError(str(error)) from None
    except UnknownPass as error:
        assert isinstance(ctx.command, OptCommand)
        known = [f"--{name}" for name in (*PASSES, *(plugin.name for plugin in plugins))]
        hint = did_you_mean(f"--{error}", known + ctx.command.own_flags(ctx))
        raise click.UsageError(f"No such pass or option '--{error}'.{hint}") from None


def _chunks(text: str) -> Iterator[str]:
    """The pieces between `// -----` lines, each after enough blank lines to keep its line numbers."""
    lines_before = 0
    for piece in _SPLIT_MARKER.split(text):
        yield "\n" * lines_before + piece
        lines_before += piece.count("\n")


@click.command(cls=OptCommand, context_settings=SETTINGS)
@shared_options
@click.option(
    "--pass-pipeline", metavar="TEXT", multiple=True, help='Such as "a,b{key=value},repeat{max=8}(c,d)".'
)
@flag("--split-input-file", "Treat the pieces between `// -----` lines as separate inputs.")
@flag("--verify-diagnostics", "Match messages with expected-error, -warning and -remark comments.")
@flag("--allow-unregistered-dialect", "Accept unknown ops in generic form, and unknown types and attributes.")
@flag("--mlir-print-op-generic", "Print ops in generic form.")
@flag("--mlir-print-debuginfo", "Print source locations.")
@click.option(
    "--mlir-print-local-scope",
    "--mlir-disable-threading",
    is_flag=True,
    expose_value=False,
    help="Accepted for MLIR's RUN lines; both always hold.",
)
@click.pass_context
def main(
    ctx: click.Context,
    pass_pipeline: Sequence[str],
    split_input_file: bool,
    verify_diagnostics: bool,
    allow_unregistered_dialect: bool,
    mlir_print_op_generic: bool,
    mlir_print_debuginfo: bool,
    **shared: Any,
) -> None:
    """Read MLIR from FILE or standard input, run passes on it, and print it."""
    job = Job(**shared)
    job.require_distinct_outputs(in_place=True)
    steps = _steps(ctx, pass_pipeline, job.plugins)
    printer = partial(print_module, generic=mlir_print_op_generic, locations=mlir_print_debuginfo)
    reading = ["--allow-unregistered-dialect"] * allow_unregistered_dialect
    with job.driver(printer=printer) as driver, reporting(job.file, job.remarks) as source:

        def optimize(text: str) -> str:
            module = driver.read(text, source.name, allow_unregistered_dialect)
            if job.parameters:
                supply_parameters(driver, module, job.parameter_files)
            job.transform(driver, steps, module, reading)
            if steps and not job.verify_each:
                driver.verify_output(module, "the passes")
            with driver.stage("the printer"):
                return printer(module).rstrip() + "\n"

        results: list[str] = []
        failed = False
        for text in _chunks(source.text) if split_input_file else [source.text]:
            seen: list[Diagnostic] = []
            with listening(seen.append if verify_diagnostics else source.show):
                try:
                    results.append(optimize(text))
                except CompileError as error:
                    if not (split_input_file or verify_diagnostics):
                        raise
                    seen.append(error.diagnostic)
            for error in (
                discrepancies(text, source.name, seen, source.is_shown) if verify_diagnostics else seen
            ):
                source.show(error)
                failed = True
        outputs = {job.output: "// -----\n".join(results).encode()}
        if not failed:
            write_outputs(outputs | job.rendered(source))
        elif job.output == STANDARD_STREAM:
            write_outputs(outputs)
    sys.exit(int(failed))
