"""Write a complete schedule on each op that roots a loop nest. Code generation obeys it.

An op that is planned inside another's nest gets only `fuse`. It, and the ops that code generation makes, get
their register tiles from a second pass, once the shapes of their tiles are known.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.analysis.access import is_view
from iree_lite.analysis.schedule import KEY, Schedule, set_schedule
from iree_lite.analysis.values import Facts
from iree_lite.dialects.upstream import linalg, scf
from iree_lite.extensions import has_loop_nest, tiler_for
from iree_lite.passes.base import Pass
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.choose import complete_schedule, with_registers_only
from iree_lite.passes.schedule.chunks import ChunkPlanner, is_stored
from iree_lite.passes.schedule.fusion import nest_group
from iree_lite.passes.schedule.hints import schedule_from_hint
from iree_lite.passes.schedule.registers import scalar_schedule, why_scalar
from iree_lite.passes.schedule.versions import choose_versions
from iree_lite.passes.schedule.words import remark_on_schedules
from iree_lite.rewrite.editing import find
from iree_lite.rewrite.structured_tiling import StructuredTiler
from iree_lite.rewrite.tiling import Tiler
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.machines import Options


def forced_tiles(tiler: Tiler, sizes: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    """One level of the given sizes. Loops that the list does not reach stay whole."""
    if min(sizes, default=0) < 0:
        raise CompileError(None, "tile sizes cannot be negative")
    loops = len(tiler.sizes)
    return ((*sizes, *[0] * loops)[:loops],)


def drop_schedules(root: Operation) -> None:
    for op in root.walk():
        op.attributes.pop(KEY, None)


def _as_fused(given: Schedule) -> Schedule:
    """The schedule of a pointwise op inside another's nest. Mere hints are of no use there."""
    return replace(Schedule() if given.hint else given, fuse=True)


def _may_merge_with_generated_op(tiler: Tiler) -> bool:
    """Whether an op may yet merge with a copy or a piece of a decomposition, and so change its accesses."""
    for producer in (tiler_for(operand.owner, tiler.facts) for operand in tiler.op.operands):
        if isinstance(producer, StructuredTiler):
            if any(number >= len(producer.op.inputs) for number in producer.schedule.stage):
                return True
        elif producer is not None and has_loop_nest(producer.op):
            return True
    return False


class _Scheduler:
    """Visits the ops in order, so that each root is planned before its consumers."""

    def __init__(self, options: Options, forced_sizes: tuple[int, ...], chunks: ChunkPlanner) -> None:
        self.options, self.forced_sizes, self.chunks = options, forced_sizes, chunks
        self.fused = set(chunks.followers)
        """The ops that are planned inside another op's loops."""
        self.original_schedules: dict[Operation, Schedule] = {}
        """What the input said for each op that has been visited."""

    def visit(self, tiler: Tiler) -> None:
        """Schedule one op. The producers that its nest takes in lose the schedules that they got earlier."""
        op, whole = tiler.op, tiler
        given = self.original_schedules[op] = tiler.schedule
        if op in self.chunks.chunk_sizes:
            tiler = tiler.resized(self.chunks.chunk_sizes[op])
        may_be_fused = tiler.is_pointwise and given.fuse is not False and not given.chunks
        if may_be_fused and op in self.fused:
            set_schedule(op, _as_fused(given))
            return

        schedule = self._schedule(tiler, given)
        is_open = not (given.states("versions") or given.tiles or given.vector or self.forced_sizes)
        if is_open and op not in self.fused:
            schedule = replace(schedule, versions=choose_versions(whole, schedule, self.options))
        if may_be_fused and not schedule.tiles and _may_merge_with_generated_op(tiler):
            schedule = _as_fused(given)
        elif op in self.fused:
            schedule = replace(schedule, fuse=True)
        set_schedule(op, schedule)

        if group := nest_group(tiler, schedule):
            self.fused.update(member.tiler.op for member in group.members[1:])
            for producer in group.producers():
                if (
                    producer.op in self.original_schedules
                    and not is_view(producer.op)
                    and not producer.schedule.chunks
                ):
                    set_schedule(producer.op, _as_fused(self.original_schedules[producer.op]))

    def _schedule(self, tiler: Tiler, given: Schedule) -> Schedule:
        is_fused = tiler.op in self.fused or (given.fuse is True and not given.tiles)
        if self.forced_sizes:
            given = replace(given, tiles=forced_tiles(tiler, self.forced_sizes))
        is_tile = given.vector and not given.tiles and isinstance(tiler.op.parent_op(), scf.ForOp)
        if is_tile and not given.hint:  # It is what an earlier run of the tiling pass left.
            return given
        choose = schedule_from_hint if given.hint else complete_schedule
        return choose(tiler, given, self.options, is_fused)


@dataclass(frozen=True)
class Configure(Pass):
    """Choose conversions, chunks, staging, tiles, fusion and registers, as each op's lowering_config.

    What a config already says is kept, unless `reconfigure` is set. `sizes` forces every op's tile sizes.
    Chunks are chosen if there are threads; `min-cycles` and `max-bytes` are as for --distribute.
    """

    name = "configure"
    reconfigure: bool = False
    sizes: tuple[int, ...] = ()
    min_cycles: int = tuning.MIN_CHUNKED_CYCLES
    max_bytes: int = 0

    def run(self, module: ModuleOp, options: Options) -> None:
        if self.reconfigure or self.sizes:
            drop_schedules(module)
        self.schedule(list(find(module, Operation)), options)
        remark_on_schedules(module)

    def schedule(self, ops: Sequence[Operation], options: Options) -> None:
        chunks = ChunkPlanner(options, self.min_cycles, self.max_bytes)
        if options.threads:
            chunks.plan(ops)
            for tiler in chunks.unsplit:
                if has_loop_nest(tiler.op):
                    set_schedule(tiler.op, replace(tiler.schedule, off=tiler.schedule.off | {"chunks"}))

        scheduler = _Scheduler(options, self.sizes, chunks)
        for op in filter(has_loop_nest, ops):
            if is_view(op) and not is_stored(op.results[0]):
                continue
            if tiler := tiler_for(op, Facts()):
                scheduler.visit(tiler)
            elif isinstance(op, linalg.StructuredOp) and KEY not in op.attributes:
                set_schedule(op, scalar_schedule(op))


@dataclass(frozen=True)
class ConfigureRegisters(Pass):
    """Choose a register tile for each op that has none: fused ops, copies, and pieces of decomposed ops."""

    name = "configure-registers"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in find(module, linalg.StructuredOp):
            tiler = None if is_view(op) or why_scalar(op) else tiler_for(op, Facts())
            if isinstance(tiler, StructuredTiler) and not tiler.schedule.vector and 0 not in tiler.sizes:
                given = replace(tiler.schedule, tiles=(), dot=(), widen=(), complete=False)
                set_schedule(op, with_registers_only(tiler, given, options))


@dataclass(frozen=True)
class DropSchedules(Pass):
    """Remove every lowering_config."""

    name = "drop-schedules"

    def run(self, module: ModuleOp, options: Options) -> None:
        drop_schedules(module)
