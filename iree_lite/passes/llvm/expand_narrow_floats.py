"""Compute on narrow floats by way of f32, and convert by integer arithmetic that rounds exactly once.

    %y = arith.addf %a, %b : bf16   =>   %s = arith.addf (bits(%a) << 16), (bits(%b) << 16) : f32
                                         %y = (bits(%s) + 0x7FFF + (bit 16 of %s)) >> 16, or a NaN

Afterwards narrow floats are only moved about, or converted to and from f32 by an f16 instruction.
`float_formats.py` has the conversions, and `nan_screen.py` lets several share their test for NaNs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

from xdsl.dialects.builtin import ModuleOp, bf16, f16, f32, f64
from xdsl.ir import Attribute, Operation

from iree_lite.analysis.values import bits_of, constant_of, element_of, static_shape
from iree_lite.dialects.upstream import arith, vector
from iree_lite.dialects.upstream.common import with_element
from iree_lite.passes.base import Pass
from iree_lite.passes.llvm import float_formats
from iree_lite.passes.llvm.nan_screen import screen_nans
from iree_lite.rewrite.terms import Term, expand
from iree_lite.target.elements import find_element
from iree_lite.target.machines import Options, Target

_MOVES = ("arith.constant", "arith.select", "arith.bitcast")
# Their result is one of their operands, perhaps with another sign, so it needs no rounding.
_EXACT = ("maximumf", "minimumf", "maxnumf", "minnumf", "negf", "absf", "copysign", "clampf")


def _is_narrow(type: Attribute) -> bool:
    return (row := find_element(type)) is not None and row.is_emulated


def _widened(x: Term) -> Term:
    """A narrow float as f32. Other values stay as they are."""
    if not _is_narrow(x.element):
        return x
    if (known := constant_of(x.value)) is not None:
        return x.like(x.b.constant(known, with_element(x.value.type, f32)))
    if x.element == f16 and x.target.converts_f16:
        return x.to(arith.ExtFOp, f32)
    return float_formats.decode(x)


def _narrowed(x: Term, element: Attribute, exact: bool = False) -> Term:
    """An f32 as a narrow float. `exact` promises that it needs no rounding."""
    if element == f16 and x.target.converts_f16:
        return x.to(arith.TruncFOp, f16)
    return float_formats.encode(x, element, exact)


def _rounded_to_odd(x: Term) -> Term:
    """An f64 as an f32, whose last bit is set if it is inexact. A second rounding is then right."""
    nearest = x.to(arith.TruncFOp, f32)
    back, bits = nearest.to(arith.ExtFOp, f64), nearest.bits()
    toward_zero = bits.unless(abs(back).test("ogt", abs(x)), bits - 1)
    return bits.unless(back.test("one", x), toward_zero | 1).as_float(f32)


def _from_integer(cls: type[Operation], element: Attribute, x: Term) -> Term:
    if bits_of(x.element) <= 24 or element == f16:  # What an f32 cannot hold overflows an f16.
        return _narrowed(x.to(cls, f32), element)
    if bits_of(x.element) > 53:
        large = (x + 2**53 if cls is arith.SIToFPOp else x).test(
            "uge", 2**54 if cls is arith.SIToFPOp else 2**53
        )
        x = x.unless(large, (x | (x & 0x7FF) + 0x7FF) & ~0x7FF)  # Rounded to odd, so that it fits an f64.
    return _narrowed(_rounded_to_odd(x.to(cls, f64)), element)


def _converted(element: Attribute, x: Term) -> Term:
    if not _is_narrow(element):
        return _widened(x).to(arith.ExtFOp, element)
    return _narrowed(_rounded_to_odd(x) if x.element == f64 else _widened(x), element)


def _by_way_of_f32(
    cls: type[Operation], type: Attribute, properties: dict[str, Attribute], *operands: Term
) -> Term:
    first, wide = operands[0], [_widened(operand).value for operand in operands]
    if not _is_narrow(type):
        return first.like(first.b.pure(cls, wide, type, **properties))
    result = first.like(first.b.pure(cls, wide, with_element(type, f32), **properties))
    return _narrowed(result, element_of(type), exact=cls.name.partition(".")[2] in _EXACT)


def _stepwise(cls: type[Operation], source: Term, *initial: Term) -> Term:
    """A sum or product of lanes, rounded after each step."""
    shape = static_shape(source.value)
    positions = [[lane] for lane in range(shape[0])] if shape else [[]]
    lanes = (source.b.insert(vector.ExtractOp(source.value, at, source.element)).result for at in positions)
    return reduce(partial(_by_way_of_f32, cls, source.element, {}), [*initial, *map(source.like, lanes)])


def _rule_for(target: Target, op: Operation) -> Callable[..., Term] | None:
    computes = op.name.startswith(("arith.", "math.", "vector.fma", "vector.reduction"))
    if not computes or op.name in _MOVES or not any(map(_is_narrow, (*op.operand_types, *op.result_types))):
        return None
    element = element_of(op.results[0].type)
    if isinstance(op, arith.ExtFOp | arith.TruncFOp):
        is_instruction = target.converts_f16 and {element, element_of(op.operands[0].type)} == {f16, f32}
        return None if is_instruction else partial(_converted, element)
    if isinstance(op, arith.SIToFPOp | arith.UIToFPOp):
        return partial(_from_integer, type(op), element)
    if isinstance(op, vector.ReductionOp) and op.kind.data in ("add", "mul"):
        return partial(_stepwise, arith.AddfOp if op.kind.data == "add" else arith.MulfOp)
    return partial(_by_way_of_f32, type(op), op.results[0].type, op.properties)


@dataclass(frozen=True)
class ExpandNarrowFloats(Pass):
    """Compute on 16-, 8- and 4-bit floats by way of f32, with exact conversions that need no library."""

    name = "expand-narrow-floats"

    def run(self, module: ModuleOp, options: Options) -> None:
        screened = screen_nans(module, options.target)
        unguarded = partial(float_formats.encode_tame, type=bf16)
        expand(
            module, options.target, lambda op: unguarded if op in screened else _rule_for(options.target, op)
        )
