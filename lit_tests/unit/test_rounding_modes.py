"""Float ops with a rounding mode: compiled code against exact fractions, and known values."""

import numpy as np
import pytest

import iree_lite
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.elements import ELEMENTS

MODES = ("downward", "upward", "toward_zero", "to_nearest_away")
SIZE = 512
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def in_each_mode(build, line, source, result):
    """A function of three arrays, with one result for each mode."""
    x, r = f"tensor<{SIZE}x{source}>", f"tensor<{SIZE}x{result}>"
    types = f"{x} to {r}" if source != result else x
    body = " ".join(f"%{mode} = {line} {mode} : {types}" for mode in MODES)
    results = ", ".join([r] * len(MODES))
    names = ", ".join(f"%{mode}" for mode in MODES)
    return build(
        f"func.func @f(%x: {x}, %y: {x}, %z: {x}) -> ({results}) {{ {body} return {names} : {results} }}"
    )


def numbers(type, seed):
    """Random bits, numbers of few digits, among which are ties, and special values."""
    random, dtype = np.random.default_rng(seed), ELEMENTS[type].dtype
    values = random.integers(0, 256, SIZE * dtype.itemsize).astype(np.uint8).view(dtype)
    values[128:] = random.integers(-(2**12), 2**12, SIZE - 128) >> random.integers(0, 12, SIZE - 128)
    values[256:] *= (2.0 ** random.integers(-26, 8, SIZE - 256)).astype(dtype)
    values[:64] = random.choice([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 3e38, 464], 64)
    return values


@pytest.mark.parametrize(
    ("line", "source", "result"),
    [
        *((f"arith.{name} %x, %y", "f32", "f32") for name in ("addf", "mulf", "divf")),
        ("arith.subf %x, %y", "f16", "f16"),
        ("math.fma %x, %y, %z", "f32", "f32"),
        ("arith.truncf %x", "f64", "f32"),
        ("arith.convertf %x", "bf16", "f16"),
        *(("arith.truncf %x", "f32", type) for type in ("f8E4M3FN", "f8E5M2FNUZ", "f4E2M1FN", "f8E8M0FNU")),
    ],
)
def test_compiled_code_rounds_as_fractions_do(line, source, result):
    inputs = [numbers(source, seed) for seed in range(3)]
    compiled, exact = (
        in_each_mode(build, line, source, result)(*inputs)
        for build in (iree_lite.compile, iree_lite.interpret)
    )
    for mode, got, want in zip(MODES, compiled, exact):
        got, want = got.astype(np.float64), want.astype(np.float64)
        wrong = (got.view(np.int64) != want.view(np.int64)) & ~(np.isnan(got) & np.isnan(want))
        assert not wrong.any(), (mode, [x[wrong][0] for x in inputs], got[wrong][0], want[wrong][0])


def test_known_sums():
    largest, step = float(np.finfo(np.float32).max), 2.0**-23
    x, y = (
        np.resize(np.float32(row), SIZE) for row in ([1, -1, largest, 1], [1e-30, -step / 2, largest, -1])
    )
    sums = in_each_mode(iree_lite.interpret, "arith.addf %x, %y", "f32", "f32")(x, y, x)
    assert [repr(row[:4].tolist()) for row in sums] == [
        repr([1.0, -1 - step, largest, -0.0]),
        repr([1 + step, -1.0, np.inf, 0.0]),
        repr([1.0, -1.0, largest, 0.0]),
        repr([1.0, -1 - step, np.inf, 0.0]),
    ]


def test_f64_arithmetic_is_refused():
    with pytest.raises(CompileError, match="is not supported for a result in f64"):
        in_each_mode(iree_lite.compile, "arith.addf %x, %y", "f64", "f64")


@pytest.mark.parametrize("build", [iree_lite.interpret, iree_lite.compile])
def test_nearest_even_is_the_ordinary_rounding(build):
    program = build("""func.func @f(%x: tensor<2xf64>) -> tensor<2xf32> {
      %sum = arith.addf %x, %x to_nearest_even : tensor<2xf64>
      %r = arith.truncf %sum to_nearest_even : tensor<2xf64> to tensor<2xf32>
      return %r : tensor<2xf32>
    }""")
    assert program(np.float64([2**23 + 0.5, 2**23 + 1.5])).tolist() == [2**24, 2**24 + 4]
