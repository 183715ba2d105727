// RUN: iree-lite-opt %s --unwrap-entry-points --generalize --bufferize-functions --check-semantics=strict | filecheck %s
// RUN: iree-lite-run %s --check

!cache = tensor<4x8xf32>
!row = tensor<8xf32>
util.global private mutable @a = dense<[[1., 2., 3., 4., 5., 6., 7., 8.], [9., 8., 7., 6., 5., 4., 3., 2.],
                                        [2., 4., 6., 8., 1., 3., 5., 7.], [3., 1., 4., 1., 5., 9., 2., 6.]]> : !cache
util.global private mutable @b = dense<0.5> : !cache

// CHECK-LABEL: func.func @append
// CHECK-NOT: memref.alloc
// CHECK: memref.copy {{.*}} : memref<8xf32> to memref<8xf32, strided
// CHECK-NOT: memref.copy
func.func @append(%x: !row, %i: index) {
  %old = util.global.load @a : !cache
  %new = tensor.insert_slice %x into %old[%i, 0] [1, 8] [1, 1] : !row into !cache
  util.global.store %new, @a : !cache
  return
}

// Without a store, the global must not change.
// CHECK-LABEL: func.func @unstored
// CHECK: memref.copy {{.*}} : memref<4x8xf32> to memref<4x8xf32>
func.func @unstored(%x: !row) -> !cache {
  %old = util.global.load @a : !cache
  %new = tensor.insert_slice %x into %old[1, 0] [1, 8] [1, 1] : !row into !cache
  return %new : !cache
}

// CHECK-LABEL: func.func @updated_again_after_the_store
func.func @updated_again_after_the_store(%x: !row) -> !cache {
  %old = util.global.load @a : !cache
  %new = tensor.insert_slice %x into %old[1, 0] [1, 8] [1, 1] : !row into !cache
  util.global.store %new, @a : !cache
  %newer = tensor.insert_slice %x into %new[2, 0] [1, 8] [1, 1] : !row into !cache
  return %newer : !cache
}

func.func @loaded_again_before_the_store(%x: !row) -> !cache {
  %old = util.global.load @a : !cache
  %new = tensor.insert_slice %x into %old[3, 0] [1, 8] [1, 1] : !row into !cache
  %again = util.global.load @a : !cache
  util.global.store %new, @a : !cache
  return %again : !cache
}

func.func @swap() {
  %a = util.global.load @a : !cache
  %b = util.global.load @b : !cache
  util.global.store %a, @b : !cache
  util.global.store %b, @a : !cache
  return
}

// The row that is still needed moves, and not the cache.
// CHECK-LABEL: func.func @ring
// CHECK-NOT: memref<4x8xf32> to memref<4x8xf32>
// CHECK: return
func.func @ring(%x: !row, %i: index) -> !row {
  %old = util.global.load @a : !cache
  %oldest = tensor.extract_slice %old[%i, 0] [1, 8] [1, 1] : !cache to !row
  %new = tensor.insert_slice %x into %old[%i, 0] [1, 8] [1, 1] : !row into !cache
  util.global.store %new, @a : !cache
  return %oldest : !row
}

// CHECK-LABEL: func.func @stored_in_a_loop
// CHECK-NOT: memref.alloc
// CHECK: return
func.func @stored_in_a_loop(%x: !row) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  scf.for %i = %c0 to %c3 step %c1 {
    %old = util.global.load @b : !cache
    %new = tensor.insert_slice %x into %old[%i, 0] [1, 8] [1, 1] : !row into !cache
    util.global.store %new, @b : !cache
  }
  return
}

func.func @loaded_before_a_loop_that_stores(%x: !row) -> !cache {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %old = util.global.load @a : !cache
  scf.for %i = %c0 to %c3 step %c1 {
    %new = tensor.insert_slice %x into %old[%i, 0] [1, 8] [1, 1] : !row into !cache
    util.global.store %new, @a : !cache
  }
  return %old : !cache
}

