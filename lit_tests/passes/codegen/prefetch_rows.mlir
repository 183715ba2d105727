// RUN: iree-lite-compile %s --cpu=x86-64-v3 --compile-to=memory | filecheck %s

// A trip reads a quarter of a line from each of 16 rows, so it fetches 4 of the next tile's rows.
// CHECK-LABEL: @transpose
// CHECK-COUNT-4: memref.prefetch %x
// CHECK-NOT: memref.prefetch %x
// CHECK: return
func.func @transpose(%x: tensor<1024x768xf32>) -> tensor<768x1024xf32> {
  %e = tensor.empty() : tensor<768x1024xf32>
  %r = linalg.transpose ins(%x : tensor<1024x768xf32>) outs(%e : tensor<768x1024xf32>) permutation = [1, 0]
  return %r : tensor<768x1024xf32>
}

// Long rows that are read once are left to the hardware.
// CHECK-LABEL: @matvec
// CHECK-NOT: memref.prefetch
func.func @matvec(%a: tensor<512x1024xf32>, %x: tensor<1024xf32>, %y: tensor<512xf32>) -> tensor<512xf32> {
  %r = linalg.matvec ins(%a, %x : tensor<512x1024xf32>, tensor<1024xf32>) outs(%y : tensor<512xf32>) -> tensor<512xf32>
  return %r : tensor<512xf32>
}
