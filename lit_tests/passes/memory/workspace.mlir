// RUN: iree-lite-opt %s --bufferize --plan-memory=entry-points --verify-each --check-semantics=strict | filecheck %s

!t = tensor<10000xf32>

// CHECK: func.func private @layer(%{{.*}}: memref<40000xi8> {iree_lite.workspace}, %{{.*}}: memref<10000xf32>,
// CHECK-NOT: memref.alloc
func.func private @layer(%x: !t) -> !t attributes {iree_lite.dispatch, no_inline} {
  %e = tensor.empty() : !t
  %y = linalg.add ins(%x, %x : !t, !t) outs(%e : !t) -> !t
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (9999 - i)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]} ins(%y : !t) outs(%e : !t) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %a : f32
  } -> !t
  return %r : !t
}

// At most a call's argument, result and scratch are alive at once, and nothing is copied.
// CHECK: func.func @network_with_workspace(%{{.*}}: memref<120000xi8> {iree_lite.workspace}, %x: memref<10000xf32>,
// CHECK-NOT: memref.{{alloc|copy}}
// CHECK: func.func @network(
// CHECK-NEXT: %[[W:.*]] = memref.alloc() : memref<120000xi8>
// CHECK-NEXT: call @network_with_workspace(%[[W]],
// CHECK-NEXT: memref.dealloc %[[W]]
func.func @network(%x: !t) -> !t {
  %a = call @layer(%x) : (!t) -> !t
  %b = call @layer(%a) : (!t) -> !t
  %c = call @layer(%b) : (!t) -> !t
  %d = call @layer(%c) : (!t) -> !t
  %e = call @layer(%d) : (!t) -> !t
  return %e : !t
}
