// RUN: iree-lite-opt %s --cpu=host --convert-linalg-to-llvm --split-input-file --verify-diagnostics --check-semantics=strict -o %t
// RUN: filecheck %s --input-file %t
// RUN: iree-opt %t --split-input-file -o /dev/null
// RUN: sed '/^\/\/ -----/q' %s | iree-lite-opt --convert-linalg-to-llvm=library-calls \
// RUN:   | iree-lite-compile --emit=llvm | filecheck %s --check-prefix=CALLS

// Layouts in their older spelling, as affine maps.
!row = memref<?xf32, affine_map<(i)[offset, stride] -> (offset + i * stride)>>
!turned = memref<?x?xf32, affine_map<(i, j)[rows] -> (rows * j + i)>>

// CHECK-LABEL: llvm.func @_mlir_ciface_views(
// CHECK-NOT: llvm.call
// CHECK-NOT: linalg.
// CALLS: call void @_mlir_ciface_linalg_fill_f32_viewsxf32(
// CALLS: call void @_mlir_ciface_linalg_matmul_viewsxsxf32_viewsxsxf32_viewsxsxf32(
func.func @views(%a: memref<?x?xf32>, %c: memref<?x?xf32>, %x: f32) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c99 = arith.constant 99 : index
  %odd = linalg.range %c1:%c99:%c2 : !linalg.range
  %row = linalg.slice %a[%c1, %odd] : memref<?x?xf32>, index, !linalg.range, !row
  linalg.fill ins(%x : f32) outs(%row : !row)
  %t = memref.transpose %a (i, j) -> (j, i) : memref<?x?xf32> to !turned
  linalg.matmul ins(%a, %t : memref<?x?xf32>, !turned) outs(%c : memref<?x?xf32>)
  return
}

// -----

// CHECK-LABEL: llvm.func @_mlir_ciface_softmax(
func.func @softmax(%x: memref<2x5xf32>, %y: memref<2x5xf32>, %z: memref<2x5xbf16>) {
  linalg.softmax dimension(1) ins(%x : memref<2x5xf32>) outs(%y : memref<2x5xf32>)
  linalg.copy ins(%x : memref<2x5xf32>) outs(%z : memref<2x5xbf16>)
  return
}

// -----

func.func @tensors(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{cannot convert 'linalg.copy' to the LLVM dialect: it works on tensors}}
  %y = linalg.copy ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
