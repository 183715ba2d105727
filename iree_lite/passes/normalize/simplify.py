"""Remove what would cost time for nothing: unused ops, tensors carried in vain, and scalar branches.

    %y = scf.if %c -> f32 {                         %n = arith.negf %x
      %n = arith.negf %x; yield %n          =>      %y = arith.select %c, %n, %x
    } else { yield %x }

A body with a branch runs one trip at a time, and one with a select runs on vectors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.analysis.lanewise import is_scalar, is_speculatable
from iree_lite.analysis.timeline import ancestors
from iree_lite.analysis.values import is_tensor
from iree_lite.dialects.upstream import linalg, scf
from iree_lite.extensions import is_view_extension
from iree_lite.passes.base import Pass
from iree_lite.rewrite import carried
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase_dead, find, inline, is_dead, replace
from iree_lite.target.machines import Options

_DROPS: dict[type[Operation], Callable[[Builder, Any], carried.Results]] = {
    scf.ForOp: carried.drop_carried,
    scf.WhileOp: carried.drop_unchanged,
    scf.IfOp: carried.drop_branch_results,
}


def _can_be_selects(op: scf.IfOp) -> bool:
    """Whether a branch is in a scalar body, and either of its sides may run when it is not taken."""
    if not op.results or not all(map(is_scalar, op.result_types)):
        return False
    is_in_body = any(
        is_view_extension(outer) or isinstance(outer, linalg.GenericOp) for outer in ancestors(op)
    )
    return is_in_body and all(is_speculatable(region.block) for region in op.regions)


def _make_selects(op: scf.IfOp) -> None:
    b = Builder(op)
    then, otherwise = (inline(b, region.block, {}) for region in op.regions)
    replace(op, [b.select(op.operands[0], *pair) for pair in zip(then, otherwise)])


@dataclass(frozen=True)
class Simplify(Pass):
    """Erase unused ops and the tensors that loops carry unchanged, and turn scalar branches into selects."""

    name = "simplify"

    def run(self, module: ModuleOp, options: Options) -> None:
        erase_dead([module])
        has_changed = False
        for op in reversed(list(find(module, tuple(_DROPS)))):  # Inner and later ops first.
            if op.parent is None or is_dead(op):
                continue
            if isinstance(op, scf.IfOp) and _can_be_selects(op):
                _make_selects(op)
            elif any(map(is_tensor, op.results)) and (kept := _DROPS[type(op)](Builder(op), op)) is not None:
                replace(op, kept)
                has_changed = True
        erase_dead([module] if has_changed else [])
