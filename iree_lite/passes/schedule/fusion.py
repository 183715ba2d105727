"""Which ops share a loop nest with a root, and where in it each one goes. Nothing here changes the IR.

The root's tile is given unknown offsets and sizes. A consumer joins if one of its own tiles can be computed
from just that tile. A pointwise producer moves inside, to the outermost loop that its tile depends on.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.access import is_view
from iree_lite.analysis.index import Index, Symbol
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import Slice, is_tensor
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.extensions import tiler_for
from iree_lite.passes.schedule import tuning
from iree_lite.rewrite.editing import users
from iree_lite.rewrite.tiling import Spans, Tiler

MayJoin = Callable[[Tiler, Spans], bool]
"""Whether a consumer should join a nest in which it would compute tiles with these spans."""


@dataclass
class FusedOp:
    """An op in the nest."""

    tiler: Tiler
    depth: int
    """How many of the nest's loops are around it."""
    producers: dict[int, "FusedOp"] = field(default_factory=dict)
    """By operand number, the ops that are computed inside the nest for this one."""


def consumer_spans(tiler: Tiler, available: dict[SSAValue, Slice]) -> Spans | None:
    """The tile of an op that reads just the available boxes of its operands. None if there is none."""
    spans: Spans = {}
    for number, operand in enumerate(tiler.op.operands):
        if operand in available:
            loops = tiler.operand_loops(number)
            more = None if loops is None else tiler.spans_for(loops, operand, available[operand])
            if more is None or any(spans.setdefault(dim, span) != span for dim, span in more.items()):
                return None
    return spans


def _unknown_span(depth: int, size: Index, step: int) -> tuple[Index, Index]:
    """The offset and the size of any tile of the nest's loop at this depth."""
    offset = Symbol(("tile", depth, "offset"), 0, max(size.high - 1, step), step)
    return Index.of(offset), Index.of(Symbol(("tile", depth, "size"), 1, step))


def _depths_used(box: Slice) -> set[int]:
    """The depths of the nest's loops on which a box depends."""
    keys = (symbol.key for form in (*box.offsets, *box.sizes) for symbol in form.symbols())
    return {key[1] for key in keys if isinstance(key, tuple) and key[0] == "tile"}


