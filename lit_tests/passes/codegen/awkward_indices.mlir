// RUN: iree-lite-compile %s --cpu=x86-64-v3 --compile-to=vector | filecheck %s
// RUN: iree-lite-run %s --check

#line = {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}

// A loop that was flattened is split again, so that each row is loaded and reversed.
// CHECK-LABEL: @flattened_reverse
// CHECK-NOT: vector.gather
// CHECK: vector.shuffle
// CHECK-NOT: vector.gather
func.func @flattened_reverse(%x: tensor<5x20xf32>) -> tensor<100xf32> {
  %e = tensor.empty() : tensor<100xf32>
  %r = linalg.generic #line outs(%e : tensor<100xf32>) {
  ^bb0(%_: f32):
    %i = linalg.index 0 : index
    %row, %column = affine.delinearize_index %i into (5, 20) : index, index
    %last = arith.constant 19 : index
    %mirrored = arith.subi %last, %column : index
    %a = tensor.extract %x[%row, %mirrored] : tensor<5x20xf32>
    linalg.yield %a : f32
  } -> tensor<100xf32>
  return %r : tensor<100xf32>
}

// CHECK-LABEL: @narrow_offsets
// CHECK: arith.remui {{.*}} : vector<8xi32>
// CHECK: vector.gather
func.func @narrow_offsets(%x: tensor<3x7xf32>) -> tensor<1000xf32> {
  %e = tensor.empty() : tensor<1000xf32>
  %r = linalg.generic {iterator_types = ["parallel"], indexing_maps = [
      affine_map<(i) -> (i mod 3, (i - 500) floordiv 170 + 3)>, affine_map<(i) -> (i)>]}
      ins(%x : tensor<3x7xf32>) outs(%e : tensor<1000xf32>) {
  ^bb0(%a: f32, %_: f32):
    linalg.yield %a : f32
  } -> tensor<1000xf32>
  return %r : tensor<1000xf32>
}

// The rows of a border are stored without a masked load.
// CHECK-LABEL: @padded_rows
// CHECK-NOT: xi1>
// CHECK: return
func.func @padded_rows(%x: tensor<6x64xi8>, %v: i8) -> tensor<11x64xi8> {
  %r = tensor.pad %x low[2, 0] high[3, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %v : i8
  } : tensor<6x64xi8> to tensor<11x64xi8>
  return %r : tensor<11x64xi8>
}

// An index that comes from data is a vector, even where its axis has one element and it must be 0.
// CHECK-LABEL: @unit_axis
// CHECK: vector.gather
func.func @unit_axis(%x: tensor<8x1xf32>, %any: tensor<16xi32>) -> tensor<16xf32> {
  %e = tensor.empty() : tensor<16xf32>
  %r = linalg.generic {iterator_types = ["parallel"], indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>]}
      ins(%any : tensor<16xi32>) outs(%e : tensor<16xf32>) {
  ^bb0(%a: i32, %_: f32):
    %i = linalg.index 0 : index
    %row = affine.apply affine_map<(i) -> (i floordiv 2)>(%i)
    %zero = arith.xori %a, %a : i32
    %column = arith.index_cast %zero : i32 to index
    %v = tensor.extract %x[%row, %column] : tensor<8x1xf32>
    linalg.yield %v : f32
  } -> tensor<16xf32>
  return %r : tensor<16xf32>
}
