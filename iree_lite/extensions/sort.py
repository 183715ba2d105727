"""iree_linalg_ext.sort: for each row, a branchless merge sort between two halves of a scratch tensor."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod

from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from iree_lite.analysis.index import Index, maximum, minimum
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import element_of
from iree_lite.dialects.linalg_ext import SortOp
from iree_lite.dialects.upstream import arith, math
from iree_lite.extensions.base import ELEMENT_WORK
from iree_lite.extensions.rows import RowExtension, Values, precedes, with_axis, without_axis
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.target.machines import Target


def _halvings(b: Builder, length: Index) -> Index:
    """How often runs must double, from one element, to reach a length."""
    if not length.terms:
        return Index(max(length.offset - 1, 0).bit_length())
    zeros = b.unary(math.CountLeadingZerosOp, b.cast(arith.IndexCastOp, b.index(maximum(length - 1, 0)), i64))
    return b.facts.of(b.cast(arith.IndexCastOp, b.binary(arith.SubiOp, b.constant(64, i64), zeros), INDEX))


def _merge_runs(b: Builder, op: SortOp, length: Index, level: Index, scratch: Values) -> Values:
    """From runs of 2^level elements in one half of the scratch to runs twice as long in the other."""
    form = b.facts.of
    width = form(b.binary(arith.ShLIOp, b.constant(1), b.index(level)))
    pairs = form(b.binary(arith.ShRUIOp, b.index(length - 1), b.index(level + 1))) + 1

    def merge(pair: Index, scratch: Values) -> Values:
        start = form(b.binary(arith.ShLIOp, b.index(pair), b.index(level + 1)))
        middle, end = (minimum(start + width * runs, length) for runs in (1, 2))

        def place(index: Index, carried: Values) -> Values:
            left, right, *scratch = carried
            early, late = (
                [shaped.load(b, each, [level % 2, minimum(form(at), length - 1)]) for each in scratch]
                for at in (left, right)
            )
            overtakes = b.binary(
                arith.AndIOp, b.cmpi("slt", right, b.index(end)), precedes(b, op, late, early)
            )
            is_late = b.binary(arith.OrIOp, b.cmpi("sge", left, b.index(middle)), overtakes)
            moved = b.cast(arith.IndexCastUIOp, is_late, INDEX)
            return [
                b.binary(arith.SubiOp, b.index(form(left) + 1), moved),
                b.binary(arith.AddiOp, right, moved),
                *(
                    shaped.store(b, b.select(is_late, x, y), each, [1 - level % 2, index])
                    for x, y, each in zip(late, early, scratch)
                ),
            ]

        return b.loop(start, end, 1, [b.index(start), b.index(middle), *scratch], place)[2:]

    return b.loop(0, pairs, 1, scratch, merge)


class Sort(RowExtension[SortOp]):
    def tile_hint(self, target: Target) -> Schedule:
        """The code is scalar, so tiles of constant size would gain nothing."""
        return replace(super().tile_hint(target), static_tiles=False)

    def work(self, sizes: Sequence[int], lanes: int) -> int:
        merges = sizes[self.op.dimension].bit_length()
        return prod(sizes) * merges * 4 * ELEMENT_WORK * lanes

    def decompose(self, b: Builder, operands: Sequence[SSAValue], schedule: Schedule) -> list[SSAValue]:
        op = self.op
        sources, axis = operands[: len(op.inputs)], op.dimension
        sizes = b.facts.shape(sources[0])
        length, levels = sizes[axis], _halvings(b, sizes[axis])

        def sort(row: list[Index], outputs: Values) -> Values:
            def fetch(index: Index, scratch: Values) -> Values:
                elements = [shaped.load(b, source, with_axis(row, axis, index)) for source in sources]
                return [shaped.store(b, x, each, [Index(), index]) for x, each in zip(elements, scratch)]

            def deliver(index: Index, outputs: Values) -> Values:
                elements = [shaped.load(b, each, [levels % 2, index]) for each in scratch]
                return [
                    shaped.store(b, x, each, with_axis(row, axis, index))
                    for x, each in zip(elements, outputs)
                ]

            scratch = [shaped.empty(b, [Index(2), length], element_of(source.type)) for source in sources]
            scratch = b.loop(
                0, levels, 1, b.loop(0, length, 1, scratch, fetch), partial(_merge_runs, b, op, length)
            )
            return b.loop(0, length, 1, outputs, deliver)

        return b.loops(without_axis(sizes, axis), [shaped.empty_like(b, source) for source in sources], sort)
