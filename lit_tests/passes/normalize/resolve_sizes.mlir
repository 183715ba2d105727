// RUN: iree-lite-opt %s --generalize --resolve-sizes --verify-each --check-semantics | filecheck %s

!v = tensor<?xf32>
!m = tensor<?x?xf32>

// The sum needs equal sizes. That is checked first, and both temporaries then have one size.
// CHECK-LABEL: @checked_on_entry
// CHECK: cf.assert %{{.*}}, "the sizes must satisfy arg1.shape[0] == arg0.shape[0]"
// CHECK-NOT: cf.assert
// CHECK: tensor.empty(%[[N:.*]]) :
// CHECK-NOT: cf.assert
// CHECK: tensor.empty(%[[N]]) :
// CHECK-NOT: cf.assert
// CHECK: return
func.func @checked_on_entry(%x: !v, %y: !v) -> !v {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : !v
  %e = tensor.empty(%n) : !v
  %a = linalg.abs ins(%x : !v) outs(%e : !v) -> !v
  %k = tensor.dim %y, %c0 : !v
  %f = tensor.empty(%k) : !v
  %b = linalg.abs ins(%y : !v) outs(%f : !v) -> !v
  %r = linalg.add ins(%a, %b : !v, !v) outs(%e : !v) -> !v
  return %r : !v
}

// The program's own assertion moves up, keeps its message, and makes a second check needless.
// CHECK-LABEL: @own_assertion
// CHECK-NOT: linalg
// CHECK: cf.assert %{{.*}}, "mismatch"
// CHECK-NOT: cf.assert
// CHECK: return
func.func @own_assertion(%x: !v, %y: !v) -> !v {
  %c0 = arith.constant 0 : index
  %a = linalg.abs ins(%x : !v) outs(%x : !v) -> !v
  %n = tensor.dim %a, %c0 : !v
  %k = tensor.dim %y, %c0 : !v
  %same = arith.cmpi eq, %n, %k : index
  cf.assert %same, "mismatch"
  %r = linalg.add ins(%a, %y : !v, !v) outs(%a : !v) -> !v
  return %r : !v
}

// An importer's reshape to [b, -1, 2, 4]: the quotient cancels, and the detour through one axis goes.
// CHECK-LABEL: @inferred_size
// CHECK-NOT: {{arith.div|cf.assert|collapse_shape}}
// CHECK: tensor.expand_shape %x {{\[}}[0], [1], [2, 3]]
// CHECK-NEXT: return
func.func @inferred_size(%x: tensor<?x?x8xf32>) -> tensor<?x?x2x4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : i64
  %c4 = arith.constant 4 : i64
  %c8 = arith.constant 8 : i64
  %batch = tensor.dim %x, %c0 : tensor<?x?x8xf32>
  %length = tensor.dim %x, %c1 : tensor<?x?x8xf32>
  %b = arith.index_cast %batch : index to i64
  %s = arith.index_cast %length : index to i64
  %known = arith.muli %b, %c8 : i64
  %total = arith.muli %known, %s : i64
  %rest = arith.divui %total, %known : i64
  %shape = tensor.from_elements %b, %rest, %c2, %c4 : tensor<4xi64>
  %r = tensor.reshape %x(%shape) : (tensor<?x?x8xf32>, tensor<4xi64>) -> tensor<?x?x2x4xf32>
  return %r : tensor<?x?x2x4xf32>
}

// CHECK-LABEL: @static_size_of_a_shape
// CHECK-NEXT: %[[SIZE:.*]] = arith.constant dense<8> : tensor<1xi64>
// CHECK-NEXT: return %[[SIZE]]
func.func @static_size_of_a_shape(%x: tensor<?x8xf32>) -> tensor<1xi64> {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : i64
  %rows = tensor.dim %x, %c0 : tensor<?x8xf32>
  %n = arith.index_cast %rows : index to i64
  %shape = tensor.from_elements %n, %c8 : tensor<2xi64>
  %r = tensor.extract_slice %shape[1] [1] [1] : tensor<2xi64> to tensor<1xi64>
  return %r : tensor<1xi64>
}

// CHECK-LABEL: @after_a_side_effect
// CHECK-NOT: cf.assert
// CHECK: memref.store
// CHECK: cf.assert
func.func @after_a_side_effect(%x: !v, %y: !v, %log: memref<f32>, %value: f32) -> !v {
  memref.store %value, %log[] : memref<f32>
  %r = linalg.add ins(%x, %y : !v, !v) outs(%x : !v) -> !v
  return %r : !v
}

// CHECK-LABEL: @in_a_branch
// CHECK-NOT: cf.assert
// CHECK: scf.if
// CHECK: cf.assert %{{.*}}, "linalg.generic: sizes that must be equal differ"
// CHECK-NOT: cf.assert
// CHECK: return
func.func @in_a_branch(%x: !v, %y: !v, %adds: i1) -> !v {
  %r = scf.if %adds -> !v {
    %a = linalg.add ins(%x, %y : !v, !v) outs(%x : !v) -> !v
    %b = linalg.mul ins(%a, %y : !v, !v) outs(%x : !v) -> !v
    scf.yield %b : !v
  } else {
    scf.yield %x : !v
  }
  return %r : !v
}

// Each window of stride 2 is proved to stay inside, and the two halvings become one division.
// CHECK-LABEL: @strided_twice
// CHECK-NOT: cf.assert
// CHECK: affine.apply affine_map<(d0) -> ((d0 + 3) floordiv 4)>
// CHECK-NOT: cf.assert
// CHECK: return
func.func @strided_twice(%x: !v) -> !v {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : !v
  %half = affine.apply affine_map<(n) -> ((n + 1) floordiv 2)>(%n)
  %a = tensor.extract_slice %x[0] [%half] [2] : !v to !v
  %k = tensor.dim %a, %c0 : !v
  %quarter = affine.apply affine_map<(n) -> ((n + 1) floordiv 2)>(%k)
  %r = tensor.extract_slice %a[0] [%quarter] [2] : !v to !v
  return %r : !v
}

// CHECK-LABEL: @longer_than_a_table
// CHECK: cf.assert %{{.*}}, "the sizes must satisfy arg0.shape[0] <= 512"
// CHECK-NOT: cf.assert
func.func @longer_than_a_table(%x: !v, %table: tensor<512xf32>) -> !v {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : !v
  %clamped = affine.min affine_map<(n) -> (n, 512)>(%n)
  %part = tensor.extract_slice %table[0] [%clamped] [1] : tensor<512xf32> to !v
  %r = linalg.add ins(%x, %part : !v, !v) outs(%x : !v) -> !v
  return %r : !v
}
