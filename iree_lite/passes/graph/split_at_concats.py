"""Split an elementwise op that reads a concatenation, so that each piece can fuse with what makes its part.

    %c = concat(-%x[32 : 64], %x[0 : 32])     =>     %r = concat(-%x[32 : 64] * %s[0 : 32],
    %r = %c * %s                                                  %x[0 : 32] * %s[32 : 64])

The concatenation moves down a chain of such ops, and is stored once, at its end. An exporter's rotary
embedding thus becomes one pass over the heads, where it was five.
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.index import Index
from iree_lite.analysis.network import moved_operand
from iree_lite.analysis.schedule import KEY
from iree_lite.analysis.structured import is_elementwise, is_read, on_tensors
from iree_lite.analysis.values import Facts, Slice, bytes_of, static_shape
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.extensions import tiler_for
from iree_lite.passes.base import Pass
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, replace
from iree_lite.rewrite.generics import why_pinned
from iree_lite.rewrite.reshapes import uncast
from iree_lite.rewrite.tiling import SliceTiler, Spans, Tiler
from iree_lite.support.diagnostics import remark
from iree_lite.target.machines import Options

MAX_PARTS = 3
"""Each gets its own copy of the ops."""
MIN_ROW = 8
"""Shorter rows would not fill a vector."""
MAX_DEPTH = 4
"""How many producers in a row are split along with an op."""

Parts = dict[Slice, SSAValue]


def parts_of(value: SSAValue, facts: Facts) -> Parts:
    """The few parts that a tensor is made of along one axis, in order. Empty if it is no such tensor."""
    while isinstance(value.owner, tensor.CastOp) and value.has_one_use():
        value = value.owner.operands[0]
    whole, found = facts.shape(value), []
    while isinstance(op := value.owner, tensor.InsertSliceOp) and len(found) < MAX_PARTS:
        if not value.has_one_use() or len(static_shape(op.source)) != len(whole):
            return {}
        found.insert(0, (facts.slice(op), op.source))
        value = op.dest
    if len(found) < 2 or not isinstance(value.owner, tensor.EmptyOp):
        return {}

    axes = [axis for axis, size in enumerate(found[0][0].sizes) if size != whole[axis]]
    if len(axes) != 1 or whole[axis := axes[0]].terms:
        return {}
    offsets, sizes = [Index()] * len(whole), list(whole)
    for box, _ in found:
        sizes[axis] = box.sizes[axis]
        if box != Slice.dense(offsets, sizes) or not sizes[axis].constant:
            return {}
        offsets[axis] += sizes[axis]
    return dict(found) if offsets[axis] == whole[axis] else {}


def _is_splittable(op: object) -> bool:
    if not isinstance(op, linalg.StructuredOp) or len(op.results) != 1 or KEY in op.attributes:
        return False
    return on_tensors(op) and is_elementwise(op) and is_side_effect_free(op) and not why_pinned(op)


def _tiles_to_split_into(tiler: Tiler[linalg.StructuredOp]) -> list[Spans]:
    """One for each part of a concatenation, if the op's result takes no more room than that."""
    op = tiler.op
    for number, value in enumerate(op.inputs):
        is_whole = op.maps[number] == op.maps[-1] and bytes_of(op.results[0].type) <= bytes_of(value.type)
        parts = parts_of(value, tiler.facts) if is_whole and is_read(op, number) else {}
        if parts and all(box.sizes[-1].high >= MIN_ROW for box in parts):
            return [tiler.spans_for(tiler.result_loops(0), value, box) or {} for box in parts]
    return []


class _Splitter:
    """`is_own` says that no other part of the split op needs a tensor, and `depth` counts the producers."""

    def __init__(self, root: Tiler) -> None:
        self.root, self.b = root, Builder(root.op, root.facts)

    def _may_recompute(self, value: SSAValue) -> bool:
        """Whether tiles of a tensor's producer would repeat no arithmetic."""
        op = value.owner
        if not isinstance(op, Operation) or op.parent is not self.root.op.parent:
            return False
        if isinstance(op, tensor.ExtractSliceOp):
            return value.has_one_use() and SliceTiler.accepts(op, self.b.facts)
        return _is_splittable(op) and (value.has_one_use() or moved_operand(op) is not None)

    def _piece(self, value: SSAValue, box: Slice, depth: int, is_own: bool) -> SSAValue:
        facts = self.b.facts
        if part := parts_of(value, facts).get(box):
            return self._piece(part, Slice.whole(box.sizes), depth, is_own=True)
        is_shared = not is_own and box == Slice.whole(facts.shape(value))
        may_tile = depth < MAX_DEPTH and not is_shared and self._may_recompute(value)
        if may_tile and (tiler := tiler_for(value.owner, facts)):
            return self._tile(tiler, tiler.box_for_result(value, box), depth + 1, is_own)
        return shaped.extract_slice(self.b, value, box)

    def _tile(self, tiler: Tiler, box: Slice, depth: int = 0, is_own: bool = False) -> SSAValue:
        tile = tiler.tile(self.b, box, lambda n, part: self._piece(tiler.op.operands[n], part, depth, is_own))
        return tile if isinstance(tile, SSAValue) else tile.results[0]

    def split(self, tiles: list[Spans]) -> None:
        b, root = self.b, self.root
        boxes = [root.box(spans) for spans in tiles]
        parts = [self._tile(root, box) for box in boxes]
        joined = shaped.empty_like(b, root.op.results[0])
        for box, part in zip(boxes, parts):
            joined = shaped.insert_slice(b, part, joined, root.result_box(0, box))
        replace(root.op, [joined])


@dataclass(frozen=True)
class SplitAtConcats(Pass):
    """Split elementwise ops along the concatenations that they read, so that they can fuse with the parts."""

    name = "split-at-concats"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in find(module, linalg.StructuredOp):
            reads_parts = any(isinstance(uncast(value).owner, tensor.InsertSliceOp) for value in op.operands)
            if not reads_parts or not _is_splittable(op) or moved_operand(op) is not None:
                continue
            if (tiler := tiler_for(op, Facts())) and (tiles := _tiles_to_split_into(tiler)):
                remark(op, f"split into the {len(tiles)} parts of the concatenation that it reads")
                _Splitter(tiler).split(tiles)
