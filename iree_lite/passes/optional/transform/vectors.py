"""The ops of a script that vectorize. They make this compiler's loops over 1-D vectors, not n-D vectors."""

from collections.abc import Sequence

from xdsl.ir import Operation
from xdsl.traits import IsolatedFromAbove

from iree_lite.analysis.access import is_view
from iree_lite.analysis.schedule import Schedule, set_schedule
from iree_lite.analysis.structured import domain
from iree_lite.analysis.values import Facts
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.passes.codegen import vectorize as codegen
from iree_lite.passes.optional.canonicalize import canonicalize
from iree_lite.passes.optional.transform.step import DoesNotApply, Payload, Step, expect
from iree_lite.passes.schedule.model import NestModel
from iree_lite.passes.schedule.registers import choose_registers, legal_registers, why_scalar
from iree_lite.rewrite.editing import find
from iree_lite.support.diagnostics import Diagnostic, listening, missed
from iree_lite.target.machines import Options


def _set_register_tile(op: linalg.StructuredOp, sizes: Sequence[int], options: Options) -> None:
    """Make `sizes` the trips of each loop that one step does. The cost model picks the loop of the lanes."""
    loops = domain(op, Facts())
    if len(sizes) != len(loops) or min(sizes) < 1:
        raise DoesNotApply(f"it needs a positive vector size for each of its {len(loops)} loops", op)
    wanted = tuple(max(min(size, loop.high), 1) for size, loop in zip(sizes, loops))
    given = Schedule(vector=wanted)
    attributes = dict(op.attributes)
    set_schedule(op, choose_registers(NestModel(op, loops, given), given, options).schedule)
    reasons: list[Diagnostic] = []
    with listening(reasons.append):
        legal_registers(op, options)
    if reasons:
        op.attributes = attributes
        raise DoesNotApply(f"these vector sizes cannot be used: {reasons[0].message.rpartition(': ')[2]}", op)


def vectorize(step: Step) -> list[Payload]:
    """Later ops go first. They read through fills, broadcasts and pads, which may then not be needed."""
    sizes = step.setting("static_vector_sizes", [])
    for op in step.operands[0]:
        if isinstance(op, tensor.PadOp):
            if sizes:
                raise DoesNotApply("vector_sizes are not supported for it", op)
        elif reason := why_scalar(expect(op, linalg.StructuredOp, "a structured linalg op or a pad")):
            raise DoesNotApply(reason, op)
    for op in reversed(step.operands[0]):
        if not step.module.is_ancestor(op):
            continue
        if isinstance(op, linalg.StructuredOp):
            if sizes:
                _set_register_tile(op, sizes, step.options)
            codegen.vectorize(op, step.options)
        else:
            codegen.store_views(op, step.options, lambda each, pad=op: each is pad)
    return []


def vectorize_children(step: Step) -> list[Payload]:
    def is_stored(op: Operation) -> bool:
        if isinstance(op, tensor.PadOp):
            return step.setting("vectorize_padding", False)
        return isinstance(op, linalg.StructuredOp) and is_view(op)

    def rule(root: Operation) -> list[Payload]:
        if not root.has_trait(IsolatedFromAbove):
            raise DoesNotApply("it must be isolated from above, as a function is", root)
        for op in find(root, linalg.StructuredOp):
            if reason := why_scalar(op):
                missed(op, reason)
            elif not is_view(op):
                codegen.vectorize(op, step.options)
        codegen.store_views(root, step.options, is_stored)
        canonicalize(root)
        return [[root]]

    return step.for_each(rule)
