// RUN: iree-lite-opt %s --pack-weights --cpu=znver1 --verify-each --check-semantics=strict | filecheck %s
// RUN: iree-lite-opt %s --pack-weights --remarks -o /dev/null 2>&1 | filecheck %s --check-prefix=REMARK

#weights = affine_map<(n, k) -> (n, k)>
!w = tensor<16x64xf32>

// The loop of sums is split at the groups. Four vectors of products share one multiplication by the scale.
// CHECK-LABEL: @groups
// CHECK-NOT: tensor<16x64xf32>
// CHECK: iterator_types = ["parallel", "reduction", "reduction"]
// CHECK-COUNT-4: arith.sitofp
// CHECK: %[[SUM:.*]] = arith.addf
// CHECK-NEXT: arith.uitofp
// CHECK-NEXT: %[[SCALED:.*]] = arith.mulf %[[SUM]]
// CHECK-NEXT: arith.addf %{{.*}}, %[[SCALED]]
func.func @groups(%q: tensor<16x64xi8>, %s: tensor<16x2xi8>, %x: tensor<64xf32>) -> tensor<16xf32> {
  %e = tensor.empty() : !w
  %w = linalg.generic {indexing_maps = [#weights, affine_map<(n, k) -> (n, k floordiv 32)>, #weights],
                       iterator_types = ["parallel", "parallel"]}
      ins(%q, %s : tensor<16x64xi8>, tensor<16x2xi8>) outs(%e : !w) {
  ^bb0(%byte: i8, %step: i8, %out: f32):
    %number = arith.sitofp %byte : i8 to f32
    %scale = arith.uitofp %step : i8 to f32
    %weight = arith.mulf %number, %scale : f32
    linalg.yield %weight : f32
  } -> !w
  %zeros = arith.constant dense<0.0> : tensor<16xf32>
  // REMARK: its weights are decoded in registers
  %y = linalg.matvec ins(%w, %x : !w, tensor<64xf32>) outs(%zeros : tensor<16xf32>) -> tensor<16xf32>
  return %y : tensor<16xf32>
}

// CHECK-LABEL: @ragged_groups
// CHECK: linalg.matvec
func.func @ragged_groups(%q: tensor<16x64xi8>, %s: tensor<16x3xf32>, %x: tensor<64xf32>) -> tensor<16xf32> {
  %e = tensor.empty() : !w
  %w = linalg.generic {indexing_maps = [#weights, affine_map<(n, k) -> (n, k floordiv 24)>, #weights],
                       iterator_types = ["parallel", "parallel"]}
      ins(%q, %s : tensor<16x64xi8>, tensor<16x3xf32>) outs(%e : !w) {
  ^bb0(%byte: i8, %scale: f32, %out: f32):
    %number = arith.sitofp %byte : i8 to f32
    %weight = arith.mulf %number, %scale : f32
    linalg.yield %weight : f32
  } -> !w
  %zeros = arith.constant dense<0.0> : tensor<16xf32>
  // REMARK: its groups or its bytes do not divide the sums evenly
  %y = linalg.matvec ins(%w, %x : !w, tensor<64xf32>) outs(%zeros : tensor<16xf32>) -> tensor<16xf32>
  return %y : tensor<16xf32>
}
