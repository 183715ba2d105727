// RUN: iree-lite-opt %s --cpu=neoverse-n1 --generalize --fuse-elementwise --configure --tile-and-fuse --vectorize \
// RUN:   --verify-each --check-semantics=strict -o %t
// RUN: iree-lite-run %s --cpu=host --check

// Every lane reads the same element of %x, but the pad's value depends on the lane.
func.func @by_column(%x: tensor<3xi32>) -> tensor<8x37xi32> {
  %empty = tensor.empty() : tensor<3x37xi32>
  %wide = linalg.broadcast ins(%x : tensor<3xi32>) outs(%empty : tensor<3x37xi32>) dimensions = [1]
  %r = tensor.pad %wide low[1, 0] high[4, 0] {
  ^bb0(%row: index, %column: index):
    %value = arith.index_castui %column : index to i32
    tensor.yield %value : i32
  } : tensor<3x37xi32> to tensor<8x37xi32>
  return %r : tensor<8x37xi32>
}
