"""Rules for the arith, math and affine ops, on scalars and vectors alike."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IndexType, IntegerAttr
from xdsl.ir import Operation
from xdsl.ir.affine import AffineBinaryOpKind, AffineConstantExpr, AffineDimExpr, AffineSymExpr

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import CMPF, CMPI, bits_of, element_of
from iree_lite.dialects.upstream.common import is_sign_cast
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.lowering import Lowered, Lowering, Unsupported, lanes_of, llvm_type, lowers
from iree_lite.passes.llvm.values import Value, mlir_type
from iree_lite.passes.llvm.views import row_major
from iree_lite.support.constants import float_bits, float_from_bits
from iree_lite.target.elements import find_element

_DIVISIONS = {"divsi": "sdiv", "divui": "udiv", "remsi": "srem", "remui": "urem"}
_INTEGER = {
    **{"addi": "add", "subi": "sub", "muli": "mul", "andi": "and", "ori": "or", "xori": "xor"},
    **_DIVISIONS,
    **{"shli": "shl", "shrsi": "ashr", "shrui": "lshr"},
    **{"minsi": "intr.smin", "maxsi": "intr.smax", "minui": "intr.umin", "maxui": "intr.umax"},
}
_CONTRACTIBLE = {"addf": "fadd", "subf": "fsub", "mulf": "fmul"}
_EXTREMES = ("minimumf", "maximumf", "minnumf", "maxnumf")
_ROUNDED_DIVISIONS = ("floordivsi", "ceildivsi", "ceildivui")
_CASTS = {
    **{"extsi": "sext", "extui": "zext", "trunci": "trunc", "extf": "fpext", "truncf": "fptrunc"},
    **{name: name for name in ("sitofp", "uitofp", "fptosi", "fptoui")},
}

# The math ops that are instructions: the intrinsic, and the feature that an x86 CPU needs for it.
_INSTRUCTIONS = {
    **{"absf": ("fabs", "sse2"), "copysign": ("copysign", "sse2"), "sqrt": ("sqrt", "sse2")},
    **{name: (name, "sse4.1") for name in ("floor", "ceil", "trunc", "round", "roundeven")},
    "fma": ("fma", "fma"),
}
LIBM = {
    **{name: name for name in ("floor", "ceil", "trunc", "round", "roundeven", "fma", "cbrt", "erf", "erfc")},
    **{name: name for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "atan2")},
    **{
        f"{a}{name}{h}": f"{a}{name}{h}"
        for name in ("sin", "cos", "tan")
        for a in ("", "a")
        for h in ("", "h")
    },
    **{"powf": "pow", "remf": "fmod"},
}


def _suffix(op: Operation) -> str:
    return op.name.partition(".")[2]


def wide_operands(lower: Lowering, op: Operation) -> list[Value]:
    """The operands of an op that computes, which it cannot do on the bits of a narrow float."""
    rows = [find_element(value.type) for value in (*op.operands, *op.results)]
    if emulated := next((row for row in rows if row and row.is_emulated), None):
        raise Unsupported(f"it computes on {emulated.bits}-bit floats; run --expand-narrow-floats first")
    return [lower.value(operand) for operand in op.operands]


@lowers("arith.constant")
def _constant(lower: Lowering, op: Operation) -> Value:
    type, literal = llvm_type(op.results[0].type), op.properties["value"]
    if isinstance(literal, IntegerAttr):
        return lower.b.constant(literal.value.data, type)
    if isinstance(literal, FloatAttr):
        return lower.b.constant(float_bits(literal.value.data, literal.type), type)
    if not isinstance(literal, DenseIntOrFPElementsAttr):
        raise Unsupported("its value is not a number or dense")
    lanes = lanes_of(literal.data.data, type)
    return lower.b.constant(lanes[0] if len(lanes) == 1 else lanes, type)


@lowers("ub.poison")
def _poison(lower: Lowering, op: Operation) -> Value:
    return lower.b.constant(0, llvm_type(op.results[0].type))


def _ordered(b: Builder, name: str, x: Value, y: Value) -> Value:
    """x86's own maximum or minimum, mended for ties and NaNs. LLVM's way takes twice the instructions.

    The OR of the bits keeps a NaN, and leaves equal numbers as they are, but for the sign of a zero.
    """
    plain = b.select(b.compare("ogt" if name == "maximumf" else "olt", x, y), x, y)
    first, second = (b.cast("bitcast", value, f"i{x.type.bits}") for value in (plain, x))
    mixed = b.binary("or", first, second)
    if name == "maximumf":
        mixed = b.binary(
            "xor", mixed, b.binary("and", b.binary("xor", first, second), 1 << (x.type.bits - 1))
        )
    return b.select(b.compare("ueq", x, y), b.cast("bitcast", mixed, x.type.element), plain)


def _intrinsic(b: Builder, name: str, *operands: Value) -> Value:
    """A call of an LLVM intrinsic that has no op, and whose operands and result have one type."""
    sizes = {"operandSegmentSizes": (len(operands), 0), "op_bundle_sizes": ()}
    return b.result("call_intrinsic", operands, operands[0].type, intrin=f"llvm.{name}", **sizes)


def _extreme(b: Builder, name: str, x: Value, y: Value, is_x86: bool) -> Value:
    """Against a constant that is a number, one comparison settles NaNs and zeros too."""
    if "num" in name and not is_x86:  # These quiet a signalling NaN first, which fmaxnm would not pass over.
        return _intrinsic(b, "maximumnum" if name == "maxnumf" else "minimumnum", x, y)
    x, y = (y, x) if x.known else (x, y)
    if y.uniform is None or math.isnan(
        bound := float_from_bits(y.uniform % 2**y.type.bits, mlir_type(y.type.times(0))).value.data
    ):
        return b.binary(f"intr.{name[:-1]}", x, y) if "num" in name or not is_x86 else _ordered(b, name, x, y)
    larger = name.startswith("max")
    x_wins_ties = bound == 0 and (y.uniform == 0) != larger  # The bound is the weaker of the two zeros.
    ordering = ("g" if larger else "l") + ("e" if x_wins_ties else "t")
    return b.select(b.compare(("o" if "num" in name else "u") + ordering, x, y), x, y)


def _division(b: Builder, name: str, x: Value, y: Value) -> Value:
    """LLVM's sdiv, udiv, srem or urem. Vectors are divided as floats, which is exact up to 32 bits."""
    if x.type.lanes < 2 or y.known or x.type.bits > 32:
        return b.binary(name, x, y)
    is_narrow, is_signed = x.type.bits <= 16, name[0] == "s"
    wide = [b.resize(value, "i32", "sext" if is_signed else "zext") for value in (x, y)]
    sign = "si" if is_signed or x.type.bits < 32 else "ui"
    floats = [b.cast(f"{sign}tofp", value, "f32" if is_narrow else "f64") for value in wide]
    quotient = b.resize(b.cast(f"fpto{sign}", b.binary("fdiv", *floats), "i32"), x.type.element)
    return quotient if name.endswith("div") else b.binary("sub", x, b.binary("mul", quotient, y))


