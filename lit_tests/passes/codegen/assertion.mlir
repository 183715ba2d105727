// RUN: iree-lite-opt %s --cpu=znver4 --vectorize --verify-each --check-semantics=strict | filecheck %s
// RUN: not iree-lite-run %s --input=100xf32=1 --input=37xi32=100000000 2>&1 | filecheck %s --check-prefix=BAD

// An assertion holds for all live lanes before the gather that it guards.
// CHECK: vector.reduction <and>
// CHECK-NEXT: cf.assert
// CHECK: vector.gather
// BAD: error: @f failed with status 1: range
func.func @f(%t: tensor<100xf32>, %i: tensor<37xi32>) -> tensor<37xf32> {
  %e = tensor.empty() : tensor<37xf32>
  %n = arith.constant 100 : i32
  %r = linalg.map ins(%i : tensor<37xi32>) outs(%e : tensor<37xf32>) (%a: i32, %o: f32) {
    %ok = arith.cmpi ult, %a, %n : i32
    cf.assert %ok, "range"
    %x = arith.index_cast %a : i32 to index
    %v = tensor.extract %t[%x] : tensor<100xf32>
    linalg.yield %v : f32
  }
  return %r : tensor<37xf32>
}
