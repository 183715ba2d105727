"""Finds, on vectors, the few trips of a selection's loop that decide its result.

    for each step of a few vectors:    each lane keeps its best key, and the step in which it met that
    merge the lanes, and read the winning step again to find the trip

The body then runs on those trips alone, as scalar code. So the result is exactly that of the whole loop,
whatever the body does about ties. If a key is a NaN, every trip runs.
"""

from collections.abc import Callable
from functools import partial, reduce

from xdsl.dialects.builtin import IntegerType, f32, i1
from xdsl.ir import SSAValue

from iree_lite.analysis.index import Index, clamp, maximum, minimum
from iree_lite.analysis.schedule import MAX_LANES
from iree_lite.analysis.selection import Effect, Selection
from iree_lite.analysis.values import bits_of, is_integer, static_shape
from iree_lite.dialects.upstream import arith, math, vector
from iree_lite.passes.codegen.lanes import ONE_LANE, first_lane
from iree_lite.passes.codegen.points import Points
from iree_lite.passes.codegen.reader import Reader
from iree_lite.passes.codegen.tile_loops import Operands, Point, Slot, Tile, Values
from iree_lite.passes.codegen.transposes import joined
from iree_lite.rewrite.builder import INDEX, Builder, vector_type
from iree_lite.support.integers import ceil_div, power_of_two

_MAX_TRIPS = 2**31 - 1
"""A lane keeps a trip's number in at least 32 bits."""
_Merge = Callable[[SSAValue, SSAValue], SSAValue]


