"""Replace extension ops by generics and loops. Each op's rule is in its file in `extensions/`."""

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.analysis.values import Facts
from iree_lite.extensions import extension_of, loop_nest_ops
from iree_lite.passes.base import Pass
from iree_lite.passes.schedule.choose import with_decomposition
from iree_lite.target.machines import Options


def _is_winograd(op: Operation) -> bool:
    return op.name.startswith("iree_linalg_ext.winograd.")


def decompose(ops: Iterable[Operation], options: Options) -> None:
    """Decompose those of the ops that are extensions."""
    for op in ops:
        if extension_class := extension_of(op):
            extension = extension_class(op, Facts())
            extension.replace_op(with_decomposition(extension, extension.schedule, options.target))


@dataclass(frozen=True)
class DecomposeLinalgExt(Pass):
    """Turn attention, sort and the other LinalgExt ops, all but Winograd's, into generics and loops."""

    name = "decompose-linalgext"

    def run(self, module: ModuleOp, options: Options) -> None:
        decompose((op for op in loop_nest_ops(module, reverse=True) if not _is_winograd(op)), options)


@dataclass(frozen=True)
class DecomposeWinograd(Pass):
    """Turn each Winograd transform into two generics, one down the tiles and one across them."""

    name = "decompose-winograd"

    def run(self, module: ModuleOp, options: Options) -> None:
        decompose(filter(_is_winograd, loop_nest_ops(module)), options)
