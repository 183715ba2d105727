"""What a value is at run time, and the faults that using one can raise."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from xdsl.ir import Attribute, Operation

from iree_lite.support.diagnostics import CompileError, Diagnostic, Position, position_of
from iree_lite.target.elements import ELEMENTS, find_element

MAX_BYTES = 1 << 33
POISON_TYPE = np.dtype(np.uint16)
COMPLEX = {name: row.dtype for name, row in ELEMENTS.items() if row.kind == "complex"}


class _FloatTypes(Mapping[str, np.dtype]):
    """NumPy's type for each float type. Only asking for a narrow one imports ml_dtypes, which is slow."""

    _ROWS: ClassVar = {name: row for name, row in ELEMENTS.items() if row.kind == "float"}

    def __getitem__(self, name: str) -> np.dtype:
        return self._ROWS[name].dtype

    def __iter__(self) -> Iterator[str]:
        return iter(self._ROWS)

    def __len__(self) -> int:
        return len(self._ROWS)


FLOATS = _FloatTypes()


class Fault(CompileError):
    """The program did something that has no meaning. `misfit` is a pair of integers, such as two sizes,
    that would have cured it by being equal."""

    def __init__(
        self, message: str, misfit: tuple[int, int] | None = None, at: Operation | Position | None = None
    ) -> None:
        super().__init__(at, message)
        self.misfit = misfit

    def locate(self, op: Operation) -> None:
        if self.diagnostic.position is None:
            self.diagnostic = Diagnostic("error", f"{op.name}: {self.diagnostic.message}", position_of(op))
            self.args = (str(self.diagnostic),)


class Unsupported(Fault):
    """The program may be fine, but it cannot be run here."""


class Array:
    """A scalar, vector or tensor; or, in the body of a structured op, a scalar at many points at once.

    `poison` is None if every element is defined. Otherwise it has the shape of `data`, and holds 0 for a
    defined element and else the machine's number for the op that left it undefined.
    """

    __slots__ = ("data", "exclusive", "poison")

    def __init__(self, data: Any, poison: Any = None, exclusive: bool = False) -> None:
        self.data = data
        self.poison = poison
        self.exclusive = exclusive
        """Whether nothing else can see the elements, so that an update may overwrite them."""

    def moved(self, move: Callable[[Any], Any]) -> "Array":
        """The result of a NumPy function that only rearranges or picks elements."""
        return Array(move(self.data), None if self.poison is None else move(self.poison))

    def snapshot(self) -> "Array":
        """A copy that is safe from later writes."""
        poison = self.poison
        defined = poison is None or not np.count_nonzero(poison)
        return Array(np.array(self.data, order="C"), None if defined else np.array(poison, order="C"), True)

    def writable(self) -> "Array":
        """Where to apply an update of this value: a memref is changed, and a tensor as if it were not."""
        return self if self.exclusive else self.snapshot()

    def assign(self, key: Any, value: "Array") -> None:
        self.data[key] = value.data
        if value.poison is not None and self.poison is None:
            self.poison = np.zeros(self.data.shape, POISON_TYPE)
        if self.poison is not None:
            self.poison[key] = 0 if value.poison is None else value.poison


@dataclass(eq=False)
class Storage:
    """An allocation. Each byte has a poison number, and an element goes by that of its first byte."""

    bytes: np.ndarray
    poison: np.ndarray
    read_only: bool = False
    on_heap: bool = False
    freed: bool = False

    @staticmethod
    def of(data: np.ndarray, poison: int = 0) -> "Storage":
        raw = data.reshape(-1).view(np.uint8)
        return Storage(
            raw, np.full(raw.size, poison, POISON_TYPE) if poison else np.zeros(raw.size, POISON_TYPE)
        )


