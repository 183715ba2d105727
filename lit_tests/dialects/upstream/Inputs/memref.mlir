memref.global "private" constant @table : memref<2xi32> = dense<[1, 2]> alignment = 64
memref.global @state : memref<f32> = uninitialized
memref.global "private" @elsewhere : memref<4xf32>
func.func @accesses(%m: memref<?x8xf32>, %i: index) {
  %0 = memref.get_global @table : memref<2xi32>
  %1 = memref.alloc(%i) alignment = 64 : memref<?x8xf32>
  %2 = memref.alloca() {note} : memref<f32>
  %3 = memref.load %m[%i, %i] alignment(4) nontemporal(true) : memref<?x8xf32>
  memref.store %3, %2[] nontemporal(true) : memref<f32>
  memref.copy %m, %1 : memref<?x8xf32> to memref<?x8xf32>
  memref.prefetch %m[%i, %i], write, locality<2>, data : memref<?x8xf32>
  %4 = memref.dim %m, %i : memref<?x8xf32>
  %5 = memref.assume_alignment %m, 64 : memref<?x8xf32>
  %6 = memref.extract_aligned_pointer_as_index %m : memref<?x8xf32> -> index
  memref.dealloc %1 : memref<?x8xf32>
  return
}
func.func @views(%m: memref<6x8xf32>, %i: index, %bytes: memref<64xi8>) {
  %0 = memref.subview %m[1, 2] [4, 1] [1, 3] : memref<6x8xf32> to memref<4xf32, strided<[8], offset: 10>>
  %1 = memref.subview %m[%i, 0] [1, 1] [1, 1] : memref<6x8xf32> to memref<1xf32, strided<[1], offset: ?>>
  %2 = memref.transpose %m (d0, d1) -> (d1, d0) : memref<6x8xf32> to memref<8x6xf32, strided<[1, 8]>>
  %3 = memref.cast %m : memref<6x8xf32> to memref<?x8xf32, strided<[?, 1], offset: ?>>
  %4 = memref.expand_shape %0 [[0, 1]] output_shape [2, 2] : memref<4xf32, strided<[8], offset: 10>> into memref<2x2xf32, strided<[16, 8], offset: 10>>
  %5 = memref.collapse_shape %4 [[0, 1]] : memref<2x2xf32, strided<[16, 8], offset: 10>> into memref<4xf32, strided<[8], offset: 10>>
  %6 = memref.reinterpret_cast %m to offset: [%i], sizes: [3], strides: [2] : memref<6x8xf32> to memref<3xf32, strided<[2], offset: ?>>
  %7 = memref.view %bytes[%i][] : memref<64xi8> to memref<4xf32>
  %8, %9, %10, %11 = memref.extract_strided_metadata %7 : memref<4xf32> -> memref<f32>, index, index, index
  return
}
