"""The control-flow graph of a region's blocks."""

from functools import reduce

from xdsl.ir import Block

from iree_lite.support import recursion


def successors(block: Block) -> list[Block]:
    return list(block.last_op.successors) if block.last_op else []


def postorder(entry: Block) -> list[Block]:
    """The blocks that can be reached, each after its successors unless a loop leads back to it."""
    return list(recursion.postorder([entry], successors))


def dominator_tree(entry: Block) -> dict[Block, list[Block]]:
    """The children of each reachable block, in postorder, by the iteration of Cooper, Harvey and Kennedy."""
    order = postorder(entry)
    number = {block: index for index, block in enumerate(order)}
    parent, changed = {entry: entry}, True

    def common(a: Block, b: Block) -> Block:
        while a is not b:
            a, b = (parent[a], b) if number[a] < number[b] else (a, parent[b])
        return a

    while changed:
        changed = False
        for block in reversed(order[:-1]):
            sources = (source for source in block.predecessors() if source in parent)
            best = reduce(common, sorted(sources, key=number.__getitem__))  # Deepest first, to climb once.
            changed |= parent.get(block) is not best
            parent[block] = best
    children: dict[Block, list[Block]] = {block: [] for block in order}
    for block in order[:-1]:
        children[parent[block]].append(block)
    return children
