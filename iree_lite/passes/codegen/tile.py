"""The passes that tile: by each op's schedule, by sizes from the command line, or LinalgExt ops alone."""

from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.analysis.schedule import KEY, Schedule, schedule_of, set_schedule
from iree_lite.analysis.values import Facts
from iree_lite.dialects.upstream import linalg
from iree_lite.extensions import extension_of, has_loop_nest, loop_nest_ops, tiler_for
from iree_lite.extensions.base import Extension
from iree_lite.passes.base import Pass
from iree_lite.passes.codegen.loops import NestBuilder
from iree_lite.passes.schedule.choose import with_extension_tiles
from iree_lite.passes.schedule.configure import forced_tiles
from iree_lite.passes.schedule.fusion import FusionGroup, MayJoin, keeps_own_tiles, tiled_loops
from iree_lite.passes.schedule.tails import with_overlaps
from iree_lite.rewrite.structured_tiling import why_not_tileable
from iree_lite.rewrite.tiling import Spans, Tiler
from iree_lite.support.diagnostics import CompileError, missed, remark
from iree_lite.target.machines import Options


def _next_loops(tiler: Tiler, schedule: Schedule, options: Options) -> tuple[list[int], Schedule]:
    """The loops to build now for the first level of tiles, and the schedule that is left for each tile.

    A level's parallel loops come first, so that consumers can join them. Its reduction loops then remain.
    """
    steps, inner_levels = schedule.tiles[0], schedule.tiles[1:]
    loops = tiled_loops(tiler, schedule, sorted(tiler.parallel))
    if loops:
        reduction_steps = tuple(step if dim in tiler.reduction else 0 for dim, step in enumerate(steps))
        inner_levels = (reduction_steps, *inner_levels)
    else:
        loops = tiled_loops(tiler, schedule, tiler.reduction)
        outermost = [dim for dim in tiler.reduction if tiler.sizes[dim] != 1][:1]
        if loops and loops != outermost and not tiler.may_reorder(options.strict_fp):
            missed(
                tiler.op, "only the outermost reduction loop can be tiled without reordering the reduction"
            )
            loops = [dim for dim in loops if dim in outermost]
    return loops, replace(schedule, tiles=tuple(filter(any, inner_levels)))


def tile_op(op: Operation, may_join: MayJoin, options: Options) -> None:
    """Apply every level of an op's `tiles`, and then those of the ops that are fused with it."""
    tiler = tiler_for(op, Facts())
    if tiler is None:
        if isinstance(op, linalg.StructuredOp) and schedule_of(op, len(op.iterators)).tiles:
            missed(op, f"not tiled: {why_not_tileable(op)}")
        return
    schedule = tiler.schedule
    if isinstance(tiler, Extension) and schedule.vector:
        schedule = with_extension_tiles(tiler, schedule, options.target)
    if not schedule.tiles:
        return
    if schedule.static_tiles:
        schedule = with_overlaps(schedule, tiler.sizes)

    loops, rest = _next_loops(tiler, schedule, options)
    if not loops or any(size.high <= 0 for size in tiler.sizes):
        set_schedule(op, rest if rest.tiles else replace(rest, static_tiles=False))
        tile_op(op, may_join, options)
        return

    group = FusionGroup(tiler, loops, schedule.tiles[0], may_join)
    for member in group.members[1:]:
        remark(member.tiler.op, f"fused into the loop nest of {op.name}")
    if group.declined is not None and has_loop_nest(group.declined):
        remark(group.declined, f"not fused with {op.name}: it needs more than one tile of it at a time")
    for tile in NestBuilder(group, schedule.tiles[0], rest).build():
        if tile.parent is not None and KEY in tile.attributes:
            tile_op(tile, may_join, options)


@dataclass(frozen=True)
class TileAndFuse(Pass):
    """Tile each op by the `tiles` of its lowering_config, with its producers and consumers in its loops."""

    name = "tile-and-fuse"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in loop_nest_ops(module):
            if KEY in op.attributes:
                tile_op(op, keeps_own_tiles, options)


@dataclass(frozen=True)
class FuseLinalgExt(Pass):
    """Tile each LinalgExt op into one loop nest with its pads and its elementwise producers and consumers.

    The tile sizes come from the op's lowering_config, or else from the target's caches.
    """

    name = "fuse-linalgext"

    def run(self, module: ModuleOp, options: Options) -> None:
        def may_join(user: Tiler, spans: Spans) -> bool:
            return user.is_pointwise and keeps_own_tiles(user, spans)

        for op in filter(extension_of, loop_nest_ops(module)):
            extension = tiler_for(op, Facts())
            if not isinstance(extension, Extension):
                missed(op, "only tensors are fused, not memrefs")
                continue
            if KEY not in op.attributes:
                set_schedule(op, with_extension_tiles(extension, Schedule(), options.target))
            tile_op(op, may_join, options)


@dataclass(frozen=True)
class Tile(Pass):
    """Tile every linalg and LinalgExt op by `sizes`, one for each loop, outermost first. 0 leaves it whole.

    The default is 32 for the first three loops. With `fuse`, consumers share their producer's loops.
    """

    name = "tile"
    sizes: tuple[int, ...] = (32, 32, 32)
    fuse: bool = False

    def run(self, module: ModuleOp, options: Options) -> None:
        if min(self.sizes, default=0) < 0:
            raise CompileError(None, "tile sizes cannot be negative")
        for op in loop_nest_ops(module, reverse=not self.fuse):
            if tiler := tiler_for(op, Facts()):
                set_schedule(op, Schedule(tiles=forced_tiles(tiler, self.sizes)))
                tile_op(op, lambda *_: self.fuse, options)
            elif isinstance(op, linalg.StructuredOp):
                missed(op, f"not tiled: {why_not_tileable(op)}")
