// RUN: iree-lite-opt %s --generalize --split-input-file --verify-each --verify-diagnostics --check-semantics=strict | filecheck %s

!view = memref<?xf32, strided<[?], offset: ?>>

// Max is clamped to 10, and 1, 4, 7 are three.
// CHECK-LABEL: @constant
// CHECK: memref.subview %m[1, 2] [3, 1] [3, 1]
// CHECK: memref.subview %m[0, 2] [0, 1] [1, 1]
func.func @constant(%m: memref<10x4xf32>, %x: f32) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c99 = arith.constant 99 : index
  %r = linalg.range %c1:%c99:%c3 : !linalg.range
  %v = linalg.slice %m[%r, %c2] : memref<10x4xf32>, !linalg.range, index, !view
  linalg.fill ins(%x : f32) outs(%v : !view)
  %backwards = linalg.range %c3:%c1:%c1 : !linalg.range
  %w = linalg.slice %m[%backwards, %c2] : memref<10x4xf32>, !linalg.range, index, !view
  linalg.fill ins(%x : f32) outs(%w : !view)
  return
}

// CHECK-LABEL: @clear(%m: memref<?xf32>, %r: vector<3xindex>)
func.func private @clear(%m: memref<?xf32>, %r: !linalg.range) {
  %zero = arith.constant 0.0 : f32
  %v = linalg.slice %m[%r] : memref<?xf32>, !linalg.range, !view
  linalg.fill ins(%zero : f32) outs(%v : !view)
  return
}

// CHECK-LABEL: @passed
// CHECK-NOT: linalg.range
func.func @passed(%m: memref<?xf32>, %step: index, %min: index) {
  %c99 = arith.constant 99 : index
  %r = linalg.range %min:%c99:%step : !linalg.range
  func.call @clear(%m, %r) : (memref<?xf32>, !linalg.range) -> ()
  return
}

// -----

func.func private @zero_step(%m: memref<8xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %r = linalg.range %c0:%n:%c0 : !linalg.range
  // expected-error @+1 {{a range needs a positive step}}
  %v = linalg.slice %m[%r] : memref<8xf32>, !linalg.range, memref<?xf32>
  return
}
func.func @main(%x: f32) -> f32 { return %x : f32 }

// -----

func.func private @wrong_layout(%m: memref<8xf32>, %n: index) {
  %c2 = arith.constant 2 : index
  %r = linalg.range %n:%n:%c2 : !linalg.range
  // expected-error @+1 {{this linalg.slice makes a memref<?xf32, strided<[2]}}
  %v = linalg.slice %m[%r] : memref<8xf32>, !linalg.range, memref<?xf32>
  return
}
func.func @main(%x: f32) -> f32 { return %x : f32 }

// -----

func.func private @outside(%m: memref<8xf32>) {
  %c8 = arith.constant 8 : index
  // expected-error @+1 {{out of bounds}}
  %v = linalg.slice %m[%c8] : memref<8xf32>, index, memref<f32, strided<[], offset: ?>>
  return
}
func.func @main(%x: f32) -> f32 { return %x : f32 }
