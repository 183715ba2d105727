"""Completes the schedule of one op, in the order: conversions, register tile, cache tiles, tails.

Whatever the given schedule states is kept, and the rest is chosen to suit it.
"""

from collections.abc import Sequence
from dataclasses import replace

from iree_lite.analysis.index import Index, minimum
from iree_lite.analysis.network import window_loops
from iree_lite.analysis.schedule import Schedule, Sizes
from iree_lite.extensions.base import Extension
from iree_lite.passes.schedule import caches, tuning
from iree_lite.passes.schedule.collapse import collapsed_sizes, loops_to_collapse
from iree_lite.passes.schedule.dot import with_conversions
from iree_lite.passes.schedule.fusion import nest_group
from iree_lite.passes.schedule.loads import packed_loop
from iree_lite.passes.schedule.model import NestModel
from iree_lite.passes.schedule.registers import choose_registers, why_scalar
from iree_lite.passes.schedule.tails import with_overlaps
from iree_lite.rewrite.structured_tiling import StructuredTiler
from iree_lite.rewrite.tiling import Tiler
from iree_lite.target.machines import Options, Target


def _grouped_sizes(sizes: Sequence[Index], schedule: Schedule) -> list[Index]:
    """The sizes of the loops when the `dot` loop counts groups."""
    return [
        size.ceildiv(schedule.dot_group) if dim in schedule.dot else size for dim, size in enumerate(sizes)
    ]


def _tile_sizes(sizes: Sequence[Index], levels: Sequence[Sizes]) -> list[Index]:
    """The sizes of a whole innermost tile."""
    for level in levels:
        sizes = [minimum(size, step) if step else size for size, step in zip(sizes, level)]
    return list(sizes)


def model_of(tiler: StructuredTiler, schedule: Schedule) -> NestModel:
    """The model of the loops that are left inside a schedule's tiles."""
    sizes = _tile_sizes(_grouped_sizes(tiler.sizes, schedule), schedule.tiles)
    return NestModel(tiler.op, collapsed_sizes(sizes, schedule.collapse), schedule)


def _finished(schedule: Schedule, sizes: Sequence[Index], is_contraction: bool = False) -> Schedule:
    schedule = schedule.filled(static_tiles=bool(schedule.tiles), prefetch=tuning.PREFETCH_LINES)
    sizes = collapsed_sizes(_grouped_sizes(sizes, schedule), schedule.collapse)
    return replace(with_overlaps(schedule, sizes, is_contraction), complete=True)


def with_registers_only(tiler: StructuredTiler, given: Schedule, options: Options) -> Schedule:
    """Complete a schedule without adding tiles or copies. An op with no tiles may have its loops merged."""
    if not given.tiles and not given.vector:
        given = given.filled(collapse=loops_to_collapse(tiler.op, tiler.sizes, options.target))
    return _finished(choose_registers(model_of(tiler, given), given, options).schedule, tiler.sizes)


def _within_given_tiles(tiler: StructuredTiler, given: Schedule, options: Options) -> Schedule:
    """An input is only packed if each tile starts on a block of the packed copy."""
    schedule = choose_registers(model_of(tiler, given), given, options, may_stage=True).schedule

    def is_aligned(number: int) -> bool:
        dim = packed_loop(tiler.op, number, schedule) if number < len(tiler.op.inputs) else None
        return dim is None or all(level[dim] % schedule.vector[dim] == 0 for level in given.tiles)

    if not given.states("stage"):
        schedule = replace(schedule, stage=tuple(filter(is_aligned, schedule.stage)))
    return _finished(schedule, tiler.sizes)


def _pointwise_schedule(tiler: StructuredTiler, given: Schedule, options: Options) -> Schedule:
    model = model_of(tiler, given)
    schedule = choose_registers(model, given, options).schedule
    if tiles := caches.transpose_tiles(model, schedule, options.target):
        return _finished(replace(schedule, tiles=(tiles,)), tiler.sizes)
    return with_registers_only(tiler, given, options)


def _reduction_schedule(
    tiler: StructuredTiler, given: Schedule, options: Options, is_fused: bool
) -> Schedule:
    model, target = model_of(tiler, given), options.target
    schedule = choose_registers(model, given, options, may_stage=True).schedule
    if (
        not is_fused
        and not given.vector
        and (by_columns := caches.with_column_tiles(model, schedule, target))
    ):
        return _finished(by_columns, tiler.sizes)
    if schedule.stage or model.is_contraction or window_loops(tiler.op):
        tiles = caches.contraction_tiles(model, schedule, target)
        blocks = caches.row_blocks(model, schedule, tiles, target)
        schedule = replace(schedule, tiles=(blocks, tiles) if blocks else (tiles,))
        return _finished(schedule, tiler.sizes, model.is_contraction)
    if is_fused:
        return given

    # Any other reduction reads each element once, so tiles only pay if consumers share them.
    if tiler.op.results and (rows := caches.row_tiles(model, target)):
        by_rows = replace(given, tiles=(rows,))
        if (group := nest_group(tiler, by_rows)) and len(group.members) > 1:
            return with_registers_only(tiler, by_rows, options)
    return with_registers_only(tiler, given, options)


def with_decomposition(extension: Extension, given: Schedule, target: Target) -> Schedule:
    """Fill in the `lane` and the `block` that an extension op's decomposition reads."""
    if given.block is not None:
        return given
    hint = extension.resized(_tile_sizes(extension.sizes, given.tiles)).decomposition_hint(target)
    return replace(given, block=hint.block, lane=hint.lane if given.lane is None else given.lane)


def with_extension_tiles(extension: Extension, given: Schedule, target: Target) -> Schedule:
    """Fill in an extension op's tiles from its hints. It has no register tile: `vector` is one more level."""
    if given.vector:
        given = replace(given, tiles=(*given.tiles, given.vector), vector=(), lane=None)
    if given.states("tiles"):
        return given
    hint = extension.tile_hint(target)
    chosen = given.filled(
        tiles=hint.tiles, order=hint.order, static_tiles=hint.static_tiles, stream=hint.stream
    )
    return chosen if chosen.static_tiles else replace(chosen, off=chosen.off | {"static_tiles"})


def complete_schedule(tiler: Tiler, given: Schedule, options: Options, is_fused: bool = False) -> Schedule:
    """Fill in all that a schedule leaves open. `is_fused` says that the op is in an earlier op's nest.

    Such an op is left open unless it wants tiles of its own: its register tile has to suit the tile that
    it gets there.
    """
    if given.complete:
        return given
    if isinstance(tiler, Extension):
        tiled = with_extension_tiles(tiler, given, options.target)
        return _finished(with_decomposition(tiler, tiled, options.target), tiler.sizes)

    assert isinstance(tiler, StructuredTiler)
    if (is_fused and tiler.is_pointwise) or 0 in tiler.sizes:
        return given
    if why_scalar(tiler.op):
        return replace(given.filled(vector=(1,) * len(tiler.sizes)), complete=True)
    given = with_conversions(tiler.op, given, options)
    if given.states("tiles"):
        return _within_given_tiles(tiler, given, options)
    if tiler.is_pointwise:
        return _pointwise_schedule(tiler, given, options)
    return _reduction_schedule(tiler, given, options, is_fused)
