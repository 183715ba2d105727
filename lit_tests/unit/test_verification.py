"""Invalid uses of upstream ops: each gets its own message, and iree-opt rejects it too."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from iree_lite.dialects import new_context
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.parsing import parse_module
from iree_lite.support.verification import verify

HEADER = (
    "func.func @f(%i: index, %x: f32, %c: i1, %u: ui8, %t: tensor<4x6xf32>, %m: memref<4x6xf32>,"
    " %s: memref<4x6xf32, strided<[1, 4]>>, %v: vector<4xf32>, %k: vector<2xi1>) {\n"
)
PAD = "{ ^bb0(%a: index, %b: index): tensor.yield %s } : tensor<4x6xf32> to"
INVALID = [
    ("%a = arith.negf %a : f32", "operand #0 (%a) does not dominate"),
    ("%a = arith.negf %b : f32 %b = arith.negf %x : f32", "does not dominate"),
    ("%a = scf.execute_region -> f32 { scf.yield %a : f32 }", "does not dominate"),
    ("cf.cond_br %c, ^a, ^b ^a: %d = arith.negf %x : f32 cf.br ^b ^b: arith.negf %d : f32", "not dominate"),
    ("func.func @g() -> f32 { return %x : f32 }", "does not dominate"),
    ("cf.br ^a(%x : f32) ^a(%d: i32):", "have types [f32], but must have [i32]"),
    ("arith.negf %x : f32 ^a:", "ends a block, but is not a terminator"),
    ("call @missing() : () -> ()", "@missing is not a function"),
    ("call @f() : () -> ()", "operands have types []"),
    ("return } func.func private @f() func.func @g() {", "redefines the symbol @f"),
    ("return } func.func @g() func.func @h() {", "without a body must be private"),
    ("memref.get_global @f : memref<f32>", "@f is not a memref.global"),
    ("arith.addi %u, %u : ui8", "needs signless integers"),
    ("arith.truncf %x : f32 to f64", "f64 must be narrower than f32"),
    ("arith.extf %v : vector<4xf32> to vector<2xf64>", "cannot change the shape"),
    ("arith.index_cast %c : i1 to i32", "between index and an integer"),
    ("arith.select %k, %v, %v : vector<2xi1>, vector<4xf32>", "must have [vector<4xi1>,"),
    ("affine.apply affine_map<(d0) -> (d0, d0)>(%i)", "a map with one result"),
    ("affine.delinearize_index %i into (2, 3, 4) : index", "basis element for each index"),
    ("scf.if %c -> f32 { scf.yield %x : f32 }", "needs an else region"),
    ("scf.if %c { scf.yield %x : f32 }", "yielded values have types [f32]"),
    ("scf.for %j = %i to %i step %i iter_args(%a = %x) -> f32 {}", "yielded values have types []"),
    ("scf.while : () -> () { scf.condition(%c) %x : f32 } do { scf.yield }", "values of scf.condition"),
    (
        "scf.forall (%j) in (2) { scf.forall.in_parallel { tensor.parallel_insert_slice %t into"
        " %t[0, 0] [4, 6] [1, 1] : tensor<4x6xf32> into tensor<4x6xf32> } }",
        "only insert into the loop's shared outputs",
    ),
    ("tensor.empty() : tensor<?xf32>", "needs 1 dynamic sizes"),
    ("tensor.extract %t[%i] : tensor<4x6xf32>", "needs 2 indices"),
    ("tensor.insert %x into %t[] : tensor<4x6xf32>", "needs 2 indices"),
    ("tensor.cast %t : tensor<4x6xf32> to tensor<4x6xi32>", "element types"),
    ("tensor.from_elements %x : tensor<2xf32>", "cannot fill"),
    ("tensor.extract_slice %t[0] [4] [1] : tensor<4x6xf32> to tensor<4xf32>", "needs 2 offsets"),
    ("tensor.extract_slice %t[0, 2] [4, 3] [1, 2] : tensor<4x6xf32> to tensor<4x3xf32>", "reaches index 6"),
    ("tensor.extract_slice %t[0, 0] [2, 3] [1, 1] : tensor<4x6xf32> to tensor<3xf32>", "sizes [2, 3]"),
    ("tensor.insert_slice %t into %t[1, 0] [4, 6] [1, 1] : tensor<4x6xf32> into tensor<4x6xf32>", "index 4"),
    (f"tensor.pad %t low[1, 0] high[0, 0] {PAD.replace('%s', '%x : f32')} tensor<4x6xf32>", "to [5, 6]"),
    (f"tensor.pad %t low[1, 0] high[0, 0] {PAD.replace('%s', '%c : i1')} tensor<5x6xf32>", "yielded values"),
    ("tensor.collapse_shape %t [[0, 1]] : tensor<4x6xf32> into tensor<25xf32>", "collapses to [24]"),
    (
        "tensor.expand_shape %t [[0], [1, 2]] output_shape [4, 3, 2]"
        " : tensor<4x6xf32> into tensor<4x2x3xf32>",
        "output_shape [4, 3, 2] does not match",
    ),
    ("memref.load %m[%i] : memref<4x6xf32>", "needs 2 indices"),
    ("memref.alloc() alignment = 3 : memref<f32>", "not a power of 2"),
    ("memref.cast %m : memref<4x6xf32> to memref<4x6xf32, strided<[1, 4]>>", "layouts of"),
    ("memref.subview %m[1, 0] [2, 6] [1, 1] : memref<4x6xf32> to memref<2x6xf32>", "[6, 1], offset: 6>"),
    ("memref.transpose %m (i, j) -> (j, i) : memref<4x6xf32> to memref<6x4xf32>", "strided<[1, 6]>"),
    (
        "memref.collapse_shape %s [[0, 1]] : memref<4x6xf32, strided<[1, 4]>> into memref<24xf32>",
        "contiguous",
    ),
    ("vector.load %s[%i, %i] : memref<4x6xf32, strided<[1, 4]>>, vector<4xf32>", "last stride is 1"),
    ("vector.maskedstore %m[%i, %i], %k, %v : memref<4x6xf32>, vector<2xi1>, vector<4xf32>", "needs a mask"),
    ("vector.transfer_read %t[%i], %x : tensor<4x6xf32>, vector<4xf32>", "needs 2 indices"),
    ("vector.broadcast %v : vector<4xf32> to vector<4x2xf32>", "cannot broadcast"),
    ("vector.extract %v[4] : f32 from vector<4xf32>", "position 4 is outside"),
    ("vector.shape_cast %v : vector<4xf32> to vector<5xf32>", "number of elements"),
    ("vector.constant_mask [5] : vector<4xi1>", "do not fit"),
    ("vector.reduction <xor>, %v : vector<4xf32> into f32", "does not apply to f32"),
]


def program(body):
    return f"{HEADER}{body}\nreturn }}\n"


@pytest.mark.parametrize(("body", "message"), INVALID, ids=lambda value: value[:30])
def test_rejected(body, message):
    module = parse_module(new_context(), program(body), "in.mlir")
    with pytest.raises(CompileError, match=rf"^in\.mlir:2:\d+: error: '[\w.]+' op .*{re.escape(message)}"):
        verify(module)


def test_iree_opt_rejects_them_too():
    text = "// -----\n".join(program(body) for body, _ in INVALID)
    command = [Path(sys.executable).with_name("iree-opt"), "--split-input-file"]
    result = subprocess.run(command, input=text, text=True, capture_output=True)
    assert result.returncode == 1
    assert "func.func" not in result.stdout
