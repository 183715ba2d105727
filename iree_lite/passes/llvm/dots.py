"""The rule for iree_lite.dot: one instruction where the CPU has it, and else the formula."""

from collections.abc import Iterator

from xdsl.ir import Operation

from iree_lite.dialects.own import DotProduct
from iree_lite.passes.llvm.arithmetic import combine
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.lowering import Lowering, lowers
from iree_lite.passes.llvm.values import Type, Value
from iree_lite.target.dots import dot_instructions, nibble_instruction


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


def _call(b: Builder, name: str, operands: list[Value], type: Type) -> Value:
    sizes = {"operandSegmentSizes": (len(operands), 0), "op_bundle_sizes": ()}
    return b.result("call_intrinsic", operands, type, intrin=name, **sizes)


@lowers("iree_lite.nibble_dot")
def _nibble_dot(lower: Lowering, op: Operation) -> Value:
    b, (total, lhs, rhs) = lower.b, map(lower.value, op.operands)
    lanes = total.type.lanes or 1
    halves = Type("i16", 2 * lanes)
    words = b.binary("and", lhs, 0x0F0F0F0F), rhs
    if name := nibble_instruction(lower.options.target, 32 * lanes):
        sums = _call(b, name, [b.pure("bitcast", [x], Type("i8", 4 * lanes)) for x in words], halves)
    else:
        nibbles, signed = (b.pure("bitcast", [x], halves) for x in words)
        low = b.binary("mul", b.binary("and", nibbles, 15), b.binary("ashr", b.binary("shl", signed, 8), 8))
        high = b.binary("mul", b.binary("lshr", nibbles, 8), b.binary("ashr", signed, 8))
        sums = b.binary("add", low, high)
    return b.pure("bitcast", [b.binary("add", b.pure("bitcast", [total], halves), sums)], total.type)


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
            result = _call(b, name, operands, type)
            return result if dot.accumulates else b.binary("add", total, result)

    kind = "f" if type.is_float else "i"
    for x, y in zip(*(_numbers(b, *each, group) for each in zip(words, elements))):
        total = combine(lower, f"add{kind}", total, combine(lower, f"mul{kind}", x, y))
    return total
