"""Move reshapes out from between ops, by splitting loops as the reshape splits axes.

    %c = collapse_shape %x [[0], [1, 2]]          =>   %e = generic ins(%x[i, j, k], %s[i]) outs([i, j, k])
    %r = generic ins(%c[i, n], %s[i]) outs([i, n])     %r = collapse_shape %e [[0], [1, 2]]

An expand_shape moves into its producer likewise. Loops keep their order, so reductions are exact, and
`linalg.index` of n becomes j * size(k) + k. The reshapes that this makes are folded in their turn.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.index import Call, Index, loop_indices, product
from iree_lite.analysis.network import is_dispatch, is_heavy, splits_rows
from iree_lite.analysis.schedule import set_schedule
from iree_lite.analysis.structured import domain, is_elementwise, on_tensors, plain_dim
from iree_lite.analysis.values import Facts, groups_of
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.extensions import is_view_extension
from iree_lite.passes.base import Pass
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, erase_dead, find, replace, users
from iree_lite.rewrite.generics import accesses, plain_dims, why_operands_pinned
from iree_lite.rewrite.reshapes import Reshape, folded_reshape, skip_unit_axes, uncast
from iree_lite.rewrite.sizes import LastingFacts, resolve_dims
from iree_lite.rewrite.splitting import LoopSplit, compound_dims
from iree_lite.support.diagnostics import missed
from iree_lite.support.recursion import reachable
from iree_lite.target.machines import Options

MAX_LOOPS = 12
"""Bounds how often one op is expanded, which keeps the pass linear."""
_SHORTEST_ROW = 8
"""A shorter loop would not fill a vector."""

Splits = dict[int, Sequence[Index]]
"""For each loop that is split, the sizes of its parts."""


def why_not_expandable(op: linalg.StructuredOp, number: int, groups: Sequence[Sequence[int]]) -> str | None:
    """Why an op's loops cannot be split so that one of its operands has these groups for axes."""
    if reason := why_operands_pinned(op):
        return reason
    if not groups:
        return "a tensor of rank 0 has no loop to split"
    dims = [plain_dim(expr) for expr in op.maps[number].results]
    split = {dim for dim, group in zip(dims, groups) if len(group) > 1}
    if None in split or split & compound_dims(op):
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


def expand_loops(b: Builder, op: linalg.StructuredOp, splits: Splits) -> linalg.GenericOp:
    """Replace an op by one with split loops, between expanded operands and collapsed results."""
    split, count = LoopSplit(op, splits), len(op.inputs)
    operands = [split.access(b, access) for access in accesses(op)]
    new = shaped.generic(
        b, operands[:count], operands[count:], lambda xs: split.trip(b, xs), split.iterators()
    )
    new.attributes.update(op.attributes)
    set_schedule(new, split.schedule())
    for old, result, indexing in zip(op.results, new.results, op.maps[count:]):
        if old.first_use:
            collapsed = shaped.collapse_shape(b, result, split.groups(indexing))
            old.replace_all_uses_with(shaped.cast(b, collapsed, old.type))
    erase_dead(new.body.block.ops)
    erase(op)
    return new


def _is_contraction(op: linalg.StructuredOp) -> bool:
    """Whether an op reduces, and reads each of its inputs many times over."""
    loops = len(op.iterators)
    is_reused = all(len(plain_dims(indexing)) < loops for indexing in op.maps)
    return is_reused or isinstance(op, linalg.ContractionOp)


def _can_fuse(producer: object, consumer: object) -> bool:
    """Whether two ops would fuse, but for a reshape between them."""
    if (
        not isinstance(consumer, linalg.StructuredOp)
        or _is_contraction(consumer)
        or why_operands_pinned(consumer)
    ):
        return False
    if isinstance(producer, linalg.StructuredOp):
        return is_elementwise(producer) and not why_operands_pinned(producer)
    return is_view_extension(producer)


def _narrows_tiles(reshape: tensor.ExpandShapeOp) -> bool:
    """Whether a reshape splits the rows of a heavy op, or of elementwise ops that will share its tiles."""

    def fused_producers(op: object) -> list[object]:
        if isinstance(op, linalg.StructuredOp) and is_elementwise(op):
            return [value.owner for value in op.operands]
        return []

    producers = reachable([reshape.operands[0].owner], fused_producers)
    return splits_rows(reshape.results[0]) and any(
        isinstance(op, Operation) and is_heavy(op) for op in producers
    )


def fold_into_consumer(
    reshape: tensor.CollapseShapeOp, op: linalg.StructuredOp, number: int, facts: Facts
) -> linalg.GenericOp | None:
    """Rewrite `op` so that operand `number` has the shape of the reshape's source. Return the new op."""
    if reason := why_not_expandable(op, number, groups_of(reshape)):
        return missed(op, reason)
    b = Builder(op, facts)
    return expand_loops(
        b, op, _splits(op.maps[number], groups_of(reshape), b.facts.shape(reshape.operands[0]))
    )


