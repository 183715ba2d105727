// RUN: iree-lite-opt %s | iree-opt | filecheck %s
// RUN: iree-opt %s --mlir-print-op-generic | iree-lite-opt | filecheck %s
// RUN: iree-lite-run %s --input=8xi32=1,2,3,4,5,6,7,8 --input=7 --expected_output=8xi32=1,2,3,3,5,6,7,8 \
// RUN:   --expected_output=i32=109 --expected_output=i32=6

// CHECK: %[[START:.*]] = affine.max
// CHECK: scf.for %[[I:.*]] = %[[START]] to %{{.*}} step %{{.*}} iter_args
// CHECK: %[[AT:.*]] = affine.apply {{.*}}(%[[I]])[%{{.*}}]
// CHECK: memref.load %{{.*}}[%[[AT]]]
// CHECK: scf.if
// CHECK: memref.store %{{.*}}[%[[I]]]
// CHECK: scf.for
// CHECK-NEXT: scf.for
// CHECK: arith.muli
// CHECK-NEXT: scf.yield
func.func @f(%x: tensor<8xi32>, %n: index) -> (tensor<8xi32>, i32, i32) {
  %m = bufferization.to_buffer %x : tensor<8xi32> to memref<8xi32>
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %two = arith.constant 2 : index
  %start = arith.constant 100 : i32
  %sum = affine.for %i = max affine_map<(d) -> (d, 1)>(%zero) to %n step 2 iter_args(%total = %start) -> i32 {
    %v = affine.load %m[(symbol(%n) - %i) floordiv 2] : memref<8xi32>
    affine.if affine_set<(d)[s] : (d - 2 >= 0, s - d * 2 - 1 == 0)>(%i)[%n] {
      affine.store %v, %m[%i] : memref<8xi32>
    }
    %new = arith.addi %total, %v : i32
    affine.yield %new : i32
  }
  %unit = arith.constant 1 : i32
  %product = scf.parallel (%i, %j) = (%zero, %one) to (%two, %n) step (%one, %n) init (%unit) -> i32 {
    %at = arith.addi %i, %j : index
    %v = memref.load %m[%at] : memref<8xi32>
    scf.reduce(%v : i32) {
    ^bb0(%a: i32, %b: i32):
      %c = arith.muli %a, %b : i32
      scf.reduce.return %c : i32
    }
  }
  %y = bufferization.to_tensor %m : memref<8xi32> to tensor<8xi32>
  return %y, %sum, %product : tensor<8xi32>, i32, i32
}
