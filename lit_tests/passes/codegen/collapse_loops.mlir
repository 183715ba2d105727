// RUN: iree-lite-opt %s --cpu=znver4 --collapse-loops --verify-each --check-semantics=strict | filecheck %s
// RUN: iree-lite-run %s --check

// The bias does not follow the first loop as the image does, so the merging stops there.
// CHECK-LABEL: @bias
// CHECK: ins(%{{.*}}, %b : tensor<4x49xf32>, tensor<4xf32>)
// CHECK: tensor.expand_shape {{.*}} into tensor<4x7x7xf32>
#all = affine_map<(c, h, w) -> (c, h, w)>
func.func @bias(%x: tensor<4x7x7xf32>, %b: tensor<4xf32>) -> tensor<4x7x7xf32> {
  %r = linalg.generic {indexing_maps = [#all, affine_map<(c, h, w) -> (c)>, #all], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%x, %b : tensor<4x7x7xf32>, tensor<4xf32>) outs(%x : tensor<4x7x7xf32>) {
  ^bb0(%v: f32, %w: f32, %o: f32):
    %s = arith.addf %v, %w : f32
    linalg.yield %s : f32
  } -> tensor<4x7x7xf32>
  return %r : tensor<4x7x7xf32>
}

// CHECK-LABEL: @sums
// CHECK: ["parallel", "reduction"]} ins(%{{.*}} : tensor<4x9xi32>)
func.func @sums(%x: tensor<4x3x3xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
  %r = linalg.reduce {arith.addi} ins(%x : tensor<4x3x3xi32>) outs(%y : tensor<4xi32>) dimensions = [1, 2]
  return %r : tensor<4xi32>
}

// The rows of a narrower slice are not neighbours in memory.
// CHECK-LABEL: @window
// CHECK-NOT: collapse_shape
func.func @window(%x: tensor<8x5xf32>, %y: tensor<8x3xf32>) -> tensor<8x3xf32> {
  %s = tensor.extract_slice %x[0, 1] [8, 3] [1, 1] : tensor<8x5xf32> to tensor<8x3xf32>
  %r = linalg.map {arith.addf} ins(%s, %y : tensor<8x3xf32>, tensor<8x3xf32>) outs(%y : tensor<8x3xf32>)
  return %r : tensor<8x3xf32>
}
