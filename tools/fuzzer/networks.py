"""Recipes at the scale of models: large constants, wide tables, and networks of several layers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np

from fuzzer.elements import BITS, EXACT, FLOAT_BITS, SIGNED_BITS, dtype_of, random_array
from fuzzer.extensions import row_numbers
from fuzzer.scalars import binary, converted
from fuzzer.structured import dims, generic, limited, softmax, without_winograd_error
from fuzzer.writer import SMALL, Value, Writer, listed, typed

_WIDTHS = (16, 33, 64, 100, 128, 256, 384, 512, 520)
_TABLE_WIDTHS = (100, 384, 512, 576, 768, 1031)
_CHANNELS = (3, 8, 16, 17, 32, 48, 64)
_LAYER_BOUND = 2**14
"""A layer's results stay below this, so that Winograd's error is far less than a half."""


def _is_hex(element: str) -> bool:
    """Whether NumPy's bytes are those of a hex literal, in which an i24 takes three."""
    return BITS.get(element, 8) in (8, 16, 32, 64)


def _dense(w: Writer, array: np.ndarray, element: str, bound: float) -> Value:
    x = Value("", element, array.shape, bound=bound)
    return w.define(x, f'arith.constant dense<"0x{array.tobytes().hex()}"> : {x.type}')


def _table(w: Writer, shape: Sequence[int], element: str) -> Value:
    bound = inf if element in FLOAT_BITS and element not in EXACT else SMALL
    return _dense(w, random_array(w.generator(), tuple(shape), element, SMALL), element, bound)


def constant(w: Writer) -> list[Value]:
    types = [each for each in w.elements(inexact=True) if each not in ("i1", "index", *SIGNED_BITS)]
    element, shape = w.one(*types), [size or 1 for size in w.shape(w.between(1, 3))]
    if _is_hex(element):
        return [_table(w, shape, element)]
    x = Value("", element, tuple(shape))
    numbers = random_array(w.generator(), x.shape, element, SMALL).tolist()
    return [w.define(x, f"arith.constant dense<{numbers}> : {x.type}")]


def large_splat(w: Writer) -> list[Value]:
    """A piece of a splat of up to 256 MiB, at a place that is known only at run time."""
    element, side = w.one(*w.elements()), w.one(300, 300, 1024, 1024, 2000, 5700)
    whole = Value("", element, (side, side))
    number = w.literal(w.between(-SMALL, SMALL), element)
    whole = w.define(whole, f"arith.constant dense<{number}> : {whole.type}")
    part = replace(whole, shape=tuple(min(size, side) for size in w.shape(2)))
    offsets = ", ".join(w.unknown(w.between(0, side - size)) for size in part.shape)
    return [w.extract(whole, part, f"[{offsets}] {list(part.shape)} [1, 1]")]


def embedding(w: Writer, element: str | None = None) -> list[Value]:
    """Rows of a wide table, which may be an argument unless a network asks for it by its type."""
    is_constant = element is not None or w.chance(0.5)
    element = element or w.one(*w.number_types())
    rows, width = w.one(8, 300, 600, 600), w.one(*_TABLE_WIDTHS)
    make = partial(_table, w) if is_constant and _is_hex(element) else w.argument
    table = make((rows, width), element)
    tokens = row_numbers(w, [w.one(1, 7, 16, 16, 24, 32)], rows)
    blank = w.empty([*tokens.shape, width], [*w.sizes(tokens), width], element)

    def body(elements: list[Value]) -> list[Value]:
        row, column = converted(w, elements[0], "index").name, w.op("linalg.index 1 : index")
        return [Value(w.op(f"tensor.extract {table.name}[{row}, {column}] : {table.type}"), element)]

    return generic(w, ["parallel"] * 2, [(tokens, ["d0"])], [(blank, dims([0, 1]))], body)


