"""What a call that fails says, and that it leaves nothing allocated."""

import numpy as np
import pytest
from test_backend import run_c

import iree_lite
from iree_lite.support.diagnostics import CompileError

ASSERTS = r"""
func.func private @positive(%n: i32) attributes {no_inline} {
  %zero = arith.constant 0 : i32
  %ok = arith.cmpi sgt, %n, %zero : i32
  cf.assert %ok, "not \"positive\" */ ??/\n%s \\ \C3\A9\1B"
  return
}
func.func @f(%m: memref<i32>, %n: i32) -> i32 {
  func.call @positive(%n) : (i32) -> ()
  %limit = memref.load %m[] : memref<i32>
  %ok = arith.cmpi slt, %n, %limit : i32
  cf.assert %ok, "too large"
  return %n : i32
}
func.func @g(%n: i32) {
  func.call @positive(%n) : (i32) -> ()
  return
}
func.func @g_detailed() { return }
"""


def test_python_shows_the_message():
    program, limit = iree_lite.compile(ASSERTS), np.array(9, np.int32)
    assert program["f"](limit, 4) == 4
    with pytest.raises(CompileError, match=r"@f failed with status 1: too large$"):
        program["f"](limit, 9)
    with pytest.raises(CompileError) as error:
        program["g"](0)
    assert str(error.value).endswith(r'status 1: not "positive" */ ??/\n%s \ é\x1b')


def test_c_looks_up_the_message(tmp_path):
    program = r"""#include <string.h>
    int main(void) {
      int32_t limit = 9, n = 0;
      iree_lite_memref_0d_i32 m = {&limit, &limit, 0};
      assert(_mlir_ciface_f(&m, 4) == 4 && g(1) == 0 && g(0) == 1 && g_detailed() == 0);
      assert(_mlir_ciface_f_detailed(&n, &m, 5) == 0 && n == 5 && !_mlir_ciface_f_detailed_reason(0));
      int status = _mlir_ciface_f_detailed(&n, &m, 9);
      assert((status & 0xFF) == 1 && !strcmp(_mlir_ciface_f_detailed_reason(status), "too large"));
      return strcmp(g_detailed_1_reason(g_detailed_1(0)), "not \"positive\" */ ?" "?/\n%s \\ \303\251\033");
    }"""
    run_c(tmp_path, ASSERTS, program)


@pytest.mark.parametrize("threads", [None, "openmp"])
def test_the_message_comes_out_of_a_dispatch_of_a_network(threads):
    layer = """
      %{1} = linalg.matmul ins(%{0}, %w : !t, !t) outs(%{0} : !t) -> !t
      %{1}c = linalg.map ins(%{1} : !t) outs(%w : !t) (%a: f32, %o: f32) {{
        %ok = arith.cmpf olt, %a, %limit : f32
        cf.assert %ok, "layer {1} overflows"
        linalg.yield %a : f32
      }}"""
    text = f"""!t = tensor<160x160xf32>
    func.func @f(%x: !t, %w: !t) -> !t {{
      %limit = arith.constant 1.0e4 : f32 {layer.format("x", "one")} {layer.format("onec", "two")}
      return %twoc : !t
    }}"""
    function, ones = iree_lite.compile(text, threads=threads), np.ones((160, 160), np.float32)
    assert (function(ones, 0 * ones) == 1).all()
    for scale, name in ((1, "two"), (100, "one")):
        with pytest.raises(CompileError, match=f"status 1: layer {name} overflows"):
            function(scale * ones, ones)


CARRIED = """
!m = memref<4xf32>
memref.global "private" @table : !m = dense<1.0>
func.func private @make(%lent: !m) -> (!m, !m, !m, !m) {
  %new = memref.alloc() : !m
  %global = memref.get_global @table : !m
  return %new, %new, %lent, %global : !m, !m, !m, !m
}
func.func @f(%given: !m, %bad: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %made:4 = func.call @make(%given) : (!m) -> (!m, !m, !m, !m)
  %first = memref.alloc() : !m
  %last:3 = scf.for %i = %c0 to %c5 step %c1 iter_args(%old = %made#0, %young = %first, %foreign = %made#2)
      -> (!m, !m, !m) {
    %new = memref.alloc() : !m
    %returned:4 = func.call @make(%new) : (!m) -> (!m, !m, !m, !m)
    %ok = arith.cmpi ne, %i, %bad : index
    cf.assert %ok, "in the loop"
    memref.dealloc %old : !m
    memref.dealloc %returned#1 : !m
    scf.yield %young, %new, %foreign : !m, !m, !m
  }
  memref.dealloc %last#1 : !m
  %ok = arith.cmpi ne, %c5, %bad : index
  cf.assert %ok, "after the loop"
  memref.dealloc %last#0 : !m
  return
}"""


def test_each_buffer_is_freed_once_wherever_the_call_fails(tmp_path):
    program = """#include <stddef.h>
    #ifdef __cplusplus
    extern "C" {
    #endif
    static char heap[16][256], is_live[16];
    static int made, budget, live;
    void *__wrap_malloc(size_t n) {
      return made == budget || n > 256 ? NULL : (live++, is_live[made] = 1, heap[made++]);
    }
    void __wrap_free(void *p) {
      size_t n = (size_t)((char *)p - heap[0]) / 256;
      if (p) { assert(n < 16 && is_live[n]); is_live[n] = 0, live--; }
    }
    #ifdef __cplusplus
    }
    #endif
    int main(void) {
      float data[4];
      iree_lite_memref_1d_f32 m = {data, data, 0, {4}, {1}};
      for (int bad = 0; bad <= 6; bad++) {
        made = 0, budget = 16;
        assert(_mlir_ciface_f(&m, bad) == (bad < 6) && live == 0);
      }
      for (budget = 0; budget < 12; budget++) {
        made = 0;
        assert(_mlir_ciface_f(&m, 6) == 2 && live == 0);
      }
      return 0;
    }"""
    run_c(tmp_path, CARRIED, program, "-Wl,--wrap=malloc,--wrap=free")
