// RUN: iree-lite-opt %s --generalize --resolve-sizes --split-at-concats --fuse-elementwise --verify-each \
// RUN:   --check-semantics=strict | filecheck %s
// RUN: iree-lite-run %s --check --function=rotary

!heads = tensor<3x?x16xf32>
!half = tensor<3x?x8xf32>
!tokens = tensor<?x3x16xf32>
#same = affine_map<(h, m, i) -> (h, m, i)>
#turn = affine_map<(h, m, i) -> (m, i)>
#rotate = {indexing_maps = [#same, #turn, #same], iterator_types = ["parallel", "parallel", "parallel"]}

// A rotary embedding as exporters write it. Each half reads the tokens, and nothing else is stored.
// CHECK-LABEL: func.func @rotary
// CHECK-NOT: insert_slice
// CHECK: %[[FIRST:.*]] = linalg.generic {{.*}} : tensor<3x?x8xf32>)
// CHECK-NOT: linalg.yield
// CHECK: arith.negf
// CHECK-NOT: linalg.yield
// CHECK: arith.addf
// CHECK: %[[SECOND:.*]] = linalg.generic {{.*}} : tensor<3x?x8xf32>)
// CHECK-NOT: linalg.generic
// CHECK: tensor.insert_slice %[[FIRST]] into %{{.*}}[0, 0, 0]
// CHECK-NEXT: %[[R:.*]] = tensor.insert_slice %[[SECOND]] into %{{.*}}[0, 0, 8]
// CHECK-NEXT: return %[[R]]
func.func @rotary(%tokens: !tokens, %cos: tensor<?x16xf32>, %sin: tensor<?x16xf32>) -> !heads {
  %c0 = arith.constant 0 : index
  %m = tensor.dim %tokens, %c0 : !tokens
  %blank = tensor.empty(%m) : !heads
  %x = linalg.transpose ins(%tokens : !tokens) outs(%blank : !heads) permutation = [1, 0, 2]
  %low = tensor.extract_slice %x[0, 0, 0] [3, %m, 8] [1, 1, 1] : !heads to !half
  %high = tensor.extract_slice %x[0, 0, 8] [3, %m, 8] [1, 1, 1] : !heads to !half
  %negated = arith.negf %high : !half
  %partners = tensor.concat dim(2) %negated, %low : (!half, !half) -> !heads
  %first = linalg.generic #rotate ins(%x, %cos : !heads, tensor<?x16xf32>) outs(%blank : !heads) {
  ^bb0(%a: f32, %c: f32, %_: f32):
    %r = arith.mulf %a, %c : f32
    linalg.yield %r : f32
  } -> !heads
  %second = linalg.generic #rotate ins(%partners, %sin : !heads, tensor<?x16xf32>) outs(%blank : !heads) {
  ^bb0(%a: f32, %s: f32, %_: f32):
    %r = arith.mulf %a, %s : f32
    linalg.yield %r : f32
  } -> !heads
  %r = arith.addf %first, %second : !heads
  return %r : !heads
}

// An index counts from the start of the whole, and an output that is read is split too.
// CHECK-LABEL: func.func @indexed
// CHECK-COUNT-3: linalg.generic
// CHECK-COUNT-3: tensor.insert_slice
func.func @indexed(%a: tensor<8xi32>, %b: tensor<11xi32>, %start: tensor<27xi32>) -> tensor<27xi32> {
  %c = tensor.concat dim(0) %a, %b, %a : (tensor<8xi32>, tensor<11xi32>, tensor<8xi32>) -> tensor<27xi32>
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%c : tensor<27xi32>) outs(%start : tensor<27xi32>) {
  ^bb0(%x: i32, %old: i32):
    %i = linalg.index 0 : index
    %n = arith.index_cast %i : index to i32
    %p = arith.muli %x, %n : i32
    %s = arith.addi %p, %old : i32
    linalg.yield %s : i32
  } -> tensor<27xi32>
  return %r : tensor<27xi32>
}

// A concatenation stays if it has another user, if its reader widens it, or if its parts are short.
// CHECK-LABEL: func.func @kept
// CHECK: linalg.generic {{.*}} : tensor<16xf16>)
// CHECK: linalg.generic {{.*}} : tensor<16xf32>)
// CHECK: linalg.generic {{.*}} : tensor<6xf16>)
func.func @kept(%a: tensor<8xf16>, %b: tensor<3xf16>) -> (tensor<16xf16>, tensor<16xf16>, tensor<16xf32>, tensor<6xf16>) {
  %shared = tensor.concat dim(0) %a, %a : (tensor<8xf16>, tensor<8xf16>) -> tensor<16xf16>
  %negated = arith.negf %shared : tensor<16xf16>
  %part = tensor.extract_slice %negated[1] [8] [1] : tensor<16xf16> to tensor<8xf16>
  %narrow = tensor.concat dim(0) %a, %part : (tensor<8xf16>, tensor<8xf16>) -> tensor<16xf16>
  %wide = arith.extf %narrow : tensor<16xf16> to tensor<16xf32>
  %short = tensor.concat dim(0) %b, %b : (tensor<3xf16>, tensor<3xf16>) -> tensor<6xf16>
  %other = arith.negf %short : tensor<6xf16>
  return %shared, %negated, %wide, %other : tensor<16xf16>, tensor<16xf16>, tensor<16xf32>, tensor<6xf16>
}
