"""The names of arguments and results, wherever an input has them."""

import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import iree_lite
from iree_lite.cli import compile

T = "tensor<2xf32>"
CUSTOM = f"""
func.func @f(%arg0: {T} loc("pixel values"("a.py":1:2)), %arg1: {T} {{note}} loc(#loc7),
    %own: {T} loc("other"), %arg3: {T} {{iree.abi.name = "given"}} loc("other"),
    %arg4: {T} loc("a.py":3:4), %arg5: {T} loc("f")) -> {T} {{
  %0 = arith.subf %arg0, %arg1 : {T}
  return %0 : {T}
}} loc("f")
#loc7 = loc("past.0")"""
GENERIC = f"""
"util.func"() <{{function_type = ({T}, {T}) -> {T}, sym_name = "f"}}> ({{
^bb0(%arg0: {T} loc("pixel values"), %arg1: {T} loc("past.0")):
  %0 = arith.subf %arg0, %arg1 : {T}
  "util.return"(%0) : ({T}) -> ()
}}) : () -> ()"""
IMPORTED = f"""
util.func public @f(%arg0: !hal.buffer_view, %arg1: !hal.buffer_view) -> !hal.buffer_view {{
  %0 = hal.tensor.import %arg0 : !hal.buffer_view -> {T} loc("pixel values")
  %1 = hal.tensor.import %arg1 : !hal.buffer_view -> {T} loc(#loc1)
  %2 = arith.subf %0, %1 : {T}
  %3 = hal.tensor.export %2 : {T} -> !hal.buffer_view
  util.return %3 : !hal.buffer_view
}}
#loc1 = loc("past.0")"""


@pytest.mark.parametrize(
    ("text", "others"), [(CUSTOM, ["own", "given", "arg4", "arg5"]), (GENERIC, []), (IMPORTED, [])]
)
def test_a_location_names_an_argument(tmp_path, text, others):
    header = tmp_path / "f.h"
    assert CliRunner().invoke(compile.main, [f"--header={header}"], text).exit_code == 0
    assert "int f(const float *pixel_values, const float *past_0, " in header.read_text()
    assert all(f'"{name}"' in header.read_text() for name in ["pixel values", "past.0", *others])
    arguments = {name: np.float32([1, 2]) for name in ["past.0", *others]}
    assert iree_lite.compile(text)(**arguments, **{"pixel values": np.float32([5, 5])}).tolist() == [4, 3]


def test_the_manual_puts_back_the_names_of_an_onnx_graph(tmp_path, monkeypatch):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("iree.compiler")
    monkeypatch.chdir(tmp_path)
    x, y, z = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in "xyz")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Sub", ["x", "y"], ["z"])], "f", [x, y], [z])
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]), "model.onnx")
    manual = (Path(__file__).parents[2] / "docs/models.md").read_text()
    commands = re.findall(r"```sh\n(.*?)\n(iree-lite-compile.*?)```", manual, re.DOTALL)[0]
    Path("names.py").write_text(re.findall(r"```python\n(import onnx.*?)```", manual, re.DOTALL)[0])
    subprocess.run(["sh", "-ec", commands[0]], check=True)
    runpy.run_path("names.py")
    subprocess.run(["sh", "-ec", commands[1]], check=True)
    assert "int f(const float *x, const float *y, float *z);" in Path("model.h").read_text()
