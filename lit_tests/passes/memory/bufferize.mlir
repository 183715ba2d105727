// RUN: iree-lite-opt %s --bufferize --split-input-file --verify-each --check-semantics=strict --verify-diagnostics -o %t
// RUN: filecheck %s --input-file %t
// RUN: not grep tensor %t

!t = tensor<8xi32>
!half = tensor<4xi32>
!any = tensor<?xi32>
#line = affine_map<(i) -> (i)>
#update = {indexing_maps = [#line, #line], iterator_types = ["parallel"]}

// Each half is computed where it is wanted.
// CHECK-LABEL: @no_copies
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.copy
func.func @no_copies(%x: !half, %c: i32) -> !t {
  %whole = tensor.empty() : !t
  %e = tensor.empty() : !half
  %low = linalg.copy ins(%x : !half) outs(%e : !half) -> !half
  %a = tensor.insert_slice %low into %whole[0] [4] [1] : !half into !t
  %high = linalg.fill ins(%c : i32) outs(%e : !half) -> !half
  %b = tensor.insert_slice %high into %a[4] [4] [1] : !half into !t
  return %b : !t
}

// CHECK-LABEL: @argument_is_kept
// CHECK-NEXT: arith.constant
// CHECK-NEXT: memref.copy %x, %[[RESULT:.*]] :
// CHECK-NEXT: memref.store %c, %[[RESULT]][
func.func @argument_is_kept(%x: !t, %c: i32) -> !t {
  %i = arith.constant 3 : index
  // expected-remark @+1 {{its destination is copied first}}
  %r = tensor.insert %c into %x[%i] : !t
  return %r : !t
}

// CHECK-LABEL: @old_value_is_read_later
// CHECK: memref.copy
// CHECK: memref.store
// CHECK: memref.load
func.func @old_value_is_read_later(%x: !t, %c: i32) -> (!t, i32) {
  %i = arith.constant 3 : index
  %own = linalg.copy ins(%x : !t) outs(%x : !t) -> !t
  %new = tensor.insert %c into %own[%i] : !t
  %old = tensor.extract %own[%i] : !t
  return %new, %old : !t, i32
}

// An op may overwrite an input that it reads in step, but not one that it reads backwards.
// CHECK-LABEL: @own_input
// CHECK: linalg.generic {{.*}} ins(%[[OWN:[^ ]*]] : {{.*}}) outs(%[[OWN]] :
// CHECK-NOT: outs(%[[OWN]] :
// CHECK: return
func.func @own_input(%x: !t) -> !t {
  %own = linalg.copy ins(%x : !t) outs(%x : !t) -> !t
  %squares = linalg.generic #update ins(%own : !t) outs(%own : !t) {
  ^bb0(%a: i32, %o: i32):
    %p = arith.muli %a, %o : i32
    linalg.yield %p : i32
  } -> !t
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (7 - i)>, #line], iterator_types = ["parallel"]}
      ins(%squares : !t) outs(%squares : !t) {
  ^bb0(%a: i32, %o: i32):
    %d = arith.subi %a, %o : i32
    linalg.yield %d : i32
  } -> !t
  return %r : !t
}

// CHECK-LABEL: @overlapping_shift
// CHECK-COUNT-2: memref.copy
func.func @overlapping_shift(%x: !t) -> !t {
  %own = linalg.copy ins(%x : !t) outs(%x : !t) -> !t
  %part = tensor.extract_slice %own[0] [4] [1] : !t to !half
  %r = tensor.insert_slice %part into %own[1] [4] [1] : !half into !t
  return %r : !t
}

// A slice is updated in place, but a tensor from outside the loop is needed again on the next trip.
// CHECK-LABEL: @loop
// CHECK: scf.for %{{[^ ]*}} = %{{[^ ]*}} to %{{[^ ]*}} step %{{[^ ]*}} {
// CHECK: memref.copy
// CHECK: memref.store
// CHECK-NOT: memref.copy
// CHECK: return
func.func @loop(%x: !t, %y: !half, %c: i32) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %fixed = linalg.copy ins(%y : !half) outs(%y : !half) -> !half
  %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%all = %x) -> !t {
    %marked = tensor.insert %c into %fixed[%i] : !half
    %old = tensor.extract_slice %all[%i] [4] [1] : !t to !half
    %new = linalg.generic #update ins(%marked : !half) outs(%old : !half) {
    ^bb0(%a: i32, %o: i32):
      %s = arith.addi %a, %o : i32
      linalg.yield %s : i32
    } -> !half
    %next = tensor.insert_slice %new into %all[%i] [4] [1] : !half into !t
    scf.yield %next : !t
  }
  return %r : !t
}

