util.global private @weights = dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
util.global private @squares : tensor<4xf32>
ml_program.global private mutable @latest(dense<[1.0, 2.0, 0.5, -3.0]> : tensor<4xf32>) : tensor<4xf32>
ml_program.global private @bias(dense<[0.5, 0.0, -1.0, 8.0]> : tensor<4xf32>) : tensor<4xf32>
util.initializer {
  %w = util.global.load @weights : tensor<4xf32>
  %squares = arith.mulf %w, %w : tensor<4xf32>
  util.global.store %squares, @squares : tensor<4xf32>
  util.return
}

util.func public @model$async(%view: !hal.buffer_view, %out: !hal.buffer, %wait: !hal.fence, %signal: !hal.fence) -> !hal.buffer_view {
  %n = hal.buffer_view.dim<%view : !hal.buffer_view>[0] : index
  %x = hal.tensor.import wait(%wait) => %view : !hal.buffer_view -> tensor<?x4xf32>{%n}
  %row = tensor.extract_slice %x[0, 0] [1, 4] [1, 1] : tensor<?x4xf32> to tensor<4xf32>
  %squares = util.global.load immutable @squares : tensor<4xf32>
  %bias = ml_program.global_load_const @bias : tensor<4xf32>
  %again = ml_program.global_load @latest : tensor<4xf32>
  ml_program.global_store @latest = %bias : tensor<4xf32>
  %y = math.fma %row, %squares, %bias : tensor<4xf32>
  %z = arith.subf %y, %again : tensor<4xf32>
  %scratch = hal.tensor.transients %z : tensor<4xf32> from %out : !hal.buffer
  %placed = hal.tensor.alias wait(%wait) => %scratch : tensor<4xf32> to %out : !hal.buffer
  %ready = hal.tensor.barrier join(%placed : tensor<4xf32>) => %signal : !hal.fence
  hal.fence.signal<%signal : !hal.fence>
  %result = hal.tensor.export %ready : tensor<4xf32> -> !hal.buffer_view
  util.return %result : !hal.buffer_view
}
util.func public @model(%view: !hal.buffer_view, %out: !hal.buffer) -> !hal.buffer_view {
  %ready = util.null : !hal.fence
  %forever = arith.constant -1 : i32
  %c0 = arith.constant 0 : index
  %device = hal.devices.get %c0 : !hal.device
  %done = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
  %y = util.call @model$async(%view, %out, %ready, %done) : (!hal.buffer_view, !hal.buffer, !hal.fence, !hal.fence) -> !hal.buffer_view
  %status = hal.fence.await until([%done]) timeout_millis(%forever) flags("None") : i32
  util.return %y : !hal.buffer_view
}

#lhs = #iree_encoding.encoding<operand_index = 0 : index, op_type = matmul, element_types = [f32, f32, f32]>
func.func @layouts(%x: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<24xi8>, tensor<3xi64>) {
  %encoded = iree_encoding.set_encoding %x : tensor<2x3xf32> -> tensor<2x3xf32, #lhs>
  %plain = iree_encoding.unset_encoding %encoded : tensor<2x3xf32, #lhs> -> tensor<2x3xf32>
  %again = flow.tensor.encode %plain : tensor<2x3xf32> -> tensor<2x3xf32, #lhs>
  %y = flow.tensor.encode %again : tensor<2x3xf32, #lhs> -> tensor<2x3xf32>
  %bytes = flow.tensor.bitcast %x : tensor<2x3xf32> -> tensor<24xi8>
  %words = iree_tensor_ext.bitcast %bytes : tensor<24xi8> -> tensor<3xi64>
  return %y, %bytes, %words : tensor<2x3xf32>, tensor<24xi8>, tensor<3xi64>
}

func.func @expectations() {
  %x = flow.tensor.dynamic_constant dense<[1.0, 2.0]> : tensor<2xf32> -> tensor<?xf32>
  %y = arith.mulf %x, %x : tensor<?xf32>
  %fixed = tensor.cast %y : tensor<?xf32> to tensor<2xf32>
  check.expect_eq(%y, %y) : tensor<?xf32>
  check.expect_eq_const(%fixed, dense<[1.0, 4.0]> : tensor<2xf32>) : tensor<2xf32>
  check.expect_almost_eq(%x, %y, atol 2.0) : tensor<?xf32>
  check.expect_almost_eq_const(%fixed, dense<[1.00001, 4.0]> : tensor<2xf32>) : tensor<2xf32>
  %no_less = arith.cmpf oge, %y, %x : tensor<?xf32>
  check.expect_all_true(%no_less) : tensor<?xi1>
  %one = util.unfoldable_constant 1 : i32
  %zero = arith.subi %one, %one : i32
  check.expect_true(%one) : i32
  check.expect_false(%zero) : i32
  return
}
