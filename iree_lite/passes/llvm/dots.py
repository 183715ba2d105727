"""The rule for iree_lite.dot: one instruction where the CPU has it, and else the formula."""

from collections.abc import Iterator

from xdsl.ir import Operation

from iree_lite.dialects.own import DotProduct
from iree_lite.passes.llvm.arithmetic import combine
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.lowering import Lowering, lowers
from iree_lite.passes.llvm.values import Type, Value
from iree_lite.target.dots import dot_instructions


def _numbers(b: Builder, words: Value, element: str, group: int) -> Iterator[Value]:
    """The numbers in each word as an i32 or an f32, the highest first."""
    bits = words.type.bits // group
    words = b.resize(words, "i32", "zext")
    for position in reversed(range(group)):
        at_top = b.binary("shl", words, 32 - bits * (position + 1))
        if element == "bf16":
            yield b.cast("bitcast", b.binary("and", at_top, -1 << 16), "f32")
        else:
            yield b.binary("lshr" if element == "ui8" else "ashr", at_top, 32 - bits)


def _operand(b: Builder, words: Value, element: str, group: int) -> Value:
    """The numbers in the words as a vector that an instruction takes. Pairs of bytes are widened."""
    stored = element if element == "bf16" else element[1:]
    numbers = b.pure("bitcast", [words], Type(stored, words.type.lanes * group))
    if words.type.bits == 32:
        return numbers
    return b.cast("zext" if element == "ui8" else "sext", numbers, "i16")


@lowers("iree_lite.dot", "iree_lite.pair_dot")
def _dot(lower: Lowering, op: Operation) -> Value:
    assert isinstance(op, DotProduct)
    b, options, (total, *words) = lower.b, lower.options, map(lower.value, op.operands)
    type, group, elements = total.type, op.group, op.elements

    for dot in dot_instructions(options.target, *elements, options.strict_fp):
        if dot.group == group and (name := dot.intrinsics.get(32 * type.lanes)):
            operands = [_operand(b, *each, group) for each in zip(words, elements)]
            if not dot.takes(*elements):
                operands.reverse()
            if dot.accumulates:
                operands.insert(0, total)
            sizes = {"operandSegmentSizes": (len(operands), 0), "op_bundle_sizes": ()}
            result = b.result("call_intrinsic", operands, type, intrin=name, **sizes)
            return result if dot.accumulates else b.binary("add", total, result)

    kind = "f" if type.is_float else "i"
    for x, y in zip(*(_numbers(b, *each, group) for each in zip(words, elements))):
        total = combine(lower, f"add{kind}", total, combine(lower, f"mul{kind}", x, y))
    return total
