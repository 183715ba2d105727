// RUN: iree-lite-opt %s --split-complex --check-semantics | filecheck %s
// RUN: iree-lite-opt %s | iree-opt | iree-lite-opt -o %t
// RUN: iree-lite-opt %s --split-complex -o %t
// RUN: iree-lite-opt %t --split-complex | diff - %t
// RUN: iree-lite-compile %s --cpu=host --check-semantics -o %t.o

!c = complex<f32>
!z = complex<f64>

// CHECK-LABEL: @pad_and_slice(
// CHECK: iree_lite.view_as_real %{{.*}} : tensor<?x5xcomplex<f32>> to tensor<?x5x2xf32>
// CHECK-COUNT-2: tensor.pad
// CHECK: iree_lite.view_as_complex
func.func @pad_and_slice(%x: tensor<?x5x!c>, %border: !c) -> (tensor<?x!c>, tensor<4x!c>, tensor<?x5x!c>) {
  %padded = tensor.pad %x low[1, 2] high[3, 0] {
  ^bb0(%i: index, %j: index):
    %conjugate = complex.conj %border : !c
    tensor.yield %conjugate : !c
  } : tensor<?x5x!c> to tensor<?x7x!c>
  %flat = tensor.collapse_shape %padded [[0, 1]] : tensor<?x7x!c> into tensor<?x!c>
  %row = tensor.extract_slice %padded[1, 0] [1, 4] [1, 2] : tensor<?x7x!c> to tensor<4x!c>
  return %flat, %row, %x : tensor<?x!c>, tensor<4x!c>, tensor<?x5x!c>
}

// CHECK-LABEL: @loops(
// CHECK: arith.constant dense<[1.000000e+00, -0.000000e+00, 5.000000e-01]> : tensor<3xf64>
// CHECK: scf.for {{.*}} -> (tensor<3xf64>, tensor<3xf64>, f64, f64)
func.func @loops(%x: tensor<3x!z>) -> (tensor<6x!z>, !z, tensor<2x!z>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %start = arith.constant dense<[(1.0, 2.0), (-0.0, 4.0), (0.5, 0x4000000000000000)]> : tensor<3x!z>
  %splat = arith.constant dense<(1.0, -1.0)> : tensor<2x!z>
  %one = complex.constant [1.0, 0.0] : !z
  %products, %last = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = %start, %p = %one) -> (tensor<3x!z>, !z) {
    %e = tensor.extract %x[%i] : tensor<3x!z>
    %next = complex.mul %p, %e : !z
    %is_second = arith.cmpi eq, %i, %c1 : index
    %u = scf.if %is_second -> tensor<3x!z> {
      scf.yield %t : tensor<3x!z>
    } else {
      %inserted = tensor.insert %next into %t[%i] : tensor<3x!z>
      scf.yield %inserted : tensor<3x!z>
    }
    scf.yield %u, %next : tensor<3x!z>, !z
  }
  %both = tensor.concat dim(0) %products, %x : (tensor<3x!z>, tensor<3x!z>) -> tensor<6x!z>
  return %both, %last, %splat : tensor<6x!z>, !z, tensor<2x!z>
}

// CHECK-LABEL: @rows(
// CHECK: scf.forall
// CHECK: linalg.generic {{.*}} ins({{.*}} : tensor<4x20xf32>, tensor<4x20xf32>, tensor<20xf32>, tensor<20xf32>)
// CHECK-COUNT-2: tensor.parallel_insert_slice
func.func @rows(%a: tensor<8x20x!c>, %v: tensor<20x!c>, %init: tensor<8x!c>) -> tensor<8x!c> {
  %r = scf.forall (%i) = (0) to (8) step (4) shared_outs(%out = %init) -> tensor<8x!c> {
    %rows = tensor.extract_slice %a[%i, 0] [4, 20] [1, 1] : tensor<8x20x!c> to tensor<4x20x!c>
    %part = tensor.extract_slice %out[%i] [4] [1] : tensor<8x!c> to tensor<4x!c>
    %sums = linalg.matvec ins(%rows, %v : tensor<4x20x!c>, tensor<20x!c>) outs(%part : tensor<4x!c>) -> tensor<4x!c>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %sums into %out[%i] [4] [1] : tensor<4x!c> into tensor<8x!c>
    }
  }
  return %r : tensor<8x!c>
}

