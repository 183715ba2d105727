// RUN: iree-lite-opt %s --split-input-file --vectorize --verify-each --check-semantics --remarks=vectorize 2> %t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK < %t
// RUN: iree-lite-opt %s --split-input-file --vectorize --strict-fp --check-semantics=strict | filecheck %s --check-prefix=STRICT

// Three parts of eight trips take turns, two trips at a time.
// CHECK-LABEL: @three_parts
// CHECK-DAG: %[[TWO:.*]] = arith.constant 2 : index
// CHECK-DAG: %[[PART:.*]] = arith.constant 8 : index
// CHECK-DAG: %[[ALL:.*]] = arith.constant 24 : index
// CHECK: scf.for {{.*}} to %[[PART]] step %[[TWO]]
// CHECK-NEXT: scf.for {{.*}} to %[[ALL]] step %[[PART]]
// STRICT-LABEL: @three_parts
// STRICT: scf.for
// STRICT-NOT: scf.for
// STRICT: return
func.func @three_parts(%x: tensor<24xf32>, %w: tensor<24x4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %r = linalg.vecmat {lowering_config = {vector = [4, 2], lane = 0, lanes = 4, interleave = 3}}
      ins(%x, %w : tensor<24xf32>, tensor<24x4xf32>) outs(%y : tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

// CHECK-LABEL: @across_the_lanes
// CHECK: scf.for
// CHECK-NEXT: scf.for
func.func @across_the_lanes(%x: tensor<24xi32>, %w: tensor<24xi32>, %y: tensor<i32>) -> tensor<i32> {
  %r = linalg.dot {lowering_config = {vector = [6], lane = 0, lanes = 4, interleave = 2}}
      ins(%x, %w : tensor<24xi32>, tensor<24xi32>) outs(%y : tensor<i32>) -> tensor<i32>
  return %r : tensor<i32>
}

// -----

// REMARK: the 'interleave' of its lowering_config is not used: loop 1 does not divide into so many parts of whole steps
func.func @uneven(%x: tensor<24xf32>, %w: tensor<24x4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %r = linalg.vecmat {lowering_config = {vector = [4, 2], lane = 0, lanes = 4, interleave = 8}}
      ins(%x, %w : tensor<24xf32>, tensor<24x4xf32>) outs(%y : tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

// REMARK: the 'interleave' of its lowering_config is not used: it has no reduction that may be reordered
func.func @elementwise(%x: tensor<24xf32>) -> tensor<24xf32> {
  %r = linalg.add {lowering_config = {vector = [4], lane = 0, lanes = 4, interleave = 2}}
      ins(%x, %x : tensor<24xf32>, tensor<24xf32>) outs(%x : tensor<24xf32>) -> tensor<24xf32>
  return %r : tensor<24xf32>
}
