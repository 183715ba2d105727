"""Targets, objects and headers, as a C program sees them."""

import subprocess

import pytest
from backend_support import lowered

from iree_lite.analysis.signature import signatures
from iree_lite.backend import jit
from iree_lite.backend.emit import emit
from iree_lite.backend.header import c_header
from iree_lite.support.diagnostics import CompileError


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_c(folder, text, program, *flags, prefix=""):
    """Link the program, as C99 and as C++, with the object and header of `text`, and run it."""
    module, options = lowered(text)
    (folder / "k.o").write_bytes(emit(module, options, "obj", prefix))
    (folder / "k.h").write_text(c_header(module, prefix))
    (folder / "main.c").write_text(f'#include "k.h"\n#include "k.h"\n#include <assert.h>\n{program}')
    for compiler in (["cc", "-std=c99"], ["c++", "-x", "c++"]):
        run(
            *compiler,
            "-Wall",
            "-Wextra",
            "-Wpedantic",
            "-Werror",
            "main.c",
            "-x",
            "none",
            "k.o",
            *flags,
            cwd=folder,
        )
        run("./a.out", cwd=folder)


NEEDS_NO_LIBRARY = """
func.func @f(%a: memref<99999xf32>, %b: memref<99999xf32>, %h: vector<8xf16>,
    %d: vector<8xf64>, %i: vector<8xi64>) -> (vector<8xbf16>, vector<8xf16>, vector<8xf16>, vector<8xf16>) {
  %zero = arith.constant 0.0 : f32
  %scratch = memref.alloca() : memref<99999xf32>
  memref.copy %a, %scratch : memref<99999xf32> to memref<99999xf32>
  scf.forall (%n) in (99999) { memref.store %zero, %a[%n] : memref<99999xf32> }
  memref.copy %scratch, %b : memref<99999xf32> to memref<99999xf32>
  %0 = arith.truncf %d : vector<8xf64> to vector<8xbf16>
  %1 = arith.truncf %d : vector<8xf64> to vector<8xf16>
  %2 = arith.uitofp %i : vector<8xi64> to vector<8xf16>
  %3 = math.erf %h : vector<8xf16>
  %4 = arith.maxnumf %3, %h : vector<8xf16>
  %5 = arith.mulf %4, %h : vector<8xf16>
  return %0, %1, %2, %5 : vector<8xbf16>, vector<8xf16>, vector<8xf16>, vector<8xf16>
}"""


@pytest.mark.parametrize(
    "cpu", ["x86-64", "sandybridge", "x86-64-v3", "znver4", "sapphirerapids", "neoverse-n1"]
)
def test_objects_import_nothing_and_are_reproducible(cpu, tmp_path):
    code = emit(*lowered(NEEDS_NO_LIBRARY, cpu), "obj")
    assert code == emit(*lowered(NEEDS_NO_LIBRARY, cpu), "obj")
    (tmp_path / "k.o").write_bytes(code)
    assert run("nm", "--undefined-only", "k.o", cwd=tmp_path) == ""


def test_a_large_frame_is_probed():
    assert b"subq\t$4096, %rsp" in emit(*lowered(NEEDS_NO_LIBRARY, "x86-64"), "asm")


def test_shared_libraries_are_reproducible():
    first, second = (emit(*lowered("func.func @f() { return }"), "shared") for _ in range(2))
    assert first == second and first.startswith(b"\x7fELF")


NAMES = ["a$b", "a_b", "a.b", "int", "class", "1st", "exp", "malloc", "int32_t", "linux", "*/ ??/\\0A#error"]
NAMED = "".join(
    f"""func.func @"{name}"() -> i32 {{
      %n = arith.constant {number} : i32
      %m = memref.alloc() : memref<4xf32>
      memref.dealloc %m : memref<4xf32>
      return %n : i32
    }}"""
    for number, name in enumerate(NAMES)
)


def test_any_name_makes_a_symbol_and_a_header(tmp_path):
    symbols = [signature.symbol for signature in signatures(lowered(NAMED)[0])]
    assert symbols[:8] == ["a_b_1", "a_b", "a_b_2", "int", "class", "1st", "exp", "malloc_1"]
    names = ["a_b_1", "a_b", "a_b_2", "kernel_int_", "kernel_class_", "kernel_1st_", "exp", "malloc_1"]
    calls = "".join(f"assert({name}(&n) == 0 && n == {number});" for number, name in enumerate(names))
    run_c(tmp_path, NAMED, f"int main(void) {{ int32_t n; {calls} return 0; }}")


def test_prefix(tmp_path):
    text = NAMED + "func.func @main(%m: memref<f32>) { return }"
    calls = """int32_t n;
        iree_lite_memref_0d_f32 m = {0, 0, 0};
        return k_malloc(&n) + k_int(&n) + _mlir_ciface_k_main(&m);"""
    run_c(tmp_path, text, f"int main(void) {{ {calls} }}", prefix="k_")


