"""Write a lowering_config on each op that roots a loop nest. Later passes obey it."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.analysis.network import window_loops
from iree_lite.analysis.schedule import KEY, Schedule, set_schedule
from iree_lite.analysis.values import Facts
from iree_lite.dialects import linalg_ext
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.base import Pass
from iree_lite.passes.codegen.groups import Group, tiler_for
from iree_lite.passes.codegen.tile import ROOTS, forced_schedule, keeps_own_tiles, schedule_for, tiled_loops
from iree_lite.passes.schedule.caches import column_tiles, contraction_tiles, row_tiles, transpose_tiles
from iree_lite.passes.schedule.extensions import extension_schedule
from iree_lite.passes.schedule.profile import Profile
from iree_lite.passes.schedule.registers import register_schedule, why_scalar
from iree_lite.rewrite.editing import find
from iree_lite.rewrite.tiling import Tiler
from iree_lite.target.machines import Options


def choose(tiler: Tiler, options: Options, is_fused: bool) -> Schedule | None:
    """The schedule of an op, if it needs one. `is_fused` says that it is in an earlier op's nest."""
    op, target = tiler.op, options.target
    if isinstance(op, linalg_ext.LinalgExtOp):
        return extension_schedule(tiler, target)
    if not isinstance(op, linalg.StructuredOp) or why_scalar(op) or 0 in tiler.sizes:
        return None
    profile = Profile(op)
    if not profile.folded:
        return None if is_fused else transpose_tiles(profile, register_schedule(profile, options))
    schedule = register_schedule(profile, options, may_stage=True)
    if not is_fused and (columns := column_tiles(profile, schedule, target)):
        return columns
    has_reuse = sum(profile.reuse(touch) > 1 for touch in profile.reads) > 1
    if schedule.stage or has_reuse or window_loops(op):
        return contraction_tiles(profile, schedule, target)
    if is_fused or not profile.free or not op.results:
        return None
    rows = row_tiles(profile, target)
    is_along_rows = all(
        touch.row not in profile.free for touch in profile.reads if touch.moves(profile.folded[-1])
    )
    return rows if is_along_rows and len(_members(tiler, rows)) > 1 else None


def _members(tiler: Tiler, schedule: Schedule) -> list[Operation]:
    if not schedule.tiles or not (loops := tiled_loops(tiler, schedule, tiler.free)):
        return []
    return [member.tiler.op for member in Group(tiler, loops, schedule.tiles[0], keeps_own_tiles).members]


@dataclass(frozen=True)
class Configure(Pass):
    """Choose tiles, lanes, unrolling and staging for the target, as each root's lowering_config.

    An op that has one keeps it, unless `reconfigure` is set. `sizes` forces every op's tile sizes instead.
    """

    name = "configure"
    reconfigure: bool = False
    sizes: tuple[int, ...] = ()

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in module.walk() if self.reconfigure or self.sizes else ():
            op.attributes.pop(KEY, None)
        fused: set[Operation] = set()
        for op in find(module, ROOTS):
            if (tiler := tiler_for(op, Facts())) is None:
                continue
            schedule = schedule_for(tiler)
            if schedule is None:
                schedule = (
                    forced_schedule(tiler, self.sizes) if self.sizes else choose(tiler, options, op in fused)
                )
                set_schedule(op, schedule or Schedule())
            fused.update(_members(tiler, schedule) if schedule and op not in fused else ())
