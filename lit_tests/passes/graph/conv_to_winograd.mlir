// RUN: iree-lite-opt %s --conv-to-winograd --verify-each --check-semantics=strict --verify-diagnostics | filecheck %s
// RUN: iree-lite-opt %s --conv-to-winograd=if-faster --remarks 2>&1 | filecheck %s --check-prefix=SMALL

// The result is cropped from whole tiles, and added to the convolution's init.
// CHECK-LABEL: @nhwc
// CHECK: winograd.filter_transform {{.*}} -> tensor<8x8x2x3xf32>
// CHECK: winograd.input_transform {{.*}} -> tensor<8x8x1x2x1x2xf32>
// CHECK: "reduction"
// CHECK: winograd.output_transform {{.*}} -> tensor<1x12x6x3xf32>
// CHECK: tensor.extract_slice {{.*}} to tensor<1x7x5x3xf32>
// CHECK: linalg.generic {{.*}}, %y :
// SMALL: remark: {{.*}}the transforms would cost more than they save
func.func @nhwc(%x: tensor<1x9x7x2xf32>, %w: tensor<3x3x2x3xf32>, %y: tensor<1x7x5x3xf32>) -> tensor<1x7x5x3xf32> {
  %r = linalg.conv_2d_nhwc_hwcf ins(%x, %w : tensor<1x9x7x2xf32>, tensor<3x3x2x3xf32>) outs(%y : tensor<1x7x5x3xf32>) -> tensor<1x7x5x3xf32>
  return %r : tensor<1x7x5x3xf32>
}

// Narrow operands are transformed in f32.
// CHECK-LABEL: @nchw_f16
// CHECK: winograd.filter_transform {{.*}} ins(%{{.*}} : tensor<3x?x3x3xf32>)
// CHECK: winograd.input_transform {{.*}} ins(%{{.*}} : tensor<?x?x8x8xf32>)
// SMALL: remark: {{.*}}its sizes are not known
func.func @nchw_f16(%x: tensor<?x?x8x8xf16>, %w: tensor<3x?x3x3xf16>, %y: tensor<?x3x6x6xf32>) -> tensor<?x3x6x6xf32> {
  %r = linalg.conv_2d_nchw_fchw ins(%x, %w : tensor<?x?x8x8xf16>, tensor<3x?x3x3xf16>) outs(%y : tensor<?x3x6x6xf32>) -> tensor<?x3x6x6xf32>
  return %r : tensor<?x3x6x6xf32>
}

// CHECK-LABEL: @declined
// CHECK-NOT: winograd
func.func @declined(%x: tensor<1x7x7x2xf32>, %w: tensor<3x3x2x2xf32>, %wide: tensor<5x5x2x2xf32>, %own: tensor<3x3x2xf32>,
                    %y: tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32> {
  // expected-remark @below {{its strides and dilations are not all 1}}
  %a = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : vector<2xi64>} ins(%x, %w : tensor<1x7x7x2xf32>, tensor<3x3x2x2xf32>) outs(%y : tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  // expected-remark @below {{its window is not 3x3}}
  %b = linalg.conv_2d_nhwc_hwcf ins(%x, %wide : tensor<1x7x7x2xf32>, tensor<5x5x2x2xf32>) outs(%a : tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  // expected-remark @below {{it is not one filter bank over all the channels}}
  %c = linalg.depthwise_conv_2d_nhwc_hwc ins(%x, %own : tensor<1x7x7x2xf32>, tensor<3x3x2xf32>) outs(%b : tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  return %c : tensor<1x3x3x2xf32>
}
