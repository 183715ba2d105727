!lhs = tensor<24x40xf32>
!rhs = tensor<40x32xf32>
!out = tensor<24x32xf32>
#each = affine_map<(i, j) -> (i, j)>

func.func @dense_relu(%x: !lhs, %w: !rhs) -> !out {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !out
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !out) -> !out
  %product = linalg.matmul ins(%x, %w : !lhs, !rhs) outs(%zeros : !out) -> !out
  %relu = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%product : !out) outs(%empty : !out) {
  ^bb0(%value: f32, %unused: f32):
    %positive = arith.maximumf %value, %zero : f32
    linalg.yield %positive : f32
  } -> !out
  return %relu : !out
}

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %relu = transform.structured.match ops{["linalg.generic"]} in %root : (!op) -> !op
    %matmul = transform.get_producer_of_operand %relu[0] : (!op) -> !op
    %fill = transform.get_producer_of_operand %matmul[2] : (!op) -> !op

    %relu_tile, %loop = transform.structured.tile_using_forall %relu tile_sizes [6, 16] : (!op) -> (!op, !op)
    %matmul_tile, %loop1 = transform.structured.fuse_into_containing_op %matmul into %loop : (!op, !op) -> (!op, !op)
    %fill_tile, %loop2 = transform.structured.fuse_into_containing_op %fill into %loop1 : (!op, !op) -> (!op, !op)

    transform.structured.vectorize %matmul_tile vector_sizes [6, 16, 1] : !op
    transform.structured.vectorize %relu_tile : !op
    transform.yield
  }
}
