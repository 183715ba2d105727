// RUN: iree-lite-opt %s --fold-constants --verify-each --check-semantics=strict | filecheck %s
// RUN: iree-lite-opt %s --fold-constants --remarks -o /dev/null 2>&1 | filecheck %s --check-prefix=REMARK

!m = tensor<2x2xi32>

// CHECK-LABEL: @chain
// CHECK-NEXT: arith.constant dense<{{\[\[}}1, 9], [4, 16]]>
// CHECK-NEXT: return
func.func @chain() -> !m {
  %w = arith.constant dense<[[1, 2], [3, 4]]> : !m
  %e = tensor.empty() : !m
  %t = linalg.transpose ins(%w : !m) outs(%e : !m) permutation = [1, 0]
  %s = linalg.mul ins(%t, %t : !m, !m) outs(%e : !m) -> !m
  return %s : !m
}

// CHECK-LABEL: @too_large
// CHECK: linalg.broadcast
// CHECK: linalg.elementwise <add>
func.func @too_large() -> tensor<9x2xi32> {
  %w = arith.constant dense<[1, 2]> : tensor<2xi32>
  %e = tensor.empty() : tensor<9x2xi32>
  %b = linalg.broadcast ins(%w : tensor<2xi32>) outs(%e : tensor<9x2xi32>) dimensions = [0]
  %s = linalg.add ins(%b, %b : tensor<9x2xi32>, tensor<9x2xi32>) outs(%e : tensor<9x2xi32>) -> tensor<9x2xi32>
  return %s : tensor<9x2xi32>
}

// CHECK-LABEL: @faulty
// CHECK: linalg.elementwise <div>
func.func private @faulty() -> !m {
  %w = arith.constant dense<[[0, 2], [3, 4]]> : !m
  // REMARK: remark: left unchanged: not folded: a result is undefined
  %q = linalg.div ins(%w, %w : !m, !m) outs(%w : !m) -> !m
  return %q : !m
}

// Each call gets its own weights, transposed.
// CHECK-LABEL: @layer
// CHECK-SAME: (%{{.*}}: tensor<2x2xi32>, %{{.*}}: tensor<2x2xi32> {iree_lite.weight})
// CHECK-NEXT: linalg.matmul
func.func private @layer(%w: !m {iree_lite.weight}, %x: !m) -> !m attributes {iree_lite.dispatch} {
  %e = tensor.empty() : !m
  %t = linalg.transpose ins(%w : !m) outs(%e : !m) permutation = [1, 0]
  %r = linalg.matmul ins(%x, %t : !m, !m) outs(%x : !m) -> !m
  return %r : !m
}

// CHECK-LABEL: @network
// CHECK-NEXT: arith.constant dense<{{\[\[}}1, 3], [2, 4]]>
// CHECK-NEXT: call @layer
// CHECK-NEXT: arith.constant dense<{{\[\[}}5, 7], [6, 8]]>
// CHECK-NEXT: call @layer
func.func @network(%x: !m) -> !m {
  %v = arith.constant dense<[[1, 2], [3, 4]]> : !m
  %w = arith.constant dense<[[5, 6], [7, 8]]> : !m
  %y = call @layer(%v, %x) : (!m, !m) -> !m
  %z = call @layer(%w, %y) : (!m, !m) -> !m
  return %z : !m
}

// The results of all trips are stacked.
// CHECK-LABEL: @chunks
// CHECK: arith.constant dense<{{\[\[}}2, 7], [3, 8], [4, 9], [5, 10]]>
// CHECK-NOT: linalg.transpose
func.func @chunks(%x: tensor<6x2xi32>) -> tensor<6x2xi32> {
  %w = arith.constant dense<[[1, 2, 3, 4, 5], [6, 7, 8, 9, 10]]> : tensor<2x5xi32>
  %r = scf.forall (%i) = (1) to (5) step (2) shared_outs(%o = %x) -> tensor<6x2xi32> {
    %e = tensor.empty() : !m
    %s = tensor.extract_slice %w[0, %i] [2, 2] [1, 1] : tensor<2x5xi32> to !m
    %t = linalg.transpose ins(%s : !m) outs(%e : !m) permutation = [1, 0]
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %t into %o[%i, 0] [2, 2] [1, 1] : !m into tensor<6x2xi32>
    }
  }
  return %r : tensor<6x2xi32>
}
