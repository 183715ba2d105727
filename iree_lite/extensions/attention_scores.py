"""One score of attention: what the body reads for it, its weight, and whether a mask can make that zero."""

from math import e, inf, log, log2
from typing import cast

from xdsl.dialects.builtin import f32, f64, i32
from xdsl.ir import Attribute, Operation, SSAValue

from iree_lite.analysis.index import Index, Symbol
from iree_lite.analysis.lanewise import DIVISIONS, is_lanewise
from iree_lite.analysis.values import MAX_SIZE, Facts, bits_of, constant_of, element_of, is_integer
from iree_lite.dialects.linalg_ext import AttentionOp, IndexOp
from iree_lite.dialects.linalg_ext.attention import MASK
from iree_lite.dialects.upstream import arith, math, tensor
from iree_lite.rewrite.builder import Builder

_UNDERFLOW = {f32: -106.0, f64: -746.0}
"""A score that is further below the peak has a weight of 0."""
_POWER_OF_TWO = (1, 0.693147, 0.24022248, 0.055507112, 0.009671195, 0.0013269234)
"""2^x from -0.5 to 0.5, within 1e-7. The coefficients rise in degree."""
_LEAST_EXPONENT, _BIAS = -152, 127
"""2 to the first power rounds to 0 in f32. The second is the bias of its exponent."""
_ROUNDER = 1.5 * 2**23 - _LEAST_EXPONENT
"""Adding this to an exponent rounds it, and leaves in the low bits how far it is above the least."""


def compute_type(op: AttentionOp) -> Attribute:
    floats = [value.type for value in op.operands if not is_integer(element_of(value.type))]
    return f64 if max(map(bits_of, floats)) > 32 else f32


def _short_exponential(b: Builder, x: SSAValue) -> SSAValue:
    """exp(x) for an f32 that is not positive, in half the instructions of math.exp."""

    def multiply_add(first: SSAValue, second: SSAValue, addend: SSAValue) -> SSAValue:
        return b.binary(arith.AddfOp, b.binary(arith.MulfOp, first, second), addend)

    least, to_base_2, rounder = (b.constant(n, f32) for n in (_LEAST_EXPONENT * log(2), log2(e), _ROUNDER))
    x = b.select(b.cmpf("olt", x, least), least, x)
    rounded = multiply_add(x, to_base_2, rounder)
    fraction = multiply_add(x, to_base_2, b.binary(arith.SubfOp, rounder, rounded))
    # The two factors are shifted against each other, so that both are normal where the product is not.
    power, *coefficients = (
        b.constant(n * 2.0 ** (_LEAST_EXPONENT + _BIAS), f32) for n in reversed(_POWER_OF_TWO)
    )
    for coefficient in coefficients:
        power = multiply_add(power, fraction, coefficient)
    scale = b.binary(arith.ShLIOp, b.cast(arith.BitcastOp, rounded, i32), b.constant(23, i32))
    return b.binary(arith.MulfOp, power, b.cast(arith.BitcastOp, scale, f32))


def has_no_weight(b: Builder, score: SSAValue, peak: SSAValue) -> SSAValue:
    return b.cmpf("olt", b.binary(arith.SubfOp, score, peak), b.constant(_UNDERFLOW[score.type], score.type))


def weight(b: Builder, score: SSAValue, peak: SSAValue) -> SSAValue:
    """exp(score - peak). It avoids underflows, which take some CPUs very long."""
    gap = b.binary(arith.SubfOp, score, peak)
    if score.type == f32:
        return _short_exponential(b, gap)
    vanishes, zero = has_no_weight(b, score, peak), b.constant(0.0, score.type)
    return b.select(vanishes, zero, b.unary(math.ExpOp, b.select(vanishes, zero, gap)))


def _keeps_order(op: Operation, number: int) -> bool:
    """Whether an op's result never falls when one of its operands rises."""
    if isinstance(op, arith.MulfOp) or (isinstance(op, arith.DivfOp) and number == 0):
        return 0 < (constant_of(op.operands[1 - number]) or 0) < inf
    if isinstance(op, arith.SubfOp):
        return number == 0
    return isinstance(op, arith.AddfOp | arith.SelectOp | arith.ExtFOp | math.TanhOp)


def may_hide_keys(op: AttentionOp) -> bool:
    """Whether the op treats keys differently, in such a way that a higher score never ends up lower.

    An upper bound on the scores of a block then tells whether the whole block is masked.
    """
    block = op.body.block
    scores: set[SSAValue] = {block.args[0]}
    for inner in list(block.ops)[:-1]:
        numbers = [number for number, operand in enumerate(inner.operands) if operand in scores]
        if inner.regions or not all(_keeps_order(inner, number) for number in numbers):
            return False
        scores.update(inner.results if numbers else ())
    loops = [inner.dimension for inner in block.ops if isinstance(inner, IndexOp)]
    return op.keys[-1] in (*loops, *(() if op.mask is None else op.loops_of(MASK)))


def _shifted_loop(op: AttentionOp, index: Index) -> tuple[int, Index] | None:
    """The loop and the shift, if an index in the body is a loop plus something that is known outside."""
    loops = [symbol for symbol in index.symbols() if isinstance(symbol.key, int)]
    if len(loops) != 1 or index.stride(loops[0]) != 1:
        return None
    shift = index - Index.of(loops[0])
    keys = [symbol.key for symbol in shift.symbols()]
    is_outside = all(isinstance(key, SSAValue) and not op.is_ancestor(key.owner) for key in keys)
    return (cast(int, loops[0].key), shift) if is_outside else None


def table_reads(op: AttentionOp) -> dict[tensor.ExtractOp, dict[int, Index]]:
    """The reads in the body that move with the score, each with the loop and the shift on every axis.

    As operands they can be loaded by register transposes, where a `tensor.extract` would gather.
    """
    facts, reads = Facts(), {}
    for inner in op.body.block.ops:
        if isinstance(inner, IndexOp):
            facts.assume(inner.result, Index.of(Symbol(inner.dimension, 0, MAX_SIZE)))
        elif isinstance(inner, tensor.ExtractOp) and not op.is_ancestor(inner.tensor.owner):
            axes = [_shifted_loop(op, facts.of(index)) for index in inner.indices]
            shifts = dict(axis for axis in axes if axis)
            if shifts and len(shifts) == len(axes):
                reads[inner] = shifts
    return reads


def allows_extra_rows(op: AttentionOp) -> bool:
    """Whether the body may run past the last query, if its tables are padded."""
    tables = table_reads(op)
    others = [inner for inner in op.body.block.ops if inner not in tables and not isinstance(inner, IndexOp)]
    return all(is_lanewise(inner) and inner.name not in DIVISIONS for inner in others[:-1])
