"""iree_linalg_ext.gather: one generic, whose body reads the table with a tensor.extract."""

from collections.abc import Sequence

from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.index import Index, loop_indices, to_map
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import MAX_SIZE, element_of, static_shape
from iree_lite.dialects.linalg_ext import GatherOp
from iree_lite.extensions.indexed import IndexedExtension, index_positions, is_set
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.generics import current_indices


class Gather(IndexedExtension[GatherOp]):
    is_one_generic = True

    def decompose(self, b: Builder, operands: Sequence[SSAValue], schedule: Schedule) -> list[SSAValue]:
        op = self.op
        table, indices, *masks, output = operands
        rank, depth, element = len(static_shape(output)), len(op.axes), element_of(table.type)
        each, batch = AffineMap.identity(rank), loop_indices([Index(MAX_SIZE)] * op.batch_rank)
        inputs = [(indices, to_map(position, rank)) for position in index_positions(op, batch)]
        inputs += [(mask, to_map(batch, rank)) for mask in masks]
        sizes = b.facts.shape(table)
        if not masks:
            output = shaped.empty(b, b.facts.shape(output), element)
        elif any(size.low < 1 for size in sizes[:depth]):
            # What is masked off reads index 0, so there must be one.
            longer = [size + (axis < depth) for axis, size in enumerate(sizes)]
            table = shaped.pad(b, table, [Index()] * len(sizes), longer, lambda _: b.constant(0, element))

        def body(elements: list[SSAValue]) -> list[SSAValue]:
            picks, moves = elements[:depth], is_set(b, elements[depth]) if masks else None
            if moves is not None:
                picks = [b.select(moves, pick, b.constant(0, pick.type)) for pick in picks]
            within = current_indices(b, each.drop_results([axis < op.batch_rank for axis in range(rank)]))
            value = shaped.load(b, table, [*map(b.facts.of, picks), *within])
            return [value if moves is None else b.select(moves, value, elements[-1])]

        generic = shaped.generic(b, inputs, [(output, each)], body)
        generic.attributes.update(op.attributes)
        return list(generic.results)
