// RUN: iree-lite-opt %s --split-input-file --verify-diagnostics

#q = affine_map<(m, k, f, n) -> (m, f)>
#k = affine_map<(m, k, f, n) -> (k, f)>
#v = affine_map<(m, k, f, n) -> (k, n)>
#o = affine_map<(m, k, f, n) -> (m, n)>
func.func @f(%a: tensor<4x4xf32>, %b: tensor<5x4xf32>, %s: f32) {
  // expected-error @+1 {{operand #2 has shape [5, 4], but must have [4, 4]}}
  %r = iree_linalg_ext.attention <indexing_maps = [#q, #k, #v, affine_map<(m, k, f, n) -> ()>, #o]>
      ins(%a, %a, %b, %s : tensor<4x4xf32>, tensor<4x4xf32>, tensor<5x4xf32>, f32) outs(%a : tensor<4x4xf32>) {
  ^bb0(%x: f32):
    iree_linalg_ext.yield %x : f32
  } -> tensor<4x4xf32>
  return
}

// -----

#q = affine_map<(m, k, f, n) -> (m, f)>
#k = affine_map<(m, k, f, n) -> (k, f)>
#v = affine_map<(m, k, f, n) -> (k, n)>
#o = affine_map<(m, k, f, n) -> (m, n)>
func.func @f(%a: tensor<4x4xf32>, %s: f32) {
  // expected-error @+1 {{the scores have no loop 2}}
  %r = iree_linalg_ext.attention {indexing_maps = [#q, #k, #v, affine_map<(m, k, f, n) -> ()>, #o]}
      ins(%a, %a, %a, %s : tensor<4x4xf32>, tensor<4x4xf32>, tensor<4x4xf32>, f32) outs(%a : tensor<4x4xf32>) {
  ^bb0(%x: f32):
    %i = iree_linalg_ext.index 2 : index
    iree_linalg_ext.yield %x : f32
  } -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%a: tensor<4x4xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{dimension_map must be a permutation of the leading axes}}
  %r = iree_linalg_ext.gather dimension_map = [1] ins(%a, %i : tensor<4x4xf32>, tensor<4xi32>)
      outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%a: tensor<4x4xf32>, %i: tensor<4x2xi32>) {
  // expected-error @+1 {{the tensor of indices has shape [4, 2], but must have [4, 1]}}
  %r = iree_linalg_ext.scatter dimension_map = [0] unique_indices(true) ins(%a, %i : tensor<4x4xf32>, tensor<4x2xi32>)
      outs(%a : tensor<4x4xf32>) {
  ^bb0(%x: f32, %y: f32):
    iree_linalg_ext.yield %x : f32
  } -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{the accumulator has shape [4], but must have []}}
  %r:2 = iree_linalg_ext.scan dimension(0) inclusive(true) ins(%a : tensor<4xf32>) outs(%a, %a : tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%x: f32, %y: f32):
    iree_linalg_ext.yield %x : f32
  } -> tensor<4xf32>, tensor<4xf32>
  return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{the body must end in an iree_linalg_ext.yield of one i1}}
  %r = iree_linalg_ext.sort dimension(0) ins(%a : tensor<4xf32>) outs(%a : tensor<4xf32>) {
  ^bb0(%x: f32, %y: f32):
    iree_linalg_ext.yield %x : f32
  } -> tensor<4xf32>
  return
}

// -----

func.func @f(%a: tensor<4xf32>, %i: tensor<4xi32>, %c: i1) {
  // expected-error @+1 {{has no dimension 1}}
  %r:2 = iree_linalg_ext.topk dimension(1) ins(%a : tensor<4xf32>) outs(%a, %i : tensor<4xf32>, tensor<4xi32>) {
  ^bb0(%x: f32, %y: f32):
    iree_linalg_ext.yield %c : i1
  } -> tensor<4xf32>, tensor<4xi32>
  return
}