def _weights(w: Writer, shape: Sequence[int], element: str, output_axis: int) -> tuple[Value, int]:
    """A constant of -1, 0 and 1, and the most terms that are not zero in any one output."""
    random = w.generator()
    terms = int(np.prod(shape)) // shape[output_axis]
    numbers = np.where(random.random(shape) < 12 / terms, random.choice([-1, 1], shape), 0)
    counts = np.count_nonzero(np.moveaxis(numbers, output_axis, 0).reshape(shape[output_axis], -1), axis=1)
    return _dense(w, numbers.astype(dtype_of(element)), element, 1), max(int(counts.max()), 1)


def _layer(w: Writer, head: str, x: Value, weights: Value, terms: int, shape: Sequence[int]) -> Value:
    """A contraction into f32, whose first axis is that of `x`."""
    x = limited(w, x, _LAYER_BOUND / terms - 1)
    blank = w.empty(shape, [w.size(x, 0), *shape[1:]], "f32")
    zero = w.constant(0, "f32")
    init = w.define(blank, f"linalg.fill ins({zero} : f32) outs({typed([blank])}) -> {blank.type}")
    text = f"linalg.{head} ins({typed([x, weights])}) outs({typed([init])}) -> {init.type}"
    return w.define(replace(init, bound=x.bound * terms), text)


def _activation(w: Writer, y: Value, channel_axis: int, earlier: Sequence[Value], element: str) -> Value:
    """A bias, and perhaps the residual of an earlier layer and a ReLU."""
    same = dims(range(y.rank))
    inputs = [(y, same), (_table(w, [y.shape[channel_axis]], "f32"), dims([channel_axis]))]
    inputs += [(x, same) for x in earlier if x.shape == y.shape and w.chance(0.7)][-1:]

    def body(elements: list[Value]) -> list[Value]:
        total = elements[0]
        for term in elements[1:-1]:
            total = binary(w, "addf", total, converted(w, term, "f32"))
        if w.chance(0.7):
            total = binary(w, "maximumf", total, Value(w.constant(0, "f32"), "f32"))
        return [converted(w, total, element)]

    blank = w.empty(y.shape, w.sizes(y), element)
    return generic(w, ["parallel"] * y.rank, inputs, [(blank, same)], body)[0]


def _minus_row_maximum(w: Writer, x: Value) -> Value:
    """Has the form of a layer norm, and stays exact."""
    rows, both = w.uniform(x.shape[:1], x.element), dims([0, 1])
    [largest] = generic(
        w, ["parallel", "reduction"], [(x, both)], [(rows, ["d0"])], lambda xs: [binary(w, "maximumf", *xs)]
    )
    inputs, blank = [(x, both), (largest, ["d0"])], w.empty(x.shape, w.sizes(x), x.element)
    return generic(w, ["parallel"] * 2, inputs, [(blank, both)], lambda xs: [binary(w, "subf", *xs[:2])])[0]


