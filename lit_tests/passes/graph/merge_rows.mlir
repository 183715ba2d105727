// RUN: iree-lite-opt %s --merge-rows --verify-each --verify-diagnostics --check-semantics=strict | filecheck %s

!x = tensor<?x?x4xf32>
#product = {
  indexing_maps = [affine_map<(b, s, n, k) -> (b, s, k)>, affine_map<(b, s, n, k) -> (k, n)>,
                   affine_map<(b, s, n, k) -> (b, s, n)>],
  iterator_types = ["parallel", "parallel", "parallel", "reduction"]}
#all = affine_map<(b, s, n) -> (b, s, n)>

// No reshape comes between the fill, the product and the bias.
// CHECK-LABEL: @with_its_neighbours
// CHECK: %[[ZEROS:.*]] = linalg.generic {{.*}} outs(%{{.*}} : tensor<?x4xf32>)
// CHECK: %[[Y:.*]] = linalg.generic {{.*}} outs(%[[ZEROS]] : tensor<?x4xf32>)
// CHECK: %[[Z:.*]] = linalg.generic {{.*}} ins(%[[Y]], %bias : tensor<?x4xf32>, tensor<4xf32>)
// CHECK: tensor.expand_shape %[[Z]]
func.func @with_its_neighbours(%x: !x, %w: tensor<4x4xf32>, %bias: tensor<4xf32>) -> !x {
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%x : !x) -> !x
  // expected-remark @below {{its rows are merged with its batch}}
  %y = linalg.generic #product ins(%x, %w : !x, tensor<4x4xf32>) outs(%zeros : !x) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %p = arith.mulf %a, %b : f32
    %s = arith.addf %sum, %p : f32
    linalg.yield %s : f32
  } -> !x
  %z = linalg.generic {indexing_maps = [#all, affine_map<(b, s, n) -> (n)>, #all],
      iterator_types = ["parallel", "parallel", "parallel"]} ins(%y, %bias : !x, tensor<4xf32>) outs(%x : !x) {
  ^bb0(%a: f32, %b: f32, %old: f32):
    %s = arith.addf %a, %b : f32
    linalg.yield %s : f32
  } -> !x
  return %z : !x
}

// CHECK-LABEL: @positions_are_added
// CHECK-NOT: collapse_shape
func.func @positions_are_added(%x: !x, %w: tensor<4x4xf32>, %positions: tensor<?x4xf32>) -> !x {
  // expected-remark @below {{a neighbour needs them apart}}
  %y = linalg.generic #product ins(%x, %w : !x, tensor<4x4xf32>) outs(%x : !x) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %p = arith.mulf %a, %b : f32
    %s = arith.addf %sum, %p : f32
    linalg.yield %s : f32
  } -> !x
  %z = linalg.generic {indexing_maps = [affine_map<(b, s, n) -> (s, n)>, #all],
      iterator_types = ["parallel", "parallel", "parallel"]} ins(%positions : tensor<?x4xf32>) outs(%y : !x) {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    linalg.yield %s : f32
  } -> !x
  return %z : !x
}

// The short lines of an image merge under a 1x1 convolution.
// CHECK-LABEL: @image
// CHECK: linalg.generic {{.*}} ins(%{{.*}}, %w : tensor<1x49x3xf32>, tensor<1x1x3x4xf32>) outs(%{{.*}} : tensor<1x49x4xf32>)
func.func @image(%x: tensor<1x7x7x3xf32>, %w: tensor<1x1x3x4xf32>, %y: tensor<1x7x7x4xf32>) -> tensor<1x7x7x4xf32> {
  %r = linalg.conv_2d_nhwc_hwcf ins(%x, %w : tensor<1x7x7x3xf32>, tensor<1x1x3x4xf32>) outs(%y : tensor<1x7x7x4xf32>) -> tensor<1x7x7x4xf32>
  return %r : tensor<1x7x7x4xf32>
}
