// RUN: iree-lite-opt %s --cse --verify-each --check-semantics=strict | filecheck %s

// CHECK-LABEL: @values
// CHECK: return %a, %a, %zero, %minus, %d, %e
func.func @values(%x: i32, %y: i32) -> (i32, i32, f32, f32, i32, i32) {
  %a = arith.addi %x, %y : i32
  %b = arith.addi %y, %x : i32
  %zero = arith.constant 0.0 : f32
  %minus = arith.constant -0.0 : f32
  %d = arith.subi %x, %y : i32
  %e = arith.subi %y, %x : i32
  return %a, %b, %zero, %minus, %d, %e : i32, i32, f32, f32, i32, i32
}

// CHECK-LABEL: @memory
// CHECK: arith.muli %a, %a
// CHECK: %inside = memref.load
// CHECK: %after = memref.load
// CHECK-COUNT-2: memref.alloca
func.func @memory(%m: memref<i32>, %n: index) -> (i32, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = memref.load %m[] : memref<i32>
  %b = memref.load %m[] : memref<i32>
  %square = arith.muli %a, %b : i32
  scf.for %i = %c0 to %n step %c1 {
    %inside = memref.load %m[] : memref<i32>
    %more = arith.addi %inside, %square : i32
    memref.store %more, %m[] : memref<i32>
  }
  %after = memref.load %m[] : memref<i32>
  %p = memref.alloca() : memref<i32>
  %q = memref.alloca() : memref<i32>
  memref.store %a, %p[] : memref<i32>
  memref.store %after, %q[] : memref<i32>
  %r = memref.load %p[] : memref<i32>
  return %r, %after : i32, i32
}

// CHECK-LABEL: @regions
// CHECK: scf.yield %outer
// CHECK: %late = arith.muli
// CHECK: return %a, %a, %c
func.func @regions(%t: tensor<4xi32>, %x: i32, %if: i1) -> (tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, i32, i32, i32) {
  %a = linalg.map {arith.addi} ins(%t, %t : tensor<4xi32>, tensor<4xi32>) outs(%t : tensor<4xi32>)
  %b = linalg.map {arith.addi} ins(%t, %t : tensor<4xi32>, tensor<4xi32>) outs(%t : tensor<4xi32>)
  %c = linalg.map {arith.muli} ins(%t, %t : tensor<4xi32>, tensor<4xi32>) outs(%t : tensor<4xi32>)
  %outer = arith.addi %x, %x : i32
  %r = scf.if %if -> i32 {
    %same = arith.addi %x, %x : i32
    scf.yield %same : i32
  } else {
    %early = arith.muli %x, %x : i32
    scf.yield %early : i32
  }
  %late = arith.muli %x, %x : i32
  return %a, %b, %c, %outer, %r, %late : tensor<4xi32>, tensor<4xi32>, tensor<4xi32>, i32, i32, i32
}
