"""iree_linalg_ext.arg_compare: one generic, with the row as its reduction."""

from collections.abc import Sequence

from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.schedule import Schedule
from iree_lite.dialects.linalg_ext import (
    ArgCompareOp,
)
from iree_lite.dialects.upstream import arith
from iree_lite.extensions.rows import RowExtension, Values, call_body
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import INDEX, Builder


class ArgCompare(RowExtension[ArgCompareOp]):
    is_one_generic = True

    def decompose(self, b: Builder, operands: Sequence[SSAValue], schedule: Schedule) -> list[SSAValue]:
        op = self.op
        split, rank = len(op.inputs), len(b.facts.shape(operands[0]))
        each, is_row = AffineMap.identity(rank), [axis == op.dimension for axis in range(rank)]

        def body(elements: Values) -> Values:
            value, *given, best, place = elements
            if not given:
                index = shaped.loop_index(b, op.dimension)
                index = index if op.index_base is None else b.binary(arith.AddiOp, op.index_base, index)
                given = [index if place.type == INDEX else b.cast(arith.IndexCastOp, index, place.type)]
            wins = call_body(b, op, value, best)
            return [b.select(wins, value, best), b.select(wins, given[0], place)]

        inputs = [(operand, each) for operand in operands[:split]]
        outputs = [(operand, each.drop_results(is_row)) for operand in operands[split : split + 2]]
        generic = shaped.generic(
            b, inputs, outputs, body, ["reduction" if flag else "parallel" for flag in is_row]
        )
        generic.attributes.update(op.attributes)
        return list(generic.results)
