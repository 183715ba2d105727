"""Small programs that optimizers tend to get wrong, compiled whole and compared with NumPy, bit for bit."""

import ml_dtypes
import numpy as np
import pytest

import iree_lite


@pytest.fixture(params=[("x86-64-v3", ()), ("znver4", (3, 5))], ids=["avx2", "avx512-ragged"])
def run(request):
    cpu, sizes = request.param

    def call(text, *inputs):
        return iree_lite.compile(text, cpu=cpu, codegen_cpu="host", tile_sizes=sizes, guard_pages=True)(
            *inputs
        )

    return call


def generic(maps, iterators, ins, outs, body):
    """`maps` are over i and j. `ins` and `outs` are as they stand between the parentheses."""
    loops = ", ".join("ij"[: len(iterators)])
    maps = ", ".join(f"affine_map<({loops}) -> ({results})>" for results in maps)
    kinds = ", ".join({"p": '"parallel"', "r": '"reduction"'}[kind] for kind in iterators)
    head = f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
    return f"{head} {f'ins({ins})' * bool(ins)} outs({outs}) {{ {body} }} -> ({outs.partition(':')[2]})"


def row_fold(source, init, element, *lines):
    body = f"^bb0(%a: {element}, %o: {element}): {' '.join(lines)} linalg.yield %v : {element}"
    return generic(["i, j", "i"], "pr", source, init, body)


def integers(*shape):
    return np.random.default_rng(0).integers(-99, 100, shape).astype(np.int32)


def same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


