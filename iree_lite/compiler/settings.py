"""All that decides the code besides the IR, and how --compile-to leaves it in the text to be read back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, ModuleOp, StringAttr, UnitAttr, i64
from xdsl.ir import Attribute

from iree_lite.analysis.targets import TARGET, own_target, target_attribute
from iree_lite.backend.line_tables import line_table_inputs
from iree_lite.compiler.added_passes import AddedPasses
from iree_lite.passes.schedule.apply import ApplyLoadedSchedules
from iree_lite.passes.schedule.schedule_file import ScheduleFile
from iree_lite.passes.syntax import PipelineError, Step, spelling
from iree_lite.pipeline import STAGES, compile_steps, lowers_to_llvm
from iree_lite.support.cache import digest
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.printing import print_module
from iree_lite.target.machines import Options, Target

CHECKPOINT = "iree_lite.checkpoint"
"""On a module that --compile-to printed: the last stage that it went through, and the flags of that run."""
UNSCHEDULED_STAGES = ("normalize", "graph")
_CHECKPOINT_VERSION = 1
_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = ("xdsl", "llvmlite")


@dataclass(frozen=True)
class Settings:
    options: Options
    winograd: bool = False
    reconfigure: bool = False
    tile_sizes: tuple[int, ...] = ()
    codegen_target: Target | None = None
    """The target whose instructions are used, if not the one that the code is shaped for."""
    done: str | None = None
    """The last stage that the module has already been through."""
    added: AddedPasses = field(default_factory=AddedPasses)
    """The user's pipelines that are still to run."""
    ran: tuple[str, ...] = ()
    """Those that the module has already been through, as STAGE=PIPELINE."""
    schedules: ScheduleFile | None = None
    precision: str | None = None

    def steps(self, last: str | None = None) -> list[Step]:
        """The passes that are still to run, up to the end of the stage `last` or of them all."""
        names = list(STAGES)
        start = names.index(self.done) + 1 if self.done else 0
        stop = names.index(last) + 1 if last else len(names)
        threads = bool(self.options.threads)
        stages, after = names[start:stop], self.added.after
        apply = ApplyLoadedSchedules(self.schedules) if self.schedules else None
        rest = compile_steps(
            self.reconfigure, self.tile_sizes, self.winograd, threads, stages, after, apply, self.precision
        )
        return [*(after(self.done) if self.done else ()), *rest]

    @cached_property
    def codegen_options(self) -> Options:
        return replace(self.options, target=self.codegen_target or self.options.target)

    def options_for(self, step: Step) -> Options:
        return self.codegen_options if lowers_to_llvm(step) else self.options

    def fingerprint(self, steps: Sequence[Step]) -> bytes:
        """A digest of all but the IR that the result of these passes depends on."""
        options = (_describe(self.options), _describe(self.codegen_options))
        return digest([compiler_digest(), *options, *map(spelling, steps), *self.added.fingerprint()])

    def cache_text(self, module: ModuleOp) -> str:
        """All of a module that its object depends on."""
        return print_module(module) + (line_table_inputs(module) if self.options.line_tables else "")


def _describe(options: Options) -> str:
    """Text that is the same in every process, which that of a set is not."""
    target = vars(options.target) | {"features": sorted(options.target.features)}
    return repr(vars(options) | {"target": target})


@cache
def compiler_digest() -> bytes:
    """A digest of the compiler's own code, and of the versions of the libraries that shape its output."""
    from importlib.metadata import version

    files = sorted(_PACKAGE.rglob("*.py"))
    names = [str(file.relative_to(_PACKAGE)) for file in files]
    return digest([*map(version, _LIBRARIES), *names, *map(Path.read_bytes, files)])


