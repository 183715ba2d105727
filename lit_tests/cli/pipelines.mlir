// DEFINE: %{opt} = iree-lite-opt --load-pass-plugin=%S/Inputs/passes.py

// Flags and pipelines run in the order typed, and a bare flag does not take the file for its value.
// RUN: %{opt} --divide="by=5 then-add=4" --pass-pipeline='builtin.module(func.func(divide{by=3}))' --divide %s \
// RUN:   --echo="sizes=3,5 peel label=x" --cpu=x86-64-v3 --strict-fp \
// RUN:   --mlir-print-ir-after=divide --mlir-print-ir-before=echo --mlir-timing 2>&1 | filecheck %s
// CHECK:      IR Dump After divide{by=5 then-add=4}
// CHECK:        arith.constant 24
// CHECK:      IR Dump After divide{by=3}
// CHECK:        arith.constant 8
// CHECK:      IR Dump After divide //
// CHECK:        arith.constant 4
// CHECK:      IR Dump Before echo{sizes=3,5 peel=true label=x}
// CHECK:      seen = "(3, 5) True x x86-64-v3 True"
// CHECK:      {{[0-9.]+}} s {{.*}} --divide
// CHECK:      100.0% total

// RUN: %{opt} %s --pass-pipeline='repeat{max=20}(divide,echo)' 2>&1 | filecheck %s --check-prefix=SETTLED
// SETTLED-NOT: still changing
// SETTLED:     seen = "(4, 8) False None znver4 False"
// SETTLED:     arith.constant 0

// RUN: %{opt} %s --pass-pipeline='repeat{max=2}(divide)' 2>&1 | filecheck %s --check-prefix=BOUNDED
// BOUNDED: warning: the IR was still changing when repeat{max=2} ended
// BOUNDED: arith.constant 25

// RUN: %{opt} --help | filecheck %s --check-prefix=HELP
// HELP-NOT: Unavailable
// HELP:     --annotate-dispatches
// HELP-NOT: Unavailable
// HELP:     --divide[="by=2 then-add=0"]
// HELP:     Divide each integer constant.

// A crash names its pass, and the reproducer has what that pass was given.
// RUN: rm -rf %t
// RUN: not %{opt} %s --divide --divide=by=0 --reproducer=%t 2>&1 | filecheck %s --check-prefix=CRASH
// CRASH-NOT:  Traceback
// CRASH:      error: internal error in --divide: ZeroDivisionError
// CRASH-NEXT: note: saved before.mlir
// RUN: filecheck %s --check-prefix=SAVED < %t/before.mlir
// SAVED: '--pass-pipeline=divide{by=0}' --cpu=znver4
// SAVED: arith.constant 50

// RUN: not %{opt} %s --corrupt --verify-each 2>&1 | filecheck %s --check-prefix=INVALID
// INVALID: internal error in --corrupt: the IR is no longer valid

func.func @f() -> i32 {
  %c = arith.constant 100 : i32
  %d = arith.addi %c, %c : i32
  return %d : i32
}
