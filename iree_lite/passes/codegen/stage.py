"""Put the operands that a schedule's `stage` names through copies that are laid out for its lanes.

    an input      B[k, n]   =>  packed[n floordiv T, k, n mod T], where the register tile has T of n
    a window      pad(X)    =>  a plain copy, so that the loops check no borders
    an output     C[n, m]   =>  C'[m, n], with a transposing copy after it

The copies are ordinary generics: tiling pulls them into the loops, and their own neighbours fuse into them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis import structured
from iree_lite.analysis.index import Index, linearize, loop_indices, to_map
from iree_lite.analysis.schedule import Schedule, schedule_of, set_schedule
from iree_lite.analysis.values import MAX_SIZE, element_of, is_tensor, static_shape
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.base import Pass
from iree_lite.passes.codegen.structured import shape_operands
from iree_lite.rewrite import editing, shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.generics import Access, accesses, current_indices, inline_body, uses_indices
from iree_lite.support.diagnostics import missed, remark
from iree_lite.target.machines import Options


def _short_run(op: linalg.StructuredOp, number: int, folded: Sequence[int], lanes: int) -> list[int]:
    """The last loops of an operand, if they are too short to be transposed one by one."""
    loops, shape = structured.axis_loops(op, number) or [], static_shape(op.operands[number])
    count = 0
    while (
        count < min(len(loops), len(folded))
        and loops[-1 - count] == folded[-1 - count]
        and shape[-1 - count] > 0
    ):
        count += 1
    return list(folded[-count:]) if count > 1 and shape[-1] < lanes else []


def _packed(b: Builder, op: linalg.StructuredOp, number: int, schedule: Schedule, blocked: int) -> Access:
    """The operand in the order of the op's loops, with a register tile's share of one loop innermost."""
    source, indexing = accesses(op)[number]
    sizes, step, element = structured.domain(op, b.facts), schedule.vector[blocked], element_of(source.type)
    free, loops = structured.independent_loops(op) or [], loop_indices([Index(MAX_SIZE)] * len(sizes))
    used = [dim for dim in schedule.ordered(range(len(sizes))) if dim in indexing.used_dims()]
    dims, axes = (
        sorted(used, key=lambda dim: (dim not in free, dim == blocked)),
        structured.axis_loops(op, number) or [],
    )
    if run := _short_run(op, number, [dim for dim in dims if dim not in free], schedule.lanes or 1):
        kept = len(axes) - len(run)
        source = shaped.collapse_shape(b, source, [*([axis] for axis in range(kept)), range(kept, len(axes))])
        loops[run[0]] = linearize([loops[dim] for dim in run], [sizes[dim] for dim in run])
        sizes[run[0]], dims, axes = b.facts.shape(source)[-1], dims[: 1 - len(run)], axes[: kept + 1]
    blocks = sizes[blocked].ceildiv(step)
    shape = [*(blocks if dim == blocked else sizes[dim] for dim in dims), Index(step)]

    *outer, within = loop_indices(shape)
    point = {dim: index * step + within if dim == blocked else index for dim, index in zip(dims, outer)}
    whole = [blocks * step if dim == blocked else n for dim, n in zip(axes, b.facts.shape(source))]
    padded = shaped.pad(b, source, [Index()] * len(whole), whole, lambda _: b.constant(0, element))
    read = to_map([Index() if dim is None else point[dim] for dim in axes], len(shape))
    blank = shaped.empty(b, shape, element), AffineMap.identity(len(shape))
    copy = shaped.generic(b, [(padded, read)], [blank], lambda xs: xs[:1])
    position = [
        *(loops[dim] // step if dim == blocked else loops[dim] for dim in dims),
        loops[blocked] % step,
    ]
    return copy.results[0], to_map(position, len(sizes))


def _blocked_loop(op: linalg.StructuredOp, number: int, schedule: Schedule) -> int | None:
    """The loop to pack an input by: that across the lanes, or else that with the most rows in registers."""
    loops = {dim for dim in structured.axis_loops(op, number) or () if dim is not None}
    free = [
        dim for dim in structured.independent_loops(op) or () if dim in loops and schedule.vector[dim] > 1
    ]
    choices = [schedule.lane] if schedule.lane in loops else sorted(free, key=schedule.vector.__getitem__)
    return choices[-1] if choices else None


def stage_operands(op: linalg.StructuredOp, schedule: Schedule) -> None:
    b, pairs, split, lane = Builder(op), accesses(op), len(op.inputs), schedule.lane
    orders, same = dict[int, list[int]](), AffineMap.identity(len(op.iterators) * uses_indices(op))
    for number in schedule.stage:
        value, indexing = pairs[number]
        loops = structured.axis_loops(op, number) if is_tensor(value) else None
        if lane is not None and loops is not None and lane in loops and number >= split:
            orders[number] = sorted(range(len(loops)), key=[dim == lane for dim in loops].__getitem__)
            moved = tuple(indexing.results[axis] for axis in orders[number])
            pairs[number] = (
                shaped.transpose(b, value, orders[number]),
                AffineMap(indexing.num_dims, 0, moved),
            )
        elif number < split and is_tensor(value) and (dim := _blocked_loop(op, number, schedule)) is not None:
            pairs[number] = _packed(b, op, number, schedule, dim)
        elif number < split and is_tensor(value):
            blank = shaped.empty(b, b.facts.shape(value), element_of(value.type))
            pairs[number] = shaped.copy(b, value, blank).results[0], indexing
        else:
            continue
        remark(op, f"operand {number} is staged")
    shapes = shape_operands(b, structured.domain(op, b.facts), pairs)
    new = shaped.generic(
        b,
        [*shapes, *pairs[:split]],
        pairs[split:],
        lambda xs: inline_body(b, op, dict(enumerate(xs[len(shapes) :])), current_indices(b, same)),
        op.iterators,
    )
    new.attributes.update(op.attributes)
    set_schedule(new, replace(schedule, stage=()))
    results: list[SSAValue] = list(new.results)
    for number, order in orders.items():
        results[number - split] = shaped.transpose(
            b, results[number - split], [order.index(n) for n in range(len(order))]
        )
    editing.replace(op, results)


@dataclass(frozen=True)
class StageOperands(Pass):
    """Copy the operands that a lowering_config's `stage` names into layouts that suit its lanes."""

    name = "stage-operands"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in editing.find(module, linalg.StructuredOp):
            schedule = schedule_of(op, len(op.iterators))
            if schedule is None or not schedule.stage:
                continue
            if not structured.on_tensors(op) or not schedule.vector or 0 in schedule.vector:
                missed(op, "staging needs tensors, and a `vector` size for every loop")
            else:
                stage_operands(op, schedule)
