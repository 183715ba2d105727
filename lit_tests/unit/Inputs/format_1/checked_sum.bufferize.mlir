module {
  func.func @f(%a: memref<?xf32, strided<[?], offset: ?>>, %b: memref<?xf32, strided<[?], offset: ?>>) -> memref<?xf32> {
    %0 = arith.constant 0 : index
    %n = memref.dim %a, %0 : memref<?xf32, strided<[?], offset: ?>>
    %1 = arith.constant 0 : index
    %m = memref.dim %b, %1 : memref<?xf32, strided<[?], offset: ?>>
    %same = arith.cmpi eq, %n, %m : index
    cf.assert %same, "the sizes differ"
    %2 = arith.constant 0 : index
    %3 = arith.constant 0 : index
    %4 = memref.dim %a, %3 : memref<?xf32, strided<[?], offset: ?>>
    %5 = affine.apply affine_map<(d0) -> (d0 - d0 mod 32)>(%4)
    %6 = arith.constant 32 : index
    %7 = arith.constant 0.000000e+00 : f32
    %8 = arith.constant 0 : index
    %9 = memref.dim %a, %8 : memref<?xf32, strided<[?], offset: ?>>
    %10 = memref.alloc(%9) : memref<?xf32>
    scf.for %11 = %2 to %5 step %6 {
      %12 = vector.transfer_read %a[%11], %7 {in_bounds = [true]} : memref<?xf32, strided<[?], offset: ?>>, vector<8xf32>
      %13 = vector.transfer_read %b[%11], %7 {in_bounds = [true]} : memref<?xf32, strided<[?], offset: ?>>, vector<8xf32>
      %14 = arith.addf %12, %13 : vector<8xf32>
      vector.transfer_write %14, %10[%11] {in_bounds = [true]} : vector<8xf32>, memref<?xf32>
      %15 = affine.apply affine_map<(d0) -> (d0 + 8)>(%11)
      %16 = vector.transfer_read %a[%15], %7 {in_bounds = [true]} : memref<?xf32, strided<[?], offset: ?>>, vector<8xf32>
      %17 = vector.transfer_read %b[%15], %7 {in_bounds = [true]} : memref<?xf32, strided<[?], offset: ?>>, vector<8xf32>
      %18 = arith.addf %16, %17 : vector<8xf32>
      vector.transfer_write %18, %10[%15] {in_bounds = [true]} : vector<8xf32>, memref<?xf32>
      %19 = affine.apply affine_map<(d0) -> (d0 + 16)>(%11)
      %20 = vector.transfer_read %a[%19], %7 {in_bounds = [true]} : memref<?xf32, strided<[?], offset: ?>>, vector<8xf32>
      %21 = vector.transfer_read %b[%19], %7 {in_bounds = [true]} : memref<?xf32, strided<[?], offset: ?>>, vector<8xf32>
      %22 = arith.addf %20, %21 : vector<8xf32>
      vector.transfer_write %22, %10[%19] {in_bounds = [true]} : vector<8xf32>, memref<?xf32>
      %23 = affine.apply affine_map<(d0) -> (d0 + 24)>(%11)
      %24 = vector.transfer_read %a[%23], %7 {in_bounds = [true]} : memref<?xf32, strided<[?], offset: ?>>, vector<8xf32>
      %25 = vector.transfer_read %b[%23], %7 {in_bounds = [true]} : memref<?xf32, strided<[?], offset: ?>>, vector<8xf32>
      %26 = arith.addf %24, %25 : vector<8xf32>
      vector.transfer_write %26, %10[%23] {in_bounds = [true]} : vector<8xf32>, memref<?xf32>
    }
    %27 = affine.apply affine_map<(d0) -> (d0 - d0 mod 8)>(%4)
    %28 = arith.constant 8 : index
    scf.for %29 = %5 to %27 step %28 {
      %30 = vector.transfer_read %a[%29], %7 {in_bounds = [true]} : memref<?xf32, strided<[?], offset: ?>>, vector<8xf32>
      %31 = vector.transfer_read %b[%29], %7 {in_bounds = [true]} : memref<?xf32, strided<[?], offset: ?>>, vector<8xf32>
      %32 = arith.addf %30, %31 : vector<8xf32>
      vector.transfer_write %32, %10[%29] {in_bounds = [true]} : vector<8xf32>, memref<?xf32>
    }
    scf.for %33 = %27 to %4 step %28 {
      %34 = affine.max affine_map<(d0, d1) -> (d0 - d1, 0)>(%4, %33)
      %35 = affine.min affine_map<(d0) -> (d0, 8)>(%34)
      %36 = vector.create_mask %35 : vector<8xi1>
      %37 = vector.transfer_read %a[%33], %7, %36 {in_bounds = [true]} : memref<?xf32, strided<[?], offset: ?>>, vector<8xf32>
      %38 = vector.transfer_read %b[%33], %7, %36 {in_bounds = [true]} : memref<?xf32, strided<[?], offset: ?>>, vector<8xf32>
      %39 = arith.addf %37, %38 : vector<8xf32>
      vector.transfer_write %39, %10[%33], %36 {in_bounds = [true]} : vector<8xf32>, memref<?xf32>
    }
    return %10 : memref<?xf32>
  }
}
