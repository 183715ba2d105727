"""--check-semantics: run each function after each pass, and stop at the first pass that changes a result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.interpreter.values import Fault, Unsupported
from iree_lite.passes.base import Pass
from iree_lite.passes.normalize.unwrap import is_wrapped, unwrap_entry_points
from iree_lite.runtime.comparison import MAX_TRIPS, Reference
from iree_lite.runtime.edge_cases import EdgeReference, edge_cases
from iree_lite.runtime.generation import generated, informative_share
from iree_lite.runtime.guards import guarded
from iree_lite.runtime.interface import Interface, Runner, entry_points, interpreted, name_of
from iree_lite.runtime.native import load
from iree_lite.support.diagnostics import CompileError, listening, remark, warning
from iree_lite.support.printing import print_module
from iree_lite.target.machines import Options


class Miscompile(CompileError):
    """A pass changed what a function gives for the inputs of `reference`."""

    def __init__(self, step: Pass, reference: Reference, problem: str) -> None:
        interface = reference.interface
        super().__init__(
            interface.function, f"--{step.name} changed the meaning of @{interface.name}: {problem}"
        )
        self.reference = reference


def _why(error: CompileError) -> str:
    message, position = error.diagnostic.message, error.diagnostic.position
    return f"{message} (at {position})" if position else message


def _unwrapped_copy(module: ModuleOp) -> ModuleOp:
    """The interpreter knows no buffer views or globals. The compiler's own pass gives any warnings."""
    with listening(lambda diagnostic: None):
        unwrap_entry_points(copy := module.clone())
    return copy


class SemanticsCheck:
    """Compares with the module as it first was, so that small errors cannot add up unseen. `inputs` and
    `constants` are the user's; by default they are made up. With `strict`, being unchecked is an error."""

    def __init__(
        self,
        module: ModuleOp,
        options: Options,
        strict: bool,
        inputs: Sequence[Any],
        constants: Sequence[int],
    ) -> None:
        self._options, self._strict, self._text = options, strict, print_module(module)
        original = _unwrapped_copy(module)
        functions = entry_points(original)
        self._names = [*map(name_of, functions)]
        self._references: dict[int, list[Reference]] = {}
        if not functions:
            self._unchecked(module, "the module", "it defines no public function that can be interpreted")
        for number, function in enumerate(functions):
            try:
                self._references[number] = self._trials(Interface(original, function), inputs, constants)
            except CompileError as error:
                self._unchecked(function, f"@{name_of(function)}", _why(error))
        for references in self._references.values():
            references += filter(None, [self._sequel(references[0])])

    def _sequel(self, first: Reference) -> Reference | None:
        """A trial on a state that is in use: every function has been called, and this one last."""
        state = first.state_after
        for other in (*(references[0] for references in self._references.values()), first) if state else ():
            if later := other.sequel(state):
                state = later.state_after
        return first.sequel(state) or first.sequel()

    @staticmethod
    def _trials(interface: Interface, inputs: Sequence[Any], constants: Sequence[int]) -> list[Reference]:
        if inputs:
            first = Reference(interface, interface.accept(inputs, constants), constants)
        else:
            first = generated(interface, constants=constants or None)
        parameters = interface.parameters(first.constants)
        if not informative_share(first.outcome, parameters):
            raise Fault("every element that it gives is undefined or NaN")
        trials = [first]
        if not interface.is_dispatch and any(p.writable or -1 in p.shape for p in parameters):
            trials.append(Reference(interface, first.inputs, first.constants, strided=True))
        with np.errstate(all="ignore"):
            return trials if inputs else [*trials, *edge_cases(first)]

    def _unchecked(self, op: Operation, subject: str, reason: str) -> None:
        if self._strict:
            raise CompileError(op, f"{subject} is unchecked: {reason}")
        warning(op, f"{subject} is unchecked: {reason}")

    def _runners(self, module: ModuleOp) -> list[tuple[str, Runner]]:
        if any(op.name == "llvm.func" for op in module.ops):
            return [(name, guarded(function)) for name, function in load(module, self._options).items()]
        module = _unwrapped_copy(module) if is_wrapped(module) else module
        return [(name_of(f), interpreted(module, f, MAX_TRIPS)) for f in entry_points(module)]

    def __call__(self, step: Pass, module: ModuleOp) -> None:
        before, self._text = self._text, print_module(module)
        if self._text == before or not self._references:
            return
        try:
            runners = self._runners(module)
        except CompileError as error:
            return self._unchecked(module, f"the module after --{step.name}", _why(error))
        names = [name for name, _ in runners]
        if len(names) == len(self._names) and (set(names) != set(self._names) or names == self._names):
            self._names = names  # Functions that were renamed keep their order.
        else:
            runners = [(name, dict(runners).get(name)) for name in self._names]
        # Winograd's transforms mix all the pixels of a tile, so they spread NaNs and undo ties.
        uses_winograd = any("iree_linalg_ext.winograd" in text for text in (before, self._text))
        for number, references in self._references.items():
            if step.name == "round-to-bf16":
                for reference in references:
                    reference.allow_bf16()
            if uses_winograd or step.name == "round-to-bf16":
                references[:] = [each for each in references if not isinstance(each, EdgeReference)]
            self._compare(step, references, runners[number][1])

    def _compare(self, step: Pass, references: Sequence[Reference], runner: Runner | None) -> None:
        interface = references[0].interface
        for reference in references:
            try:
                with np.errstate(all="ignore"):
                    problem = reference.mismatch(runner) if runner else "it is gone"
            except Unsupported as error:
                return self._unchecked(
                    interface.function, f"@{interface.name} after --{step.name}", _why(error)
                )
            except Fault as fault:
                problem = _why(fault)
            if problem:
                raise Miscompile(step, reference, problem)
        remark(interface.function, f"@{interface.name} gives the same results after --{step.name}")
