// RUN: iree-lite-opt %s --convert-flow-to-tensor --verify-each --check-semantics | filecheck %s
// RUN: iree-lite-run %s --check
// RUN: iree-lite-opt %s | iree-lite-opt --convert-flow-to-tensor | filecheck %s

!in = !iree_tensor_ext.dispatch.tensor<readonly:tensor<?x4xi32>>
!out = !iree_tensor_ext.dispatch.tensor<writeonly:tensor<?x4xi32>>
!both = !iree_tensor_ext.dispatch.tensor<readwrite:tensor<6x4xi32>>

// CHECK-NOT: flow.executable
flow.executable private @square {
  flow.executable.export public @square workgroups(%n: index) -> (index, index, index) {
    %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice(%n)
    %split:3 = iree_tensor_ext.dispatch.workgroup_count_split_reduction_modifier workgroups(%x, %y, %z) workload(%n)
    flow.return %split#0, %split#1, %split#2 : index, index, index
  }
  builtin.module {
    func.func @square(%a: !in, %size: index, %b: !out) {
      %n = iree_tensor_ext.dispatch.workload.ordinal %size, 0 : index
      %in = flow.dispatch.tie_shape %a : !in{%n}
      %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0, 0], sizes = [%n, 4], strides = [1, 1] : !in{%n} -> tensor<?x4xi32>
      %y = arith.muli %x, %x : tensor<?x4xi32>
      iree_tensor_ext.dispatch.tensor.store %y, %b, offsets = [0, 0], sizes = [%n, 4], strides = [1, 1] : tensor<?x4xi32> -> !out{%n}
      return
    }
  }
}

// CHECK-LABEL: func.func @launch_twice
// CHECK-SAME: (%[[X:.*]]: tensor<?x4xi32>)
// CHECK-NEXT: %[[Y:.*]] = arith.muli %[[X]], %[[X]]
// CHECK-NEXT: %[[Z:.*]] = arith.muli %[[Y]], %[[Y]]
// CHECK-NEXT: return %[[Z]]
func.func @launch_twice(%x: tensor<?x4xi32>) -> tensor<?x4xi32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x4xi32>
  %y = flow.dispatch @square::@square[%n](%x, %n) : (tensor<?x4xi32>{%n}, index) -> tensor<?x4xi32>{%n}
  %z = flow.dispatch @square::@square[%n](%y, %n) : (tensor<?x4xi32>{%n}, index) -> tensor<?x4xi32>{%n}
  return %z : tensor<?x4xi32>
}

// A tied result starts as its argument, which keeps its own value. A load sees the stores before it.
// CHECK-LABEL: func.func @tied
// CHECK-SAME: (%[[X:.*]]: tensor<6x4xi32>)
// CHECK-NEXT: %[[ROW:.*]] = tensor.extract_slice %[[X]][0, 0] [1, 4] [1, 1]
// CHECK-NEXT: %[[FIRST:.*]] = tensor.insert_slice %[[ROW]] into %[[X]][3, 0]
// CHECK-NEXT: %[[ODD:.*]] = tensor.extract_slice %[[FIRST]][1, 0] [3, 4] [2, 1]
// CHECK-NEXT: %[[SECOND:.*]] = tensor.insert_slice %[[ODD]] into %[[FIRST]][0, 0]
// CHECK-NEXT: return %[[SECOND]], %[[X]]
func.func @tied(%x: tensor<6x4xi32>) -> (tensor<6x4xi32>, tensor<6x4xi32>) {
  %y = flow.dispatch.workgroups(%x) : (tensor<6x4xi32>) -> %x = (%b: !both) {
    %row = iree_tensor_ext.dispatch.tensor.load %b, offsets = [0, 0], sizes = [1, 4], strides = [1, 1] : !both -> tensor<4xi32>
    iree_tensor_ext.dispatch.tensor.store %row, %b, offsets = [3, 0], sizes = [1, 4], strides = [1, 1] : tensor<4xi32> -> !both
    %odd = iree_tensor_ext.dispatch.tensor.load %b, offsets = [1, 0], sizes = [3, 4], strides = [2, 1] : !both -> tensor<3x4xi32>
    iree_tensor_ext.dispatch.tensor.store %odd, %b, offsets = [0, 0], sizes = [3, 4], strides = [1, 1] : tensor<3x4xi32> -> !both
    flow.return
  }
  return %y, %x : tensor<6x4xi32>, tensor<6x4xi32>
}

