!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @tile_rows(%op: !op {transform.consumed}) -> !op {
    %tile, %loop = transform.structured.tile_using_for %op tile_sizes [2] : (!op) -> (!op, !op)
    transform.yield %loop : !op
  }
  transform.named_sequence @tile_too_much(%root: !op {transform.readonly}) {
    %ops = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %tile, %loops:3 = transform.structured.tile_using_for %ops tile_sizes [2, 2, 2] : (!op) -> (!op, !op, !op, !op)
    transform.yield
  }
}
