"""Turn math ops into arithmetic that stays in vector registers, where LLVM would call libm for each lane.

    %y = math.exp %x : vector<16xf32>   =>   %n = round(%x / ln 2)
                                             %y = polynomial(%x - %n * ln 2) * 2^%n

`formulas/` has the arithmetic, for f32 and f64 alike. Narrow floats go by way of f32. What is left is an
instruction, except for an f64 `math.fma` on a CPU that has none.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf

from xdsl.dialects.builtin import ModuleOp, f32, f64
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.values import bits_of, element_of, is_integer
from iree_lite.dialects.upstream import arith, math
from iree_lite.passes.base import Pass
from iree_lite.passes.llvm.formulas import exponential, floats, logarithm, power, trigonometric
from iree_lite.passes.normalize.rare_arith import sum_rounded_to_odd
from iree_lite.rewrite.terms import Term, expand
from iree_lite.target.elements import find_element
from iree_lite.target.machines import Options

Formula = Callable[..., Term]


def _ipowi(x: Term, n: Term) -> Term:
    def step(_: object, carried: list[SSAValue]) -> list[SSAValue]:
        total, square, rest = map(x.like, carried)
        total = total.unless((rest & 1).test("ne", 0), total * square)
        return [total.value, (square * square).value, (rest >> 1).value]

    power = x.like(x.b.loop(0, bits_of(x.element), 1, [x.like(1).value, x.value, n.value], step)[0])
    return power.unless(n.test("slt", 0) & x.test("ne", 1) & x.test("ne", -1), 0)


def _single_fma(x: Term, y: Term, z: Term) -> Term:
    """The product is exact in f64. A sum that is rounded to odd there may be rounded once more."""
    x, y, z = (term.to(arith.ExtFOp, f64) for term in (x, y, z))
    return sum_rounded_to_odd(x * y, z).to(arith.TruncFOp, f32)


def _named(module: object, names: str) -> dict[str, Formula]:
    return {f"math.{name}": getattr(module, name) for name in names.split()}


_RULES: dict[str, Formula] = {
    **_named(exponential, "exp exp2 expm1 sinh cosh tanh erf erfc"),
    **_named(logarithm, "log2 log10 log1p asinh acosh atanh"),
    **_named(trigonometric, "sin cos tan asin acos atan atan2"),
    **_named(power, "powf fpowi cbrt"),
    "math.log": logarithm.log_e,
    "arith.remf": power.remf,
    "math.rsqrt": lambda x: x.like(1) / x.apply(math.SqrtOp),
    "math.clampf": Term.clamped,
    "math.isnan": lambda x: x.test("uno", x),
    "math.isinf": lambda x: abs(x).test("oeq", inf),
    "math.isfinite": lambda x: abs(x).test("olt", inf),
    "math.ipowi": _ipowi,
}
_ROUNDINGS = {**_named(floats, "floor ceil trunc roundeven"), "math.round": floats.round_half_away}


def _by_way_of_f32(rule: Formula, *operands: Term) -> Term:
    result = rule(*(x if is_integer(x.element) else x.to(arith.ExtFOp, f32) for x in operands))
    return result if is_integer(result.element) else result.to(arith.TruncFOp, operands[0].element)


def _rule_for(options: Options, op: Operation) -> Formula | None:
    target, rule = options.target, _RULES.get(op.name)
    if op.name in _ROUNDINGS and not floats.has_rounding_instructions(target):
        rule = _ROUNDINGS[op.name]
    is_fused = op.name == "math.fma" or (op.name == "vector.fma" and options.strict_fp)
    if is_fused and "fma" not in target.features and element_of(op.results[0].type) == f32:
        return _single_fma
    if rule is None or (row := find_element(op.operands[0].type)) is None:
        return None
    return partial(_by_way_of_f32, rule) if row.compute == "f32" else rule


@dataclass(frozen=True)
class ExpandMath(Pass):
    """Turn exp, log, erf, sin and their kin into inline arithmetic."""

    name = "expand-math"

    def run(self, module: ModuleOp, options: Options) -> None:
        expand(module, options.target, partial(_rule_for, options))
