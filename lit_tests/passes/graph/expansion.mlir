// RUN: iree-lite-opt %s --fold-reshapes-by-expansion --verify-each --verify-diagnostics --check-semantics=strict | filecheck %s
// RUN: iree-lite-opt %s --fold-reshapes-by-expansion=for-fusion --fuse-elementwise --verify-each --check-semantics=strict \
// RUN:   | filecheck %s --check-prefix=PAYS

#ij = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#i = affine_map<(i) -> (i)>
!d = tensor<?xi32>

// PAYS-LABEL: @padded
// PAYS: %p = tensor.pad
// PAYS-NOT: _shape
// PAYS: linalg.generic {{.*}} ins(%p, %s : tensor<2x4x5xi32>, tensor<2xi32>)
// PAYS: tensor.collapse_shape
func.func @padded(%x: tensor<2x3x3xi32>, %s: tensor<2xi32>, %c: i32) -> tensor<2x20xi32> {
  %p = tensor.pad %x low[0, 1, 1] high[0, 0, 1] {
  ^bb0(%i: index, %j: index, %k: index):
    tensor.yield %c : i32
  } : tensor<2x3x3xi32> to tensor<2x4x5xi32>
  %f = tensor.collapse_shape %p [[0], [1, 2]] : tensor<2x4x5xi32> into tensor<2x20xi32>
  %e = tensor.empty() : tensor<2x20xi32>
  %r = linalg.generic {indexing_maps = [#ij, #row, #ij], iterator_types = ["parallel", "parallel"]}
      ins(%f, %s : tensor<2x20xi32>, tensor<2xi32>) outs(%e : tensor<2x20xi32>) {
  ^bb0(%a: i32, %b: i32, %o: i32):
    %m = arith.muli %a, %b : i32
    linalg.yield %m : i32
  } -> tensor<2x20xi32>
  return %r : tensor<2x20xi32>
}

// The order of the trips matters here, and so does the index.
// CHECK-LABEL: @dynamic_reduction
// CHECK-NOT: _shape
// CHECK: iterator_types = ["reduction", "reduction"]} ins(%x :
// PAYS-LABEL: @dynamic_reduction
// PAYS-NEXT: tensor.collapse_shape
func.func @dynamic_reduction(%x: tensor<?x?xi32>, %init: tensor<i32>) -> tensor<i32> {
  %f = tensor.collapse_shape %x [[0, 1]] : tensor<?x?xi32> into !d
  %r = linalg.generic {indexing_maps = [#i, affine_map<(i) -> ()>], iterator_types = ["reduction"]} ins(%f : !d) outs(%init : tensor<i32>) {
  ^bb0(%a: i32, %o: i32):
    %i = linalg.index 0 : index
    %n = arith.index_cast %i : index to i32
    %m = arith.muli %a, %n : i32
    %s = arith.subi %m, %o : i32
    linalg.yield %s : i32
  } -> tensor<i32>
  return %r : tensor<i32>
}

// The expansion travels up through both ops, and the second keeps its other user.
// CHECK-LABEL: @producers
// CHECK: linalg.fill {{.*}} -> tensor<?x3xi32>
// CHECK: linalg.generic {{.*}} outs({{.*}} : tensor<?x3xi32>)
// CHECK: tensor.collapse_shape
// CHECK-NOT: _shape
func.func @producers(%n: index, %c: i32) -> (tensor<?x3xi32>, !d) {
  %c3 = arith.constant 3 : index
  %size = arith.muli %n, %c3 : index
  %e = tensor.empty(%size) : !d
  %f = linalg.fill ins(%c : i32) outs(%e : !d) -> !d
  %p = linalg.generic {indexing_maps = [#i], iterator_types = ["parallel"]} outs(%f : !d) {
  ^bb0(%o: i32):
    %i = linalg.index 0 : index
    %k = arith.index_cast %i : index to i32
    %s = arith.addi %o, %k : i32
    linalg.yield %s : i32
  } -> !d
  %r = tensor.expand_shape %p [[0, 1]] output_shape [%n, 3] : !d into tensor<?x3xi32>
  return %r, %p : tensor<?x3xi32>, !d
}

// CHECK-LABEL: @late_sizes
// CHECK: linalg.generic {{.*}} outs({{.*}} : tensor<?x?xi32>)
func.func @late_sizes(%x: tensor<12xi32>, %pick: i1) -> (tensor<?x?xi32>, tensor<?x?xi32>, !d) {
  %d = tensor.cast %x : tensor<12xi32> to !d
  %p = linalg.map {arith.muli} ins(%d, %d : !d, !d) outs(%d : !d)
  // expected-remark @+1 {{the expanded sizes may not be known}}
  %q = linalg.map {arith.addi} ins(%d, %d : !d, !d) outs(%d : !d)
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %m = arith.select %pick, %c3, %c4 : index
  %n = arith.select %pick, %c4, %c3 : index
  %r = tensor.expand_shape %p [[0, 1]] output_shape [%m, %n] : !d into tensor<?x?xi32>
  %s = tensor.expand_shape %q [[0, 1]] output_shape [%m, %n] : !d into tensor<?x?xi32>
  return %r, %s, %q : tensor<?x?xi32>, tensor<?x?xi32>, !d
}

// CHECK-LABEL: @contraction
// CHECK: ["parallel", "parallel", "parallel", "reduction"]
// PAYS-LABEL: @contraction
// PAYS: linalg.matmul
func.func @contraction(%x: tensor<2x3x4xi32>, %w: tensor<4x4xi32>, %o: tensor<6x4xi32>) -> tensor<6x4xi32> {
  %p = linalg.map {arith.addi} ins(%x, %x : tensor<2x3x4xi32>, tensor<2x3x4xi32>) outs(%x : tensor<2x3x4xi32>)
  %f = tensor.collapse_shape %p [[0, 1], [2]] : tensor<2x3x4xi32> into tensor<6x4xi32>
  %r = linalg.matmul ins(%f, %w : tensor<6x4xi32>, tensor<4x4xi32>) outs(%o : tensor<6x4xi32>) -> tensor<6x4xi32>
  return %r : tensor<6x4xi32>
}

func.func @declined(%x: tensor<2x3xi32>, %w: tensor<3xi32>, %o: tensor<4xi32>, %one: tensor<1xi32>, %z: tensor<i32>,
                    %cube: tensor<2x3x6xi32>) -> (tensor<4xi32>, tensor<i32>, tensor<6xi32>) {
  %f = tensor.collapse_shape %x [[0, 1]] : tensor<2x3xi32> into tensor<6xi32>
  // expected-remark @+1 {{part of a compound index}}
  %r = linalg.conv_1d ins(%f, %w : tensor<6xi32>, tensor<3xi32>) outs(%o : tensor<4xi32>) -> tensor<4xi32>
  %g = tensor.collapse_shape %one [] : tensor<1xi32> into tensor<i32>
  // expected-remark @+1 {{no loop to split}}
  %s = linalg.copy ins(%g : tensor<i32>) outs(%z : tensor<i32>) -> tensor<i32>
  %h = tensor.collapse_shape %cube [[0, 1], [2]] : tensor<2x3x6xi32> into tensor<6x6xi32>
  // expected-remark @+1 {{indexes two axes}}
  %t = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>, #i], iterator_types = ["parallel"]} ins(%h : tensor<6x6xi32>) outs(%f : tensor<6xi32>) {
  ^bb0(%a: i32, %u: i32):
    linalg.yield %a : i32
  } -> tensor<6xi32>
  return %r, %s, %t : tensor<4xi32>, tensor<i32>, tensor<6xi32>
}