class BestTrips:
    """`keys_at` gives the keys of one vector of trips. A step is `vectors` of those, a power of two."""

    def __init__(
        self, b: Builder, selection: Selection, lanes: int, vectors: int, keys_at: Callable[[Index], SSAValue]
    ) -> None:
        self.b, self.selection, self.lanes, self.keys_at = b, selection, lanes, keys_at
        self.step = lanes * vectors
        self.is_float = not is_integer(selection.key.type)
        self.position = IntegerType(32 if bits_of(selection.key.type) <= 32 else 64)
        self.compare = b.cmpf if self.is_float else b.cmpi

    def among(self, size: Index, best_so_far: SSAValue) -> tuple[Index, Index]:
        """The start and the stop of the trips that matter, in a loop of `size`."""
        b = self.b
        if size.high < self.step:
            return Index(), size
        fits = b.all_nonnegative([size - self.step, _MAX_TRIPS - size])
        ends = b.branch(fits, lambda: self._search(size, best_so_far), lambda: [b.index(0), b.index(size)])
        start, stop = map(b.facts.of, ends)
        return maximum(start, 0), minimum(stop, size)

    def _keys(self, start: Index) -> list[SSAValue]:
        """The keys of one step. Narrow floats compare faster in f32, and alike."""
        keys = [self.keys_at(start + at) for at in range(0, self.step, self.lanes)]
        if self.is_float and bits_of(self.selection.key.type) < 32:
            return [self.b.cast(arith.ExtFOp, key, f32) for key in keys]
        return keys

    def _better(self, x: SSAValue, y: SSAValue) -> SSAValue:
        return self.b.select(self.compare(self.selection.better, x, y), x, y)

    def _across_lanes(self, merge: _Merge, value: SSAValue) -> SSAValue:
        """A vector with the merger of all the lanes in each."""
        for bit in reversed(range(self.lanes.bit_length() - 1)):
            value = merge(value, self.b.shuffle(value, value, [n ^ (1 << bit) for n in range(self.lanes)]))
        return value

    def _bits(self, mask: SSAValue) -> SSAValue:
        word = IntegerType(static_shape(mask)[0])
        return first_lane(self.b, self.b.pure(vector.BitcastOp, [mask], vector_type(word, 1)))

    def _index(self, number: SSAValue) -> Index:
        return self.b.facts.of(self.b.cast(arith.IndexCastUIOp, number, INDEX))

    def _has_nan(self, keys: list[SSAValue]) -> SSAValue:
        """For each lane. One comparison tests two vectors."""
        if not self.is_float:
            return self.b.constant(0, vector_type(i1, self.lanes))
        tests = [self.b.cmpf("uno", *pair) for pair in zip(keys[::2], keys[1::2] or keys)]
        return reduce(partial(self.b.binary, arith.OrIOp), tests)

    def _scan(self, size: Index) -> list[SSAValue]:
        """For each lane: its best key, the first and the last step that has it, and whether it met a NaN.

        The last step moves back to end with the loop. Seeing a key twice changes nothing.
        """
        b, better = self.b, self.selection.better

        def best_of(keys: list[SSAValue]) -> SSAValue:
            half = len(keys) // 2
            return self._better(best_of(keys[:half]), best_of(keys[half:])) if half else keys[0]

        def step(at: Index, carried: list[SSAValue]) -> list[SSAValue]:
            best, first, last, has_nan = carried
            start = at if size.multiple % self.step == 0 else minimum(at, size - self.step)
            keys = self._keys(start)
            key, here = (
                best_of(keys),
                b.splat(b.cast(arith.IndexCastOp, b.index(start), self.position), self.lanes),
            )
            return [
                self._better(key, best),
                b.select(self.compare(better, key, best), here, first),
                b.select(self.compare(better, best, key), last, here),
                b.binary(arith.OrIOp, has_nan, self._has_nan(keys)),
            ]

        keys, zero = self._keys(Index()), b.constant(0, vector_type(self.position, self.lanes))
        return b.loop(self.step, size, self.step, [best_of(keys), zero, zero, self._has_nan(keys)], step)

    def _search(self, size: Index, best_so_far: SSAValue) -> list[SSAValue]:
        b, selection = self.b, self.selection
        bests, firsts, lasts, has_nan = self._scan(size)
        best = self._across_lanes(self._better, bests)
        equal = "oeq" if self.is_float else "eq"
        is_winner = self.compare(equal, bests, best)
        conditions = [b.cmpf("ord", best_so_far, best_so_far)] if self.is_float else []

        def winning_step(
            steps: SSAValue, merge: type[arith.MinSIOp | arith.MaxSIOp], never: int
        ) -> tuple[Index, SSAValue]:
            """Where it starts, and a bit for each of its trips that has the best key."""
            steps = b.select(is_winner, steps, b.constant(never, steps.type))
            start = first_lane(self.b, self._across_lanes(partial(b.binary, merge), steps))
            start = clamp(self._index(start), 0, size - self.step)
            bits = self._bits(joined(b, [self.compare(equal, key, best) for key in self._keys(start)]))
            # A key that is computed could be rounded in another way this time, if a multiply-add is fused.
            conditions.append(b.cmpi("ne", bits, b.constant(0, bits.type)))
            return start, bits

        def first_trip() -> Index:
            start, bits = winning_step(firsts, arith.MinSIOp, _MAX_TRIPS)
            return start + self._index(b.unary(math.CountTrailingZerosOp, bits))

        def last_trip() -> Index:
            start, bits = winning_step(lasts, arith.MaxSIOp, 0)
            return start + (self.step - 1) - self._index(b.unary(math.CountLeadingZerosOp, bits))

        first = last_trip() if selection.on_tie is Effect.REPLACE else first_trip()
        last = last_trip() if selection.on_tie is Effect.UNKNOWN else first
        ends = [b.index(first), b.index(last + 1)]
        if not self.is_float:
            return ends

        if selection.orders_zeros:
            has_nan = b.binary(arith.OrIOp, has_nan, b.cmpf("oeq", best, b.constant(0, best.type)))
        bits = self._bits(has_nan)
        conditions.append(b.cmpi("eq", bits, b.constant(0, bits.type)))
        is_plain = reduce(partial(b.binary, arith.AndIOp), conditions)
        return [b.select(is_plain, end, b.index(whole)) for end, whole in zip(ends, (0, size))]


def select(
    at: Points, reader: Reader, selection: Selection, point: Point, inits: Operands, destinations: Operands
) -> None:
    """Build one output element of a selection whose lanes search its innermost loop."""
    loops = at.loops
    b, lane = loops.b, loops.schedule.lane or 0
    vectors = power_of_two(ceil_div(min(loops.schedule.vector[lane], MAX_LANES), loops.width))

    def row(tile: Tile, carried: Values) -> Values:
        outer = {**point, **{dim: slots[0] for dim, slots in tile.items()}}

        def keys_at(start: Index) -> SSAValue:
            inner = {**outer, lane: loops.slot(lane, start, Index(loops.width))}
            return at.as_vector(at.body(reader, inner, {}).value(selection.key))

        def trip(index: Index, olds: Values) -> Values:
            return at.run_body(reader, {**outer, lane: Slot(index)}, dict(zip(loops.outputs, olds)))

        search = BestTrips(b, selection, loops.width, vectors, keys_at)
        return b.loop(*search.among(loops.sizes[lane], carried[selection.output]), 1, carried, trip)

    start = [at.read(reader, number, init, point) for number, init in inits.items()]
    finals = loops.around([dim for dim in loops.reduction if dim != lane], {}, start, row)
    for number, value in zip(loops.outputs, finals):
        position = at.position(number, point)
        destinations[number] = at.store(value, destinations[number], position, ONE_LANE)