// CHECK-LABEL: @memrefs(
// CHECK: iree_lite.view_as_real %{{.*}} to memref<19x2xf32, strided<[4, 1], offset: 2>>
func.func @memrefs(%m: memref<40x!c>, %w: memref<19x!c>, %bits: i64) -> f64 {
  %c2 = arith.constant 2 : index
  %odd = memref.subview %m[1] [19] [2] : memref<40x!c> to memref<19x!c, strided<[2], offset: 1>>
  linalg.mul ins(%odd, %w : memref<19x!c, strided<[2], offset: 1>>, memref<19x!c>) outs(%w : memref<19x!c>)
  %old = memref.load %m[%c2] : memref<40x!c>
  %new = complex.bitcast %bits : i64 to !c
  memref.store %new, %m[%c2] : memref<40x!c>
  %result = complex.bitcast %old : !c to f64
  return %result : f64
}

// CHECK-LABEL: @running_sum(
// CHECK-COUNT-2: iree_linalg_ext.scan
func.func @running_sum(%x: tensor<9x!c>, %total: tensor<!c>) -> tensor<9x!c> {
  %empty = tensor.empty() : tensor<9x!c>
  %r:2 = iree_linalg_ext.scan dimension(0) inclusive(true) ins(%x : tensor<9x!c>)
      outs(%empty, %total : tensor<9x!c>, tensor<!c>) {
  ^bb0(%a: !c, %b: !c):
    %sum = complex.add %a, %b : !c
    iree_linalg_ext.yield %sum : !c
  } -> tensor<9x!c>, tensor<!c>
  return %r#0 : tensor<9x!c>
}

// CHECK-LABEL: @dispatch(
// CHECK: iree_tensor_ext.dispatch.tensor.store {{.*}} : tensor<3x17xcomplex<f32>>
#layout = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer>, #hal.pipeline.binding<storage_buffer>]>
!in = !iree_tensor_ext.dispatch.tensor<readonly:tensor<17x5x!c>>
!out = !iree_tensor_ext.dispatch.tensor<readwrite:tensor<4x17x!c>>
func.func @dispatch() {
  %c0 = arith.constant 0 : index
  %in = hal.interface.binding.subspan layout(#layout) binding(0) offset(%c0) : !in
  %out = hal.interface.binding.subspan layout(#layout) binding(1) offset(%c0) : !out
  %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0, 1], sizes = [17, 3], strides = [1, 1] : !in -> tensor<17x3x!c>
  %empty = tensor.empty() : tensor<3x17x!c>
  %y = linalg.transpose ins(%x : tensor<17x3x!c>) outs(%empty : tensor<3x17x!c>) permutation = [1, 0]
  iree_tensor_ext.dispatch.tensor.store %y, %out, offsets = [1, 0], sizes = [3, 17], strides = [1, 1] : tensor<3x17x!c> -> !out
  return
}

// The size of the result is found through both loops.
// CHECK-LABEL: @nested_loops
// CHECK: scf.for {{.*}} -> (tensor<?xf32>, tensor<?xf32>)
// CHECK: scf.for {{.*}} -> (tensor<?xf32>, tensor<?xf32>)
func.func @nested_loops(%z: tensor<?xcomplex<f32>>) -> tensor<?xcomplex<f32>> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %size = tensor.dim %z, %c0 : tensor<?xcomplex<f32>>
  %r = scf.for %i = %c0 to %size step %c1 iter_args(%outer = %z) -> tensor<?xcomplex<f32>> {
    %row = scf.for %j = %c0 to %i step %c1 iter_args(%inner = %outer) -> tensor<?xcomplex<f32>> {
      %x = tensor.extract %z[%i] : tensor<?xcomplex<f32>>
      %new = tensor.insert %x into %inner[%j] : tensor<?xcomplex<f32>>
      scf.yield %new : tensor<?xcomplex<f32>>
    }
    scf.yield %row : tensor<?xcomplex<f32>>
  }
  return %r : tensor<?xcomplex<f32>>
}

// CHECK-LABEL: @tensor_bitcasts
// CHECK: iree_tensor_ext.bitcast %{{.*}} : tensor<?x2xf32>{%{{.*}}} -> tensor<?xi64>
// CHECK: flow.tensor.bitcast %{{.*}} : tensor<6xf32> -> tensor<3x2xf32>
func.func @tensor_bitcasts(%z: tensor<?xcomplex<f32>>, %x: tensor<6xf32>) -> (tensor<?xi64>, tensor<3xcomplex<f32>>) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %z, %c0 : tensor<?xcomplex<f32>>
  %words = iree_tensor_ext.bitcast %z : tensor<?xcomplex<f32>>{%n} -> tensor<?xi64>{%n}
  %w = flow.tensor.bitcast %x : tensor<6xf32> -> tensor<3xcomplex<f32>>
  return %words, %w : tensor<?xi64>, tensor<3xcomplex<f32>>
}