def _rounded_division(b: Builder, name: str, x: Value, y: Value) -> Value:
    if name == "floordivsi" and (divisor := y.uniform or 0) > 0 and divisor.bit_count() == 1:
        return b.binary("ashr", x, divisor.bit_length() - 1)
    quotient = _division(b, "udiv" if name == "ceildivui" else "sdiv", x, y)
    adjust = b.compare("ne", b.binary("mul", quotient, y), x)
    if name != "ceildivui":  # Truncation rounded a negative quotient up, and a positive one down.
        adjust = b.binary(
            "and", adjust, b.compare("slt" if name == "floordivsi" else "sge", b.binary("xor", x, y), 0)
        )
    return b.binary(
        "sub" if name == "floordivsi" else "add", quotient, b.cast("zext", adjust, x.type.element)
    )


def combine(lower: Lowering, name: str, x: Value, y: Value) -> Value:
    """The binary arith op of that name."""
    b = lower.b
    if name in _DIVISIONS:
        return _division(b, _DIVISIONS[name], x, y)
    if name in _INTEGER:
        return b.binary(_INTEGER[name], x, y)
    if name in _CONTRACTIBLE:
        flags = {} if lower.options.strict_fp else {"fastmathFlags": ("contract",)}
        return b.pure(_CONTRACTIBLE[name], [x, y], x.type, **flags)
    if name == "divf":
        return b.binary("fdiv", x, y)
    if name in _EXTREMES:
        return _extreme(b, name, x, y, lower.options.target.is_x86)
    return _rounded_division(b, name, x, y)


@lowers(*(f"arith.{name}" for name in (*_INTEGER, *_CONTRACTIBLE, *_EXTREMES, *_ROUNDED_DIVISIONS, "divf")))
def _binary(lower: Lowering, op: Operation) -> Lowered:
    linear = {"addi": operator.add, "subi": operator.sub, "muli": lower.b.product}.get(_suffix(op))
    if linear and isinstance(op.results[0].type, IndexType):
        return linear(*lower.indices(op.operands))
    return combine(lower, _suffix(op), *wide_operands(lower, op))


