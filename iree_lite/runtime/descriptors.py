"""NumPy arrays as the buffers of native code: the memory behind an argument, and the array for a result."""

import ctypes
import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import MemRefType, NoneAttr, StridedLayoutAttr

from iree_lite.interpreter.values import row_major, zeros
from iree_lite.runtime.interface import as_memref

LIBC = ctypes.CDLL(None, use_errno=True)
_free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("free", LIBC))


def _admits_any_dense(type: MemRefType) -> bool:
    """A quick test that spares most arguments of a call the full one."""
    if isinstance(layout := type.layout, StridedLayoutAttr):
        return all(isinstance(part, NoneAttr) for part in (layout.offset, *layout.strides.data))
    return isinstance(layout, NoneAttr)


class Buffer(NamedTuple):
    """An array, and where it is in the bytes that hold it. The offset and the strides count elements."""

    array: np.ndarray
    bytes: np.ndarray
    offset: int
    strides: Sequence[int]

    @staticmethod
    def dense(array: np.ndarray) -> "Buffer":
        return Buffer(array, array.reshape(-1).view(np.uint8), 0, row_major(array.shape))

    @staticmethod
    def of(array: np.ndarray, type: MemRefType) -> "Buffer":
        """The array's own memory if that has the layout of the type, or else a copy."""
        if array.size and array.flags.carray and _admits_any_dense(type):
            return Buffer.dense(array)
        view = as_memref(array, type)
        return Buffer(view.data, view.storage.bytes, view.offset, view.strides)


class _Memory:
    """What NumPy takes as a block of bytes. It frees `allocated` when the last array on it is gone."""

    def __init__(self, address: int, size: int, allocated: int) -> None:
        self.__array_interface__ = {"data": (address, False), "shape": (size,), "typestr": "u1", "version": 3}
        self._allocated, self._free = allocated, _free  # At exit, the module's names may go first.

    def __del__(self) -> None:
        self._free(self._allocated)


def described(descriptor: Sequence[int], dtype: np.dtype, owns: bool = False) -> np.ndarray:
    """The elements that a descriptor points to, in place. If the array `owns` them, it frees them."""
    allocated, aligned, offset, *rest = descriptor
    shape, strides = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    steps = [stride * dtype.itemsize for stride in strides]
    reaches = [(size - 1) * step for size, step in zip(shape, steps)]
    before = -sum(reach for reach in reaches if reach < 0)
    span = sum(map(abs, reaches)) + dtype.itemsize
    memory = _Memory(aligned + offset * dtype.itemsize - before, span, allocated if owns else 0)
    if not math.prod(shape):
        return zeros(shape, dtype)
    return np.ndarray(shape, dtype, np.asarray(memory), before, steps)


def taken_over(
    descriptors: Sequence[Sequence[int]], dtypes: Sequence[np.dtype], lent: Collection[int]
) -> list[np.ndarray]:
    """A dense array for each returned buffer, which shares its memory with nothing else.

    It is the buffer itself where that can be. `lent` has the addresses of the arguments' buffers.
    """
    users = Counter(descriptor[0] for descriptor in descriptors)
    new = users.keys() - lent - {0}
    arrays = []
    for descriptor, dtype in zip(descriptors, dtypes):
        users[allocated := descriptor[0]] -= 1
        owns = allocated in new and not users[allocated]
        array = described(descriptor, dtype, owns)
        arrays.append(array if owns and array.flags.c_contiguous else array.copy())
    return arrays


def free_all(allocated: Collection[int], lent: Collection[int]) -> None:
    for address in set(allocated).difference(lent):
        _free(address)
