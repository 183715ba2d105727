"""What an op that is not a linalg.generic tells the passes.

An op that only has to be right subclasses `Extension` and defines `decompose`. One that should also be tiled,
fused and run on threads subclasses `AxisExtension`, and says which loop each axis of its operands follows.
"""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from math import prod
from typing import ClassVar, TypeVar

from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.index import Index
from iree_lite.analysis.schedule import Schedule, Sizes
from iree_lite.analysis.values import Facts, Slice, bytes_of, is_tensor
from iree_lite.dialects import linalg_ext
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import replace
from iree_lite.rewrite.shaped import through_tensors
from iree_lite.rewrite.tiling import AxisLoops, Fetch, Op, Tiler, box_of
from iree_lite.target.machines import Target

ExtOp = TypeVar("ExtOp", bound=linalg_ext.LinalgExtOp)

ELEMENT_WORK = 16
"""Roughly how many vector instructions an extension op spends on a vector of elements."""


class Role(Enum):
    """The part that an op plays in a layer of a network, which decides the dispatch that it goes to."""

    OTHER = auto()
    PREPARES_WEIGHTS = auto()
    """It is computed at compile time if its input is a constant."""
    FEEDS_CONTRACTION = auto()
    """It starts a dispatch, and the contraction that reads its result stays with it."""
    FOLLOWS_CONTRACTION = auto()
    CONTRACTS = auto()
    """It starts a dispatch and counts as a heavy op."""


class Extension(Tiler[Op]):
    """By default an op has no loops to split, and is only decomposed."""

    is_view: ClassVar[bool] = False
    """Whether readers of the result look through the op, so that it needs no loops or decomposition."""
    is_one_generic: ClassVar[bool] = False
    """Whether the decomposition is a single generic. It is then made early, so that it fuses as one."""
    role: ClassVar[Role] = Role.OTHER

    def __init__(
        self, op: Op, facts: Facts, sizes: Sequence[Index] = (), parallel: Sequence[int] = ()
    ) -> None:
        super().__init__(op, facts, sizes, parallel)

    @classmethod
    def is_tileable(cls, op: Operation) -> bool:
        """Ops on memrefs are not."""
        return bool(op.results)

    def needs(self, box: Slice) -> dict[int, Slice]:
        return {}

    def spans_whole_sequences(self) -> bool:
        """Whether the op shows that its network takes all the rows of a sequence at once, so seldom one."""
        return False

    def equal_sizes(self) -> Iterator[tuple[Index, Index]]:
        """The pairs of sizes that have to agree, which types cannot ensure if they are dynamic."""
        return iter(())

    def tile(self, b: Builder, box: Slice, fetch: Fetch) -> Operation | SSAValue:
        raise NotImplementedError(f"{self.op.name} has no loop to split")

    def decompose(self, b: Builder, operands: Sequence[SSAValue], schedule: Schedule) -> list[SSAValue]:
        """The new value of each output, built from core ops. `operands` has a tensor for each memref."""
        raise NotImplementedError(f"{self.op.name} is a view")

    def replace_op(self, schedule: Schedule) -> None:
        """Replace the op, on tensors or on memrefs, by its decomposition."""
        op, b = self.op, Builder(self.op)
        outputs = op.outputs if isinstance(op, linalg.DestinationOp) else ()
        replace(op, through_tensors(b, op, outputs, lambda operands: self.decompose(b, operands, schedule)))

    # Hints to the scheduler

    def tile_hint(self, target: Target) -> Schedule:
        """The tiles that suit the op. By default, a tile of the result takes half of the L1 cache."""
        trips = target.l1_bytes // 2 // bytes_of(self.op.results[0].type)
        return Schedule(tiles=(self.tile_sizes(self.parallel, trips),), static_tiles=True)

    def decomposition_hint(self, target: Target) -> Schedule:
        """The `lane` and `block` that suit `decompose`, if it reads them."""
        return Schedule()

    def version_hints(self, general: Schedule) -> Sequence[Sizes]:
        """The limits on its dynamic loops under which the op should have other code than `general` gives."""
        return ()

    def work(self, sizes: Sequence[int], lanes: int) -> int:
        """Roughly how many operations on elements a tile is worth. A scalar one counts as a whole vector."""
        return prod(sizes) * ELEMENT_WORK

    def shape_in_name(self) -> Sequence[int] | None:
        """The sizes for the name of a dispatch, if they are not those of the largest operand."""
        return None

    def tile_sizes(self, dims: Sequence[int], trips: int, unit_dims: Sequence[int] = ()) -> Sizes:
        """A tile with about `trips` trips of `dims`, given to the last first, and one trip of `unit_dims`."""
        steps = [int(dim in unit_dims) for dim in range(len(self.sizes))]
        for dim in reversed(dims):
            steps[dim] = max(min(self.sizes[dim].high, trips), 1)
            trips //= steps[dim]
        return tuple(steps)


