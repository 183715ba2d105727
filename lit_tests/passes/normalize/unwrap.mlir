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

util.global private mutable @state = dense<0.0> : tensor<2xf32>
util.func public @stateful() -> tensor<2xf32> {
  // expected-error @+1 {{only a global that is immutable and holds its own data can be loaded}}
  %x = util.global.load @state : tensor<2xf32>
  util.return %x : tensor<2xf32>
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
