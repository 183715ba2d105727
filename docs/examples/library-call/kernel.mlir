// window = max(window + a * b, 0). The window may have any offset and strides.
!window = memref<?x?xf32, strided<[?, ?], offset: ?>>

func.func @update(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %window: !window) {
  // This becomes a call to a function that main.c defines.
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%window : !window)

  // This has no library name. The conversion warns that it stays, and it is compiled.
  %zero = arith.constant 0.0 : f32
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      outs(%window : !window) {
  ^bb0(%sum: f32):
    %clipped = arith.maximumf %sum, %zero : f32
    linalg.yield %clipped : f32
  }
  return
}
