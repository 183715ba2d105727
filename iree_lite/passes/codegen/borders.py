"""Where a register tile lies among the pads that it reads through: inside, across an edge, or beyond one.

Each bound of a pad is split into a part that is fixed for the tile, and the range of the rest. A bound that
cannot be split so is left out, and keeps its mask.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from iree_lite.analysis.index import Index, Symbol, apply_map
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.codegen.lanes import LANE, Lanes
from iree_lite.passes.codegen.reader import Reader
from iree_lite.rewrite.builder import Builder


@dataclass(frozen=True)
class TileBorders:
    """The conditions are indices that must not be negative."""

    interior: list[Index]
    """The conditions for the tile to touch no padding. One that can never hold is left out."""
    only_padded: int | None = None
    """The operand, if there is just one pad."""
    reaching: Sequence[Index] = ()
    """The conditions for the tile to touch anything but the padding of that operand."""

    @property
    def is_never_crossed(self) -> bool:
        """Whether a tile that is not in the interior is beyond an edge."""
        return set(self.interior) == set(self.reaching)


def tile_borders(
    b: Builder,
    op: linalg.StructuredOp,
    sizes: Sequence[Index],
    spans: Mapping[int, tuple[Index, Index]],
    width: int,
) -> TileBorders:
    """`spans` has the first and the last trip of the tile in some loops. It covers all of the others."""
    offsets = {dim: Symbol(("span", dim), 0, max(size.high - 1, 0)) for dim, size in enumerate(sizes)}
    point = [Index.of(offset) for offset in offsets.values()]
    for dim, (first, last) in spans.items():
        offsets[dim] = Symbol(("span", dim), 0, (last - first).high)
        point[dim] = first + Index.of(offsets[dim])
    varying, lanes = {LANE, *offsets.values()}, Lanes(width, Index(width))

    padded: list[int] = []
    tightest: dict[Index, int] = {}
    reaching: list[Index] = []
    for number, (source, indexing) in enumerate(zip(op.inputs, op.maps)):
        access = Reader(b, {}).resolve(source, apply_map(indexing, point), lanes)
        padded += [number] * len(access.borders)
        for bound in access.bounds:
            fixed = Index(0, {atom: factor for atom, factor in bound.terms.items() if atom not in varying})
            if not fixed.terms or not fixed.symbols().isdisjoint(varying):
                continue
            worst, best = (bound - fixed).low, (bound - fixed).high
            if fixed.high + worst >= 0:
                tightest[fixed] = min(worst, tightest.get(fixed, worst))
            if fixed.low + best < 0:
                reaching.append(fixed + best)

    interior = [fixed + worst for fixed, worst in tightest.items()]
    return TileBorders(interior, padded[0], reaching) if len(padded) == 1 else TileBorders(interior)