class FusionGroup:
    """The plan for a nest over some `loops` of a root, outermost first, with a step for each of its loops."""

    def __init__(
        self,
        root: Tiler,
        loops: Sequence[int],
        steps: Sequence[int],
        may_join: MayJoin,
        taken: Collection[Operation] = (),
        is_flat: bool = False,
    ) -> None:
        """`taken` are ops that other plans have claimed. In a flat nest, no op can go between the loops."""
        self._is_flat = is_flat
        self.root, self.loops, self.facts, self._taken = root, list(loops), root.facts, taken
        self.is_reduction = any(dim not in root.parallel for dim in loops)
        self.members = [FusedOp(root, len(loops))]
        """The root and its consumers, in order."""
        self.declined: Operation | None = None
        """The first user that is not a member."""

        spans = {dim: _unknown_span(depth, root.sizes[dim], steps[dim]) for depth, dim in enumerate(loops)}
        boxes = [root.box(spans)]
        if root.op.results and not self.is_reduction:
            self._add_consumers(boxes, may_join)
        self.member_ops = {member.tiler.op for member in self.members}
        self._add_producers(boxes)

    @property
    def exported(self) -> list[SSAValue]:
        """The results that ops outside the nest use."""
        results = (result for member in self.members for result in member.tiler.op.results)
        return [result for result in results if not self.member_ops.issuperset(users(result))]

    def producers(self) -> Iterator[Tiler]:
        """The producers inside the nest, direct or not."""
        pending = list(self.members)
        while pending:
            for producer in pending.pop().producers.values():
                pending.append(producer)
                yield producer.tiler

    def member_boxes(self, spans: Spans) -> tuple[list[Slice], dict[SSAValue, Slice]]:
        """For a tile of the root: each member's box of loops, and the box of each result."""
        boxes: list[Slice] = []
        parts: dict[SSAValue, Slice] = {}
        for member in self.members:
            tiler = member.tiler
            boxes.append(tiler.box(spans if tiler is self.root else consumer_spans(tiler, parts) or {}))
            parts |= {result: tiler.result_box(n, boxes[-1]) for n, result in enumerate(tiler.op.results)}
        return boxes, parts

    def _add_consumers(self, boxes: list[Slice], may_join: MayJoin) -> None:
        """Take users in the block's order until one cannot join. The nest goes where the last one was."""
        available: dict[SSAValue, Slice] = {}
        waiting: set[Operation | None] = set()
        op: Operation | None = self.root.op
        while op is not None and op.parent is not None:
            for number, result in enumerate(op.results):
                available[result] = self.members[-1].tiler.result_box(number, boxes[-1])
                waiting.update(op.parent.find_ancestor_op_in_block(user) for user in users(result))
            waiting -= {op, None}
            while waiting and op is not None and op not in waiting:
                op = op.next_op
            if not waiting or op is None or len(self.members) == tuning.MAX_NEST_MEMBERS:
                return

            # A body that looks into a result may want any element of it.
            looks_inside = any(
                x in available for inner in op.walk() if inner is not op for x in inner.operands
            )
            tiler = None if looks_inside else self._movable(op)
            spans = None if tiler is None else consumer_spans(tiler, available)
            if tiler is None or not spans or not may_join(tiler, spans):
                self.declined = op
                return
            self.members.append(FusedOp(tiler, len(self.loops)))
            boxes.append(tiler.box(spans))

    def _movable(self, op: Operation) -> Tiler | None:
        """The tiler of an op that may leave its place for the nest."""
        tiler = tiler_for(op, self.facts) if op.results and op not in self._taken else None
        may_move = tiler is not None and tiler.schedule.fuse is not False and is_side_effect_free(op)
        return tiler if may_move else None

    def _add_producers(self, boxes: Sequence[Slice]) -> None:
        """Plan to fuse each producer that is a view, or that would still compute each element just once.

        For that, the original op has to be dead afterwards, and its tile must differ in every trip of the
        loops around it.
        """
        pending = [(member, box, True, 0) for member, box in zip(self.members, boxes)]
        while pending:
            consumer, box, consumer_is_dead, chain_length = pending.pop()
            if chain_length == tuning.MAX_PRODUCER_CHAIN:
                continue
            for number, part in consumer.tiler.needs(box).items():
                depths = _depths_used(part)
                found = self._producer_tile(consumer.tiler.op, number, part) if depths else None
                if found is None:
                    continue
                tiler, spans = found
                op, user = tiler.op, consumer.tiler.op
                others = (other for result in op.results for other in users(result) if other is not user)
                original_is_dead = consumer_is_dead and self.member_ops.issuperset(others)
                varies_with_every_loop = depths == set(range(len(self.loops if self._is_flat else depths)))
                runs_once = original_is_dead and varies_with_every_loop and op.parent is user.parent
                if runs_once or is_view(op) or isinstance(op, tensor.ExtractSliceOp):
                    consumer.producers[number] = FusedOp(tiler, max(depths) + 1)
                    pending.append(
                        (consumer.producers[number], tiler.box(spans), original_is_dead, chain_length + 1)
                    )

    def _producer_tile(self, user: Operation, number: int, part: Slice) -> tuple[Tiler, Spans] | None:
        """The pointwise op that makes an operand, and its tile that gives this part of it."""
        value = user.operands[number]
        if not isinstance(value, OpResult) or not is_tensor(value) or value.op in self.member_ops:
            return None
        is_init = isinstance(user, linalg.DestinationOp) and number >= len(user.inputs)
        if is_init and self.is_reduction:  # The loops carry it.
            return None
        tiler = self._movable(value.op)
        if tiler is None or not tiler.is_pointwise:
            return None
        spans = tiler.spans_for(tiler.result_loops(value.index), value, part)
        return None if spans is None else (tiler, spans)


def tiled_loops(tiler: Tiler, schedule: Schedule, loops: Sequence[int]) -> list[int]:
    """Those of the loops that the first level of tiles splits, outermost first."""
    steps = schedule.tiles[0]
    return [dim for dim in schedule.ordered(loops) if 0 < steps[dim] < tiler.sizes[dim].high]


def keeps_own_tiles(consumer: Tiler, spans: Spans) -> bool:
    """Whether a consumer's schedule can still be obeyed inside a nest that gives it these spans."""
    schedule = consumer.schedule
    if not schedule.tiles:
        return not schedule.stream  # A streaming copy wants the whole of an outer tile at once.
    own = schedule.tiles[0]
    return consumer.is_pointwise or all(0 < own[dim] <= size.high for dim, (_, size) in spans.items())


def nest_group(root: Tiler, schedule: Schedule) -> FusionGroup | None:
    """The ops that would share the outermost loops of a schedule, or None if it splits no parallel loop."""
    loops = tiled_loops(root, schedule, sorted(root.parallel)) if schedule.tiles else []
    return FusionGroup(root, loops, schedule.tiles[0], keeps_own_tiles) if loops else None
