// RUN: iree-lite-opt %s --cpu=znver3 --generalize --configure | filecheck %s

!x = tensor<600x512xf32>
!w = tensor<512x512xf32>

// The rows overflow the L2 cache, so a block of them meets all the panels of the weight before the next.
// CHECK-LABEL: @layer
// CHECK: tiles = {{\[}}[{{[1-9][0-9]+}}, 0, 0], [6, 16, 0]], order = [1, 0, 2]
func.func private @layer(%x: !x, %w: !w {iree_lite.weight}, %y: !x) -> !x attributes {iree_lite.dispatch} {
  %r = linalg.matmul ins(%x, %w : !x, !w) outs(%y : !x) -> !x
  return %r : !x
}
