// DEFINE: %{opt} = iree-lite-opt %s --verify-each --check-semantics=strict
// RUN: %{opt} --peel-loops --verify-diagnostics | filecheck %s
// RUN: %{opt} --peel-loops=skip-partial=false | filecheck %s --check-prefix=ALL

#size = affine_map<(i)[n, step] -> (step, n - i)>

// CHECK-LABEL: @nest
// CHECK-NOT: affine.min
// CHECK-COUNT-4: scf.for
// CHECK: affine.min
// ALL-LABEL: @nest
// ALL-NOT: affine.min
// ALL: return
func.func @nest(%rows: index, %columns: index) -> index {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %r = scf.for %i = %c0 to %rows step %c2 iter_args(%sum = %c0) -> index {
    %height = affine.min #size(%i)[%rows, %c2]
    %s = scf.for %j = %c0 to %columns step %rows iter_args(%inner = %sum) -> index {
      %width = affine.min #size(%j)[%columns, %rows]
      %area = arith.muli %height, %width : index
      %next = arith.addi %inner, %area : index
      scf.yield %next : index
    }
    scf.yield %s : index
  }
  return %r : index
}

// CHECK-LABEL: @static
// CHECK: %[[SPLIT:.*]] = arith.constant 17
// CHECK: scf.for %{{.*}} = %c1 to %[[SPLIT]]
// CHECK-NEXT: arith.constant -8
// CHECK: scf.for %{{.*}} = %[[SPLIT]] to %c20
// CHECK-NEXT: arith.constant -3
// CHECK-COUNT-2: scf.for
// CHECK-NOT: scf.for
func.func @static(%x: index) -> index {
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c9 = arith.constant 9 : index
  %c20 = arith.constant 20 : index
  %r = scf.for %i = %c1 to %c20 step %c8 iter_args(%sum = %x) -> index {
    %negated = affine.max affine_map<(i) -> (-8, i - 20)>(%i)
    %next = arith.subi %negated, %sum : index
    scf.yield %next : index
  }
  scf.for %i = %c1 to %c9 step %c8 {}
  // expected-remark @+1 {{no whole step}}
  scf.for %i = %c1 to %c8 step %c8 {}
  return %r : index
}

// CHECK-LABEL: @narrow_counter
// CHECK-COUNT-2: scf.for
func.func @narrow_counter(%lb: i32, %ub: i32) -> i32 {
  %c3 = arith.constant 3 : i32
  %r = scf.for %i = %lb to %ub step %c3 iter_args(%sum = %c3) -> i32 : i32 {
    %next = arith.addi %sum, %i : i32
    scf.yield %next : i32
  }
  return %r : i32
}
