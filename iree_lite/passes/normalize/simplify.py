"""Remove what would cost time for nothing: ops whose results are not used, and branches in a scalar body.

    %y = scf.if %c -> f32 {                         %n = arith.negf %x
      %n = arith.negf %x; yield %n          =>      %y = arith.select %c, %n, %x
    } else { yield %x }

A body with a branch runs one trip at a time, and one with a select runs on vectors.
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from iree_lite.analysis.lanewise import is_scalar, is_speculatable
from iree_lite.analysis.timeline import ancestors
from iree_lite.dialects.upstream import linalg, scf, tensor
from iree_lite.passes.base import Pass
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase_dead, find, inline, replace
from iree_lite.target.machines import Options


def _can_be_selects(op: scf.IfOp) -> bool:
    """Whether a branch is in a scalar body, and either of its sides may run when it is not taken."""
    if not op.results or not all(map(is_scalar, op.result_types)):
        return False
    is_in_body = any(isinstance(outer, linalg.GenericOp | tensor.PadOp) for outer in ancestors(op))
    return is_in_body and all(is_speculatable(region.block) for region in op.regions)


def _make_selects(op: scf.IfOp) -> None:
    b = Builder(op)
    then, otherwise = (inline(b, region.block, {}) for region in op.regions)
    replace(op, [b.select(op.operands[0], *pair) for pair in zip(then, otherwise)])


@dataclass(frozen=True)
class Simplify(Pass):
    """Erase the ops whose results are not used, and turn the branches of scalar bodies into selects."""

    name = "simplify"

    def run(self, module: ModuleOp, options: Options) -> None:
        erase_dead([module])
        for op in reversed(list(find(module, scf.IfOp))):  # Inner branches first.
            if op.parent is not None and _can_be_selects(op):
                _make_selects(op)
