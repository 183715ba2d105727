func.func @modes(%x: f32, %h: bf16, %scale: f8E8M0FNU) {
  %0 = arith.addf %x, %x upward : f32
  %1 = arith.mulf %x, %x to_nearest_even fastmath<nnan> : f32
  %2 = arith.truncf %x toward_zero {note} : f32 to f16
  %3 = arith.convertf %h : bf16 to f16
  %4 = arith.convertf %h to_nearest_even : bf16 to f16
  %5 = arith.scaling_truncf %x, %scale downward : f32, f8E8M0FNU to f4E2M1FN
  %6 = math.fma %x, %x, %x to_nearest_away : f32
  return
}
func.func @extrema(%x: tensor<6xf32>, %y: tensor<6xf32>) -> (tensor<6xf32>, tensor<6xf32>) {
  %0 = arith.maximumnumf %x, %y : tensor<6xf32>
  %1 = arith.minimumnumf %x, %y : tensor<6xf32>
  return %0, %1 : tensor<6xf32>, tensor<6xf32>
}
func.func @borrow(%x: tensor<4xi8>, %y: tensor<4xi8>) -> (tensor<4xi8>, tensor<4xi1>) {
  %difference, %borrow = arith.subui_extended %x, %y : tensor<4xi8>, tensor<4xi1>
  return %difference, %borrow : tensor<4xi8>, tensor<4xi1>
}
