// Each function is interpreted, compiled and run by IREE on the same inputs.

func.func @fft(%re: tensor<3x16xf32>, %im: tensor<3x16xf32>, %cos: tensor<4xf32>, %sin: tensor<4xf32>)
    -> (tensor<3x16xf32>, tensor<3x16xf32>) {
  %c3 = arith.constant 3 : index
  %b:2 = iree_linalg_ext.fft ins(%c3, %cos, %sin : index, tensor<4xf32>, tensor<4xf32>)
      outs(%re, %im : tensor<3x16xf32>, tensor<3x16xf32>) : tensor<3x16xf32>, tensor<3x16xf32>
  return %b#0, %b#1 : tensor<3x16xf32>, tensor<3x16xf32>
}

func.func @online_attention(%q: tensor<2x5x8xf32>, %k: tensor<2x8x12xf32>, %v: tensor<2x12x4xf32>,
    %mask: tensor<2x5x12xf32>, %out: tensor<2x5x4xf32>, %max: tensor<2x5xf32>, %sum: tensor<2x5xf32>)
    -> (tensor<2x5x4xf32>, tensor<2x5xf32>, tensor<2x5xf32>) {
  %scale = arith.constant 0.375 : f32
  %r:3 = iree_linalg_ext.online_attention <indexing_maps = [
        affine_map<(b, m, d, s, n) -> (b, m, d)>, affine_map<(b, m, d, s, n) -> (b, d, s)>,
        affine_map<(b, m, d, s, n) -> (b, s, n)>, affine_map<(b, m, d, s, n) -> ()>,
        affine_map<(b, m, d, s, n) -> (b, m, s)>, affine_map<(b, m, d, s, n) -> (b, m, n)>,
        affine_map<(b, m, d, s, n) -> (b, m)>, affine_map<(b, m, d, s, n) -> (b, m)>]>
      ins(%q, %k, %v, %scale, %mask : tensor<2x5x8xf32>, tensor<2x8x12xf32>, tensor<2x12x4xf32>, f32, tensor<2x5x12xf32>)
      outs(%out, %max, %sum : tensor<2x5x4xf32>, tensor<2x5xf32>, tensor<2x5xf32>) {
  ^bb0(%score: f32):
    %capped = math.tanh %score : f32
    iree_linalg_ext.yield %capped : f32
  } -> tensor<2x5x4xf32>, tensor<2x5xf32>, tensor<2x5xf32>
  return %r#0, %r#1, %r#2 : tensor<2x5x4xf32>, tensor<2x5xf32>, tensor<2x5xf32>
}

