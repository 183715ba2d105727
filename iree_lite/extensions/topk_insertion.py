"""Topk as it is defined: each value of a row is inserted, unless it comes after all that are held."""

from collections.abc import Sequence

from xdsl.dialects.builtin import i1, i32
from xdsl.ir import SSAValue

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import element_of, is_integer
from iree_lite.dialects.linalg_ext import TopkOp
from iree_lite.dialects.upstream import arith
from iree_lite.extensions.rows import Values, call_body, negated, precedes, with_axis
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder


def _are_in_order(b: Builder, op: TopkOp, first: SSAValue, second: SSAValue) -> SSAValue:
    """False where the body cannot place one of them, as with a NaN."""
    same = b.cmpi("eq", first, second) if is_integer(first.type) else b.cmpf("oeq", first, second)
    tie = b.binary(arith.AndIOp, same, negated(b, precedes(b, op, [second], [first])))
    return b.binary(arith.OrIOp, precedes(b, op, [first], [second]), tie)


def contest(b: Builder, op: TopkOp, new: Values, old: Values) -> tuple[SSAValue, SSAValue]:
    """Of two values with their indices: whether the new value takes the place, and whether its index does."""
    wins = call_body(b, op, new[0], old[0])
    is_tie = b.cmpi("eq", wins, call_body(b, op, old[0], new[0]))
    is_earlier = b.binary(arith.AndIOp, is_tie, b.cmpi("slt", new[1], old[1]))
    return wins, b.binary(arith.OrIOp, wins, is_earlier)


def insert_row(b: Builder, op: TopkOp, inputs: Values, row: Sequence[Index], outputs: Values) -> Values:
    values, *given = inputs
    axis = op.dimension
    length, count = b.facts.shape(values)[axis], b.facts.shape(outputs[0])[axis]

    def exchange(slot: Index, carried: Values) -> Values:
        """One place meets the value under way. Also finds out if the places so far are in order."""
        new, number, previous, is_sorted, best, places = carried
        at = with_axis(row, axis, slot)
        old, place = shaped.load(b, best, at), shaped.load(b, places, at)
        wins, goes_first = contest(b, op, [new, number], [old, place])
        kept = b.select(wins, new, old)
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

    def offer(index: Index, carried: Values) -> Values:
        last, is_sorted, *outputs = carried
        at = with_axis(row, axis, index)
        new = shaped.load(b, values, at)

        def insert() -> Values:
            number = shaped.load(b, given[0], at) if given else b.cast(arith.IndexCastOp, b.index(index), i32)
            return b.loop(0, count, 1, [new, number, new, b.constant(1, i1), *outputs], exchange)[2:]

        return b.branch(
            b.binary(arith.AndIOp, is_sorted, precedes(b, op, [last], [new])), lambda: carried, insert
        )

    start = [b.constant(1, element_of(values.type)), b.constant(0, i1), *outputs]
    return b.loop(0, length, 1, start, offer)[2:]
