// RUN: iree-lite-opt %s --bufferize --verify-each --check-semantics=strict | filecheck %s

!whole = tensor<6x5xf32>
!row = tensor<5xf32>

// One row is saved, and the matrix is only copied into the result.
// CHECK-LABEL: @swap_rows
// CHECK: scf.for
// CHECK-NOT: memref.alloc() : memref<6x5xf32>
// CHECK: memref.alloc() : memref<5xf32>
// CHECK-NOT: memref.alloc
// CHECK: return
func.func @swap_rows(%x: !whole) -> !whole {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %r = scf.for %i = %c0 to %c6 step %c1 iter_args(%t = %x) -> !whole {
    %j = affine.apply affine_map<(i) -> ((i * 4) mod 6)>(%i)
    %upper = tensor.extract_slice %t[%i, 0] [1, 5] [1, 1] : !whole to !row
    %lower = tensor.extract_slice %t[%j, 0] [1, 5] [1, 1] : !whole to !row
    %half = tensor.insert_slice %lower into %t[%i, 0] [1, 5] [1, 1] : !row into !whole
    %both = tensor.insert_slice %upper into %half[%j, 0] [1, 5] [1, 1] : !row into !whole
    scf.yield %both : !whole
  }
  return %r : !whole
}

// A slice from before a loop is saved before the loop, and not in each trip.
// CHECK-LABEL: @spread_a_row
// CHECK: memref.alloc() : memref<5xf32>
// CHECK: scf.for
// CHECK-NOT: memref.alloc
// CHECK: return
func.func @spread_a_row(%x: !whole) -> !whole {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %zero = arith.constant 0.0 : f32
  %y = tensor.insert %zero into %x[%c1, %c1] : !whole
  %row = tensor.extract_slice %y[1, 0] [1, 5] [1, 1] : !whole to !row
  %r = scf.for %i = %c0 to %c5 step %c1 iter_args(%t = %y) -> !whole {
    %next = tensor.insert_slice %row into %t[0, %i] [5, 1] [1, 1] : !row into !whole
    scf.yield %next : !whole
  }
  return %r : !whole
}

// An op reads its own input from the copy.
// CHECK-LABEL: @overlapping_input
// CHECK: %[[SAVED:.*]] = memref.alloc() : memref<5xf32>
// CHECK: linalg.generic {{.*}} ins(%[[SAVED]] :
// CHECK: %[[BLOCK:.*]] = memref.alloc() : memref<3x3xf32>
// CHECK: memref.copy %{{.*}}, %[[BLOCK]]
// CHECK: memref.copy %[[BLOCK]],
func.func @overlapping_input(%x: !whole, %v: f32) -> !whole {
  %c1 = arith.constant 1 : index
  %y = tensor.insert %v into %x[%c1, %c1] : !whole
  %row = tensor.extract_slice %y[1, 0] [1, 5] [1, 1] : !whole to !row
  %z = linalg.generic {iterator_types = ["parallel", "parallel"], indexing_maps = [
      affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>]} ins(%row : !row) outs(%y : !whole) {
  ^bb0(%a: f32, %old: f32):
    %less = arith.subf %old, %a : f32
    linalg.yield %less : f32
  } -> !whole
  %block = tensor.extract_slice %z[0, 0] [3, 3] [1, 1] : !whole to tensor<3x3xf32>
  %r = tensor.insert_slice %block into %z[1, 1] [3, 3] [1, 1] : tensor<3x3xf32> into !whole
  return %r : !whole
}
