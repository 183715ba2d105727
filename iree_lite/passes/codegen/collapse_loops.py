"""Merge an op's innermost loops where the last one alone would leave many lanes empty.

    %r = generic ins(%x : 64x7x7, %bias : 64)    =>    %r = expand (generic ins(collapse %x : 64x49, %bias))

The loops must be of one kind, and be the last axes of every operand that has one of them.
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis import structured
from iree_lite.analysis.access import is_view
from iree_lite.analysis.values import Facts, is_static, static_shape
from iree_lite.dialects.upstream import linalg, scf, tensor
from iree_lite.passes.base import Pass
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, replace, users
from iree_lite.rewrite.generics import accesses, why_pinned
from iree_lite.support.diagnostics import remark
from iree_lite.target.machines import Options

_FULL_ENOUGH = 0.9


def _is_dense(op: object, axes: int) -> bool:
    """Whether a neighbour leaves the last axes of a tensor whole, so that merging them needs no copy."""
    if not isinstance(op, Operation):
        return True
    if "static_strides" not in op.properties:
        is_fill = isinstance(op, linalg.StructuredOp) and not any(map(static_shape, op.inputs))
        return is_fill or not is_view(op)
    facts, writes = Facts(), not op.results or isinstance(op, tensor.InsertSliceOp)
    box, whole = facts.slice(op), facts.shape(op.operands[writes])
    return box.sizes[1 - axes :] == whole[1 - axes :] and all(stride == 1 for stride in box.strides[-axes:])


def _can_merge(op: linalg.StructuredOp, count: int) -> bool:
    loops = list(range(len(op.iterators)))[-count:]
    for value, indexing in accesses(op):
        if indexing.used_dims() & set(loops):
            last = [structured.plain_dim(expr) for expr in indexing.results[-count:]]
            earlier = {dim for expr in indexing.results[:-count] for dim in expr.used_dims()}
            if last != loops or earlier & set(loops) or not _is_dense(value.owner, count):
                return False
    takers = (user for result in op.results for user in users(result) if "static_strides" in user.properties)
    return len(set(op.iterators[-count:])) == 1 and all(_is_dense(user, count) for user in takers)


def loops_to_merge(op: linalg.StructuredOp, lanes: int) -> int:
    sizes, count = op.loop_sizes, 1
    size = sizes[-1]
    while size < _FULL_ENOUGH * (size + -size % lanes) and count < len(sizes) and _can_merge(op, count + 1):
        count += 1
        size *= sizes[-count]
    return count


def merge_loops(op: linalg.StructuredOp, count: int) -> None:
    b, kept = Builder(op), len(op.iterators) - count + 1

    def groups(value: SSAValue) -> list[list[int]]:
        first = len(static_shape(value)) - count
        return [*([axis] for axis in range(first)), list(range(first, first + count))]

    operands, maps = list[SSAValue](), list[AffineMap]()
    for value, indexing in accesses(op):
        is_merged = kept in indexing.used_dims()
        operands.append(shaped.collapse_shape(b, value, groups(value)) if is_merged else value)
        maps.append(AffineMap(kept, 0, indexing.results[: 1 - count] if is_merged else indexing.results))
    split = len(op.inputs)
    new = b.insert(
        linalg.GenericOp(operands[:split], operands[split:], op.body.clone(), maps, op.iterators[:kept])
    )
    remark(op, f"its last {count} loops are merged")
    replace(
        op,
        [
            shaped.expand_shape(b, x, groups(old), b.facts.shape(old))
            for x, old in zip(new.results, op.results)
        ],
    )


@dataclass(frozen=True)
class CollapseLoops(Pass):
    """Merge the short innermost loops of each op on static tensors that is not a tile of a loop nest."""

    name = "collapse-loops"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in find(module, linalg.StructuredOp):
            is_plain = structured.on_tensors(op) and all(map(is_static, op.operands)) and not is_view(op)
            is_whole = not isinstance(op.parent_op(), scf.ForOp) and not why_pinned(op)
            has_indices = any(isinstance(inner, linalg.IndexOp) for inner in op.walk())
            if is_plain and is_whole and op.iterators and not has_indices:
                count = loops_to_merge(op, options.target.vector_bytes // 4)
                if count > 1:
                    merge_loops(op, count)
