// RUN: iree-lite-opt %s --split-versions --verify-each --check-semantics=strict --remarks 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK < %t

#same = affine_map<(i, j) -> (i, j)>

// The consumer goes along, and the general version comes last.
// CHECK-LABEL: @layer
// CHECK: scf.if
// CHECK: linalg.matmul {{.*}} -> tensor<?x1xi32>
// CHECK: linalg.generic {{.*}} : tensor<?x1xi32>) outs
// CHECK: else
// CHECK: scf.if
// CHECK: affine.min
// CHECK: linalg.matmul
// CHECK: linalg.generic
// CHECK: else
// CHECK: linalg.matmul ins(%a, %b
// CHECK: linalg.generic
// REMARK: has a version for loops of at most ?x1x?
// REMARK: has a version for loops of at most 16x?x?
func.func @layer(%a: tensor<?x5xi32>, %b: tensor<5x?xi32>, %c: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %m = linalg.matmul {lowering_config = {versions = [[0, 1, 0], [16, 0, 0]]}}
      ins(%a, %b : tensor<?x5xi32>, tensor<5x?xi32>) outs(%c : tensor<?x?xi32>) -> tensor<?x?xi32>
  %r = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
      ins(%m : tensor<?x?xi32>) outs(%c : tensor<?x?xi32>) attrs = {lowering_config = {fuse}} {
  ^bb0(%in: i32, %out: i32):
    %square = arith.muli %in, %in : i32
    linalg.yield %square : i32
  } -> tensor<?x?xi32>
  return %r : tensor<?x?xi32>
}

// CHECK-LABEL: @window
// CHECK-NOT: scf.if
// REMARK: it gets no versions: an operand's indices are not plain loops
func.func @window(%x: tensor<20xi32>, %w: tensor<3xi32>, %c: tensor<18xi32>) -> tensor<18xi32> {
  %r = linalg.conv_1d {lowering_config = {versions = [[1, 0]]}}
      ins(%x, %w : tensor<20xi32>, tensor<3xi32>) outs(%c : tensor<18xi32>) -> tensor<18xi32>
  return %r : tensor<18xi32>
}

// CHECK-LABEL: @memrefs
// CHECK-NOT: scf.if
// REMARK: it gets no versions: it is not a linalg op on tensors
func.func @memrefs(%x: memref<?xi32>, %y: memref<?xi32>) {
  linalg.copy {lowering_config = {versions = [[1]]}} ins(%x : memref<?xi32>) outs(%y : memref<?xi32>)
  return
}
