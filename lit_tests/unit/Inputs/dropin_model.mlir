// Layers that IREE turns into the kinds of dispatch that docs/iree.md describes.

#same = affine_map<(n, c, h, w) -> (n, c, h, w)>
!image = tensor<1x16x24x20xf32>
!padded = tensor<1x16x26x22xf32>
!filter = tensor<16x16x3x3xf32>

func.func private @layer(%x: !image, %w: !filter) -> !image {
  %zero = arith.constant 0.0 : f32
  %p = tensor.pad %x low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i: index, %j: index, %k: index, %l: index):
    tensor.yield %zero : f32
  } : !image to !padded
  %e = tensor.empty() : !image
  %z = linalg.fill ins(%zero : f32) outs(%e : !image) -> !image
  %c = linalg.conv_2d_nchw_fchw ins(%p, %w : !padded, !filter) outs(%z : !image) -> !image
  %r = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%c : !image) outs(%e : !image) {
  ^bb0(%in: f32, %out: f32):
    %0 = arith.maximumf %in, %zero : f32
    linalg.yield %0 : f32
  } -> !image
  return %r : !image
}

// The first two layers share an executable, take their offsets as push constants, and store inside a border.
// The first product adds into its result in place, and the second has sizes that are only known at run time.
func.func @main(%x: !image, %w: !filter, %a: tensor<80x2000xf32>, %sum: tensor<96x2000xf32>, %b: tensor<?x?xf32>,
    %c: tensor<?x?xf32>) -> (tensor<96x2000xf32>, tensor<?x?xf32>) {
  %0 = func.call @layer(%x, %w) : (!image, !filter) -> !image
  %1 = func.call @layer(%0, %w) : (!image, !filter) -> !image
  %2 = func.call @layer(%1, %w) : (!image, !filter) -> !image
  %all = tensor.collapse_shape %2 [[0, 1, 2, 3]] : !image into tensor<7680xf32>
  %flat = tensor.expand_shape %all [[0, 1]] output_shape [96, 80] : tensor<7680xf32> into tensor<96x80xf32>
  %r = linalg.matmul ins(%flat, %a : tensor<96x80xf32>, tensor<80x2000xf32>) outs(%sum : tensor<96x2000xf32>) -> tensor<96x2000xf32>
  %s = linalg.matmul ins(%b, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r, %s : tensor<96x2000xf32>, tensor<?x?xf32>
}
