"""Weights that an importer broadcasts to a dynamic batch are packed, folded and shared like any others."""

import subprocess

import numpy as np
import pytest
from safetensors.numpy import save_file

import iree_lite
from iree_lite.support.diagnostics import listening

WIDTH, WORDS = 272, 528
SIZES = [(1, 1), (1, 0), (0, 1), (1, 2), (2, 1), (4, 1), (1, 7), (3, 5)]
HEAD = """
util.global private @table = #flow.parameter.named<"table"> : tensor<528x272x{type}>
util.global private @up = #flow.parameter.named<"up"> : tensor<272x528x{type}>
util.global private @down = #flow.parameter.named<"down"> : tensor<528x272x{type}>
func.func @step(%tokens: tensor<?x?xi32>, %zero_point: i32) -> tensor<?x?x272x{total}> {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant dense<{zero}> : tensor<{total}>
  %batch = tensor.dim %tokens, %c0 : tensor<?x?xi32>
  %length = tensor.dim %tokens, %c1 : tensor<?x?xi32>
  %table = util.global.load @table : tensor<528x272x{type}>
  %blank = tensor.empty(%batch, %length) : tensor<?x?x272x{type}>
  %x = linalg.generic {{indexing_maps = [affine_map<(b, m, k) -> (b, m)>, affine_map<(b, m, k) -> (b, m, k)>],
                       iterator_types = ["parallel", "parallel", "parallel"]}}
      ins(%tokens : tensor<?x?xi32>) outs(%blank : tensor<?x?x272x{type}>) {{
  ^bb0(%token: i32, %_: {type}):
    %row = arith.index_cast %token : i32 to index
    %column = linalg.index 2 : index
    %element = tensor.extract %table[%row, %column] : tensor<528x272x{type}>
    linalg.yield %element : {type}
  }} -> tensor<?x?x272x{type}>
"""


def layer(x, name, depth, width, type, total):
    weight, spread = f"tensor<{depth}x{width}x{type}>", f"tensor<?x{depth}x{width}x{type}>"
    result, operands = f"tensor<?x?x{width}x{total}>", f"tensor<?x?x{depth}x{type}>, {spread}"
    product = f"batch_matmul ins({x}, %{name}_spread : {operands})"
    if type == "i8":
        product = (
            f"quantized_batch_matmul ins({x}, %{name}_spread, %zero_point, %none : {operands}, i32, i32)"
        )
    return f"""
      %{name}_weight = util.global.load @{name} : {weight}
      %{name}_room = tensor.empty(%batch) : {spread}
      %{name}_spread = linalg.broadcast ins(%{name}_weight : {weight}) outs(%{name}_room : {spread})
          dimensions = [0]
      %{name}_blank = tensor.empty(%batch, %length) : {result}
      %{name}_zeros = linalg.broadcast ins(%zero : tensor<{total}>) outs(%{name}_blank : {result})
          dimensions = [0, 1, 2]
      %{name} = linalg.{product} outs(%{name}_zeros : {result}) -> {result}"""


def model(tmp_path, type):
    """The table is the transpose of the first weight."""
    random, total = np.random.default_rng(0), "i32" if type == "i8" else "f32"
    table, down = random.integers(-3, 4, (2, WORDS, WIDTH)).astype(np.int8 if type == "i8" else np.float32)
    save_file({"table": table, "up": table.T.copy(), "down": down}, tmp_path / "weights.safetensors")
    text = HEAD.format(type=type, total=total, zero=0 if type == "i8" else 0.0)
    text += "%none = arith.constant 0 : i32" + layer("%x", "up", WIDTH, WORDS, type, total)
    if type == "i8":
        text += "\n%bytes = arith.trunci %up : tensor<?x?x528xi32> to tensor<?x?x528xi8>"
    text += layer("%bytes" if type == "i8" else "%up", "down", WORDS, WIDTH, type, total)
    text += f"\nreturn %down : tensor<?x?x272x{total}> }}"
    return text, table, down


def compiled(tmp_path, type, **settings):
    text, table, down = model(tmp_path, type)
    remarks, files = [], [tmp_path / "weights.safetensors"]
    with listening(lambda remark: remarks.append(remark.message)):
        function = iree_lite.compile(text, cpu="x86-64-v3", codegen_cpu="host", parameters=files, **settings)
    return function, table.astype(np.int64), down.astype(np.int64), remarks


@pytest.mark.parametrize("threads", [None, "openmp"])
def test_one_row_has_a_version_of_its_own(tmp_path, threads):
    function, table, down, remarks = compiled(tmp_path, "f32", threads=threads)
    assert remarks.count("its rows are merged with its batch") == 2
    assert remarks.count("has a version for loops of at most 1x?x?x?") == 2
    for shape in SIZES:
        tokens = np.random.default_rng(1).integers(0, WORDS, shape, np.int32)
        np.testing.assert_array_equal(function(tokens, 0), table[tokens] @ table.T @ down, f"at {shape}")


def test_a_tied_table_is_stored_once(tmp_path):
    text, table, down = model(tmp_path, "f32")
    command = ["iree-lite-compile", "--parameters=weights.safetensors", "-o", "model.o"]
    subprocess.run(command, input=text, text=True, cwd=tmp_path, check=True)
    assert (tmp_path / "model.o").stat().st_size < 1.3 * (table.nbytes + down.nbytes)


def test_the_sums_of_quantized_weights_do_not_depend_on_the_batch(tmp_path):
    function, table, down, remarks = compiled(tmp_path, "i8")
    assert remarks.count("its rows are merged with its batch") == 2
    for shape in SIZES:
        tokens = np.random.default_rng(1).integers(0, WORDS, shape, np.int32)
        hidden = ((table[tokens] - 5) @ table.T).astype(np.int8)
        np.testing.assert_array_equal(function(tokens, 5), (hidden - np.int64(5)) @ down, f"at {shape}")


def test_the_version_for_one_row_packs_no_second_copy(tmp_path):
    weight = np.random.default_rng(0).standard_normal((512, 4000), np.float32)
    save_file({"w": weight}, tmp_path / "weights.safetensors")
    x, w, y = "tensor<?x512xf32>", "tensor<512x4000xf32>", "tensor<?x4000xf32>"
    text = f"""func.func @f(%x: {x}, %y: {y}) -> {y} {{
      %w = flow.tensor.constant #flow.parameter.named<"w"> : {w}
      %r = linalg.matmul ins(%x, %w : {x}, {w}) outs(%y : {y}) -> {y}
      return %r : {y}
    }}"""
    command = ["iree-lite-compile", "--parameters=weights.safetensors", "--cpu=znver1", "-o", "model.o"]
    subprocess.run(command, input=text, text=True, cwd=tmp_path, check=True)
    assert (tmp_path / "model.o").stat().st_size < 1.1 * weight.nbytes
