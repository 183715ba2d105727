"""Recipes that compute: generics, named linalg ops, arith on tensors and the Winograd transforms."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf, prod

from fuzzer.elements import EXACT
from fuzzer.scalars import binary, compared, converted, looked_up, mixed, operator, selected, walk
from fuzzer.writer import SMALL, Value, Writer, listed, typed

Operand = tuple[Value, Sequence[str]]
"""A tensor and the results of its indexing map."""


def dims(loops: Sequence[int]) -> list[str]:
    return [f"d{loop}" for loop in loops]


def generic(
    w: Writer,
    iterators: Sequence[str],
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    body: Callable[[list[Value]], Sequence[Value]],
) -> list[Value]:
    ins, outs = [x for x, _ in inputs], [x for x, _ in outputs]
    loops = listed(dims(range(len(iterators))))
    maps = listed(f"affine_map<({loops}) -> ({listed(results)})>" for _, results in (*inputs, *outputs))
    kinds = listed(f'"{kind}"' for kind in iterators)
    results = w.open(outs, f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}")
    config = w.config(len(iterators), len(ins + outs), "attrs = ")
    w.line(f"    {f'ins({typed(ins)}) ' * bool(ins)}outs({typed(outs)}) {config}{{")
    elements = [Value(w.name(), x.element, bound=x.bound) for x in ins + outs]
    w.line(f"^bb0({listed(f'{x.name}: {x.element}' for x in elements)}):")
    with w.region(f"}} -> ({listed(x.type for x in outs)})"):
        values = body(elements)
        w.line(f"linalg.yield {listed(x.name for x in values)} : {listed(x.element for x in values)}")
    return [replace(result, bound=max(x.bound, SMALL)) for result, x in zip(results, values)]


def mapped(w: Writer, x: Value, element: str, function: Callable[[Value], Value]) -> Value:
    same, blank = dims(range(x.rank)), w.empty(x.shape, w.sizes(x), element)
    return generic(w, ["parallel"] * x.rank, [(x, same)], [(blank, same)], lambda xs: [function(xs[0])])[0]


def _input(w: Writer, domain: Sequence[int]) -> Operand:
    if domain and 0 not in domain and w.chance(0.3):
        walks = [walk(w, domain) for _ in range(w.between(1, 2))]
        if prod(size for _, size in walks) <= w.max_elements:
            return w.like([size for _, size in walks]), [text for text, _ in walks]
    loops = [loop for loop in range(len(domain)) if w.chance(0.8)]
    loops = w.shuffled(loops) if w.chance(0.3) else loops
    return w.like([domain[loop] for loop in loops]), dims(loops)


def _terms(w: Writer, domain: Sequence[int], elements: Sequence[Value], lookups: int) -> list[Value]:
    terms = list(elements)
    if lookups or w.chance(0.2):
        indices = [w.op(f"linalg.index {loop} : index") for loop in range(len(domain))]
        terms += [Value(index, "index") for index in indices if not lookups and w.chance(0.6)]
        for _ in range(lookups):
            terms.append(looked_up(w, indices, domain, terms))
    return terms


def elementwise(w: Writer, lookups: int = 0, x: Value | None = None) -> list[Value]:
    """With `x`, that is the first output."""
    first = x or w.any()
    loops, outputs = range(first.rank), [(x, dims(range(x.rank)))] if x else []
    inputs = [(first, dims(loops))] * w.chance(0.5 if lookups or x else 0.95)
    inputs += [_input(w, first.shape) for _ in range(w.one(0, 0, 1, 1, 2))]
    reads = [True] * len(outputs)
    for _ in range(w.one(1, 1, 1, 2) - len(outputs)):
        order = w.shuffled(loops) if w.chance(0.3) else loops
        shape, element = [first.shape[n] for n in order], w.one(*[first.element] * 3, w.one(*w.elements()))
        reads.append(w.chance(0.3))
        output = (
            w.like(shape, element)
            if reads[-1]
            else w.empty(shape, [w.size(first, n) for n in order], element)
        )
        outputs.append((output, dims(order)))

    def body(elements: list[Value]) -> list[Value]:
        olds = elements[len(inputs) :]
        known = elements[: len(inputs)] + [old for old, may in zip(olds, reads) if may and w.chance(0.7)]
        terms = _terms(w, first.shape, known, lookups)
        return [mixed(w, w.shuffled(terms), old.element) for old in olds]

    return generic(w, ["parallel"] * first.rank, inputs, outputs, body)


def gather(w: Writer) -> list[Value]:
    return elementwise(w, w.one(1, 1, 2))


def reduction(w: Writer) -> list[Value]:
    x = w.any(range(1, 6))
    folded = w.shuffled(range(x.rank))[: w.one(1, 1, 1, 2, 3, 3)]
    free, count = [n for n in range(x.rank) if n not in folded], max(prod(x.shape[n] for n in folded), 2)
    inputs = [(x, dims(range(x.rank))), *(_input(w, x.shape) for _ in range(w.one(0, 0, 1)))]
    orders = [w.shuffled(free) if w.chance(0.2) else free for _ in range(w.one(1, 1, 2))]
    element = w.one(x.element, x.element, w.one(*w.elements()))
    outputs = [(w.filled([x.shape[n] for n in order], element), dims(order)) for order in orders]

    def fold(term: Value, total: Value) -> Value:
        op = operator(w, total, term, count)
        if element not in EXACT and w.chance(0.2):  # The order of the terms matters.
            total = binary(w, "muli", total, Value(w.constant(3, element), element))
        bound = total.bound + count * term.bound if op in ("addf", "subf") else max(total.bound, term.bound)
        return replace(binary(w, op, *w.shuffled([total, term])), bound=bound)

    def body(elements: list[Value]) -> list[Value]:
        terms, totals = _terms(w, x.shape, elements[: len(inputs)], w.chance(0.15)), elements[len(inputs) :]
        news = [mixed(w, w.shuffled(terms), element) for _ in totals]
        if w.chance(0.15):  # As in an argmax.
            wins = compared(w, news[0], totals[0])
            return [selected(w, wins, new, total) for new, total in zip(news, totals)]
        return [*map(fold, news, totals)]

    iterators = ["reduction" if n in folded else "parallel" for n in range(x.rank)]
    return generic(w, iterators, inputs, outputs, body)


def normalization(w: Writer) -> list[Value]:
    """Combine each element with a total of its row. In between, the rows lie in scratch, in any type."""
    x, element = w.any(range(1, 4)), w.one(*w.number_types())
    stored = mapped(w, x, element, lambda y: converted(w, y, element, SMALL))
    axis = w.between(0, x.rank - 1)
    count, others = max(x.shape[axis], 2), [n for n in range(x.rank) if n != axis]

    def fold(elements: list[Value]) -> list[Value]:
        term, total = elements
        op = operator(w, total, term, count)
        bound = total.bound + count * term.bound if op in ("addf", "subf") else max(total.bound, term.bound)
        return [replace(binary(w, op, total, term), bound=bound)]

    same, init = dims(range(x.rank)), w.uniform([x.shape[n] for n in others], element)
    iterators = ["parallel" if n in others else "reduction" for n in range(x.rank)]
    [totals] = generic(w, iterators, [(stored, same)], [(init, dims(others))], fold)

    def combine(elements: list[Value]) -> list[Value]:
        return [converted(w, mixed(w, elements[:2], element), x.element)]

    inputs, blank = [(stored, same), (totals, dims(others))], w.empty(x.shape, w.sizes(x), x.element)
    return generic(w, ["parallel"] * x.rank, inputs, [(blank, same)], combine)


def _named(
    w: Writer, head: str, ins: Sequence[Value], shape: Sequence[int], terms: int, loops: int
) -> list[Value]:
    """A contraction or a pooling, unless its sums could be rounded."""
    element = w.one(ins[0].element, "f32" if ins[0].element in EXACT else "i32")
    init = w.filled(shape, element)
    bound = init.bound + terms * ins[0].bound * ins[1].bound if element in EXACT else SMALL
    if bound > EXACT.get(element, inf) or prod(shape) * terms > 100 * w.max_elements:
        return []
    name, _, attributes = head.partition(" ")
    entries = listed(filter(None, [attributes, w.config(loops, 3).strip()[1:-1]]))
    head = f"linalg.{name} {{{entries}}}" if entries else f"linalg.{name}"
    text = f"{head} ins({typed(ins)}) outs({typed([init])}) -> {init.type}"
    return [w.define(replace(init, bound=bound), text)]


def matmul(w: Writer) -> list[Value]:
    x = w.any((2, 3), w.number_types())
    *batch, rows, depth = x.shape
    columns = [w.extent()] if batch or w.chance(0.8) else []
    name = "batch_matmul" if batch else "matmul" if columns else "matvec"
    y = w.like([*batch, depth, *columns], x.element)
    return _named(w, name, [x, y], [*batch, rows, *columns], depth, x.rank + len(columns))


# The axes of the image, the kernel and the result. Capitals are the window's.
_WINDOWS = {
    "conv_2d_nhwc_hwcf": ("nhwc", "HWcf", "nhwf"),
    "conv_2d_nchw_fchw": ("nchw", "fcHW", "nfhw"),
    "conv_1d_nwc_wcf": ("nwc", "Wcf", "nwf"),
    "depthwise_conv_2d_nhwc_hwc": ("nhwc", "HWc", "nhwc"),
    "pooling_nhwc_max": ("nhwc", "HW", "nhwc"),
    "pooling_nhwc_min": ("nhwc", "HW", "nhwc"),
    "pooling_nchw_sum": ("nchw", "HW", "nchw"),
    "pooling_nchw_max": ("nchw", "HW", "nchw"),
}


def window(w: Writer) -> list[Value]:
    """A convolution or a pooling."""
    image, kernel, result = _WINDOWS[name := w.one(*_WINDOWS)]
    if 0 in (x := w.any([len(image)], w.number_types())).shape:
        return []
    sizes, stride, dilation = dict(zip(image, x.shape), f=w.extent()), w.one(1, 1, 2, 3), w.one(1, 1, 1, 2)
    spatial = [axis for axis in "hw" if axis in image]
    for axis in spatial:
        sizes[axis.upper()] = taps = min(w.one(1, 2, 3, 3), (sizes[axis] - 1) // dilation + 1)
        most = (sizes[axis] - (taps - 1) * dilation - 1) // stride + 1
        sizes[axis] = w.one(most, most, most, max(most - 1, 1), 1)  # The windows may stop short of the end.
    type = f"tensor<{len(spatial)}xi64>"
    head = f"{name} strides = dense<{stride}> : {type}, dilations = dense<{dilation}> : {type}"
    y, terms = (
        w.like([sizes[a] for a in kernel], x.element),
        prod(sizes[a] for a in kernel if a not in result),
    )
    results = _named(w, head, [x, y], [sizes[axis] for axis in result], terms, len({*kernel, *result}))
    return [without_winograd_error(w, z) if name.startswith("conv_2d") else z for z in results]


def without_winograd_error(w: Writer, x: Value) -> Value:
    """Round a convolution's result to the whole numbers that it should hold."""
    if not w.winograd or x.element not in EXACT:
        return x
    w.is_finite = True
    if x.bound > 2**14:
        return replace(x, bound=inf)

    def rounded(y: Value) -> Value:
        return w.define(y, f"math.roundeven {y.name} : {y.element}")

    return mapped(w, x, x.element, rounded)


