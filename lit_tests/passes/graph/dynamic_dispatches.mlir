// RUN: iree-lite-opt %s --resolve-sizes --form-dispatches --verify-each --check-semantics=strict -o %t
// RUN: filecheck %s < %t
// RUN: iree-lite-opt %t --bufferize-functions --plan-memory=entry-points --verify-each --check-semantics=strict \
// RUN:   | filecheck %s --check-prefix=MEMORY

!x = tensor<?x4xf32>
!w = tensor<4x4xf32>

// The three layers share one function, whose sizes follow from its first argument.
// CHECK: func.func private @layers_dispatch_0(%{{.*}}: index, %{{.*}}: tensor<?x4xf32>, %{{.*}}: tensor<4x4xf32>
// CHECK-SAME: iree_lite.sizes = affine_map<()[s0] -> (s0, s0)>
// CHECK-NOT: func.func private
// CHECK-COUNT-3: call @layers_dispatch_0(

// Only the result is allocated.
// MEMORY: func.func @layers_with_workspace(%[[WORKSPACE:.*]]: memref<?xi8> {iree_lite.workspace}
// MEMORY-COUNT-2: memref.view %[[WORKSPACE]]
// MEMORY: memref.alloc(%{{.*}}) : memref<?x4xf32>
// MEMORY-NOT: memref.{{alloc|copy}}
// MEMORY: func.func @layers_workspace_bytes({{.*}}) -> index
// MEMORY: func.func @layers(
// MEMORY-NEXT: %[[BYTES:.*]] = call @layers_workspace_bytes(
// MEMORY-NEXT: memref.alloc(%[[BYTES]]) : memref<?xi8>
func.func @layers(%x: !x, %w: !w) -> !x {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : !x
  %empty = tensor.empty(%rows) : !x
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !x) -> !x
  %a = linalg.matmul ins(%x, %w : !x, !w) outs(%zeros : !x) -> !x
  %b = linalg.matmul ins(%a, %w : !x, !w) outs(%zeros : !x) -> !x
  %c = linalg.matmul ins(%b, %w : !x, !w) outs(%zeros : !x) -> !x
  return %c : !x
}
