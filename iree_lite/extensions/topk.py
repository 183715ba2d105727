"""iree_linalg_ext.topk: for each row, sort the few values that pass a threshold.

    deal the row into at least k groups, and sort the groups' best values: the k-th of them is the threshold
    collect the values that do not come after it, from the row and from those that the outputs hold
    sort these candidates by value and index, and take the first k

That gives what inserting the values one by one would, if the outputs start in order and the body orders all
the candidates. Both are checked, and a row that fails, as one with a NaN does, goes to `topk_insertion.py`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod

from xdsl.dialects.builtin import IntegerType, i1
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineMap

from iree_lite.analysis.index import Index, maximum, minimum
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import Slice, bits_of, element_of, is_integer, static_shape
from iree_lite.dialects.linalg_ext import TopkOp
from iree_lite.dialects.upstream import arith, math, vector
from iree_lite.extensions.base import ELEMENT_WORK
from iree_lite.extensions.network import Line, Network, stages_per_pass, two_to_the
from iree_lite.extensions.rows import (
    RowExtension,
    Values,
    are_swapped,
    call_body,
    comparison_lanes,
    negated,
    precedes,
    scheduled_lanes,
    with_axis,
    without_axis,
)
from iree_lite.extensions.topk_insertion import contest, insert_row
from iree_lite.rewrite import shaped
from iree_lite.rewrite.bits import bitcast
from iree_lite.rewrite.builder import INDEX, Builder, vector_type
from iree_lite.target.machines import Target

_GROUPS_PER_TWO_RESULTS = 3
"""With at least so many groups, random values leave at most 1.65 candidates for each result."""
_FILTER_LANES = 64
"""The values that are tested at a time. The loop over those that pass is mispredicted once for them all."""
_SHORT_ROW = 16
"""Inserting so few values is faster than the smallest network."""


class _RowSelection:
    """Builds the code for one row."""

    def __init__(
        self, b: Builder, op: TopkOp, lanes: int, inputs: Values, row: list[Index], held: Values
    ) -> None:
        self.b, self.op, self.lanes, self.inputs, self.row, self.held = b, op, lanes, inputs, row, held
        self.length, self.count = (b.facts.shape(each)[op.dimension] for each in (inputs[0], held[0]))
        self.elements = [element_of(each.type) for each in held]
        self.network = Network(b, lanes, stages_per_pass(len(held)), self._swaps)

    def _swaps(self, early: Line, late: Line) -> SSAValue:
        return are_swapped(self.b, self.op, early[:1], late[:1], self.b.cmpi("slt", late[1], early[1]))

    def _at(self, index: Index | int) -> list[Index]:
        return with_axis(self.row, self.op.dimension, index)

    def _read(self, source: SSAValue, start: Index, lanes: int, mask: SSAValue | None = None) -> SSAValue:
        padding = self.b.constant(0, element_of(source.type))
        return shaped.read_row(self.b, source, self._at(start), lanes, mask, padding, self.op.dimension)

    def _better(self, x: SSAValue, y: SSAValue) -> SSAValue:
        return self.b.select(precedes(self.b, self.op, [x], [y]), x, y)

    def _first_lanes(self, count: Index, lanes: int) -> SSAValue:
        return self.b.pure(vector.CreateMaskOp, [self.b.index(count)], vector_type(i1, lanes))

    def _sorted_place(self, number: Index, depth: Index) -> list[Index]:
        """The line and the lane in which the network leaves an element."""
        b, lines = self.b, two_to_the(self.b, depth)
        if not lines.terms:
            return [number % lines.offset, number // lines.offset]
        line = b.binary(arith.AndIOp, b.index(number), b.index(lines - 1))
        return [b.facts.of(line), b.facts.of(b.binary(arith.ShRUIOp, b.index(number), b.index(depth)))]

    def _threshold(self) -> SSAValue:
        """A value that at least k values of the row and the outputs do not come after."""
        b, lanes, values = self.b, self.lanes, self.inputs[0]
        last_held = shaped.load(b, self.held[0], self._at(self.count - 1))
        wanted = maximum((self.count * _GROUPS_PER_TWO_RESULTS).ceildiv(2 * lanes), 2)
        stages = min(stages_per_pass(1), (wanted.low - 1).bit_length())
        network = Network(b, lanes, stages, lambda early, late: precedes(b, self.op, late, early))
        depth = network.depth_for(wanted)
        lines = network.lines(depth)

        def start(line: Index, groups: Values) -> Values:
            return network.write([self._read(values, line * lanes, lanes)], groups, line)

        def improve(number: Index, groups: Values) -> Values:
            line = self._sorted_place(number, depth)[0]
            best = self._better(self._read(values, number * lanes, lanes), *network.read(groups, line))
            return network.write([best], groups, line)

        def from_groups() -> Values:
            groups = b.loop(0, lines, 1, [shaped.empty(b, [lines, Index(lanes)], self.elements[0])], start)
            groups = b.loop(lines, self.length // lanes, 1, groups, improve)
            [groups] = network.sorted(groups, depth, merges_lanes=True)
            kth = shaped.load(b, groups, self._sorted_place(self.count - 1, depth))
            return [self._better(last_held, kth)]

        spare = self.length - lines * lanes
        if spare.high < 0:
            return last_held
        return b.branch(b.all_nonnegative([spare]), from_groups, lambda: [last_held])[0]

    def _passes(self, threshold: SSAValue, values: SSAValue, lanes: int) -> SSAValue:
        return negated(self.b, precedes(self.b, self.op, [self.b.splat(threshold, lanes)], [values]))

    def _append(self, entry: Values, number: Index, columns: Values) -> Values:
        place = [number // self.lanes, number % self.lanes]
        return [shaped.store(self.b, x, column, place) for x, column in zip(entry, columns)]

    def _collect(self, sources: Values, threshold: SSAValue, carried: Values) -> Values:
        """Append the values that pass, with their indices. `carried` has their number, and the columns."""
        b, word = self.b, IntegerType(_FILTER_LANES)
        length = b.facts.shape(sources[0])[self.op.dimension]

        def take(start: Index, number: Index, carried: Values) -> Values:
            bits, *columns = carried
            lane = b.cast(arith.IndexCastOp, b.unary(math.CountTrailingZerosOp, bits), INDEX)
            index = start + b.facts.of(lane)
            entry = [shaped.load(b, source, self._at(index)) for source in sources]
            if len(entry) == 1:
                entry.append(b.cast(arith.IndexCastOp, b.index(index), self.elements[1]))
            others = b.binary(arith.AndIOp, bits, b.binary(arith.SubiOp, bits, b.constant(1, word)))
            return [others, *self._append(entry, number, columns)]

        def test(is_tail: bool, start: Index, carried: Values) -> Values:
            live = self._first_lanes(length - start, _FILTER_LANES) if is_tail else None
            values = self._read(sources[0], start, _FILTER_LANES, live)
            passes = b.both(live, self._passes(threshold, values, _FILTER_LANES))
            assert passes is not None
            packed = b.pure(vector.BitcastOp, [passes], vector_type(word, 1))
            bits = b.insert(vector.ExtractOp(packed, [0], word)).results[0]
            old = b.facts.of(carried[0])
            new = old + b.facts.of(b.cast(arith.IndexCastOp, b.unary(math.CtPopOp, bits), INDEX))
            return [b.index(new), *b.loop(old, new, 1, [bits, *carried[1:]], partial(take, start))[1:]]

        whole = length - length % _FILTER_LANES
        carried = b.loop(0, whole, _FILTER_LANES, carried, partial(test, False))
        return b.loop(whole, length, _FILTER_LANES, carried, partial(test, True))

    def _is_in_order(self, early: Line, late: Line, is_padding: SSAValue | None = None) -> SSAValue:
        """Whether insertion would leave two entries in this order, whichever of them came first."""
        b, op = self.b, self.op
        element = self.elements[0]
        word = element if is_integer(element) else IntegerType(bits_of(element))
        is_same = b.cmpi("eq", bitcast(b, early[0], word), bitcast(b, late[0], word))
        is_strict = negated(b, call_body(b, op, early[0], early[0]))
        by_index = b.binary(arith.AndIOp, is_strict, b.cmpi("sle", early[1], late[1]))
        if is_padding is not None:
            by_index = b.binary(arith.OrIOp, by_index, is_padding)
        tie = b.binary(arith.AndIOp, is_same, by_index)
        return b.binary(arith.OrIOp, precedes(b, op, early[:1], late[:1]), tie)

    def _are_held_in_order(self, threshold: SSAValue) -> SSAValue:
        """For each lane, whether the outputs start in order, as far as they are candidates."""
        b, lanes = self.b, self.lanes

        def check(start: Index, carried: Values) -> Values:
            live = self._first_lanes(self.count - 1 - start, lanes)
            early, late = ([self._read(each, start + n, lanes, live) for each in self.held] for n in (0, 1))
            matters = b.binary(arith.AndIOp, live, self._passes(threshold, late[0], lanes))
            holds = b.binary(arith.OrIOp, negated(b, matters), self._is_in_order(early, late))
            return [b.binary(arith.AndIOp, carried[0], holds)]

        return b.loop(0, self.count - 1, lanes, [b.constant(1, vector_type(i1, lanes))], check)[0]

    def _are_sorted(self, columns: Values, depth: Index, found: Index, so_far: SSAValue) -> SSAValue:
        """Whether each candidate is in order with the next, and `so_far` holds in all lanes."""
        b, lanes, read = self.b, self.lanes, partial(self.network.read, columns)
        lines = self.network.lines(depth)

        def holds(line: Index, late: Line) -> SSAValue:
            _, real_lanes = self._sorted_place(maximum(found - line - 1, 0) + lines - 1, depth)
            return self._is_in_order(read(line), late, negated(b, self._first_lanes(real_lanes, lanes)))

        def check(line: Index, carried: Values) -> Values:
            return [b.binary(arith.AndIOp, carried[0], holds(line, read(line + 1)))]

        [so_far] = b.loop(0, lines - 1, 1, [so_far], check)
        # The last line goes on in the next lane of the first. The very last entry is compared with itself.
        picks = [*range(1, lanes), 2 * lanes - 1]
        wrapped = [b.shuffle(first, last, picks) for first, last in zip(read(Index()), read(lines - 1))]
        every = b.binary(arith.AndIOp, so_far, holds(lines - 1, wrapped))
        return b.pure(
            vector.ReductionOp, [every], i1, kind=vector.CombiningKindAttr(vector.CombiningKindFlag.AND)
        )

    def _first_of(self, column: SSAValue, depth: Index, output: SSAValue) -> SSAValue:
        """An output, with the first k entries of a sorted column in this row."""
        b, axis = self.b, self.op.dimension
        sizes = with_axis([Index(1)] * len(self.row), axis, self.count)

        def body(_: Values) -> Values:
            number = b.facts.of(shaped.loop_index(b, axis))
            return [shaped.load(b, column, self._sorted_place(number, depth))]

        part = shaped.empty(b, sizes, element_of(output.type)), AffineMap.identity(len(sizes))
        [first] = shaped.generic(b, [], [part], body).results
        return shaped.insert_slice(b, first, output, Slice.dense(self._at(0), sizes))

    def build(self) -> Values:
        b, lanes, network = self.b, self.lanes, self.network
        threshold = self._threshold()
        most_lines = network.lines(network.depth_for((self.length + self.count).ceildiv(lanes)))
        columns = [shaped.empty(b, [most_lines, Index(lanes)], element) for element in self.elements]
        carried = self._collect(self.inputs, threshold, [b.constant(0), *columns])
        number, *columns = self._collect(self.held, threshold, carried)

        found = b.facts.of(number)
        depth = network.depth_for(found.ceildiv(lanes))
        lines = network.lines(depth)
        last_index = b.constant(2 ** (bits_of(self.elements[1]) - 1) - 1, self.elements[1])
        padding = [b.splat(threshold, lanes), b.splat(last_index, lanes)]

        def pad(line: Index, columns: Values) -> Values:
            mask = negated(b, self._first_lanes(found - line * lanes, lanes))
            return [shaped.write_row(b, *pair, [line, Index()], mask) for pair in zip(padding, columns)]

        columns = network.sorted(b.loop(found // lanes, lines, 1, columns, pad), depth, merges_lanes=True)
        is_sorted = self._are_sorted(columns, depth, found, self._are_held_in_order(threshold))
        return b.branch(
            b.both(is_sorted, b.all_nonnegative([found - self.count])),
            lambda: [self._first_of(column, depth, each) for column, each in zip(columns, self.held)],
            lambda: insert_row(b, self.op, self.inputs, self.row, self.held),
        )


def _best_of_rows(b: Builder, op: TopkOp, inputs: Values, outputs: Values) -> Values:
    """With room for one value, an insertion is a reduction like an argmax."""
    rank = len(b.facts.shape(inputs[0]))
    each = AffineMap.identity(rank)
    row = AffineMap(
        rank, 0, tuple(AffineConstantExpr(0) if n == op.dimension else x for n, x in enumerate(each.results))
    )

    def body(elements: Values) -> Values:
        new, *given, old, place = elements
        number = (
            given[0] if given else b.cast(arith.IndexCastOp, shaped.loop_index(b, op.dimension), place.type)
        )
        wins, goes_first = contest(b, op, [new, number], [old, place])
        return [b.select(wins, new, old), b.select(goes_first, number, place)]

    kinds = ["reduction" if n == op.dimension else "parallel" for n in range(rank)]
    return list(
        shaped.generic(b, [(x, each) for x in inputs], [(x, row) for x in outputs], body, kinds).results
    )


class Topk(RowExtension[TopkOp]):
    def equally_long(self) -> Sequence[Sequence[SSAValue]]:
        return self.op.inputs, self.op.outputs

    def tile_hint(self, target: Target) -> Schedule:
        """The code takes one row at a time, so tiles of constant size would gain nothing."""
        return replace(super().tile_hint(target), static_tiles=False)

    def decomposition_hint(self, target: Target) -> Schedule:
        is_short = self.sizes[self.op.dimension].high <= _SHORT_ROW
        return Schedule(block=1 if is_short else comparison_lanes(self.op, target))

    def work(self, sizes: Sequence[int], lanes: int) -> int:
        return prod(sizes) * 2 * ELEMENT_WORK

    def decompose(self, b: Builder, operands: Sequence[SSAValue], schedule: Schedule) -> list[SSAValue]:
        op, inputs, outputs = self.op, list(operands[:-2]), list(operands[-2:])
        lanes, count = scheduled_lanes(op, schedule), b.facts.shape(outputs[0])[op.dimension]
        rows = without_axis(b.facts.shape(inputs[0]), op.dimension)
        if all(static_shape(output)[op.dimension] == 1 for output in outputs):
            return _best_of_rows(b, op, inputs, outputs)

        def select(row: list[Index], held: Values) -> Values:
            if lanes == 1:
                return insert_row(b, op, inputs, row, held)
            return _RowSelection(b, op, lanes, inputs, row, held).build()

        # With no room for a result there is nothing to do.
        return b.loop(0, minimum(count, 1), 1, outputs, lambda _, held: b.loops(rows, held, select))
