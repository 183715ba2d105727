"""Weights from .irpa, .safetensors and .gguf files, each written by its makers' library."""

import json
import struct

import gguf
import iree.runtime
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from click.testing import CliRunner

import iree_lite
from iree_lite.cli import compile, opt, run
from iree_lite.support.diagnostics import CompileError

LAYER = """
util.global private @weight = #stream.parameter.named<"model"::"layer.weight"> : tensor<3x4xf32>
util.global private @bias = #flow.parameter.named<"model"::"layer.bias"> : tensor<1x4xf32>
func.func @layer(%x: tensor<1x3xf32>) -> tensor<1x4xf32> {
  %w = util.global.load @weight : tensor<3x4xf32>
  %b = util.global.load @bias : tensor<1x4xf32>
  %y = linalg.matmul ins(%x, %w : tensor<1x3xf32>, tensor<3x4xf32>) outs(%b : tensor<1x4xf32>)
    -> tensor<1x4xf32>
  return %y : tensor<1x4xf32>
}
"""
WEIGHTS = {
    "layer.bias": np.float32([[100, 200, 300, 400]]),
    "layer.weight": np.arange(12, dtype=np.float32).reshape(3, 4),
}
FORMATS = ["irpa", "safetensors", "gguf"]


def save(folder, suffix, arrays):
    path = folder / f"weights.{suffix}"
    if suffix == "irpa":
        index = iree.runtime.ParameterIndex()
        for key, array in arrays.items():
            iree.runtime.parameter_index_add_numpy_ndarray(index, key, array)
        index.create_archive_file(str(path))
    elif suffix == "safetensors":
        safetensors.numpy.save_file(arrays, path)
    else:
        writer = gguf.GGUFWriter(path, "test")
        for key, array in arrays.items():
            blocks = gguf.GGMLQuantizationType.Q8_0 if array.dtype == np.uint8 else None
            writer.add_tensor(key, array, raw_dtype=blocks)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    return path


def value_of(type, path, name='"w"'):
    """The value of one parameter. Integers are read as signed."""
    text = f"""util.global @g = #flow.parameter.named<{name}> : {type}
    func.func @f() -> {type} {{
      %w = util.global.load @g : {type}
      return %w : {type}
    }}"""
    return iree_lite.interpret(text, parameters=path)()


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_layer_runs_from_each_format(tmp_path, suffix):
    path = save(tmp_path, suffix, WEIGHTS)
    program = iree_lite.compile(LAYER, parameters={"model": path})
    assert program(np.float32([[1, 2, 3]])).tolist() == [[132, 238, 344, 450]]


def test_the_commands_take_parameters(tmp_path):
    path, runner = save(tmp_path, "safetensors", WEIGHTS), CliRunner()
    flag = f"--parameters=model={path}"
    result = runner.invoke(run.main, [flag, "--interpret", "--input=1x3xf32=1 2 3"], LAYER)
    assert "[132 238 344 450]" in result.output
    assert "[[1.000000e+02, 2.000000e+02" in runner.invoke(opt.main, [flag], LAYER).output
    kept = runner.invoke(opt.main, [], LAYER).output
    assert all(line in kept for line in LAYER.splitlines()[1:3])
    result = runner.invoke(compile.main, [], LAYER)
    assert (
        result.exit_code == 1 and ":2:1: error: the parameter 'layer.weight' is in no file" in result.output
    )
    assert runner.invoke(compile.main, [flag, "-o", str(path)], LAYER).exit_code == 2


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("weight", "message"),
    [
        (None, "is not in "),
        (np.zeros((4, 3), np.float32), "is 4x3xf32 in .* wants tensor<3x4xf32>"),
        (np.zeros((3, 4), np.int32), "is 3x4xi32 in .* wants tensor<3x4xf32>"),
    ],
)
def test_a_tensor_that_does_not_fit_is_named(tmp_path, suffix, weight, message):
    arrays = {"layer.bias": WEIGHTS["layer.bias"]} | ({} if weight is None else {"layer.weight": weight})
    with pytest.raises(CompileError, match=f"the parameter 'layer.weight' {message}"):
        iree_lite.interpret(LAYER, parameters=f"model={save(tmp_path, suffix, arrays)}")


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_file_that_is_cut_anywhere_gives_an_error_that_names_a_tensor(tmp_path, suffix):
    path = save(tmp_path, suffix, WEIGHTS)
    whole = path.read_bytes()
    for length in range(0, whole.rindex(WEIGHTS["layer.weight"].tobytes()) + 48, 23):
        path.write_bytes(whole[:length])
        with pytest.raises(CompileError, match=r"the parameter 'layer.weight' .*(cut short|empty)"):
            iree_lite.interpret(LAYER, parameters={"model": path})


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_error_names_the_tensor_that_is_cut_and_not_an_earlier_one(tmp_path, suffix):
    arrays = {"layer.weight": WEIGHTS["layer.weight"], "z": WEIGHTS["layer.bias"]}
    path = save(tmp_path, suffix, arrays)
    whole = path.read_bytes()
    path.write_bytes(whole[: whole.rindex(arrays["z"].tobytes()) + 15])
    with pytest.raises(CompileError, match=r":3:1: error: the parameter 'z' is cut short"):
        iree_lite.interpret(LAYER.replace("layer.bias", "z"), parameters={"model": path})


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_name_that_is_not_text_is_a_damaged_index(tmp_path, suffix):
    path = save(tmp_path, suffix, WEIGHTS)
    path.write_bytes(path.read_bytes().replace(b"layer.bias", b"layer\xffbias"))
    with pytest.raises(CompileError, match="its index is cut short or damaged"):
        iree_lite.interpret(LAYER, parameters={"model": path})


