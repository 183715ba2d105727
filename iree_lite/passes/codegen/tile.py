"""The passes that tile: by each op's schedule, by sizes from the command line, or LinalgExt ops alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.analysis.schedule import KEY, Schedule, schedule_of, set_schedule
from iree_lite.analysis.values import Facts
from iree_lite.dialects import linalg_ext
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.base import Pass
from iree_lite.passes.codegen.groups import Group, is_light, tiler_for
from iree_lite.passes.codegen.loops import NestBuilder
from iree_lite.passes.codegen.structured import StructuredTiler
from iree_lite.passes.schedule.extensions import extension_schedule
from iree_lite.rewrite.editing import find
from iree_lite.rewrite.tiling import Spans, Tiler
from iree_lite.support.diagnostics import CompileError, missed, remark
from iree_lite.target.machines import Options

Joins = Callable[[Tiler, Spans], bool]
ROOTS = (linalg.StructuredOp, linalg_ext.LinalgExtOp)


def schedule_for(tiler: Tiler) -> Schedule | None:
    schedule = schedule_of(tiler.op, len(tiler.sizes))
    if schedule and schedule.vector and not isinstance(tiler, StructuredTiler):
        return replace(schedule, tiles=(*schedule.tiles, schedule.vector), vector=(), lane=None)
    return schedule


def keeps_own_tiles(consumer: Tiler, spans: Spans) -> bool:
    """A reduction with tiles of its own joins another's nest only if that leaves them as large."""
    schedule = schedule_for(consumer) or Schedule()
    if is_light(consumer.op) or not schedule.tiles:
        return not schedule.stream or bool(schedule.tiles)  # A streamed copy wants the whole tile at once.
    return all(0 < schedule.tiles[0][dim] <= size.high for dim, (_, size) in spans.items())


def tiled_loops(tiler: Tiler, schedule: Schedule, loops: list[int]) -> list[int]:
    """Those of the loops that the first level splits, in order."""
    steps = schedule.tiles[0]
    return [dim for dim in schedule.ordered(loops) if 0 < steps[dim] < tiler.sizes[dim].high]


def tile_op(op: Operation, joins: Joins, options: Options) -> None:
    """Apply every level of an op's schedule: first to its independent loops, then to its reductions."""
    tiler = tiler_for(op, Facts())
    if tiler is None and isinstance(op, linalg.StructuredOp):
        return missed(op, f"not tiled: {StructuredTiler.why_not(op)}")
    if tiler is None or (schedule := schedule_for(tiler)) is None or not schedule.tiles:
        return None
    steps, later = schedule.tiles[0], schedule.tiles[1:]
    folded = tiler.carried
    if loops := tiled_loops(tiler, schedule, sorted(tiler.free)):
        later = (tuple(step if dim in folded else 0 for dim, step in enumerate(steps)), *later)
    elif loops := tiled_loops(tiler, schedule, folded):
        first = [dim for dim in folded if tiler.sizes[dim] != 1][:1]
        if loops != first and not tiler.may_reorder(options.strict_fp):
            missed(op, "only the outermost reduction loop can be tiled without reordering the reduction")
            loops = [dim for dim in loops if dim in first]
    rest = replace(schedule, tiles=tuple(level for level in later if any(level)))
    if not loops or any(size.high <= 0 for size in tiler.sizes):
        set_schedule(op, rest if rest.tiles else replace(rest, static_tiles=False))
        return tile_op(op, joins, options)
    group = Group(tiler, loops, steps, joins)
    for member in group.members[1:]:
        remark(member.tiler.op, f"fused into the loop nest of {op.name}")
    if group.declined is not None and isinstance(group.declined, ROOTS):
        remark(group.declined, f"not fused with {op.name}: it needs more than one tile of it at a time")
    for tile in NestBuilder(group, steps, rest).build():
        if tile.parent is not None and KEY in tile.attributes:
            tile_op(tile, joins, options)
    return None


@dataclass(frozen=True)
class TileAndFuse(Pass):
    """Tile each op by the `tiles` of its lowering_config, with its producers and consumers in its loops."""

    name = "tile-and-fuse"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in find(module, ROOTS):
            if KEY in op.attributes:
                tile_op(op, keeps_own_tiles, options)


@dataclass(frozen=True)
class FuseLinalgExt(Pass):
    """Tile each LinalgExt op into one loop nest with its pads and its elementwise producers and consumers.

    The tile sizes come from the op's lowering_config, or else from the target's caches.
    """

    name = "fuse-linalgext"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in find(module, linalg_ext.LinalgExtOp):
            if (tiler := tiler_for(op, Facts())) is None:
                missed(op, "only tensors are fused, not memrefs")
                continue
            if schedule_for(tiler) is None:
                set_schedule(op, extension_schedule(tiler, options.target))
            tile_op(op, lambda user, spans: is_light(user.op) and keeps_own_tiles(user, spans), options)


def forced_schedule(tiler: Tiler, sizes: tuple[int, ...]) -> Schedule:
    """One level of the given sizes. Loops that the list does not reach stay whole."""
    return Schedule(tiles=((*sizes, *[0] * len(tiler.sizes))[: len(tiler.sizes)],))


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
        for op in find(module, ROOTS, reverse=not self.fuse):
            if (tiler := tiler_for(op, Facts())) is not None:
                set_schedule(op, forced_schedule(tiler, self.sizes))
            tile_op(op, lambda *_: self.fuse, options)
