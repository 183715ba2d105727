"""How many workgroups run a dispatch that IREE has already distributed.

The first of these that there is decides:
  1. an iree_codegen.workgroup_count_hint in the function;
  2. the count region of the function's iree_codegen.dispatch_config, or of its export;
  3. the flag --workgroup-count, which adds such a hint;
  4. one workgroup, if the function's loops step by the count, or nothing depends on which workgroup runs.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.traits import IsTerminator, is_side_effect_free

from iree_lite.dialects.codegen_ops import DispatchConfigOp, WorkgroupCountHintOp
from iree_lite.dialects.dispatch_tensors import WorkloadOrdinalOp
from iree_lite.dialects.executables import ExportOp
from iree_lite.dialects.hal_workgroups import WorkgroupCountOp, WorkgroupIdOp, WorkgroupOp
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.recursion import postorder
from iree_lite.support.walking import all_ops

_COMPUTED_FROM_CONSTANTS = (
    *("arith.", "affine.", "util.assume.int", "hal.interface.constant.load"),
    *("flow.dispatch.workload.ordinal", "iree_tensor_ext.dispatch.workload.ordinal"),
)


@dataclass(frozen=True)
class WorkgroupCount:
    """The number of workgroups along x, y and z. Each is a number, or follows from the push constants."""

    sizes: Sequence[int | SSAValue]
    workload: Mapping[SSAValue, SSAValue] = field(default_factory=dict)
    """For each argument of a count region, the value in the function that is equal to it."""

    def steps(self) -> list[Operation] | None:
        """The ops that compute the sizes, in order, or None if push constants are not all that they need."""

        def producers(values: Iterable[int | SSAValue]) -> list[Operation | Block]:
            return [self.workload.get(value, value).owner for value in values if not isinstance(value, int)]

        steps = []
        for op in postorder(producers(self.sizes), lambda op: producers(getattr(op, "operands", ()))):
            if isinstance(op, Block) or op.regions or not op.name.startswith(_COMPUTED_FROM_CONSTANTS):
                return None
            steps.append(op)
        return steps


def _hinted(ops: Sequence[Operation]) -> WorkgroupCount | None:
    hints = [[*op.sizes, 1, 1, 1][:3] for op in ops if isinstance(op, WorkgroupCountHintOp)]
    largest: list[int | SSAValue] = []
    for sizes in zip(*hints):
        if len(set(sizes)) > 1 and not all(isinstance(size, int) for size in sizes):
            return None
        largest.append(max(set(sizes)))  # pyright: ignore[reportArgumentType]
    return WorkgroupCount(largest) if hints else None


def _declared(function: Any, ops: Sequence[Operation]) -> Iterator[WorkgroupCount]:
    """The counts that the ops beside a function, and beside its module, give it."""
    ordinals = {op.ordinal.value.data: op.result for op in ops if isinstance(op, WorkloadOrdinalOp)}
    for scope in (function, function.parent_op()):
        for op in scope.parent.ops if scope is not None and scope.parent is not None else ():
            if not isinstance(op, DispatchConfigOp | ExportOp) or op.function_name != function.sym_name.data:
                continue
            if len(op.workgroup_count.blocks) == 1 and (end := op.workgroup_count.block.last_op):
                arguments = [value for value in op.workgroup_count.block.args if value.type == IndexType()]
                workload: dict[SSAValue, SSAValue] = {
                    value: ordinals[n] for n, value in enumerate(arguments) if n in ordinals
                }
                yield WorkgroupCount(list(end.operands), workload)


def _passed_to(op: Operation, position: int) -> SSAValue | None:
    """The block argument that an operand becomes, or that counts from it, or by it, in a loop."""
    if op.name == "scf.for" and position in (0, 2):
        return op.regions[0].block.args[0]
    if op.name in ("cf.br", "cf.cond_br"):
        arguments = [argument for block in op.successors for argument in block.args]
        position -= len(op.operands) - len(arguments)
        return arguments[position] if position >= 0 else None
    return None


def _flow(sources: Sequence[SSAValue], barriers: Collection[SSAValue] = ()) -> tuple[set[SSAValue], bool]:
    """The values that are computed from the sources, and whether one of them has an effect.

    The flow does not go on through `barriers`.
    """
    reached, pending, has_effect = set[SSAValue](), list(sources), False
    while pending:
        for use in pending.pop().uses:
            op = use.operation
            if (argument := _passed_to(op, use.index)) is not None:
                results = [argument]
                has_effect |= argument not in barriers
            elif op.regions or op.has_trait(IsTerminator) or not is_side_effect_free(op):
                results, has_effect = [], True
            else:
                results = list(op.results)
            pending += (value for value in results if value not in reached and value not in barriers)
            reached.update(results)
    return reached, has_effect


def _counters(multiples: Collection[SSAValue]) -> Iterator[SSAValue]:
    """Of the values that are computed from the count, those that count the trips of a loop."""
    for value in multiples:
        loop = value.owner.parent_op()
        if not isinstance(value, BlockArgument) or loop is None:
            continue
        is_step = loop.name == "scf.for" and loop.operands[2] in multiples
        if is_step or value in _flow([value])[0]:  # Or else a branch leads back to it.
            yield value


def _one_workgroup_does_all(ops: Sequence[Operation]) -> bool:
    """Whether, along each axis, the workgroup's id only starts loops that step by the count."""
    for axis in range(3):
        ids = [op.result for op in ops if isinstance(op, WorkgroupIdOp) and op.axis == axis]
        counts = [op.result for op in ops if isinstance(op, WorkgroupCountOp) and op.axis == axis]
        counters = set(_counters({*counts, *_flow(counts)[0]}))
        if _flow(ids, counters)[1]:
            return False
    return True


def stated_count(function: Operation) -> WorkgroupCount | None:
    """The count that the text gives a function, by a hint or by a count region."""
    ops = all_ops(function)
    counts = filter(None, (_hinted(ops), *_declared(function, ops)))
    return next((count for count in counts if count.steps() is not None), None)


def workgroup_count(function: Operation) -> WorkgroupCount | None:
    """A function's count, or None if it never asks about its workgroup. An unknown count is an error."""
    ops = all_ops(function)
    queries = [op for op in ops if isinstance(op, WorkgroupOp)]
    if not queries:
        return None
    if count := stated_count(function):
        return count
    if _one_workgroup_does_all(ops):
        return WorkgroupCount([1, 1, 1])
    problem = "the text does not say how many workgroups there are; give --workgroup-count=X,Y,Z"
    raise CompileError(next(op for op in queries if isinstance(op, WorkgroupIdOp)), problem)
