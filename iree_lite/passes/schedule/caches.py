"""Chooses the tiles around a structured op's register tile, from the sizes of the caches.

A *panel* is the part of an operand that the reduction loops of one register tile read: for a matmul, all of
K by the tile's width of N.
"""

from dataclasses import replace
from math import prod

from iree_lite.analysis.network import window_loops
from iree_lite.analysis.schedule import Schedule, Sizes
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.model import MemoryAccess, NestModel, Stride
from iree_lite.support.integers import ceil_div, dividing_step, even_step, round_up
from iree_lite.target.machines import Target


def _one_register_tile(model: NestModel, schedule: Schedule) -> list[int]:
    """Tile sizes that take one register tile of the output, with all of the reduction."""
    return [size if dim in model.parallel else 0 for dim, size in enumerate(schedule.vector)]


def _panel_row_bytes(model: NestModel, schedule: Schedule) -> int:
    """The width of the register tile in bytes. A row of the panel and a row of results both have it."""
    return schedule.vector[schedule.lane or 0] * model.writes[0].element_bytes


def _rows_per_batch(model: NestModel, panel: MemoryAccess) -> int:
    """How often a panel is reused, without the dynamic batches around static rows. Those may well be 1."""
    rows = [dim for dim in model.parallel if not panel.depends_on(dim)]
    static = [dim for dim in rows if not model.domain[dim].terms and model.sizes[dim] > 1]
    return prod(model.sizes[dim] for dim in rows if not static or dim >= static[0])


def _panel_block_bytes(
    model: NestModel, schedule: Schedule, panel: MemoryAccess, target: Target
) -> int | None:
    """The size of the blocks to cut a panel into, or None if it stays in its cache as it is.

    If all the results of a panel fit in the L1 cache, a block of the panel can stay there with them. That is
    only for a weight, which is packed at compile time. Packing so small a block at run time would read short
    pieces of many rows, which is slow.
    """
    row_bytes = _panel_row_bytes(model, schedule)
    l1_room = target.l1_bytes * tuning.L1_PANEL_SHARE
    if panel.is_weight and _rows_per_batch(model, panel) * row_bytes <= l1_room:
        limit, block = target.l1_bytes * tuning.L1_PANEL_LIMIT, l1_room
    else:
        limit, block = target.l2_bytes * tuning.L2_PANEL_SHARE, target.l2_bytes * tuning.L2_BLOCK_SHARE
    panel_bytes = prod(model.sizes[dim] for dim in model.reduction) * row_bytes
    return int(block) if panel_bytes > limit else None


def _blocked_reduction(
    model: NestModel, schedule: Schedule, panel: MemoryAccess, block_bytes: int
) -> list[int]:
    """Tile sizes that take one block of a long panel, and as many bytes of results.

    Each budget goes to the innermost loop first. A loop that fits its budget gets 0, and so stays whole.
    """
    steps, row_bytes = _one_register_tile(model, schedule), _panel_row_bytes(model, schedule)
    rows_left = block_bytes // row_bytes
    for dim in reversed(schedule.ordered(model.parallel)):
        if not panel.depends_on(dim):
            size, most = model.sizes[dim], max(rows_left, 1)
            is_whole = model.domain[dim].high <= rows_left
            steps[dim] = 0 if is_whole else round_up(even_step(size, most), steps[dim])
            rows_left //= size

    trips_left = block_bytes // row_bytes
    for dim in reversed(schedule.ordered(model.reduction)):
        size, most = model.sizes[dim], max(trips_left, 1)
        if size > trips_left:
            steps[dim] = dividing_step(size, most) or even_step(size, most)
        trips_left //= size
    return steps


def _window_tile(model: NestModel, schedule: Schedule, target: Target) -> list[int]:
    """Tile sizes for a pooling or a depthwise convolution: many register tiles, as each is brief."""
    steps = _one_register_tile(model, schedule)
    register_tile_bytes = prod(filter(None, steps)) * model.writes[0].element_bytes
    room = int(target.l1_bytes * tuning.L1_TILE_SHARE) // register_tile_bytes
    for dim in reversed(model.parallel):
        count = even_step(ceil_div(model.sizes[dim], steps[dim]), room)
        steps[dim] *= count
        room //= count
    return steps


