// RUN: iree-lite-opt %s --bufferize --check-semantics=strict | filecheck %s

// An op that is only ever rewritten into others has no form on memrefs, so it is rewritten first.
// CHECK-LABEL: @shifted
// CHECK-NOT: iree_linalg_ext
// CHECK-NOT: tensor<
func.func @shifted(%x: tensor<6xf32>, %init: tensor<8xf32>) -> tensor<8xf32> {
  %c1 = arith.constant 1 : index
  %padding = arith.constant 0.5 : f32
  %r = iree_linalg_ext.map_load %x into %init {
  ^bb0(%i: index):
    %before = arith.subi %i, %c1 : index
    iree_linalg_ext.yield %before, %padding : index, f32
  } : tensor<6xf32> into tensor<8xf32> -> tensor<8xf32>
  return %r : tensor<8xf32>
}
