// IREE reads what we print, in both forms, as the module that it was given; and we read its generic form.
// RUN: iree-opt %s -o %t
// RUN: iree-lite-opt %s | iree-opt | diff %t -
// RUN: iree-lite-opt %s --mlir-print-op-generic | iree-opt | diff %t -
// RUN: iree-opt %s --mlir-print-op-generic | iree-lite-opt | iree-opt | diff %t -

!in = !iree_tensor_ext.dispatch.tensor<readonly:tensor<?x6xf32>>
!out = !iree_tensor_ext.dispatch.tensor<readwrite:tensor<8x8xf32>>
!row = tensor<?xf32>
#target = #hal.executable.target<"llvm-cpu", "embedded-elf-x86_64", {cpu = "znver4", iree.encoding.resolver = #iree_cpu.cpu_encoding_resolver<>}>
#layout = #hal.pipeline.layout<constants = 1, bindings = [
  #hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">, #hal.pipeline.binding<storage_buffer>], flags = Indirect>

module attributes {stream.affinity.default = #hal.device.affinity<@device>} {
  util.global private @device = #hal.device.target<"local", [#target]> : !hal.device
  util.global private mutable @state : tensor<2xf32>
  util.global private @bias <inlining_policy = #util.inline.never> = dense<0.5> : tensor<2xf32>

  hal.executable public @source {
    hal.executable.variant public @cpu target(#target) objects([#hal.executable.object<{path = "row.o"}>]) {
      hal.executable.export public @row ordinal(0) layout(#layout) count(%d: !hal.device, %n: index) -> (index, index, index) {
        %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice(%n)
        hal.return %x, %y, %z : index, index, index
      } <workgroup_local_memory = 4096>
      builtin.module {
        func.func @row() attributes {translation_info = #iree_codegen.translation_info<pipeline = #iree_cpu.pipeline<DoubleTilingExpert>>} {
          %word = hal.interface.constant.load layout(#layout) ordinal(0) : i32
          %size = arith.index_castui %word : i32 to index
          %known:2 = util.assume.int %size<umin = 1, umax = 99>, %size[<udiv = 4>, <umax = 64, udiv = 64>] : index, index
          %n = iree_tensor_ext.dispatch.workload.ordinal %known#0, 0 : index
          %in = hal.interface.binding.subspan layout(#layout) binding(0) alignment(64) offset(%known#1) flags("ReadOnly|Indirect") : !in{%n}
          %out = hal.interface.binding.subspan layout(#layout) binding(1) : !out
          %raw = hal.interface.binding.subspan layout(#layout) binding(1) : memref<?xi8, #hal.descriptor_type<storage_buffer>>{%n}
          %row = iree_tensor_ext.dispatch.tensor.load %in, offsets = [%n, 0], sizes = [1, 3], strides = [1, 2] : !in{%n} -> tensor<3xf32>
          %copy = linalg.copy {lowering_config = #iree_cpu.lowering_config<distribution = [0], vector_common_parallel = [4]>}
              ins(%row : tensor<3xf32>) outs(%row : tensor<3xf32>) -> tensor<3xf32>
          iree_tensor_ext.dispatch.tensor.store %copy, %out, offsets = [1, 1], sizes = [1, 3], strides = [1, 1] : tensor<3xf32> -> !out
          return
        }
      }
    }
  }

  flow.executable private @outlined {
    flow.executable.export public @body as("entry") workgroups(%n: index) -> (index, index, index) {
      flow.return %n, %n, %n : index, index, index
    }
    builtin.module {
      func.func @body(%in: !in, %n: index) {
        %sized = flow.dispatch.tie_shape %in : !in{%n}
        return
      }
    }
  }

  util.func private @host(%view: !hal.buffer_view, %fence: !hal.fence) -> !hal.buffer_view attributes {inlining_policy = #util.inline.never} {
    %n = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
    %x = hal.tensor.import wait(%fence) => %view "x" : !hal.buffer_view -> !row{%n}
    %bias = util.global.load immutable @bias : tensor<2xf32>
    %element = flow.tensor.load %x[%n] : !row{%n}
    %stored = flow.tensor.store %element, %bias[%n] : tensor<2xf32>
    %splat = flow.tensor.splat %element : !row{%n}
    %empty = flow.tensor.empty : !row{%n}
    %clone = flow.tensor.clone %splat : !row{%n}
    %slice = flow.tensor.slice %clone[%n for %n] : !row{%n} -> !row{%n}
    %updated = flow.tensor.update %stored, %slice[%n] : tensor<2xf32> -> %slice as !row{%n}
    %bits = flow.tensor.bitcast %stored : tensor<2xf32> -> tensor<2xi32>
    %matrix = flow.tensor.reshape %updated : !row{%n} -> tensor<?x6xf32>{%n}
    %r:2 = flow.dispatch @outlined::@entry[%n](%matrix, %n, %empty) : (tensor<?x6xf32>{%n}, index, !row{%n}) -> (%empty{%n}, tensor<3xf32>)
    %ready = hal.tensor.barrier join(%r#0 : !row) => %fence : !hal.fence
    %result = hal.tensor.export %ready "y" : tensor<?xi32> as !row{%n} -> !hal.buffer_view
    util.return %result : !hal.buffer_view
  }

  util.func public @main(%view: !hal.buffer_view, %index: index, %timeout: i32) {
    %none = util.null : !hal.fence
    %device = hal.devices.get %index : !hal.device
    %fence = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
    %result = util.call @host(%view, %fence) : (!hal.buffer_view, !hal.fence) -> !hal.buffer_view
    %status = hal.fence.await until([%fence, %none]) timeout_millis(%timeout) flags("None") : i32
    util.return
  }

  func.func @winograd(%filter: tensor<5x4x3x3xf32>, %taps: tensor<8x8x4x5xf32>, %image: memref<1x?x12x4xf16>, %tiles: memref<8x8x1x?x2x4xf16>) {
    %0 = iree_linalg_ext.winograd.filter_transform output_tile_size(6) kernel_size(3) kernel_dimensions([2, 3])
        ins(%filter : tensor<5x4x3x3xf32>) outs(%taps : tensor<8x8x4x5xf32>) -> tensor<8x8x4x5xf32>
    iree_linalg_ext.winograd.input_transform output_tile_size(6) kernel_size(3) image_dimensions([1, 2])
        ins(%image : memref<1x?x12x4xf16>) outs(%tiles : memref<8x8x1x?x2x4xf16>)
    iree_linalg_ext.winograd.output_transform output_tile_size(6) kernel_size(3) image_dimensions([1, 2])
        ins(%tiles : memref<8x8x1x?x2x4xf16>) outs(%image : memref<1x?x12x4xf16>)
    return
  }
}
