// RUN: iree-lite-opt %s --fuse-linalgext | filecheck %s
// RUN: iree-lite-opt %s --fuse-linalgext --decompose-linalgext --check-semantics | filecheck %s --check-prefix=PARTS
// RUN: iree-lite-opt %s --tile="sizes=1,3,0,0,0" | filecheck %s --check-prefix=TILE

#heads = affine_map<(h, m, n) -> (h, m, n)>
#tokens = affine_map<(h, m, n) -> (m, h, n)>

// The transposing consumer joins the loops over heads and queries. Only a block of keys has scores.
// CHECK-LABEL: @attention
// CHECK: scf.for
// CHECK: scf.for
// CHECK: iree_linalg_ext.attention {{.*}} outs({{.*}} : tensor<1x64x4xf32>)
// CHECK: iree_linalg_ext.index 1
// CHECK-NEXT: arith.addi
// CHECK: linalg.generic {{.*}} outs({{.*}} : tensor<64x1x4xf16>)
// PARTS-LABEL: @attention
// PARTS-NOT: 384x64xf32>
// The mask is tried on the first key of a block and then on all, and the block's step has one trip or none.
// PARTS: tensor.empty() : tensor<1x1x64xf32>
// PARTS: %[[HIDDEN:.*]] = scf.if
// PARTS: %[[TRIPS:.*]] = arith.select %[[HIDDEN]]
// PARTS: scf.for {{.*}} to %[[TRIPS]]
// PARTS: tensor.empty() : tensor<1x64x64xf32>
// PARTS-NOT: 384x64xf32>
// TILE-LABEL: @attention
// TILE: iree_linalg_ext.attention {{.*}} outs({{.*}} : tensor<1x?x4xf32>)
func.func @attention(%q: tensor<2x128x4xf32>, %k: tensor<2x384x4xf32>) -> tensor<128x2x4xf16> {
  %scale = arith.constant 0.5 : f32
  %empty = tensor.empty() : tensor<2x128x4xf32>
  %r = iree_linalg_ext.attention <indexing_maps = [
      affine_map<(h, m, k, f, n) -> (h, m, f)>, affine_map<(h, m, k, f, n) -> (h, k, f)>,
      affine_map<(h, m, k, f, n) -> (h, k, n)>, affine_map<(h, m, k, f, n) -> ()>,
      affine_map<(h, m, k, f, n) -> (h, m, n)>]>
      ins(%q, %k, %k, %scale : tensor<2x128x4xf32>, tensor<2x384x4xf32>, tensor<2x384x4xf32>, f32)
      outs(%empty : tensor<2x128x4xf32>) {
  ^bb0(%score: f32):
    %query = iree_linalg_ext.index 1 : index
    %key = iree_linalg_ext.index 2 : index
    %is_past = arith.cmpi sle, %key, %query : index
    %never = arith.constant 0xFF800000 : f32
    %causal = arith.select %is_past, %score, %never : f32
    iree_linalg_ext.yield %causal : f32
  } -> tensor<2x128x4xf32>
  %out = tensor.empty() : tensor<128x2x4xf16>
  %t = linalg.generic {indexing_maps = [#heads, #tokens], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%r : tensor<2x128x4xf32>) outs(%out : tensor<128x2x4xf16>) {
  ^bb0(%x: f32, %o: f16):
    %y = arith.truncf %x : f32 to f16
    linalg.yield %y : f16
  } -> tensor<128x2x4xf16>
  return %t : tensor<128x2x4xf16>
}

// CHECK-LABEL: @gather
// CHECK: scf.for
// CHECK: iree_linalg_ext.gather {{.*}} -> tensor<8x512xf32>
// CHECK: linalg.elementwise {{.*}} -> tensor<8x512xf32>
// PARTS-LABEL: @gather
// PARTS: tensor.extract %table
func.func @gather(%table: tensor<40x512xf32>, %indices: tensor<16xi32>) -> tensor<16x512xf32> {
  %empty = tensor.empty() : tensor<16x512xf32>
  %rows = iree_linalg_ext.gather dimension_map = [0] ins(%table, %indices : tensor<40x512xf32>, tensor<16xi32>)
      outs(%empty : tensor<16x512xf32>) -> tensor<16x512xf32>
  %r = linalg.abs ins(%rows : tensor<16x512xf32>) outs(%empty : tensor<16x512xf32>) -> tensor<16x512xf32>
  return %r : tensor<16x512xf32>
}

// Tiles of the batch update the whole table in turn, each with its part of the producer.
// CHECK-LABEL: @scatter
// CHECK: scf.for {{.*}} iter_args(%[[TABLE:.*]] = %table)
// CHECK: linalg.elementwise {{.*}} -> tensor<8x512xf32>
// CHECK: iree_linalg_ext.scatter {{.*}} outs(%[[TABLE]] : tensor<4x512xf32>)
// TILE-LABEL: @scatter
// TILE: iree_linalg_ext.scatter {{.*}} : tensor<1x?xf32>, tensor<1xi32>) outs({{.*}} : tensor<4x?xf32>)
func.func @scatter(%table: tensor<4x512xf32>, %indices: tensor<16xi32>, %x: tensor<16x512xf32>) -> tensor<4x512xf32> {
  %updates = linalg.abs ins(%x : tensor<16x512xf32>) outs(%x : tensor<16x512xf32>) -> tensor<16x512xf32>
  %r = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)
      ins(%updates, %indices : tensor<16x512xf32>, tensor<16xi32>) outs(%table : tensor<4x512xf32>) {
  ^bb0(%update: f32, %old: f32):
    %new = arith.subf %update, %old : f32
    iree_linalg_ext.yield %new : f32
  } -> tensor<4x512xf32>
  return %r : tensor<4x512xf32>
}

