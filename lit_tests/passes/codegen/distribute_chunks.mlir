// RUN: iree-lite-opt %s --distribute --verify-each --check-semantics=strict --remarks 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK < %t
// RUN: iree-lite-opt %s --distribute --strict-fp | filecheck %s --check-prefix=STRICT

#same = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

// CHECK-LABEL: @two_loops
// CHECK: scf.forall (%{{.*}}, %{{.*}}) = (0, 0) to (12, 40) step (4, 16)
// CHECK: scf.if
// CHECK: linalg.matmul {{.*}} -> tensor<4x16xi32>
// CHECK: else
// CHECK: linalg.matmul {{.*}} -> tensor<4x8xi32>
// REMARK: split into chunks of 4 along loop 0, and 16 along loop 1
func.func @two_loops(%a: tensor<12x5xi32>, %b: tensor<5x40xi32>, %c: tensor<12x40xi32>) -> tensor<12x40xi32> {
  %r = linalg.matmul {lowering_config = {chunks = [4, 16, 0]}}
      ins(%a, %b : tensor<12x5xi32>, tensor<5x40xi32>) outs(%c : tensor<12x40xi32>) -> tensor<12x40xi32>
  return %r : tensor<12x40xi32>
}

// Each chunk starts from the identity. The initial value counts once, in the total.
// CHECK-LABEL: @partial_results
// CHECK: %[[LEAST:.*]] = arith.constant -2147483648
// CHECK: %[[PARTS:.*]] = scf.forall {{.*}} -> (tensor<3x6xi32>)
// CHECK: linalg.yield %[[LEAST]]
// CHECK: scf.forall.in_parallel
// CHECK: linalg.generic {{.*}} ins(%[[PARTS]] : tensor<3x6xi32>) outs(%init : tensor<6xi32>)
// CHECK: arith.maxsi
func.func @partial_results(%x: tensor<6x40xi32>, %init: tensor<6xi32>) -> tensor<6xi32> {
  %r = linalg.generic {indexing_maps = [#same, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<6x40xi32>) outs(%init : tensor<6xi32>) attrs = {lowering_config = {chunks = [3, 16]}} {
  ^bb0(%in: i32, %most: i32):
    %next = arith.maxsi %in, %most : i32
    linalg.yield %next : i32
  } -> tensor<6xi32>
  return %r : tensor<6xi32>
}

// CHECK-LABEL: @float_sum
// CHECK: scf.forall
// STRICT-LABEL: @float_sum
// STRICT-NOT: scf.forall
func.func @float_sum(%x: tensor<64xf32>, %init: tensor<f32>) -> tensor<f32> {
  %r = linalg.dot {lowering_config = {chunks = [16]}}
      ins(%x, %x : tensor<64xf32>, tensor<64xf32>) outs(%init : tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}

// CHECK-LABEL: @in_order
// CHECK-NOT: scf.forall
// STRICT-LABEL: @in_order
// REMARK: loop 1 is not split between threads: its trips have to run in order
func.func @in_order(%x: tensor<6x40xi32>, %init: tensor<6xi32>) -> tensor<6xi32> {
  %r = linalg.generic {indexing_maps = [#same, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<6x40xi32>) outs(%init : tensor<6xi32>) attrs = {lowering_config = {chunks = [0, 16]}} {
  ^bb0(%in: i32, %last: i32):
    %next = arith.subi %in, %last : i32
    linalg.yield %next : i32
  } -> tensor<6xi32>
  return %r : tensor<6xi32>
}
