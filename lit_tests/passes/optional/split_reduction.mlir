// DEFINE: %{opt} = iree-lite-opt %s --verify-each --check-semantics=strict
// RUN: %{opt} --split-reduction --verify-diagnostics | filecheck %s
// RUN: %{opt} --split-reduction="factor=3 inner=false" --strict-fp --remarks 2>&1 | filecheck %s --check-prefix=STRICT

// STRICT: --strict-fp forbids
#ik = affine_map<(i, k) -> (i, k)>
#i = affine_map<(i, k) -> (i)>
!v = tensor<2xi32>

// CHECK-LABEL: @even
// CHECK: arith.constant -0.000000e+00
// CHECK: ["parallel", "parallel", "reduction", "parallel"]{{.*}} : tensor<2x3x4xf32>, tensor<3x4x5xf32>) outs({{.*}} : tensor<2x5x4xf32>)
// CHECK: outs(%c : tensor<2x5xf32>)
// CHECK-NOT: linalg.generic
func.func @even(%a: tensor<2x12xf32>, %b: tensor<12x5xf32>, %c: tensor<2x5xf32>) -> tensor<2x5xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<2x12xf32>, tensor<12x5xf32>) outs(%c : tensor<2x5xf32>) -> tensor<2x5xf32>
  return %r : tensor<2x5xf32>
}

// CHECK-LABEL: @ragged
// CHECK: tensor.extract_slice %x[0, 0] [2, 8]
// CHECK: tensor.extract_slice %x[0, 8] [2, 3]
// STRICT: into tensor<2x3x3xi32>
func.func @ragged(%x: tensor<2x11xi32>, %init: !v) -> (!v, !v, !v) {
  %r:3 = linalg.generic {indexing_maps = [#ik, #i, #i, #i], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<2x11xi32>) outs(%init, %init, %init : !v, !v, !v) {
  ^bb0(%a: i32, %o: i32, %p: i32, %q: i32):
    %k = linalg.index 1 : index
    %n = arith.index_cast %k : index to i32
    %w = arith.muli %a, %n : i32
    %difference = arith.subi %o, %w : i32
    %product = arith.muli %a, %p : i32
    %least = arith.minui %q, %a : i32
    linalg.yield %difference, %product, %least : i32, i32, i32
  } -> (!v, !v, !v)
  return %r#0, %r#1, %r#2 : !v, !v, !v
}

// CHECK-LABEL: @dynamic
// CHECK-COUNT-3: linalg.generic
func.func @dynamic(%x: tensor<?x?xf32>, %init: tensor<f32>) -> tensor<f32> {
  %r = linalg.reduce {arith.maximumf} ins(%x : tensor<?x?xf32>) outs(%init : tensor<f32>) dimensions = [0, 1]
  return %r : tensor<f32>
}

func.func @declined(%x: tensor<2x11xi32>, %short: tensor<2x4xi32>, %init: !v, %m: memref<9xi32>, %s: memref<i32>) -> (!v, !v) {
  // expected-remark @+1 {{not one associative and commutative op}}
  %r = linalg.reduce ins(%x : tensor<2x11xi32>) outs(%init : !v) dimensions = [1] (%a: i32, %o: i32) {
    %v = arith.subi %a, %o : i32
    linalg.yield %v : i32
  }
  // expected-remark @+1 {{no reduction loop has more than 4 trips}}
  %t = linalg.reduce {arith.addi} ins(%short : tensor<2x4xi32>) outs(%init : !v) dimensions = [1]
  // expected-remark @+1 {{it works on memory}}
  linalg.dot ins(%m, %m : memref<9xi32>, memref<9xi32>) outs(%s : memref<i32>)
  return %r, %t : !v, !v
}
