"""The rarer arith ops, and those with a scale or a rounding mode, as the ordinary ones of later passes.

    %y = arith.truncf %x toward_zero   =>   %near = arith.truncf |%x|
                                            %y = ±(bits(%near) - 1 if %near > |%x|, else %near)

No op depends on the processor's own rounding mode. Arithmetic with a mode is done in f64, keeping enough of
its error that the final conversion rounds as if the result were exact.
"""

from functools import partial
from math import inf

from xdsl.dialects.builtin import Float8E8M0FNUType, ModuleOp, f32, f64, i8
from xdsl.ir import Attribute, Operation

from iree_lite.analysis.values import bits_of, element_of
from iree_lite.dialects.upstream import arith, math
from iree_lite.dialects.upstream.rounding import RoundedOp
from iree_lite.rewrite.terms import Rule, Term, exact_sum, expand
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.elements import find_element
from iree_lite.target.machines import Target


def _converted(x: Term, element: Attribute) -> Term:
    if x.element != element and bits_of(x.element) == bits_of(element):
        x = x.to(arith.ExtFOp, f32)
    return x.to(arith.ExtFOp if bits_of(x.element) < bits_of(element) else arith.TruncFOp, element)


def _scale(scale: Term, element: Attribute) -> Term:
    """Of a scale of 16 bits or more, only the exponent counts."""
    if bits_of(scale.element) >= 16:
        exponent = (_converted(scale, f32).bits() >> 23).to(arith.TruncIOp, i8)
        scale = exponent.as_float(Float8E8M0FNUType())
    return _converted(scale, element)


def _truncated(x: Term, element: Attribute, mode: str) -> Term:
    """`x` in a narrower type, rounded by a mode other than to nearest even."""
    x = x if bits_of(x.element) >= 32 else x.to(arith.ExtFOp, f32)
    size, is_negative = abs(x), x.bits().test("slt", 0)
    is_ordinary = size.test("ogt", 0) & size.test("olt", inf)
    if mode == "to_nearest_away":
        # Setting the last bit takes a tie away from zero, and takes no other number across one.
        nudged = x.unless(is_ordinary, (x.bits() | 1).as_float(x.element))
        return nudged.to(arith.TruncFOp, element)

    nearest = size.to(arith.TruncFOp, element)
    bits = nearest.bits()
    is_over = is_ordinary & nearest.to(arith.ExtFOp, x.element).test("ugt", size) & bits.test("ne", 0)
    bits = bits.unless(is_over, bits - 1)
    if mode != "toward_zero":
        is_under = bits.as_float(element).to(arith.ExtFOp, x.element).test("olt", size)
        grows = is_under & (is_negative if mode == "downward" else is_negative ^ 1)
        grown = bits + 1
        if (row := find_element(element)) and row.format and row.format.nan == "none":
            grown = grown.apply(arith.MinUIOp, 2 ** (row.bits - 1) - 1)
        bits = bits.unless(grows, grown)
    # Both conversions are exact. They give the sign its meaning in each type, also on a zero or a NaN.
    wide = bits.as_float(element).to(arith.ExtFOp, x.element).apply(math.CopySignOp, x)
    return wide.unless(x.test("uno", x), x).to(arith.TruncFOp, element)


def sum_rounded_to_odd(x: Term, y: Term, mode: str = "to_nearest_even") -> Term:
    """The f64 sum, with its last bit set if it is inexact. A second rounding of any kind is then right."""
    total, error = exact_sum(x, y)
    if mode == "downward":  # Terms that cancel then give -0.
        total = total.unless(total.test("oeq", 0), -(-x + -y))
    bits = total.bits()
    toward_zero = bits.unless((bits ^ error.bits()).test("slt", 0), bits - 1)
    return bits.unless(error.test("one", 0), toward_zero | 1).as_float(f64)


def _with_mode(name: str, element: Attribute, mode: str, *operands: Term) -> Term:
    if name == "arith.scaling_truncf":
        return _truncated(operands[0] / _scale(operands[1], operands[0].element), element, mode)
    if len(operands) == 1:
        return _truncated(operands[0], element, mode)
    # In f64 a product of narrower floats is exact, and an inexact quotient is never one of their ties.
    x, y, *addend = (operand.to(arith.ExtFOp, f64) for operand in operands)
    if name in ("arith.mulf", "arith.divf"):
        wide = x * y if name == "arith.mulf" else x / y
    elif addend:
        wide = sum_rounded_to_odd(x * y, addend[0], mode)
    else:
        wide = sum_rounded_to_odd(x, y if name == "arith.addf" else -y, mode)
    return _truncated(wide, element, mode)


def _ignoring_nan(extremum: type[Operation], x: Term, y: Term) -> Term:
    return x.apply(extremum, y).unless(x.test("uno", x), y).unless(y.test("uno", y), x)


_RULES: dict[str, Rule] = {
    "arith.maximumnumf": partial(_ignoring_nan, arith.MaximumfOp),
    "arith.minimumnumf": partial(_ignoring_nan, arith.MinimumfOp),
    "arith.subui_extended": lambda x, y: (x - y, x.test("ult", y)),
}


def _rule_for(op: Operation) -> Rule | None:
    element = element_of(op.results[0].type)
    if op.name == "arith.convertf":
        return lambda x: _converted(x, element)
    if op.name == "arith.scaling_extf":
        return lambda x, scale: x.to(arith.ExtFOp, element) * _scale(scale, element)
    if op.name == "arith.scaling_truncf":
        return lambda x, scale: (x / _scale(scale, x.element)).to(arith.TruncFOp, element)
    if not isinstance(op, RoundedOp):
        return _RULES.get(op.name)
    if bits_of(element) > 32:
        raise CompileError(op, f"the rounding mode {op.mode} is not supported for a result in {element}")
    return partial(_with_mode, op.spelled_name, element, op.mode)


def expand_rare_arith(module: ModuleOp, target: Target) -> None:
    expand(module, target, _rule_for)