class MemRef(Array):
    """A strided view of a storage. `base` is in bytes, and `offset` and `strides` are in elements."""

    __slots__ = ("_data", "base", "dtype", "offset", "storage", "strides")

    def __init__(
        self,
        storage: Storage,
        dtype: np.dtype,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
        offset: int = 0,
        base: int = 0,
    ) -> None:
        self.storage, self.dtype, self.offset, self.base = storage, dtype, offset, base
        self.strides = row_major(shape) if strides is None else list(strides)
        start = base + offset * dtype.itemsize if all(shape) else 0
        steps = [stride * dtype.itemsize for stride in self.strides]
        scale = POISON_TYPE.itemsize
        try:
            self._data = np.ndarray(shape, dtype, storage.bytes, start, steps)
            self.poison = np.ndarray(
                shape, POISON_TYPE, storage.poison, start * scale, [s * scale for s in steps]
            )
        except (TypeError, ValueError):
            size = storage.bytes.size
            raise Fault(
                f"a view of shape {list(shape)} is out of bounds of its buffer of {size} bytes"
            ) from None

    @staticmethod
    def of(data: np.ndarray, poison: int = 0) -> "MemRef":
        """A memref on the memory of a contiguous array."""
        return MemRef(Storage.of(data, poison), data.dtype, data.shape)

    @property
    def data(self) -> np.ndarray:  # pyright: ignore[reportIncompatibleVariableOverride]
        if self.storage.freed:
            raise Fault("use of a buffer after it was freed")
        return self._data

    def view(self, shape: Sequence[int], strides: Sequence[int] | None, offset: int) -> "MemRef":
        return MemRef(self.storage, self.dtype, shape, strides, offset, self.base)

    def assign(self, key: Any, value: Array) -> None:
        super().assign(key, value)
        if self.dtype.kind == "c":  # A view as pairs reads the imaginary part as an element of its own.
            base = self.base + self.dtype.itemsize // 2
            part, strides = np.real(self._data).dtype, [2 * stride for stride in self.strides]
            imaginary = MemRef(self.storage, part, self._data.shape, strides, 2 * self.offset, base)
            imaginary.poison[key] = self.poison[key]

    def writable(self) -> "MemRef":
        if self.storage.read_only:
            raise Fault("write to a read-only buffer")
        return self


def row_major(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def element_of(type: Attribute) -> Attribute:
    return type if type.name == "complex" else getattr(type, "element_type", type)


def dtype_of(type: Attribute) -> np.dtype:
    """How the elements of a type are held. An integer of odd width is extended to the next NumPy type."""
    if row := find_element(type):
        return row.dtype
    raise Unsupported(f"values of type {element_of(type)} cannot be interpreted")


def zeros(shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    if min(shape, default=0) < 0:
        raise Fault(f"the shape {list(shape)} has a negative size")
    if math.prod(size or 1 for size in shape) * dtype.itemsize > MAX_BYTES:
        raise Unsupported(f"the shape {list(shape)} is too large to interpret")
    return np.zeros(shape, dtype)


def undefined(shape: Sequence[int], dtype: np.dtype, origin: int) -> Array:
    return Array(zeros(shape, dtype), np.broadcast_to(POISON_TYPE.type(origin), shape))


def computed(data: Any, operands: Sequence[Array]) -> Array:
    """An elementwise result, which is undefined wherever an operand is."""
    poisons = [operand.poison for operand in operands if operand.poison is not None]
    if not poisons:
        return Array(data)
    data, poison = np.broadcast_arrays(data, reduce(np.maximum, poisons))
    return Array(data, poison)


def joined(join: Callable[..., Any], values: Sequence[Array]) -> Array:
    """The result of a NumPy function that takes each of its elements from one of several arrays."""
    data = join(*(value.data for value in values))
    if all(value.poison is None for value in values):
        return Array(data)
    poisons = (np.zeros(np.shape(v.data), POISON_TYPE) if v.poison is None else v.poison for v in values)
    poison = join(*poisons)
    return Array(data, poison if np.count_nonzero(poison) else None)


def selected(condition: Array, if_true: Array, if_false: Array) -> Array:
    """What is not selected may be undefined."""
    chosen = joined(lambda a, b: np.where(condition.data, a, b), (if_true, if_false))
    return chosen if condition.poison is None else computed(chosen.data, (chosen, condition))


def index(value: Any) -> Array:
    return Array(np.int64(value))


def require_shape(actual: Sequence[int], wanted: Sequence[int]) -> None:
    """A negative wanted size is dynamic, and fits any."""
    if len(actual) != len(wanted):
        raise Fault(f"found the shape {list(actual)} where the rank must be {len(wanted)}")
    for axis, (size, other) in enumerate(zip(actual, wanted)):
        if size != other and other >= 0:
            raise Fault(f"axis {axis} has size {size} where it must have size {other}", (size, other))
