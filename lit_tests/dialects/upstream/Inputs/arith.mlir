func.func @integers(%a: i32, %v: vector<4xi32>, %i: index) {
  %0 = arith.addi %a, %a overflow<nsw> : i32
  %1 = arith.divsi %v, %v exact : vector<4xi32>
  %2 = arith.remui %i, %i : index
  %3 = arith.shrui %a, %a : i32
  %4 = arith.cmpi ult, %v, %v {note} : vector<4xi32>
  %5 = arith.select %4, %v, %1 : vector<4xi1>, vector<4xi32>
  %6 = arith.cmpi eq, %i, %i : index
  %7 = arith.select %6, %v, %1 : vector<4xi32>
  %8 = arith.index_cast %v : vector<4xi32> to vector<4xindex>
  %9 = arith.index_castui %a nneg : i32 to index
  %10 = arith.extsi %v : vector<4xi32> to vector<4xi64>
  %11 = arith.extui %4 : vector<4xi1> to vector<4xi8>
  %12 = arith.trunci %v overflow<nuw> : vector<4xi32> to vector<4xi16>
  %13 = arith.sitofp %v : vector<4xi32> to vector<4xf32>
  %14 = arith.uitofp %a nneg : i32 to f64
  %15 = arith.bitcast %v : vector<4xi32> to vector<4xf32>
  %16, %17 = arith.mului_extended %a, %a : i32
  return
}
func.func @floats(%x: f32, %v: vector<4xf32>, %t: tensor<?xf32>, %n: i32) {
  %0 = arith.remf %x, %x fastmath<nnan> : f32
  %1 = arith.cmpf une, %v, %v fastmath<fast> {note} : vector<4xf32>
  %2 = arith.cmpf olt, %t, %t : tensor<?xf32>
  %3 = arith.truncf %v to_nearest_even fastmath<contract> : vector<4xf32> to vector<4xbf16>
  %4 = arith.truncf %x : f32 to f16
  %5 = arith.extf %3 fastmath<contract> : vector<4xbf16> to vector<4xf64>
  %6 = arith.fptosi %v : vector<4xf32> to vector<4xi8>
  %7 = arith.fptoui %x : f32 to i64
  %8 = math.erfc %v : vector<4xf32>
  %9 = math.isnan %v fastmath<ninf> : vector<4xf32>
  %10 = math.isinf %x : f32
  %11 = math.isfinite %x : f32
  %12 = math.clampf %x to [%0, %x] : f32
  %13 = math.fpowi %x, %n : f32, i32
  %14 = math.exp %v fastmath<afn> : vector<4xf32>
  %15 = math.fma %x, %x, %x : f32
  %16 = ub.poison : vector<4xf32>
  return
}
func.func @indices(%i: index, %n: index) {
  %0 = affine.apply affine_map<(d0, d1) -> (d0 - d1 * 2 - 3)>(%i, %n) {note}
  %1 = affine.apply affine_map<(d0)[s0] -> (d0 * s0 + d0 floordiv (s0 + 1))>(%i)[%n]
  %2 = affine.min affine_map<(d0) -> (-d0 + 7, (d0 - 1) mod 4, -(d0 ceildiv 2))>(%i)
  %3 = affine.max affine_map<()[s0] -> (0, s0)>()[%n]
  %4 = affine.linearize_index disjoint [%i, %0] by (%n, 4) : index
  %5 = affine.linearize_index [%i, %0] by (4) : index
  %6, %7 = affine.delinearize_index %4 into (%n, 4) : index, index
  return
}
