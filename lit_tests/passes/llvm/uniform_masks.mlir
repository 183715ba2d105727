// RUN: iree-lite-opt %s --cpu=haswell --convert-to-llvm | filecheck %s
// RUN: iree-lite-opt %s --cpu=znver4 --convert-to-llvm | filecheck %s --check-prefix=REGISTERS
// RUN: iree-lite-run %s --input=2x4xf32=3 --input=1 --input=4xf32=0 --check
// RUN: iree-lite-run %s --input=2x4xf32=3 --input=99999999 --input=4xf32=0 --check

// A mask that is all or nothing chooses between the address and that of a copy of the padding.
// CHECK: llvm.store %{{.*}}, %[[PADDING:[0-9]+]]
// CHECK: %[[ADDRESS:.*]] = llvm.select %{{.*}}, %{{.*}}, %[[PADDING]]
// CHECK-NEXT: llvm.load %[[ADDRESS]]
// CHECK-NOT: masked.load
// REGISTERS: masked.load
func.func @row_or_padding(%x: memref<2x4xf32>, %row: index, %y: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %all = arith.constant dense<true> : vector<4xi1>
  %none = arith.constant dense<false> : vector<4xi1>
  %padding = arith.constant 1.5 : f32
  %is_inside = arith.cmpi ult, %row, %c2 : index
  %mask = arith.select %is_inside, %all, %none : vector<4xi1>
  %v = vector.transfer_read %x[%row, %c0], %padding, %mask {in_bounds = [true]} : memref<2x4xf32>, vector<4xf32>
  vector.transfer_write %v, %y[%c0] {in_bounds = [true]} : vector<4xf32>, memref<4xf32>
  return
}
