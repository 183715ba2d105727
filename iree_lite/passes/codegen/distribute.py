"""Split ops by the `chunks` of their schedules, into parts that threads can run side by side.

    %f = linalg.fill                     %r = scf.forall (%n) = (0) to (512) step (64) shared_outs(%o) {
    %m = matmul(%a, %b) outs(%f)   =>      %f = linalg.fill
    %r = relu(%m)                          %m = matmul(%a, %b[:, %n : %n + 64]) outs(%f)
                                           parallel_insert_slice relu(%m) into %o[:, %n : %n + 64]

A chunk holds its own producers, and later passes tile it like any other op, so chunks share no scratch.
Where the last chunk has another shape, an scf.if gives it code of its own, and all shapes stay static.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from iree_lite.analysis.index import Index, Symbol, minimum
from iree_lite.analysis.schedule import KEY
from iree_lite.analysis.values import Facts, Slice
from iree_lite.dialects import flow
from iree_lite.dialects.upstream import scf, tensor
from iree_lite.extensions import tiler_for
from iree_lite.passes.base import Pass
from iree_lite.passes.codegen.fused_tiles import Computed, FusedTileBuilder
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.chunks import ChunkPlanner, chunk_group, may_be_chunked
from iree_lite.passes.schedule.fusion import FusionGroup
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import erase_dead, find, users
from iree_lite.rewrite.tiling import Spans
from iree_lite.support.diagnostics import remark
from iree_lite.target.machines import Options


def _updated_load(result: SSAValue, group: FusionGroup, spans: Spans) -> SSAValue | None:
    """The loaded tensor that a result overwrites in its binding, if the chunks can update it in place.

    They can if each reads just the part of it that it writes, and nothing else reads it.
    """
    bindings = [user.operands[1] for user in users(result) if isinstance(user, flow.TensorStoreOp)]
    boxes, result_boxes = group.member_boxes(spans)
    parts_read: dict[SSAValue, list[Slice]] = {}
    for member, box in zip(group.members, boxes):
        for number, part in member.tiler.needs(box).items():
            parts_read.setdefault(member.tiler.op.operands[number], []).append(part)

    for value, parts in parts_read.items():
        is_same_binding = isinstance(value.owner, flow.TensorLoadOp) and value.owner.operands[0] in bindings
        reads_own_part = value.type == result.type and all(part == result_boxes[result] for part in parts)
        if is_same_binding and reads_own_part and group.member_ops.issuperset(users(value)):
            return value
    return None


def _make_copy_explicit(store: flow.TensorStoreOp) -> None:
    """If a dispatch stores just what it loaded, put a copy op between them, which can be split."""
    if isinstance(store.value.owner, flow.TensorLoadOp):
        b, value = Builder(store), store.value
        copy = shaped.copy(b, value, shaped.empty_like(b, value))
        store.operands[0] = shaped.cast(b, copy.results[0], value.type)


class _ForallBuilder(FusedTileBuilder):
    def __init__(self, group: FusionGroup) -> None:
        schedule = group.root.schedule
        super().__init__(group, replace(schedule, chunks=()))
        [self.dim] = group.loops
        self.step, self.size = schedule.chunks[self.dim], self.root.sizes[self.dim]
        self.results = group.exported
        any_offset = Index.of(Symbol("chunk", 0, max(self.size.high - 1, self.step), self.step))
        self.updated = [_updated_load(result, group, self._spans(any_offset)) for result in self.results]

    def _spans(self, offset: Index) -> Spans:
        divides = not self.size.terms and self.size.offset % self.step == 0
        return {self.dim: (offset, Index(self.step) if divides else minimum(self.step, self.size - offset))}

    def _chunk(self, offset: Index, places: Sequence[SSAValue]) -> list[SSAValue]:
        """The results of the chunk at this offset. `places` are its slices of the outputs."""
        self.builder_depths = [self.b.depth] * 2
        boxes, result_boxes = self.group.member_boxes(self._spans(offset))
        computed = Computed(boxes=result_boxes)
        for old, result, place in zip(self.updated, self.results, places):
            if old is not None:
                computed.tiles[old], computed.boxes[old] = place, result_boxes[result]
        for member, box in zip(self.group.members, boxes):
            computed.tiles.update(zip(member.tiler.op.results, self.tile(member, box, computed)))
        return [shaped.fitted(self.b, computed.tiles[x], result_boxes[x].sizes) for x in self.results]

    def _whole_or_last_chunk(self, index: Index, places: Sequence[SSAValue]) -> list[SSAValue]:
        """A branch between the code of a whole chunk and that of the shorter last one."""
        b = self.b
        last = (self.size.offset - 1) // self.step * self.step

        def version(offset: Index) -> list[SSAValue]:
            parts = zip(self._chunk(offset, places), places)
            return [shaped.insert_slice(b, x, place, Slice.whole(b.facts.shape(x))) for x, place in parts]

        is_whole = b.all_nonnegative([last - 1 - index])
        return b.branch(
            is_whole, lambda: version(minimum(index, last - self.step)), lambda: version(Index(last))
        )

    def _body(self, index: Index, outputs: Sequence[SSAValue]) -> None:
        b = self.b
        _, result_boxes = self.group.member_boxes(self._spans(index))
        boxes = [result_boxes[result] for result in self.results]
        for box in boxes:  # If a chunk's place is known before the chunk, it can be computed right there.
            shaped.dynamic_values(b, [*box.offsets, *box.sizes])
        places = [shaped.extract_slice(b, output, box) for output, box in zip(outputs, boxes)]

        shapes_differ = any(size.terms and size.low != size.high for box in boxes for size in box.sizes)
        is_static = not any(size.terms for size in self.root.sizes)
        values = (self._whole_or_last_chunk if shapes_differ and is_static else self._chunk)(index, places)
        with b.inside(insertions := Block()):
            for value, output, box in zip(values, outputs, boxes):
                shaped.slice_op(b, tensor.ParallelInsertSliceOp, [value, output], box, [])
        b.create(scf.InParallelOp, [], [], [Region(insertions)])

    def build(self) -> None:
        b = self.b
        inits = [old or shaped.empty_like(b, result) for old, result in zip(self.updated, self.results)]
        stop = b.index(self.size) if self.size.terms else self.size.offset
        block = Block(arg_types=[INDEX, *(init.type for init in inits)])
        counter, *outputs = block.args
        index = b.facts.counter(counter, Index(), self.size, Index(self.step))
        for output, init in zip(outputs, inits):
            b.facts.same_shape(output, init)
        with b.inside(block):
            self._body(index, outputs)
        loop = b.insert(scf.ForallOp([0], [stop], [self.step], inits, Region(block)))
        self.replace_group(self.results, loop.results)
        erase_dead(block.ops)


@dataclass(frozen=True)
class Distribute(Pass):
    """Split each large op, with its producers and consumers, into an scf.forall of a few independent chunks.

    The size comes from the `chunks` of its lowering_config. Where that is left open, ops that should take
    under `min-cycles` stay whole, and with `max-bytes` a chunk's data is at most so large.
    """

    name = "distribute"
    min_cycles: int = tuning.MIN_CHUNKED_CYCLES
    max_bytes: int = 0

    def run(self, module: ModuleOp, options: Options) -> None:
        for store in find(module, flow.TensorStoreOp):
            _make_copy_explicit(store)
        ChunkPlanner(options, self.min_cycles, self.max_bytes).plan(find(module, Operation))
        for op in find(module, Operation):
            tiler = tiler_for(op, Facts()) if KEY in op.attributes and may_be_chunked(op) else None
            group = None if tiler is None else chunk_group(tiler)
            if group is not None and group.exported:
                builder = _ForallBuilder(group)
                remark(op, f"split into chunks of {builder.step} along loop {builder.dim}")
                builder.build()
