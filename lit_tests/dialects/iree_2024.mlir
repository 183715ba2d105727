// The 2024 spelling prints as it was written, also after a trip through the generic form.
// RUN: iree-lite-opt %s --mlir-print-op-generic | iree-lite-opt | iree-lite-opt | filecheck %s

// CHECK: hal.executable public @tiles {
// CHECK: hal.executable.variant public @cpu target(<"llvm-cpu", "embedded-elf-x86_64", {cpu = "skylake"}>) {
// CHECK: hal.executable.export public @tiles ordinal(0) layout(#hal.pipeline.layout<push_constants = 1, sets = [<0, bindings = [<0, storage_buffer, ReadOnly>]>, <1, bindings = [<0, storage_buffer>]>]>) attributes {hal.interface.bindings = [#hal.interface.binding<0, 0>, #hal.interface.binding<1, 0>]} {
// CHECK-NEXT: ^{{.*}}: !hal.device, %n: index):
// CHECK-NEXT: flow.dispatch.workgroup_count_from_slice %n
// CHECK: translation_info = #iree_codegen.translation_info<CPUDefault, {enable_loop_peeling}>
// CHECK: hal.interface.constant.load[0] alignment(4) : i32
// CHECK: flow.dispatch.workload.ordinal %size, 0 : index
// CHECK: hal.interface.binding.subspan set(0) binding(0) type(storage_buffer) alignment(64) offset(%size) flags(ReadOnly) : !flow.dispatch.tensor<readonly:tensor<?x9x14xf32>>{%c}
// CHECK: hal.interface.binding.subspan set(1) binding(0) type(storage_buffer) : !flow.dispatch.tensor<writeonly:tensor<2x2x?x8x8xf32>>{%c}
// CHECK: flow.dispatch.tensor.load %in, offsets = [0, 0, 0], sizes = [%c, 9, 14], strides = [1, 1, 1] : !flow.dispatch.tensor<readonly:tensor<?x9x14xf32>>{%c} -> tensor<?x9x14xf32>
// CHECK: iree_linalg_ext.winograd.input_transform {lowering_config = #iree_codegen.lowering_config<tile_sizes = {{\[}}[1, 1, 0], [0, 0, 4]]>} output_tile_size(6) kernel_size(3) image_dimensions([1, 2]) input_tile_dimensions([3, 4]) ins(%image : tensor<?x9x14xf32>)
// CHECK: flow.dispatch.tensor.store %tiles, %out, {{.*}} : tensor<2x2x?x8x8xf32> -> !flow.dispatch.tensor<writeonly:tensor<2x2x?x8x8xf32>>{%c}
!in = !flow.dispatch.tensor<readonly:tensor<?x9x14xf32>>
!out = !flow.dispatch.tensor<writeonly:tensor<2x2x?x8x8xf32>>
#layout = #hal.pipeline.layout<push_constants = 1, sets = [
  <0, bindings = [<0, storage_buffer, ReadOnly>]>, <1, bindings = [<0, storage_buffer>]>]>
hal.executable public @tiles {
  hal.executable.variant public @cpu target(<"llvm-cpu", "embedded-elf-x86_64", {cpu = "skylake"}>) {
    hal.executable.export public @tiles ordinal(0) layout(#layout)
        attributes {hal.interface.bindings = [#hal.interface.binding<0, 0>, #hal.interface.binding<1, 0>]} {
    ^bb0(%device: !hal.device, %n: index):
      %x, %y, %z = flow.dispatch.workgroup_count_from_slice %n
      hal.return %x, %y, %z : index, index, index
    }
    builtin.module {
      func.func @tiles() attributes {translation_info = #iree_codegen.translation_info<CPUDefault, {enable_loop_peeling}>} {
        %word = hal.interface.constant.load[0] alignment(4) : i32
        %size = arith.index_castui %word : i32 to index
        %c = flow.dispatch.workload.ordinal %size, 0 : index
        %in = hal.interface.binding.subspan set(0) binding(0) type(storage_buffer) alignment(64) offset(%size) flags(ReadOnly) : !in{%c}
        %out = hal.interface.binding.subspan set(1) binding(0) type(storage_buffer) : !out{%c}
        %image = flow.dispatch.tensor.load %in, offsets = [0, 0, 0], sizes = [%c, 9, 14], strides = [1, 1, 1] : !in{%c} -> tensor<?x9x14xf32>
        %empty = tensor.empty(%c) : tensor<2x2x?x8x8xf32>
        %tiles = iree_linalg_ext.winograd.input_transform
            {lowering_config = #iree_codegen.lowering_config<tile_sizes = [[1, 1, 0], [0, 0, 4]]>}
            output_tile_size(6) kernel_size(3) image_dimensions([1, 2]) input_tile_dimensions([3, 4])
            ins(%image : tensor<?x9x14xf32>) outs(%empty : tensor<2x2x?x8x8xf32>) -> tensor<2x2x?x8x8xf32>
        flow.dispatch.tensor.store %tiles, %out, offsets = [0, 0, 0, 0, 0], sizes = [2, 2, %c, 8, 8], strides = [1, 1, 1, 1, 1] : tensor<2x2x?x8x8xf32> -> !out{%c}
        return
      }
    }
  }
}

// CHECK-LABEL: @dropped_named_ops
// CHECK: linalg.matmul indexing_maps = [{{.*}} -> (d0, d2)>, {{.*}} -> (d1, d2)>, {{.*}} -> (d0, d1)>] ins
// CHECK: linalg.elementwise <max_signed> ins
// CHECK: linalg.elementwise <exp> ins
// CHECK: linalg.map ins({{.*}}) outs({{.*}}) (%e: f32, %{{.*}}: f32) {
!m = tensor<4x4xf32>
func.func @dropped_named_ops(%a: !m) {
  %0 = linalg.matmul_transpose_b ins(%a, %a : !m, !m) outs(%a : !m) -> !m
  %1 = linalg.max ins(%a, %a : !m, !m) outs(%a : !m) -> !m
  %2 = linalg.elementwise kind=#linalg.elementwise_kind<exp> ins(%a : !m) outs(%a : !m) -> !m
  %3 = linalg.map ins(%a : !m) outs(%a : !m) (%e: f32) { linalg.yield %e : f32 }
  return
}

// CHECK-LABEL: @views
// CHECK: %r = linalg.range %i:%j:%i : !linalg.range
// CHECK: linalg.slice %m[%r, %j] : memref<?x?xf32>, !linalg.range, index, memref<?xf32, strided<[?], offset: ?>>
func.func @views(%m: memref<?x?xf32>, %i: index, %j: index) {
  %r = linalg.range %i:%j:%i : !linalg.range
  %column = linalg.slice %m[%r, %j] : memref<?x?xf32>, !linalg.range, index, memref<?xf32, strided<[?], offset: ?>>
  return
}
