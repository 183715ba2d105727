// The average of two vectors. The plugin turns the division into a multiplication.
func.func @average(%a: tensor<100xf32>, %b: tensor<100xf32>) -> tensor<100xf32> {
  %two = arith.constant dense<2.0> : tensor<100xf32>
  %sum = arith.addf %a, %b : tensor<100xf32>
  %mean = arith.divf %sum, %two : tensor<100xf32>
  return %mean : tensor<100xf32>
}
