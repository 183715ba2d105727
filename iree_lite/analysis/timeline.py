"""Which ops of a function may run after which, in structured control flow."""

from collections.abc import Iterator

from xdsl.ir import Block, Operation, SSAValue

from iree_lite.dialects.upstream import scf
from iree_lite.support.walking import all_ops


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around `op`, innermost first."""
    parent = op.parent_op()
    while parent is not None:
        yield parent
        parent = parent.parent_op()


def runs_once(op: Operation) -> bool:
    """Whether the op is a branch and no loop: it runs at most one of its regions, at most once."""
    return isinstance(op, scf.IfOp | scf.IndexSwitchOp | scf.ExecuteRegionOp)


class Timeline:
    """Numbers a function's ops in the order of its text. Ops that are added later have no number."""

    def __init__(self, function: Operation) -> None:
        self.function = function
        self.start = {op: number for number, op in enumerate(all_ops(function))}
        """The number of each op."""
        self.end: dict[Operation, int] = {}
        """The number of the last op inside each op, or its own if it holds none."""
        for op in reversed(self.start):
            last = [block.last_op for region in op.regions for block in region.blocks if block.last_op]
            self.end[op] = self.end[last[-1]] if last else self.start[op]

    def defined_at(self, value: SSAValue) -> int:
        """The number of the first op that can use the value."""
        owner = value.owner
        if isinstance(owner, Block):
            return self.start.get(owner.parent_op() or self.function, -1) + 1
        return self.end.get(owner, -1) + 1

    def outermost_loop(self, op: Operation, outside: SSAValue) -> Operation | None:
        """The outermost loop that holds `op` but not the definition of `outside`, or None."""
        loop = None
        for outer in ancestors(op):
            if outer is self.function or outer.is_ancestor(outside.owner):
                break
            if not runs_once(outer):
                loop = outer
        return loop

    def are_mutually_exclusive(self, op: Operation, later: Operation) -> bool:
        """Whether two ops are in different regions of one branch, such as the two sides of an scf.if."""
        region = op.parent_region()
        for outer in ancestors(op):
            if outer is self.function or self.end[outer] >= self.start[later]:
                return runs_once(outer) and region is not None and not region.is_ancestor(later)
            region = outer.parent_region()
        return False
