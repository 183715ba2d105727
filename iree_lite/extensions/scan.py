"""iree_linalg_ext.scan: a loop along the rows, whose body is a generic on all rows at once."""

from collections.abc import Sequence
from functools import partial

from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.access import contiguous_axis
from iree_lite.analysis.index import Index, loop_indices, minimum, to_map
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import MAX_SIZE, Slice, element_of, is_integer
from iree_lite.dialects.linalg_ext import ScanOp
from iree_lite.extensions.rows import RowExtension, Values, call_body, with_axis, without_axis
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder


class Scan(RowExtension[ScanOp]):
    def contiguous_rows_per_tile(self, lanes: int) -> int:
        """Such rows are transposed to be scanned side by side. That only beats the slow adds of floats."""
        is_float = not is_integer(element_of(self.op.operands[0].type))
        return lanes if is_float and not self.sizes[self.op.dimension].terms else 1

    def decompose(self, b: Builder, operands: Sequence[SSAValue], schedule: Schedule) -> list[SSAValue]:
        op = self.op
        source, _, accumulator = operands
        axis, sizes, is_inclusive = op.dimension, b.facts.shape(source), bool(op.inclusive.value.data)
        length, rows, order = sizes[axis], without_axis(sizes, axis), list(range(len(sizes)))
        if contiguous_axis(source) == axis and any(size != 1 for size in rows):
            order.insert(0, order.pop(axis))
            source, axis = shaped.transpose(b, source, order), 0
        each = AffineMap.identity(len(rows))
        column = to_map(with_axis(loop_indices([Index(MAX_SIZE)] * len(rows)), axis, 0), len(rows))

        def box(index: Index | int) -> Slice:
            return Slice.dense(with_axis([Index()] * len(rows), axis, index), with_axis(rows, axis, 1))

        def step(is_first: bool, index: Index, carried: Values) -> Values:
            def body(elements: Values) -> Values:
                term, total, _ = elements
                return [(term if is_inclusive else total) if is_first else call_body(b, op, total, term)] * 2

            terms = shaped.extract_slice(b, source, box(index if is_inclusive or is_first else index - 1))
            total, part = shaped.generic(
                b, [(terms, column)], [(carried[0], each), (shaped.empty_like(b, terms), column)], body
            ).results
            return [total, shaped.insert_slice(b, part, carried[1], box(index))]

        carried = [
            shaped.empty_like(b, accumulator) if is_inclusive else accumulator,
            shaped.empty_like(b, source),
        ]
        carried = b.loop(0, minimum(length, 1), 1, carried, partial(step, True))
        last, totals = b.loop(1, length, 1, carried, partial(step, False))
        if is_inclusive and length.low < 2:
            is_long = b.cmpi("sgt", b.index(length), b.constant(1))
            pairs = [(last, each)], [(accumulator, each)]
            [last] = shaped.generic(b, *pairs, lambda elements: [b.select(is_long, *elements)]).results
        return [shaped.transpose(b, totals, [order.index(n) for n in range(len(order))]), last]
