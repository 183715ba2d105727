"""Split a reduction into independent partial results and a short reduction that joins them.

    %r = generic ins(%x[k]) outs(%init)      =>     %p = generic ins(%x[q * factor + f]) outs(identity[f])
                                                    %j = generic ins(%p[f]) outs(%init)
                                                    %r = generic ins(%x[what is left over]) outs(%j)

The init is used once, by the join. The last op is only there if `factor` may not divide the loop.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.index import Index
from iree_lite.analysis.structured import (
    Combiner,
    combiners,
    domain,
    independent_loops,
    on_tensors,
    plain_dim,
)
from iree_lite.analysis.values import Slice, element_of
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.base import Pass
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, replace
from iree_lite.rewrite.generics import (
    Access,
    accesses,
    current_indices,
    inline_body,
    uses_indices,
    why_pinned,
)
from iree_lite.rewrite.splitting import LoopSplit, compound_dims
from iree_lite.support.diagnostics import missed
from iree_lite.target.machines import Options

Item = TypeVar("Item")


def why_not_splittable(op: linalg.StructuredOp, strict_fp: bool) -> str | None:
    if reason := why_pinned(op):
        return reason
    if not on_tensors(op) or not is_side_effect_free(op):
        return "it works on memory, not on tensors"
    if independent_loops(op) is None:
        return "its outputs are not all indexed by the same loops"
    if (found := combiners(op)) is None:
        return "an output is not one associative and commutative op on its accumulator"
    if strict_fp and any(combiner.rounds for combiner in found):
        return "--strict-fp forbids another order of rounding"
    return None


def _part(b: Builder, access: Access, dim: int, start: Index, length: Index) -> Access:
    """What some of a loop's trips read of an input."""
    value, indexing = access
    if dim not in indexing.used_dims():
        return access
    pairs = zip(indexing.results, b.facts.shape(value))
    offsets, sizes = zip(
        *((start, length) if plain_dim(expr) == dim else (Index(), size) for expr, size in pairs)
    )
    return shaped.extract_slice(b, value, Slice.dense(offsets, sizes)), indexing


def _inserted(items: Sequence[Item], axis: int | None, item: Item) -> list[Item]:
    return [*items, item] if axis is None else [*items[:axis], item, *items[axis:]]


def partial_results(
    b: Builder,
    op: linalg.StructuredOp,
    dim: int,
    length: Index,
    factor: int,
    inner: bool,
    axis: int | None = None,
) -> linalg.GenericOp:
    """An op that gives, for each output, `factor` partial results along a new axis, by default the last."""
    parts = [length // factor, Index(factor)]
    split = LoopSplit(op, {dim: parts if inner else parts[::-1]})
    inputs = [
        split.access(b, _part(b, access, dim, Index(), length)) for access in accesses(op)[: len(op.inputs)]
    ]
    outputs, iterators = [], split.iterators()
    iterators[dim + inner] = "parallel"
    for (init, indexing), combiner in zip(accesses(op)[len(inputs) :], combiners(op) or ()):
        element = element_of(init.type)
        blank = shaped.empty(b, _inserted(b.facts.shape(init), axis, Index(factor)), element)
        neutral = b.insert(linalg.FillOp([b.constant(combiner.identity, element)], [blank])).results[0]
        results = tuple(_inserted(split.map(indexing).results, axis, AffineDimExpr(dim + inner)))
        outputs.append((neutral, AffineMap(len(iterators), 0, results)))
    return shaped.generic(b, inputs, outputs, lambda elements: split.trip(b, elements), iterators)


def join_partials(
    b: Builder, partial: SSAValue, init: SSAValue, combiner: Combiner, axis: int | None = None
) -> SSAValue:
    rank = len(b.facts.shape(init))
    each = AffineMap.identity(rank + 1)
    iterators = _inserted(["parallel"] * rank, axis, "reduction")
    output = (init, each.drop_results([kind == "reduction" for kind in iterators]))
    return shaped.generic(
        b, [(partial, each)], [output], lambda pair: [b.binary(combiner.merge, *pair)], iterators
    ).results[0]


def _rest(
    b: Builder, op: linalg.StructuredOp, dim: int, start: Index, inits: Sequence[SSAValue]
) -> Sequence[SSAValue]:
    length, split = domain(op, b.facts)[dim] - start, len(op.inputs)
    if length == 0:
        return inits

    def body(elements: list[SSAValue]) -> list[SSAValue]:
        indices = current_indices(b, AffineMap.identity(len(op.iterators))) if uses_indices(op) else []
        indices = [index + start if loop == dim else index for loop, index in enumerate(indices)]
        return inline_body(b, op, dict(enumerate(elements)), indices)

    inputs = [_part(b, access, dim, start, length) for access in accesses(op)[:split]]
    return shaped.generic(b, inputs, list(zip(inits, op.maps[split:])), body, op.iterators).results


def split_reduction(
    op: linalg.StructuredOp, factor: int, inner: bool = True, strict_fp: bool = False
) -> None:
    """Split the longest loop that can be, the innermost among equals."""
    if reason := why_not_splittable(op, strict_fp):
        return missed(op, reason)
    b = Builder(op)
    sizes, fixed = domain(op, b.facts), {*(independent_loops(op) or ()), *compound_dims(op)}
    loops = [dim for dim, size in enumerate(sizes) if dim not in fixed and size.high > factor]
    if not loops:
        return missed(op, f"no reduction loop has more than {factor} trips and only plain indices")
    dim = max(reversed(loops), key=lambda loop: sizes[loop].high)
    length = sizes[dim] // factor * factor
    partials = partial_results(b, op, dim, length, factor, inner).results
    joined = [
        join_partials(b, part, init, combiner)
        for part, init, combiner in zip(partials, op.outputs, combiners(op) or ())
    ]
    replace(op, _rest(b, op, dim, length, joined))


@dataclass(frozen=True)
class SplitReduction(Pass):
    """Split each reduction into `factor` partial results, then join them.

    With `inner`, neighbouring elements go to different partials, which suits vectors. Without it, each
    partial takes one run of elements.
    """

    name = "split-reduction"
    factor: int = 4
    inner: bool = True

    def __post_init__(self) -> None:
        if self.factor < 2:
            raise ValueError("factor must be at least 2")

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in find(module, linalg.StructuredOp):
            if "reduction" in op.iterators:
                split_reduction(op, self.factor, self.inner, options.strict_fp)
