"""Recipes for loops, branches and buffers, the table of all recipes, and whole programs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from fuzzer import (
    attention,
    composites,
    conversions,
    extensions,
    movement,
    narrow,
    networks,
    quantized,
    state,
    structured,
)
from fuzzer.elements import EXACT, dtype_of, random_array
from fuzzer.scalars import compared, converted, looked_up, mixed
from fuzzer.writer import SMALL, Value, Writer, listed, typed


def update(w: Writer) -> list[Value]:
    """Change a slice and put it back, perhaps somewhere else."""
    whole = w.any(range(1, 5))
    part, box = w.box(whole, shape := [w.between(min(size, 1), size) for size in whole.shape])
    w.tensors.append(old := w.extract(whole, part, box))
    new = structured.elementwise(w, w.chance(0.15), old if w.chance(0.7) else w.like(shape, whole.element))[0]
    part, box = (part, box) if w.chance(0.7) else w.box(whole, shape)
    return [w.insert(w.cast(new, part.dynamic), whole, box)]


def _nested(w: Writer, models: Sequence[Value]) -> list[Value]:
    """The ops of a region, and new values of these types and magnitudes."""
    for _ in range(w.one(0, 1, 1, 2) if w.depth < 4 else 0):
        w.tensors += w.one(
            *[update] * 12, *[state.state] * 60 * bool(w.globals), *(RECIPES[name] for name in WEIGHTED)
        )(w)
    values = [w.cast(w.like(model.shape, model.element), model.dynamic) for model in models]
    return [structured.limited(w, value, model.bound) for value, model in zip(values, models)]


def _carried(w: Writer) -> tuple[list[Value], list[Value], str]:
    """The first values of a loop, the arguments that stand for them, and the list that pairs them."""
    first = w.any()
    inits = [first, *(w.one(w.any(), w.like(first.shape, first.element)) for _ in range(w.one(0, 0, 1)))]
    arguments = [replace(init, name=w.name()) for init in inits]
    return inits, arguments, listed(f"{a.name} = {init.name}" for a, init in zip(arguments, inits))


def for_loop(w: Writer) -> list[Value]:
    (inits, arguments, pairs), counter = _carried(w), w.name()
    start, stop, step = (
        w.index(w.number(w.one(*options))) for options in ((0, 0, 1), (0, 1, 3, 4), (1, 1, 2))
    )
    types = listed(init.type for init in inits)
    results = w.open(
        inits, f"scf.for {counter} = {start} to {stop} step {step} iter_args({pairs}) -> ({types}) {{"
    )
    with w.region():
        w.counters.append(counter)
        w.tensors += arguments
        w.line(f"scf.yield {typed(_nested(w, inits))}")
    return results


def ragged_loop(w: Writer) -> list[Value]:
    """A loop over tiles of rows, as a person would write it."""
    x, step, counter = w.any(range(1, 4)), w.one(2, 3, 4, 8), w.name()
    carried, (stop, *sizes) = replace(x, name=w.name()), w.sizes(x)
    start, stop, stride = w.index(w.number(w.one(0, 0, 1, 5))), w.index(stop), w.index(w.number(step))
    head = f"scf.for {counter} = {start} to {stop} step {stride} iter_args({carried.name} = {x.name})"
    results = w.open([x], f"{head} -> {x.type} {{")
    with w.region():
        rows = w.op(f"affine.min affine_map<(i)[n] -> ({step}, n - i)>({counter})[{stop}]")
        box = f"[{listed([counter] + [0] * len(sizes))}] [{listed([rows, *sizes])}] {[1] * x.rank}"
        tile = replace(x, dynamic=x.dynamic | {0})
        old = w.extract(w.one(carried, x), tile, box)
        new = structured.mapped(
            w,
            old,
            x.element,
            lambda e: converted(w, mixed(w, [e, Value(rows, "index")], x.element), x.element, x.bound),
        )
        w.line(f"scf.yield {typed([w.insert(new, carried, box)])}")
    return results


def while_loop(w: Writer) -> list[Value]:
    (inits, arguments, pairs), counter = _carried(w), w.name()
    types, stop = listed(["index", *(init.type for init in inits)]), w.unknown(w.between(0, 3))
    head = f"scf.while ({counter} = {w.constant(0)}, {pairs}) : ({types}) -> ({types}) {{"
    _, *results = w.open([inits[0], *inits], head)
    with w.region("} do {"):
        goes_on = w.op(f"arith.cmpi slt, {counter}, {stop} : index")
        w.line(f"scf.condition({goes_on}) {counter}, {listed(a.name for a in arguments)} : {types}")
    w.line(f"^bb0({counter}: index, {listed(f'{a.name}: {a.type}' for a in arguments)}):")
    with w.region():
        w.counters.append(counter)
        w.tensors += arguments
        following = w.op(f"arith.addi {counter}, {w.constant(1)} : index")
        w.line(f"scf.yield {following}, {listed(x.name for x in _nested(w, inits))} : {types}")
    return results


def forall(w: Writer) -> list[Value]:
    """Each trip makes one row."""
    whole = w.any(range(1, 5))
    counter, shared, sizes = w.name(), replace(whole, name=w.name()), w.sizes(whole)
    outs = f"shared_outs({shared.name} = {whole.name})"
    results = w.open([whole], f"scf.forall ({counter}) in ({sizes[0]}) {outs} -> ({whole.type}) {{")
    row = replace(whole, shape=(1, *whole.shape[1:]), dynamic=whole.dynamic - {0})
    box = f"[{listed([counter] + [0] * (row.rank - 1))}] [{listed([1, *sizes[1:]])}] {[1] * row.rank}"
    with w.region():
        w.counters.append(counter)
        w.tensors.append(old := w.extract(w.one(shared, whole), row, box))
        new = structured.limited(w, structured.elementwise(w, w.chance(0.2), old)[0], whole.bound)
        insertion = (
            f"tensor.parallel_insert_slice {new.name} into {shared.name}{box} : {row.type} into {whole.type}"
        )
        w.line(f"scf.forall.in_parallel {{ {insertion} }}")
    return results


def branch(w: Writer) -> list[Value]:
    models = [w.any() for _ in range(w.one(1, 1, 2))]
    condition = compared(w, *(Value(w.index(w.one(w.offset(1), w.unknown(1))), "index") for _ in range(2)))
    results = w.open(models, f"scf.if {condition} -> ({listed(model.type for model in models)}) {{")
    for end in ("} else {", "}"):
        with w.region(end):
            w.line(f"scf.yield {typed(_nested(w, models))}")
    return results


def buffer(w: Writer) -> list[Value]:
    """Take a tensor through a memref, and change a strided view of it there."""
    x = w.any(range(1, 4))
    type, sizes = x.type.replace("tensor", "memref"), [size for size in w.sizes(x) if isinstance(size, str)]
    memory = w.op(f"memref.alloc({listed(sizes)}) : {type}")
    w.line(
        f"bufferization.materialize_in_destination {x.name} in writable {memory} : ({x.type}, {type}) -> ()"
    )
    part = replace(x, shape=tuple(w.between(min(size, 1), (size + 1) // 2) for size in x.shape))
    lists = [
        [w.unknown(n) for n in numbers]
        for numbers in ([0] * x.rank, part.shape, [w.one(1, 2) for _ in x.shape])
    ]
    view_type = f"memref<{'?x' * x.rank}{x.element}, strided<[{listed('?' * x.rank)}], offset: ?>>"
    box = " ".join(f"[{listed(numbers)}]" for numbers in lists)
    view = w.op(f"memref.subview {memory}{box} : {type} to {view_type}")
    old = Value(w.name(), x.element, bound=x.bound)
    same = "affine_map<({0}) -> ({0})>".format(listed(structured.dims(range(x.rank))))
    kinds = listed(['"parallel"'] * x.rank)
    w.line(f"linalg.generic {{indexing_maps = [{same}], iterator_types = [{kinds}]}}")
    w.line(f"    outs({view} : {view_type}) {w.config(x.rank, 1, 'attrs = ')}{{")
    w.line(f"^bb0({old.name}: {x.element}):")
    with w.region():
        new = converted(w, mixed(w, [old, looked_up(w, [], [], [old])], x.element), x.element, x.bound)
        w.line(f"linalg.yield {new.name} : {x.element}")
    return [w.define(x, f"bufferization.to_tensor {memory} restrict : {type} to {x.type}")]


RECIPES: dict[str, Callable[[Writer], list[Value]]] = {
    recipe.__name__: recipe
    for recipe in (
        *(structured.elementwise, structured.gather, structured.reduction, structured.matmul),
        *(structured.window, structured.softmax, structured.whole_tensors, structured.winograd),
        structured.normalization,
        *(movement.pad, movement.extract_slice, movement.insert_slice, movement.insert, movement.collapse),
        *(movement.expand, movement.reshape, movement.transpose, movement.broadcast, movement.concat),
        *(movement.cast, movement.made, movement.transfer),
        *(update, for_loop, ragged_loop, while_loop, forall, branch, buffer, state.state),
        *(conversions.bitcast, conversions.repack, conversions.round_floats, conversions.complex_numbers),
        *(extensions.sort, extensions.scan, extensions.topk, extensions.arg_compare),
        *(extensions.gather_slices, extensions.scatter, extensions.attention),
        *(composites.fft, composites.map_load, composites.map_store, composites.im2col, composites.topk_v2),
        *(composites.online_attention, composites.exp_reduction, composites.custom_op),
        *(composites.group_matmul, composites.directed_rounding, quantized.quantized_product),
        *(quantized.group_product, narrow.narrow_product),
        *(networks.constant, networks.large_splat, networks.embedding, networks.rotary),
        *(networks.dense_network, networks.convolutional_network, attention.exported_attention),
    )
}
LARGE = (
    "online_attention",
    "exp_reduction",
    "large_splat",
    "embedding",
    "attention",
    "exported_attention",
    "dense_network",
    "dense_network",
    "convolutional_network",
)
"""These cost several times as much as the others, and only start a program."""
WEIGHTED = (
    *(name for name in RECIPES if name not in (*LARGE, "complex_numbers")),
    *("elementwise", "elementwise", "gather", "reduction", "reduction", "matmul", "window"),
    *("pad", "pad", "extract_slice", "for_loop", "state"),
)


@dataclass(frozen=True)
class Program:
    text: str
    inputs: list[np.ndarray]
    constants: list[int]


def _data(w: Writer, x: Value) -> np.ndarray:
    random = w.generator()
    array = random_array(random, x.shape, x.element, SMALL)
    if x.element in EXACT and w.chance(0.15) and not w.is_finite:
        specials = np.asarray(random.choice([np.nan, np.inf, -np.inf], x.shape)).astype(array.dtype)
        return np.where(random.random(x.shape) < 0.05, specials, array)
    return array


def function(w: Writer, results: Sequence[Value]) -> Program:
    parameters = [*(f"{x.name}: {x.type}" for x in w.arguments), *(f"{name}: index" for name in w.numbers)]
    head = f"func.func @main({listed(parameters)}) -> ({listed(x.type for x in results)}) {{"
    text = "\n".join([*state.definitions(w), head, *w.lines, f"  return {typed(results)}", "}\n"])
    numbers = [np.asarray(number, np.int64) for number in w.numbers.values()]
    return Program(text, [*(_data(w, x) for x in w.arguments), *numbers], [])


def dispatch(w: Writer, results: Sequence[Value]) -> Program:
    """Some results overwrite an argument, and some tensors lie one after another in a binding."""
    body, w.lines = w.lines, []
    tensors, stores = list(w.arguments), {}
    for result in results:
        same = [n for n, x in enumerate(w.arguments) if (x.shape, x.type) == (result.shape, result.type)]
        number = w.one(len(tensors), *(n for n in same if n not in stores))
        tensors[number:] = tensors[number:] or [result]
        stores[number] = result
    binding, offset, ends = -1, 0, []
    for number, x in enumerate(tensors):
        if binding < 0 or w.chance(0.7):
            binding, offset = binding + 1, w.one(0, 0, 128)
        sizes = [w.unknown(size) if axis in x.dynamic else size for axis, size in enumerate(x.shape)]
        access = (
            "writeonly" if number >= len(w.arguments) else "readwrite" if number in stores else "readonly"
        )
        type = f"!iree_tensor_ext.dispatch.tensor<{access}:{x.type}>"
        type += f"{{{listed(sizes[axis] for axis in sorted(x.dynamic))}}}" * bool(x.dynamic)
        place = f"binding({binding}) alignment(64) offset({w.index(w.number(offset))})"
        span = w.op(f"hal.interface.binding.subspan layout(#layout) {place} : {type}")
        box = f"offsets = {[0] * x.rank}, sizes = [{listed(sizes)}], strides = {[1] * x.rank}"
        if access != "writeonly":
            w.line(f"{x.name} = iree_tensor_ext.dispatch.tensor.load {span}, {box} : {type} -> {x.type}")
        if number in stores:
            operands = f"{stores[number].name}, {span}, {box}"
            ends.append(f"  iree_tensor_ext.dispatch.tensor.store {operands} : {x.type} -> {type}")
        offset += (prod(x.shape) * dtype_of(x.element).itemsize // 64 + 1) * 64
    spans, w.lines = w.lines, []
    for ordinal, name in enumerate(w.numbers):
        word = w.op(f"hal.interface.constant.load layout(#layout) ordinal({ordinal}) : i32")
        w.line(f"{name} = arith.index_castui {word} : i32 to index")
    bindings = listed(["#hal.pipeline.binding<storage_buffer>"] * (binding + 1))
    head = f"#layout = #hal.pipeline.layout<constants = {len(w.numbers)}, bindings = [{bindings}]>"
    text = "\n".join([head, "func.func @main() {", *w.lines, *spans, *body, *ends, "  return", "}\n"])
    return Program(text, [_data(w, x) for x in tensors], list(w.numbers.values()))


def write(w: Writer, steps: Sequence[tuple[str, str]], salt: str, is_dispatch: bool) -> Program | None:
    """Each step has a seed of its own, so that taking one away leaves the others much as they were."""
    w.is_dispatch = is_dispatch
    for recipe, seed in steps:
        w.random.seed(f"{recipe} {seed} {salt}")
        w.tensors += RECIPES[recipe](w)
    w.random.seed(salt)
    words = "\n".join(w.lines).translate(str.maketrans("[](),", "     ")).split()
    results = [x for x in w.tensors if words.count(x.name) == 1 or x is w.tensors[-1] or w.chance(0.1)]
    return (dispatch if is_dispatch else function)(w, results) if results else None
