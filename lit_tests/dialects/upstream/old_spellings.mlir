// What older MLIR wrote is read, and printed as today's MLIR wants it.
// RUN: iree-lite-opt %s | filecheck %s

// CHECK: memref.global "private" @g : memref<4xf32> = uninitialized alignment = 32
memref.global "private" @g : memref<4xf32> = uninitialized {alignment = 32 : i64}

// CHECK: func.func @properties(%m: memref<4xf32>,
func.func @properties(%m: memref<4xf32, affine_map<(d0) -> (d0)>>, %i: index, %v: vector<4xf32>) {
  // CHECK-NEXT: memref.alloc() alignment = 64 {note} : memref<4xf32>
  %0 = memref.alloc() {alignment = 64 : i64, note} : memref<4xf32>
  // CHECK-NEXT: memref.load %m[%i] nontemporal(true) : memref<4xf32>
  %1 = memref.load %m[%i] {nontemporal = true} : memref<4xf32>
  // CHECK-NEXT: vector.store %v, %m[%i] nontemporal = true : memref<4xf32>, vector<4xf32>
  vector.store %v, %m[%i] {nontemporal = true} : memref<4xf32>, vector<4xf32>
  // CHECK-NEXT: vector.extract_strided_slice %v offsets = [1], sizes = [2], strides = [1] :
  %2 = vector.extract_strided_slice %v {offsets = [1], sizes = [2], strides = [1]} : vector<4xf32> to vector<2xf32>
  return
}

// CHECK-LABEL: func.func @dropped_ops
func.func @dropped_ops(%v: vector<4xf32>, %n: i32, %i: index) -> vector<4xf32> {
  // CHECK-NEXT: [[AT:%.+]] = arith.index_castui %n : i32 to index
  // CHECK-NEXT: %x = vector.extract %v{{\[}}[[AT]]] : f32 from vector<4xf32>
  %x = vector.extractelement %v[%n : i32] : vector<4xf32>
  // CHECK-NEXT: %all = vector.broadcast %x : f32 to vector<4xf32>
  %all = vector.splat %x : vector<4xf32>
  // CHECK-NEXT: %r = vector.insert %x, %all [%i] : f32 into vector<4xf32>
  %r = vector.insertelement %x, %all[%i : index] : vector<4xf32>
  return %r : vector<4xf32>
}

// CHECK-LABEL: func.func @optional_parts
func.func @optional_parts(%c: i1, %x: f32, %i: index) {
  // CHECK-NEXT: scf.if %c -> (f32) {
  %0 = scf.if %c -> f32 {
    scf.yield %x : f32
  } else {
    scf.yield %x : f32
  }
  // CHECK: scf.index_switch %i
  // CHECK-NEXT: default {
  // CHECK-NEXT: scf.yield
  scf.index_switch %i default {}
  return
}
