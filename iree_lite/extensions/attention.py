"""iree_linalg_ext.attention: generics that take a block of keys at a time, so only that block has scores.

    for each block of keys, carrying peak, total and sum:
        scores  = body(key . (query * scale)) + mask
        peak'   = max(peak, scores)
        weights = exp(scores - peak')
        total   = total * exp(peak - peak') + weights
        sum     = sum * exp(peak - peak') + weights . value
    result = sum / total

Every intermediate has the queries innermost. With them in the lanes, no reduction crosses lanes, and keys
and values are read by broadcasts, in whatever layout they have. Narrow floats are computed in f32.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf, prod

from xdsl.dialects.builtin import f32, f64, i1
from xdsl.ir import Attribute, SSAValue

from iree_lite.analysis.index import Index, minimum
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import Facts, bits_of, bytes_of, element_of, is_integer
from iree_lite.dialects.linalg_ext import AttentionOp, IndexOp
from iree_lite.dialects.linalg_ext.attention import KEY, MASK, QUERY, SCALE, VALUE
from iree_lite.dialects.upstream import arith, math
from iree_lite.dialects.upstream.linalg.named import projection
from iree_lite.extensions.base import AxisExtension
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.conversions import converted
from iree_lite.rewrite.editing import inline
from iree_lite.rewrite.tiling import Spans, box_of
from iree_lite.support.integers import dividing_step, round_up
from iree_lite.target.machines import Target

_LARGEST = {32: float.fromhex("0x1.fffffep127"), 64: float.fromhex("0x1.fffffffffffffp1023")}

_FEW_QUERIES = 4
"""So few would leave most lanes idle. They go outermost, and the features or the columns fill the lanes."""
_QUERY_VECTORS = 4
"""The vectors of queries that share each load of a key or a value."""
_MIN_BLOCK, _MAX_BLOCK = 32, 256
"""Keys in a block. Rescaling the sums costs too much with fewer, and more gain nothing."""
_SOFTMAX_WORK = 48
"""Roughly how many instructions turn a score into a weight."""
_UNDERFLOW = {f32: -104.0, f64: -746.0}
"""The exponential of anything less is 0."""


@dataclass(frozen=True)
class _Tensor:
    value: SSAValue
    loops: Sequence[int]
    """The loop on each axis."""


def _compute_type(op: AttentionOp) -> Attribute:
    floats = [value.type for value in op.operands if not is_integer(element_of(value.type))]
    return f64 if max(map(bits_of, floats)) > 32 else f32


class _OnlineSoftmax:
    """Builds the decomposition. The schedule gives the loop across the lanes and the keys in a block."""

    def __init__(self, b: Builder, op: AttentionOp, operands: Sequence[SSAValue], schedule: Schedule) -> None:
        self.b, self.op = b, op
        self.operands = [_Tensor(value, op.loops_of(number)) for number, value in enumerate(operands)]
        self.sizes: dict[int, Index] = {}
        for operand in self.operands:
            for loop, size in zip(operand.loops, b.facts.shape(operand.value)):
                self.sizes[loop] = min(size, self.sizes.get(loop, size), key=lambda n: n.high - n.low)
        self.wide = _compute_type(op)
        self.lane, self.block = schedule.lane, schedule.block or _MIN_BLOCK

    def _order(self, loops: Sequence[int]) -> list[int]:
        return sorted(loops, key=lambda loop: (loop == self.lane, loop not in self.op.rows))

    def _blank(
        self, loops: Sequence[int], sizes: dict[int, Index], element: Attribute | None = None
    ) -> _Tensor:
        return _Tensor(shaped.empty(self.b, [sizes[loop] for loop in loops], element or self.wide), loops)

    def _filled(self, number: float, loops: Sequence[int], sizes: dict[int, Index]) -> _Tensor:
        blank = self._blank(self._order(loops), sizes)
        return _Tensor(shaped.fill(self.b, self.b.constant(number, self.wide), blank.value), blank.loops)

    def _generic(self, body: Callable[..., SSAValue], *operands: _Tensor) -> _Tensor:
        """The last operand is the output, whose loops come first. Any others reduce."""
        output = operands[-1]
        loops = list(dict.fromkeys(loop for operand in (output, *operands) for loop in operand.loops))
        *inputs, last = ((x.value, projection(len(loops), map(loops.index, x.loops))) for x in operands)
        iterators = ["parallel" if loop in output.loops else "reduction" for loop in loops]
        made = shaped.generic(self.b, inputs, [last], lambda elements: [body(*elements)], iterators)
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

    def _part(self, number: int, spans: Spans) -> _Tensor:
        operand = self.operands[number]
        box = box_of([spans.get(loop, (Index(), self.sizes[loop])) for loop in operand.loops])
        part = _Tensor(shaped.extract_slice(self.b, operand.value, box), operand.loops)
        is_reused = number != MASK and self.lane is not None
        return (
            self._map(self._widen, part) if is_reused and element_of(part.value.type) != self.wide else part
        )

    def _adjusted(self, loops: Sequence[int], spans: Spans, score: SSAValue, *masks: SSAValue) -> SSAValue:
        """A score after the op's body and its mask."""
        b, block = self.b, self.op.body.block
        if self.op.changes_scores:
            mapping: dict[SSAValue, SSAValue] = {block.args[0]: converted(b, score, block.args[0].type)}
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

    def _weight(self, score: SSAValue, peak: SSAValue) -> SSAValue:
        """Scores far below the peak stay out of the exponential: an underflow takes some CPUs very long."""
        b = self.b
        gap, zero = b.binary(arith.SubfOp, score, peak), b.constant(0.0, self.wide)
        vanishes = b.cmpf("olt", gap, b.constant(_UNDERFLOW[self.wide], self.wide))
        return b.select(vanishes, zero, b.unary(math.ExpOp, b.select(vanishes, zero, gap)))

    def _step(self, query: _Tensor, spans: Spans, state: Sequence[_Tensor]) -> list[_Tensor]:
        b, op, (peak, total, sum) = self.b, self.op, state
        sizes = self.sizes | {loop: size for loop, (_, size) in spans.items()}
        key, loops = self._part(KEY, spans), self._order([*op.rows, *op.keys])
        scores = self._generic(self._multiply_add, key, query, self._filled(0.0, loops, sizes))
        if op.changes_scores or op.mask is not None:
            masks = [] if op.mask is None else [self._part(MASK, spans)]
            scores = self._map(partial(self._adjusted, loops, spans), scores, *masks)
        higher = self._generic(partial(b.binary, arith.MaxnumfOp), scores, peak)  # A NaN shows in its weight.
        weights, decay = self._map(self._weight, scores, higher), self._map(self._weight, peak, higher)
        total, sum = (self._map(partial(b.binary, arith.MulfOp), each, decay) for each in (total, sum))
        total = self._generic(partial(b.binary, arith.AddfOp), weights, total)
        return [higher, total, self._generic(self._multiply_add, self._part(VALUE, spans), weights, sum)]

    def _pieces(self, loop: int) -> list[tuple[Index, Index, int]]:
        """Ranges of a loop over the keys, and their steps. A step that divides the loop needs no tail."""
        size = self.sizes[loop]
        most = self.block if loop == self.op.keys[-1] else 1
        if size.terms:
            return [(Index(), size, most)]
        step = dividing_step(size.offset, most) or most
        tail = size.offset % step
        return [(Index(), size - tail, step), (size - tail, size, max(tail, 1))]

    def _blocks(self, query: _Tensor, spans: Spans, state: Sequence[_Tensor]) -> Sequence[_Tensor]:
        if len(spans) == len(self.op.keys):
            return self._step(query, spans, state)
        loop, layouts = self.op.keys[len(spans)], [each.loops for each in state]
        values = [each.value for each in state]
        for start, stop, step in self._pieces(loop):

            def trip(
                index: Index, carried: list[SSAValue], stop: Index = stop, step: int = step
            ) -> list[SSAValue]:
                span = index, minimum(step, stop - index)
                updated = self._blocks(query, {**spans, loop: span}, list(map(_Tensor, carried, layouts)))
                return [shaped.cast(self.b, new.value, old.type) for new, old in zip(updated, carried)]

            values = self.b.loop(start, stop, step, values, trip)
        return list(map(_Tensor, values, layouts))

    def build(self) -> SSAValue:
        b, op, output = self.b, self.op, self.operands[-1]
        scale, query = self._widen(self.operands[SCALE].value), self.operands[QUERY]
        blank = self._blank(self._order(query.loops), self.sizes)
        query = self._generic(lambda x, _: b.binary(arith.MulfOp, self._widen(x), scale), query, blank)
        # The peak starts finite, so that a block of masked keys gets no weight rather than exp(-inf + inf).
        lowest = -_LARGEST[bits_of(self.wide)]
        starts = (lowest, op.rows), (0.0, op.rows), (0.0, output.loops)
        _, total, sum = self._blocks(query, {}, [self._filled(*start, self.sizes) for start in starts])
        factors = self._map(partial(b.binary, arith.DivfOp, b.constant(1.0, self.wide)), total)
        element = element_of(output.value.type)
        return self._generic(
            lambda x, factor, _: converted(b, b.binary(arith.MulfOp, x, factor), element),
            *(sum, factors, self._blank(output.loops, self.sizes, element)),
        ).value


