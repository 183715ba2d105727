"""iree-lite-compile: compile MLIR text to LLVM IR, assembly, an object or a shared library."""

import os
import re
import sys
from collections.abc import Sequence
from typing import Any

import click

from iree_lite.backend.emit import emit
from iree_lite.backend.header import c_header
from iree_lite.cli.files import STANDARD_STREAM, write_outputs
from iree_lite.cli.progress import progress
from iree_lite.cli.reporting import reporting
from iree_lite.cli.shared import (
    SETTINGS,
    Job,
    PassCommand,
    flag,
    shared_options,
    tile_sizes_option,
    winograd_option,
)
from iree_lite.pipeline import BACKEND, compile_steps

_KINDS = {".ll": "llvm", ".s": "asm", ".o": "obj", ".so": "shared"}


@click.command(cls=PassCommand, context_settings=SETTINGS)
@shared_options
@click.option(
    "--emit",
    "kind",
    type=click.Choice([*_KINDS.values(), "iree"]),
    help="What to write. [default: by the suffix of -o, else llvm]",
)
@click.option("--header", metavar="FILE", help="Also write a C header.")
@click.option("--symbol-prefix", metavar="PREFIX", default="", help="Put this before each exported symbol.")
@flag("--reconfigure", "Ignore each lowering_config in the input.")
@tile_sizes_option
@winograd_option
@flag("--strict", "With --emit=iree, fail rather than leave an executable to IREE.")
@click.option(
    "--workgroup-memory",
    "memory",
    type=click.IntRange(0, 2**27),
    metavar="BYTES",
    help="With --emit=iree, the most scratch that a workgroup may take. [default: the CPU's L2 cache]",
)
def main(
    kind: Any,
    header: str | None,
    symbol_prefix: str,
    reconfigure: bool,
    tile_sizes: Sequence[int],
    winograd: bool,
    strict: bool,
    memory: int | None,
    **shared: Any,
) -> None:
    """Compile the MLIR in FILE or standard input for a CPU.

    With --emit=iree, FILE is an executable that IREE dumped, or a folder of them.
    """
    job = Job(**shared)
    kind = kind or _KINDS.get(os.path.splitext(job.output)[1], "llvm")
    if kind in ("obj", "shared") and job.output == STANDARD_STREAM and sys.stdout.isatty():
        raise click.UsageError("An object is not written to a terminal; name a file with -o.")
    if not re.fullmatch(r"([A-Za-z_]\w*)?", symbol_prefix, re.ASCII):
        raise click.BadParameter("it must be the start of a C identifier.", param_hint="--symbol-prefix")
    if kind == "iree":
        from iree_lite.cli.stubs import compile_stubs

        if header or job.html or job.threads:
            raise click.UsageError("--header, --html and --threads do not go with --emit=iree.")
        choices = {"winograd": winograd, "reconfigure": reconfigure, "tile_sizes": tile_sizes}
        return compile_stubs(job, symbol_prefix, strict, memory=memory, **choices)
    if strict or memory is not None:
        raise click.UsageError("--strict and --workgroup-memory need --emit=iree.")
    job.require_distinct_outputs({"--header": header})
    steps = compile_steps(reconfigure, tile_sizes, winograd, bool(job.threads))
    with job.driver() as driver, reporting(job.file, job.remarks) as source, progress(driver):
        module = driver.read(source.text, source.name)
        options = job.options(driver, module)
        job.run_passes(driver, steps, module, options)
        with driver.stage(BACKEND):
            outputs = {header: c_header(module, symbol_prefix).encode()} if header else {}
            outputs[job.output] = emit(module, options, kind, symbol_prefix)
            assembly = emit(module, options, "asm", symbol_prefix).decode() if job.html else None
        write_outputs(outputs | job.rendered(source, assembly))
