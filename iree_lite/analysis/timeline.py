"""Which ops of a function may run after which, in structured control flow."""

from collections.abc import Iterator

from xdsl.ir import Block, Operation, SSAValue

from iree_lite.dialects.upstream import scf
from iree_lite.support.walking import all_ops


def ancestors(op: Operation) -> Iterator[Operation]:
    while (parent := op.parent_op()) is not None:
        yield (op := parent)


def runs_once(op: Operation) -> bool:
    """Whether each run of the op runs one of its regions at most, and that once."""
    return isinstance(op, scf.IfOp | scf.IndexSwitchOp | scf.ExecuteRegionOp)


class Timeline:
    """Numbers the ops as they are written. Ops that are added later are not known to it."""

    def __init__(self, function: Operation) -> None:
        self.function = function
        self.start = {op: number for number, op in enumerate(all_ops(function))}
        self.end: dict[Operation, int] = {}
        """The number of the last op inside each op."""
        for op in reversed(self.start):
            last = [block.last_op for region in op.regions for block in region.blocks if block.last_op]
            self.end[op] = self.end[last[-1]] if last else self.start[op]

    def defined_at(self, value: SSAValue) -> int:
        """The number of the first op that can use the value."""
        if isinstance(owner := value.owner, Block):
            return self.start.get(owner.parent_op() or self.function, -1) + 1
        return self.end.get(owner, -1) + 1

    def repeater(self, op: Operation, value: SSAValue) -> Operation | None:
        """The outermost loop around an op that the value is defined outside of."""
        loop = None
        for outer in ancestors(op):
            if outer is self.function or outer.is_ancestor(value.owner):
                break
            if not runs_once(outer):
                loop = outer
        return loop

    def excludes(self, op: Operation, later: Operation) -> bool:
        """Whether two ops are in different branches of one op."""
        region = op.parent_region()
        for outer in ancestors(op):
            if outer is self.function or self.end[outer] >= self.start[later]:
                return runs_once(outer) and region is not None and not region.is_ancestor(later)
            region = outer.parent_region()
        return False
