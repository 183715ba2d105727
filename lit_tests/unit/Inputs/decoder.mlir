// One layer of a decoder, with its cache in globals. `step` gives its output and the number of tokens.
!row = tensor<1x16xf32>
!cache = tensor<4096x16xf32>
!matrix = tensor<16x16xf32>
#all = affine_map<(i, j) -> (i, j)>

util.global private mutable @cache = #util.uninitialized : !cache
util.global private mutable @count : i64
util.global private @weights : !matrix

util.initializer {
  %empty = tensor.empty() : !matrix
  %weights = linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]} outs(%empty : !matrix) {
  ^bb0(%unused: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %near = arith.cmpi ule, %i, %j : index
    %weight = arith.uitofp %near : i1 to f32
    linalg.yield %weight : f32
  } -> !matrix
  util.global.store %weights, @weights : !matrix
  util.return
}

util.func public @length() -> i64 {
  %length = util.global.load @count : i64
  util.return %length : i64
}

util.func public @step(%token: !row, %gain_1: f32) -> (!row {iree.abi.name = "output"}) {
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1 : i64
  %weights = util.global.load @weights : !matrix
  %empty = tensor.empty() : !row
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !row) -> !row
  %gains = linalg.fill ins(%gain_1 : f32) outs(%empty : !row) -> !row
  %product = linalg.matmul ins(%token, %weights : !row, !matrix) outs(%zeros : !row) -> !row
  %length = util.global.load @count : i64
  %key = arith.mulf %product, %gains : !row

  %at = arith.index_cast %length : i64 to index
  %old = util.global.load @cache : !cache
  %cache = tensor.insert_slice %key into %old[%at, 0] [1, 16] [1, 1] : !row into !cache
  util.global.store %cache, @cache : !cache
  %longer = arith.addi %length, %one : i64
  util.global.store %longer, @count : i64

  %n = arith.index_cast %longer : i64 to index
  %keys = tensor.extract_slice %cache[0, 0] [%n, 16] [1, 1] : !cache to tensor<?x16xf32>
  %tokens = tensor.empty(%n) : tensor<1x?xf32>
  %none = linalg.fill ins(%zero : f32) outs(%tokens : tensor<1x?xf32>) -> tensor<1x?xf32>
  %scores = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%token, %keys : !row, tensor<?x16xf32>) outs(%none : tensor<1x?xf32>) -> tensor<1x?xf32>
  %output = linalg.matmul ins(%scores, %keys : tensor<1x?xf32>, tensor<?x16xf32>) outs(%zeros : !row) -> !row
  util.return %output : !row
}
