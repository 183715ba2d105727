"""A recipe for a quantized matmul or convolution, in the forms that importers write.

Scales are 1 or 2 and sums are short, so the float form is exact too.
"""

from dataclasses import replace
from math import prod

from fuzzer.scalars import binary, converted
from fuzzer.structured import dims, generic
from fuzzer.writer import Value, Writer, listed, typed

_MOST_PRODUCTS = 60


def _constant(w: Writer, shape: tuple[int, ...], element: str, choices: range) -> Value:
    numbers = w.generator().choice(choices, shape).astype(float if element == "f32" else int)
    result = Value("", element, shape)
    return w.define(result, f"arith.constant dense<{numbers.tolist()}> : {result.type}")


def _bytes(w: Writer, shape: tuple[int, ...]) -> Value:
    return _constant(w, shape, "i8", range(-128, 128)) if w.chance(0.4) else w.like(shape, "i8")


def _maps(rank: int, *results: list[str]) -> str:
    return listed(f"affine_map<({listed(dims(range(rank)))}) -> ({listed(each)})>" for each in results)


def _factor(w: Writer, shape: tuple[int, ...], element: str) -> Value:
    """`(stored - zero) * scale`. Both may vary along any axis, even one that is summed."""
    stored, same, sign = _bytes(w, shape), dims(range(len(shape))), w.one("s", "u")
    zero_axes, scale_axes = ([w.between(0, len(shape) - 1)] * w.chance(share) for share in (0.2, 0.4))
    zero = _bytes(w, tuple(shape[axis] for axis in zero_axes))
    scale = _constant(w, tuple(shape[axis] for axis in scale_axes), "f32", range(1, 3))
    zeros = [(zero, dims(zero_axes))] * w.chance(0.7)
    inputs = [(stored, same), (scale, dims(scale_axes)), *zeros]
    output = w.empty(shape, w.sizes(stored), element)

    if element == "f32" and w.chance(0.5):
        flags = ["input_unsigned", *["zp_unsigned"] * len(zeros)] * (sign == "u")
        properties = listed(
            [f"indexing_maps = [{_maps(len(shape), *(each for _, each in inputs), same)}]", *flags]
        )
        operands = f"ins({typed([x for x, _ in inputs])}) outs({typed([output])})"
        return w.define(
            output, f"iree_linalg_ext.dequantize_affine <{properties}> {operands} -> {output.type}"
        )

    def body(elements: list[Value]) -> list[Value]:
        cast = f"{sign}itofp" if element == "f32" else f"ext{sign}i"
        numbers = [elements[0], *elements[2:-1]]
        value, *offsets = (Value(w.op(f"arith.{cast} {x.name} : i8 to {element}"), element) for x in numbers)
        for offset in offsets:
            value = binary(w, f"sub{element[0]}", value, offset)
        return [binary(w, "mulf", value, elements[1]) if element == "f32" else value]

    return generic(w, ["parallel"] * len(shape), inputs, [(output, same)], body)[0]


def _padded(w: Writer, x: Value, axis: int, low: int, high: int) -> Value:
    lows, highs = ([amount * (n == axis) for n in range(x.rank)] for amount in (low, high))
    result = replace(x, shape=tuple(map(sum, zip(x.shape, lows, highs))))
    border = w.constant(w.one(0, 0, 0, 1), x.element)
    region = (
        f"{{ ^bb0({listed(f'{w.name()}: index' for _ in x.shape)}): tensor.yield {border} : {x.element} }}"
    )
    return w.define(result, f"tensor.pad {x.name} low{lows} high{highs} {region} : {x.type} to {result.type}")


def _permuted(w: Writer, x: Value, indices: list[str]) -> tuple[Value, list[str]]:
    if w.chance(0.6):
        return x, indices
    order, sizes = w.shuffled(range(x.rank)), w.sizes(x)
    blank = w.empty([x.shape[n] for n in order], [sizes[n] for n in order], x.element)
    text = f"linalg.transpose ins({typed([x])}) outs({typed([blank])}) permutation = {order}"
    return w.define(blank, text), [indices[n] for n in order]


