"""The cost model's view of a structured op: its loops, and how each of its accesses moves with each loop."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from math import prod

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import SSAValue

from iree_lite.analysis import structured
from iree_lite.analysis.access import resolve
from iree_lite.analysis.index import Call, Index, Symbol, apply_map, linearize, loop_indices
from iree_lite.analysis.network import is_weight, window_loops
from iree_lite.analysis.schedule import Schedule
from iree_lite.analysis.values import (
    TYPICAL_SIZE,
    Facts,
    bytes_of,
    constant_of,
    is_array,
    is_integer,
    static_shape,
    typical_size,
)
from iree_lite.dialects.upstream import arith, linalg, tensor
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.dot import word_bytes
from iree_lite.support.integers import ceil_div, power_of_two
from iree_lite.target.machines import Target

_INDEX_LANE_BYTES = 4
"""A body that computes indices gets no more lanes than one on 32-bit data."""


class Stride(Enum):
    """How far an access moves, in elements, from one trip of a loop to the next."""

    ZERO = auto()
    UNIT = auto()
    """One, forwards or backwards."""
    TWO = auto()
    LARGE = auto()
    IRREGULAR = auto()
    """It differs from trip to trip, or depends on loaded data."""


@dataclass(frozen=True)
class MemoryAccess:
    """The read or write that each trip makes of one operand, or by one `tensor.extract`."""

    operand: int | None
    """The operand's number, or None for a `tensor.extract`."""
    source: SSAValue
    element_bytes: int
    is_weight: bool
    strides: Sequence[Stride]
    """One for each loop."""
    stride_bytes: Sequence[int]
    footprint: int
    """How many different bytes the whole op touches."""
    padded_loops: Collection[Hashable]
    """The loops that can take it onto the border of a pad."""

    def loads_per_vector(self, lane: int, lanes: int) -> int:
        """What it costs, in loads, with this loop across so many lanes."""
        cheap = {Stride.ZERO: 1, Stride.UNIT: 1, Stride.TWO: tuning.STRIDE_TWO_LOADS}
        return cheap.get(self.strides[lane], tuning.GATHER_LOADS_PER_LANE * lanes)

    def depends_on(self, dim: int | None) -> bool:
        return dim is not None and self.strides[dim] is not Stride.ZERO

    @property
    def contiguous_loop(self) -> int | None:
        """The last loop that goes through neighbouring elements."""
        return max((dim for dim, stride in enumerate(self.strides) if stride is Stride.UNIT), default=None)


def _repeats_elements(index: Index, dim: int) -> bool:
    """Whether an index is a loop over a power of two, as that of the bytes of packed elements is."""
    call = index.atom
    if not isinstance(call, Call) or call.kind != "floordiv" or call.arguments[0].atom != Symbol(dim):
        return False
    return call.arguments[1].constant in (2, 4, 8)


