"""iree_linalg_ext.attention: its tiles of queries and its blocks of keys."""

from collections.abc import Sequence
from math import prod

from xdsl.ir import SSAValue

from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import Facts, bytes_of
from iree_lite.dialects.linalg_ext import AttentionOp
from iree_lite.extensions.attention_decomposition import OnlineSoftmax, compute_type
from iree_lite.extensions.base import AxisExtension, Role
from iree_lite.rewrite.builder import Builder
from iree_lite.support.integers import ceil_div, round_up
from iree_lite.target.machines import Target

_FEW_QUERIES = 4
"""So few would leave most lanes idle. They go outermost, and the features or the columns fill the lanes."""
_QUERY_VECTORS = 3
"""The vectors of queries that share each load of a key or a value. They leave registers for 8 rows, or 4 of
16 registers, which divide the usual sizes of a head."""
_LONG_QUERIES = 8 * _QUERY_VECTORS
"""With fewer vectors of queries, tiles of one vector less are better if they leave no tail."""
_SCORES_SHARE = 0.75
"""How much of the L1 cache the scores of a block may take."""
_MIN_BLOCK, _MAX_BLOCK = 32, 256
"""Keys in a block. Rescaling the sums costs too much with fewer, and more gain nothing."""
_SOFTMAX_WORK = 32
"""Roughly how many instructions turn a score into a weight."""


class Attention(AxisExtension[AttentionOp]):
    role = Role.CONTRACTS

    def __init__(self, op: AttentionOp, facts: Facts) -> None:
        axes = [op.loops_of(number) for number in range(len(op.operands))]
        super().__init__(op, facts, axes, op.loops_of(-1))

    def decompose(self, b: Builder, operands: Sequence[SSAValue], schedule: Schedule) -> list[SSAValue]:
        return [OnlineSoftmax(b, self.op, operands, schedule).build()]

    def tile_hint(self, target: Target) -> Schedule:
        """A few vectors of queries from one batch element."""
        op, lanes = self.op, target.vector_bytes // 4
        vectors, per_tile = (
            ceil_div(prod(self.sizes[loop].high for loop in op.queries), lanes),
            _QUERY_VECTORS,
        )
        if vectors < _LONG_QUERIES and vectors % per_tile and not vectors % (per_tile - 1):
            per_tile -= 1
        steps = self.tile_sizes(op.queries, per_tile * lanes, op.rows)
        return Schedule(tiles=(steps,), order=(*op.batch, *op.queries), static_tiles=True)

    def decomposition_hint(self, target: Target) -> Schedule:
        """The longest query loop across the lanes, and a block whose scores fit in the L1 cache."""
        op = self.op
        longest = max(reversed(op.queries), key=lambda loop: self.sizes[loop].high, default=None)
        fills_lanes = longest is not None and self.sizes[longest].high > _FEW_QUERIES
        rows = max(prod(self.sizes[loop].high for loop in op.rows), 1)
        keys = int(target.l1_bytes * _SCORES_SHARE) // (rows * bytes_of(compute_type(op)))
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
