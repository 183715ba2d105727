// DEFINE: %{opt} = iree-lite-opt --load-pass-plugin=%S/Inputs/forget_reversal.py
// RUN: rm -rf %t
// RUN: not %{opt} %s --generalize --forget-reversal --generalize --check-semantics --reproducer=%t \
// RUN:   --check-input=5xf32=10,11,12,13,14 2>&1 | filecheck %s
// RUN: not %{opt} %t/before.mlir --forget-reversal --check-semantics --check-input=@%t/input0.npy 2>&1 | filecheck %s

// CHECK: error: --forget-reversal changed the meaning of @reverse: result 0 at [1] is 13.0 but should be 11.0

// RUN: not %{opt} %s --forget-reversal --check-semantics 2>&1 | filecheck %s --check-prefix=RANDOM
// RANDOM: --forget-reversal changed the meaning of @reverse: result 0 at [1] is {{.*}} (2 of 3 elements differ)
// RANDOM: note: --reproducer=DIR

func.func @reverse(%x: tensor<5xf32>) -> tensor<3xf32> {
  %c2 = arith.constant 2 : index
  %empty = tensor.empty() : tensor<3xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<3xf32>) {
  ^bb0(%unused: f32):
    %i = linalg.index 0 : index
    %j = arith.subi %c2, %i : index
    %element = tensor.extract %x[%j] : tensor<5xf32>
    linalg.yield %element : f32
  } -> tensor<3xf32>
  return %r : tensor<3xf32>
}
