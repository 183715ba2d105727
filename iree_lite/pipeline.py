"""The one table of passes, and the driver that times, dumps and verifies them."""

import errno
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from itertools import pairwise

from xdsl.dialects.builtin import ModuleOp

from iree_lite.dialects import new_context
from iree_lite.passes.base import Pass, Plugin
from iree_lite.passes.scripted import Host, ScriptedPass
from iree_lite.passes.syntax import Repeat, Step, parse_steps, spelling
from iree_lite.support.diagnostics import CompileError, listening, remarking_as, warning
from iree_lite.support.dumps import without_host_code
from iree_lite.support.parsing import parse_module
from iree_lite.support.printing import print_module
from iree_lite.support.verification import verify
from iree_lite.support.walking import sort_uses
from iree_lite.target.machines import Options

# Each flag, with its module under iree_lite.passes and its class. A module is imported when first used.
PASSES: dict[str, str] = {
    "check-attributes": "normalize.check_attributes.CheckAttributes",
    "unwrap-entry-points": "normalize.unwrap.UnwrapEntryPoints",
    "convert-flow-to-tensor": "normalize.flow_to_tensor.ConvertFlowToTensor",
    "drop-encodings": "normalize.encodings.DropEncodings",
    "unwrap-dispatches": "normalize.dispatches.UnwrapDispatches",
    "form-dispatches": "graph.form_dispatches.FormDispatches",
    "annotate-dispatches": "graph.annotate_dispatches.AnnotateDispatches",
    "lift-cf-to-scf": "normalize.lift_branches.LiftCfToScf",
    "inline": "normalize.inline.Inline",
    "split-complex": "normalize.split_complex.SplitComplex",
    "generalize": "normalize.generalize.Generalize",
    "simplify": "normalize.simplify.Simplify",
    "unpack-elements": "normalize.packed.UnpackElements",
    "resolve-sizes": "normalize.resolve_sizes.ResolveSizes",
    "fold-reshapes-by-expansion": "graph.expansion.FoldReshapesByExpansion",
    "split-at-concats": "graph.split_at_concats.SplitAtConcats",
    "fuse-elementwise": "graph.fuse_elementwise.FuseElementwise",
    "merge-rows": "graph.merge_rows.MergeRows",
    "fold-constants": "graph.fold_constants.FoldConstants",
    "raise-attention": "graph.raise_attention.RaiseAttention",
    "find-integer-products": "graph.integer_products.FindIntegerProducts",
    "round-to-bf16": "graph.precision.RoundToBf16",
    "widen-sums": "graph.widen_sums.WidenSums",
    "pack-weights": "graph.pack_weights.PackWeights",
    "mark-neutral-padding": "graph.neutral_padding.MarkNeutralPadding",
    "propagate-layouts": "graph.layouts.PropagateLayouts",
    "swap-slice-of-pad": "optional.swap_slice_of_pad.SwapSliceOfPad",
    "generalize-pad": "optional.generalize_pad.GeneralizePad",
    "vectorize-pad": "optional.vectorize_pad.VectorizePad",
    "split-reduction": "optional.split_reduction.SplitReduction",
    "peel-loops": "optional.peel_loops.PeelLoops",
    "transform-interpreter": "optional.transform.interpreter.TransformInterpreter",
    "transform-preload-library": "optional.transform.interpreter.TransformPreloadLibrary",
    "drop-transform-scripts": "normalize.drop_scripts.DropTransformScripts",
    "canonicalize": "optional.canonicalize.Canonicalize",
    "cse": "normalize.cse.CSE",
    "convert-linalg-to-library-calls": "optional.library_calls.ConvertLinalgToLibraryCalls",
    "conv-to-winograd": "graph.conv_to_winograd.ConvToWinograd",
    "split-versions": "codegen.versions.SplitVersions",
    "convert-narrow-operands": "codegen.narrow_products.ConvertNarrowOperands",
    "distribute": "codegen.distribute.Distribute",
    "apply-schedules": "schedule.apply.ApplySchedules",
    "configure": "schedule.configure.Configure",
    "configure-registers": "schedule.configure.ConfigureRegisters",
    "drop-schedules": "schedule.configure.DropSchedules",
    "stage-operands": "codegen.stage.StageOperands",
    "tile": "codegen.tile.Tile",
    "tile-and-fuse": "codegen.tile.TileAndFuse",
    "fuse-linalgext": "codegen.tile.FuseLinalgExt",
    "decompose-winograd": "codegen.decompose.DecomposeWinograd",
    "decompose-linalgext": "codegen.decompose.DecomposeLinalgExt",
    "collapse-loops": "codegen.collapse_loops.CollapseLoops",
    "vectorize-extract": "codegen.vectorize.VectorizeExtract",
    "vectorize": "codegen.vectorize.Vectorize",
    "bufferize": "optional.bufferize.Bufferize",
    "bufferize-bindings": "memory.bindings.BufferizeBindings",
    "bufferize-functions": "memory.bufferize.BufferizeFunctions",
    "prefetch": "codegen.prefetch.Prefetch",
    "plan-memory": "memory.plan.PlanMemory",
    "expand-narrow-floats": "llvm.expand_narrow_floats.ExpandNarrowFloats",
    "expand-math": "llvm.expand_math.ExpandMath",
    "convert-to-llvm": "llvm.convert_to_llvm.ConvertToLLVM",
    "convert-linalg-to-llvm": "optional.convert_linalg_to_llvm.ConvertLinalgToLLVM",
}

