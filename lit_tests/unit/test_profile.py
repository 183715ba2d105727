"""iree-lite-run --profile: its rows, and the operations and bytes behind its rates. No time is asserted."""

import json
import re
import signal

import numpy as np
import pytest
from click.testing import CliRunner

import iree_lite
from iree_lite.backend import elf
from iree_lite.backend.dwarf import discriminators
from iree_lite.cli.run import main
from iree_lite.runtime.profile import Recorder
from iree_lite.runtime.profile.work import total


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr("iree_lite.runtime.profile.recorder._SECONDS", 0)
    monkeypatch.setattr("iree_lite.runtime.limits._SHORT_BATCHES", (1, 0))


def matmul(m, n, k):
    a, b, c = (f"tensor<{rows}x{columns}xf32>" for rows, columns in ((m, k), (k, n), (m, n)))
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %r : {c}
    }}"""


TWO_NESTS = """func.func @f(%x: tensor<64x256xf32>, %y: tensor<999xf64>) -> (tensor<64x256xf32>, tensor<999xf64>) {
  %s = linalg.softmax dimension(1) ins(%x : tensor<64x256xf32>) outs(%x : tensor<64x256xf32>) -> tensor<64x256xf32>
  %t = arith.mulf %y, %y : tensor<999xf64>
  return %s, %t : tensor<64x256xf32>, tensor<999xf64>
}"""  # noqa: E501
GATHER = """func.func @f(%table: tensor<5000xf32>, %at: tensor<40xi32>) -> tensor<40xf32> {
  %r = tensor.generate {
  ^bb0(%i: index):
    %narrow = tensor.extract %at[%i] : tensor<40xi32>
    %place = arith.index_cast %narrow : i32 to index
    %x = tensor.extract %table[%place] : tensor<5000xf32>
    tensor.yield %x : f32
  } : tensor<40xf32>
  return %r : tensor<40xf32>
}"""
TRIANGLE = """func.func @f(%m: memref<?xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    scf.for %j = %c0 to %i step %c1 {
      %is_first = arith.cmpi eq, %j, %c0 : index
      %x = memref.load %m[%j] : memref<?xf32>
      %y = arith.addf %x, %x : f32
      memref.store %y, %m[%j] : memref<?xf32>
      scf.if %is_first {
        %z = arith.mulf %y, %x : f32
        memref.store %z, %m[%i] : memref<?xf32>
      }
    }
  }
  return
}"""


def recorded(text, inputs, **options):
    """The results, the recorder, and the spans of one run."""
    function = iree_lite.compile(text, recorder=(recorder := Recorder()), **options).only
    bound = function.runner.bind(function.interface.prepare(function.interface.accept(inputs, ()), ()))
    spans = recorder.record("f", function.runner, bound.repeatable()).runs[-1].spans
    return function(*inputs), recorder, spans


def operations(span):
    return total(span.nest.operations, dict(zip(span.nest.sizes, span.sizes)))


def traffic(span):
    return sum(each.total(dict(zip(span.nest.sizes, span.sizes))) for each in span.nest.traffic)


@pytest.mark.parametrize("sizes, threads", [((67, 83, 45), None), ("???", None), ((128, 192, 160), "openmp")])
def test_a_matmul_counts_each_product_once(sizes, threads):
    m, n, k = (67, 83, 45) if sizes == "???" else sizes
    random = np.random.default_rng(0)
    a, b, c = (random.standard_normal(shape, np.float32) for shape in ((m, k), (k, n), (m, n)))
    result, _, spans = recorded(matmul(*sizes), [a, b, c], threads=threads)
    np.testing.assert_allclose(result, a @ b + c, atol=1e-4)
    assert sum(map(operations, spans)) == pytest.approx(2 * m * n * k)
    assert {span.nest.position.line for span in spans} == {2}
    assert any(span.nest.has_forall for span in spans) == bool(threads)


def test_a_gather_moves_only_what_it_reads():
    _, _, [span] = recorded(GATHER, [np.ones(5000, np.float32), np.arange(40, dtype=np.int32)])
    assert (operations(span), traffic(span)) == (0, 3 * 40 * 4)


def test_loops_and_conditions_of_the_user_are_counted():
    _, _, [span] = recorded(TRIANGLE, [np.zeros(10, np.float32), np.int64(10)])
    assert (operations(span), traffic(span)) == (45 + 9, 10 * 4)


def test_the_line_tables_tell_the_parts_of_a_nest_apart():
    earlier = signal.getsignal(signal.SIGPROF)
    _, recorder, spans = recorded(TWO_NESTS, [np.ones((64, 256), np.float32), np.ones(999)])
    softmax, square = sorted(spans, key=lambda span: span.nest.position.line)
    assert (operations(square), traffic(square), square.nest.is_double) == (999, 2 * 999 * 8, True)
    assert traffic(softmax) == 2 * 64 * 256 * 4
    _, numbers = discriminators(elf.read(recorder.object_code), "iree_lite_f")
    names = {part.name for part in softmax.nest.parts if part.number in numbers}
    assert {"linalg.softmax (subf, exp)", "linalg.softmax (addf)"} <= names
    assert signal.getsignal(signal.SIGPROF) == earlier


def test_a_lone_kernel_has_a_row_for_each_nest(tmp_path):
    (source := tmp_path / "two.mlir").write_text(TWO_NESTS)
    result = CliRunner().invoke(main, [str(source), "--profile", f"--trace={tmp_path / 'trace.json'}"])
    row = r"^ *[\d.]+ +[\d.]+% +[\d.]+ +[\d.]+ +\d+% (?:FMA|memcpy) +1  two\.mlir:(\d+):8 (\S+)"
    rows = sorted(re.findall(row, result.output, re.MULTILINE))
    assert rows == [("2", "linalg.softmax"), ("3", "arith.mulf")] and "made-up" not in result.output
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event["name"].split()[0] for event in events} == {"f", "two.mlir:2:8", "two.mlir:3:8"}


def test_the_made_up_sizes_are_flags_that_work(monkeypatch):
    monkeypatch.setattr("iree_lite.cli.benchmark._SECONDS", 0.001)
    first = CliRunner().invoke(main, ["--benchmark"], TRIANGLE)
    [flags] = re.findall(r"made-up sizes: (--input=\d+xf32=1 --input=\S+=\d+)\n", first.output)
    second = CliRunner().invoke(main, ["--benchmark", *flags.split()], TRIANGLE)
    assert second.exit_code == 0 and "made-up" not in second.output
