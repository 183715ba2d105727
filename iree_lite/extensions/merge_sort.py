"""A scalar, branchless merge sort of each row, between two halves of a scratch tensor. It takes any body."""

from collections.abc import Sequence
from functools import partial

from xdsl.ir import SSAValue

from iree_lite.analysis.index import Index, minimum
from iree_lite.analysis.values import element_of
from iree_lite.dialects.linalg_ext import SortOp
from iree_lite.dialects.upstream import arith
from iree_lite.extensions.network import halvings
from iree_lite.extensions.rows import Values, precedes, with_axis, without_axis
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import INDEX, Builder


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


def merge_sorted(b: Builder, op: SortOp, sources: Sequence[SSAValue], outputs: Values) -> Values:
    axis, sizes = op.dimension, b.facts.shape(sources[0])
    length, levels = sizes[axis], halvings(b, sizes[axis])

    def sort(row: list[Index], outputs: Values) -> Values:
        def fetch(index: Index, scratch: Values) -> Values:
            elements = [shaped.load(b, source, with_axis(row, axis, index)) for source in sources]
            return [shaped.store(b, x, each, [Index(), index]) for x, each in zip(elements, scratch)]

        def deliver(index: Index, outputs: Values) -> Values:
            elements = [shaped.load(b, each, [levels % 2, index]) for each in scratch]
            return [
                shaped.store(b, x, each, with_axis(row, axis, index)) for x, each in zip(elements, outputs)
            ]

        scratch = [shaped.empty(b, [Index(2), length], element_of(source.type)) for source in sources]
        scratch = b.loop(
            0, levels, 1, b.loop(0, length, 1, scratch, fetch), partial(_merge_runs, b, op, length)
        )
        return b.loop(0, length, 1, outputs, deliver)

    return b.loops(without_axis(sizes, axis), outputs, sort)
