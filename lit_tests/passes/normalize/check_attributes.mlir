// RUN: iree-lite-opt %s --split-input-file --check-attributes --verify-diagnostics -o /dev/null

func.func @rounding(%x: f32) -> f32 {
  // expected-error @+1 {{'arith.remf' op does not support the attribute 'roundingmode'}}
  %y = arith.remf %x, %x {roundingmode = 2 : i32} : f32
  return %y : f32
}

// -----

func.func @unsigned(%n: index) {
  // expected-error @+1 {{does not support the attribute 'unsignedCmp'}}
  scf.parallel (%i) = (%n) to (%n) step (%n) {
  } {unsignedCmp}
  return
}

// -----

func.func @cast(%x: tensor<4xi8>, %y: tensor<1xi32>) {
  // expected-error @+1 {{does not support the attribute 'cast'}}
  %r = linalg.conv_1d {cast = #linalg.type_fn<cast_unsigned>}
    ins(%x, %x : tensor<4xi8>, tensor<4xi8>) outs(%y : tensor<1xi32>) -> tensor<1xi32>
  return
}

// -----

!t = tensor<1x1x1xf32>
func.func @misspelt(%x: !t) attributes {iree.reflection = {}} {
  // expected-warning @+1 {{'dilation' has no effect on 'linalg.conv_1d_nwc_wcf'; did you mean 'dilations'?}}
  %r = linalg.conv_1d_nwc_wcf {dilation = dense<2> : tensor<1xi64>} ins(%x, %x : !t, !t) outs(%x : !t) -> !t
  return
}

// -----

// expected-error @+1 {{the tensor encoding "CSR" is not supported}}
func.func private @sparse(tensor<4x4xf32, "CSR">)

// -----

func.func @spaces(%m: memref<4xf32, 1>) {
  // expected-error @+1 {{the memory space 257 : i64 is not supported}}
  %segment = memref.alloc() : memref<4xf32, 257>
  return
}

// -----

// expected-error @+1 {{the attribute 'llvm.inreg' is not supported}}
func.func private @convention(i32 {llvm.noundef}, i32 {llvm.inreg})

// -----

// expected-error @+1 {{cannot have 'section'}}
llvm.mlir.global internal @g(dense<0> : tensor<1xi8>) {alignment = 64 : i64, section = ".x"} : !llvm.array<1 x i8>
