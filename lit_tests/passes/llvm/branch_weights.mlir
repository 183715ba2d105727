// RUN: iree-lite-opt %s --convert-to-llvm | iree-lite-opt | filecheck %s
// RUN: iree-lite-compile %s | filecheck %s --check-prefix=LLVM

// The register allocator learns how long each loop is, where that is known.
// CHECK: llvm.cond_br %{{[0-9]+}} weights([34, 1]), ^
// CHECK: llvm.cond_br %{{[0-9]+}}, ^
// LLVM: !"branch_weights"
func.func @f(%m: memref<100xindex>, %n: index) {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %c100 = arith.constant 100 : index
  scf.for %i = %c0 to %c100 step %c3 {
    scf.for %j = %c0 to %n step %c3 {
      memref.store %i, %m[%j] : memref<100xindex>
    }
  }
  return
}
