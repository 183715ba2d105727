// RUN: iree-lite-opt %s --split-input-file --cpu=znver4 --configure > %t.mlir
// RUN: filecheck %s < %t.mlir
// RUN: iree-lite-opt %t.mlir --split-input-file --cpu=znver4 --configure | diff %t.mlir -

// An elementwise op gets a whole schedule too. Its short inner loops are merged.
// CHECK-LABEL: @elementwise
// CHECK: vector = [1, 1, {{[0-9]+}}], lane = 2 : i64, lanes = 16 : i64, {{.*}}collapse = 3 : i64, prefetch = 8 : i64, complete}
func.func @elementwise(%x: tensor<64x7x7xf32>) -> tensor<64x7x7xf32> {
  %r = linalg.map {arith.mulf} ins(%x, %x : tensor<64x7x7xf32>, tensor<64x7x7xf32>) outs(%x : tensor<64x7x7xf32>)
  return %r : tensor<64x7x7xf32>
}

// -----

// The schedule names the dot instruction even if a part of it is given, and the consumer that joins the nest.
// CHECK-LABEL: @narrow
// CHECK: linalg.matmul {{.*}}tiles = {{\[}}[32, 64, 0]], {{.*}}stage = [1], {{.*}}dot = [2]
// CHECK: lowering_config = {fuse}
func.func @narrow(%a: tensor<128x256xbf16>, %b: tensor<256x128xbf16>, %c: tensor<128x128xf32>) -> tensor<128x128xf32> {
  %m = linalg.matmul {lowering_config = {tiles = [[32, 64, 0]], stage = [1]}} ins(%a, %b : tensor<128x256xbf16>, tensor<256x128xbf16>) outs(%c : tensor<128x128xf32>) -> tensor<128x128xf32>
  %r = linalg.map {math.absf} ins(%m : tensor<128x128xf32>) outs(%c : tensor<128x128xf32>)
  return %r : tensor<128x128xf32>
}

// -----

// A key that is spelled out as empty stays so, and the rest suits a given lane loop.
// CHECK-LABEL: @switched_off
// CHECK: lane = 0 : i64, lanes = 16 : i64, stage = [], {{.*}}dot = [], widen = [0, 1]
func.func @switched_off(%a: tensor<128x256xbf16>, %b: tensor<256x128xbf16>, %c: tensor<128x128xf32>) -> tensor<128x128xf32> {
  %m = linalg.matmul {lowering_config = {lane = 0, stage = [], dot = []}} ins(%a, %b : tensor<128x256xbf16>, tensor<256x128xbf16>) outs(%c : tensor<128x128xf32>) -> tensor<128x128xf32>
  return %m : tensor<128x128xf32>
}

// -----

// IREE's tiles go around ours, rounded up to hold whole ones. The lanes do not go across the reduction.
// CHECK-LABEL: @from_iree
// CHECK: tiles = {{\[}}[66, 64, 0], [6, 64, 0]], {{.*}}vector = [6, 64, {{[12]}}], lane = 1
func.func @from_iree(%a: tensor<512x512xf32>, %c: tensor<512x512xf32>) -> tensor<512x512xf32> {
  %m = linalg.matmul {lowering_config = #iree_cpu.lowering_config<distribution = [64, 64, 0], vector_common_parallel = [8, 16, 0], vector_reduction = [0, 0, 16]>} ins(%a, %a : tensor<512x512xf32>, tensor<512x512xf32>) outs(%c : tensor<512x512xf32>) -> tensor<512x512xf32>
  return %m : tensor<512x512xf32>
}

// -----

// Attention's schedule has the block of keys and the lane loop of its decomposition.
// CHECK-LABEL: @attention
// CHECK: tiles = {{\[}}[64, 0, 0, 0]], order = [0], lane = 0 : i64, {{.*}}block = 64 : i64
func.func @attention(%q: tensor<128x16xf32>, %scale: f32) -> tensor<128x16xf32> {
  %r = iree_linalg_ext.attention {indexing_maps = [affine_map<(m, k, j, n) -> (m, k)>, affine_map<(m, k, j, n) -> (j, k)>,
      affine_map<(m, k, j, n) -> (j, n)>, affine_map<(m, k, j, n) -> ()>, affine_map<(m, k, j, n) -> (m, n)>]}
      ins(%q, %q, %q, %scale : tensor<128x16xf32>, tensor<128x16xf32>, tensor<128x16xf32>, f32) outs(%q : tensor<128x16xf32>) {
  ^bb0(%score: f32):
    iree_linalg_ext.yield %score : f32
  } -> tensor<128x16xf32>
  return %r : tensor<128x16xf32>
}
