"""Mark the convolutions that may leave out their products with the zeros of a pad.

    %p = tensor.pad %x low[1] high[1] {yield 0.0}
    %r = conv ins(%p, %w) outs(%bias)         =>   conv {iree_lite.neutral_padding} ins(%p, %w) ...

On a 7x7 image they are 18% of the work. Such a product changes a sum only if its weight is not finite, or if
the sum is -0. A dispatch cannot see its weights, so that is checked here.
"""

from dataclasses import dataclass
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp, UnitAttr, f32
from xdsl.ir import SSAValue

from iree_lite.analysis import structured
from iree_lite.analysis.network import NEUTRAL_PADDING, moved_operand, pads_with_zeros, window_loops
from iree_lite.analysis.values import element_of, integers
from iree_lite.dialects.upstream import arith, linalg, tensor
from iree_lite.extensions import is_view_extension
from iree_lite.passes.base import Pass
from iree_lite.rewrite.editing import find
from iree_lite.support.diagnostics import missed
from iree_lite.target.machines import Options


def _numbers(value: SSAValue) -> Any:
    """An array of the numbers that a tensor holds, or None if they are not known."""
    from iree_lite.interpreter.attributes import constant

    while (source := moved_operand(value.owner) or structured.spread_value(value.owner)) is not None:
        value = source
    return constant(value.owner.value) if isinstance(value.owner, arith.ConstantOp) else None


def _is_candidate(op: linalg.StructuredOp) -> bool:
    """Whether an op is an f32 convolution, other than a depthwise one, within one ring of zeros."""
    if not op.inputs or not is_view_extension(op.inputs[0].owner):
        return False
    pad = cast(tensor.PadOp, op.inputs[0].owner)
    widths = {*integers(pad, "static_low"), *integers(pad, "static_high")}
    if not pads_with_zeros(pad) or not widths <= {0, 1}:
        return False
    is_f32 = all(element_of(value.type) == f32 for value in op.operands)
    return is_f32 and bool(structured.factors(op) and window_loops(op) and structured.contracted_loops(op))


def why_padding_matters(op: linalg.StructuredOp, options: Options) -> str | None:
    import numpy as np

    if options.strict_fp:
        return "--strict-fp forbids reordering them"
    weights, starts = _numbers(op.inputs[1]), _numbers(op.outputs[0])
    if weights is None or not np.isfinite(weights).all():
        return "a weight may not be finite"
    if starts is None or np.any((starts == 0) & np.signbit(starts)):
        return "a sum may start from -0"
    return None


@dataclass(frozen=True)
class MarkNeutralPadding(Pass):
    """Mark each convolution whose constant weights let it leave out the products with its padding."""

    name = "mark-neutral-padding"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in filter(_is_candidate, find(module, linalg.StructuredOp)):
            if NEUTRAL_PADDING in op.attributes:
                continue
            if reason := why_padding_matters(op, options):
                missed(op, f"its products with the padding are computed: {reason}")
            else:
                op.attributes[NEUTRAL_PADDING] = UnitAttr()
