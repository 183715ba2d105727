"""Builds the loop nest that a `Group` describes, with one tile of each of its ops inside.

%p = tensor.pad %x                  %r = scf.for %i ... iter_args(%d = %empty) {
%w = winograd.input_transform %p      %p = tensor.pad (extract_slice %x)
%r = linalg.generic ins(%w)     =>    %w = winograd.input_transform %p
                                      %t = linalg.generic ins(%w)
                                      scf.yield (insert_slice %t into %d)
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace as changed
from functools import partial

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind

from iree_lite.analysis.index import Index, minimum
from iree_lite.analysis.schedule import Schedule, schedule_of, set_schedule
from iree_lite.analysis.values import Slice, element_of, is_tensor
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.codegen.groups import Group, Node, consumer_spans, is_light
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase
from iree_lite.rewrite.tiling import Spans

Values = list[SSAValue]
Piece = tuple[Index, Index, Callable[[Index], tuple[Index, Index]]]
"""A range of a loop, and the offset and size of the tile at each index in it."""
_MAX_PEELS = 2
"""Each doubles the code."""


def _is_divided(op: Operation, dim: int) -> bool:
    """Whether an operand is laid out in blocks along a loop, so that tiles should start on a block."""
    exprs = (
        [expr for indexing in op.maps for result in indexing.results for expr in result.dfs()]
        if isinstance(op, linalg.StructuredOp)
        else []
    )
    kinds = AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul
    return any(
        isinstance(e, AffineBinaryOpExpr) and e.kind not in kinds and dim in e.used_dims() for e in exprs
    )


class NestBuilder:
    def __init__(self, group: Group, steps: Sequence[int], schedule: Schedule) -> None:
        """`schedule` is the one that the root's tiles get."""
        self.group, self.steps, self.schedule = group, steps, schedule
        self.root = group.members[0].tiler
        self.b = Builder(group.members[-1].tiler.op, group.facts)
        self.is_reduction = not all(dim in self.root.free for dim in group.loops)
        self.depths: list[int] = []
        self.tiles: list[Operation] = []
        """The tiles of ops that may have further levels."""

    def build(self) -> list[Operation]:
        b, op = self.b, self.root.op
        results = list(op.results) if self.is_reduction else self.group.exported
        if self.is_reduction:
            inits = list(op.operands[len(op.operands) - len(results) :])
        else:
            inits = [shaped.empty(b, b.facts.shape(result), element_of(result.type)) for result in results]
        for old, new in zip(results, self._loops({}, inits, _MAX_PEELS)):
            new.name_hint = old.name_hint
            old.replace_uses_with_if(
                shaped.cast(b, new, old.type), lambda use: use.operation not in self.group.inside
            )
        for member in reversed(self.group.members):
            erase(member.tiler.op)
        return [tile for tile in self.tiles if tile.parent is not None]

    def _pieces(self, dim: int, peels: int) -> Iterator[Piece]:
        size, step = self.root.sizes[dim], self.steps[dim]
        tail = size.offset % step if self.schedule.static_tiles and not size.terms else 0
        may_overlap = not (self.is_reduction or _is_divided(self.root.op, dim)) and bool(self.root.op.results)
        if tail and may_overlap and (not peels or 24 * (step - tail) <= size.offset):
            yield Index(), size, lambda index: (minimum(index, size - step), Index(step))
        elif tail and peels:
            yield Index(), size - tail, lambda index: (index, Index(step))
            yield size - tail, size, lambda index: (index, Index(tail))
        else:
            yield Index(), size, lambda index: (index, Index(1) if step == 1 else minimum(step, size - index))

    def _loops(self, spans: Spans, carried: Values, peels: int) -> Values:
        self.depths[len(spans) :] = [self.b.depth]
        if len(spans) == len(self.group.loops):
            return self._body(spans, carried)
        dim = self.group.loops[len(spans)]
        pieces = list(self._pieces(dim, peels))
        for start, stop, span in pieces:

            def trip(
                index: Index, values: Values, span: Callable[[Index], tuple[Index, Index]] = span
            ) -> Values:
                return self._loops({**spans, dim: span(index)}, values, peels - len(pieces) + 1)

            carried = self.b.loop(start, stop, self.steps[dim], carried, trip)
        return carried

    def _body(self, spans: Spans, carried: Values) -> Values:
        b, boxes, tiles = self.b, dict[SSAValue, Slice](), dict[SSAValue, SSAValue]()
        if self.is_reduction:
            op = self.root.op
            given = dict(enumerate(carried, len(op.operands) - len(carried)))
            made = self._tile(self.group.members[0], self.root.box(spans), given, tiles, boxes)
            return [shaped.cast(b, new, old.type) for new, old in zip(made, carried)]
        for member in self.group.members:
            box = member.tiler.box(
                spans if member.tiler is self.root else consumer_spans(member.tiler, boxes) or {}
            )
            results = member.tiler.op.results
            for number, result in enumerate(results):
                boxes[result] = member.tiler.result_box(number, box)
                if (
                    result in self.group.exported
                ):  # Known early, the tile's place lets it be written directly.
                    shaped.dynamic_values(b, [*boxes[result].offsets, *boxes[result].sizes])
            tiles.update(zip(results, self._tile(member, box, {}, tiles, boxes)))
        parts = [
            self._streamed(tiles[result]) if self.schedule.stream else tiles[result]
            for result in self.group.exported
        ]
        return [
            shaped.insert_slice(b, part, whole, boxes[result])
            for part, whole, result in zip(parts, carried, self.group.exported)
        ]

    def _streamed(self, tile: SSAValue) -> SSAValue:
        """A copy that writes whole cache lines one after another, as stores that pass the caches must."""
        op = shaped.copy(self.b, tile, shaped.empty(self.b, self.b.facts.shape(tile), element_of(tile.type)))
        set_schedule(op, Schedule(stream=True))
        return op.results[0]

    def _tile(
        self,
        node: Node,
        box: Slice,
        given: dict[int, SSAValue],
        tiles: dict[SSAValue, SSAValue],
        boxes: dict[SSAValue, Slice],
    ) -> Sequence[SSAValue]:
        b, op = self.b, node.tiler.op

        def pull(producer: Node, value: SSAValue, part: Slice) -> SSAValue:
            number = producer.tiler.op.results.index(value)
            spans = producer.tiler.spans_for(producer.tiler.result_loops(number), value, part) or {}
            return self._tile(producer, producer.tiler.box(spans), {}, tiles, boxes)[number]

        def fetch(number: int, part: Slice) -> SSAValue:
            value = op.operands[number]
            if number in given:
                return given[number]
            if value in tiles:
                offsets = [offset - start for offset, start in zip(part.offsets, boxes[value].offsets)]
                return shaped.extract_slice(b, tiles[value], Slice.dense(offsets, part.sizes))
            if number in node.pulled:
                with b.at_depth(self.depths[min(node.pulled[number].level, node.level)]):
                    return shaped.fitted(
                        b,
                        b.shared((value, part), partial(pull, node.pulled[number], value, part)),
                        part.sizes,
                    )
            return (
                shaped.extract_slice(b, value, part)
                if is_tensor(value)
                else views.subview(b, value, part, range(len(part.sizes)))
            )

        outer, b.location = b.location, op.location
        tile = node.tiler.tile(b, box, fetch)
        b.location = outer
        if isinstance(tile, SSAValue):
            return [tile]
        tile.attributes.update(op.attributes)
        if node.tiler is self.root:
            set_schedule(tile, changed(self.schedule, stream=False))
        else:
            own = schedule_of(op, len(box.sizes)) or Schedule()
            set_schedule(tile, Schedule() if is_light(op) else own)
        self.tiles.append(tile)
        return tile.results
