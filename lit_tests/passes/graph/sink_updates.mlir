// RUN: iree-lite-opt %s --unwrap-entry-points --form-dispatches --verify-each --check-semantics=strict | filecheck %s
// RUN: iree-lite-run %s --check

!rows = tensor<2x8xf32>
!cache = tensor<6x8xf32>
!w = tensor<8x8xf32>

util.global private mutable @keys = dense<1.0> : !cache
util.global private mutable @values = dense<2.0> : !cache

// The ops between and after the updates join the first product.
// CHECK-LABEL: func.func @step(
// CHECK: %{{.*}}, %{{.*}}, %{{.*}} = call @step_dispatch_0
// CHECK-NOT: call
// CHECK: tensor.insert_slice
// CHECK-NEXT: materialize_in_destination
// CHECK-NEXT: tensor.insert_slice
// CHECK-NEXT: materialize_in_destination
// CHECK: call @step_dispatch_1
// CHECK-NOT: call
func.func @step(%x: !rows, %w: !w) -> !rows {
  %heads = linalg.matmul ins(%x, %w : !rows, !w) outs(%x : !rows) -> !rows
  %k = linalg.negf ins(%heads : !rows) outs(%x : !rows) -> !rows
  %keys = util.global.load @keys : !cache
  %more_keys = tensor.insert_slice %k into %keys[1, 0] [2, 8] [1, 1] : !rows into !cache
  util.global.store %more_keys, @keys : !cache
  %v = linalg.abs ins(%heads : !rows) outs(%x : !rows) -> !rows
  %values = util.global.load @values : !cache
  %more_values = tensor.insert_slice %v into %values[1, 0] [2, 8] [1, 1] : !rows into !cache
  util.global.store %more_values, @values : !cache
  %seen = tensor.extract_slice %more_keys[0, 0] [2, 8] [1, 1] : !cache to !rows
  %q = linalg.add ins(%heads, %x : !rows, !rows) outs(%x : !rows) -> !rows
  %r = linalg.matmul ins(%q, %w : !rows, !w) outs(%seen : !rows) -> !rows
  return %r : !rows
}

// A store stays before a load of its global, even one inside a branch.
// CHECK-LABEL: func.func @reloaded(
// CHECK: materialize_in_destination
// CHECK: bufferization.to_tensor
// CHECK: materialize_in_destination
// CHECK: scf.if
func.func @reloaded(%x: !rows, %w: !w, %flag: i1) -> (!cache, !cache) {
  %a = linalg.matmul ins(%x, %w : !rows, !w) outs(%x : !rows) -> !rows
  %b = linalg.matmul ins(%a, %w : !rows, !w) outs(%x : !rows) -> !rows
  %keys = util.global.load @keys : !cache
  %first = tensor.insert_slice %a into %keys[0, 0] [2, 8] [1, 1] : !rows into !cache
  util.global.store %first, @keys : !cache
  %again = util.global.load @keys : !cache
  %second = tensor.insert_slice %b into %again[2, 0] [2, 8] [1, 1] : !rows into !cache
  util.global.store %second, @keys : !cache
  %last = scf.if %flag -> !cache {
    %now = util.global.load @keys : !cache
    scf.yield %now : !cache
  } else {
    %now = util.global.load @keys : !cache
    %negated = arith.negf %now : !cache
    scf.yield %negated : !cache
  }
  return %again, %last : !cache, !cache
}
