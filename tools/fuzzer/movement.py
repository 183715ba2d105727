"""Recipes that move elements about. Each writes a few ops and returns the tensors that they give."""

from dataclasses import replace
from math import prod

from fuzzer.elements import is_opaque
from fuzzer.scalars import converted, looked_up, mixed
from fuzzer.writer import SMALL, Value, Writer, dynamic_axes, listed, typed

SOME_AXES = range(1, 7)


def _by_position(w: Writer, result: Value, is_uniform: bool, end: str) -> None:
    indices = [w.name() for _ in result.shape]
    w.line(f"^bb0({listed(f'{index}: index' for index in indices)}):")
    with w.region(end):
        values = [] if is_uniform else [Value(index, "index") for index in indices]
        values += [looked_up(w, indices, result.shape, [])] if values and w.chance(0.2) else []
        value = converted(w, mixed(w, values, result.element), result.element, SMALL) if values else None
        w.line(f"tensor.yield {value.name if value else w.scalar(result.element)} : {result.element}")


def pad(w: Writer) -> list[Value]:
    x = w.any(SOME_AXES, inexact=True)
    amounts = [[w.one(0, 0, 1, 1, 2, 9 // x.rank) for _ in x.shape] for _ in range(2)]
    low, high = ([*map(w.number, side)] for side in amounts)
    inferred = x.dynamic | dynamic_axes(low) | dynamic_axes(high)
    dynamic = frozenset(axis for axis in sorted(inferred) if w.chance(0.7))  # A type may say more.
    result = replace(x, shape=tuple(map(sum, zip(x.shape, *amounts))), dynamic=dynamic)
    nofold = "nofold " * w.chance(0.05)
    result = w.define(result, f"tensor.pad {x.name} {nofold}low[{listed(low)}] high[{listed(high)}] {{")
    _by_position(w, result, w.chance(0.7) or is_opaque(x.element), f"}} : {x.type} to {result.type}")
    return [result]


def _part_of(w: Writer, whole: Value) -> tuple[Value, str]:
    """A slice, perhaps without its leading or trailing unit axes."""
    part, box = w.box(whole, [w.one(size, min(size, 1), w.between(size // 2, size)) for size in whole.shape])
    kept = list(range(part.rank))
    for end in (0, -1):
        if kept and part.shape[kept[end]] == 1 and kept[end] not in part.dynamic and w.chance(0.5):
            del kept[end]
    dynamic = frozenset(new for new, old in enumerate(kept) if old in part.dynamic)
    return replace(part, shape=tuple(part.shape[axis] for axis in kept), dynamic=dynamic), box


def extract_slice(w: Writer) -> list[Value]:
    x = w.any(SOME_AXES, inexact=True)
    return [w.extract(x, *_part_of(w, x))]


def insert_slice(w: Writer) -> list[Value]:
    whole = w.any(SOME_AXES, inexact=True)
    part, box = _part_of(w, whole)
    return [w.insert(w.cast(w.like(part.shape, part.element), part.dynamic), whole, box)]


def insert(w: Writer) -> list[Value]:
    if 0 in (x := w.any()).shape:
        return []
    value = converted(w, looked_up(w, [], [], []), x.element, SMALL)
    position = listed([w.index(w.offset(size - 1)) for size in x.shape])
    return [w.define(x, f"tensor.insert {value.name} into {x.name}[{position}] : {x.type}")]


def collapse(w: Writer) -> list[Value]:
    x, groups = w.any(range(2, 7), inexact=True), [[0]]
    for axis in range(1, x.rank):
        groups += [[]] * (w.chance(0.4) and len(groups) < x.rank - 1)
        groups[-1].append(axis)
    shape = tuple(prod(x.shape[axis] for axis in group) for group in groups)
    result = replace(x, shape=shape, dynamic=frozenset(n for n, g in enumerate(groups) if x.dynamic & set(g)))
    if x.type.count("1x") == x.rank and prod(shape) == 1 and w.chance(0.5):
        result, groups = replace(x, shape=()), []
    return [w.define(result, f"tensor.collapse_shape {x.name} {groups} : {x.type} into {result.type}")]


def expand(w: Writer) -> list[Value]:
    x, groups, shape, sizes = w.any(range(5), inexact=True), [], [], []
    split = w.between(0, max(x.rank - 1, 0))
    for axis, size in enumerate(x.shape):
        factor = w.one(*[n for n in range(1, size + 2) if size % n == 0])
        parts = w.shuffled([factor, size // factor]) if axis == split or w.chance(0.15) else [size]
        unknown = w.between(0, len(parts) - 1) if axis in x.dynamic else None
        groups.append([*range(len(shape), len(shape) + len(parts))])
        shape += parts
        sizes += [w.unknown(part) if n == unknown else part for n, part in enumerate(parts)]
    result = replace(x, shape=tuple(shape or [1]), dynamic=dynamic_axes(sizes))
    text = f"{x.name} {groups} output_shape [{listed(sizes or [1])}] : {x.type} into {result.type}"
    return [w.define(result, f"tensor.expand_shape {text}")]


def reshape(w: Writer) -> list[Value]:
    x = w.any(range(1, 5), inexact=True)
    shape = w.shuffled(x.shape)
    sizes, type = [*map(w.number, shape)], f"tensor<{x.rank}xindex>"
    given = w.op(f"tensor.from_elements {listed([*map(w.index, sizes)])} : {type}")
    result = replace(x, shape=tuple(shape), dynamic=dynamic_axes(sizes))
    return [w.define(result, f"tensor.reshape {x.name}({given}) : ({x.type}, {type}) -> {result.type}")]


def transpose(w: Writer) -> list[Value]:
    x = w.any(range(2, 7), inexact=True)
    axes = w.shuffled(range(x.rank))
    blank = w.empty([x.shape[axis] for axis in axes], [w.size(x, axis) for axis in axes], x.element)
    text = f"linalg.transpose ins({typed([x])}) outs({typed([blank])}) permutation = {axes}"
    return [w.define(replace(blank, bound=x.bound), f"{text} {w.config(x.rank, 2)}")]


def broadcast(w: Writer) -> list[Value]:
    x = w.any(range(4), inexact=True)
    shape, sizes, axis = list(x.shape), w.sizes(x), w.between(0, x.rank)
    shape.insert(axis, min(w.extent(), 9 if x.rank > 1 else 99))
    sizes.insert(axis, w.number(shape[axis]))
    blank = w.empty(shape, sizes, x.element)
    text = f"linalg.broadcast ins({typed([x])}) outs({typed([blank])}) dimensions = [{axis}]"
    return [w.define(replace(blank, bound=x.bound), text)]


def concat(w: Writer) -> list[Value]:
    x = w.any(SOME_AXES, inexact=True)
    axis = w.between(0, x.rank - 1)

    def along(size: int) -> tuple[int, ...]:
        return *x.shape[:axis], size, *x.shape[axis + 1 :]

    others = [w.like(along(w.one(x.shape[axis], w.between(0, 4))), x.element) for _ in range(w.one(1, 1, 2))]
    parts = w.shuffled([x, *others])
    dynamic = frozenset().union(*(part.dynamic for part in parts))
    shape = along(sum(part.shape[axis] for part in parts))
    result = Value("", x.element, shape, dynamic, max(part.bound for part in parts))
    types = f"({listed(part.type for part in parts)}) -> {result.type}"
    return [w.define(result, f"tensor.concat dim({axis}) {listed(part.name for part in parts)} : {types}")]


def transfer(w: Writer) -> list[Value]:
    """Move a block through a vector, which may reach past the end of either tensor."""
    source = w.any(range(1, 4))
    target = w.pick(lambda x: x.rank > 0 and x.element == source.element) or source
    if 0 in (*source.shape, *target.shape):
        return []
    shape = [w.one(1, 2, 3, 4, 8) for _ in range(w.between(1, min(source.rank, target.rank, 2)))]
    type = f"vector<{''.join(f'{size}x' for size in shape)}{source.element}>"

    def access(x: Value) -> tuple[str, str]:
        axes = w.shuffled(range(x.rank))[: len(shape)] if w.chance(0.3) else range(x.rank)[-len(shape) :]
        starts = [w.one(0, w.between(0, size - 1)) for size in x.shape]
        fits = [starts[axis] + size <= x.shape[axis] and w.chance(0.7) for axis, size in zip(axes, shape)]
        loops, results = (listed(f"d{axis}" for axis in each) for each in (range(x.rank), axes))
        traits = f"in_bounds = {str(fits).lower()}, permutation_map = affine_map<({loops}) -> ({results})>"
        return f"{x.name}[{listed([w.index(w.number(start)) for start in starts])}]", f"{{{traits}}}"

    (place, traits), padding = access(source), w.scalar(source.element)
    block = w.op(f"vector.transfer_read {place}, {padding} {traits} : {source.type}, {type}")
    place, traits = access(target)
    result = replace(target, bound=max(source.bound, target.bound))
    return [w.define(result, f"vector.transfer_write {block}, {place} {traits} : {type}, {target.type}")]


def cast(w: Writer) -> list[Value]:
    x = w.any(SOME_AXES, inexact=True)
    return [w.cast(x, frozenset(axis for axis in range(x.rank) if w.chance(0.5)))]


def made(w: Writer) -> list[Value]:
    """A tensor from no other."""
    model = w.any()
    x, kind = Value("", model.element, model.shape), w.one("splat", "dense", "fill", "generate")
    if kind == "fill":
        return [w.filled(x.shape, x.element)]
    if kind == "splat" or not x.rank or 0 in x.shape:
        return [w.define(x, f"tensor.splat {w.scalar(x.element)} : {x.type}")]
    if kind == "generate":
        _by_position(w, x := w.define(x, "tensor.generate {"), False, f"}} : {x.type}")
        return [x]

    def literal(shape: tuple[int, ...]) -> str:
        if shape:
            return f"[{listed(literal(shape[1:]) for _ in range(shape[0]))}]"
        return str(w.literal(w.between(-SMALL, SMALL), x.element))

    return [w.define(x, f"arith.constant dense<{literal(x.shape * (prod(x.shape) < 40))}> : {x.type}")]