@lowers("arith.addui_extended")
def _add_with_carry(lower: Lowering, op: Operation) -> list[Value]:
    x, y = map(lower.value, op.operands)
    return [total := lower.b.binary("add", x, y), lower.b.compare("ult", total, x)]


@lowers("arith.mulsi_extended", "arith.mului_extended")
def _full_product(lower: Lowering, op: Operation) -> list[Value]:
    b, type = lower.b, llvm_type(op.results[0].type)
    extension = "sext" if op.name == "arith.mulsi_extended" else "zext"
    x, y = (b.pure(extension, [lower.value(v)], type.of(f"i{2 * type.bits}")) for v in op.operands)
    shift = b.pure("zext", [b.constant(type.bits, type)], x.type)
    product = b.binary("mul", x, y)
    return [b.cast("trunc", half, type.element) for half in (product, b.binary("lshr", product, shift))]


@lowers("arith.negf")
def _negate(lower: Lowering, op: Operation) -> Value:
    [x] = wide_operands(lower, op)
    return lower.b.pure("fneg", [x], x.type)


def _selects_an_operand(comparison: Operation) -> bool:
    users = (use.operation for use in comparison.results[0].uses)
    return any(
        user.name == "arith.select" and set(user.operands) & set(comparison.operands) for user in users
    )


@lowers("arith.cmpi", "arith.cmpf")
def _compare(lower: Lowering, op: Any) -> Value:
    predicate = (CMPI if op.name == "arith.cmpi" else CMPF)[op.properties["predicate"].value.data]
    x, y = wide_operands(lower, op)
    if op.name == "arith.cmpf" and not lower.options.target.is_x86 and _selects_an_operand(op):
        # LLVM would turn the two ops into fmaxnm or fminnm, which do not pass over a signalling NaN.
        x, y = (value if value.known else _intrinsic(lower.b, "arithmetic.fence", value) for value in (x, y))
    return lower.b.compare(predicate, x, y)


@lowers("arith.select")
def _select(lower: Lowering, op: Operation) -> list[Lowered]:
    choose = partial(lower.b.select, lower.value(op.operands[0]))
    return lower.unpack(
        op.result_types, map(choose, lower.fields(op.operands[1:2]), lower.fields(op.operands[2:]))
    )


@lowers(*(f"arith.{name}" for name in _CASTS))
def _convert(lower: Lowering, op: Operation) -> Value:
    b, source, result = lower.b, op.operands[0], op.results[0]
    elements = (element_of(source.type).name, element_of(result.type).name)
    if lower.options.target.converts_f16 and elements == ("f16", "f32"):
        return b.cast("fpext", b.cast("bitcast", lower.value(source), "f16"), "f32")
    if lower.options.target.converts_f16 and elements == ("f32", "f16"):
        return b.cast("bitcast", b.cast("fptrunc", lower.value(source), "f16"), "i16")
    value, element = wide_operands(lower, op)[0], llvm_type(result.type).element
    if _suffix(op) in ("fptosi", "fptoui") and bits_of(result.type) < 32:
        # Importers rely on the low bits of a number that does not fit, such as a zero point of 200 as an i8.
        return b.cast("trunc", b.cast("fptosi", value, "i32"), element)
    return b.cast(_CASTS[_suffix(op)], value, element)


@lowers("arith.index_cast", "arith.index_castui")
def _index_cast(lower: Lowering, op: Operation) -> Value:
    extension = "sext" if op.name == "arith.index_cast" else "zext"
    return lower.b.resize(lower.value(op.operands[0]), llvm_type(op.results[0].type).element, extension)


@lowers("builtin.unrealized_conversion_cast")
def _sign_cast(lower: Lowering, op: Operation) -> Value:
    if not is_sign_cast(op):
        raise Unsupported("it does not cast between signless, signed and unsigned integers")
    return lower.value(op.operands[0])


@lowers("arith.bitcast", "vector.bitcast")
def _bitcast(lower: Lowering, op: Operation) -> Value:
    value, type = lower.value(op.operands[0]), llvm_type(op.results[0].type)
    return value if value.type == type else lower.b.pure("bitcast", [value], type)


def _by_lane(b: Builder, function: Callable[[Sequence[Value]], Value], operands: Sequence[Value]) -> Value:
    if not (lanes := operands[0].type.lanes):
        return function(operands)
    result = b.constant(0, operands[0].type)
    for lane in range(lanes):
        result = b.insert(function([b.extract(operand, lane) for operand in operands]), result, lane)
    return result


