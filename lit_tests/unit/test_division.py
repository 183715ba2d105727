"""Integer division on vectors goes by way of floats, and is exact all the same."""

import numpy as np
import pytest

import iree_lite

OPS = ("divsi", "remsi", "floordivsi", "ceildivsi", "divui", "remui", "ceildivui")


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_quotients_beside_whole_numbers(bits):
    random, half = np.random.default_rng(0), 2 ** (bits - 1)
    y = random.integers(-half, half, 4001) >> random.integers(0, bits, 4001)
    y[y == 0] = half - 1
    x = random.integers(-half, 2 * half, y.size) // y * y + random.integers(-1, 2, y.size)
    x, y = x.astype(f"int{bits}"), y.astype(f"int{bits}")
    x[(x == -half) & (y == -1)] = half - 1

    type = f"tensor<{x.size}xi{bits}>"
    types = ", ".join([type] * len(OPS))
    ops = "\n".join(f"%{op} = arith.{op} %x, %y : {type}" for op in OPS)
    results = ", ".join(f"%{op}" for op in OPS)
    text = f"func.func @f(%x: {type}, %y: {type}) -> ({types}) {{\n{ops}\nreturn {results} : {types}\n}}"
    for got, want in zip(iree_lite.compile(text)(x, y), iree_lite.interpret(text)(x, y), strict=True):
        np.testing.assert_array_equal(got, want)
