// RUN: iree-lite-opt %s --fuse-elementwise --verify-each --verify-diagnostics --check-semantics=strict | filecheck %s
// RUN: iree-lite-opt %s --fuse-elementwise=recompute --verify-each --check-semantics=strict | filecheck %s --check-prefix=AGAIN

!m = tensor<5x5xi32>
!v = tensor<5xi32>
!d = tensor<?xi32>
#ij = affine_map<(i, j) -> (i, j)>
#ji = affine_map<(i, j) -> (j, i)>
#row = affine_map<(i, j) -> (i)>
#i = affine_map<(i) -> (i)>

// The second result is transposed, and the first is still wanted.
// CHECK-LABEL: @two_results
// CHECK: linalg.generic {{.*}} outs(%x, %x :
// CHECK-NEXT: ^bb0
// CHECK-NEXT: linalg.index 1
// CHECK-NOT: linalg.generic
func.func @two_results(%x: !m) -> (!m, !m) {
  %p:2 = linalg.generic {indexing_maps = [#ij, #ij, #ji], iterator_types = ["parallel", "parallel"]} ins(%x : !m) outs(%x, %x : !m, !m) {
  ^bb0(%a: i32, %o: i32, %q: i32):
    %i = linalg.index 0 : index
    %n = arith.index_cast %i : index to i32
    %s = arith.addi %a, %n : i32
    %t = arith.muli %a, %n : i32
    linalg.yield %s, %t : i32, i32
  } -> (!m, !m)
  %r = linalg.map {arith.subi} ins(%p#1, %x : !m, !m) outs(%p#1 : !m)
  return %r, %p#0 : !m, !m
}

// CHECK-LABEL: @dynamic_diamond
// CHECK-NOT: linalg.map
// CHECK: linalg.generic {{.*}} ins(%x : tensor<?xi32>)
// CHECK-NOT: {{linalg.(map|generic)}}
func.func @dynamic_diamond(%x: !d) -> !d {
  %c0 = arith.constant 0 : index
  %p = linalg.map {arith.muli} ins(%x, %x : !d, !d) outs(%x : !d)
  %n = tensor.dim %p, %c0 : !d
  %e = tensor.empty(%n) : !d
  %a = linalg.map {arith.addi} ins(%p, %x : !d, !d) outs(%e : !d)
  %b = linalg.map {arith.xori} ins(%p, %x : !d, !d) outs(%e : !d)
  %r = linalg.generic {indexing_maps = [#i, #i], iterator_types = ["parallel"]} ins(%a : !d) outs(%b : !d) {
  ^bb0(%u: i32, %w: i32):
    %s = arith.subi %u, %w : i32
    linalg.yield %s : i32
  } -> !d
  return %r : !d
}

// The init is not part of the loop, and the fill's tensor alone gives the number of trips.
// CHECK-LABEL: @reduction
// CHECK: %init = linalg.map
// CHECK: linalg.generic {{.*}}"reduction"]} ins(%e : tensor<5x?xi32>) outs(%init
func.func @reduction(%s: i32, %n: index, %v: !v) -> !v {
  %e = tensor.empty(%n) : tensor<5x?xi32>
  %f = linalg.fill ins(%s : i32) outs(%e : tensor<5x?xi32>) -> tensor<5x?xi32>
  %init = linalg.map {arith.muli} ins(%v, %v : !v, !v) outs(%v : !v)
  %r = linalg.reduce {arith.addi} ins(%f : tensor<5x?xi32>) outs(%init : !v) dimensions = [1]
  return %r : !v
}

// CHECK-LABEL: @into_matmul
// CHECK-NEXT: %p = linalg.map
// CHECK-NOT: linalg.transpose
// CHECK: linalg.generic {{.*}} ins(%p, %x :
// AGAIN-LABEL: @into_matmul
// AGAIN-NEXT: linalg.generic {{.*}} ins(%x, %x :
func.func @into_matmul(%x: !m) -> !m {
  // expected-remark @+1 {{computed more than once}}
  %p = linalg.map {arith.muli} ins(%x, %x : !m, !m) outs(%x : !m)
  %t = linalg.transpose ins(%x : !m) outs(%x : !m) permutation = [1, 0]
  %r = linalg.matmul ins(%p, %t : !m, !m) outs(%x : !m) -> !m
  return %r : !m
}

func.func @earlier_user(%x: !v) -> (!v, i32) {
  %c1 = arith.constant 1 : index
  // expected-remark @+1 {{it has another user}}
  %p = linalg.map {arith.muli} ins(%x, %x : !v, !v) outs(%x : !v)
  %one = tensor.extract %p[%c1] : !v
  %r = linalg.map {arith.addi} ins(%p, %x : !v, !v) outs(%x : !v)
  return %r, %one : !v, i32
}

func.func @configured(%x: !v) -> !v {
  // expected-remark @+1 {{says `fuse = false`}}
  %p = linalg.map {arith.muli} ins(%x, %x : !v, !v) outs(%x : !v) {lowering_config = {fuse = false}}
  %r = linalg.copy {lowering_config = {tiles = [[2]]}} ins(%p : !v) outs(%x : !v) -> !v
  return %r : !v
}

func.func @reads_memory(%x: !v, %cell: memref<i32>) -> !v {
  // expected-remark @+1 {{side effects}}
  %p = linalg.map outs(%x : !v) (%o: i32) {
    %v = memref.load %cell[] : memref<i32>
    linalg.yield %v : i32
  }
  %zero = arith.constant 0 : i32
  memref.store %zero, %cell[] : memref<i32>
  %r = linalg.map {arith.addi} ins(%p, %x : !v, !v) outs(%x : !v)
  return %r : !v
}

// Two reversals cancel, but the source is longer than the loop.
func.func @cancelling(%x: tensor<9xi32>, %v: !v) -> !v {
  // expected-remark @+1 {{would give a loop another size}}
  %p = linalg.generic {indexing_maps = [affine_map<(i) -> (4 - i)>, #i], iterator_types = ["parallel"]} ins(%x : tensor<9xi32>) outs(%v : !v) {
  ^bb0(%a: i32, %o: i32):
    linalg.yield %a : i32
  } -> !v
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (4 - i)>, #i], iterator_types = ["parallel"]} ins(%p : !v) outs(%v : !v) {
  ^bb0(%a: i32, %o: i32):
    linalg.yield %a : i32
  } -> !v
  return %r : !v
}

// CHECK-LABEL: @unused_argmax
// CHECK-NEXT: linalg.generic {{.*}} ins(%x : tensor<5x5xi32>) outs(%v : tensor<5xi32>)
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.maxsi
// CHECK-NEXT: linalg.yield
func.func @unused_argmax(%x: !m, %v: !v) -> !v {
  %r:2 = linalg.generic {indexing_maps = [#ij, #ij, #ji, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x, %x, %x : !m, !m, !m) outs(%v, %v : !v, !v) {
  ^bb0(%a: i32, %again: i32, %unread: i32, %where: i32, %best: i32):
    %j = linalg.index 1 : index
    %n = arith.index_cast %j : index to i32
    %better = arith.cmpi sgt, %a, %best : i32
    %w = arith.select %better, %n, %where : i32
    %m = arith.maxsi %again, %best : i32
    linalg.yield %w, %m : i32, i32
  } -> (!v, !v)
  return %r#1 : !v
}
