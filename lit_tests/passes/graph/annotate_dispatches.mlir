// RUN: iree-lite-opt %s --split-input-file --annotate-dispatches --remarks --verify-diagnostics -o %t
// RUN: filecheck %s --input-file %t
// RUN: iree-lite-opt %t --split-input-file --annotate-dispatches | diff %t -

// Consumers follow the root in order. Views and stores add nothing, and a stale summary goes.
// CHECK: func.func @m$async_dispatch_7_pad_winograd_input_transform_2x2x2x8x8xf32_transpose_generic_copy_broadcast(
!image = tensor<2x10x10xf32>
!tiles = tensor<2x2x2x8x8xf32>
!cube = tensor<8x8x8xf32>
!half = tensor<8x8x8xf16>
!out = !flow.dispatch.tensor<writeonly:tensor<3x8x8x8xf16>>
#id = affine_map<(c, i, j) -> (c, i, j)>
func.func @m$async_dispatch_7_generic_2x8x8_f32(%x: tensor<2x8x8xf32>, %zero: f32, %out: !out) {
  %padded = tensor.pad %x low[0, 1, 1] high[0, 1, 1] {
  ^bb0(%c: index, %i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<2x8x8xf32> to !image
  %e0 = tensor.empty() : !tiles
  %tiles = iree_linalg_ext.winograd.input_transform output_tile_size(6) kernel_size(3) image_dimensions([1, 2]) input_tile_dimensions([3, 4]) ins(%padded : !image) outs(%e0 : !tiles) -> !tiles
  %flat = tensor.collapse_shape %tiles [[0, 1, 2], [3], [4]] : !tiles into !cube
  %e1 = tensor.empty() : !cube
  %unrelated = linalg.fill ins(%zero : f32) outs(%e1 : !cube) -> !cube
  %turned = linalg.generic {indexing_maps = [affine_map<(c, i, j) -> (c, j, i)>, #id], iterator_types = ["parallel", "parallel", "parallel"]} ins(%flat : !cube) outs(%unrelated : !cube) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %a : f32
  } -> !cube
  %negated = linalg.generic {indexing_maps = [affine_map<(c, i, j) -> (c, j, i)>, #id], iterator_types = ["parallel", "parallel", "parallel"]} ins(%turned : !cube) outs(%e1 : !cube) {
  ^bb0(%a: f32, %b: f32):
    %n = arith.negf %a : f32
    linalg.yield %n : f32
  } -> !cube
  %e2 = tensor.empty() : !half
  %narrow = linalg.copy ins(%negated : !cube) outs(%e2 : !half) -> !half
  %e3 = tensor.empty() : tensor<3x8x8x8xf16>
  %wide = linalg.generic {indexing_maps = [affine_map<(n, c, i, j) -> (c, i, j)>, affine_map<(n, c, i, j) -> (n, c, i, j)>], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%narrow : !half) outs(%e3 : tensor<3x8x8x8xf16>) {
  ^bb0(%a: f16, %b: f16):
    linalg.yield %a : f16
  } -> tensor<3x8x8x8xf16>
  flow.dispatch.tensor.store %wide, %out, offsets = [0, 0, 0, 0], sizes = [3, 8, 8, 8], strides = [1, 1, 1, 1] : tensor<3x8x8x8xf16> -> !out
  return
}

// -----

// Exports and every reference follow the function.
// CHECK: flow.executable private @e {
// CHECK: flow.executable.export public @e_softmax_Dx4xf32{{$}}
// CHECK: flow.executable.export public @e_softmax_Dx4xf32 as("alias")
// CHECK: func.func @e_softmax_Dx4xf32(
// CHECK: func.func private @helper(
// CHECK: hal.executable.export public @h_fill_4_f32 layout
// CHECK: func.func @h_fill_4_f32(
// CHECK: func.func @host() attributes {notes = {hot = [@h::@v::@h_fill_4_f32, @h]}}
// CHECK: flow.dispatch {@e::@e_softmax_Dx4xf32, @e::@alias}()
flow.executable private @e {
  flow.executable.export public @e
  flow.executable.export public @e as("alias")
  builtin.module {
    func.func @e(%x: tensor<?x4xf32>) {
      %0 = linalg.softmax dimension(1) ins(%x : tensor<?x4xf32>) outs(%x : tensor<?x4xf32>) -> tensor<?x4xf32>
      return
    }
    func.func private @helper(%x: f32, %y: memref<4xf32>) {
      linalg.fill ins(%x : f32) outs(%y : memref<4xf32>)
      return
    }
  }
}
hal.executable @h {
  hal.executable.variant @v target(<"llvm-cpu", "embedded-elf-x86_64">) {
    hal.executable.export public @h_matmul_2xDx2_f16xf16xf32 layout(#hal.pipeline.layout<bindings = []>)
    builtin.module {
      func.func @h_matmul_2xDx2_f16xf16xf32(%x: f32, %y: memref<4xf32>) {
        linalg.fill ins(%x : f32) outs(%y : memref<4xf32>)
        return
      }
    }
  }
}
func.func @host() attributes {notes = {hot = [@h::@v::@h_matmul_2xDx2_f16xf16xf32, @h]}} {
  flow.dispatch {@e::@e, @e::@alias}() : () -> ()
  return
}

// -----

// Names stay unique, and a function without bindings keeps its name.
// CHECK: func.func @f_dispatch_0_slow_memcpy_1(
// CHECK: func.func @f_dispatch_0_slow_memcpy_2(
// CHECK: func.func @f_dispatch_0_slow_memcpy(
// CHECK: call @f_dispatch_0_slow_memcpy_2(
// CHECK: func.func @idle(
!buffer = !flow.dispatch.tensor<readwrite:tensor<2xf32>>
func.func @f_dispatch_0(%b: !buffer) {
  %0 = flow.dispatch.tensor.load %b, offsets = [0], sizes = [1], strides = [1] : !buffer -> tensor<1xf32>
  flow.dispatch.tensor.store %0, %b, offsets = [1], sizes = [1], strides = [1] : tensor<1xf32> -> !buffer
  return
}
func.func @f_dispatch_0_generic(%b: !buffer) {
  %0 = flow.dispatch.tensor.load %b, offsets = [1], sizes = [1], strides = [1] : !buffer -> tensor<1xf32>
  flow.dispatch.tensor.store %0, %b, offsets = [0], sizes = [1], strides = [1] : tensor<1xf32> -> !buffer
  return
}
func.func @f_dispatch_0_slow_memcpy(%x: f32, %y: memref<4xf32>) {
  %b = builtin.unrealized_conversion_cast to !buffer
  linalg.fill ins(%x : f32) outs(%y : memref<4xf32>)
  func.call @f_dispatch_0_generic(%b) : (!buffer) -> ()
  return
}
// expected-remark @+1 {{no op to name it after}}
func.func @idle(%b: !buffer) {
  return
}

// -----

// CHECK: func.func @heads_attention_4x5x4x4_copy(
// CHECK: func.func @rows_sort_4x4xf32(
// CHECK: func.func @tiles_pack_f32(
// CHECK: func.func @tiles_too_unpack_fill_4_f32_pack(
!buffer = !flow.dispatch.tensor<readwrite:tensor<4x4xf32>>
func.func @heads_attention_8x8x8x8(%b: !buffer, %q: tensor<4x4xf32>, %k: tensor<5x4xf32>, %s: f32) {
  %0 = iree_linalg_ext.attention <indexing_maps = [
      affine_map<(m, k, f, n) -> (m, f)>, affine_map<(m, k, f, n) -> (k, f)>, affine_map<(m, k, f, n) -> (k, n)>,
      affine_map<(m, k, f, n) -> ()>, affine_map<(m, k, f, n) -> (m, n)>]>
      ins(%q, %k, %k, %s : tensor<4x4xf32>, tensor<5x4xf32>, tensor<5x4xf32>, f32) outs(%q : tensor<4x4xf32>) {
  ^bb0(%x: f32):
    iree_linalg_ext.yield %x : f32
  } -> tensor<4x4xf32>
  %1 = linalg.copy ins(%0 : tensor<4x4xf32>) outs(%q : tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}
func.func @rows_scan_9xi32_generic(%b: !buffer, %x: tensor<4x4xf32>, %c: i1) {
  %0 = iree_linalg_ext.sort dimension(0) outs(%x : tensor<4x4xf32>) {
  ^bb0(%p: f32, %q: f32):
    iree_linalg_ext.yield %c : i1
  } -> tensor<4x4xf32>
  return
}
func.func @tiles_unpack_i8(%b: !buffer, %x: tensor<4xf32>, %y: tensor<2x2xf32>) {
  %0 = linalg.pack %x inner_dims_pos = [0] inner_tiles = [2] into %y : tensor<4xf32> -> tensor<2x2xf32>
  return
}
func.func @tiles_too(%b: !buffer, %x: tensor<4xf32>, %y: tensor<2x2xf32>, %c: f32) {
  %0 = linalg.unpack %y inner_dims_pos = [0] inner_tiles = [2] into %x : tensor<2x2xf32> -> tensor<4xf32>
  %1 = linalg.fill ins(%c : f32) outs(%0 : tensor<4xf32>) -> tensor<4xf32>
  %2 = linalg.pack %1 inner_dims_pos = [0] inner_tiles = [2] into %y : tensor<4xf32> -> tensor<2x2xf32>
  return
}
