// RUN: iree-lite-opt %s --vectorize --verify-each --check-semantics=strict --verify-diagnostics -o %t
// RUN: filecheck %s --input-file %t
// RUN: not grep -e linalg -e tensor.pad -e vector.gather %t

#same = affine_map<(i, j) -> (i, j)>
#line = affine_map<(i) -> (i)>
#rows = {indexing_maps = [#same, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
#four = {vector = [4], lane = 0, lanes = 4}

// Two rows of two vectors: the reduction loop carries four accumulators, and the fill is never stored.
// CHECK-LABEL: @matmul
// CHECK-NOT: vector.transfer_write
// CHECK: scf.for {{.*}} -> (vector<4xf32>, vector<4xf32>, vector<4xf32>, vector<4xf32>)
// CHECK-COUNT-4: vector.transfer_write
func.func @matmul(%a: tensor<4x5xf32>, %b: tensor<5x8xf32>, %c: f32) -> tensor<4x8xf32> {
  %e = tensor.empty() : tensor<4x8xf32>
  %init = linalg.fill ins(%c : f32) outs(%e : tensor<4x8xf32>) -> tensor<4x8xf32>
  // expected-remark @+3 {{vectorized along loop 1 with 4 lanes, in register tiles of 2x8x1}}
  // expected-remark @+2 {{operand 0 is read by a broadcast}}
  // expected-remark @+1 {{operand 1 is read by a contiguous load}}
  %r = linalg.matmul {lowering_config = {vector = [2, 8, 1], lane = 1, lanes = 4}}
      ins(%a, %b : tensor<4x5xf32>, tensor<5x8xf32>) outs(%init : tensor<4x8xf32>) -> tensor<4x8xf32>
  return %r : tensor<4x8xf32>
}

// Lanes on a reduction start from its identity, and lanes past the tail keep their value.
// CHECK-LABEL: @across_lanes
// CHECK: arith.constant dense<-2147483648> : vector<4xi32>
// CHECK: arith.select
// CHECK: vector.shuffle
// CHECK: arith.maxsi {{.*}} : i32
func.func @across_lanes(%x: tensor<3x?xi32>, %init: tensor<3xi32>) -> tensor<3xi32> {
  %r = linalg.generic #rows ins(%x : tensor<3x?xi32>) outs(%init : tensor<3xi32>)
      attrs = {lowering_config = {vector = [1, 4], lane = 1, lanes = 4}} {
  ^bb0(%a: i32, %o: i32):
    %m = arith.maxsi %a, %o : i32
    linalg.yield %m : i32
  } -> tensor<3xi32>
  return %r : tensor<3xi32>
}

