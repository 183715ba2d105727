"""Split ops by the `chunks` of their schedules, into parts that threads can run side by side.

    %f = linalg.fill                     %r = scf.forall (%n) = (0) to (512) step (64) shared_outs(%o) {
    %m = matmul(%a, %b) outs(%f)   =>      %f = linalg.fill
    %r = relu(%m)                          %m = matmul(%a, %b[:, %n : %n + 64]) outs(%f)
                                           parallel_insert_slice relu(%m) into %o[:, %n : %n + 64]

A chunk holds its own producers, and later passes tile it like any other op, so chunks share no scratch.
Where the last chunk has another shape, an scf.if gives it code of its own, and all shapes stay static.
The chunks of a reduction loop give partial results, which are totalled in order afterwards.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis import structured
from iree_lite.analysis.index import Index, Symbol, minimum
from iree_lite.analysis.network import is_weight
from iree_lite.analysis.schedule import KEY, Schedule, schedule_of, set_schedule
from iree_lite.analysis.values import Facts, Slice, element_of, static_shape
from iree_lite.dialects import flow
from iree_lite.dialects.upstream import linalg, scf
from iree_lite.extensions import tiler_for
from iree_lite.passes.base import Pass
from iree_lite.passes.codegen.collapse_loops import collapse_loops
from iree_lite.passes.codegen.fused_tiles import Computed, FusedTileBuilder
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.chunks import (
    ChunkPlanner,
    chunk_group,
    is_merged_first,
    may_be_chunked,
    splittable_reductions,
)
from iree_lite.passes.schedule.collapse import can_collapse
from iree_lite.passes.schedule.fusion import FusionGroup
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase_dead, find, users
from iree_lite.rewrite.parallel import forall
from iree_lite.rewrite.structured_tiling import StructuredTiler
from iree_lite.rewrite.tiling import Spans
from iree_lite.support.diagnostics import missed, remark
from iree_lite.target.machines import Options

Offsets = Mapping[int, Index]
"""Where a chunk starts in each loop that is split."""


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


def _sparse_table(group: FusionGroup) -> SSAValue | None:
    """The output that a lone op changes only in places, so that its chunks should not copy the rest."""
    *inputs, table = group.root.op.operands
    is_alone = len(group.members) == 1 and len(group.root.op.operands) - 1 not in group.members[0].producers
    return table if group.root.is_sparse and is_alone and table not in inputs else None


class _ForallBuilder(FusedTileBuilder):
    def __init__(self, group: FusionGroup) -> None:
        schedule = group.root.schedule
        super().__init__(group, replace(schedule, chunks=()))
        self.steps = {dim: schedule.chunks[dim] for dim in group.loops}
        self.results = group.exported

    def _spans(self, offsets: Offsets) -> Spans:
        spans: Spans = {}
        for dim, step in self.steps.items():
            size = self.root.sizes[dim]
            divides = step == 1 or (not size.terms and size.offset % step == 0)
            spans[dim] = offsets[dim], Index(step) if divides else minimum(step, size - offsets[dim])
        return spans

    @cached_property
    def updated(self) -> list[SSAValue | None]:
        """For each result, the tensor that the chunks update in place, if there is one."""
        if table := _sparse_table(self.group):
            return [table]
        any_offsets = {
            dim: Index.of(Symbol(("chunk", dim), 0, max(self.root.sizes[dim].high - 1, step), step))
            for dim, step in self.steps.items()
        }
        return [_updated_load(result, self.group, self._spans(any_offsets)) for result in self.results]

    def _outputs(self) -> list[SSAValue]:
        """The tensors into which the chunks write."""
        return [old or shaped.empty_like(self.b, result) for old, result in zip(self.updated, self.results)]

    def _boxes(self, offsets: Offsets) -> list[Slice]:
        """Where in the outputs the chunk at these offsets goes."""
        _, result_boxes = self.group.member_boxes(self._spans(offsets))
        return [result_boxes[result] for result in self.results]

    def _chunk(self, offsets: Offsets, places: Sequence[SSAValue]) -> list[SSAValue]:
        """The results of the chunk at these offsets. `places` are its slices of the outputs."""
        boxes, result_boxes = self.group.member_boxes(self._spans(offsets))
        computed = Computed(boxes=result_boxes)
        for old, result, place in zip(self.updated, self.results, places):
            if old is not None:
                computed.tiles[old], computed.boxes[old] = place, result_boxes[result]
        for member, box in zip(self.group.members, boxes):
            computed.tiles.update(zip(member.tiler.op.results, self.tile(member, box, computed)))
        return [shaped.fitted(self.b, computed.tiles[x], result_boxes[x].sizes) for x in self.results]

    def _whole_or_last_chunk(
        self, ragged: Sequence[int], offsets: Offsets, places: Sequence[SSAValue]
    ) -> list[SSAValue]:
        """For each ragged loop, a branch between the code of a whole chunk and that of the shorter last."""
        b = self.b
        if not ragged:
            self.builder_depths = [b.depth] * (len(self.steps) + 1)
            return self._chunk(offsets, places)
        dim, *others = ragged
        index, step = offsets[dim], self.steps[dim]
        last = (self.root.sizes[dim].offset - 1) // step * step

        def version(offset: Index) -> list[SSAValue]:
            parts = zip(self._whole_or_last_chunk(others, {**offsets, dim: offset}, places), places)
            if others:
                return [value for value, _ in parts]
            return [shaped.insert_slice(b, x, place, Slice.whole(b.facts.shape(x))) for x, place in parts]

        is_whole = b.all_nonnegative([last - 1 - index])
        return b.branch(is_whole, lambda: version(minimum(index, last - step)), lambda: version(Index(last)))

    def _body(self, counters: list[Index], outputs: list[SSAValue]) -> list[tuple[SSAValue, Slice]]:
        b, offsets = self.b, dict(zip(self.steps, counters))
        boxes = self._boxes(offsets)
        for box in boxes:  # If a chunk's place is known before the chunk, it can be computed right there.
            shaped.dynamic_values(b, [*box.offsets, *box.sizes])
        places = [shaped.extract_slice(b, output, box) for output, box in zip(outputs, boxes)]

        sizes = [size for _, size in self._spans(offsets).values()]
        sizes += [size for box in boxes for size in box.sizes]
        varying = {symbol for size in sizes if size.low != size.high for symbol in size.symbols()}
        ragged = [
            dim for dim, at in offsets.items() if at.symbols() & varying and not self.root.sizes[dim].terms
        ]
        return list(zip(self._whole_or_last_chunk(ragged, offsets, places), boxes))

    def _finished(self, outputs: list[SSAValue]) -> list[SSAValue]:
        """The group's results, given what the chunks wrote."""
        return outputs

    def build(self) -> None:
        sizes = [self.root.sizes[dim] for dim in self.steps]
        outputs = forall(self.b, sizes, list(self.steps.values()), self._outputs(), self._body)
        loop = outputs[0].owner
        assert isinstance(loop, scf.ForallOp)
        self.replace_group(self.results, self._finished(outputs))
        erase_dead(loop.body.block.ops)


