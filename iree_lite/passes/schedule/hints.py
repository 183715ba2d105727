"""Turns a hint, such as IREE's lowering_config, into a complete schedule.

IREE's sizes suit its own code generator, which neither packs operands nor transposes in registers. Its tiles
become outer levels around ours, rounded up to hold whole tiles of ours. Its register tile is kept if the cost
model finds it about as fast as our own.
"""

from dataclasses import replace

from iree_lite.analysis.schedule import Schedule, Sizes
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.choose import complete_schedule, model_of
from iree_lite.passes.schedule.dot import with_conversions
from iree_lite.passes.schedule.registers import choose_registers, why_scalar
from iree_lite.passes.schedule.tails import with_overlaps
from iree_lite.rewrite.structured_tiling import StructuredTiler
from iree_lite.rewrite.tiling import Tiler
from iree_lite.support.diagnostics import remark
from iree_lite.support.integers import round_up
from iree_lite.target.machines import Options


def _with_hinted_registers(
    tiler: StructuredTiler, hint: Schedule, rest: Schedule, options: Options
) -> Schedule:
    """`rest`, with the hint's register tile if that is worth keeping. Unrolling a reduction stays open."""
    kept = [dim in tiler.parallel or dim == hint.lane for dim in range(len(tiler.sizes))]
    vector = tuple(max(size, 1) if is_kept else 0 for size, is_kept in zip(hint.vector, kept))
    rest = with_conversions(tiler.op, rest, options)
    hinted = replace(rest, vector=vector, lane=hint.lane)

    model = model_of(tiler, rest)
    ours = choose_registers(model, rest, options, may_stage=True)
    theirs = choose_registers(model, hinted, options, may_stage=True)
    is_close = theirs.cost <= ours.cost * tuning.HINT_TOLERANCE
    if tiler.is_pointwise:  # Its cost is that of the lane loop, given the unrolling that we would choose.
        is_close &= all(given >= wanted for given, wanted in zip(vector, ours.schedule.vector))
    if is_close:
        return hinted
    remark(tiler.op, "the vector sizes of its lowering_config are not used: they would be slow")
    return rest


def _rounded_level(tiler: Tiler, level: Sizes, own: Schedule, options: Options) -> Sizes:
    """A hinted level of tiles, with each size rounded up to a multiple of our own tile.

    If we have no tiles, it is rounded to the register tile, and reduction loops stay whole.
    """
    if own.tiles:
        multiples = list(own.tiles[0])
    else:
        multiples = [size if dim in tiler.parallel else 0 for dim, size in enumerate(own.vector or level)]
        if own.lane in tiler.parallel and own.lane is not None:
            # A tile's rows should be runs that the hardware prefetches, if elements have 32 bits.
            run = options.target.prefetcher_run_bytes // 4
            multiples[own.lane] = round_up(run, multiples[own.lane])
    steps = (round_up(step, multiple) if multiple else 0 for step, multiple in zip(level, multiples))
    return tuple(step if step < size.high else 0 for step, size in zip(steps, tiler.sizes))


def schedule_from_hint(tiler: Tiler, hint: Schedule, options: Options, is_fused: bool) -> Schedule:
    """A schedule that follows the hint as far as that is fast. An op in another's nest follows that nest."""
    rest = replace(hint, tiles=(), vector=(), lane=None, lanes=None, hint=False)
    if is_fused:
        return complete_schedule(tiler, rest, options, is_fused)
    if hint.tiles:
        rest = rest.filled(collapse=1)
    if isinstance(tiler, StructuredTiler) and hint.vector and not why_scalar(tiler.op):
        rest = _with_hinted_registers(tiler, hint, rest, options)
    own = complete_schedule(tiler, rest, options)

    levels = [_rounded_level(tiler, level, own, options) for level in hint.tiles]
    whole = [size.high for size in tiler.sizes]
    if any(
        0 < given < n and used != given
        for pair in zip(hint.tiles, levels)
        for given, used, n in zip(*pair, whole)
    ):
        remark(tiler.op, "the tiles of its lowering_config are enlarged, to hold whole tiles of our own")
    tiles = tuple(dict.fromkeys([*filter(any, levels), *own.tiles]))
    static_tiles = own.static_tiles if own.tiles else bool(tiles)
    collapse = None if hint.tiles else own.collapse
    reopened = replace(
        own, tiles=tiles, static_tiles=static_tiles, collapse=collapse, overlap=(), complete=False
    )
    return replace(with_overlaps(reopened, tiler.sizes), complete=True)
