"""Where a register tile lies among the pads that it reads through: inside, across an edge, or beyond one.

Each bound of a pad is split into a part that is fixed for the tile, and the range of the rest. A bound that
cannot be split so is left out, and keeps its mask.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from iree_lite.analysis.index import Index, Symbol, apply_map, loop_indices
from iree_lite.analysis.network import has_neutral_padding, pads_with_zeros
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.codegen.lanes import LANE, ONE_LANE, Lanes
from iree_lite.passes.codegen.points import Points
from iree_lite.passes.codegen.reader import Reader
from iree_lite.passes.codegen.tile_loops import Point, Slot, Tile, TileLoops, Values, points_of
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


def may_skip_padding(loops: TileLoops) -> bool:
    """Whether the padding is neutral, and a point is on it or off it for all of the innermost loop."""
    lane, reduction = loops.schedule.lane, loops.reduction
    if not reduction or lane not in loops.outer or not has_neutral_padding(loops.op):
        return False
    position = apply_map(loops.maps[0], loop_indices(loops.sizes))
    access = Reader(loops.b, {}).resolve(loops.op.inputs[0], position, ONE_LANE)
    bounded = {symbol.key for bound in access.bounds for symbol in bound.symbols()}
    is_plain = len(access.borders) == 1 and pads_with_zeros(access.borders[0].pad)
    is_jammed = any(loops.schedule.vector[dim] > 1 for dim in reduction[:-1])
    return is_plain and not is_jammed and bounded.isdisjoint((lane, reduction[-1]))


def padding_bounds(at: Points, points: Sequence[Point], taps: Tile) -> list[list[Index]]:
    """For each point, the forms that are negative if it reads the padding at one tap of the window."""
    loops = at.loops
    [tap] = points_of(taps, loops.reduction[:-1])
    tap[loops.reduction[-1]] = Slot(loop_indices(loops.sizes)[loops.reduction[-1]])
    reader, source = Reader(loops.b, {}), loops.op.inputs[0]
    return [reader.resolve(source, at.position(0, {**point, **tap}), ONE_LANE).bounds for point in points]


def around_padding(
    b: Builder,
    bounds: Sequence[Sequence[Index]],
    update: Callable[[Sequence[int], Sequence[Index]], Values],
    unchanged: Values,
) -> Values:
    """Branch between versions of a tile's update that leave out its points on the padding.

    `bounds` has those of each point. `update` takes the numbers of some points, and bounds that hold.
    There is a version for all points, and one without the outermost at each edge. Any other case has masks.
    """
    shared = [bound for bound in bounds[0] if all(bound in others for others in bounds)]
    edges: dict[Index, list[Index]] = {}
    for bound in dict.fromkeys(bound for each in bounds for bound in each if bound not in shared):
        edges.setdefault(bound - bound.offset, []).append(bound)
    for edge in edges.values():
        edge.sort(key=lambda bound: bound.offset)
    outermost, everything = [edge[0] for edge in edges.values()], range(len(bounds))

    def past_one_of(candidates: Sequence[list[Index]]) -> Values:
        if not candidates:
            return update(everything, shared)
        (crossed, *inner), *others = candidates
        holding = [*inner[:1], *(bound for bound in outermost if bound != crossed)]
        inside = [number for number in everything if crossed not in bounds[number]]
        return b.branch(
            b.all_nonnegative(holding),
            partial(update, inside, [*shared, *holding]),
            partial(past_one_of, others),
        )

    def within_shared() -> Values:
        whole = partial(update, everything, [*shared, *outermost])
        return b.branch(b.all_nonnegative(outermost), whole, partial(past_one_of, list(edges.values())))

    return b.branch(b.all_nonnegative(shared), within_shared, lambda: unchanged)
