// RUN: iree-lite-opt %s --form-dispatches --annotate-dispatches --verify-each --check-semantics=strict | filecheck %s
// RUN: iree-lite-opt %s --form-dispatches=least=3 | filecheck %s --check-prefix=WHOLE
// RUN: iree-lite-opt %s --form-dispatches --remarks -o /dev/null 2>&1 | filecheck %s --check-prefix=REMARK
// RUN: iree-lite-run %s --check

// WHOLE-NOT: call

!image = tensor<1x2x4xf32>

// Two layers of one shape share a function, which has the pad, the bias and the residual add.
// CHECK: func.func private @layers_dispatch_0_conv_1d_ncw_fcw_{{.*}}(%{{.*}}: tensor<1x2x4xf32>, %{{.*}}: tensor<2x2x3xf32> {iree_lite.weight}, %{{.*}}: tensor<2xf32>)
// CHECK: tensor.pad
// CHECK: linalg.broadcast
// CHECK: linalg.conv_1d_ncw_fcw
// CHECK: linalg.elementwise <add>
// CHECK-NOT: func.func private
// CHECK: func.func @layers
// CHECK-NEXT: arith.constant
// CHECK-NEXT: arith.constant
// CHECK-NEXT: call @layers_dispatch_0_
// CHECK-NEXT: call @layers_dispatch_0_
// CHECK-NEXT: return
func.func @layers(%x: !image, %bias: tensor<2xf32>) -> !image {
  %zero = arith.constant 0.0 : f32
  %v = arith.constant dense<[[[1., 2., 3.], [4., 5., 6.]], [[0., 1., 0.], [2., 0., 2.]]]> : tensor<2x2x3xf32>
  %w = arith.constant dense<[[[3., 2., 1.], [0., 1., 1.]], [[7., 1., 0.], [1., 0., 2.]]]> : tensor<2x2x3xf32>
  %e = tensor.empty() : !image
  %b = linalg.broadcast ins(%bias : tensor<2xf32>) outs(%e : !image) dimensions = [0, 2]
  %p = tensor.pad %x low[0, 0, 1] high[0, 0, 1] {
  ^bb0(%i: index, %j: index, %k: index):
    tensor.yield %zero : f32
  } : !image to tensor<1x2x6xf32>
  %c = linalg.conv_1d_ncw_fcw ins(%p, %v : tensor<1x2x6xf32>, tensor<2x2x3xf32>) outs(%b : !image) -> !image
  %y = linalg.add ins(%c, %x : !image, !image) outs(%e : !image) -> !image
  %q = tensor.pad %y low[0, 0, 1] high[0, 0, 1] {
  ^bb0(%i: index, %j: index, %k: index):
    tensor.yield %zero : f32
  } : !image to tensor<1x2x6xf32>
  %d = linalg.conv_1d_ncw_fcw ins(%q, %w : tensor<1x2x6xf32>, tensor<2x2x3xf32>) outs(%b : !image) -> !image
  %z = linalg.add ins(%d, %y : !image, !image) outs(%e : !image) -> !image
  return %z : !image
}

!m = tensor<4x4xf32>

// A reduction joins its producer. The reshape that the caller wants stays there too.
// CHECK: func.func @reshaped(
// CHECK-NEXT: %[[M:.*]], %[[S:.*]] = call @reshaped_dispatch_0
// CHECK-NEXT: %[[C:.*]] = tensor.collapse_shape %[[M]]
// CHECK-NEXT: return %[[S]], %[[C]]
func.func @reshaped(%x: !m) -> (tensor<16xf32>, tensor<16xf32>) {
  %m = linalg.matmul ins(%x, %x : !m, !m) outs(%x : !m) -> !m
  %c = tensor.collapse_shape %m [[0, 1]] : !m into tensor<16xf32>
  %e = tensor.empty() : tensor<16xf32>
  %s = linalg.softmax dimension(0) ins(%c : tensor<16xf32>) outs(%e : tensor<16xf32>) -> tensor<16xf32>
  return %s, %c : tensor<16xf32>, tensor<16xf32>
}

// The add joins the costlier product, which now runs after the other.
// CHECK: func.func @shortcut
// CHECK-NEXT: %[[S:.*]] = call @shortcut_dispatch_0_matmul_4x4x2_f32
// CHECK-NEXT: call @shortcut_dispatch_1_matmul_4x4x4_f32(%x, %[[S]])
// CHECK-NEXT: return
func.func @shortcut(%x: !m, %a: tensor<4x2xf32>, %b: tensor<2x4xf32>) -> !m {
  %long = linalg.matmul ins(%x, %x : !m, !m) outs(%x : !m) -> !m
  %short = linalg.matmul ins(%a, %b : tensor<4x2xf32>, tensor<2x4xf32>) outs(%x : !m) -> !m
  %r = linalg.add ins(%long, %short : !m, !m) outs(%x : !m) -> !m
  return %r : !m
}

// An op that cannot move comes between the calls.
// CHECK: func.func @interrupted
// CHECK: call @interrupted_dispatch_0
// CHECK: tensor.extract
// CHECK: call @interrupted_dispatch_1
// CHECK: linalg.matmul
func.func @interrupted(%x: !m, %y: memref<4x4xf32>, %z: memref<4x4xf32>) -> !m {
  %c1 = arith.constant 1 : index
  %m = linalg.matmul ins(%x, %x : !m, !m) outs(%x : !m) -> !m
  %s = tensor.extract %m[%c1, %c1] : !m
  %f = linalg.fill ins(%s : f32) outs(%x : !m) -> !m
  %a = linalg.add ins(%f, %m : !m, !m) outs(%m : !m) -> !m
  // REMARK: remark: left unchanged: not put in a dispatch: it has a memref
  linalg.matmul ins(%y, %y : memref<4x4xf32>, memref<4x4xf32>) outs(%z : memref<4x4xf32>)
  return %a : !m
}

// The parts of a concatenation are inserted by one dispatch, so that none copies the whole.
// CHECK: func.func private @joined_dispatch_0
// CHECK-NOT: insert_slice
// CHECK: func.func private @joined_dispatch_1
// CHECK-COUNT-2: insert_slice
// CHECK: func.func @joined
func.func @joined(%x: !m, %y: !m) -> tensor<8x4xf32> {
  %a = linalg.matmul ins(%x, %y : !m, !m) outs(%x : !m) -> !m
  %b = linalg.matmul ins(%y, %x : !m, !m) outs(%x : !m) -> !m
  %empty = tensor.empty() : tensor<8x4xf32>
  %half = tensor.insert_slice %a into %empty[0, 0] [4, 4] [1, 1] : !m into tensor<8x4xf32>
  %whole = tensor.insert_slice %b into %half[4, 0] [4, 4] [1, 1] : !m into tensor<8x4xf32>
  return %whole : tensor<8x4xf32>
}
