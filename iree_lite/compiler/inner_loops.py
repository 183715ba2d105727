"""Ties the loops of the machine code to the ops that they were made for, and remarks on the slow ones.

Trip counts are read off the IR before its loops become branches. Each loop gets a location object of its
own there. For the assembly, each such object is given a line number, which the line table hands back.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from math import prod

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, ModuleOp, StringAttr
from xdsl.ir import Operation

from iree_lite.analysis.index import Index
from iree_lite.analysis.signature import WORKSPACE_SUFFIX
from iree_lite.analysis.values import Facts
from iree_lite.backend.assembly import Loop, loops_in
from iree_lite.backend.emit import commented_assembly
from iree_lite.dialects.upstream import func, scf
from iree_lite.passes.base import Pass
from iree_lite.passes.syntax import Step
from iree_lite.pipeline import BACKEND, Driver
from iree_lite.support.diagnostics import CompileError, Position, added_as, position_of, remark
from iree_lite.support.walking import all_ops
from iree_lite.target.machines import Options

_LOWERING_PASS = "convert-to-llvm"
_UNKNOWN_TRIPS = 64
"""What a loop of unknown length counts for. It only ranks loops."""
_MOST_KNOWN_TRIPS = 2**30
"""A bound above this one comes from the range of a type, not from the program."""
_ELSE_SHARE = 0.125
"""How often the `else` of a branch is taken to run. Ours hold the tiles at the edges."""
_NOTABLE_SHARE = 0.2
"""A loop with less of its op's instructions, such as that of a last tile, gets no remark."""


@dataclass(frozen=True)
class Origin:
    """The op that some instructions were made for."""

    function: str
    position: Position | None
    added_as: str | None

    def __str__(self) -> str:
        place = f"line {self.position.line}" if self.position else "an op of unknown position"
        return f"our {self.added_as}, for {place}" if self.added_as else place


@dataclass(frozen=True)
class InnerLoop:
    origin: Origin
    code: Loop
    trips: float
    """An estimate, for one call of its function."""

    @property
    def weight(self) -> float:
        return self.trips * len(self.code.instructions)


def _trips(low: Index, high: Index, step: Index) -> float:
    span = (high - low).high
    return _UNKNOWN_TRIPS if span > _MOST_KNOWN_TRIPS else max(-(-span // max(step.low, 1)), 1)


def _own_trips(op: Operation, facts: Facts) -> float | None:
    if isinstance(op, scf.ForOp):
        return _trips(*map(facts.of, (op.lb, op.ub, op.step)))
    if isinstance(op, scf.ForallOp):
        return prod(map(_trips, *facts.forall_bounds(op)))
    return _UNKNOWN_TRIPS if isinstance(op, scf.WhileOp) else None


class _LoopFinder:
    """Watches the passes of one module."""

    def __init__(self) -> None:
        self._loops: list[tuple[LocationAttr, Origin, float]] = []

    def before_pass(self, step: Pass, module: ModuleOp) -> None:
        if step.name == _LOWERING_PASS:
            for function in all_ops(module):
                if isinstance(function, func.FuncOp):
                    self._note(function, function.sym_name.data.removesuffix(WORKSPACE_SUFFIX), 1, Facts())

    def _note(self, op: Operation, function: str, runs: float, facts: Facts) -> None:
        if (trips := _own_trips(op, facts)) is not None:
            runs *= trips
            op.location = copy(op.location)
            self._loops.append((op.location, Origin(function, position_of(op), added_as(op)), runs))
        for number, region in enumerate(op.regions):
            share = _ELSE_SHARE if number and isinstance(op, scf.IfOp) else 1
            for inner in (inner for block in region.blocks for inner in block.ops if inner.regions):
                self._note(inner, function, runs * share, facts)

    def inner_loops(self, module: ModuleOp, options: Options) -> list[InnerLoop]:
        """The loops that do the work of a module, which is in the LLVM dialect by now, heaviest first."""
        if not self._loops:
            return []
        lines = {id(location): line for line, (location, _, _) in enumerate(self._loops, start=1)}
        places = [FileLineColLoc(StringAttr("loops"), IntAttr(n), IntAttr(0)) for n in range(len(lines) + 1)]
        for op in all_ops(numbered := module.clone()):
            op.location = places[lines.get(id(op.location), 0)]
        found = []
        for text in commented_assembly(numbered, replace(options, line_tables=True)):
            for loop in loops_in(text):
                if loop.does_work and (own := loop.lines()):
                    _, origin, trips = self._loops[own[0] - 1]
                    found.append(InnerLoop(origin, loop, trips))
        return sorted(found, key=lambda loop: -loop.weight)


def _remark_on_slow_loops(loops: list[InnerLoop]) -> None:
    """One remark for each op whose time goes to a loop that spills, gathers or is scalar."""
    by_origin: dict[Origin, list[InnerLoop]] = defaultdict(list)
    for loop in loops:
        by_origin[loop.origin].append(loop)
    for origin, own in by_origin.items():
        least = min(own[0].weight, _NOTABLE_SHARE * sum(loop.weight for loop in own))
        if slow := next((loop.code for loop in own if loop.weight >= least and loop.code.flaws()), None):
            subject = f"our {origin.added_as}: " if origin.added_as else ""
            size = f"of {len(slow.instructions)} instructions"
            remark(origin.position, f"{subject}its inner loop, {size}, {' and '.join(slow.flaws())}")


def run_and_read_loops(
    driver: Driver, steps: Sequence[Step], module: ModuleOp, options: Options
) -> list[InnerLoop]:
    """Run passes. If they end in the LLVM dialect, remark on the loops of its code, and return those."""
    finder, loops = _LoopFinder(), []
    driver.before_pass.append(finder.before_pass)
    driver.run(steps, module, options)
    with driver.stage(BACKEND), suppress(CompileError):  # The real translation reports it, at the right line.
        loops = finder.inner_loops(module, options)
        _remark_on_slow_loops(loops)
    return loops