def contraction_tiles(model: NestModel, schedule: Schedule, target: Target) -> Sizes:
    """For an op that reuses its operands: as a rule one register tile, with its consumers right behind."""
    lane, write = schedule.lane or 0, model.writes[0]
    reused = (read for read in model.reads if read.depends_on(lane) and model.reuse(read) > tuning.FEW_USES)
    panel = next(reused, None) if lane in model.parallel else None
    if panel is not None and (block_bytes := _panel_block_bytes(model, schedule, panel, target)):
        return tuple(_blocked_reduction(model, schedule, panel, block_bytes))
    if window_loops(model.op) and any(model.reuse(read) == 1 for read in model.reads):
        return tuple(_window_tile(model, schedule, target))

    steps, row = _one_register_tile(model, schedule), write.contiguous_loop
    if write.operand in schedule.stage and row is not None:
        # The result is transposed on its way out, which takes long rows.
        length = even_step(model.sizes[row], target.l1_bytes // _panel_row_bytes(model, schedule))
        steps[row] = round_up(length, steps[row])
    return tuple(steps)


def row_blocks(model: NestModel, schedule: Schedule, tiles: Sizes, target: Target) -> Sizes | None:
    """For a large tensor times a packed weight: an outer level of tiles whose rows stay in the L2 cache.

    Without it, each panel of the weight would read all the rows from further away. None for any other op.
    """
    weights = [read for read in model.reads if read.is_weight and read.depends_on(schedule.lane)]
    others = [read for read in model.reads if not read.is_weight]
    is_static = not any(size.terms for size in model.domain)
    if (
        len(weights) != 1
        or len(others) != 1
        or not is_static
        or list(tiles) != _one_register_tile(model, schedule)
    ):
        return None
    [weight], [rows] = weights, others
    loops = [dim for dim in schedule.ordered(model.parallel) if model.sizes[dim] > 1]
    row_loop = next((dim for dim in loops if not weight.depends_on(dim)), None)
    if row_loop is None or not weight.depends_on(loops[0]) or rows.operand in schedule.stage:
        return None
    if rows.footprint <= target.l2_bytes or weight.footprint > target.l3_bytes * tuning.L3_WEIGHT_SHARE:
        return None

    size, granule = model.sizes[row_loop], tiles[row_loop]
    most = int(size * target.l2_bytes * tuning.L2_PANEL_SHARE / rows.footprint) // granule
    step = granule * even_step(ceil_div(size, granule), max(most, 1))
    if not most or step * model.reuse(weight) // size < tuning.MIN_BLOCK_ROWS:
        return None
    return tuple(step if dim == row_loop else 0 for dim in range(len(tiles)))


def with_column_tiles(model: NestModel, schedule: Schedule, target: Target) -> Schedule | None:
    """For a reduction down the columns of a large matrix: a few long rows at a time, as memory likes.

    None for any other op.
    """
    lane, innermost = schedule.lane, schedule.ordered(model.reduction)[-1]
    if lane is None or lane not in model.parallel or schedule.stage or window_loops(model.op):
        return None
    may_be_large = all(model.domain[dim].high > tuning.UNKNOWN_TRIPS for dim in (lane, innermost))
    streamed = [
        read
        for read in model.reads
        if (may_be_large or read.footprint > target.l2_bytes) and model.reuse(read) <= tuning.FEW_USES
    ]
    wide_row = target.l1_bytes * tuning.WIDE_ROW_SHARE
    if not any(
        read.contiguous_loop == lane and read.stride_bytes[innermost] >= wide_row for read in streamed
    ):
        return None

    steps = _one_register_tile(model, schedule)
    for dim in model.parallel:
        if not streamed[0].depends_on(dim):
            steps[dim] = model.sizes[dim]
    result_bytes = prod(filter(None, steps)) * model.writes[0].element_bytes
    steps[lane] *= max(int(target.l1_bytes * tuning.L1_TILE_SHARE) // result_bytes, 1)
    for dim in model.reduction:
        steps[dim] = 1
    rows_per_trip = sum(read.source is streamed[0].source for read in streamed)
    steps[innermost] = max(target.prefetcher_streams // rows_per_trip, 1)
    vector = tuple(1 if dim == innermost else size for dim, size in enumerate(schedule.vector))
    return replace(schedule, tiles=(tuple(steps),), vector=vector)


def row_tiles(model: NestModel, target: Target) -> Sizes | None:
    """For a reduction along rows: a few rows at a time, so that its consumers find them in the cache.

    None if some operand is read across its rows.
    """
    reduced = [read for read in model.reads if read.depends_on(model.reduction[-1])]
    if not model.parallel or any(read.contiguous_loop in model.parallel for read in reduced):
        return None

    steps = [0] * len(model.sizes)
    row_bytes = prod(model.sizes[dim] for dim in model.reduction) * 4  # Narrow rows are widened to 32 bits.
    rows = max(int(target.l1_bytes * tuning.L1_ROWS_SHARE) // row_bytes, 1)
    for dim in reversed(model.parallel):
        size = model.sizes[dim]
        most = min(max(rows, tuning.MIN_ROWS if dim == model.parallel[-1] else 1), tuning.ROW_COUNTS[-1])
        fitting = [count for count in (*tuning.ROW_COUNTS, size) if count <= most]
        steps[dim] = max(n for n in fitting if size % n == 0 or n * tuning.TILES_FOR_A_TAIL <= size)
        rows = rows // size if steps[dim] == size else 1
    return tuple(steps)


def transpose_tiles(model: NestModel, schedule: Schedule, target: Target) -> Sizes | None:
    """For a large transpose: tiles that read long runs of a few rows, and write one cache line of many.

    The next tile goes on along the same rows of the result, and its reads are prefetched meanwhile.
    None for any other op.
    """
    lane = schedule.lane
    if lane is None or model.selector_loops:
        return None
    transposed = [access for access in model.accesses if access.strides[lane] is Stride.LARGE]
    if not 0 < len(transposed) < len(model.accesses) or (row := transposed[0].contiguous_loop) is None:
        return None
    if max(model.sizes[lane], model.sizes[row]) <= tuning.SMALL_TRANSPOSE:
        return None
    write = model.writes[0]
    written, read = (row, lane) if write.contiguous_loop == row else (lane, row)
    steps = [1] * len(model.sizes)
    steps[read] = round_up(tuning.TRANSPOSE_RUN, schedule.vector[read])
    steps[written] = round_up(target.line_bytes // write.element_bytes, schedule.vector[written])
    return tuple(steps)
