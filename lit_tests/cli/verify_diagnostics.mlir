// RUN: iree-lite-opt %s --load-pass-plugin=%S/Inputs/passes.py --divide --split-input-file --verify-diagnostics \
// RUN:   | filecheck %s

// CHECK: func.func @below
func.func @below() -> i32 {
  // expected-remark @below {{divided 7}}
  // expected-warning-re @below {{{{[0-9]+}} leaves a remainder}}
  %c = arith.constant 7 : i32
  return %c : i32
}

// -----

// CHECK-NOT: func.func @broken
func.func @broken() -> i32 {
  // expected-error @+1 {{no.such_op}}
  %c = no.such_op : i32
  return %c : i32
}

// ---------- A longer rule does not split the file. ----------
// -----

// CHECK: func.func @above
func.func @above() -> (i32, i32) {
  %c = arith.constant 9 : i32
  // expected-warning @above {{9 leaves}}
  %d = arith.constant 5 : i32  // expected-warning {{5 leaves}}
  return %c, %d : i32, i32
}
