// RUN: iree-lite-opt %s --vectorize-pad --verify-each --verify-diagnostics --check-semantics=strict | filecheck %s

// CHECK-LABEL: @read
// CHECK-NOT: linalg.fill
// CHECK: vector.transfer_read %x[%c0, %c0], %c {in_bounds = [true, false]} : tensor<2x3xf32>, vector<2x5xf32>
func.func @read(%x: tensor<2x3xf32>, %c: f32, %other: f32) -> vector<2x5xf32> {
  %c0 = arith.constant 0 : index
  %p = tensor.pad %x low[0, 0] high[0, 2] {
  ^bb0(%i: index, %j: index):
    tensor.yield %c : f32
  } : tensor<2x3xf32> to tensor<2x5xf32>
  %v = vector.transfer_read %p[%c0, %c0], %other {in_bounds = [true, true]} : tensor<2x5xf32>, vector<2x5xf32>
  return %v : vector<2x5xf32>
}

// CHECK-LABEL: @write
// CHECK-NOT: linalg.fill
// CHECK: %[[R:.*]] = vector.transfer_write %v, %s[%c1] : vector<7xf32>, tensor<?xf32>
// CHECK-NEXT: return %[[R]]
func.func @write(%x: tensor<8xf32>, %c: f32, %n: index) -> tensor<?xf32> {
  %c1 = arith.constant 1 : index
  %v = arith.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]> : vector<7xf32>
  %s = tensor.extract_slice %x[0] [%n] [1] : tensor<8xf32> to tensor<?xf32>
  %rest = affine.apply affine_map<(n) -> (8 - n)>(%n)
  %p = tensor.pad %s low[0] high[%rest] {
  ^bb0(%i: index):
    tensor.yield %c : f32
  } : tensor<?xf32> to tensor<8xf32>
  %w = vector.transfer_write %v, %p[%c1] {in_bounds = [true]} : vector<7xf32>, tensor<8xf32>
  %r = tensor.extract_slice %w[0] [%n] [1] : tensor<8xf32> to tensor<?xf32>
  return %r : tensor<?xf32>
}

// CHECK-LABEL: @insert
// CHECK-NOT: linalg.fill
// CHECK: vector.transfer_read %x{{.*}}, %c : tensor<2x3xf32>, vector<3x5xf32>
// CHECK: vector.transfer_write {{.*}} permutation_map = affine_map<(d0, d1, d2) -> (d0, d2)>
func.func @insert(%x: tensor<2x3xf32>, %c: f32, %y: tensor<4x2x7xf32>) -> tensor<4x2x7xf32> {
  %p = tensor.pad %x low[0, 0] high[1, 2] {
  ^bb0(%i: index, %j: index):
    tensor.yield %c : f32
  } : tensor<2x3xf32> to tensor<3x5xf32>
  %r = tensor.insert_slice %p into %y[1, 1, 2] [3, 1, 5] [1, 1, 1] : tensor<3x5xf32> into tensor<4x2x7xf32>
  return %r : tensor<4x2x7xf32>
}

// CHECK-LABEL: @copy
// CHECK: linalg.fill
// CHECK: vector.transfer_read %s{{.*}} vector<8xf32>
// CHECK: vector.transfer_write
func.func @copy(%x: tensor<8xf32>, %c: f32, %n: index) -> vector<4xf32> {
  %c0 = arith.constant 0 : index
  %s = tensor.extract_slice %x[0] [%n] [1] : tensor<8xf32> to tensor<?xf32>
  %rest = affine.apply affine_map<(n) -> (6 - n)>(%n)
  %p = tensor.pad %s low[2] high[%rest] {
  ^bb0(%i: index):
    tensor.yield %c : f32
  } : tensor<?xf32> to tensor<8xf32>
  %c3 = arith.constant 3 : index
  // expected-remark @+1 {{padding before the source}}
  %v = vector.transfer_read %p[%c3], %c : tensor<8xf32>, vector<4xf32>
  return %v : vector<4xf32>
}

// CHECK-LABEL: @rows
// CHECK: tensor.generate
// CHECK-COUNT-2: scf.for
// CHECK: vector.create_mask
func.func @rows(%x: tensor<?x?xindex>) -> tensor<?x?xindex> {
  %p = tensor.pad %x low[1, 2] high[3, 4] {
  ^bb0(%i: index, %j: index):
    tensor.yield %j : index
  } : tensor<?x?xindex> to tensor<?x?xindex>
  return %p : tensor<?x?xindex>
}

func.func @declined(%x: tensor<2x3xf32>, %c: f32, %other: f32, %y: tensor<6x9xf32>) -> (vector<5xf32>, vector<4x6xf32>, tensor<3x3xf32>, tensor<6x9xf32>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %p = tensor.pad %x low[0, 0] high[1, 2] {
  ^bb0(%i: index, %j: index):
    tensor.yield %c : f32
  } : tensor<2x3xf32> to tensor<3x5xf32>
  // expected-remark @+1 {{a padded axis is not one of the vector's}}
  %row = vector.transfer_read %p[%c2, %c0], %c : tensor<3x5xf32>, vector<5xf32>
  // expected-remark @+1 {{a padding value of its own}}
  %v = vector.transfer_read %p[%c0, %c0], %other : tensor<3x5xf32>, vector<4x6xf32>
  // expected-remark @+1 {{not provably removed}}
  %w = vector.transfer_write %v, %p[%c0, %c2] : vector<4x6xf32>, tensor<3x5xf32>
  %more = tensor.extract_slice %w[0, 0] [3, 3] [1, 1] : tensor<3x5xf32> to tensor<3x3xf32>
  // expected-remark @+1 {{a stride other than 1}}
  %r = tensor.insert_slice %p into %y[0, 0] [3, 5] [2, 2] : tensor<3x5xf32> into tensor<6x9xf32>
  return %row, %v, %more, %r : vector<5xf32>, vector<4x6xf32>, tensor<3x3xf32>, tensor<6x9xf32>
}

// One value is both the read's index and its padding. Only the padding is replaced.
// CHECK-LABEL: @index_elements
// CHECK: vector.transfer_read %x[%c0], %border
func.func @index_elements(%x: tensor<3xindex>, %border: index, %e: tensor<4xindex>) -> tensor<4xindex> {
  %c0 = arith.constant 0 : index
  %p = tensor.pad %x low[0] high[1] {
  ^bb0(%i: index):
    tensor.yield %border : index
  } : tensor<3xindex> to tensor<4xindex>
  %v = vector.transfer_read %p[%c0], %c0 {in_bounds = [true]} : tensor<4xindex>, vector<4xindex>
  %r = vector.transfer_write %v, %e[%c0] : vector<4xindex>, tensor<4xindex>
  return %r : tensor<4xindex>
}

// CHECK-LABEL: @complex
// CHECK: tensor.pad
func.func @complex(%x: tensor<3xcomplex<f32>>, %border: complex<f32>) -> tensor<5xcomplex<f32>> {
  // expected-remark @+1 {{a vector cannot hold complex numbers}}
  %p = tensor.pad %x low[1] high[1] {
  ^bb0(%i: index):
    tensor.yield %border : complex<f32>
  } : tensor<3xcomplex<f32>> to tensor<5xcomplex<f32>>
  return %p : tensor<5xcomplex<f32>>
}
