"""Simplifying arith ops. Each identity holds for every value, NaN and -0 among them."""

from collections.abc import Sequence
from math import inf, prod

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseIntOrFPElementsAttr, ShapedType
from xdsl.ir import Attribute, Operation, SSAValue

from iree_lite.analysis.index import Index, wrapped
from iree_lite.analysis.values import (
    bits_of,
    compare,
    constant_of,
    element_of,
    has_index_meaning,
    is_integer,
)
from iree_lite.dialects.upstream import arith
from iree_lite.passes.optional.canonical.numbers import Number, evaluate
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.sizes import deep
from iree_lite.support.splats import splat_of
from iree_lite.target.elements import is_small_float

MAX_ELEMENTS = 4096
"""Larger constants are weights, which are slow to fold and may be shared."""

# The right operand with which an op returns its left one, and the one that it returns itself.
_NEUTRAL: dict[str, Number] = {
    **dict.fromkeys(("addi", "subi", "ori", "xori", "shli", "shrsi", "shrui", "maxui"), 0),
    **dict.fromkeys(("muli", "divsi", "divui", "floordivsi", "ceildivsi", "ceildivui"), 1),
    **{"andi": -1, "minui": -1, "addf": -0.0, "subf": 0.0, "mulf": 1.0, "divf": 1.0},
    **{"maximumf": -inf, "minimumf": inf},
}
_ABSORBING: dict[str, Number] = {"muli": 0, "andi": 0, "minui": 0, "ori": -1, "maxui": -1}
_ASSOCIATIVE = {"addi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui"}
_COMMUTATIVE = _ASSOCIATIVE | {"addf", "mulf", "maximumf", "minimumf"}
_IDEMPOTENT = {
    "andi",
    "ori",
    "minsi",
    "maxsi",
    "minui",
    "maxui",
    "maximumf",
    "minimumf",
    "maxnumf",
    "minnumf",
}
# An op, and those that it undoes if the types come back to where they were.
_INVERSES = {"negf": ("negf",), "bitcast": ("bitcast",), "trunci": ("extsi", "extui"), "truncf": ("extf",)}


def _short_name(op: object) -> str:
    return op.name.removeprefix("arith.") if isinstance(op, Operation) else ""


def elements_of(value: SSAValue) -> Sequence[Number] | None:
    """The numbers in a small constant, or the one number of a scalar or a splat."""
    if (known := constant_of(value)) is not None:
        numbers = [known]
    elif isinstance(value.owner, arith.ConstantOp) and isinstance(
        dense := value.owner.value, DenseIntOrFPElementsAttr
    ):
        if not 0 < len(dense) <= MAX_ELEMENTS:
            return None
        numbers = list(dense.iter_values())
    else:
        return None
    if is_integer(element_of(value.type)):
        return [wrapped(int(number), bits_of(value.type)) for number in numbers]  # pyright: ignore
    return numbers if isinstance(numbers[0], float) else None  # pyright: ignore


def literal(b: Builder, numbers: Sequence[Number], type: Attribute) -> SSAValue | None:
    """A constant of these elements, or a splat of the one. A dynamic shape cannot have one."""
    if not isinstance(type, ShapedType):
        return b.constant(numbers[0], type)
    if DYNAMIC_INDEX in type.get_shape() or not prod(type.get_shape()):
        return None
    if len(numbers) == 1:
        value = splat_of(type, numbers[0])
    else:
        value = DenseIntOrFPElementsAttr.from_list(type, numbers)  # pyright: ignore
    return b.create(arith.ConstantOp, [], [type], value=value).results[0]


def fold_constants(b: Builder, op: Operation) -> SSAValue | None:
    columns = [column for column in map(elements_of, op.operands) if column is not None]
    if not 0 < len(columns) == len(op.operands) or len(op.results) != 1:
        return None
    numbers = []
    for position in range(max(map(len, columns))):
        numbers.append(evaluate(op, [column[position % len(column)] for column in columns]))
        if numbers[-1] is None:
            return None
    return literal(b, numbers, op.results[0].type)


