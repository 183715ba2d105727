// RUN: iree-lite-opt %s --cpu=x86-64-v3 --vectorize --prefetch --verify-each | filecheck %s

// The lanes search the row, and the body then runs from the first trip that matters to the last.
// CHECK-LABEL: @argmin
// CHECK: scf.for {{.*}} -> (vector<8xi32>, vector<8xi32>, vector<8xi32>, vector<8xi1>)
// CHECK: math.cttz
// CHECK: scf.for {{.*}} -> (i32, index)
func.func @argmin(%x: memref<500xi32>, %least: memref<i32>, %where: memref<index>) {
  linalg.generic {iterator_types = ["reduction"], indexing_maps = [
      affine_map<(k) -> (k)>, affine_map<(k) -> ()>, affine_map<(k) -> ()>]}
      ins(%x : memref<500xi32>) outs(%least, %where : memref<i32>, memref<index>) {
  ^bb0(%a: i32, %best: i32, %place: index):
    %k = linalg.index 0 : index
    %new = arith.minsi %a, %best : i32
    %wins = arith.cmpi ne, %new, %best : i32
    %next = arith.select %wins, %k, %place : index
    linalg.yield %new, %next : i32, index
  }
  return
}