def fold_into_producer(
    reshape: tensor.ExpandShapeOp, op: linalg.StructuredOp, facts: Facts
) -> linalg.GenericOp | None:
    """Rewrite `op` so that it gives its result in the reshape's shape. Return the new op."""
    source, groups = reshape.operands[0], groups_of(reshape)
    number = len(op.inputs) + op.results.index(source)
    if reason := why_not_expandable(op, number, groups):
        return missed(op, reason)
    # The sizes may be computed after the producer. It moves down to them, or else works them out itself.
    is_sole_user = all(user is reshape for result in op.results for user in users(result))
    may_move = is_sole_user and op.parent is reshape.parent and is_side_effect_free(op)
    b = Builder(reshape if may_move else op, facts)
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


def _flattened_loops(op: linalg.StructuredOp) -> Splits:
    """A loop that the body takes apart again, as in `%x[i floordiv 100, 99 - i mod 100]`.

    Split there, the inner part goes evenly through the tensor, where the whole would take a gather.
    """
    extracts = [inner for inner in op.body.block.ops if isinstance(inner, tensor.ExtractOp)]
    if not extracts or not on_tensors(op) or why_operands_pinned(op) or len(op.iterators) >= MAX_LOOPS:
        return {}
    facts = Facts()
    sizes = domain(op, facts)
    loops = loop_indices(sizes)
    for inner in op.body.block.ops:
        if isinstance(inner, linalg.IndexOp):
            facts.assume(inner.result, loops[inner.dimension])

    splits: Splits = {}
    for atom in (atom for extract in extracts for index in extract.indices for atom in facts.of(index).terms):
        if isinstance(atom, Call) and atom.kind == "mod" and atom.arguments[0] in loops:
            dim, row = loops.index(atom.arguments[0]), atom.arguments[1].constant or 0
            size = sizes[dim].constant or 0
            if _SHORTEST_ROW <= row < size and size % row == 0 and dim not in compound_dims(op):
                splits = {dim: [Index(size // row), Index(row)]}
    return splits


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
    facts = LastingFacts()
    for op in find(root, linalg.GenericOp) if for_fusion else ():
        if splits := _flattened_loops(op):
            expand_loops(Builder(op, facts), op, splits)
    pending: deque[Reshape] = deque(find(root, (tensor.CollapseShapeOp, tensor.ExpandShapeOp)))

    def fold_around(new: linalg.GenericOp | None) -> None:
        """Cancel what can be cancelled around a new op before anything else is expanded."""
        if new is not None:
            producers = [uncast(value).owner for value in new.operands]
            nearby = [*(op for op in producers if isinstance(op, Reshape)), *_reshapes_around(new.results)]
            pending.extend([op for op in nearby if op.parent is not None and not fold(op)])

    def fold(op: Reshape) -> bool:
        """Merge a reshape with the one before it, or remove it. Return whether that was possible."""
        if (value := folded_reshape(Builder(op, facts), op)) is not None:
            consumers = users(op.results[0])
            replace(op, [value])
            pending.extend(near for near in (value.owner, *consumers) if isinstance(near, Reshape))
        return value is not None

    while pending:
        reshape = pending.popleft()
        if reshape.parent is None or fold(reshape):
            continue
        producer, result = reshape.operands[0].owner, reshape.results[0]
        always_expands = not for_fusion or is_dispatch(reshape.parent_op())
        if for_fusion and skip_unit_axes(reshape):
            always_expands = False  # More unit loops would only call for more reshapes.
            if not result.first_use:
                erase(reshape)
                continue
        if isinstance(reshape, tensor.ExpandShapeOp):
            if for_fusion and always_expands and _narrows_tiles(reshape):
                continue
            consumers = users(result)
            enables_fusion = len(consumers) == 1 and _can_fuse(producer, consumers[0])
            if isinstance(producer, linalg.StructuredOp) and (enables_fusion or always_expands):
                fold_around(fold_into_producer(reshape, producer, facts))
            continue
        for user in users(result):
            is_consumer = isinstance(user, linalg.StructuredOp) and user.parent and result in user.inputs
            if is_consumer and (_can_fuse(producer, user) or always_expands):
                assert isinstance(user, linalg.StructuredOp)
                fold_around(fold_into_consumer(reshape, user, user.inputs.index(result), facts))


@dataclass(frozen=True)
class FoldReshapesByExpansion(Pass):
    """Fold a collapse_shape into its consumer and an expand_shape into its producer, by splitting loops.

    With `for-fusion`, only in a formed dispatch or where the reshape is all that keeps two ops from fusing,
    and a reshape of unit axes goes into its consumers' maps instead. A flattened loop whose body takes its
    index apart again is split too.
    """

    name = "fold-reshapes-by-expansion"
    for_fusion: bool = False

    def run(self, module: ModuleOp, options: Options) -> None:
        fold_reshapes_by_expansion(module, self.for_fusion)
