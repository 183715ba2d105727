"""Recipes for the LinalgExt ops besides the Winograd transforms."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf, prod

from fuzzer.elements import EXACT
from fuzzer.scalars import binary, converted, operator
from fuzzer.structured import mapped
from fuzzer.writer import Value, Writer, listed, typed

_LONGEST_ROW = 200
"""The interpreter takes a step of Python for each element of a row."""


def _op(
    w: Writer,
    head: str,
    ins: Sequence[Value],
    outs: Sequence[Value],
    arguments: Sequence[Value],
    body: Callable[..., Value],
) -> list[Value]:
    """An op with a region, which takes an element of each of `arguments`."""
    results = w.open(outs, f"iree_linalg_ext.{head} ins({typed(ins)}) outs({typed(outs)}) {{")
    elements = [Value(w.name(), x.element, bound=x.bound) for x in arguments]
    w.line(f"^bb0({listed(f'{x.name}: {x.element}' for x in elements)}):")
    with w.region(f"}} -> {listed(x.type for x in outs)}"):
        value = body(*elements)
        w.line(f"iree_linalg_ext.yield {value.name} : {value.element}")
    return results


def _rows(w: Writer) -> tuple[Value, int]:
    """A tensor of numbers, and the axis along which its rows run."""

    def accepts(x: Value) -> bool:
        return 0 < x.rank < 4 and x.element in w.number_types() and max(x.shape) <= _LONGEST_ROW

    shape = [min(size, _LONGEST_ROW) for size in w.shape(w.between(1, 3))]
    x = w.pick(accepts) or w.argument(shape, w.one(*w.number_types()))
    return x, w.between(0, x.rank - 1)


def _without(shape: Sequence[int], axis: int) -> list[int]:
    return [size for n, size in enumerate(shape) if n != axis]


def _comparator(w: Writer) -> Callable[..., Value]:
    def compare(x: Value, y: Value, *_: Value) -> Value:
        floats, integers = ("olt", "ogt", "ole", "uge"), ("slt", "sgt", "ult", "sge")
        op = f"cmpf {w.one(*floats)}" if x.element in EXACT else f"cmpi {w.one(*integers)}"
        return Value(w.op(f"arith.{op}, {x.name}, {y.name} : {x.element}"), "i1")

    return compare


def sort(w: Writer) -> list[Value]:
    w.is_finite = True  # A NaN leaves the order unspecified.
    keys, axis = _rows(w)
    columns = [keys, *(w.like(keys.shape, w.one(*w.number_types())) for _ in range(w.one(0, 1)))]
    pairs = [column for column in columns for _ in range(2)]
    return _op(w, f"sort dimension({axis})", columns, columns, pairs, _comparator(w))


def scan(w: Writer) -> list[Value]:
    x, axis = _rows(w)
    last = w.filled(_without(x.shape, axis), x.element)
    op = operator(w, last, x, x.shape[axis] + 1)
    bound = last.bound + x.shape[axis] * x.bound if op in ("addf", "subf") else max(last.bound, x.bound)
    outs = [replace(each, bound=bound) for each in (w.empty(x.shape, w.sizes(x), x.element), last)]
    head = f"scan dimension({axis}) inclusive({w.one('true', 'false')})"
    return _op(w, head, [x], outs, [x, x], lambda total, term: binary(w, op, total, term))


def topk(w: Writer) -> list[Value]:
    w.is_finite = True
    x, axis = _rows(w)
    if not x.shape[axis]:
        return []
    shape = list(x.shape)
    shape[axis] = w.between(1, min(shape[axis], 12))
    outs = [w.uniform(shape, x.element), w.uniform(shape, "i32")]
    outs[0] = replace(outs[0], bound=x.bound)
    ins = [x, *(w.like(x.shape, "i32") for _ in range(w.chance(0.3)))]
    return _op(w, f"topk dimension({axis})", ins, outs, [x, x], _comparator(w))


def arg_compare(w: Writer) -> list[Value]:
    x, axis = _rows(w)
    shape = _without(x.shape, axis)
    best, place = w.filled(shape, x.element), w.filled(shape, w.one("i32", "i64"))
    outs = [replace(best, bound=max(best.bound, x.bound)), place]
    return _op(w, f"arg_compare dimension({axis})", [x], outs, [x, x], _comparator(w))


def row_numbers(w: Writer, shape: Sequence[int], rows: int) -> Value:
    """A tensor of integers from 0 to below `rows`."""
    element = w.one("i32", "i64")

    def reduced(x: Value) -> Value:
        return binary(w, "remui", converted(w, x, element), Value(w.constant(rows, element), element))

    return mapped(w, w.like(shape, w.one("i32", "i64")), element, reduced)


def _indexed(w: Writer) -> tuple[Value, Value, list[int], str]:
    """A table, indices into it, the shape of the slices that they pick, and the `dimension_map`."""
    table = w.pick(lambda x: 0 < x.rank < 4 and 0 not in x.shape and x.element in w.number_types())
    table = table or w.argument([size or 1 for size in w.shape(w.between(1, 3))], w.one(*w.number_types()))
    depth = w.one(1, 1, min(2, table.rank))
    most = max(w.max_elements // prod(table.shape[depth:]), 1)
    batch = [min(w.extent(), most, _LONGEST_ROW), *[2] * w.chance(0.2)]
    has_depth_axis = depth > 1 or w.chance(0.5)
    indices = row_numbers(w, [*batch, *[depth] * has_depth_axis], min(table.shape[:depth]))
    if has_depth_axis:
        indices = w.cast(indices, indices.dynamic - {len(batch)})
    return table, indices, [*batch, *table.shape[depth:]], f"dimension_map = {w.shuffled(range(depth))}"


def gather_slices(w: Writer) -> list[Value]:
    table, indices, shape, axes = _indexed(w)
    blank = w.empty(shape, [*map(w.number, shape)], table.element)
    operands = f"ins({typed([table, indices])}) outs({typed([blank])})"
    text = f"iree_linalg_ext.gather {axes} {operands} -> {blank.type}"
    return [w.define(replace(blank, bound=table.bound), text)]


def scatter(w: Writer) -> list[Value]:
    table, indices, shape, axes = _indexed(w)
    updates, count = w.like(shape, table.element), prod(indices.shape) + 2
    op = operator(w, table, updates, count)
    bound = table.bound + count * updates.bound if op in ("addf", "subf") else max(table.bound, updates.bound)

    def combine(update: Value, old: Value) -> Value:
        return update if w.chance(0.3) else binary(w, op, old, update)

    head, result = f"scatter {axes} unique_indices(false)", replace(table, bound=bound)
    return _op(w, head, [updates, indices], [result], [table, table], combine)


def attention(w: Writer) -> list[Value]:
    """Loops: the batch, the queries, their features, the keys and the values' features."""
    w.is_finite = True
    sizes = dict(zip("bmfkn", [w.between(1, 3), *(min(w.extent(), 70) or 1 for _ in range(4))]))
    layouts = ["bmf", w.one("bkf", "bfk"), w.one("bkn", "bnk"), "", *["bmk"] * w.chance(0.4), "bmn"]
    shapes = [[sizes[loop] for loop in layout] for layout in layouts]
    tensors = [w.argument(shape, "f32") for shape in shapes[:3] + shapes[4:-1]]
    names, types = [x.name for x in tensors], [x.type for x in tensors]
    names.insert(3, w.op(f"arith.constant {w.one(0.0078125, 0.03125)} : f32"))
    types.insert(3, "f32")
    blank = w.empty(shapes[-1], [*map(w.number, shapes[-1])], "f32")
    maps = listed(f"affine_map<(b, m, f, k, n) -> ({listed(layout)})>" for layout in layouts)
    operands = f"ins({listed(names)} : {listed(types)}) outs({typed([blank])})"
    head = f"iree_linalg_ext.attention <indexing_maps = [{maps}]> {operands} {{"
    result = w.define(replace(blank, bound=inf), head)
    w.line(f"^bb0({(score := w.name())}: f32):")
    with w.region(f"}} -> {blank.type}"):
        score = w.op(f"math.absf {score} : f32") if w.chance(0.2) else score
        w.line(f"iree_linalg_ext.yield {score} : f32")
    return [result]
