"""Chooses the tiles around a structured op's register tile, from the sizes of the caches."""

from dataclasses import replace
from math import prod

from iree_lite.analysis.network import is_weight, window_loops
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import bytes_of
from iree_lite.passes.schedule.profile import Profile, Walk, ceil_div, even_step
from iree_lite.target.machines import Target

_STREAMS = 8
"""How many rows the hardware follows at once."""
_FEW_USES = 16
"""A panel whose elements are read no more often than this is not worth keeping in the cache."""


def _reduction_blocks(profile: Profile, schedule: Schedule, room: int) -> dict[int, int]:
    """Steps for the reduction loops, such that a block has at most `room` trips."""
    blocks = {}
    for dim in reversed(schedule.ordered(profile.folded)):
        size = profile.sizes[dim]
        if size > room:
            most = max(room, 1)
            blocks[dim] = next(
                (n for n in range(most, most // 2, -1) if size % n == 0), even_step(size, most)
            )
        room //= size
    return blocks


def contraction_tiles(profile: Profile, schedule: Schedule, target: Target) -> Schedule:
    """For an op that reuses its operands: one register tile at a time, with its consumers right behind.

    If the reduction is so long that its panel would leave the L2 cache, a block of it serves many tiles.
    """
    steps = [size if dim in profile.free else 0 for dim, size in enumerate(schedule.vector)]
    lane, write = schedule.lane or 0, profile.writes[0]
    row_bytes = schedule.vector[lane] * bytes_of(write.source.type)
    panel = next((t for t in profile.reads if t.moves(lane) and profile.reuse(t) > _FEW_USES), None)
    # If all the results of a panel fit in the L1 cache, a block of the panel can stay there with them.
    # Only a weight: to pack so small a block at run time would take runs too short for memory.
    is_near = (
        panel and is_weight(panel.source) and profile.reuse(panel) * row_bytes <= target.l1_bytes * 3 // 4
    )
    limit, block = (
        (4 * target.l1_bytes, target.l1_bytes * 3 // 4)
        if is_near
        else (target.l2_bytes // 2, target.l2_bytes // 4)
    )
    is_long = prod(profile.sizes[dim] for dim in profile.folded) * row_bytes > limit
    if panel is not None and is_long and lane in profile.free:
        room = target.l2_bytes // 4 // row_bytes
        for dim in (dim for dim in reversed(schedule.ordered(profile.free)) if not panel.moves(dim)):
            size = profile.sizes[dim]
            steps[dim] = 0 if size <= room else steps[dim] * ceil_div(even_step(size, room), steps[dim])
            room //= size
        for dim, step in _reduction_blocks(profile, schedule, block // row_bytes).items():
            steps[dim] = step
    elif window_loops(profile.op) and any(profile.reuse(touch) == 1 for touch in profile.reads):
        # A tile of a pooling or a depthwise convolution is brief, and its neighbours read much the same.
        room = target.l1_bytes // 2 // (prod(filter(None, steps)) * bytes_of(write.source.type))
        for dim in reversed(profile.free):
            count = even_step(ceil_div(profile.sizes[dim], steps[dim]), room)
            steps[dim], room = steps[dim] * count, room // count
    elif write.number in schedule.stage and write.row is not None:
        # The result is transposed on its way out, which takes long rows.
        most = even_step(profile.sizes[write.row], target.l1_bytes // row_bytes)
        steps[write.row] *= ceil_div(most, steps[write.row])
    return replace(schedule, tiles=(tuple(steps),), static_tiles=True)


def column_tiles(profile: Profile, schedule: Schedule, target: Target) -> Schedule | None:
    """For a reduction down the columns of a large matrix: a few long rows at a time, as memory likes."""
    lane, last = schedule.lane, schedule.ordered(profile.folded)[-1]
    large = [t for t in profile.reads if t.footprint > target.l2_bytes and profile.reuse(t) <= _FEW_USES]
    is_wide = any(touch.row == lane and touch.strides[last] >= target.l1_bytes // 16 for touch in large)
    if lane is None or lane not in profile.free or schedule.stage or not is_wide or window_loops(profile.op):
        return None
    steps = [size if dim in profile.free else 0 for dim, size in enumerate(schedule.vector)]
    for dim in (dim for dim in profile.free if not large[0].moves(dim)):
        steps[dim] = profile.sizes[dim]
    tile_bytes = prod(filter(None, steps)) * bytes_of(profile.op.outputs[0].type)
    steps[lane], steps[last] = steps[lane] * max(target.l1_bytes // 2 // tile_bytes, 1), _STREAMS
    vector = tuple(1 if dim == last else size for dim, size in enumerate(schedule.vector))
    return replace(schedule, tiles=(tuple(steps),), vector=vector, static_tiles=True)


def row_tiles(profile: Profile, target: Target) -> Schedule:
    """For a reduction along rows: a few rows at a time, so that its consumers find them in the cache."""
    steps = [0] * len(profile.sizes)
    room = target.l1_bytes // 4 // (prod(profile.sizes[dim] for dim in profile.folded) * 4)
    for dim in reversed(profile.free):
        size, most = profile.sizes[dim], min(max(room, 4 if dim == profile.free[-1] else 1), 16)
        steps[dim] = max(n for n in (1, 2, 4, 8, 16, size) if n <= most and (size % n == 0 or n * 8 <= size))
        room = room // size if steps[dim] == size else 1
    return Schedule(tiles=(tuple(steps),), static_tiles=True)


def transpose_tiles(profile: Profile, schedule: Schedule) -> Schedule | None:
    """For a transpose: square blocks, so that both sides use whole cache lines while they have them."""
    lane = schedule.lane
    touches = (*profile.reads, *profile.writes)
    rows = [touch.row for touch in touches if lane is not None and touch.walks[lane] is Walk.STRIDED]
    if lane is None or not 0 < len(rows) < len(touches) or rows[0] is None or profile.switches:
        return None
    steps = [1] * len(profile.sizes)
    steps[lane], steps[rows[0]] = 64, 64
    if max(profile.sizes[lane], profile.sizes[rows[0]]) <= 128:
        return None
    return replace(schedule, tiles=(tuple(steps),), static_tiles=True)
