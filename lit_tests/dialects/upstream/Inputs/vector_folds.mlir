func.func @folds(%x: tensor<2x3xi8>, %y: tensor<4x3xi8>, %z: tensor<4x2xi32>, %k: index) -> (tensor<4x2xi32>, tensor<4x2xi32>, i32, i32, i32) {
  %at = arith.constant 0 : index
  %two = arith.constant 2 : index
  %three = arith.constant 3 : index
  %byte = arith.constant 0 : i8
  %word = arith.constant 5 : i32
  %a = vector.transfer_read %x[%at, %at], %byte : tensor<2x3xi8>, vector<2x3xi8>
  %b = vector.transfer_read %y[%at, %at], %byte : tensor<4x3xi8>, vector<4x3xi8>
  %c = vector.transfer_read %z[%at, %at], %word : tensor<4x2xi32>, vector<4x2xi32>
  %terms = vector.create_mask %two, %three, %k : vector<2x4x3xi1>
  %product = vector.mask %terms { vector.contract {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d1, d0)>], iterator_types = ["parallel", "parallel", "reduction"], kind = #vector.kind<add>} %a, %b, %c : vector<2x3xi8>, vector<4x3xi8> into vector<4x2xi32> } : vector<2x4x3xi1> -> vector<4x2xi32>
  %squares = vector.contract {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> ()>], iterator_types = ["reduction", "reduction"], kind = #vector.kind<add>} %a, %a, %word : vector<2x3xi8>, vector<2x3xi8> into i32
  %row = vector.extract %c[0] : vector<2xi32> from vector<4x2xi32>
  %peaks = vector.multi_reduction <maxsi>, %c, %row [0] : vector<4x2xi32> to vector<2xi32>
  %mixed = vector.interleave %peaks, %row : vector<2xi32> -> vector<4xi32>
  %outer = vector.outerproduct %mixed, %row, %c {kind = #vector.kind<minsi>} : vector<4xi32>, vector<2xi32>
  %scaled = vector.outerproduct %mixed, %word : vector<4xi32>, i32
  %lanes = vector.create_mask %k : vector<4xi1>
  %least = vector.mask %lanes { vector.reduction <minsi>, %scaled : vector<4xi32> into i32 } : vector<4xi1> -> i32
  %even, %odd = vector.deinterleave %mixed : vector<4xi32> -> vector<2xi32>
  %first, %second = vector.to_elements %odd : vector<2xi32>
  %rows = vector.create_mask %k, %two : vector<4x2xi1>
  %blend = vector.mask %rows, %outer { vector.transfer_read %z[%at, %at], %word : tensor<4x2xi32>, vector<4x2xi32> } : vector<4x2xi1> -> vector<4x2xi32>
  %top = vector.mask %rows { vector.transfer_write %product, %z[%at, %at] : vector<4x2xi32>, tensor<4x2xi32> } : vector<4x2xi1> -> tensor<4x2xi32>
  %bottom = vector.transfer_write %blend, %z[%at, %at] : vector<4x2xi32>, tensor<4x2xi32>
  return %top, %bottom, %squares, %least, %second : tensor<4x2xi32>, tensor<4x2xi32>, i32, i32, i32
}
