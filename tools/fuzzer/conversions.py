"""Recipes for the types that arith cannot compute with: bitcasts, the narrowest floats, complex numbers."""

from dataclasses import replace
from math import inf

from fuzzer.elements import BITS, COMPLEX, EXACT, FLOAT_BITS, WIDTHS
from fuzzer.scalars import converted
from fuzzer.structured import dims, generic, mapped
from fuzzer.writer import SMALL, Value, Writer, typed


def _with_fixed_bits(w: Writer, element: str) -> Value:
    """A tensor of at least one axis. A float is an argument, as a computed zero or NaN may have any sign."""
    if element in FLOAT_BITS:
        return w.argument(w.shape(w.between(1, 3)), element)
    return w.any(range(1, 5), [element], inexact=True)


def bitcast(w: Writer) -> list[Value]:
    """Between types of one width."""
    types = [element for element in w.elements(inexact=True) if element in WIDTHS]
    x = _with_fixed_bits(w, w.one(*types))
    bits = WIDTHS[x.element]
    element = w.one(f"i{bits}", *(each for each in types if WIDTHS[each] == bits))
    result = replace(x, element=element, bound=inf if element in FLOAT_BITS else SMALL)
    return [w.define(result, f"tensor.bitcast {x.name} : {x.type} to {result.type}")]


def repack(w: Writer) -> list[Value]:
    """Split each element into narrower ones, or join them. Those under a byte are packed."""
    narrow = w.one("i8", "i16", *(each for each in w.unusual * 4 if each in ("i2", "i4", "f4E2M1FN")))
    wide = w.one(*(each for each in ("i8", "i8", "i16", "i32", "i64") if BITS[each] > WIDTHS[narrow]))
    *outer, last = w.shape(w.between(1, 3))
    pair = [
        Value("", wide, (*outer, last)),
        Value(
            "", narrow, (*outer, last * BITS[wide] // WIDTHS[narrow]), bound=SMALL if narrow in BITS else inf
        ),
    ]
    source, result = w.shuffled(pair)
    x = w.cast(w.like(source.shape, source.element), frozenset())
    return [w.define(result, f"flow.tensor.bitcast {x.name} : {x.type} -> {result.type}")]


def round_floats(w: Writer) -> list[Value]:
    """Round fractions to a narrower float, or widen one. Neither leaves the compiler any liberty."""
    narrow = w.one("f16", "bf16", *(each for each in w.unusual * 4 if each in FLOAT_BITS))
    wide = w.one("f32", "f32", "f64")
    if w.chance(0.4):
        x = w.any(elements=[narrow], inexact=narrow not in EXACT)

        def widened(y: Value) -> Value:
            bound = y.bound if narrow in EXACT else inf
            return Value(w.op(f"arith.extf {y.name} : {narrow} to {wide}"), wide, bound=bound)

        return [mapped(w, x, wide, widened)]

    def rounded(y: Value) -> Value:
        factor = w.op(f"arith.constant {w.one(0.375, 1.0625, 0.001953125, 67.0, 9001.0)} : {wide}")
        product = w.op(f"arith.mulf {y.name}, {factor} : {wide}")
        return Value(w.op(f"arith.truncf {product} : {wide} to {narrow}"), narrow, bound=inf)

    w.is_finite |= narrow == "f4E2M1FN"  # It has no NaN.
    return [mapped(w, w.any(elements=[wide]), narrow, rounded)]


def _complex_number(w: Writer, parts: list[Value], element: str) -> Value:
    real, imaginary = (converted(w, x, COMPLEX[element], SMALL) for x in parts)
    return Value(w.op(f"complex.create {real.name}, {imaginary.name} : {element}"), element)


def _complex_op(w: Writer, x: Value, y: Value) -> Value:
    """The bound is that of either part."""
    bounds = {"add": x.bound + y.bound, "sub": x.bound + y.bound, "mul": 2 * x.bound * y.bound}
    op = w.one("neg", "conj", *(op for op, bound in bounds.items() if bound <= EXACT["f32"]))
    operands = f"{x.name}, {y.name}" if op in bounds else x.name
    return w.define(replace(x, bound=bounds.get(op, x.bound)), f"complex.{op} {operands} : {x.element}")


def complex_numbers(w: Writer) -> list[Value]:
    """Arithmetic on a complex tensor and a number made of two others, or a product of matrices."""
    if not (types := [element for element in w.unusual if element in COMPLEX]):
        return []
    w.is_finite = True  # A product of infinities depends on how it is worked out.
    z = w.any(range(5), types, inexact=True)
    if z.rank == 2 and w.chance(0.5) and (bound := SMALL + 2 * z.shape[1] * z.bound * SMALL) <= EXACT["f32"]:
        other = w.argument([z.shape[1], w.extent()], z.element)
        init = w.argument([z.shape[0], other.shape[1]], z.element)
        text = f"linalg.matmul ins({typed([z, other])}) outs({typed([init])}) -> {init.type}"
        return [w.define(replace(init, bound=bound), text)]

    part = w.one(None, "re", "im")
    element = COMPLEX[z.element] if part else z.element

    def body(elements: list[Value]) -> list[Value]:
        values = [elements[0], _complex_number(w, elements[1:3], z.element)]
        for _ in range(w.between(1, 3)):
            values.append(_complex_op(w, values[-1], w.one(*values)))
        if not part:
            return values[-1:]
        last = values[-1]
        return [w.define(replace(last, element=element), f"complex.{part} {last.name} : {z.element}")]

    same = dims(range(z.rank))
    inputs = [(x, same) for x in (z, w.like(z.shape), w.like(z.shape))]
    blank = w.empty(z.shape, w.sizes(z), element)
    return generic(w, ["parallel"] * z.rank, inputs, [(blank, same)], body)
