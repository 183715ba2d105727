func.func @values(%v: vector<2x4xf32>, %x: f32, %i: index) {
  %0 = vector.constant_mask [1, 3] : vector<2x4xi1>
  %1 = vector.create_mask %i : vector<4xi1>
  %2 = vector.step : vector<4xindex>
  %3 = vector.shape_cast %v : vector<2x4xf32> to vector<8xf32>
  %4 = vector.transpose %v, [1, 0] : vector<2x4xf32> to vector<4x2xf32>
  %5 = vector.from_elements %x, %x : vector<2xf32>
  %6 = vector.broadcast %5 : vector<2xf32> to vector<3x2xf32>
  %7 = vector.extract %v[1, %i] : f32 from vector<2x4xf32>
  %8 = vector.insert %5, %4 [3] : vector<2xf32> into vector<4x2xf32>
  %9 = vector.extract_strided_slice %v offsets = [1], sizes = [1], strides = [1] : vector<2x4xf32> to vector<1x4xf32>
  %10 = vector.insert_strided_slice %5, %v offsets = [1, 2], strides = [1] : vector<2xf32> into vector<2x4xf32>
  %11 = vector.shuffle %5, %3 [9, 0, -1] : vector<2xf32>, vector<8xf32>
  %12 = vector.bitcast %3 : vector<8xf32> to vector<16xi16>
  %13 = vector.reduction <maximumf>, %3, %x : vector<8xf32> into f32
  %14 = vector.fma %3, %3, %3 : vector<8xf32>
  return
}
func.func @memory(%m: memref<8x?xf32>, %t: tensor<8x?xf32>, %i: index, %x: f32, %k: vector<4xi1>, %at: vector<4xi32>) {
  %0 = vector.load %m[%i, %i] alignment = 16 nontemporal = true : memref<8x?xf32>, vector<4xf32>
  vector.store %0, %m[%i, %i] : memref<8x?xf32>, vector<4xf32>
  %1 = vector.maskedload %m[%i, %i], %k, %0 alignment = 4 : memref<8x?xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.maskedstore %m[%i, %i], %k, %1 : memref<8x?xf32>, vector<4xi1>, vector<4xf32>
  %2 = vector.gather %t[%i, %i] [%at], %k, %0 : tensor<8x?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %m[%i, %i] [%at], %k, %2 : memref<8x?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32>
  %3 = vector.scatter %t[%i, %i] [%at], %k, %2 : tensor<8x?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> -> tensor<8x?xf32>
  %4 = vector.transfer_read %t[%i, %i], %x, %k {in_bounds = [true], note} : tensor<8x?xf32>, vector<4xf32>
  %5 = vector.transfer_read %m[%i, %i], %x, %k {in_bounds = [false, true], permutation_map = affine_map<(d0, d1) -> (d0, 0)>} : memref<8x?xf32>, vector<4x2xf32>
  %6 = vector.transfer_read %m[%i, %i], %x : memref<8x?xf32>, vector<f32>
  %7 = vector.transfer_write %4, %t[%i, %i], %k {note} : vector<4xf32>, tensor<8x?xf32>
  vector.transfer_write %5, %m[%i, %i] {permutation_map = affine_map<(d0, d1) -> (d1, d0)>} : vector<4x2xf32>, memref<8x?xf32>
  return
}