def quantized_product(w: Writer) -> list[Value]:
    """The loops are rows, columns, taps and channels. With one tap it is a matmul."""
    element, taps = w.one("f32", "f32", "i32", "i64"), w.one(1, 1, 3)
    rows, columns = (min(w.extent(), 40) or 1 for _ in range(2))
    channels = w.one(w.between(1, _MOST_PRODUCTS // taps), 4 * w.between(1, _MOST_PRODUCTS // taps // 4))
    image = _factor(w, (rows, channels), element)
    if taps > 1:
        image = _padded(w, image, 0, 1, 1)
    inputs = [
        _permuted(w, image, ["d0 + d2", "d3"]),
        _permuted(w, _factor(w, (columns, taps, channels), element), ["d1", "d2", "d3"]),
    ]

    def body(elements: list[Value]) -> list[Value]:
        return [binary(w, f"add{element[0]}", elements[2], binary(w, f"mul{element[0]}", *elements[:2]))]

    output = w.uniform((rows, columns), element), ["d0", "d1"]
    kinds = ["parallel", "parallel", "reduction", "reduction"]
    [result] = generic(w, kinds, w.shuffled(inputs), [output], body)
    result = replace(result, bound=prod([_MOST_PRODUCTS, 510, 510]))
    return [_requantized(w, result)] if element == "f32" and w.chance(0.5) else [result]


def group_product(w: Writer) -> list[Value]:
    """Sums of bytes times constants by group, which are then scaled and totalled."""
    rows, columns, groups, length = w.between(1, 9), w.one(5, 16, 32), w.between(1, 3), w.one(4, 8, 12, 32)
    element, sign = w.one("i8", "i8", "i4"), w.one("s", "s", "u")
    half = 2 ** (int(element[1:]) - 1)
    weights = _constant(w, (columns, groups, length), element, range(-half, half))
    inputs = [(w.like((rows, groups, length), "i8"), dims([0, 2, 3])), _permuted(w, weights, dims([1, 2, 3]))]
    zero = Value(w.unknown(w.between(1, 7)), "index") if element == "i4" and w.chance(0.3) else None

    def multiply_add(elements: list[Value]) -> list[Value]:
        casts = (f"arith.ext{s}i {x.name} : {x.element} to i32" for s, x in zip(("s", sign), elements))
        x, weight = (Value(w.op(cast), "i32") for cast in casts)
        if zero:
            weight = binary(w, "subi", weight, converted(w, converted(w, zero, "i4"), "i32"))
        return [binary(w, "addi", elements[2], binary(w, "muli", x, weight))]

    start = _constant(w, (rows, columns, groups), "i32", range(w.one(1, 1, 1, 2))), dims(range(3))
    [sums] = generic(w, [*["parallel"] * 3, "reduction"], inputs, [start], multiply_add)

    def scale_add(elements: list[Value]) -> list[Value]:
        number = Value(w.op(f"arith.sitofp {elements[0].name} : i32 to f32"), "f32")
        return [binary(w, "addf", elements[2], binary(w, "mulf", number, elements[1]))]

    axes = w.one([1, 2], [0, 2], [1])
    scales = _constant(w, tuple(sums.shape[axis] for axis in axes), "f32", range(1, 3))
    output = w.uniform((rows, columns), "f32"), dims(range(2))
    scaled = [(sums, dims(range(3))), (scales, dims(axes))]
    [result] = generic(w, ["parallel", "parallel", "reduction"], scaled, [output], scale_add)
    return [replace(result, bound=prod([groups, length, 2, 128, 256]))]


def _requantized(w: Writer, x: Value) -> Value:
    same, output = dims(range(x.rank)), w.empty(x.shape, w.sizes(x), "i8")
    bounds = w.one("quant_min = 0, quant_max = 255, storage_unsigned", "quant_min = -128, quant_max = 127")
    scalars = f"{w.constant(w.one(1, 6, 512), 'f32')}, {w.constant(w.between(0, 99), 'i64')}"
    properties = f"indexing_maps = [{_maps(x.rank, same, [], [], same)}], {bounds}"
    operands = f"ins({x.name}, {scalars} : {x.type}, f32, i64) outs({typed([output])})"
    return w.define(output, f"iree_linalg_ext.quantize_affine <{properties}> {operands} -> {output.type}")
