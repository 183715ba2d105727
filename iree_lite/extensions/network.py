"""A bitonic sorting network on vectors, for sort and topk.

The elements are in *columns*: tensors of 2^depth lines, each one vector long. All columns move together.

    for each level, which merges sorted runs in pairs:
        compare each element of a run with its mirror image in the next run
        for stride = half a run, a quarter, ... 1:   compare elements that are `stride` apart

Each lane is sorted by itself, down the lines. Further levels can then merge the lanes, so that element n
ends in lane n / lines, at line n % lines. A pass does several stages on a few lines, in registers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from iree_lite.analysis.index import Index, clamp, maximum
from iree_lite.analysis.values import MAX_SIZE, element_of
from iree_lite.dialects.upstream import arith, math
from iree_lite.extensions.rows import Values
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import INDEX, Builder

Line = Values
"""One vector of each column."""


def halvings(b: Builder, length: Index) -> Index:
    """How often runs must double, from one element, to reach a length."""
    if not length.terms:
        return Index(max(length.offset - 1, 0).bit_length())
    zeros = b.unary(math.CountLeadingZerosOp, b.cast(arith.IndexCastOp, b.index(maximum(length - 1, 0)), i64))
    return b.facts.of(b.cast(arith.IndexCastOp, b.binary(arith.SubiOp, b.constant(64, i64), zeros), INDEX))


def two_to_the(b: Builder, exponent: Index) -> Index:
    if not exponent.terms:
        return Index(1 << exponent.offset)
    return b.facts.of(b.binary(arith.ShLIOp, b.constant(1), b.index(exponent)))


def stages_per_pass(columns: int) -> int:
    """As many as leave the lines of a pass in half of 16 registers."""
    return 3 if columns == 1 else 2


@dataclass(frozen=True)
class Network:
    b: Builder
    lanes: int
    stages: int
    """How many stages a pass does. The columns have at least 2^stages lines."""
    swaps: Callable[[Line, Line], SSAValue]
    """The lanes in which an earlier line and a later one are out of order."""

    def depth_for(self, lines: Index) -> Index:
        """The depth of the smallest columns that have so many lines."""
        return halvings(self.b, maximum(lines, 1 << self.stages))

    def lines(self, depth: Index) -> Index:
        return clamp(two_to_the(self.b, depth), 1 << self.stages, MAX_SIZE)

    def read(self, columns: Values, line: Index) -> Line:
        b = self.b
        return [
            shaped.read_row(b, each, [line, Index()], self.lanes, None, b.constant(0, element_of(each.type)))
            for each in columns
        ]

    def write(self, vectors: Line, columns: Values, line: Index) -> Values:
        return [shaped.write_row(self.b, *pair, [line, Index()], None) for pair in zip(vectors, columns)]

    def sorted(self, columns: Values, depth: Index, merges_lanes: bool) -> Values:
        """Sort the first 2^depth lines: each lane by itself, or all as one sequence."""
        b, lines = self.b, self.lines(depth)
        groups = lines // (1 << self.stages)
        lane_levels = range(1, self.lanes.bit_length() if merges_lanes else 1)

        def merge(level: Index, columns: Values) -> Values:
            """A loop that is not for this level makes no trips."""
            flips = self._trips_if(b.all_nonnegative([depth - level]), groups)
            stride = two_to_the(b, level - self.stages)
            columns = b.loop(0, flips, 1, columns, partial(self._pass, self._merged, stride, True))
            for lane_level in lane_levels:
                is_due = b.cmpi("eq", b.index(level - depth), b.constant(lane_level))
                step = partial(self._merge_lanes, lane_level, lines)
                columns = b.loop(0, self._trips_if(is_due, lines // 2), 1, columns, step)

            is_within_lanes = b.all_nonnegative([depth - level])
            left = level - self.stages
            if is_within_lanes is not None:
                left = b.facts.of(b.select(is_within_lanes, b.index(left), b.index(depth)))
            return b.loop(0, left, self.stages, columns, partial(clean, left))

        def clean(left: Index, done: Index, columns: Values) -> Values:
            """The last pass may repeat stages, which changes nothing."""
            stride = two_to_the(b, maximum(left - done - self.stages, 0))
            return b.loop(0, groups, 1, columns, partial(self._pass, self._cleaned, stride, False))

        columns = b.loop(0, groups, 1, columns, partial(self._pass, self._sorted, Index(1), False))
        return b.loop(self.stages + 1, depth + len(lane_levels) + 1, 1, columns, merge)

    def _trips_if(self, condition: SSAValue | None, trips: Index) -> Index:
        b = self.b
        return trips if condition is None else b.facts.of(b.select(condition, b.index(trips), b.constant(0)))

    def _pass(
        self,
        order: Callable[[list[Line]], list[Line]],
        stride: Index,
        is_mirrored: bool,
        group: Index,
        columns: Values,
    ) -> Values:
        """Put one group of lines, which are `stride` apart, in order. Its upper half may be mirrored."""
        b, count = self.b, 1 << self.stages
        within = Index()
        if stride != 1:
            within = b.facts.of(b.binary(arith.AndIOp, b.index(group), b.index(stride - 1)))
        block = (group - within) * count
        upper = stride - 1 - within if is_mirrored else within
        places = [block + stride * n + (within if n < count // 2 else upper) for n in range(count)]
        for line, vectors in zip(places, order([self.read(columns, line) for line in places])):
            columns = self.write(vectors, columns, line)
        return columns

    # Lines in registers

    def _exchanged(self, early: Line, late: Line) -> tuple[Line, Line]:
        swaps, select = self.swaps(early, late), self.b.select
        pairs = list(zip(early, late))
        return [select(swaps, y, x) for x, y in pairs], [select(swaps, x, y) for x, y in pairs]

    def _cleaned(self, lines: list[Line]) -> list[Line]:
        """Sort a bitonic sequence: one that rises and then falls, perhaps rotated."""
        if not (half := len(lines) // 2):
            return lines
        lower, upper = zip(*map(self._exchanged, lines[:half], lines[half:]))
        return [*self._cleaned(list(lower)), *self._cleaned(list(upper))]

    def _merged(self, lines: list[Line]) -> list[Line]:
        """Merge two sorted halves."""
        half = len(lines) // 2
        return self._cleaned([*lines[:half], *reversed(lines[half:])])

    def _sorted(self, lines: list[Line]) -> list[Line]:
        if not (half := len(lines) // 2):
            return lines
        return self._merged([*self._sorted(lines[:half]), *self._sorted(lines[half:])])

    def _merge_lanes(self, level: int, lines: Index, line: Index, columns: Values) -> Values:
        """The stages that compare different lanes, in blocks of 2^level lanes, on a line and its mirror.

        The elements of the two lines are numbered in a row. A stage shuffles the earlier element of each of
        its pairs into one vector, and the later into another.
        """
        lanes, places = self.lanes, [line, lines - 1 - line]
        first, second = (self.read(columns, place) for place in places)
        held = every = list(range(2 * lanes))

        def gathered(wanted: Sequence[int]) -> Line:
            picks = [held.index(number) for number in wanted]
            return [self.b.shuffle(x, y, picks) for x, y in zip(first, second)]

        for bit in reversed(range(level)):
            distance = lanes + (2 << bit) - 1 if bit == level - 1 else 1 << bit
            early = [number for number in every if not number >> bit & 1]
            late = [number ^ distance for number in early]
            first, second = self._exchanged(gathered(early), gathered(late))
            held = early + late
        for place, wanted in zip(places, (every[:lanes], every[lanes:])):
            columns = self.write(gathered(wanted), columns, place)
        return columns
