// RUN: iree-lite-opt %s --canonicalize --verify-each --check-semantics=strict -o %t
// RUN: filecheck %s < %t
// RUN: iree-lite-opt %t --canonicalize | diff %t -

!d = tensor<?xf32>

// Only the first two are identities for -0 and NaN.
// CHECK-LABEL: @floats
// CHECK: %c = arith.addf %x, %zero
// CHECK-NEXT: %d = arith.mulf %x, %zero
// CHECK-NEXT: %e = arith.subf %x, %x
// CHECK-NEXT: arith.truncf
// CHECK-NEXT: arith.extf
// CHECK-NEXT: return %x,
func.func @floats(%x: f32) -> (f32, f32, f32, f32, f32) {
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %a = arith.mulf %one, %x : f32
  %b = arith.subf %a, %zero : f32
  %c = arith.addf %x, %zero : f32
  %d = arith.mulf %x, %zero : f32
  %e = arith.subf %x, %x : f32
  %narrow = arith.truncf %x : f32 to bf16
  %f = arith.extf %narrow : bf16 to f32
  return %b, %c, %d, %e, %f : f32, f32, f32, f32, f32
}

// CHECK-LABEL: @integers
// CHECK-DAG: arith.constant dense<[4, 9]>
// CHECK-DAG: %[[SIX:.*]] = arith.constant 6
// CHECK: %[[R:.*]] = arith.addi %x, %[[SIX]]
// CHECK-NEXT: return %[[R]],
func.func @integers(%x: i32, %y: i32) -> (i32, tensor<2xi8>) {
  %c3 = arith.constant 3 : i32
  %a = arith.addi %c3, %x : i32
  %b = arith.addi %a, %c3 : i32
  %zero = arith.xori %y, %y : i32
  %c = arith.ori %b, %zero : i32
  %same = arith.cmpi sle, %y, %y : i32
  %r = arith.select %same, %c, %y : i32
  %v = arith.constant dense<[2, -3]> : tensor<2xi8>
  %w = arith.muli %v, %v : tensor<2xi8>
  return %r, %w : i32, tensor<2xi8>
}

// CHECK-LABEL: @affine
// CHECK: affine.apply affine_map<(d0) -> (d0 * 2 + 1)>(%n)
// CHECK-NOT: affine.
// CHECK-NOT: scf.if
func.func @affine(%n: index) -> index {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %a = affine.apply affine_map<(i)[s] -> (i * 8 + s - 3)>(%n)[%c8]
  %b = affine.apply affine_map<(i) -> (i floordiv 4)>(%a)
  %r = scf.for %i = %c0 to %c32 step %c8 iter_args(%sum = %b) -> index {
    %size = affine.min affine_map<(i) -> (8, 32 - i)>(%i)
    %inside = arith.cmpi ult, %i, %c32 : index
    %next = scf.if %inside -> index {
      %more = arith.muli %sum, %size : index
      scf.yield %more : index
    } else {
      scf.yield %sum : index
    }
    scf.yield %next : index
  }
  return %r : index
}

// CHECK-LABEL: @static_shapes
// CHECK-NOT: ?
// CHECK: %[[R:.*]] = tensor.collapse_shape
// CHECK-NEXT: return %[[R]], %{{.*}} : tensor<12xf32>, index
func.func @static_shapes(%x: tensor<9xf32>, %c: f32) -> (tensor<12xf32>, index) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %d = tensor.cast %x : tensor<9xf32> to !d
  %s = tensor.extract_slice %d[%c2] [%c4] [%c2] : !d to !d
  %p = tensor.pad %s low[%c4] high[%c4] {
  ^bb0(%i: index):
    tensor.yield %c : f32
  } : !d to !d
  %n = tensor.dim %p, %c0 : !d
  %e = tensor.empty(%n) : !d
  %m = linalg.map {arith.mulf} ins(%p, %p : !d, !d) outs(%e : !d)
  %i = tensor.insert_slice %s into %m[%c0] [%c4] [1] : !d into !d
  %rows = arith.divui %n, %c4 : index
  %w = tensor.expand_shape %i [[0, 1]] output_shape [%rows, 4] : !d into tensor<?x4xf32>
  %square = linalg.map {arith.addf} ins(%w, %w : tensor<?x4xf32>, tensor<?x4xf32>) outs(%w : tensor<?x4xf32>)
  %f = tensor.collapse_shape %square [[0, 1]] : tensor<?x4xf32> into !d
  %r = tensor.cast %f : !d to tensor<12xf32>
  return %r, %n : tensor<12xf32>, index
}

