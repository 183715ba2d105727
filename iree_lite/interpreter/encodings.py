"""Encodings. They change no value, so they only matter where a binding is laid out in tiles."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation

from iree_lite.dialects.encoding import Tiles, binding_tiles
from iree_lite.interpreter.access import read, write
from iree_lite.interpreter.attributes import filled, segments, shape_of
from iree_lite.interpreter.machine import MEANINGS, Machine, Step, direct, staged
from iree_lite.interpreter.tensors import result_shape, typed
from iree_lite.interpreter.values import Array, require_shape


def tiled_shape(tiles: Tiles, shape: Sequence[int]) -> tuple[int, ...]:
    """The shape in memory of a tensor that is laid out in tiles."""
    return (*(-(-shape[axis] // tiles.size_along(axis)) for axis in tiles.order), *tiles.sizes)


def tiled_places(tiles: Tiles, shape: Sequence[int]) -> list[Any]:
    """For each element of such a tensor, its coordinates in memory."""
    grid = np.indices(shape)
    which_tile = [grid[axis] // tiles.size_along(axis) for axis in tiles.order]
    return [*which_tile, *(grid[axis] % tiles.size_along(axis) for axis in tiles.axes)]


@direct("iree_encoding.set_encoding", "flow.tensor.encode")
def _set_encoding(machine: Machine, op: Operation, source: Array, *sizes: Array) -> Array:
    return typed(op, source)


@direct("iree_encoding.unset_encoding")
def _unset_encoding(machine: Machine, op: Operation, *operands: Array) -> Array:
    (source,), sizes, _ = segments(op, operands)
    require_shape(source.data.shape, result_shape(machine, op, sizes))
    return source


@staged("flow.dispatch.tensor.load", "iree_tensor_ext.dispatch.tensor.load", reader=True)
def _load(machine: Machine, op: Any) -> Step:
    extract = MEANINGS["tensor.extract_slice"](machine, op)
    if (tiles := binding_tiles(op, op.source.type)) is None:
        return extract

    def step(buffer: Array, *indices: Array) -> Array:
        shape = filled(shape_of(op.source.type.tensor), machine.integers(indices))
        return extract(read(buffer, tiled_places(tiles, shape)), *indices)

    return step


@staged("flow.dispatch.tensor.store", "iree_tensor_ext.dispatch.tensor.store", reader=True)
def _store(machine: Machine, op: Any) -> Step:
    insert = MEANINGS["tensor.insert_slice"](machine, op)
    if (tiles := binding_tiles(op, op.target.type)) is None:
        return insert

    def step(value: Array, buffer: Array, *indices: Array) -> None:
        places = tiled_places(tiles, filled(shape_of(op.target.type.tensor), machine.integers(indices)))
        whole = insert(value, read(buffer, places), *indices)
        buffer.writable().assign(..., Array(np.zeros((), buffer.data.dtype)))
        write(buffer, places, whole)

    return step
