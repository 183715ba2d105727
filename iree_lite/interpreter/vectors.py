"""The vector dialect. A masked-off lane touches no memory, and its index may be anything."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.dialects.builtin import AnyFloat, VectorType
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import AffineDimExpr

from iree_lite.interpreter.access import read, write
from iree_lite.interpreter.arithmetic import folded
from iree_lite.interpreter.attributes import filled, held, integers, shape_of
from iree_lite.interpreter.bits import reinterpreted
from iree_lite.interpreter.control import results
from iree_lite.interpreter.machine import Machine, Step, direct, staged
from iree_lite.interpreter.numbers import width_of
from iree_lite.interpreter.values import (
    Array,
    Fault,
    MemRef,
    computed,
    dtype_of,
    element_of,
    joined,
    selected,
    undefined,
)

Mask = Array | None


def _read_lanes(machine: Machine, op: Operation, memory: Array, coordinates: list[Any], live: Any) -> Array:
    if not machine.reads_past_the_end:
        return read(memory, coordinates, live)
    inside = np.ones(np.shape(live), bool)
    for at, size in zip(coordinates, memory.data.shape):
        inside &= (at >= 0) & (at < size)
    garbage = undefined((), memory.data.dtype, machine.origin(op))
    return selected(Array(inside), read(memory, coordinates, live & inside), garbage)


def _run_on(memory: MemRef, coordinates: list[Any]) -> None:
    """Carry coordinates that are past the end of a row into the next, as far as the rows are adjacent.

    MLIR leaves such a vector.load or vector.store to the target. IREE's late passes rely on this meaning.
    """
    shape, strides = memory.data.shape, memory.strides
    for axis in range(len(shape) - 1, 0, -1):
        if not shape[axis] or strides[axis - 1] != strides[axis] * shape[axis]:
            return
        carry = np.maximum(coordinates[axis] // shape[axis], 0)
        coordinates[axis] -= carry * shape[axis]
        coordinates[axis - 1] += carry


class _Transfer:
    """Where the lanes of a vector are in a tensor or a memref. `axes` has the axis in memory of each
    axis of the vector, or None where it is a broadcast."""

    def __init__(self, machine: Machine, op: Operation, vector: Attribute, memory: Attribute) -> None:
        if isinstance(element_of(memory), VectorType):
            dtype_of(memory)  # Refuses it.
        self.op = op
        self.machine, self.shape, self.rank = machine, shape_of(vector), len(shape_of(memory))
        minor = list(range(self.rank - len(self.shape), self.rank))
        self.axes: Sequence[int | None] = minor
        if (map := held(op, "permutation_map")) is not None:
            self.axes = [e.position if isinstance(e, AffineDimExpr) else None for e in map.data.results]
        self.is_row = len(self.shape) == 1 and self.axes == minor
        promised = integers(held(op, "in_bounds")) or ["transfer" not in op.name] * len(self.shape)
        self.clipped = [axis for axis, inside in zip(self.axes, promised) if not inside and axis is not None]

    def row(self, memory: Array, indices: list[int]) -> Any:
        """A quick way to index the lanes, if they are one row that is in bounds as a whole."""
        shape = memory.data.shape
        if self.is_row and all(0 <= at < size for at, size in zip(indices, shape)):
            end = indices[-1] + self.shape[0]
            return (*indices[:-1], slice(indices[-1], end)) if end <= shape[-1] else None
        return None

    def lanes(self, memory: Array, indices: list[int], mask: Mask) -> tuple[list[Any], Any]:
        """The coordinates of the lanes, and which of them are live."""
        coordinates: list[Any] = [np.full(self.shape, at) for at in indices]
        for axis, lane in zip(self.axes, np.indices(self.shape, sparse=True)):
            if axis is not None:
                coordinates[axis] += lane
        if self.is_row and isinstance(memory, MemRef) and "transfer" not in self.op.name:
            _run_on(memory, coordinates)
        live = np.ones(self.shape, bool)
        if mask is not None:  # A mask has the order of the axes in memory, and none for a broadcast.
            real = [axis for axis in self.axes if axis is not None]
            spread = [1 if axis is None else size for axis, size in zip(self.axes, self.shape)]
            order = [sorted(real).index(axis) for axis in real] or None
            live &= self.machine.defined(mask).transpose(order).reshape(spread)
        for axis in self.clipped:
            live &= (coordinates[axis] >= 0) & (coordinates[axis] < memory.data.shape[axis])
        return coordinates, live

    def read(self, memory: Array, indices: Sequence[Array], mask: Mask, padding: Array | None) -> Array:
        at = self.machine.integers(indices)
        if key := self.row(memory, at):
            value = memory.moved(lambda array: array[key]).snapshot()
            if mask is None:
                return value
            live = self.machine.defined(mask)
        else:
            coordinates, live = self.lanes(memory, at, mask)
            value = _read_lanes(self.machine, self.op, memory, coordinates, live)
        return selected(Array(live), value, value if padding is None else padding)

    def write(self, memory: Array, indices: Sequence[Array], mask: Mask, value: Array) -> Array:
        memory, at = memory.writable(), self.machine.integers(indices)
        if key := self.row(memory, at):
            if mask is not None:
                value = selected(Array(self.machine.defined(mask)), value, memory.moved(lambda old: old[key]))
            memory.assign(key, value)
        else:
            coordinates, live = self.lanes(memory, at, mask)
            write(memory, coordinates, value, live)
        return memory


@staged("vector.transfer_read", "vector.load", "vector.maskedload", reader=True)
def _read(machine: Machine, op: Operation) -> Step:
    transfer = _Transfer(machine, op, op.results[0].type, op.operands[0].type)
    rank = transfer.rank

    def step(memory: Array, *rest: Array) -> Array:
        first, second, *_ = *rest[rank:], None, None
        mask, padding = (first, second) if op.name == "vector.maskedload" else (second, first)
        return transfer.read(memory, rest[:rank], mask, padding)

    return step


@staged("vector.transfer_write", "vector.store")
def _write(machine: Machine, op: Operation) -> Step:
    transfer = _Transfer(machine, op, op.operands[0].type, op.operands[1].type)
    rank = transfer.rank
    return lambda value, memory, *rest: transfer.write(memory, rest[:rank], (*rest, None)[rank], value)


@staged("vector.maskedstore")
def _masked_store(machine: Machine, op: Operation) -> Step:
    transfer = _Transfer(machine, op, op.operands[-1].type, op.operands[0].type)
    return lambda memory, *rest: transfer.write(memory, rest[:-2], *rest[-2:])


def _scattered(machine: Machine, memory: Array, operands: Sequence[Array]) -> tuple[list[Any], Any]:
    """The coordinates and the live lanes of a gather or a scatter. Offsets run on in row-major order."""
    *indices, offsets, mask, _ = operands
    live = machine.defined(mask)
    coordinates: list[Any] = machine.integers(indices)
    coordinates[-1] += machine.defined(offsets, live).astype(np.int64)
    for axis in range(len(indices) - 1, 0, -1):
        carry, coordinates[axis] = np.divmod(coordinates[axis], memory.data.shape[axis])
        coordinates[axis - 1] += carry
    return coordinates, live


@direct("vector.gather", reader=True)
def _gather(machine: Machine, op: Operation, memory: Array, *rest: Array) -> Array:
    coordinates, live = _scattered(machine, memory, rest)
    return selected(Array(live), _read_lanes(machine, op, memory, coordinates, live), rest[-1])


@direct("vector.scatter")
def _scatter(machine: Machine, op: Operation, memory: Array, *rest: Array) -> Array:
    coordinates, live = _scattered(machine, memory, rest)
    memory = memory.writable()
    write(memory, coordinates, rest[-1], live)
    return memory


@staged("vector.broadcast")
def _broadcast(machine: Machine, op: Operation) -> Step:
    shape = shape_of(op.results[0].type)
    return lambda value: value.moved(lambda array: np.full(shape, array))


@direct("vector.create_mask", "vector.constant_mask")
def _mask(machine: Machine, op: Operation, *bounds: Array) -> Array:
    shape = shape_of(op.results[0].type)
    limits = machine.integers(bounds) or integers(held(op, "mask_dim_sizes"))
    lanes = np.indices(shape or (1,), sparse=True)
    return Array(reduce(np.logical_and, map(np.less, lanes, limits)).reshape(shape))


@direct("vector.step")
def _step(machine: Machine, op: Operation) -> Array:
    return Array(np.arange(*shape_of(op.results[0].type)).astype(dtype_of(op.results[0].type)))


def _position(machine: Machine, op: Operation, vector: Array, dynamic: Sequence[Array]) -> tuple[int, ...]:
    position = filled(integers(held(op, "static_position")), machine.integers(dynamic))
    if not all(0 <= at < size for at, size in zip(position, vector.data.shape)):
        raise Fault(f"index {position} is out of bounds for the shape {list(vector.data.shape)}")
    return tuple(position)


@direct("vector.extract")
def _extract(machine: Machine, op: Operation, vector: Array, *dynamic: Array) -> Array:
    position, shape = _position(machine, op, vector, dynamic), shape_of(op.results[0].type)
    return vector.moved(lambda array: array[position].reshape(shape))


@direct("vector.insert")
def _insert(machine: Machine, op: Operation, value: Array, vector: Array, *dynamic: Array) -> Array:
    vector = vector.snapshot()
    vector.assign(_position(machine, op, vector, dynamic), value)
    return vector


@direct("vector.insert_strided_slice")
def _insert_strided_slice(machine: Machine, op: Operation, value: Array, vector: Array) -> Array:
    sizes = [1] * (vector.data.ndim - value.data.ndim) + list(value.data.shape)
    vector = vector.snapshot()
    vector.assign(_window(op, sizes), value)
    return vector


def _window(op: Operation, sizes: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(at, at + size) for at, size in zip(integers(held(op, "offsets")), sizes))


@staged("vector.shuffle")
def _shuffle(machine: Machine, op: Operation) -> Step:
    picks = np.array(integers(held(op, "mask")))
    unset = np.where(picks < 0, machine.origin(op), 0).astype(np.uint16) if (picks < 0).any() else None

    def step(*halves: Array) -> Array:
        value = joined(lambda a, b: np.concatenate(np.atleast_1d(a, b))[picks], halves)
        if unset is None:
            return value
        return computed(value.data, (value, Array(None, unset.reshape(-1, *[1] * (value.data.ndim - 1)))))

    return step


# Ops that only move lanes: each as a function of the op, the result's shape and the operands.
_MOVES: dict[str, Callable[..., Any]] = {
    "vector.shape_cast": lambda op, shape, a: a.reshape(shape),
    "vector.transpose": lambda op, shape, a: a.transpose(integers(held(op, "permutation"))),
    "vector.extract_strided_slice": lambda op, shape, a: a[_window(op, shape)],
    "vector.interleave": lambda op, shape, a, b: np.stack([a, b], -1).reshape(shape),
}


@staged(*_MOVES)
def _move(machine: Machine, op: Operation) -> Step:
    move, shape = _MOVES[op.name], shape_of(op.results[0].type)
    return lambda *operands: joined(lambda *arrays: move(op, shape, *arrays), operands)


@direct("vector.deinterleave")
def _deinterleave(machine: Machine, op: Operation, vector: Array) -> list[Array]:
    shape = shape_of(op.results[0].type)
    return [vector.moved(lambda array, side=side: array[..., side::2].reshape(shape)) for side in (0, 1)]


@direct("vector.to_elements")
def _to_elements(machine: Machine, op: Operation, vector: Array) -> Any:
    return results(op, [vector.moved(lambda array, n=n: np.ravel(array)[n]) for n in range(len(op.results))])


@direct("vector.bitcast")
def _bitcast(machine: Machine, op: Operation, vector: Array) -> Array:
    source, target = op.operands[0].type, op.results[0].type
    return reinterpreted(vector, source, target, shape_of(target), (width_of(source), width_of(target)))


@direct("vector.reduction")
def _reduction(machine: Machine, op: Operation, vector: Array, *accumulator: Array) -> Array:
    type, kind = op.results[0].type, str(held(op, "kind").data)
    if kind in ("add", "mul", "and", "or", "xor"):
        kind += "f" if isinstance(type, AnyFloat) else "i"
    return folded(f"arith.{kind}", type, joined(lambda *arrays: np.hstack(arrays), (*accumulator, vector)))
