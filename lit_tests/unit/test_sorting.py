"""Sort and topk on vectors give the interpreter's results bit for bit: ties, zeros and NaNs included."""

import numpy as np
import pytest

import iree_lite

ORDERS = {
    "rising": "%c = arith.cmpf olt, %a, %b : f32",
    "not rising": "%c = arith.cmpf ole, %b, %a : f32",
    "falling": "%c = arith.cmpf ogt, %a, %b : f32",
    "magnitude": "%p = math.absf %a : f32\n %q = math.absf %b : f32\n %c = arith.cmpf ogt, %p, %q : f32",
    "unsigned": "%c = arith.cmpi ule, %a, %b : i8",
    "two keys": """%less = arith.cmpf olt, %a, %b : f32
        %same = arith.cmpf oeq, %a, %b : f32
        %more = arith.cmpi sgt, %a1, %b1 : i64
        %c = arith.select %same, %more, %less : i1""",
    "remainder": """%seven = arith.constant 7 : i8
        %p = arith.remui %a, %seven : i8
        %q = arith.remui %b, %seven : i8
        %c = arith.cmpi ult, %p, %q : i8""",
}
TYPES = {"f32": np.float32, "i8": np.int8, "i32": np.int32, "i64": np.int64}


def tensor(shape, element):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def sort_text(shape, axis, order, elements, config=""):
    types = ", ".join(tensor(shape, element) for element in elements)
    names = ", ".join(f"%x{n}" for n in range(len(elements)))
    arguments = ", ".join(f"%x{n}: {tensor(shape, element)}" for n, element in enumerate(elements))
    pairs = ", ".join(f"%a{n or ''}: {element}, %b{n or ''}: {element}" for n, element in enumerate(elements))
    results = names.replace("x", "r")
    return f"""func.func @f({arguments}) -> ({types}) {{
      {results} = iree_linalg_ext.sort {config} dimension({axis}) outs({names} : {types}) {{
      ^bb0({pairs}):
        {ORDERS[order]}
        iree_linalg_ext.yield %c : i1
      }} -> {types}
      return {results} : {types}
    }}"""


def topk_text(shape, kept, axis, order, has_indices=False):
    x, given = tensor(shape, "f32"), tensor(shape, "i32")
    values, indices = tensor(kept, "f32"), tensor(kept, "i32")
    inputs = f"%x, %given : {x}, {given}" if has_indices else f"%x : {x}"
    return f"""func.func @f(%x: {x}, %given: {given}, %v: {values}, %i: {indices}) -> ({values}, {indices}) {{
      %r:2 = iree_linalg_ext.topk dimension({axis}) ins({inputs}) outs(%v, %i : {values}, {indices}) {{
      ^bb0(%a: f32, %b: f32):
        {ORDERS[order]}
        iree_linalg_ext.yield %c : i1
      }} -> {values}, {indices}
      return %r#0, %r#1 : {values}, {indices}
    }}"""


def samples(shape, element, random):
    """Different values, then many ties, then ties between zeros, with infinities, and then NaNs."""
    yield (random.permutation(np.prod(shape)).reshape(shape) - 50).astype(TYPES[element])
    ties = random.integers(-3, 4, shape).astype(TYPES[element])
    yield ties
    if element == "f32":
        yield random.choice(np.float32([-0.0, 0.0, -1, -np.inf]), shape)
        yield random.choice(np.float32([-0.0, 0.0, 1, np.inf]), shape)
        yield np.where(random.random(shape) < 0.02, np.float32(np.nan), ties)


def checker(text):
    compiled, reference = iree_lite.compile(text, guard_pages=True).only, iree_lite.interpret(text).only

    def check(*inputs):
        for got, want in zip(compiled.results(*inputs), reference.results(*inputs), strict=True):
            np.testing.assert_array_equal(got.view(f"u{got.itemsize}"), want.view(f"u{want.itemsize}"))

    return check


@pytest.mark.parametrize(
    ("shape", "axis", "order", "elements"),
    [
        ((19, 11), 1, "rising", ["f32"]),
        ((1, 300), 1, "not rising", ["f32"]),
        ((2, 37, 16), 1, "not rising", ["f32", "i64"]),
        ((150, 1), 0, "magnitude", ["f32", "i8"]),
        ((16, 21), 1, "two keys", ["f32", "i64", "i32"]),
        ((16, 5), 1, "unsigned", ["i8"]),
        ((3, 9), 1, "remainder", ["i8"]),
    ],
)
def test_sort(shape, axis, order, elements):
    check, random = checker(sort_text(shape, axis, order, elements)), np.random.default_rng(0)
    for keys in samples(shape, elements[0], random):
        check(keys, *(random.integers(0, 9, shape).astype(TYPES[element]) for element in elements[1:]))


def test_sort_of_dynamic_rows():
    check, random = checker(sort_text("??", 1, "falling", ["f32", "i32"])), np.random.default_rng(0)
    for shape in (0, 3), (2, 0), (3, 1), (2, 64), (1, 65), (1, 200):
        for keys in samples(shape, "f32", random):
            check(keys, np.arange(keys.size, dtype=np.int32).reshape(shape))


def check_topk(check, shape, kept, axis):
    random = np.random.default_rng(0)
    given, last = random.integers(-9, 9, shape).astype(np.int32), np.full(kept, 2**31 - 1, np.int32)
    for x in samples(shape, "f32", random):
        check(x, given, np.full(kept, -np.inf, np.float32), last)
        check(x, given, np.zeros(kept, np.float32), last * 0)
    # The outputs start with values that count: in order, and then out of order.
    x, held = (random.integers(0, 40, each).astype(np.float32) for each in (shape, kept))
    check(x, given, np.flip(np.sort(held, axis), axis).copy(), np.indices(kept, np.int32)[axis])
    check(x, given, held, random.integers(0, 9, kept).astype(np.int32))


@pytest.mark.parametrize(
    ("shape", "kept", "axis", "order", "has_indices"),
    [
        ((2, 200), (2, 45), 1, "falling", False),
        ((70, 2), (3, 2), 0, "not rising", True),
        ((1, 100), (1, 9), 1, "magnitude", True),
        ((2, 70), (2, 1), 1, "not rising", False),
    ],
)
def test_topk(shape, kept, axis, order, has_indices):
    check_topk(checker(topk_text(shape, kept, axis, order, has_indices)), shape, kept, axis)


def test_topk_of_dynamic_rows():
    check = checker(topk_text("?", "?", 0, "falling"))
    for length, count in (0, 0), (5, 0), (1, 1), (30, 30), (130, 20):
        check_topk(check, (length,), (count,), 0)