def test_the_three_abis_and_calls_to_c(tmp_path):
    window = "memref<?xf32, strided<[?], offset: ?>>"
    text = f"""
    func.func private @sum({window}, i1) -> f32 attributes {{llvm.emit_c_interface}}
    func.func private @twice(i8) -> i8
    func.func @plain(%a: memref<4xf32>, %n: i8, %r: memref<f32> {{bufferize.result}})
        attributes {{iree_lite.plain}} {{
      %odd = memref.subview %a[1] [2] [2] : memref<4xf32> to memref<2xf32, strided<[2], offset: 1>>
      %any = memref.cast %odd : memref<2xf32, strided<[2], offset: 1>> to {window}
      %double = func.call @twice(%n) : (i8) -> i8
      %negate = arith.cmpi slt, %double, %n : i8
      %sum = func.call @sum(%any, %negate) : ({window}, i1) -> f32
      memref.store %sum, %r[] : memref<f32>
      return
    }}
    func.func @copy(%a: {window}) -> (i16, memref<?xf32>) {{
      %zero = arith.constant 0 : index
      %n = memref.dim %a, %zero : {window}
      %short = arith.index_cast %n : index to i16
      %r = memref.alloc(%n) : memref<?xf32>
      memref.copy %a, %r : {window} to memref<?xf32>
      return %short, %r : i16, memref<?xf32>
    }}
    func.func @dispatch() {{
      %word = hal.interface.constant.load[1] : i32
      %offset = arith.index_castui %word : i32 to index
      %m = hal.interface.binding.subspan set(0) binding(1) type(storage_buffer) offset(%offset) : memref<i32>
      memref.store %word, %m[] : memref<i32>
      return
    }}"""
    program = """
    #include <stdlib.h>
    int8_t twice(int8_t n) { return 2 * n; }
    float _mlir_ciface_sum(iree_lite_memref_1d_f32 *m, uint8_t negate) {
      float total = 0;
      for (int i = 0; i < m->sizes[0]; i++) total += m->aligned[m->offset + i * m->strides[0]];
      return negate ? -total : total;
    }
    int main(void) {
      float a[4] = {1, 2, 4, 8}, r;
      assert(plain(a, 3, &r) == 0 && r == 10 && plain(a, -3, &r) == 0 && r == -10);

      iree_lite_memref_1d_f32 backwards = {a, a, 3, {3}, {-1}};
      iree_lite_results_copy results;
      assert(_mlir_ciface_copy(&results, &backwards) == 0 && results.result0 == 3);
      assert(results.result1.aligned[2] == 2 && (uintptr_t)results.result1.aligned % 64 == 0);
      free(results.result1.allocated);

      int32_t words[3] = {0, 0, 0};
      void *bindings[2] = {0, words};
      uint32_t constants[2] = {0, 8};
      assert(dispatch(bindings, constants) == 0 && words[2] == 8);
      return 0;
    }"""
    run_c(tmp_path, text, program)


def test_failures_give_a_status_and_leak_nothing(tmp_path):
    text = """
    func.func private @checked(%m: memref<?x?xf32>, %ok: i1) -> i1 {
      cf.assert %ok, "not ok"
      return %ok : i1
    }
    func.func @f(%n: index, %ok: i1) {
      %early = memref.alloc() : memref<8xf32>
      %kept = memref.alloc() : memref<8xf32>
      %view = memref.cast %early : memref<8xf32> to memref<?xf32>
      memref.dealloc %view : memref<?xf32>
      %square = memref.alloc(%n, %n) : memref<?x?xf32>
      %unused = func.call @checked(%square, %ok) : (memref<?x?xf32>, i1) -> i1
      memref.dealloc %square : memref<?x?xf32>
      memref.dealloc %kept : memref<8xf32>
      return
    }"""
    program = """
    #include <stddef.h>
    #ifdef __cplusplus
    extern "C" {
    #endif
    static int live;
    static char heap[4096], *next = heap;
    void *__wrap_malloc(size_t n) { return n > 256 ? NULL : (live++, next += 256); }
    void __wrap_free(void *p) { live -= p != NULL; }
    #ifdef __cplusplus
    }
    #endif
    int main(void) {
      assert(f(2, 1) == 0 && live == 0);
      assert(f(2, 0) == 1 && live == 0);
      assert(f(100, 1) == 2 && live == 0);
      assert(f((int64_t)1 << 32, 1) == 2 && f(-1, 1) == 2 && live == 0);
      return 0;
    }"""
    run_c(tmp_path, text, program, "-Wl,--wrap=malloc,--wrap=free")


def test_loading_refuses_a_missing_function():
    text = "func.func private @absent()\nfunc.func @f() { func.call @absent() : () -> ()\nreturn }"
    with pytest.raises(CompileError, match="only declared"):
        jit.load(emit(*lowered(text), "obj"), ["f"])
