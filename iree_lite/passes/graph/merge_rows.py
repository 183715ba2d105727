"""Give a contraction one loop over the rows of all its batches, if their number is dynamic or small.

    %y = generic ins(%x[b, s, k], %w[k, n])     =>     %y = generic ins(collapse %x[r, k], %w[k, n])
    %z = generic ins(%y[b, s, n], %bias[n])            %z = expand (generic ins(%y[r, n], %bias[n]))

Otherwise each short sequence, or each line of an image under a 1x1 convolution, ends in a tail of rows that
do not fill a register tile. The ops that could fuse with it get the same loop, or else nothing changes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from iree_lite.analysis.index import Index
from iree_lite.analysis.network import is_heavy
from iree_lite.analysis.schedule import KEY, Schedule, schedule_of, set_schedule
from iree_lite.analysis.structured import domain, on_tensors, plain_dim
from iree_lite.analysis.values import RESHAPES, Facts, static_shape
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.extensions import is_view_extension, role_of
from iree_lite.extensions.base import Role
from iree_lite.passes.base import Pass
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase_dead, find, replace
from iree_lite.rewrite.generics import accesses, uses_indices, why_operands_pinned
from iree_lite.rewrite.reshapes import folded_reshape
from iree_lite.support.diagnostics import missed, remark
from iree_lite.target.machines import Options

MAX_STATIC_ROWS = 64
"""A longer loop loses little to its tail."""

Pair = tuple[int, int]
"""An outer and an inner loop."""


def _maps(op: linalg.StructuredOp) -> list[AffineMap]:
    """The op's maps, in which an index such as `row + tap` is just `row` if there is one tap.

    A bare loop claims to have the size of its axis, so an axis that is longer keeps its index.
    """
    facts, rank = Facts(), len(op.iterators)
    sizes = domain(op, facts)
    loops = [AffineExpr.constant(0) if size == 1 else AffineDimExpr(dim) for dim, size in enumerate(sizes)]

    def simplified(expr: AffineExpr, size: Index) -> AffineExpr:
        dim = plain_dim(expr.replace_dims_and_symbols(loops, ()))
        return expr if dim is None or sizes[dim] != size else AffineDimExpr(dim)

    return [
        AffineMap(rank, 0, tuple(map(simplified, indexing.results, facts.shape(value))))
        for value, indexing in accesses(op)
    ]


def _pair_at(indexing: AffineMap, axis: int) -> Pair | None:
    outer, inner = map(plain_dim, indexing.results[axis : axis + 2])
    return None if outer is None or inner is None else (outer, inner)


def _axes_with(indexing: AffineMap, pair: Pair) -> list[int]:
    return [axis for axis, expr in enumerate(indexing.results) if not expr.used_dims().isdisjoint(pair)]


def _can_merge(op: linalg.StructuredOp, pair: Pair) -> bool:
    """Whether each operand has both loops as neighbouring axes, or has neither.

    A schedule forbids it, unless it only puts another loop across the lanes, as that of packed weights does.
    """
    if not on_tensors(op) or why_operands_pinned(op) or uses_indices(op):
        return False
    schedule = schedule_of(op, len(op.iterators))
    names_other_lane = schedule.lane not in (None, *pair) and schedule == Schedule(lane=schedule.lane)
    if (KEY in op.attributes and not names_other_lane) or op.iterators[pair[0]] != op.iterators[pair[1]]:
        return False
    for indexing in _maps(op):
        axes = _axes_with(indexing, pair)
        if axes and (axes != [axes[0], axes[0] + 1] or _pair_at(indexing, axes[0]) != pair):
            return False
    return pair[0] != pair[1]


def _neighbours(op: linalg.StructuredOp, pair: Pair) -> Iterator[tuple[object, int, int]]:
    """The ops that make or use a tensor with the two loops.

    Each comes with the number of its map for that tensor, and with the outer loop's axis.
    """
    for number, (value, indexing) in enumerate(accesses(op)):
        for axis in _axes_with(indexing, pair)[:1]:
            maker = value.owner
            is_structured = isinstance(maker, linalg.StructuredOp)
            yield maker, len(maker.inputs) + maker.results.index(value) if is_structured else 0, axis
            if number >= len(op.inputs):
                yield from (
                    (use.operation, use.index, axis) for use in op.results[number - len(op.inputs)].uses
                )


def _plan(root: linalg.StructuredOp, pair: Pair) -> dict[linalg.StructuredOp, Pair] | None:
    """The loops to merge in a contraction and in the ops around it, or None if one of those cannot follow."""
    plan, pending = {root: pair}, [root]
    while pending:
        op = pending.pop()
        for other, number, axis in _neighbours(op, plan[op]):
            if isinstance(other, tensor.ExtractSliceOp | tensor.InsertSliceOp) or is_view_extension(other):
                return None  # A reshape of a part would be a copy.
            if not isinstance(other, linalg.StructuredOp) or (is_heavy(other) and other is not root):
                continue
            loops = _pair_at(other.maps[number], axis)
            if loops is None or other.parent is not root.parent or plan.get(other, loops) != loops:
                return None
            if other not in plan:
                if not _can_merge(other, loops):
                    return None
                plan[other] = loops
                pending.append(other)
    return plan


def _groups(value: SSAValue, axis: int) -> list[list[int]]:
    axes = range(len(static_shape(value)))
    return [[n, n + 1] if n == axis else [n] for n in axes if n != axis + 1]


def _collapsed(b: Builder, value: SSAValue, axis: int) -> SSAValue:
    reshape = (collapsed := shaped.collapse_shape(b, value, _groups(value, axis))).owner
    if not isinstance(reshape, RESHAPES) or (simpler := folded_reshape(b, reshape)) is None:
        return collapsed
    return shaped.cast(b, simpler, collapsed.type)


def _merge(op: linalg.StructuredOp, pair: Pair) -> None:
    """The inner loop stands for both."""
    b, outer, rank = Builder(op), pair[0], len(op.iterators)
    renumbered = [AffineDimExpr(dim - (dim > outer)) for dim in range(rank)]
    operands: list[SSAValue] = []
    maps: list[AffineMap] = []
    for value, indexing in zip(op.operands, _maps(op)):
        axes = _axes_with(indexing, pair)
        operands.append(_collapsed(b, value, axes[0]) if axes else value)
        kept = (expr for axis, expr in enumerate(indexing.results) if axis not in axes[:1])
        maps.append(AffineMap(rank - 1, 0, tuple(e.replace_dims_and_symbols(renumbered, ()) for e in kept)))

    count, iterators = len(op.inputs), [kind for dim, kind in enumerate(op.iterators) if dim != outer]
    new = b.insert(linalg.GenericOp(operands[:count], operands[count:], op.body.clone(), maps, iterators))
    new.attributes.update(op.attributes)
    if (lane := schedule_of(op, rank).lane) is not None:
        set_schedule(new, Schedule(lane=lane - (lane > outer)))
    results: list[SSAValue] = []
    for result, old, indexing in zip(new.results, op.results, op.maps[count:]):
        for axis in _axes_with(indexing, pair)[:1]:
            result = shaped.expand_shape(b, result, _groups(old, axis), b.facts.shape(old))
        results.append(shaped.cast(b, result, old.type))
    replace(op, results)


def _short_rows(op: linalg.StructuredOp) -> Pair | None:
    """Two loops of a contraction's result that can merge, of which the inner one may be short."""
    if any(role_of(value.owner) is Role.FEEDS_CONTRACTION for value in op.inputs):
        return None  # A reshape would keep a Winograd product out of its transforms' loops.
    for pair in pairwise(map(plain_dim, op.maps[-1].results)):
        outer, inner = pair
        if outer is None or inner is None or 1 in (op.loop_sizes[outer], op.loop_sizes[inner]):
            continue
        size = op.loop_sizes[inner]
        shares_operand = any(indexing.used_dims().isdisjoint(pair) for indexing in op.maps[:2])
        is_short = op.loop_sizes[outer] != DYNAMIC_INDEX and size <= MAX_STATIC_ROWS and shares_operand
        if (size == DYNAMIC_INDEX or is_short) and _can_merge(op, (outer, inner)):
            return outer, inner
    return None


@dataclass(frozen=True)
class MergeRows(Pass):
    """Merge a contraction's dynamic or short loop over rows with the loop over the batch around it."""

    name = "merge-rows"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in find(module, linalg.StructuredOp):
            if not is_heavy(op) or (pair := _short_rows(op)) is None:
                continue
            if (plan := _plan(op, pair)) is None:
                missed(op, "its rows are not merged with its batch: a neighbour needs them apart")
                continue
            remark(op, "its rows are merged with its batch")
            assert op.parent is not None
            for member in [each for each in op.parent.ops if each in plan]:
                assert isinstance(member, linalg.StructuredOp)
                _merge(member, plan[member])
        # An unused reshape of a fill would count as a reason to store that fill.
        erase_dead(find(module, (tensor.ExpandShapeOp, tensor.CollapseShapeOp, tensor.CastOp)))
