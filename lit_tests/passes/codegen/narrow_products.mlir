// RUN: iree-lite-opt %s --cpu=znver4 --convert-narrow-operands --verify-each --check-semantics=strict | iree-lite-opt | filecheck %s
// RUN: iree-lite-opt %s --cpu=znver4 --strict-fp --convert-narrow-operands --check-semantics=strict --remarks 2>&1 | filecheck %s --check-prefix=STRICT

// An odd reduction gets one more element.
// CHECK-LABEL: @bf16
// CHECK: tensor.pad %a low[0, 0] high[0, 1]
// CHECK: -> tensor<8x3xi32>
// CHECK: -> tensor<3x9xi32>
// CHECK: iree_lite.pair_dot {{.*}} : (f32, i32, i32) -> f32
// The instruction flushes subnormals, which --strict-fp forbids.
// STRICT: remark: its operands are widened beforehand
func.func @bf16(%a: tensor<8x5xbf16>, %b: tensor<5x9xbf16>, %c: tensor<8x9xf32>) -> tensor<8x9xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<8x5xbf16>, tensor<5x9xbf16>) outs(%c : tensor<8x9xf32>) -> tensor<8x9xf32>
  return %r : tensor<8x9xf32>
}

// CHECK-LABEL: @i8
// CHECK: arith.extsi {{.*}} : i8 to i16
// CHECK: iree_lite.pair_dot {{.*}} : (i32, i32, i32) -> i32
// STRICT: remark: its operands are multiplied in pairs
func.func @i8(%a: tensor<?x?xi8>, %b: tensor<?x?xi8>, %c: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xi8>, tensor<?x?xi8>) outs(%c : tensor<?x?xi32>) -> tensor<?x?xi32>
  return %r : tensor<?x?xi32>
}

// Only the vector is used more than once.
// CHECK-LABEL: @matvec
// CHECK: ins(%b : tensor<5xf16>)
// CHECK: ins(%a, %{{.*}} : tensor<8x5xf16>, tensor<5xf32>)
func.func @matvec(%a: tensor<8x5xf16>, %b: tensor<5xf16>, %c: tensor<8xf32>) -> tensor<8xf32> {
  %r = linalg.matvec ins(%a, %b : tensor<8x5xf16>, tensor<5xf16>) outs(%c : tensor<8xf32>) -> tensor<8xf32>
  return %r : tensor<8xf32>
}

// CHECK-LABEL: @dot
// CHECK-NEXT: linalg.dot
// STRICT: remark: {{.*}}each element is used too few times
func.func @dot(%a: tensor<64xbf16>, %c: tensor<f32>) -> tensor<f32> {
  %r = linalg.dot ins(%a, %a : tensor<64xbf16>, tensor<64xbf16>) outs(%c : tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}
