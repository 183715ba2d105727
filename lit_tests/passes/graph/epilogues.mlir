// RUN: iree-lite-opt %s --generalize --form-dispatches --fold-reshapes-by-expansion=for-fusion --fuse-elementwise \
// RUN:   --verify-each --check-semantics=strict | filecheck %s
// RUN: iree-lite-run %s --check
// RUN: iree-lite-run %s --check --threads=openmp

!x = tensor<6x32xf32>
!w = tensor<32x32xf32>
!rows = tensor<6xf32>
!heads = tensor<6x2x2x8xf32>
!turns = tensor<6x2x8xf32>
#mk = affine_map<(m, k) -> (m, k)>
#m = affine_map<(m, k) -> (m)>
#k = affine_map<(m, k) -> (k)>
#own = affine_map<(m, h, s, i) -> (m, h, s, i)>
#partner = affine_map<(m, h, s, i) -> (m, h, 1 - s, i)>
#turn = affine_map<(m, h, s, i) -> (m, s, i)>

// An RMS norm is in the dispatch of the product before it. The squares are not stored.
// CHECK: func.func private @layer_dispatch_0({{.*}}) -> tensor<6x32xf32>
// CHECK: iterator_types = ["parallel", "parallel", "reduction"]
// CHECK: iterator_types = ["parallel", "reduction"]
// CHECK-NEXT: ^bb
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: arith.addf
// CHECK: math.rsqrt

// So is a rotary embedding. The heads are split after the bias, so that the product keeps its long rows.
// CHECK: func.func private @layer_dispatch_1
// CHECK: iterator_types = ["parallel", "parallel", "reduction"]
// CHECK: %[[BIASED:.*]] = linalg.generic {{.*}} : tensor<6x32xf32>, tensor<32xf32>)
// CHECK: tensor.expand_shape %[[BIASED]]
// CHECK: iterator_types = ["parallel", "parallel", "parallel", "parallel"]

// CHECK: func.func @layer(
// CHECK-NEXT: call @layer_dispatch_0
// CHECK-NEXT: call @layer_dispatch_1
// CHECK-NEXT: return
func.func @layer(%x: !x, %w: !w, %bias: tensor<32xf32>, %cos: !turns, %sin: !turns) -> !heads {
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %blank = tensor.empty() : !x
  %blank_rows = tensor.empty() : !rows
  %zero_rows = linalg.fill ins(%zero : f32) outs(%blank_rows : !rows) -> !rows
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
  %squares = linalg.mul ins(%y, %y : !x, !x) outs(%blank : !x) -> !x
  %sums = linalg.reduce { arith.addf } ins(%squares : !x) outs(%zero_rows : !rows) dimensions = [1]
  %normalized = linalg.generic {indexing_maps = [#mk, #m, #mk], iterator_types = ["parallel", "parallel"]}
      ins(%y, %sums : !x, !rows) outs(%blank : !x) {
  ^bb0(%a: f32, %sum: f32, %_: f32):
    %safe = arith.addf %sum, %one : f32
    %factor = math.rsqrt %safe : f32
    %r = arith.mulf %a, %factor : f32
    linalg.yield %r : f32
  } -> !x

  %zeros = linalg.fill ins(%zero : f32) outs(%blank : !x) -> !x
  %q = linalg.matmul ins(%normalized, %w : !x, !w) outs(%zeros : !x) -> !x
  %biased = linalg.generic {indexing_maps = [#mk, #k, #mk], iterator_types = ["parallel", "parallel"]}
      ins(%q, %bias : !x, tensor<32xf32>) outs(%blank : !x) {
  ^bb0(%a: f32, %b: f32, %_: f32):
    %r = arith.addf %a, %b : f32
    linalg.yield %r : f32
  } -> !x
  %heads = tensor.expand_shape %biased [[0], [1, 2, 3]] output_shape [6, 2, 2, 8] : !x into !heads
  %blank_heads = tensor.empty() : !heads
  %turned = linalg.generic {indexing_maps = [#own, #turn, #partner, #turn, #own],
                            iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%heads, %cos, %heads, %sin : !heads, !turns, !heads, !turns) outs(%blank_heads : !heads) {
  ^bb0(%a: f32, %c: f32, %b: f32, %s: f32, %_: f32):
    %first = arith.mulf %a, %c : f32
    %second = arith.mulf %b, %s : f32
    %r = arith.addf %first, %second : f32
    linalg.yield %r : f32
  } -> !heads
  return %turned : !heads
}
