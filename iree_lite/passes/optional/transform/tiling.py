"""Tiling one op into the loops that MLIR would make: a loop for each size that is not 0, even of one trip.

%r = linalg.matmul ins(%a, %b) outs(%c)   =>   %r = scf.for %i = 0 to 30 step 8 iter_args(%d = %c) {
                                                 %t = linalg.matmul ins(%a[%i], %b) outs(%d[%i])
                                                 scf.yield (insert_slice %t into %d[%i])
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from xdsl.dialects.builtin import ArrayAttr, TensorType
from xdsl.ir import Block, Operation, Region, SSAValue

from iree_lite.analysis.index import Index, clamp, minimum
from iree_lite.analysis.values import Facts, Slice, element_of, is_tensor
from iree_lite.dialects.upstream import linalg, scf, tensor
from iree_lite.extensions import tiler_for
from iree_lite.passes.optional.transform.step import DoesNotApply, Payload, Step
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import replace
from iree_lite.rewrite.splitting import compound_dims
from iree_lite.rewrite.structured_tiling import why_not_tileable
from iree_lite.rewrite.tiling import Spans, Tiler
from iree_lite.support.diagnostics import CompileError


class Nest(NamedTuple):
    tile: Operation
    loops: list[Operation]
    """Outermost first."""


def tiler_of(op: Operation, facts: Facts) -> Tiler:
    """An op's tiler. Dynamic sizes are read off the first result, so that tiles visibly cover it."""
    tiler = None if isinstance(op, tensor.ExtractSliceOp) else tiler_for(op, facts)
    if tiler is None:
        reason = why_not_tileable(op) if isinstance(op, linalg.StructuredOp) else None
        raise DoesNotApply(reason or "it cannot be tiled", op)
    sizes = list(tiler.sizes)
    if isinstance(op, linalg.StructuredOp) and op.results:
        for dim, size in zip(tiler.result_loops(0), facts.shape(op.results[0])):
            if dim is not None and sizes[dim].terms:
                sizes[dim] = size
    return tiler.resized(sizes)


def _part_of(b: Builder, value: SSAValue, box: Slice) -> SSAValue:
    """A slice, even of everything, since that is where a producer can be fused."""
    if not is_tensor(value):
        return views.subview(b, value, box, range(len(box.sizes)))
    if not box.sizes:
        return value
    type = TensorType(element_of(value.type), shaped.static_sizes(box.sizes))
    return shaped.slice_op(
        b, tensor.ExtractSliceOp, [value], shaped.spellable(b, box, value), [type]
    ).results[0]


def build_tile(
    b: Builder, tiler: Tiler, box: Slice, destinations: Mapping[int, SSAValue]
) -> tuple[Operation, Sequence[SSAValue]]:
    """One tile and its results. `destinations` has the whole tensors to use as outputs, by result number."""
    op = tiler.op
    first_output = len(op.inputs) if isinstance(op, linalg.DestinationOp) else len(op.operands)
    wholes = [destinations.get(number - first_output, value) for number, value in enumerate(op.operands)]
    fetched: set[int] = set()

    def fetch(number: int, part: Slice) -> SSAValue:
        fetched.add(number)
        return _part_of(b, wholes[number], part)

    # The tiler starts an unread output from a new tensor. MLIR starts it from a slice of the old one.
    tile = tiler.tile(b, box, fetch)
    if isinstance(tile, SSAValue):
        assert isinstance(tile.owner, Operation)
        return tile.owner, [tile]
    tile.attributes.update(op.attributes)
    before_tile = Builder(tile, b.facts)
    for number in range(len(op.results)):
        whole, position = wholes[first_output + number], number - len(op.results)
        if first_output + number not in fetched and not isinstance(whole.owner, tensor.EmptyOp):
            blank = tile.operands[position]
            part = _part_of(before_tile, whole, tiler.result_box(number, box))
            tile.operands[len(tile.operands) + position] = shaped.cast(before_tile, part, blank.type)
            if isinstance(blank.owner, tensor.EmptyOp) and not blank.first_use:
                assert blank.owner.parent is not None
                blank.owner.parent.erase_op(blank.owner)
    return tile, tile.results


