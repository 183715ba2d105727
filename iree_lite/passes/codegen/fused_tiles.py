"""Builds one tile of every op of a fusion group. The loops around them are the caller's business."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.schedule import Schedule, set_schedule
from iree_lite.analysis.values import Slice, is_tensor
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.fusion import FusedOp, FusionGroup
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase
from iree_lite.rewrite.tiling import Tiler


@dataclass
class Computed:
    """The parts of whole values that one trip of the nest has at hand."""

    tiles: dict[SSAValue, SSAValue] = field(default_factory=dict)
    boxes: dict[SSAValue, Slice] = field(default_factory=dict)
    """Where each tile lies in its whole value."""


class FusedTileBuilder:
    """Inserts before the group's last member. The root's tiles get `root_schedule`."""

    def __init__(self, group: FusionGroup, root_schedule: Schedule) -> None:
        self.group, self.root, self.root_schedule = group, group.root, root_schedule
        self.b = Builder(group.members[-1].tiler.op, group.facts)
        self.b.location = group.root.op.location  # A nest is known by the position of its root.
        self.builder_depths: list[int] = []
        """For each depth of the nest, the builder's depth, so that a producer can go outside inner loops."""
        self.tiled_ops: list[Operation] = []
        """The new ops, which may have further levels of tiles."""

    def tile(
        self, fused: FusedOp, box: Slice, computed: Computed, inits: Mapping[int, SSAValue] | None = None
    ) -> Sequence[SSAValue]:
        """The results of one tile of an op. `inits` gives the operands that the loops carry, by number."""
        b, op = self.b, fused.tiler.op

        def fetch(number: int, part: Slice) -> SSAValue:
            return (
                inits[number] if inits and number in inits else self._operand(fused, number, part, computed)
            )

        outer_location, b.location = b.location, op.location
        tile = fused.tiler.tile(b, box, fetch)
        b.location = outer_location
        if isinstance(tile, SSAValue):
            return [tile]
        tile.attributes.update(op.attributes)
        set_schedule(tile, self._schedule_of_tile(fused.tiler))
        self.tiled_ops.append(tile)
        return tile.results

    def _schedule_of_tile(self, tiler: Tiler) -> Schedule:
        """The schedule that an op's tile inherits.

        A pointwise op keeps its schedule only if that says `fuse`. Otherwise it was chosen for the whole op.
        """
        if tiler is self.root:
            return self.root_schedule
        own = tiler.schedule
        if tiler.is_pointwise and not own.fuse:
            own = Schedule(staged=own.staged)
        prefetch = self.root_schedule.prefetch
        return own if prefetch in (None, tuning.PREFETCH_LINES) else replace(own, prefetch=prefetch)

    def _operand(self, fused: FusedOp, number: int, part: Slice, computed: Computed) -> SSAValue:
        """A part of an operand: out of a member's tile, from a fused producer, or a slice of the whole."""
        b, value = self.b, fused.tiler.op.operands[number]
        if value in computed.tiles:
            offsets = [offset - start for offset, start in zip(part.offsets, computed.boxes[value].offsets)]
            return shaped.extract_slice(b, computed.tiles[value], Slice.dense(offsets, part.sizes))
        if producer := fused.producers.get(number):
            with b.at_depth(self.builder_depths[min(producer.depth, fused.depth)]):
                tile = b.shared((value, part), partial(self._produce, producer, value, part, computed))
                return shaped.fitted(b, tile, part.sizes)
        if is_tensor(value):
            return shaped.extract_slice(b, value, part)
        return views.subview(b, value, part, range(len(part.sizes)))

    def _produce(self, producer: FusedOp, value: SSAValue, part: Slice, computed: Computed) -> SSAValue:
        results = self.tile(producer, producer.tiler.box_for_result(value, part), computed)
        return results[producer.tiler.op.results.index(value)]

    def replace_group(self, results: Sequence[SSAValue], replacements: Sequence[SSAValue]) -> None:
        """Give the nest's results to the users outside the group, and erase its members."""
        for old, new in zip(results, replacements):
            new.name_hint = old.name_hint
            cast = shaped.cast(self.b, new, old.type)
            old.replace_uses_with_if(cast, lambda use: use.operation not in self.group.member_ops)
        for member in reversed(self.group.members):
            erase(member.tiler.op)
