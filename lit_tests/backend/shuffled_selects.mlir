// LLVM's vector-combine pass aborts on what the last, lone lane of this op becomes.
// RUN: iree-lite-compile %s --cpu=x86-64-v3 --tile-sizes=3 --emit=asm | filecheck %s

// CHECK: main:

func.func @main(%v0: tensor<9xf32>, %v5: tensor<7xf64>) -> (tensor<9xf32>, tensor<9xf32>) {
  %v1 = arith.divf %v0, %v0 upward : tensor<9xf32>
  %v2 = arith.scaling_truncf %v1, %v0 upward : tensor<9xf32>, tensor<9xf32> to tensor<9xf8E4M3FN>
  %v3 = arith.scaling_extf %v2, %v0 : tensor<9xf8E4M3FN>, tensor<9xf32> to tensor<9xf32>
  %v4 = tensor.extract_slice %v0[0] [7] [1] : tensor<9xf32> to tensor<7xf32>
  %v6 = tensor.empty() : tensor<7xf32>
  %v7, %v8 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]}
      ins(%v5, %v4 : tensor<7xf64>, tensor<7xf32>) outs(%v4, %v6 : tensor<7xf32>, tensor<7xf32>) {
  ^bb0(%v9: f64, %v10: f32, %v11: f32, %v12: f32):
    %v13 = arith.truncf %v9 : f64 to f32
    %v14 = arith.minimumf %v13, %v10 : f32
    %v15 = arith.addf %v14, %v11 : f32
    %v16 = arith.truncf %v9 : f64 to f32
    %v17 = arith.mulf %v10, %v16 : f32
    %v18 = arith.addf %v17, %v11 : f32
    linalg.yield %v15, %v18 : f32, f32
  } -> (tensor<7xf32>, tensor<7xf32>)
  %v19 = tensor.insert_slice %v7 into %v0[0] [7] [1] : tensor<7xf32> into tensor<9xf32>
  return %v3, %v19 : tensor<9xf32>, tensor<9xf32>
}
