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

// Narrow weights are transposed, and their columns summed, but they are not widened.
// CHECK-LABEL: @narrow
// CHECK-SAME: tensor<64x32xi8> {iree_lite.weight}, %{{.*}}: tensor<64xi32> {iree_lite.weight})
// CHECK-NOT: linalg.transpose
// CHECK: linalg.copy
// CHECK-NEXT: return
func.func private @narrow(%w: tensor<32x64xi8> {iree_lite.weight}) -> (tensor<64x32xf32>, tensor<64xi32>)
    attributes {iree_lite.dispatch} {
  %e = tensor.empty() : tensor<64x32xi8>
  %t = linalg.transpose ins(%w : tensor<32x64xi8>) outs(%e : tensor<64x32xi8>) permutation = [1, 0]
  %f = tensor.empty() : tensor<64x32xf32>
  %wide = linalg.copy ins(%t : tensor<64x32xi8>) outs(%f : tensor<64x32xf32>) -> tensor<64x32xf32>
  %zeros = arith.constant dense<0> : tensor<64xi32>
  %sums = linalg.reduce ins(%w : tensor<32x64xi8>) outs(%zeros : tensor<64xi32>) dimensions = [0]
    (%q: i8, %sum: i32) {
      %term = arith.extsi %q : i8 to i32
      %next = arith.addi %sum, %term : i32
      linalg.yield %next : i32
    }
  return %wide, %sums : tensor<64x32xf32>, tensor<64xi32>
}

func.func @quantized() -> (tensor<64x32xf32>, tensor<64xi32>) {
  %row = arith.constant dense<"0x000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF"> : tensor<256xi8>
  %e = tensor.empty() : tensor<32x64xi8>
  %w = linalg.generic {indexing_maps = [affine_map<(i, j) -> (6 * i + j)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%row : tensor<256xi8>) outs(%e : tensor<32x64xi8>) {
  ^bb0(%q: i8, %out: i8):
    %square = arith.muli %q, %q : i8
    linalg.yield %square : i8
  } -> tensor<32x64xi8>
  %r:2 = call @narrow(%w) : (tensor<32x64xi8>) -> (tensor<64x32xf32>, tensor<64xi32>)
  return %r#0, %r#1 : tensor<64x32xf32>, tensor<64xi32>
}