class AxisExtension(Extension[ExtOp]):
    """A LinalgExt op whose operands follow its loops axis by axis. A tile is the same op on slices."""

    def __init__(self, op: ExtOp, facts: Facts, axes: Sequence[AxisLoops], parallel: Sequence[int]) -> None:
        """`axes` has the loops of each operand. An axis that follows no loop is whole in every tile."""
        self.axes = axes
        candidates: dict[int, list[Index]] = {}
        for operand, loops in zip(op.operands, axes):
            for dim, size in zip(loops, facts.shape(operand)):
                if dim is not None:
                    candidates.setdefault(dim, []).append(size)
        best_known = [min(candidates[dim], key=lambda n: n.high - n.low) for dim in range(len(candidates))]
        super().__init__(op, facts, best_known, parallel)

    def equal_sizes(self) -> Iterator[tuple[Index, Index]]:
        for operand, loops in zip(self.op.operands, self.axes):
            for dim, size in zip(loops, self.facts.shape(operand)):
                if dim is not None:
                    yield size, self.sizes[dim]

    def operand_loops(self, number: int) -> AxisLoops | None:
        return self.axes[number] if self.op.reads(number) else None

    def result_loops(self, number: int) -> AxisLoops:
        return self.axes[len(self.op.inputs) + number]

    def _operand_box(self, number: int, box: Slice) -> Slice:
        shape = self.facts.shape(self.op.operands[number])
        spans = [
            (Index(), whole) if dim is None else (box.offsets[dim], box.sizes[dim])
            for dim, whole in zip(self.axes[number], shape)
        ]
        return box_of(spans)

    def result_box(self, number: int, box: Slice) -> Slice:
        return self._operand_box(len(self.op.inputs) + number, box)

    def needs(self, box: Slice) -> dict[int, Slice]:
        return {
            number: self._operand_box(number, box)
            for number, operand in enumerate(self.op.operands)
            if is_tensor(operand) and self.op.reads(number)
        }

    def tile(self, b: Builder, box: Slice, fetch: Fetch) -> Operation:
        op, input_count, needed = self.op, len(self.op.inputs), self.needs(box)
        operands = list(op.operands)
        for number, operand in enumerate(op.operands):
            if number in needed:
                operands[number] = fetch(number, needed[number])
            elif is_tensor(operand):
                operands[number] = self.empty_result(b, number - input_count, box)

        regions = [region.clone() for region in op.regions]
        for inner in [inner for region in regions for inner in region.block.ops]:
            if isinstance(inner, linalg_ext.IndexOp) and box.offsets[inner.dimension] != 0:
                _shift(inner, b.index(box.offsets[inner.dimension]))
        types = [operand.type for operand in operands[input_count:] if is_tensor(operand)]
        return b.create(type(op), operands, types, regions, **op.properties)


def _shift(index: linalg_ext.IndexOp, offset: SSAValue) -> None:
    """Make the users of an index within a tile see the index within the whole op."""
    assert index.next_op is not None
    shifted = Builder(index.next_op).binary(arith.AddiOp, index.result, offset)
    index.result.replace_uses_with_if(shifted, lambda use: use.operation is not shifted.owner)
