// What the remarks say about each nest, and about the machine code of its inner loop.
// RUN: iree-lite-compile --remarks=backend,configure %s --cpu=znver4 -o /dev/null 2>&1 | filecheck %s
// RUN: iree-lite-compile --remarks=backend %s --cpu=x86-64 -o /dev/null 2>&1 | filecheck %s --check-prefix=NARROW
// RUN: iree-lite-compile --remarks=backend %s --cpu=neoverse-n1 -o /dev/null 2>&1 | filecheck %s --check-prefix=NARROW
// RUN: iree-lite-compile --remarks %s --cpu=znver4 --compile-to=vector -o /dev/null 2>&1 | filecheck %s --check-prefix=OURS
// RUN: not iree-lite-compile --remarks=vectorise %s 2>&1 | filecheck %s --check-prefix=MISSPELT

#id = affine_map<(i) -> (i)>
func.func @gather(%t: tensor<1000xf32>, %at: tensor<256xi32>, %out: tensor<256xf32>) -> tensor<256xf32> {
  %r = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]}
      ins(%at : tensor<256xi32>) outs(%out : tensor<256xf32>) {
  ^bb0(%a: i32, %o: f32):
    %i = arith.index_cast %a : i32 to index
    %x = tensor.extract %t[%i] : tensor<1000xf32>
    linalg.yield %x : f32
  } -> tensor<256xf32>
  return %r : tensor<256xf32>
}
func.func @scalar(%x: tensor<256xf32>, %start: tensor<f32>) -> tensor<f32> {
  %r = linalg.reduce ins(%x : tensor<256xf32>) outs(%start : tensor<f32>) dimensions = [0] (%a: f32, %o: f32) {
    %square = arith.mulf %o, %o : f32
    %next = arith.subf %a, %square : f32
    linalg.yield %next : f32
  }
  return %r : tensor<f32>
}
func.func @spill(%a: tensor<20x32xf32>, %b: tensor<32x64xf32>, %c: tensor<20x64xf32>) -> tensor<20x64xf32> {
  %r = linalg.matmul {lowering_config = {vector = [10, 64, 1], lane = 1}}
      ins(%a, %b : tensor<20x32xf32>, tensor<32x64xf32>) outs(%c : tensor<20x64xf32>) -> tensor<20x64xf32>
  return %r : tensor<20x64xf32>
}
func.func @clean(%a: tensor<24x32xf32>, %b: tensor<64x32xf32>, %c: tensor<24x64xf32>) -> tensor<24x64xf32> {
  %r = linalg.matmul_transpose_b {lowering_config = {tiles = [[2, 16, 0]], order = [1, 0, 2], vector = [2, 16, 1], lane = 1, stage = [1]}}
      ins(%a, %b : tensor<24x32xf32>, tensor<64x32xf32>) outs(%c : tensor<24x64xf32>) -> tensor<24x64xf32>
  return %r : tensor<24x64xf32>
}

// CHECK:      :10:8: remark: schedule for loops of 256: {{.*}}16 lanes along loop 0{{.*}} [--remarks=configure]
// CHECK-NEXT: :20:8: remark: schedule for loops of 256: {{.*}}no vectors
// CHECK-NEXT: :28:8: remark: schedule for loops of 20x64x32: {{.*}}register tile of 10x64x1
// CHECK-NEXT: :33:8: remark: schedule for loops of 24x64x32: operand 1 staged through a copy; tiles of 2x16x32; loop order 1 0 2;
// CHECK-NEXT: :28:8: remark: its inner loop, of {{[0-9]+}} instructions, spills registers (vector {{.*}} [--remarks=backend]
// CHECK-NEXT: :20:8: remark: its inner loop, of {{[0-9]+}} instructions, runs scalar
// CHECK-NEXT: :10:8: remark: its inner loop, of {{[0-9]+}} instructions, gathers (gather instructions:
// CHECK-NOT:  remark:

// NARROW:     :28:8: remark: its inner loop, {{.*}} spills registers
// NARROW-DAG: :20:8: remark: its inner loop, {{.*}} runs scalar
// NARROW-DAG: :10:8: remark: its inner loop, {{.*}} gathers lane by lane

// OURS:     :33:8: remark: operand 1 is staged [--remarks=stage-operands]
// OURS:     :33:8: remark: our copy of operand 1: vectorized along
// OURS:     :33:8: remark: vectorized along loop 1 with 16 lanes, in register tiles of 2x16x1 [--remarks=vectorize]

// MISSPELT: Did you mean vectorize
