"""Rules for the vector ops that touch no memory.

Every vector is flat, so an op that only moves elements is one shuffle, whatever the rank.
"""

import math
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from itertools import product
from typing import Any

from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import integers, static_shape
from iree_lite.passes.llvm.arithmetic import combine, math_function, wide_operands
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.lowering import Lowering, llvm_type, lowers
from iree_lite.passes.llvm.values import I1, Type, Value
from iree_lite.target.dots import merging_distance

Shape = Sequence[int]


def points(shape: Shape) -> Iterable[tuple[int, ...]]:
    return product(*map(range, shape))


def lanes_at(shape: Shape, positions: Iterable[Iterable[int]]) -> list[int]:
    """Where elements are in the flat form of a vector. A short position is that of a part's first."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return [sum(i * stride for i, stride in zip(position, strides)) for position in positions]


def spread(b: Builder, vector: Value, axes: Sequence[int], shape: Shape) -> Value:
    """Broadcast and transpose to `shape` a vector whose axis i becomes axis `axes[i]`."""
    positions = ([point[axis] for axis in axes] for point in points(shape))
    return b.shuffle(vector, lanes_at([shape[axis] for axis in axes], positions))


@lowers("vector.broadcast")
def _broadcast(lower: Lowering, op: Operation) -> Value:
    b, source, shape = lower.b, static_shape(op.operands[0]), static_shape(op.results[0])
    value, lanes = lower.value(op.operands[0]), llvm_type(op.results[0].type).lanes
    if not value.type.lanes:
        return b.splat(value, lanes)
    return spread(b, value, [axis for axis in range(-len(source), 0) if source[axis] != 1], shape)


@lowers("vector.shape_cast")
def _shape_cast(lower: Lowering, op: Operation) -> Value:
    return lower.value(op.operands[0])


@lowers("vector.transpose")
def _transpose(lower: Lowering, op: Operation) -> Value:
    permutation = integers(op, "permutation")
    axes = [permutation.index(axis) for axis in range(len(permutation))]
    return spread(lower.b, lower.value(op.operands[0]), axes, static_shape(op.results[0]))


@lowers("vector.shuffle")
def _shuffle(lower: Lowering, op: Operation) -> Value:
    first, second = map(lower.value, op.operands)
    row = math.prod(static_shape(op.results[0])[1:])
    picks = [pick * row + i if pick >= 0 else -1 for pick in integers(op, "mask") for i in range(row)]
    return lower.b.shuffle(first, picks, second)


def _first_lane(lower: Lowering, op: Operation, shape: Shape, dynamic: Sequence[SSAValue]) -> Index:
    position = lower.merged(integers(op, "static_position"), dynamic)
    start = sum((index * math.prod(shape[axis + 1 :]) for axis, index in enumerate(position)), Index())
    return (
        start if start.terms or 0 <= start.offset < math.prod(shape) else Index()
    )  # Poison may be anything.


@lowers("vector.extract")
def _extract(lower: Lowering, op: Operation) -> Value:
    b, source, type = lower.b, lower.value(op.operands[0]), llvm_type(op.results[0].type)
    start = _first_lane(lower, op, static_shape(op.operands[0]), op.operands[1:])
    if not type.lanes:
        return b.extract(source, b.index(start))
    if not start.terms:
        return b.shuffle(source, range(start.offset, start.offset + type.lanes))
    return _from_lanes(b, [b.extract(source, b.index(start + lane)) for lane in range(type.lanes)])


@lowers("vector.insert")
def _insert(lower: Lowering, op: Operation) -> Value:
    b, (part, whole) = lower.b, map(lower.value, op.operands[:2])
    start = _first_lane(lower, op, static_shape(op.operands[1]), op.operands[2:])
    if not part.type.lanes:
        return b.insert(part, whole, b.index(start))
    if not start.terms:
        return b.blend(part, whole, range(start.offset, start.offset + part.type.lanes))
    for lane in range(part.type.lanes):
        whole = b.insert(b.extract(part, lane), whole, b.index(start + lane))
    return whole


def _box(op: Any, whole: Shape, part: Shape) -> list[int]:
    """The lanes of a strided slice, whose strides are always 1."""
    offsets = [offset.value.data for offset in op.offsets] + [0] * len(whole)
    part = [1] * (len(whole) - len(part)) + list(part)
    return lanes_at(whole, ([i + offset for i, offset in zip(point, offsets)] for point in points(part)))


@lowers("vector.extract_strided_slice")
def _extract_slice(lower: Lowering, op: Operation) -> Value:
    lanes = _box(op, static_shape(op.operands[0]), static_shape(op.results[0]))
    return lower.b.shuffle(lower.value(op.operands[0]), lanes)


@lowers("vector.insert_strided_slice")
def _insert_slice(lower: Lowering, op: Operation) -> Value:
    part, whole = op.operands
    return lower.b.blend(
        lower.value(part), lower.value(whole), _box(op, static_shape(whole), static_shape(part))
    )


def _from_lanes(b: Builder, scalars: Sequence[Value]) -> Value:
    vector = b.constant(0, scalars[0].type.times(len(scalars)))
    for lane, scalar in enumerate(scalars):
        vector = b.insert(scalar, vector, lane)
    return vector


@lowers("vector.from_elements")
def _from_elements(lower: Lowering, op: Operation) -> Value:
    return _from_lanes(lower.b, [lower.value(operand) for operand in op.operands])


@lowers("vector.step")
def _step(lower: Lowering, op: Operation) -> Value:
    type = llvm_type(op.results[0].type)
    return lower.b.constant(range(type.lanes), type)


def box_mask(b: Builder, shape: Shape, counts: Sequence[Index | None]) -> Value:
    """True for the first `counts[axis]` positions along each axis; None is all of them."""
    mask = b.constant(1, I1.times(math.prod(shape)))
    for axis, count in enumerate(counts):
        if count is not None:
            clamped = b.binary("intr.smin", b.binary("intr.smax", b.index(count), 0), shape[axis])
            limit = b.splat(b.resize(clamped, "i32"), mask.type.lanes)
            positions = b.constant([point[axis] for point in points(shape)], limit.type)
            mask = b.binary("and", mask, b.compare("slt", positions, limit))
    return mask


@lowers("vector.create_mask", "vector.constant_mask")
def _mask(lower: Lowering, op: Operation) -> Value:
    counts = lower.indices(op.operands) or [Index(n) for n in integers(op, "mask_dim_sizes")]
    llvm_type(op.results[0].type)
    return box_mask(lower.b, static_shape(op.results[0]) or (1,), counts)


@lowers("vector.fma")
def _fma(lower: Lowering, op: Operation) -> Value:
    x, y, z = wide_operands(lower, op)
    if lower.options.strict_fp or "fma" in lower.options.target.features:
        return math_function(lower, "fma", [x, y, z])
    return combine(lower, "addf", combine(lower, "mulf", x, y), z)


@lowers("vector.reduction")
def _reduction(lower: Lowering, op: Any) -> Value:
    """Halve the vector until one lane is left, unless the order of the steps has to be kept."""
    b, (source, *parts), kind = lower.b, wide_operands(lower, op), op.kind.data.value
    if kind in ("add", "mul", "and", "or", "xor"):
        kind += "f" if source.type.is_float else "i"
    if source.type.element == "i1" and kind == "ori" and source.type.lanes <= 64:
        source = b.splat(b.compare("ne", b.pure("bitcast", [source], Type(f"i{source.type.lanes}")), 0), 1)
    in_order = kind == "mulf" or (kind == "addf" and lower.options.strict_fp)
    while (count := source.type.lanes) > 1 and not in_order:
        parts += [b.extract(source, count - 1)] if count % 2 else []
        distance = merging_distance(count - count % 2, kind == "addi")
        low = [lane // distance * 2 * distance + lane % distance for lane in range(count // 2)]
        high = [lane + distance for lane in low]
        source = combine(lower, kind, b.shuffle(source, low), b.shuffle(source, high))
    return reduce(partial(combine, lower, kind), parts + [b.extract(source, lane) for lane in range(count)])
