// RUN: iree-lite-opt %s --check-semantics --split-input-file --verify-diagnostics -o /dev/null
// RUN: not iree-lite-opt %s --check-semantics=strict 2>&1 | filecheck %s
// CHECK: error: @calls_out is unchecked

func.func private @elsewhere(f32) -> f32

// expected-warning @below {{@calls_out is unchecked: func.call: the function is only declared}}
func.func @calls_out(%x: f32) -> f32 {
  %y = func.call @elsewhere(%x) : (f32) -> f32
  return %y : f32
}

// -----

// expected-warning @below {{@always_outside is unchecked: tensor.extract: index [4] is out of bounds}}
func.func @always_outside(%x: tensor<4xf32>) -> f32 {
  %c4 = arith.constant 4 : index
  %y = tensor.extract %x[%c4] : tensor<4xf32>
  return %y : f32
}

// -----

// expected-warning @below {{@nothing_defined is unchecked: every element that it gives is undefined}}
func.func @nothing_defined() -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  return %empty : tensor<4xf32>
}

// -----

// expected-warning @below {{@endless_while is unchecked: scf.while: a loop had not ended after}}
func.func @endless_while(%go: i1) -> i1 {
  %true = arith.constant true
  scf.while : () -> () {
    scf.condition(%true)
  } do {
    scf.yield
  }
  return %go : i1
}

// -----

// expected-warning @below {{@endless_branch is unchecked: func.func: a loop had not ended after}}
func.func @endless_branch() {
  cf.br ^again
^again:
  cf.br ^again
}
