// RUN: iree-lite-opt %s --generalize --unpack-elements --fuse-elementwise --verify-each --check-semantics=strict | filecheck %s

// CHECK-LABEL: @split
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<3x8xf32>)
// CHECK: tensor.extract %x
// CHECK: arith.shrui
// CHECK: arith.trunci %{{.*}} : i32 to i4
// CHECK-NEXT: arith.sitofp
func.func @split(%x: tensor<3x4xi8>) -> tensor<3x8xf32> {
  %n = flow.tensor.bitcast %x : tensor<3x4xi8> -> tensor<3x8xi4>
  %r = arith.sitofp %n : tensor<3x8xi4> to tensor<3x8xf32>
  return %r : tensor<3x8xf32>
}

// The elements that are packed are never stored.
// CHECK-LABEL: @join
// CHECK-NOT: xi4>
// CHECK: linalg.generic {{.*}} ins(%x, %x : {{.*}} outs(%{{.*}} : tensor<3x4xi8>)
// CHECK: arith.shli
// CHECK-NEXT: arith.ori
func.func @join(%x: tensor<3x8xi32>) -> tensor<3x4xi8> {
  %n = arith.trunci %x : tensor<3x8xi32> to tensor<3x8xi4>
  %r = iree_tensor_ext.bitcast %n : tensor<3x8xi4> -> tensor<3x4xi8>
  return %r : tensor<3x4xi8>
}

// CHECK-LABEL: @look_up
// CHECK-NOT: linalg.generic
// CHECK: tensor.extract %x
func.func @look_up(%x: tensor<64xi8>, %i: index) -> i2 {
  %n = flow.tensor.bitcast %x : tensor<64xi8> -> tensor<256xi2>
  %r = tensor.extract %n[%i] : tensor<256xi2>
  return %r : i2
}

// Six elements are whole bytes, and the seventh shares one with what follows.
// CHECK-LABEL: @binding
// CHECK: tensor.store {{.*}} offsets = [1], sizes = [3], {{.*}} -> {{.*}}<readwrite:tensor<8xi8>>
// CHECK: tensor.load {{.*}} offsets = [4], sizes = [1]
// CHECK: tensor.store {{.*}} offsets = [4], sizes = [1]
!out = !iree_tensor_ext.dispatch.tensor<writeonly:tensor<15xi4>>
func.func @binding() {
  %out = hal.interface.binding.subspan layout(<bindings = [#hal.pipeline.binding<storage_buffer>]>) binding(0) : !out
  %c = arith.constant dense<[1, 2, 3, -4, 5, 6, 7]> : tensor<7xi4>
  iree_tensor_ext.dispatch.tensor.store %c, %out, offsets = [2], sizes = [7], strides = [1] : tensor<7xi4> -> !out
  return
}