def _tiled_loops(tiler: Tiler, sizes: Sequence[int], interchange: Sequence[int]) -> list[int]:
    """The loops that get a size, outermost first."""
    count = len(tiler.sizes)
    if len(sizes) > count:
        raise DoesNotApply(f"it has {count} loops, but {len(sizes)} sizes are given", tiler.op)
    if min(sizes, default=0) < 0:
        raise DoesNotApply("sizes cannot be negative")
    order = [*interchange, *range(len(interchange), count)]
    if sorted(order) != list(range(count)):
        raise DoesNotApply(f"{list(interchange)} is not a permutation of its {count} loops", tiler.op)
    loops = [dim for dim in order if dim < len(sizes) and sizes[dim]]
    for dim in loops:
        if dim not in (*tiler.parallel, *tiler.reduction):
            raise DoesNotApply(f"its loop {dim} cannot be tiled", tiler.op)
    return loops


def _keeps_reduction_order(tiler: Tiler, loops: Sequence[int], sizes: Sequence[int]) -> bool:
    """Whether the tiles run the trips of the reduction in the order that the op does."""
    running = [dim for dim in tiler.reduction if tiler.sizes[dim].high > 1]
    split = [dim for dim in loops if dim in running and sizes[dim] < tiler.sizes[dim].high]
    return split == running[: len(split)] and all(sizes[dim] == 1 for dim in split[:-1])


class _NestBuilder:
    """Builds loops around a tile of an op. They carry the op's outputs."""

    def __init__(self, tiler: Tiler) -> None:
        self.tiler, self.op, self.b = tiler, tiler.op, Builder(tiler.op, tiler.facts)
        self.tile: Operation = self.op
        self.loops: list[Operation] = []
        self.outputs = self._outputs()

    def _outputs(self) -> list[SSAValue]:
        if isinstance(self.op, linalg.DestinationOp):
            return [output for output in self.op.outputs if is_tensor(output)]
        return [shaped.empty_like(self.b, result) for result in self.op.results]

    def body_block(self, counters: int, inits: Sequence[SSAValue]) -> Block:
        block = Block(arg_types=[*[INDEX] * counters, *(init.type for init in inits)])
        for argument, init in zip(block.args[counters:], inits):
            self.b.facts.same_shape(argument, init)
        return block

    def compute(self, spans: Spans, outputs: Sequence[SSAValue]) -> list[tuple[list[SSAValue], Slice]]:
        """Build the tile. For each result, return the operands and the box of the op that inserts it."""
        b, box = self.b, self.tiler.box(spans)
        places = [self.tiler.result_box(number, box) for number in range(len(outputs))]
        for place in places:  # If the tile's place is known before the tile, it can be computed right there.
            shaped.dynamic_values(b, [*place.offsets, *place.sizes])
        self.tile, parts = build_tile(b, self.tiler, box, dict(enumerate(outputs)))
        return [
            ([shaped.fitted(b, part, place.sizes), output], shaped.spellable(b, place, output))
            for part, output, place in zip(parts, outputs, places)
        ]

    def for_loops(
        self, steps: Sequence[tuple[int, int]], spans: Spans, inits: Sequence[SSAValue]
    ) -> list[SSAValue]:
        """An scf.for for each (loop, step), around the tile."""
        b = self.b
        if not steps:
            return [
                shaped.slice_op(b, tensor.InsertSliceOp, operands, place, [operands[1].type]).results[0]
                for operands, place in self.compute(spans, inits)
            ]
        (dim, step), size = steps[0], self.tiler.sizes[steps[0][0]]
        bounds = [b.constant(0), b.index(size), b.constant(step)]
        block = self.body_block(1, inits)
        offset = b.facts.counter(block.args[0], Index(), size, Index(step))
        with b.inside(block):
            span = offset, tile_length(step, size, offset)
            b.create(scf.YieldOp, self.for_loops(steps[1:], {**spans, dim: span}, block.args[1:]))
        loop = b.create(scf.ForOp, [*bounds, *inits], [init.type for init in inits], [Region(block)])
        self.loops.insert(0, loop)
        return list(loop.results)

    def forall(
        self, stops: Mapping[int, Index], steps: Sequence[int], block: Block, spans: Spans
    ) -> list[SSAValue]:
        b = self.b
        bounds = [b.index(stop) if stop.terms else stop.offset for stop in stops.values()]
        with b.inside(block):
            inserts = self.compute(spans, block.args[len(stops) :])
            for _, place in inserts:
                shaped.dynamic_values(b, [*place.offsets, *place.sizes])
            with b.inside(insertions := Block()):
                for operands, place in inserts:
                    shaped.slice_op(b, tensor.ParallelInsertSliceOp, operands, place, [])
            b.create(scf.InParallelOp, [], [], [Region(insertions)])
        self.loops = [b.insert(scf.ForallOp([0] * len(stops), bounds, steps, self.outputs, Region(block)))]
        return list(self.loops[0].results)

    def finish(self, results: Sequence[SSAValue]) -> Nest:
        replace(self.op, results)
        return Nest(self.tile, self.loops)


