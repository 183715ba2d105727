// RUN: iree-lite-opt %s --fuse-linalgext --split-input-file --verify-each --check-semantics=strict --verify-diagnostics | filecheck %s

// Producers and a transposing consumer share the nest. Five channels in tiles of two leave a ragged one.
// CHECK-LABEL: @chain
// CHECK-NOT: linalg.generic
// CHECK: scf.for {{.*}} -> (tensor<5x8x8x2x2xbf16>)
// CHECK: scf.for
// CHECK: arith.negf
// CHECK: tensor.pad
// CHECK: winograd.input_transform {{.*}} -> tensor<8x8x1x2x?xf32>
// CHECK: arith.truncf
// CHECK: tensor.insert_slice
// CHECK-NOT: linalg.generic
// CHECK: return
!image = tensor<5x9x10xf32>
!tiles = tensor<8x8x2x2x5xf32>
!result = tensor<5x8x8x2x2xbf16>
#image = affine_map<(c, h, w) -> (c, h, w)>
func.func @chain(%x: !image, %border: f32) -> !result {
  %e0 = tensor.empty() : !image
  %negated = linalg.generic {indexing_maps = [#image, #image], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%x : !image) outs(%e0 : !image) {
  ^bb0(%a: f32, %o: f32):
    %n = arith.negf %a : f32
    linalg.yield %n : f32
  } -> !image
  %padded = tensor.pad %negated low[0, 1, 2] high[0, 1, 0] {
  ^bb0(%c: index, %h: index, %w: index):
    tensor.yield %border : f32
  } : !image to tensor<5x11x12xf32>
  %e1 = tensor.empty() : !tiles
  %tiles = iree_linalg_ext.winograd.input_transform {lowering_config = {tiles = [[1, 0, 2, 0, 0]]}}
      output_tile_size(6) kernel_size(3) image_dimensions([1, 2]) ins(%padded : tensor<5x11x12xf32>) outs(%e1 : !tiles) -> !tiles
  %e2 = tensor.empty() : !result
  // expected-remark @+1 {{fused into the loop nest of iree_linalg_ext.winograd.input_transform}}
  %r = linalg.generic {
      indexing_maps = [affine_map<(c, i, j, h, w) -> (i, j, h, w, c)>, affine_map<(c, i, j, h, w) -> (c, i, j, h, w)>],
      iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]}
      ins(%tiles : !tiles) outs(%e2 : !result) {
  ^bb0(%a: f32, %o: bf16):
    %n = arith.truncf %a : f32 to bf16
    linalg.yield %n : bf16
  } -> !result
  return %r : !result
}

// -----

// The transform has another user, so it is stored too. A broadcast joins; a sum over the tiled loop cannot.
// CHECK-LABEL: @other_users
// CHECK: scf.for {{.*}} -> (tensor<8x8x3x2xf32>, tensor<2x8x8x3x2xf32>)
// CHECK: winograd.filter_transform {{.*}} -> tensor<8x8x1x2xf32>
// CHECK: linalg.broadcast
// CHECK: scf.yield
// CHECK: linalg.reduce
!tiles = tensor<8x8x3x2xf32>
!twice = tensor<2x8x8x3x2xf32>
func.func @other_users(%x: tensor<3x3x3x2xf32>, %init: tensor<8x8xf32>) -> (!twice, tensor<8x8xf32>) {
  %e0 = tensor.empty() : !tiles
  %tiles = iree_linalg_ext.winograd.filter_transform {lowering_config = {tiles = [[1, 0, 0, 0]]}}
      output_tile_size(6) kernel_size(3) kernel_dimensions([0, 1]) ins(%x : tensor<3x3x3x2xf32>) outs(%e0 : !tiles) -> !tiles
  %e1 = tensor.empty() : !twice
  %twice = linalg.broadcast ins(%tiles : !tiles) outs(%e1 : !twice) dimensions = [0]
  // expected-remark @+1 {{not fused with iree_linalg_ext.winograd.filter_transform}}
  %sum = linalg.reduce { arith.addf } ins(%tiles : !tiles) outs(%init : tensor<8x8xf32>) dimensions = [2, 3]
  return %twice, %sum : !twice, tensor<8x8xf32>
}

// -----

// The crop after an output transform takes the part of each tile that lies within it.
// CHECK-LABEL: @cropped
// CHECK: scf.for {{.*}} -> (tensor<1x7x9x2xf32>)
// CHECK: winograd.output_transform {{.*}} -> tensor<1x6x6x2xf32>
func.func @cropped(%x: tensor<8x8x1x2x2x2xf32>) -> tensor<1x7x9x2xf32> {
  %e = tensor.empty() : tensor<1x12x12x2xf32>
  %image = iree_linalg_ext.winograd.output_transform {lowering_config = {tiles = [[0, 1, 1, 0, 0, 0]]}}
      output_tile_size(6) kernel_size(3) image_dimensions([1, 2])
      ins(%x : tensor<8x8x1x2x2x2xf32>) outs(%e : tensor<1x12x12x2xf32>) -> tensor<1x12x12x2xf32>
  %r = tensor.extract_slice %image[0, 0, 0, 0] [1, 7, 9, 2] [1, 1, 1, 1] : tensor<1x12x12x2xf32> to tensor<1x7x9x2xf32>
  return %r : tensor<1x7x9x2xf32>
}

