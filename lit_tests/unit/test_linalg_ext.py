"""The LinalgExt ops besides Winograd: the interpreter against IREE, and our code against that."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from linalg_ext_cases import Case

import iree_lite
from iree_lite.dialects import new_context
from iree_lite.passes.codegen.distribute import Distribute
from iree_lite.pipeline import Driver
from iree_lite.support.parsing import parse_module
from iree_lite.support.printing import print_module
from iree_lite.target.machines import Options, target_for

KINDS = ("attention", "gather", "scatter", "scan", "sort", "topk", "arg_compare")
FOR_CPU = ("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu")


def tool(name, *arguments, text=None):
    command = [Path(sys.executable).with_name(name), *map(str, arguments)]
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def printed(text, generic=False):
    return print_module(parse_module(new_context(), text, "test.mlir"), generic)


def test_iree_reads_our_print_and_we_read_its():
    forms = ("static", "dynamic", "memref")
    text = "".join(Case(kind, seed, forms[seed % 3], "f16").text for kind in KINDS for seed in range(3))
    theirs = tool("iree-opt", text=text)
    for ours in (
        printed(theirs),
        printed(tool("iree-opt", "--mlir-print-op-generic", text=text), generic=True),
    ):
        assert tool("iree-opt", text=ours) == theirs


def test_the_interpreter_agrees_with_iree_and_its_dispatches_compile(tmp_path):
    # IREE compiles neither tensors of indices, nor an attention's body as it is written.
    seeds = {"attention": 1}
    cases = [Case(kind, seeds.get(kind, 2), element="f32") for kind in KINDS]
    module, sources = tmp_path / "module.vmfb", tmp_path / "sources"
    flags = "--iree-llvmcpu-target-cpu=generic", f"--iree-hal-dump-executable-sources-to={sources}"
    tool("iree-compile", "-", *FOR_CPU, *flags, "-o", module, text="".join(case.text for case in cases))
    for case in cases:
        expected = iree_lite.interpret(case.text).only.results(*case.inputs)
        inputs, outputs = (
            [tmp_path / f"{name}{n}.npy" for n in range(len(each))]
            for name, each in (("in", case.inputs), ("out", expected))
        )
        for path, array in zip(inputs, case.inputs):
            np.save(path, array)
        arguments = [f"--input=@{path}" for path in inputs] + [f"--output=@{path}" for path in outputs]
        if case.name.startswith("attention"):
            arguments[3] = f"--input={case.inputs[3]}"
        tool(
            "iree-run-module",
            f"--module={module}",
            f"--function={case.name}",
            "--device=local-sync",
            *arguments,
        )
        for path, want in zip(outputs, expected):
            np.testing.assert_allclose(np.load(path), want, atol=1e-5, err_msg=case.text)
    dumps = [path.read_text() for path in sorted(sources.iterdir())]
    for kind in KINDS:
        iree_lite.compile(next(text for text in dumps if f"iree_linalg_ext.{kind} " in text)).only.check()


CASES = [
    *(("attention", 2, "static"), ("attention", 3, "fused"), ("attention", 8, "memref")),
    *(("gather", 2, "dynamic"), ("gather", 1, "fused"), ("scatter", 2, "memref"), ("scatter", 1, "fused")),
    *(("scan", 2, "static"), ("scan", 3, "fused"), ("sort", 3, "fused"), ("topk", 2, "memref")),
    ("arg_compare", 1, "fused"),
]


@pytest.mark.parametrize(("kind", "seed", "form"), CASES)
def test_compiled_code_agrees_with_the_interpreter(kind, seed, form):
    case, sizes = Case(kind, seed, form), (2, 3, 2, 3) if form == "fused" else ()
    iree_lite.compile(case.text, guard_pages=True, tile_sizes=sizes).only.check(*case.inputs)


def attention(keys):
    maps = ", ".join(
        f"affine_map<(m, k, f, n) -> ({axes})>" for axes in ("m, f", "k, f", "k, n", "", "m, k", "m, n")
    )
    types = [
        "tensor<8x1xf32>",
        f"tensor<{keys}x1xf32>",
        f"tensor<{keys}x1xf32>",
        "f32",
        f"tensor<8x{keys}xf32>",
    ]
    arguments = ", ".join(f"%a{n}: {type}" for n, type in enumerate(types))
    return f"""func.func @f({arguments}) -> tensor<8x1xf32> {{
      %r = iree_linalg_ext.attention <indexing_maps = [{maps}]>
          ins(%a0, %a1, %a2, %a3, %a4 : {", ".join(types)})
          outs(%a0 : tensor<8x1xf32>) {{ ^bb0(%s: f32): iree_linalg_ext.yield %s : f32 }} -> tensor<8x1xf32>
      return %r : tensor<8x1xf32>
    }}"""


@pytest.mark.parametrize("build", [iree_lite.interpret, iree_lite.compile])
def test_attention_on_masked_rows_infinities_and_large_scores(build):
    keys, lowest = 600, np.finfo(np.float32).min
    mask, values = np.zeros((8, keys), np.float32), np.arange(keys, dtype=np.float32)[:, None]
    mask[1] = -np.inf
    mask[2, :-2] = -np.inf  # Whole blocks are masked before the first key that counts.
    mask[3, 1:] = -np.inf
    mask[4] = lowest
    mask[5, 300], mask[6, 300], mask[7, 300] = np.inf, np.nan, 3e38
    result = build(attention(keys))(np.ones((8, 1), np.float32), values * 0, values, 1.0, mask)
    np.testing.assert_allclose(result[:, 0], [299.5, np.nan, 598.5, 0, 299.5, np.nan, np.nan, 300], rtol=1e-6)


def test_skipping_masked_blocks_of_attention_changes_no_result():
    text, random = attention(200), np.random.default_rng(0)
    compiled, interpreted = iree_lite.compile(text, cpu="x86-64"), iree_lite.interpret(text)

    def check(hidden, key=0.0, value=0.0, last_row_sees=9):
        """Keys past the first few are masked, and one of those has this key and value."""
        query, keys, values = (random.normal(size=(n, 1)).astype(np.float32) for n in (8, 200, 200))
        mask = np.where(np.arange(200) < 9, 0, hidden).astype(np.float32)[None].repeat(8, axis=0)
        keys[170], values[170], mask[-1, last_row_sees:] = key, value, hidden
        arguments = query, keys, values, 1.0, mask
        np.testing.assert_allclose(compiled(*arguments), interpreted(*arguments), atol=1e-5)

    for hidden in -np.inf, np.finfo(np.float32).min:
        check(hidden)
        check(hidden, last_row_sees=0)
        check(hidden, key=np.nan)
        check(hidden, value=np.inf)
    check(-1e4, key=1e6, value=5)  # Its score overcomes the mask.


def test_attention_on_any_number_of_queries_and_keys():
    text, random = attention("?").replace("<8x", "<?x"), np.random.default_rng(0)
    compiled, interpreted = iree_lite.compile(text, guard_pages=True), iree_lite.interpret(text)
    for queries, keys in (0, 3), (1, 70), (5, 5), (67, 150):
        query, key, value = (random.normal(size=(n, 1)).astype(np.float32) for n in (queries, keys, keys))
        mask = np.where(np.tri(queries, keys, 2), 0, -np.inf).astype(np.float32)
        arguments = query, key, value, 1.0, mask
        np.testing.assert_allclose(compiled(*arguments), interpreted(*arguments), atol=1e-5)


def test_attention_keeps_subnormal_weights():
    keys, values = np.array([[0], [-90]], np.float32), np.array([[0], [1e38]], np.float32)
    result = iree_lite.compile(attention(2))(
        np.ones((8, 1), np.float32), keys, values, 1.0, np.zeros((8, 2), np.float32)
    )
    np.testing.assert_allclose(result, 1e38 * np.exp(-90), rtol=1e-4)


SELECT = """func.func @f(%x: tensor<?xf32>, %v: tensor<?xf32>, %i: tensor<?xi32>)
    -> (tensor<?xf32>, tensor<?xi32>, tensor<?xf32>, tensor<?xf32>) {
  %best:2 = iree_linalg_ext.topk dimension(0) ins(%x : tensor<?xf32>)
      outs(%v, %i : tensor<?xf32>, tensor<?xi32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.cmpf ogt, %a, %b : f32
    iree_linalg_ext.yield %c : i1
  } -> tensor<?xf32>, tensor<?xi32>
  %sorted = iree_linalg_ext.sort dimension(0) outs(%x : tensor<?xf32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.cmpf oge, %a, %b : f32
    iree_linalg_ext.yield %c : i1
  } -> tensor<?xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sums:2 = iree_linalg_ext.scan dimension(0) inclusive(true) ins(%x : tensor<?xf32>)
      outs(%x, %zero : tensor<?xf32>, tensor<f32>) {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    iree_linalg_ext.yield %c : f32
  } -> tensor<?xf32>, tensor<f32>
  return %best#0, %best#1, %sorted, %sums#0 : tensor<?xf32>, tensor<?xi32>, tensor<?xf32>, tensor<?xf32>
}"""


def test_rows_of_every_length_with_ties_and_nans():
    function, random = iree_lite.compile(SELECT).only, np.random.default_rng(0)
    for length in range(20):
        count, row = min(length, 4), random.integers(0, 6, length).astype(np.float32)
        start = np.full(count, -np.inf, np.float32), np.full(count, 2**31 - 1, np.int32)
        order = np.argsort(-row, kind="stable")
        for got, want in zip(
            function(row, *start), (row[order[:count]], order[:count], row[order], row.cumsum())
        ):
            np.testing.assert_array_equal(got, want)
        row[row == 3] = np.nan
        function.check(row, *start)
        function.check(row, row[:count][::-1].copy(), start[1])


@pytest.mark.parametrize("kind", KINDS)
def test_distributed_ops_keep_their_meaning(kind):
    case = Case(kind, {"attention": 0, "sort": 1}.get(kind, 2), "fused", "f32")
    module = Driver().read(case.text, "test.mlir")
    Distribute(min_cycles=0).run(module, Options(target_for("znver4")))
    text = print_module(module)
    is_split = re.search(rf"scf.forall((?!in_parallel).)*iree_linalg_ext.{kind} ", text, re.DOTALL)
    assert bool(is_split) == (kind != "scatter")
    expected, actual = iree_lite.interpret(case.text).only, iree_lite.interpret(text).only
    for want, got in zip(expected.results(*case.inputs), actual.results(*case.inputs)):
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_threads_do_not_compute_the_same_scores():
    module = Driver().read(
        (Path(__file__).parents[2] / "tools/kernels/attention.mlir").read_text(), "test.mlir"
    )
    Distribute().run(module, Options(target_for("znver4")))
    assert re.search(r"scf.forall.*attention .*} -> tensor<\dx\d+x64xf32>", print_module(module), re.DOTALL)
