// RUN: iree-lite-opt %s --load-pass-plugin=%S/my_pass.py --div-to-mul --check-semantics=strict --verify-diagnostics | filecheck %s
func.func @f(%x: f32) -> f32 {
  %four = arith.constant 4.0 : f32
  %y = arith.divf %x, %four : f32  // CHECK: arith.mulf
  %z = arith.divf %four, %y : f32  // expected-remark {{may not be exact}}
  return %z : f32
}
