"""Merge the innermost loops of an op, as its schedule's `collapse` says.

%r = generic ins(%x : 64x7x7, %bias : 64)    =>    %r = expand (generic ins(collapse %x : 64x49, %bias))
"""

from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis import structured
from iree_lite.analysis.schedule import KEY, Schedule, schedule_of, set_schedule
from iree_lite.analysis.values import Facts, static_shape
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.base import Pass
from iree_lite.passes.schedule.collapse import can_collapse, loops_to_collapse
from iree_lite.rewrite import editing, shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.generics import accesses
from iree_lite.support.diagnostics import missed, remark
from iree_lite.target.machines import Options


def _on_merged_loops(schedule: Schedule, merged: int) -> Schedule:
    """A schedule in which loop number `merged` stands for itself and all later loops."""

    def renumbered(loops: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(dict.fromkeys(min(dim, merged) for dim in loops))

    return replace(
        schedule,
        collapse=None,
        chunks=(),
        versions=(),
        tiles=(),
        order=renumbered(schedule.order),
        overlap=renumbered(schedule.overlap),
        vector=schedule.vector[:merged] + schedule.vector[-1:],
        lane=None if schedule.lane is None else min(schedule.lane, merged),
    )


def collapse_loops(op: linalg.StructuredOp, count: int, schedule: Schedule) -> linalg.GenericOp:
    b, merged = Builder(op), len(op.iterators) - count

    def groups(value: SSAValue) -> list[list[int]]:
        first = len(static_shape(value)) - count
        return [*([axis] for axis in range(first)), list(range(first, first + count))]

    operands: list[SSAValue] = []
    maps: list[AffineMap] = []
    for value, indexing in accesses(op):
        is_merged = merged in indexing.used_dims()
        operands.append(shaped.collapse_shape(b, value, groups(value)) if is_merged else value)
        maps.append(
            AffineMap(merged + 1, 0, indexing.results[: 1 - count] if is_merged else indexing.results)
        )

    inputs, outputs = operands[: len(op.inputs)], operands[len(op.inputs) :]
    new = b.insert(linalg.GenericOp(inputs, outputs, op.body.clone(), maps, op.iterators[: merged + 1]))
    set_schedule(new, _on_merged_loops(schedule, merged))
    remark(op, f"its last {count} loops are merged")
    results = [
        result if result.type == old.type else shaped.expand_shape(b, result, groups(old), b.facts.shape(old))
        for result, old in zip(new.results, op.results)
    ]
    editing.replace(op, results)
    return new


@dataclass(frozen=True)
class CollapseLoops(Pass):
    """Merge as many innermost loops as a lowering_config's `collapse` says.

    An op on static tensors that has no config, and is not a tile of a loop nest, has short ones merged.
    """

    name = "collapse-loops"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in editing.find(module, linalg.StructuredOp):
            schedule = schedule_of(op, len(op.iterators))
            count = schedule.collapse or 1
            if KEY not in op.attributes:
                count = loops_to_collapse(op, structured.domain(op, Facts()), options.target) or 1
            if count > 1 and can_collapse(op, count):
                collapse_loops(op, count, schedule)
            elif count > 1:
                missed(op, f"its last {count} loops are not the dense last axes of its operands")
