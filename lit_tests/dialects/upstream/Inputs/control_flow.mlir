func.func private @declared(i32 {llvm.signext}, f32) -> (f32 {note.first}, f32) attributes {llvm.emit_c_interface}
func.func @loops(%n: index, %x: f32, %c: i1, %k: i32) -> f32 {
  %0 = scf.for %i = %n to %n step %n iter_args(%sum = %x) -> (f32) {
    %1, %2 = func.call @declared(%k, %sum) : (i32, f32) -> (f32, f32)
    scf.yield %2 : f32
  } {note}
  scf.for %j = %k to %k step %k : i32 {
  }
  %3 = scf.if %c -> (f32) {
    scf.yield %0 : f32
  } else {
    scf.yield %x : f32
  }
  %4 = scf.while (%before = %x) : (f32) -> i32 {
    scf.condition(%c) %k : i32
  } do {
  ^bb0(%after: i32):
    scf.yield %x : f32
  }
  scf.execute_region {
    scf.yield
  }
  %5 = scf.index_switch %n -> f32
  case 2 {
    scf.yield %x : f32
  }
  default {
    scf.yield %3 : f32
  }
  return %5 : f32
}
func.func @forall(%t: tensor<8x8xf32>, %row: tensor<8xf32>, %n: index) {
  %0 = scf.forall (%i) = (1) to (%n) step (2) shared_outs(%out = %t) -> (tensor<8x8xf32>) {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %row into %out[%i, 0] [1, 8] [1, 1] : tensor<8xf32> into tensor<8x8xf32>
    }
  } {note}
  scf.forall (%j, %k) in (4, %n) {
  }
  return
}
func.func @branches(%c: i1, %k: i32) -> i32 {
  cf.assert %c, "never"
  cf.cond_br %c, ^defines, ^leaves(%k : i32)
^uses:
  cf.br ^leaves(%later : i32)
^defines:
  %later = arith.addi %k, %k : i32
  cf.switch %k : i32, [
    default: ^uses,
    3: ^defines
  ]
^leaves(%result: i32):
  return %result : i32
}
