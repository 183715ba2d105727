// DEFINE: %{opt} = iree-lite-opt %s --verify-each --check-semantics=strict
// RUN: %{opt} --swap-slice-of-pad --verify-diagnostics | filecheck %s --check-prefixes=SWAP,GUARD
// RUN: %{opt} --swap-slice-of-pad=guard=false | filecheck %s --check-prefixes=SWAP,BARE
// RUN: %{opt} --generalize-pad | filecheck %s --check-prefix=FILL

// SWAP-LABEL: @static
// SWAP: tensor.extract_slice %x[0, 2] [2, 3] [1, 1]
// SWAP-NEXT: tensor.pad {{.*}} low[1, 0] high[0, 1]
// SWAP: tensor.generate
// SWAP: tensor.collapse_shape {{.*}} into tensor<8xf32>
// FILL-LABEL: @static
// FILL: %[[FILLED:.*]] = linalg.fill ins(%c : f32)
// FILL-NEXT: tensor.insert_slice %x into %[[FILLED]][2, 1] [4, 5] [1, 1]
func.func @static(%x: tensor<4x5xf32>, %c: f32) -> (tensor<3x4xf32>, tensor<8xf32>, tensor<2x2xf32>) {
  %p = tensor.pad %x low[2, 1] high[1, 2] {
  ^bb0(%i: index, %j: index):
    tensor.yield %c : f32
  } : tensor<4x5xf32> to tensor<7x8xf32>
  %corner = tensor.extract_slice %p[1, 3] [3, 4] [1, 1] : tensor<7x8xf32> to tensor<3x4xf32>
  %border = tensor.extract_slice %p[6, 0] [1, 8] [1, 1] : tensor<7x8xf32> to tensor<8xf32>
  // expected-remark @+1 {{a stride other than 1}}
  %strided = tensor.extract_slice %p[1, 0] [2, 2] [2, 3] : tensor<7x8xf32> to tensor<2x2xf32>
  return %corner, %border, %strided : tensor<3x4xf32>, tensor<8xf32>, tensor<2x2xf32>
}

// SWAP-LABEL: @by_position
// GUARD: scf.if
// BARE-NOT: scf.if
// SWAP: tensor.pad
// GUARD: tensor.generate
// FILL-LABEL: @by_position
// FILL: tensor.generate
// FILL-NOT: scf.if
// FILL: tensor.insert_slice
func.func @by_position(%x: tensor<?xindex>, %low: index, %at: index) -> tensor<4xindex> {
  %p = tensor.pad %x low[%low] high[9] {
  ^bb0(%i: index):
    %v = arith.muli %i, %i : index
    tensor.yield %v : index
  } : tensor<?xindex> to tensor<?xindex>
  %c2 = arith.constant 2 : index
  %start = arith.subi %at, %c2 : index
  %r = tensor.extract_slice %p[%low] [4] [1] : tensor<?xindex> to tensor<4xindex>
  %s = tensor.extract_slice %p[%start] [4] [1] : tensor<?xindex> to tensor<4xindex>
  %t = arith.addi %r, %s : tensor<4xindex>
  return %t : tensor<4xindex>
}

// The region would read before the start if it ran for the interior.
// FILL-LABEL: @reflection
// FILL: tensor.generate
// FILL: scf.if
func.func @reflection(%x: tensor<5xf32>) -> tensor<3xf32> {
  %c2 = arith.constant 2 : index
  %p = tensor.pad %x nofold low[2] high[0] {
  ^bb0(%i: index):
    %j = arith.subi %c2, %i : index
    %v = tensor.extract %x[%j] : tensor<5xf32>
    tensor.yield %v : f32
  } : tensor<5xf32> to tensor<7xf32>
  // expected-remark @+1 {{nofold}}
  %r = tensor.extract_slice %p[1] [3] [1] : tensor<7xf32> to tensor<3xf32>
  return %r : tensor<3xf32>
}