def softmax(w: Writer, x: Value | None = None) -> list[Value]:
    x = x or w.any(range(1, 5), ["f32"])
    blank = w.empty(x.shape, w.sizes(x), x.element)
    text = f"dimension({w.between(0, x.rank - 1)}) ins({typed([x])}) outs({typed([blank])}) -> {blank.type}"
    return [w.define(replace(blank, bound=inf), f"linalg.softmax {text}")]


def whole_tensors(w: Writer) -> list[Value]:
    """Ops of arith, on tensors."""
    x = w.any()
    y = w.cast(w.like(x.shape, x.element), x.dynamic)
    if w.chance(0.6):
        op = operator(w, x, y)
        bound = {"mulf": x.bound * y.bound, "addf": x.bound + y.bound, "subf": x.bound + y.bound}
        result = replace(x, bound=bound.get(op, max(x.bound, y.bound)))
        return [w.define(result, f"arith.{op} {x.name}, {y.name} : {x.type}")]
    if w.chance(0.5):
        condition, type = compared(w, *(Value(w.unknown(w.between(0, 1)), "index") for _ in range(2))), ""
    else:
        flags = w.cast(w.like(x.shape, "i1"), x.dynamic)
        condition, type = flags.name, f"{flags.type}, "
    text = f"arith.select {condition}, {x.name}, {y.name} : {type}{x.type}"
    return [w.define(replace(x, bound=max(x.bound, y.bound)), text)]


