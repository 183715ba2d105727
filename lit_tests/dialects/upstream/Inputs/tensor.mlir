func.func @tensors(%t: tensor<4x?xf32>, %s: tensor<f32>, %n: index, %x: f32, %shape: tensor<1xindex>) {
  %0 = tensor.empty(%n) {note} : tensor<?x2xf32>
  %1 = tensor.generate %n {
  ^bb0(%i: index):
    tensor.yield %x : f32
  } : tensor<?xf32>
  %2 = tensor.rank %t : tensor<4x?xf32>
  %3 = tensor.bitcast %t : tensor<4x?xf32> to tensor<4x?xi32>
  %4 = tensor.cast %t : tensor<4x?xf32> to tensor<?x3xf32>
  %5 = tensor.expand_shape %s [] output_shape [1, 1] : tensor<f32> into tensor<1x1xf32>
  %6 = tensor.collapse_shape %5 [] : tensor<1x1xf32> into tensor<f32>
  %7 = tensor.reshape %t(%shape) : (tensor<4x?xf32>, tensor<1xindex>) -> tensor<?xf32>
  %8 = tensor.extract_slice %t[3, %n] [1, %n] [-1, 2] : tensor<4x?xf32> to tensor<?xf32>
  %9 = tensor.insert_slice %8 into %t[0, 0] [1, %n] [1, 1] : tensor<?xf32> into tensor<4x?xf32>
  %10 = tensor.pad %t nofold low[1, %n] high[0, 2] {
  ^bb0(%row: index, %column: index):
    tensor.yield %x : f32
  } : tensor<4x?xf32> to tensor<5x9xf32>
  %11 = tensor.extract %s[] : tensor<f32>
  %12 = tensor.insert %x into %t[%n, %n] : tensor<4x?xf32>
  %13 = tensor.from_elements %x, %x : tensor<2x1xf32>
  %14 = tensor.generate {
  ^bb0(%j: index):
    tensor.yield %j : index
  } : tensor<3xindex>
  return
}
func.func @buffers(%m: memref<4xf32, strided<[2]>>) {
  %0 = bufferization.to_tensor %m restrict writable : memref<4xf32, strided<[2]>> to tensor<4xf32>
  %1 = bufferization.to_buffer %0 read_only : tensor<4xf32> to memref<4xf32, strided<[?], offset: ?>>
  %2 = bufferization.alloc_tensor() copy(%0) : tensor<4xf32>
  %3 = bufferization.materialize_in_destination %0 in %2 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  bufferization.materialize_in_destination %3 in writable %m : (tensor<4xf32>, memref<4xf32, strided<[2]>>) -> ()
  return
}
