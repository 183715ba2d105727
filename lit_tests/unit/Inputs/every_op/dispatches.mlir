#layout = #hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer, ReadOnly>, #hal.pipeline.binding<storage_buffer>]>
!in = !flow.dispatch.tensor<readonly:tensor<?xi32>>
!out = !flow.dispatch.tensor<writeonly:tensor<?xi32>>

hal.executable private @square {
  hal.executable.variant public @cpu target(<"llvm-cpu", "embedded-elf-x86_64">) {
    hal.executable.export public @square ordinal(0) layout(#layout) count(%device: !hal.device, %n: index) -> (index, index, index) {
      %x, %y, %z = flow.dispatch.workgroup_count_from_slice %n
      hal.return %x, %y, %z : index, index, index
    }
    builtin.module {
      func.func @square() {
        %word = hal.interface.constant.load layout(#layout) ordinal(0) : i32
        %size = arith.index_castui %word : i32 to index
        %small = util.assume.int %size<umin = 1, umax = 100> : index
        %n = flow.dispatch.workload.ordinal %small, 0 : index
        %in = hal.interface.binding.subspan layout(#layout) binding(0) : !in{%n}
        %out = hal.interface.binding.subspan layout(#layout) binding(1) : !out{%n}
        %x = flow.dispatch.tensor.load %in, offsets = [0], sizes = [%n], strides = [1] : !in{%n} -> tensor<?xi32>
        %y = arith.muli %x, %x : tensor<?xi32>
        flow.dispatch.tensor.store %y, %out, offsets = [0], sizes = [%n], strides = [1] : tensor<?xi32> -> !out{%n}
        return
      }
    }
  }
}

func.func @hinted() {
  iree_codegen.workgroup_count_hint(3)
  %out = hal.interface.binding.subspan layout(#layout) binding(1) : memref<3xindex>
  %id = hal.interface.workgroup.id[0] : index
  %count = hal.interface.workgroup.count[0] : index
  %size = hal.interface.workgroup.size[0] : index
  %digits = affine.apply affine_map<(i, n, s) -> (i + 10 * n + 100 * s)>(%id, %count, %size)
  memref.store %digits, %out[%id] : memref<3xindex>
  return
}

func.func @configured() {
  %in = hal.interface.binding.subspan layout(#layout) binding(0) flags(ReadOnly) : memref<4xi32>
  %out = hal.interface.binding.subspan layout(#layout) binding(1) : memref<4xi32>
  %x = iree_codegen.load_from_buffer %in : memref<4xi32> -> tensor<4xi32>
  %y = arith.addi %x, %x : tensor<4xi32>
  iree_codegen.store_to_buffer %y, %out : tensor<4xi32> into memref<4xi32>
  return
}
iree_codegen.dispatch_config @configured {
  %c1 = arith.constant 1 : index
  iree_codegen.yield %c1, %c1, %c1 : index, index, index
}
