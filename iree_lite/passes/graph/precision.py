"""Round the operands of f32 contractions to bf16. The products are exact, and the sums stay in f32.

    %r = matmul ins(%x, transpose(%w))   =>   %r = matmul ins(truncf(%x), transpose(truncf(%w)))

The rounding goes beneath any ops that only move elements. So --fold-constants can round a weight, and an
activation is rounded by the op that makes it.
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, bf16, f32
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis import structured
from iree_lite.analysis.network import is_heavy, is_weight, moved_operand
from iree_lite.analysis.values import constant_of, element_of, is_tensor
from iree_lite.dialects.upstream import arith, linalg, tensor
from iree_lite.passes.base import Pass
from iree_lite.rewrite import editing, pads, shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.conversions import converted
from iree_lite.rewrite.elements import map_elements, moved_alike
from iree_lite.rewrite.generics import accesses, why_operands_pinned
from iree_lite.support.diagnostics import remark, warning
from iree_lite.target.dots import dot_group
from iree_lite.target.machines import Options


def is_f32_contraction(op: linalg.StructuredOp) -> bool:
    """A depthwise convolution is none: it has no sum for a dot instruction, and few weights."""
    is_f32 = all(is_tensor(value) and element_of(value.type) == f32 for value in op.operands)
    is_product = is_f32 and structured.factors(op) is not None and not why_operands_pinned(op)
    return is_product and is_heavy(op) and bool(structured.contracted_loops(op))


def _moved_source(value: SSAValue) -> SSAValue | None:
    op = value.owner
    if isinstance(op, Operation) and (pads.uniform_pad(value) or isinstance(op, tensor.CastOp)):
        return op.operands[0]
    source = moved_operand(op)
    return source if source is not None and is_tensor(source) else None


def rounded(b: Builder, value: SSAValue) -> SSAValue:
    def to_bf16(number: SSAValue) -> SSAValue:
        known = constant_of(number)
        return b.constant(known, bf16) if known is not None and known == 0 else converted(b, number, bf16)

    results: list[SSAValue] = []
    while (source := _moved_source(value)) is not None:
        results.append(value)
        value = source
    narrow = b.shared((rounded, value), lambda: map_elements(b, value, bf16, to_bf16))
    for result in reversed(results):
        pad = pads.uniform_pad(result)
        border = to_bf16(pads.border_at(b, pad, ())) if pad else None
        narrow = moved_alike(b, result, 0, narrow, border)
    return narrow


def round_operands(b: Builder, op: linalg.StructuredOp, numbers: list[int]) -> None:
    inputs = [
        (rounded(b, x) if n in numbers else x, indexing) for n, (x, indexing) in enumerate(accesses(op)[:2])
    ]

    def body(elements: list[SSAValue]) -> list[SSAValue]:
        lhs, rhs, total = (converted(b, element, f32) for element in elements)
        return [b.binary(arith.AddfOp, total, b.binary(arith.MulfOp, lhs, rhs))]

    new = shaped.generic(b, inputs, accesses(op)[2:], body, op.iterators)
    new.attributes.update(op.attributes)
    remark(op, "its operands are rounded to bf16" if len(numbers) == 2 else "its weights are rounded to bf16")
    op.results[0].replace_all_uses_with(new.results[0])


@dataclass(frozen=True)
class RoundToBf16(Pass):
    """Give f32 contractions bf16 operands. Without a bf16 dot instruction, only weights are rounded."""

    name = "round-to-bf16"

    def run(self, module: ModuleOp, options: Options) -> None:
        has_dot = dot_group(options.target, "bf16", "bf16", options.strict_fp) > 1
        ops = list(filter(is_f32_contraction, editing.find(module, linalg.StructuredOp)))
        if ops and not has_dot:
            reason = "--strict-fp rules out the" if options.strict_fp else f"{options.target.cpu} has no"
            warning(ops[0], f"{reason} bf16 dot instruction, so only the weights are stored as bf16")
        builders: dict[object, Builder] = {}
        for op in ops:
            b = builders.setdefault(op.parent, Builder(op))
            b.move_before(op)
            if numbers := [number for number in (0, 1) if has_dot or is_weight(op.inputs[number])]:
                round_operands(b, op, numbers)
        for op in reversed(ops):
            if editing.is_dead(op):
                editing.erase(op)
