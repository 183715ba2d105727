// RUN: iree-lite-opt %s --generalize --verify-each --verify-diagnostics --check-semantics=strict | filecheck %s

// CHECK-LABEL: @named
// CHECK: linalg.generic {{.*}} ins(%zero : f32)
// CHECK: linalg.generic {{.*}}"reduction"]} ins(%a, %b {{.*}} attrs = {lowering_config
// CHECK: arith.extf
func.func @named(%a: tensor<3x4xbf16>, %b: tensor<4x5xbf16>) -> tensor<3x5xf32> {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<3x5xf32>
  %f = linalg.fill ins(%zero : f32) outs(%e : tensor<3x5xf32>) -> tensor<3x5xf32>
  %r = linalg.matmul {lowering_config = {tiles = [[2, 0, 0]]}} ins(%a, %b : tensor<3x4xbf16>, tensor<4x5xbf16>)
      outs(%f : tensor<3x5xf32>) -> tensor<3x5xf32>
  return %r : tensor<3x5xf32>
}

// CHECK-LABEL: @softmax
// CHECK: arith.maxnumf
// CHECK: math.exp
// CHECK-NOT: math.exp
// CHECK: arith.addf {{.*}} : f32
// CHECK: arith.divf
// CHECK: arith.mulf
func.func @softmax(%x: tensor<?x3xf16>) -> tensor<?x3xf16> {
  %r = linalg.softmax dimension(0) ins(%x : tensor<?x3xf16>) outs(%x : tensor<?x3xf16>) -> tensor<?x3xf16>
  return %r : tensor<?x3xf16>
}

// CHECK-LABEL: @softmax_in_place
// CHECK-COUNT-3: memref.dealloc
func.func @softmax_in_place(%x: memref<?xf32>) {
  linalg.softmax dimension(0) ins(%x : memref<?xf32>) outs(%x : memref<?xf32>)
  return
}

// CHECK-LABEL: @makers
// CHECK-NOT: {{tensor\.(generate|splat|bitcast|concat|from_elements|rank)}}
// CHECK: return
func.func @makers(%n: index, %s: f32, %x: tensor<?x2xi32>, %none: tensor<0x2xf32>) -> (tensor<?x2xf32>, tensor<?x2xindex>, index) {
  %g = tensor.generate %n {
  ^bb0(%i: index, %j: index):
    %v = arith.subi %i, %j : index
    tensor.yield %v : index
  } : tensor<?x2xindex>
  %two = arith.constant 2.0 : f32
  %p = tensor.splat %s[%n] : tensor<?x2xf32>
  %b = tensor.bitcast %x : tensor<?x2xi32> to tensor<?x2xf32>
  %e = tensor.from_elements %s, %two, %two, %two : tensor<2x2xf32>
  %c = tensor.concat dim(0) %p, %b, %e, %none : (tensor<?x2xf32>, tensor<?x2xf32>, tensor<2x2xf32>, tensor<0x2xf32>) -> tensor<?x2xf32>
  %rank = tensor.rank %c : tensor<?x2xf32>
  return %c, %g, %rank : tensor<?x2xf32>, tensor<?x2xindex>, index
}

// CHECK-LABEL: @reshape
// CHECK: tensor.collapse_shape %x
// CHECK: tensor.expand_shape {{.*}} into tensor<?x2x?xf32>
// CHECK: tensor.expand_shape %one []
func.func @reshape(%x: tensor<4x6xf32>, %one: tensor<f32>) -> (tensor<?x2x?xf32>, tensor<1x?xf32>) {
  %shape = arith.constant dense<[3, 2, 4]> : tensor<3xi32>
  %ones = arith.constant dense<1> : tensor<2xindex>
  %r = tensor.reshape %x(%shape) : (tensor<4x6xf32>, tensor<3xi32>) -> tensor<?x2x?xf32>
  %s = tensor.reshape %one(%ones) : (tensor<f32>, tensor<2xindex>) -> tensor<1x?xf32>
  return %r, %s : tensor<?x2x?xf32>, tensor<1x?xf32>
}

// CHECK-LABEL: @indices
// CHECK-NOT: linearize_index
// CHECK: return
func.func @indices(%i: index, %n: index) -> (index, index, index, index) {
  %l = affine.linearize_index [%i, %n, %i] by (%n, 7) : index
  %d:3 = affine.delinearize_index %l into (100, 3, %n) : index, index, index
  return %l, %d#0, %d#1, %d#2 : index, index, index, index
}

// CHECK-LABEL: @unsigned
// CHECK: %[[BITS:.*]] = arith.bitcast %{{.*}} : f32 to i32
// CHECK: builtin.unrealized_conversion_cast %[[BITS]] : i32 to ui32
func.func @unsigned(%x: tensor<2xf32>) -> tensor<2xui32> {
  %r = tensor.bitcast %x : tensor<2xf32> to tensor<2xui32>
  return %r : tensor<2xui32>
}

// CHECK-LABEL: @large_splat
// CHECK-NEXT: %[[C:.*]] = arith.constant 2.5{{.*}} : f32
// CHECK-NEXT: tensor.empty() : tensor<3xf32>
// CHECK-NEXT: %[[PART:.*]] = linalg.generic
// CHECK: return %[[C]], %[[PART]]
func.func @large_splat(%i: index) -> (f32, tensor<3xf32>) {
  %c = arith.constant dense<0.25> : tensor<300x300xf32>
  %x = tensor.extract %c[%i, %i] : tensor<300x300xf32>
  %s = tensor.extract_slice %c[%i, 0] [1, 3] [1, 1] : tensor<300x300xf32> to tensor<3xf32>
  return %x, %s : f32, tensor<3xf32>
}
