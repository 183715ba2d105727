"""Composing and simplifying affine.apply, min and max, by the index algebra."""

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from iree_lite.analysis.index import Call, Index, apply_map, is_affine, maximum, minimum
from iree_lite.analysis.values import MAX_DEPTH
from iree_lite.dialects.upstream import affine
from iree_lite.rewrite.builder import Builder

MAX_ATOMS = 24
"""Composing through values that are used twice would double a form at each step."""

Leaf = Callable[[SSAValue], Index]


def _atoms(form: Index) -> int:
    calls = (atom for atom in form.terms if isinstance(atom, Call))
    return len(form.terms) + sum(_atoms(argument) for call in calls for argument in call.arguments)


def _fits_a_map(form: Index) -> bool:
    calls = (atom for atom in form.terms if isinstance(atom, Call))
    return all(is_affine(call) and _fits_a_map(call.arguments[0]) for call in calls)


def composed(value: SSAValue, leaf: Leaf, levels: int = 3) -> Index:
    """A value as a form, seen through a few levels of affine.apply. Affine maps are taken not to overflow."""
    if levels and isinstance(op := value.owner, affine.ApplyOp):
        (form,) = apply_map(op.map.data, [composed(operand, leaf, levels - 1) for operand in op.operands])
        if form.depth < MAX_DEPTH and _atoms(form) <= MAX_ATOMS and _fits_a_map(form):
            return form
    return leaf(value)


def results_of(op: affine.MapOperation, leaf: Leaf, levels: int = 3) -> list[Index]:
    return apply_map(op.map.data, [composed(operand, leaf, levels) for operand in op.operands])


def rebuilt(b: Builder, op: affine.MapOperation, forms: Sequence[Index]) -> SSAValue:
    """The value of an op like this one, whose map has these results."""
    return b.index(maximum(*forms) if isinstance(op, affine.MaxOp) else minimum(*forms))


def simplify_affine(b: Builder, op: affine.MapOperation) -> SSAValue | None:
    forms = results_of(op, b.facts.of, levels=1)
    if not all(map(_fits_a_map, forms)):
        return None
    value = rebuilt(b, op, forms)
    new = value.owner
    is_same = isinstance(new, type(op)) and new.map == op.map and tuple(new.operands) == tuple(op.operands)
    return None if is_same else value
