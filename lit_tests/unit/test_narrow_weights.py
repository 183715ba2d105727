"""Narrow weights stay narrow, and shared ones are stored once. The sums in these tests are exact."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from click.testing import CliRunner

import iree_lite
from iree_lite.backend import elf
from iree_lite.cli.compile import main as compile_command

sys.path.append(str(Path(__file__).parents[2] / "tools"))

from bench.narrow import Layer


def saved(folder, arrays):
    safetensors.numpy.save_file(arrays, folder / "weights.safetensors")
    return folder / "weights.safetensors"


def compiled(folder, text, *flags):
    arguments = [f"--parameters={folder / 'weights.safetensors'}", *flags]
    result = CliRunner().invoke(compile_command, arguments, text, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout_bytes


def data_bytes(folder, text, *flags):
    sections = elf.read(compiled(folder, text, "--emit=obj", *flags)).sections
    return sum(section.size for section in sections if section.name == ".rodata")


def activations(layer):
    return np.random.default_rng(1).integers(-2, 3, (layer.rows, layer.depth)).astype(np.float32)


@pytest.mark.parametrize(
    ("layer", "is_constant", "settings"),
    [
        (Layer("f8E4M3FN", 2, 20, 64), True, {}),
        (Layer("u8", 1, 40, 64, 32, "i8", "f16"), True, {}),
        (Layer("i4", 1, 32, 64, 32, is_transposed=False), True, {}),
        (Layer("halves", 6, 32, 64, 32, "f32"), True, {}),
        (Layer("shifts", 1, 80, 64, 32, "i8"), True, {"cpu": "znver4", "codegen_cpu": "host"}),
        (Layer("words", 1, 32, 64, 16, is_transposed=False), True, {"strict_fp": True}),
        (Layer("i8", 1, 20, 128, 64), False, {}),
        (Layer("u4", 1, 12, 96, 32, "i8", "f16"), False, {}),
        (Layer("u2", 6, 20, 64, 32), False, {}),
    ],
)
def test_the_result_is_that_of_the_decoded_weights(tmp_path, layer, is_constant, settings):
    arrays, text = layer.arrays(np.random.default_rng(0)), layer.text(is_constant)
    inputs, path = [activations(layer), *([] if is_constant else arrays.values())], saved(tmp_path, arrays)
    program = iree_lite.compile(text, parameters=path, **settings)
    assert np.array_equal(program(*inputs), iree_lite.interpret(text, parameters=path)(*inputs))


def test_an_infinite_activation_keeps_its_sign_and_a_zero_weight_makes_it_nan(tmp_path):
    layer = Layer("shifts", 1, 32, 64, 32, "i8")
    path, x = saved(tmp_path, layer.arrays(np.random.default_rng(0))), activations(layer)
    x[0, 13] = np.inf
    expected = iree_lite.interpret(layer.text(True), parameters=path)(x)
    assert np.isnan(expected).any() and {np.inf, -np.inf} <= set(expected.flat)
    assert np.array_equal(iree_lite.compile(layer.text(True), parameters=path)(x), expected, equal_nan=True)


def test_a_matvec_on_four_bits_has_no_buffer_no_conversion_and_no_gather(tmp_path):
    layer = Layer("shifts", 1, 128, 256, 32)
    saved(tmp_path, layer.arrays(np.random.default_rng(0)))
    assembly = compiled(tmp_path, layer.text(True), "--cpu=znver4", "--emit=asm").decode()
    assert "vpternlog" in assembly and not re.search("malloc|vcvt|gather", assembly)


def with_lookup(layer, table="%matrix"):
    """A function that gives one row of the layer's weights."""
    start = layer.text(True, "embed").split("  %zeros")[0].partition("\n")[2]
    row = f"tensor<1x{layer.depth}xf32>"
    return f"""func.func @embed(%token: index) -> {row} {{\n{start}
      %row = tensor.extract_slice {table}[%token, 0] [1, {layer.depth}] [1, 1] : {layer.matrix} to {row}
      return %row : {row}
    }}"""


@pytest.mark.parametrize("kind", ["f32", "bf16", "shifts"])
def test_a_matvec_a_matmul_and_an_embedding_share_one_copy(tmp_path, kind):
    layer = Layer(kind, 1, 96, 128, 32)
    arrays, many = layer.arrays(np.random.default_rng(0)), replace(layer, rows=12)
    text = layer.text(True, "decode") + many.text(True, "prefill") + with_lookup(layer)
    path = saved(tmp_path, arrays)
    assert data_bytes(tmp_path, text, "--cpu=znver4") <= 1.1 * sum(each.nbytes for each in arrays.values())
    program, reference = iree_lite.compile(text, parameters=path), iree_lite.interpret(text, parameters=path)
    for name, argument in ("decode", activations(layer)), ("prefill", activations(many)), ("embed", 77):
        assert np.array_equal(program[name](argument), reference[name](argument))