def math_function(lower: Lowering, name: str, operands: Sequence[Value]) -> Value:
    """An instruction where the target has one, else libm's function on f64."""
    b, type, target = lower.b, operands[0].type, lower.options.target
    if name in _INSTRUCTIONS and (not target.is_x86 or _INSTRUCTIONS[name][1] in target.features):
        return b.pure(f"intr.{_INSTRUCTIONS[name][0]}", operands, type)

    def call(scalars: Sequence[Value]) -> Value:
        if name == "fma" and type.element == "f32":  # By way of f64 it would round twice.
            return lower.call_library("fmaf", scalars, type.times(0))[0]
        wide = [b.cast("fpext", scalar, "f64") for scalar in scalars]
        return b.cast("fptrunc", lower.call_library(LIBM[name], wide, wide[0].type)[0], type.element)

    return _by_lane(b, call, operands)


@lowers(*(f"{'arith' if name == 'remf' else 'math'}.{name}" for name in (*_INSTRUCTIONS, *LIBM)))
def _math(lower: Lowering, op: Operation) -> Value:
    return math_function(lower, _suffix(op), wide_operands(lower, op))


@lowers("math.absi", "math.ctpop", "math.ctlz", "math.cttz")
def _integer_math(lower: Lowering, op: Operation) -> Value:
    b, x, name = lower.b, lower.value(op.operands[0]), _suffix(op)
    if name == "absi":
        return b.binary("intr.smax", x, b.binary("sub", b.constant(0, x.type), x))
    return b.pure(f"intr.{name}", [x], x.type, **({} if name == "ctpop" else {"is_zero_poison": False}))


def affine_value(b: Builder, expr: Any, dims: Sequence[Index], symbols: Sequence[Index]) -> Index:
    if isinstance(expr, AffineConstantExpr):
        return Index(expr.value)
    if isinstance(expr, AffineDimExpr | AffineSymExpr):
        return (dims if isinstance(expr, AffineDimExpr) else symbols)[expr.position]
    x, y = (affine_value(b, side, dims, symbols) for side in (expr.lhs, expr.rhs))
    if expr.kind in (AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul):
        return x + y if expr.kind == AffineBinaryOpKind.Add else b.product(x, y)
    if expr.kind == AffineBinaryOpKind.CeilDiv:
        return -_floor_quotient(b, -x, y)
    quotient = _floor_quotient(b, x, y)
    return x - b.product(quotient, y) if expr.kind == AffineBinaryOpKind.Mod else quotient


def _floor_quotient(b: Builder, x: Index, y: Index) -> Index:
    if y.constant and not x.terms:
        return Index(x.offset // y.offset)
    return b.form(_rounded_division(b, "floordivsi", b.index(x), b.index(y)))


@lowers("affine.apply", "affine.min", "affine.max")
def _affine(lower: Lowering, op: Any) -> Lowered:
    b, affine_map, operands = lower.b, op.properties["map"].data, lower.indices(op.operands)
    forms = [affine_value(b, expr, operands, operands[affine_map.num_dims :]) for expr in affine_map.results]
    return (
        forms[0]
        if len(forms) == 1
        else reduce(partial(b.binary, f"intr.s{_suffix(op)}"), map(b.index, forms))
    )


@lowers("affine.linearize_index")
def _linearize(lower: Lowering, op: Any) -> Index:
    position, basis = (
        lower.indices(op.multi_index),
        lower.merged(op.static_basis.get_values(), op.dynamic_basis),
    )
    sizes = [Index()] * (len(position) - len(basis)) + basis  # The outermost is optional, and not needed.
    return sum(map(lower.b.product, position, row_major(lower.b, sizes)), Index())


@lowers("affine.delinearize_index")
def _delinearize(lower: Lowering, op: Any) -> list[Index]:
    rest, basis = lower.index(op.linear_index), lower.merged(op.static_basis.get_values(), op.dynamic_basis)
    position = []
    for size in basis[::-1][: len(op.results) - 1]:
        quotient = _floor_quotient(lower.b, rest, size)
        position.insert(0, rest - lower.b.product(quotient, size))
        rest = quotient
    return [rest, *position]


@lowers("util.assume.int", "iree_tensor_ext.dispatch.workload.ordinal", "flow.dispatch.workload.ordinal")
def _identity(lower: Lowering, op: Operation) -> list[Lowered]:
    return [lower.values[operand] for operand in op.operands]
