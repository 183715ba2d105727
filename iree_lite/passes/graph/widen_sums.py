"""Keep the running total of a sum of 16-bit floats in f32, and round it once.

    %r = generic outs(%c : bf16) {          %s = generic outs(extf %c : f32) {
      %p = mulf %a, %b : bf16         =>      %p = mulf (extf %a), (extf %b) : f32
      addf %total, %p : bf16                  addf %total, %p : f32 }
    }                                       %r = truncf %s

Rounding after each term takes several times as long as the arithmetic, and loses the later terms.
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, bf16, f16, f32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis import structured
from iree_lite.analysis.values import constant_of, element_of, static_shape
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.passes.base import Pass
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase_dead, find, replace
from iree_lite.rewrite.generics import accesses, inherit_attributes, why_operands_pinned
from iree_lite.support.diagnostics import remark
from iree_lite.target.machines import Options


def _narrow_sums(op: linalg.GenericOp) -> dict[Operation, int]:
    """The ops that add a term to a 16-bit total, each with the number of its output."""
    if not any(element_of(output.type) in (f16, bf16) for output in op.outputs):
        return {}
    is_reduction = structured.independent_loops(op) is not None and not structured.is_elementwise(op)
    if not is_reduction or not structured.on_tensors(op) or why_operands_pinned(op):
        return {}
    return {
        combiner.op: number
        for number, combiner in enumerate(structured.combiners(op) or ())
        if combiner.merge is arith.AddfOp and combiner.op.results[0].type in (f16, bf16)
    }


def _converted(b: Builder, cls: type[Operation], tensor: SSAValue, element: Attribute) -> SSAValue:
    same, blank = AffineMap.identity(len(static_shape(tensor))), shaped.empty_like(b, tensor, element)
    return shaped.generic(
        b, [(tensor, same)], [(blank, same)], lambda xs: [b.cast(cls, xs[0], element)]
    ).results[0]


def _wide_init(b: Builder, init: SSAValue) -> SSAValue:
    """A fill stays a fill, which is never stored."""
    spread = structured.spread_value(init.owner)
    if spread is not None and isinstance(init.owner, linalg.StructuredOp):
        is_argument = spread.owner is init.owner.body.block
        known = constant_of(init.owner.operands[spread.index] if is_argument else spread)  # pyright: ignore
        if known is not None and known == known:
            return shaped.fill(b, b.constant(known, f32), shaped.empty_like(b, init, f32))
    return _converted(b, arith.ExtFOp, init, f32)


def _widen(op: linalg.GenericOp, sums: dict[Operation, int]) -> None:
    b, block, split = Builder(op), op.body.block, len(op.inputs)
    outputs = accesses(op)[split:]
    for number in sums.values():
        outputs[number] = _wide_init(b, outputs[number][0]), outputs[number][1]

    def body(arguments: list[SSAValue]) -> list[SSAValue]:
        mapping: dict[SSAValue, SSAValue] = dict(zip(block.args, arguments))

        def wide(value: SSAValue) -> SSAValue:
            value = mapping.get(value, value)
            return value if value.type == f32 else b.cast(arith.ExtFOp, value, f32)

        def operand(value: SSAValue) -> SSAValue:
            """A product is not rounded either, as in a fused multiply-add."""
            if isinstance(product := value.owner, arith.MulfOp) and product.parent is block:
                return b.binary(arith.MulfOp, *map(wide, product.operands))
            return wide(value)

        for inner in list(block.ops)[:-1]:
            if inner in sums:
                mapping[inner.results[0]] = b.binary(type(inner), *map(operand, inner.operands))
            else:
                b.clone(inner, mapping)
        return [mapping[value] for value in structured.yielded(op)]

    new = shaped.generic(b, accesses(op)[:split], outputs, body, op.iterators)
    erase_dead(new.body.block.ops)
    inherit_attributes(new, op)
    results: list[SSAValue] = list(new.results)
    for number in sums.values():
        results[number] = _converted(b, arith.TruncFOp, results[number], element_of(op.outputs[number].type))
    remark(op, "its sum is kept in f32, and rounded once")
    replace(op, results)


@dataclass(frozen=True)
class WidenSums(Pass):
    """Add up f16 and bf16 terms in f32, and round each total once. With --strict-fp it does nothing."""

    name = "widen-sums"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in () if options.strict_fp else find(module, linalg.GenericOp):
            if sums := _narrow_sums(op):
                _widen(op, sums)
