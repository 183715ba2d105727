// RUN: iree-lite-opt %s --tile=sizes=4,3,2 --verify-each --check-semantics=strict --verify-diagnostics | filecheck %s

#same = affine_map<(i, j) -> (i, j)>
#rows = {indexing_maps = [#same, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}

// The reduction is the innermost loop, and carries the tile of the result. Only the rows are ragged.
// CHECK-LABEL: @matmul
// CHECK-COUNT-2: scf.for {{.*}} -> (tensor<7x9xf32>)
// CHECK: affine.min
// CHECK: tensor.extract_slice %c[{{.*}} to tensor<?x3xf32>
// CHECK: scf.for {{.*}} -> (tensor<?x3xf32>)
// CHECK: linalg.matmul ins({{.*}} : tensor<?x2xf32>, tensor<2x3xf32>)
// CHECK: tensor.insert_slice
func.func @matmul(%a: tensor<7x6xf32>, %b: tensor<6x9xf32>, %c: tensor<7x9xf32>) -> tensor<7x9xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<7x6xf32>, tensor<6x9xf32>) outs(%c : tensor<7x9xf32>) -> tensor<7x9xf32>
  return %r : tensor<7x9xf32>
}

// CHECK-LABEL: @memrefs
// CHECK: scf.for
// CHECK: scf.for
// CHECK: memref.subview %x
// CHECK: memref.subview %y
// CHECK: linalg.copy
func.func @memrefs(%x: memref<?x?xi32>, %y: memref<?x?xi32>) {
  linalg.copy ins(%x : memref<?x?xi32>) outs(%y : memref<?x?xi32>)
  return
}

// A reversed axis is sliced from its far end, a divided one is read by index, and linalg.index gains the offset.
// CHECK-LABEL: @maps
// CHECK: scf.for
// CHECK: tensor.extract_slice %x[%{{.*}}] [4] [1]
// CHECK: linalg.generic
// CHECK: linalg.index 0
// CHECK: tensor.extract %y[
func.func @maps(%x: tensor<12xindex>, %y: tensor<4xindex>) -> tensor<12xindex> {
  %e = tensor.empty() : tensor<12xindex>
  %r = linalg.generic {
      indexing_maps = [affine_map<(i) -> (11 - i)>, affine_map<(i) -> (i floordiv 3)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]}
      ins(%x, %y : tensor<12xindex>, tensor<4xindex>) outs(%e : tensor<12xindex>) {
  ^bb0(%a: index, %b: index, %o: index):
    %i = linalg.index 0 : index
    %p = arith.muli %a, %i : index
    %s = arith.addi %p, %b : index
    linalg.yield %s : index
  } -> tensor<12xindex>
  return %r : tensor<12xindex>
}

// CHECK-LABEL: @ordered
// CHECK: scf.for
// CHECK-NOT: scf.for
// CHECK: ins(%{{.*}} : tensor<?x7xi32>)
func.func @ordered(%x: tensor<6x7xi32>, %init: tensor<i32>) -> tensor<i32> {
  // expected-remark @+1 {{only the outermost reduction loop can be tiled}}
  %r = linalg.generic {indexing_maps = [#same, affine_map<(i, j) -> ()>], iterator_types = ["reduction", "reduction"]}
      ins(%x : tensor<6x7xi32>) outs(%init : tensor<i32>) {
  ^bb0(%a: i32, %o: i32):
    %d = arith.subi %a, %o : i32
    %t = arith.addi %d, %d : i32
    %s = arith.addi %t, %o : i32
    %h = arith.xori %s, %d : i32
    linalg.yield %h : i32
  } -> tensor<i32>
  return %r : tensor<i32>
}

// CHECK-LABEL: @declined
// CHECK-NOT: scf.for
func.func @declined(%x: tensor<6x7xi32>, %sums: tensor<12xi32>) -> (tensor<12xi32>, tensor<6x7xi32>) {
  // expected-remark @+1 {{not tiled: its outputs are not indexed by the same plain loops}}
  %r = linalg.generic {indexing_maps = [#same, affine_map<(i, j) -> (i + j)>], iterator_types = ["reduction", "reduction"]}
      ins(%x : tensor<6x7xi32>) outs(%sums : tensor<12xi32>) {
  ^bb0(%a: i32, %o: i32):
    %s = arith.addi %a, %o : i32
    linalg.yield %s : i32
  } -> tensor<12xi32>
  // expected-remark @+1 {{not tiled: linalg.index is used in a nested region}}
  %t = linalg.generic {indexing_maps = [#same], iterator_types = ["parallel", "parallel"]} outs(%x : tensor<6x7xi32>) {
  ^bb0(%o: i32):
    %e = tensor.empty() : tensor<1xi32>
    %inner = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%e : tensor<1xi32>) {
    ^bb0(%unused: i32):
      %i = linalg.index 0 : index
      %n = arith.index_cast %i : index to i32
      linalg.yield %n : i32
    } -> tensor<1xi32>
    %c0 = arith.constant 0 : index
    %v = tensor.extract %inner[%c0] : tensor<1xi32>
    linalg.yield %v : i32
  } -> tensor<6x7xi32>
  return %r, %t : tensor<12xi32>, tensor<6x7xi32>
}

// CHECK-LABEL: @empty
// CHECK-NOT: scf.for
func.func @empty(%x: tensor<9x0xi32>, %init: tensor<9xi32>) -> tensor<9xi32> {
  %r = linalg.generic #rows ins(%x : tensor<9x0xi32>) outs(%init : tensor<9xi32>) {
  ^bb0(%a: i32, %o: i32):
    %s = arith.addi %a, %o : i32
    linalg.yield %s : i32
  } -> tensor<9xi32>
  return %r : tensor<9xi32>
}
