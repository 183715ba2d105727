// RUN: not iree-lite-run %s --check 2>&1 | filecheck %s
// RUN: not iree-lite-run %s --interpret --function=too_far 2>&1 | filecheck %s --check-prefix=INTERPRETED
// RUN: not iree-lite-compile %s 2>&1 | filecheck %s --check-prefix=OBJECT
// RUN: iree-lite-opt %s --convert-flow-to-tensor --generalize --fold-constants | filecheck %s --check-prefix=UNFOLDED

// CHECK: EXEC @all_hold
// CHECK-NEXT: check: every expectation holds
// UNFOLDED-LABEL: @all_hold
// UNFOLDED: math.exp
func.func @all_hold() {
  %x = flow.tensor.dynamic_constant dense<[0.0, 1.0, 0x7FC00000, 0x7F800000]> : tensor<4xf32> -> tensor<?xf32>
  %y = math.exp %x : tensor<?xf32>
  %fixed = tensor.cast %y : tensor<?xf32> to tensor<4xf32>
  // OBJECT: expectations.mlir:[[# @LINE + 1]]:3: error: an object cannot evaluate check.expect_almost_eq_const; use iree-lite-run --check
  check.expect_almost_eq_const(%fixed, dense<[1.0, 2.7183, 0x7FC00000, 0x7F800000]> : tensor<4xf32>) : tensor<4xf32>
  check.expect_almost_eq(%x, %y, atol 0.5, rtol 0.5) : tensor<?xf32>
  check.expect_eq(%y, %y) : tensor<?xf32>

  %narrow = util.unfoldable_constant dense<[7, -8, 5]> : tensor<3xi4>
  %wrapped = arith.addi %narrow, %narrow : tensor<3xi4>
  check.expect_eq_const(%wrapped, dense<[-2, 0, -6]> : tensor<3xi4>) : tensor<3xi4>
  %differs = arith.cmpi ne, %narrow, %wrapped : tensor<3xi4>
  check.expect_all_true(%differs) : tensor<3xi1>
  %two = util.unfoldable_constant 2 : i32
  check.expect_true(%two) : i32
  %zero = arith.subi %two, %two : i32
  check.expect_false(%zero) : i32
  return
}

// CHECK: EXEC @too_far
func.func @too_far() {
  %x = util.unfoldable_constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  // CHECK-NEXT: expectations.mlir:[[# @LINE + 2]]:3: error: check.expect_almost_eq_const: the element at [1, 0] is 3.0 but should be 3.001 (1 of 4 elements differ)
  // INTERPRETED: expectations.mlir:[[# @LINE + 1]]:3: error: check.expect_almost_eq_const: the element at [1, 0] is 3.0
  check.expect_almost_eq_const(%x, dense<[[1.0, 2.00005], [3.001, 4.0]]> : tensor<2x2xf32>) : tensor<2x2xf32>
  return
}

// The relative tolerance is a share of the second operand.
// CHECK: EXEC @relative
func.func @relative() {
  %one = util.unfoldable_constant dense<1.0> : tensor<bf16>
  %two = arith.addf %one, %one : tensor<bf16>
  check.expect_almost_eq(%one, %two, atol 0.0, rtol 0.5) : tensor<bf16>
  // CHECK-NEXT: expectations.mlir:[[# @LINE + 1]]:3: error: check.expect_almost_eq: the value is 2 but should be 1
  check.expect_almost_eq(%two, %one, atol 0.0, rtol 0.5) : tensor<bf16>
  return
}

// CHECK: EXEC @in_a_loop
func.func private @is_not_three(%i: index) {
  %c3 = arith.constant 3 : index
  %other = arith.cmpi ne, %i, %c3 : index
  // CHECK-NEXT: expectations.mlir:[[# @LINE + 1]]:3: error: check.expect_true: the value is False but should be true
  check.expect_true(%other) : i1
  return
}
func.func @in_a_loop() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  scf.for %i = %c0 to %c5 step %c1 {
    func.call @is_not_three(%i) : (index) -> ()
  }
  return
}

// CHECK: EXEC @shapes
func.func @shapes() {
  %x = flow.tensor.dynamic_constant dense<1> : tensor<2xi8> -> tensor<?xi8>
  %y = flow.tensor.dynamic_constant dense<1> : tensor<1xi8> -> tensor<?xi8>
  // CHECK-NEXT: error: check.expect_eq: the shape is [2] but should be [1]
  check.expect_eq(%x, %y) : tensor<?xi8>
  return
}

// CHECK: EXEC @sign_of_zero
func.func @sign_of_zero() {
  %x = util.unfoldable_constant dense<-0.0> : tensor<1xf16>
  // CHECK-NEXT: error: check.expect_eq_const: the element at [0] is -0.0 but should be 0.0
  check.expect_eq_const(%x, dense<0.0> : tensor<1xf16>) : tensor<1xf16>
  return
}

// CHECK: error: 5 of 6 functions failed: @too_far, @relative, @in_a_loop, @shapes, @sign_of_zero
