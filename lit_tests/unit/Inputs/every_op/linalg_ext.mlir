func.func @winograd(%image: tensor<1x8x8x2xf32>, %filter: tensor<3x3x2x2xf32>) -> (tensor<1x6x6x2xf32>, tensor<8x8x2x2xf32>) {
  %e0 = tensor.empty() : tensor<8x8x1x1x1x2xf32>
  %e1 = tensor.empty() : tensor<1x6x6x2xf32>
  %e2 = tensor.empty() : tensor<8x8x2x2xf32>
  %tiles = iree_linalg_ext.winograd.input_transform output_tile_size(6) kernel_size(3) image_dimensions([1, 2])
      ins(%image : tensor<1x8x8x2xf32>) outs(%e0 : tensor<8x8x1x1x1x2xf32>) -> tensor<8x8x1x1x1x2xf32>
  %back = iree_linalg_ext.winograd.output_transform output_tile_size(6) kernel_size(3) image_dimensions([1, 2])
      ins(%tiles : tensor<8x8x1x1x1x2xf32>) outs(%e1 : tensor<1x6x6x2xf32>) -> tensor<1x6x6x2xf32>
  %taps = iree_linalg_ext.winograd.filter_transform output_tile_size(6) kernel_size(3) kernel_dimensions([0, 1])
      ins(%filter : tensor<3x3x2x2xf32>) outs(%e2 : tensor<8x8x2x2xf32>) -> tensor<8x8x2x2xf32>
  return %back, %taps : tensor<1x6x6x2xf32>, tensor<8x8x2x2xf32>
}
func.func @attention(%q: tensor<2x3xf32>, %k: tensor<4x3xf32>, %v: tensor<4x3xf32>, %scale: f32) -> tensor<2x3xf32> {
  %r = iree_linalg_ext.attention <indexing_maps = [affine_map<(m, k, f, n) -> (m, f)>, affine_map<(m, k, f, n) -> (k, f)>,
      affine_map<(m, k, f, n) -> (k, n)>, affine_map<(m, k, f, n) -> ()>, affine_map<(m, k, f, n) -> (m, n)>]>
      ins(%q, %k, %v, %scale : tensor<2x3xf32>, tensor<4x3xf32>, tensor<4x3xf32>, f32) outs(%q : tensor<2x3xf32>) {
  ^bb0(%score: f32):
    %key = iree_linalg_ext.index 1 : index
    %word = arith.index_cast %key : index to i32
    %bias = arith.sitofp %word : i32 to f32
    %biased = arith.addf %score, %bias : f32
    iree_linalg_ext.yield %biased : f32
  } -> tensor<2x3xf32>
  return %r : tensor<2x3xf32>
}
func.func @indexed(%table: tensor<4x3xi32>, %rows: tensor<2x3xi32>) -> (tensor<2x3xi32>, tensor<4x3xi32>) {
  %at = arith.constant dense<[3, 1]> : tensor<2xi32>
  %picked = iree_linalg_ext.gather dimension_map = [0] ins(%table, %at : tensor<4x3xi32>, tensor<2xi32>) outs(%rows : tensor<2x3xi32>) -> tensor<2x3xi32>
  %added = iree_linalg_ext.scatter dimension_map = [0] unique_indices(true) ins(%rows, %at : tensor<2x3xi32>, tensor<2xi32>) outs(%table : tensor<4x3xi32>) {
  ^bb0(%update: i32, %old: i32):
    %new = arith.addi %update, %old : i32
    iree_linalg_ext.yield %new : i32
  } -> tensor<4x3xi32>
  return %picked, %added : tensor<2x3xi32>, tensor<4x3xi32>
}
func.func @rows(%x: tensor<7xi32>, %one: tensor<i32>) -> (tensor<7xi32>, tensor<7xi32>, tensor<2xi32>, tensor<i32>) {
  %totals:2 = iree_linalg_ext.scan dimension(0) inclusive(true) ins(%x : tensor<7xi32>) outs(%x, %one : tensor<7xi32>, tensor<i32>) {
  ^bb0(%a: i32, %b: i32):
    %sum = arith.addi %a, %b : i32
    iree_linalg_ext.yield %sum : i32
  } -> tensor<7xi32>, tensor<i32>
  %sorted = iree_linalg_ext.sort dimension(0) outs(%x : tensor<7xi32>) {
  ^bb0(%a: i32, %b: i32):
    %first = arith.cmpi slt, %a, %b : i32
    iree_linalg_ext.yield %first : i1
  } -> tensor<7xi32>
  %worst = arith.constant dense<-5000> : tensor<2xi32>
  %last = arith.constant dense<7> : tensor<2xi32>
  %top:2 = iree_linalg_ext.topk dimension(0) ins(%x : tensor<7xi32>) outs(%worst, %last : tensor<2xi32>, tensor<2xi32>) {
  ^bb0(%a: i32, %b: i32):
    %better = arith.cmpi sgt, %a, %b : i32
    iree_linalg_ext.yield %better : i1
  } -> tensor<2xi32>, tensor<2xi32>
  %best:2 = iree_linalg_ext.arg_compare dimension(0) ins(%x : tensor<7xi32>) outs(%one, %one : tensor<i32>, tensor<i32>) {
  ^bb0(%a: i32, %b: i32):
    %better = arith.cmpi sgt, %a, %b : i32
    iree_linalg_ext.yield %better : i1
  } -> tensor<i32>, tensor<i32>
  return %totals#0, %sorted, %top#1, %best#1 : tensor<7xi32>, tensor<7xi32>, tensor<2xi32>, tensor<i32>
}
func.func @torch_topk(%x: tensor<7xi32>) -> tensor<2xi32> {
  %worst = arith.constant dense<-5000> : tensor<2xi32>
  %last = arith.constant dense<7> : tensor<2xi32>
  %top:2 = tm_tensor.topk dimension(0) ins(%x : tensor<7xi32>) outs(%worst, %last : tensor<2xi32>, tensor<2xi32>) {
  ^bb0(%a: i32, %b: i32):
    %better = arith.cmpi sgt, %a, %b : i32
    tm_tensor.yield %better : i1
  } -> tensor<2xi32>, tensor<2xi32>
  return %top#0 : tensor<2xi32>
}
