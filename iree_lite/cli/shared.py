"""The options that iree-lite-opt and iree-lite-compile share, and how they set up the driver."""

import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from xdsl.dialects.builtin import ModuleOp

from iree_lite.analysis.targets import (
    DEFAULT_CPU,
    TARGET,
    choose_target,
    names_target,
    own_target,
    target_attribute,
)
from iree_lite.cli.files import STANDARD_STREAM
from iree_lite.cli.reporting import EVERY_PASS, Source
from iree_lite.cli.reproducer import Reproducer
from iree_lite.compiler.added_passes import AddedPasses
from iree_lite.parameters.supply import ParameterFile, parameter_files
from iree_lite.passes.base import Pass
from iree_lite.passes.syntax import PipelineError, Step
from iree_lite.pipeline import PASSES, STAGES, Driver
from iree_lite.support.cache import Cache
from iree_lite.support.diagnostics import CompileError, did_you_mean, listening, overhearing
from iree_lite.support.pool import Pool
from iree_lite.support.printing import print_module
from iree_lite.target.machines import Options, Threads, target_for, with_features

if TYPE_CHECKING:
    from iree_lite.cli.page import Page

Command = Callable[..., None]
WORD = click.IntRange(0, 2**32 - 1)
SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
_IMPLIED = {"--check-semantics": "warn", "--remarks": EVERY_PASS}
"""The value of each flag that may stand alone. Such a flag never takes the next argument."""
_OTHER_REMARKERS = (EVERY_PASS, "backend", "check-semantics", "stub")


def flag(name: str, help: str) -> Callable[[Command], Command]:
    return click.option(name, is_flag=True, help=help)


