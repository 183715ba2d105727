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
from iree_lite.analysis.index import Index, Symbol, minimum
from iree_lite.analysis.schedule import KEY, Schedule, set_schedule
from iree_lite.analysis.timeline import ancestors
from iree_lite.analysis.values import Facts, Slice, element_of
from iree_lite.dialects import flow
from iree_lite.dialects.upstream import linalg, scf, tensor
from iree_lite.passes.base import Pass
from iree_lite.passes.codegen.groups import Group, is_light, tiler_for
from iree_lite.passes.codegen.loops import NestBuilder
from iree_lite.passes.codegen.tile import ROOTS
from iree_lite.passes.codegen.tiled_winograd import WinogradTiler
from iree_lite.passes.schedule.chunks import MIN_CYCLES, choose_chunks, member_boxes
from iree_lite.passes.schedule.transforms import transform_schedule
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import erase, erase_dead, find, users
from iree_lite.support.diagnostics import remark
from iree_lite.support.recursion import reachable
from iree_lite.target.machines import Options

_READ_THROUGH = tensor.ExtractSliceOp | tensor.ExpandShapeOp | tensor.CollapseShapeOp | tensor.PadOp


def _is_stored(value: SSAValue) -> bool:
    """Whether a pad or a broadcast has a user that needs it in memory."""
    ops = reachable(users(value), lambda op: users(op.results[0]) if isinstance(op, _READ_THROUGH) else ())
    return any(not isinstance(op, _READ_THROUGH) and not isinstance(op, ROOTS) for op in ops)


def _is_candidate(op: Operation) -> bool:
    if any(isinstance(outer, scf.ForallOp) for outer in ancestors(op)):
        return False
    if isinstance(op, linalg.StructuredOp) and not structured.on_tensors(op):
        return False
    return bool(op.results) and is_side_effect_free(op) and (not is_view(op) or _is_stored(op.results[0]))


def _starts_group(op: Operation) -> bool:
    """Whether consumers should join an op, since none of them can pull it in."""
    return not is_light(op) or (not is_view(op) and sum(len(users(result)) for result in op.results) > 1)


def _overwritten(result: SSAValue, group: Group, span: tuple[Index, Index]) -> SSAValue | None:
    """The load whose place in a binding a result is stored to, if each chunk reads only its own part."""
    stores = [user for user in users(result) if isinstance(user, flow.TensorStoreOp)]
    boxes, parts = member_boxes(group, span)
    reads = [
        (member.tiler.op.operands[number], part)
        for member, box in zip(group.members, boxes)
        for number, part in member.tiler.needs(box).items()
    ]
    for value, _ in reads:
        if (
            isinstance(load := value.owner, flow.TensorLoadOp)
            and value.type == result.type
            and any(store.operands[1] is load.operands[0] for store in stores)
            and all(part == parts[result] for other, part in reads if other is value)
            and group.inside.issuperset(users(value))
        ):
            return value
    return None


def _spell_out_copy(store: flow.TensorStoreOp) -> None:
    """A dispatch that stores just what it loaded has no op to split, until the copy is one."""
    if isinstance(store.value.owner, flow.TensorLoadOp):
        b, value = Builder(store), store.value
        blank = shaped.empty(b, b.facts.shape(value), element_of(value.type))
        store.operands[0] = shaped.cast(b, shaped.copy(b, value, blank).results[0], value.type)


def _keep_schedule(group: Group, options: Options) -> None:
    """A lone transform is tiled by how much memory all of it goes through, which a chunk no longer shows."""
    root, *others = (member.tiler for member in group.members)
    if (
        isinstance(root, WinogradTiler)
        and KEY not in root.op.attributes
        and all(is_light(t.op) for t in others)
    ):
        set_schedule(root.op, transform_schedule(root, options.target))


class _ChunkBuilder(NestBuilder):
    def __init__(self, group: Group, step: int) -> None:
        super().__init__(group, (), Schedule())
        self.step, self.size = step, self.root.sizes[group.loops[0]]
        anywhere = Index.of(Symbol("chunk", 0, max(self.size.high - 1, step), step))
        self.olds = [_overwritten(result, group, self._span(anywhere)) for result in group.exported]

    def _span(self, offset: Index) -> tuple[Index, Index]:
        is_even = not self.size.terms and self.size.offset % self.step == 0
        return offset, Index(self.step) if is_even else minimum(self.step, self.size - offset)

    def _chunk(self, offset: Index, places: Sequence[SSAValue]) -> list[SSAValue]:
        """The exported results of the chunk at this offset, which are to go at the start of `places`."""
        self.depths = [self.b.depth] * 2
        (boxes, parts), tiles = member_boxes(self.group, self._span(offset)), dict[SSAValue, SSAValue]()
        for old, result, place in zip(self.olds, self.group.exported, places):
            if old is not None:
                tiles[old], parts[old] = place, parts[result]
        for member, box in zip(self.group.members, boxes):
            op = member.tiler.op
            tiles.update(zip(op.results, self._tile(member, box, {}, tiles, parts)))
            if member.tiler is self.root and self.tiles and tiles[op.results[0]].owner is self.tiles[-1]:
                self.tiles[-1].attributes.update(op.attributes)
        return [shaped.fitted(self.b, tiles[result], parts[result].sizes) for result in self.group.exported]

    def _chunk_into(self, offset: Index, places: Sequence[SSAValue]) -> Iterator[SSAValue]:
        for part, place in zip(self._chunk(offset, places), places):
            yield shaped.insert_slice(self.b, part, place, Slice.whole(self.b.facts.shape(part)))

    def _insertions(self, index: Index, outputs: Sequence[SSAValue]) -> Block:
        b, parts = self.b, member_boxes(self.group, self._span(index))[1]
        boxes = [parts[result] for result in self.group.exported]
        for box in boxes:  # Known early, a chunk's place lets it be written directly.
            shaped.dynamic_values(b, [*box.offsets, *box.sizes])
        places = [shaped.extract_slice(b, output, box) for output, box in zip(outputs, boxes)]
        is_ragged = any(size.terms and size.low != size.high for box in boxes for size in box.sizes)
        if is_ragged and not any(size.terms for size in self.root.sizes):
            last = (self.size.offset - 1) // self.step * self.step
            body, tail = (
                partial(lambda offset: list(self._chunk_into(offset, places)), offset)
                for offset in (minimum(index, last - self.step), Index(last))
            )
            values = b.branch(b.all_nonnegative([last - 1 - index]), body, tail)
        else:
            values = self._chunk(index, places)
        with b.inside(block := Block()):
            for value, output, box in zip(values, outputs, boxes):
                shaped.slice_op(b, tensor.ParallelInsertSliceOp, [value, output], box, [])
        return block

    def build(self) -> list[Operation]:
        b, results = self.b, self.group.exported
        inits = [
            old or shaped.empty(b, b.facts.shape(result), element_of(result.type))
            for old, result in zip(self.olds, results)
        ]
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
        erase_dead(block.ops)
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
        for store in find(module, flow.TensorStoreOp):
            _spell_out_copy(store)
        first = filter(_starts_group, find(module, ROOTS))
        for ops in (first, filter(is_light, find(module, (*ROOTS, tensor.PadOp), reverse=True))):
            for op in filter(_is_candidate, ops):
                tiler = tiler_for(op, Facts())
                chosen = tiler and choose_chunks(tiler, options, self.min_cycles, self.max_bytes)
                if chosen and chosen[0].exported:
                    remark(op, f"split into chunks of {chosen[1]} along loop {chosen[0].loops[0]}")
                    _keep_schedule(chosen[0], options)
                    _ChunkBuilder(*chosen).build()
