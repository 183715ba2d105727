"""The rule for iree_lite.pair_dot: one instruction where the CPU has it, and else the formula."""

from xdsl.ir import Operation

from iree_lite.passes.llvm.arithmetic import combine
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.lowering import Lowering, lowers
from iree_lite.passes.llvm.values import Type, Value

_MULTIPLY_AND_ADD = {
    128: ("sse2", "sse2.pmadd.wd"),
    256: ("avx2", "avx2.pmadd.wd"),
    512: ("avx512bw", "avx512.pmaddw.d.512"),
}


def _halves(b: Builder, pair: Value, element: str) -> list[Value]:
    if element == "i32":
        return [b.binary("ashr", half, 16) for half in (pair, b.binary("shl", pair, 16))]
    return [
        b.cast("bitcast", half, element)
        for half in (b.binary("and", pair, -1 << 16), b.binary("shl", pair, 16))
    ]


@lowers("iree_lite.pair_dot")
def _pair_dot(lower: Lowering, op: Operation) -> Value:
    b, features, (total, *pairs) = lower.b, lower.options.target.features, map(lower.value, op.operands)
    type, bits = total.type, 32 * total.type.lanes

    def call(name: str, first: list[Value], element: str) -> Value:
        operands = [*first, *(b.pure("bitcast", [pair], Type(element, 2 * type.lanes)) for pair in pairs)]
        sizes = {"operandSegmentSizes": (len(operands), 0), "op_bundle_sizes": ()}
        return b.result("call_intrinsic", operands, type, intrin=f"llvm.x86.{name}", **sizes)

    if bits in _MULTIPLY_AND_ADD:
        if type.is_float and "avx512bf16" in features and not lower.options.strict_fp:
            return call(f"avx512bf16.dpbf16ps.{bits}", [total], "bf16")
        if not type.is_float and "avx512vnni" in features:
            return call(f"avx512.vpdpwssd.{bits}", [total], "i16")
        if not type.is_float and _MULTIPLY_AND_ADD[bits][0] in features:
            return b.binary("add", total, call(_MULTIPLY_AND_ADD[bits][1], [], "i16"))
    kind = "f" if type.is_float else "i"
    for x, y in zip(*(_halves(b, pair, type.element) for pair in pairs)):
        total = combine(lower, f"add{kind}", total, combine(lower, f"mul{kind}", x, y))
    return total
