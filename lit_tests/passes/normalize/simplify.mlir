// RUN: iree-lite-opt %s --simplify --verify-each --check-semantics=strict | filecheck %s

#line = {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}

// CHECK-LABEL: @nested_branches
// CHECK-NOT: scf.if
// CHECK-COUNT-2: arith.select
// CHECK-NOT: tensor.insert
func.func @nested_branches(%x: tensor<9xi32>, %n: i32, %flag: i1) -> tensor<9xi32> {
  %r = linalg.generic #line outs(%x : tensor<9xi32>) {
  ^bb0(%a: i32):
    %less = arith.cmpi slt, %a, %n : i32
    %y = scf.if %less -> i32 {
      %z = scf.if %flag -> i32 {
        %square = arith.muli %a, %a : i32
        scf.yield %square : i32
      } else {
        scf.yield %n : i32
      }
      scf.yield %z : i32
    } else {
      scf.yield %a : i32
    }
    linalg.yield %y : i32
  } -> tensor<9xi32>
  %c0 = arith.constant 0 : index
  %unused = tensor.insert %n into %r[%c0] : tensor<9xi32>
  return %r : tensor<9xi32>
}

// The branch keeps the division from trapping.
// CHECK-LABEL: @guarded_division
// CHECK: scf.if
func.func @guarded_division(%x: tensor<9xi32>, %n: i32) -> tensor<9xi32> {
  %zero = arith.constant 0 : i32
  %r = linalg.generic #line outs(%x : tensor<9xi32>) {
  ^bb0(%a: i32):
    %is_zero = arith.cmpi eq, %a, %zero : i32
    %y = scf.if %is_zero -> i32 {
      scf.yield %zero : i32
    } else {
      %quotient = arith.divui %n, %a : i32
      scf.yield %quotient : i32
    }
    linalg.yield %y : i32
  } -> tensor<9xi32>
  return %r : tensor<9xi32>
}

// Two tensors only change places, and are equal. The third is swapped with a different one.
// CHECK-LABEL: @carried_in_vain
// CHECK: scf.while {{.*}} -> (index, tensor<3xi32>, tensor<3xi32>) {
// CHECK: return %x, %x, %{{.*}}, %{{.*}} :
!t = tensor<3xi32>
func.func @carried_in_vain(%x: !t, %y: !t) -> (!t, !t, !t, !t) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r:5 = scf.while (%a = %x, %i = %c0, %b = %x, %c = %x, %d = %y) : (!t, index, !t, !t, !t) -> (!t, index, !t, !t, !t) {
    %goes_on = arith.cmpi slt, %i, %c3 : index
    scf.condition(%goes_on) %a, %i, %b, %c, %d : !t, index, !t, !t, !t
  } do {
  ^bb0(%a: !t, %i: index, %b: !t, %c: !t, %d: !t):
    %next = arith.addi %i, %c1 : index
    scf.yield %b, %next, %a, %d, %c : !t, index, !t, !t, !t
  }
  return %r#0, %r#2, %r#3, %r#4 : !t, !t, !t, !t
}
