"""An argmax on vectors gives the interpreter's results bit for bit, however its body is spelled."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import iree_lite

SELECTS = """%new = arith.select %wins, %a, %best : T
    %place = arith.select %wins, %here, %where : i64"""
BODIES = {
    "torch": """%new = arith.maximumf %a, %best : T
        %wins = arith.cmpf ogt, %a, %best : T
        %place = arith.select %wins, %here, %where : i64""",
    "last minimum": f"%wins = arith.cmpf uge, %best, %a : T\n{SELECTS}",
    "unsigned": f"%wins = arith.cmpi ugt, %a, %best : T\n{SELECTS}",
    "jax": """%more = arith.cmpf ogt, %best, %a : T
        %nan = arith.cmpf une, %best, %best : T
        %stays = arith.ori %more, %nan : i1
        %same = arith.cmpf oeq, %best, %a : T
        %earlier = arith.cmpi slt, %where, %here : i64
        %tie = arith.andi %same, %earlier : i1
        %place_stays = arith.ori %stays, %tie : i1
        %new = arith.select %stays, %best, %a : T
        %place = arith.select %place_stays, %where, %here : i64""",
    "counts records": """%wins = arith.cmpf ogt, %a, %best : T
        %new = arith.select %wins, %a, %best : T
        %count = arith.extui %wins : i1 to i64
        %place = arith.addi %where, %count : i64""",
}
TYPES = {"f32": np.float32, "f64": np.float64, "bf16": bfloat16, "i8": np.int8}


def program(body, element, length):
    x, best, where = f"tensor<3x{length}x{element}>", f"tensor<3x{element}>", "tensor<3xi64>"
    return f"""func.func @f(%x: {x}, %b: {best}, %w: {where}) -> ({best}, {where}) {{
      %r:2 = linalg.generic {{iterator_types = ["parallel", "reduction"], indexing_maps = [
          affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>, affine_map<(i, k) -> (i)>]}}
          ins(%x : {x}) outs(%b, %w : {best}, {where}) {{
      ^bb0(%a: {element}, %best: {element}, %where: i64):
        %k = linalg.index 1 : index
        %here = arith.index_cast %k : index to i64
        {BODIES[body].replace(": T", f": {element}")}
        linalg.yield %new, %place : {element}, i64
      }} -> ({best}, {where})
      return %r#0, %r#1 : {best}, {where}
    }}"""


def samples(length, element):
    """Rows with few ties, with many, with zeros of both signs and with NaNs; and the first outputs."""
    random, shape = np.random.default_rng(0), (3, length)
    yield random.integers(-99, 99, shape), [-120, 0, 120]
    yield random.integers(-2, 3, shape), [-2, 0, 2]
    if element != "i8":
        yield random.choice([-0.0, 0.0, -1], shape, p=[0.5, 0.05, 0.45]), [-np.inf, -0.0, np.nan]
        yield np.where(random.random(shape) < 0.02, np.nan, random.normal(size=shape)), [-np.inf, np.inf, 0]


@pytest.mark.parametrize(
    ("body", "element", "lengths"),
    [
        ("torch", "f32", [131]),
        ("last minimum", "bf16", [100]),
        ("unsigned", "i8", [128]),
        ("jax", "f64", [0, 5, 32, 77]),
        ("counts records", "f32", [100]),
    ],
)
def test_selection(body, element, lengths):
    text = program(body, element, lengths[0] if len(lengths) == 1 else "?")
    compiled, reference = iree_lite.compile(text, guard_pages=True).only, iree_lite.interpret(text).only
    for x, best in (sample for length in lengths for sample in samples(length, element)):
        inputs = x.astype(TYPES[element]), np.array(best).astype(TYPES[element]), np.array([-1, 50, 999])
        (best, where), (wanted_best, wanted_where) = compiled(*inputs), reference(*inputs)
        np.testing.assert_array_equal(where, wanted_where)
        assert [*map(repr, best.astype(float))] == [*map(repr, wanted_best.astype(float))]
