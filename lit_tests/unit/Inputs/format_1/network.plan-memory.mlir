module {
  func.func private @f_dispatch_0_matmul_like_5x16x8_f32(%0: memref<5x8xf32>, %1: memref<8x16xf32>, %2: memref<5x16xf32> {bufferize.result}) attributes {iree_lite.dispatch, no_inline, iree_lite.plain} {
    %3 = memref.alloca() : memref<5x16xf32>
    %4 = arith.constant dense<0.000000e+00> : vector<8xf32>
    %5 = arith.constant 0 : index
    %6 = arith.constant 8 : index
    %7 = arith.constant 1 : index
    %8 = arith.constant 0.000000e+00 : f32
    %9 = arith.constant 2 : index
    %10 = arith.constant 3 : index
    %11 = arith.constant 4 : index
    %12, %13, %14, %15, %16, %17, %18, %19, %20, %21 = scf.for %22 = %5 to %6 step %7 iter_args(%23 = %4, %24 = %4, %25 = %4, %26 = %4, %27 = %4, %28 = %4, %29 = %4, %30 = %4, %31 = %4, %32 = %4) -> (vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>) {
      %33 = memref.load %0[%5, %22] : memref<5x8xf32>
      %34 = vector.transfer_read %1[%22, %5], %8 {in_bounds = [true]} : memref<8x16xf32>, vector<8xf32>
      %35 = vector.broadcast %33 : f32 to vector<8xf32>
      %36 = arith.mulf %35, %34 : vector<8xf32>
      %37 = arith.addf %23, %36 : vector<8xf32>
      %38 = vector.transfer_read %1[%22, %6], %8 {in_bounds = [true]} : memref<8x16xf32>, vector<8xf32>
      %39 = arith.mulf %35, %38 : vector<8xf32>
      %40 = arith.addf %24, %39 : vector<8xf32>
      %41 = memref.load %0[%7, %22] : memref<5x8xf32>
      %42 = vector.broadcast %41 : f32 to vector<8xf32>
      %43 = arith.mulf %42, %34 : vector<8xf32>
      %44 = arith.addf %25, %43 : vector<8xf32>
      %45 = arith.mulf %42, %38 : vector<8xf32>
      %46 = arith.addf %26, %45 : vector<8xf32>
      %47 = memref.load %0[%9, %22] : memref<5x8xf32>
      %48 = vector.broadcast %47 : f32 to vector<8xf32>
      %49 = arith.mulf %48, %34 : vector<8xf32>
      %50 = arith.addf %27, %49 : vector<8xf32>
      %51 = arith.mulf %48, %38 : vector<8xf32>
      %52 = arith.addf %28, %51 : vector<8xf32>
      %53 = memref.load %0[%10, %22] : memref<5x8xf32>
      %54 = vector.broadcast %53 : f32 to vector<8xf32>
      %55 = arith.mulf %54, %34 : vector<8xf32>
      %56 = arith.addf %29, %55 : vector<8xf32>
      %57 = arith.mulf %54, %38 : vector<8xf32>
      %58 = arith.addf %30, %57 : vector<8xf32>
      %59 = memref.load %0[%11, %22] : memref<5x8xf32>
      %60 = vector.broadcast %59 : f32 to vector<8xf32>
      %61 = arith.mulf %60, %34 : vector<8xf32>
      %62 = arith.addf %31, %61 : vector<8xf32>
      %63 = arith.mulf %60, %38 : vector<8xf32>
      %64 = arith.addf %32, %63 : vector<8xf32>
      scf.yield %37, %40, %44, %46, %50, %52, %56, %58, %62, %64 : vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>
    }
    vector.transfer_write %12, %3[%5, %5] {in_bounds = [true]} : vector<8xf32>, memref<5x16xf32>
    vector.transfer_write %13, %3[%5, %6] {in_bounds = [true]} : vector<8xf32>, memref<5x16xf32>
    vector.transfer_write %14, %3[%7, %5] {in_bounds = [true]} : vector<8xf32>, memref<5x16xf32>
    vector.transfer_write %15, %3[%7, %6] {in_bounds = [true]} : vector<8xf32>, memref<5x16xf32>
    vector.transfer_write %16, %3[%9, %5] {in_bounds = [true]} : vector<8xf32>, memref<5x16xf32>
    vector.transfer_write %17, %3[%9, %6] {in_bounds = [true]} : vector<8xf32>, memref<5x16xf32>
    vector.transfer_write %18, %3[%10, %5] {in_bounds = [true]} : vector<8xf32>, memref<5x16xf32>
    vector.transfer_write %19, %3[%10, %6] {in_bounds = [true]} : vector<8xf32>, memref<5x16xf32>
    vector.transfer_write %20, %3[%11, %5] {in_bounds = [true]} : vector<8xf32>, memref<5x16xf32>
    vector.transfer_write %21, %3[%11, %6] {in_bounds = [true]} : vector<8xf32>, memref<5x16xf32>
    %65 = arith.constant 0 : index
    %66 = arith.constant 5 : index
    %67 = arith.constant 1 : index
    %68 = arith.constant 0.000000e+00 : f32
    %69 = arith.constant dense<0.000000e+00> : vector<8xf32>
    %70 = arith.constant 8 : index
    scf.for %71 = %65 to %66 step %67 {
      %72 = vector.transfer_read %3[%71, %65], %68 {in_bounds = [true]} : memref<5x16xf32>, vector<8xf32>
      %73 = arith.maximumf %72, %69 : vector<8xf32>
      vector.transfer_write %73, %2[%71, %65] {in_bounds = [true]} : vector<8xf32>, memref<5x16xf32>
      %74 = vector.transfer_read %3[%71, %70], %68 {in_bounds = [true]} : memref<5x16xf32>, vector<8xf32>
      %75 = arith.maximumf %74, %69 : vector<8xf32>
      vector.transfer_write %75, %2[%71, %70] {in_bounds = [true]} : vector<8xf32>, memref<5x16xf32>
    }
    return
  }
  func.func private @f_dispatch_1_matmul_like_5x4x16_f32(%0: memref<5x16xf32>, %1: memref<16x4xf32>, %2: memref<5x4xf32> {bufferize.result}) attributes {iree_lite.dispatch, no_inline, iree_lite.plain} {
    %3 = arith.constant dense<0.000000e+00> : vector<4xf32>
    %4 = arith.constant 0 : index
    %5 = arith.constant 16 : index
    %6 = arith.constant 1 : index
    %7 = arith.constant 0.000000e+00 : f32
    %8 = arith.constant 2 : index
    %9 = arith.constant 3 : index
    %10 = arith.constant 4 : index
    %11, %12, %13, %14, %15 = scf.for %16 = %4 to %5 step %6 iter_args(%17 = %3, %18 = %3, %19 = %3, %20 = %3, %21 = %3) -> (vector<4xf32>, vector<4xf32>, vector<4xf32>, vector<4xf32>, vector<4xf32>) {
      %22 = memref.load %0[%4, %16] : memref<5x16xf32>
      %23 = vector.transfer_read %1[%16, %4], %7 {in_bounds = [true]} : memref<16x4xf32>, vector<4xf32>
      %24 = vector.broadcast %22 : f32 to vector<4xf32>
      %25 = arith.mulf %24, %23 : vector<4xf32>
      %26 = arith.addf %17, %25 : vector<4xf32>
      %27 = memref.load %0[%6, %16] : memref<5x16xf32>
      %28 = vector.broadcast %27 : f32 to vector<4xf32>
      %29 = arith.mulf %28, %23 : vector<4xf32>
      %30 = arith.addf %18, %29 : vector<4xf32>
      %31 = memref.load %0[%8, %16] : memref<5x16xf32>
      %32 = vector.broadcast %31 : f32 to vector<4xf32>
      %33 = arith.mulf %32, %23 : vector<4xf32>
      %34 = arith.addf %19, %33 : vector<4xf32>
      %35 = memref.load %0[%9, %16] : memref<5x16xf32>
      %36 = vector.broadcast %35 : f32 to vector<4xf32>
      %37 = arith.mulf %36, %23 : vector<4xf32>
      %38 = arith.addf %20, %37 : vector<4xf32>
      %39 = memref.load %0[%10, %16] : memref<5x16xf32>
      %40 = vector.broadcast %39 : f32 to vector<4xf32>
      %41 = arith.mulf %40, %23 : vector<4xf32>
      %42 = arith.addf %21, %41 : vector<4xf32>
      scf.yield %26, %30, %34, %38, %42 : vector<4xf32>, vector<4xf32>, vector<4xf32>, vector<4xf32>, vector<4xf32>
    }
    vector.transfer_write %11, %2[%4, %4] {in_bounds = [true]} : vector<4xf32>, memref<5x4xf32>
    vector.transfer_write %12, %2[%6, %4] {in_bounds = [true]} : vector<4xf32>, memref<5x4xf32>
    vector.transfer_write %13, %2[%8, %4] {in_bounds = [true]} : vector<4xf32>, memref<5x4xf32>
    vector.transfer_write %14, %2[%9, %4] {in_bounds = [true]} : vector<4xf32>, memref<5x4xf32>
    vector.transfer_write %15, %2[%10, %4] {in_bounds = [true]} : vector<4xf32>, memref<5x4xf32>
    return
  }
  func.func @f(%a: memref<5x8xf32>, %b: memref<8x16xf32>, %w: memref<16x4xf32>, %0: memref<5x4xf32> {bufferize.result}) attributes {iree_lite.plain} {
    %1 = memref.alloca() : memref<5x16xf32>
    call @f_dispatch_0_matmul_like_5x16x8_f32(%a, %b, %1) : (memref<5x8xf32>, memref<8x16xf32>, memref<5x16xf32>) -> ()
    call @f_dispatch_1_matmul_like_5x4x16_f32(%1, %w, %0) : (memref<5x16xf32>, memref<16x4xf32>, memref<5x4xf32>) -> ()
    return
  }
}
