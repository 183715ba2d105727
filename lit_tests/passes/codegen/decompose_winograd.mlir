// RUN: iree-lite-opt %s --decompose-winograd --verify-each --check-semantics=strict -o %t
// RUN: filecheck %s --input-file %t
// RUN: not grep iree_linalg_ext %t

// An image that ends inside a tile is padded with zeros.
// CHECK-LABEL: @input_nhwc
// CHECK: tensor.pad %x low[0, 0, 0, 0] high[0, 5, 0, 0]
// CHECK-COUNT-2: linalg.generic
func.func @input_nhwc(%x: tensor<1x9x14x2xf32>, %e: tensor<8x8x1x2x2x2xf32>) -> tensor<8x8x1x2x2x2xf32> {
  %r = iree_linalg_ext.winograd.input_transform output_tile_size(6) kernel_size(3) image_dimensions([1, 2])
      ins(%x : tensor<1x9x14x2xf32>) outs(%e : tensor<8x8x1x2x2x2xf32>) -> tensor<8x8x1x2x2x2xf32>
  return %r : tensor<8x8x1x2x2x2xf32>
}

// CHECK-LABEL: @input_nchw
// CHECK-NOT: tensor.pad
// CHECK-COUNT-2: linalg.generic
func.func @input_nchw(%x: tensor<2x?x8x14xf32>, %e: tensor<8x8x2x1x2x?xf32>) -> tensor<8x8x2x1x2x?xf32> {
  %r = iree_linalg_ext.winograd.input_transform output_tile_size(6) kernel_size(3) image_dimensions([2, 3])
      ins(%x : tensor<2x?x8x14xf32>) outs(%e : tensor<8x8x2x1x2x?xf32>) -> tensor<8x8x2x1x2x?xf32>
  return %r : tensor<8x8x2x1x2x?xf32>
}

// Narrow floats are transformed in f32, and rounded once.
// CHECK-LABEL: @input_chw_tiles_last
// CHECK: arith.extf
// CHECK-NOT: arith.truncf
// CHECK: linalg.generic
// CHECK: arith.truncf
func.func @input_chw_tiles_last(%x: tensor<2x8x8xf16>, %e: tensor<1x1x2x8x8xf16>) -> tensor<1x1x2x8x8xf16> {
  %r = iree_linalg_ext.winograd.input_transform output_tile_size(6) kernel_size(3) image_dimensions([1, 2]) input_tile_dimensions([3, 4])
      ins(%x : tensor<2x8x8xf16>) outs(%e : tensor<1x1x2x8x8xf16>) -> tensor<1x1x2x8x8xf16>
  return %r : tensor<1x1x2x8x8xf16>
}

// CHECK-LABEL: @filter_hwcf
// CHECK-COUNT-2: linalg.generic
func.func @filter_hwcf(%x: tensor<3x3x2x5xf32>, %e: tensor<8x8x2x5xf32>) -> tensor<8x8x2x5xf32> {
  %r = iree_linalg_ext.winograd.filter_transform output_tile_size(6) kernel_size(3) kernel_dimensions([0, 1])
      ins(%x : tensor<3x3x2x5xf32>) outs(%e : tensor<8x8x2x5xf32>) -> tensor<8x8x2x5xf32>
  return %r : tensor<8x8x2x5xf32>
}

// CHECK-LABEL: @filter_fchw
// CHECK-COUNT-2: linalg.generic
func.func @filter_fchw(%x: tensor<5x2x3x3xf64>, %e: tensor<8x8x2x5xf64>) -> tensor<8x8x2x5xf64> {
  %r = iree_linalg_ext.winograd.filter_transform output_tile_size(6) kernel_size(3) kernel_dimensions([2, 3])
      ins(%x : tensor<5x2x3x3xf64>) outs(%e : tensor<8x8x2x5xf64>) -> tensor<8x8x2x5xf64>
  return %r : tensor<8x8x2x5xf64>
}

// CHECK-LABEL: @output_nhwc
// CHECK-COUNT-2: linalg.generic
// CHECK: tensor.collapse_shape
// CHECK-NEXT: return
func.func @output_nhwc(%x: tensor<8x8x1x2x1x3xf32>, %e: tensor<1x12x6x3xf32>) -> tensor<1x12x6x3xf32> {
  %r = iree_linalg_ext.winograd.output_transform output_tile_size(6) kernel_size(3) image_dimensions([1, 2])
      ins(%x : tensor<8x8x1x2x1x3xf32>) outs(%e : tensor<1x12x6x3xf32>) -> tensor<1x12x6x3xf32>
  return %r : tensor<1x12x6x3xf32>
}

// Channels stay innermost until a transposing copy at the end.
// CHECK-LABEL: @output_nchw
// CHECK-COUNT-2: linalg.generic
// CHECK: tensor.collapse_shape
// CHECK: linalg.generic
func.func @output_nchw(%x: tensor<8x8x1x2x1x3xf32>, %e: tensor<1x3x12x6xf32>) -> tensor<1x3x12x6xf32> {
  %r = iree_linalg_ext.winograd.output_transform output_tile_size(6) kernel_size(3) image_dimensions([2, 3])
      ins(%x : tensor<8x8x1x2x1x3xf32>) outs(%e : tensor<1x3x12x6xf32>) -> tensor<1x3x12x6xf32>
  return %r : tensor<1x3x12x6xf32>
}

// CHECK-LABEL: @memrefs
// CHECK: bufferization.materialize_in_destination
func.func @memrefs(%x: memref<3x3x1x2xf32>, %y: memref<8x8x1x2xf32>) {
  iree_linalg_ext.winograd.filter_transform output_tile_size(6) kernel_size(3) kernel_dimensions([0, 1])
      ins(%x : memref<3x3x1x2xf32>) outs(%y : memref<8x8x1x2xf32>)
  return
}
