"""Fusing producers into loops: a slice of a result becomes a tile of the op that computes it.

%p = linalg.fill outs(%e)                   scf.for ... iter_args(%d = %e) {
scf.for ... iter_args(%d = %p) {      =>      %s = linalg.fill outs(extract_slice %d)
  %s = extract_slice %d

A loop's own output, as here, is fused only if the trips take each part of it exactly once. Otherwise a later
trip would start over from the producer's value, and lose what an earlier one wrote.
"""

from collections import deque
from collections.abc import Sequence

from xdsl.dialects.builtin import TensorType
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.index import Index, Symbol
from iree_lite.analysis.values import Facts, Slice, element_of, kept_axes
from iree_lite.dialects.upstream import linalg, scf, tensor
from iree_lite.extensions import tiler_for
from iree_lite.passes.optional.transform.step import DoesNotApply, Payload, Step
from iree_lite.passes.optional.transform.tiling import (
    build_tile,
    require_loop_results,
    tile_length,
    tile_with_for,
    tile_with_forall,
    tiler_of,
)
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, find, is_dead, replace, users
from iree_lite.support.diagnostics import missed

Loop = scf.ForOp | scf.ForallOp


def _init_number(argument: BlockArgument) -> int | None:
    """The operand of a loop that an argument of its body starts as, if it carries one."""
    loop = argument.block.parent_op()
    from_end = len(argument.block.args) - argument.index
    return len(loop.operands) - from_end if isinstance(loop, Loop) and from_end <= len(loop.results) else None


def _origin(value: SSAValue) -> tuple[SSAValue, list[BlockArgument]]:
    """What a value is before any loop has run, and the arguments that carry it, innermost first."""
    carriers: list[BlockArgument] = []
    while isinstance(value, BlockArgument) and (number := _init_number(value)) is not None:
        carriers.append(value)
        value = _loop_of(value).operands[number]
    return value, carriers


def _loop_of(carrier: BlockArgument) -> Loop:
    loop = carrier.block.parent_op()
    assert isinstance(loop, Loop)
    return loop


def _only_updates(carriers: Sequence[BlockArgument], slice: Operation, facts: Facts) -> bool:
    """Whether each trip does nothing with a carried tensor but read the slice and write that part back."""
    reader, updated = slice, None
    for carrier in carriers:
        loop, end = _loop_of(carrier), carrier.block.last_op
        assert end is not None
        number = len(loop.results) - (len(carrier.block.args) - carrier.index)
        others = [
            user for user in users(carrier) if user is not reader and not isinstance(user, tensor.DimOp)
        ]
        if updated is None:
            if len(others) != 1 or not isinstance(
                others[0], tensor.InsertSliceOp | tensor.ParallelInsertSliceOp
            ):
                return False
            insert = others.pop()
            if insert.operands[0] is carrier or facts.slice(insert) != facts.slice(slice):
                return False
            updated = insert.results[0] if insert.results else None
        elif isinstance(loop, scf.ForallOp) or list(reader.operands).count(carrier) > 1:
            return False
        if others or reader.parent is not carrier.block:
            return False
        is_only_yielded = (
            updated is not None and updated.has_one_use() and updated in end.operands[number : number + 1]
        )
        if isinstance(loop, scf.ForOp) and not is_only_yielded:
            return False
        reader, updated = loop, loop.results[number]
    return True


def _covers_once(loops: Sequence[Loop], box: Slice, shape: Sequence[Index], facts: Facts) -> bool:
    """Whether the boxes of all the trips together hold each element of a tensor exactly once."""
    uncut = set(range(len(shape)))
    for loop in loops:
        if isinstance(loop, scf.ForOp):
            bounds = [(facts.of(loop.lb), facts.of(loop.ub), facts.of(loop.step))]
        else:
            bounds = zip(*facts.forall_bounds(loop))
        for argument, (start, stop, step) in zip(loop.body.block.args, bounds):
            if start != 0 or step.constant is None:
                return False
            if stop.low > 0 and stop.high <= step.constant:
                continue
            counter = facts.of(argument)
            axes = [axis for axis in uncut if counter.symbols() & box.offsets[axis].symbols()]
            if len(axes) != 1:
                return False
            offset, size, whole = box.offsets[axes[0]], box.sizes[axes[0]], shape[axes[0]]
            scale = offset.stride(Symbol(argument)) or 0
            if scale <= 0 or offset != counter * scale or stop != whole.ceildiv(scale):
                return False
            if size != tile_length(scale * step.constant, whole, offset):
                return False
            uncut.remove(axes[0])
    return all(box.offsets[axis] == 0 and box.sizes[axis] == shape[axis] for axis in uncut)


