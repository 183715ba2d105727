// A large weight in blocks, read once, is read as four streams, and threads keep those together.
// RUN: iree-lite-opt %s --cpu=x86-64-v3 --configure | filecheck %s
// RUN: iree-lite-opt %s --cpu=x86-64-v3 --threads=openmp --configure | filecheck %s --check-prefixes=CHECK,THREADS
// RUN: iree-lite-opt %s --cpu=icelake-server --configure | filecheck %s --check-prefix=MORE
// RUN: iree-lite-opt %s --cpu=icelake-server --strict-fp --configure | filecheck %s --check-prefix=STRICT
// RUN: iree-lite-opt %s --cpu=znver4 --threads=openmp --configure | filecheck %s --check-prefix=ROWS

// A CPU that wants sixteen reads each block from four places, if the sum may be reordered.
// MORE: vector = [4, 16, 1], lane = 1 {{.*}} interleave = 4
// STRICT-NOT: interleave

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

// With many rows, a chunk has enough of them to hide the fetching, and takes whole blocks and whole sums.
// ROWS-LABEL: @matmul
// ROWS: vector = [{{[0-9]+}}, 1, 64, {{[12]}}], {{.*}} chunks = [{{0|32|64}}, 1, 0, 0]
func.func private @matmul(%x: tensor<128x1536xf32>, %w: tensor<9x1536x64xf32> {iree_lite.weight}, %y: tensor<128x9x64xf32>)
    -> tensor<128x9x64xf32> attributes {iree_lite.dispatch, iree_lite.uncached_weights} {
  %r = linalg.generic {
      indexing_maps = [affine_map<(m, b, l, k) -> (m, k)>, affine_map<(m, b, l, k) -> (b, k, l)>, affine_map<(m, b, l, k) -> (m, b, l)>],
      iterator_types = ["parallel", "parallel", "parallel", "reduction"], lowering_config = {lane = 2}}
      ins(%x, %w : tensor<128x1536xf32>, tensor<9x1536x64xf32>) outs(%y : tensor<128x9x64xf32>) {
  ^bb0(%a: f32, %b: f32, %total: f32):
    %product = arith.mulf %a, %b : f32
    %sum = arith.addf %total, %product : f32
    linalg.yield %sum : f32
  } -> tensor<128x9x64xf32>
  return %r : tensor<128x9x64xf32>
}
