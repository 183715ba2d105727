"""Register tiles for a weight that --pack-weights has laid out as `%w[block, k, lane]`.

Two things decide these that a count of instructions misses. One core reads several places in memory faster
than one, so a weight that is used once is read a few blocks at a time. And what a body decodes from a weight
is shared by all the rows of a tile, so with many rows a tile takes one block.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from iree_lite.analysis.network import is_uncached_weight
from iree_lite.passes.schedule.model import NestModel, Stride
from iree_lite.support.integers import even_step
from iree_lite.target.machines import Target

STREAMS = 4
"""So many are read about 1.4 times as fast as one. More gain little, and may share a set of the cache."""
DECODING_WORK = 16
"""A body with more instructions keeps the words of a weight in about half of the registers."""


@dataclass(frozen=True)
class BlockTile:
    tile: Mapping[int, int]
    is_streaming: bool
    """Whether to leave all fetching to the hardware. Prefetching the next blocks would be a single stream."""


def block_tile(model: NestModel, lane: int, trips: Sequence[int], target: Target) -> BlockTile | None:
    """None for any other op. `trips` counts vectors for the lane loop."""
    weights = [read for read in model.reads if read.is_weight]
    weight = max(weights, key=lambda read: read.footprint, default=None)
    if weight is None or lane not in model.parallel or weight.strides[lane] is not Stride.UNIT:
        return None
    others = [read for read in model.reads if not read.is_weight]
    own = [
        dim for dim in model.parallel if weight.depends_on(dim) and not any(x.depends_on(dim) for x in others)
    ]
    accumulators = target.vector_registers // 2 // trips[lane]
    if len(own) != 2 or lane not in own or not accumulators:
        return None
    [block], rows = set(own) - {lane}, [dim for dim in model.parallel if dim not in own and trips[dim] > 1]

    if not rows and (is_uncached_weight(weight.source, model.op) or weight.footprint > target.l2_bytes):
        return BlockTile(
            {lane: trips[lane], block: even_step(trips[block], min(STREAMS, accumulators))}, True
        )
    if rows and model.work > DECODING_WORK and trips[rows[-1]] >= accumulators:
        return BlockTile({lane: trips[lane], rows[-1]: even_step(trips[rows[-1]], accumulators)}, False)
    return None
