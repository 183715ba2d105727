"""iree_linalg_ext.sort: a sorting network on vectors, whose lanes hold different rows or parts of one row.

    copy the keys into the network's columns, with their positions, and pad them to a power of two
    sort them, with the positions deciding ties
    copy the keys out, and fetch the other operands from the sorted positions

A network has no order for a NaN, so a tile with one among its keys goes to `merge_sort.py`.
"""

from collections.abc import Sequence
from functools import partial, reduce
from math import inf, prod

from xdsl.dialects.builtin import bf16, f16, f32, f64, i32
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.access import contiguous_axis
from iree_lite.analysis.index import Index, loop_indices, minimum, to_map
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import MAX_SIZE, Slice, bits_of, element_of, is_integer, typical_size
from iree_lite.dialects.linalg_ext import SortOp
from iree_lite.dialects.upstream import arith
from iree_lite.extensions.base import ELEMENT_WORK
from iree_lite.extensions.merge_sort import merge_sorted
from iree_lite.extensions.network import Line, Network, stages_per_pass
from iree_lite.extensions.rows import (
    RowExtension,
    Values,
    are_swapped,
    comparison_lanes,
    precedes,
    scheduled_lanes,
    simple_order,
    with_axis,
    without_axis,
)
from iree_lite.rewrite import shaped
from iree_lite.rewrite.bits import to_bits
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.generics import Access
from iree_lite.target.machines import Target

_PADDING = -1
"""The position of the elements that pad a row. Without its sign, it comes after all others."""
_MAX_LENGTH = 2**31 - 1
"""Positions are 32 bits wide."""
_HAS_NAN, _HAS_NEGATIVE_ZERO = 1, 2
_FEWEST_IN_A_ROW = 128
"""A row that has all the lanes to itself is padded to about so many elements."""
_LANE_MERGING_COST = 1.5
"""How much longer an element takes in such a row, for the shuffles and the copies."""


def _last_of_all(op: SortOp) -> int | float | None:
    """A first key that no other comes after, if the order is simple."""
    predicate, element = simple_order(op), op.body.block.args[0].type
    if predicate is None or not (is_integer(element) or element in (f16, bf16, f32, f64)):
        return None
    half = 1 << (bits_of(element) - 1)
    return {"olt": inf, "ogt": -inf, "slt": half - 1, "sgt": -half, "ult": -1, "ugt": 0}[predicate]


def _oddities(b: Builder, keys: Sequence[SSAValue]) -> SSAValue:
    """`_HAS_NAN` and `_HAS_NEGATIVE_ZERO`, as they apply to some tensors of floats."""
    rank, none = len(b.facts.shape(keys[0])), b.constant(0, i32)

    def body(elements: Values) -> Values:
        *numbers, found = elements
        flags = []
        for x in numbers:
            bits = to_bits(b, x, bits_of(x.type))
            is_negative_zero = b.cmpi("eq", bits, b.constant(1 << (bits_of(x.type) - 1), bits.type))
            zero_flag = b.select(is_negative_zero, b.constant(_HAS_NEGATIVE_ZERO, i32), none)
            flags.append(b.select(b.cmpf("uno", x, x), b.constant(_HAS_NAN, i32), zero_flag))
        return [reduce(partial(b.binary, arith.OrIOp), [*flags, found])]

    inputs = [(key, AffineMap.identity(rank)) for key in keys]
    start = shaped.fill(b, none, shaped.empty(b, [], i32)), AffineMap(rank, 0, ())
    return shaped.load(b, shaped.generic(b, inputs, [start], body, ["reduction"] * rank).results[0], [])


def _restore_zeros(b: Builder, op: SortOp, source: SSAValue, row: list[Index], outputs: Values) -> Values:
    """Put the zeros of a sorted row back in their old order. Only their signs tell them apart."""
    axis, zero = op.dimension, b.constant(0, element_of(source.type))
    length = b.facts.shape(source)[axis]

    def count(index: Index, carried: Values) -> Values:
        is_earlier = precedes(b, op, [shaped.load(b, source, with_axis(row, axis, index))], [zero])
        return [b.binary(arith.AddiOp, carried[0], b.cast(arith.IndexCastUIOp, is_earlier, INDEX))]

    def place(index: Index, carried: Values) -> Values:
        x, at = shaped.load(b, source, with_axis(row, axis, index)), b.facts.of(carried[0])
        return b.branch(
            b.cmpf("oeq", x, zero),
            lambda: [b.index(at + 1), shaped.store(b, x, carried[1], with_axis(row, axis, at))],
            lambda: carried,
        )

    [first] = b.loop(0, length, 1, [b.constant(0)], count)
    return b.loop(0, length, 1, [first, *outputs], place)[1:]


