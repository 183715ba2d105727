"""Recipes for the LinalgExt ops that the compiler rewrites at once."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, prod

from fuzzer.scalars import walk
from fuzzer.writer import SMALL, Value, Writer, listed, typed

_FLOATS = ("f32", "f32", "f64")


def _small(w: Writer, count: int) -> list[int]:
    return [min(w.extent(), 20) for _ in range(count)]


def _blank(w: Writer, shape: Sequence[int], element: str) -> Value:
    return w.empty(shape, [*map(w.number, shape)], element)


def _block(w: Writer, types: Sequence[str]) -> list[str]:
    names = [w.name() for _ in types]
    w.line(f"^bb0({listed(f'{name}: {type}' for name, type in zip(names, types))}):")
    return names


def _apply(w: Writer, expression: str, indices: Sequence[str]) -> str:
    dims = listed(f"d{n}" for n in range(len(indices)))
    return w.op(f"affine.apply affine_map<({dims}) -> ({expression})>({listed(indices)})")


def _iterators(*kinds: str) -> str:
    return f"iterator_types = [{listed(f'#iree_linalg_ext.iterator_type<{kind}>' for kind in kinds)}]"


def _maps(loops: str, layouts: Sequence[str]) -> str:
    return f"indexing_maps = [{listed(f'affine_map<({listed(loops)}) -> ({listed(x)})>' for x in layouts)}]"


def fft(w: Writer) -> list[Value]:
    """Its twiddle factors are whole numbers, so that it is exact."""
    levels, element = w.between(1, 6), w.one(*_FLOATS)
    stage, shape = w.between(1, levels), [*_small(w, w.between(0, 2)), 2**levels]
    factors = [w.argument([2 ** (stage - 1)], element) for _ in range(2)]
    parts = [w.argument(shape, element) for _ in range(2)]
    ins = f"{w.index(w.number(stage))}, {typed(factors).replace(' : ', ' : index, ')}"
    results = [replace(part, bound=SMALL + 2 * SMALL**2) for part in parts]
    return w.open(
        results, f"iree_linalg_ext.fft ins({ins}) outs({typed(parts)}) : {listed(x.type for x in parts)}"
    )


def map_load(w: Writer) -> list[Value]:
    source = w.any(range(1, 4), inexact=True)
    blank, padding = _blank(w, w.shape(w.between(1, 3)), source.element), w.scalar(source.element)
    result = replace(blank, bound=max(source.bound, SMALL))
    result = w.define(result, f"iree_linalg_ext.map_load {source.name} into {blank.name} {{")
    indices = _block(w, ["index"] * blank.rank)
    with w.region(f"}} : {source.type} into {blank.type} -> {blank.type}"):
        position = [_apply(w, f"{walk(w, blank.shape)[0]} - {w.one(0, 0, 2)}", indices) for _ in source.shape]
        types = [*["index"] * source.rank, source.element]
        w.line(f"iree_linalg_ext.yield {listed([*position, padding])} : {listed(types)}")
    return [result]


def map_store(w: Writer) -> list[Value]:
    """It permutes the axes, and masks off the end of the first."""
    source = w.any(range(1, 4))
    order, kept = w.shuffled(range(source.rank)), w.between(0, source.shape[0])
    into = w.filled([source.shape[axis] + 1 if axis else kept + 1 for axis in order], source.element)
    result = replace(into, bound=max(into.bound, source.bound))
    result = w.define(result, f"iree_linalg_ext.map_store {source.name} into {into.name} {{")
    indices = _block(w, ["index"] * source.rank)
    with w.region(f"}} : {source.type} into {into.type} -> {into.type}"):
        position = [_apply(w, f"d{axis} + {w.one(0, 1)}", indices) for axis in order]
        mask = w.op(f"arith.cmpi ult, {indices[0]}, {w.constant(kept)} : index")
        w.line(f"iree_linalg_ext.yield {listed([*position, mask])} : {listed(['index'] * source.rank)}, i1")
    return [result]


def im2col(w: Writer) -> list[Value]:
    places, window, strides, dilations = ([w.between(1, most) for _ in range(2)] for most in (6, 3, 2, 2))
    pad, (batch, channels) = w.one(0, 1), (size or 1 for size in _small(w, 2))
    spans = [(n - 1) * s + (k - 1) * d + 1 for n, s, k, d in zip(places, strides, window, dilations)]
    image = w.like([batch, *(span - pad for span in spans), channels])
    taps, order = w.shuffled(range(3)), w.shuffled(range(3))
    groups = [[batch], places, [[*window, channels][axis] for axis in taps]]
    offsets = [w.between(0, prod(group) - 1) * w.chance(0.3) for group in groups]
    blank = _blank(w, [prod(groups[axis]) - offsets[axis] for axis in order], image.element)
    sizes = listed(f"[{listed(map(w.number, group))}]" for group in groups)
    text = f"strides = {strides} dilations = {dilations} kernel_size = {window}"
    text += f" offsets = [{listed(map(w.number, offsets))}] output_sizes = [{sizes}]"
    text += f" batch_pos = [0] m_pos = [1, 2] k_pos = [3] input_k_perm = {taps} output_perm = {order}"
    if pad:
        text += " input_pad_low = [0, 1, 0, 0] input_pad_high = [0, 0, 1, 0]"
        text += f" pad_value({w.scalar(image.element)} : {image.element})"
    text += f" ins({typed([image])}) outs({typed([blank])}) -> {blank.type}"
    return [w.define(replace(blank, bound=max(image.bound, SMALL)), f"iree_linalg_ext.im2col {text}")]


def topk_v2(w: Writer) -> list[Value]:
    w.is_finite = True
    shape, element = [size or 1 for size in _small(w, w.between(1, 2))], w.one(*_FLOATS)
    x, axis = w.argument(shape, element), w.between(0, len(shape) - 1)
    shape[axis] = w.between(1, shape[axis])
    outs = [w.uniform(shape, each) for each in (element, *[w.one("i32", "i64", "i16")] * w.chance(0.7))]
    head = f"topk_v2 dimension({axis}) is_sorted ins({typed([x])}) outs({typed(outs)})"
    results = w.open(outs, f"iree_linalg_ext.{head} {{")
    pair = _block(w, [element] * 2)
    with w.region(f"}} -> {listed(out.type for out in outs)}"):
        is_before = w.op(f"arith.cmpf {w.one('olt', 'ogt')}, {listed(pair)} : {element}")
        w.line(f"iree_linalg_ext.yield {is_before} : i1")
    return results


def online_attention(w: Writer) -> list[Value]:
    w.is_finite = True
    sizes = dict(zip("bmfkn", (size or 1 for size in _small(w, 5))))
    layouts = ["bmf", w.one("bkf", "fk"), w.one("bkn", "bnk"), *["mk"] * w.chance(0.4), "bmn", "bm", "mb"]
    *ins, total, peak, weight = (w.argument([sizes[loop] for loop in layout], "f32") for layout in layouts)
    names, types, outs = [x.name for x in ins], [x.type for x in ins], [total, peak, weight]
    for entries, scale in (names, w.op("arith.constant 0.03125 : f32")), (types, "f32"), (layouts, ""):
        entries.insert(3, scale)
    config = w.one("", ", decomposition_config = {use_exp2 = false}")
    head = f"<{_maps('bmfkn', layouts)}{config}> ins({listed(names)} : {listed(types)}) outs({typed(outs)})"
    results = w.open([replace(x, bound=inf) for x in outs], f"iree_linalg_ext.online_attention {head} {{")
    [score] = _block(w, ["f32"])
    with w.region(f"}} -> {listed(x.type for x in outs)}"):
        w.line(f"iree_linalg_ext.yield {score} : f32")
    return results


def exp_reduction(w: Writer) -> list[Value]:
    w.is_finite = True
    sizes, layouts = dict(zip("mnk", _small(w, 3))), [w.one("mk", "km"), "kn", "m", w.one("mn", "nm")]
    operands = [w.argument([sizes[loop] for loop in layout], "f32") for layout in layouts]
    ins, outs, kinds = operands[:2], operands[2:], _iterators("parallel", "parallel", "reduction")
    head = f"{{{_maps('mnk', layouts)}, {kinds}, exp_reduced_operands = [1]}}"
    text = f"iree_linalg_ext.exp_reduction {head} ins({typed(ins)}) outs({typed(outs)}) {{"
    results = w.open([replace(x, bound=inf) for x in outs], text)
    weight, value, peak, total = _block(w, ["f32"] * 4)
    with w.region(f"}} -> {listed(x.type for x in outs)}"):
        total = w.op(f"arith.addf {total}, {w.op(f'arith.mulf {weight}, {value} : f32')} : f32")
        w.line(f"iree_linalg_ext.yield {peak}, {total} : f32, f32")
    return results


def custom_op(w: Writer) -> list[Value]:
    x = w.any(range(1, 4), ("f32", "i32"))
    y, loops = w.like(x.shape, x.element), "ijk"[: x.rank]
    head = f"{{{_maps(loops, [loops] * 2)}, {_iterators(*['parallel'] * x.rank)}}}"
    text = f"iree_linalg_ext.custom_op {head} ins({typed([x])}) outs({typed([y])}) {{"
    result = w.define(replace(y, bound=max(x.bound, y.bound)), text)
    tile = replace(x, dynamic=frozenset(range(x.rank))).type
    tiles = _block(w, [tile] * 2)
    with w.region(f"}} -> {y.type}"):
        larger = w.op(f"arith.{'maximumf' if x.element == 'f32' else 'maxsi'} {listed(tiles)} : {tile}")
        w.line(f"iree_linalg_ext.yield {larger} : {tile}")
    return [result]


def group_matmul(w: Writer) -> list[Value]:
    (count, depth, width), experts, element = _small(w, 3), w.between(1, 4), w.one("f32", "i32")
    rows, weights, output = (
        w.argument(s, element) for s in ([count, depth], [experts, depth, width], [count, width])
    )
    numbers = sorted(w.between(0, count + 3) for _ in range(experts))
    ends = w.define(Value("", "i64", (experts,)), f"arith.constant dense<{numbers}> : tensor<{experts}xi64>")
    ins = [rows, weights, ends]
    base = w.index(w.number(w.one(0, 2)))
    operands = f"{listed(x.name for x in ins)}, {base} : {listed(x.type for x in ins)}, index"
    text = f"iree_linalg_ext.group_matmul ins({operands}) outs({typed([output])}) -> {output.type}"
    return [w.define(replace(output, bound=SMALL + depth * SMALL**2), text)]


def directed_rounding(w: Writer) -> list[Value]:
    """A quotient with a rounding mode, narrowed and widened by scales. Each step has one right answer."""
    x = w.any(range(1, 3), ("f32",))
    y, mode = w.cast(w.like(x.shape, "f32"), x.dynamic), w.one("upward", "downward", "toward_zero")
    quotient = w.op(f"arith.divf {x.name}, {y.name} {mode} : {x.type}")
    small = replace(x, element=w.one("bf16", "f8E5M2", "f8E4M3FN")).type
    narrow = w.op(f"arith.scaling_truncf {quotient}, {x.name} {mode} : {x.type}, {x.type} to {small}")
    text = f"arith.scaling_extf {narrow}, {x.name} : {small}, {x.type} to {x.type}"
    return [w.define(replace(x, bound=inf), text)]
