"""The options that iree-lite-opt and iree-lite-compile share, and how they set up the driver."""

import difflib
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from xdsl.dialects.builtin import ModuleOp

from iree_lite.cli.files import STANDARD_STREAM, write_outputs
from iree_lite.passes.base import Pass
from iree_lite.passes.syntax import Step, spelling
from iree_lite.pipeline import PASSES, Driver, InternalError, choose_target
from iree_lite.support.printing import print_module
from iree_lite.support.target import Options

Command = Callable[..., None]
SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}


def flag(name: str, help: str) -> Callable[[Command], Command]:
    return click.option(name, is_flag=True, help=help)


def did_you_mean(word: str, known: Collection[str]) -> str:
    near = difflib.get_close_matches(word, known)
    return f" Did you mean {' or '.join(near)}?" if near else ""


version_option = click.version_option(package_name="iree-lite", message="%(prog)s %(version)s")
strict_fp_option = flag(
    "--strict-fp", "Neither fuse multiplies with adds, reorder sums nor flush subnormals."
)

_SHARED = (
    click.argument("file", default=STANDARD_STREAM),
    click.option("-o", "output", default=STANDARD_STREAM, metavar="FILE", help="Where to write the result."),
    click.option(
        "--cpu", metavar="CPU", help="`host` or an LLVM name. [default: the file's own, else znver4]"
    ),
    strict_fp_option,
    flag("--remarks", "Say what each pass did at each source line, or why it did not."),
    flag("--verify-each", "Verify the IR after every pass."),
    click.option(
        "--reproducer", metavar="DIR", type=Path, help="If a pass fails, save what it was given here."
    ),
    click.option(
        "--mlir-print-ir-before", metavar="PASS,...", multiple=True, help="Dump the IR before these."
    ),
    click.option("--mlir-print-ir-after", metavar="PASS,...", multiple=True, help="Dump the IR after these."),
    flag("--mlir-print-ir-before-all", "Dump the IR before every pass."),
    flag("--mlir-print-ir-after-all", "Dump the IR after every pass."),
    flag("--mlir-timing", "Print the time that each stage took."),
    version_option,
)


def shared_options(command: Command) -> Command:
    for option in reversed(_SHARED):
        command = option(command)
    return command


@dataclass
class Job:
    """The values of the shared options."""

    file: str
    output: str
    cpu: str | None
    strict_fp: bool
    remarks: bool
    verify_each: bool
    reproducer: Path | None
    mlir_print_ir_before: Sequence[str]
    mlir_print_ir_after: Sequence[str]
    mlir_print_ir_before_all: bool
    mlir_print_ir_after_all: bool
    mlir_timing: bool

    @contextmanager
    def driver(self, plugins: Sequence[type[Pass]] = (), **settings: Any) -> Iterator[Driver]:
        names = [*PASSES, *(plugin.name for plugin in plugins)]
        before = names if self.mlir_print_ir_before_all else _pass_names(self.mlir_print_ir_before, names)
        after = names if self.mlir_print_ir_after_all else _pass_names(self.mlir_print_ir_after, names)
        driver = Driver(self.verify_each, before, after, **settings)
        yield driver
        if self.mlir_timing:
            total = sum(driver.seconds.values())
            for name, seconds in (*driver.seconds.items(), ("total", total)):
                print(f"{seconds:8.4f} s {seconds / total:7.1%}  {name}", file=sys.stderr)

    def transform(self, driver: Driver, steps: Sequence[Step], module: ModuleOp) -> Options:
        """Run the passes on a module, and return the options that they saw."""
        with driver.stage("the choice of a target"):
            options = Options(choose_target(module, self.cpu), self.strict_fp)
        reproducer: dict[str, bytes] = {}

        def remember(step: Pass, module: ModuleOp) -> None:
            flags = f"--cpu={options.target.cpu}{' --strict-fp' * self.strict_fp} --verify-each"
            command = f"iree-lite-opt %s {flags} --pass-pipeline='{spelling(step)}'"
            reproducer["before.mlir"] = f"// RUN: {command}\n{print_module(module)}".encode()

        driver.before_pass = [remember] if self.reproducer else []
        try:
            driver.run(steps, module, options)
        except InternalError as error:
            error.add_note(self._save(reproducer))
            raise
        return options

    def _save(self, files: dict[str, bytes]) -> str:
        if not self.reproducer:
            return "--reproducer=DIR saves what that pass was given"
        try:
            self.reproducer.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            return f"cannot make {self.reproducer}: {error.strerror}"
        write_outputs({str(self.reproducer / name): data for name, data in files.items()})
        return f"saved {', '.join(files)} in {self.reproducer}"


def _pass_names(values: Sequence[str], known: Collection[str]) -> list[str]:
    names = [name for value in values for name in value.split(",")]
    for name in names:
        if name not in known:
            raise click.UsageError(f"No pass is called '{name}'.{did_you_mean(name, known)}")
    return names