// -----

// IREE's spelling of 2024, in a flow.executable: both levels are applied.
// CHECK-LABEL: flow.executable
// CHECK: flow.dispatch.tensor.load
// CHECK-COUNT-3: scf.for
// CHECK: winograd.input_transform {{.*}} -> tensor<1x2x1x8x8xf32>
// CHECK: flow.dispatch.tensor.store
!in = !flow.dispatch.tensor<readonly:tensor<4x14x14xf32>>
!tiles = tensor<2x2x4x8x8xf32>
!out = !flow.dispatch.tensor<writeonly:!tiles>
flow.executable private @old {
  flow.executable.export public @old
  builtin.module {
    func.func @old(%in: !in, %out: !out) {
      %x = flow.dispatch.tensor.load %in, offsets = [0, 0, 0], sizes = [4, 14, 14], strides = [1, 1, 1] : !in -> tensor<4x14x14xf32>
      %e = tensor.empty() : !tiles
      %r = iree_linalg_ext.winograd.input_transform
          {lowering_config = #iree_codegen.lowering_config<tile_sizes = [[0, 0, 2, 0, 0], [1, 0, 1, 8, 8]]>}
          output_tile_size(6) kernel_size(3) image_dimensions([1, 2]) input_tile_dimensions([3, 4])
          ins(%x : tensor<4x14x14xf32>) outs(%e : !tiles) -> !tiles
      flow.dispatch.tensor.store %r, %out, offsets = [0, 0, 0, 0, 0], sizes = [2, 2, 4, 8, 8], strides = [1, 1, 1, 1, 1] : !tiles -> !out
      return
    }
  }
}

// -----

// Today's spelling, in a hal.executable, with a dynamic number of channels.
// CHECK-LABEL: hal.executable public
// CHECK: scf.for
// CHECK: affine.min
// CHECK: winograd.input_transform {{.*}} -> tensor<8x8x1x1x1x?xf32>
// CHECK: iree_tensor_ext.dispatch.tensor.store
!in = !iree_tensor_ext.dispatch.tensor<readonly:tensor<1x7x8x?xf32>>
!tiles = tensor<8x8x1x1x1x?xf32>
!out = !iree_tensor_ext.dispatch.tensor<writeonly:!tiles>
#layout = #hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>, #hal.pipeline.binding<storage_buffer>]>
hal.executable public @new {
  hal.executable.variant public @cpu target(<"llvm-cpu", "embedded-elf-x86_64">) {
    hal.executable.export public @new layout(#layout)
    builtin.module {
      func.func @new() {
        %word = hal.interface.constant.load layout(#layout) ordinal(0) : i32
        %c = arith.index_castui %word : i32 to index
        %in = hal.interface.binding.subspan layout(#layout) binding(0) : !in{%c}
        %out = hal.interface.binding.subspan layout(#layout) binding(1) : !out{%c}
        %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0, 0, 0, 0], sizes = [1, 7, 8, %c], strides = [1, 1, 1, 1] : !in{%c} -> tensor<1x7x8x?xf32>
        %e = tensor.empty(%c) : !tiles
        %r = iree_linalg_ext.winograd.input_transform {lowering_config = #iree_cpu.lowering_config<distribution = [0, 0, 0, 2]>}
            output_tile_size(6) kernel_size(3) image_dimensions([1, 2]) ins(%x : tensor<1x7x8x?xf32>) outs(%e : !tiles) -> !tiles
        iree_tensor_ext.dispatch.tensor.store %r, %out, offsets = [0, 0, 0, 0, 0, 0], sizes = [8, 8, 1, 1, 1, %c], strides = [1, 1, 1, 1, 1, 1] : !tiles -> !out{%c}
        return
      }
    }
  }
}

// -----

// With no config, tiles are chosen.
// CHECK-LABEL: @unconfigured
// CHECK: scf.for
// CHECK: winograd.input_transform
// CHECK-LABEL: @memrefs
// CHECK-NOT: scf.for
func.func @unconfigured(%x: tensor<2x20x8xf32>) -> tensor<8x8x3x1x2xf32> {
  %e = tensor.empty() : tensor<8x8x3x1x2xf32>
  %r = iree_linalg_ext.winograd.input_transform output_tile_size(6) kernel_size(3) image_dimensions([1, 2])
      ins(%x : tensor<2x20x8xf32>) outs(%e : tensor<8x8x3x1x2xf32>) -> tensor<8x8x3x1x2xf32>
  return %r : tensor<8x8x3x1x2xf32>
}
func.func @memrefs(%x: memref<2x20x8xf32>, %y: memref<8x8x3x1x2xf32>) {
  // expected-remark @+1 {{only tensors are fused}}
  iree_linalg_ext.winograd.input_transform output_tile_size(6) kernel_size(3) image_dimensions([1, 2])
      ins(%x : memref<2x20x8xf32>) outs(%y : memref<8x8x3x1x2xf32>)
  return
}
