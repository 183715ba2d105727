// RUN: iree-lite-opt %s --vectorize-extract --verify-each --check-semantics=strict --verify-diagnostics | filecheck %s

#line = {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
#four = {vector = [4], lane = 0, lanes = 4}

// Three elements in four lanes, backwards: the load starts one before the row, with its first lane off.
// CHECK-LABEL: @reversed
// CHECK-NOT: vector.gather
// CHECK-DAG: %[[BEFORE:.*]] = arith.constant -1 : index
// CHECK-DAG: %[[FLIPPED:.*]] = arith.constant dense<[false, true, true, true]>
// CHECK: %[[ROW:.*]] = vector.transfer_read %x[%{{.*}}, %[[BEFORE]]], %{{.*}}, %[[FLIPPED]]
// CHECK: %[[TURNED:.*]] = vector.shuffle %[[ROW]], %[[ROW]] [3, 2, 1, 0]
// CHECK: %[[LIVE:.*]] = arith.constant dense<[true, true, true, false]>
// CHECK: vector.transfer_write %[[TURNED]], {{.*}}, %[[LIVE]]
// CHECK-NOT: vector.gather
func.func @reversed(%x: tensor<5x3xf32>, %e: tensor<3xf32>, %row: index) -> tensor<3xf32> {
  %last = arith.constant 2 : index
  %r = linalg.generic #line outs(%e : tensor<3xf32>) attrs = {lowering_config = #four} {
  ^bb0(%o: f32):
    %i = linalg.index 0 : index
    %j = arith.subi %last, %i : index
    // expected-remark @+1 {{read by a masked contiguous load and a reversal}}
    %v = tensor.extract %x[%row, %j] : tensor<5x3xf32>
    linalg.yield %v : f32
  } -> tensor<3xf32>
  return %r : tensor<3xf32>
}

// CHECK-LABEL: @reversed_dynamic
// CHECK-NOT: vector.gather
// CHECK: vector.create_mask
// CHECK-NOT: vector.gather
func.func @reversed_dynamic(%x: tensor<?xi8>) -> tensor<?xi8> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xi8>
  %r = linalg.generic #line outs(%x : tensor<?xi8>) attrs = {lowering_config = #four} {
  ^bb0(%o: i8):
    %i = linalg.index 0 : index
    %j = affine.apply affine_map<(i)[n] -> (n - 1 - i)>(%i)[%n]
    %v = tensor.extract %x[%j] : tensor<?xi8>
    linalg.yield %v : i8
  } -> tensor<?xi8>
  return %r : tensor<?xi8>
}

// The stride decides, not the ops: two subtractions make a forward load, and i - i is the same in all lanes.
// CHECK-LABEL: @by_stride
// CHECK-NOT: vector.shuffle
// CHECK: vector.transfer_read %x
// CHECK: tensor.extract %x
// CHECK-NOT: vector.gather
func.func @by_stride(%x: tensor<9xi32>, %e: tensor<8xi32>) -> tensor<8xi32> {
  %c7 = arith.constant 7 : index
  %c8 = arith.constant 8 : index
  // expected-remark @+1 {{vectorized along loop 0 with 4 lanes}}
  %r = linalg.generic #line outs(%e : tensor<8xi32>) attrs = {lowering_config = #four} {
  ^bb0(%o: i32):
    %i = linalg.index 0 : index
    %back = arith.subi %c7, %i : index
    %forth = arith.subi %c8, %back : index
    // expected-remark @+1 {{read by a contiguous load}}
    %a = tensor.extract %x[%forth] : tensor<9xi32>
    %zero = arith.subi %i, %i : index
    // expected-remark @+1 {{read by a broadcast}}
    %b = tensor.extract %x[%zero] : tensor<9xi32>
    %s = arith.subi %a, %b : i32
    linalg.yield %s : i32
  } -> tensor<8xi32>
  return %r : tensor<8xi32>
}

// A column, a rotation and a loaded index.
// CHECK-LABEL: @gathers
// CHECK-COUNT-3: vector.gather
func.func @gathers(%x: tensor<7x7xindex>, %e: tensor<7xindex>) -> tensor<7xindex> {
  %c3 = arith.constant 3 : index
  %c7 = arith.constant 7 : index
  %r = linalg.generic #line outs(%e : tensor<7xindex>) attrs = {lowering_config = #four} {
  ^bb0(%o: index):
    %i = linalg.index 0 : index
    // expected-remark @+1 {{read by a masked gather}}
    %a = tensor.extract %x[%i, %c3] : tensor<7x7xindex>
    %j = affine.apply affine_map<(i) -> ((i + 5) mod 7)>(%i)
    %b = tensor.extract %x[%c3, %j] : tensor<7x7xindex>
    %k = arith.remui %b, %c7 : index
    %c = tensor.extract %x[%c3, %k] : tensor<7x7xindex>
    %s = arith.subi %a, %c : index
    linalg.yield %s : index
  } -> tensor<7xindex>
  return %r : tensor<7xindex>
}

// CHECK-LABEL: @left_alone
// CHECK-NOT: vector.
func.func @left_alone(%x: tensor<4xf32>, %flag: i1) -> tensor<4xf32> {
  %plain = linalg.copy ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  // expected-remark @+1 {{it holds scf.if}}
  %r = linalg.generic #line outs(%plain : tensor<4xf32>) {
  ^bb0(%o: f32):
    %i = linalg.index 0 : index
    %a = tensor.extract %x[%i] : tensor<4xf32>
    %v = scf.if %flag -> f32 {
      scf.yield %a : f32
    } else {
      scf.yield %o : f32
    }
    linalg.yield %v : f32
  } -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// Private, since the interpreter has no tensors of vectors.
// CHECK-LABEL: @not_numbers
// CHECK-NOT: vector.
!pairs = tensor<4xvector<2xf32>>
func.func private @not_numbers(%pairs: !pairs, %x: tensor<4xf32>, %i: index) -> (!pairs, !pairs) {
  // expected-remark @+1 {{or of elements that are not numbers}}
  %r = linalg.generic #line outs(%pairs : !pairs) {
  ^bb0(%o: vector<2xf32>):
    %v = tensor.extract %pairs[%i] : !pairs
    linalg.yield %v : vector<2xf32>
  } -> !pairs
  // expected-remark @+1 {{its elements are not numbers}}
  %s = linalg.generic #line outs(%pairs : !pairs) {
  ^bb0(%o: vector<2xf32>):
    %v = tensor.extract %x[%i] : tensor<4xf32>
    linalg.yield %o : vector<2xf32>
  } -> !pairs
  return %r, %s : !pairs, !pairs
}
