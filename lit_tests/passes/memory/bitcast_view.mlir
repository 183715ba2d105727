// RUN: iree-lite-opt %s --bufferize --verify-each --check-semantics=strict | filecheck %s
// RUN: iree-lite-run %s --check

// A bitcast to wider integers is a view, of whose bytes the result is a copy.
// CHECK-LABEL: @words
// CHECK: iree_lite.view_as_words
// CHECK-NEXT: memref.copy
func.func @words(%x: tensor<3x4xf32>) -> tensor<3x2xi64> {
  %r = flow.tensor.bitcast %x : tensor<3x4xf32> -> tensor<3x2xi64>
  return %r : tensor<3x2xi64>
}