def test_an_embedding_that_the_file_holds_twice_is_stored_once(tmp_path):
    layer, table = Layer("f32", 1, 96, 64, is_transposed=False), "tensor<96x64xf32>"
    w = np.random.default_rng(0).standard_normal((1, 64, 96), np.float32)
    path = saved(tmp_path, {"w": w, "table": w[0].T.copy()})
    text = f"""{layer.text(True)}
    func.func @embed(%i: index, %j: index) -> f32 {{
      %table = flow.tensor.constant #flow.parameter.named<"table"> : {table}
      %x = tensor.extract %table[%i, %j] : {table}
      return %x : f32
    }}"""
    assert data_bytes(tmp_path, text) == w.nbytes
    assert iree_lite.compile(text, parameters=path)["embed"](70, 9) == w[0, 9, 70]


@pytest.mark.parametrize(
    ("narrow", "wide", "dtype"), [("bf16", "f32", ml_dtypes.bfloat16), ("i8", "i32", np.int8)]
)
def test_products_by_dot_instructions_share_one_copy(tmp_path, narrow, wide, dtype):
    def function(rows):
        x, w, y = f"tensor<{rows}x128x{narrow}>", f"tensor<128x192x{narrow}>", f"tensor<{rows}x192x{wide}>"
        return f"""func.func @rows{rows}(%x: {x}, %y: {y}) -> {y} {{
          %w = flow.tensor.constant #flow.parameter.named<"w"> : {w}
          %r = linalg.matmul ins(%x, %w : {x}, {w}) outs(%y : {y}) -> {y}
          return %r : {y}
        }}"""

    w, text = np.random.default_rng(0).integers(-9, 9, (128, 192)), function(1) + function(12)
    path, x = saved(tmp_path, {"w": w.astype(dtype)}), w[:12, :128]
    assert data_bytes(tmp_path, text, "--cpu=znver4") < 1.2 * w.astype(dtype).nbytes
    program = iree_lite.compile(text, parameters=path, cpu="znver4", codegen_cpu="host")
    zeros = np.zeros((12, 192), np.float32 if wide == "f32" else np.int32)
    assert np.array_equal(program["rows12"](x.astype(dtype), zeros), x @ w)


@pytest.mark.parametrize(
    ("narrow", "rows", "depth", "is_unsigned", "is_transposed", "cpu"),
    [
        ("f32", [12], 64, False, True, "znver1"),
        ("i32", [3], 64, False, False, "znver1"),
        ("i8", [1], 64, False, False, "znver1"),
        ("i8", [1, 20], 126, False, True, "znver4"),
        ("i8", [20], 128, True, False, "znver4"),
        ("i8", [20], 128, True, True, "znver4"),
        ("bf16", [1, 12], 63, False, True, "znver4"),
    ],
)
def test_a_gather_reads_the_copy_of_a_product(tmp_path, narrow, rows, depth, is_unsigned, is_transposed, cpu):
    """Dot instructions want words of neighbours, and on znver4 a signed weight for an unsigned activation."""
    dtype = {"f32": np.float32, "i32": np.int32, "i8": np.int8, "bf16": ml_dtypes.bfloat16}[narrow]
    w = np.random.default_rng(0).integers(-100, 100, (128, depth)).astype(dtype)
    path = saved(tmp_path, {"table": w, "w": w.T.copy() if is_transposed else w})
    table, found = f"tensor<128x{depth}x{narrow}>", f"tensor<3x{depth}x{narrow}>"
    weight = f"tensor<{depth}x128x{narrow}>" if is_transposed else table
    wide = "i32" if narrow[0] == "i" else "f32"
    maps = ", ".join(
        f"affine_map<(m, n, k) -> ({x})>" for x in ["m, k", "k, n" if is_transposed else "n, k", "m, n"]
    )
    cast = "{cast = #linalg.type_fn<cast_unsigned>}" * is_unsigned
    text = f"""func.func @embed(%tokens: tensor<3xi32>) -> {found} {{
      %table = flow.tensor.constant #flow.parameter.named<"table"> : {table}
      %empty = tensor.empty() : {found}
      %r = iree_linalg_ext.gather dimension_map = [0] ins(%table, %tokens : {table}, tensor<3xi32>)
        outs(%empty : {found}) -> {found}
      return %r : {found}
    }}"""
    for count in rows:
        x, y = f"tensor<{count}x{depth}x{narrow}>", f"tensor<{count}x128x{wide}>"
        text += f"""func.func @rows{count}(%x: {x}, %y: {y}) -> {y} {{
          %w = flow.tensor.constant #flow.parameter.named<"w"> : {weight}
          %r = linalg.matmul indexing_maps = [{maps}] {cast} ins(%x, %w : {x}, {weight}) outs(%y : {y}) -> {y}
          return %r : {y}
        }}"""
    assert data_bytes(tmp_path, text, f"--cpu={cpu}") < 1.25 * w.nbytes

    program = iree_lite.compile(text, parameters=path, cpu=cpu, codegen_cpu="host")
    assert np.array_equal(program["embed"](np.int32([127, 0, 77])), w[[127, 0, 77]])
    x, exact = w[: rows[-1]], (w.view(np.uint8) if is_unsigned else w).astype(np.float64)
    zeros = np.zeros((len(x), 128), np.int32 if wide == "i32" else np.float32)
    assert np.array_equal(program[f"rows{len(x)}"](x, zeros), exact[: len(x)] @ exact.T)
