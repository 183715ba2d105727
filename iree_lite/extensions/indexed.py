"""Decompose gather and scatter.

gather    =>  linalg.generic ins(%indices) { yield (tensor.extract %table[%index, linalg.index ...]) }
scatter   =>  for each batch element: a generic on one slice of the table, in place
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import i1
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.index import Index, loop_indices, to_map
from iree_lite.analysis.values import MAX_SIZE, Slice, element_of, static_shape
from iree_lite.dialects.linalg_ext import GatherOp, IndexedOp, ScatterOp
from iree_lite.dialects.upstream import arith
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import inline
from iree_lite.rewrite.generics import current_indices


def _index_positions(op: IndexedOp, batch: Sequence[Index]) -> list[list[Index]]:
    """For each indexed axis of the table, where the index of a batch element is."""
    rank = len(static_shape(op.indices))
    return [[*batch, Index(op.axes.index(axis))][:rank] for axis in range(len(op.axes))]


def _is_set(b: Builder, mask: SSAValue) -> SSAValue:
    return mask if mask.type == i1 else b.cast(arith.TruncIOp, mask, i1)


def decompose_gather(b: Builder, op: GatherOp, operands: Sequence[SSAValue]) -> list[SSAValue]:
    table, indices, *masks, output = operands
    rank, depth, element = len(static_shape(output)), len(op.axes), element_of(table.type)
    each, batch = AffineMap.identity(rank), loop_indices([Index(MAX_SIZE)] * op.batch_rank)
    inputs = [(indices, to_map(position, rank)) for position in _index_positions(op, batch)]
    inputs += [(mask, to_map(batch, rank)) for mask in masks]
    sizes = b.facts.shape(table)
    if not masks:
        output = shaped.empty(b, b.facts.shape(output), element)
    elif any(
        size.low < 1 for size in sizes[:depth]
    ):  # What is masked off reads index 0, so there must be one.
        longer = [size + (axis < depth) for axis, size in enumerate(sizes)]
        table = shaped.pad(b, table, [Index()] * len(sizes), longer, lambda _: b.constant(0, element))

    def body(elements: list[SSAValue]) -> list[SSAValue]:
        picks, moves = elements[:depth], _is_set(b, elements[depth]) if masks else None
        if moves is not None:
            picks = [b.select(moves, pick, b.constant(0, pick.type)) for pick in picks]
        within = current_indices(b, each.drop_results([axis < op.batch_rank for axis in range(rank)]))
        value = shaped.load(b, table, [*map(b.facts.of, picks), *within])
        return [value if moves is None else b.select(moves, value, elements[-1])]

    generic = shaped.generic(b, inputs, [(output, each)], body)
    generic.attributes.update(op.attributes)
    return list(generic.results)


def decompose_scatter(b: Builder, op: ScatterOp, operands: Sequence[SSAValue]) -> list[SSAValue]:
    updates, indices, *masks, original = operands
    sizes, block = b.facts.shape(updates), op.body.block
    batch, inner = sizes[: op.batch_rank], sizes[op.batch_rank :]
    loops = loop_indices([Index(MAX_SIZE)] * len(inner))

    def part(start: Sequence[Index]) -> tuple[Slice, AffineMap]:
        box = Slice.dense([*start, *[Index()] * len(inner)], [*[Index(1)] * len(start), *inner])
        return box, to_map([*[Index()] * len(start), *loops], len(inner))

    def update(point: Sequence[Index], table: SSAValue) -> SSAValue:
        picks = [b.facts.of(shaped.load(b, indices, position)) for position in _index_positions(op, point)]
        (source, reading), (target, writing) = part(point), part(picks)
        combined = shaped.generic(
            b,
            [(shaped.extract_slice(b, updates, source), reading)],
            [(shaped.extract_slice(b, table, target), writing)],
            lambda elements: inline(b, block, dict(zip(block.args, elements))),
        )
        return shaped.insert_slice(b, combined.results[0], table, target)

    def visit(point: list[Index], tables: list[SSAValue]) -> list[SSAValue]:
        if not masks:
            return [update(point, tables[0])]
        moves = _is_set(b, shaped.load(b, masks[0], point))
        return b.branch(moves, lambda: [update(point, tables[0])], lambda: tables)

    return b.loops(batch, [original], visit)