class _NetworkSort:
    """Sorts a row at a time, or a vector of rows that are neighbours along the axis `across`."""

    def __init__(self, b: Builder, op: SortOp, sources: Values, lanes: int, across: int | None) -> None:
        self.b, self.op, self.sources, self.lanes, self.across = b, op, sources, lanes, across
        self.sizes = b.facts.shape(sources[0])
        self.last_of_all = _last_of_all(op)
        arguments = op.body.block.args
        self.keys = sorted({argument.index // 2 for argument in arguments if argument.first_use}) or [0]
        """The operands that the body looks at."""
        self.has_positions = len(sources) > 1 or self.last_of_all is None
        """Without them, ties may change places: they are equal numbers."""
        self.network = Network(b, lanes, stages_per_pass(len(self.keys) + self.has_positions), self._swaps)

    def _swaps(self, early: Line, late: Line) -> SSAValue:
        b, op = self.b, self.op
        if not self.has_positions:
            return precedes(b, op, late, early)

        def arguments(line: Line) -> Values:
            keys = dict(zip(self.keys, line))
            unused = (b.constant(0, argument.type) for argument in op.body.block.args[::2])
            return [keys.get(n) or b.splat(zero, self.lanes) for n, zero in enumerate(unused)]

        by_position = b.cmpi("ult", late[-1], early[-1])
        swaps = are_swapped(b, op, arguments(early), arguments(late), by_position)
        if self.last_of_all is not None:
            return swaps
        has_padding = b.cmpi("slt", b.binary(arith.OrIOp, early[-1], late[-1]), b.constant(0, late[-1].type))
        return b.select(has_padding, by_position, swaps)

    def build(self, outputs: Values) -> Values:
        axis = self.op.dimension
        steps = [self.lanes if n == self.across else 1 for n in range(len(self.sizes))]
        counts = [size.ceildiv(step) for size, step in zip(self.sizes, steps)]

        def sort_box(point: list[Index], outputs: Values) -> Values:
            offsets = [at * step for at, step in zip(with_axis(point, axis, 0), steps)]
            sizes = [minimum(step, size - at) for step, size, at in zip(steps, self.sizes, offsets)]
            sizes = [size if n == self.across else Index(1) for n, size in enumerate(sizes)]
            box = Slice.dense(offsets, with_axis(without_axis(sizes, axis), axis, self.sizes[axis]))
            parts = self._sorted([shaped.extract_slice(self.b, source, box) for source in self.sources])
            return [shaped.insert_slice(self.b, *pair, box) for pair in zip(parts, outputs)]

        return self.b.loops(without_axis(counts, axis), outputs, sort_box)

    def _sorted(self, parts: Values) -> Values:
        b, length = self.b, self.sizes[self.op.dimension]
        depth = self.network.depth_for(length.ceildiv(self.lanes) if self.across is None else length)
        lines = self.network.lines(depth)
        columns = [self._column(parts[number], lines) for number in self.keys]
        columns += [self._positions(lines)] if self.has_positions else []
        columns = self.network.sorted(columns, depth, merges_lanes=self.across is None)

        sizes = b.facts.shape(parts[0])
        ordered = [self._in_order(column, sizes) for column in columns]
        keys = dict(zip(self.keys, ordered))

        def result(number: int, part: SSAValue) -> SSAValue:
            output = shaped.empty_like(b, part), AffineMap.identity(len(sizes))
            if number in keys:
                return shaped.generic(b, [keys[number]], [output], lambda xs: xs[:1]).results[0]
            return shaped.generic(b, ordered[-1:], [output], partial(self._fetch, part)).results[0]

        return [result(number, part) for number, part in enumerate(parts)]

    def _position(self, line: Index, lane: Index) -> Index:
        """Which element of its row a lane of a line starts with."""
        return line * self.lanes + lane if self.across is None else line

    def _column(self, part: SSAValue, lines: Index) -> SSAValue:
        b, axis, element = self.b, self.op.dimension, element_of(part.type)
        shape, rank = [lines, Index(self.lanes)], len(self.sizes)
        line, lane = loop_indices([Index(MAX_SIZE), Index(self.lanes)])
        sizes, position = [Index(1)] * rank, [Index()] * rank
        sizes[axis], position[axis] = self._position(lines, Index()), self._position(line, lane)
        if self.across is not None:
            sizes[self.across], position[self.across] = Index(self.lanes), lane
        padded = shaped.pad(
            b, part, [Index()] * rank, sizes, lambda _: b.constant(self.last_of_all or 0, element)
        )
        output = shaped.empty(b, shape, element), AffineMap.identity(2)
        return shaped.generic(b, [(padded, to_map(position, 2))], [output], lambda xs: xs[:1]).results[0]

    def _positions(self, lines: Index) -> SSAValue:
        b = self.b

        def body(_: Values) -> Values:
            position = b.index(self._position(*(b.facts.of(shaped.loop_index(b, dim)) for dim in (0, 1))))
            is_real = b.cmpi("slt", position, b.index(self.sizes[self.op.dimension]))
            return [b.select(is_real, b.cast(arith.IndexCastOp, position, i32), b.constant(_PADDING, i32))]

        output = shaped.empty(b, [lines, Index(self.lanes)], i32), AffineMap.identity(2)
        return shaped.generic(b, [], [output], body).results[0]

    def _in_order(self, column: SSAValue, sizes: Sequence[Index]) -> Access:
        """A sorted column without its padding, as an operand for loops of these sizes."""
        b, axes = self.b, [self.op.dimension]
        if self.across is None:
            column = shaped.collapse_shape(b, shaped.transpose(b, column, [1, 0]), [[0, 1]])
        else:
            axes.append(self.across)
        real = shaped.extract_slice(b, column, Slice.whole([sizes[axis] for axis in axes]))
        loops = loop_indices([Index(MAX_SIZE)] * len(sizes))
        return real, to_map([loops[axis] for axis in axes], len(sizes))

    def _fetch(self, part: SSAValue, elements: Values) -> Values:
        """A body that is no order could leave padding among the positions, so they are clamped."""
        b, axis = self.b, self.op.dimension
        last = b.cast(arith.IndexCastOp, b.index(self.sizes[axis] - 1), i32)
        position = b.cast(arith.IndexCastOp, b.binary(arith.MinUIOp, elements[0], last), INDEX)
        row = [b.facts.of(shaped.loop_index(b, dim)) for dim in range(len(self.sizes)) if dim != axis]
        return [shaped.load(b, part, with_axis(row, axis, b.facts.of(position)))]


class Sort(RowExtension[SortOp]):
    def decomposition_hint(self, target: Target) -> Schedule:
        """Rows go side by side in the lanes if they fill enough of them, and stay in the cache together."""
        axis, lanes = self.op.dimension, comparison_lanes(self.op, target)
        length = self.sizes[axis].high
        rows = {dim: min(typical_size(self.sizes[dim]), lanes) for dim in reversed(self.parallel)}
        across = max(rows, key=rows.__getitem__, default=None)
        is_contiguous = contiguous_axis(self.op.operands[0]) == axis
        fits = length * target.vector_bytes <= (target.l1_bytes if is_contiguous else target.l2_bytes) // 2
        one_by_one = rows.get(across or 0, 0) * max(length, _FEWEST_IN_A_ROW) * _LANE_MERGING_COST
        is_across = across is not None and fits and length * lanes <= one_by_one
        return Schedule(lane=across if is_across else axis, block=lanes)

    def tile_hint(self, target: Target) -> Schedule:
        """What the network takes at a time."""
        hint = self.decomposition_hint(target)
        steps = [hint.block or 1 if dim == hint.lane else 1 for dim in range(len(self.sizes))]
        steps[self.op.dimension] = 0
        return Schedule(tiles=(tuple(steps),), static_tiles=True)

    def work(self, sizes: Sequence[int], lanes: int) -> int:
        """Each element takes part in every stage of the network."""
        levels = sizes[self.op.dimension].bit_length()
        return prod(sizes) * (ELEMENT_WORK + levels * (levels + 1))

    def decompose(self, b: Builder, operands: Sequence[SSAValue], schedule: Schedule) -> list[SSAValue]:
        op, sources = self.op, list(operands[: len(self.op.inputs)])
        sizes, lanes = b.facts.shape(sources[0]), scheduled_lanes(op, schedule)
        outputs = [shaped.empty_like(b, source) for source in sources]
        by_merging = partial(merge_sorted, b, op, sources, outputs)
        if lanes == 1 or 0 in sizes:
            return by_merging()

        sort = _NetworkSort(b, op, sources, lanes, schedule.lane if schedule.lane in self.parallel else None)
        is_short = b.all_nonnegative([_MAX_LENGTH - sizes[op.dimension]])
        floats = [sources[n] for n in sort.keys if not is_integer(element_of(sources[n].type))]
        if not floats:
            return b.branch(is_short, partial(sort.build, outputs), by_merging)

        found = _oddities(b, floats)

        def lacks(flag: int) -> SSAValue:
            return b.cmpi("eq", b.binary(arith.AndIOp, found, b.constant(flag, i32)), b.constant(0, i32))

        def by_network() -> Values:
            results = sort.build(outputs)
            if sort.has_positions:
                return results
            rows, restore = without_axis(sizes, op.dimension), partial(_restore_zeros, b, op, sources[0])
            return b.branch(
                lacks(_HAS_NEGATIVE_ZERO), lambda: results, lambda: b.loops(rows, results, restore)
            )

        return b.branch(b.both(is_short, lacks(_HAS_NAN)), by_network, by_merging)
