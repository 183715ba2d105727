"""Register tiles for a weight that --pack-weights has laid out as `%w[block, k, lane]`.

Two things decide these that a count of instructions misses. One core reads several places in memory faster
than one, so a weight that is used once is read a few blocks at a time, and each block from a few places.
And what a body decodes from a weight is shared by all the rows of a tile, so with many rows a tile takes one
block.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

from iree_lite.analysis.network import is_uncached_weight, window_loops
from iree_lite.passes.schedule.model import MemoryAccess, NestModel, Stride
from iree_lite.support.integers import even_step
from iree_lite.target.machines import Target

STREAMED_BLOCKS = 4
"""So many are read about 1.4 times as fast as one. More would leave the threads too few chunks."""
MANY_BLOCKS = 32
"""So many give the threads enough chunks."""
DECODING_WORK = 16
"""A body with more instructions keeps the words of a weight in about half of the registers."""


@dataclass(frozen=True)
class BlockTile:
    tile: Mapping[int, int]
    is_streaming: bool
    """Whether to leave all fetching to the hardware. Prefetching the next blocks would be a single stream."""


@dataclass(frozen=True)
class _Loops:
    block: int
    rows: Sequence[int]
    """The parallel loops that read the same weights again."""
    is_uncached: bool


def _weight_along(model: NestModel, lane: int | None) -> MemoryAccess | None:
    """The op's largest weight, if this loop goes through neighbouring elements of it."""
    weights = [read for read in model.reads if read.is_weight]
    weight = max(weights, key=lambda read: read.footprint, default=None)
    return weight if weight and lane is not None and weight.strides[lane] is Stride.UNIT else None


def _is_uncached(model: NestModel, weight: MemoryAccess, target: Target) -> bool:
    return is_uncached_weight(weight.source, model.op) or weight.footprint > target.l2_bytes


def _loops_of(model: NestModel, lane: int | None, target: Target) -> _Loops | None:
    """None unless the op's largest weight is in blocks, with this loop across each."""
    if (weight := _weight_along(model, lane)) is None:
        return None
    others = [read for read in model.reads if not read.is_weight]
    own = [
        dim for dim in model.parallel if weight.depends_on(dim) and not any(x.depends_on(dim) for x in others)
    ]
    if len(own) != 2 or lane not in own:
        return None
    [block] = set(own) - {lane}
    rows = [dim for dim in model.parallel if dim not in own and model.sizes[dim] > 1]
    return _Loops(block, rows, _is_uncached(model, weight, target))


def block_tile(model: NestModel, lane: int, trips: Sequence[int], target: Target) -> BlockTile | None:
    """None for any other op. `trips` counts vectors for the lane loop."""
    loops, accumulators = _loops_of(model, lane, target), target.vector_registers // 2 // max(trips[lane], 1)
    if loops is None or not accumulators:
        return None
    if not loops.rows and loops.is_uncached:
        streams = even_step(trips[loops.block], min(STREAMED_BLOCKS, accumulators))
        return BlockTile({lane: trips[lane], loops.block: streams}, is_streaming=True)
    if loops.rows and model.work > DECODING_WORK and trips[row := loops.rows[-1]] >= accumulators:
        return BlockTile({lane: trips[lane], row: even_step(trips[row], accumulators)}, is_streaming=False)
    return None


def wants_whole_blocks(model: NestModel, lane: int, target: Target) -> bool:
    """Whether a weight's blocks come from memory. A tile that took part of each row would read no run."""
    weight = _weight_along(model, lane)
    if weight is None or lane in model.reduction or model.sizes[lane] > target.vector_bytes:
        return False
    row_bytes = model.sizes[lane] * weight.element_bytes
    is_dense = any(weight.stride_bytes[dim] == row_bytes for dim in model.reduction)
    return is_dense and not window_loops(model.op) and _is_uncached(model, weight, target)


def interleaved_parts(
    model: NestModel, lane: int, vector: Sequence[int], reduction: Sequence[int], target: Target
) -> int | None:
    """The `interleave` that makes up the streams which a tile's blocks lack. Each gets a page or more.

    None unless the tile reads whole blocks of a weight that comes from memory and is used once.
    """
    weight, dim = _weight_along(model, lane), next((dim for dim in reduction if model.sizes[dim] > 1), lane)
    if weight is None or model.reuse(weight) > 1 or not _is_uncached(model, weight, target):
        return None
    if lane in reduction or vector[lane] < model.sizes[lane] or model.domain[dim].terms:
        return None
    if weight.stride_bytes[dim] >= target.prefetcher_run_bytes or model.work > DECODING_WORK:
        return None  # Each trip is a stream already, or the time is that of the arithmetic.
    blocks = prod(vector[each] for each in model.parallel if each != lane)
    pages = model.sizes[dim] * weight.stride_bytes[dim] // target.page_bytes
    most = min(target.memory_streams // blocks, pages)
    return next((parts for parts in range(most, 1, -1) if model.sizes[dim] % parts == 0), None)


def streamed_rows(model: NestModel, lane: int | None, target: Target) -> Sequence[int]:
    """The loops of rows, if the weight would be read as several streams were there one row."""
    loops = _loops_of(model, lane, target)
    return loops.rows if loops and loops.is_uncached else ()


def block_chunks(model: NestModel, lane: int | None, target: Target) -> tuple[int, int] | None:
    """The one loop that threads should split, and the unit of their steps. None leaves that open.

    If a weight comes from memory, each block should be fetched once, and by as many streams as on one thread.
    """
    loops = _loops_of(model, lane, target)
    if loops is None or not loops.is_uncached or model.sizes[loops.block] < MANY_BLOCKS:
        return None
    return loops.block, 1 if loops.rows else STREAMED_BLOCKS
