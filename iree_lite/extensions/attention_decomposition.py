"""Attention as generics that take a block of keys at a time, so only that block has scores.

    for each block of keys, carrying peak, total and sum:
        scores  = body(key . (query * scale)) + mask
        peak'   = max(peak, scores)
        weights = exp(scores - peak')
        total   = total * exp(peak - peak') + weights
        sum     = sum * exp(peak - peak') + weights . value
    result = sum / total

Every intermediate has the queries innermost. With them in the lanes, no reduction crosses lanes, and keys
and values are read by broadcasts, in whatever layout they have. Narrow floats are computed in f32.

A block is skipped if all its weights are certain to be 0 and its keys and values are finite. That is tested
at run time, so it changes no result, and works for a mask in any form.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf

from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, SSAValue

from iree_lite.analysis.index import Index, Symbol, minimum
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import Slice, bits_of, element_of, is_integer
from iree_lite.dialects.linalg_ext import AttentionOp, IndexOp
from iree_lite.dialects.linalg_ext.attention import KEY, MASK, QUERY, SCALE, VALUE
from iree_lite.dialects.upstream import arith
from iree_lite.dialects.upstream.linalg.named import projection
from iree_lite.extensions.attention_scores import (
    allows_extra_rows,
    compute_type,
    has_no_weight,
    may_hide_keys,
    table_reads,
    weight,
)
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.conversions import converted
from iree_lite.rewrite.editing import erase_dead, inline
from iree_lite.rewrite.tiling import Spans, box_of
from iree_lite.support.integers import dividing_step

_LARGEST = {32: float.fromhex("0x1.fffffep127"), 64: float.fromhex("0x1.fffffffffffffp1023")}
_MAX_PADDED = 64
"""The longest tile of queries that the scheduler chooses."""


@dataclass(frozen=True)
class _Tensor:
    value: SSAValue
    loops: Sequence[int]
    """The loop on each axis."""


class OnlineSoftmax:
    """Builds the decomposition. The schedule gives the loop across the lanes and the keys in a block."""

    def __init__(self, b: Builder, op: AttentionOp, operands: Sequence[SSAValue], schedule: Schedule) -> None:
        self.b, self.op = b, op
        self.operands = [_Tensor(value, op.loops_of(number)) for number, value in enumerate(operands)]
        self.true_sizes: dict[int, Index] = {}
        for operand in self.operands:
            for loop, size in zip(operand.loops, b.facts.shape(operand.value)):
                self.true_sizes[loop] = min(
                    size, self.true_sizes.get(loop, size), key=lambda n: n.high - n.low
                )
        self.wide = compute_type(op)
        self.lane, self.block = schedule.lane, schedule.block or 1
        self.sizes = dict(self.true_sizes)
        """A short dynamic loop of queries is padded to its bound, so that the intermediates need no masks."""
        if self.lane in op.queries and self.sizes[self.lane].high <= _MAX_PADDED and allows_extra_rows(op):
            self.sizes[self.lane] = Index(max(self.sizes[self.lane].high, 0))
        has_blocks = self.sizes[op.keys[-1]].high > self.block
        self.skips_blocks = has_blocks and self.lane is not None and may_hide_keys(op)

    def _order(self, loops: Sequence[int]) -> list[int]:
        return sorted(loops, key=lambda loop: (loop == self.lane, loop not in self.op.rows))

    def _blank(
        self, loops: Sequence[int], sizes: dict[int, Index], element: Attribute | None = None
    ) -> _Tensor:
        return _Tensor(shaped.empty(self.b, [sizes[loop] for loop in loops], element or self.wide), loops)

    def _filled(self, number: float | SSAValue, loops: Sequence[int], sizes: dict[int, Index]) -> _Tensor:
        blank = self._blank(self._order(loops), sizes)
        scalar = number if isinstance(number, SSAValue) else self.b.constant(number, self.wide)
        return _Tensor(shaped.fill(self.b, scalar, blank.value), blank.loops)

    def _uniform_scores(self, number: float | SSAValue, spans: Spans) -> _Tensor:
        sizes = self.sizes | {loop: size for loop, (_, size) in spans.items()}
        return self._filled(number, [*self.op.rows, *self.op.keys], sizes)

    def _generic(self, body: Callable[..., SSAValue], *operands: _Tensor) -> _Tensor:
        """The last operand is the output, whose loops come first. Any others reduce."""
        output = operands[-1]
        loops = list(dict.fromkeys(loop for operand in (output, *operands) for loop in operand.loops))
        *inputs, last = ((x.value, projection(len(loops), map(loops.index, x.loops))) for x in operands)
        iterators = ["parallel" if loop in output.loops else "reduction" for loop in loops]
        made = shaped.generic(self.b, inputs, [last], lambda elements: [body(*elements)], iterators)
        erase_dead(made.body.block.ops)
        return _Tensor(made.results[0], output.loops)

    def _map(self, body: Callable[..., SSAValue], first: _Tensor, *others: _Tensor) -> _Tensor:
        """An elementwise result with the shape of the first operand."""
        blank = self._blank(first.loops, dict(zip(first.loops, self.b.facts.shape(first.value))))
        return self._generic(lambda *elements: body(*elements[:-1]), first, *others, blank)

    def _widen(self, value: SSAValue) -> SSAValue:
        return converted(self.b, value, self.wide)

    def _multiply_add(self, first: SSAValue, second: SSAValue, total: SSAValue) -> SSAValue:
        product = self.b.binary(arith.MulfOp, self._widen(first), self._widen(second))
        return self.b.binary(arith.AddfOp, total, product)

    def _window(
        self, x: _Tensor, spans: Spans, shifts: Mapping[int, Index] = {}, border: float = 0
    ) -> _Tensor:
        """The part of an outside tensor for a block, with `border` in the rows past the last query."""
        b, element = self.b, element_of(x.value.type)
        parts = [spans.get(loop, (Index(), self.true_sizes[loop])) for loop in x.loops]
        box = box_of([(start + shifts.get(loop, 0), size) for loop, (start, size) in zip(x.loops, parts)])
        sizes = [self.sizes[loop] if loop not in spans else size for loop, size in zip(x.loops, box.sizes)]
        part = shaped.extract_slice(b, x.value, box)
        if sizes != list(box.sizes):
            part = shaped.pad(b, part, [Index()] * len(sizes), sizes, lambda _: b.constant(border, element))
        return _Tensor(part, x.loops)

    def _part(self, number: int, spans: Spans) -> _Tensor:
        """The rows past the last query are masked, so that they never keep a block from being skipped."""
        operand = self.operands[number]
        is_added = number == MASK and not is_integer(element_of(operand.value.type))
        return self._window(operand, spans, border=-inf if is_added else 0)

    def _without_extra_rows(self, x: _Tensor) -> _Tensor:
        box = Slice.whole([self.true_sizes[loop] for loop in x.loops])
        return _Tensor(shaped.extract_slice(self.b, x.value, box), x.loops)

    def _factor(self, number: int, spans: Spans) -> _Tensor:
        """A block of keys or values. If it is to be broadcast, it is widened first."""
        part = self._part(number, spans)
        is_ready = self.lane is None or element_of(part.value.type) == self.wide
        return part if is_ready else self._map(self._widen, part)

    def _adjusted(
        self,
        loops: Sequence[int],
        spans: Spans,
        reads: Sequence[SSAValue],
        score: SSAValue,
        *elements: SSAValue,
    ) -> SSAValue:
        """A score after the op's body and its mask. `elements` has those of `reads`, then the mask's."""
        b, block, masks = self.b, self.op.body.block, elements[len(reads) :]
        if self.op.changes_scores:
            mapping = dict(zip(reads, elements))
            mapping[block.args[0]] = converted(b, score, block.args[0].type)
            for op in block.ops:
                if isinstance(op, IndexOp):
                    within = b.facts.of(shaped.loop_index(b, loops.index(op.dimension)))
                    mapping[op.result] = b.index(within + spans.get(op.dimension, (0, 0))[0])
            score = self._widen(inline(b, block, mapping)[0])
        for mask in masks:
            if is_integer(mask.type):
                keeps = mask if mask.type == i1 else b.cast(arith.TruncIOp, mask, i1)
                mask = b.select(keeps, b.constant(0.0, self.wide), b.constant(-inf, self.wide))
            score = b.binary(arith.AddfOp, score, self._widen(mask))
        return score

    def _adjustment(self, scores: _Tensor, spans: Spans) -> tuple[Callable[..., SSAValue], list[_Tensor]]:
        """A function that applies the op's body and mask to a score, and the tensors that it reads."""
        tables = {
            read.result: self._window(_Tensor(read.tensor, list(shifts)), spans, shifts)
            for read, shifts in table_reads(self.op).items()
        }
        masks = [] if self.op.mask is None else [self._part(MASK, spans)]
        return partial(self._adjusted, scores.loops, spans, list(tables)), [scores, *tables.values(), *masks]

    def _all_vanish(self, score: float | SSAValue, spans: Spans, peak: _Tensor) -> SSAValue:
        """Whether no key of a block would have any weight, if each had this score before the mask."""
        b, zero = self.b, self.b.constant(0.0, self.wide)
        adjusted, operands = self._adjustment(self._uniform_scores(score, spans), spans)

        def count(*elements: SSAValue) -> SSAValue:
            *arguments, row_peak, total = elements
            vanishes = has_no_weight(b, adjusted(*arguments), row_peak)
            return b.binary(arith.AddfOp, total, b.select(vanishes, zero, b.constant(1.0, self.wide)))

        counted = self._generic(count, *operands, peak, self._filled(0.0, [], {}))
        return b.cmpf("oeq", shaped.load(b, counted.value, []), zero)

    def _is_hidden(self, query: _Tensor, spans: Spans, peak: _Tensor) -> SSAValue:
        """Whether a block changes nothing. A glance at its first key spares most blocks the full test."""
        b, loop = self.b, self.op.keys[-1]

        def full_test() -> list[SSAValue]:
            # The sum of all the squares exceeds any score, and is finite only if each element is.
            squares = self._filled(0.0, [], {})
            for part in query, self._part(KEY, spans), self._part(VALUE, spans):
                squares = self._generic(lambda x, total: self._multiply_add(x, x, total), part, squares)
            bound = shaped.load(b, squares.value, [])
            is_finite = b.cmpf("olt", bound, b.constant(inf, self.wide))
            return [b.binary(arith.AndIOp, is_finite, self._all_vanish(bound, spans, peak))]

        first_key = {**spans, loop: (spans[loop][0], Index(1))}
        return b.branch(self._all_vanish(0.0, first_key, peak), full_test, lambda: [b.constant(0, i1)])[0]

    def _larger(self, score: SSAValue, peak: SSAValue) -> SSAValue:
        """A NaN is passed over, and shows in its weight. A select is faster, but cannot cross lanes."""
        if self.lane is None:
            return self.b.binary(arith.MaxnumfOp, score, peak)
        return self.b.select(self.b.cmpf("ogt", score, peak), score, peak)

    def _step(self, query: _Tensor, spans: Spans, state: Sequence[_Tensor]) -> list[_Tensor]:
        b, op, (peak, total, sum) = self.b, self.op, state
        scores = self._generic(
            self._multiply_add, self._factor(KEY, spans), query, self._uniform_scores(0.0, spans)
        )
        if op.changes_scores or op.mask is not None:
            adjusted, operands = self._adjustment(scores, spans)
            scores = self._map(adjusted, *operands)
        higher = self._generic(self._larger, scores, peak)
        weights, decay = (
            self._map(partial(weight, b), scores, higher),
            self._map(partial(weight, b), peak, higher),
        )
        total, sum = (self._map(partial(b.binary, arith.MulfOp), each, decay) for each in (total, sum))
        total = self._generic(partial(b.binary, arith.AddfOp), weights, total)
        return [higher, total, self._generic(self._multiply_add, self._factor(VALUE, spans), weights, sum)]

    def _step_unless_hidden(self, query: _Tensor, spans: Spans, state: Sequence[_Tensor]) -> list[SSAValue]:
        """A loop of one trip or none leaves the state in its buffers, where a branch would copy it."""
        b, trips = self.b, Index(1)
        if self.skips_blocks:
            count = b.select(self._is_hidden(query, spans, state[0]), b.constant(0), b.constant(1))
            trips = Index.of(Symbol(count, 0, 1))

        def step(_: Index, carried: list[SSAValue]) -> list[SSAValue]:
            updated = self._step(query, spans, [_Tensor(x, each.loops) for x, each in zip(carried, state)])
            return [shaped.cast(b, new.value, old.type) for new, old in zip(updated, carried)]

        return b.loop(0, trips, 1, [each.value for each in state], step)

    def _pieces(self, loop: int) -> list[tuple[Index, Index, int]]:
        """Ranges of a loop over the keys, and their steps. A step that divides the loop needs no tail."""
        size = self.sizes[loop]
        most = self.block if loop == self.op.keys[-1] else 1
        if size.terms:
            return [(Index(), size, most)]
        step = dividing_step(size.offset, most) or most
        tail = size.offset % step
        return [(Index(), size - tail, step), (size - tail, size, max(tail, 1))]

    def _blocks(self, query: _Tensor, spans: Spans, state: Sequence[_Tensor]) -> list[SSAValue]:
        """The state after the loops over the keys that have no span yet."""
        if len(spans) == len(self.op.keys):
            return self._step_unless_hidden(query, spans, state)
        loop, layouts = self.op.keys[len(spans)], [each.loops for each in state]
        values = [each.value for each in state]
        for start, stop, step in self._pieces(loop):

            def trip(
                index: Index, carried: list[SSAValue], stop: Index = stop, step: int = step
            ) -> list[SSAValue]:
                span = index, minimum(step, stop - index)
                return self._blocks(query, {**spans, loop: span}, list(map(_Tensor, carried, layouts)))

            values = self.b.loop(start, stop, step, values, trip)
        return values

    def build(self) -> SSAValue:
        b, op, output = self.b, self.op, self.operands[-1]
        scale, query = self._widen(self.operands[SCALE].value), self._part(QUERY, {})
        blank = self._blank(self._order(query.loops), self.sizes)
        query = self._generic(lambda x, _: b.binary(arith.MulfOp, self._widen(x), scale), query, blank)
        # The peak starts finite, so that a block of masked keys gets no weight rather than exp(-inf + inf).
        lowest = -_LARGEST[bits_of(self.wide)]
        starts = (lowest, op.rows), (0.0, op.rows), (0.0, output.loops)
        state = [self._filled(*start, self.sizes) for start in starts]
        _, total, sum = map(_Tensor, self._blocks(query, {}, state), (each.loops for each in state))
        factors = self._map(partial(b.binary, arith.DivfOp, b.constant(1.0, self.wide)), total)
        element = element_of(output.value.type)
        return self._generic(
            lambda x, factor, _: converted(b, b.binary(arith.MulfOp, x, factor), element),
            *map(self._without_extra_rows, (sum, factors)),
            self._blank(output.loops, self.true_sizes, element),
        ).value
