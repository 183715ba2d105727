"""Turn math ops into arithmetic that stays in vector registers, where LLVM would call libm for each lane.

    %y = math.exp %x : vector<16xf32>   =>   %n = round(%x / ln 2)
                                             %y = polynomial(%x - %n * ln 2) * 2^%n

What is left is an instruction or a function of libm on f64. Narrow floats go by way of f32.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf, nan

from xdsl.dialects.builtin import ModuleOp, f32, f64, i1
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.values import bits_of, constant_of, element_of, is_integer
from iree_lite.dialects.upstream import arith, math
from iree_lite.passes.base import Pass
from iree_lite.passes.llvm import elementary
from iree_lite.rewrite.terms import Term, expand
from iree_lite.target.elements import find_element
from iree_lite.target.machines import Options


def _small_power(x: Term, y: Term) -> Term | None:
    """A few multiplications, if the exponent is a constant for which they lose at most 2 ulp."""
    match constant_of(y.value):
        case -1:
            return x.like(1) / x
        case 1:
            return x
        case 2:
            return x * x
        case 3:
            return x * x * x
        case _:
            return None


def _signed_power(x: Term, y: Term, is_odd: Term) -> Term:
    """|x| to the power of an f64, with the sign of x where that is odd."""
    magnitude = elementary.positive_power(abs(x), y) if x.element == f32 else abs(x).apply(math.PowFOp, y)
    return magnitude.unless(is_odd, magnitude.apply(math.CopySignOp, x))


def _powf(x: Term, y: Term) -> Term:
    if (result := _small_power(x, y)) is not None:
        return result
    half, whole = y * 0.5, y.apply(math.TruncOp)
    is_odd = y.test("oeq", whole) & half.test("one", half.apply(math.TruncOp))
    has_no_root = x.test("olt", 0) & x.test("ogt", -inf) & y.test("une", whole)
    return _signed_power(x, y.to(arith.ExtFOp, f64), is_odd).unless(has_no_root, nan)


def _fpowi(x: Term, n: Term) -> Term:
    return _small_power(x, n) or _signed_power(x, n.to(arith.SIToFPOp, f64), n.to(arith.TruncIOp, i1))


def _ipowi(x: Term, n: Term) -> Term:
    def step(_: object, carried: list[SSAValue]) -> list[SSAValue]:
        total, square, rest = map(x.like, carried)
        total = total.unless((rest & 1).test("ne", 0), total * square)
        return [total.value, (square * square).value, (rest >> 1).value]

    power = x.like(x.b.loop(0, bits_of(x.element), 1, [x.like(1).value, x.value, n.value], step)[0])
    return power.unless(n.test("slt", 0) & x.test("ne", 1) & x.test("ne", -1), 0)


_FOR_ANY_TYPE: dict[str, Callable[..., Term]] = {
    "math.rsqrt": lambda x: x.like(1) / x.apply(math.SqrtOp),
    "math.clampf": Term.clamped,
    "math.isnan": lambda x: x.test("uno", x),
    "math.isinf": lambda x: abs(x).test("oeq", inf),
    "math.isfinite": lambda x: abs(x).test("olt", inf),
    "math.fpowi": _fpowi,
    "math.ipowi": _ipowi,
}
_FOR_F32: dict[str, Callable[..., Term]] = {
    **{f"math.{name}": getattr(elementary, name) for name in ("exp", "exp2", "expm1", "log2", "log1p")},
    **{f"math.{name}": getattr(elementary, name) for name in ("tanh", "erf", "sin", "cos")},
    "math.log": elementary.log_e,
    "math.powf": _powf,
    **_FOR_ANY_TYPE,
}


def _by_way_of_f32(rule: Callable[..., Term], *operands: Term) -> Term:
    result = rule(*(x if is_integer(x.element) else x.to(arith.ExtFOp, f32) for x in operands))
    return result if is_integer(result.element) else result.to(arith.TruncFOp, operands[0].element)


def _rule_for(op: Operation) -> Callable[..., Term] | None:
    if op.name not in _FOR_F32:
        return None
    element = element_of(op.operands[0].type)
    if (row := find_element(element)) and row.compute == "f32":
        return partial(_by_way_of_f32, _FOR_F32[op.name])
    return _FOR_ANY_TYPE.get(op.name)


@dataclass(frozen=True)
class ExpandMath(Pass):
    """Turn exp, log, erf, sin and their kin on f32 into inline arithmetic."""

    name = "expand-math"

    def run(self, module: ModuleOp, options: Options) -> None:
        expand(module, options.target, _rule_for)
