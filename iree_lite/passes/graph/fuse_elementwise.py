"""Compute elementwise producers inside the body of their consumer, so that their results are never stored.

    %p = generic ins(%x[i, j]) outs([j, i]) {exp}      =>   %r = generic ins(%x[j, i], %y[i]) outs([i]) {
    %r = generic ins(%p[i, j], %y[i]) outs([i]) {...}             exp; ... }

Each consumer plans all its fusions, latest producer first, and is then built once. A producer's *loop map*
takes the consumer's loops to its own: it says which iteration of the producer the consumer needs.
"""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TypeGuard

from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.index import Index, apply_map, loop_indices, to_map
from iree_lite.analysis.schedule import KEY, schedule_of, set_schedule
from iree_lite.analysis.structured import is_elementwise, is_read, on_tensors, plain_dim
from iree_lite.analysis.values import MAX_SIZE, constant_of, destination_of, element_of, static_shape
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.passes.base import Pass
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, erase_dead, find
from iree_lite.rewrite.generics import (
    Access,
    accesses,
    current_indices,
    inherit_attributes,
    inline_body,
    plain_dims,
    prune,
    uses_indices,
    why_operands_pinned,
)
from iree_lite.rewrite.sizes import resolve_dims
from iree_lite.support.diagnostics import missed
from iree_lite.support.walking import all_ops
from iree_lite.target.machines import Options

MAX_OPERANDS = 24
"""More streams than this would spill their addresses and defeat the prefetcher."""


@lru_cache(maxsize=1024)
def through(indexing: AffineMap, loop_map: AffineMap) -> AffineMap:
    """A producer's indexing map, on the consumer's loops."""
    loops = loop_indices([Index(MAX_SIZE)] * loop_map.num_dims)
    return to_map(apply_map(indexing, apply_map(loop_map, loops)), loop_map.num_dims)


def _loop_map(result: SSAValue, indexing: AffineMap) -> AffineMap:
    """The loop map of the producer of `result`, for a consumer that reads it through `indexing`."""
    producer = result.owner
    assert isinstance(producer, linalg.StructuredOp)
    written = producer.maps[len(producer.inputs) + producer.results.index(result)]
    by_loop = dict(zip(map(plain_dim, written.results), indexing.results))
    return AffineMap(indexing.num_dims, 0, tuple(by_loop[dim] for dim in range(written.num_dims)))


def _reads(op: linalg.StructuredOp, loop_map: AffineMap) -> dict[int, Access]:
    """The operands that a producer reads, by number, each with its map on the consumer's loops."""
    return {
        n: (value, through(indexing, loop_map))
        for n, (value, indexing) in enumerate(accesses(op))
        if is_read(op, n)
    }


def _only_moves(op: linalg.StructuredOp) -> bool:
    """Whether an op has no arithmetic, so that it costs nothing to repeat."""
    return all(isinstance(inner, arith.ConstantOp | linalg.YieldOp) for inner in op.body.block.ops)


def _is_producer(op: object) -> TypeGuard[linalg.StructuredOp]:
    return isinstance(op, linalg.StructuredOp) and is_elementwise(op)


def _why_kept_apart(producer: linalg.StructuredOp, consumer: linalg.StructuredOp) -> str | None:
    """Why an attribute rules out the fusion. Of a schedule, only the keys that are about fusion do."""
    produced, consumed = (schedule_of(op, len(op.iterators)) for op in (producer, consumer))
    if produced.fuse is False:
        return "its lowering_config says `fuse = false`"
    if (produced.staged and not is_elementwise(consumer)) or (consumed.stream and _only_moves(consumer)):
        return "a schedule asked for the copy between them"
    return why_operands_pinned(consumer) or why_operands_pinned(producer)


