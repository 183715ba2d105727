func.func @pack(%x: tensor<7x2x10xi32>, %out: tensor<3x3x2x4x3xi32>, %fill: i32) -> tensor<3x3x2x4x3xi32> {
  %r = linalg.pack %x padding_value(%fill : i32) outer_dims_perm = [2, 0, 1] inner_dims_pos = [2, 0] inner_tiles = [4, 3] into %out : tensor<7x2x10xi32> -> tensor<3x3x2x4x3xi32>
  return %r : tensor<3x3x2x4x3xi32>
}
func.func @unpack(%x: tensor<3x3x2x4x3xi32>, %out: tensor<7x2x10xi32>) -> tensor<7x2x10xi32> {
  %r = linalg.unpack %x outer_dims_perm = [2, 0, 1] inner_dims_pos = [2, 0] inner_tiles = [4, 3] into %out : tensor<3x3x2x4x3xi32> -> tensor<7x2x10xi32>
  return %r : tensor<7x2x10xi32>
}
func.func @dynamic(%x: tensor<?xf32>, %tile: index, %fill: f32) -> (tensor<?x?xf32>, tensor<?xf32>) {
  %first = arith.constant 0 : index
  %size = tensor.dim %x, %first : tensor<?xf32>
  %count = arith.ceildivui %size, %tile : index
  %out = tensor.empty(%count, %tile) : tensor<?x?xf32>
  %packed = linalg.pack %x padding_value(%fill : f32) inner_dims_pos = [0] inner_tiles = [%tile] into %out : tensor<?xf32> -> tensor<?x?xf32>
  %back = linalg.unpack %packed inner_dims_pos = [0] inner_tiles = [%tile] into %x : tensor<?x?xf32> -> tensor<?xf32>
  return %packed, %back : tensor<?x?xf32>, tensor<?xf32>
}
func.func @memrefs(%x: memref<4x6xi8>, %out: memref<2x6x2xi8>) {
  linalg.pack %x inner_dims_pos = [0] inner_tiles = [2] into %out : memref<4x6xi8> -> memref<2x6x2xi8>
  return
}
func.func @picks(%x: tensor<4x5x6xf32>, %at: tensor<3x2xindex>, %out: tensor<4x5x6xf32>) -> (tensor<3x1x5x1xf32>, tensor<4x5x6xf32>, tensor<4x5x6xf32>) {
  %kept = tensor.gather %x[%at] gather_dims([0, 2]) : (tensor<4x5x6xf32>, tensor<3x2xindex>) -> tensor<3x1x5x1xf32>
  %dropped = tensor.gather %x[%at] gather_dims([0, 2]) unique : (tensor<4x5x6xf32>, tensor<3x2xindex>) -> tensor<3x5xf32>
  %a = tensor.scatter %kept into %out[%at] scatter_dims([0, 2]) unique : (tensor<3x1x5x1xf32>, tensor<4x5x6xf32>, tensor<3x2xindex>) -> tensor<4x5x6xf32>
  %b = tensor.scatter %dropped into %out[%at] scatter_dims([0, 2]) unique : (tensor<3x5xf32>, tensor<4x5x6xf32>, tensor<3x2xindex>) -> tensor<4x5x6xf32>
  return %kept, %a, %b : tensor<3x1x5x1xf32>, tensor<4x5x6xf32>, tensor<4x5x6xf32>
}
