"""fft, im2col and their kin, and tm_tensor: the interpreter, compiled code and IREE agree."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import iree_lite
from iree_lite.pipeline import Driver
from iree_lite.support.printing import print_module

TEXT = (Path(__file__).parent / "Inputs/composites.mlir").read_text()
FUNCTIONS = {match[1]: match[0] for match in re.finditer(r"^func\.func @(\w+).*?^}", TEXT, re.M | re.S)}
FOR_CPU = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=generic",
)
# What IREE needs before it can compile some of the ops.
IREE_FLAGS = {"group_matmul": ["--iree-opt-data-tiling"]}
IREE_PASSES = {
    "im2col": "iree-linalg-ext-decompose-im2col{unroll=false}",
    "custom_op": "iree-linalg-ext-decompose-aggregated-ops{filter-ops=iree_linalg_ext.custom_op}",
    "exp_reduction": "iree-linalg-ext-decompose-aggregated-ops{filter-ops=iree_linalg_ext.exp_reduction}",
}


def inputs_and_results(name):
    function, random = iree_lite.interpret(FUNCTIONS[name])[name], np.random.default_rng(0)
    inputs = [(3 * random.standard_normal(p.shape)).astype(p.dtype) for p in function.interface.parameters()]
    return inputs, as_list(function(*inputs))


def iree_opt(text, *flags):
    return subprocess.run(
        ["iree-opt", *flags], input=text, text=True, stdout=subprocess.PIPE, check=True
    ).stdout


def as_list(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def assert_close(results, expected):
    for got, want in zip(as_list(results), expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_compiled_code(name):
    inputs, expected = inputs_and_results(name)
    assert_close(iree_lite.compile(FUNCTIONS[name])(*inputs), expected)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "contract"])
def test_iree_agrees(name, tmp_path):
    """It is given the text as we print it."""
    inputs, expected = inputs_and_results(name)
    text = FUNCTIONS[name] if name == "torch" else print_module(Driver().read(FUNCTIONS[name], "test.mlir"))
    if name in IREE_PASSES:
        text = iree_opt(text, f"--pass-pipeline=builtin.module(func.func({IREE_PASSES[name]}))")
    compile = ["iree-compile", "-", *FOR_CPU, *IREE_FLAGS.get(name, ()), "-o", "m.vmfb"]
    subprocess.run(compile, input=text, text=True, cwd=tmp_path, check=True)
    for number, array in enumerate(inputs):
        np.save(tmp_path / f"in{number}.npy", array)
    files = [f"--input=@in{n}.npy" for n in range(len(inputs))] + [
        f"--output=@out{n}.npy" for n in range(len(expected))
    ]
    subprocess.run(
        ["iree-run-module", "--module=m.vmfb", f"--function={name}", *files], cwd=tmp_path, check=True
    )
    assert_close([np.load(tmp_path / f"out{number}.npy") for number in range(len(expected))], expected)


@pytest.mark.parametrize("generic", [False, True])
def test_iree_and_we_read_each_other(generic):
    ours = print_module(Driver().read(TEXT, "test.mlir"), generic=generic)
    flags = ["--mlir-print-op-generic"] * generic
    theirs = iree_opt(ours, *flags)
    again = print_module(Driver().read(theirs, "test.mlir"), generic=generic)
    assert re.findall(r"iree_linalg_ext\.\w+", again) == re.findall(r"iree_linalg_ext\.\w+", ours)


@pytest.mark.parametrize("build", [iree_lite.interpret, iree_lite.compile])
def test_a_whole_fft_in_place_with_its_own_twiddle_factors(build):
    function = build("""func.func @f(%re: memref<?xf64>, %im: memref<?xf64>, %end: index) {
      %c1 = arith.constant 1 : index
      scf.for %stage = %c1 to %end step %c1 {
        iree_linalg_ext.fft ins(%stage : index) outs(%re, %im : memref<?xf64>, memref<?xf64>)
      }
      return
    }""")
    re, im = np.random.default_rng(0).standard_normal((2, 32))
    spectrum, bit_reversed = np.fft.fft(re + 1j * im), [int(f"{n:05b}"[::-1], 2) for n in range(32)]
    re, im = re[bit_reversed], im[bit_reversed]
    function(re, im, 6)
    np.testing.assert_allclose(re + 1j * im, spectrum, atol=1e-13)


@pytest.mark.parametrize("build", [iree_lite.interpret, iree_lite.compile])
def test_map_store_from_a_vector_to_a_memref(build):
    function = build("""func.func @f(%m: memref<6xi32>) {
      %v = arith.constant dense<[[1, 2], [3, 4]]> : vector<2x2xi32>
      %true = arith.constant true
      iree_linalg_ext.map_store %v into %m {
      ^bb0(%i: index, %j: index):
        %at = affine.apply affine_map<(i, j) -> (i + j * 3)>(%i, %j)
        iree_linalg_ext.yield %at, %true : index, i1
      } : vector<2x2xi32> into memref<6xi32>
      return
    }""")
    function(buffer := np.zeros(6, np.int32))
    assert buffer.tolist() == [1, 3, 0, 2, 4, 0]


def test_a_contraction_is_broadcast_along_a_loop_that_no_input_has():
    (a, b, c), results = inputs_and_results("contract")
    assert_close(results, [a @ b + c, a @ b + 2 * c])
