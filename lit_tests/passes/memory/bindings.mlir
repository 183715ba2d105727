// RUN: iree-lite-opt %s --bufferize-bindings --verify-each --check-semantics=strict | filecheck %s
// A dump by the name of --bufferize still shows the compiler's IR before and after its two parts.
// RUN: iree-lite-compile %s --mlir-print-ir-before=bufferize --mlir-print-ir-after=bufferize -o %t.ll 2>&1 \
// RUN:   | filecheck %s --check-prefix=DUMP

// DUMP: IR Dump Before bufferize-bindings
// DUMP: flow.dispatch.tensor.load
// DUMP: IR Dump After bufferize-functions
// DUMP: memref.copy

!input = !flow.dispatch.tensor<readonly:tensor<8xf32>>
!output = !flow.dispatch.tensor<readwrite:tensor<6xf32>>

// CHECK-LABEL: @move
// CHECK: %from = hal.interface.binding.subspan {{.*}} memref<8xf32>
// CHECK: %[[FROM:.*]] = bufferization.to_tensor %from restrict :
// CHECK: %[[TO:.*]] = bufferization.to_tensor %to restrict writable
// CHECK: %[[PART:.*]] = tensor.extract_slice %[[FROM]][3] [4] [1]
// CHECK: %[[NEW:.*]] = tensor.insert_slice %[[PART]] into %[[TO]][1] [4] [1]
// CHECK: bufferization.materialize_in_destination %[[NEW]] in restrict writable %to
func.func @move() {
  %from = hal.interface.binding.subspan set(0) binding(0) type(storage_buffer) : !input
  %to = hal.interface.binding.subspan set(0) binding(1) type(storage_buffer) : !output
  %x = flow.dispatch.tensor.load %from, offsets = [3], sizes = [4], strides = [1] : !input -> tensor<4xf32>
  flow.dispatch.tensor.store %x, %to, offsets = [1], sizes = [4], strides = [1] : tensor<4xf32> -> !output
  return
}