def _rotated(w: Writer, x: Value) -> Value:
    """Has the form of a rotary embedding: the ends of each row change places, and meet the row again."""
    both, (rows, width) = dims([0, 1]), x.shape
    x = w.cast(limited(w, x, SMALL**2), x.dynamic & {0})

    def mapped(name: str, *inputs: tuple[Value, list[str]]) -> Value:
        model = inputs[0][0]
        blank = w.empty(model.shape, w.sizes(model), x.element)
        return generic(w, ["parallel"] * 2, inputs, [(blank, both)], lambda xs: [binary(w, name, *xs[:2])])[0]

    def columns(start: int, size: int) -> Value:
        part = w.extract(x, replace(x, shape=(rows, size)), f"[0, {start}] [{w.size(x, 0)}, {size}] [1, 1]")
        return mapped("subf", (part, both), (_table(w, [size], x.element), ["d1"])) if w.chance(0.5) else part

    cut = w.one(width // 2, w.between(1, width - 1))
    parts = [columns(cut, width - cut), columns(0, cut)]
    swapped = replace(x, bound=max(part.bound for part in parts))
    types = f"({listed(part.type for part in parts)}) -> {x.type}"
    swapped = w.define(swapped, f"tensor.concat dim(1) {listed(part.name for part in parts)} : {types}")
    terms = [mapped("mulf", (y, both), (_table(w, [width], x.element), ["d1"])) for y in (x, swapped)]
    return mapped("addf", *((term, both) for term in w.shuffled(terms)))


def rotary(w: Writer) -> list[Value]:
    return [_rotated(w, w.like((w.extent(), w.one(*_WIDTHS[:4])), "f32"))]


def dense_network(w: Writer) -> list[Value]:
    """An embedding or an input, and then matmuls with constant weights."""
    w.is_finite = True
    element = w.one(*["f32"] * 6, "bf16", "f16")
    shape = [w.one(1, w.extent()), w.one(*_WIDTHS)]
    layers = embedding(w, element) if w.chance(0.7) else [w.argument(shape, element)]
    for _ in range(w.between(2, 3)):
        x = layers[-1]
        rows, depth = x.shape
        width = w.one(min(depth, max(_WIDTHS)), *[w.one(*_WIDTHS)] * 2)
        weights, terms = _weights(w, (depth, width), element, 1)
        y = _layer(w, "matmul", x, weights, terms, [rows, width])
        y = _minus_row_maximum(w, y) if w.chance(0.2) else y
        y = _rotated(w, y) if w.chance(0.2) else y
        layers.append(_activation(w, y, 1, layers, element))
    if element == "f32" and w.chance(0.2):
        return softmax(w, layers[-1])
    return layers[-1:]


def _padded(w: Writer, x: Value, amounts: list[int]) -> Value:
    result = replace(x, shape=tuple(size + 2 * amount for size, amount in zip(x.shape, amounts)))
    zero = w.constant(0, x.element)
    result = w.define(result, f"tensor.pad {x.name} low{amounts} high{amounts} {{")
    w.line(f"^bb0({', '.join(f'{w.name()}: index' for _ in amounts)}):")
    with w.region(f"}} : {x.type} to {result.type}"):
        w.line(f"tensor.yield {zero} : {x.element}")
    return result


def convolutional_network(w: Writer) -> list[Value]:
    """Padded convolutions with constant filters, and poolings, in either layout."""
    w.is_finite = True
    image, kernel = w.one(("nchw", "fchw"), ("nhwc", "hwcf"))
    sizes = {"n": w.one(1, 1, 2), "c": w.one(*_CHANNELS), "h": w.between(6, 26), "w": w.between(6, 26)}
    x = w.argument([sizes[axis] for axis in image], "f32")
    layers = [w.cast(x, x.dynamic & {0})]
    for number in range(w.between(2, 3)):
        is_pooling = number > 0 and w.chance(0.2)
        window, stride = w.one(1, 3, 3, 3), w.one(1, 1, 1, 2)
        x = _padded(w, layers[-1], [window // 2 * (axis in "hw") for axis in image])
        filters = sizes["c"] if is_pooling else w.one(sizes["c"], w.one(*_CHANNELS))
        taps = {"h": window, "w": window, "c": sizes["c"], "f": filters}
        sizes |= {"c": filters} | {axis: (sizes[axis] - 1) // stride + 1 for axis in "hw"}
        shape = [sizes[axis] for axis in image]
        steps = f"{{strides = dense<{stride}> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}}"
        if is_pooling:
            extent = w.empty([window] * 2, [window] * 2, "f32")
            layers.append(_layer(w, f"pooling_{image}_max {steps}", x, extent, 1, shape))
            continue
        weights, terms = _weights(w, [taps[axis] for axis in kernel], "f32", kernel.index("f"))
        y = _layer(w, f"conv_2d_{image}_{kernel} {steps}", x, weights, terms, shape)
        layers.append(_activation(w, without_winograd_error(w, y), image.index("c"), layers, "f32"))
    return layers[-1:]
