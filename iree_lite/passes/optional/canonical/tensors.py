"""Ops on tensors and memrefs that do nothing, or that undo or repeat an earlier one."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.index import Index, linearize
from iree_lite.analysis.structured import is_elementwise, yielded
from iree_lite.analysis.values import Slice, kept_axes, static_shape
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.passes.optional.canonical.arithmetic import elements_of
from iree_lite.passes.optional.canonical.shapes import Results, reslice
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.generics import why_pinned
from iree_lite.rewrite.reshapes import filled_with, refill, uncast
from iree_lite.rewrite.sizes import deep


def _is_whole(b: Builder, op: Operation, whole: SSAValue, part: SSAValue) -> bool:
    facts, keeps_rank = deep(b.facts), len(static_shape(whole)) == len(static_shape(part))
    return keeps_rank and facts.slice(op) == Slice.whole(facts.shape(whole))


def _is_same_place(b: Builder, take: tensor.ExtractSliceOp, put: tensor.InsertSliceOp) -> bool:
    facts, same_axes = deep(b.facts), kept_axes(take, take.result) == kept_axes(put, put.source)
    return same_axes and facts.slice(take) == facts.slice(put)


def fold_extract_slice(b: Builder, op: tensor.ExtractSliceOp) -> SSAValue | None:
    if _is_whole(b, op, op.source, op.result):
        return op.source
    if isinstance(put := op.source.owner, tensor.InsertSliceOp) and _is_same_place(b, op, put):
        return put.source
    is_shared_work = isinstance(op.source.owner, linalg.StructuredOp) and not op.source.has_one_use()
    if is_shared_work or any(size.high < 0 for size in b.facts.shape(op.result)):
        return None
    return refill(b, op.source, op.result)


def merge_slices(b: Builder, op: tensor.ExtractSliceOp) -> Results:
    if not isinstance(first := op.source.owner, tensor.ExtractSliceOp):
        return None
    outer, inner, axes = b.facts.slice(first), b.facts.slice(op), kept_axes(first, first.result)
    offsets, sizes, strides = list(outer.offsets), list(outer.sizes), list(outer.strides)
    for axis, offset, size, stride in zip(axes, inner.offsets, inner.sizes, inner.strides):
        offsets[axis] += offset * strides[axis]
        sizes[axis], strides[axis] = size, stride * strides[axis]
    box = Slice(tuple(offsets), tuple(sizes), tuple(strides))
    return reslice(b, op, first.source, box, [axes[axis] for axis in kept_axes(op, op.result)])


def fold_insert_slice(b: Builder, op: tensor.InsertSliceOp) -> SSAValue | None:
    take = op.source.owner
    puts_back = (
        isinstance(take, tensor.ExtractSliceOp) and take.source is op.dest and _is_same_place(b, take, op)
    )
    if puts_back or 0 in static_shape(op.source):
        return op.dest
    return op.source if _is_whole(b, op, op.dest, op.source) else None


def fold_subview(b: Builder, op: Operation) -> SSAValue | None:
    source, result = op.operands[0], op.results[0]
    return source if source.type == result.type and _is_whole(b, op, source, result) else None


def fold_pad(b: Builder, op: tensor.PadOp) -> SSAValue | None:
    low, high = b.facts.padding(op)
    return op.source if op.nofold is None and all(amount == 0 for amount in (*low, *high)) else None


def fold_extract(b: Builder, op: tensor.ExtractOp) -> SSAValue | None:
    source, position = uncast(op.tensor), [b.facts.of(index) for index in op.indices]
    maker, shape = source.owner, static_shape(source)
    if isinstance(maker, tensor.SplatOp):
        return maker.operands[0]
    if (scalar := filled_with(source)) is not None:
        return scalar
    if isinstance(maker, tensor.InsertOp) and [b.facts.of(index) for index in maker.indices] == position:
        return maker.scalar
    is_known = all(not index.terms and 0 <= index.offset < size for index, size in zip(position, shape))
    offset = linearize(position, [Index(size) for size in shape]).offset if is_known else None
    if isinstance(maker, tensor.FromElementsOp) and offset is not None:
        return maker.operands[offset]
    if (numbers := elements_of(source)) and (offset is not None or len(numbers) == 1):
        number = numbers[(offset or 0) % len(numbers)]
        return b.constant(number, op.result.type) if number == number else None
    return None


def fold_self_copy(b: Builder, op: Operation) -> Results:
    return [] if op.operands[0] is op.operands[1] else None


def forward_copies(b: Builder, op: linalg.StructuredOp) -> Sequence[SSAValue] | None:
    """An op that only hands its inputs on, each element to the same position."""
    if why_pinned(op) or not is_elementwise(op) or not all(map(is_side_effect_free, op.body.block.ops)):
        return None
    block, maps, sources = op.body.block, op.maps, []
    for number, value in enumerate(yielded(op), len(op.inputs)):
        if value.owner is not block or maps[origin := block.args.index(value)] != maps[number]:
            return None
        source, output = op.operands[origin], op.operands[number]
        is_bare = len(static_shape(output)) == len(op.iterators) and source.type.name == output.type.name
        if not is_bare or (not op.results and source is not output):
            return None
        sources.append(source)
    return [shaped.cast(b, source, type) for source, type in zip(sources, op.result_types)]
