"""Fetch the next panel of a network's weights from memory while this one is being used.

    scf.for %panel {                         scf.for %panel {
      scf.for %row {                           scf.for %row {
        scf.for %k {                   =>        scf.for %k {
          read %w[%panel, %k]                      prefetch %flat[start of the panel + its size + progress]
                                                   read %w[%panel, %k]

Otherwise the first row waits for all of a panel, and the memory is idle during the others. Past the last
panel lie the next dispatch's weights. A prefetch past the end of everything is harmless.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from math import prod

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, ModuleOp, i32
from xdsl.ir import SSAValue

from iree_lite.analysis.access import resolve
from iree_lite.analysis.index import Index, Symbol, linearize
from iree_lite.analysis.network import calls_by_callee, is_weight
from iree_lite.analysis.timeline import ancestors
from iree_lite.analysis.values import Facts, bytes_of, static_shape
from iree_lite.dialects.upstream import func, memref, scf, vector
from iree_lite.passes.base import Pass
from iree_lite.passes.builder import Builder
from iree_lite.passes.editing import find
from iree_lite.passes.memory import views
from iree_lite.support.target import LINE_BYTES, Options

_BURST_BYTES = 4 * LINE_BYTES
"""The most to ask for at once."""
_MIN_PANEL_BYTES = 2048
_INTO_L2 = 2


@dataclass(frozen=True)
class Loop:
    op: scf.ForOp
    trips: int
    number: Index
    """Of the current trip."""
    stride: int
    """How many elements an access moves in each trip."""


@dataclass(frozen=True)
class Panel:
    """A run of elements that some loops go through, again and again."""

    buffer: SSAValue
    start: Index
    size: int
    loops: Sequence[Loop]
    """Those that repeat it, and then those that go through it."""

    @property
    def trips(self) -> int:
        return prod(loop.trips for loop in self.loops)


def _panel(op: vector.TransferReadOp, facts: Facts) -> Panel | None:
    access = resolve(op.source, [facts.of(index) for index in op.indices], facts, lambda *_: True)
    if not is_weight(buffer := access.source) or not views.is_dense(buffer):
        return None
    address, loops = linearize(access.position, facts.shape(buffer)), list[Loop]()
    for loop in takewhile(lambda outer: isinstance(outer, scf.ForOp), ancestors(op)):
        assert isinstance(loop, scf.ForOp)
        counter, first, step = loop.body.block.args[0], facts.of(loop.lb), facts.of(loop.step).constant
        stride, length = address.stride(Symbol(counter)), (facts.of(loop.ub) - first).constant
        if (
            not step
            or not length
            or stride is None
            or stride < 0
            or (stride and loops and not loops[0].stride)
        ):
            break
        loops.insert(0, Loop(loop, -(-length // step), (facts.of(counter) - first) // step, stride * step))
        address = address.substitute({Symbol(counter): first})
    if not loops or loops[0].stride or not (moving := [loop for loop in loops if loop.stride]):
        return None
    size = max(loop.trips * loop.stride for loop in moving)
    is_dense = size <= prod(loop.trips for loop in moving) * min(loop.stride for loop in moving)
    return Panel(buffer, address, size, loops) if is_dense else None


def _prefetch(panel: Panel, facts: Facts) -> None:
    """In the outermost loop whose trips each have a small enough share of the next panel."""
    line, burst = (count // bytes_of(panel.buffer.type) for count in (LINE_BYTES, _BURST_BYTES))
    progress, share, block = Index(), panel.size, None
    for loop in panel.loops:
        progress, share, block = (
            progress * loop.trips + loop.number,
            -(-share // loop.trips),
            loop.op.body.block,
        )
        if share <= burst:
            break
    assert block is not None and block.first_op is not None
    b = Builder(block.first_op, facts)
    flat = views.collapse(b, panel.buffer, [list(range(len(static_shape(panel.buffer))))])
    assert flat is not None
    for offset in range(0, min(share, burst), line):
        b.create(
            memref.PrefetchOp,
            [flat, b.index(panel.start + panel.size + progress * share + offset)],
            isWrite=BoolAttr.from_bool(False),
            localityHint=IntegerAttr(_INTO_L2, i32),
            isDataCache=BoolAttr.from_bool(True),
        )


def _panels(function: func.FuncOp, facts: Facts) -> list[Panel]:
    """Of the nests that go through one panel, such as those of a peeled loop, the longest."""
    found: dict[object, Panel] = {}
    for op in find(function, vector.TransferReadOp):
        if (panel := _panel(op, facts)) and panel.size * bytes_of(panel.buffer.type) >= _MIN_PANEL_BYTES:
            key = panel.buffer, panel.start - panel.start.offset % panel.size
            if key not in found or panel.trips > found[key].trips:
                found[key] = panel
    return list(found.values())


@dataclass(frozen=True)
class PrefetchWeights(Pass):
    """Prefetch the packed weights of formed dispatches, if together they overflow the L2 cache."""

    name = "prefetch-weights"

    def run(self, module: ModuleOp, options: Options) -> None:
        calls = calls_by_callee(module)
        sizes = (
            prod(static_shape(weight)) * bytes_of(weight.type) * len(sites)
            for function, sites in calls.items()
            for weight in filter(is_weight, function.args)
        )
        for function in calls if sum(sizes) > options.target.l2_bytes else ():
            for panel in _panels(function, facts := Facts()):
                _prefetch(panel, facts)
