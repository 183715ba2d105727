// RUN: iree-lite-opt %s --expand-narrow-floats --expand-math | iree-opt | filecheck %s

// CHECK-LABEL: @bf16_rounds_in_integers
// CHECK: arith.shli
// CHECK: arith.addf {{.*}} : vector<16xf32>
// CHECK-NOT: arith.truncf
// CHECK: arith.trunci {{.*}} : vector<16xi32> to vector<16xi16>
func.func @bf16_rounds_in_integers(%x: vector<16xbf16>) -> vector<16xbf16> {
  %y = arith.addf %x, %x : vector<16xbf16>
  return %y : vector<16xbf16>
}

// CHECK-LABEL: @relu_needs_no_rounding
// CHECK: arith.maximumf {{.*}} : f32
// CHECK-NEXT: arith.bitcast
// CHECK-NEXT: arith.shrui
func.func @relu_needs_no_rounding(%x: bf16) -> bf16 {
  %zero = arith.constant 0.0 : bf16
  %y = arith.maximumf %x, %zero : bf16
  return %y : bf16
}

// CHECK-LABEL: @f16_has_instructions
// CHECK: arith.extf
// CHECK-NOT: math.exp
// CHECK: math.fma
// CHECK: arith.truncf
func.func @f16_has_instructions(%x: f16) -> f16 {
  %y = math.exp %x : f16
  return %y : f16
}

// CHECK-LABEL: @square
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: return
func.func @square(%x: f32) -> f32 {
  %two = arith.constant 2 : i64
  %y = math.fpowi %x, %two : f32, i64
  return %y : f32
}

// CHECK-LABEL: @f64_is_inline_too
// CHECK-NOT: math.exp
// CHECK: math.fma {{.*}} : f64
// CHECK-NOT: math.exp
// CHECK: return
func.func @f64_is_inline_too(%x: f64) -> f64 {
  %y = math.exp %x : f64
  return %y : f64
}

// CHECK-LABEL: @large_angles_take_a_branch
// CHECK: %[[ANY:.*]] = vector.reduction <or>
// CHECK: scf.if %[[ANY]]
// CHECK: scf.while
// CHECK: } else {
// CHECK-NEXT: scf.yield
// CHECK-NOT: math.tan
func.func @large_angles_take_a_branch(%x: vector<2x8xf32>) -> vector<2x8xf32> {
  %y = math.tan %x : vector<2x8xf32>
  return %y : vector<2x8xf32>
}