// CHECK-LABEL: @swapped
// CHECK: scf.for
// CHECK: memref.alloc
func.func @swapped(%x: !t, %y: !t, %n: index) -> (!t, !t) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %y) -> (!t, !t) {
    scf.yield %b, %a : !t, !t
  }
  return %r#0, %r#1 : !t, !t
}

// A tensor that may change its size travels as a heap buffer. What the loop yields is still there after it.
// CHECK-LABEL: @resized
// CHECK: scf.for {{.*}} -> (memref<?xi32>, memref<?xi32>)
// CHECK-COUNT-2: memref.dealloc
// CHECK: scf.yield
// CHECK: memref.load %y[
func.func @resized(%x: !any, %y: !any, %n: index) -> (!any, !any, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %x) -> (!any, !any) {
    scf.yield %y, %y : !any, !any
  }
  %first = tensor.extract %y[%c0] : !any
  return %r#0, %r#1, %first : !any, !any, i32
}

// Each trip and each side makes a new tensor, but of the same size. So none travels.
// CHECK-LABEL: @steady
// CHECK-NOT: scf.{{for|if}} {{.*}} -> (memref<?xi32>
// CHECK: return
func.func @steady(%x: !any, %n: index, %doubles: i1) -> !any {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> !any {
    %size = tensor.dim %a, %c0 : !any
    %next = scf.if %doubles -> !any {
      %empty = tensor.empty(%size) : !any
      %sum = linalg.add ins(%a, %a : !any, !any) outs(%empty : !any) -> !any
      scf.yield %sum : !any
    } else {
      scf.yield %x : !any
    }
    scf.yield %next : !any
  }
  return %r : !any
}

// Only one side runs, so both may write to the same place.
// CHECK-LABEL: @branches
// CHECK: scf.if
// CHECK-NOT: memref.copy
// CHECK: else
func.func @branches(%x: !t, %c: i32, %flag: i1) -> !t {
  %c1 = arith.constant 1 : index
  %own = linalg.copy ins(%x : !t) outs(%x : !t) -> !t
  %r = scf.if %flag -> !t {
    %new = tensor.insert %c into %own[%c1] : !t
    scf.yield %new : !t
  } else {
    scf.yield %own : !t
  }
  return %r : !t
}

// A strided window has to be copied before it is flattened. A constant is never written.
// CHECK: memref.global "private" constant
// CHECK-LABEL: @reshape_of_a_constant
// CHECK: memref.copy
// CHECK: memref.collapse_shape
func.func @reshape_of_a_constant(%c: i32) -> !half {
  %c1 = arith.constant 1 : index
  %table = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %window = tensor.extract_slice %table[0, 1] [2, 2] [1, 1] : tensor<2x3xi32> to tensor<2x2xi32>
  %flat = tensor.collapse_shape %window [[0, 1]] : tensor<2x2xi32> into !half
  %r = tensor.insert %c into %flat[%c1] : !half
  return %r : !half
}

// -----

// A vector result is stored like a tensor.
// CHECK-LABEL: @corner(%x: memref<3x4xf32>, %c: f32, %{{.*}}: memref<2x3xf32> {bufferize.result})
// CHECK: vector.store
// CHECK: call @corner
// CHECK: vector.load
func.func @corner(%x: tensor<3x4xf32>, %c: f32) -> vector<2x3xf32> {
  %c2 = arith.constant 2 : index
  %v = vector.transfer_read %x[%c2, %c2], %c : tensor<3x4xf32>, vector<2x3xf32>
  return %v : vector<2x3xf32>
}
func.func @caller(%x: tensor<3x4xf32>, %c: f32) -> f32 {
  %v = func.call @corner(%x, %c) : (tensor<3x4xf32>, f32) -> vector<2x3xf32>
  %r = vector.extract %v[0, 1] : f32 from vector<2x3xf32>
  return %r : f32
}

// -----

