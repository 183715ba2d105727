"""iree_linalg_ext.scatter: for each index, a generic that updates one slice of the table in place."""

from collections.abc import Sequence
from math import prod

from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis import structured
from iree_lite.analysis.index import Index, loop_indices, to_map
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import (
    MAX_SIZE,
    TYPICAL_SIZE,
    Facts,
    Slice,
    bytes_of,
    static_shape,
    typical_size,
)
from iree_lite.dialects.linalg_ext import ScatterOp
from iree_lite.dialects.upstream import linalg
from iree_lite.extensions.indexed import IndexedExtension, index_positions, is_set
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import inline, users
from iree_lite.rewrite.parallel import forall
from iree_lite.support.diagnostics import remark
from iree_lite.target.machines import Target

_MIN_STRIP_VECTORS = 4
"""A narrower strip of the table would use only a part of each cache line that it loads."""


class Scatter(IndexedExtension[ScatterOp]):
    is_sparse = True

    def __init__(self, op: ScatterOp, facts: Facts) -> None:
        super().__init__(op, facts)
        self.reduction = list(range(op.batch_rank))

    def may_reorder(self, strict_fp: bool) -> bool:
        return bool(self.op.unique_indices.value.data)

    def independent_updates(self) -> list[int]:
        """With unique indices, no two updates meet. One that is masked off may have any index, though."""
        has_mask = len(self.op.inputs) > 2
        return self.reduction if self.op.unique_indices.value.data and not has_mask else []

    def tile_hint(self, target: Target) -> Schedule:
        """A batch of updates at a time. Strips of the table only pay if a consumer reads all of it anyway."""
        op, element_bytes = self.op, bytes_of(self.op.table.type)
        consumers = [user for user in users(op.results[0]) if isinstance(user, linalg.StructuredOp)]
        if any(map(structured.is_elementwise, consumers)):
            rows = prod(n if n > 0 else TYPICAL_SIZE for n in static_shape(op.table)[: len(op.axes)])
            vectors = max(target.l2_bytes // 4 // rows // target.vector_bytes, _MIN_STRIP_VECTORS)
            steps = self.tile_sizes(self.parallel, vectors * target.vector_bytes // element_bytes)
        else:
            update_bytes = element_bytes * prod(map(typical_size, self.sizes[1:]))
            steps = self.tile_sizes(self.reduction[:1], target.l1_bytes // 2 // update_bytes)
        return Schedule(tiles=(steps,), static_tiles=True)

    def decompose(self, b: Builder, operands: Sequence[SSAValue], schedule: Schedule) -> list[SSAValue]:
        op = self.op
        updates, indices, *masks, original = operands
        sizes, block = b.facts.shape(updates), op.body.block
        batch, inner = sizes[: op.batch_rank], sizes[op.batch_rank :]
        loops = loop_indices([Index(MAX_SIZE)] * len(inner))

        def part(start: Sequence[Index]) -> tuple[Slice, AffineMap]:
            box = Slice.dense([*start, *[Index()] * len(inner)], [*[Index(1)] * len(start), *inner])
            return box, to_map([*[Index()] * len(start), *loops], len(inner))

        def updated_slice(point: Sequence[Index], table: SSAValue) -> tuple[SSAValue, Slice]:
            picks = [b.facts.of(shaped.load(b, indices, position)) for position in index_positions(op, point)]
            (source, reading), (target, writing) = part(point), part(picks)
            combined = shaped.generic(
                b,
                [(shaped.extract_slice(b, updates, source), reading)],
                [(shaped.extract_slice(b, table, target), writing)],
                lambda elements: inline(b, block, dict(zip(block.args, elements))),
            )
            return combined.results[0], target

        def update(point: Sequence[Index], table: SSAValue) -> SSAValue:
            value, target = updated_slice(point, table)
            return shaped.insert_slice(b, value, table, target)

        def visit(point: list[Index], tables: list[SSAValue]) -> list[SSAValue]:
            if not masks:
                return [update(point, tables[0])]
            moves = is_set(b, shaped.load(b, masks[0], point))
            return b.branch(moves, lambda: [update(point, tables[0])], lambda: tables)

        if schedule.chunks and any(schedule.chunks[dim] for dim in self.independent_updates()):
            remark(op, "its updates are shared between threads, one by one")
            return forall(b, batch, [1] * len(batch), [original], lambda at, outs: [updated_slice(at, *outs)])
        return b.loops(batch, [original], visit)
