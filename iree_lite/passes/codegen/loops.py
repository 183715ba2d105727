"""Builds the scf.for loops that a `FusionGroup` describes, with one tile of each of its ops inside.

%p = tensor.pad %x                  %r = scf.for %i ... iter_args(%d = %empty) {
%w = winograd.input_transform %p      %p = tensor.pad (extract_slice %x)
%r = linalg.generic ins(%w)     =>    %w = winograd.input_transform %p
                                      %t = linalg.generic ins(%w)
                                      scf.yield (insert_slice %t into %d)
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind

from iree_lite.analysis.index import Index, minimum
from iree_lite.analysis.schedule import Schedule, set_schedule
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.codegen.fused_tiles import Computed, FusedTileBuilder
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.fusion import FusionGroup
from iree_lite.rewrite import shaped
from iree_lite.rewrite.tiling import Spans

Values = list[SSAValue]


class _Range(NamedTuple):
    """A part of a loop that becomes one scf.for."""

    start: Index
    stop: Index
    span_at: Callable[[Index], tuple[Index, Index]]
    """The offset and the size of the tile at each value of the induction variable."""


def _is_blocked_along(op: Operation, dim: int) -> bool:
    """Whether an operand is indexed by a floordiv or a mod of a loop, so that tiles must start on a block."""
    maps = op.maps if isinstance(op, linalg.StructuredOp) else ()
    exprs = (expr for indexing in maps for result in indexing.results for expr in result.dfs())
    linear = AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul
    return any(
        isinstance(e, AffineBinaryOpExpr) and e.kind not in linear and dim in e.used_dims() for e in exprs
    )


class NestBuilder(FusedTileBuilder):
    def __init__(self, group: FusionGroup, steps: Sequence[int], rest: Schedule) -> None:
        """`rest` is the root's schedule without the level of tiles that this nest applies."""
        super().__init__(group, replace(rest, stream=False))
        self.steps, self.streams = steps, rest.stream
        self.results = list(self.root.op.results) if group.is_reduction else group.exported

    def build(self) -> list[Operation]:
        """Replace the group by the nest, and return the tiled ops in it."""
        operands = self.root.op.operands
        if self.group.is_reduction:
            inits = list(operands[len(operands) - len(self.results) :])
        else:
            inits = [shaped.empty_like(self.b, result) for result in self.results]
        self.replace_group(self.results, self._loops({}, inits, tuning.MAX_PEELS))
        return [tile for tile in self.tiled_ops if tile.parent is not None]

    def _ranges(self, dim: int, may_peel: bool) -> list[_Range]:
        """One loop, or two if its last tile is peeled. Without `static_tiles`, its size is computed."""
        size, step, schedule = self.root.sizes[dim], self.steps[dim], self.root_schedule
        tail = size.offset % step if schedule.static_tiles and not size.terms else 0
        may_repeat_trips = bool(self.root.op.results) and not self.group.is_reduction
        may_overlap = may_repeat_trips and not _is_blocked_along(self.root.op, dim)
        if tail and may_overlap and (dim in schedule.overlap or not may_peel):
            return [_Range(Index(), size, lambda at: (minimum(at, size - step), Index(step)))]
        if tail and may_peel:
            whole_tiles = _Range(Index(), size - tail, lambda at: (at, Index(step)))
            return [whole_tiles, _Range(size - tail, size, lambda at: (at, Index(tail)))]
        return [_Range(Index(), size, lambda at: (at, Index(1) if step == 1 else minimum(step, size - at)))]

    def _loops(self, spans: Spans, carried: Values, peels_left: int) -> Values:
        """The loops inside those that `spans` comes from."""
        depth = len(spans)
        self.builder_depths[depth:] = [self.b.depth]
        if depth == len(self.group.loops):
            return self._accumulate(spans, carried) if self.group.is_reduction else self._fill(spans, carried)

        dim = self.group.loops[depth]
        ranges = self._ranges(dim, peels_left > 0)

        def trip(part: _Range, index: Index, values: Values) -> Values:
            return self._loops({**spans, dim: part.span_at(index)}, values, peels_left - (len(ranges) - 1))

        for part in ranges:
            carried = self.b.loop(part.start, part.stop, self.steps[dim], carried, partial(trip, part))
        return carried

    def _accumulate(self, spans: Spans, totals: Values) -> Values:
        """The body of reduction loops: one tile of the root updates the whole outputs."""
        first_output = len(self.root.op.operands) - len(totals)
        inits = dict(enumerate(totals, first_output))
        updated = self.tile(self.group.members[0], self.root.box(spans), Computed(), inits)
        return [shaped.cast(self.b, new, old.type) for new, old in zip(updated, totals)]

    def _fill(self, spans: Spans, outputs: Values) -> Values:
        """The body of parallel loops: one tile of each member, inserted into the outputs."""
        boxes, result_boxes = self.group.member_boxes(spans)
        computed = Computed(boxes=result_boxes)
        for member, box in zip(self.group.members, boxes):
            results = member.tiler.op.results
            # If the tile's place is known before the tile, bufferization can compute it right there.
            for place in (result_boxes[result] for result in results if result in self.results):
                shaped.dynamic_values(self.b, [*place.offsets, *place.sizes])
            computed.tiles.update(zip(results, self.tile(member, box, computed)))

        parts = [computed.tiles[result] for result in self.results]
        parts = list(map(self._streaming_copy, parts)) if self.streams else parts
        return [
            shaped.insert_slice(self.b, part, whole, result_boxes[result])
            for part, whole, result in zip(parts, outputs, self.results)
        ]

    def _streaming_copy(self, tile: SSAValue) -> SSAValue:
        """A copy that writes whole cache lines one after another, as stores that pass the caches must."""
        with self.b.adding(self.group.root.op, "streaming copy of the result"):
            copy = shaped.copy(self.b, tile, shaped.empty_like(self.b, tile))
        set_schedule(copy, Schedule(stream=True))
        return copy.results[0]
