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

// CHECK-LABEL: @f64_is_left_to_libm
// CHECK-NEXT: math.exp
func.func @f64_is_left_to_libm(%x: f64) -> f64 {
  %y = math.exp %x : f64
  return %y : f64
}
