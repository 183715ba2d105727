"""The scalar arithmetic in the implicit bodies of named ops."""

from collections.abc import Sequence

from xdsl.dialects.builtin import AnyFloat, ComplexType, FloatAttr, IndexType, IntegerType, f32, i1
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from iree_lite.dialects.upstream import arith, complex, math

_Choice = type[Operation] | None

# The op for floats, for integers and for i1.
_ARITH: dict[str, tuple[_Choice, _Choice, _Choice]] = {
    "add": (arith.AddfOp, arith.AddiOp, arith.OrIOp),
    "sub": (arith.SubfOp, arith.SubiOp, None),
    "mul": (arith.MulfOp, arith.MuliOp, arith.AndIOp),
    "div": (arith.DivfOp, arith.DivSIOp, None),
    "div_unsigned": (None, arith.DivUIOp, None),
    "max_signed": (arith.MaximumfOp, arith.MaxSIOp, arith.MaxSIOp),
    "min_signed": (arith.MinimumfOp, arith.MinSIOp, arith.MinSIOp),
    "max_unsigned": (None, arith.MaxUIOp, arith.MaxUIOp),
    "min_unsigned": (None, arith.MinUIOp, arith.MinUIOp),
    "negf": (arith.NegfOp, None, None),
    "select": (arith.SelectOp, arith.SelectOp, arith.SelectOp),
}
_UNARY = (
    *("abs", "negf", "ceil", "floor", "round", "reciprocal", "square", "sqrt", "rsqrt", "erf"),
    *("exp", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh"),
)
ARITY = dict.fromkeys([*_ARITH, "powf"], 2) | dict.fromkeys(_UNARY, 1) | {"select": 3}
"""How many arguments each function takes."""


def _math_op(function: str) -> type[Operation]:
    name = "math.absf" if function == "abs" else f"math.{function}"
    return next(op for op in math.Math.operations if op.name == name)


def _emit(block: Block, kind: type[Operation], operands: Sequence[SSAValue], result: Attribute) -> SSAValue:
    block.add_op(op := kind.create(operands=operands, result_types=[result]))
    return op.results[0]


def apply(block: Block, function: str, *arguments: SSAValue) -> SSAValue:
    """Append `function(*arguments)` to the block."""
    element = arguments[-1].type
    is_float = isinstance(element, AnyFloat)
    kind = None
    if isinstance(element, ComplexType) and function != "select":
        if function in ("add", "sub", "mul", "div"):
            kind = getattr(complex, f"{function.title()}Op")
    elif function in _ARITH:
        kind = _ARITH[function][0 if is_float else 2 if element == i1 else 1]
    elif is_float and function == "square":
        return apply(block, "mul", *arguments, *arguments)
    elif is_float and function == "reciprocal":
        block.add_op(one := arith.ConstantOp(FloatAttr(1.0, element)))
        return apply(block, "div", one.result, *arguments)
    elif is_float:
        kind = _math_op(function)
    if kind is None:
        raise VerifyException(f"{function} is not defined on {element}")
    return _emit(block, kind, arguments, element)


def convert(block: Block, value: SSAValue, target: Attribute, unsigned: bool = False) -> SSAValue:
    """Append the cast of `value` to `target`, if it needs one."""
    source = value.type
    if source == target:
        return value
    if isinstance(source, AnyFloat) and isinstance(target, AnyFloat):
        if source.bitwidth == target.bitwidth:
            return convert(block, convert(block, value, f32), target)
        kind = arith.ExtFOp if source.bitwidth < target.bitwidth else arith.TruncFOp
    elif isinstance(source, AnyFloat) and isinstance(target, IntegerType):
        kind = arith.FPToUIOp if unsigned else arith.FPToSIOp
    elif isinstance(source, IntegerType) and isinstance(target, AnyFloat):
        kind = arith.UIToFPOp if unsigned else arith.SIToFPOp
    elif isinstance(source, IntegerType) and isinstance(target, IntegerType):
        widen = arith.ExtUIOp if unsigned else arith.ExtSIOp
        kind = widen if source.bitwidth < target.bitwidth else arith.TruncIOp
    elif isinstance(source, IndexType) and isinstance(target, IntegerType):
        kind = arith.IndexCastOp
    else:
        raise VerifyException(f"cannot cast {source} to {target}")
    return _emit(block, kind, [value], target)
