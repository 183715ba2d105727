"""Finding, replacing and erasing ops."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator, SymbolOpInterface, is_side_effect_free

from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.support.walking import all_ops

Op = TypeVar("Op", bound=Operation)


def find(root: Operation, cls: type[Op] | tuple[type[Op], ...], *, reverse: bool = False) -> Iterator[Op]:
    """The ops of a class that are under `root` now, skipping any that is erased before its turn."""
    ops = root.walk(reverse=True) if reverse else all_ops(root)
    for op in [op for op in ops if isinstance(op, cls)]:
        if op.parent is not None and root.is_ancestor(op):
            yield op


def users(value: SSAValue) -> list[Operation]:
    return list(dict.fromkeys(use.operation for use in value.uses))


def needed_values(op: Operation) -> list[SSAValue]:
    """The op's operands, and the values from outside it that its regions use."""
    inner = (value for each in all_ops(op)[1:] for value in each.operands)
    return list(dict.fromkeys([*op.operands, *(value for value in inner if not op.is_ancestor(value.owner))]))


def is_dead(op: Operation) -> bool:
    if not op.results or any(result.first_use for result in op.results):
        return False
    return not op.has_trait(IsTerminator) and not op.has_trait(SymbolOpInterface) and is_side_effect_free(op)


def erase(op: Operation) -> None:
    """Erase an op, and whatever only it needed."""
    pending = [op]
    while pending:
        op = pending.pop()
        if op.parent is None:
            continue
        needed = dict.fromkeys(operand.owner for inner in all_ops(op) for operand in inner.operands)
        outside = [owner for owner in needed if isinstance(owner, Operation) and not op.is_ancestor(owner)]
        op.parent.erase_op(op)
        pending += filter(is_dead, outside)


def replace(op: Operation, values: Sequence[SSAValue]) -> None:
    """Use `values` for the op's results, through a cast where a shape is spelled differently."""
    for old, new in zip(op.results, values, strict=True):
        if old.first_use:
            new = new if new.type == old.type else shaped.cast(Builder(op), new, old.type)
            if new.name_hint is None:
                new.name_hint = old.name_hint
            old.replace_all_uses_with(new)
    erase(op)


def erase_dead(ops: Iterable[Operation]) -> None:
    """Erase those of the ops, and of the ops in them, whose results are not needed."""
    for root in reversed(list(ops)):
        for op in list(root.walk(reverse=True, region_first=True)):
            if op.parent is not None and is_dead(op):
                op.parent.erase_op(op)


def inline(b: Builder, block: Block, mapping: dict[SSAValue, SSAValue]) -> list[SSAValue]:
    """Copy a block's ops, but for those whose results `mapping` already gives, and return what it yields."""
    *ops, end = block.ops
    for op in ops:
        if not op.results or op.results[0] not in mapping:
            b.clone(op, mapping)
    return [mapping.get(value, value) for value in end.operands]
