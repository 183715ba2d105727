// RUN: iree-lite-opt %s --expand-narrow-floats --expand-math | iree-opt | filecheck %s

!wide = vector<8xf32>
!narrow = vector<8xbf16>

// CHECK-LABEL: @bf16_rounds_in_integers
// CHECK: arith.shli
// CHECK: arith.addf {{.*}} : vector<16xf32>
// CHECK-NOT: arith.truncf
// CHECK: arith.trunci {{.*}} : vector<16xi32> to vector<16xi16>
func.func @bf16_rounds_in_integers(%x: vector<16xbf16>) -> vector<16xbf16> {
  %y = arith.addf %x, %x : vector<16xbf16>
  return %y : vector<16xbf16>
}

// CHECK-LABEL: @roundings_share_a_test_for_nans
// CHECK: %[[SUM:.*]] = arith.addf
// CHECK: arith.cmpf uno, %arg0, %arg1
// CHECK: arith.cmpf uno, %arg2, %[[SUM]]
// CHECK: scf.if
// CHECK: } else {
// CHECK-NOT: arith.cmpf
// CHECK: vector.transfer_write
// CHECK: vector.transfer_read
// CHECK: arith.cmpf uno
func.func @roundings_share_a_test_for_nans(%x: !wide, %y: !wide, %z: !wide, %in: memref<8xf32>, %out: memref<8xbf16>)
    -> (!narrow, !narrow, !narrow, !narrow) {
  %zero = arith.constant 0 : index
  %pad = arith.constant 0.0 : f32
  %a = arith.truncf %x : !wide to !narrow
  vector.transfer_write %a, %out[%zero] : !narrow, memref<8xbf16>
  %b = arith.truncf %y : !wide to !narrow
  %c = arith.truncf %z : !wide to !narrow
  %sum = arith.addf %x, %y : !wide
  %d = arith.truncf %sum : !wide to !narrow
  // This read may see the write, so it stays behind it.
  %w = vector.transfer_read %in[%zero], %pad : memref<8xf32>, !wide
  %e = arith.truncf %w : !wide to !narrow
  return %b, %c, %d, %e : !narrow, !narrow, !narrow, !narrow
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
