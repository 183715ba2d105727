"""Reshapes that cancel, merge, or vanish into what they reshape."""

from collections.abc import Sequence
from itertools import accumulate
from operator import mul

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineMap

from iree_lite.analysis.index import Index
from iree_lite.analysis.structured import spread_value
from iree_lite.analysis.values import constant_of, element_of, groups_of, is_tensor, static_shape
from iree_lite.dialects.upstream import arith, linalg, tensor
from iree_lite.dialects.upstream.linalg.structured import maps_attr
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.generics import plain_dims, why_operands_pinned, why_pinned
from iree_lite.rewrite.sizes import deep
from iree_lite.support.splats import splat_of

Reshape = tensor.CollapseShapeOp | tensor.ExpandShapeOp


def uncast(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, tensor.CastOp) and is_tensor(value.owner.operands[0]):
        value = value.owner.operands[0]
    return value


def refill(b: Builder, source: SSAValue, result: SSAValue) -> SSAValue | None:
    """A tensor of the shape of `result`, if `source` is the same everywhere: undefined, a splat or a fill."""
    maker, element = source.owner, element_of(result.type)
    if isinstance(maker, tensor.EmptyOp):
        return shaped.empty(b, b.facts.shape(result), element)
    if isinstance(maker, arith.ConstantOp) and DYNAMIC_INDEX not in static_shape(result):
        known = constant_of(source)
        if known is not None and known == known and 0 not in static_shape(result):
            literal = splat_of(result.type, known)
            return b.create(arith.ConstantOp, [], [result.type], value=literal).results[0]
    if (scalar := filled_with(source)) is not None:
        blank = shaped.empty(b, b.facts.shape(result), element)
        if isinstance(maker, linalg.FillOp):
            return b.insert(linalg.FillOp([scalar], [blank])).results[0]
        return shaped.fill(b, scalar, blank)
    return None


def filled_with(value: SSAValue) -> SSAValue | None:
    """The scalar in every element of the result of a fill, named or generic."""
    op = value.owner
    if not isinstance(op, linalg.StructuredOp) or why_pinned(op) or (spread := spread_value(op)) is None:
        return None
    if spread.owner is op.body.block:
        spread = op.operands[op.body.block.args.index(spread)]
    return None if is_tensor(spread) or op.is_ancestor(spread.owner) else spread


def _groups_between(narrow: Sequence[Index], wide: Sequence[Index]) -> list[list[int]] | None:
    """The reassociation that collapses one shape to another, if there is one for all sizes."""
    if any(size.high <= 0 for size in (*narrow, *wide)):
        return None
    ends, groups, start = list(accumulate(wide, mul)), [], 0
    for end in accumulate(narrow, mul):
        if end not in ends[start:]:
            return None
        groups.append(list(range(start, start := ends.index(end, start) + 1)))
    if any(size != 1 for size in wide[start:]):
        return None
    if groups:
        groups[-1] += range(start, len(wide))
    return groups


def reshaped(b: Builder, source: SSAValue, sizes: Sequence[Index]) -> SSAValue:
    """The same elements, in row-major order, in any other shape that holds as many."""
    before, after = b.facts.shape(source), tuple(sizes)
    if before == after:
        return shaped.fitted(b, source, sizes)
    if not before or not after:  # There is one element, and no axis to group the others under.
        unit = shaped.collapse_shape(b, shaped.fitted(b, source, [Index(1)] * len(before)), [])
        return shaped.expand_shape(b, unit, [], [Index(1)] * len(after))
    if len(after) < len(before) and (groups := _groups_between(after, before)):
        return shaped.collapse_shape(b, source, groups)
    if len(after) > len(before) and (groups := _groups_between(before, after)):
        return shaped.expand_shape(b, source, groups, sizes)
    flat = shaped.collapse_shape(b, source, [range(len(before))])
    return shaped.expand_shape(b, flat, [range(len(after))], sizes)


def _undoes(b: Builder, op: Reshape, first: Reshape) -> bool:
    source, result, groups = first.operands[0], op.results[0], groups_of(op)
    if deep(b.facts).shape(source) == deep(b.facts).shape(result):
        return True
    if groups != groups_of(first) or len(static_shape(source)) != len(static_shape(result)):
        return False
    if isinstance(op, tensor.CollapseShapeOp):
        return True
    # The size of a group settles its one dynamic member, unless another is zero.
    shape = static_shape(result)
    is_settled = all([shape[axis] for axis in group].count(DYNAMIC_INDEX) <= 1 for group in groups)
    return shape == static_shape(source) and is_settled and 0 not in shape


def folded_reshape(b: Builder, op: Reshape) -> SSAValue | None:
    source, result = op.operands[0], op.results[0]
    if len(static_shape(source)) == len(static_shape(result)):
        return source
    if (uniform := refill(b, source := uncast(source), result)) is not None:
        return uniform
    if not isinstance(first := source.owner, Reshape):
        return None
    origin = first.operands[0]
    before, after = static_shape(origin), static_shape(result)
    if _undoes(b, op, first):
        return origin
    if isinstance(op, tensor.ExpandShapeOp) == isinstance(first, tensor.ExpandShapeOp):
        coarse, fine = (op, first) if len(after) < len(before) else (first, op)
        groups = [
            [axis for middle in group for axis in groups_of(fine)[middle]] for group in groups_of(coarse)
        ]
        if not groups and DYNAMIC_INDEX in before:
            return None
    elif (groups := _groups_between(*sorted(map(deep(b.facts).shape, (origin, result)), key=len))) is None:
        return None
    if len(after) < len(before):
        return shaped.collapse_shape(b, origin, groups)
    return shaped.expand_shape(b, origin, groups, b.facts.shape(result))


def skip_unit_axes(reshape: Reshape) -> bool:
    """If a reshape only adds or drops axes of size 1, say so, and let generics read its source instead."""
    source, result = reshape.operands[0], reshape.results[0]
    before, after = static_shape(source), static_shape(result)
    if [n for n in before if n != 1] != [n for n in after if n != 1]:
        return False
    for use in list(result.uses):
        op, number = use.operation, use.index
        if not isinstance(op, linalg.GenericOp) or number >= len(op.inputs) or why_operands_pinned(op):
            continue
        maps = list(op.maps)
        long = (expr for expr, size in zip(maps[number].results, after) if size != 1)
        results = tuple(AffineConstantExpr(0) if size == 1 else next(long) for size in before)
        maps[number] = AffineMap(len(op.iterators), 0, results)
        if len({dim for indexing in maps for dim in plain_dims(indexing)}) == len(op.iterators):
            op.operands[number], op.properties["indexing_maps"] = source, maps_attr(maps)
    return True
