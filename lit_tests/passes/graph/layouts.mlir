// RUN: iree-lite-opt %s --propagate-layouts --verify-each --check-semantics=strict | filecheck %s

!x = tensor<1x3x7xf32>
!y = tensor<1x4x5xf32>

// The channels are last between the convolutions, in the pad too. What is returned keeps its layout.
// CHECK-LABEL: @between
// CHECK: linalg.generic {{.*}} ins(%x, %v {{.*}} outs(%{{.*}} : tensor<1x5x4xf32>)
// CHECK: tensor.pad %{{.*}} low[0, 2, 0] high[0, 0, 0]
// CHECK: linalg.generic {{.*}} : tensor<1x7x4xf32>, tensor<4x4x3xf32>) outs(%init : tensor<1x4x5xf32>)
func.func @between(%x: !x, %v: tensor<4x3x3xf32>, %w: tensor<4x4x3xf32>, %init: !y) -> (!y, !y) {
  %a = linalg.conv_1d_ncw_fcw ins(%x, %v : !x, tensor<4x3x3xf32>) outs(%init : !y) -> !y
  %b = linalg.add ins(%a, %init : !y, !y) outs(%init : !y) -> !y
  %p = tensor.pad %b low[0, 0, 2] high[0, 0, 0] {
  ^bb0(%n: index, %channel: index, %at: index):
    %number = arith.index_cast %channel : index to i32
    %border = arith.sitofp %number : i32 to f32
    tensor.yield %border : f32
  } : !y to tensor<1x4x7xf32>
  %c = linalg.conv_1d_ncw_fcw ins(%p, %w : tensor<1x4x7xf32>, tensor<4x4x3xf32>) outs(%init : !y) -> !y
  return %c, %b : !y, !y
}

// CHECK-LABEL: @alone
// CHECK-NEXT: linalg.conv_1d_ncw_fcw
func.func @alone(%x: !x, %v: tensor<4x3x3xf32>, %init: !y) -> !y {
  %a = linalg.conv_1d_ncw_fcw ins(%x, %v : !x, tensor<4x3x3xf32>) outs(%init : !y) -> !y
  return %a : !y
}
