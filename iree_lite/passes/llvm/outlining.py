"""Gives loops functions of their own, in a block that has very many of them.

LLVM's loop passes look back over all that precedes a loop, so their time for one function grows faster than
the square of its loops: minutes for a concat of a thousand operands. A call hides the loop from them.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from xdsl.ir import Block, Operation

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import element_of
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.lowering import RULES, Lowering
from iree_lite.passes.llvm.values import PTR, Value
from iree_lite.rewrite.editing import needed_values

MAX_LOOPS_IN_BLOCK = 64
_LOOPS = ("scf.for", "memref.copy")
_SELF_CONTAINED = ("arith.", "math.", "affine.", "vector.", "scf.", "memref.")
_NEED_THE_FRAME = ("memref.alloc", "memref.alloca", "memref.dealloc", "scf.forall")


def should_outline(lower: Lowering, op: Operation) -> bool:
    """Whether a loop or copy follows too many others, and only reads and writes memory."""
    if op.results or lower.is_outlined:
        return False
    loops, earlier = 0, op.prev_op
    while earlier is not None and loops < MAX_LOOPS_IN_BLOCK:
        loops += earlier.name in _LOOPS
        earlier = earlier.prev_op
    if loops < MAX_LOOPS_IN_BLOCK:
        return False
    if lower.interface and any(inner.name == "memref.get_global" for inner in op.walk()):
        return False  # It may need the context.
    return all(
        inner.name.startswith(_SELF_CONTAINED) and inner.name not in _NEED_THE_FRAME for inner in op.walk()
    )


def _call(
    outer: Lowering, key: Hashable, fields: Sequence[Value], build: Callable[[Lowering, list[Value]], Any]
) -> None:
    """Call a function that runs `build` on the fields. Calls with equal keys and constants share one."""
    arguments = [field for field in fields if not field.known]
    key = key, tuple((field.type, field.known) for field in fields)
    if key not in outer.outlined:
        b = Builder([argument.type for argument in arguments], outer.b.location)
        inner = Lowering(b, outer.linker, outer.options)
        inner.is_outlined = True
        parameters = iter(b.parameters)
        body = Block()
        b.enter(body)
        build(inner, [b.constant(f.known, f.type) if f.known else next(parameters) for f in fields])
        b.emit("return", [])
        b.block = b.entry
        b.jump(body)
        outer.streams |= inner.streams
        outer.outlined[key] = outer.linker.define(f"loop_{len(outer.outlined)}", b, None)
    outer.b.call(outer.outlined[key], arguments, None)


def outline_loop(outer: Lowering, op: Operation) -> None:
    captured = needed_values(op)

    def build(inner: Lowering, fields: list[Value]) -> None:
        inner.values.update(zip(captured, inner.unpack([value.type for value in captured], fields)))
        RULES[op.name](inner, op)

    _call(outer, op, outer.fields(captured), build)


def outline_copy(outer: Lowering, op: Operation) -> None:
    """Each view is passed as the address of its first element, so that copies of one shape share code."""
    views = [outer.view(operand) for operand in op.operands]
    fields = []
    for view in views:
        fields += [view.address(outer.b), *map(outer.b.index, (*view.sizes, *view.strides))]

    def build(inner: Lowering, fields: list[Value]) -> None:
        rest = iter(fields)
        for operand, view in zip(op.operands, views):
            inner.values[operand] = replace(
                view,
                allocated=inner.b.constant(0, PTR),
                aligned=next(rest),
                offset=Index(),
                sizes=[inner.b.form(next(rest)) for _ in view.sizes],
                strides=[inner.b.form(next(rest)) for _ in view.strides],
            )
        RULES[op.name](inner, op)

    _call(outer, element_of(op.operands[0].type), fields, build)