# What iree-lite-compile runs before it translates to LLVM IR: the stages that --compile-to names, each with
# its passes, spelled as for --pass-pipeline.
STAGES: dict[str, tuple[str, ...]] = {
    "normalize": (
        "drop-transform-scripts",
        "drop-encodings",
        "unwrap-dispatches",
        "check-attributes",
        "drop-schedules",
        "unwrap-entry-points",
        "convert-flow-to-tensor",
        "lift-cf-to-scf",
        "inline",
        "split-complex",
        "generalize",
        "simplify",
        "unpack-elements",
        "resolve-sizes",
    ),
    "graph": (
        "find-integer-products",
        "fold-constants",
        "raise-attention",
        "round-to-bf16",
        "fold-constants",
        "widen-sums",
        "propagate-layouts",
        "mark-neutral-padding",
        "pack-weights",
        "form-dispatches{least=2}",
        "annotate-dispatches{formed}",
        "conv-to-winograd{if-faster}",
        "fold-reshapes-by-expansion{for-fusion}",
        "split-at-concats",
        "fuse-elementwise",
        "merge-rows",
    ),
    "schedule": ("configure",),
    "tile": (
        "split-versions",
        "convert-narrow-operands",
        "distribute",
        "stage-operands",
        "fuse-elementwise",
        "fold-constants",
        "tile-and-fuse",
        "decompose-winograd",
        "decompose-linalgext",
        "fuse-elementwise",
        "configure-registers",
        "collapse-loops",
    ),
    "vector": ("vectorize",),
    "memory": (
        "bufferize-bindings",
        "bufferize-functions",
        "plan-memory{entry-points}",
        "prefetch",
    ),
    "llvm": (
        "expand-narrow-floats",
        "expand-math",
        "convert-to-llvm{invoke}",
    ),
}
COMPILE_PIPELINE = tuple(step for steps in STAGES.values() for step in steps)
"""All of them in order, under the name that the first release gave to plugin authors."""
LAST_WHOLE_PROGRAM_PASS = "annotate-dispatches"
"""The later passes give the same code for a dispatch whether or not they see the rest of the module."""
_STAGE_OPENERS = {steps[0] for stage, steps in STAGES.items() if stage not in ("normalize", "llvm")}
"""These must give the same code whether or not the IR was just read. The LLVM stage never picks a use."""

# The first and the last of the compiler's passes that together do a flag's work, for dumps by that name.
_FIRST_PART_OF = {"bufferize-bindings": "bufferize"}
_LAST_PART_OF = {"bufferize-functions": "bufferize"}

BACKEND = "the backend"
_STREAM_ERRORS = (errno.EPIPE, errno.EBADF, errno.ENOSPC)
"""What printing to a closed or full stream raises. That is no fault of the stage that printed."""


class UnknownPass(LookupError):
    pass


