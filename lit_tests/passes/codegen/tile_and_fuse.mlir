// RUN: iree-lite-opt %s --tile-and-fuse --verify-each --check-semantics=strict --verify-diagnostics | filecheck %s

!t = tensor<10x6xf32>
#same = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

// The fill is pulled in, and the consumer joins. The product has another user, so the loop carries both.
// CHECK-LABEL: @epilogue
// CHECK-NOT: linalg.
// CHECK: scf.for {{.*}} -> (tensor<10x6xf32>, tensor<10x6xf32>)
// CHECK: linalg.fill {{.*}} -> tensor<?x6xf32>
// CHECK: linalg.matmul {{.*}} -> tensor<?x6xf32>
// CHECK: linalg.generic
// CHECK: scf.yield
// CHECK-NOT: linalg.
func.func @epilogue(%a: tensor<10x5xf32>, %b: tensor<5x6xf32>, %c: f32) -> (!t, !t) {
  %e = tensor.empty() : !t
  %init = linalg.fill ins(%c : f32) outs(%e : !t) -> !t
  %p = linalg.matmul {lowering_config = {tiles = [[4, 0, 0]]}}
      ins(%a, %b : tensor<10x5xf32>, tensor<5x6xf32>) outs(%init : !t) -> !t
  // expected-remark @+1 {{fused into the loop nest of linalg.matmul}}
  %r = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]} ins(%p : !t) outs(%e : !t) {
  ^bb0(%x: f32, %o: f32):
    %y = arith.maximumf %x, %c : f32
    linalg.yield %y : f32
  } -> !t
  return %p, %r : !t, !t
}

// CHECK-LABEL: @mirrored_consumer
// CHECK: scf.for
// CHECK: scf.yield
// CHECK: linalg.generic {{.*}} ins(%{{.*}} : tensor<10x6xf32>)
func.func @mirrored_consumer(%x: !t) -> !t {
  %e = tensor.empty() : !t
  %p = linalg.copy {lowering_config = {tiles = [[4, 0]]}} ins(%x : !t) outs(%e : !t) -> !t
  // expected-remark @+1 {{it needs more than one tile of it at a time}}
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (9 - i, j)>, #same], iterator_types = ["parallel", "parallel"]}
      ins(%p : !t) outs(%e : !t) {
  ^bb0(%a: f32, %o: f32):
    linalg.yield %a : f32
  } -> !t
  return %r : !t
}

// Two levels, with the columns outermost in each. With static tiles, the ragged one is peeled.
// CHECK-LABEL: @levels
// CHECK-NOT: tensor<?
// CHECK: scf.for
// CHECK: linalg.copy {{.*}} -> tensor<2x3xf32>
// CHECK-NOT: tensor<?
// CHECK: return
func.func @levels(%x: !t) -> !t {
  %e = tensor.empty() : !t
  %r = linalg.copy {lowering_config = {tiles = [[4, 3], [2, 0]], order = [1, 0], static_tiles}}
      ins(%x : !t) outs(%e : !t) -> !t
  return %r : !t
}

// A consumer of a sum has to wait until the loop over its terms ends.
// CHECK-LABEL: @partial_sums
// CHECK: scf.for
// CHECK: scf.for
// CHECK: arith.addf
// CHECK: scf.yield
// CHECK: linalg.copy
// CHECK: scf.yield
func.func @partial_sums(%x: tensor<?x?xf32>, %init: tensor<?xf32>) -> tensor<?xf32> {
  %sums = linalg.generic {indexing_maps = [#same, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<?x?xf32>) outs(%init : tensor<?xf32>) attrs = {lowering_config = {tiles = [[2, 4]]}} {
  ^bb0(%a: f32, %o: f32):
    %s = arith.addf %a, %o : f32
    linalg.yield %s : f32
  } -> tensor<?xf32>
  %r = linalg.copy ins(%sums : tensor<?xf32>) outs(%init : tensor<?xf32>) -> tensor<?xf32>
  return %r : tensor<?xf32>
}
