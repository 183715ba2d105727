from math import frexp

from iree_lite.analysis.values import constant_of
from iree_lite.dialects.upstream import arith
from iree_lite.passes.base import Pass
from iree_lite.passes.builder import Builder
from iree_lite.passes.editing import find, replace
from iree_lite.support.diagnostics import missed


class DivToMul(Pass):
    """Multiply instead of dividing by a power of two."""

    name = "div-to-mul"

    def run(self, module, options):
        for op in find(module, arith.DivfOp):
            b, divisor = Builder(op), constant_of(op.rhs)
            if divisor and abs(frexp(divisor)[0]) == 0.5 and 2**-14 <= abs(divisor) <= 2**14:
                replace(op, [b.binary(arith.MulfOp, op.lhs, b.constant(1 / divisor, op.rhs.type))])
            else:
                missed(op, "the reciprocal may not be exact")
