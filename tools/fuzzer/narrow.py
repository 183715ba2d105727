"""A recipe for a product with narrow weights, large enough for --pack-weights, and for look-ups in them.

Scales are 1 or 2, so every order of the arithmetic is exact.
"""

from dataclasses import replace
from math import prod

from fuzzer.elements import dtype_of
from fuzzer.scalars import binary, converted
from fuzzer.structured import dims, generic, limited
from fuzzer.writer import Value, Writer, listed

_MOST_WEIGHT = 2 * 2 * 256
_MOST_ACTIVATION = 8


def _stored(w: Writer, shape: list[int], element: str, choices: range, is_constant: bool) -> Value:
    if not is_constant:
        return w.argument(shape, element)
    numbers, result = w.generator().choice(choices, shape), Value("", element, tuple(shape))
    literal = (
        numbers.tolist() if element == "i4" else f'"0x{numbers.astype(dtype_of(element)).tobytes().hex()}"'
    )
    return w.define(result, f"arith.constant dense<{literal}> : {result.type}")


def _fields(w: Writer, shape: list[int], is_constant: bool) -> Value:
    """Integers that shifts and masks take out of wider ones, which lie along any axis that divides."""
    element, width = w.one(("i8", 4), ("i8", 4), ("i8", 2), ("i16", 4), ("i32", 4), ("i32", 8))
    bits = int(element[1:])
    count, axes = bits // width, [axis for axis, size in enumerate(shape) if size % (bits // width) == 0]
    if not axes:
        return _stored(w, shape, "i8", range(-128, 128), is_constant)
    axis, is_interleaved = w.one(*axes, axes[-1]), w.chance(0.7)
    short = [*shape[:axis], shape[axis] // count, *shape[axis + 1 :]]
    words = _stored(w, short, element, range(-(2**15), 2**15) if bits > 8 else range(-128, 128), is_constant)
    at = axis + is_interleaved
    split, is_reversed, is_signed = [*short[:at], count, *short[at:]], w.chance(0.2), w.chance(0.2)

    def body(elements: list[Value]) -> list[Value]:
        def number(value: int) -> Value:
            return Value(w.op(f"arith.constant {value} : {element}"), element)

        index = converted(w, Value(w.op(f"linalg.index {at} : index"), "index"), element)
        shift = binary(
            w, "muli", binary(w, "subi", number(count - 1), index) if is_reversed else index, number(width)
        )
        if is_signed:
            return [binary(w, "shrsi", binary(w, "shli", elements[0], shift), number(bits - width))]
        return [
            binary(w, "andi", binary(w, w.one("shrui", "shrsi"), elements[0], shift), number(2**width - 1))
        ]

    inputs = [(words, dims([n for n in range(len(split)) if n != at]))]
    blank = w.empty(split, split, element)
    [fields] = generic(w, ["parallel"] * len(split), inputs, [(blank, dims(range(len(split))))], body)
    return _collapsed(w, fields, axis)


def _collapsed(w: Writer, x: Value, axis: int) -> Value:
    groups = [[n, n + 1] if n == axis else [n + (n > axis)] for n in range(x.rank - 1)]
    result = replace(x, shape=tuple(prod(x.shape[n] for n in group) for group in groups))
    return w.define(result, f"tensor.collapse_shape {x.name} {groups} : {x.type} into {result.type}")


def _decoded(w: Writer, shape: list[int], within: int) -> Value:
    """Weights whose axis `within` goes through a group."""
    kind, is_constant = w.one("f16", "bf16", "f32", "i8", "i4", "fields", "fields"), w.chance(0.7)
    if kind == "fields":
        stored = _fields(w, shape, is_constant)
    else:
        stored = _stored(w, shape, kind, range(-128, 128) if kind == "i8" else range(-8, 8), is_constant)
    inputs, sign = [(stored, dims(range(3)))], w.one("s", "u") if stored.element in ("i4", "i8") else "s"
    if stored.element.startswith("i"):
        for element, choices in (w.one("f32", "f16"), range(1, 3)), (w.one("i8", "f32"), range(-8, 16)):
            axes = [axis for axis in range(3) if axis != within and w.chance(0.8)]
            is_known = len(inputs) == 1 or w.chance(0.85)  # A scale has to stay small.
            inputs.append((_stored(w, [shape[n] for n in axes], element, choices, is_known), dims(axes)))
    scalar_zero = Value(w.unknown(w.between(1, 7)), "index") if w.chance(0.15) else None

    def body(elements: list[Value]) -> list[Value]:
        if len(inputs) == 1:
            return [converted(w, elements[0], "f32")]
        number, scale, zero, _ = elements
        zero = converted(w, scalar_zero, zero.element) if scalar_zero else zero
        if zero.element == "i8" and number.element in ("i4", "i8") and w.chance(0.7):
            wide = Value(w.op(f"arith.ext{sign}i {number.name} : {number.element} to i32"), "i32")
            difference = binary(w, "subi", wide, converted(w, zero, "i32"))
            steps = Value(w.op(f"arith.sitofp {difference.name} : i32 to f32"), "f32")
        else:
            steps = Value(w.op(f"arith.{sign}itofp {number.name} : {number.element} to f32"), "f32")
            steps = binary(w, "subf", steps, converted(w, zero, "f32")) if w.chance(0.6) else steps
        return [binary(w, "mulf", *w.shuffled([steps, converted(w, scale, "f32")]))]

    blank = w.empty(shape, shape, "f32")
    return replace(
        generic(w, ["parallel"] * 3, inputs, [(blank, dims(range(3)))], body)[0], bound=_MOST_WEIGHT
    )


def _product(w: Writer, matrix: Value, indices: list[str], columns: int, depth: int) -> Value:
    rows = w.one(1, 1, 2, 5, 13)
    x = limited(w, w.like((rows, depth), w.one("f32", "f32", "f16")), _MOST_ACTIVATION)
    shape, order = w.one(((rows, columns), ["d0", "d1"]), ((columns, rows), ["d1", "d0"]))

    def body(elements: list[Value]) -> list[Value]:
        return [
            binary(w, "addf", elements[2], binary(w, "mulf", *(converted(w, e, "f32") for e in elements[:2])))
        ]

    inputs = w.shuffled([(x, ["d0", "d2"]), (matrix, indices)])
    [result] = generic(
        w, ["parallel", "parallel", "reduction"], inputs, [(w.uniform(shape, "f32"), order)], body
    )
    return replace(result, bound=2 * depth * _MOST_WEIGHT * _MOST_ACTIVATION)


def narrow_product(w: Writer) -> list[Value]:
    group, groups = w.one(8, 16, 32, 32, 6, 15, 64), w.one(1, 2, 3, 4)
    depth = group * groups
    columns = w.one(16, 24, 37, 70) * -(-64 // depth)
    if w.chance(0.6):
        matrix, indices = _collapsed(w, _decoded(w, [columns, groups, group], 2), 1), ["d1", "d2"]
    else:
        matrix, indices = _collapsed(w, _decoded(w, [groups, group, columns], 1), 0), ["d2", "d1"]
    results = [_product(w, matrix, indices, columns, depth) for _ in range(w.one(1, 1, 2))]
    if w.chance(0.4):
        row = replace(matrix, shape=(1, matrix.shape[1]))
        offsets = w.unknown(w.between(0, matrix.shape[0] - 1)), 0
        results.append(w.extract(matrix, row, f"[{listed(offsets)}] {list(row.shape)} [1, 1]"))
    return results
