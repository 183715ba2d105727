// RUN: iree-lite-compile %s --cpu=neoverse-n1 | filecheck %s
// RUN: iree-lite-compile %s --cpu=znver4 | filecheck %s --check-prefix=MASKS
// RUN: iree-lite-run %s --cpu=x86-64 --check

// Where each lane of a masked access would be a branch, many such accesses share one copy of the code.
// CHECK: call {{.*}} @masked.load.
// CHECK: call {{.*}} @masked.store.
// CHECK: define internal {{.*}} @masked.load.
// MASKS-NOT: @masked.
func.func @rows(%from: memref<50x13xi8>, %to: memref<50x13xi8>, %count: index) {
  %c0 = arith.constant 0 : index
  %c50 = arith.constant 50 : index
  %c7 = arith.constant 7 : index
  %c5 = arith.constant 5 : index
  %pad = arith.constant 3 : i8
  %read = arith.remui %count, %c7 : index
  %written = arith.addi %read, %c5 : index
  %some = vector.create_mask %c50, %read : vector<50x16xi1>
  %more = vector.create_mask %c50, %written : vector<50x16xi1>
  %v = vector.transfer_read %from[%c0, %c0], %pad, %some : memref<50x13xi8>, vector<50x16xi8>
  vector.transfer_write %v, %to[%c0, %c0], %more : vector<50x16xi8>, memref<50x13xi8>
  return
}