// The sum does not depend on the loop n, so it is not repeated for it.
func.func @exp_reduction(%s: tensor<5x12xf32>, %v: tensor<12x4xf32>, %max: tensor<5xf32>, %sum: tensor<5xf32>,
    %out: tensor<5x4xf32>) -> (tensor<5xf32>, tensor<5xf32>, tensor<5x4xf32>) {
  %r:3 = iree_linalg_ext.exp_reduction {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
                       affine_map<(m, n, k) -> (m)>, affine_map<(m, n, k) -> (m)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = [#iree_linalg_ext.iterator_type<parallel>, #iree_linalg_ext.iterator_type<parallel>,
                        #iree_linalg_ext.iterator_type<reduction>],
      exp_reduced_operands = [1, 2]}
      ins(%s, %v : tensor<5x12xf32>, tensor<12x4xf32>) outs(%max, %sum, %out : tensor<5xf32>, tensor<5xf32>, tensor<5x4xf32>) {
  ^bb0(%weight: f32, %value: f32, %peak: f32, %total: f32, %o: f32):
    %next = arith.addf %weight, %total : f32
    %term = arith.mulf %weight, %value : f32
    %p = arith.addf %term, %o : f32
    iree_linalg_ext.yield %peak, %next, %p : f32, f32, f32
  } -> tensor<5xf32>, tensor<5xf32>, tensor<5x4xf32>
  return %r#0, %r#1, %r#2 : tensor<5xf32>, tensor<5xf32>, tensor<5x4xf32>
}

func.func @topk_v2(%x: tensor<21x3xf32>, %best: tensor<4x3xf32>, %places: tensor<4x3xi64>)
    -> (tensor<4x3xf32>, tensor<4x3xi64>, tensor<4x3xf32>) {
  %r:2 = iree_linalg_ext.topk_v2 dimension(0) is_sorted ins(%x : tensor<21x3xf32>)
      outs(%best, %places : tensor<4x3xf32>, tensor<4x3xi64>) {
  ^bb0(%a: f32, %b: f32):
    %before = arith.cmpf ogt, %a, %b : f32
    iree_linalg_ext.yield %before : i1
  } -> tensor<4x3xf32>, tensor<4x3xi64>
  %least = iree_linalg_ext.topk_v2 dimension(0) is_sorted ins(%x : tensor<21x3xf32>) outs(%r#0 : tensor<4x3xf32>) {
  ^bb0(%a: f32, %b: f32):
    %before = arith.cmpf olt, %a, %b : f32
    iree_linalg_ext.yield %before : i1
  } -> tensor<4x3xf32>
  return %r#0, %r#1, %least : tensor<4x3xf32>, tensor<4x3xi64>, tensor<4x3xf32>
}

func.func @mapped(%x: tensor<6x5xf32>, %into: tensor<40xf32>) -> (tensor<7x19xf32>, tensor<40xf32>) {
  %padding = arith.constant -1.5 : f32
  %c4 = arith.constant 4 : index
  %empty = tensor.empty() : tensor<7x19xf32>
  %loaded = iree_linalg_ext.map_load %x into %empty {
  ^bb0(%i: index, %j: index):
    %row = affine.apply affine_map<(j) -> (j floordiv 2 - 1)>(%j)
    iree_linalg_ext.yield %row, %i, %padding : index, index, f32
  } : tensor<6x5xf32> into tensor<7x19xf32> -> tensor<7x19xf32>
  %stored = iree_linalg_ext.map_store %x into %into {
  ^bb0(%i: index, %j: index):
    %at = affine.apply affine_map<(i, j) -> (j * 11 + i)>(%i, %j)
    %inside = arith.cmpi ult, %j, %c4 : index
    iree_linalg_ext.yield %at, %inside : index, i1
  } : tensor<6x5xf32> into tensor<40xf32> -> tensor<40xf32>
  return %loaded, %stored : tensor<7x19xf32>, tensor<40xf32>
}

func.func @im2col(%image: tensor<2x7x6x3xf32>) -> (tensor<2x9x18xf32>, tensor<18x2x14xf32>) {
  %pad = arith.constant 9.0 : f32
  %e0 = tensor.empty() : tensor<2x9x18xf32>
  %tile = iree_linalg_ext.im2col strides = [2, 1] dilations = [1, 2] kernel_size = [3, 2]
      offsets = [0, 3, 0] output_sizes = [[2], [3, 4], [3, 2, 3]] batch_pos = [0] m_pos = [1, 2] k_pos = [3]
      input_k_perm = [0, 1, 2] output_perm = [0, 1, 2]
      ins(%image : tensor<2x7x6x3xf32>) outs(%e0 : tensor<2x9x18xf32>) -> tensor<2x9x18xf32>
  %e1 = tensor.empty() : tensor<18x2x14xf32>
  %padded = iree_linalg_ext.im2col strides = [2, 2] dilations = [1, 1] kernel_size = [3, 2]
      offsets = [0, 0, 0] output_sizes = [[2], [4, 3], [3, 3, 2]] batch_pos = [0] m_pos = [1, 2] k_pos = [3]
      input_k_perm = [2, 0, 1] output_perm = [2, 0, 1] input_pad_low = [0, 1, 1, 0] input_pad_high = [0, 1, 0, 0]
      output_pad_low = [0, 0, 0] output_pad_high = [0, 0, 2] pad_value(%pad : f32)
      ins(%image : tensor<2x7x6x3xf32>) outs(%e1 : tensor<18x2x14xf32>) -> tensor<18x2x14xf32>
  return %tile, %padded : tensor<2x9x18xf32>, tensor<18x2x14xf32>
}

func.func @custom_op(%a: tensor<8x6xf32>, %b: tensor<6x16xf32>, %c: tensor<8x16xf32>) -> tensor<8x16xf32> {
  %r = iree_linalg_ext.custom_op {
      indexing_maps = [affine_map<(m, n)[k] -> (m, k)>, affine_map<(m, n)[k] -> (k, n)>, affine_map<(m, n)[k] -> (m, n)>],
      iterator_types = [#iree_linalg_ext.iterator_type<parallel>, #iree_linalg_ext.iterator_type<parallel>]}
      attributes {user.note} ins(%a, %b : tensor<8x6xf32>, tensor<6x16xf32>) outs(%c : tensor<8x16xf32>) {
  ^bb0(%x: tensor<?x?xf32>, %y: tensor<?x?xf32>, %z: tensor<?x?xf32>):
    %p = linalg.matmul ins(%x, %y : tensor<?x?xf32>, tensor<?x?xf32>) outs(%z : tensor<?x?xf32>) -> tensor<?x?xf32>
    iree_linalg_ext.yield %p : tensor<?x?xf32>
  } -> tensor<8x16xf32>
  return %r : tensor<8x16xf32>
}

func.func @group_matmul(%x: tensor<9x4xf32>, %w: tensor<3x4x16xf32>, %out: tensor<9x16xf32>) -> tensor<9x16xf32> {
  %ends = arith.constant dense<[3, 3, 8]> : tensor<3xi64>
  %base = arith.constant 1 : index
  %r = iree_linalg_ext.group_matmul ins(%x, %w, %ends, %base : tensor<9x4xf32>, tensor<3x4x16xf32>, tensor<3xi64>, index)
      outs(%out : tensor<9x16xf32>) -> tensor<9x16xf32>
  return %r : tensor<9x16xf32>
}

func.func @group_mmt4d(%x: tensor<3x2x4x1xf32>, %w: tensor<3x2x2x8x1xf32>, %out: tensor<3x2x4x8xf32>,
    %turned: tensor<2x3x8x4xf32>) -> (tensor<3x2x4x8xf32>, tensor<2x3x8x4xf32>) {
  %ends = arith.constant dense<[3, 3, 11]> : tensor<3xi64>
  %base = arith.constant 1 : index
  %stride = arith.constant 4 : index
  %r = iree_linalg_ext.group_mmt4d ins(%x, %w, %ends, %base, %stride
      : tensor<3x2x4x1xf32>, tensor<3x2x2x8x1xf32>, tensor<3xi64>, index, index)
      outs(%out : tensor<3x2x4x8xf32>) -> tensor<3x2x4x8xf32>
  %wider = arith.constant 5 : index
  %t = iree_linalg_ext.group_mmt4d <transposed = true> ins(%x, %w, %ends, %base, %wider
      : tensor<3x2x4x1xf32>, tensor<3x2x2x8x1xf32>, tensor<3xi64>, index, index)
      outs(%turned : tensor<2x3x8x4xf32>) -> tensor<2x3x8x4xf32>
  return %r, %t : tensor<3x2x4x8xf32>, tensor<2x3x8x4xf32>
}

func.func @torch(%q: tensor<2x5x8xf32>, %k: tensor<2x6x8xf32>, %mask: tensor<2x5x6xf32>, %rows: tensor<3x1x8xf32>,
    %table: tensor<4x8xf32>) -> (tensor<2x5x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>) {
  %attended = tm_tensor.attention ins(%q, %k, %k, %mask : tensor<2x5x8xf32>, tensor<2x6x8xf32>, tensor<2x6x8xf32>, tensor<2x5x6xf32>)
      outs(%q : tensor<2x5x8xf32>) -> tensor<2x5x8xf32>
  %at = arith.constant dense<[[3], [0], [3]]> : tensor<3x1xi32>
  %scattered = tm_tensor.scatter <dimension_map = [0]> unique_indices(false)
      ins(%rows, %at : tensor<3x1x8xf32>, tensor<3x1xi32>) outs(%table : tensor<4x8xf32>) {
  ^bb0(%new: f32, %old: f32):
    %less = arith.subf %old, %new : f32
    tm_tensor.yield %less : f32
  } -> tensor<4x8xf32>
  %sorted = tm_tensor.sort dimension(1) outs(%scattered : tensor<4x8xf32>) {
  ^bb0(%a: f32, %b: f32):
    %before = arith.cmpf ole, %a, %b : f32
    tm_tensor.yield %before : i1
  } -> tensor<4x8xf32>
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %empty = tensor.empty() : tensor<4x8xf32>
  %totals:2 = tm_tensor.scan dimension(1) inclusive(true) ins(%sorted : tensor<4x8xf32>)
      outs(%empty, %zeros : tensor<4x8xf32>, tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    %sum = arith.addf %a, %b : f32
    tm_tensor.yield %sum : f32
  } -> tensor<4x8xf32>, tensor<4xf32>
  return %attended, %scattered, %sorted, %totals#0 : tensor<2x5x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>
}

func.func @scaling(%x: tensor<16xf32>, %scale: tensor<16xf32>) -> tensor<16xf32> {
  %small = arith.scaling_truncf %x, %scale : tensor<16xf32>, tensor<16xf32> to tensor<16xf8E5M2>
  %wide = arith.scaling_extf %small, %scale : tensor<16xf8E5M2>, tensor<16xf32> to tensor<16xf32>
  return %wide : tensor<16xf32>
}

// The loop m indexes only the output.
func.func @contract(%a: tensor<20xf32>, %b: tensor<20x17xf32>, %c: tensor<6x17xf32>) -> (tensor<6x17xf32>, tensor<6x17xf32>) {
  %copy = bufferization.alloc_tensor() copy(%c) : tensor<6x17xf32>
  %r = linalg.contract
      indexing_maps = [affine_map<(m, n, k) -> (k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<20xf32>, tensor<20x17xf32>) outs(%copy : tensor<6x17xf32>) -> tensor<6x17xf32>
  %new = bufferization.alloc_tensor() : tensor<6x17xf32>
  %sum = linalg.add ins(%r, %c : tensor<6x17xf32>, tensor<6x17xf32>) outs(%new : tensor<6x17xf32>) -> tensor<6x17xf32>
  return %r, %sum : tensor<6x17xf32>, tensor<6x17xf32>
}

func.func @quantize(%x: tensor<5x24xf32>, %zeros: tensor<24xi8>) -> (tensor<24x5xi8>, tensor<5x24xi16>) {
  %scale = arith.constant 0.0234375 : f32
  %bytes = tensor.empty() : tensor<24x5xi8>
  %a = iree_linalg_ext.quantize_affine <indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (j, i)>],
      quant_min = 0, quant_max = 255, storage_unsigned, zp_unsigned>
      ins(%x, %scale, %zeros : tensor<5x24xf32>, f32, tensor<24xi8>) outs(%bytes : tensor<24x5xi8>) -> tensor<24x5xi8>
  %words = tensor.empty() : tensor<5x24xi16>
  %b = iree_linalg_ext.quantize_affine <indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>], quant_min = -8, quant_max = 7>
      ins(%x, %scale : tensor<5x24xf32>, f32) outs(%words : tensor<5x24xi16>) -> tensor<5x24xi16>
  return %a, %b : tensor<24x5xi8>, tensor<5x24xi16>
}

func.func @dequantize(%x: tensor<5x24xi8>, %scales: tensor<24xf32>, %zeros: tensor<24xi8>)
    -> (tensor<5x24xf32>, tensor<24x5xf32>) {
  %same = tensor.empty() : tensor<5x24xf32>
  %a = iree_linalg_ext.dequantize_affine <indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>], input_unsigned>
      ins(%x, %scales, %zeros : tensor<5x24xi8>, tensor<24xf32>, tensor<24xi8>)
      outs(%same : tensor<5x24xf32>) -> tensor<5x24xf32>
  %turned = tensor.empty() : tensor<24x5xf32>
  %b = iree_linalg_ext.dequantize_affine <indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (j, i)>], quant_min = -128, quant_max = 127>
      ins(%x, %scales : tensor<5x24xi8>, tensor<24xf32>) outs(%turned : tensor<24x5xf32>) -> tensor<24x5xf32>
  return %a, %b : tensor<5x24xf32>, tensor<24x5xf32>
}
