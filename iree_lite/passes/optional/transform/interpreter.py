"""Run a transform script on the program, as MLIR's pass of this name does. docs/transform.md lists the ops.

transform.named_sequence @__transform_main(%root: !transform.any_op) {
  %op = transform.structured.match ops{["linalg.matmul"]} in %root : ...
  %tile, %loop = transform.structured.tile_using_for %op tile_sizes [8] : ...
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from iree_lite.dialects import new_context
from iree_lite.dialects.transform import NamedSequenceOp
from iree_lite.dialects.transform_syntax import ScriptOp
from iree_lite.passes.base import Pass
from iree_lite.passes.normalize.drop_scripts import HOLDS_SEQUENCES, scripts_in
from iree_lite.passes.optional.transform import (
    fusion,
    loops,
    queries,
    structured,
    tiling,
    vectors,
    whole_passes,
)
from iree_lite.passes.optional.transform.handles import Handles, is_parameter
from iree_lite.passes.optional.transform.step import DoesNotApply, Payload, Rule, Step, described
from iree_lite.passes.scripted import Host, ScriptedPass
from iree_lite.rewrite.editing import find
from iree_lite.support.diagnostics import CompileError, position_of, printable, remark
from iree_lite.support.parsing import parse_module
from iree_lite.support.verification import verify
from iree_lite.target.machines import Options

_QUERIES: dict[str, Rule] = {
    "structured.match": queries.match,
    "split_handle": queries.split_handle,
    "merge_handles": queries.merge_handles,
    "get_parent_op": queries.get_parent_op,
    "get_producer_of_operand": queries.get_producer_of_operand,
    "get_consumers_of_result": queries.get_consumers_of_result,
    "cast": queries.cast,
    "param.constant": queries.constant,
    "print": queries.print_ops,
}
_EDITS: dict[str, Rule] = {
    "annotate": queries.annotate,
    "apply_patterns": whole_passes.apply_patterns,
    "apply_cse": whole_passes.apply_cse,
}
"""These change the program, and keep every handle."""
_REWRITES: dict[str, Rule] = {
    "structured.tile_using_for": tiling.tile_using_for,
    "structured.tile_using_forall": tiling.tile_using_forall,
    "structured.fuse": fusion.fuse,
    "structured.fuse_into_containing_op": fusion.fuse_into_containing_op,
    "structured.generalize": structured.generalize,
    "structured.interchange": structured.interchange,
    "structured.pad": structured.pad,
    "structured.split_reduction": structured.split_reduction,
    "structured.vectorize": vectors.vectorize,
    "structured.vectorize_children_and_apply_patterns": vectors.vectorize_children,
    "loop.peel": loops.peel,
    "loop.unroll": loops.unroll,
    "apply_registered_pass": whole_passes.apply_registered_pass,
    "bufferization.one_shot_bufferize": whole_passes.one_shot_bufferize,
}
"""These consume their first handle."""

_PRELOADED = "transform.preloaded"
"""Marks a library that waits in the module for the interpreter."""


class _Failure(CompileError):
    """An op of the script did not apply. It is an error unless a sequence around it suppresses it."""


class _Interpreter:
    def __init__(
        self, module: ModuleOp, sequences: Mapping[str, NamedSequenceOp], options: Options, host: Host
    ) -> None:
        self.module, self.sequences, self.options, self.host = module, sequences, options, host
        self.handles = Handles(module)
        self.running: list[NamedSequenceOp] = []

    def call(
        self, sequence: NamedSequenceOp, arguments: Sequence[Payload], suppresses: bool
    ) -> list[Payload]:
        self.running.append(sequence)
        try:
            return self._run_block(sequence.body.block, arguments, suppresses)
        finally:
            self.running.pop()

    def _run_block(self, block: Block, arguments: Sequence[Payload], suppresses: bool) -> list[Payload]:
        for argument, payload in zip(block.args, arguments, strict=True):
            self.handles.bind(argument, payload)
        *ops, end = block.ops
        for op in ops:
            try:
                self._run_op(op)
            except _Failure as failure:
                if not suppresses:
                    raise
                remark(op, f"suppressed: {failure.diagnostic.message}")
                for result in op.results:
                    self.handles.bind(result, [])
        return [self.handles.read(handle, end) for handle in end.operands]

    def _run_op(self, op: Operation) -> None:
        if not isinstance(op, ScriptOp):
            raise CompileError(op, f"'{op.name}' cannot be a step of a transform script")
        operands = [self.handles.read(handle, op) for handle in op.operands]
        step = Step(op, operands, self.module, self.options, self.host)
        control = {"sequence": self._sequence, "include": self._include, "foreach": self._foreach}
        name = op.name.removeprefix("transform.")
        try:
            results = control[name](step) if name in control else self._apply(name, step)
            for handle, payload in zip(op.results, results, strict=True):
                self.handles.bind(handle, payload)
        except DoesNotApply as reason:
            raise _Failure(op, f"'{op.name}' does not apply: {reason}") from None

    def _apply(self, name: str, step: Step) -> Sequence[Payload]:
        op = step.op
        rule = _QUERIES.get(name) or _EDITS.get(name) or _REWRITES.get(name)
        if rule is None:
            raise CompileError(op, f"'{op.name}' cannot be a step of a transform script")
        takes_parameters = name in ("merge_handles", "split_handle", "cast")
        if not takes_parameters and any(map(is_parameter, op.operands[: 1 if name == "annotate" else None])):
            raise CompileError(op, f"'{op.name}' needs a handle to ops, not a parameter")
        if name in _QUERIES:
            return rule(step)
        if name in _REWRITES:
            self._consume(op.operands[0], step.operands[0], op)
        with _blaming(op):
            with self.handles.following_replacements() if name in _EDITS else nullcontext():
                results = rule(step)
            if name == "annotate":  # The script may have set any attribute.
                verify(self.module)
            self.host.after_step(described(op))
        return results

    def _consume(self, handle: SSAValue, payload: Payload, consumer: Operation) -> None:
        if _is_readonly(handle):
            raise CompileError(consumer, f"'{consumer.name}' consumes a handle that is transform.readonly")
        self.handles.consume(payload, consumer)

    def _sequence(self, step: Step) -> list[Payload]:
        suppresses = step.setting("failure_propagation_mode") == "suppress"
        return self._run_block(step.op.regions[0].block, step.operands or [[self.module]], suppresses)

    def _include(self, step: Step) -> list[Payload]:
        op, name = step.op, step.setting("target")
        sequence = self.sequences.get(name)
        if sequence is None:
            raise CompileError(op, f"no named sequence @{printable(name)} is defined")
        if sequence in self.running:
            raise CompileError(op, f"@{printable(name)} includes itself")
        type = sequence.function_type
        if (type.inputs.data, type.outputs.data) != (op.operand_types, op.result_types):
            raise CompileError(op, f"@{printable(name)} has the type {type}")
        for number, handle in enumerate(op.operands):
            if sequence.marks(number, "transform.consumed") and not is_parameter(handle):
                self._consume(handle, step.operands[number], op)
        return self.call(sequence, step.operands, step.setting("failure_propagation_mode") == "suppress")

    def _foreach(self, step: Step) -> list[Payload]:
        if len(set(map(len, step.operands))) > 1 and not step.setting("with_zip_shortest"):
            raise DoesNotApply("its handles have different numbers of ops")
        results: list[Payload] = [[] for _ in step.op.results]
        for items in zip(*step.operands):
            yielded = self._run_block(step.op.regions[0].block, [[item] for item in items], suppresses=False)
            for result, payload in zip(results, yielded):
                result += payload
        return results


def _is_readonly(handle: SSAValue) -> bool:
    if not isinstance(handle, BlockArgument):
        return False
    owner = handle.block.parent_op()
    return isinstance(owner, NamedSequenceOp) and owner.marks(handle.index, "transform.readonly")


@contextmanager
def _blaming(op: Operation) -> Iterator[None]:
    """Move an error about the program, such as a changed result, to the op of the script that caused it."""
    try:
        yield
    except CompileError as error:
        found = error.diagnostic
        if found.position == position_of(op):
            raise
        place = f" (at {found.position})" if found.position else ""
        blamed = CompileError(op, f"in '{op.name}': {found.message}{place}")
        for note in getattr(error, "__notes__", ()):
            blamed.add_note(note)
        raise blamed from error


@contextmanager
def _set_aside(scripts: Sequence[Operation]) -> Iterator[None]:
    """Keep scripts out of the module for a while, so that no rewrite or match meets them."""
    homes = [script.parent for script in scripts]
    for script in scripts:
        script.detach()
    try:
        yield
    finally:
        for script, home in zip(scripts, homes):
            if home is not None and _PRELOADED not in script.attributes:
                home.add_op(script)


def _read_library(path: str) -> ModuleOp:
    try:
        text = Path(path).read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        raise CompileError(None, f"cannot read the library {printable(path)}: {error.strerror}") from None
    library = parse_module(new_context(), text, path)
    verify(library)
    return library


def _definitions(roots: Sequence[Operation]) -> dict[str, NamedSequenceOp]:
    sequences: dict[str, NamedSequenceOp] = {}
    for sequence in (op for root in roots for op in root.walk() if isinstance(op, NamedSequenceOp)):
        name = sequence.sym_name.data
        if sequence.body.blocks and sequences.setdefault(name, sequence) is not sequence:
            raise CompileError(
                sequence, f"@{printable(name)} is also defined by {described(sequences[name])}"
            )
    return sequences


@dataclass(frozen=True)
class TransformInterpreter(ScriptedPass):
    """Run the transform script @__transform_main, or the one that `entry-point` names, on the module.

    `library` has files of further named sequences, between commas. The script stays in the module.
    """

    name = "transform-interpreter"
    entry_point: str = "__transform_main"
    library: str = ""

    def run_with(self, module: ModuleOp, options: Options, host: Host) -> None:
        scripts = scripts_in(module)
        libraries = [_read_library(path) for path in self.library.split(",") if path]
        sequences = _definitions([*scripts, *libraries])
        entry = sequences.get(self.entry_point)
        if entry is None:
            raise CompileError(
                module, f"no transform.named_sequence @{printable(self.entry_point)} is defined"
            )
        if len(entry.body.block.args) != 1:
            raise CompileError(entry, "the entry point must take one handle, which stands for the module")
        with _set_aside(scripts):
            try:
                _Interpreter(module, sequences, options, host).call(entry, [[module]], suppresses=False)
            except DoesNotApply as reason:
                raise CompileError(entry, str(reason)) from None


@dataclass(frozen=True)
class TransformPreloadLibrary(Pass):
    """Load files of named sequences for the next --transform-interpreter, as MLIR's flag does."""

    name = "transform-preload-library"
    transform_library_paths: str = ""

    def run(self, module: ModuleOp, options: Options) -> None:
        for path in filter(None, self.transform_library_paths.split(",")):
            sequences = list(find(_read_library(path), NamedSequenceOp))
            for sequence in sequences:
                sequence.detach()
            module.body.block.add_op(
                ModuleOp(sequences, dict.fromkeys((HOLDS_SEQUENCES, _PRELOADED), UnitAttr()))
            )
