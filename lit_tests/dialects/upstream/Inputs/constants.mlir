func.func @bits() {
  %0 = arith.constant dense<0xFF800000> : vector<4xf32>
  %1 = arith.constant dense<[0x7F80, 1.500000e+00, 0x7F81]> : tensor<3xbf16>
  %2 = arith.constant dense<[0.000000e+00, -0.000000e+00]> : tensor<2xf32>
  %3 = arith.constant 0x7FA00001 : f32
  %4 = arith.constant 0xFD01 : f16
  %5 = arith.constant 0x7FF0000000000001 : f64
  %6 = arith.constant dense<[true, false, true]> : vector<3xi1>
  %7 = arith.constant dense<> : tensor<0x2xi32>
  %8 = arith.constant dense<-7> : tensor<index>
  %9 = arith.constant dense_resource<weights> : tensor<2xi32>
  %10 = arith.constant dense_resource<__elided__> : tensor<512x512xf32>
  return
}
{-#
  dialect_resources: {
    builtin: {
      weights: "0x040000000100000002000000"
    }
  }
#-}
