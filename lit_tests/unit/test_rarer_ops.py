"""Pack, unpack, tensor.gather and scatter, and the higher vector ops, against NumPy."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import iree_lite

INPUTS = Path(__file__).parents[1] / "dialects/upstream/Inputs"
pytestmark = pytest.mark.parametrize("build", [iree_lite.interpret, iree_lite.compile])


@cache
def program(build, name):
    return build((INPUTS / f"{name}.mlir").read_text())


def numbers(dtype, *shape):
    return np.random.default_rng(shape).integers(-99, 99, shape).astype(dtype)


def assert_equal(results, *expected):
    for got, want in zip(results, expected, strict=True):
        np.testing.assert_array_equal(got, want)


def test_pack_and_unpack(build):
    functions, plain = program(build, "relayouts"), numbers(np.int32, 7, 2, 10)
    packed = (
        np.pad(plain, [(0, 2), (0, 0), (0, 2)], constant_values=7)
        .reshape(3, 3, 2, 3, 4)
        .transpose(3, 0, 2, 4, 1)
        .copy()
    )
    assert_equal(
        [functions["pack"](plain, packed * 0, 7), functions["unpack"](packed, plain * 0)], packed, plain
    )
    for size, tile in (0, 3), (12, 4), (37, 5):
        row = numbers(np.float32, size)
        tiles = np.pad(row, (0, -size % tile), constant_values=0.5).reshape(-1, tile)
        assert_equal(functions["dynamic"](row, tile, 0.5), tiles, row)
    plain, packed = numbers(np.int8, 4, 6), numbers(np.int8, 2, 6, 2)
    functions["memrefs"](plain, packed)
    assert_equal([packed], plain.reshape(2, 2, 6).transpose(0, 2, 1))


def test_tensor_gather_and_scatter(build):
    table, at = numbers(np.float32, 4, 5, 6), np.array([[3, 0], [1, 5], [3, 2]])
    picked, sparse = table[at[:, 0], :, at[:, 1]], table * 0
    sparse[at[:, 0], :, at[:, 1]] = picked
    assert_equal(
        program(build, "relayouts")["picks"](table, at, table * 0), picked[:, None, :, None], sparse, sparse
    )


def test_vector_folds_under_every_mask(build):
    a, b, c = numbers(np.int8, 2, 3), numbers(np.int8, 4, 3), numbers(np.int32, 4, 2)
    mixed = np.stack([c.max(0), c[0]], 1).ravel()
    for k in range(5):
        product, is_top = c.copy(), np.arange(4)[:, None] < k
        product[:3] += b[:3, :k].astype(int) @ a[:, :k].T
        assert_equal(
            program(build, "vector_folds")(a, b, c, k),
            np.where(is_top, product, c),
            np.where(is_top, c, np.minimum(np.outer(mixed, c[0]), c)),
            *(5 + np.sum(a.astype(int) ** 2), np.min(5 * mixed[:k], initial=2**31 - 1), c[0, 1]),
        )


def test_extrema_that_ignore_a_nan_and_order_zeros(build):
    x, y = np.float32([[np.nan, 1, 0, -0.0, 2, np.nan], [3, np.nan, -0.0, 0, 5, np.nan]])
    larger, smaller = program(build, "rarer_arith")["extrema"](x, y)
    assert repr(larger.tolist()) == "[3.0, 1.0, 0.0, 0.0, 5.0, nan]"
    assert repr(smaller.tolist()) == "[3.0, 1.0, -0.0, -0.0, 2.0, nan]"


def test_subtraction_with_a_borrow(build):
    x, y = np.int8([[0, -1, 5, 1], [1, 1, 5, -128]])
    assert_equal(program(build, "rarer_arith")["borrow"](x, y), [-1, -2, 0, -127], [True, False, False, True])


def test_topk_of_torch_mlir(build):
    values, positions = build("""!values = tensor<2x3xf32>
    !positions = tensor<2x3xi32>
    func.func @f(%x: tensor<2x9xf32>, %v: !values, %p: !positions) -> (!values, !positions) {
      %top:2 = tm_tensor.topk dimension(1) ins(%x : tensor<2x9xf32>) outs(%v, %p : !values, !positions) {
      ^bb0(%a: f32, %b: f32):
        %better = arith.cmpf ogt, %a, %b : f32
        tm_tensor.yield %better : i1
      } -> !values, !positions
      return %top#0, %top#1 : !values, !positions
    }""")(x := numbers(np.float32, 2, 9), np.full((2, 3), -np.inf, np.float32), np.zeros((2, 3), np.int32))
    best = np.argsort(-x, kind="stable")[:, :3]
    assert_equal([values, positions], np.take_along_axis(x, best, 1), best)


def test_trips_of_a_forall_that_each_update_the_whole_output_build_on_each_other(build):
    """This is how IREE tiles a map_store."""
    text = """func.func @f(%x: tensor<3xi32>, %init: tensor<4xi32>) -> tensor<4xi32> {
      %r = scf.forall (%i) in (3) shared_outs(%out = %init) -> tensor<4xi32> {
        %v = tensor.extract %x[%i] : tensor<3xi32>
        %updated = tensor.insert %v into %out[%i] : tensor<4xi32>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %updated into %out[0] [4] [1] : tensor<4xi32> into tensor<4xi32>
        }
      }
      return %r : tensor<4xi32>
    }"""
    inputs = np.int32([1, 2, 3]), np.int32([9, 9, 9, 9])
    assert build(text)(*inputs).tolist() == [1, 2, 3, 9]
