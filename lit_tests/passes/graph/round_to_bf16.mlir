// RUN: iree-lite-opt %s --cpu=znver4 --generalize --round-to-bf16 --fold-constants --verify-each --check-semantics | filecheck %s
// RUN: iree-lite-opt %s --cpu=znver3 --generalize --round-to-bf16 --fold-constants --check-semantics 2>&1 | filecheck %s --check-prefix=STORED
// RUN: iree-lite-compile %s --precision=bf16 --compile-to=normalize | iree-lite-compile --emit=asm | filecheck %s --check-prefix=ASM
// RUN: iree-lite-run %s --cpu=znver4 --codegen-cpu=host --precision=bf16 --check

// The two products share one rounded copy of %x, which is made before the pad.
// CHECK: %[[X:.*]] = linalg.generic {{.*}} ins(%x : tensor<16x3xf32>) outs(%{{.*}} : tensor<16x3xbf16>)
// CHECK: tensor.pad %[[X]]
// CHECK: arith.constant dense<{{.*}}> : tensor<4x2xbf16>
// CHECK: : tensor<16x4xbf16>, tensor<4x2xbf16>) outs(%c : tensor<16x2xf32>)
// CHECK: ins(%[[X]], %{{.*}} : tensor<16x3xbf16>, tensor<3x2xbf16>)

// STORED: warning: znver3 has no bf16 dot instruction, so only the weights are stored as bf16
// STORED: : tensor<16x4xf32>, tensor<4x2xbf16>)
// STORED: ins(%x, %y : tensor<16x3xf32>, tensor<3x2xf32>)

// ASM: vdpbf16ps
func.func @f(%x: tensor<16x3xf32>, %y: tensor<3x2xf32>, %c: tensor<16x2xf32>) -> tensor<16x2xf32> {
  %zero = arith.constant 0.0 : f32
  %w = arith.constant dense<[[0.1, 0.2], [0.3, 0.4], [0.5, 0.6], [0.7, 0.8]]> : tensor<4x2xf32>
  %padded = tensor.pad %x low[0, 1] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<16x3xf32> to tensor<16x4xf32>
  %a = linalg.matmul ins(%padded, %w : tensor<16x4xf32>, tensor<4x2xf32>) outs(%c : tensor<16x2xf32>) -> tensor<16x2xf32>
  %b = linalg.matmul ins(%x, %y : tensor<16x3xf32>, tensor<3x2xf32>) outs(%a : tensor<16x2xf32>) -> tensor<16x2xf32>
  return %b : tensor<16x2xf32>
}
