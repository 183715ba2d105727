// RUN: iree-lite-run %s --function=scale --input=2x2xf32="[1 2][3 4]" --input=0.5 | filecheck %s
// RUN: iree-lite-run %s --function=scale --interpret --input=2x2xf32=2,4,6,8 --input=f32=0.5 --output=@%t.npy
// RUN: iree-lite-run %s --function=scale --interpret --input=@%t.npy --input=0.5 | filecheck %s
// CHECK:      EXEC @scale
// CHECK-NEXT: result[0]: 2x2xf32=[0.5 1][1.5 2]

// RUN: not iree-lite-run %s --function=scale --interpret --input=2x2xf32=1 --input=3 \
// RUN:   --expected_output=2x2xf32=3,3,4,3 2>&1 | filecheck %s --check-prefix=WRONG
// WRONG: error: @scale: result 0 at [1, 0] is 3.0 but should be 4.0

// RUN: iree-lite-run %s --check --benchmark | filecheck %s --check-prefix=ALL
// ALL:      EXEC @scale
// ALL-NEXT: check: native code agrees with the interpreter
// ALL-NEXT: benchmark: {{.*}} us {{.*}} GB/s
// ALL-NEXT: EXEC @lookup
// ALL-NEXT: check: native code agrees with the interpreter

func.func @scale(%x: tensor<2x2xf32>, %factor: f32) -> tensor<2x2xf32> {
  %factors = tensor.splat %factor : tensor<2x2xf32>
  %y = arith.mulf %x, %factors : tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

func.func @lookup(%table: tensor<3xf32>, %keys: tensor<1xindex>) -> f32 {
  %c0 = arith.constant 0 : index
  %key = tensor.extract %keys[%c0] : tensor<1xindex>
  %y = tensor.extract %table[%key] : tensor<3xf32>
  return %y : f32
}
