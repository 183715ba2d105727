"""Move reshapes out from between ops, by splitting loops as the reshape splits axes.

    %c = collapse_shape %x [[0], [1, 2]]          =>   %e = generic ins(%x[i, j, k], %s[i]) outs([i, j, k])
    %r = generic ins(%c[i, n], %s[i]) outs([i, n])     %r = collapse_shape %e [[0], [1, 2]]

An expand_shape moves into its producer likewise. Loops keep their order, so reductions are exact, and
`linalg.index` of n becomes j * size(k) + k. The reshapes that this makes are folded in their turn.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.index import Index, linearize, product
from iree_lite.analysis.structured import is_elementwise, plain_dim
from iree_lite.analysis.values import groups_of, static_shape
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.passes import shaped
from iree_lite.passes.base import Pass
from iree_lite.passes.builder import Builder
from iree_lite.passes.editing import erase, erase_dead, find, replace, users
from iree_lite.passes.linalg.generics import (
    Access,
    accesses,
    current_indices,
    inline_body,
    plain_dims,
    uses_indices,
    why_pinned,
)
from iree_lite.passes.linalg.reshapes import Reshape, folded_reshape, uncast
from iree_lite.passes.linalg.sizes import resolve_dims
from iree_lite.support.diagnostics import missed
from iree_lite.support.target import Options

MAX_LOOPS = 12
"""Bounds how often one op is expanded, which keeps the pass linear."""

Splits = dict[int, Sequence[Index]]
"""For each loop that is split, the sizes of its parts."""


def why_not_expandable(op: linalg.StructuredOp, number: int, groups: Sequence[Sequence[int]]) -> str | None:
    """Why an op's loops cannot be split so that one of its operands has these groups for axes."""
    if reason := why_pinned(op):
        return reason
    if not groups:
        return "a tensor of rank 0 has no loop to split"
    dims = [plain_dim(expr) for expr in op.maps[number].results]
    split = {dim for dim, group in zip(dims, groups) if len(group) > 1}
    compound = [expr for indexing in op.maps for expr in indexing.results if plain_dim(expr) is None]
    if None in split or any(expr.used_dims() & split for expr in compound):
        return "a loop that would be split is part of a compound index"
    if any(dims.count(dim) > 1 for dim in split):
        return "a loop that would be split indexes two axes of the reshaped operand"
    if len(op.iterators) + sum(len(group) - 1 for group in groups) > MAX_LOOPS:
        return f"the op would have more than {MAX_LOOPS} loops"
    return None


def _splits(indexing: AffineMap, groups: Sequence[Sequence[int]], sizes: Sequence[Index]) -> Splits:
    pairs = zip(map(plain_dim, indexing.results), groups)
    return {
        dim: [sizes[axis] for axis in group] for dim, group in pairs if dim is not None and len(group) > 1
    }


def _ranges(lengths: Sequence[int]) -> list[range]:
    return [range(*ends) for ends in pairwise(accumulate(lengths, initial=0))]


def expand_loops(b: Builder, op: linalg.StructuredOp, splits: Splits) -> linalg.GenericOp:
    """Replace an op by one with split loops, between expansions of its operands and collapses of its results."""
    parts = _ranges([len(splits.get(dim, [None])) for dim in range(len(op.iterators))])
    count, renumbered = parts[-1].stop, [AffineDimExpr(part.start) for part in parts]

    def groups(indexing: AffineMap) -> list[range]:
        return _ranges([1 if dim is None else len(parts[dim]) for dim in map(plain_dim, indexing.results)])

    def expanded(value: SSAValue, indexing: AffineMap) -> Access:
        exprs, sizes = [], []
        for expr, size in zip(indexing.results, b.facts.shape(value)):
            dim = plain_dim(expr)
            is_split = dim is not None and dim in splits
            exprs += (
                map(AffineDimExpr, parts[dim])
                if is_split
                else [expr.replace_dims_and_symbols(renumbered, [])]
            )  # pyright: ignore
            sizes += splits[dim] if is_split else [size]  # pyright: ignore
        if len(sizes) > len(static_shape(value)):
            value = shaped.expand_shape(b, value, groups(indexing), sizes)
        return value, AffineMap(count, 0, tuple(exprs))

    def body(elements: list[SSAValue]) -> list[SSAValue]:
        indices = []
        if uses_indices(op):
            loops = current_indices(b, AffineMap.identity(count))
            for dim, part in enumerate(parts):
                indices.append(linearize(loops[part.start : part.stop], splits.get(dim, [Index(1)])))
        return inline_body(b, op, dict(enumerate(elements)), indices)

    operands, split = [expanded(*access) for access in accesses(op)], len(op.inputs)
    iterators = [kind for kind, part in zip(op.iterators, parts) for _ in part]
    new = shaped.generic(b, operands[:split], operands[split:], body, iterators)
    erase_dead(new.body.block.ops)
    new.attributes.update(op.attributes)
    collapsed = (
        shaped.collapse_shape(b, result, groups(m)) for result, m in zip(new.results, op.maps[split:])
    )
    values = [shaped.cast(b, value, type) for value, type in zip(collapsed, op.result_types)]
    replace(op, values)
    for value in values:
        if isinstance(value.owner, Reshape | tensor.CastOp) and not value.first_use:
            erase(value.owner)
    return new


