"""Convert the narrow operands of a contraction once, as its schedule's `dot`, `group` and `widen` say.

    %r = generic ins(%a[m, k], %b[k, n]) {      %A = iree_lite.view_as_words %a : 8x64xi8 to 8x16xi32
      %acc + extui(%a) * extsi(%b)         =>   %B = generic ins(%b[4 * k, n], ..., %b[4 * k + 3, n]) -> i32
    }                                           %r = generic ins(%A, %B) {iree_lite.dot %acc, %A, %B}

That is `dot`, for a CPU with an instruction such as vpdpbusd, sdot or vdpbf16ps. `widen` alone moves the
extension of an input ahead of the loops. With `dot`, it makes pairs of bytes into pairs of i16 there.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from xdsl.dialects.builtin import IntegerType, ModuleOp, Signedness, bf16
from xdsl.ir import SSAValue

from iree_lite.analysis.dots import dot_elements, widenings_of
from iree_lite.analysis.schedule import Schedule, schedule_of, set_schedule
from iree_lite.analysis.structured import contracted_axes
from iree_lite.dialects.own import DotOp
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.base import Pass
from iree_lite.passes.codegen.words import as_words, staged_map, widened_pairs
from iree_lite.passes.schedule.dot import with_conversions
from iree_lite.rewrite import editing, shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.support.diagnostics import missed, remark
from iree_lite.target.dots import Elements
from iree_lite.target.machines import Options

Body = Callable[[list[SSAValue]], list[SSAValue]]
_FILLERS = -0.0, 0.0
"""They complete the last group of a loop. Their product is -0, which leaves any total as it is."""
_TYPES = {
    "ui8": IntegerType(8, Signedness.UNSIGNED),
    "si8": IntegerType(8, Signedness.SIGNED),
    "si16": IntegerType(16, Signedness.SIGNED),
    "bf16": bf16,
}


def _replace_inputs(
    b: Builder, op: linalg.StructuredOp, inputs: Sequence[SSAValue], body: Body, schedule: Schedule
) -> None:
    new = shaped.generic(b, list(zip(inputs, op.maps)), [(op.outputs[0], op.maps[2])], body, op.iterators)
    set_schedule(new, replace(schedule, dot=(), group=None, widen=()))
    editing.replace(op, new.results)


def multiply_in_groups(op: linalg.StructuredOp, elements: Elements, schedule: Schedule) -> None:
    b, group, inputs, types = Builder(op), schedule.dot_group, [], []
    axes = contracted_axes(op, schedule.dot[0]) or []
    for number, (axis, element, widening) in enumerate(zip(axes, elements, widenings_of(op))):
        is_unsigned = widening.name == "arith.extui"
        with b.adding(op, f"grouped copy of operand {number}"):
            words = as_words(b, op.inputs[number], axis, group, is_unsigned, _FILLERS[number])
            if number in schedule.widen and group == 2 and element.endswith("i8"):
                words, element = widened_pairs(b, words, is_unsigned), "si16"
        inputs.append(words)
        types.append(_TYPES[element])

    def body(elements: list[SSAValue]) -> list[SSAValue]:
        lhs, rhs, total = elements
        return [b.pure(DotOp, [total, lhs, rhs], total.type, lhs_element=types[0], rhs_element=types[1])]

    remark(op, f"its operands are multiplied in groups of {group}")
    _replace_inputs(b, op, inputs, body, schedule)


def widen_beforehand(op: linalg.StructuredOp, schedule: Schedule) -> None:
    b, inputs = Builder(op), list(op.inputs)
    moved = {number: widening for number, widening in enumerate(widenings_of(op)) if number in schedule.widen}
    for number, widening in moved.items():
        wide = widening.results[0].type
        with b.adding(op, f"widened copy of operand {number}"):
            inputs[number] = staged_map(
                b, inputs[number], wide, partial(b.cast, type(widening), element=wide)
            )

    def body(elements: list[SSAValue]) -> list[SSAValue]:
        mapping: dict[SSAValue, SSAValue] = dict(zip(op.body.block.args, elements))
        mapping |= {widening.results[0]: elements[number] for number, widening in moved.items()}
        return editing.inline(b, op.body.block, mapping)

    remark(op, "its operands are widened beforehand")
    _replace_inputs(b, op, inputs, body, schedule)


@dataclass(frozen=True)
class ConvertNarrowOperands(Pass):
    """Group or widen the bf16, f16 and small integer operands of a contraction before its loops.

    Its lowering_config says how. Where that is left open, the target's instructions do.
    """

    name = "convert-narrow-operands"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in editing.find(module, linalg.StructuredOp):
            schedule = with_conversions(op, schedule_of(op, len(op.iterators)), options)
            if not schedule.dot and not schedule.widen:
                continue
            widenings = widenings_of(op)
            elements = dot_elements(widenings, options.strict_fp) if schedule.dot else None
            fits_in_words = elements and (schedule.dot_group == 2 or all("8" in each for each in elements))
            if elements and fits_in_words and contracted_axes(op, schedule.dot[0]):
                multiply_in_groups(op, elements, schedule)
            elif widenings and not schedule.dot:
                widen_beforehand(op, schedule)
            else:
                missed(
                    op,
                    "its body, its types or --strict-fp rule out the `dot` or `widen` of its lowering_config",
                )
                set_schedule(op, replace(schedule, dot=(), group=None, widen=()))
