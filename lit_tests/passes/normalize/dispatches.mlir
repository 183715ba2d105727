// RUN: iree-lite-opt %s --split-input-file --unwrap-dispatches --check-semantics=strict | filecheck %s
// RUN: iree-lite-opt %s --split-input-file | iree-opt --split-input-file

// CHECK-LABEL: func.func @configured
// CHECK:       scf.for %[[Y:.*]] = %{{.*}} to
// CHECK:         scf.for %[[X:.*]] = %{{.*}} to
// CHECK:           : memref<2x3xindex>
// CHECK:           memref.store %{{.*}}[%[[Y]], %[[X]]]
// CHECK-NOT:   iree_codegen
#layout = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer>]>
!grid = memref<2x3xindex, #hal.descriptor_type<storage_buffer>>
func.func @configured() {
  %out = hal.interface.binding.subspan layout(#layout) binding(0) : !grid
  %x = hal.interface.workgroup.id[0] upper_bound 3 : index
  %y = hal.interface.workgroup.id[1] : index
  %count = hal.interface.workgroup.count[0] : index
  %size = hal.interface.workgroup.size[0] : index
  %sum = affine.apply affine_map<(x, y, n, s) -> (x + 10 * y + 100 * n + 1000 * s)>(%x, %y, %count, %size)
  memref.store %sum, %out[%y, %x] : !grid
  return
}
iree_codegen.dispatch_config @configured workgroup_size = [1, 1, 1] {
^bb0(%device: !hal.device):
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  iree_codegen.yield %c3, %c2, %c1 : index, index, index
}

// -----

// The count follows from a push constant, and the body has several blocks.
// CHECK-LABEL: func.func @hinted
// CHECK:       hal.interface.constant.load
// CHECK:       scf.for
// CHECK:         scf.execute_region
// CHECK-NOT:   iree_codegen
#layout = #hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>]>
func.func @hinted() {
  %word = hal.interface.constant.load layout(#layout) ordinal(0) : i32
  %n = arith.index_castui %word : i32 to index
  %c64 = arith.constant 64 : index
  %out = hal.interface.binding.subspan layout(#layout) binding(0) offset(%c64) : memref<?xindex, strided<[1], offset: ?>>{%n}
  %x = hal.interface.workgroup.id[0] : index
  iree_codegen.workgroup_count_hint(%n)
  cf.br ^store
^store:
  memref.store %x, %out[%x] : memref<?xindex, strided<[1], offset: ?>>
  return
}

// -----

// A loop that steps by the count needs no count.
// CHECK-LABEL: func.func @stepping
// CHECK:       scf.for
// CHECK-NOT:   scf.for
// CHECK-NOT:   workgroup
#layout = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer>]>
func.func @stepping() {
  %c9 = arith.constant 9 : index
  %out = hal.interface.binding.subspan layout(#layout) binding(0) : memref<9xindex>
  %x = hal.interface.workgroup.id[0] : index
  %count = hal.interface.workgroup.count[0] : index
  scf.for %i = %x to %c9 step %count {
    memref.store %i, %out[%i] : memref<9xindex>
  }
  return
}

// -----

// Only a binding that nothing writes is read in place.
// CHECK-LABEL: func.func @buffers
// CHECK:       bufferization.to_tensor %{{.*}} restrict :
// CHECK:       bufferization.to_tensor %{{[a-z_0-9]*}} :
// CHECK:       linalg.matmul {lowering_config = #iree_cpu.lowering_config<distribution = [2, 2, 0]>}
// CHECK:       bufferization.materialize_in_destination %{{.*}} in writable
#layout = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer, ReadOnly>, #hal.pipeline.binding<storage_buffer>]>
#tuned = #iree_codegen.compilation_info<lowering_config = #iree_cpu.lowering_config<distribution = [2, 2, 0]>,
    translation_info = #iree_codegen.translation_info<pipeline = #iree_cpu.pipeline<DoubleTilingExpert>>>
!t = tensor<4x4xf32>
func.func @buffers() {
  %in = hal.interface.binding.subspan layout(#layout) binding(0) flags(ReadOnly) : memref<4x4xf32>
  %out = hal.interface.binding.subspan layout(#layout) binding(1) : memref<4x4xf32>
  %a = iree_codegen.load_from_buffer %in : memref<4x4xf32> -> !t
  %b = iree_codegen.load_from_buffer %out : memref<4x4xf32> -> !t
  %r = linalg.matmul {compilation_info = #tuned} ins(%a, %b : !t, !t) outs(%b : !t) -> !t
  iree_codegen.store_to_buffer %r, %out : !t into memref<4x4xf32>
  return
}
