"""Decompose the ops that work along rows.

scan   =>  for each position: a generic on all rows at once, which vectorizes across them
sort   =>  for each row: a merge sort without branches, between the two halves of a scratch tensor
topk   =>  for each row and value: an insertion, unless the value comes after all that are held
    arg_compare  =>  one generic, with the row as its reduction
"""

from collections.abc import Sequence
from functools import partial

from xdsl.dialects.builtin import i1, i32, i64
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.access import contiguous_axis
from iree_lite.analysis.index import Index, loop_indices, maximum, minimum, to_map
from iree_lite.analysis.values import MAX_SIZE, Slice, element_of, is_integer
from iree_lite.dialects.linalg_ext import ArgCompareOp, RowOp, ScanOp, SortOp, TopkOp
from iree_lite.dialects.upstream import arith, math
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import inline

Values = list[SSAValue]


def _call(b: Builder, op: RowOp, *arguments: SSAValue) -> SSAValue:
    return inline(b, op.body.block, dict(zip(op.body.block.args, arguments)))[0]


def _with(others: Sequence[Index], axis: int, index: Index | int) -> list[Index]:
    return [*others[:axis], Index.of(index), *others[axis:]]


def _without(sizes: Sequence[Index], axis: int) -> list[Index]:
    return [*sizes[:axis], *sizes[axis + 1 :]]


def decompose_scan(b: Builder, op: ScanOp, operands: Sequence[SSAValue]) -> Values:
    source, _, accumulator = operands
    axis, sizes, is_inclusive = op.dimension, b.facts.shape(source), bool(op.inclusive.value.data)
    length, rows, order = sizes[axis], _without(sizes, axis), list(range(len(sizes)))
    if contiguous_axis(source) == axis and any(size != 1 for size in rows):
        order.insert(0, order.pop(axis))
        source, axis = shaped.transpose(b, source, order), 0
    each = AffineMap.identity(len(rows))
    column = to_map(_with(loop_indices([Index(MAX_SIZE)] * len(rows)), axis, 0), len(rows))

    def box(index: Index | int) -> Slice:
        return Slice.dense(_with([Index()] * len(rows), axis, index), _with(rows, axis, 1))

    def step(is_first: bool, index: Index, carried: Values) -> Values:
        def body(elements: Values) -> Values:
            term, total, _ = elements
            return [(term if is_inclusive else total) if is_first else _call(b, op, total, term)] * 2

        terms = shaped.extract_slice(b, source, box(index if is_inclusive or is_first else index - 1))
        total, part = shaped.generic(
            b, [(terms, column)], [(carried[0], each), (shaped.empty_like(b, terms), column)], body
        ).results
        return [total, shaped.insert_slice(b, part, carried[1], box(index))]

    carried = [
        shaped.empty_like(b, accumulator) if is_inclusive else accumulator,
        shaped.empty_like(b, source),
    ]
    carried = b.loop(0, minimum(length, 1), 1, carried, partial(step, True))
    last, totals = b.loop(1, length, 1, carried, partial(step, False))
    if is_inclusive and length.low < 2:
        is_long = b.cmpi("sgt", b.index(length), b.constant(1))
        pairs = [(last, each)], [(accumulator, each)]
        [last] = shaped.generic(b, *pairs, lambda elements: [b.select(is_long, *elements)]).results
    return [shaped.transpose(b, totals, [order.index(n) for n in range(len(order))]), last]


def _negated(b: Builder, condition: SSAValue) -> SSAValue:
    return b.binary(arith.XOrIOp, condition, b.constant(1, i1))


def _precedes(b: Builder, op: RowOp, first: Sequence[SSAValue], second: Sequence[SSAValue]) -> SSAValue:
    """Strictly, also for a body that is true of equal elements."""
    forward, backward = (
        _call(b, op, *(x for pair in zip(*sides) for x in pair))
        for sides in ((first, second), (second, first))
    )
    return b.binary(arith.AndIOp, forward, _negated(b, backward))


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
                arith.AndIOp, b.cmpi("slt", right, b.index(end)), _precedes(b, op, late, early)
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