// CHECK-LABEL: @scan
// CHECK: scf.for
// CHECK: linalg.elementwise {{.*}} -> tensor<16x5xf32>
// CHECK: iree_linalg_ext.scan
// CHECK: } -> tensor<16x5xf32>, tensor<16xf32>
// PARTS-LABEL: @scan
// PARTS: scf.for {{.*}} -> (tensor<16xf32>, tensor<5x16xf32>)
func.func @scan(%x: tensor<32x5xf32>, %start: tensor<32xf32>) -> (tensor<32x5xf32>, tensor<32xf32>) {
  %terms = linalg.abs ins(%x : tensor<32x5xf32>) outs(%x : tensor<32x5xf32>) -> tensor<32x5xf32>
  %r:2 = iree_linalg_ext.scan dimension(1) inclusive(false) ins(%terms : tensor<32x5xf32>)
      outs(%x, %start : tensor<32x5xf32>, tensor<32xf32>) {
  ^bb0(%total: f32, %term: f32):
    %sum = arith.addf %total, %term : f32
    iree_linalg_ext.yield %sum : f32
  } -> tensor<32x5xf32>, tensor<32xf32>
  return %r#0, %r#1 : tensor<32x5xf32>, tensor<32xf32>
}

// A lowering_config is honoured, but a row is never split. The sort has IREE's older form, without inputs.
// CHECK-LABEL: @sort
// CHECK: iree_linalg_ext.sort dimension(1) ins({{.*}} : tensor<2x5xf32>) outs({{.*}} : tensor<2x5xf32>)
// PARTS-LABEL: @sort
// PARTS: tensor.empty() : tensor<2x5xf32>
// PARTS-NOT: iree_linalg_ext
func.func @sort(%x: tensor<4x5xf32>) -> tensor<4x5xf32> {
  %r = iree_linalg_ext.sort {lowering_config = {tiles = [[2, 2]]}} dimension(1) outs(%x : tensor<4x5xf32>) {
  ^bb0(%a: f32, %b: f32):
    %less = arith.cmpf olt, %a, %b : f32
    iree_linalg_ext.yield %less : i1
  } -> tensor<4x5xf32>
  return %r : tensor<4x5xf32>
}

// CHECK-LABEL: @topk
// CHECK: scf.for
// CHECK: iree_linalg_ext.topk
// CHECK: } -> tensor<1x2xf32>, tensor<1x2xi32>
// CHECK: linalg.elementwise {{.*}} -> tensor<1x2xf32>
func.func @topk(%x: tensor<3x9xf32>, %v: tensor<3x2xf32>, %i: tensor<3x2xi32>) -> (tensor<3x2xf32>, tensor<3x2xi32>) {
  %r:2 = iree_linalg_ext.topk dimension(1) ins(%x : tensor<3x9xf32>) outs(%v, %i : tensor<3x2xf32>, tensor<3x2xi32>) {
  ^bb0(%a: f32, %b: f32):
    %more = arith.cmpf ogt, %a, %b : f32
    iree_linalg_ext.yield %more : i1
  } -> tensor<3x2xf32>, tensor<3x2xi32>
  %e = linalg.exp ins(%r#0 : tensor<3x2xf32>) outs(%v : tensor<3x2xf32>) -> tensor<3x2xf32>
  return %e, %r#1 : tensor<3x2xf32>, tensor<3x2xi32>
}
