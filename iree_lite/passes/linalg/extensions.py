"""Replace LinalgExt ops by generics and loops. `attention.py`, `indexed.py` and `rows.py` have the formulas."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.values import is_array, is_tensor
from iree_lite.dialects import linalg_ext
from iree_lite.passes.base import Pass
from iree_lite.passes.builder import Builder
from iree_lite.passes.editing import find, replace
from iree_lite.passes.linalg.attention import decompose_attention
from iree_lite.passes.linalg.indexed import decompose_gather, decompose_scatter
from iree_lite.passes.linalg.rows import decompose_scan, decompose_sort, decompose_topk
from iree_lite.passes.memory.boundary import materialize, to_tensor
from iree_lite.support.target import Options, Target


def decompose_extensions(root: Operation, target: Target) -> None:
    rules: dict[type[Operation], Callable[[Builder, Any, Sequence[SSAValue]], list[SSAValue]]] = {
        linalg_ext.AttentionOp: partial(decompose_attention, target=target),
        linalg_ext.GatherOp: decompose_gather,
        linalg_ext.ScatterOp: decompose_scatter,
        linalg_ext.ScanOp: decompose_scan,
        linalg_ext.SortOp: decompose_sort,
        linalg_ext.TopkOp: decompose_topk,
    }
    for op in find(root, linalg_ext.LinalgExtOp, reverse=True):
        if (rule := rules.get(type(op))) is None:
            continue
        b = Builder(op)
        memrefs = dict.fromkeys(x for x in op.operands if is_array(x) and not is_tensor(x))
        contents = {
            view: to_tensor(b, view, "restrict", *["writable"] * (view in op.outputs)) for view in memrefs
        }
        values = rule(b, op, [contents.get(operand, operand) for operand in op.operands])
        for value, output in zip(values, op.outputs) if memrefs else ():
            materialize(b, value, output)
        replace(op, values[: len(op.results)])


@dataclass(frozen=True)
class DecomposeLinalgExt(Pass):
    """Turn attention, gather, scatter, scan, sort and topk into generics and loops."""

    name = "decompose-linalgext"

    def run(self, module: ModuleOp, options: Options) -> None:
        decompose_extensions(module, options.target)
