// RUN: iree-lite-opt %s --split-input-file --unwrap-entry-points --verify-diagnostics | filecheck %s

// A function computes what it needs of an initializer, once.
// CHECK-NOT: util.
// CHECK: func.func @f
// CHECK-NEXT: %[[W:.*]] = arith.constant dense<[1, 2]>
// CHECK-NEXT: %[[TWICE:.*]] = arith.addi %[[W]], %[[W]]
// CHECK-NEXT: %[[SQUARE:.*]] = arith.muli %[[TWICE]], %[[TWICE]]
// CHECK-NEXT: return %[[SQUARE]], %[[TWICE]]
// CHECK-NOT: util.
ml_program.global private @w(dense<[1, 2]> : tensor<2xi32>) : tensor<2xi32>
util.global private @twice : tensor<2xi32>
util.global private @square : tensor<2xi32>
util.global private @unused : tensor<2xi32>
util.initializer {
  %w = ml_program.global_load_const @w : tensor<2xi32>
  %unused = arith.subi %w, %w : tensor<2xi32>
  util.global.store %unused, @unused : tensor<2xi32>
  %twice = arith.addi %w, %w : tensor<2xi32>
  util.global.store %twice, @twice : tensor<2xi32>
  %again = util.global.load @twice : tensor<2xi32>
  %square = arith.muli %again, %again : tensor<2xi32>
  util.global.store %square, @square : tensor<2xi32>
  util.return
}
func.func @f() -> (tensor<2xi32>, tensor<2xi32>) {
  %square = util.global.load immutable @square : tensor<2xi32>
  %twice = util.global.load immutable @twice : tensor<2xi32>
  return %square, %twice : tensor<2xi32>, tensor<2xi32>
}

// -----

// The module keeps the CPU of its device.
// CHECK: module attributes {hal.device.targets = {{.*}}cpu = "haswell"
// CHECK-NOT: util.
module attributes {stream.affinity.default = #hal.device.affinity<@device>} {
  util.global private @device = #hal.device.target<"local", [#hal.executable.target<"llvm-cpu", "embedded-elf-x86_64", {cpu = "haswell"}>]> : !hal.device
}

// -----

util.global private @early : i32
util.initializer {
  // expected-error @+1 {{@early has no value yet}}
  %x = util.global.load @early : i32
  util.global.store %x, @early : i32
  util.return
}

// -----

func.func private @clock() -> i32
// expected-error @+1 {{an initializer that has effects or branches must store to a global}}
util.initializer {
  %x = func.call @clock() : () -> i32
  util.return
}

// -----

util.global private @state = 0 : i32
func.func @set(%x: i32) {
  // expected-error @+1 {{only an initializer can store to the immutable @state}}
  util.global.store %x, @state : i32
  return
}

// -----

ml_program.global private @sizes(dense<[1, 2]> : tensor<2xi32>) : tensor<?xi32>
func.func @mistyped() -> (tensor<?xi32>, tensor<3xi32>) {
  %fits = ml_program.global_load_const @sizes : tensor<?xi32>
  // expected-error @+1 {{@sizes holds tensor<2xi32>, not tensor<3xi32>}}
  %long = ml_program.global_load_const @sizes : tensor<3xi32>
  return %fits, %long : tensor<?xi32>, tensor<3xi32>
}

// -----

// A constant is signless, as MLIR demands.
// CHECK-LABEL: func.func @signs
// CHECK-NEXT: %[[U:.*]] = arith.constant dense<[-1, 3]> : tensor<2xi4>
// CHECK-NEXT: unrealized_conversion_cast %[[U]] : tensor<2xi4> to tensor<2xui4>
// CHECK-NEXT: %[[S:.*]] = arith.constant -5 : i24
// CHECK-NEXT: unrealized_conversion_cast %[[S]] : i24 to si24
util.global private @u = dense<[15, 3]> : tensor<2xui4>
util.global private @s = -5 : si24
func.func @signs() -> (tensor<2xui4>, si24) {
  %u = util.global.load @u : tensor<2xui4>
  %s = util.global.load @s : si24
  return %u, %s : tensor<2xui4>, si24
}