// A binding that is reversed onto itself.
// CHECK-LABEL: @dispatch
// CHECK: memref.alloc
// CHECK: linalg.generic
// CHECK: memref.copy
!buffer = !flow.dispatch.tensor<readwrite:tensor<5xf32>>
func.func @dispatch() {
  %span = hal.interface.binding.subspan set(0) binding(0) type(storage_buffer) : !buffer
  %x = flow.dispatch.tensor.load %span, offsets = [0], sizes = [5], strides = [1] : !buffer -> tensor<5xf32>
  %e = tensor.empty() : tensor<5xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (4 - i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<5xf32>) outs(%e : tensor<5xf32>) {
  ^bb0(%a: f32, %o: f32):
    linalg.yield %a : f32
  } -> tensor<5xf32>
  flow.dispatch.tensor.store %r, %span, offsets = [0], sizes = [5], strides = [1] : tensor<5xf32> -> !buffer
  return
}

// -----

// expected-error @+1 {{tensors are not supported in a region of several blocks}}
func.func @blocks(%x: tensor<2xf32>) -> tensor<2xf32> {
  cf.br ^end
^end:
  return %x : tensor<2xf32>
}

// -----

// Trips may run at the same time, so none writes into a buffer from outside, even if nothing reads it any more.
// CHECK-LABEL: @scratch_of_each_trip
// CHECK: scf.forall
// CHECK: %[[OWN:.*]] = memref.subview %{{.*}}[%i, 0]
// CHECK: %[[OUT:.*]] = memref.subview %{{.*}}[%i, 0]
// CHECK: <abs> ins(%[[OWN]] : {{.*}}) outs(%[[OUT]] :
func.func @scratch_of_each_trip(%x: tensor<4x8xf32>) -> (tensor<4x8xf32>, f32) {
  %c0 = arith.constant 0 : index
  %e = tensor.empty() : tensor<4x8xf32>
  %row = tensor.extract_slice %x[0, 0] [1, 8] [1, 1] : tensor<4x8xf32> to tensor<8xf32>
  %blank = tensor.empty() : tensor<8xf32>
  %old = linalg.elementwise <exp> ins(%row : tensor<8xf32>) outs(%blank : tensor<8xf32>) -> tensor<8xf32>
  %first = tensor.extract %old[%c0] : tensor<8xf32>
  %r = scf.forall (%i) in (4) shared_outs(%o = %e) -> tensor<4x8xf32> {
    %mine = tensor.extract_slice %x[%i, 0] [1, 8] [1, 1] : tensor<4x8xf32> to tensor<8xf32>
    %t = linalg.elementwise <abs> ins(%mine : tensor<8xf32>) outs(%old : tensor<8xf32>) -> tensor<8xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %t into %o[%i, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<4x8xf32>
    }
  }
  return %r, %first : tensor<4x8xf32>, f32
}

// -----

// Both branches fill one empty tensor, and so write straight to the result.
// CHECK-LABEL: @branches_share_an_empty
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.copy
// CHECK: return
func.func @branches_share_an_empty(%c: i1, %x: f32, %y: f32) -> tensor<4xf32> {
  %e = tensor.empty() : tensor<4xf32>
  %r = scf.if %c -> tensor<4xf32> {
    %a = linalg.fill ins(%x : f32) outs(%e : tensor<4xf32>) -> tensor<4xf32>
    scf.yield %a : tensor<4xf32>
  } else {
    %b = linalg.fill ins(%y : f32) outs(%e : tensor<4xf32>) -> tensor<4xf32>
    scf.yield %b : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

// -----

// An axis of size 0 does not make an unbounded one small.
// CHECK-LABEL: @empty_but_unbounded
// CHECK: memref.alloc(%{{.*}}) : memref<0x?xf32>
func.func @empty_but_unbounded(%x: tensor<?xf32>) -> tensor<0x?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %e = tensor.empty(%n) : tensor<0x?xf32>
  %r = linalg.broadcast ins(%x : tensor<?xf32>) outs(%e : tensor<0x?xf32>) dimensions = [0]
  return %r : tensor<0x?xf32>
}

// -----

func.func @inlined_blocks(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{run --lift-cf-to-scf first}}
  %r = scf.execute_region -> tensor<2xf32> {
    cf.br ^end(%x : tensor<2xf32>)
  ^end(%y: tensor<2xf32>):
    scf.yield %y : tensor<2xf32>
  }
  return %r : tensor<2xf32>
}