def fuse_slice(slice: tensor.ExtractSliceOp) -> Operation:
    """Replace a slice of a result, or of a loop's output that starts as one, by a tile. Return the tile."""
    facts = Facts()
    result, carriers = _origin(slice.source)
    assert isinstance(result, OpResult)
    producer, part = result.op, facts.slice(slice)
    tiler = tiler_of(producer, facts)
    if not is_side_effect_free(producer):
        raise DoesNotApply("it has side effects", producer)
    is_dense = all(stride == 1 for stride in part.strides)
    if not is_dense or tiler.spans_for(tiler.result_loops(result.index), result, part) is None:
        raise DoesNotApply("the slice that the loop takes of it is not one of its tiles", producer)
    if carriers:
        loops = [_loop_of(carrier) for carrier in carriers]
        is_once = _only_updates(carriers, slice, facts) and _covers_once(
            loops, part, facts.shape(result), facts
        )
        if not is_once or not isinstance(producer, linalg.DestinationOp):
            raise DoesNotApply(
                "it starts the loop's output, and the trips may not take each part once", producer
            )

    b = Builder(slice, facts)
    b.location = producer.location
    destinations = {result.index: slice.source} if carriers else {}
    tile, results = build_tile(b, tiler, tiler.box_for_result(result, part), destinations)
    value = results[result.index]
    if len(facts.shape(slice.result)) < len(part.sizes):
        kept = [part.sizes[axis] for axis in kept_axes(slice, slice.result)]
        type = TensorType(element_of(value.type), shaped.static_sizes(kept))
        value = shaped.slice_op(b, tensor.ExtractSliceOp, [value], Slice.whole(part.sizes), [type]).results[0]
    if carriers:
        assert isinstance(producer, linalg.DestinationOp)
        _loop_of(carriers[-1]).operands[_init_number(carriers[-1]) or 0] = producer.outputs[result.index]
    replace(slice, [value])
    if producer.parent is not None and is_dead(producer):
        erase(producer)
    return tile


def _slices_in(container: Operation) -> list[tensor.ExtractSliceOp]:
    return [slice for slice in find(container, tensor.ExtractSliceOp) if slice is not container]


def _fuse_all_producers(loop: Operation) -> None:
    """Fuse every producer that can be, and then those of the new tiles."""
    seen = set(_slices_in(loop))
    pending = deque(_slices_in(loop))
    while pending:
        slice = pending.popleft()
        if slice.parent is None:
            continue
        producer = _origin(slice.source)[0].owner
        if not isinstance(producer, linalg.DestinationOp | tensor.PadOp) or loop.is_ancestor(producer):
            continue
        try:
            fuse_slice(slice)
        except DoesNotApply as reason:
            missed(producer, f"not fused: {reason}")
        pending += [new for new in _slices_in(loop) if new not in seen]
        seen.update(pending)


def fuse(step: Step) -> list[Payload]:
    sizes, interchange = step.setting("static_tile_sizes", []), step.setting("static_tile_interchange", [])
    uses_forall = step.setting("use_forall")
    require_loop_results(step, 1 if uses_forall else sum(map(bool, sizes)))

    def rule(op: Operation) -> list[Payload]:
        if uses_forall:
            nest = tile_with_forall(op, sizes, interchange, "steps")
        else:
            nest = tile_with_for(op, sizes, interchange, step.options.strict_fp)
        if nest.loops:
            _fuse_all_producers(nest.loops[0])
        return [[each] for each in (nest.tile, *nest.loops)]

    return step.for_each(rule)


def _has_tiles(op: Operation) -> bool:
    return not isinstance(op, tensor.ExtractSliceOp) and tiler_for(op, Facts()) is not None


def _fuse_one_use(producer: Operation, container: Operation) -> Operation | None:
    """Fuse a producer at one place where a container uses it. None if there is no such place."""
    for slice in _slices_in(container):
        origin, carriers = _origin(slice.source)
        is_within = not carriers or container.is_ancestor(_loop_of(carriers[-1]))
        if origin.owner is producer and is_within and _has_tiles(producer):
            return fuse_slice(slice)

    inside = [user for result in producer.results for user in users(result) if container.is_ancestor(user)]
    user = next((user for user in inside if user is not container), None)
    if user is None:
        return None
    if not is_side_effect_free(producer):
        raise DoesNotApply("it has side effects", producer)
    parent = user.parent_op()
    copy = Builder(parent if isinstance(parent, scf.InParallelOp) else user).clone(producer, {})
    for old, new in zip(producer.results, copy.results):
        old.replace_uses_with_if(new, lambda use: use.operation is user)
    if is_dead(producer):
        erase(producer)
    return copy


def fuse_into_containing_op(step: Step) -> list[Payload]:
    """A producer that is used whole, not through a slice, is copied into the container."""
    producers, containers = step.operands
    if len(containers) != 1:
        raise DoesNotApply(f"it needs exactly one containing op, not {len(containers)}")
    [container] = containers
    for producer in producers:
        if container.is_ancestor(producer) or producer.is_ancestor(container):
            raise DoesNotApply("it is not outside the containing op", producer)

    fused: Payload = []
    unused = list(producers)
    while found := next(
        ((op, tile) for op in producers if op.parent and (tile := _fuse_one_use(op, container))), None
    ):
        fused.append(found[1])
        unused = [op for op in unused if op is not found[0] and op.parent is not None]
    if unused:
        raise DoesNotApply("the containing op does not use it", unused[0])
    return [fused, containers]
