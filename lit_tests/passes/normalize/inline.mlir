// RUN: iree-lite-opt %s --inline --verify-each --verify-diagnostics --check-semantics=strict | filecheck %s

// CHECK-NOT: @double
// CHECK-NOT: @magnitude
func.func private @double(%x: i32) -> i32 {
  %y = arith.addi %x, %x : i32
  return %y : i32
}

func.func private @magnitude(%x: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %negative = arith.cmpi slt, %x, %zero : i32
  cf.cond_br %negative, ^flip, ^keep
^flip:
  %y = arith.subi %zero, %x : i32
  return %y : i32
^keep:
  %z = func.call @double(%x) : (i32) -> i32
  return %z : i32
}

// CHECK: func.func private @never_called
func.func private @never_called() { return }

// CHECK: func.func private @halve
func.func private @halve(%x: i32) -> i32 {
  %one = arith.constant 1 : i32
  %more = arith.cmpi sgt, %x, %one : i32
  %r = scf.if %more -> i32 {
    %half = arith.shrsi %x, %one : i32
    // expected-remark @+1 {{the callee is recursive}}
    %y = func.call @halve(%half) : (i32) -> i32
    scf.yield %y : i32
  } else {
    scf.yield %x : i32
  }
  return %r : i32
}

func.func private @kept() attributes {no_inline} { return }

func.func private @stack() {
  %m = memref.alloca() : memref<4xf32>
  return
}

// CHECK-LABEL: @main
// CHECK-NEXT: arith.addi %x, %x
// CHECK-NEXT: scf.execute_region
// CHECK-NOT: call @double
// CHECK: call @halve
func.func @main(%x: i32, %n: index) -> (i32, i32) {
  %a = func.call @double(%x) : (i32) -> i32
  %b = func.call @magnitude(%a) : (i32) -> i32
  // expected-remark @+1 {{the callee is recursive}}
  %c = func.call @halve(%b) : (i32) -> i32
  // expected-remark @+1 {{no_inline}}
  func.call @kept() : () -> ()
  %c1 = arith.constant 1 : index
  scf.for %i = %c1 to %n step %c1 {
    // expected-remark @+1 {{stack allocations could pile up}}
    func.call @stack() : () -> ()
  }
  return %b, %c : i32, i32
}
