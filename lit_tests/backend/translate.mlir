// RUN: iree-lite-compile %s --cpu=znver4 --emit=asm | filecheck %s
// RUN: not iree-lite-compile %s --cpu=neoverse-n1 2>&1 | filecheck %s --check-prefix=ARM

// CHECK: twice:
// CHECK: vaddps {{.*}}%zmm
// CHECK: sfence
// ARM: translate.mlir:12:3: error: llvm.x86.sse.sfence is not available for neoverse-n1
llvm.func @twice(%p: !llvm.ptr) {
  %x = llvm.load %p <alignment = 4> : !llvm.ptr -> vector<16xf32>
  %y = llvm.fadd %x, %x : vector<16xf32>
  llvm.store %y, %p <alignment = 4> : vector<16xf32>, !llvm.ptr
  llvm.call_intrinsic "llvm.x86.sse.sfence"() : () -> ()
  llvm.return
}