// CHECK-LABEL: @nothing_to_do
// CHECK-NEXT: return %x, %c
func.func @nothing_to_do(%x: !d, %y: !d, %c: f32) -> (!d, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : !d
  %s = tensor.extract_slice %x[0] [%n] [1] : !d to !d
  %p = tensor.pad %s low[%c0] high[0] {
  ^bb0(%i: index):
    tensor.yield %c : f32
  } : !d to !d
  %w = tensor.expand_shape %p [[0, 1]] output_shape [%n, 1] : !d into tensor<?x1xf32>
  %f = tensor.collapse_shape %w [[0, 1]] : tensor<?x1xf32> into !d
  %copy = linalg.copy ins(%f : !d) outs(%y : !d) -> !d
  %part = tensor.extract_slice %copy[1] [2] [1] : !d to tensor<2xf32>
  %back = tensor.insert_slice %part into %copy[1] [2] [1] : tensor<2xf32> into !d
  %filled = linalg.fill ins(%c : f32) outs(%y : !d) -> !d
  %one = tensor.extract %filled[%c1] : !d
  return %back, %one : !d, f32
}

// CHECK-LABEL: @slices
// CHECK-NEXT: tensor.extract_slice %x[3, 2, 5] [2, 1, 1] [4, 1, 1] : tensor<9x4x8xf32> to tensor<2xf32>
// CHECK-NEXT: tensor.collapse_shape %x {{.*}} into tensor<36x8xf32>
func.func @slices(%x: tensor<9x4x8xf32>) -> (tensor<2xf32>, tensor<36x8xf32>) {
  %a = tensor.extract_slice %x[1, 2, 3] [4, 1, 5] [2, 1, 1] : tensor<9x4x8xf32> to tensor<4x5xf32>
  %b = tensor.extract_slice %a[1, 2] [2, 1] [2, 1] : tensor<4x5xf32> to tensor<2xf32>
  %flat = tensor.collapse_shape %x [[0, 1, 2]] : tensor<9x4x8xf32> into tensor<288xf32>
  %rows = tensor.expand_shape %flat [[0, 1]] output_shape [36, 8] : tensor<288xf32> into tensor<36x8xf32>
  return %b, %rows : tensor<2xf32>, tensor<36x8xf32>
}

// CHECK-LABEL: @loops
// CHECK: %once = arith.muli %x, %x
// CHECK-NEXT: scf.for {{.*}} -> (i32) {
// CHECK-NEXT: arith.addi %{{.*}}, %x
// CHECK-NEXT: scf.yield
func.func @loops(%x: i32, %n: index) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = scf.for %i = %n to %n step %c1 iter_args(%v = %x) -> i32 {
    %never = arith.subi %v, %x : i32
    scf.yield %never : i32
  }
  %b = scf.for %i = %c0 to %c1 step %c1 iter_args(%v = %a) -> i32 {
    %once = arith.muli %v, %v : i32
    scf.yield %once : i32
  }
  %r:3 = scf.for %i = %c0 to %n step %c1 iter_args(%idle = %x, %sum = %b, %same = %x) -> (i32, i32, i32) {
    %twice = arith.addi %idle, %idle : i32
    %next = arith.addi %sum, %same : i32
    scf.yield %twice, %next, %same : i32, i32, i32
  }
  return %r#1 : i32
}

// CHECK-LABEL: @memrefs
// CHECK-NEXT: %[[VIEW:.*]] = memref.subview %m[2] [2] [1] : memref<8xf32> to memref<2xf32, strided<[1], offset: 2>>
// CHECK-NEXT: linalg.fill ins(%c : f32) outs(%[[VIEW]]
// CHECK-NEXT: return
func.func @memrefs(%m: memref<8xf32>, %c: f32) {
  %c2 = arith.constant 2 : index
  %d = memref.cast %m : memref<8xf32> to memref<?xf32>
  %v = memref.subview %d[%c2] [%c2] [1] : memref<?xf32> to memref<?xf32, strided<[1], offset: ?>>
  linalg.fill ins(%c : f32) outs(%v : memref<?xf32, strided<[1], offset: ?>>)
  %unused = memref.load %m[%c2] : memref<8xf32>
  memref.copy %m, %d : memref<8xf32> to memref<?xf32>
  return
}

// Code that must never run stays valid.
// CHECK-LABEL: @undefined
// CHECK: tensor.extract_slice %x[%c9]
// CHECK: tensor.empty(%minus)
// CHECK: arith.divsi
func.func private @undefined(%x: tensor<4xf32>) -> (tensor<2xf32>, !d, index) {
  %c0 = arith.constant 0 : index
  %c9 = arith.constant 9 : index
  %minus = arith.constant -1 : index
  %s = tensor.extract_slice %x[%c9] [2] [1] : tensor<4xf32> to tensor<2xf32>
  %e = tensor.empty(%minus) : !d
  %q = arith.divsi %c9, %c0 : index
  return %s, %e, %q : tensor<2xf32>, !d, index
}
