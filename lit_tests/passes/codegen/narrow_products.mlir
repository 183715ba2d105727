// RUN: iree-lite-opt %s --cpu=znver4 --convert-narrow-operands --verify-each --check-semantics=strict | iree-lite-opt | filecheck %s
// RUN: iree-lite-opt %s --cpu=znver4 --strict-fp --convert-narrow-operands --check-semantics=strict --remarks 2>&1 | filecheck %s --check-prefix=STRICT

// An odd reduction gets one more element.
// CHECK-LABEL: @bf16
// CHECK: tensor.pad %a low[0, 0] high[0, 1]
// CHECK: -> tensor<8x3xi32>
// CHECK: -> tensor<3x9xi32>
// CHECK: iree_lite.dot %{{.*}}, %{{.*}} as bf16, %{{.*}} as bf16 : (f32, i32, i32) -> f32
// The instruction flushes subnormals, which --strict-fp forbids.
// STRICT: remark: its operands are widened beforehand
func.func @bf16(%a: tensor<8x5xbf16>, %b: tensor<5x9xbf16>, %c: tensor<8x9xf32>) -> tensor<8x9xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<8x5xbf16>, tensor<5x9xbf16>) outs(%c : tensor<8x9xf32>) -> tensor<8x9xf32>
  return %r : tensor<8x9xf32>
}

// CHECK-LABEL: @i8
// CHECK: arith.shrsi {{.*}} : i16
// CHECK: iree_lite.dot %{{.*}}, %{{.*}} as si16, %{{.*}} as si16 : (i32, i32, i32) -> i32
// STRICT: remark: its operands are multiplied in groups of 2
func.func @i8(%a: tensor<?x?xi8>, %b: tensor<?x?xi8>, %c: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xi8>, tensor<?x?xi8>) outs(%c : tensor<?x?xi32>) -> tensor<?x?xi32>
  return %r : tensor<?x?xi32>
}

// Along their last axis, bytes are words as they lie. A pad is applied to the words.
// CHECK-LABEL: @quads
// CHECK: %[[WORDS:.*]] = iree_lite.view_as_words %a : tensor<8x12xi8> to tensor<8x3xi32>
// CHECK: tensor.pad %[[WORDS]] low[1, 0] high[0, 0]
// CHECK: iree_lite.dot %{{.*}}, %{{.*}} as ui8, %{{.*}} as si8 : (i32, i32, i32) -> i32
func.func @quads(%a: tensor<8x12xi8>, %b: tensor<12x9xi8>, %c: tensor<9x9xi32>, %zero: i8) -> tensor<9x9xi32> {
  %padded = tensor.pad %a low[1, 0] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : i8
  } : tensor<8x12xi8> to tensor<9x12xi8>
  %r = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%padded, %b : tensor<9x12xi8>, tensor<12x9xi8>) outs(%c : tensor<9x9xi32>) {
  ^bb0(%x: i8, %y: i8, %total: i32):
    %xw = arith.extui %x : i8 to i32
    %yw = arith.extsi %y : i8 to i32
    %product = arith.muli %xw, %yw : i32
    %sum = arith.addi %total, %product : i32
    linalg.yield %sum : i32
  } -> tensor<9x9xi32>
  return %r : tensor<9x9xi32>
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
