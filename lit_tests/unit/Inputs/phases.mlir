// A weight that is computed from constants, a pad of a slice, an unused input, and one that is returned.
func.func @fixed(%x: tensor<5x4xf32>, %unused: tensor<3xi64>, %s: f32) -> (tensor<5x2xf32>, tensor<20xf32>, tensor<5x4xf32>) {
  %table = arith.constant dense<[[1.0, -2.0, 3.0, 0.5], [0.25, 4.0, -1.0, 2.0]]> : tensor<2x4xf32>
  %zero = arith.constant 0.0 : f32
  %e42 = tensor.empty() : tensor<4x2xf32>
  %e52 = tensor.empty() : tensor<5x2xf32>
  %turned = linalg.transpose ins(%table : tensor<2x4xf32>) outs(%e42 : tensor<4x2xf32>) permutation = [1, 0]
  %w = math.exp %turned : tensor<4x2xf32>
  %start = linalg.fill ins(%zero : f32) outs(%e52 : tensor<5x2xf32>) -> tensor<5x2xf32>
  %y = linalg.matmul ins(%x, %w : tensor<5x4xf32>, tensor<4x2xf32>) outs(%start : tensor<5x2xf32>) -> tensor<5x2xf32>
  %rows = tensor.extract_slice %x[1, 0] [2, 4] [1, 1] : tensor<5x4xf32> to tensor<2x4xf32>
  %padded = tensor.pad %rows low[2, 0] high[1, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %s : f32
  } : tensor<2x4xf32> to tensor<5x4xf32>
  %flat = tensor.collapse_shape %padded [[0, 1]] : tensor<5x4xf32> into tensor<20xf32>
  return %y, %flat, %x : tensor<5x2xf32>, tensor<20xf32>, tensor<5x4xf32>
}

// The concatenation becomes dispatches with tied results, and the scalars stay in host code.
func.func @dynamic(%x: tensor<?x4xf32>, %w: tensor<4x3xf32>) -> (tensor<?xf32>, f32) {
  %c0 = arith.constant 0 : index
  %c5 = arith.constant 5 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c0 : tensor<?x4xf32>
  %empty = tensor.empty(%n) : tensor<?x3xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x3xf32>) -> tensor<?x3xf32>
  %y = linalg.matmul ins(%x, %w : tensor<?x4xf32>, tensor<4x3xf32>) outs(%start : tensor<?x3xf32>) -> tensor<?x3xf32>
  %both = tensor.concat dim(1) %x, %y : (tensor<?x4xf32>, tensor<?x3xf32>) -> tensor<?x7xf32>
  %flat = tensor.collapse_shape %both [[0, 1]] : tensor<?x7xf32> into tensor<?xf32>
  %element = tensor.extract %flat[%c5] : tensor<?xf32>
  %changed = tensor.insert %element into %flat[%c0] : tensor<?xf32>
  return %changed, %element : tensor<?xf32>, f32
}

// IREE splits this sum into an scf.forall and a second dispatch.
func.func @split(%x: tensor<2x64xi32>) -> tensor<2xi32> {
  %zero = arith.constant 0 : i32
  %empty = tensor.empty() : tensor<2xi32>
  %start = linalg.fill ins(%zero : i32) outs(%empty : tensor<2xi32>) -> tensor<2xi32>
  %sums = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<2x64xi32>) outs(%start : tensor<2xi32>) attrs = {iree_linalg_ext.split_reduction = [16]} {
  ^bb0(%term: i32, %sum: i32):
    %new = arith.addi %term, %sum : i32
    linalg.yield %new : i32
  } -> tensor<2xi32>
  return %sums : tensor<2xi32>
}
