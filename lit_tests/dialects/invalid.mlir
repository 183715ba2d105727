// RUN: iree-lite-opt %s --split-input-file --verify-diagnostics -o /dev/null

#id = affine_map<(i) -> (i)>
func.func @loop_sizes(%a: tensor<4xf32>, %b: tensor<5xf32>) {
  // expected-error @+1 {{dimension 0 of operand #1 has size 5, but its loop has size 4}}
  %0 = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]} ins(%a : tensor<4xf32>) outs(%b : tensor<5xf32>) {
  ^bb0(%x: f32, %y: f32):
    linalg.yield %x : f32
  } -> tensor<5xf32>
  return
}

// -----

func.func @reversed_past_the_start(%a: tensor<4xf32>) {
  // expected-error @+1 {{is accessed at -1}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (2 - i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]} ins(%a : tensor<4xf32>) outs(%a : tensor<4xf32>) {
  ^bb0(%x: f32, %y: f32):
    linalg.yield %x : f32
  } -> tensor<4xf32>
  return
}

// -----

func.func @unsized_loop(%a: memref<4xf32>) {
  // expected-error @+1 {{no operand gives the size of loop d1}}
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]} outs(%a : memref<4xf32>) {
  ^bb0(%x: f32):
    linalg.yield %x : f32
  }
  return
}

// -----

func.func @index_range(%a: memref<4xindex>) {
  // expected-error @+1 {{linalg.index 1 names none of the 1 loop(s)}}
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%a : memref<4xindex>) {
  ^bb0(%x: index):
    %i = linalg.index 1 : index
    linalg.yield %i : index
  }
  return
}

// -----

func.func @yield_type(%a: tensor<4xf32>, %b: tensor<4xf16>) {
  // expected-error @+1 {{must end in a linalg.yield of one value for each output}}
  %0 = linalg.map ins(%a : tensor<4xf32>) outs(%b : tensor<4xf16>) (%x: f32, %y: f16) { linalg.yield %x : f32 }
  return
}

// -----

