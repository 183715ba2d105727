// The first step of a Winograd convolution: pad a 32-channel image by one pixel, transform its 8x8 tiles,
// and round them to bf16. iree-lite fuses the three ops into one loop nest.
#same = affine_map<(i, j, n, h, w, c) -> (i, j, n, h, w, c)>

func.func @transform(%image: tensor<1x28x28x32xf32>) -> tensor<8x8x1x5x5x32xbf16> {
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %image low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %h: index, %w: index, %c: index):
    tensor.yield %zero : f32
  } : tensor<1x28x28x32xf32> to tensor<1x30x30x32xf32>

  %wide = tensor.empty() : tensor<8x8x1x5x5x32xf32>
  %tiles = iree_linalg_ext.winograd.input_transform output_tile_size(6) kernel_size(3) image_dimensions([1, 2])
      ins(%padded : tensor<1x30x30x32xf32>) outs(%wide : tensor<8x8x1x5x5x32xf32>) -> tensor<8x8x1x5x5x32xf32>

  %narrow = tensor.empty() : tensor<8x8x1x5x5x32xbf16>
  %rounded = linalg.generic {
      indexing_maps = [#same, #same],
      iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel", "parallel"]}
      ins(%tiles : tensor<8x8x1x5x5x32xf32>) outs(%narrow : tensor<8x8x1x5x5x32xbf16>) {
  ^bb0(%x: f32, %unused: bf16):
    %y = arith.truncf %x : f32 to bf16
    linalg.yield %y : bf16
  } -> tensor<8x8x1x5x5x32xbf16>
  return %rounded : tensor<8x8x1x5x5x32xbf16>
}
