"""Convert the narrow operands of a contraction once, and not at each of their uses.

    %r = generic ins(%a[m, k], %b[k, n]) {      %A = generic ins(%a[m, 2 * k], %a[m, 2 * k + 1]) -> i32
      %acc + extf(%a) * extf(%b)           =>   %B = generic ins(%b[2 * k, n], %b[2 * k + 1, n]) -> i32
    }                                           %r = generic ins(%A, %B) {iree_lite.pair_dot %acc, %A, %B}

That is for a CPU that multiplies pairs: vdpbf16ps, vpdpwssd or pmaddwd. For others, they are only widened.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import ModuleOp, bf16, f32, i16, i32
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis import structured
from iree_lite.analysis.index import Index, loop_indices, to_map
from iree_lite.analysis.network import is_weight
from iree_lite.analysis.values import bits_of, element_of, is_integer
from iree_lite.dialects.own import PairDotOp
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.passes.base import Pass
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, inline, replace
from iree_lite.rewrite.generics import why_pinned
from iree_lite.support.diagnostics import missed, remark
from iree_lite.target.machines import Options

MIN_USES = 8
"""An element that is read less often is cheaper to convert where it is used."""
_WIDENINGS = arith.ExtFOp | arith.ExtSIOp | arith.ExtUIOp


def _uses(op: linalg.StructuredOp, number: int) -> int:
    still = set(range(len(op.iterators))) - op.maps[number].used_dims()
    return prod(MIN_USES if op.loop_sizes[dim] < 0 else op.loop_sizes[dim] for dim in still)


def _fits_a_pair(widening: Operation, options: Options) -> bool:
    narrow, wide, target = widening.operands[0].type, widening.results[0].type, options.target
    if is_integer(narrow):
        return target.is_x86 and wide == i32 and bits_of(narrow) + isinstance(widening, arith.ExtUIOp) <= 16
    return (narrow, wide) == (bf16, f32) and "avx512bf16" in target.features and not options.strict_fp


def _paired_axes(op: linalg.StructuredOp) -> list[int] | None:
    """In each input, the axis of the longest reduction loop that indexes that axis alone in both."""
    free, choices = structured.independent_loops(op) or range(len(op.iterators)), []
    for dim in (
        dim for dim in range(len(op.iterators)) if dim not in free and op.loop_sizes[dim] not in (0, 1)
    ):
        uses = [[(n, e) for n, e in enumerate(each.results) if dim in e.used_dims()] for each in op.maps[:2]]
        if all(len(found) == 1 and structured.plain_dim(found[0][1]) == dim for found in uses):
            choices.append((abs(op.loop_sizes[dim]), [found[0][0] for found in uses]))
    return max(choices)[1] if choices else None


def _paired(b: Builder, source: SSAValue, axis: int, widening: Operation, filler: float) -> SSAValue:
    """Neighbours along an axis as the halves of an i32. An odd axis gets one more element."""
    sizes, element = list(b.facts.shape(source)), element_of(source.type)
    sizes[axis] = sizes[axis].ceildiv(2)
    even = [size * 2 if n == axis else size for n, size in enumerate(sizes)]
    source = shaped.pad(b, source, [Index()] * len(even), even, lambda _: b.constant(filler, element))
    loops = loop_indices(sizes)
    reads = [
        to_map([i * 2 + odd if n == axis else i for n, i in enumerate(loops)], len(loops)) for odd in (0, 1)
    ]

    def half(x: SSAValue) -> SSAValue:
        x = (
            x
            if element == i16
            else b.cast(type(widening) if is_integer(element) else arith.BitcastOp, x, i16)
        )
        return b.cast(arith.ExtUIOp, x, i32)

    def body(xs: list[SSAValue]) -> list[SSAValue]:
        return [b.binary(arith.OrIOp, half(xs[0]), b.binary(arith.ShLIOp, half(xs[1]), b.constant(16, i32)))]

    output = shaped.empty(b, sizes, i32), AffineMap.identity(len(sizes))
    return shaped.generic(b, [(source, read) for read in reads], [output], body).results[0]


def _widened(b: Builder, source: SSAValue, widening: Operation) -> SSAValue:
    sizes, wide = b.facts.shape(source), widening.results[0].type
    same = AffineMap.identity(len(sizes))
    output = shaped.empty(b, sizes, wide), same
    return shaped.generic(
        b, [(source, same)], [output], lambda xs: [b.cast(type(widening), xs[0], wide)]
    ).results[0]


def _rebuild(
    b: Builder, op: linalg.StructuredOp, inputs: Sequence[SSAValue], body: Callable[..., list[SSAValue]]
) -> None:
    new = shaped.generic(b, list(zip(inputs, op.maps)), [(op.outputs[0], op.maps[2])], body, op.iterators)
    replace(op, new.results)


def convert_operands(op: linalg.StructuredOp, widenings: Sequence[Operation], options: Options) -> None:
    b, pays = Builder(op), [_uses(op, n) >= MIN_USES for n in (0, 1)]
    is_cheap = any(pays) and all(worth or is_weight(x) for worth, x in zip(pays, op.inputs))
    if is_cheap and all(_fits_a_pair(each, options) for each in widenings) and (axes := _paired_axes(op)):
        # The fillers' product is -0, which leaves any total as it is.
        pairs = [_paired(b, *each) for each in zip(op.inputs, axes, widenings, (-0.0, 0.0))]
        remark(op, "its operands are multiplied in pairs")
        return _rebuild(b, op, pairs, lambda xs: [b.pure(PairDotOp, [xs[2], *xs[:2]], xs[2].type)])
    if not any(pays):
        return missed(op, "its operands are not widened beforehand: each element is used too few times")
    inputs = [_widened(b, x, each) if worth else x for x, each, worth in zip(op.inputs, widenings, pays)]

    def body(xs: list[SSAValue]) -> list[SSAValue]:
        done = {each.results[0]: x for each, x, worth in zip(widenings, xs, pays) if worth}
        return inline(b, op.body.block, {**dict(zip(op.body.block.args, xs)), **done})

    remark(op, "its operands are widened beforehand")
    return _rebuild(b, op, inputs, body)


@dataclass(frozen=True)
class ConvertNarrowOperands(Pass):
    """Pair or widen the bf16, f16 and small integer operands of a contraction before its loops."""

    name = "convert-narrow-operands"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in find(module, linalg.StructuredOp):
            factors = structured.factors(op) if structured.on_tensors(op) and not why_pinned(op) else None
            widenings = [x.owner for x in factors or () if isinstance(x.owner, _WIDENINGS)]
            if len(widenings) == 2 and 0 not in op.loop_sizes and all(each.results for each in op.maps[:2]):
                convert_operands(op, widenings, options)
