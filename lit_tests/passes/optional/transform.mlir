// RUN: iree-lite-opt %s --transform-interpreter=library=%S/Inputs/transform_library.mlir 2> %t | filecheck %s
// RUN: filecheck %s --check-prefix=PRINT < %t
// RUN: iree-lite-opt %s --transform-preload-library=transform-library-paths=%S/Inputs/transform_library.mlir \
// RUN:   --transform-interpreter --mlir-print-op-generic | iree-lite-opt | filecheck %s
// RUN: not iree-lite-opt %s --transform-interpreter="entry-point=tile_too_much library=%S/Inputs/transform_library.mlir" \
// RUN:   2>&1 | filecheck %s --check-prefix=LIBRARY
// RUN: not iree-lite-opt %s --transform-interpreter=entry-point=pad_with_ones --check-semantics=strict 2>&1 \
// RUN:   | filecheck %s --check-prefix=WRONG
// RUN: iree-lite-opt %root/docs/examples/transform.mlir --transform-interpreter --check-semantics=strict \
// RUN:   | iree-lite-compile | filecheck %s --check-prefix=EXAMPLE

// LIBRARY: transform_library.mlir:9:23: error: 'transform.structured.tile_using_for' does not apply:
// LIBRARY-SAME: it has 2 loops, but 3 sizes are given
// EXAMPLE: define {{.*}} @dense_relu

// CHECK-LABEL: func.func @sums
// CHECK: scf.for
// CHECK: linalg.reduce {{.*}}tensor<2x7xf32>
// CHECK: } {test.rows = 2 : i64}
func.func @sums(%x: tensor<6x7xf32>, %init: tensor<6xf32>) -> tensor<6xf32> {
  %r = linalg.reduce { arith.addf } ins(%x : tensor<6x7xf32>) outs(%init : tensor<6xf32>) dimensions = [1]
  return %r : tensor<6xf32>
}

// A pass that is applied to one function leaves the other alone.
// CHECK-LABEL: func.func @copies
// CHECK: scf.for
// CHECK: linalg.generic
// CHECK: } {test.rows = 2 : i64}
func.func @copies(%x: tensor<4x3xf32>, %y: tensor<4x3xf32>) -> tensor<4x3xf32> {
  %r = linalg.copy {test.pick} ins(%x : tensor<4x3xf32>) outs(%y : tensor<4x3xf32>) -> tensor<4x3xf32>
  return %r : tensor<4x3xf32>
}

// The script stays, and the library does not join it.
// CHECK: transform.named_sequence private @tile_rows(!transform.any_op {transform.consumed})
// CHECK: transform.named_sequence @__transform_main
// CHECK-NOT: @tile_too_much
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence private @tile_rows(!op {transform.consumed}) -> !op

  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %ops = transform.structured.match interface{LinalgOp} in %root : (!op) -> !op
    %loops = transform.foreach %ops : !op -> !op {
    ^bb0(%op: !op):
      %loop = transform.include @tile_rows failures(propagate) (%op) : (!op) -> !op
      transform.yield %loop : !op
    }
    %two = transform.param.constant 2 : i64 -> !transform.param<i64>
    transform.annotate %loops "test.rows" = %two : !op, !transform.param<i64>

    transform.sequence %root : !op failures(suppress) {
    ^bb0(%module: !op):
      %none = transform.get_parent_op %module : (!op) -> !op
      %copy = transform.structured.match attributes {test.pick} in %module : (!op) -> !op
      // PRINT: IR printer: picked
      // PRINT-NEXT: linalg.copy {{.*}}tensor<2x3xf32>
      transform.print %copy {name = "picked"} : !op
      %function = transform.get_parent_op %copy {isolated_from_above} : (!op) -> !op
      %new = transform.apply_registered_pass "generalize" to %function : (!op) -> !op
      transform.apply_cse to %new : !op
    }
    transform.yield
  }

  transform.named_sequence @pad_with_ones(%root: !op {transform.readonly}) {
    %sum = transform.structured.match ops{["linalg.reduce"]} filter_result_type = tensor<6xf32> in %root : (!op) -> !op
    %tile, %loop = transform.structured.tile_using_for %sum tile_sizes [0, 4] : (!op) -> (!op, !op)
    // WRONG: warning: the padding joins the reduction of 'linalg.reduce'
    // WRONG: error: in 'transform.structured.pad': {{.*}} changed the meaning of @sums
    // WRONG-NEXT: %results:3 = transform.structured.pad
    %results:3 = transform.structured.pad %tile {padding_values = [1.0 : f32, 0.0 : f32], padding_dimensions = [1]}
      : (!op) -> (!op, !op, !op)
    transform.apply_cse to %root : !op
    transform.yield
  }
}