def find_pass(name: str, plugins: Iterable[type[Pass]] = ()) -> type[Pass]:
    for plugin in plugins:
        if plugin.name == name:
            return plugin
    if name not in PASSES:
        raise UnknownPass(name)
    module, _, cls = PASSES[name].rpartition(".")
    return getattr(import_module(f"iree_lite.passes.{module}"), cls)


def compile_steps(
    reconfigure: bool = False,
    tile_sizes: Sequence[int] = (),
    winograd: bool = False,
    threads: bool = False,
    stages: Iterable[str] = STAGES,
    after: Callable[[str], Sequence[Step]] = lambda stage: (),
    apply_schedules: Pass | None = None,
    precision: str | None = None,
) -> list[Step]:
    """The passes of iree-lite-compile, or of some of its stages. `after` gives more for a stage's end."""
    if apply_schedules and tile_sizes:
        raise CompileError(None, "forced tile sizes and a file of schedules do not go together")
    drops = reconfigure and not apply_schedules  # The input's own configs are gone by then in any case.
    configure = f"configure{{reconfigure={int(drops)} sizes={','.join(map(str, tile_sizes))}}}"

    def own(stage: str) -> list[Step]:
        steps = STAGES[stage]
        if precision != "bf16":  # The pass after the rounding folds the rounded weights, so it goes too.
            steps = (step for before, step in pairwise(("", *steps)) if "round-to-bf16" not in (before, step))
        steps = (step for step in steps if winograd or not step.startswith("conv-to-winograd"))
        steps = (step for step in steps if reconfigure or tile_sizes or step != "drop-schedules")
        steps = (step for step in steps if threads or step != "distribute")
        text = ",".join(configure if step == "configure" else step for step in steps)
        first = [apply_schedules] if apply_schedules and stage == "schedule" else []
        return [*first, *parse_steps(text, find_pass)]

    return [step for stage in stages for step in (*own(stage), *after(stage))]


def lowers_to_llvm(step: Step) -> bool:
    """Whether a step may pick instructions that only some CPUs have."""
    return type(step).__module__.startswith("iree_lite.passes.llvm.")


class InternalError(Exception):
    """A fault in the compiler rather than in its input."""

    def __init__(self, stage: str, problem: str) -> None:
        super().__init__(f"internal error in {stage}: {problem}")
        self.stage = stage


class PluginError(InternalError):
    """A fault in a user's pass."""


@dataclass
class _History:
    """How a module came to be as it is: the text that it was read from, and the steps since."""

    module: ModuleOp
    source: tuple[str, str, bool]
    """The arguments of `Driver.read`."""
    steps: list[tuple[Step, Options]] = field(default_factory=list)


