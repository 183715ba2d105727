"""Windows that stop short of their image's end, where one tap or one output makes an index a bare loop."""

import numpy as np
import pytest

import iree_lite
from iree_lite.pipeline import Driver, compile_steps
from iree_lite.target.machines import Options, target_for

# The image's height and width, the window's, the stride, and the result's height and width.
GEOMETRIES = {
    "one column": (9, 3, 2, 2, 2, 4, 1),
    "one row": (4, 7, 3, 3, 2, 1, 3),
    "one tap": (5, 6, 1, 1, 1, 4, 5),
}
BATCH, CHANNELS, FILTERS = 2, 32, 48


def typed(element, *shape):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def layer(kind, geometry, is_dynamic, weights):
    height, width, rows, columns, stride, *result = geometry
    element = "i8" if kind == "quantized" else "f32"
    image = typed(element, BATCH, *(["?", "?"] if is_dynamic else [height, width]), CHANNELS)
    depth, total = CHANNELS if kind == "pooling" else FILTERS, "i32" if kind == "quantized" else "f32"
    output = typed(total, BATCH, *(["?", "?"] if is_dynamic else result), depth)
    window, stored = typed(element, *weights.shape), typed("i8", *weights.shape)
    constant = f'%stored = arith.constant dense<"0x{weights.tobytes().hex()}"> : {stored}'
    widened = f"{constant}\n%w = arith.sitofp %stored : {stored} to {window}"
    if kind == "pooling":
        window = typed("f32", rows, columns)
        start, op = f"%w = tensor.empty() : {window}", "pooling_nhwc_max"
    else:
        start, op = (widened, "conv_2d_nhwc_hwcf") if kind == "narrow" else (constant, "conv_2d_nhwc_hwcf_q")
    operands = f"%x, %w : {image}, {window}"
    if kind == "quantized":
        operands = f"%x, %stored, %zero, %zero : {image}, {window}, i32, i32"
    return f"""func.func @f(%x: {image}, %y: {output}) -> {output} {{
      {start}
      %zero = arith.constant 3 : i32
      %r = linalg.{op} {{strides = dense<{stride}> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}}
          ins({operands}) outs(%y : {output}) -> {output}
      return %r : {output}
    }}"""


@pytest.mark.parametrize("is_dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("geometry", GEOMETRIES.values(), ids=GEOMETRIES)
@pytest.mark.parametrize("kind", ["pooling", "narrow", "quantized"])
def test_leftover_pixels_are_not_read(kind, geometry, is_dynamic):
    height, width, rows, columns, stride, *result = geometry
    random = np.random.default_rng(0)
    weights = random.integers(-4, 5, (rows, columns, CHANNELS, FILTERS), np.int8)
    x = random.integers(-9, 10, (BATCH, height, width, CHANNELS))
    windows = np.lib.stride_tricks.sliding_window_view(x, (rows, columns), (1, 2))[:, ::stride, ::stride]
    windows, zero = windows[:, : result[0], : result[1]], 3 * (kind == "quantized")
    if kind == "pooling":
        expected = np.maximum(windows.max((4, 5)), 0)
    else:
        expected = np.einsum("nhwcij,ijcf->nhwf", windows - zero, weights - zero)

    text = layer(kind, geometry, is_dynamic, weights)
    driver = Driver(verify_each=True)
    steps = compile_steps(stages=["normalize", "graph"])
    driver.run(steps, driver.read(text, "layer.mlir"), Options(target_for("znver4")))
    types = (np.int8, np.int32) if kind == "quantized" else (np.float32, np.float32)
    function = iree_lite.compile(text, guard_pages=True)
    np.testing.assert_array_equal(function(x.astype(types[0]), np.zeros(expected.shape, types[1])), expected)
