// RUN: iree-lite-opt %s --plan-memory --verify-each --check-semantics=strict | filecheck %s

!small = memref<16xf32>
!large = memref<16384xf32>

// CHECK-LABEL: @out_of_the_loop
// CHECK-NEXT: memref.alloca() : memref<16xf32>
// CHECK: scf.for
// CHECK-NOT: alloc
func.func @out_of_the_loop(%x: !small, %y: !small, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %t = memref.alloc() : !small
    memref.copy %x, %t : !small to !small
    memref.copy %y, %x : !small to !small
    memref.copy %t, %y : !small to !small
    memref.dealloc %t : !small
  }
  return
}

// Two of the three are live at a time. A view keeps the first alive until the second is filled.
// CHECK-LABEL: @shared_workspace
// CHECK: %[[ALL:.*]] = memref.alloc() : memref<131072xi8>
// CHECK: arith.constant 0 : index
// CHECK-NEXT: memref.view %[[ALL]]
// CHECK: arith.constant 65536 : index
// CHECK-NEXT: memref.view %[[ALL]]
// CHECK: arith.constant 0 : index
// CHECK-NEXT: memref.view %[[ALL]]
// CHECK: memref.dealloc %[[ALL]]
// CHECK-NEXT: return
func.func @shared_workspace(%x: !large, %y: !large, %zero: f32) {
  %a = memref.alloc() : !large
  %view = memref.cast %a : !large to memref<?xf32>
  memref.copy %x, %a : !large to !large
  %b = memref.alloc() : !large
  linalg.fill ins(%zero : f32) outs(%b : !large)
  memref.copy %view, %b : memref<?xf32> to !large
  %c = memref.alloc() : !large
  memref.copy %b, %c : !large to !large
  memref.copy %c, %y : !large to !large
  memref.dealloc %a : !large
  memref.dealloc %b : !large
  memref.dealloc %c : !large
  return
}

// CHECK-LABEL: @one_for_each_trip
// CHECK-NEXT: scf.forall
// CHECK-NEXT: memref.alloca()
func.func @one_for_each_trip(%x: !small) {
  scf.forall (%i) in (16) {
    %t = memref.alloc() : memref<f32>
    %v = memref.load %x[%i] : !small
    %w = arith.negf %v : f32
    memref.store %w, %t[] : memref<f32>
    %u = memref.load %t[] : memref<f32>
    memref.store %u, %x[%i] : !small
    memref.dealloc %t : memref<f32>
  }
  return
}

// A dynamic buffer is part of the workspace, and one that is returned is not.
// CHECK-LABEL: @stays_on_the_heap
// CHECK-NOT: memref.alloca
// CHECK: %[[ALL:.*]] = memref.alloc(%{{.*}}) : memref<?xi8>
// CHECK: memref.view %[[ALL]][%{{.*}}][%n]
// CHECK: memref.alloc() : memref<16xf32>
func.func @stays_on_the_heap(%x: !small, %n: index) -> !small {
  %a = memref.alloc(%n) : memref<?xf32>
  %b = memref.alloc() : !small
  memref.copy %x, %b : !small to !small
  memref.dealloc %a : memref<?xf32>
  return %b : !small
}
