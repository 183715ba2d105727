"""iree_linalg_ext.topk: for each row and value, an insertion, unless it comes after all that are held."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod

from xdsl.dialects.builtin import i1, i32
from xdsl.ir import SSAValue

from iree_lite.analysis.index import Index
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import element_of, is_integer
from iree_lite.dialects.linalg_ext import TopkOp
from iree_lite.dialects.upstream import arith
from iree_lite.extensions.base import ELEMENT_WORK
from iree_lite.extensions.rows import (
    RowExtension,
    Values,
    call_body,
    negated,
    precedes,
    with_axis,
    without_axis,
)
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.target.machines import Target


def _are_in_order(b: Builder, op: TopkOp, first: SSAValue, second: SSAValue) -> SSAValue:
    """False where the body cannot place one of them, as with a NaN."""
    same = b.cmpi("eq", first, second) if is_integer(first.type) else b.cmpf("oeq", first, second)
    tie = b.binary(arith.AndIOp, same, negated(b, precedes(b, op, [second], [first])))
    return b.binary(arith.OrIOp, precedes(b, op, [first], [second]), tie)


class Topk(RowExtension[TopkOp]):
    def tile_hint(self, target: Target) -> Schedule:
        """The code is scalar, so tiles of constant size would gain nothing."""
        return replace(super().tile_hint(target), static_tiles=False)

    def work(self, sizes: Sequence[int], lanes: int) -> int:
        return prod(sizes) * ELEMENT_WORK * lanes

    def decompose(self, b: Builder, operands: Sequence[SSAValue], schedule: Schedule) -> list[SSAValue]:
        op = self.op
        values, *given, best, places = operands
        axis, sizes = op.dimension, b.facts.shape(values)
        count = b.facts.shape(best)[axis]

        def exchange(row: Sequence[Index], slot: Index, carried: Values) -> Values:
            """One place meets the value under way. Also finds out if the places so far are in order."""
            new, number, previous, is_sorted, best, places = carried
            at = with_axis(row, axis, slot)
            old, place = shaped.load(b, best, at), shaped.load(b, places, at)
            wins = call_body(b, op, new, old)
            is_earlier = b.binary(
                arith.AndIOp, b.cmpi("eq", wins, call_body(b, op, old, new)), b.cmpi("slt", number, place)
            )
            goes_first, kept = b.binary(arith.OrIOp, wins, is_earlier), b.select(wins, new, old)
            follows = b.binary(
                arith.OrIOp, b.cmpi("eq", b.index(slot), b.constant(0)), _are_in_order(b, op, previous, kept)
            )
            return [
                *(b.select(wins, old, new), b.select(goes_first, place, number)),
                *(kept, b.binary(arith.AndIOp, is_sorted, follows)),
                *(
                    shaped.store(b, kept, best, at),
                    shaped.store(b, b.select(goes_first, number, place), places, at),
                ),
            ]

        def offer(row: Sequence[Index], index: Index, carried: Values) -> Values:
            last, is_sorted, *outputs = carried
            at = with_axis(row, axis, index)
            new = shaped.load(b, values, at)

            def insert() -> Values:
                number = (
                    shaped.load(b, given[0], at) if given else b.cast(arith.IndexCastOp, b.index(index), i32)
                )
                return b.loop(
                    0, count, 1, [new, number, new, b.constant(1, i1), *outputs], partial(exchange, row)
                )[2:]

            return b.branch(
                b.binary(arith.AndIOp, is_sorted, precedes(b, op, [last], [new])), lambda: carried, insert
            )

        def select(row: list[Index], outputs: Values) -> Values:
            start = [b.constant(1, element_of(values.type)), b.constant(0, i1), *outputs]
            return b.loop(0, sizes[axis], 1, start, partial(offer, row))[2:]

        return b.loops(without_axis(sizes, axis), [best, places], select)