def _winograd_operands(w: Writer, kind: str, element: str) -> tuple[str, list[int], list[int]]:
    """The clause that names the spatial axes, the plain shape, and the other one without its 8x8."""
    if kind == "filter":
        layout = w.one("hwcf", "fchw")
        sizes = {"h": 3, "w": 3, "c": w.extent(), "f": w.extent()}
        clause, rest = "kernel_dimensions", [sizes["c"], sizes["f"]]
    else:
        layout = w.one("nhwc", "nchw", "nhwc", "nchw", "hwc", "chw")
        sizes = {
            "n": w.between(1, 2),
            "h": w.between(3, 16),
            "w": w.between(3, w.largest + 3),
            "c": w.extent(),
        }
        if x := kind == "input" and w.pick(lambda x: x.rank == len(layout) and x.element == element):
            sizes |= {axis: size for axis, size in zip(layout, x.shape) if size > 2 * (axis in "hw")}
        grid = {axis: -(-(sizes[axis] - 2) // 6) for axis in "hw"}
        sizes |= {axis: 6 * grid[axis] for axis in "hw" if kind == "output"}
        clause, rest = "image_dimensions", [(sizes | grid)[axis] for axis in "nhwc" if axis in layout]
    return f"{clause}({[layout.index(axis) for axis in 'hw']})", [sizes[axis] for axis in layout], rest


def winograd(w: Writer) -> list[Value]:
    w.is_finite = True  # How far a NaN spreads in a tile depends on whether zero coefficients are skipped.
    kind, element = (
        w.one("input", "input", "filter", "output"),
        w.one("f32", "f32", "f32", "f16", "f64", "bf16"),
    )
    clauses, plain, tiled = _winograd_operands(w, kind, element)
    axes = w.one([0, 1], [0, 1], [len(tiled), len(tiled) + 1], [1, 2])
    tiled[axes[0] : axes[0]] = [8, 8]
    clauses += f" input_tile_dimensions({axes})" * (axes != [0, 1])
    source, shape = (tiled, plain) if kind == "output" else (plain, tiled)
    x = w.like(source, element)
    x = w.cast(x, frozenset(axis for axis in x.dynamic if source[axis] not in (3, 8)))
    blank = w.empty(shape, [size if size == 8 else w.number(size) for size in shape], element)
    head = (
        f"iree_linalg_ext.winograd.{kind}_transform {w.config(len(tiled))}output_tile_size(6) kernel_size(3)"
    )
    result = w.define(blank, f"{head} {clauses} ins({typed([x])}) outs({typed([blank])}) -> {blank.type}")
    result = replace(result, bound=inf)
    if element != "f32" or w.chance(0.5):
        return [result]
    return [
        mapped(
            w,
            result,
            "bf16",
            lambda y: w.define(replace(y, element="bf16"), f"arith.truncf {y.name} : f32 to bf16"),
        )
    ]


def limited(w: Writer, x: Value, bound: float) -> Value:
    """A tensor of the same type, whose magnitude is at most `bound`."""
    if x.element not in EXACT or x.bound <= bound:
        return x
    return mapped(w, x, x.element, lambda element: converted(w, element, x.element, bound))
