// RUN: iree-lite-opt %s --split-input-file --drop-encodings --check-semantics=strict | filecheck %s
// RUN: iree-lite-opt %s --split-input-file | iree-opt --split-input-file

// CHECK-LABEL: func.func @program
// CHECK-NEXT:  linalg.matmul ins(%a, %b : tensor<5x3xf32>, tensor<3x?xf32>)
// CHECK-NOT:   encoding
#maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
#lhs = #iree_encoding.encoding<operand_index = 0 : index, op_type = matmul, element_types = [f32, f32, f32],
                               user_indexing_maps = #maps, iteration_sizes = [5, ?, 3]>
func.func @program(%a: tensor<5x3xf32>, %b: tensor<3x?xf32>, %c: tensor<5x?xf32>, %n: index) -> tensor<5x?xf32> {
  %lhs = iree_encoding.set_encoding %a encoding_dims{%n} : tensor<5x3xf32> -> tensor<5x3xf32, #lhs>
  %r = linalg.matmul ins(%lhs, %b : tensor<5x3xf32, #lhs>, tensor<3x?xf32>) outs(%c : tensor<5x?xf32>) -> tensor<5x?xf32>
  return %r : tensor<5x?xf32>
}

// -----

// The product is taken tile by tile. The result's tiles are cut up along the columns, and padded with zeros along the rows.
// CHECK-LABEL: func.func @tiles
// CHECK:       linalg.generic {{.*}} : tensor<2x3x4x1xf32>, tensor<2x3x4x1xf32>) outs(%{{.*}} : tensor<2x4x2x4xf32>)
// CHECK:       arith.select
// CHECK:       tensor.store {{.*}} : tensor<2x8x4x1xf32>
// CHECK-NOT:   encoding
#layout = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer, ReadOnly>, #hal.pipeline.binding<storage_buffer>]>
#rows = #iree_encoding.layout<[#iree_cpu.cpu_encoding_resolver<configuration = {encoding_info = {innerDimsPos = [0, 1], innerTileSizes = [4, 1], outerDimsPerm = [0, 1]}}>]>
#columns = #iree_encoding.layout<[#iree_cpu.cpu_encoding_resolver<configuration = {encoding_info = {innerDimsPos = [1, 0], innerTileSizes = [4, 1], outerDimsPerm = [1, 0]}}>]>
!a = !iree_tensor_ext.dispatch.tensor<readonly:tensor<7x3xf32, #rows>>
!b = !iree_tensor_ext.dispatch.tensor<readonly:tensor<3x8xf32, #columns>>
!r = !iree_tensor_ext.dispatch.tensor<writeonly:tensor<7x8xf32, #rows>>
func.func @tiles() {
  %one = arith.constant 1.0 : f32
  %c128 = arith.constant 128 : index
  %0 = hal.interface.binding.subspan layout(#layout) binding(0) flags(ReadOnly) : !a
  %1 = hal.interface.binding.subspan layout(#layout) binding(0) offset(%c128) flags(ReadOnly) : !b
  %2 = hal.interface.binding.subspan layout(#layout) binding(1) : !r
  %a = iree_tensor_ext.dispatch.tensor.load %0, offsets = [0, 0], sizes = [7, 3], strides = [1, 1] : !a -> tensor<7x3xf32>
  %b = iree_tensor_ext.dispatch.tensor.load %1, offsets = [0, 0], sizes = [3, 8], strides = [1, 1] : !b -> tensor<3x8xf32>
  %empty = tensor.empty() : tensor<7x8xf32>
  %ones = linalg.fill ins(%one : f32) outs(%empty : tensor<7x8xf32>) -> tensor<7x8xf32>
  %p = linalg.matmul ins(%a, %b : tensor<7x3xf32>, tensor<3x8xf32>) outs(%ones : tensor<7x8xf32>) -> tensor<7x8xf32>
  %r = iree_encoding.set_encoding %p : tensor<7x8xf32> -> tensor<7x8xf32, #rows>
  iree_tensor_ext.dispatch.tensor.store %r, %2, offsets = [0, 0], sizes = [7, 8], strides = [1, 1] : tensor<7x8xf32, #rows> -> !r
  return
}

// -----

// A sum along a padded axis would take in the padding, so it reads the plain form.
// CHECK-LABEL: func.func @ragged_sum
// CHECK:       tensor.extract {{.*}} : tensor<2x3x4x1xf32>
// CHECK:       linalg.reduce ins(%{{.*}} : tensor<7x3xf32>)
// CHECK:       linalg.pack {{.*}} inner_tiles = [2]
#layout = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer, ReadOnly>, #hal.pipeline.binding<storage_buffer>]>
#rows = #iree_encoding.layout<[#iree_cpu.cpu_encoding_resolver<configuration = {encoding_info = {innerDimsPos = [0, 1], innerTileSizes = [4, 1], outerDimsPerm = [0, 1]}}>]>
#pairs = #iree_encoding.layout<[#iree_cpu.cpu_encoding_resolver<configuration = {encoding_info = {innerDimsPos = [0], innerTileSizes = [2], outerDimsPerm = [0]}}>]>
!a = !iree_tensor_ext.dispatch.tensor<readonly:tensor<7x3xf32, #rows>>
!r = !iree_tensor_ext.dispatch.tensor<writeonly:tensor<3xf32, #pairs>>
func.func @ragged_sum() {
  %zeros = arith.constant dense<0.0> : tensor<3xf32>
  %0 = hal.interface.binding.subspan layout(#layout) binding(0) flags(ReadOnly) : !a
  %1 = hal.interface.binding.subspan layout(#layout) binding(1) : !r
  %a = iree_tensor_ext.dispatch.tensor.load %0, offsets = [0, 0], sizes = [7, 3], strides = [1, 1] : !a -> tensor<7x3xf32>
  %sum = linalg.reduce { arith.addf } ins(%a : tensor<7x3xf32>) outs(%zeros : tensor<3xf32>) dimensions = [0]
  iree_tensor_ext.dispatch.tensor.store %sum, %1, offsets = [0], sizes = [3], strides = [1] : tensor<3xf32> -> !r
  return
}
