"""Write a lowering_config on each op that roots a loop nest. Later passes obey it."""

from dataclasses import dataclass, replace
from math import prod

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.analysis.schedule import KEY, Schedule, set_schedule
from iree_lite.analysis.values import Facts, bytes_of
from iree_lite.dialects import linalg_ext
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.base import Pass
from iree_lite.passes.editing import find
from iree_lite.passes.schedule.extensions import extension_schedule
from iree_lite.passes.schedule.profile import Profile, Walk
from iree_lite.passes.schedule.registers import register_schedule, why_scalar
from iree_lite.passes.schedule.transforms import even_step
from iree_lite.passes.tiling.groups import Group, tiler_for
from iree_lite.passes.tiling.protocol import Tiler
from iree_lite.passes.tiling.tile import ROOTS, forced_schedule, keeps_own_tiles, schedule_for, tiled_loops
from iree_lite.support.target import Options, Target


def _register_tiles(profile: Profile, schedule: Schedule, target: Target) -> Schedule:
    """For an op that reuses its operands: one register tile at a time, with its consumers right behind."""
    steps = [size if dim in profile.free else 0 for dim, size in enumerate(schedule.vector)]
    row = profile.writes[0].row
    if profile.writes[0].number in schedule.stage and row is not None:
        # The result is transposed on its way out, which takes long rows.
        most = target.l1_bytes // 2 // (steps[schedule.lane or 0] * bytes_of(profile.op.outputs[0].type))
        steps[row] *= -(-even_step(profile.sizes[row], most) // steps[row])
    return replace(schedule, tiles=(tuple(steps),), static_tiles=True)


def _row_tiles(profile: Profile, target: Target) -> Schedule:
    """For a reduction along rows: a few rows at a time, so that its consumers find them in the cache."""
    steps = [0] * len(profile.sizes)
    room = target.l1_bytes // 4 // (prod(profile.sizes[dim] for dim in profile.folded) * 4)
    for dim in reversed(profile.free):
        size = profile.sizes[dim]
        steps[dim] = max(
            step for step in range(1, min(size, max(room, 1), 16) + 1) if size % step == 0 or step * 8 <= size
        )
        room = room // size if steps[dim] == size else 1
    return Schedule(tiles=(tuple(steps),), static_tiles=True)


def _transpose_tiles(profile: Profile, schedule: Schedule) -> Schedule | None:
    """For a transpose: square blocks, so that both sides use whole cache lines while they have them."""
    lane = schedule.lane
    rows = [
        t.row for t in (*profile.reads, *profile.writes) if lane is not None and t.walks[lane] is Walk.STRIDED
    ]
    if lane is None or not rows or rows[0] is None or profile.switches:
        return None
    steps = [1] * len(profile.sizes)
    steps[lane], steps[rows[0]] = 64, 64
    if max(profile.sizes[lane], profile.sizes[rows[0]]) <= 128:
        return None
    return replace(schedule, tiles=(tuple(steps),), static_tiles=True)


def choose(tiler: Tiler, options: Options, is_fused: bool) -> Schedule | None:
    """The schedule of an op, if it needs one. `is_fused` says that it is in an earlier op's nest."""
    op, target = tiler.op, options.target
    if isinstance(op, linalg_ext.LinalgExtOp):
        return extension_schedule(tiler, target)
    if not isinstance(op, linalg.StructuredOp) or why_scalar(op) or 0 in tiler.sizes:
        return None
    profile = Profile(op)
    if not profile.folded:
        return None if is_fused else _transpose_tiles(profile, register_schedule(profile, options))
    schedule = register_schedule(profile, options)
    has_reuse = sum(profile.reuse(touch) > 1 for touch in profile.reads) > 1
    if schedule.stage or has_reuse:
        return _register_tiles(profile, schedule, target)
    if is_fused or not profile.free or not op.results:
        return None
    rows = _row_tiles(profile, target)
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
    """Choose tiles, lanes, unrolling and staging from the target, and write them as each root's lowering_config.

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
