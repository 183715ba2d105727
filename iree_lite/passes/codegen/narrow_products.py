"""Convert the narrow operands of a contraction once, as its schedule's `dot` or `widen` says.

    %r = generic ins(%a[m, k], %b[k, n]) {      %A = generic ins(%a[m, 2 * k], %a[m, 2 * k + 1]) -> i32
      %acc + extf(%a) * extf(%b)           =>   %B = generic ins(%b[2 * k, n], %b[2 * k + 1, n]) -> i32
    }                                           %r = generic ins(%A, %B) {iree_lite.pair_dot %acc, %A, %B}

That is `dot`, for a CPU that multiplies pairs: vdpbf16ps, vpdpwssd or pmaddwd. `widen` only moves the extf.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp, i16, i32
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.index import Index, loop_indices, to_map
from iree_lite.analysis.schedule import Schedule, schedule_of, set_schedule
from iree_lite.analysis.values import element_of, is_integer
from iree_lite.dialects.own import PairDotOp
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.passes.base import Pass
from iree_lite.passes.schedule.dot import pair_element, paired_axes, widenings_of, with_conversions
from iree_lite.rewrite import editing, shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.generics import Access
from iree_lite.support.diagnostics import missed, remark
from iree_lite.target.machines import Options

Body = Callable[[list[SSAValue]], list[SSAValue]]
_FILLERS = -0.0, 0.0
"""They complete the last pair of an odd loop. Their product is -0, which leaves any total as it is."""


def _converted(b: Builder, inputs: Sequence[Access], output: SSAValue, body: Body) -> SSAValue:
    conversion = shaped.generic(b, inputs, [(output, AffineMap.identity(inputs[0][1].num_dims))], body)
    set_schedule(conversion, Schedule(staged=True))
    return conversion.results[0]


def _paired(b: Builder, source: SSAValue, axis: int, widening: Operation, filler: float) -> SSAValue:
    """A tensor with neighbours along an axis of the source as the two halves of each i32."""
    sizes, element = list(b.facts.shape(source)), element_of(source.type)
    sizes[axis] = sizes[axis].ceildiv(2)
    even_sizes = [size * 2 if n == axis else size for n, size in enumerate(sizes)]
    source = shaped.pad(b, source, [Index()] * len(sizes), even_sizes, lambda _: b.constant(filler, element))

    def half(which: int) -> Access:
        position = [i * 2 + which if n == axis else i for n, i in enumerate(loop_indices(sizes))]
        return source, to_map(position, len(sizes))

    def low_bits(value: SSAValue) -> SSAValue:
        if element != i16:
            value = b.cast(type(widening) if is_integer(element) else arith.BitcastOp, value, i16)
        return b.cast(arith.ExtUIOp, value, i32)

    def body(elements: list[SSAValue]) -> list[SSAValue]:
        low = low_bits(elements[0])
        high = b.binary(arith.ShLIOp, low_bits(elements[1]), b.constant(16, i32))
        return [b.binary(arith.OrIOp, low, high)]

    return _converted(b, [half(0), half(1)], shaped.empty(b, sizes, i32), body)


def _widened(b: Builder, source: SSAValue, widening: Operation) -> SSAValue:
    wide, same = widening.results[0].type, AffineMap.identity(len(b.facts.shape(source)))
    output = shaped.empty_like(b, source, wide)
    return _converted(b, [(source, same)], output, lambda xs: [b.cast(type(widening), xs[0], wide)])


def _replace_inputs(
    b: Builder, op: linalg.StructuredOp, inputs: Sequence[SSAValue], body: Body, schedule: Schedule
) -> None:
    new = shaped.generic(b, list(zip(inputs, op.maps)), [(op.outputs[0], op.maps[2])], body, op.iterators)
    set_schedule(new, replace(schedule, dot=(), widen=()))
    editing.replace(op, new.results)


def multiply_in_pairs(op: linalg.StructuredOp, axes: Sequence[int], schedule: Schedule) -> None:
    b = Builder(op)
    pairs: list[SSAValue] = []
    for number, each in enumerate(zip(op.inputs, axes, widenings_of(op), _FILLERS)):
        with b.adding(op, f"paired copy of operand {number}"):
            pairs.append(_paired(b, *each))

    def body(elements: list[SSAValue]) -> list[SSAValue]:
        lhs, rhs, total = elements
        return [b.pure(PairDotOp, [total, lhs, rhs], total.type)]

    remark(op, "its operands are multiplied in pairs")
    _replace_inputs(b, op, pairs, body, schedule)


def widen_beforehand(op: linalg.StructuredOp, schedule: Schedule) -> None:
    b, inputs = Builder(op), list(op.inputs)
    moved = {number: widening for number, widening in enumerate(widenings_of(op)) if number in schedule.widen}
    for number, widening in moved.items():
        with b.adding(op, f"widened copy of operand {number}"):
            inputs[number] = _widened(b, inputs[number], widening)

    def body(elements: list[SSAValue]) -> list[SSAValue]:
        mapping: dict[SSAValue, SSAValue] = dict(zip(op.body.block.args, elements))
        mapping |= {widening.results[0]: elements[number] for number, widening in moved.items()}
        return editing.inline(b, op.body.block, mapping)

    remark(op, "its operands are widened beforehand")
    _replace_inputs(b, op, inputs, body, schedule)


@dataclass(frozen=True)
class ConvertNarrowOperands(Pass):
    """Pair or widen the bf16, f16 and small integer operands of a contraction before its loops.

    Its lowering_config's `dot` and `widen` say how. Where they are left open, the target's instructions do.
    """

    name = "convert-narrow-operands"

    def run(self, module: ModuleOp, options: Options) -> None:
        for op in editing.find(module, linalg.StructuredOp):
            schedule = with_conversions(op, schedule_of(op, len(op.iterators)), options)
            if not schedule.dot and not schedule.widen:
                continue
            widenings = widenings_of(op)
            may_pair = schedule.dot and pair_element(widenings, options.strict_fp)
            if may_pair and (axes := paired_axes(op, schedule.dot[0])):
                multiply_in_pairs(op, axes, schedule)
            elif widenings and not schedule.dot:
                widen_beforehand(op, schedule)
            else:
                missed(
                    op,
                    "its body, its types or --strict-fp rule out the `dot` or `widen` of its lowering_config",
                )
                set_schedule(op, replace(schedule, dot=(), widen=()))