def tile_length(step: int, size: Index, offset: Index) -> Index:
    """How many trips the tile at an offset has. The last tile may be short."""
    return Index(1) if step == 1 else minimum(step, size - offset)


def tile_with_for(op: Operation, sizes: Sequence[int], interchange: Sequence[int], strict_fp: bool) -> Nest:
    tiler = tiler_of(op, Facts())
    loops = _tiled_loops(tiler, sizes, interchange)
    if not _keeps_reduction_order(tiler, loops, sizes) and not tiler.may_reorder(strict_fp):
        raise DoesNotApply("these tiles would reorder a reduction whose order matters", op)
    if not loops:
        return Nest(op, [])
    nest = _NestBuilder(tiler)
    return nest.finish(nest.for_loops([(dim, sizes[dim]) for dim in loops], {}, nest.outputs))


Division = Literal["threads", "tiles", "steps"]
"""What the sizes of a forall mean: the trips of its loops, the size of the tile that each trip takes, or
that size and the loop's step too."""


def tile_with_forall(
    op: Operation, sizes: Sequence[int], interchange: Sequence[int], division: Division
) -> Nest:
    tiler = tiler_of(op, Facts())
    loops = _tiled_loops(tiler, sizes, interchange)
    if not loops:
        raise DoesNotApply("an scf.forall needs a size that is not 0")
    for dim in loops:
        if dim not in tiler.parallel:
            raise DoesNotApply(f"its loop {dim} is a reduction, whose tiles cannot run side by side", op)
        is_plain = isinstance(op, linalg.StructuredOp) and dim not in compound_dims(op)
        if division == "threads" and not is_plain and _may_idle(tiler.sizes[dim], sizes[dim]):
            raise DoesNotApply(f"a thread may get no trip of its loop {dim}; give tile_sizes instead", op)

    nest = _NestBuilder(tiler)
    block = nest.body_block(len(loops), nest.outputs)
    steps = [sizes[dim] if division == "steps" else 1 for dim in loops]
    stops: dict[int, Index] = {}
    spans: Spans = {}
    for dim, step, argument in zip(loops, steps, block.args):
        size, given = tiler.sizes[dim], sizes[dim]
        stops[dim] = {"threads": Index(given), "tiles": size.ceildiv(given), "steps": size}[division]
        counter = tiler.facts.counter(argument, Index(), stops[dim], Index(step))
        if division == "threads":
            share = size.ceildiv(given)
            spans[dim] = minimum(counter * share, size), clamp(size - counter * share, 0, share)
        else:
            offset = counter * (given // step)
            spans[dim] = offset, tile_length(given, size, offset)
    return nest.finish(nest.forall(stops, steps, block, spans))


def _may_idle(size: Index, threads: int) -> bool:
    return (size - size.ceildiv(threads) * (threads - 1)).low <= 0


def require_loop_results(step: Step, count: int) -> None:
    if len(step.op.results) != 1 + count:
        raise CompileError(step.op, f"'{step.op.name}' needs {1 + count} results: the tile and {count} loops")


def tile_using_for(step: Step) -> list[Payload]:
    sizes, interchange = step.setting("static_sizes"), step.setting("static_interchange", [])
    require_loop_results(step, sum(map(bool, sizes)))

    def rule(op: Operation) -> list[Payload]:
        nest = tile_with_for(op, sizes, interchange, step.options.strict_fp)
        return [[each] for each in (nest.tile, *nest.loops)]

    return step.for_each(rule)


def tile_using_forall(step: Step) -> list[Payload]:
    threads, sizes = step.setting("static_num_threads"), step.setting("static_tile_sizes")
    if bool(threads) == bool(sizes):
        raise DoesNotApply("it needs either num_threads or tile_sizes")
    mapping = step.setting("mapping")
    if mapping and len(mapping) != sum(map(bool, threads or sizes)):
        raise DoesNotApply("it needs one mapping for each size that is not 0")

    def rule(op: Operation) -> list[Payload]:
        nest = tile_with_forall(op, threads or sizes, [], "threads" if threads else "tiles")
        if mapping:
            nest.loops[0].properties["mapping"] = ArrayAttr(mapping)
        return [[nest.tile], nest.loops]

    return step.for_each(rule)
