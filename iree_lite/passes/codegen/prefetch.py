"""Insert the prefetches that `schedule/prefetches.py` chooses."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, ModuleOp, i32
from xdsl.ir import SSAValue

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import Facts, static_shape
from iree_lite.dialects.upstream import memref
from iree_lite.passes.base import Pass
from iree_lite.passes.schedule.prefetches import PanelPrefetch, plan_prefetches
from iree_lite.rewrite import views
from iree_lite.rewrite.builder import Builder
from iree_lite.target.machines import Options

_INTO_L1, _INTO_L2 = 3, 2
"""The locality hints of memref.prefetch."""


def _prefetch(b: Builder, buffer: SSAValue, position: Sequence[Index], locality: int, is_write: bool) -> None:
    b.create(
        memref.PrefetchOp,
        [buffer, *map(b.index, position)],
        isWrite=BoolAttr.from_bool(is_write),
        localityHint=IntegerAttr(locality, i32),
        isDataCache=BoolAttr.from_bool(True),
    )


def _fetch_panel(panel: PanelPrefetch, facts: Facts) -> None:
    loop = panel.loop
    b = Builder(loop.op.body.block.first_op or loop.op, facts)
    flat = views.collapse(b, panel.buffer, [list(range(len(static_shape(panel.buffer))))])
    if flat is None:
        return

    def fetch() -> list[SSAValue]:
        for offset in panel.offsets:
            _prefetch(b, flat, [offset], _INTO_L2, is_write=False)
        return []

    phase = (loop.index - loop.start) // loop.step % panel.period
    b.branch(b.cmpi("eq", b.index(phase), b.constant(0)) if phase.terms else None, fetch, list)


@dataclass(frozen=True)
class Prefetch(Pass):
    """Prefetch a reduction's next panel, and strided accesses, in data that overflows the L2 cache."""

    name = "prefetch"

    def run(self, module: ModuleOp, options: Options) -> None:
        facts = Facts()
        strided, panels = plan_prefetches(module, facts, options.target)
        for each in strided:
            access = each.access
            _prefetch(Builder(access.op, facts), access.buffer, each.position, _INTO_L1, not access.is_read)
        for panel in panels:
            _fetch_panel(panel, facts)
