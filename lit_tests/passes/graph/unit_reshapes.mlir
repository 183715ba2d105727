// RUN: iree-lite-opt %s --fold-reshapes-by-expansion=for-fusion --verify-each --check-semantics=strict | filecheck %s

// A reshape of unit axes goes into the maps, unless it alone gives a loop its size.
// CHECK-NOT: tensor.collapse_shape
// CHECK: %[[SIZED:.*]] = tensor.expand_shape %z
// CHECK: linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (0, d0, 0)>, affine_map<(d0, d1) -> (d0)>,
// CHECK-SAME: ins(%x, %y, %[[SIZED]] :
func.func @f(%x: tensor<1x3x1xf32>, %y: tensor<3xf32>, %z: tensor<3xf32>) -> tensor<3xf32> {
  %a = tensor.collapse_shape %x [[0, 1, 2]] : tensor<1x3x1xf32> into tensor<3xf32>
  %b = tensor.expand_shape %y [[0, 1]] output_shape [3, 1] : tensor<3xf32> into tensor<3x1xf32>
  %c = tensor.expand_shape %z [[0, 1]] output_shape [3, 1] : tensor<3xf32> into tensor<3x1xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>,
      affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%a, %b, %c : tensor<3xf32>, tensor<3x1xf32>, tensor<3x1xf32>) outs(%y : tensor<3xf32>) {
  ^bb0(%p: f32, %q: f32, %s: f32, %total: f32):
    %t = math.fma %p, %q, %s : f32
    %u = arith.addf %t, %total : f32
    linalg.yield %u : f32
  } -> tensor<3xf32>
  return %r : tensor<3xf32>
}
