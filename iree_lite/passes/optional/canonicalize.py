"""Fold constants, drop what does nothing, and make types as static as they can be.

    %n = arith.addi %c3, %c5                       %e = tensor.empty() : tensor<8xf32>
    %e = tensor.empty(%n) : tensor<?xf32>    =>    %r = linalg.fill ... -> tensor<8xf32>
    %r = linalg.fill ... -> tensor<?xf32>          %c = tensor.cast %r : tensor<8xf32> to tensor<?xf32>

A sweep visits each op once, in order, so that a fact travels down a chain of any length. A rule returns
the values that replace its op, or None. Only what travels backwards, or is newly made, needs another sweep.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from iree_lite.analysis.values import static_shape
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.passes.base import Pass
from iree_lite.passes.normalize.cse import attribute_key, erase_unused, has_implicit_body, sees_outside
from iree_lite.passes.optional.canonical import arithmetic, control, indices, shapes, tensors
from iree_lite.rewrite import carried
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, replace
from iree_lite.rewrite.generics import prune
from iree_lite.rewrite.reshapes import folded_reshape
from iree_lite.rewrite.sizes import ShallowFacts, resolved_dim
from iree_lite.target.machines import Options

MAX_SWEEPS = 16

Rule = Callable[[Builder, Any], SSAValue | Sequence[SSAValue] | None]

_ARITH = (arithmetic.fold_constants, arithmetic.fold_identities, arithmetic.fold_by_ranges)
_STRUCTURED = (tensors.forward_copies, shapes.refine_structured)
_RULES: dict[str, Sequence[Rule]] = {
    "arith.constant": (),
    **dict.fromkeys(("affine.apply", "affine.min", "affine.max"), (indices.simplify_affine,)),
    **dict.fromkeys(("tensor.dim", "memref.dim"), (resolved_dim,)),
    **dict.fromkeys(("tensor.cast", "memref.cast"), (shapes.fold_cast,)),
    **dict.fromkeys(("tensor.empty", "tensor.generate"), (shapes.refine_empty,)),
    **dict.fromkeys(("memref.load", "memref.store", "memref.dealloc"), (shapes.skip_casts,)),
    "tensor.rank": (lambda b, op: b.constant(len(static_shape(op.operands[0]))),),
    "tensor.extract": (tensors.fold_extract, shapes.skip_casts),
    "tensor.extract_slice": (tensors.fold_extract_slice, tensors.merge_slices, shapes.refine_extract_slice),
    "tensor.insert_slice": (tensors.fold_insert_slice, shapes.refine_insert_slice),
    "tensor.pad": (tensors.fold_pad, shapes.refine_pad),
    "tensor.collapse_shape": (folded_reshape, shapes.refine_collapse),
    "tensor.expand_shape": (folded_reshape, shapes.refine_expand),
    "memref.subview": (tensors.fold_subview, shapes.refine_subview),
    "memref.copy": (tensors.fold_self_copy, shapes.skip_casts),
    "vector.transfer_read": (shapes.skip_casts,),
    "scf.for": (control.fold_trips, carried.drop_carried),
    "scf.if": (control.fold_condition, carried.drop_branch_results),
    "scf.execute_region": (control.unwrap_region,),
    "cf.assert": (control.fold_assertion,),
}


def _rules_for(op: Operation) -> Sequence[Rule]:
    if has_implicit_body(op.parent_op()):
        return ()
    if isinstance(op, linalg.StructuredOp):
        return _STRUCTURED
    return _RULES.get(op.name, _ARITH if op.dialect_name() == "arith" else ())


def _simplify(op: Operation, facts: ShallowFacts) -> bool:
    if isinstance(op, linalg.GenericOp) and prune(op) is not op:
        return True
    for rule in _rules_for(op):
        if (made := rule(Builder(op, facts), op)) is not None:
            replace(op, [made] if isinstance(made, SSAValue) else made)
            return True
    return False


def _sweep(root: Operation) -> bool:
    changed, facts = False, ShallowFacts()
    for op in find(root, Operation):
        if op.parent is not None and op.prev_op is None and op.parent.prev_block is not None:
            facts = ShallowFacts()  # A block may be listed before one that dominates it.
        changed |= _simplify(op, facts)
    return changed


def _gather_constants(root: Operation) -> None:
    """Keep one of each constant, at the top of its function."""
    known: dict[Hashable, SSAValue] = {}
    last: dict[Block, Operation] = {}
    for op in find(root, arith.ConstantOp):
        outermost: Operation = op
        while (parent := outermost.parent_op()) is not None and sees_outside(parent):
            outermost = parent
        region = outermost.parent_region()
        if region is None or has_implicit_body(op.parent_op()) or op.attributes:
            continue
        entry = region.blocks[0]
        first = known.setdefault((entry, attribute_key(op.value)), op.result)
        if first is not op.result:
            replace(op, [first])
            continue
        op.detach()
        following = last[entry].next_op if entry in last else entry.first_op
        entry.add_op(op) if following is None else entry.insert_op_before(op, following)
        last[entry] = op


def canonicalize(root: Operation) -> None:
    erase_unused(root)
    for _ in range(MAX_SWEEPS):
        _gather_constants(root)
        changed = _sweep(root)
        erase_unused(root)
        if not changed:
            break


@dataclass(frozen=True)
class Canonicalize(Pass):
    """Fold constants and identities, refine static shapes, and remove dead code."""

    name = "canonicalize"

    def run(self, module: ModuleOp, options: Options) -> None:
        canonicalize(module)