// Each of 4 workgroups writes its own row, so the binding is a memref.
// CHECK-LABEL: func.func @workgroups
// CHECK: memref.alloc
// CHECK: scf.for
// CHECK: memref.subview
// CHECK: memref.dealloc
func.func @workgroups(%x: tensor<6x4xi32>) -> tensor<6x4xi32> {
  %c2 = arith.constant 2 : index
  %y = flow.dispatch.workgroups[%c2](%x) : (tensor<6x4xi32>) -> %x = (%b: !both) {
    %id = flow.dispatch.workgroup.id[1] : index
    %count = flow.dispatch.workgroup.count[1] : index
    %size = flow.dispatch.workgroup.size[0] : index
    %sum = affine.apply affine_map<(i, n, s) -> (i + 10 * n + 100 * s)>(%id, %count, %size)
    %number = arith.index_cast %sum : index to i32
    %row = tensor.splat %number : tensor<4xi32>
    iree_tensor_ext.dispatch.tensor.store %row, %b, offsets = [%id, 0], sizes = [1, 4], strides = [1, 1] : tensor<4xi32> -> !both
    flow.return
  } count(%n: index) -> (index, index, index) {
    %c1 = arith.constant 1 : index
    %twice = arith.addi %n, %n : index
    flow.return %c1, %twice, %c1 : index, index, index
  }
  return %y : tensor<6x4xi32>
}

// CHECK-LABEL: func.func @region
// CHECK-NEXT: %[[Y:.*]] = arith.addi
// CHECK-NEXT: return %[[Y]]
func.func @region(%x: tensor<5xi32>) -> tensor<5xi32> {
  %y = flow.dispatch.region -> (tensor<5xi32>) {
    %sum = arith.addi %x, %x : tensor<5xi32>
    flow.return %sum : tensor<5xi32>
  }
  return %y : tensor<5xi32>
}

// CHECK-LABEL: func.func @tensors
// CHECK: tensor.expand_shape
// CHECK: tensor.extract_slice
// CHECK: tensor.splat
// CHECK: tensor.insert_slice
// CHECK: tensor.extract
// CHECK: tensor.insert
func.func @tensors(%x: tensor<6x4xf32>, %s: f32) -> (tensor<?x8xf32>, tensor<2x4xf32>, tensor<2x4xf32>, tensor<2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %n = util.optimization_barrier %c3 : index
  %wide = flow.tensor.reshape %x : tensor<6x4xf32> -> tensor<?x8xf32>{%n}
  %part = flow.tensor.slice %wide[%c1, %c3 for %c2, %c4] : tensor<?x8xf32>{%n} -> tensor<2x4xf32>
  %all = flow.tensor.splat %s : tensor<?x8xf32>{%n}
  %updated = flow.tensor.update %part, %all[%c0, %c2] : tensor<2x4xf32> -> %all as tensor<?x8xf32>{%n}
  %element = flow.tensor.load %x[%c4, %c1] : tensor<6x4xf32>
  %a = flow.tensor.store %element, %updated[%c2, %c0] : tensor<?x8xf32>{%n}
  %b = flow.tensor.clone %a : tensor<?x8xf32>{%n}
  %c = flow.tensor.tie_shape %b : tensor<?x8xf32>{%n}
  %d = flow.tensor.barrier %c : tensor<?x8xf32>{%n} on #hal.device.promise<@device>
  %e = flow.tensor.transfer %d : tensor<?x8xf32>{%n} to #hal.device.promise<@device>
  %f = iree_tensor_ext.compute_barrier.start %e : tensor<?x8xf32>{%n} -> tensor<?x8xf32>
  %g = iree_tensor_ext.compute_barrier.end %f : tensor<?x8xf32>{%n} -> tensor<?x8xf32>
  %empty = flow.tensor.empty : tensor<2x4xf32>
  %h = flow.tensor.update %part, %empty[%c0, %c0] : tensor<2x4xf32> -> %empty as tensor<2x4xf32>
  %scratch = flow.tensor.alloca : tensor<2x4xf32>
  %i = flow.tensor.update %part, %scratch[%c0, %c0] : tensor<2x4xf32> -> %scratch as tensor<2x4xf32>
  %j = flow.tensor.constant dense<[1.0, 2.0]> : tensor<2xf32>
  return %g, %h, %i, %j : tensor<?x8xf32>, tensor<2x4xf32>, tensor<2x4xf32>, tensor<2xf32>
}
