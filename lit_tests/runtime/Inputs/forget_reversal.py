"""A deliberately wrong pass: it takes the index `c - i` for `c + i`, as a vectorizer does that loads a
reversed row as a contiguous one."""

from dataclasses import dataclass

from xdsl.rewriter import Rewriter

from iree_lite.dialects.upstream import arith
from iree_lite.passes.base import Pass


@dataclass(frozen=True)
class ForgetReversal(Pass):
    name = "forget-reversal"

    def run(self, module, options):
        for op in list(module.walk()):
            if isinstance(op, arith.SubiOp):
                Rewriter.replace_op(op, arith.AddiOp(*op.operands))
