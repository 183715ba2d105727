// RUN: iree-lite-opt %s --stage-operands --split-input-file --verify-each --check-semantics=strict --verify-diagnostics | filecheck %s

// Each input is packed by its share of the register tile, and the result is built with its lanes innermost.
// CHECK-LABEL: @all_three
// CHECK: tensor.pad %a
// CHECK: -> tensor<3x5x3xf32>
// CHECK: tensor.pad %b
// CHECK: -> tensor<2x5x8xf32>
// CHECK: arith.mulf
// CHECK: -> tensor<7x11xf32>
// CHECK: -> tensor<11x7xf32>
func.func @all_three(%a: tensor<5x7xf32>, %b: tensor<11x5xf32>, %c: tensor<11x7xf32>) -> tensor<11x7xf32> {
  %r = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (n, m)>]
      {lowering_config = {vector = [3, 8, 1], lane = 1, lanes = 4, stage = [0, 1, 2]}}
      ins(%a, %b : tensor<5x7xf32>, tensor<11x5xf32>) outs(%c : tensor<11x7xf32>) -> tensor<11x7xf32>
  return %r : tensor<11x7xf32>
}

// -----

// A window is copied as it is. A filter's short last axes are packed as one.
// CHECK-LABEL: @convolution
// CHECK: ins(%x : tensor<1x2x5x6xf32>)
// CHECK: tensor.collapse_shape %w {{.*}} into tensor<8x18xf32>
// CHECK: -> tensor<1x18x8xf32>
func.func @convolution(%x: tensor<1x2x5x6xf32>, %w: tensor<8x2x3x3xf32>, %y: tensor<1x8x3x4xf32>) -> tensor<1x8x3x4xf32> {
  %r = linalg.conv_2d_nchw_fchw {lowering_config = {vector = [1, 8, 1, 2, 1, 1, 1], lane = 1, lanes = 8, stage = [0, 1]}}
      ins(%x, %w : tensor<1x2x5x6xf32>, tensor<8x2x3x3xf32>) outs(%y : tensor<1x8x3x4xf32>) -> tensor<1x8x3x4xf32>
  return %r : tensor<1x8x3x4xf32>
}

// -----

// CHECK-LABEL: @no_vector_sizes
// CHECK-NEXT: linalg.matmul
func.func @no_vector_sizes(%a: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-remark @below {{staging needs tensors, and a `vector` size for every loop}}
  %r = linalg.matmul {lowering_config = {stage = [1]}} ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>) outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %r : tensor<4x4xf32>
}

// Short reduction loops are packed as one, unless one of them is across the lanes.
// CHECK-LABEL: @lanes_on_a_short_reduction
// CHECK: tensor.empty() : tensor<3x1x4xi32>
func.func @lanes_on_a_short_reduction(%x: tensor<3x3xi32>, %total: tensor<i32>) -> tensor<i32> {
  // expected-remark @+1 {{operand 0 is staged}}
  %r = linalg.reduce {arith.addi} ins(%x : tensor<3x3xi32>) outs(%total : tensor<i32>) dimensions = [0, 1] {lowering_config = {vector = [1, 4], lane = 1, lanes = 4, stage = [0]}}
  return %r : tensor<i32>
}

func.func @complex(%x: tensor<4x5xcomplex<f32>>) -> tensor<4x5xcomplex<f32>> {
  // expected-remark @+1 {{complex numbers are not staged}}
  %r = linalg.copy {lowering_config = {vector = [1, 4], lane = 1, stage = [0]}} ins(%x : tensor<4x5xcomplex<f32>>) outs(%x : tensor<4x5xcomplex<f32>>) -> tensor<4x5xcomplex<f32>>
  return %r : tensor<4x5xcomplex<f32>>
}