@dataclass
class Driver:
    """Takes modules through stages. Passes leave all timing, dumping and verifying to it."""

    verify_each: bool = False
    print_before: Collection[str] = ()
    print_after: Collection[str] = ()
    before_pass: list[Callable[[Pass, ModuleOp], None]] = field(default_factory=list)
    after_pass: list[Callable[[Pass, ModuleOp], None]] = field(default_factory=list)
    after_script_step: list[Callable[[Pass, ModuleOp], None]] = field(default_factory=list)
    plugins: Sequence[type[Pass]] = ()
    """Further passes that a script may name."""
    on_failure: Callable[[InternalError], None] = lambda error: None
    printer: Callable[[ModuleOp], str] = print_module
    seconds: dict[str, float] = field(default_factory=dict)
    latest_pass_seconds: float = 0
    current: str = ""
    """The stage that began last."""
    passes_run: int = 0
    _history: _History | None = None
    _loaded_from: dict[str, Plugin] = field(default_factory=dict)
    """The plugin of each of a user's passes that has run, by its flag."""

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a piece of work, and blame it by name for any failure that is not the input's."""
        start, self.current = time.perf_counter(), name
        try:
            with remarking_as(name.removeprefix("--").removeprefix("the ")):
                yield
        except (CompileError, InternalError):
            raise
        except MemoryError:
            raise CompileError(None, f"out of memory in {name}") from None
        except Exception as error:
            if isinstance(error, OSError) and error.errno in _STREAM_ERRORS:
                raise
            summary = str(error).strip().partition("\n")[0][:200]
            raise self._failure(name, f"{type(error).__name__}: {summary}", error) from error
        finally:
            self.seconds[name] = self.seconds.get(name, 0) + time.perf_counter() - start

    def _failure(self, stage: str, problem: str, cause: Exception | None = None) -> InternalError:
        self._replay()
        if plugin := self._loaded_from.get(stage):
            error = PluginError(stage, f"{problem} (in the plugin {plugin.place_of(cause)})")
        else:
            error = InternalError(stage, problem)
        self.on_failure(error)
        return error

    def _replay(self) -> None:
        """Run all the steps again, verifying after each, and raise the first internal error.

        A pass often crashes on IR that an earlier one broke, and it is the earlier one that is to blame.
        """
        history, self._history = self._history, None
        if history is None or not history.steps or self.verify_each:
            return
        careful = replace(
            self, verify_each=True, print_before=(), print_after=(), after_pass=[], after_script_step=[]
        )
        with listening(lambda diagnostic: None):
            module = careful.read(*history.source)
            for step, options in history.steps:
                careful.run([step], module, options)

    def read(self, text: str, filename: str, allow_unregistered: bool = False) -> ModuleOp:
        self._history = None
        with self.stage("the parser"):
            executables = without_host_code(text)
            module = parse_module(new_context(allow_unregistered), executables or text, filename)
        if executables:
            warning(module, "only the executables are read; for the whole program, use --compile-to=flow")
        with self.stage("the verifier"):
            verify(module)
        self._history = _History(module, (text, filename, allow_unregistered))
        return module

    def verify_output(self, module: ModuleOp, culprit: str) -> None:
        try:
            with self.stage("the verifier"):
                verify(module)
        except CompileError as error:
            raise self._failure(culprit, f"the IR is no longer valid: {error}") from error

    def run(self, steps: Iterable[Step], module: ModuleOp, options: Options) -> None:
        for step in steps:
            if self._history and self._history.module is module and not isinstance(step, Repeat):
                self._history.steps.append((step, options))
            if isinstance(step, Repeat):
                self._repeat(step, module, options)
            else:
                self._run_pass(step, module, options)

    def _repeat(self, group: Repeat, module: ModuleOp, options: Options) -> None:
        for _ in range(group.max):
            before = module.clone()
            self.run(group.steps, module, options)
            if module.is_structurally_equivalent(before):
                return
        warning(module, f"the IR was still changing when repeat{{max={group.max}}} ended")

    def _run_pass(self, step: Pass, module: ModuleOp, options: Options) -> None:
        label = f"--{step.name}"
        if step.loaded_from:
            self._loaded_from[label] = step.loaded_from
        if step.name in self.print_before or _FIRST_PART_OF.get(step.name) in self.print_before:
            self._dump("Before", step, module)
        for observer in self.before_pass:
            observer(step, module)
        earlier = self.seconds.get(label, 0)
        with self.stage(label):
            if step.name in _STAGE_OPENERS:
                sort_uses(module)
            if isinstance(step, ScriptedPass):
                step.run_with(module, options, self._host(step, module))
            else:
                step.run(module, options)
            if step.name == LAST_WHOLE_PROGRAM_PASS:
                sort_uses(module)
        self.latest_pass_seconds = self.seconds[label] - earlier
        self.passes_run += 1
        if step.name in self.print_after or _LAST_PART_OF.get(step.name) in self.print_after:
            self._dump("After", step, module)
        if self.verify_each or step.loaded_from:
            self.verify_output(module, label)
        for observer in self.after_pass:
            observer(step, module)

    def _host(self, script: Pass, module: ModuleOp) -> Host:
        def after_step(culprit: str) -> None:
            if self.verify_each:
                self.verify_output(module, culprit)
            for observer in self.after_script_step:
                observer(script, module)

        return Host(partial(find_pass, plugins=self.plugins), after_step)

    def _dump(self, when: str, step: Pass, module: ModuleOp) -> None:
        with self.stage("the printer"):
            text = self.printer(module).rstrip()
        print(f"// -----// IR Dump {when} {spelling(step)} //----- //\n{text}\n", file=sys.stderr)
