// RUN: iree-lite-opt %s --split-input-file --cpu=x86-64-v3 --convert-to-llvm -o %t
// RUN: filecheck %s < %t
// RUN: iree-lite-opt %t --split-input-file --convert-to-llvm | diff - %t
// RUN: iree-opt %t --split-input-file | iree-lite-opt --split-input-file | filecheck %s --check-prefix=BACK

// Addresses that differ by a constant share their base.
// CHECK-LABEL: llvm.func @offsets(
// CHECK-SAME: !llvm.ptr {llvm.noalias}
// CHECK: %[[ROW:.*]] = llvm.getelementptr %{{.*}}[%{{.*}}] : (!llvm.ptr, i64) -> !llvm.ptr, f32
// CHECK-NEXT: llvm.getelementptr %[[ROW]][2]
// CHECK-NEXT: llvm.load {{.*}} <alignment = 4> : !llvm.ptr -> vector<4xf32>
// CHECK-NEXT: llvm.fmul {{.*}} fastmath<contract>
// CHECK-NEXT: llvm.getelementptr %[[ROW]][10]
// CHECK-NEXT: llvm.store
// BACK: llvm.func @offsets(
func.func @offsets(%m: memref<8x8xf32>, %i: index) attributes {iree_lite.plain} {
  %two = arith.constant 2 : index
  %next = affine.apply affine_map<(i) -> (i + 1)>(%i)
  %x = vector.load %m[%i, %two] : memref<8x8xf32>, vector<4xf32>
  %y = arith.mulf %x, %x : vector<4xf32>
  vector.store %y, %m[%next, %two] : memref<8x8xf32>, vector<4xf32>
  return
}

// -----

// Without mask registers a constant run is a narrower access. Only an unknown mask stays one.
// CHECK-LABEL: llvm.func @_mlir_ciface_masks(
// CHECK: llvm.load {{.*}} -> vector<3xf32>
// CHECK: llvm.intr.masked.store
// CHECK: llvm.store {{.*}} <alignment = 32, nontemporal>
// CHECK: llvm.store {{.*}} <alignment = 4>
// CHECK: llvm.call_intrinsic "llvm.x86.sse.sfence"()
// CHECK-NEXT: llvm.return
// BACK: llvm.intr.masked.store
func.func @masks(%m: memref<?xf32>, %i: index, %pad: f32) {
  %three = vector.constant_mask [3] : vector<8xi1>
  %some = vector.create_mask %i : vector<8xi1>
  %v = vector.transfer_read %m[%i], %pad, %three {in_bounds = [true]} : memref<?xf32>, vector<8xf32>
  vector.transfer_write %v, %m[%i], %some {in_bounds = [true]} : vector<8xf32>, memref<?xf32>
  vector.transfer_write %v, %m[%i] {in_bounds = [true], iree_lite.stream} : vector<8xf32>, memref<?xf32>
  return
}

// -----

// One version of the body is for a stride of 1, and the other for any.
// CHECK-LABEL: llvm.func @_mlir_ciface_strided(
// CHECK: llvm.cond_br
// CHECK-NOT: llvm.cond_br
// CHECK: llvm.load {{.*}} -> vector<8xf32>
// CHECK: llvm.intr.masked.gather
// BACK: llvm.intr.masked.gather
func.func @strided(%m: memref<?xf32, strided<[?], offset: ?>>, %i: index, %pad: f32) -> vector<8xf32> {
  %v = vector.transfer_read %m[%i], %pad {in_bounds = [true]} : memref<?xf32, strided<[?], offset: ?>>, vector<8xf32>
  return %v : vector<8xf32>
}

// -----

// Inner modules are flattened. Offsets into a small buffer take 32 bits.
// CHECK: llvm.mlir.global internal constant @table(dense<[0, 1]> : tensor<2xi8>) {alignment = 64 : i64}
// CHECK: llvm.func @f(
// CHECK: llvm.getelementptr {{.*}} : (!llvm.ptr, vector<4xi32>) -> vector<4x!llvm.ptr>, i8
// CHECK: llvm.func @f_1(
// BACK: llvm.mlir.global internal constant @table
module @first {
  memref.global "private" constant @table : memref<2xi1> = dense<[false, true]>
  func.func @f(%i: index, %offsets: vector<4xindex>, %mask: vector<4xi1>) -> vector<4xi1> {
    %table = memref.get_global @table : memref<2xi1>
    %v = vector.gather %table[%i] [%offsets], %mask, %mask
      : memref<2xi1>, vector<4xindex>, vector<4xi1>, vector<4xi1> into vector<4xi1>
    return %v : vector<4xi1>
  }
}
module @second {
  func.func @f() {
    return
  }
}
