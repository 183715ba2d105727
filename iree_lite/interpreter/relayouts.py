"""linalg.pack and unpack, and tensor.gather and scatter: each only moves elements."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.ir import Operation

from iree_lite.interpreter.access import read, write
from iree_lite.interpreter.attributes import filled, held, integers, shape_of
from iree_lite.interpreter.machine import Machine, direct
from iree_lite.interpreter.numbers import signed
from iree_lite.interpreter.values import Array, Fault, require_shape, selected, undefined


def _places(machine: Machine, op: Operation, plain: Array, packed: Array, dynamic: Sequence[Array]) -> Any:
    """For each packed element: its coordinates in the plain operand, and whether they are within it."""
    shape = plain.data.shape
    sizes = filled(integers(held(op, "static_inner_tiles")), machine.integers(dynamic))
    tiles = dict(zip(integers(held(op, "inner_dims_pos")), sizes))
    outer = integers(held(op, "outer_dims_perm")) or list(range(len(shape)))
    if min(sizes, default=1) < 1:
        raise Fault(f"the tile sizes {sizes} are not positive")
    require_shape(packed.data.shape, [*(-(-shape[axis] // tiles.get(axis, 1)) for axis in outer), *sizes])
    grid = np.indices(packed.data.shape)
    coordinates = [grid[outer.index(axis)] * tiles.get(axis, 1) for axis in range(len(shape))]
    for axis, within in zip(tiles, grid[len(shape) :]):
        coordinates[axis] += within
    return coordinates, reduce(
        np.logical_and, map(np.less, coordinates, shape), np.ones(packed.data.shape, bool)
    )


@direct("linalg.pack")
def _pack(machine: Machine, op: Operation, plain: Array, packed: Array, *others: Array) -> Array:
    count = integers(held(op, "operandSegmentSizes"))[2]
    padding = others[0] if count else undefined((), plain.data.dtype, machine.origin(op))
    coordinates, inside = _places(machine, op, plain, packed, others[count:])
    value, packed = selected(Array(inside), read(plain, coordinates, inside), padding), packed.writable()
    packed.assign(..., value)
    return packed


@direct("linalg.unpack")
def _unpack(machine: Machine, op: Operation, packed: Array, plain: Array, *dynamic: Array) -> Array:
    coordinates, inside = _places(machine, op, plain, packed, dynamic)
    write(plain := plain.writable(), coordinates, packed, inside)
    return plain


def _picks(machine: Machine, table: Array, indices: Array, axes: Sequence[int], rank: int) -> list[Any]:
    """For each element of slices of that rank, its coordinates in the table."""
    numbers, batch = signed(machine.defined(indices)), indices.data.shape[:-1]
    shape = [1 if axis in axes else size for axis, size in enumerate(table.data.shape)]
    coordinates = list(np.indices([*batch, *shape])[len(batch) :])
    for number, axis in enumerate(axes):
        coordinates[axis] += numbers[..., number].reshape([*batch, *[1] * len(shape)])
    dropped = tuple(len(batch) + axis for axis in axes if rank < len(batch) + len(shape))
    return [at.squeeze(dropped) for at in coordinates]


@direct("tensor.gather")
def _gather(machine: Machine, op: Operation, table: Array, indices: Array) -> Array:
    axes = integers(held(op, "gather_dims"))
    return read(table, _picks(machine, table, indices, axes, len(shape_of(op.results[0].type))))


@direct("tensor.scatter")
def _scatter(machine: Machine, op: Operation, slices: Array, table: Array, indices: Array) -> Array:
    coordinates = _picks(machine, table, indices, integers(held(op, "scatter_dims")), slices.data.ndim)
    require_shape(slices.data.shape, coordinates[0].shape)
    write(table := table.writable(), coordinates, slices)
    return table
