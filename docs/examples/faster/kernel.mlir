// Pad an NCHW image, transform its 8x8 tiles for a Winograd convolution, and round them to bf16.
!tiles = tensor<8x8x1x11x11x16xf32>
!result = tensor<1x11x11x16x8x8xbf16>

func.func @kernel(%image: tensor<1x16x64x64xf32>) -> !result {
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %image low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%n: index, %c: index, %h: index, %w: index):
    tensor.yield %zero : f32
  } : tensor<1x16x64x64xf32> to tensor<1x16x66x66xf32>

  %wide = tensor.empty() : !tiles
  %tiles = iree_linalg_ext.winograd.input_transform output_tile_size(6) kernel_size(3) image_dimensions([2, 3])
      ins(%padded : tensor<1x16x66x66xf32>) outs(%wide : !tiles) -> !tiles

  %narrow = tensor.empty() : !result
  %rounded = linalg.generic {
      indexing_maps = [affine_map<(n, h, w, c, i, j) -> (i, j, n, h, w, c)>,
                       affine_map<(n, h, w, c, i, j) -> (n, h, w, c, i, j)>],
      iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "parallel"]}
      ins(%tiles : !tiles) outs(%narrow : !result) {
  ^bb0(%x: f32, %unused: bf16):
    %y = arith.truncf %x : f32 to bf16
    linalg.yield %y : bf16
  } -> !result
  return %rounded : !result
}
