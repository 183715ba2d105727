func.func @wide(%a: i32, %b: i32) -> (i32, i1, i32, i32, i32, i32, ui32) {
  %sum, %carry = arith.addui_extended %a, %b : i32, i1
  %low, %high = arith.mulsi_extended %a, %b : i32
  %ulow, %uhigh = arith.mului_extended %a, %b : i32
  %unsigned = builtin.unrealized_conversion_cast %a : i32 to ui32
  return %sum, %carry, %low, %high, %ulow, %uhigh, %unsigned : i32, i1, i32, i32, i32, i32, ui32
}
func.func @floats(%a: f32, %b: f32, %n: i32) -> (f32, f32, f32, complex<f32>) {
  %less = arith.cmpf olt, %a, %b : f32
  %least = arith.select %less, %a, %b : f32
  %one = arith.constant 1.0 : f32
  %limit = arith.addf %least, %one : f32
  %clamped = math.clampf %a to [%least, %limit] : f32
  %power = math.fpowi %a, %n : f32, i32
  %z = complex.constant [0.5 : f32, -1.0 : f32] : complex<f32>
  %w = complex.powi %z, %n : complex<f32>, i32
  return %least, %clamped, %power, %w : f32, f32, f32, complex<f32>
}
func.func @indices(%i: index, %j: index) -> (index, index, index, index) {
  %least = affine.min affine_map<(i, j) -> (i, j - 1)>(%i, %j)
  %linear = affine.linearize_index [%i, %j] by (100, 100) : index
  %row, %column = affine.delinearize_index %linear into (2000, 7) : index, index
  return %least, %linear, %row, %column : index, index, index, index
}
func.func @pairs(%total: i32, %a: i32, %b: i32) -> i32 {
  %pairs = iree_lite.pair_dot %total, %a, %b : (i32, i32, i32) -> i32
  %nibbles = iree_lite.nibble_dot %pairs, %a, %b : (i32, i32, i32) -> i32
  %r = iree_lite.dot %nibbles, %a as ui8, %b as si8 : (i32, i32, i32) -> i32
  return %r : i32
}
func.func private @double(%x: i32) -> i32 {
  %y = arith.addi %x, %x : i32
  return %y : i32
}
func.func @control(%x: i32, %i: index) -> i32 {
  %limit = arith.constant 1000 : i32
  %one = arith.constant 1 : i32
  %grown = scf.while (%value = %one) : (i32) -> i32 {
    %small = arith.cmpi slt, %value, %limit : i32
    scf.condition(%small) %value : i32
  } do {
  ^bb0(%value: i32):
    %next = func.call @double(%value) : (i32) -> i32
    scf.yield %next : i32
  }
  %chosen = scf.index_switch %i -> i32
  case -1 {
    %garbage = ub.poison : i32
    scf.yield %garbage : i32
  }
  default {
    %sum = scf.execute_region -> i32 {
      %sum = arith.addi %grown, %x : i32
      scf.yield %sum : i32
    }
    scf.yield %sum : i32
  }
  %large = arith.cmpi sge, %grown, %limit : i32
  cf.assert %large, "the loop ended early"
  cf.cond_br %large, ^switch, ^done(%x : i32)
^switch:
  cf.switch %x : i32, [default: ^other, 0: ^done(%one : i32)]
^other:
  cf.br ^done(%chosen : i32)
^done(%result: i32):
  return %result : i32
}
func.func @scales(%x: f32, %scale: f8E8M0FNU) -> (f4E2M1FN, f32) {
  %small = arith.scaling_truncf %x, %scale : f32, f8E8M0FNU to f4E2M1FN
  %wide = arith.scaling_extf %small, %scale : f4E2M1FN, f8E8M0FNU to f32
  return %small, %wide : f4E2M1FN, f32
}
func.func @borrow(%a: i32, %b: i32) -> (i32, i1) {
  %difference, %borrow = arith.subui_extended %a, %b : i32, i1
  return %difference, %borrow : i32, i1
}

func.func @view_as_words(%bytes: tensor<3x8xi8>) -> tensor<3x2xi32> {
  %words = iree_lite.view_as_words %bytes : tensor<3x8xi8> to tensor<3x2xi32>
  return %words : tensor<3x2xi32>
}
