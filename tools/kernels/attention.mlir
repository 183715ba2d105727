// Self-attention as in BERT-base: 12 heads of 64 features over 512 tokens.
#query = affine_map<(h, m, n, f, k) -> (h, m, f)>
#key = affine_map<(h, m, n, f, k) -> (h, k, f)>
#value = affine_map<(h, m, n, f, k) -> (h, k, n)>
#scale = affine_map<(h, m, n, f, k) -> ()>
#output = affine_map<(h, m, n, f, k) -> (h, m, n)>
func.func @attention(%q: tensor<12x512x64xf32>, %k: tensor<12x512x64xf32>, %v: tensor<12x512x64xf32>) -> tensor<12x512x64xf32> {
  %scale = arith.constant 0.125 : f32
  %empty = tensor.empty() : tensor<12x512x64xf32>
  %result = iree_linalg_ext.attention <indexing_maps = [#query, #key, #value, #scale, #output]>
      ins(%q, %k, %v, %scale : tensor<12x512x64xf32>, tensor<12x512x64xf32>, tensor<12x512x64xf32>, f32)
      outs(%empty : tensor<12x512x64xf32>) {
  ^bb0(%score: f32):
    iree_linalg_ext.yield %score : f32
  } -> tensor<12x512x64xf32>
  return %result : tensor<12x512x64xf32>
}