class PassCommand(click.Command):
    """A command with the shared options. It also reads flags as LLVM's tools spell them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [option for option in self.get_params(ctx) if isinstance(option, click.Option)]
        valued = {name for option in options if not option.is_flag for name in option.opts}
        respelled: list[str] = []
        for argument in (rest := iter(args)):
            if argument == "--":
                respelled += [argument, *rest]
            elif (argument := self.respell(ctx, argument)) in valued:
                respelled += [argument, *islice(rest, 1)]
            else:
                respelled.append(argument)
        return super().parse_args(ctx, respelled)

    def respell(self, ctx: click.Context, argument: str) -> str:
        """An argument that is not the value of the one before it, in the form that click reads."""
        if re.fullmatch(r"-j=?\d+", argument):
            return argument.replace("=", "")
        if argument.startswith("-o"):
            return re.sub(r"^-o=", "-o", argument)
        argument = re.sub(r"^-(?=[a-z][\w-])", "--", argument)
        return f"{argument}={_IMPLIED[argument]}" if argument in _IMPLIED else argument


def _tile_sizes(ctx: click.Context, parameter: click.Parameter, text: str) -> list[int]:
    if not re.fullmatch(r"([0-9]{1,9}(,[0-9]{1,9})*)?", text):
        raise click.BadParameter("it takes sizes between commas, such as 3,5.")
    return [int(size) for size in text.split(",") if size]


tile_sizes_option = click.option(
    "--tile-sizes", metavar="N,...", default="", callback=_tile_sizes, help="Force these tile sizes."
)


def _workgroup_count(ctx: click.Context, parameter: click.Parameter, text: str | None) -> list[int] | None:
    if text is None:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,8}(,[1-9][0-9]{0,8}){0,2}", text):
        raise click.BadParameter("it takes one to three positive numbers between commas, such as 8,2,1.")
    return [*map(int, text.split(",")), 1, 1][:3]


workgroup_count_option = click.option(
    "--workgroup-count",
    metavar="X,Y,Z",
    callback=_workgroup_count,
    help="The workgroups of a dispatch that IREE has distributed, if its text does not say.",
)


def _load_plugins(ctx: click.Context, parameter: click.Parameter, paths: Sequence[str]) -> list[type[Pass]]:
    if not paths:
        return []
    from iree_lite.passes.plugins import load_plugins

    try:
        with listening(Source("").show):
            return load_plugins(paths)
    except PipelineError as error:
        raise click.BadParameter(str(error)) from None


def added_passes(plugins: Sequence[type[Pass]], pipelines: Sequence[str]) -> AddedPasses:
    try:
        return AddedPasses(tuple(plugins)).extended(pipelines)
    except PipelineError as error:
        raise click.BadParameter(str(error), param_hint="--passes-after") from None


plugins_option = click.option(
    "--load-pass-plugin",
    "plugins",
    metavar="FILE.py",
    multiple=True,
    is_eager=True,
    callback=_load_plugins,
    help="Add the passes that this file defines.",
)
passes_after_option = click.option(
    "--passes-after",
    metavar="STAGE=PIPELINE",
    multiple=True,
    help=f"Run these passes at the end of a stage: {', '.join(STAGES)}.",
)
version_option = click.version_option(package_name="iree-lite", message="%(prog)s %(version)s")
precision_option = click.option(
    "--precision",
    type=click.Choice(["bf16"]),
    help="Round the operands of f32 contractions to this type. Their sums stay in f32.",
)
winograd_option = flag("--winograd", "Use Winograd for the 3x3 convolutions that it should speed up.")
threads_option = click.option(
    "--threads", type=click.Choice(["openmp"]), help="Run large ops on this runtime's threads."
)
cpu_features_option = click.option(
    "--cpu-features", metavar="+A,-B", default="", help="Turn these LLVM features of the CPU on or off."
)
jobs_option = click.option(
    "-j", "--jobs", type=click.IntRange(1), default=1, metavar="N", help="Compile N dispatches at a time."
)
cache_option = click.option(
    "--cache", metavar="DIR", help="Keep compiled dispatches here, and reuse those of earlier runs."
)
schedules_option = click.option(
    "--schedules", metavar="FILE", help="Use the schedules that iree-lite-run --tune wrote to this file."
)
parameters_option = click.option(
    "--parameters",
    metavar="[SCOPE=]FILE",
    multiple=True,
    help="Take named parameters from this .irpa, .safetensors or .gguf file.",
)
strict_fp_option = flag(
    "--strict-fp", "Neither fuse multiplies with adds, reorder or widen sums, nor flush subnormals."
)

_SHARED = (
    click.argument("file", default=STANDARD_STREAM),
    click.option("-o", "output", default=STANDARD_STREAM, metavar="FILE", help="Where to write the result."),
    click.option(
        "--cpu", metavar="CPU", help="`host` or an LLVM name. [default: the file's own, else znver4]"
    ),
    cpu_features_option,
    strict_fp_option,
    threads_option,
    workgroup_count_option,
    parameters_option,
    plugins_option,
    click.option(
        "--remarks",
        metavar="[=PASS,...]",
        multiple=True,
        help="Say what each pass, or each of these, did at each source line, or why it did not.",
    ),
    flag("--verify-each", "Verify the IR after every pass."),
    click.option(
        "--check-semantics",
        type=click.Choice(["warn", "strict"]),
        metavar="[=strict]",
        help="Run the program after every pass, and stop at the first that changes a result. "
        "With `strict`, a program that cannot be checked is an error.",
    ),
    click.option("--check-input", metavar="VALUE", multiple=True, help="The next input to check with."),
    click.option("--check-constant", type=WORD, metavar="N", multiple=True, help="The next push constant."),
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
    click.option("--html", metavar="FILE", help="Also write a page that shows what each pass did."),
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
    cpu_features: str
    strict_fp: bool
    threads: Threads | None
    workgroup_count: Sequence[int] | None
    parameters: Sequence[str]
    plugins: Sequence[type[Pass]]
    remarks: Sequence[str]
    verify_each: bool
    check_semantics: str | None
    check_input: Sequence[str]
    check_constant: Sequence[int]
    reproducer: Path | None
    mlir_print_ir_before: Sequence[str]
    mlir_print_ir_after: Sequence[str]
    mlir_print_ir_before_all: bool
    mlir_print_ir_after_all: bool
    mlir_timing: bool
    html: str | None
    reads_code: bool = False
    """Whether the remarks and the page also cover the machine code."""
    page: "Page | None" = None

    def __post_init__(self) -> None:
        self.remarks = _pass_names(self.remarks, [*self._known_passes(), *_OTHER_REMARKERS])

    def _known_passes(self) -> list[str]:
        return [*PASSES, *(plugin.name for plugin in self.plugins)]

    @property
    def parameter_files(self) -> list[ParameterFile]:
        return parameter_files(self.parameters)

    @property
    def watches_passes(self) -> bool:
        """Whether a flag has to see the whole module at each pass."""
        dumps = (self.mlir_print_ir_before, self.mlir_print_ir_after)
        all_dumps = (self.mlir_print_ir_before_all, self.mlir_print_ir_after_all)
        checks = (self.verify_each, self.check_semantics, self.reproducer)
        return any((*dumps, *all_dumps, *checks, self.remarks, self.html))

    def pool(self, jobs: int, cache: str | None) -> Pool | None:
        return None if self.watches_passes else Pool(jobs, Cache(cache) if cache else None)

    @contextmanager
    def driver(self, **settings: Any) -> Iterator[Driver]:
        names = self._known_passes()
        before = names if self.mlir_print_ir_before_all else _pass_names(self.mlir_print_ir_before, names)
        after = names if self.mlir_print_ir_after_all else _pass_names(self.mlir_print_ir_after, names)
        driver = Driver(
            self.verify_each or bool(self.check_semantics), before, after, plugins=self.plugins, **settings
        )
        if self.html:
            from iree_lite.cli.page import Page

            self.page = Page(driver)
        yield driver
        if self.mlir_timing:
            total = sum(driver.seconds.values())
            for name, seconds in (*driver.seconds.items(), ("total", total)):
                print(f"{seconds:8.4f} s {seconds / total:7.1%}  {name}", file=sys.stderr)

    def require_distinct_outputs(self, others: Mapping[str, str | None] = {}, in_place: bool = False) -> None:
        """`others` maps further output flags to their values. With `in_place`, -o may be the input."""
        source = {"FILE": self.file} if self.file != STANDARD_STREAM else {}
        replaces = in_place and source and os.path.realpath(self.output) == os.path.realpath(self.file)
        output = {} if replaces else {"-o": self.output}
        flags = {os.path.realpath(file.path): "--parameters" for file in self.parameter_files}
        for name, path in {**source, **output, "--html": self.html, **others}.items():
            if path and path != os.devnull and flags.setdefault(os.path.realpath(path), name) != name:
                raise click.UsageError(f"{flags[os.path.realpath(path)]} and {name} name the same file.")

    def rendered(self, source: Source, assembly: str | None = None) -> dict[str, bytes]:
        """The page, if one was asked for, as an output to write."""
        return {self.html: self.page.render(source, assembly)} if self.page and self.html else {}

    def options(self, driver: Driver, module: ModuleOp) -> Options:
        with driver.stage("the choice of a target"):
            return Options(choose_target(module, self.cpu, self.cpu_features), self.strict_fp, self.threads)

    def transform(
        self, driver: Driver, steps: Sequence[Step], module: ModuleOp, opt_flags: Sequence[str]
    ) -> None:
        """Run the passes of iree-lite-opt. If they drop what names the module's target, name it again.

        A target that we cannot compile for, such as a GPU, is an error only at that point.
        """
        try:
            own, refusal = own_target(module), None
        except CompileError as error:
            own, refusal = None, error
        target = target_for(self.cpu) if self.cpu else own or target_for(DEFAULT_CPU)
        options = Options(with_features(target, self.cpu_features), self.strict_fp, self.threads)
        self.run_passes(driver, steps, module, options, opt_flags)
        if (own or refusal) and not names_target(module):
            if refusal and not self.cpu:
                raise refusal
            module.attributes[TARGET] = target_attribute(options.target)

    def run_passes(
        self,
        driver: Driver,
        steps: Sequence[Step],
        module: ModuleOp,
        options: Options,
        opt_flags: Sequence[str] = (),
    ) -> None:
        """Run the passes on a module, with the checks and the records that the flags ask for."""
        if self.workgroup_count:
            from iree_lite.passes.normalize.dispatches import set_workgroup_count

            set_workgroup_count(module, self.workgroup_count)
        files = dict.fromkeys(cls.loaded_from.files[0] for cls in self.plugins if cls.loaded_from)
        loading = [f"--load-pass-plugin={file}" for file in files]
        reproducer = Reproducer(self.reproducer, options, [*loading, *opt_flags])
        driver.before_pass, driver.after_pass = [reproducer.remember], []
        driver.on_failure = reproducer.offer
        if self.page:
            driver.before_pass.append(self.page.before_pass)
            driver.after_pass.append(self.page.after_pass)
        if self.check_semantics:
            driver.after_script_step = [self._checker(driver, module, reproducer)]
            driver.after_pass += driver.after_script_step
        with overhearing(self.page.hear) if self.page else nullcontext():
            if self.reads_code and (self.page or {EVERY_PASS, "backend"} & {*self.remarks}):
                from iree_lite.compiler.inner_loops import run_and_read_loops

                loops = run_and_read_loops(driver, steps, module, options)
                if self.page:
                    self.page.loops = loops
            else:
                driver.run(steps, module, options)

    def _checker(
        self, driver: Driver, module: ModuleOp, reproducer: Reproducer
    ) -> Callable[[Pass, ModuleOp], None]:
        from iree_lite.runtime.literals import npy_bytes, parse_literal
        from iree_lite.runtime.semantics import Miscompile, SemanticsCheck

        with driver.stage("--check-semantics"):
            inputs, strict = [*map(parse_literal, self.check_input)], self.check_semantics == "strict"
            check = SemanticsCheck(module, reproducer.options, strict, inputs, self.check_constant)

        def observe(step: Pass, module: ModuleOp) -> None:
            try:
                with driver.stage("--check-semantics"):
                    check(step, module)
            except Miscompile as error:
                files = {f"input{i}.npy": npy_bytes(array) for i, array in enumerate(error.reference.inputs)}
                flags = ["--check-semantics=strict", *(f"--check-input=@%S/{name}" for name in files)]
                flags += [f"--check-constant={word}" for word in error.reference.constants]
                reproducer.offer(error, flags, {"after.mlir": print_module(module).encode(), **files})
                raise

        return observe


def _pass_names(values: Sequence[str], known: Collection[str]) -> list[str]:
    names = [name for value in values for name in value.split(",")]
    for name in names:
        if name not in known:
            raise click.UsageError(f"No pass is called '{name}'.{did_you_mean(name, known)}")
    return names