// A tile inside the pad runs without masks.
// CHECK-LABEL: @padded
// CHECK: scf.if
// CHECK: vector.transfer_read %x[%{{[^,]*}}], %{{[^,]*}} {
// CHECK: else
// CHECK: vector.transfer_read %x[%{{.*}}], %c, %
func.func @padded(%x: tensor<13xf32>, %c: f32) -> tensor<16xf32> {
  %p = tensor.pad %x low[2] high[1] {
  ^bb0(%i: index):
    tensor.yield %c : f32
  } : tensor<13xf32> to tensor<16xf32>
  %e = tensor.empty() : tensor<16xf32>
  %r = linalg.copy {lowering_config = #four} ins(%p : tensor<16xf32>) outs(%e : tensor<16xf32>) -> tensor<16xf32>
  return %r : tensor<16xf32>
}

// CHECK-LABEL: @transposes
// CHECK: vector.shuffle
func.func @transposes(%x: tensor<7x4xi32>, %e: tensor<4x7xi32>) -> (tensor<4x7xi32>, tensor<4x7xi32>) {
  // expected-remark @+1 {{operand 0 is read by register transposes}}
  %r = linalg.transpose ins(%x : tensor<7x4xi32>) outs(%e : tensor<4x7xi32>) permutation = [1, 0]
      {lowering_config = {vector = [4, 4], lane = 1, lanes = 4}}
  // expected-remark @+1 {{operand 1 is written by register transposes}}
  %s = linalg.transpose ins(%x : tensor<7x4xi32>) outs(%e : tensor<4x7xi32>) permutation = [1, 0]
      {lowering_config = {vector = [4, 4], lane = 0, lanes = 4}}
  return %r, %s : tensor<4x7xi32>, tensor<4x7xi32>
}

// A row of the transposed block is wider than one 128-bit group.
// CHECK-LABEL: @wide_transpose
// CHECK: vector.transfer_write {{.*}} : vector<32xi8>
func.func @wide_transpose(%x: tensor<17x2xi8>, %e: tensor<2x17xi8>) -> tensor<2x17xi8> {
  %r = linalg.transpose ins(%x : tensor<17x2xi8>) outs(%e : tensor<2x17xi8>) permutation = [1, 0]
      {lowering_config = {vector = [64, 32], lane = 0, lanes = 64}}
  return %r : tensor<2x17xi8>
}

// A lane past the tail must not divide by the zero that it was padded with.
// CHECK-LABEL: @every_other
// CHECK: arith.select
// CHECK: arith.divui {{.*}} : vector<4xi32>
func.func @every_other(%x: memref<5xi32>, %y: memref<3xi32>) {
  // expected-remark @+1 {{operand 0 is read by two masked contiguous loads and a shuffle}}
  linalg.generic {indexing_maps = [affine_map<(i) -> (2 * i)>, #line], iterator_types = ["parallel"]}
      ins(%x : memref<5xi32>) outs(%y : memref<3xi32>) attrs = {lowering_config = #four} {
  ^bb0(%a: i32, %o: i32):
    %q = arith.divui %o, %a : i32
    linalg.yield %q : i32
  }
  return
}

// CHECK-LABEL: @scalar
// CHECK-NOT: vector<
func.func @scalar(%x: tensor<3x4xi32>, %sums: tensor<6xi32>, %row: tensor<1x9xi32>, %init: tensor<1xi32>)
    -> (tensor<6xi32>, tensor<1xi32>) {
  // expected-remark @+1 {{runs as scalar loops: its outputs are not indexed by the same plain loops}}
  %r = linalg.generic {indexing_maps = [#same, affine_map<(i, j) -> (i + j)>], iterator_types = ["reduction", "reduction"]}
      ins(%x : tensor<3x4xi32>) outs(%sums : tensor<6xi32>) {
  ^bb0(%a: i32, %o: i32):
    %s = arith.addi %a, %o : i32
    linalg.yield %s : i32
  } -> tensor<6xi32>
  // expected-remark @+1 {{they would reorder a reduction whose order matters}}
  %t = linalg.generic #rows ins(%row : tensor<1x9xi32>) outs(%init : tensor<1xi32>)
      attrs = {lowering_config = {vector = [1, 4], lane = 1, lanes = 4}} {
  ^bb0(%a: i32, %o: i32):
    %d = arith.subi %a, %o : i32
    linalg.yield %d : i32
  } -> tensor<1xi32>
  return %r, %t : tensor<6xi32>, tensor<1xi32>
}

// CHECK-LABEL: @odd_bodies
func.func @odd_bodies(%x: tensor<2xindex>, %wide: tensor<600xi8>) -> (tensor<2xindex>, tensor<2xindex>, tensor<600xi8>) {
  // expected-remark @+1 {{it holds arith.constant}}
  %r = linalg.generic {indexing_maps = [#line], iterator_types = ["parallel"]} outs(%x : tensor<2xindex>) {
  ^bb0(%o: index):
    %i = linalg.index 0 : index
    %table = arith.constant dense<[5, 7]> : tensor<2xindex>
    %v = tensor.extract %table[%i] : tensor<2xindex>
    linalg.yield %v : index
  } -> tensor<2xindex>
  %y = tensor.expand_shape %x [[0, 1]] output_shape [1, 2] : tensor<2xindex> into tensor<1x2xindex>
  // expected-remark @+1 {{it asks for the size of an axis that is not constant}}
  %s = linalg.generic {indexing_maps = [#line], iterator_types = ["parallel"]} outs(%x : tensor<2xindex>) {
  ^bb0(%o: index):
    %i = linalg.index 0 : index
    %v = tensor.dim %y, %i : tensor<1x2xindex>
    linalg.yield %v : index
  } -> tensor<2xindex>
  // expected-remark @+1 {{they would unroll the body more than}}
  %t = linalg.copy {lowering_config = {vector = [600]}} ins(%wide : tensor<600xi8>) outs(%wide : tensor<600xi8>) -> tensor<600xi8>
  return %r, %s, %t : tensor<2xindex>, tensor<2xindex>, tensor<600xi8>
}
