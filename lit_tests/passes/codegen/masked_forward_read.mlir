// What a vectorizer makes of a reversal if it takes it for a forward load. It must mean just what it says.
// RUN: iree-lite-run %s --check --input="2x5xf32=[0 1 2 3 4][5 6 7 8 9]" --expected_output="2x1x3xf32=2 3 4 7 8 9"

func.func @forward(%x: tensor<2x5xf32>) -> tensor<2x1x3xf32> {
  %first = arith.constant 0 : i32
  %pad = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %cube = tensor.expand_shape %x [[0, 1], [2]] output_shape [1, 2, 5] : tensor<2x5xf32> into tensor<1x2x5xf32>
  %e = tensor.empty() : tensor<2x1x3xf32>
  %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%all = %e) -> tensor<2x1x3xf32> {
    %live = vector.constant_mask [1, 1, 3] : vector<1x1x4xi1>
    %rows = vector.broadcast %i : index to vector<1x1x4xindex>
    %flat = vector.shape_cast %rows : vector<1x1x4xindex> to vector<4xindex>
    %row = vector.extractelement %flat[%first : i32] : vector<4xindex>
    %v = vector.transfer_read %cube[%c0, %row, %c2], %pad, %live {in_bounds = [true, true, true]} : tensor<1x2x5xf32>, vector<1x1x4xf32>
    %old = tensor.extract_slice %all[%i, 0, 0] [1, 1, 3] [1, 1, 1] : tensor<2x1x3xf32> to tensor<1x1x3xf32>
    %new = vector.transfer_write %v, %old[%c0, %c0, %c0], %live {in_bounds = [true, true, true]} : vector<1x1x4xf32>, tensor<1x1x3xf32>
    %next = tensor.insert_slice %new into %all[%i, 0, 0] [1, 1, 3] [1, 1, 1] : tensor<1x1x3xf32> into tensor<2x1x3xf32>
    scf.yield %next : tensor<2x1x3xf32>
  }
  return %r : tensor<2x1x3xf32>
}
