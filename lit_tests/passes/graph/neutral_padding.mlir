// RUN: iree-lite-opt %s --generalize --mark-neutral-padding --remarks 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK < %t
// RUN: iree-lite-opt %s --generalize --mark-neutral-padding --strict-fp --remarks 2>&1 | filecheck %s --check-prefix=STRICT
// RUN: iree-lite-compile %s --cpu=haswell --compile-to=vector | filecheck %s --check-prefix=VECTOR
// RUN: iree-lite-run %s --function=marked --seed=1 --check

// STRICT: its products with the padding are computed: --strict-fp forbids reordering them

!x = tensor<1x6x32xf32>
!padded = tensor<1x8x32xf32>
!w = tensor<3x32x16xf32>
!y = tensor<1x6x16xf32>

// CHECK-LABEL: @neutral
// CHECK: iree_lite.neutral_padding
func.func @neutral(%x: !x) -> !y {
  %zero = arith.constant 0.0 : f32
  %row = arith.constant dense<[1., 2., 3., 4., 5., 6., 7., 8., 8., 7., 6., 5., 4., 3., 2., 1.]> : tensor<16xf32>
  %blank = tensor.empty() : !w
  %w = linalg.broadcast ins(%row : tensor<16xf32>) outs(%blank : !w) dimensions = [0, 1]
  %bias = arith.constant dense<1.0> : !y
  %p = tensor.pad %x low[0, 1, 0] high[0, 1, 0] {
  ^bb0(%n: index, %at: index, %channel: index):
    tensor.yield %zero : f32
  } : !x to !padded
  %r = linalg.conv_1d_nwc_wcf ins(%p, %w : !padded, !w) outs(%bias : !y) -> !y
  return %r : !y
}

// With the mark there is no padded copy. Each inner loop updates all six points, or five.
// VECTOR-LABEL: @marked
// VECTOR-NOT: tensor<1x8x32xf32>
// VECTOR: scf.if
// VECTOR-NEXT: scf.for
// VECTOR: return
func.func @marked(%x: !x, %w: !w) -> !y {
  %zero = arith.constant 0.0 : f32
  %bias = arith.constant dense<1.0> : !y
  %p = tensor.pad %x low[0, 1, 0] high[0, 1, 0] {
  ^bb0(%n: index, %at: index, %channel: index):
    tensor.yield %zero : f32
  } : !x to !padded
  %r = linalg.conv_1d_nwc_wcf {iree_lite.neutral_padding} ins(%p, %w : !padded, !w) outs(%bias : !y) -> !y
  return %r : !y
}

// CHECK-LABEL: @matters
// CHECK-NOT: iree_lite.neutral_padding
func.func @matters(%x: tensor<1x1x2xf32>, %unknown: tensor<3x2x2xf32>) -> (tensor<1x1x2xf32>, tensor<1x1x2xf32>, tensor<1x1x2xf32>) {
  %zero = arith.constant 0.0 : f32
  %finite = arith.constant dense<0.5> : tensor<3x2x2xf32>
  %infinite = arith.constant dense<0x7F800000> : tensor<3x2x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x1x2xf32>
  %signed_zeros = arith.constant dense<[[[0.0, -0.0]]]> : tensor<1x1x2xf32>
  %p = tensor.pad %x low[0, 1, 0] high[0, 1, 0] {
  ^bb0(%n: index, %at: index, %channel: index):
    tensor.yield %zero : f32
  } : tensor<1x1x2xf32> to tensor<1x3x2xf32>
  // REMARK-COUNT-2: its products with the padding are computed: a weight may not be finite
  %a = linalg.conv_1d_nwc_wcf ins(%p, %unknown : tensor<1x3x2xf32>, tensor<3x2x2xf32>) outs(%zeros : tensor<1x1x2xf32>) -> tensor<1x1x2xf32>
  %b = linalg.conv_1d_nwc_wcf ins(%p, %infinite : tensor<1x3x2xf32>, tensor<3x2x2xf32>) outs(%zeros : tensor<1x1x2xf32>) -> tensor<1x1x2xf32>
  // REMARK: its products with the padding are computed: a sum may start from -0
  %c = linalg.conv_1d_nwc_wcf ins(%p, %finite : tensor<1x3x2xf32>, tensor<3x2x2xf32>) outs(%signed_zeros : tensor<1x1x2xf32>) -> tensor<1x1x2xf32>
  return %a, %b, %c : tensor<1x1x2xf32>, tensor<1x1x2xf32>, tensor<1x1x2xf32>
}