class _PartialsBuilder(_ForallBuilder):
    """Each chunk of a reduction loop gives a partial result. They are totalled in order, on one thread."""

    def __init__(self, group: FusionGroup) -> None:
        super().__init__(group)
        assert isinstance(self.root, StructuredTiler)
        self.op: linalg.StructuredOp = self.root.op
        self.results, self.combiners = list(self.op.results), structured.combiners(self.op) or []
        self.reductions = [dim for dim in self.steps if dim not in self.root.parallel]
        """Each adds a leading axis to the partial results."""

    def _outputs(self) -> list[SSAValue]:
        b, counts = self.b, [self.root.sizes[dim].ceildiv(self.steps[dim]) for dim in self.reductions]
        return [shaped.empty(b, [*counts, *b.facts.shape(x)], element_of(x.type)) for x in self.results]

    def _boxes(self, offsets: Offsets) -> list[Slice]:
        numbers = [offsets[dim] // self.steps[dim] for dim in self.reductions]
        ones = [Index(1)] * len(numbers)
        return [Slice.dense([*numbers, *box.offsets], [*ones, *box.sizes]) for box in super()._boxes(offsets)]

    def _chunk(self, offsets: Offsets, places: Sequence[SSAValue]) -> list[SSAValue]:
        b, box, added = self.b, self.root.box(self._spans(offsets)), len(self.reductions)
        inits = {}
        for number, combiner in enumerate(self.combiners):
            blank = self.root.empty_result(b, number, box)
            identity = b.constant(combiner.identity, element_of(blank.type))
            inits[len(self.op.inputs) + number] = shaped.fill(b, identity, blank)

        partials = []
        for value in self.tile(self.group.members[0], box, Computed(), inits):
            sizes = b.facts.shape(value)
            groups = [range(added + 1), *([added + axis] for axis in range(1, len(sizes)))][: len(sizes)]
            partials.append(shaped.expand_shape(b, value, groups, [*[Index(1)] * added, *sizes]))
        return partials

    def _finished(self, outputs: list[SSAValue]) -> list[SSAValue]:
        b, totals = self.b, []
        for partials, init, combiner in zip(outputs, self.op.outputs, self.combiners):
            iterators = [*["reduction"] * len(self.reductions), *["parallel"] * len(static_shape(init))]
            each = AffineMap.identity(len(iterators))
            output = init, each.drop_results([kind == "reduction" for kind in iterators])

            def merge(pair: list[SSAValue], op: type[Operation] = combiner.merge) -> list[SSAValue]:
                return [b.binary(op, *pair)]

            totals += shaped.generic(b, [(partials, each)], [output], merge, iterators).results
        return totals


def _split(op: Operation, options: Options) -> None:
    tiler = tiler_for(op, Facts())
    if tiler is None or not any(steps := tiler.schedule.chunks):
        return
    if isinstance(tiler, StructuredTiler) and is_merged_first(tiler) and can_collapse(tiler.op, len(steps)):
        merged = collapse_loops(tiler.op, len(steps), tiler.schedule)
        set_schedule(merged, replace(schedule_of(merged, 1), chunks=steps[-1:]))
        return _split(merged, options)

    allowed = {*tiler.parallel, *tiler.independent_updates(), *splittable_reductions(tiler, options)}
    for dim in (dim for dim, step in enumerate(steps) if step and dim not in allowed):
        missed(op, f"loop {dim} is not split between threads: its trips have to run in order")
    if (group := chunk_group(tiler, options)) and group.exported:
        spelled = ", and ".join(f"{steps[dim]} along loop {dim}" for dim in group.loops)
        remark(op, f"split into chunks of {spelled}")
        (_PartialsBuilder if group.is_reduction else _ForallBuilder)(group).build()


def _regroups_weight(op: Operation) -> bool:
    """Whether an op is a copy that --fold-constants will compute. In chunks, it would stay a copy."""
    if not isinstance(op, linalg.StructuredOp) or not op.inputs or not all(map(is_weight, op.inputs)):
        return False
    return schedule_of(op, len(op.iterators)) == Schedule(staged=True)


@dataclass(frozen=True)
class Distribute(Pass):
    """Split each large op, with its producers and consumers, into an scf.forall of independent chunks.

    The size comes from the `chunks` of its lowering_config. Where that is left open, ops that should take
    under `min-cycles` stay whole, and with `max-bytes` a chunk's data is at most so large.
    """

    name = "distribute"
    min_cycles: int = tuning.MIN_CHUNKED_CYCLES
    max_bytes: int = 0

    def run(self, module: ModuleOp, options: Options) -> None:
        for store in find(module, flow.TensorStoreOp):
            _make_copy_explicit(store)
        ops = [op for op in find(module, Operation) if not _regroups_weight(op)]
        ChunkPlanner(options, self.min_cycles, self.max_bytes).plan(ops)
        for op in find(module, Operation):
            if KEY in op.attributes and may_be_chunked(op):
                _split(op, options)
