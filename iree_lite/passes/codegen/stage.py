"""Put the operands that a schedule's `stage` names through copies that are laid out for its lanes.

    an input      B[k, n]   =>  packed[n floordiv T, k, n mod T], where the register tile has T of n
    a window      pad(X)    =>  a plain copy, so that the loops check no borders
    an output     C[n, m]   =>  C'[m, n], with a transposing copy after it

The copies are ordinary generics: tiling moves them into the loops, and their own neighbours fuse into them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ComplexType, ModuleOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis import structured
from iree_lite.analysis.index import Index, linearize, loop_indices, to_map
from iree_lite.analysis.schedule import Schedule, schedule_of, set_schedule
from iree_lite.analysis.values import MAX_SIZE, element_of, is_tensor, static_shape
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.base import Pass
from iree_lite.passes.schedule.loads import packed_loop
from iree_lite.rewrite import editing, shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.generics import Access, accesses, current_indices, inline_body, uses_indices
from iree_lite.rewrite.structured_tiling import shape_operands
from iree_lite.support.diagnostics import missed, remark
from iree_lite.target.machines import Options


def _short_inner_loops(
    op: linalg.StructuredOp, number: int, reduction: Sequence[int], lanes: int
) -> list[int]:
    """The last reduction loops, if they are an operand's last axes and too short to transpose one by one.

    An example is the 3x3 window of a filter. The copy treats such loops as one.
    """
    loops, shape = structured.axis_loops(op, number) or [], static_shape(op.operands[number])
    count = 0
    for axis_loop, dim, size in zip(reversed(loops), reversed(reduction), reversed(shape)):
        if axis_loop != dim or size <= 0:
            break
        count += 1
    return list(reduction[-count:]) if count > 1 and shape[-1] < lanes else []


def _packed(
    b: Builder, op: linalg.StructuredOp, number: int, schedule: Schedule, blocked_loop: int
) -> Access:
    """Pack an input, much as linalg.pack does, and return the copy with the op's new map for it.

    The copy's axes are in the order of the op's loops, with one register tile of `blocked_loop` innermost.
    """
    source, indexing = accesses(op)[number]
    sizes, block_size = structured.domain(op, b.facts), schedule.vector[blocked_loop]
    parallel, element = structured.independent_loops(op) or [], element_of(source.type)
    # Unbounded, so that the new map is not simplified for these sizes and still holds for a tile.
    op_indices = loop_indices([Index(MAX_SIZE)] * len(sizes))

    # The loop on each axis of the source, and on each axis of the copy but its last.
    source_loops = structured.axis_loops(op, number) or []
    used = [dim for dim in schedule.ordered(range(len(sizes))) if dim in indexing.used_dims()]
    copy_loops = sorted(used, key=lambda dim: (dim not in parallel, dim == blocked_loop))
    reduction = [dim for dim in copy_loops if dim not in parallel]
    merged = _short_inner_loops(op, number, reduction, schedule.lanes or 1)
    if merged and blocked_loop not in merged:
        kept = len(source_loops) - len(merged)
        groups = [*([axis] for axis in range(kept)), range(kept, len(source_loops))]
        source = shaped.collapse_shape(b, source, groups)
        op_indices[merged[0]] = linearize([op_indices[dim] for dim in merged], [sizes[dim] for dim in merged])
        sizes[merged[0]] = b.facts.shape(source)[-1]
        # Only the first of the merged loops is kept.
        copy_loops, source_loops = copy_loops[: 1 - len(merged)], source_loops[: kept + 1]

    # The source is padded with zeros to a whole number of blocks.
    block_count = sizes[blocked_loop].ceildiv(block_size)
    extents = [
        block_count * block_size if dim == blocked_loop else n
        for dim, n in zip(source_loops, b.facts.shape(source))
    ]
    shape = [*(block_count if dim == blocked_loop else sizes[dim] for dim in copy_loops), Index(block_size)]
    padded = shaped.pad(b, source, [Index()] * len(extents), extents, lambda _: b.constant(0, element))

    *outer, within_block = loop_indices(shape)
    point = dict(zip(copy_loops, outer))
    point[blocked_loop] = point[blocked_loop] * block_size + within_block
    read = to_map([Index() if dim is None else point[dim] for dim in source_loops], len(shape))
    output = shaped.empty(b, shape, element), AffineMap.identity(len(shape))
    copy = shaped.generic(b, [(padded, read)], [output], lambda elements: elements[:1])
    set_schedule(copy, Schedule(staged=True))

    position = [
        op_indices[dim] // block_size if dim == blocked_loop else op_indices[dim] for dim in copy_loops
    ]
    return copy.results[0], to_map([*position, op_indices[blocked_loop] % block_size], len(sizes))


def _staged_input(b: Builder, op: linalg.StructuredOp, number: int, schedule: Schedule) -> Access:
    if (blocked := packed_loop(op, number, schedule)) is not None:
        return _packed(b, op, number, schedule, blocked)
    source, indexing = accesses(op)[number]
    copy = shaped.copy(b, source, shaped.empty_like(b, source))
    set_schedule(copy, Schedule(staged=True))
    return copy.results[0], indexing


def _lanes_last(op: linalg.StructuredOp, number: int, lane: int | None) -> list[int] | None:
    """The order of an output's axes that puts the lanes last, or None if it has no axis for them."""
    loops = structured.axis_loops(op, number)
    if lane is None or loops is None or lane not in loops:
        return None
    return sorted(range(len(loops)), key=lambda axis: loops[axis] == lane)


