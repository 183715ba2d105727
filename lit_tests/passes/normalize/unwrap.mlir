// RUN: iree-lite-opt %s --split-input-file --unwrap-entry-points --verify-diagnostics | filecheck %s

// CHECK-NOT: util.
// CHECK: func.func private @twice
// CHECK: func.func @f(%[[X:.*]]: tensor<?xf32>) -> (tensor<?xf32>, tensor<2xf32>)
// CHECK: %[[W:.*]] = arith.constant dense<[1.{{.*}}, 2.{{.*}}]>
// CHECK: %[[Y:.*]] = call @twice(%[[X]])
// CHECK-NEXT: return %[[Y]], %[[W]]
// CHECK-NOT: util.
util.global private @weights = dense<[1.0, 2.0]> : tensor<2xf32>
util.func private @twice(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.addf %x, %x : tensor<?xf32>
  util.return %y : tensor<?xf32>
}
util.func public @f(%view: !hal.buffer_view) -> (!hal.buffer_view, !hal.buffer_view) {
  %n = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
  %x = hal.tensor.import %view "input0" : !hal.buffer_view -> tensor<?xf32>{%n}
  %w = util.global.load @weights : tensor<2xf32>
  %y = util.call @twice(%x) : (tensor<?xf32>) -> tensor<?xf32>
  %r = hal.tensor.export %y "output0" : tensor<?xf32>{%n} -> !hal.buffer_view
  %s = hal.tensor.export %w "output1" : tensor<2xf32> -> !hal.buffer_view
  util.return %r, %s : !hal.buffer_view, !hal.buffer_view
}

// -----

// expected-error @+1 {{each buffer view must be imported as one type of tensor}}
util.func public @opaque(%view: !hal.buffer_view) -> !hal.buffer_view {
  util.return %view : !hal.buffer_view
}

// -----

util.func public @reshaping(%view: !hal.buffer_view) -> tensor<4xf32> {
  // expected-error @+1 {{only supported without an offset or a change of shape}}
  %x = hal.tensor.import %view : !hal.buffer_view -> tensor<2x2xf32> as tensor<4xf32>
  util.return %x : tensor<4xf32>
}

// -----

// An argument that is not imported has the type that IREE noted, or else keeps only its place.
// CHECK: func.func @noted(%{{.*}}: tensor<3xi64>, %{{.*}}: f32, %[[X:.*]]: tensor<?x2xf16>) -> tensor<?x2xf16>
// CHECK-NEXT: return %[[X]]
// CHECK: func.func @lost(%{{.*}}: tensor<0xi8> {iree_lite.unused}) {
util.func public @noted(%unused: !hal.buffer_view, %s: f32, %x: !hal.buffer_view) -> !hal.buffer_view attributes {iree.reflection = {
    iree.abi.declaration = "sync func @noted(%a/b:0: tensor<3xi64> {some.note = 1 : i32}, %input1: f32, %input2: tensor<?x2xf16>) -> (%output0: tensor<?x2xf16>)"}} {
  util.return %x : !hal.buffer_view
}
util.func public @lost(%unused: !hal.buffer_view, %done: !hal.fence) {
  hal.fence.signal<%done : !hal.fence>
  util.return
}

// -----

// What was to be left in the caller's buffer is a result.
// CHECK: func.func @in_place(%[[X:.*]]: tensor<4xf32> {iree.abi.output = 1 : index}, %{{.*}}: tensor<0xi8> {iree.abi.output = 0 : index, iree_lite.unused}) -> (tensor<4xf32>, tensor<4xf32>)
// CHECK-NEXT: %[[SUM:.*]] = arith.addf %[[X]], %[[X]]
// CHECK-NEXT: %[[PRODUCT:.*]] = arith.mulf %[[X]], %[[X]]
// CHECK-NEXT: return %[[PRODUCT]], %[[SUM]]
util.func public @in_place(%view: !hal.buffer_view, %out: !hal.buffer) -> !hal.buffer_view {
  %x = hal.tensor.import %view : !hal.buffer_view -> tensor<4xf32>
  %sum = arith.addf %x, %x : tensor<4xf32>
  %product = arith.mulf %x, %x : tensor<4xf32>
  // expected-warning @+1 {{the buffer is not written; its new contents are result 1}}
  %updated = hal.tensor.alias %sum : tensor<4xf32> to %view : !hal.buffer_view
  %placed = hal.tensor.alias %product : tensor<4xf32> to %out : !hal.buffer
  %r = hal.tensor.export %placed : tensor<4xf32> -> !hal.buffer_view
  util.return %r : !hal.buffer_view
}

// -----

util.func public @returns_storage(%view: !hal.buffer_view) -> !hal.buffer_view {
  %x = hal.tensor.import %view : !hal.buffer_view -> tensor<4xf32>
  %sum = arith.addf %x, %x : tensor<4xf32>
  // expected-error @+1 {{a buffer that is written cannot be returned}}
  %updated = hal.tensor.alias %sum : tensor<4xf32> to %view : !hal.buffer_view
  util.return %view : !hal.buffer_view
}
