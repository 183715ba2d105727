// RUN: iree-lite-opt %s --split-input-file --unwrap-entry-points --verify-diagnostics | filecheck %s

// Only what changes is state. The rest of an initializer is still computed where it is needed.
// CHECK-NOT: @scale
// CHECK: memref.global "private" @sum : memref<2xf32> = uninitialized {iree_lite.context = "state"}
// CHECK-NEXT: memref.global "private" @calls : memref<i32> = uninitialized {iree_lite.context = "state"}
// CHECK-NEXT: func.func private @initializer() {
// CHECK-NEXT: %[[SEVEN:.*]] = arith.constant 7
// CHECK-NEXT: memref.get_global @calls
// CHECK-NEXT: memref.store %[[SEVEN]]
// CHECK-NEXT: return
// CHECK-LABEL: func.func @add
// CHECK-NEXT: arith.constant dense<[2.{{.*}}, 3.{{.*}}]>
// CHECK-NEXT: memref.get_global @sum
// CHECK-NEXT: bufferization.to_tensor
// CHECK: bufferization.materialize_in_destination
// CHECK-LABEL: func.func private @initialize_state() attributes {iree_lite.initializer}
// CHECK: arith.constant dense<0.000000e+00> : tensor<2xf32>
// CHECK: arith.constant 1 : i32
// CHECK: call @initializer()
util.global private mutable @scale : tensor<2xf32>
ml_program.global private mutable @sum : tensor<2xf32>
util.global private mutable @calls = 1 : i32
util.initializer {
  %scale = arith.constant dense<[2.0, 3.0]> : tensor<2xf32>
  util.global.store %scale, @scale : tensor<2xf32>
  %seven = arith.constant 7 : i32
  util.global.store %seven, @calls : i32
  util.return
}
func.func @add(%calls: i32) {
  %scale = util.global.load @scale : tensor<2xf32>
  %sum = ml_program.global_load @sum : tensor<2xf32>
  %new = arith.addf %sum, %scale : tensor<2xf32>
  ml_program.global_store @sum = %new : tensor<2xf32>
  util.global.store %calls, @calls : i32
  return
}

// -----

// An initializer that cannot be copied runs once, so what it stores is state.
// CHECK: memref.global "private" @start : memref<i32>
// CHECK: func.func private @initializer()
// CHECK-NEXT: call @clock
func.func private @clock() -> i32
util.global private @start : i32
util.initializer {
  %x = func.call @clock() : () -> i32
  util.global.store %x, @start : i32
  util.return
}

// -----

// expected-error @+1 {{@growing changes, so it needs a static shape}}
util.global private mutable @growing : tensor<?xf32>
func.func @set(%x: tensor<?xf32>) {
  util.global.store %x, @growing : tensor<?xf32>
  return
}

// -----

// expected-error @+1 {{@view changes, so it must hold a number or a tensor, not !hal.buffer_view}}
util.global private mutable @view : !hal.buffer_view

// -----

util.global private mutable @row : tensor<4xf32>
func.func @set(%x: tensor<5xf32>) {
  // expected-error @+1 {{@row holds tensor<4xf32>, not tensor<5xf32>}}
  util.global.store %x, @row : tensor<5xf32>
  return
}

// -----

// expected-error @+1 {{@row holds tensor<4xf32>, not tensor<2xf32>}}
util.global private mutable @row : tensor<4xf32> = dense<1.0> : tensor<2xf32>
func.func @set(%x: tensor<4xf32>) {
  util.global.store %x, @row : tensor<4xf32>
  return
}

// -----

// A table is generated once, and not in each call.
// CHECK-LABEL: func.func @look_up
// CHECK-NEXT: arith.constant dense<"0x000001000400090010001900
// CHECK-NEXT: tensor.extract
util.global private @squares : tensor<4096xi16>
util.initializer {
  %empty = tensor.empty() : tensor<4096xi16>
  %squares = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<4096xi16>) {
  ^bb0(%unused: i16):
    %i = linalg.index 0 : index
    %n = arith.index_cast %i : index to i16
    %square = arith.muli %n, %n : i16
    linalg.yield %square : i16
  } -> tensor<4096xi16>
  util.global.store %squares, @squares : tensor<4096xi16>
  util.return
}
func.func @look_up(%i: index) -> i16 {
  %squares = util.global.load @squares : tensor<4096xi16>
  %square = tensor.extract %squares[%i] : tensor<4096xi16>
  return %square : i16
}
