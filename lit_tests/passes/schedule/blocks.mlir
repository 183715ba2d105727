// A large weight in blocks, read once, is read as four streams, and threads keep those together.
// RUN: iree-lite-opt %s --cpu=x86-64-v3 --configure | filecheck %s
// RUN: iree-lite-opt %s --cpu=x86-64-v3 --threads=openmp --configure | filecheck %s --check-prefixes=CHECK,THREADS

// CHECK: vector = [4, 16, {{[12]}}], lane = 1
// THREADS-SAME: chunks = [{{4|8|12|16|24|32|48}}, 0, 0]
// CHECK-SAME: prefetch = 0
func.func private @matvec(%x: tensor<576xf32>, %w: tensor<96x576x16xf32> {iree_lite.weight}, %y: tensor<96x16xf32>)
    -> tensor<96x16xf32> attributes {iree_lite.dispatch, iree_lite.uncached_weights} {
  %r = linalg.generic {
      indexing_maps = [affine_map<(b, l, k) -> (k)>, affine_map<(b, l, k) -> (b, k, l)>, affine_map<(b, l, k) -> (b, l)>],
      iterator_types = ["parallel", "parallel", "reduction"], lowering_config = {lane = 1}}
      ins(%x, %w : tensor<576xf32>, tensor<96x576x16xf32>) outs(%y : tensor<96x16xf32>) {
  ^bb0(%a: f32, %b: f32, %total: f32):
    %product = arith.mulf %a, %b : f32
    %sum = arith.addf %total, %product : f32
    linalg.yield %sum : f32
  } -> tensor<96x16xf32>
  return %r : tensor<96x16xf32>
}
