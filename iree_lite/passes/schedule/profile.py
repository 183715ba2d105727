"""What the choice of a schedule looks at: how each access of an op moves with each of its loops."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from math import prod

from xdsl.ir import Operation, SSAValue

from iree_lite.analysis import structured
from iree_lite.analysis.access import Access, contiguous_axis, resolve
from iree_lite.analysis.index import Index, Symbol, apply_map, linearize, loop_indices
from iree_lite.analysis.values import Facts, bytes_of, constant_of, is_array, is_integer, static_shape
from iree_lite.dialects.upstream import arith, linalg, tensor
from iree_lite.passes.codegen.transposes import power_of_two
from iree_lite.target.machines import Target

TYPICAL_SIZE = 256
"""Stands in for a size that is only known at run time."""
TRANSPOSE = 4
"""What moving a vector through a register transpose costs, in loads."""
CODE_BUDGET = 48
"""Unrolling for its own sake stops at about so many instructions."""
_MAX_SWITCH = 8
_MATH_OP_COST = 12
_UNKNOWN_AXIS = 1024
"""In a stride, a size that is only known at run time may be the worst there is for the cache."""


def typical(size: Index) -> int:
    return max(min(size.high, TYPICAL_SIZE) if size.terms else size.offset, 1)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def even_step(size: int, most: int) -> int:
    """The smallest step that takes no more tiles than `most` would."""
    return ceil_div(size, ceil_div(size, max(most, 1)))


class Walk(Enum):
    """How an access moves as one loop runs."""

    STILL = auto()
    CONTIGUOUS = auto()
    EVERY_OTHER = auto()
    STRIDED = auto()
    IRREGULAR = auto()


@dataclass(frozen=True)
class Touch:
    """One read or write in each trip."""

    number: int | None
    """The operand, or None for a `tensor.extract`."""
    source: SSAValue
    walks: Sequence[Walk]
    strides: Sequence[int]
    """How many bytes each loop moves it."""
    footprint: int
    """How many bytes the whole op touches."""
    padded: Collection[Hashable]
    """The loops that can take it onto the border of a pad."""

    def loads(self, lane: int, lanes: int) -> int:
        """What one vector of it costs."""
        return {Walk.STILL: 1, Walk.CONTIGUOUS: 1, Walk.EVERY_OTHER: 3}.get(self.walks[lane], 2 * lanes)

    def moves(self, dim: int | None) -> bool:
        return dim is not None and self.walks[dim] is not Walk.STILL

    @property
    def row(self) -> int | None:
        """The last loop that walks through neighbouring elements."""
        return max((dim for dim, walk in enumerate(self.walks) if walk is Walk.CONTIGUOUS), default=None)


class Profile:
    def __init__(self, op: linalg.StructuredOp) -> None:
        self.op, self._facts = op, Facts()
        self.domain = structured.domain(op, self._facts)
        self.sizes = list(map(typical, self.domain))
        self.free = structured.independent_loops(op) or []
        self.folded = [dim for dim in range(len(self.sizes)) if dim not in self.free]
        self._loops = loop_indices(self.domain)
        self._uses = self._loops_used()
        block, split = op.body.block, len(op.inputs)
        operands = [
            (number, operand, apply_map(indexing, self._loops))
            for number, (operand, indexing) in enumerate(zip(op.operands, op.maps))
        ]
        self.reads = [
            self._read(*each)
            for each in operands[:split]
            if is_array(each[1]) and structured.is_read(op, each[0])
        ]
        self.reads += [
            self._read(None, inner.operands[0], [self._facts.of(index) for index in inner.operands[1:]])
            for inner in block.ops
            if isinstance(inner, tensor.ExtractOp)
        ]
        self.writes = [
            self._touch(n, value, Access(value, tuple(at), ())) for n, value, at in operands[split:]
        ]
        self.work = sum(_MATH_OP_COST if inner.name.startswith("math.") else 1 for inner in block.ops) - 1
        """Roughly how many instructions a trip's arithmetic takes."""

    def _loops_used(self) -> dict[SSAValue, set[int]]:
        block = self.op.body.block
        uses: dict[SSAValue, set[int]] = {
            arg: indexing.used_dims() for arg, indexing in zip(block.args, self.op.maps)
        }
        for inner in block.ops:
            loops = {dim for operand in inner.operands for dim in uses.get(operand, ())}
            if isinstance(inner, linalg.IndexOp):
                loops = {inner.dimension}
                self._facts.assume(inner.results[0], self._loops[inner.dimension])
            uses.update(dict.fromkeys(inner.results, loops))
        return uses

    def _read(self, number: int | None, source: SSAValue, position: Sequence[Index]) -> Touch:
        access = resolve(
            source, position, self._facts, lambda op, _: not isinstance(op, tensor.CollapseShapeOp)
        )
        return self._touch(number, source, access)

    def _touch(self, number: int | None, source: SSAValue, access: Access) -> Touch:
        walks, size = self._walks(access.source, access.position), bytes_of(source.type)
        shape = [_UNKNOWN_AXIS if n < 0 else n for n in static_shape(access.source)]
        address = linearize(access.position, [*map(Index, shape)]) * size
        strides = [abs(address.stride(Symbol(dim)) or 0) for dim in range(len(walks))]
        padded = {symbol.key for bound in access.bounds for symbol in bound.symbols()}
        trips = prod(n for n, walk in zip(self.sizes, walks) if walk is not Walk.STILL)
        return Touch(number, source, walks, strides, min(trips, prod(shape)) * size, padded)

    def _walks(self, source: SSAValue, position: Sequence[Index]) -> list[Walk]:
        hidden = {dim for index in position for s in index.symbols() for dim in self._uses.get(s.key, ())}  # pyright: ignore
        axis, walks = contiguous_axis(source), []
        for dim, size in enumerate(self.sizes):
            strides = {
                n: stride for n, index in enumerate(position) if (stride := index.stride(Symbol(dim))) != 0
            }
            if size == 1 or not (strides or dim in hidden):
                walks.append(Walk.STILL)
            elif dim in hidden or None in strides.values():
                walks.append(Walk.IRREGULAR)
            else:
                stride = strides.get(axis) if len(strides) == 1 and axis is not None else None
                walks.append(
                    {1: Walk.CONTIGUOUS, -1: Walk.CONTIGUOUS, 2: Walk.EVERY_OTHER}.get(
                        stride or 0, Walk.STRIDED
                    )
                )
        return walks

    @cached_property
    def switches(self) -> list[int]:
        """Short loops whose index only chooses between values. Unrolled, the choices fold away."""
        found = {}
        for inner in self.op.body.block.ops:
            if isinstance(inner, linalg.IndexOp) and self.domain[inner.dimension].high <= _MAX_SWITCH:
                users = [use.operation for use in inner.results[0].uses]
                if users and all(
                    isinstance(u, arith.CmpiOp) and constant_of(u.rhs) is not None for u in users
                ):
                    found[inner.dimension] = None
        return list(found)[:2]

    def native_lanes(self, dim: int, target: Target) -> int:
        """As many lanes as a register holds of the widest data that varies along a loop."""
        values = [value for value, loops in self._uses.items() if dim in loops and not is_integer(value.type)]
        values += [touch.source for touch in (*self.reads, *self.writes) if touch.moves(dim)]
        has_indices = any(
            isinstance(inner, linalg.IndexOp | tensor.ExtractOp) for inner in self.op.body.block.ops
        )
        widest = max(
            [4 if has_indices else 1, *(bytes_of(value.type) for value in (*values, *self.op.outputs))]
        )
        return max(target.vector_bytes // widest, 1)

    def has_math(self, dim: int) -> bool:
        ops = (value.owner for value, loops in self._uses.items() if dim in loops)
        return any(isinstance(op, Operation) and op.name.startswith("math.") for op in ops)

    def lanes(self, dim: int, target: Target) -> int:
        return min(self.native_lanes(dim, target), power_of_two(self.sizes[dim]))

    def has_neighbours(self, touch: Touch) -> bool:
        """Whether other operands read the same tensor, as the taps of a stencil do."""
        return touch.number is not None and sum(other.source is touch.source for other in self.reads) > 2

    def reuse(self, touch: Touch) -> int:
        """For how many output elements each element of an operand is read."""
        count = 1
        for dim in self.free:
            count *= 1 if touch.moves(dim) else self.sizes[dim]
        return count
