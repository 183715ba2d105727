// RUN: iree-lite-opt %s --cpu=broadwell --vectorize --prefetch --verify-each --check-semantics=strict | filecheck %s
// RUN: iree-lite-compile %s --cpu=broadwell --emit=asm | filecheck %s --check-prefix=ASM

// Short runs a page apart are fetched ahead: for reading where they are read, for writing where written.
// CHECK-LABEL: @jump
// CHECK: memref.prefetch %x[{{.*}}], read, locality<3>
// CHECK: memref.prefetch %y[{{.*}}], write, locality<3>
// ASM-LABEL: jump
// ASM: prefetcht0
// ASM: prefetchw
func.func @jump(%x: memref<66x1024xf32>, %y: memref<66x1024xf32>) {
  %from = memref.subview %x[0, 0] [66, 8] [1, 1] : memref<66x1024xf32> to memref<66x8xf32, strided<[1024, 1]>>
  %to = memref.subview %y[0, 0] [66, 8] [1, 1] : memref<66x1024xf32> to memref<66x8xf32, strided<[1024, 1]>>
  linalg.copy ins(%from : memref<66x8xf32, strided<[1024, 1]>>) outs(%to : memref<66x8xf32, strided<[1024, 1]>>)
  return
}

// One prefetch in the reduction loop covers the next rows of %a. %b fits in the cache, and needs none.
// CHECK-LABEL: @block
// CHECK: scf.for {{.*}} iter_args
// CHECK-NEXT: memref.collapse_shape %a
// CHECK: memref.prefetch {{.*}}, read, locality<2>
// CHECK-NOT: memref.prefetch
func.func @block(%a: memref<416x160xf32>, %b: memref<160x8xf32>, %c: memref<416x8xf32>) {
  linalg.matmul {lowering_config = {vector = [8, 8, 1], lane = 1}} ins(%a, %b : memref<416x160xf32>, memref<160x8xf32>) outs(%c : memref<416x8xf32>)
  return
}

// Where a row starts depends on an index that the loops load, so the next row cannot be fetched.
// CHECK-LABEL: @lookup
// CHECK-NOT: memref.prefetch
func.func private @lookup(%table: memref<160x512xf32> {iree_lite.weight}, %ids: memref<4xi8>, %rows: memref<4x512xf32>) attributes {iree_lite.dispatch} {
  linalg.generic {indexing_maps = [affine_map<(t, j) -> (t)>, affine_map<(t, j) -> (t, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%ids : memref<4xi8>) outs(%rows : memref<4x512xf32>) {
  ^bb0(%id: i8, %out: f32):
    %seven_bits = arith.constant 127 : i8
    %small = arith.andi %id, %seven_bits : i8
    %row = arith.index_cast %small : i8 to index
    %column = linalg.index 1 : index
    %value = memref.load %table[%row, %column] : memref<160x512xf32>
    linalg.yield %value : f32
  }
  return
}

// The rows of results that follow a reduction are fetched one tile ahead, since their own loop is too brief.
// CHECK-LABEL: @rows_of_results
// CHECK: scf.for %tile
// CHECK: scf.for %row
// CHECK: %[[AHEAD:.*]] = affine.apply affine_map<(d0, d1) -> (d0 + d1 + 6)>
// CHECK: memref.prefetch %y[%[[AHEAD]], %{{.*}}], write, locality<3>
func.func @rows_of_results(%y: memref<66x1024xf32>) {
  %x = arith.constant dense<1.0> : vector<8xf32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %c66 = arith.constant 66 : index
  scf.for %tile = %c0 to %c66 step %c6 {
    %total = scf.for %k = %c0 to %c6 step %c1 iter_args(%sum = %x) -> vector<8xf32> {
      %next = arith.addf %sum, %x : vector<8xf32>
      scf.yield %next : vector<8xf32>
    }
    scf.for %row = %c0 to %c6 step %c1 {
      %at = arith.addi %tile, %row : index
      vector.transfer_write %total, %y[%at, %c0] {in_bounds = [true]} : vector<8xf32>, memref<66x1024xf32>
    }
  }
  return
}

// Many trips would ask for the same line of the next row, so a branch lets only one of them do so.
// CHECK-LABEL: @once_for_each_line
// CHECK: scf.for %k
// CHECK: affine.apply affine_map<(d0) -> (d0 mod 16)>(%k)
// CHECK: scf.if
// CHECK: memref.prefetch {{.*}}, read, locality<2>
func.func @once_for_each_line(%x: memref<129x512xf32>, %y: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c512 = arith.constant 512 : index
  %zeros = arith.constant dense<0.0> : vector<8xf32>
  scf.for %row = %c0 to %c2 step %c1 {
    %total = scf.for %k = %c0 to %c512 step %c1 iter_args(%sum = %zeros) -> vector<8xf32> {
      %element = memref.load %x[%row, %k] : memref<129x512xf32>
      %spread = vector.broadcast %element : f32 to vector<8xf32>
      %next = arith.addf %sum, %spread : vector<8xf32>
      scf.yield %next : vector<8xf32>
    }
    vector.transfer_write %total, %y[%c0] {in_bounds = [true]} : vector<8xf32>, memref<8xf32>
  }
  return
}
