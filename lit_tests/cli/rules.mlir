// The pattern rules of the manual make each kind of output at once, and then have nothing left to do.
// DEFINE: %{make} = make -C %t -f %root/docs/examples/rules.mk k.o k.h libk.so k.asm k.html
// RUN: rm -rf %t && mkdir %t && cp %s %t/k.mlir
// RUN: %{make} -j2 | grep -c iree-lite-compile | grep -x 4
// RUN: %{make} --question
// RUN: cat %t/k.h %t/k.asm %t/k.html | filecheck %s
// RUN: nm -D %t/libk.so | grep 'T twice'

// CHECK: int twice(
// CHECK: twice:
// CHECK: <!DOCTYPE html>
func.func @twice(%x: i32) -> i32 {
  %y = arith.addi %x, %x : i32
  return %y : i32
}
