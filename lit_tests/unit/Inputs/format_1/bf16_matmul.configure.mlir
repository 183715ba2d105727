module {
  func.func @f(%a: tensor<48x64xbf16>, %b: tensor<64x128xbf16>) -> tensor<48x128xf32> {
    %z = arith.constant 0.000000e+00 : f32
    %e = tensor.empty() : tensor<48x128xf32>
    %c = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> ()>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%z : f32) outs(%e : tensor<48x128xf32>) {
    ^bb0(%0: f32, %1: f32):
      linalg.yield %0 : f32
    } -> tensor<48x128xf32>
    %2 = tensor.empty() : tensor<48x32xi32>
    %3 = arith.constant 16 : i32
    %4 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1 * 2)>, affine_map<(d0, d1) -> (d0, d1 * 2 + 1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%a, %a : tensor<48x64xbf16>, tensor<48x64xbf16>) outs(%2 : tensor<48x32xi32>) {
    ^bb0(%5: bf16, %6: bf16, %7: i32):
      %8 = arith.bitcast %5 : bf16 to i16
      %9 = arith.extui %8 : i16 to i32
      %10 = arith.bitcast %6 : bf16 to i16
      %11 = arith.extui %10 : i16 to i32
      %12 = arith.shli %11, %3 : i32
      %13 = arith.ori %9, %12 : i32
      linalg.yield %13 : i32
    } -> tensor<48x32xi32>
    %14 = tensor.empty() : tensor<32x128xi32>
    %15 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0 * 2, d1)>, affine_map<(d0, d1) -> (d0 * 2 + 1, d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%b, %b : tensor<64x128xbf16>, tensor<64x128xbf16>) outs(%14 : tensor<32x128xi32>) {
    ^bb0(%16: bf16, %17: bf16, %18: i32):
      %19 = arith.bitcast %16 : bf16 to i16
      %20 = arith.extui %19 : i16 to i32
      %21 = arith.bitcast %17 : bf16 to i16
      %22 = arith.extui %21 : i16 to i32
      %23 = arith.shli %22, %3 : i32
      %24 = arith.ori %20, %23 : i32
      linalg.yield %24 : i32
    } -> tensor<32x128xi32>
    %r = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d2, d1)>, affine_map<(d0, d1, d2) -> (d0, d1)>], iterator_types = ["parallel", "parallel", "reduction"]} ins(%4, %15 : tensor<48x32xi32>, tensor<32x128xi32>) outs(%c : tensor<48x128xf32>) attrs = {lowering_config = {tiles = [[6, 64, 0]], order = [0, 1, 2], vector = [6, 64, 1], lane = 1 : i64, lanes = 16 : i64, static_tiles}} {
    ^bb0(%25: i32, %26: i32, %27: f32):
      %28 = iree_lite.pair_dot %27, %25, %26 : (f32, i32, i32) -> f32
      linalg.yield %28 : f32
    } -> tensor<48x128xf32>
    return %r : tensor<48x128xf32>
  }
}
