"""Split large ops into a few chunks that threads can run side by side.

    %f = linalg.fill                     %r = scf.forall (%n) = (0) to (512) step (64) shared_outs(%o) {
    %m = matmul(%a, %b) outs(%f)   =>      %f = linalg.fill
    %r = relu(%m)                          %m = matmul(%a, %b[:, %n : %n + 64]) outs(%f)
                                           parallel_insert_slice relu(%m) into %o[:, %n : %n + 64]

A chunk holds its own producers, and later passes tile it like any other op, so chunks share no scratch.
Where the last chunk has another shape, an scf.if gives it code of its own, and all shapes stay static.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import is_side_effect_free

from iree_lite.analysis import structured
from iree_lite.analysis.access import is_view
from iree_lite.analysis.index import Index, minimum
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.timeline import ancestors
from iree_lite.analysis.values import Facts, Slice, element_of
from iree_lite.dialects.upstream import linalg, scf, tensor
from iree_lite.passes import shaped
from iree_lite.passes.base import Pass
from iree_lite.passes.builder import INDEX
from iree_lite.passes.editing import erase, find, users
from iree_lite.passes.schedule.chunks import MIN_CYCLES, choose_chunks, member_boxes
from iree_lite.passes.tiling.groups import Group, is_light, tiler_for
from iree_lite.passes.tiling.loops import NestBuilder
from iree_lite.passes.tiling.tile import ROOTS
from iree_lite.support.diagnostics import remark
from iree_lite.support.target import Options

_READ_THROUGH = tensor.ExtractSliceOp | tensor.ExpandShapeOp | tensor.CollapseShapeOp | tensor.PadOp


def _is_stored(value: SSAValue) -> bool:
    """Whether a pad or a broadcast has a user that needs it in memory."""
    return any(
        _is_stored(user.results[0]) if isinstance(user, _READ_THROUGH) else not isinstance(user, ROOTS)
        for user in users(value)
    )


def _is_candidate(op: Operation) -> bool:
    if any(isinstance(outer, scf.ForallOp) for outer in ancestors(op)):
        return False
    if isinstance(op, linalg.StructuredOp) and not structured.on_tensors(op):
        return False
    return bool(op.results) and is_side_effect_free(op) and (not is_view(op) or _is_stored(op.results[0]))


class _ChunkBuilder(NestBuilder):
    def __init__(self, group: Group, step: int) -> None:
        super().__init__(group, (), Schedule())
        self.step, self.size = step, self.root.sizes[group.loops[0]]

    def _boxes(self, offset: Index) -> tuple[list[Slice], dict[SSAValue, Slice]]:
        is_even = not self.size.terms and self.size.offset % self.step == 0
        size = Index(self.step) if is_even else minimum(self.step, self.size - offset)
        return member_boxes(self.group, (offset, size))

    def _chunk(self, offset: Index) -> list[SSAValue]:
        """The exported results of the chunk at this offset."""
        self.depths = [self.b.depth] * 2
        (boxes, parts), tiles = self._boxes(offset), dict[SSAValue, SSAValue]()
        for member, box in zip(self.group.members, boxes):
            op = member.tiler.op
            tiles.update(zip(op.results, self._tile(member, box, {}, tiles, parts)))
            if member.tiler is self.root and self.tiles and tiles[op.results[0]].owner is self.tiles[-1]:
                self.tiles[-1].attributes.update(op.attributes)
        return [shaped.fitted(self.b, tiles[result], parts[result].sizes) for result in self.group.exported]

    def _chunk_into(self, offset: Index, places: Sequence[SSAValue]) -> Iterator[SSAValue]:
        for part, place in zip(self._chunk(offset), places):
            yield shaped.insert_slice(self.b, part, place, Slice.whole(self.b.facts.shape(part)))

    def _insertions(self, index: Index, outputs: Sequence[SSAValue]) -> Block:
        b, parts = self.b, self._boxes(index)[1]
        boxes = [parts[result] for result in self.group.exported]
        for box in boxes:  # Known early, a chunk's place lets it be written directly.
            shaped.dynamic_values(b, [*box.offsets, *box.sizes])
        is_ragged = any(size.terms and size.low != size.high for box in boxes for size in box.sizes)
        if is_ragged and not any(size.terms for size in self.root.sizes):
            last = (self.size.offset - 1) // self.step * self.step
            places = [shaped.extract_slice(b, output, box) for output, box in zip(outputs, boxes)]
            body, tail = (
                partial(lambda offset: list(self._chunk_into(offset, places)), offset)
                for offset in (minimum(index, last - self.step), Index(last))
            )
            values = b.branch(b.all_nonnegative([last - 1 - index]), body, tail)
        else:
            values = self._chunk(index)
        with b.inside(block := Block()):
            for value, output, box in zip(values, outputs, boxes):
                shaped.slice_op(b, tensor.ParallelInsertSliceOp, [value, output], box, [])
        return block

    def build(self) -> list[Operation]:
        b, results = self.b, self.group.exported
        inits = [shaped.empty(b, b.facts.shape(result), element_of(result.type)) for result in results]
        stop = b.index(self.size) if self.size.terms else self.size.offset
        block = Block(arg_types=[INDEX, *(init.type for init in inits)])
        index = b.facts.counter(block.args[0], Index(), self.size, Index(self.step))
        for argument, init in zip(block.args[1:], inits):
            b.facts.same_shape(argument, init)
        with b.inside(block):
            b.create(scf.InParallelOp, [], [], [Region(self._insertions(index, block.args[1:]))])
        loop = b.insert(scf.ForallOp([0], [stop], [self.step], inits, Region(block)))
        for old, new in zip(results, loop.results):
            new.name_hint = old.name_hint
            old.replace_uses_with_if(
                shaped.cast(b, new, old.type), lambda use: use.operation not in self.group.inside
            )
        for member in reversed(self.group.members):
            erase(member.tiler.op)
        return [loop]


@dataclass(frozen=True)
class Distribute(Pass):
    """Split each large op, with its producers and consumers, into an scf.forall of a few independent chunks.

    Ops that should take under `min-cycles` stay whole. With `max-bytes`, a chunk's data is at most so large.
    """

    name = "distribute"
    min_cycles: int = MIN_CYCLES
    max_bytes: int = 0

    def run(self, module: ModuleOp, options: Options) -> None:
        heavy = (op for op in find(module, ROOTS) if not is_light(op))
        for ops in (heavy, filter(is_light, find(module, (*ROOTS, tensor.PadOp), reverse=True))):
            for op in filter(_is_candidate, ops):
                tiler = tiler_for(op, Facts())
                chosen = tiler and choose_chunks(tiler, options, self.min_cycles, self.max_bytes)
                if chosen and chosen[0].exported:
                    remark(op, f"split into chunks of {chosen[1]} along loop {chosen[0].loops[0]}")
                    _ChunkBuilder(*chosen).build()
