"""Finding the first of IREE's passes that changes what a dispatch computes.

The first dump that runs is the reference. Each later one is interpreted on the same bytes, since IREE's
passes change the types through which a dispatch sees its bindings.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.analysis.workgroup_count import stated_count, workgroup_count
from iree_lite.interpreter.dispatches import Subspan
from iree_lite.interpreter.encodings import tiled_places
from iree_lite.interpreter.values import Array, Fault, Unsupported
from iree_lite.pipeline import Driver, InternalError
from iree_lite.runtime.comparison import Reference
from iree_lite.runtime.generation import generated, informative_share
from iree_lite.runtime.history import History
from iree_lite.runtime.interface import Call, Interface, Outcome, Runner, interpreted
from iree_lite.support.diagnostics import CompileError, Diagnostic
from iree_lite.support.dumps import Dump

_MAX_BRANCHES = 10_000_000
"""Late dumps loop by branches. One that takes more than this is taken not to end."""


@dataclass(frozen=True)
class Trial:
    """What to run each dump on. Inputs and constants that are not given are made up from the seed."""

    inputs: Sequence[Any] = ()
    constants: Sequence[int] = ()
    seed: int = 0
    workgroup_count: Sequence[int] | None = None
    """For dumps that neither state a count nor follow one that does."""


@dataclass
class Verdict:
    agreed: list[Dump] = field(default_factory=list)
    not_run: dict[Dump, Diagnostic] = field(default_factory=dict)
    """Each with the reason."""
    first_wrong: Dump | None = None
    problem: str = ""

    @property
    def suspects(self) -> list[Dump]:
        """The dumps since the last that agreed, up to the wrong one. The pass of one of them is at fault."""
        if self.first_wrong is None:
            return []
        return [*(dump for dump in self.not_run if dump.line > self.agreed[-1].line), self.first_wrong]


def _padding(subspan: Subspan) -> np.ndarray:
    """Which elements only fill up the last tiles of a tensor."""
    is_padding = np.full(subspan.shape, subspan.tiled is not None)
    if subspan.tiled is not None:
        is_padding[tuple(tiled_places(*subspan.tiled))] = False
    return is_padding


def _reference(interface: Interface, trial: Trial) -> Reference:
    if trial.inputs:
        reference = Reference(interface, interface.accept(trial.inputs, trial.constants), trial.constants)
    else:
        reference = generated(interface, trial.seed, trial.constants or None)

    layout = interface.layout(reference.constants)
    if any(subspan.tiled for subspan in layout):  # IREE's kernels count on the padding being zero.
        pairs = zip(layout, reference.inputs)
        inputs = [np.where(_padding(subspan), np.zeros_like(array), array) for subspan, array in pairs]
        reference = Reference(interface, inputs, reference.constants)
    if not informative_share(reference.outcome, interface.parameters(reference.constants)):
        raise Unsupported("every element that it gives is undefined or NaN")
    return reference


def _on_reference_bytes(module: ModuleOp, function: Operation, reference: Reference) -> Runner:
    """What runs a later dump. Whatever that leaves in the padding of a result is not held against it."""
    layout: Mapping[Subspan, bool] = reference.interface.layout(reference.constants)
    runner = interpreted(module, function, _MAX_BRANCHES, reads_past_the_end=True)

    def run(call: Call) -> Outcome:
        for subspan in Interface(module, function).layout(call.constants):
            storage, start = call.bindings.get(subspan.binding, (None, 0))
            if storage is None or not start <= subspan.offset <= subspan.end <= start + storage.bytes.size:
                raise Unsupported(f"it views more of binding {subspan.binding} than the first dump did")
        outcome = runner(call)
        for subspan in (subspan for subspan, writable in layout.items() if writable and subspan.tiled):
            view = subspan.within(*call.bindings[subspan.binding])
            view.assign(_padding(subspan), Array(np.zeros((), subspan.dtype)))
        return outcome

    return run


def _is_self_contained(function: Operation) -> bool:
    return not any(op.name in ("func.call", "memref.get_global") for op in function.walk())


class _Bisection:
    def __init__(self, history: History, trial: Trial) -> None:
        self.history, self.trial = history, trial
        self.reference: Reference | None = None
        self.last_agreed: tuple[Operation, Sequence[int] | None] | None = None
        """A function and its workgroup count. Many passes change nothing, and need no second run."""

    def problem_with(self, dump: Dump) -> str | None:
        """How a dump departs from the reference. Raises `CompileError` if it cannot be run."""
        module, function = self.history.read(dump)
        count = None
        if self.reference is not None or not stated_count(function):
            constants = self.reference.constants if self.reference else self.trial.constants
            count = self.history.supply_count(function, constants, self.trial.workgroup_count)
        workgroup_count(function)  # Refuses a count that is still unknown.

        if self.reference is None or self.last_agreed is None:
            self.reference = _reference(Interface(module, function), self.trial)
        elif not (
            count == self.last_agreed[1]
            and _is_self_contained(function)
            and function.regions[0].is_structurally_equivalent(self.last_agreed[0].regions[0])
        ):
            try:
                if problem := self.reference.mismatch(_on_reference_bytes(module, function, self.reference)):
                    return problem
            except Unsupported:
                raise
            except Fault as fault:
                return f"{fault.diagnostic.message}, at {fault.diagnostic.position}"
        self.last_agreed = function, count
        return None


def bisect(history: History, trial: Trial) -> Verdict:
    """Run the dumps of a dispatch in order, up to the first that is wrong."""
    verdict, bisection = Verdict(), _Bisection(history, trial)
    for dump in history.dumps:
        if verdict.agreed and dump.ir == verdict.agreed[-1].ir and not dump.failed:
            verdict.agreed.append(dump)
            continue
        try:
            with Driver().stage("the run"):
                problem = bisection.problem_with(dump)
        except CompileError as error:
            verdict.not_run[dump] = error.diagnostic
            continue
        except InternalError as error:
            verdict.not_run[dump] = Diagnostic("error", str(error), None)
            continue
        if problem:
            verdict.first_wrong, verdict.problem = dump, problem
            break
        verdict.agreed.append(dump)
    return verdict
