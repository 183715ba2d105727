// RUN: iree-lite-opt %s --distribute=min-cycles=0 --verify-each --check-semantics=strict | filecheck %s
// RUN: iree-lite-opt %s --distribute | filecheck %s --check-prefix=SMALL

// SMALL-NOT: scf.forall

#same = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

// CHECK-LABEL: @with_neighbours
// CHECK-NOT: linalg
// CHECK: scf.forall
// CHECK: linalg.fill
// CHECK: linalg.matmul
// CHECK: linalg.elementwise <add>
// CHECK: tensor.parallel_insert_slice
// CHECK-NOT: linalg
func.func @with_neighbours(%a: tensor<4x8xf32>, %b: tensor<8x128xf32>, %c: tensor<4x128xf32>) -> tensor<4x128xf32> {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<4x128xf32>
  %f = linalg.fill ins(%zero : f32) outs(%e : tensor<4x128xf32>) -> tensor<4x128xf32>
  %m = linalg.matmul ins(%a, %b : tensor<4x8xf32>, tensor<8x128xf32>) outs(%f : tensor<4x128xf32>) -> tensor<4x128xf32>
  %r = linalg.add ins(%m, %c : tensor<4x128xf32>, tensor<4x128xf32>) outs(%e : tensor<4x128xf32>) -> tensor<4x128xf32>
  return %r : tensor<4x128xf32>
}

// The last chunk is shorter, and has code of its own.
// CHECK-LABEL: @ragged
// CHECK: scf.forall (%{{.*}}) = (0) to (53) step
// CHECK: scf.if
// CHECK: linalg.generic {{.*}} : tensor<{{[0-9]+}}x40xi32>) outs
// CHECK: else
// CHECK: linalg.generic {{.*}} : tensor<{{[0-9]+}}x40xi32>) outs
func.func @ragged(%x: tensor<53x40xi32>, %init: tensor<53xi32>) -> tensor<53xi32> {
  %r = linalg.generic {indexing_maps = [#same, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<53x40xi32>) outs(%init : tensor<53xi32>) {
  ^bb0(%in: i32, %sum: i32):
    %next = arith.addi %in, %sum : i32
    linalg.yield %next : i32
  } -> tensor<53xi32>
  return %r : tensor<53xi32>
}

// CHECK-LABEL: @one_number
// CHECK: scf.forall
func.func @one_number(%x: tensor<64xf32>, %init: tensor<f32>) -> tensor<f32> {
  %r = linalg.dot ins(%x, %x : tensor<64xf32>, tensor<64xf32>) outs(%init : tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}

// An op on memrefs may read what another chunk would write.
// CHECK-LABEL: @memrefs
// CHECK-NOT: scf.forall
func.func @memrefs(%x: memref<8x32xf32>, %y: memref<8x32xf32>) {
  linalg.add ins(%x, %y : memref<8x32xf32>, memref<8x32xf32>) outs(%y : memref<8x32xf32>)
  return
}
