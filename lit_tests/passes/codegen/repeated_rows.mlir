// RUN: iree-lite-opt %s --vectorize --verify-each --check-semantics=strict -o %t
// RUN: filecheck %s < %t
// RUN: iree-lite-run %t --check --input="5x3xf32=1 2 3 4 5 6 7 8 9 1 2 3 4 5 7" --input=3x4xf32=2 --input=5x4xf32=1

// Whole tiles of six rows, then tiles of three, whose last row may be the one before again, then one row.
// CHECK: scf.for
// CHECK: scf.for {{.*}} -> ({{(vector<4xf32>, ){5}vector<4xf32>}})
// CHECK: scf.for
// CHECK: affine.min
// CHECK: scf.for {{.*}} -> (vector<4xf32>, vector<4xf32>, vector<4xf32>)
// CHECK: scf.for
// CHECK: scf.for {{.*}} -> (vector<4xf32>)
// CHECK-NOT: scf.for
func.func @rows(%a: tensor<?x3xf32>, %b: tensor<3x4xf32>, %c: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %r = linalg.matmul {lowering_config = {vector = [6, 4, 1], lane = 1, lanes = 4, overlap = [0]}}
      ins(%a, %b : tensor<?x3xf32>, tensor<3x4xf32>) outs(%c : tensor<?x4xf32>) -> tensor<?x4xf32>
  return %r : tensor<?x4xf32>
}