def _holds(value: SSAValue, number: Number | None) -> bool:
    if number is None or (known := constant_of(value)) is None:
        return False
    if isinstance(number, float):
        return repr(known) == repr(number)
    return (known - number) % 2 ** bits_of(value.type) == 0


def _binary_identity(b: Builder, op: Operation, lhs: SSAValue, rhs: SSAValue) -> SSAValue | None:
    name, first = _short_name(op), lhs.owner
    if _holds(rhs, _NEUTRAL.get(name)) or (lhs is rhs and name in _IDEMPOTENT):
        return lhs
    if _holds(rhs, _ABSORBING.get(name)):
        return rhs
    if (lhs is rhs and name in ("subi", "xori")) or (name in ("remsi", "remui") and _holds(rhs, 1)):
        return literal(b, [0], lhs.type)
    if name == "subi" and isinstance(first, arith.AddiOp) and rhs in first.operands:
        return first.lhs if rhs is first.rhs else first.rhs
    if name == "addi" and isinstance(first, arith.SubiOp) and rhs is first.rhs:
        return first.lhs
    if (
        name in _COMMUTATIVE
        and isinstance(first, arith.ConstantOp)
        and not isinstance(rhs.owner, arith.ConstantOp)
    ):
        swapped = b.insert(op.clone())
        swapped.operands = [rhs, lhs]
        return swapped.results[0]
    if name in _ASSOCIATIVE and isinstance(first, Operation) and first.name == op.name:
        inner, outer = elements_of(first.operands[1]), elements_of(rhs)
        if inner and outer and len(inner) == len(outer) == 1:
            merged = literal(b, [evaluate(op, [*inner, *outer]) or 0], lhs.type)
            return merged and b.binary(type(op), first.operands[0], merged)
    return None


def fold_identities(b: Builder, op: Operation) -> SSAValue | None:
    if isinstance(op, arith.SelectOp):
        known = constant_of(op.cond)
        if known is not None or op.lhs is op.rhs:
            return op.lhs if known else op.rhs
        is_condition = op.cond.type == op.result.type and _holds(op.lhs, 1) and _holds(op.rhs, 0)
        return op.cond if is_condition else None
    if isinstance(op, arith.CmpiOp) and op.lhs is op.rhs:
        return literal(b, [evaluate(op, [0, 0]) or 0], op.result.type)
    if len(op.operands) == 2 and len(op.results) == 1:
        return _binary_identity(b, op, *op.operands)
    if len(op.operands) != 1:
        return None
    name, source, type = _short_name(op), op.operands[0], op.results[0].type
    if name == "bitcast" and source.type == type:
        return source
    first = source.owner
    if not isinstance(first, Operation) or not first.operands or first.operands[0].type != type:
        return None
    if is_small_float(type):  # A wider type may not hold its values, and its negation may be a NaN.
        return None
    is_lossless = name == _short_name(first) == "index_cast" and bits_of(source.type) >= bits_of(type)
    return first.operands[0] if is_lossless or _short_name(first) in _INVERSES.get(name, ()) else None


def fold_by_ranges(b: Builder, op: Operation) -> SSAValue | None:
    """Use the ranges of loop counters and sizes: in `for i in 0 to 8`, min(i, 8) is i and i < 8 is true."""
    facts = deep(b.facts)
    if isinstance(op, arith.CmpiOp) and is_integer(op.lhs.type):
        outcome = compare(op, facts.of(op.lhs), facts.of(op.rhs))
        return None if outcome is None else b.constant(int(outcome), op.result.type)
    if not has_index_meaning(op):
        return None
    result = op.results[0]
    form: Index = facts.of(result)
    if form.constant is not None:
        return b.constant(form.constant, result.type)
    return next(
        (value for value in op.operands if value.type == result.type and facts.of(value) == form), None
    )