def stage_operands(op: linalg.StructuredOp, schedule: Schedule) -> None:
    b, operands, input_count = Builder(op), accesses(op), len(op.inputs)
    output_orders: dict[int, list[int]] = {}
    for number in dict.fromkeys(schedule.stage):
        value, indexing = operands[number]
        if number < input_count and is_tensor(value):
            with b.adding(op, f"copy of operand {number}"):
                operands[number] = _staged_input(b, op, number, schedule)
        elif number >= input_count and (order := _lanes_last(op, number, schedule.lane)):
            output_orders[number - input_count] = order
            reordered = AffineMap(indexing.num_dims, 0, tuple(indexing.results[axis] for axis in order))
            with b.adding(op, f"copy of operand {number}"):
                operands[number] = shaped.transpose(b, value, order), reordered
        else:
            continue
        remark(op, f"operand {number} is staged")

    shapes = shape_operands(b, structured.domain(op, b.facts), operands)

    def body(arguments: list[SSAValue]) -> list[SSAValue]:
        indices = current_indices(b, AffineMap.identity(len(op.iterators))) if uses_indices(op) else []
        return inline_body(b, op, dict(enumerate(arguments[len(shapes) :])), indices)

    new = shaped.generic(b, [*shapes, *operands[:input_count]], operands[input_count:], body, op.iterators)
    new.attributes.update(op.attributes)
    set_schedule(new, replace(schedule, stage=()))
    results: list[SSAValue] = list(new.results)
    for number, order in output_orders.items():
        inverse = [order.index(axis) for axis in range(len(order))]
        with b.adding(op, f"copy of result {number}"):
            results[number] = shaped.transpose(b, results[number], inverse)
    editing.replace(op, results)


@dataclass(frozen=True)
class StageOperands(Pass):
    """Copy the operands that a lowering_config's `stage` names into layouts that suit its lanes."""

    name = "stage-operands"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in editing.find(module, linalg.StructuredOp):
            schedule = schedule_of(op, len(op.iterators))
            if not schedule.stage:
                continue
            if any(isinstance(element_of(value.type), ComplexType) for value in op.operands):
                missed(op, "complex numbers are not staged; run --split-complex first")
            elif not structured.on_tensors(op) or not schedule.vector or 0 in schedule.vector:
                missed(op, "staging needs tensors, and a `vector` size for every loop")
            else:
                stage_operands(op, schedule)
