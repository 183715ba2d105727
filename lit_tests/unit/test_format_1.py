"""IR in version 1 of the printed format, which the first release wrote, still compiles to the right code.

Each file in Inputs/format_1 is named for its kernel and the last pass that ran. Do not regenerate them.
"""

import ctypes
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from click.testing import CliRunner

import iree_lite
from iree_lite.cli import compile

INPUTS = Path(__file__).parent / "Inputs/format_1"
NETWORK_SHAPES = (5, 8), (8, 16), (16, 4)


def load(name):
    return iree_lite.compile((INPUTS / f"{name}.mlir").read_text())


def numbers(*shapes):
    return [np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32) for shape in shapes]


def network(x, first, second):
    return np.maximum(x @ first, 0) @ second


def test_a_configured_matmul_on_pairs_of_bf16():
    a, b = numbers((48, 64), (64, 128))
    narrow = (array.astype(ml_dtypes.bfloat16) for array in (a, b))
    np.testing.assert_array_equal(load("bf16_matmul.configure")(*narrow), a @ b)


def test_a_distributed_matmul_with_a_staged_operand():
    a, b = numbers((96, 128), (128, 160))
    np.testing.assert_array_equal(load("matmul.stage-operands")(a, b), a @ b)


def test_a_padded_convolution_by_winograd():
    image, filter = numbers((1, 10, 10, 8), (3, 3, 8, 16))
    padded = np.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    expected = np.einsum("nhwcyx,yxcf->nhwf", windows, filter)
    np.testing.assert_allclose(load("winograd.configure")(image, filter), expected, atol=0.01)


def test_dispatches_on_buffers():
    inputs = numbers(*NETWORK_SHAPES)
    np.testing.assert_array_equal(load("network.plan-memory")(*inputs), network(*inputs))


def test_dynamic_sizes_and_an_assertion():
    add, [x] = load("checked_sum.bufferize"), numbers((37,))
    np.testing.assert_array_equal(add(x, x[::-1]), x + x[::-1])
    with pytest.raises(iree_lite.CompileError, match="the sizes differ"):
        add(x, x[:5])


def test_the_llvm_dialect(tmp_path):
    library, header = tmp_path / "network.so", tmp_path / "network.h"
    arguments = [INPUTS / "network.convert-to-llvm.mlir", "--cpu=host", "-o", library, f"--header={header}"]
    result = CliRunner().invoke(compile.main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0 and "int f(const float *" in header.read_text()
    inputs, output = numbers(*NETWORK_SHAPES), np.empty((5, 4), np.float32)
    assert ctypes.CDLL(library).f(*(array.ctypes for array in (*inputs, output))) == 0
    np.testing.assert_array_equal(output, network(*inputs))
