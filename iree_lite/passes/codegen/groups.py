"""Which ops share a loop nest with a root, and where in it each one goes. Nothing here changes the IR.

The root's tile is given unknown offsets and sizes. Consumers join if that tile settles one tile of
theirs; producers are pulled in, to the outermost loop that their tile depends on.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.traits import is_side_effect_free

from iree_lite.analysis import structured
from iree_lite.analysis.access import is_view
from iree_lite.analysis.index import Index, Symbol
from iree_lite.analysis.values import Facts, Slice, is_tensor
from iree_lite.dialects import linalg_ext
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.passes.codegen.structured import StructuredTiler
from iree_lite.passes.codegen.tiled_extensions import ExtensionTiler
from iree_lite.passes.codegen.tiled_winograd import WinogradTiler
from iree_lite.rewrite.editing import users
from iree_lite.rewrite.tiling import PadTiler, SliceTiler, Spans, Tiler

_MAX_PRODUCER_DEPTH = 24
"""The longest chain of producers that joins a nest. The ops before it are computed whole, outside."""


def tiler_for(op: object, facts: Facts) -> Tiler | None:
    if isinstance(op, linalg.StructuredOp):
        return None if StructuredTiler.why_not(op) else StructuredTiler(op, facts)
    if isinstance(op, linalg_ext.LinalgExtOp) and op.results:
        return (
            WinogradTiler(op, facts) if isinstance(op, linalg_ext.WinogradOp) else ExtensionTiler(op, facts)
        )
    if isinstance(op, tensor.PadOp):
        return None if "nofold" in op.properties else PadTiler(op, facts)
    return (
        SliceTiler(op, facts)
        if isinstance(op, tensor.ExtractSliceOp) and SliceTiler.takes(op, facts)
        else None
    )


def is_light(op: Operation) -> bool:
    """Whether an op has no reduction, and so no loop nest that is worth keeping as it is."""
    return not isinstance(op, linalg_ext.LinalgExtOp) and (
        not isinstance(op, linalg.StructuredOp) or structured.is_elementwise(op)
    )


@dataclass
class Node:
    """An op in the nest, and the operands that are computed inside the nest for it."""

    tiler: Tiler
    level: int
    """How many of the nest's loops are around it."""
    pulled: dict[int, "Node"] = field(default_factory=dict)


def consumer_spans(tiler: Tiler, boxes: dict[SSAValue, Slice]) -> Spans | None:
    """The tile of an op that reads exactly the given boxes of its operands, or a part of whole axes."""
    spans: Spans = {}
    taken = {number: operand for number, operand in enumerate(tiler.op.operands) if operand in boxes}
    for number, operand in taken.items():
        loops = tiler.operand_loops(number)
        more = None if loops is None else tiler.spans_for(loops, operand, boxes[operand])
        if more is None or any(spans.setdefault(dim, span) != span for dim, span in more.items()):
            return None
    return spans


class Group:
    def __init__(
        self, root: Tiler, loops: Sequence[int], steps: Sequence[int], joins: Callable[[Tiler, Spans], bool]
    ) -> None:
        self.facts, self.loops = root.facts, list(loops)
        spans = {
            dim: self._unknown_span(level, root.sizes[dim], steps[dim]) for level, dim in enumerate(loops)
        }
        self.members = [Node(root, len(loops))]
        """The root and its consumers, in order."""
        self.declined: Operation | None = None
        """The first user that is not a member."""
        boxes = [root.box(spans)]
        if all(dim in root.free for dim in loops) and root.op.results:
            self._push(boxes, joins)
        self.inside = {member.tiler.op for member in self.members}
        for member, box in zip(self.members, boxes):
            self._pull(member, box, True)
        self.exported = [
            result
            for member in self.members
            for result in member.tiler.op.results
            if not all(user in self.inside for user in users(result))
        ]

    @staticmethod
    def _unknown_span(level: int, size: Index, step: int) -> tuple[Index, Index]:
        offset = Symbol(("tile", level, "offset"), 0, max(size.high - 1, step), step)
        return Index.of(offset), Index.of(Symbol(("tile", level, "size"), 1, step))

    def _push(self, boxes: list[Slice], joins: Callable[[Tiler, Spans], bool]) -> None:
        """Take users in order until one cannot join: the nest goes where the last member was."""
        made: dict[SSAValue, Slice] = {}
        waiting: set[Operation | None] = set()
        op = self.members[0].tiler.op
        while op is not None and op.parent is not None:
            for number, result in enumerate(op.results):
                made[result] = self.members[-1].tiler.result_box(number, boxes[-1])
                waiting.update(op.parent.find_ancestor_op_in_block(user) for user in users(result))
            waiting -= {op, None}
            while waiting and op is not None and op not in waiting:
                op = op.next_op
            if not waiting or op is None:
                return
            tiler = tiler_for(op, self.facts) if op.results and is_side_effect_free(op) else None
            captures = any(
                value in made for inner in op.walk() if inner is not op for value in inner.operands
            )
            spans = None if tiler is None or captures else consumer_spans(tiler, made)
            if tiler is None or not spans or not joins(tiler, spans):
                self.declined = op
                return
            self.members.append(Node(tiler, len(self.loops)))
            boxes.append(tiler.box(spans))

    def _pull(self, node: Node, box: Slice, is_sole_user: bool, depth: int = 0) -> None:
        if depth == _MAX_PRODUCER_DEPTH:
            return
        consumer = node.tiler.op
        for number, part in node.tiler.needs(box).items():
            value = consumer.operands[number]
            if not isinstance(value, OpResult) or (op := value.op) in self.inside or not is_tensor(value):
                continue
            is_init = isinstance(consumer, linalg.DestinationOp) and number >= len(consumer.inputs)
            if is_init and not all(dim in self.members[0].tiler.free for dim in self.loops):
                continue  # The loops carry it.
            tiler = tiler_for(op, self.facts) if is_light(op) and is_side_effect_free(op) else None
            spans = tiler and tiler.spans_for(tiler.result_loops(value.index), value, part)
            if tiler is None or spans is None:
                continue
            symbols = (symbol.key for form in (*part.offsets, *part.sizes) for symbol in form.symbols())
            levels = {key[1] for key in symbols if isinstance(key, tuple) and key[0] == "tile"}
            others = (user for result in op.results for user in users(result) if user is not consumer)
            is_only_here = is_sole_user and all(user in self.inside for user in others)
            is_once = levels == set(range(len(levels))) and is_only_here and op.parent is consumer.parent
            if levels and (is_once or is_view(op) or isinstance(op, tensor.ExtractSliceOp)):
                node.pulled[number] = Node(tiler, max(levels) + 1)
                self._pull(node.pulled[number], tiler.box(spans), is_only_here, depth + 1)
