"""Checked reads and writes of elements and slices, the same for tensors and memrefs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation

from iree_lite.interpreter.attributes import filled, held, integers
from iree_lite.interpreter.machine import Machine
from iree_lite.interpreter.values import Array, Fault, require_shape, row_major

Key = tuple[slice, ...]
_MANY_ELEMENTS = 1 << 14


def _check_bounds(shape: Sequence[int], coordinates: Sequence[Any], live: Any) -> bool:
    """Fault if a live point is out of bounds. Return whether every other point is in bounds too."""
    all_inside = True
    for at, size in zip(coordinates, shape):
        if isinstance(at, np.integer) and 0 <= at < size:  # A scalar needs none of NumPy's slow functions.
            continue
        if np.count_nonzero(outside := (at < 0) | (at >= size)):
            all_inside = False
            wrong, *spread = np.broadcast_arrays(outside & live, *coordinates)
            if wrong.any():
                first = [int(axis.flat[wrong.argmax()]) for axis in spread]
                last = int(np.max(at * wrong))
                misfit = (size, last + 1) if last >= size else None
                raise Fault(f"index {first} is out of bounds for the shape {list(shape)}", misfit)
    return all_inside


def _elements(data: Any, key: tuple[Any, ...]) -> Any:
    """`data[key]`. NumPy takes twice as long over several arrays of indices as over one."""
    is_large = len(key) > 1 and data.size >= _MANY_ELEMENTS and np.broadcast(*key).size >= _MANY_ELEMENTS
    if not is_large or not data.flags.c_contiguous:
        return data[key]
    offsets = [np.int64(stride) * at for at, stride in zip(key, row_major(data.shape))]
    return data.reshape(-1).take(sum(sorted(offsets, key=np.size)))


def read(source: Array, coordinates: Sequence[Any], live: Any = np.True_) -> Array:
    """The elements at arrays of coordinates. A point that is not `live` may be anywhere."""
    data = source.data
    if not _check_bounds(data.shape, coordinates, live):
        if not data.size:
            return Array(np.zeros(np.broadcast(*coordinates).shape, data.dtype))
        coordinates = [np.clip(at, 0, size - 1) for at, size in zip(coordinates, data.shape)]
    key = tuple(coordinates)
    poison = None if source.poison is None else source.poison[key]
    return Array(_elements(data, key), poison if poison is not None and np.count_nonzero(poison) else None)


def write(target: Array, coordinates: Sequence[Any], value: Array, live: Any = np.True_) -> None:
    """Set the elements at the `live` points of a writable value. Of two writes to one, the later stays."""
    _check_bounds(target.data.shape, coordinates, live)
    if live is np.True_ and not np.ndim(value.data):
        return target.assign(tuple(coordinates), value)
    shape = np.broadcast_shapes(np.shape(value.data), np.shape(live), *map(np.shape, coordinates))

    def pick(array: Any) -> Any:
        spread = np.broadcast_to(array, shape)
        return spread if live is np.True_ else spread[np.broadcast_to(live, shape)]

    if coordinates:
        target.assign(tuple(map(pick, coordinates)), value.moved(pick))
    elif np.any(live):
        target.assign((), value.moved(lambda array: pick(array).flat[-1]))


def slice_reader(machine: Machine, op: Operation) -> Callable[[Sequence[Array]], list[list[int]]]:
    """For an op whose last operands describe a slice, a function from its operands to the offsets, sizes
    and strides."""
    lists = [integers(held(op, f"static_{name}")) for name in ("offsets", "sizes", "strides")]
    static = [entry for entries in lists for entry in entries]
    sizes, strides = len(lists[0]), len(lists[0]) + len(lists[1])
    first = len(op.operands) - filled(static, [None] * len(static)).count(None)

    def evaluate(operands: Sequence[Array]) -> list[list[int]]:
        entries = filled(static, machine.integers(operands[first:]))
        return [entries[:sizes], entries[sizes:strides], entries[strides:]]

    return evaluate


def slice_key(shape: Sequence[int], offsets: list[int], sizes: list[int], strides: list[int]) -> Key:
    """An empty slice touches nothing, so it may be anywhere."""
    if min(sizes, default=0) < 0:
        raise Fault(f"the sizes {sizes} of a slice are negative")
    key = []
    for axis, (extent, first, size, stride) in enumerate(zip(shape, offsets, sizes, strides)):
        last = first + (size - 1) * stride
        if not (0 <= first < extent and 0 <= last < extent) and all(sizes):
            message = f"the slice from {first} to {last} is out of bounds on axis {axis}, of size {extent}"
            raise Fault(message, (extent, last + 1) if last >= extent else None)
        stop = last + (-1 if stride < 0 else 1)
        key.append(slice(first, stop if stop >= 0 else None, stride or 1) if size else slice(0))
    return tuple(key)


def kept_axes(op: Operation, reduced: Sequence[int]) -> list[int]:
    """The axes of an op's slice that remain in a type of the `reduced` shape, which drops some of size 1."""
    kept: list[int] = []
    for axis, size in enumerate(integers(held(op, "static_sizes"))):
        if len(kept) < len(reduced) and (size != 1 or reduced[len(kept)] == 1):
            kept.append(axis)
    return kept


def read_slice(source: Array, slice: list[list[int]], kept: Sequence[int]) -> Array:
    key, sizes = slice_key(source.data.shape, *slice), slice[1]
    shape = [sizes[axis] for axis in kept]
    if not all(sizes):
        return Array(np.zeros(shape, source.data.dtype))
    return source.moved(lambda array: np.broadcast_to(array[key], sizes).reshape(shape)).snapshot()


def write_slice(target: Array, slice: list[list[int]], kept: Sequence[int], value: Array) -> None:
    key, sizes = slice_key(target.data.shape, *slice), slice[1]
    require_shape(value.data.shape, [sizes[axis] for axis in kept])
    if any(size > 1 and not stride for size, stride in zip(sizes, slice[2])):
        raise Fault("a slice with a stride of zero cannot be written")
    if all(sizes):
        target.assign(key, value.moved(lambda array: array.reshape(sizes)))
