memref.global "private" constant @table : memref<2x4xi32> = dense<[[1, 2, 3, 4], [5, 6, 7, 8]]>

func.func @views(%m: memref<2x4xi32>) -> (i32, i32, i32, index, index, i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %table = memref.get_global @table : memref<2x4xi32>
  %bytes = memref.alloc() alignment = 64 : memref<32xi8>
  %aligned = memref.assume_alignment %bytes, 64 : memref<32xi8>
  %words = memref.view %aligned[%c0][] : memref<32xi8> to memref<8xi32>
  %grid = memref.expand_shape %words [[0, 1]] output_shape [2, 4] : memref<8xi32> into memref<2x4xi32>
  memref.copy %table, %grid : memref<2x4xi32> to memref<2x4xi32>
  %turned = memref.transpose %grid (i, j) -> (j, i) : memref<2x4xi32> to memref<4x2xi32, strided<[1, 4]>>
  %a = memref.load %turned[%c2, %c1] : memref<4x2xi32, strided<[1, 4]>>
  %flat = memref.collapse_shape %m [[0, 1]] : memref<2x4xi32> into memref<8xi32>
  memref.prefetch %flat[%c0], read, locality<2>, data : memref<8xi32>
  %odd = memref.subview %flat[1] [4] [2] : memref<8xi32> to memref<4xi32, strided<[2], offset: 1>>
  memref.store %a, %odd[%c2] : memref<4xi32, strided<[2], offset: 1>>
  %base, %offset, %size, %stride = memref.extract_strided_metadata %odd : memref<4xi32, strided<[2], offset: 1>> -> memref<i32>, index, index, index
  %thirds = memref.reinterpret_cast %words to offset: [1], sizes: [2], strides: [3] : memref<8xi32> to memref<2xi32, strided<[3], offset: 1>>
  %b = memref.load %thirds[%c1] : memref<2xi32, strided<[3], offset: 1>>
  %stack = memref.alloca() : memref<2x4xi32>
  memref.copy %m, %stack : memref<2x4xi32> to memref<2x4xi32>
  %loose = memref.cast %stack : memref<2x4xi32> to memref<?x4xi32>
  %rows = memref.dim %loose, %c0 : memref<?x4xi32>
  %all = linalg.range %c0:%c2:%c1 : !linalg.range
  %column = linalg.slice %stack[%all, %c1] : memref<2x4xi32>, !linalg.range, index, memref<?xi32, strided<[?], offset: ?>>
  %c = memref.load %column[%c1] : memref<?xi32, strided<[?], offset: ?>>
  %address = memref.extract_aligned_pointer_as_index %m : memref<2x4xi32> -> index
  %is_null = arith.cmpi eq, %address, %c0 : index
  memref.dealloc %bytes : memref<32xi8>
  return %a, %b, %c, %stride, %rows, %is_null : i32, i32, i32, index, index, i1
}

func.func @vectors(%m: memref<32xf32>, %s: f32) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  %mask = vector.constant_mask [3] : vector<4xi1>
  %lanes = vector.step : vector<4xindex>
  %all = vector.broadcast %s : f32 to vector<4xf32>
  %same = vector.splat %s : vector<4xf32>
  %a = vector.load %m[%c0] : memref<32xf32>, vector<4xf32>
  %b = vector.maskedload %m[%c8], %mask, %all : memref<32xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %c = vector.gather %m[%c1] [%lanes], %mask, %same : memref<32xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %sum = vector.fma %a, %b, %c : vector<4xf32>
  %square = vector.shape_cast %sum : vector<4xf32> to vector<2x2xf32>
  %turned = vector.transpose %square, [1, 0] : vector<2x2xf32> to vector<2x2xf32>
  %second = vector.extractelement %a[%c1 : index] : vector<4xf32>
  %pair = vector.from_elements %s, %second : vector<2xf32>
  %grid = vector.insert %pair, %turned [1] : vector<2xf32> into vector<2x2xf32>
  %flat = vector.shape_cast %grid : vector<2x2xf32> to vector<4xf32>
  %middle = vector.extract_strided_slice %b offsets = [1], sizes = [2], strides = [1] : vector<4xf32> to vector<2xf32>
  %patched = vector.insert_strided_slice %middle, %c offsets = [2], strides = [1] : vector<2xf32> into vector<4xf32>
  %mixed = vector.shuffle %flat, %patched [7, 0, 2, 5] : vector<4xf32>, vector<4xf32>
  %set = vector.insertelement %s, %a[%c1 : index] : vector<4xf32>
  vector.store %flat, %m[%c0] : memref<32xf32>, vector<4xf32>
  vector.maskedstore %m[%c8], %mask, %mixed : memref<32xf32>, vector<4xi1>, vector<4xf32>
  vector.scatter %m[%c16] [%lanes], %mask, %set : memref<32xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32>
  %bits = vector.bitcast %a : vector<4xf32> to vector<4xi32>
  %hash = vector.reduction <xor>, %bits : vector<4xi32> into i32
  return %hash : i32
}
