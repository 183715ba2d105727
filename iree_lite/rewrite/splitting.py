"""Splitting loops of a structured op into nests of shorter ones, which make the same trips in order."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from iree_lite.analysis.index import Index, linearize
from iree_lite.analysis.schedule import Schedule, Sizes, schedule_of
from iree_lite.analysis.structured import plain_dim
from iree_lite.dialects.upstream import linalg
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.generics import Access, current_indices, inline_body, uses_indices


def compound_dims(op: linalg.StructuredOp) -> set[int]:
    """The loops in indices such as `i + k`. No reshape of the operand matches a split of them."""
    exprs = (expr for indexing in op.maps for expr in indexing.results if plain_dim(expr) is None)
    return {dim for expr in exprs for dim in expr.used_dims()}


def _runs(lengths: Iterable[int]) -> list[range]:
    return [range(*ends) for ends in pairwise(accumulate(lengths, initial=0))]


class LoopSplit:
    """The pieces of the new op. `sizes` gives, for each loop that is split, the sizes of its parts."""

    def __init__(self, op: linalg.StructuredOp, sizes: Mapping[int, Sequence[Index]]) -> None:
        self.op, self.sizes = op, sizes
        self.loops = _runs(len(sizes[dim]) if dim in sizes else 1 for dim in range(len(op.iterators)))
        self.count = sum(map(len, self.loops))

    def iterators(self) -> list[str]:
        return [kind for kind, parts in zip(self.op.iterators, self.loops) for _ in parts]

    def _exprs(self, expr: AffineExpr) -> list[AffineExpr]:
        if (dim := plain_dim(expr)) is not None:
            return [AffineDimExpr(part) for part in self.loops[dim]]
        return [expr.replace_dims_and_symbols([AffineDimExpr(parts.start) for parts in self.loops], [])]

    def map(self, indexing: AffineMap) -> AffineMap:
        return AffineMap(self.count, 0, tuple(new for expr in indexing.results for new in self._exprs(expr)))

    def groups(self, indexing: AffineMap) -> list[range]:
        """The reassociation of an operand that has this map."""
        return _runs(len(self._exprs(expr)) for expr in indexing.results)

    def access(self, b: Builder, access: Access) -> Access:
        value, indexing = access
        dims = [plain_dim(expr) for expr in indexing.results]
        if any(dim in self.sizes for dim in dims):
            parts = (
                [size] if dim is None else self.sizes.get(dim, [size])
                for dim, size in zip(dims, b.facts.shape(value))
            )
            value = shaped.expand_shape(
                b, value, self.groups(indexing), [size for part in parts for size in part]
            )
        return value, self.map(indexing)

    def _split_steps(self, steps: Sizes) -> Sizes:
        """A step for each new loop. That of a split loop fills its innermost parts first. 0 stays 0."""
        split: list[int] = []
        for dim, step in enumerate(steps):
            parts: list[int] = []
            for size in reversed(self.sizes.get(dim, ())):
                parts.insert(0, min(step, size.high))
                step = max(step // max(size.high, 1), 1) if step else 0
            split += parts or [step]
        return tuple(split)

    def schedule(self) -> Schedule:
        """What the op's schedule says of tiles, order and registers, for the new loops. The rest is open."""
        old = schedule_of(self.op, len(self.loops))
        kept = Schedule(stage=old.stage, static_tiles=old.static_tiles, fuse=old.fuse, stream=old.stream)
        return replace(
            kept,
            tiles=tuple(map(self._split_steps, old.tiles)),
            order=tuple(part for dim in old.order for part in self.loops[dim]),
            vector=self._split_steps(old.vector),
            lane=None if old.lane is None else self.loops[old.lane][-1],
            lanes=old.lanes,
            prefetch=old.prefetch,
            hint=old.hint,
        )

    def trip(self, b: Builder, elements: Sequence[SSAValue]) -> list[SSAValue]:
        """The body, with each old index rebuilt from those of its parts."""
        indices = []
        if uses_indices(self.op):
            new = current_indices(b, AffineMap.identity(self.count))
            for dim, parts in enumerate(self.loops):
                indices.append(linearize([new[part] for part in parts], self.sizes.get(dim, [Index(1)])))
        return inline_body(b, self.op, dict(enumerate(elements)), indices)
