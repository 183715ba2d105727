// In code that never runs, sizes may fold to negative numbers and slices may lie outside. The IR stays valid.
// RUN: iree-lite-opt %s --tile=sizes=2 --vectorize --bufferize --plan-memory --canonicalize \
// RUN:   --verify-each --check-semantics=strict -o %t
// RUN: iree-opt %t -o /dev/null
// RUN: iree-lite-run %s --check

!t = tensor<3xi32>
!part = tensor<?xi32>

func.func @no_trips(%x: !t) -> !t {
  %c3 = arith.constant 3 : index
  %c5 = arith.constant 5 : index
  %r = scf.for %i = %c5 to %c3 step %c3 iter_args(%all = %x) -> !t {
    %n = affine.min affine_map<(i) -> (3, 3 - i)>(%i)
    %old = tensor.extract_slice %all[%i] [%n] [1] : !t to !part
    %e = tensor.empty(%n) : !part
    %new = linalg.copy ins(%old : !part) outs(%e : !part) -> !part
    %next = tensor.insert_slice %new into %all[0] [%n] [1] : !part into !t
    scf.yield %next : !t
  }
  return %r : !t
}

func.func @guarded(%x: !t, %y: !t) -> !t {
  %c2 = arith.constant 2 : index
  %fits = arith.cmpi slt, %c2, %c2 : index
  %r = scf.if %fits -> !t {
    %part = tensor.extract_slice %x[%c2] [3] [1] : !t to !t
    %new = linalg.copy ins(%part : !t) outs(%y : !t) -> !t
    scf.yield %new : !t
  } else {
    scf.yield %y : !t
  }
  return %r : !t
}