def test_a_damaged_count_in_a_gguf_file_ends_at_once(tmp_path):
    array = struct.pack("<Q1sIIQ", 1, b"a", gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.INT32, 1 << 60)
    (path := tmp_path / "bad.gguf").write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 0, 1) + array)
    with pytest.raises(CompileError, match="past the end of the file"):
        value_of("tensor<4xi8>", path)


def test_narrow_types_numbers_and_parts(tmp_path):
    arrays = {
        "w": np.uint8([0x21, 0xF3]),
        "n": np.array(7, np.int64),
        "h": np.array([1.5], ml_dtypes.bfloat16),
    }
    path = save(tmp_path, "safetensors", arrays)
    assert (value_of("tensor<2x2xi4>", path) & 15).tolist() == [[1, 2], [3, 15]]
    assert value_of("i64", path, '"n"') == 7
    assert value_of("tensor<1xbf16>", path, '"h"').tolist() == [1.5]
    assert value_of("tensor<1xi8>", path, '"w", {offset = 1}').tolist() == [-13]
    with pytest.raises(CompileError, match=r"has 2 bytes .* takes 2 from byte 1 on"):
        value_of("tensor<2xi8>", path, '"w", {offset = 1}')
    with pytest.raises(CompileError, match="only an `offset`"):
        value_of("tensor<2xi8>", path, '"w", {stride = 2}')


def test_splats_of_an_archive_and_blocks_of_gguf(tmp_path):
    index = iree.runtime.ParameterIndex()
    index.add_splat("w", np.float32([2.5]), 4 * 2000)
    index.create_archive_file(str(tmp_path / "splat.irpa"))
    assert value_of("tensor<2000xf32>", tmp_path / "splat.irpa").tolist() == [2.5] * 2000
    blocks = np.arange(68, dtype=np.uint8).reshape(2, 34)
    path = save(tmp_path, "gguf", {"w": blocks})
    assert value_of("tensor<2x34xi8>", path).tolist() == blocks.tolist()
    with pytest.raises(CompileError, match="is 2x32xQ8_0"):
        value_of("tensor<2x32xf32>", path)


def test_offsets_outside_the_data_are_refused(tmp_path):
    header = json.dumps({"w": {"dtype": "I8", "shape": [4], "data_offsets": [-4, 0]}}).encode()
    (path := tmp_path / "bad.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    with pytest.raises(CompileError, match="damaged"):
        value_of("tensor<4xi8>", path)


@pytest.mark.parametrize("jobs", [1, 2])
def test_mapped_weights_are_packed(tmp_path, jobs):
    w = np.random.default_rng(0).integers(-2, 3, (2, 160, 160)).astype(np.float32)
    w[:, 0] = 1  # Their starts look like splats.
    m, r = "tensor<160x160xf32>", "tensor<3x160xf32>"
    text = f"""func.func @f(%x: {r}) -> {r} {{
      %a = flow.tensor.constant #flow.parameter.named<"a"> : {m}
      %b = flow.tensor.constant #flow.parameter.named<"b"> : {m}
      %y = linalg.matmul ins(%x, %a : {r}, {m}) outs(%x : {r}) -> {r}
      %z = linalg.matmul ins(%y, %b : {r}, {m}) outs(%x : {r}) -> {r}
      return %z : {r}
    }}"""
    path, x = save(tmp_path, "safetensors", {"a": w[0], "b": w[1]}), w[0, 1:4]
    assert np.array_equal(iree_lite.compile(text, parameters=path, jobs=jobs)(x), (x @ w[0] + x) @ w[1] + x)
    result = CliRunner().invoke(compile.main, [f"--parameters={path}", "--cpu=znver1"], text)
    assert result.exit_code == 0 and len(result.output) > w.nbytes


@pytest.mark.parametrize(
    ("type", "array"),
    [
        ("i1", np.arange(1 << 17) % 3 == 1),
        ("bf16", np.full(1 << 17, 1.5, ml_dtypes.bfloat16)),
        ("ui4", np.arange(1 << 16).astype(np.uint8)),
        ("complex<f32>", np.arange(1 << 18, dtype=np.float32).view(np.complex64)),
    ],
)
def test_mapped_data_of_other_types_compiles(tmp_path, type, array):
    text = f"""util.global @g = #flow.parameter.named<"w"> : tensor<131072x{type}>
    func.func @f(%i: index) -> tensor<9x{type}> {{
      %w = util.global.load @g : tensor<131072x{type}>
      %part = tensor.extract_slice %w[%i] [9] [1] : tensor<131072x{type}> to tensor<9x{type}>
      return %part : tensor<9x{type}>
    }}"""
    elements = np.stack([array & 15, array >> 4], -1).ravel() if type == "ui4" else array
    program = iree_lite.compile(text, parameters=save(tmp_path, "safetensors", {"w": array}))
    assert np.array_equal(program(100_001), elements[100_001:100_010])
