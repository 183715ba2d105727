// RUN: iree-lite-opt %s --split-input-file --convert-linalg-to-library-calls --verify-each --verify-diagnostics | filecheck %s
// RUN: sed '/^.. -----/,$d' %s | iree-lite-opt --convert-linalg-to-library-calls --check-semantics=strict -o /dev/null

!any = memref<3x2xf32, strided<[?, ?], offset: ?>>

// CHECK-LABEL: @transposed
// CHECK-NEXT: memref.transpose %a (d0, d1) -> (d1, d0)
// CHECK: call @linalg_copy_view3x2xf32_view3x2xf32(
func.func @transposed(%a: memref<2x3xf32>, %b: memref<3x2xf32>) {
  linalg.transpose ins(%a : memref<2x3xf32>) outs(%b : memref<3x2xf32>) permutation = [1, 0]
  return
}

func.func private @linalg_copy_view3x2xf32_view3x2xf32(%a: !any, %b: !any) {
  // expected-remark @+1 {{part of the definition}}
  linalg.copy ins(%a : !any) outs(%b : !any)
  return
}

// -----

!m = memref<?x?xf32>
#i = affine_map<(i) -> (i)>

func.func private @taken(i32)

// CHECK-LABEL: @calls
// CHECK: call @linalg_fill_f32_viewsxsxf32(%x,
// CHECK-COUNT-2: call @linalg_matmul_viewsxsxf32_viewsxsxf32_viewsxsxf32(
// CHECK: call @linalg_matvec_viewsxsxf32_view4xf32_viewsxf32(
// CHECK: call @linalg_dot_view4xf32_viewsxf32_viewf32(
// CHECK: call @linalg_conv_2d_viewsxsxf32_viewsxsxf32_viewsxsxf32(
// CHECK: call @negate({{.*}}) : (memref<?xf32, strided<[?], offset: ?>>)
// CHECK: func.func private @linalg_matmul_{{.*}}(memref<?x?xf32, strided<[?, ?], offset: ?>>, {{.*}} attributes {llvm.emit_c_interface}
// CHECK-NOT: @linalg_matmul
func.func @calls(%m: !m, %four: memref<4xf32>, %v: memref<?xf32>, %s: memref<f32>, %x: f32, %i: memref<?x?x?xf32>, %t: tensor<4xf32>) {
  linalg.fill ins(%x : f32) outs(%m : !m)
  linalg.matmul ins(%m, %m : !m, !m) outs(%m : !m)
  linalg.matmul ins(%m, %m : !m, !m) outs(%m : !m)
  linalg.matvec ins(%m, %four : !m, memref<4xf32>) outs(%v : memref<?xf32>)
  linalg.dot ins(%four, %v : memref<4xf32>, memref<?xf32>) outs(%s : memref<f32>)
  linalg.conv_2d ins(%m, %m : !m, !m) outs(%m : !m)
  linalg.generic {indexing_maps = [#i], iterator_types = ["parallel"], library_call = "negate"} outs(%four : memref<4xf32>) {
  ^bb0(%o: f32):
    %n = arith.negf %o : f32
    linalg.yield %n : f32
  }
  // expected-warning @+1 {{@taken already has another type}}
  linalg.generic {indexing_maps = [#i], iterator_types = ["parallel"], library_call = "taken"} outs(%v : memref<?xf32>) {
  ^bb0(%o: f32):
    linalg.yield %x : f32
  }
  // expected-warning @+1 {{no library_call attribute}}
  linalg.generic {indexing_maps = [#i], iterator_types = ["parallel"]} outs(%v : memref<?xf32>) {
  ^bb0(%o: f32):
    linalg.yield %x : f32
  }
  // expected-warning @+1 {{its name does not say what it computes}}
  linalg.reduce {arith.addf} ins(%v : memref<?xf32>) outs(%s : memref<f32>) dimensions = [0]
  // expected-warning @+1 {{cannot pass its strides}}
  linalg.conv_1d_nwc_wcf {strides = dense<2> : tensor<1xi64>} ins(%i, %i : memref<?x?x?xf32>, memref<?x?x?xf32>) outs(%i : memref<?x?x?xf32>)
  // expected-warning @+1 {{cannot pass its indexing maps}}
  linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%m, %m : !m, !m) outs(%m : !m)
  // expected-remark @+1 {{only ops on memrefs}}
  %f = linalg.fill ins(%x : f32) outs(%t : tensor<4xf32>) -> tensor<4xf32>
  return
}