@dataclass
class Fusion:
    """A consumer, and the producers that it will compute."""

    root: linalg.StructuredOp
    order: dict[Operation, int]
    """The position of every op."""
    recompute: bool
    reads: dict[Access, None] = field(default_factory=dict)
    """The operands that the fused op will read, each with its indexing map."""
    members: list[tuple[linalg.StructuredOp, AffineMap]] = field(default_factory=list)
    """The producers, latest first, each with its loop map. One that is read in two ways is here twice."""
    absorbed: set[Operation] = field(default_factory=set)
    """The members that go away. The others are copied."""
    exports: dict[SSAValue, Access] = field(default_factory=dict)
    """The results of absorbed members that later ops need, and where each is written."""

    def plan(self) -> None:
        """Admit the producers of what is read, and then theirs, until none is left that can join."""
        self.reads = dict.fromkeys(self._root_reads().values())
        declined: set[Operation] = set()
        while True:
            owners = (value.owner for value, _ in self.reads)
            producers = [op for op in owners if _is_producer(op) and op not in declined]
            if not producers:
                return
            producer = max(producers, key=self.order.__getitem__)
            if reason := _why_kept_apart(producer, self.root) or self._admit(producer):
                missed(producer, f"not fused into its consumer: {reason}")
                declined.add(producer)

    def _root_reads(self) -> dict[int, Access]:
        """The operands whose producers may fuse. A reduction's init may not, as it is read only once."""
        root = self.root
        count = len(root.operands if is_elementwise(root) else root.inputs)
        return {n: access for n, access in enumerate(accesses(root)[:count]) if is_read(root, n)}

    def _admit(self, producer: linalg.StructuredOp) -> str | None:
        """Add a producer to the plan, or say why not."""
        if not is_side_effect_free(producer):
            return "its body has side effects"
        taken = [access for access in self.reads if access[0].owner is producer]
        loop_maps = list(dict.fromkeys(_loop_map(*access) for access in taken))
        may_repeat = self.recompute or _only_moves(producer)
        is_single = len(loop_maps) == 1 and self._covers_loops(loop_maps[0])
        is_computed_once = producer.parent is self.root.parent and (is_single or self._interleave(loop_maps))
        if not (is_computed_once or may_repeat):
            return "its elements would be computed more than once"
        needed = [
            result
            for result in producer.results
            if not all(self._is_inside(u.operation, u.index) for u in result.uses)
        ]
        is_absorbed = not needed or (
            is_computed_once
            and is_single
            and not _only_moves(producer)
            and self._may_export(needed, loop_maps[0])
        )
        if not (is_absorbed or may_repeat):
            return "it has another user, which the consumer cannot supply"
        if not all(self._keeps_sizes(producer, loop_map) for loop_map in loop_maps):
            return "the composed map would give a loop another size"
        reads = {access: None for access in self.reads if access not in taken}
        reads.update(
            (access, None) for loop_map in loop_maps for access in _reads(producer, loop_map).values()
        )
        count = sum(bool(static_shape(value)) for value, _ in reads) + (len(needed) if is_absorbed else 0)
        if (
            len(reads) + len(needed) > len(self.reads)
            and count + len(self.exports) + len(self.root.outputs) > MAX_OPERANDS
        ):
            return f"the fused op would have more than {MAX_OPERANDS} operands"
        self.reads = reads
        self.members += ((producer, loop_map) for loop_map in loop_maps)
        if is_absorbed:
            self.absorbed.add(producer)
            for result in needed:
                init, indexing = accesses(producer)[len(producer.inputs) + result.index]
                self.exports[result] = init, through(indexing, loop_maps[0])
        return None

    def _covers_loops(self, loop_map: AffineMap) -> bool:
        """Whether each iteration of the consumer needs another iteration of the producer."""
        return {dim for dim, size in enumerate(self.root.loop_sizes) if size != 1} <= plain_dims(loop_map)

    def _interleave(self, loop_maps: list[AffineMap]) -> bool:
        """Whether the maps together read each element once, as `(i, 2 * j)` and `(i, 2 * j + 1)` do."""
        same = AffineMap.identity(len(self.root.iterators))
        if len(loop_maps) < 2 or not same.results:
            return False
        *outer, inner = same.results
        phases = [
            AffineMap(same.num_dims, 0, (*outer, inner * len(loop_maps) + n)) for n in range(len(loop_maps))
        ]
        return {through(loop_map, same) for loop_map in loop_maps} == {
            through(phase, same) for phase in phases
        }

    def _is_inside(self, user: Operation, number: int) -> bool:
        """Whether a use of a result goes away when its producer is absorbed."""
        if user is self.root:
            return number < len(self.root.inputs) or is_elementwise(self.root)
        return user in self.absorbed

    def _may_export(self, results: list[OpResult], loop_map: AffineMap) -> bool:
        """Whether the fused op would write each element once, and before any user of these results."""
        if (
            not is_elementwise(self.root)
            or not len(loop_map.results) == len(plain_dims(loop_map)) == loop_map.num_dims
        ):
            return False
        return all(
            self._is_inside(use.operation, use.index) or self._comes_later(use.operation)
            for result in results
            for use in result.uses
        )

    def _comes_later(self, user: Operation) -> bool:
        assert self.root.parent is not None
        sibling = self.root.parent.find_ancestor_op_in_block(user)
        return sibling is None or self.order[sibling] > self.order[self.root]

    def _keeps_sizes(self, producer: linalg.StructuredOp, loop_map: AffineMap) -> bool:
        """Whether the composed maps agree with the sizes of the consumer's loops.

        Composing `i + 1` with `j - 1` gives a bare `j`, which would claim that the axis is as long as loop j.
        """
        for number, (value, composed) in _reads(producer, loop_map).items():
            for own, expr, size in zip(producer.maps[number].results, composed.results, static_shape(value)):
                dim = plain_dim(expr) if plain_dim(own) is None else None
                if dim is not None and (size == DYNAMIC_INDEX or size != self.root.loop_sizes[dim]):
                    return False
        return True

    def _before_absorbed(self, access: Access) -> Access:
        """An operand that is wanted for its shape, traced back past the members that go away."""
        value, indexing = access
        while value.owner in self.absorbed and (earlier := destination_of(value)):
            value = earlier
        return value, indexing

    def _adopt_schedule(self, fused: linalg.StructuredOp) -> None:
        """A consumer without a schedule takes over a partial one of a producer that has the same loops."""
        if KEY in fused.attributes or not is_elementwise(fused):
            return
        for member, view in self.members:
            schedule = schedule_of(member, len(member.iterators))
            if (
                KEY in member.attributes
                and not schedule.complete
                and view == AffineMap.identity(view.num_dims)
            ):
                set_schedule(fused, replace(schedule, stage=(), staged=False))
                return

    def build(self) -> linalg.GenericOp:
        root, b = self.root, Builder(self.root)
        own, split = accesses(root), len(root.inputs)
        inputs = list(dict.fromkeys([*self.reads, *map(self._before_absorbed, own[:split])]))
        outputs = [self._before_absorbed(access) for access in (*own[split:], *self.exports.values())]

        def body(arguments: list[SSAValue]) -> list[SSAValue]:
            elements = {access: _uniform(b, access[0]) or arg for access, arg in zip(inputs, arguments)}
            computed: dict[tuple[SSAValue, AffineMap], SSAValue] = {}

            def element(access: Access) -> SSAValue:
                return elements[access] if access in self.reads else computed[access[0], _loop_map(*access)]

            def run_body(
                op: linalg.StructuredOp, loop_map: AffineMap, given: dict[int, SSAValue]
            ) -> list[SSAValue]:
                return inline_body(b, op, given, current_indices(b, loop_map) if uses_indices(op) else [])

            for member, loop_map in reversed(self.members):
                values = run_body(
                    member, loop_map, {n: element(access) for n, access in _reads(member, loop_map).items()}
                )
                computed.update(((result, loop_map), value) for result, value in zip(member.results, values))
            given = dict(enumerate(arguments[len(inputs) :][: len(root.outputs)], split))
            for number, access in self._root_reads().items():
                if number < split or access not in self.reads:
                    given[number] = element(access)
            exported = [element((result, indexing)) for result, (_, indexing) in self.exports.items()]
            return run_body(root, AffineMap.identity(len(root.iterators)), given) + exported

        fused = shaped.generic(b, inputs, outputs, body, root.iterators)
        erase_dead(fused.body.block.ops)
        inherit_attributes(fused, root)
        self._adopt_schedule(fused)
        for old, new in zip((*root.results, *self.exports), fused.results):
            new.name_hint = old.name_hint
            old.replace_uses_with_if(
                new, lambda use: use.operation is not root and use.operation not in self.absorbed
            )
        erase(root)
        return prune(fused)


def _uniform(b: Builder, value: SSAValue) -> SSAValue | None:
    """The one element of a scalar or a splat, which need not be an operand."""
    if value.type == element_of(value.type):
        return value
    known = constant_of(value)
    return b.constant(known, element_of(value.type)) if known is not None and known == known else None


def fuse_elementwise(root: Operation, recompute: bool = False) -> None:
    resolve_dims(root)
    order = {op: number for number, op in enumerate(all_ops(root))}
    for op in find(root, linalg.StructuredOp, reverse=True):
        position = order[op]
        if isinstance(op, linalg.GenericOp):
            order[op := prune(op)] = position
        if on_tensors(op):
            fusion = Fusion(op, order, recompute)
            fusion.plan()
            if fusion.members:
                order[fusion.build()] = position


@dataclass(frozen=True)
class FuseElementwise(Pass):
    """Fuse elementwise ops into their consumers. With `recompute`, even if that repeats arithmetic."""

    name = "fuse-elementwise"
    recompute: bool = False

    def run(self, module: ModuleOp, options: Options) -> None:
        fuse_elementwise(module, self.recompute)
