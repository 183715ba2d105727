module {
  func.func @f(%a: tensor<96x128xf32>, %b: tensor<128x160xf32>) -> tensor<96x160xf32> {
    %z = arith.constant 0.000000e+00 : f32
    %0 = tensor.empty() : tensor<96x160xf32>
    %r = scf.forall (%1) = (0) to (160) step (80) shared_outs(%2 = %0) -> (tensor<96x160xf32>) {
      %3 = tensor.extract_slice %b[0, %1] [128, 80] [1, 1] : tensor<128x160xf32> to tensor<128x80xf32>
      %4 = tensor.empty() : tensor<96x80xf32>
      %5 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> ()>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%z : f32) outs(%4 : tensor<96x80xf32>) {
      ^bb0(%6: f32, %7: f32):
        linalg.yield %6 : f32
      } -> tensor<96x80xf32>
      %8 = tensor.empty() : tensor<5x128x16xf32>
      %9 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d1, d0 * 16 + d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>], iterator_types = ["parallel", "parallel", "parallel"]} ins(%3 : tensor<128x80xf32>) outs(%8 : tensor<5x128x16xf32>) {
      ^bb0(%10: f32, %11: f32):
        linalg.yield %10 : f32
      } -> tensor<5x128x16xf32>
      %12 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d1 floordiv 16, d2, d1 mod 16)>, affine_map<(d0, d1, d2) -> (d0, d1)>], iterator_types = ["parallel", "parallel", "reduction"]} ins(%a, %9 : tensor<96x128xf32>, tensor<5x128x16xf32>) outs(%5 : tensor<96x80xf32>) attrs = {lowering_config = {tiles = [[6, 16, 0]], order = [1, 0, 2], vector = [6, 16, 1], lane = 1 : i64, lanes = 8 : i64, static_tiles}} {
      ^bb0(%13: f32, %14: f32, %15: f32):
        %16 = arith.mulf %13, %14 : f32
        %17 = arith.addf %15, %16 : f32
        linalg.yield %17 : f32
      } -> tensor<96x80xf32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %12 into %2[0, %1] [96, 80] [1, 1] : tensor<96x80xf32> into tensor<96x160xf32>
      }
    }
    return %r : tensor<96x160xf32>
  }
}
