"""iree_linalg_ext.attention: its tiles of queries and its blocks of keys."""

from collections.abc import Sequence
from math import prod

from xdsl.ir import SSAValue

from iree_lite.analysis.schedule import Schedule, Sizes
from iree_lite.analysis.values import Facts, bytes_of
from iree_lite.dialects.linalg_ext import AttentionOp
from iree_lite.extensions.attention_decomposition import OnlineSoftmax
from iree_lite.extensions.attention_scores import compute_type, may_hide_keys
from iree_lite.extensions.base import AxisExtension, Role
from iree_lite.rewrite.builder import Builder
from iree_lite.support.integers import round_up
from iree_lite.target.machines import Target

_FEW_QUERIES = 4
"""So few would leave most lanes idle. They go outermost, and the features or the columns fill the lanes."""
_REGISTERS_PER_VECTOR = 8
"""Each vector of queries in a tile needs about so many registers, for the sums that share its loads."""
_MIN_BLOCK, _MAX_BLOCK = 32, 256
"""Keys in a block. Rescaling the sums costs too much with fewer, and more gain nothing."""
_MAX_MASKED_BLOCK, _MIN_MASKED_BLOCKS = 64, 4
"""A block is only skipped if all its keys are masked, so such blocks are small and many."""
_SOFTMAX_WORK = 32
"""Roughly how many instructions turn a score into a weight."""


class Attention(AxisExtension[AttentionOp]):
    role = Role.CONTRACTS

    def __init__(self, op: AttentionOp, facts: Facts) -> None:
        axes = [op.loops_of(number) for number in range(len(op.operands))]
        super().__init__(op, facts, axes, op.loops_of(-1))

    def decompose(self, b: Builder, operands: Sequence[SSAValue], schedule: Schedule) -> list[SSAValue]:
        return [OnlineSoftmax(b, self.op, operands, schedule).build()]

    def _lane_loop(self, target: Target) -> int | None:
        """The longest loop of queries, if it fills over half of the lanes."""
        longest = max(reversed(self.op.queries), key=lambda loop: self.sizes[loop].high, default=None)
        few = max(_FEW_QUERIES, target.vector_bytes // 4 // 2)
        return longest if longest is not None and self.sizes[longest].high > few else None

    def tile_hint(self, target: Target) -> Schedule:
        """A few vectors of queries from one batch element."""
        op, lane = self.op, self._lane_loop(target)
        vectors = target.vector_registers // _REGISTERS_PER_VECTOR
        queries = sorted(op.queries, key=lambda loop: loop == lane)
        steps = self.tile_sizes(queries, vectors * target.vector_bytes // 4, op.rows)
        return Schedule(tiles=(steps,), order=(*op.batch, *queries), static_tiles=True)

    def decomposition_hint(self, target: Target) -> Schedule:
        """The queries across the lanes, and a block whose scores take half of the L1 cache."""
        op, lane = self.op, self._lane_loop(target)
        rows = max(prod(self.sizes[loop].high for loop in op.rows), 1)
        keys = min(target.l1_bytes // 2 // (rows * bytes_of(compute_type(op))), _MAX_BLOCK)
        if lane is not None and may_hide_keys(op):
            keys = min(keys, _MAX_MASKED_BLOCK, self.sizes[op.keys[-1]].high // _MIN_MASKED_BLOCKS)
        return Schedule(lane=lane, block=max(keys, _MIN_BLOCK))

    def spans_whole_sequences(self) -> bool:
        """It does if it has as many queries as keys. A decoder's step has more keys."""
        keys = [self.sizes[loop] for loop in self.op.keys[-1:]]
        return any(self.sizes[loop].terms and self.sizes[loop] in keys for loop in self.op.queries)

    def version_hints(self, general: Schedule) -> Sequence[Sizes]:
        """A decoder has one query at a time, if there may be more keys than queries."""
        if general.lane is None:
            return ()
        count = self.sizes[general.lane]
        if not count.terms or count.low > 1 or count == self.sizes[self.op.keys[-1]]:
            return ()
        return [tuple(int(size == count) for size in self.sizes)]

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
