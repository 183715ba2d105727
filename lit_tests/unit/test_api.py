"""The Python API under the three ABIs, and what its check against the interpreter accepts."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import iree_lite
from iree_lite.runtime.generation import generated
from iree_lite.target.machines import target_for

WAYS = {
    "interpreted": iree_lite.interpret,
    "compiled": iree_lite.compile,
    "guarded": lambda text: iree_lite.compile(text, guard_pages=True),
}
every_way = pytest.mark.parametrize("load", WAYS.values(), ids=WAYS)

DISPATCH = """
!in = !flow.dispatch.tensor<readonly:tensor<?xi32>>
!out = !flow.dispatch.tensor<writeonly:tensor<?xi32>>
func.func @square() {
  %word0 = hal.interface.constant.load[0] : i32
  %word1 = hal.interface.constant.load[1] : i32
  %offset = arith.index_castui %word0 : i32 to index
  %size = arith.index_castui %word1 : i32 to index
  %n = util.assume.int %size<umin = 5, umax = 50, udiv = 5> : index
  %c0 = arith.constant 0 : index
  %in = hal.interface.binding.subspan set(0) binding(0) type(storage_buffer) offset(%c0) flags(ReadOnly)
      : !in{%n}
  %out = hal.interface.binding.subspan set(0) binding(1) type(storage_buffer) offset(%offset) : !out{%n}
  %x = flow.dispatch.tensor.load %in, offsets = [0], sizes = [%n], strides = [1] : !in{%n} -> tensor<?xi32>
  %y = arith.muli %x, %x : tensor<?xi32>
  flow.dispatch.tensor.store %y, %out, offsets = [0], sizes = [%n], strides = [1] : tensor<?xi32> -> !out{%n}
  return
}"""

MATMUL = """
func.func @f(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>)
      outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}"""


@every_way
def test_plain_abi(load):
    function = load("""
        func.func @f(%x: tensor<3xbf16>, %h: bf16, %d: f64, %k: i8, %b: i1) -> (tensor<3xbf16>, f64, i8) {
          %c1 = arith.constant 1 : index
          %y = tensor.insert %h into %x[%c1] : tensor<3xbf16>
          %negated = arith.negf %d : f64
          %e = arith.select %b, %negated, %d : f64
          return %y, %e, %k : tensor<3xbf16>, f64, i8
        }""")
    x = np.arange(6).astype(ml_dtypes.bfloat16)[::2]
    y, e, k = function(x, 0.5, 0.1, -3, True)
    assert (y.tolist(), e, k, x.tolist()) == ([0, 0.5, 4], -0.1, -3, [0, 2, 4])


@every_way
def test_dispatch_abi(load):
    assert load(DISPATCH)(np.arange(5, dtype=np.int32), constants=[4096, 5]).tolist() == [0, 1, 4, 9, 16]


@every_way
@pytest.mark.parametrize("layout", ["", ", strided<[?, ?], offset: ?>"])
def test_a_memref_argument_is_written_in_place(load, layout):
    function = load(f"""
        !m = memref<?x?xf32{layout}>
        func.func @f(%m: !m, %new: f32) -> f32 {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %old = memref.load %m[%c1, %c0] : !m
          memref.store %new, %m[%c1, %c0] : !m
          return %old : f32
        }}""")
    whole = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert function(whole[::-1, 1::2], -1.0) == 5
    assert whole[1].tolist() == [4, -1, 6, 7]


@every_way
def test_dynamic_tensors(load):
    a, b, c = (
        np.arange(rows * columns, dtype=np.float32).reshape(rows, -1)
        for rows, columns in [(3, 5), (7, 5), (3, 7)]
    )
    assert np.array_equal(load(MATMUL)(a, b.T, c), a @ b.T + c)


def test_returned_buffers_outlive_the_call_and_share_no_memory():
    m, strided = "memref<?xf32>", "memref<?xf32, strided<[2]>>"
    program = iree_lite.compile(f"""func.func @f(%x: {m}, %half: index) -> ({m}, {strided}, {m}, {m}) {{
      %c0 = arith.constant 0 : index
      %n = memref.dim %x, %c0 : {m}
      %new = memref.alloc(%n) : {m}
      memref.copy %x, %new : {m} to {m}
      %even = memref.subview %new[0] [%half] [2] : {m} to {strided}
      return %new, %even, %new, %x : {m}, {strided}, {m}, {m}
    }}""")
    x = np.arange(6, dtype=np.float32)
    results = program(x, 3)
    program(-x, 3)  # It would get the first call's memory, had that been freed.
    assert [each.tolist() for each in results] == [x.tolist(), [0, 2, 4], x.tolist(), x.tolist()]
    assert not any(np.shares_memory(*pair) for pair in itertools.combinations([x, *results], 2))


def test_shapes_for_one_cpu_run_on_another():
    if target_for("host").is_x86:
        iree_lite.compile(MATMUL, cpu="znver4", codegen_cpu="host", guard_pages=True).only.check()


@pytest.mark.parametrize("index", [-1, 4])
def test_guard_pages_catch_an_access_on_either_side(index):
    function = iree_lite.compile(
        """func.func @f(%m: memref<4xf32>, %i: index) -> f32 {
          %x = memref.load %m[%i] : memref<4xf32>
          return %x : f32
        }""",
        guard_pages=True,
    )
    with pytest.raises(iree_lite.CompileError, match="outside a buffer"):
        function(np.zeros(4, np.float32), index)


def test_made_up_sizes_are_odd_and_fit_together():
    a, b, c = (array.shape for array in generated(iree_lite.interpret(MATMUL).only.interface).inputs)
    assert (a[1], a[0], b[1]) == (b[0], c[0], c[1])
    assert len({*a, *b}) == 3 and all(size % 2 for size in (*a, *b))


def test_made_up_constants_keep_their_assumptions():
    offset, size = generated(iree_lite.interpret(DISPATCH).only.interface).constants
    assert (offset % 64, size) == (0, 5)


def checked(text, change):
    """Check a function against itself, after changing its first result."""
    function = iree_lite.interpret(text).only

    def runner(call):
        outcome = function.runner(call)
        outcome.results[0].data = change(outcome.results[0].data.copy(), *call.arguments)
        return outcome

    iree_lite.Function(function.interface, runner).check()


def test_sums_may_be_reordered_but_no_term_may_be_lost():
    text = MATMUL.replace("?x?", "40x40")
    checked(text, lambda _, a, b, c: a[:, ::-1] @ b[::-1] + c)

    def lose_a_term(result, a, b, c):
        result[7, 9] -= a[7, 39] * b[39, 9]
        return result

    with pytest.raises(iree_lite.CompileError, match=r"result 0 at \[7, 9\] .*\(1 of 1600"):
        checked(text, lose_a_term)


def test_cancellation_leaves_room_for_a_fused_multiply_add():
    text = """func.func @f(%x: tensor<9xf32>) -> tensor<9xf32> {
      %third = arith.constant dense<0.333333343> : tensor<9xf32>
      %three = arith.constant dense<3.0> : tensor<9xf32>
      %part = arith.divf %x, %three : tensor<9xf32>
      %same = arith.mulf %x, %third : tensor<9xf32>
      %r = arith.subf %same, %part : tensor<9xf32>
      return %r : tensor<9xf32>
    }"""
    checked(text, lambda _, x: (x.astype(float) * float(np.float32(1 / 3)) - x / 3).astype(np.float32))


def test_data_movement_is_exact():
    text = "func.func @f(%x: tensor<9xf32>) -> tensor<9xf32> { return %x : tensor<9xf32> }"
    with pytest.raises(iree_lite.CompileError, match="9 of 9"):
        checked(text, lambda result, x: np.nextafter(result, np.float32(9)))
