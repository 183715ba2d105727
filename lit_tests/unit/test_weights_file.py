"""--weights: the object finds its constants in a file that the caller maps, and refuses any other."""

import subprocess

import numpy as np
import pytest
import safetensors.numpy
from click.testing import CliRunner

import iree_lite
from iree_lite.cli.compile import main as compile_command
from iree_lite.passes.llvm import convert_to_llvm
from iree_lite.runtime import program

M, R = "tensor<96x96xf32>", "tensor<1x96xf32>"
MODEL = f"""
util.global private mutable @last = #flow.parameter.named<"start"> : {R}
func.func @step(%x: {R}) -> {R} {{
  %a = flow.tensor.constant #flow.parameter.named<"a"> : {M}
  %b = flow.tensor.constant #flow.parameter.named<"b"> : {M}
  %last = util.global.load @last : {R}
  %y = linalg.matmul ins(%x, %a : {R}, {M}) outs(%last : {R}) -> {R}
  %z = linalg.matmul ins(%y, %b : {R}, {M}) outs(%x : {R}) -> {R}
  util.global.store %y, @last : {R}
  return %z : {R}
}}"""
CALLER = """
#include <stdio.h>
#include <stdlib.h>
#include "model.h"

int main(int count, char **paths) {
  float x[96], y[96] = {0};
  for (int i = 0; i < 96; i++) x[i] = 1;
  void *arguments[] = {x}, *results[] = {y};
  printf("%d %d", step(x, y), initialize_state(0));
  for (int i = 1; i < count; i++) {
    char *bytes = calloc(WEIGHTS_BYTES + 1, 1);
    size_t size = fread(bytes, 1, WEIGHTS_BYTES + 1, fopen(paths[i], "rb"));
    iree_lite_context context = {bytes, 0, 0};
    printf(" %d:%d", size == WEIGHTS_BYTES, step_invoke(&context, arguments, results));
  }
  printf(" %g", y[5]);
}
"""


def parameters(folder, seed):
    rng = np.random.default_rng(seed)
    shapes = {"a": (96, 96), "b": (96, 96), "start": (1, 96)}
    arrays = {key: rng.integers(-2, 3, shape).astype(np.float32) for key, shape in shapes.items()}
    safetensors.numpy.save_file(arrays, path := folder / f"{seed}.safetensors")
    return path, (arrays["a"].sum(0) + arrays["start"]) @ arrays["b"] + 1


def run(*flags):
    return CliRunner().invoke(compile_command, ["--cpu=host", *map(str, flags)], MODEL)


def test_a_program_passes_the_file_and_any_other_gives_a_status(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["other", "model"]):
        path, expected = parameters(tmp_path, seed)
        flags = f"--parameters={path}", f"--weights={name}.bin", f"--header={name}.h", f"-o{name}.o"
        assert run(*flags).exit_code == 0
    own = (tmp_path / "model.bin").read_bytes()
    assert own.startswith(b"iree-lite weight\1\0") and (tmp_path / "model.o").stat().st_size < len(own) / 4
    (tmp_path / "newer.bin").write_bytes(own[:16] + b"\2" + own[17:])
    (tmp_path / "main.c").write_text(CALLER)
    subprocess.run(["cc", "main.c", "model.o"], check=True)
    output = subprocess.check_output(["./a.out", "other.bin", "newer.bin", "main.c", "model.bin"], text=True)
    assert output == f"3 3 1:3 1:3 0:3 1:0 {expected[0, 5]:g}"


def test_too_much_data_is_an_error_that_names_the_flag(tmp_path, monkeypatch):
    monkeypatch.setattr(convert_to_llvm, "MAX_DATA_BYTES", 50_000)
    result = run(f"--parameters={parameters(tmp_path, 0)[0]}", f"-o{tmp_path}/model.o")
    assert result.exit_code == 1 and "--weights=FILE" in result.output
    assert not (tmp_path / "model.o").exists()


@pytest.mark.parametrize("flags", [["--compile-to=graph"], ["--emit=iree"], ["-o", "w.bin"]])
def test_bad_usage(flags):
    assert run("--weights=w.bin", *flags).exit_code == 2


def test_the_python_api_maps_large_weights_by_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(program, "_MAX_LOADED_WEIGHTS", 1000)
    path, expected = parameters(tmp_path, 0)
    step = iree_lite.compile(MODEL, parameters=path).only
    assert step.runner.weights is not None
    assert np.array_equal(step(np.ones((1, 96), np.float32)), expected)
