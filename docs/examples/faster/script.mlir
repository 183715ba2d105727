// Take one row of tiles and eight channels at a time, and transform them inside the loop that rounds them.
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %round = transform.structured.match ops{["linalg.generic"]} in %root : (!op) -> !op
    %winograd = transform.get_producer_of_operand %round[0] : (!op) -> !op
    %round_tile, %loop = transform.structured.tile_using_forall %round tile_sizes [0, 1, 0, 8] : (!op) -> (!op, !op)
    %winograd_tile, %same_loop = transform.structured.fuse_into_containing_op %winograd into %loop : (!op, !op) -> (!op, !op)
    transform.yield
  }
}