def test_affine_division_rounds_down_and_a_rotation_wraps(run):
    body = """^bb0(%a: i32, %o: i32):
      %i = linalg.index 0 : index
      %j = affine.apply affine_map<(i) -> ((i - 3) mod 37)>(%i)
      %b = tensor.extract %x[%j] : !t
      %n = arith.index_cast %b : i32 to index
      %m = affine.apply affine_map<(n) -> (n floordiv 8 + n ceildiv 5 * 100 + (n mod 5) * 10000)>(%n)
      %v = arith.index_cast %m : index to i32
      linalg.yield %v : i32"""
    text = f"""!t = tensor<37xi32>
    func.func @f(%x: !t) -> !t {{
      %r = {generic(["i", "i"], "p", "%x : !t", "%x : !t", body)}
      return %r : !t
    }}"""
    n = np.roll(x := integers(37), 3)
    same(run(text, x), n // 8 - (-n // 5) * 100 + n % 5 * 10000)


def test_reversed_and_divided_maps(run):
    body = "^bb0(%a: i32, %b: i32, %o: i32): %v = arith.subi %a, %b : i32 linalg.yield %v : i32"
    maps = ["6 - i, 22 - j", "(i + j) floordiv 3", "i, j"]
    text = f"""!t = tensor<7x23xi32>
    func.func @f(%x: !t, %y: tensor<10xi32>) -> !t {{
      %r = {generic(maps, "pp", "%x, %y : !t, tensor<10xi32>", "%x : !t", body)}
      return %r : !t
    }}"""
    x, y = integers(7, 23), integers(10)
    same(run(text, x, y), x[::-1, ::-1] - y[np.indices(x.shape).sum(0) // 3])


def test_a_consumer_reads_a_transposed_second_result(run):
    first = """^bb0(%a: i32, %o: i32, %p: i32):
      %s = arith.addi %a, %a : i32
      %q = arith.muli %a, %a : i32
      linalg.yield %s, %q : i32, i32"""
    second = "^bb0(%a: i32, %b: i32, %o: i32): %v = arith.subi %a, %b : i32 linalg.yield %v : i32"
    text = f"""!t = tensor<7x7xi32>
    func.func @f(%x: !t) -> (!t, !t) {{
      %e = tensor.empty() : !t
      %p:2 = {generic(["i, j", "i, j", "j, i"], "pp", "%x : !t", "%e, %e : !t, !t", first)}
      %r = {generic(["i, j"] * 3, "pp", "%p#1, %p#0 : !t, !t", "%e : !t", second)}
      return %p#0, %r : !t, !t
    }}"""
    doubled, result = run(text, x := integers(7, 7))
    same(doubled, x + x)
    same(result, (x * x).T - 2 * x)


def test_an_overlapping_shift_of_a_temporary(run):
    text = """!t = tensor<5x21xi32>
    func.func @f(%x: !t) -> !t {
      %t = arith.addi %x, %x : !t
      %w = tensor.extract_slice %t[0, 0] [4, 18] [1, 1] : !t to tensor<4x18xi32>
      %r = tensor.insert_slice %w into %t[1, 3] [4, 18] [1, 1] : tensor<4x18xi32> into !t
      return %r : !t
    }"""
    want = 2 * (x := integers(5, 21))
    want[1:, 3:] = 2 * x[:4, :18]
    same(run(text, x), want)


@pytest.mark.parametrize(("op", "fold"), [("maximumf", np.maximum), ("minnumf", np.fmin)])
def test_nan_in_a_reduction(run, op, fold):
    step = f"%v = arith.{op} %o, %a : f32"
    text = f"""func.func @f(%x: tensor<5x43xf32>, %init: tensor<5xf32>) -> tensor<5xf32> {{
      %r = {row_fold("%x : tensor<5x43xf32>", "%init : tensor<5xf32>", "f32", step)}
      return %r : tensor<5xf32>
    }}"""
    x, init = integers(5, 43).astype(np.float32), np.float32([1, 2, 3, np.nan, 5])
    x[0, 0] = x[1, 42] = x[2, 17] = x[3] = np.nan
    same(run(text, x, init), fold(init, fold.reduce(x, 1)))


def test_subtracting_and_empty_reductions_use_the_init_once(run):
    source, init = "%x : tensor<3x67xi32>", "%init : !t"
    text = f"""!t = tensor<3xi32>
    func.func @f(%x: tensor<3x67xi32>, %init: !t, %none: tensor<3x0xi32>) -> (!t, !t, !t) {{
      %r = {row_fold(source, init, "i32", "%v = arith.subi %o, %a : i32")}
      %s = {row_fold(source, init, "i32", "%v = arith.subi %a, %o : i32")}
      %t = {row_fold("%none : tensor<3x0xi32>", init, "i32", "%v = arith.addi %a, %o : i32")}
      return %r, %s, %t : !t, !t, !t
    }}"""
    x, start = integers(3, 67), integers(3)
    down, alternating, empty = run(text, x, start, integers(3, 0))
    same(down, start - x.sum(1, np.int32))
    same(alternating, x[:, ::2].sum(1, np.int32) - x[:, 1::2].sum(1, np.int32) - start)
    same(empty, start)


def test_an_argmax_keeps_the_first_of_equals(run):
    body = """^bb0(%a: i32, %best: i32, %at: index):
      %j = linalg.index 1 : index
      %wins = arith.cmpi sgt, %a, %best : i32
      %m = arith.maxsi %a, %best : i32
      %w = arith.select %wins, %j, %at : index
      linalg.yield %m, %w : i32, index"""
    outs = "%low, %zero : tensor<4xi32>, tensor<4xindex>"
    text = f"""func.func @f(%x: tensor<4x71xi32>) -> tensor<4xindex> {{
      %low = arith.constant dense<-1> : tensor<4xi32>
      %zero = arith.constant dense<0> : tensor<4xindex>
      %r:2 = {generic(["i, j", "i", "i"], "pr", "%x : tensor<4x71xi32>", outs, body)}
      return %r#1 : tensor<4xindex>
    }}"""
    x = integers(4, 71) % 9
    same(run(text, x), x.argmax(1))


def test_a_round_trip_through_bf16_rounds(run):
    text = """func.func @f(%x: tensor<11xf32>) -> tensor<11xf32> {
      %h = arith.truncf %x : tensor<11xf32> to tensor<11xbf16>
      %r = arith.extf %h : tensor<11xbf16> to tensor<11xf32>
      return %r : tensor<11xf32>
    }"""
    ties, large = [0x40408000, 0x40418000, 0x40408001], [0x7F7FFFFF, 0x7F7F7FFF, 0xFF800000]
    small, nans = [0x00410000, 0x007FFFFF, 0x80000000], [0x7F800001, 0xFFFFFFFF]
    x = np.uint32([*ties, *large, *small, *nans]).view(np.float32)
    got = run(text, x)
    same(got[:9].view(np.uint32), x[:9].astype(ml_dtypes.bfloat16).astype(np.float32).view(np.uint32))
    assert np.isnan(got[9:]).all()


@pytest.mark.parametrize("rows", [0, 4])
def test_a_pad_of_a_slice_whose_size_is_loaded(run, rows):
    text = """func.func @f(%keep: tensor<index>, %x: tensor<6x21xi32>, %c: i32) -> tensor<6x23xi32> {
      %n = tensor.extract %keep[] : tensor<index>
      %rest = affine.apply affine_map<(n) -> (6 - n)>(%n)
      %some = tensor.extract_slice %x[0, 0] [%n, 21] [1, 1] : tensor<6x21xi32> to tensor<?x21xi32>
      %p = tensor.pad %some low[%rest, 2] high[0, 0] {
      ^bb0(%i: index, %j: index):
        tensor.yield %c : i32
      } : tensor<?x21xi32> to tensor<?x23xi32>
      %r = tensor.cast %p : tensor<?x23xi32> to tensor<6x23xi32>
      return %r : tensor<6x23xi32>
    }"""
    x = integers(6, 21)
    same(run(text, np.array(rows), x, -77), np.pad(x[:rows], ((6 - rows, 0), (2, 0)), constant_values=-77))


def test_booleans_are_bytes_and_their_sum_wraps(run):
    body = "^bb0(%a: i1, %b: i1, %o: i1): %v = arith.addi %a, %b : i1 linalg.yield %v : i1"
    ins = "%w, %odd : tensor<9x3xi1>, tensor<3xi1>"
    text = f"""func.func @f(%x: tensor<11x7xi1>) -> tensor<3x9xi1> {{
      %odd = arith.constant dense<[true, false, true]> : tensor<3xi1>
      %w = tensor.extract_slice %x[1, 3] [9, 3] [1, 1] : tensor<11x7xi1> to tensor<9x3xi1>
      %e = tensor.empty() : tensor<3x9xi1>
      %r = {generic(["j, i", "i", "i, j"], "pp", ins, "%e : tensor<3x9xi1>", body)}
      return %r : tensor<3x9xi1>
    }}"""
    x = integers(11, 7) > 0
    same(run(text, x), x[1:10, 3:6].T ^ np.array([[True], [False], [True]]))


@pytest.mark.parametrize(("wide", "narrow", "size"), [(32, 16, 17), (32, 8, 33), (64, 32, 9)])
def test_a_tail_of_one_truncated_element_writes_no_further(wide, narrow, size):
    config = f"{{lowering_config = {{vector = [{512 // wide}], lane = 0, lanes = {512 // wide}}}}}"
    text = f"""!in = tensor<{size}xi{wide}>
    !out = tensor<{size}xi{narrow}>
    func.func @f(%x: !in) -> !out {{
      %e = tensor.empty() : !out
      %r = linalg.copy {config} ins(%x : !in) outs(%e : !out) -> !out
      return %r : !out
    }}"""
    x = (integers(size) * 100_003).astype(f"i{wide // 8}")
    same(iree_lite.compile(text, guard_pages=True)(x), x.astype(f"i{narrow // 8}"))


@pytest.mark.parametrize("element", ["f64", "bf16"])
def test_a_transposed_tail_of_one_lane(element):
    """Its columns are splats, on which LLVM's scalarizing of a lone lane has picked the wrong element."""
    text = f"""!in = tensor<33x2x3x3x{element}>
    !out = tensor<8x8x2x33x{element}>
    func.func @f(%x: !in) -> !out {{
      %e = tensor.empty() : !out
      %r = iree_linalg_ext.winograd.filter_transform output_tile_size(6) kernel_size(3)
          kernel_dimensions([2, 3]) ins(%x : !in) outs(%e : !out) -> !out
      return %r : !out
    }}"""
    iree_lite.compile(text, guard_pages=True).only.check()
    iree_lite.compile(text, cpu="x86-64-v3", codegen_cpu="host", tile_sizes=[1, 33]).only.check()


def test_a_tail_of_one_that_only_llvm_can_see_writes_no_further():
    text = """!from = memref<?xi32, strided<[1]>>
    !to = memref<?xi16, strided<[1]>>
    func.func @f(%x: memref<40xi32>, %y: memref<40xi16>, %any: index) {
      %c17 = arith.constant 17 : index
      %zero = arith.xori %any, %any : index
      %n = arith.ori %zero, %c17 : index
      %a = memref.subview %x[0] [%n] [1] : memref<40xi32> to !from
      %b = memref.subview %y[0] [%n] [1] : memref<40xi16> to !to
      linalg.copy ins(%a : !from) outs(%b : !to)
      return
    }"""
    x, y = np.arange(40, dtype=np.int32), np.full(40, -1, np.int16)
    iree_lite.compile(text)(x, y, np.int64(5))
    assert y.tolist() == [*range(17), *[-1] * 23]