def _is_contraction(op: linalg.StructuredOp) -> bool:
    """Whether an op reduces, and reads each of its inputs many times over."""
    loops = len(op.iterators)
    is_reused = all(len(plain_dims(indexing)) < loops for indexing in op.maps)
    return is_reused or isinstance(op, linalg.ContractionOp)


def _can_fuse(producer: object, consumer: object) -> bool:
    is_cheap = (
        isinstance(producer, linalg.StructuredOp) and is_elementwise(producer) and not why_pinned(producer)
    )
    is_taker = isinstance(consumer, linalg.StructuredOp) and not (
        _is_contraction(consumer) or why_pinned(consumer)
    )
    return is_taker and (is_cheap or isinstance(producer, tensor.PadOp))


def fold_into_consumer(
    reshape: tensor.CollapseShapeOp, op: linalg.StructuredOp, number: int
) -> linalg.GenericOp | None:
    if reason := why_not_expandable(op, number, groups_of(reshape)):
        return missed(op, reason)
    b = Builder(op)
    return expand_loops(
        b, op, _splits(op.maps[number], groups_of(reshape), b.facts.shape(reshape.operands[0]))
    )


def fold_into_producer(reshape: tensor.ExpandShapeOp, op: linalg.StructuredOp) -> linalg.GenericOp | None:
    source, groups = reshape.operands[0], groups_of(reshape)
    number = len(op.inputs) + op.results.index(source)
    if reason := why_not_expandable(op, number, groups):
        return missed(op, reason)
    # The sizes may be computed after the producer. It moves down to them, or else works them out itself.
    is_sole_user = all(user is reshape for result in op.results for user in users(result))
    may_move = is_sole_user and op.parent is reshape.parent and is_side_effect_free(op)
    b = Builder(reshape if may_move else op)
    b.location = op.location
    sizes = list(b.facts.shape(reshape.results[0]))
    for total, group in zip(b.facts.shape(source), [] if may_move else groups):
        dynamic = [axis for axis in group if sizes[axis].terms]
        known = product(sizes[axis] for axis in group if axis not in dynamic)
        if len(dynamic) > 1 or (dynamic and known == 0):
            return missed(op, "the expanded sizes may not be known where this op runs")
        if dynamic:
            sizes[dynamic[0]] = total // known
    return expand_loops(b, op, _splits(op.maps[number], groups, sizes))


def _reshapes_around(values: Sequence[SSAValue]) -> list[Reshape]:
    """The reshapes that make or take these values, and those that take theirs, looking through casts."""
    found, pending = [uncast(value).owner for value in values], list(values)
    while pending:
        for user in users(pending.pop()):
            if isinstance(user, Reshape | tensor.CastOp):
                found.append(user)
                pending += user.results
    return [op for op in found if isinstance(op, Reshape)]


def fold_reshapes_by_expansion(root: Operation, for_fusion: bool = False) -> None:
    resolve_dims(root)
    pending: deque[Reshape] = deque(find(root, (tensor.CollapseShapeOp, tensor.ExpandShapeOp)))

    def follow(new: linalg.GenericOp | None) -> None:
        """Cancel what can be cancelled around a new op before anything else is expanded."""
        if new is not None:
            makers = [uncast(value).owner for value in new.operands]
            nearby = [*(op for op in makers if isinstance(op, Reshape)), *_reshapes_around(new.results)]
            pending.extend([op for op in nearby if op.parent is not None and not fold(op)])

    def fold(op: Reshape) -> bool:
        if (value := folded_reshape(Builder(op), op)) is not None:
            takers = users(op.results[0])
            replace(op, [value])
            pending.extend(near for near in (value.owner, *takers) if isinstance(near, Reshape))
        return value is not None

    while pending:
        reshape = pending.popleft()
        if reshape.parent is None or fold(reshape):
            continue
        maker, result = reshape.operands[0].owner, reshape.results[0]
        if isinstance(reshape, tensor.ExpandShapeOp):
            pays = len(takers := users(result)) == 1 and _can_fuse(maker, takers[0])
            if isinstance(maker, linalg.StructuredOp) and (pays or not for_fusion):
                follow(fold_into_producer(reshape, maker))
            continue
        for user in users(result):
            is_consumer = isinstance(user, linalg.StructuredOp) and user.parent and result in user.inputs
            if is_consumer and (_can_fuse(maker, user) or not for_fusion):
                assert isinstance(user, linalg.StructuredOp)
                follow(fold_into_consumer(reshape, user, user.inputs.index(result)))


@dataclass(frozen=True)
class FoldReshapesByExpansion(Pass):
    """Fold a collapse_shape into its consumer and an expand_shape into its producer, by splitting loops.

    With `for-fusion`, only where the reshape is all that keeps two ops from fusing.
    """

    name = "fold-reshapes-by-expansion"
    for_fusion: bool = False

    def run(self, module: ModuleOp, options: Options) -> None:
        fold_reshapes_by_expansion(module, self.for_fusion)
