func.func @shapes(%x: tensor<2x3xf32>, %s: f32) -> (tensor<?x3xi32>, tensor<4x4xf32>, tensor<2xindex>, index) {
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %both = tensor.concat dim(0) %x, %x : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  %loose = tensor.cast %both : tensor<4x3xf32> to tensor<?x3xf32>
  %bits = tensor.bitcast %loose : tensor<?x3xf32> to tensor<?x3xi32>
  %shape = tensor.from_elements %c3, %c2 : tensor<2xindex>
  %tall = tensor.reshape %x(%shape) : (tensor<2x3xf32>, tensor<2xindex>) -> tensor<3x2xf32>
  %flat = tensor.collapse_shape %tall [[0, 1]] : tensor<3x2xf32> into tensor<6xf32>
  %set = tensor.insert %s into %flat[%c2] : tensor<6xf32>
  %wide = tensor.expand_shape %set [[0, 1]] output_shape [2, 3] : tensor<6xf32> into tensor<2x3xf32>
  %corner = tensor.extract %flat[%c3] : tensor<6xf32>
  %padded = tensor.pad %wide low[1, 0] high[1, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %corner : f32
  } : tensor<2x3xf32> to tensor<4x4xf32>
  %counted = tensor.generate {
  ^bb0(%i: index):
    tensor.yield %i : index
  } : tensor<2xindex>
  %rank = tensor.rank %x : tensor<2x3xf32>
  return %bits, %padded, %counted, %rank : tensor<?x3xi32>, tensor<4x4xf32>, tensor<2xindex>, index
}
func.func @rows(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %copy = bufferization.alloc_tensor() copy(%x) : tensor<2x3xf32>
  %r = scf.forall (%i) in (2) shared_outs(%out = %copy) -> tensor<2x3xf32> {
    %other = affine.apply affine_map<(i) -> (1 - i)>(%i)
    %row = tensor.extract_slice %x[%other, 0] [1, 3] [1, 1] : tensor<2x3xf32> to tensor<3xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %row into %out[%i, 0] [1, 3] [1, 1] : tensor<3xf32> into tensor<2x3xf32>
    }
  }
  %first = tensor.extract_slice %x[0, 0] [1, 2] [1, 1] : tensor<2x3xf32> to tensor<2xf32>
  %patched = tensor.insert_slice %first into %r[0, 2] [2, 1] [1, 1] : tensor<2xf32> into tensor<2x3xf32>
  %blank = bufferization.alloc_tensor() : tensor<2x3xf32>
  %placed = bufferization.materialize_in_destination %patched in %blank : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %placed : tensor<2x3xf32>
}
func.func @structured(%x: tensor<2x3xf32>, %s: f32) -> (tensor<2x2xf32>, tensor<2xf32>, tensor<2x3xf32>) {
  %e22 = tensor.empty() : tensor<2x2xf32>
  %e32 = tensor.empty() : tensor<3x2xf32>
  %e2 = tensor.empty() : tensor<2xf32>
  %start = linalg.fill ins(%s : f32) outs(%e2 : tensor<2xf32>) -> tensor<2xf32>
  %sums = linalg.reduce { arith.addf } ins(%x : tensor<2x3xf32>) outs(%start : tensor<2xf32>) dimensions = [1]
  %bias = linalg.broadcast ins(%sums : tensor<2xf32>) outs(%e22 : tensor<2x2xf32>) dimensions = [0]
  %t = linalg.transpose ins(%x : tensor<2x3xf32>) outs(%e32 : tensor<3x2xf32>) permutation = [1, 0]
  %product = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%x, %t : tensor<2x3xf32>, tensor<3x2xf32>) outs(%bias : tensor<2x2xf32>) -> tensor<2x2xf32>
  %squares = linalg.map { arith.mulf } ins(%sums, %sums : tensor<2xf32>, tensor<2xf32>) outs(%e2 : tensor<2xf32>)
  %negated = linalg.elementwise <negf> ins(%squares : tensor<2xf32>) outs(%e2 : tensor<2xf32>) -> tensor<2xf32>
  %shares = linalg.softmax dimension(1) ins(%x : tensor<2x3xf32>) outs(%x : tensor<2x3xf32>) -> tensor<2x3xf32>
  return %product, %negated, %shares : tensor<2x2xf32>, tensor<2xf32>, tensor<2x3xf32>
}
func.func @iota(%x: tensor<5xindex>) -> tensor<5xindex> {
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<5xindex>) {
  ^bb0(%old: index):
    %i = linalg.index 0 : index
    %new = arith.addi %old, %i : index
    linalg.yield %new : index
  } -> tensor<5xindex>
  return %r : tensor<5xindex>
}
func.func @parts(%z: tensor<3xcomplex<f32>>) -> (tensor<3x2xf32>, tensor<3xcomplex<f32>>) {
  %pairs = iree_lite.view_as_real %z : tensor<3xcomplex<f32>> to tensor<3x2xf32>
  %negated = arith.negf %pairs : tensor<3x2xf32>
  %w = iree_lite.view_as_complex %negated : tensor<3x2xf32> to tensor<3xcomplex<f32>>
  return %pairs, %w : tensor<3x2xf32>, tensor<3xcomplex<f32>>
}
