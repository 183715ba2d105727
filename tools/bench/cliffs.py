"""Programs off the usual path, for any shape: rarer math, ops along rows, narrow types, odd transposes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from ml_dtypes import bfloat16

from bench import programs
from bench.programs import Function, Program, tensor

_LOWEST = "0xFF800000"


def _math(
    shape: programs.Shape,
    body: str,
    numpy: Callable[..., np.ndarray],
    domain: tuple[float, float],
    element: str = "f32",
    names: str = "x",
) -> Program:
    type, dtype = tensor(shape, element), f"float{element[1:]}"
    f = Function(**dict.fromkeys(names, type))
    axes = ",".join(["ij"] * len(names))
    text = f.returning(f.generic(f"{axes}->ij", [*(f"%{name}" for name in names), f.empty(type)], body))
    return Program(
        text, 0, numpy, inputs=lambda random: [random.uniform(*domain, shape).astype(dtype) for _ in names]
    )


def atan2(*shape: int) -> Program:
    return _math(shape, "%y = math.atan2 %a, %b : f32", np.arctan2, (-4, 4), names="xz")


def tan(*shape: int) -> Program:
    return _math(shape, "%y = math.tan %a : f32", np.tan, (-1.5, 1.5))


def exp_f64(*shape: int) -> Program:
    return _math(shape, "%y = math.exp %a : f64", np.exp, (-3, 3), "f64")


def log10_cbrt_sinh_asin(*shape: int) -> Program:
    body = "".join(f"%{name} = math.{name} %a : f32; " for name in ("log10", "cbrt", "sinh", "asin"))
    body += "%two = arith.addf %log10, %cbrt : f32; %three = arith.addf %two, %sinh : f32; "
    body += "%y = arith.addf %three, %asin : f32"
    return _math(shape, body, lambda x: np.log10(x) + np.cbrt(x) + np.sinh(x) + np.arcsin(x), (0.01, 0.99))


def argmax_rows(rows: int, columns: int) -> Program:
    """As torch-mlir writes it."""
    f = Function(x=tensor([rows, columns]))
    best, where = f.filled(tensor([rows]), _LOWEST), f.filled(tensor([rows], "i64"), "0")
    text = f"""linalg.generic {{iterator_types = ["parallel", "reduction"], indexing_maps = [
        affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>, affine_map<(i, k) -> (i)>]}}
        ins({f.typed("%x")}) outs({f.typed(best, where)}) {{
      ^bb0(%a: f32, %best: f32, %where: i64):
        %k = linalg.index 1 : index
        %here = arith.index_cast %k : index to i64
        %larger = arith.maximumf %a, %best : f32
        %wins = arith.cmpf ogt, %a, %best : f32
        %place = arith.select %wins, %here, %where : i64
        linalg.yield %larger, %place : f32, i64
      }} -> ({f.types[best]}, {f.types[where]})"""
    _, places = f.op_with_results(text, f.types[best], f.types[where])
    return Program(f.returning(places), 0, lambda x: x.argmax(1))


def _comparator(predicate: str) -> str:
    compare = f"%first = arith.cmpf {predicate}, %a, %b : f32"
    return f"{{ ^bb0(%a: f32, %b: f32):\n {compare}\n iree_linalg_ext.yield %first : i1 }}"


def sort_small_rows(rows: int, columns: int) -> Program:
    type = tensor([rows, columns])
    f = Function(x=type)
    operands = f"ins({f.typed('%x')}) outs({f.typed(f.empty(type))})"
    result = f.op(f"iree_linalg_ext.sort dimension(1) {operands} {_comparator('olt')} -> {type}", type)
    return Program(f.returning(result), 0, np.sort)


def topk_large_k(rows: int, columns: int, k: int) -> Program:
    f = Function(x=tensor([rows, columns]))
    best, where = f.filled(tensor([rows, k]), _LOWEST), f.filled(tensor([rows, k], "i32"), str(2**31 - 1))
    operands, types = f"ins({f.typed('%x')}) outs({f.typed(best, where)})", (f.types[best], f.types[where])
    text = f"iree_linalg_ext.topk dimension(1) {operands} {_comparator('ogt')} -> {', '.join(types)}"

    def numpy(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = np.argpartition(x, -k)[:, -k:]
        places = np.take_along_axis(places, np.argsort(-np.take_along_axis(x, places, 1)), 1)
        return np.take_along_axis(x, places, 1), places.astype(np.int32)

    def inputs(random: np.random.Generator) -> list[np.ndarray]:
        return [random.permutation(rows * columns).reshape(rows, columns).astype(np.float32)]

    return Program(f.returning(*f.op_with_results(text, *types)), 0, numpy, inputs=inputs)


def row_swap_loop(rows: int, columns: int, steps: int) -> Program:
    """Row i is swapped with row pivots[i], for each i in turn, as after an LU factorization."""
    whole, row = tensor([rows, columns]), tensor([columns])
    f = Function(x=whole, pivots=tensor([steps], "i32"))
    first, last, one = (f.op(f"arith.constant {n} : index", "index") for n in (0, steps, 1))
    box = f"[1, {columns}] [1, 1]"
    loop = f"""scf.for %i = {first} to {last} step {one} iter_args(%all = %x) -> ({whole}) {{
        %pivot = tensor.extract %pivots[%i] : {f.types["%pivots"]}
        %j = arith.index_cast %pivot : i32 to index
        %upper = tensor.extract_slice %all[%i, 0] {box} : {whole} to {row}
        %lower = tensor.extract_slice %all[%j, 0] {box} : {whole} to {row}
        %half = tensor.insert_slice %lower into %all[%i, 0] {box} : {row} into {whole}
        %both = tensor.insert_slice %upper into %half[%j, 0] {box} : {row} into {whole}
        scf.yield %both : {whole}
      }}"""

    def numpy(x: np.ndarray, pivots: np.ndarray) -> np.ndarray:
        order = list(range(rows))
        for i, j in enumerate(pivots.tolist()):
            order[i], order[j] = order[j], order[i]
        return x[order]

    def inputs(random: np.random.Generator) -> list[np.ndarray]:
        pivots = random.integers(np.arange(steps), rows).astype(np.int32)
        return [random.standard_normal((rows, columns), np.float32), pivots]

    return Program(f.returning(f.op(loop, whole)), 0, numpy, inputs=inputs)


def matmul_bf16_accumulate(m: int, n: int, k: int) -> Program:
    """The inputs are small integers, so that the sums are exact in any order."""
    f = Function(x=tensor([m, k], "bf16"), w=tensor([k, n], "bf16"))
    return Program(
        f.returning(f.named("linalg.matmul", ["%x", "%w"], f.filled(tensor([m, n], "bf16"), "0.0"))),
        2 * m * n * k,
        lambda x, w: (x.astype(np.float32) @ w.astype(np.float32)).astype(bfloat16),
        inputs=lambda random: [random.integers(-1, 2, shape).astype(bfloat16) for shape in ((m, k), (k, n))],
    )


def matvec_f32(rows: int, columns: int) -> Program:
    f = Function(w=tensor([rows, columns]), x=tensor([columns]))
    return Program(f.returning(f.named("linalg.matvec", ["%w", "%x"], f.zeros(tensor([rows])))), 0, np.matmul)


def dequant_f16_matvec(rows: int, groups: int, group: int) -> Program:
    """8-bit weights are scaled to f16 by groups, and multiply an f16 vector. The sums are in f32."""
    shape = [rows, groups, group]
    f = Function(w=tensor(shape, "i8"), scale=tensor(shape[:2], "f16"), x=tensor(shape[1:], "f16"))
    body = "%whole = arith.sitofp %a : i8 to f16; %y = arith.mulf %whole, %b : f16"
    weights = f.generic("ngk,ng->ngk", ["%w", "%scale", f.empty(tensor(shape, "f16"))], body)
    body = (
        "%p = arith.extf %a : f16 to f32; %q = arith.extf %b : f16 to f32; "
        "%product = arith.mulf %p, %q : f32; %y = arith.addf %product, %c : f32"
    )
    text = f.returning(f.generic("gk,ngk->n", ["%x", weights, f.zeros(tensor([rows]))], body))

    def numpy(w: np.ndarray, scale: np.ndarray, x: np.ndarray) -> np.ndarray:
        return (w * scale.astype(np.float32)[..., None]).reshape(rows, -1) @ x.astype(np.float32).ravel()

    def inputs(random: np.random.Generator) -> list[np.ndarray]:
        scales, x = random.uniform(0.005, 0.02, shape[:2]), random.normal(size=shape[1:])
        return [random.integers(-128, 128, shape, np.int8), scales.astype(np.float16), x.astype(np.float16)]

    # NumPy's version does not round the weights to f16.
    return Program(text, 0, numpy, inputs=inputs, tolerance=2e-3)


def transpose_odd(rows: int, columns: int) -> Program:
    return replace(programs.transpose_trunc(rows, columns), numpy=lambda x: x.T.astype(bfloat16, order="C"))


SIZES: dict[Callable[..., Program], list[tuple[int, ...]]] = {
    argmax_rows: [(77, 131), (1024, 1000), (8, 128256)],
    atan2: [(37, 131), (512, 512), (1500, 1111)],
    dequant_f16_matvec: [(200, 12, 32), (1024, 32, 64), (4096, 32, 128)],
    exp_f64: [(37, 131), (512, 512), (1500, 1111)],
    log10_cbrt_sinh_asin: [(37, 131), (256, 512), (1500, 1111)],
    matmul_bf16_accumulate: [(61, 67, 93), (256, 256, 256), (512, 768, 384)],
    matvec_f32: [(200, 333), (4096, 1000), (4096, 4096)],
    row_swap_loop: [(64, 67, 48), (512, 256, 256), (2048, 1000, 1024)],
    sort_small_rows: [(1000, 7), (8192, 16), (4096, 50)],
    tan: [(37, 131), (512, 512), (1500, 1111)],
    topk_large_k: [(16, 1000, 100), (2, 32000, 1000), (1, 128256, 5000)],
    transpose_odd: [(131, 77), (1000, 777), (2049, 3001)],
}
