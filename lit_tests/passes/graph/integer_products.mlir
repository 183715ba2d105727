// RUN: iree-lite-opt %s --cpu=znver4 --generalize --find-integer-products --verify-each --check-semantics --remarks 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK --input-file=%t
// RUN: iree-lite-opt %s --strict-fp --generalize --find-integer-products --remarks 2>&1 >/dev/null | filecheck %s --check-prefix=STRICT

#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>
#none = affine_map<(i, j) -> ()>

// The border is the zero point. The weights' sums, times that, are taken off after the products.
// CHECK-LABEL: @qdq
// CHECK: %[[ZERO:.*]] = arith.constant 120 : i8
// CHECK: %[[PADDED:.*]] = tensor.pad %x
// CHECK: tensor.yield %[[ZERO]] : i8
// CHECK: ins(%w : tensor<8x5xi8>) outs(%{{.*}} : tensor<5xi32>)
// CHECK: ins(%[[PADDED]], %w : tensor<7x8xi8>, tensor<8x5xi8>) outs(%{{.*}} : tensor<7x5xi32>)
// CHECK: arith.extui
// CHECK-NEXT: arith.extsi
// CHECK: arith.subi
// CHECK-NEXT: arith.sitofp
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.addf
// REMARK: remark: its sum is computed on 8-bit integers
// STRICT: --strict-fp keeps the rounding of each float product
func.func @qdq(%x: tensor<6x8xi8>, %w: tensor<8x5xi8>, %bias: tensor<7x5xf32>) -> tensor<7x5xf32> {
  %zero = arith.constant 120 : i64
  %nothing = arith.constant 0.0 : f32
  %scale = arith.constant 0.03 : f32
  %scales = arith.constant dense<[0.1, 0.2, 0.3, 0.4, 0.5]> : tensor<5xf32>
  %e0 = tensor.empty() : tensor<6x8xf32>
  %a = iree_linalg_ext.dequantize_affine <indexing_maps = [#all, #none, #none, #all], input_unsigned>
      ins(%x, %scale, %zero : tensor<6x8xi8>, f32, i64) outs(%e0 : tensor<6x8xf32>) -> tensor<6x8xf32>
  %padded = tensor.pad %a low[1, 0] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %nothing : f32
  } : tensor<6x8xf32> to tensor<7x8xf32>
  %e1 = tensor.empty() : tensor<8x5xf32>
  %b = iree_linalg_ext.dequantize_affine <indexing_maps = [#all, #column, #all]>
      ins(%w, %scales : tensor<8x5xi8>, tensor<5xf32>) outs(%e1 : tensor<8x5xf32>) -> tensor<8x5xf32>
  %r = linalg.matmul ins(%padded, %b : tensor<7x8xf32>, tensor<8x5xf32>) outs(%bias : tensor<7x5xf32>) -> tensor<7x5xf32>
  return %r : tensor<7x5xf32>
}

// vpdpbusd wants one unsigned factor.
// CHECK-LABEL: @both_signed
// CHECK: arith.xori
// CHECK: arith.extui
// CHECK-NEXT: arith.extsi
func.func @both_signed(%a: tensor<16x8xi8>, %b: tensor<8x16xi8>, %c: tensor<16x16xi32>) -> tensor<16x16xi32> {
  %r = linalg.matmul ins(%a, %b : tensor<16x8xi8>, tensor<8x16xi8>) outs(%c : tensor<16x16xi32>) -> tensor<16x16xi32>
  return %r : tensor<16x16xi32>
}

// An i32 sum wraps, so any zero points and any length will do.
// CHECK-LABEL: @zero_points
// CHECK: ins(%a, %b : tensor<3x?xi8>, tensor<?x5xi8>)
func.func @zero_points(%a: tensor<3x?xi8>, %b: tensor<?x5xi8>, %za: i32, %zb: i32, %c: tensor<3x5xi32>) -> tensor<3x5xi32> {
  %r = linalg.quantized_matmul ins(%a, %b, %za, %zb : tensor<3x?xi8>, tensor<?x5xi8>, i32, i32)
      outs(%c : tensor<3x5xi32>) -> tensor<3x5xi32>
  return %r : tensor<3x5xi32>
}

// Nothing here is an i8, but the values fit in one.
// CHECK-LABEL: @by_range
// CHECK: ins(%{{.*}}, %{{.*}} : tensor<4x8xi8>, tensor<8x4xi8>) outs(%{{.*}} : tensor<4x4xi32>)
// CHECK: arith.extsi %{{.*}} : i32 to i64
func.func @by_range(%x: tensor<4x8xi32>, %y: tensor<8x4xi32>, %c: tensor<4x4xi64>) -> tensor<4x4xi64> {
  %mask = arith.constant dense<255> : tensor<4x8xi32>
  %shift = arith.constant dense<24> : tensor<8x4xi32>
  %a = arith.andi %x, %mask : tensor<4x8xi32>
  %b = arith.shrsi %y, %shift : tensor<8x4xi32>
  %r = linalg.matmul ins(%a, %b : tensor<4x8xi32>, tensor<8x4xi32>) outs(%c : tensor<4x4xi64>) -> tensor<4x4xi64>
  return %r : tensor<4x4xi64>
}

// CHECK-LABEL: @too_long
// CHECK-NOT: i32
// REMARK: the sum might not fit in 32 bits
func.func @too_long(%a: tensor<2x?xi8>, %b: tensor<?x2xi8>, %c: tensor<2x2xi64>) -> tensor<2x2xi64> {
  %r = linalg.matmul ins(%a, %b : tensor<2x?xi8>, tensor<?x2xi8>) outs(%c : tensor<2x2xi64>) -> tensor<2x2xi64>
  return %r : tensor<2x2xi64>
}

// CHECK-LABEL: @scheduled
// CHECK-NOT: i32
// REMARK: a lowering_config fixes its operands
func.func @scheduled(%a: tensor<2x8xi8>, %b: tensor<8x2xi8>, %c: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %r = linalg.matmul {lowering_config = {stage = [1]}}
      ins(%a, %b : tensor<2x8xi8>, tensor<8x2xi8>) outs(%c : tensor<2x2xf32>) -> tensor<2x2xf32>
  return %r : tensor<2x2xf32>
}

// A window alone has no loop for a dot instruction, but its operands stay bytes.
// CHECK-LABEL: @window
// CHECK: ins(%a, %b : tensor<10xi8>, tensor<3xi8>) outs(%{{.*}} : tensor<8xi32>)
func.func @window(%a: tensor<10xi8>, %b: tensor<3xi8>, %c: tensor<8xf32>) -> tensor<8xf32> {
  %r = linalg.conv_1d ins(%a, %b : tensor<10xi8>, tensor<3xi8>) outs(%c : tensor<8xf32>)  -> tensor<8xf32>
  return %r : tensor<8xf32>
}

// A scale that varies along the sum cannot leave it.
// CHECK-LABEL: @scale_in_the_sum
// CHECK-NOT: i32
func.func @scale_in_the_sum(%w: tensor<8x8xi8>, %scales: tensor<8xf32>, %c: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %b = iree_linalg_ext.dequantize_affine <indexing_maps = [#all, #row, #all]>
      ins(%w, %scales : tensor<8x8xi8>, tensor<8xf32>) outs(%c : tensor<8x8xf32>) -> tensor<8x8xf32>
  %r = linalg.matmul ins(%b, %b : tensor<8x8xf32>, tensor<8x8xf32>) outs(%c : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %r : tensor<8x8xf32>
}