def record(module: ModuleOp, settings: Settings, stage: str) -> None:
    """Note in a module that it has been through a stage with these settings."""
    last = max(stage, settings.done or stage, key=list(STAGES).index)
    fields: dict[str, Attribute] = {
        "version": IntegerAttr(_CHECKPOINT_VERSION, i64),
        "after": StringAttr(last),
    }
    flags = {
        "strict_fp": settings.options.strict_fp,
        "openmp": settings.options.threads == "openmp",
        "winograd": settings.winograd,
        "bf16": settings.precision == "bf16",
        "reconfigure": settings.reconfigure,
    }
    fields |= {name: UnitAttr() for name, is_set in flags.items() if is_set}
    if settings.tile_sizes:
        fields["tile_sizes"] = ArrayAttr(IntegerAttr(size, i64) for size in settings.tile_sizes)
    if settings.schedules:
        fields["schedules"] = ArrayAttr(map(StringAttr, (settings.schedules.name, settings.schedules.text)))
    past, rest = settings.added.split_after(last)
    for name, pipelines in ("ran", (*settings.ran, *past)), ("to_run", rest):
        if pipelines:
            fields[name] = ArrayAttr(map(StringAttr, pipelines))
    module.attributes[CHECKPOINT] = DictionaryAttr(fields)
    module.attributes[TARGET] = target_attribute(settings.options.target)


def _recorded(module: ModuleOp) -> tuple[Settings, Sequence[str]]:
    """The settings of the run that printed a module, and the pipelines that it did not reach."""
    checkpoint: Any = module.attributes[CHECKPOINT]
    target = own_target(module)
    try:
        fields = checkpoint.data
        version, stage = fields["version"].value.data, fields["after"].data
        sizes = tuple(size.value.data for size in fields.get("tile_sizes", ()))
        ran, to_run = (tuple(text.data for text in fields.get(name, ())) for name in ("ran", "to_run"))
        schedules = tuple(text.data for text in fields.get("schedules", ()))
        is_valid = (
            len(schedules) in (0, 2)
            and stage in STAGES
            and all(isinstance(size, int) and size >= 0 for size in sizes)
        )
        is_valid = is_valid and all(isinstance(text, str) for text in (*ran, *to_run, *schedules))
    except (AttributeError, LookupError, TypeError):
        raise CompileError(module, f"'{CHECKPOINT}' is malformed") from None
    if version != _CHECKPOINT_VERSION or not is_valid or target is None:
        raise CompileError(module, f"'{CHECKPOINT}' is malformed, or from another version of iree-lite")
    options = Options(target, "strict_fp" in fields, "openmp" if "openmp" in fields else None)
    settings = Settings(options, "winograd" in fields, "reconfigure" in fields, sizes, done=stage, ran=ran)
    settings = replace(settings, precision="bf16" if "bf16" in fields else None)
    return replace(settings, schedules=ScheduleFile.parse(*schedules) if schedules else None), to_run


def resumed(module: ModuleOp, asked: Settings) -> Settings:
    """The settings for a module: those asked for, together with any that --compile-to left in it.

    The stages that it has been through are skipped, unless they would now run with other settings.
    """
    if CHECKPOINT not in module.attributes:
        return asked
    earlier, to_run = _recorded(module)
    try:
        added = asked.added.resumed(earlier.ran, to_run)
    except PipelineError as error:
        problem = f"this text has yet to go through its --passes-after, which need their plugins: {error}"
        raise CompileError(module, problem) from None
    strict_fp = asked.options.strict_fp or earlier.options.strict_fp
    threads = asked.options.threads or earlier.options.threads
    merged = Settings(
        replace(asked.options, strict_fp=strict_fp, threads=threads),
        asked.winograd or earlier.winograd,
        asked.reconfigure or earlier.reconfigure,
        asked.tile_sizes or earlier.tile_sizes,
        done=earlier.done,
        ran=earlier.ran,
        schedules=asked.schedules or earlier.schedules,
        precision=asked.precision or earlier.precision,
    )
    if earlier.done in UNSCHEDULED_STAGES:
        earlier = replace(earlier, schedules=merged.schedules)
    done = earlier.done if merged == earlier and not added.runs_before(earlier.done) else None
    return replace(merged, codegen_target=asked.codegen_target, done=done, added=added)
