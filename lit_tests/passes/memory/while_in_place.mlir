// RUN: iree-lite-opt %s --bufferize --verify-each --check-semantics=strict | filecheck %s
// RUN: iree-lite-run %s --check

!t = tensor<4xf32>

// The first tensor is updated in the caller's buffer. The second is the first one's old self, on the heap.
// CHECK-LABEL: @update
// CHECK: scf.while {{.*}} -> (index, memref<4xf32>) {
func.func @update(%x: !t, %v: f32) -> (!t, !t) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r:3 = scf.while (%i = %c0, %a = %x, %b = %x) : (index, !t, !t) -> (index, !t, !t) {
    %goes_on = arith.cmpi slt, %i, %c3 : index
    scf.condition(%goes_on) %i, %a, %b : index, !t, !t
  } do {
  ^bb0(%i: index, %a: !t, %b: !t):
    %next = arith.addi %i, %c1 : index
    %new = tensor.insert %v into %a[%i] : !t
    scf.yield %next, %new, %a : index, !t, !t
  }
  return %r#1, %r#2 : !t, !t
}
