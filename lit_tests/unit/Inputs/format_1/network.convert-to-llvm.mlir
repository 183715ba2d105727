module {
  llvm.func internal @f_dispatch_0_matmul_like_5x16x8_f32(%0: !llvm.ptr {llvm.noalias}, %1: !llvm.ptr {llvm.noalias}, %2: !llvm.ptr {llvm.noalias}) -> i32 {
    %3 = llvm.mlir.constant(320 : i64) : i64
    %4 = llvm.alloca %3 x i8 {alignment = 64 : i64} : (i64) -> !llvm.ptr
    %5 = llvm.mlir.constant(0 : i64) : i64
    %6 = llvm.mlir.constant(dense<0.000000e+00> : vector<8xf32>) : vector<8xf32>
    %7 = llvm.mlir.constant(8 : i64) : i64
    %8 = llvm.mlir.constant(16 : i64) : i64
    %9 = llvm.mlir.constant(dense<0.000000e+00> : vector<1xf32>) : vector<1xf32>
    %10 = llvm.mlir.constant(1 : i64) : i64
    %11 = llvm.mlir.constant(5 : i64) : i64
    %12 = llvm.mlir.constant(0 : i32) : i32
    llvm.br ^bb1
  ^bb1:
    llvm.br ^bb2(%5, %6, %6, %6, %6, %6, %6, %6, %6, %6, %6 : i64, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>)
  ^bb2(%13: i64, %14: vector<8xf32>, %15: vector<8xf32>, %16: vector<8xf32>, %17: vector<8xf32>, %18: vector<8xf32>, %19: vector<8xf32>, %20: vector<8xf32>, %21: vector<8xf32>, %22: vector<8xf32>, %23: vector<8xf32>):
    %24 = llvm.icmp "slt" %13, %7 : i64
    llvm.cond_br %24 weights([8, 1]), ^bb3, ^bb4
  ^bb3:
    %25 = llvm.getelementptr %0[%13] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %26 = llvm.load %25 <alignment = 4> : !llvm.ptr -> f32
    %27 = llvm.mul %13, %8 : i64
    %28 = llvm.getelementptr %1[%27] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %29 = llvm.load %28 <alignment = 4> : !llvm.ptr -> vector<8xf32>
    %30 = llvm.insertelement %26, %9[%5 : i64] : vector<1xf32>
    %31 = llvm.shufflevector %30, %30 [0, 0, 0, 0, 0, 0, 0, 0] : vector<1xf32>
    %32 = llvm.fmul %31, %29 fastmath<contract> : vector<8xf32>
    %33 = llvm.fadd %14, %32 fastmath<contract> : vector<8xf32>
    %34 = llvm.getelementptr %28[8] : (!llvm.ptr) -> !llvm.ptr, f32
    %35 = llvm.load %34 <alignment = 4> : !llvm.ptr -> vector<8xf32>
    %36 = llvm.fmul %31, %35 fastmath<contract> : vector<8xf32>
    %37 = llvm.fadd %15, %36 fastmath<contract> : vector<8xf32>
    %38 = llvm.getelementptr %25[8] : (!llvm.ptr) -> !llvm.ptr, f32
    %39 = llvm.load %38 <alignment = 4> : !llvm.ptr -> f32
    %40 = llvm.insertelement %39, %9[%5 : i64] : vector<1xf32>
    %41 = llvm.shufflevector %40, %40 [0, 0, 0, 0, 0, 0, 0, 0] : vector<1xf32>
    %42 = llvm.fmul %41, %29 fastmath<contract> : vector<8xf32>
    %43 = llvm.fadd %16, %42 fastmath<contract> : vector<8xf32>
    %44 = llvm.fmul %41, %35 fastmath<contract> : vector<8xf32>
    %45 = llvm.fadd %17, %44 fastmath<contract> : vector<8xf32>
    %46 = llvm.getelementptr %25[16] : (!llvm.ptr) -> !llvm.ptr, f32
    %47 = llvm.load %46 <alignment = 4> : !llvm.ptr -> f32
    %48 = llvm.insertelement %47, %9[%5 : i64] : vector<1xf32>
    %49 = llvm.shufflevector %48, %48 [0, 0, 0, 0, 0, 0, 0, 0] : vector<1xf32>
    %50 = llvm.fmul %49, %29 fastmath<contract> : vector<8xf32>
    %51 = llvm.fadd %18, %50 fastmath<contract> : vector<8xf32>
    %52 = llvm.fmul %49, %35 fastmath<contract> : vector<8xf32>
    %53 = llvm.fadd %19, %52 fastmath<contract> : vector<8xf32>
    %54 = llvm.getelementptr %25[24] : (!llvm.ptr) -> !llvm.ptr, f32
    %55 = llvm.load %54 <alignment = 4> : !llvm.ptr -> f32
    %56 = llvm.insertelement %55, %9[%5 : i64] : vector<1xf32>
    %57 = llvm.shufflevector %56, %56 [0, 0, 0, 0, 0, 0, 0, 0] : vector<1xf32>
    %58 = llvm.fmul %57, %29 fastmath<contract> : vector<8xf32>
    %59 = llvm.fadd %20, %58 fastmath<contract> : vector<8xf32>
    %60 = llvm.fmul %57, %35 fastmath<contract> : vector<8xf32>
    %61 = llvm.fadd %21, %60 fastmath<contract> : vector<8xf32>
    %62 = llvm.getelementptr %25[32] : (!llvm.ptr) -> !llvm.ptr, f32
    %63 = llvm.load %62 <alignment = 4> : !llvm.ptr -> f32
    %64 = llvm.insertelement %63, %9[%5 : i64] : vector<1xf32>
    %65 = llvm.shufflevector %64, %64 [0, 0, 0, 0, 0, 0, 0, 0] : vector<1xf32>
    %66 = llvm.fmul %65, %29 fastmath<contract> : vector<8xf32>
    %67 = llvm.fadd %22, %66 fastmath<contract> : vector<8xf32>
    %68 = llvm.fmul %65, %35 fastmath<contract> : vector<8xf32>
    %69 = llvm.fadd %23, %68 fastmath<contract> : vector<8xf32>
    %70 = llvm.add %13, %10 : i64
    llvm.br ^bb2(%70, %33, %37, %43, %45, %51, %53, %59, %61, %67, %69 : i64, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>, vector<8xf32>)
  ^bb4:
    llvm.store %14, %4 <alignment = 4> : vector<8xf32>, !llvm.ptr
    %71 = llvm.getelementptr %4[8] : (!llvm.ptr) -> !llvm.ptr, f32
    llvm.store %15, %71 <alignment = 4> : vector<8xf32>, !llvm.ptr
    %72 = llvm.getelementptr %4[16] : (!llvm.ptr) -> !llvm.ptr, f32
    llvm.store %16, %72 <alignment = 4> : vector<8xf32>, !llvm.ptr
    %73 = llvm.getelementptr %4[24] : (!llvm.ptr) -> !llvm.ptr, f32
    llvm.store %17, %73 <alignment = 4> : vector<8xf32>, !llvm.ptr
    %74 = llvm.getelementptr %4[32] : (!llvm.ptr) -> !llvm.ptr, f32
    llvm.store %18, %74 <alignment = 4> : vector<8xf32>, !llvm.ptr
    %75 = llvm.getelementptr %4[40] : (!llvm.ptr) -> !llvm.ptr, f32
    llvm.store %19, %75 <alignment = 4> : vector<8xf32>, !llvm.ptr
    %76 = llvm.getelementptr %4[48] : (!llvm.ptr) -> !llvm.ptr, f32
    llvm.store %20, %76 <alignment = 4> : vector<8xf32>, !llvm.ptr
    %77 = llvm.getelementptr %4[56] : (!llvm.ptr) -> !llvm.ptr, f32
    llvm.store %21, %77 <alignment = 4> : vector<8xf32>, !llvm.ptr
    %78 = llvm.getelementptr %4[64] : (!llvm.ptr) -> !llvm.ptr, f32
    llvm.store %22, %78 <alignment = 4> : vector<8xf32>, !llvm.ptr
    %79 = llvm.getelementptr %4[72] : (!llvm.ptr) -> !llvm.ptr, f32
    llvm.store %23, %79 <alignment = 4> : vector<8xf32>, !llvm.ptr
    llvm.br ^bb5(%5 : i64)
  ^bb5(%80: i64):
    %81 = llvm.icmp "slt" %80, %11 : i64
    llvm.cond_br %81 weights([5, 1]), ^bb6, ^bb7
  ^bb6:
    %82 = llvm.mul %80, %8 : i64
    %83 = llvm.getelementptr %4[%82] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %84 = llvm.load %83 <alignment = 4> : !llvm.ptr -> vector<8xf32>
    %85 = llvm.fcmp "ugt" %84, %6 : vector<8xf32>
    %86 = llvm.select %85, %84, %6 : vector<8xi1>, vector<8xf32>
    %87 = llvm.getelementptr %2[%82] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    llvm.store %86, %87 <alignment = 4> : vector<8xf32>, !llvm.ptr
    %88 = llvm.getelementptr %83[8] : (!llvm.ptr) -> !llvm.ptr, f32
    %89 = llvm.load %88 <alignment = 4> : !llvm.ptr -> vector<8xf32>
    %90 = llvm.fcmp "ugt" %89, %6 : vector<8xf32>
    %91 = llvm.select %90, %89, %6 : vector<8xi1>, vector<8xf32>
    %92 = llvm.getelementptr %87[8] : (!llvm.ptr) -> !llvm.ptr, f32
    llvm.store %91, %92 <alignment = 4> : vector<8xf32>, !llvm.ptr
    %93 = llvm.add %80, %10 : i64
    llvm.br ^bb5(%93 : i64)
  ^bb7:
    llvm.return %12 : i32
  }
  llvm.func internal @f_dispatch_1_matmul_like_5x4x16_f32(%0: !llvm.ptr {llvm.noalias}, %1: !llvm.ptr {llvm.noalias}, %2: !llvm.ptr {llvm.noalias}) -> i32 {
    %3 = llvm.mlir.constant(0 : i64) : i64
    %4 = llvm.mlir.constant(dense<0.000000e+00> : vector<4xf32>) : vector<4xf32>
    %5 = llvm.mlir.constant(16 : i64) : i64
    %6 = llvm.mlir.constant(4 : i64) : i64
    %7 = llvm.mlir.constant(dense<0.000000e+00> : vector<1xf32>) : vector<1xf32>
    %8 = llvm.mlir.constant(1 : i64) : i64
    %9 = llvm.mlir.constant(0 : i32) : i32
    llvm.br ^bb1
  ^bb1:
    llvm.br ^bb2(%3, %4, %4, %4, %4, %4 : i64, vector<4xf32>, vector<4xf32>, vector<4xf32>, vector<4xf32>, vector<4xf32>)
  ^bb2(%10: i64, %11: vector<4xf32>, %12: vector<4xf32>, %13: vector<4xf32>, %14: vector<4xf32>, %15: vector<4xf32>):
    %16 = llvm.icmp "slt" %10, %5 : i64
    llvm.cond_br %16 weights([16, 1]), ^bb3, ^bb4
  ^bb3:
    %17 = llvm.getelementptr %0[%10] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %18 = llvm.load %17 <alignment = 4> : !llvm.ptr -> f32
    %19 = llvm.mul %10, %6 : i64
    %20 = llvm.getelementptr %1[%19] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %21 = llvm.load %20 <alignment = 4> : !llvm.ptr -> vector<4xf32>
    %22 = llvm.insertelement %18, %7[%3 : i64] : vector<1xf32>
    %23 = llvm.shufflevector %22, %22 [0, 0, 0, 0] : vector<1xf32>
    %24 = llvm.fmul %23, %21 fastmath<contract> : vector<4xf32>
    %25 = llvm.fadd %11, %24 fastmath<contract> : vector<4xf32>
    %26 = llvm.getelementptr %17[16] : (!llvm.ptr) -> !llvm.ptr, f32
    %27 = llvm.load %26 <alignment = 4> : !llvm.ptr -> f32
    %28 = llvm.insertelement %27, %7[%3 : i64] : vector<1xf32>
    %29 = llvm.shufflevector %28, %28 [0, 0, 0, 0] : vector<1xf32>
    %30 = llvm.fmul %29, %21 fastmath<contract> : vector<4xf32>
    %31 = llvm.fadd %12, %30 fastmath<contract> : vector<4xf32>
    %32 = llvm.getelementptr %17[32] : (!llvm.ptr) -> !llvm.ptr, f32
    %33 = llvm.load %32 <alignment = 4> : !llvm.ptr -> f32
    %34 = llvm.insertelement %33, %7[%3 : i64] : vector<1xf32>
    %35 = llvm.shufflevector %34, %34 [0, 0, 0, 0] : vector<1xf32>
    %36 = llvm.fmul %35, %21 fastmath<contract> : vector<4xf32>
    %37 = llvm.fadd %13, %36 fastmath<contract> : vector<4xf32>
    %38 = llvm.getelementptr %17[48] : (!llvm.ptr) -> !llvm.ptr, f32
    %39 = llvm.load %38 <alignment = 4> : !llvm.ptr -> f32
    %40 = llvm.insertelement %39, %7[%3 : i64] : vector<1xf32>
    %41 = llvm.shufflevector %40, %40 [0, 0, 0, 0] : vector<1xf32>
    %42 = llvm.fmul %41, %21 fastmath<contract> : vector<4xf32>
    %43 = llvm.fadd %14, %42 fastmath<contract> : vector<4xf32>
    %44 = llvm.getelementptr %17[64] : (!llvm.ptr) -> !llvm.ptr, f32
    %45 = llvm.load %44 <alignment = 4> : !llvm.ptr -> f32
    %46 = llvm.insertelement %45, %7[%3 : i64] : vector<1xf32>
    %47 = llvm.shufflevector %46, %46 [0, 0, 0, 0] : vector<1xf32>
    %48 = llvm.fmul %47, %21 fastmath<contract> : vector<4xf32>
    %49 = llvm.fadd %15, %48 fastmath<contract> : vector<4xf32>
    %50 = llvm.add %10, %8 : i64
    llvm.br ^bb2(%50, %25, %31, %37, %43, %49 : i64, vector<4xf32>, vector<4xf32>, vector<4xf32>, vector<4xf32>, vector<4xf32>)
  ^bb4:
    llvm.store %11, %2 <alignment = 4> : vector<4xf32>, !llvm.ptr
    %51 = llvm.getelementptr %2[4] : (!llvm.ptr) -> !llvm.ptr, f32
    llvm.store %12, %51 <alignment = 4> : vector<4xf32>, !llvm.ptr
    %52 = llvm.getelementptr %2[8] : (!llvm.ptr) -> !llvm.ptr, f32
    llvm.store %13, %52 <alignment = 4> : vector<4xf32>, !llvm.ptr
    %53 = llvm.getelementptr %2[12] : (!llvm.ptr) -> !llvm.ptr, f32
    llvm.store %14, %53 <alignment = 4> : vector<4xf32>, !llvm.ptr
    %54 = llvm.getelementptr %2[16] : (!llvm.ptr) -> !llvm.ptr, f32
    llvm.store %15, %54 <alignment = 4> : vector<4xf32>, !llvm.ptr
    llvm.return %9 : i32
  }
  llvm.func @f(%0: !llvm.ptr {llvm.noalias}, %1: !llvm.ptr {llvm.noalias}, %2: !llvm.ptr {llvm.noalias}, %3: !llvm.ptr {llvm.noalias}) -> i32 attributes {iree_lite.abi = {kind = "plain", name = "f", type = (memref<5x8xf32>, memref<8x16xf32>, memref<16x4xf32>) -> memref<5x4xf32>}} {
    %4 = llvm.mlir.constant(320 : i64) : i64
    %5 = llvm.alloca %4 x i8 {alignment = 64 : i64} : (i64) -> !llvm.ptr
    %6 = llvm.mlir.constant(0 : i32) : i32
    llvm.br ^bb1
  ^bb1:
    %7 = llvm.call @f_dispatch_0_matmul_like_5x16x8_f32(%0, %1, %5) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
    %8 = llvm.icmp "eq" %7, %6 : i32
    llvm.cond_br %8, ^bb3, ^bb2
  ^bb2:
    llvm.br ^bb6(%7 : i32)
  ^bb3:
    %9 = llvm.call @f_dispatch_1_matmul_like_5x4x16_f32(%5, %2, %3) : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
    %10 = llvm.icmp "eq" %9, %6 : i32
    llvm.cond_br %10, ^bb5, ^bb4
  ^bb4:
    llvm.br ^bb6(%9 : i32)
  ^bb5:
    llvm.return %6 : i32
  ^bb6(%11: i32):
    llvm.return %11 : i32
  }
}
