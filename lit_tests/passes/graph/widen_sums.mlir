// RUN: iree-lite-opt %s --generalize --widen-sums --verify-each --check-semantics=strict | filecheck %s
// RUN: iree-lite-opt %s --generalize --widen-sums --strict-fp | not grep f32
// RUN: iree-lite-run %s --function=ones --input=1000xbf16=1 | filecheck %s --check-prefix=ONES

// CHECK-LABEL: @matmul
// CHECK: %[[SUM:.*]] = linalg.generic {{.*}} outs({{.*}} : tensor<3x5xf32>) {
// CHECK-NEXT: ^bb0
// CHECK-NEXT: linalg.yield
// CHECK: arith.mulf {{.*}} : f32
// CHECK-NEXT: arith.addf {{.*}} : f32
// CHECK: arith.truncf {{.*}} : f32 to bf16
func.func @matmul(%a: tensor<3x4xbf16>, %b: tensor<4x5xbf16>) -> tensor<3x5xbf16> {
  %one = arith.constant 1.0 : bf16
  %e = tensor.empty() : tensor<3x5xbf16>
  %c = linalg.fill ins(%one : bf16) outs(%e : tensor<3x5xbf16>) -> tensor<3x5xbf16>
  %r = linalg.matmul ins(%a, %b : tensor<3x4xbf16>, tensor<4x5xbf16>) outs(%c : tensor<3x5xbf16>) -> tensor<3x5xbf16>
  return %r : tensor<3x5xbf16>
}

// Only the sum is widened, and its init is converted.
// CHECK-LABEL: @sum_and_maximum
// CHECK: arith.extf
// CHECK: arith.subf {{.*}} : f32
// CHECK-NEXT: arith.maximumf {{.*}} : f16
func.func @sum_and_maximum(%x: tensor<?x6xf16>, %init: tensor<?xf16>) -> (tensor<?xf16>, tensor<?xf16>) {
  %r:2 = linalg.generic {iterator_types = ["parallel", "reduction"], indexing_maps = [
      affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>, affine_map<(i, k) -> (i)>]}
      ins(%x : tensor<?x6xf16>) outs(%init, %init : tensor<?xf16>, tensor<?xf16>) {
  ^bb0(%a: f16, %total: f16, %most: f16):
    %less = arith.subf %total, %a : f16
    %more = arith.maximumf %most, %a : f16
    linalg.yield %less, %more : f16, f16
  } -> (tensor<?xf16>, tensor<?xf16>)
  return %r#0, %r#1 : tensor<?xf16>, tensor<?xf16>
}

// In bf16, 256 + 1 is 256.
// ONES: bf16=1000
func.func @ones(%x: tensor<?xbf16>) -> tensor<bf16> {
  %zero = arith.constant dense<0.0> : tensor<bf16>
  %r = linalg.dot ins(%x, %x : tensor<?xbf16>, tensor<?xbf16>) outs(%zero : tensor<bf16>) -> tensor<bf16>
  return %r : tensor<bf16>
}