class Attention(AxisExtension[AttentionOp]):
    def __init__(self, op: AttentionOp, facts: Facts) -> None:
        axes = [op.loops_of(number) for number in range(len(op.operands))]
        super().__init__(op, facts, axes, op.loops_of(-1))

    def decompose(self, b: Builder, operands: Sequence[SSAValue], schedule: Schedule) -> list[SSAValue]:
        return [_OnlineSoftmax(b, self.op, operands, schedule).build()]

    def tile_hint(self, target: Target) -> Schedule:
        """A few vectors of queries from one batch element."""
        op, lanes = self.op, target.vector_bytes // 4
        steps = self.tile_sizes(op.queries, _QUERY_VECTORS * lanes, op.rows)
        return Schedule(tiles=(steps,), order=(*op.batch, *op.queries), static_tiles=True)

    def decomposition_hint(self, target: Target) -> Schedule:
        """The longest query loop across the lanes, and a block whose scores take half of the L1 cache."""
        op = self.op
        longest = max(reversed(op.queries), key=lambda loop: self.sizes[loop].high, default=None)
        fills_lanes = longest is not None and self.sizes[longest].high > _FEW_QUERIES
        rows = max(prod(self.sizes[loop].high for loop in op.rows), 1)
        keys = target.l1_bytes // 2 // (rows * bytes_of(_compute_type(op)))
        return Schedule(lane=longest if fills_lanes else None, block=min(max(keys, _MIN_BLOCK), _MAX_BLOCK))

    def shape_in_name(self) -> Sequence[int]:
        return self.op.loop_sizes

    def work(self, sizes: Sequence[int], lanes: int) -> int:
        op = self.op

        def trips(loops: Sequence[int]) -> int:
            return prod(sizes[loop] for loop in loops)

        queries = trips(op.queries)
        padded_queries = round_up(queries, lanes) if queries > 1 else queries
        columns = trips([loop for loop in op.loops_of(-1) if loop not in op.rows])
        per_score = 2 * trips(op.features) + 2 * columns + _SOFTMAX_WORK
        return trips(op.batch) * padded_queries * trips(op.keys) * per_score
