"""Finding, replacing and erasing ops."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import compress
from typing import Any, TypeVar

from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator, SymbolOpInterface, is_side_effect_free

from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.support.effects import never_has_effects
from iree_lite.support.walking import all_ops
from iree_lite.support.xdsl_private import operands_of

Op = TypeVar("Op", bound=Operation)


def find(root: Operation, cls: type[Op] | tuple[type[Op], ...], *, reverse: bool = False) -> Iterator[Op]:
    """The ops of a class that are under `root` now, skipping any that is erased before its turn."""
    ops = list(root.walk(reverse=True)) if reverse else all_ops(root)
    classes = [*map(type, ops)]
    wanted = {each for each in set(classes) if issubclass(each, cls)}  # isinstance is slow on xDSL's classes.
    found: Iterator[Any] = compress(ops, map(wanted.__contains__, classes))
    for op in found:
        if op.parent is not None and root.is_ancestor(op):
            yield op


def users(value: SSAValue) -> list[Operation]:
    return list(dict.fromkeys(use.operation for use in value.uses))


def needed_values(op: Operation) -> list[SSAValue]:
    """The op's operands, and the values from outside it that its regions use."""
    inside = all_ops(op)[1:]
    owners = {*map(id, inside), *(id(each.parent) for each in inside)}
    captured = [value for each in inside for value in operands_of(each) if id(value.owner) not in owners]
    return list(dict.fromkeys([*operands_of(op), *captured]))


def is_dead(op: Operation) -> bool:
    for result in op.results:
        if result.first_use:
            return False
    if not op.results or not _may_be_dead(type(op)):
        return False
    return never_has_effects(type(op)) or is_side_effect_free(op)


@cache
def _may_be_dead(cls: type[Operation]) -> bool:
    return not cls.has_trait(IsTerminator) and not cls.has_trait(SymbolOpInterface)


def erase(op: Operation) -> None:
    """Erase an op, and whatever only it needed."""
    pending = [op]
    while pending:
        op = pending.pop()
        if op.parent is None:
            continue
        owners = dict.fromkeys(value.owner for value in needed_values(op))
        outside = [owner for owner in owners if isinstance(owner, Operation)]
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
        for op in reversed(all_ops(root)):
            if op.parent is not None and is_dead(op):
                op.parent.erase_op(op)


def inline(b: Builder, block: Block, mapping: dict[SSAValue, SSAValue]) -> list[SSAValue]:
    """Copy a block's ops, but for those whose results `mapping` already gives, and return what it yields."""
    *ops, end = block.ops
    for op in ops:
        if not op.results or op.results[0] not in mapping:
            b.clone(op, mapping)
    return [mapping.get(value, value) for value in end.operands]
