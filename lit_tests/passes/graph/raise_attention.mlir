// RUN: iree-lite-opt %s --generalize --raise-attention --verify-each --check-semantics --remarks 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK < %t
// RUN: iree-lite-opt %s --generalize --raise-attention --strict-fp --remarks 2>&1 | filecheck %s --check-prefix=STRICT

// STRICT: not raised to attention: it would reorder sums, which --strict-fp forbids
// STRICT-NOT: iree_linalg_ext.attention

#same = affine_map<(h, m, k) -> (h, m, k)>
#key = affine_map<(h, m, k) -> (k)>
!tokens = tensor<5x2x4xf32>
!heads = tensor<2x5x4xf32>
!keys = tensor<2x4x5xf32>
!scores = tensor<2x5x5xf32>

// The transposes, the scale and the mask all go into the op.
// CHECK-LABEL: @exported
// CHECK-NOT: linalg.generic
// CHECK: %[[SCALE:.*]] = arith.constant 5.000000e-01 : f32
// CHECK: %[[R:.*]] = iree_linalg_ext.attention {{.*}} ins(%q, %k, %v, %[[SCALE]], %mask : {{.*}} outs(%{{.*}} : tensor<5x2x4xf32>)
// CHECK-NOT: linalg.generic
// CHECK: return %[[R]]
// REMARK: raised to attention
func.func @exported(%q: !tokens, %k: !tokens, %v: !tokens, %mask: tensor<5xf32>) -> !tokens {
  %two = arith.constant 2.0 : f32
  %no_scores = arith.constant dense<0.0> : !scores
  %nothing = arith.constant dense<0.0> : !heads
  %for_keys = tensor.empty() : !keys
  %qt = linalg.transpose ins(%q : !tokens) outs(%nothing : !heads) permutation = [1, 0, 2]
  %kt = linalg.transpose ins(%k : !tokens) outs(%for_keys : !keys) permutation = [1, 2, 0]
  %vt = linalg.transpose ins(%v : !tokens) outs(%nothing : !heads) permutation = [1, 0, 2]
  %s = linalg.batch_matmul ins(%qt, %kt : !heads, !keys) outs(%no_scores : !scores) -> !scores
  %masked = linalg.generic {indexing_maps = [#same, #key, #same], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%s, %mask : !scores, tensor<5xf32>) outs(%no_scores : !scores) {
  ^bb0(%score: f32, %addend: f32, %unused: f32):
    %scaled = arith.divf %score, %two : f32
    %sum = arith.addf %scaled, %addend : f32
    linalg.yield %sum : f32
  } -> !scores
  %p = linalg.softmax dimension(2) ins(%masked : !scores) outs(%no_scores : !scores) -> !scores
  %r = linalg.batch_matmul ins(%p, %vt : !scores, !heads) outs(%nothing : !heads) -> !heads
  %rt = linalg.transpose ins(%r : !heads) outs(%q : !tokens) permutation = [1, 0, 2]
  return %rt : !tokens
}

// A comparison of indices goes into the body. The first row sees no key, and its NaN weights become zeros.
// CHECK-LABEL: @causal
// CHECK: iree_linalg_ext.attention
// CHECK: iree_linalg_ext.index
// CHECK: arith.cmpi slt
// CHECK: arith.select
// CHECK: iree_linalg_ext.yield
// CHECK: arith.cmpf uno
// REMARK: raised to attention
func.func @causal(%q: !heads, %k: !keys, %v: !heads) -> !heads {
  %zero = arith.constant 0.0 : f32
  %hidden = arith.constant 0xFF800000 : f32
  %no_scores = arith.constant dense<0.0> : !scores
  %nothing = arith.constant dense<0.0> : !heads
  %s = linalg.batch_matmul ins(%q, %k : !heads, !keys) outs(%no_scores : !scores) -> !scores
  %masked = linalg.generic {indexing_maps = [#same], iterator_types = ["parallel", "parallel", "parallel"]} outs(%s : !scores) {
  ^bb0(%score: f32):
    %query = linalg.index 1 : index
    %key = linalg.index 2 : index
    %is_past = arith.cmpi slt, %key, %query : index
    %kept = arith.select %is_past, %score, %hidden : f32
    linalg.yield %kept : f32
  } -> !scores
  %p = linalg.softmax dimension(2) ins(%masked : !scores) outs(%no_scores : !scores) -> !scores
  %safe = linalg.generic {indexing_maps = [#same], iterator_types = ["parallel", "parallel", "parallel"]} outs(%p : !scores) {
  ^bb0(%weight: f32):
    %is_nan = arith.cmpf une, %weight, %weight : f32
    %kept = arith.select %is_nan, %zero, %weight : f32
    linalg.yield %kept : f32
  } -> !scores
  %r = linalg.batch_matmul ins(%safe, %v : !scores, !heads) outs(%nothing : !heads) -> !heads
  return %r : !heads
}

// One query, and perhaps no keys, for which the result is zero.
// CHECK-LABEL: @dynamic
// CHECK: iree_linalg_ext.attention {{.*}} : tensor<4xf32>, tensor<?x4xf32>, tensor<?x4xf32>, f32)
// CHECK: arith.select
// REMARK: raised to attention
func.func @dynamic(%q: tensor<4xf32>, %k: tensor<?x4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %nothing = arith.constant dense<0.0> : tensor<4xf32>
  %n = tensor.dim %k, %c0 : tensor<?x4xf32>
  %blank = tensor.empty(%n) : tensor<?xf32>
  %no_scores = linalg.fill ins(%zero : f32) outs(%blank : tensor<?xf32>) -> tensor<?xf32>
  %s = linalg.matvec ins(%k, %q : tensor<?x4xf32>, tensor<4xf32>) outs(%no_scores : tensor<?xf32>) -> tensor<?xf32>
  %p = linalg.softmax dimension(0) ins(%s : tensor<?xf32>) outs(%blank : tensor<?xf32>) -> tensor<?xf32>
  %r = linalg.vecmat ins(%p, %k : tensor<?xf32>, tensor<?x4xf32>) outs(%nothing : tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @declined
// CHECK-NOT: iree_linalg_ext.attention
func.func @declined(%q: !heads, %k: !keys, %v: !heads) -> (!heads, !scores, !heads, !heads) {
  %no_scores = arith.constant dense<0.0> : !scores
  %nothing = arith.constant dense<0.0> : !heads
  // REMARK: not raised to attention: the scores or the weights have another user
  %s = linalg.batch_matmul ins(%q, %k : !heads, !keys) outs(%no_scores : !scores) -> !scores
  %p = linalg.softmax dimension(2) ins(%s : !scores) outs(%no_scores : !scores) -> !scores
  %r = linalg.batch_matmul ins(%p, %v : !scores, !heads) outs(%nothing : !heads) -> !heads
  // REMARK: not raised to attention: the ops between the contractions are not a softmax
  %s2 = linalg.batch_matmul ins(%v, %k : !heads, !keys) outs(%no_scores : !scores) -> !scores
  %along_queries = linalg.softmax dimension(1) ins(%s2 : !scores) outs(%no_scores : !scores) -> !scores
  %r2 = linalg.batch_matmul ins(%along_queries, %v : !scores, !heads) outs(%nothing : !heads) -> !heads
  // REMARK: not raised to attention: a reshape or a map mixes the loops of the scores
  %s3 = linalg.batch_matmul ins(%q, %k : !heads, !keys) outs(%no_scores : !scores) -> !scores
  %mirrored = linalg.transpose ins(%s3 : !scores) outs(%no_scores : !scores) permutation = [0, 2, 1]
  %symmetric = linalg.add ins(%s3, %mirrored : !scores, !scores) outs(%no_scores : !scores) -> !scores
  %p3 = linalg.softmax dimension(2) ins(%symmetric : !scores) outs(%no_scores : !scores) -> !scores
  %r3 = linalg.batch_matmul ins(%p3, %q : !scores, !heads) outs(%nothing : !heads) -> !heads
  return %r, %p, %r2, %r3 : !heads, !scores, !heads, !heads
}

// CHECK-LABEL: @narrow
// CHECK-NOT: iree_linalg_ext.attention
// REMARK: not raised to attention: its narrow floats round after each op
func.func @narrow(%x: tensor<3x3xf16>) -> tensor<3x3xf16> {
  %zeros = arith.constant dense<0.0> : tensor<3x3xf16>
  %s = linalg.matmul ins(%x, %x : tensor<3x3xf16>, tensor<3x3xf16>) outs(%zeros : tensor<3x3xf16>) -> tensor<3x3xf16>
  %p = linalg.softmax dimension(1) ins(%s : tensor<3x3xf16>) outs(%zeros : tensor<3x3xf16>) -> tensor<3x3xf16>
  %r = linalg.matmul ins(%p, %x : tensor<3x3xf16>, tensor<3x3xf16>) outs(%zeros : tensor<3x3xf16>) -> tensor<3x3xf16>
  return %r : tensor<3x3xf16>
}

// In a long sequence, the keys and the values of each head are brought together first.
// CHECK-LABEL: @long
// CHECK: iree_linalg_ext.attention {{.*}} : tensor<2x512x2xf32>, tensor<2x512x2xf32>, tensor<2x512x2xf32>, f32)
func.func @long(%q: tensor<2x512x2xf32>, %k: tensor<512x2x2xf32>) -> tensor<2x512x2xf32> {
  %no_scores = arith.constant dense<0.0> : tensor<2x512x512xf32>
  %nothing = arith.constant dense<0.0> : tensor<2x512x2xf32>
  %for_keys = tensor.empty() : tensor<2x2x512xf32>
  %kt = linalg.transpose ins(%k : tensor<512x2x2xf32>) outs(%for_keys : tensor<2x2x512xf32>) permutation = [1, 2, 0]
  %vt = linalg.transpose ins(%k : tensor<512x2x2xf32>) outs(%nothing : tensor<2x512x2xf32>) permutation = [1, 0, 2]
  %s = linalg.batch_matmul ins(%q, %kt : tensor<2x512x2xf32>, tensor<2x2x512xf32>) outs(%no_scores : tensor<2x512x512xf32>) -> tensor<2x512x512xf32>
  %p = linalg.softmax dimension(2) ins(%s : tensor<2x512x512xf32>) outs(%no_scores : tensor<2x512x512xf32>) -> tensor<2x512x512xf32>
  %r = linalg.batch_matmul ins(%p, %vt : tensor<2x512x512xf32>, tensor<2x512x2xf32>) outs(%nothing : tensor<2x512x2xf32>) -> tensor<2x512x2xf32>
  return %r : tensor<2x512x2xf32>
}
