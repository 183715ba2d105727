// RUN: iree-lite-opt %s --split-input-file --cpu=znver4 --configure | filecheck %s
// RUN: iree-lite-opt %s --split-input-file --cpu=x86-64-v3 --configure=reconfigure | filecheck %s --check-prefix=AVX2

// A register tile fills the registers. The operand along the lanes is packed, and its loop goes outermost.
// CHECK-LABEL: @matmul
// CHECK: tiles = {{\[}}[6, 64, 0]], order = [1, 0, 2], {{.*}} lanes = 16 : i64, stage = [1]
// AVX2-LABEL: @matmul
// AVX2: tiles = {{\[}}[6, 16, 0]]
func.func @matmul(%a: tensor<600x512xf32>, %b: tensor<512x1024xf32>, %c: tensor<600x1024xf32>) -> tensor<600x1024xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<600x512xf32>, tensor<512x1024xf32>) outs(%c : tensor<600x1024xf32>) -> tensor<600x1024xf32>
  return %r : tensor<600x1024xf32>
}

// -----

// A panel that would overflow the L2 cache is cut along the reduction.
// CHECK-LABEL: @long
// CHECK: tiles = {{\[}}[0, 64, 1024]]
func.func @long(%a: tensor<60x8192xf32>, %b: tensor<8192x128xf32>, %c: tensor<60x128xf32>) -> tensor<60x128xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<60x8192xf32>, tensor<8192x128xf32>) outs(%c : tensor<60x128xf32>) -> tensor<60x128xf32>
  return %r : tensor<60x128xf32>
}

// -----

// A window slides through registers: its inner loop is unrolled, and channels are across the lanes.
// CHECK-LABEL: @depthwise
// CHECK: vector = [1, 1, {{[0-9]+, [0-9]+}}, 1, 3], lane = 3
func.func @depthwise(%x: tensor<1x30x30x64xf32>, %w: tensor<3x3x64xf32>, %y: tensor<1x28x28x64xf32>) -> tensor<1x28x28x64xf32> {
  %r = linalg.depthwise_conv_2d_nhwc_hwc ins(%x, %w : tensor<1x30x30x64xf32>, tensor<3x3x64xf32>) outs(%y : tensor<1x28x28x64xf32>) -> tensor<1x28x28x64xf32>
  return %r : tensor<1x28x28x64xf32>
}

// -----

// A given schedule stays and is filled in, unless it is to be chosen again.
// CHECK-LABEL: @given
// CHECK: lowering_config = {tiles = {{\[}}[5, 7, 0]], order = {{.*}}, vector = [5, {{.*}}, complete}
// AVX2-LABEL: @given
// AVX2: lanes = 8
func.func @given(%a: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %r = linalg.matmul {lowering_config = {tiles = [[5, 7, 0]]}} ins(%a, %a : tensor<64x64xf32>, tensor<64x64xf32>) outs(%a : tensor<64x64xf32>) -> tensor<64x64xf32>
  return %r : tensor<64x64xf32>
}

// -----

// The means are loaded ahead of the reduction, so they are no reason to take fewer rows.
// AVX2-LABEL: @variance
// AVX2: vector = [4, 16], lane = 1
func.func @variance(%x: tensor<4x768xf32>, %mean: tensor<4xf32>, %sum: tensor<4xf32>) -> tensor<4xf32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x, %mean : tensor<4x768xf32>, tensor<4xf32>) outs(%sum : tensor<4xf32>) {
  ^bb0(%a: f32, %m: f32, %total: f32):
    %d = arith.subf %a, %m : f32
    %square = arith.mulf %d, %d : f32
    %new = arith.addf %square, %total : f32
    linalg.yield %new : f32
  } -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

// Each row of this tile has versions for the border and for the tail, so it does not take all 64 lanes.
// CHECK-LABEL: @transposed_pad
// CHECK: linalg.transpose {{.*}} lanes = 16
func.func @transposed_pad(%x: tensor<?x?xi8>, %out: tensor<?x?xi8>, %low: index, %border: i8) -> tensor<?x?xi8> {
  %padded = tensor.pad %x low[%low, 2] high[1, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %border : i8
  } : tensor<?x?xi8> to tensor<?x?xi8>
  %r = linalg.transpose ins(%padded : tensor<?x?xi8>) outs(%out : tensor<?x?xi8>) permutation = [1, 0]
  return %r : tensor<?x?xi8>
}
