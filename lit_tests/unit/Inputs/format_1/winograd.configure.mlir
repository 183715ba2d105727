module {
  func.func @f(%x: tensor<1x10x10x8xf32>, %w: tensor<3x3x8x16xf32>) -> tensor<1x10x10x16xf32> {
    %z = arith.constant 0.000000e+00 : f32
    %p = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
    ^bb0(%i: index, %j: index, %k: index, %l: index):
      tensor.yield %z : f32
    } : tensor<1x10x10x8xf32> to tensor<1x12x12x8xf32>
    %0 = tensor.empty() : tensor<8x8x8x16xf32>
    %1 = iree_linalg_ext.winograd.filter_transform {lowering_config = {tiles = [[1, 16, 0, 0]], static_tiles}} output_tile_size(6) kernel_size(3) kernel_dimensions([0, 1]) ins(%w : tensor<3x3x8x16xf32>) outs(%0 : tensor<8x8x8x16xf32>) -> tensor<8x8x8x16xf32>
    %2 = tensor.empty() : tensor<8x8x1x2x2x8xf32>
    %3 = iree_linalg_ext.winograd.input_transform {lowering_config = {tiles = [[1, 1, 2, 8, 0, 0]], static_tiles}} output_tile_size(6) kernel_size(3) image_dimensions([1, 2]) ins(%p : tensor<1x12x12x8xf32>) outs(%2 : tensor<8x8x1x2x2x8xf32>) -> tensor<8x8x1x2x2x8xf32>
    %4 = arith.constant 0.000000e+00 : f32
    %5 = tensor.empty() : tensor<8x8x1x2x2x16xf32>
    %6 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3, d4, d5) -> (d0, d1, d2, d3, d4, d5)>], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "parallel"]} outs(%5 : tensor<8x8x1x2x2x16xf32>) {
    ^bb0(%7: f32):
      linalg.yield %4 : f32
    } -> tensor<8x8x1x2x2x16xf32>
    %8 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1, d2, d3, d4, d6)>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1, d6, d5)>, affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1, d2, d3, d4, d5)>], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "parallel", "reduction"]} ins(%3, %1 : tensor<8x8x1x2x2x8xf32>, tensor<8x8x8x16xf32>) outs(%6 : tensor<8x8x1x2x2x16xf32>) attrs = {lowering_config = {tiles = [[1, 3, 1, 1, 2, 16, 0]], order = [0, 1, 5, 2, 3, 4, 6], vector = [1, 3, 1, 1, 2, 16, 1], lane = 5 : i64, lanes = 8 : i64, static_tiles}} {
    ^bb0(%9: f32, %10: f32, %11: f32):
      %12 = arith.mulf %9, %10 : f32
      %13 = arith.addf %11, %12 : f32
      linalg.yield %13 : f32
    } -> tensor<8x8x1x2x2x16xf32>
    %14 = tensor.empty() : tensor<1x12x12x16xf32>
    %15 = iree_linalg_ext.winograd.output_transform {lowering_config = {tiles = [[1, 1, 2, 16, 0, 0]], static_tiles}} output_tile_size(6) kernel_size(3) image_dimensions([1, 2]) ins(%8 : tensor<8x8x1x2x2x16xf32>) outs(%14 : tensor<1x12x12x16xf32>) -> tensor<1x12x12x16xf32>
    %16 = tensor.extract_slice %15[0, 0, 0, 0] [1, 10, 10, 16] [1, 1, 1, 1] : tensor<1x12x12x16xf32> to tensor<1x10x10x16xf32>
    %17 = tensor.empty() : tensor<1x10x10x16xf32>
    %r = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>, affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%16 : tensor<1x10x10x16xf32>) outs(%17 : tensor<1x10x10x16xf32>) {
    ^bb0(%18: f32, %19: f32):
      %20 = arith.addf %z, %18 : f32
      linalg.yield %20 : f32
    } -> tensor<1x10x10x16xf32>
    return %r : tensor<1x10x10x16xf32>
  }
}
