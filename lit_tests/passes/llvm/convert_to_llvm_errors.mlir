// RUN: iree-lite-opt %s --split-input-file --verify-diagnostics --convert-to-llvm

func.func @no_rule() {
  // expected-error @+1 {{cannot convert 'tensor.empty' to the LLVM dialect: no rule lowers it}}
  %t = tensor.empty() : tensor<4xf32>
  return
}

// -----

// expected-error @+1 {{tensor<4xf32> is not supported; bufferize first}}
func.func @tensors(%t: tensor<4xf32>) {
  return
}

// -----

func.func @narrow(%x: bf16) -> bf16 {
  // expected-error @+1 {{run --expand-narrow-floats first}}
  %y = arith.addf %x, %x : bf16
  return %y : bf16
}

// -----

// expected-error @+1 {{i128 is not supported}}
func.func @wide(%x: i128) {
  return
}

// -----

func.func @huge() {
  // expected-error @+1 {{no stack holds 4294967296 bytes}}
  %m = memref.alloca() : memref<1073741824xf32>
  return
}

// -----

// expected-error @+1 {{@pair needs llvm.emit_c_interface to return more than a scalar}}
func.func private @pair() -> (i32, i32)

func.func @caller() {
  %r:2 = func.call @pair() : () -> (i32, i32)
  return
}

// -----

func.func private @exp(f32) -> f32

func.func @clash(%x: f32, %y: f64) -> (f32, f64) {
  %a = func.call @exp(%x) : (f32) -> f32
  // expected-error @+1 {{the symbol exp is also imported with another type}}
  %b = math.exp %y : f64
  return %a, %b : f32, f64
}

// -----

llvm.func @volatile(%p: !llvm.ptr) {
  // expected-error @+1 {{cannot have 'volatile_'}}
  %x = "llvm.load"(%p) <{alignment = 4, volatile_}> : (!llvm.ptr) -> f32
  llvm.return
}

// -----

// expected-error @+1 {{the constants and globals of an object may take at most}}
memref.global @huge : memref<1048576x1048576xf32> = uninitialized
