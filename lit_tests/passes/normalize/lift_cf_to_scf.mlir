// RUN: iree-lite-opt %s --lift-cf-to-scf --check-semantics=strict | filecheck %s

// CHECK-LABEL: func.func @diamond
// CHECK:      %[[R:.*]] = scf.if %c -> (tensor<4xf32>) {
// CHECK-NEXT:   %y = arith.negf %x
// CHECK-NEXT:   scf.yield %y
// CHECK-NEXT: } else {
// CHECK-NEXT:   scf.yield %x
// CHECK-NEXT: }
// CHECK-NEXT: return %[[R]]
func.func @diamond(%c: i1, %x: tensor<4xf32>) -> tensor<4xf32> {
  cf.cond_br %c, ^then, ^join(%x : tensor<4xf32>)
^then:
  %y = arith.negf %x : tensor<4xf32>
  cf.br ^join(%y : tensor<4xf32>)
^join(%r: tensor<4xf32>):
  return %r : tensor<4xf32>
}

// Branches on scalars go to LLVM as they are.
// CHECK-LABEL: func.func @scalar
// CHECK-NEXT: cf.br
func.func @scalar(%x: f32) -> f32 {
  cf.br ^end
^end:
  return %x : f32
}
