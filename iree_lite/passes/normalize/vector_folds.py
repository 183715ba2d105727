"""Rewrite the higher vector ops as shuffles and arithmetic on flat vectors.

contract, outerproduct, multi_reduction   =>  for each reduced point: acc += spread(a) * spread(b)
mask                                      =>  a mask operand, or a select after each such step
interleave, deinterleave, to_elements     =>  shuffles and extracts
"""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import product
from math import prod

from xdsl.dialects.builtin import AnyFloat, VectorType
from xdsl.ir import Attribute, Operation, SSAValue

from iree_lite.analysis.structured import Combiner
from iree_lite.analysis.values import element_of, integers, static_shape
from iree_lite.dialects.upstream import arith, vector
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder, vector_type
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.elements import is_small_float


def _reshaped(b: Builder, value: SSAValue, type: Attribute) -> SSAValue:
    """The same elements in another shape. A scalar counts as one."""
    if not isinstance(type, VectorType):
        return b.insert(vector.ExtractOp(value, [0], type)).results[0]
    cls = vector.ShapeCastOp if isinstance(value.type, VectorType) else vector.BroadcastOp
    return value if value.type == type else b.pure(cls, [value], type)


def _flat(b: Builder, value: SSAValue) -> SSAValue:
    return _reshaped(b, value, vector_type(element_of(value.type), prod(static_shape(value))))


def _combiner(kind: str, element: Attribute) -> type[Operation]:
    """The arith op for a combining kind, such as arith.addf for `add`."""
    name = f"arith.{kind}"
    if kind in ("add", "mul", "and", "or", "xor"):
        name += "f" if isinstance(element, AnyFloat) else "i"
    return next(cls for cls in arith.Arith.operations if cls.name == name)


def fold(b: Builder, op: vector.FoldOp, mask: SSAValue | None = None) -> Sequence[SSAValue]:
    """Rewrite a contract, outerproduct or multi_reduction as one step for each point of its reduction loops.

    The points of the parallel loops are the lanes. If there are no such loops, the reduction's points are
    the lanes instead, and one vector.reduction combines them.
    """
    *factor_loops, parallel = op.loops
    sizes, element = op.sizes, element_of(op.result.type)
    reduced = [loop for loop in range(len(sizes)) if loop not in parallel]
    reduces_lanes = not parallel and mask is None

    def points(loops: Sequence[int]) -> list[dict[int, int]]:
        return [dict(zip(loops, indices)) for indices in product(*(range(sizes[loop]) for loop in loops))]

    lanes = points(reduced if reduces_lanes else parallel)

    def spread(value: SSAValue, loops: Sequence[int], point: dict[int, int]) -> SSAValue:
        """The element that each lane needs at `point`, of a vector whose axes these loops index."""
        offsets = [0] * len(lanes)
        for loop in loops:
            indices = (lane[loop] if loop in lane else point[loop] for lane in lanes)
            offsets = [offset * sizes[loop] + index for offset, index in zip(offsets, indices)]
        flat = _flat(b, value)
        return b.shuffle(flat, flat, offsets)

    widen = arith.ExtFOp if isinstance(element, AnyFloat) else arith.ExtSIOp
    factors = [
        factor if element_of(factor.type) == element else b.cast(widen, factor, element)
        for factor in op.operands[: len(factor_loops)]
    ]

    def term(point: dict[int, int]) -> SSAValue:
        operands = (spread(factor, loops, point) for factor, loops in zip(factors, factor_loops))
        return reduce(partial(b.binary, _combiner("mul", element)), operands)

    if len(op.operands) == len(factors):  # An outerproduct without an accumulator.
        return [_reshaped(b, term({}), op.result.type)]
    total = _flat(b, op.operands[-1])
    if reduces_lanes:
        start = _reshaped(b, total, element)
        total = b.pure(vector.ReductionOp, [term({}), start], element, kind=op.kind)
        return [total if op.result.type == element else _reshaped(b, total, op.result.type)]
    for point in points(reduced):
        updated = b.binary(_combiner(op.kind.data, element), total, term(point))
        total = updated if mask is None else b.select(spread(mask, range(len(sizes)), point), updated, total)
    return [_reshaped(b, total, op.result.type)]


def unmask(b: Builder, op: vector.MaskOp) -> Sequence[SSAValue]:
    """Rewrite the op inside a vector.mask as one that applies the mask itself."""
    inner, mask = op.masked, op.mask
    operands, properties = list(inner.operands), dict(inner.properties)
    if isinstance(inner, vector.FoldOp):
        return fold(b, inner, mask)
    if isinstance(inner, vector.ReductionOp):
        if is_small_float(inner.dest.type):
            raise CompileError(op, f"a masked reduction of {inner.dest.type} is not supported")
        identity = Combiner(inner, _combiner(inner.kind.data, inner.dest.type)).identity
        operands[0] = b.select(mask, operands[0], b.constant(identity, operands[0].type))
    else:
        operands.append(mask)
        properties["operandSegmentSizes"] = shaped.segments(*integers(inner, "operandSegmentSizes")[:-1], 1)
    results = b.create(type(inner), operands, inner.result_types, (), **properties).results
    return results if op.passthru is None else [b.select(mask, results[0], op.passthru)]


def interleave(b: Builder, op: vector.InterleaveOp) -> Sequence[SSAValue]:
    count = prod(static_shape(op.lhs))
    picks = [lane + side for lane in range(count) for side in (0, count)]
    return [_reshaped(b, b.shuffle(_flat(b, op.lhs), _flat(b, op.rhs), picks), op.result.type)]


def deinterleave(b: Builder, op: vector.DeinterleaveOp) -> Sequence[SSAValue]:
    flat, count = _flat(b, op.source), prod(static_shape(op.source))
    return [_reshaped(b, b.shuffle(flat, flat, range(side, count, 2)), op.even.type) for side in (0, 1)]


def to_elements(b: Builder, op: vector.ToElementsOp) -> Sequence[SSAValue]:
    flat = _flat(b, op.source)
    return [
        b.insert(vector.ExtractOp(flat, [lane], type)).results[0] for lane, type in enumerate(op.result_types)
    ]
