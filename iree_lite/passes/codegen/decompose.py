"""Replace LinalgExt ops by generics and loops. The rules are in attention, indexed and rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from iree_lite.dialects import linalg_ext
from iree_lite.extensions.attention import decompose_attention
from iree_lite.extensions.indexed import decompose_gather, decompose_scatter
from iree_lite.extensions.rows import decompose_arg_compare, decompose_scan, decompose_sort, decompose_topk
from iree_lite.extensions.winograd import decompose_winograd
from iree_lite.passes.base import Pass
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, replace
from iree_lite.rewrite.shaped import through_tensors
from iree_lite.target.machines import Options


def decompose_extensions(root: Operation, options: Options) -> None:
    rules: dict[type[Operation], Callable[[Builder, Any, Sequence[SSAValue]], list[SSAValue]]] = {
        linalg_ext.AttentionOp: partial(decompose_attention, options=options),
        linalg_ext.GatherOp: decompose_gather,
        linalg_ext.ScatterOp: decompose_scatter,
        linalg_ext.ScanOp: decompose_scan,
        linalg_ext.SortOp: decompose_sort,
        linalg_ext.TopkOp: decompose_topk,
        linalg_ext.ArgCompareOp: decompose_arg_compare,
    }
    for op in find(root, linalg_ext.LinalgExtOp, reverse=True):
        if (rule := rules.get(type(op))) is not None:
            b = Builder(op)
            replace(op, through_tensors(b, op, op.outputs, partial(rule, b, op)))


@dataclass(frozen=True)
class DecomposeLinalgExt(Pass):
    """Turn attention, gather, scatter, scan, sort, topk and arg_compare into generics and loops."""

    name = "decompose-linalgext"

    def run(self, module: ModuleOp, options: Options) -> None:
        decompose_extensions(module, options)


@dataclass(frozen=True)
class DecomposeWinograd(Pass):
    """Turn each Winograd transform into two generics, one down the tiles and one across them."""

    name = "decompose-winograd"

    def run(self, module: ModuleOp, options: Options) -> None:
        decompose_winograd(module)