func.func @result_type(%a: tensor<4xf32>) {
  // expected-error @+1 {{expected one result for each tensor output}}
  %0 = linalg.copy ins(%a : tensor<4xf32>) outs(%a : tensor<4xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @mixed(%a: tensor<4xf32>, %b: memref<4xf32>) {
  // expected-error @+1 {{must not mix tensors and memrefs}}
  linalg.copy ins(%a : tensor<4xf32>) outs(%b : memref<4xf32>)
  return
}

// -----

func.func @fill_type(%x: f64, %b: memref<4xf32>) {
  // expected-error @+1 {{must have the output's element type}}
  linalg.fill ins(%x : f64) outs(%b : memref<4xf32>)
  return
}

// -----

func.func @permutation(%a: memref<4x4xf32>) {
  // expected-error @+1 {{permutation must hold distinct numbers from 0 to 1}}
  linalg.transpose ins(%a : memref<4x4xf32>) outs(%a : memref<4x4xf32>) permutation = [1, 1]
  return
}

// -----

func.func @window_past_the_end(%image: memref<1x8x1xf32>, %window: memref<3xf32>, %out: memref<1x4x1xf32>) {
  // expected-error @+1 {{dimension 1 of operand #0 has size 8, but is accessed at 8}}
  linalg.pooling_nwc_max {strides = dense<2> : tensor<1xi64>} ins(%image, %window : memref<1x8x1xf32>, memref<3xf32>) outs(%out : memref<1x4x1xf32>)
  return
}

// -----

#mn = affine_map<(m, n, k) -> (m, n)>
func.func @matmul_maps(%a: memref<4x4xf32>) {
  // expected-error @+1 {{may only transpose the operands and broadcast the inputs}}
  linalg.matmul indexing_maps = [#mn, affine_map<(m, n, k) -> (k, n)>, #mn] ins(%a, %a : memref<4x4xf32>, memref<4x4xf32>) outs(%a : memref<4x4xf32>)
  return
}

// -----

func.func @integer_exp(%a: memref<4xi32>) {
  // expected-error @+1 {{exp is not defined on i32}}
  linalg.elementwise <exp> ins(%a : memref<4xi32>) outs(%a : memref<4xi32>)
  return
}

// -----

func.func @softmax_dimension(%a: memref<4xf32>) {
  // expected-error @+1 {{has no dimension 1}}
  linalg.softmax dimension(1) ins(%a : memref<4xf32>) outs(%a : memref<4xf32>)
  return
}

// -----

func.func @slice_rank(%a: memref<?x?xf32>, %i: index) {
  // expected-error @+1 {{the result must have rank 0}}
  %0 = linalg.slice %a[%i, %i] : memref<?x?xf32>, index, index, memref<?xf32>
  return
}

// -----

func.func @tile_grid(%image: memref<1x9x8x4xf32>, %tiles: memref<8x8x1x1x1x4xf32>) {
  // expected-error @+1 {{must have shape 8x8x1x2x1x4}}
  iree_linalg_ext.winograd.input_transform output_tile_size(6) kernel_size(3) image_dimensions([1, 2]) ins(%image : memref<1x9x8x4xf32>) outs(%tiles : memref<8x8x1x1x1x4xf32>)
  return
}

// -----

func.func @cropped_output(%image: memref<1x5x6x4xf32>, %tiles: memref<8x8x1x1x1x4xf32>) {
  // expected-error @+1 {{must be whole 6x6 tiles}}
  iree_linalg_ext.winograd.output_transform output_tile_size(6) kernel_size(3) image_dimensions([1, 2]) ins(%tiles : memref<8x8x1x1x1x4xf32>) outs(%image : memref<1x5x6x4xf32>)
  return
}

// -----

!in = !flow.dispatch.tensor<readonly:tensor<4xf32>>
func.func @store_to_readonly(%in: !in, %x: tensor<4xf32>) {
  // expected-error @+1 {{cannot write to a readonly tensor}}
  flow.dispatch.tensor.store %x, %in, offsets = [0], sizes = [4], strides = [1] : tensor<4xf32> -> !in
  return
}

// -----

!in = !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>>
func.func @load_past_the_end(%in: !in) {
  // expected-error @+1 {{out of bounds}}
  %0 = iree_tensor_ext.dispatch.tensor.load %in, offsets = [1], sizes = [4], strides = [1] : !in -> tensor<4xf32>
  return
}

// -----

func.func @missing_size() {
  // expected-error @+1 {{expected 1 dynamic size(s) in braces}}
  %0 = hal.interface.binding.subspan set(0) binding(0) type(storage_buffer) : !flow.dispatch.tensor<readonly:tensor<?xf32>>
  return
}

// -----

func.func @unknown_binding() {
  // expected-error @+1 {{the pipeline layout has no binding 1}}
  %0 = hal.interface.binding.subspan layout(<bindings = [#hal.pipeline.binding<storage_buffer>]>) binding(1) : memref<4xf32>
  return
}

// -----

func.func @unknown_constant() {
  // expected-error @+1 {{the pipeline layout has no constant 2}}
  %0 = hal.interface.constant.load layout(<constants = 2, bindings = []>) ordinal(2) : i32
  return
}

// -----

func.func @unknown_export() {
  // expected-error @+1 {{@nowhere::@entry is not an export}}
  flow.dispatch @nowhere::@entry() : () -> ()
  return
}

// -----

// expected-error @+1 {{none of them negative}}
func.func private @tile_sizes() attributes {lowering_config = #iree_codegen.lowering_config<tile_sizes = [[-1]]>}

// -----

// expected-error @+1 {{unexpected field 'vector'}}
func.func private @level_name() attributes {lowering_config = #iree_cpu.lowering_config<vector = [4]>}

// -----

// expected-error @+1 {{has the unknown visibility "secret"}}
"util.func"() <{sym_name = "f", function_type = () -> (), sym_visibility = "secret"}> ({}) : () -> ()