def decompose_sort(b: Builder, op: SortOp, operands: Sequence[SSAValue]) -> Values:
    sources, axis = operands[: len(op.inputs)], op.dimension
    sizes = b.facts.shape(sources[0])
    length, levels = sizes[axis], _halvings(b, sizes[axis])

    def sort(row: list[Index], outputs: Values) -> Values:
        def fetch(index: Index, scratch: Values) -> Values:
            elements = [shaped.load(b, source, _with(row, axis, index)) for source in sources]
            return [shaped.store(b, x, each, [Index(), index]) for x, each in zip(elements, scratch)]

        def deliver(index: Index, outputs: Values) -> Values:
            elements = [shaped.load(b, each, [levels % 2, index]) for each in scratch]
            return [shaped.store(b, x, each, _with(row, axis, index)) for x, each in zip(elements, outputs)]

        scratch = [shaped.empty(b, [Index(2), length], element_of(source.type)) for source in sources]
        scratch = b.loop(
            0, levels, 1, b.loop(0, length, 1, scratch, fetch), partial(_merge_runs, b, op, length)
        )
        return b.loop(0, length, 1, outputs, deliver)

    return b.loops(_without(sizes, axis), [shaped.empty_like(b, source) for source in sources], sort)


def _are_in_order(b: Builder, op: TopkOp, first: SSAValue, second: SSAValue) -> SSAValue:
    """False where the body cannot place one of them, as with a NaN."""
    same = b.cmpi("eq", first, second) if is_integer(first.type) else b.cmpf("oeq", first, second)
    tie = b.binary(arith.AndIOp, same, _negated(b, _precedes(b, op, [second], [first])))
    return b.binary(arith.OrIOp, _precedes(b, op, [first], [second]), tie)


def decompose_topk(b: Builder, op: TopkOp, operands: Sequence[SSAValue]) -> Values:
    values, *given, best, places = operands
    axis, sizes = op.dimension, b.facts.shape(values)
    count = b.facts.shape(best)[axis]

    def exchange(row: Sequence[Index], slot: Index, carried: Values) -> Values:
        """One place meets the value under way. Also finds out if the places so far are in order."""
        new, number, previous, is_sorted, best, places = carried
        at = _with(row, axis, slot)
        old, place = shaped.load(b, best, at), shaped.load(b, places, at)
        wins = _call(b, op, new, old)
        is_earlier = b.binary(
            arith.AndIOp, b.cmpi("eq", wins, _call(b, op, old, new)), b.cmpi("slt", number, place)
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
        at = _with(row, axis, index)
        new = shaped.load(b, values, at)

        def insert() -> Values:
            number = shaped.load(b, given[0], at) if given else b.cast(arith.IndexCastOp, b.index(index), i32)
            return b.loop(
                0, count, 1, [new, number, new, b.constant(1, i1), *outputs], partial(exchange, row)
            )[2:]

        return b.branch(
            b.binary(arith.AndIOp, is_sorted, _precedes(b, op, [last], [new])), lambda: carried, insert
        )

    def select(row: list[Index], outputs: Values) -> Values:
        start = [b.constant(1, element_of(values.type)), b.constant(0, i1), *outputs]
        return b.loop(0, sizes[axis], 1, start, partial(offer, row))[2:]

    return b.loops(_without(sizes, axis), [best, places], select)


def decompose_arg_compare(b: Builder, op: ArgCompareOp, operands: Sequence[SSAValue]) -> Values:
    split, rank = len(op.inputs), len(b.facts.shape(operands[0]))
    each, is_row = AffineMap.identity(rank), [axis == op.dimension for axis in range(rank)]

    def body(elements: Values) -> Values:
        value, *given, best, place = elements
        if not given:
            index = shaped.loop_index(b, op.dimension)
            index = index if op.index_base is None else b.binary(arith.AddiOp, op.index_base, index)
            given = [index if place.type == INDEX else b.cast(arith.IndexCastOp, index, place.type)]
        wins = _call(b, op, value, best)
        return [b.select(wins, value, best), b.select(wins, given[0], place)]

    inputs = [(operand, each) for operand in operands[:split]]
    outputs = [(operand, each.drop_results(is_row)) for operand in operands[split : split + 2]]
    generic = shaped.generic(
        b, inputs, outputs, body, ["reduction" if flag else "parallel" for flag in is_row]
    )
    generic.attributes.update(op.attributes)
    return list(generic.results)
