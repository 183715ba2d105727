"""--threads=openmp: the same results as one thread, from an object that imports OpenMP only on request."""

import ctypes
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner

import iree_lite
from iree_lite.cli.compile import main as compile_command
from iree_lite.support.diagnostics import CompileError, listening


def matmul(m, k, n):
    a, b, c = (f"tensor<{rows}x{columns}xf32>" for rows, columns in ((m, k), (k, n), (m, n)))
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %r : {c}
    }}"""


CONVOLUTION = """
func.func @f(%x: tensor<1x32x40x22xf32>, %w: tensor<32x32x3x3xf32>, %c: tensor<1x32x40x22xf32>)
    -> tensor<1x32x40x22xf32> {
  %zero = arith.constant 0.0 : f32
  %p = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i: index, %j: index, %k: index, %l: index):
    tensor.yield %zero : f32
  } : tensor<1x32x40x22xf32> to tensor<1x32x42x24xf32>
  %r = linalg.conv_2d_nchw_fchw ins(%p, %w : tensor<1x32x42x24xf32>, tensor<32x32x3x3xf32>)
      outs(%c : tensor<1x32x40x22xf32>) -> tensor<1x32x40x22xf32>
  return %r : tensor<1x32x40x22xf32>
}"""

BY_HAND = """
func.func @f(%m: memref<?x5xi64>, %bad: index) {
  %c0 = arith.constant 0 : index
  %rows = memref.dim %m, %c0 : memref<?x5xi64>
  scf.forall (%i, %j) = (1, 0) to (%rows, 5) step (2, 2) {
    %is_fine = arith.cmpi ne, %i, %bad : index
    cf.assert %is_fine, "bad row"
    %old = memref.load %m[%i, %j] : memref<?x5xi64>
    %row = arith.index_cast %i : index to i64
    %new = arith.addi %old, %row : i64
    memref.store %new, %m[%i, %j] : memref<?x5xi64>
  }
  return
}"""


@pytest.fixture(autouse=True)
def three_threads():
    """Three divides few counts of chunks, and is the same on every machine."""
    ctypes.CDLL("libgomp.so.1").omp_set_num_threads(3)


def threaded(text, **settings):
    remarks = []
    with listening(remarks.append):
        function = iree_lite.compile(text, threads="openmp", **settings).only
    return function, " ".join(remark.message for remark in remarks)


def operands(m, k, n):
    random = np.random.default_rng(0)
    return [random.integers(-4, 5, shape).astype(np.float32) for shape in ((m, k), (k, n), (m, n))]


@pytest.mark.parametrize("sizes", [(61, 170, 263), ("?", "?", "?")])
def test_matmul(sizes):
    function, remarks = threaded(matmul(*sizes))
    assert "split into chunks" in remarks
    for shape in [(61, 170, 263), *[(0, 3, 5), (1, 1, 1), (300, 5, 70)] * ("?" in sizes)]:
        a, b, c = operands(*shape)
        np.testing.assert_array_equal(function(a, b, c), a @ b + c)


@pytest.mark.parametrize("winograd", [False, True])
def test_convolution(winograd):
    function, remarks = threaded(CONVOLUTION, winograd=winograd, guard_pages=True)
    assert "split into chunks" in remarks
    assert ("rewritten as a Winograd" in remarks.replace("not rewritten", "")) == winograd
    random = np.random.default_rng(0)
    x, w, c = (random.standard_normal(p.shape, np.float32) for p in function.interface.parameters())
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x[0], [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
    np.testing.assert_allclose(function(x, w, c), c + np.einsum("chwyx,fcyx->fhw", windows, w), atol=5e-3)


def on_threads(count, function, *arguments):
    ctypes.CDLL("libgomp.so.1").omp_set_num_threads(count)
    return function(*arguments)


@pytest.mark.parametrize("length", [300_007, "?"])
def test_a_sum_does_not_depend_on_the_number_of_threads(length):
    row = f"tensor<{length}xf32>"
    function, remarks = threaded(f"""func.func @f(%x: {row}, %start: tensor<f32>) -> tensor<f32> {{
      %r = linalg.dot ins(%x, %x : {row}, {row}) outs(%start : tensor<f32>) -> tensor<f32>
      return %r : tensor<f32>
    }}""")
    assert "split into chunks" in remarks
    for size in [300_007, *[0, 1, 4097] * (length == "?")]:
        x, start = np.random.default_rng(0).standard_normal(size, np.float32), np.array(1000, np.float32)
        [total] = {float(on_threads(count, function, x, start)) for count in (1, 2, 7)}
        assert total == pytest.approx(1000 + np.square(x, dtype=float).sum(), rel=1e-5)


@pytest.mark.parametrize(("is_unique", "width"), [(True, 3), (True, 256), (False, 256)])
def test_scatter(is_unique, width):
    updates, indices, table = f"tensor<3000x{width}xi32>", "tensor<3000xi32>", f"tensor<4000x{width}xi32>"
    text = f"""func.func @f(%u: {updates}, %i: {indices}, %t: {table}) -> {table} {{
      %r = iree_linalg_ext.scatter dimension_map = [0] unique_indices({str(is_unique).lower()})
          ins(%u, %i : {updates}, {indices}) outs(%t : {table}) {{
      ^bb0(%new: i32, %old: i32):
        %next = arith.subi %new, %old : i32
        iree_linalg_ext.yield %next : i32
      }} -> {table}
      return %r : {table}
    }}"""
    function, remarks = threaded(text)
    assert ("between threads, one by one" if is_unique else "along loop 1") in remarks
    random = np.random.default_rng(0)
    u, t = (random.integers(-99, 99, (rows, width), np.int32) for rows in (3000, 4000))
    i, want = random.choice(4000, 3000, replace=not is_unique).astype(np.int32), t.copy()
    for row, update in zip(i, u):
        want[row] = update - want[row]
    np.testing.assert_array_equal(function(u, i, t), want)


def test_a_dynamic_elementwise_op_is_split_whichever_size_is_long():
    any_matrix = "tensor<?x?xf32>"
    function, remarks = threaded(f"""func.func @f(%x: {any_matrix}) -> {any_matrix} {{
      %r = arith.negf %x : {any_matrix}
      return %r : {any_matrix}
    }}""")
    assert "loops are merged split into chunks" in remarks
    for shape in [(50_001, 1), (1, 50_001), (223, 227), (0, 5)]:
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        np.testing.assert_array_equal(function(x), -x)


def test_each_trip_runs_once_and_failures_come_back():
    function, _ = threaded(BY_HAND)
    for rows in (0, 1, 2, 8):
        got, want = np.zeros((2, rows, 5), np.int64)
        want[1::2, ::2] = np.arange(rows)[1::2, None]
        function(got, -1)
        np.testing.assert_array_equal(got, want)
    with pytest.raises(CompileError, match="failed with status 1"):
        function(np.zeros((8, 5), np.int64), 7)


def test_a_forked_child_gets_threads_of_its_own():
    threaded(BY_HAND)[0](np.zeros((8, 5), np.int64), -1)
    threaded(BY_HAND, guard_pages=True)[0](got := np.zeros((8, 5), np.int64), -1)
    assert got.sum() == 3 * (1 + 3 + 5 + 7)


def test_openmp_is_imported_only_on_request(tmp_path):
    (source := tmp_path / "f.mlir").write_text(BY_HAND)

    def imports(*flags):
        output = tmp_path / "f.so"
        assert CliRunner().invoke(compile_command, [str(source), "-o", str(output), *flags]).exit_code == 0
        return subprocess.check_output(["readelf", "-dsW", output], text=True)

    assert "GOMP" not in imports()
    assert all(name in imports("--threads=openmp") for name in ("GOMP_parallel", "[libgomp.so.1]"))


def test_unknown_runtime():
    with pytest.raises(CompileError, match="threads must be 'openmp' or None"):
        iree_lite.compile(BY_HAND, threads=2)
