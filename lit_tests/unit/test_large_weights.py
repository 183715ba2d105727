"""Large weights are read, packed and written in pieces. Here the pieces are made tiny instead."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from click.testing import CliRunner

import iree_lite
from iree_lite.cli import compile
from iree_lite.passes.graph import evaluation
from iree_lite.support import attribute_parsing, mapped
from iree_lite.support.diagnostics import CompileError


def shrink(monkeypatch):
    monkeypatch.setattr(evaluation, "TILE_POINTS", 1 << 13)
    monkeypatch.setattr(mapped, "PIECE_BYTES", 1 << 12)
    monkeypatch.setattr(mapped, "MIN_MAPPED_BYTES", 1 << 10)
    monkeypatch.setattr(mapped, "HUGE_BYTES", 1 << 16)


def product(element, rows, depth, columns, is_transposed):
    """A matmul with the parameter `w`, which is widened first."""
    stored = f"{columns}x{depth}" if is_transposed else f"{depth}x{columns}"
    x, w, y = (f"tensor<{a}x{b}xf32>" for a, b in [(rows, depth), (depth, columns), (rows, columns)])
    widening = {"f32": "arith.bitcast", "bf16": "arith.extf"}.get(element, "arith.sitofp")
    return f"""func.func @f(%x: {x}) -> {y} {{
      %stored = flow.tensor.constant #flow.parameter.named<"w"> : tensor<{stored}x{element}>
      %wide = {widening} %stored : tensor<{stored}x{element}> to tensor<{stored}xf32>
      %empty = tensor.empty() : {w}
      %w = linalg.transpose ins(%wide : tensor<{stored}xf32>) outs(%empty : {w})
        permutation = {[1, 0] if is_transposed else [0, 1]}
      %zero = arith.constant dense<0.0> : {y}
      %y = linalg.matmul ins(%x, %w : {x}, {w}) outs(%zero : {y}) -> {y}
      return %y : {y}
    }}"""


def save(folder, array, element="f32"):
    dtype = {"f32": np.float32, "bf16": ml_dtypes.bfloat16}.get(element, np.int8)
    array = np.ascontiguousarray(array, dtype)
    if element == "i4":
        array = array.ravel()[::2] & 15 | array.ravel()[1::2] << 4
    safetensors.numpy.save_file({"w": array}, folder / "w.safetensors")
    return folder / "w.safetensors"


def integers(*shape):
    return np.random.default_rng(0).integers(-8, 8, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("element", "rows", "columns", "is_transposed", "threads"),
    [
        ("f32", 7, 250, True, None),
        ("f32", 64, 256, False, "openmp"),
        ("bf16", 1, 250, False, None),
        ("i8", 5, 240, True, None),
        ("i4", 1, 250, False, None),
        ("i4", 1, 240, True, None),
    ],
)
def test_a_product_is_right_when_its_weight_is_packed_in_pieces(
    tmp_path, monkeypatch, element, rows, columns, is_transposed, threads
):
    shrink(monkeypatch)
    x, w = integers(rows, 160), integers(160, columns)
    path = save(tmp_path, w.T if is_transposed else w, element)
    text = product(element, rows, 160, columns, is_transposed)
    assert np.array_equal(iree_lite.compile(text, parameters=path, threads=threads)(x), x @ w)


CHAIN = """
func.func @f() -> (tensor<104x131xf32>, tensor<300xf32>) {
  %w = flow.tensor.constant #flow.parameter.named<"w"> : tensor<2x200x300xf32>
  %part = tensor.extract_slice %w[1, 0, 7] [1, 100, 130] [1, 2, 2]
    : tensor<2x200x300xf32> to tensor<100x130xf32>
  %padded = tensor.pad %part low[3, 0] high[1, 1] {
  ^bb0(%i: index, %j: index):
    %row = arith.index_cast %i : index to i32
    %border = arith.sitofp %row : i32 to f32
    tensor.yield %border : f32
  } : tensor<100x130xf32> to tensor<104x131xf32>
  %ones = arith.constant dense<1.0> : tensor<300xf32>
  %sums = linalg.reduce { arith.addf } ins(%w : tensor<2x200x300xf32>) outs(%ones : tensor<300xf32>)
    dimensions = [0, 1]
  return %padded, %sums : tensor<104x131xf32>, tensor<300xf32>
}"""


def test_slices_pads_and_sums_fold_to_the_same_in_pieces(tmp_path, monkeypatch):
    flags = [f"--parameters={save(tmp_path, integers(2, 200, 300))}", "--compile-to=graph"]
    whole = CliRunner().invoke(compile.main, flags, CHAIN).output
    shrink(monkeypatch)
    assert CliRunner().invoke(compile.main, flags, CHAIN).output == whole
    assert "arith.constant dense" in whole and "linalg" not in whole and "tensor.pad" not in whole


def test_a_long_text_keeps_its_weights_in_files(monkeypatch):
    monkeypatch.setattr(attribute_parsing, "MIN_MAPPED_TEXT", 0)
    shrink(monkeypatch)
    x, w = integers(3, 160), integers(160, 250)
    text, name = product("f32", 3, 160, 250, False), 'flow.tensor.constant #flow.parameter.named<"w">'
    blob = f'{{-# dialect_resources: {{builtin: {{w: "0x04000000{w.tobytes().hex()}"}}}} #-}}'
    literal = text.replace(name, f'arith.constant dense<"0x{w.tobytes().hex()}">')
    resource = text.replace(name, "arith.constant dense_resource<w>") + blob
    assert all(np.array_equal(iree_lite.compile(each)(x), x @ w) for each in (literal, resource))
    with pytest.raises(CompileError, match="expected pairs of hex digits"):
        iree_lite.compile(literal.replace('">', 'x0">'))


PEAK = """
import sys
from iree_lite.cli import compile
from iree_lite.passes.graph import evaluation
from iree_lite.support import mapped

evaluation.TILE_POINTS, mapped.PIECE_BYTES, mapped.HUGE_BYTES = 1 << 20, 1 << 22, 1 << 22
for name in sys.argv[1:]:
    flags = [f"--parameters={name}/w.safetensors", "--cpu=znver1", "-o", f"{name}/model.o"]
    compile.main([f"{name}/model.mlir", *flags], standalone_mode=False)
    print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10)
"""


def test_memory_does_not_grow_with_the_largest_tensor(tmp_path):
    shapes = {"small": (1000, 1010), "large": (4000, 4010)}
    for name, shape in shapes.items():
        (tmp_path / name).mkdir()
        save(tmp_path / name, np.arange(np.prod(shape), dtype=np.float32).reshape(shape))
        (tmp_path / name / "model.mlir").write_text(product("f32", 1, *shape, False))
    output = subprocess.check_output([sys.executable, "-c", PEAK, *shapes], cwd=tmp_path)
    before, after = map(int, output.split())
    assert after - before < (tmp_path / "large/w.safetensors").stat().st_size * 3 / 4