// The branch reads its own load, so nothing has to move out of the way of its store.
// CHECK-LABEL: func.func @stored_in_a_branch
// CHECK-NOT: memref.alloc
// CHECK: return
func.func @stored_in_a_branch(%x: !row, %fits: i1) {
  %old = util.global.load @b : !cache
  scf.if %fits {
    %new = tensor.insert_slice %x into %old[2, 0] [1, 8] [1, 1] : !row into !cache
    util.global.store %new, @b : !cache
  }
  return
}

func.func private @overwrite(%x: !cache) -> !cache attributes {no_inline} {
  %twice = arith.addf %x, %x : !cache
  util.global.store %twice, @a : !cache
  return %x : !cache
}

func.func @passed_to_a_call_that_stores() -> (!cache, !cache) {
  %old = util.global.load @a : !cache
  %same = func.call @overwrite(%old) : (!cache) -> !cache
  util.global.store %same, @b : !cache
  return %old, %same : !cache, !cache
}

// Nothing is written ahead of an assertion that guards the write.
// CHECK-LABEL: func.func @guarded
// CHECK-NOT: memref.subview
// CHECK: cf.assert
func.func @guarded(%x: f32, %i: index) {
  %empty = tensor.empty() : !row
  %row = linalg.fill ins(%x : f32) outs(%empty : !row) -> !row
  %old = util.global.load @b : !cache
  %c4 = arith.constant 4 : index
  %fits = arith.cmpi ult, %i, %c4 : index
  cf.assert %fits, "the cache is full"
  %new = tensor.insert_slice %row into %old[%i, 0] [1, 8] [1, 1] : !row into !cache
  util.global.store %new, @b : !cache
  return
}

// CHECK-LABEL: func.func @tied
// CHECK: scf.if
// CHECK-NEXT: memref.copy %cache, %[[RESULT:.*]] : memref<4x8xf32> to
// CHECK-NOT: memref.alloc
// CHECK: memref.subview %[[RESULT]]
// CHECK-NEXT: memref.copy %x
// CHECK-NEXT: return
func.func @tied(%cache: !cache {iree.abi.output = 0 : index}, %x: !row, %i: index) -> !cache {
  %new = tensor.insert_slice %x into %cache[%i, 0] [1, 8] [1, 1] : !row into !cache
  return %new : !cache
}

func.func @tied_crosswise(%p: !cache {iree.abi.output = 0 : index}, %q: !cache {iree.abi.output = 1 : index})
    -> (!cache, !cache, !cache) {
  return %q, %p, %q : !cache, !cache, !cache
}

// CHECK-LABEL: func.func @dynamic_in_place(%cache: memref<?x8xf32>, %x: {{.*}}) -> memref<8xf32>
// CHECK-NOT: memref.copy {{.*}}?x8
// CHECK-LABEL: func.func @dynamic(
// CHECK: memref.copy %cache, %[[COPY:.*]] :
// CHECK-NEXT: %[[FIRST:.*]] = call @dynamic_in_place(%[[COPY]], %x)
// CHECK-NEXT: return %[[FIRST]], %[[COPY]]
func.func @dynamic(%cache: tensor<?x8xf32> {iree.abi.output = 1 : index}, %x: !row) -> (!row, tensor<?x8xf32>) {
  %first = tensor.extract_slice %cache[0, 0] [1, 8] [1, 1] : tensor<?x8xf32> to !row
  %new = tensor.insert_slice %x into %cache[0, 0] [1, 8] [1, 1] : !row into tensor<?x8xf32>
  return %first, %new : !row, tensor<?x8xf32>
}

// CHECK-NOT: @shorter_in_place
func.func @shorter(%x: tensor<?xf32> {iree.abi.output = 0 : index}, %n: index) -> tensor<?xf32> {
  %part = tensor.extract_slice %x[0] [%n] [1] : tensor<?xf32> to tensor<?xf32>
  return %part : tensor<?xf32>
}