class NestModel:
    """Describes an op as it will be when its loops are built, without changing it.

    `domain` has the sizes of the loops, which may be those of a chunk or a tile of the op. The operands that
    the schedule's `dot` and `widen` name are modelled as the converted tensors that will take their place.
    """

    def __init__(self, op: linalg.StructuredOp, domain: Sequence[Index], schedule: Schedule) -> None:
        self.op, self.domain, self._schedule = op, list(domain), schedule
        self.parallel = structured.independent_loops(op) or []
        self.reduction = [dim for dim in range(len(domain)) if dim not in self.parallel]
        self.sizes = list(map(typical_size, domain))
        """Of each loop, or a guess."""
        for dim in reversed(self.parallel) if self.reduction else ():
            if domain[dim].terms:
                self.sizes[dim] = min(self.sizes[dim], max(TYPICAL_SIZE // self._trips_per_batch(dim), 2))
        self._loops = loop_indices(self.domain)
        self._facts = Facts()
        for inner in op.body.block.ops:
            if isinstance(inner, linalg.IndexOp):
                self._facts.assume(inner.result, self._loops[inner.dimension])

    def _trips_per_batch(self, dim: int) -> int:
        """The trips of the inner loops that move the same operands as this one, which is then their batch.

        A dynamic batch may well be 1, so that the schedule should suit the loops within it.
        """

        def moved_operands(loop: int) -> list[bool]:
            return [loop in indexing.used_dims() for indexing in self.op.maps]

        if dim in window_loops(self.op):
            return 1
        inner = self.parallel[self.parallel.index(dim) + 1 :]
        return prod(self.sizes[loop] for loop in inner if moved_operands(loop) == moved_operands(dim))

    @cached_property
    def reads(self) -> list[MemoryAccess]:
        op = self.op
        numbers = [n for n, value in enumerate(op.inputs) if is_array(value) and structured.is_read(op, n)]
        extracts = [inner for inner in op.body.block.ops if isinstance(inner, tensor.ExtractOp)]
        return [*map(self._input, numbers), *map(self._extract, extracts)]

    @cached_property
    def writes(self) -> list[MemoryAccess]:
        outputs = enumerate(self.op.outputs, len(self.op.inputs))
        return [self._dense(n, static_shape(output), bytes_of(output.type)) for n, output in outputs]

    @property
    def accesses(self) -> list[MemoryAccess]:
        return [*self.reads, *self.writes]

    @property
    def has_unknown_strides(self) -> bool:
        """Whether the op is on memrefs of dynamic sizes. Tensors are dense."""
        return not structured.on_tensors(self.op) and any(size.terms for size in self.domain)

    @cached_property
    def work(self) -> int:
        """Roughly how many instructions a trip's arithmetic takes."""
        if self._schedule.dot:
            return 1
        *body, _ = self.op.body.block.ops
        costs = (tuning.MATH_OP_COST if inner.name.startswith("math.") else 1 for inner in body)
        return sum(costs) - len(self._schedule.widen)

    @cached_property
    def _varying_loops(self) -> dict[SSAValue, set[int]]:
        """For each value in the body, the loops along which it changes."""
        block = self.op.body.block
        loops_of: dict[SSAValue, set[int]] = {
            argument: indexing.used_dims() for argument, indexing in zip(block.args, self.op.maps)
        }
        for inner in block.ops:
            if isinstance(inner, linalg.IndexOp):
                loops = {inner.dimension}
            else:
                loops = {dim for operand in inner.operands for dim in loops_of.get(operand, ())}
            loops_of.update(dict.fromkeys(inner.results, loops))
        return loops_of

    def _input(self, number: int) -> MemoryAccess:
        source, indexing = self.op.operands[number], self.op.maps[number]
        schedule = self._schedule
        if not schedule.dot and number not in schedule.widen:
            return self._through_views(number, source, apply_map(indexing, self._loops))
        shape = [
            ceil_div(n, schedule.dot_group) if structured.plain_dim(expr) in schedule.dot and n > 0 else n
            for expr, n in zip(indexing.results, static_shape(source))
        ]
        size = word_bytes(self.op, number, schedule) if schedule.dot else bytes_of(self.op.outputs[0].type)
        return self._dense(number, shape, size, is_weight(source))

    def _extract(self, op: tensor.ExtractOp) -> MemoryAccess:
        source, *indices = op.operands
        return self._through_views(None, source, [self._facts.of(index) for index in indices])

    def _through_views(self, number: int | None, source: SSAValue, position: Sequence[Index]) -> MemoryAccess:
        """An access to the tensor that lies beneath any slices, pads and broadcasts."""
        found = resolve(
            source, position, self._facts, lambda op, _: not isinstance(op, tensor.CollapseShapeOp)
        )
        padded = {symbol.key for bound in found.bounds for symbol in bound.symbols()}
        size = bytes_of(source.type)
        layout = self._layout(static_shape(found.source), found.position, size)
        return MemoryAccess(number, source, size, is_weight(source), *layout, padded)

    def _dense(self, number: int, shape: Sequence[int], size: int, weight: bool = False) -> MemoryAccess:
        """An operand's access to a tensor of its own, whose elements have `size` bytes."""
        layout = self._layout(shape, apply_map(self.op.maps[number], self._loops), size)
        return MemoryAccess(number, self.op.operands[number], size, weight, *layout, ())

    def _layout(
        self, shape: Sequence[int], position: Sequence[Index], element_bytes: int
    ) -> tuple[list[Stride], list[int], int]:
        """An access's strides, its strides in bytes, and its footprint."""
        dims = range(len(self.sizes))
        strides = [self._stride(shape, position, dim) for dim in dims]
        shape = [tuning.UNKNOWN_AXIS if size == DYNAMIC_INDEX else size for size in shape]
        address = linearize(position, [*map(Index, shape)]) * element_bytes
        stride_bytes = [abs(address.stride(Symbol(dim)) or 0) for dim in dims]
        trips = prod(size for size, stride in zip(self.sizes, strides) if stride is not Stride.ZERO)
        return strides, stride_bytes, min(trips, prod(shape)) * element_bytes

    def _stride(self, shape: Sequence[int], position: Sequence[Index], dim: int) -> Stride:
        if self.sizes[dim] == 1:
            return Stride.ZERO
        unknowns = (symbol.key for index in position for symbol in index.symbols())
        if any(dim in self._varying_loops.get(key, ()) for key in unknowns if isinstance(key, SSAValue)):
            return Stride.IRREGULAR

        steps = [index.stride(Symbol(dim)) for index in position]
        moving_axes = [axis for axis, step in enumerate(steps) if step != 0]
        if not moving_axes:
            return Stride.ZERO
        last_axis = max((axis for axis, size in enumerate(shape) if size != 1), default=None)
        if None in steps:
            is_repeated = moving_axes == [last_axis] and _repeats_elements(position[moving_axes[0]], dim)
            return Stride.UNIT if is_repeated else Stride.IRREGULAR
        if moving_axes != [last_axis]:
            return Stride.LARGE
        return {1: Stride.UNIT, -1: Stride.UNIT, 2: Stride.TWO}.get(steps[moving_axes[0]] or 0, Stride.LARGE)

    @cached_property
    def selector_loops(self) -> list[int]:
        """Up to two short loops whose index only chooses between values. Unrolled, the choices fold away."""
        found = {}
        for inner in self.op.body.block.ops:
            if isinstance(inner, linalg.IndexOp):
                users = [use.operation for use in inner.result.uses]
                only_compared = all(
                    isinstance(u, arith.CmpiOp) and constant_of(u.rhs) is not None for u in users
                )
                if users and only_compared and self.domain[inner.dimension].high <= tuning.MAX_SELECTOR_TRIPS:
                    found[inner.dimension] = None
        return list(found)[:2]

    def native_lanes(self, dim: int, target: Target) -> int:
        """As many lanes as a register holds of the widest data that varies along a loop."""
        varying = [value for value, loops in self._varying_loops.items() if dim in loops]
        widths = [bytes_of(value.type) for value in varying if not is_integer(value.type)]
        widths += [access.element_bytes for access in self.reads if access.depends_on(dim)]
        widths += [access.element_bytes for access in self.writes]
        if any(isinstance(inner, linalg.IndexOp | tensor.ExtractOp) for inner in self.op.body.block.ops):
            widths.append(_INDEX_LANE_BYTES)
        return max(target.vector_bytes // max(widths), 1)

    def lanes(self, dim: int, target: Target) -> int:
        """The lanes for a loop: those of a register, or fewer if the loop is short."""
        return min(self.native_lanes(dim, target), power_of_two(self.sizes[dim]))

    def has_math(self, dim: int) -> bool:
        """Whether values that vary along a loop go through a math function, or as long a chain of ops."""
        depths: dict[SSAValue, int] = {}
        for inner in self.op.body.block.ops:
            if inner.results and dim in self._varying_loops[inner.results[0]]:
                steps = tuning.MATH_OP_COST if inner.name.startswith("math.") else 1
                earlier = max((depths.get(operand, 0) for operand in inner.operands), default=0)
                depths.update(dict.fromkeys(inner.results, earlier + steps))
        return max(depths.values(), default=0) >= tuning.MATH_OP_COST

    def is_stencil_tap(self, access: MemoryAccess) -> bool:
        """Whether several other operands read the same tensor."""
        return access.operand is not None and sum(other.source is access.source for other in self.reads) > 2

    def reuse(self, access: MemoryAccess) -> int:
        """For how many output elements each element of an operand is read."""
        return prod(self.sizes[dim] for dim in self.parallel if not access.depends_on(dim))

    @property
    def is_contraction(self) -> bool:
        """Whether the op reduces, and reuses at least two operands, as a matmul or a convolution does."""
        return bool(self.reduction) and sum(self.reuse(access) > 1 for access in self.reads) > 1
