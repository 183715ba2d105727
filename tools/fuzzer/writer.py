"""Writes MLIR text while knowing the shape that each tensor will have at run time.

Floats hold whole numbers of a known magnitude, so fused or reordered arithmetic gives the same bits.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from math import inf, prod
from random import Random
from typing import TypeVar

import numpy as np

from fuzzer.elements import EXACT, FLOAT_BITS, USUAL, is_opaque, wrapped

SMALL = 7
"""The magnitude of float inputs and constants."""
T = TypeVar("T")
Number = int | str
"""A literal, or the name of an index."""


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


@dataclass(frozen=True)
class Value:
    name: str
    element: str
    shape: tuple[int, ...] = ()
    dynamic: frozenset[int] = frozenset()
    bound: float = SMALL
    """The magnitude of a float. It is infinite if rounding may differ; then the value is only moved."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_exact(self) -> bool:
        """Whether arith may compute with it."""
        return self.bound < inf and not is_opaque(self.element)

    @property
    def type(self) -> str:
        sizes = ("?" if axis in self.dynamic else size for axis, size in enumerate(self.shape))
        return f"tensor<{''.join(f'{size}x' for size in sizes)}{self.element}>"


def typed(values: Sequence[Value]) -> str:
    return f"{listed(v.name for v in values)} : {listed(v.type for v in values)}"


def dynamic_axes(sizes: Iterable[Number]) -> frozenset[int]:
    return frozenset(axis for axis, size in enumerate(sizes) if isinstance(size, str))


@dataclass
class Writer:
    largest: int
    """The size of a long axis."""
    dynamic_share: float
    config_share: float
    unusual: tuple[str, ...] = ()
    """The element types that the program has besides the usual ones."""
    winograd: bool = False
    """Whether convolutions may be rewritten, and so be rounded."""
    is_finite: bool = False
    """Set by a recipe that needs inputs without NaNs and infinities."""
    is_dispatch: bool = False
    """Whether the program uses bindings, and so can have no state."""
    random: Random = field(default_factory=Random)
    lines: list[str] = field(default_factory=list)
    arguments: list[Value] = field(default_factory=list)
    numbers: dict[str, int] = field(default_factory=dict)
    """The index arguments."""
    tensors: list[Value] = field(default_factory=list)
    """Those that are visible here, oldest first."""
    globals: list[Value] = field(default_factory=list)
    counters: list[str] = field(default_factory=list)
    depth: int = 1
    _names: Iterator[int] = field(default_factory=count)

    # Choices

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def one(self, *options: T) -> T:
        return self.random.choice(options)

    def between(self, low: int, high: int) -> int:
        return self.random.randint(low, high)

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return sorted(items, key=lambda _: self.random.random())

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.between(0, 999))

    def elements(self, inexact: bool = False) -> tuple[str, ...]:
        """The types to choose from, each as often as it should come up. With `inexact`, opaque ones too."""
        return USUAL + tuple(each for each in self.unusual if inexact or not is_opaque(each)) * len(USUAL)

    def number_types(self) -> tuple[str, ...]:
        """The types of a contraction's operands."""
        unusual = tuple(each for each in self.unusual if not is_opaque(each))
        return ("f32", "f32", "f32", "f64", "f16", "bf16", "i8", "i32", *unusual * 8)

    @property
    def max_elements(self) -> int:
        return max(6500, self.largest**2 // 2)

    def extent(self) -> int:
        if self.chance(0.2):  # Beside a whole number of vectors, where the tail has one lane or lacks one.
            return 2 ** self.between(1, self.largest.bit_length() - 1) + self.one(-1, 0, 1, 1)
        return 0 if self.chance(0.015) else self.between(1, self.one(3, *[self.largest] * 2))

    def shape(self, rank: int) -> tuple[int, ...]:
        sizes = [self.extent() for _ in range(rank)]
        while prod(sizes) > self.max_elements:
            sizes[sizes.index(max(sizes))] //= 2
        return tuple(sizes)

    # Text

    def name(self) -> str:
        return f"%v{next(self._names)}"

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    def op(self, text: str) -> str:
        self.line(f"{(name := self.name())} = {text}")
        return name

    def define(self, model: Value, text: str) -> Value:
        return replace(model, name=self.op(text))

    def open(self, models: Sequence[Value], text: str) -> list[Value]:
        """An op with any number of results."""
        results = [replace(model, name=self.name()) for model in models]
        self.line(f"{listed(result.name for result in results)} = {text}" if results else text)
        return results

    @contextmanager
    def region(self, end: str = "}") -> Iterator[None]:
        tensors, counters = len(self.tensors), len(self.counters)
        self.depth += 1
        yield
        self.depth -= 1
        del self.tensors[tensors:], self.counters[counters:]
        self.line(end)

    # Scalars

    def literal(self, value: int, element: str) -> float:
        return float(value) if element in EXACT else wrapped(value, element)

    def constant(self, value: int, element: str = "index") -> str:
        return self.op(f"arith.constant {self.literal(value, element)} : {element}")

    def scalar(self, element: str) -> str:
        if is_opaque(element):
            return self.op(f"tensor.extract {self.argument((), element).name}[] : tensor<{element}>")
        return self.constant(self.between(-SMALL, SMALL), element)

    def unknown(self, value: int) -> str:
        """An index that the compiler knows nothing about, or only a range of."""
        self.numbers[name := self.name()] = value
        if self.chance(0.3):
            name = self.op(f"arith.maxsi {name}, {self.constant(0)} : index")
            name = self.op(f"arith.minsi {name}, {self.constant(value + self.between(0, 9))} : index")
        return name

    def number(self, value: int) -> Number:
        if not self.chance(self.dynamic_share):
            return value
        return self.constant(value) if self.chance(0.3) else self.unknown(value)

    def index(self, number: Number) -> str:
        return number if isinstance(number, str) else self.constant(number)

    def offset(self, most: int) -> Number:
        if self.counters and self.chance(0.6):
            walk = f"(i * {self.between(1, 3)}) mod {most + 1}"
            return self.op(f"affine.apply affine_map<(i) -> ({walk})>({self.one(*self.counters)})")
        return self.number(self.between(0, most))

    def size(self, x: Value, axis: int) -> Number:
        if axis not in x.dynamic:
            return x.shape[axis]
        return self.op(f"tensor.dim {x.name}, {self.constant(axis)} : {x.type}")

    def sizes(self, x: Value) -> list[Number]:
        return [self.size(x, axis) for axis in range(x.rank)]

    # Tensors

    def argument(self, shape: Sequence[int], element: str) -> Value:
        dynamic = frozenset(axis for axis in range(len(shape)) if self.chance(self.dynamic_share))
        bound = inf if is_opaque(element) and element in FLOAT_BITS else SMALL
        self.arguments.append(Value(self.name(), element, tuple(shape), dynamic, bound))
        return self.arguments[-1]

    def pick(self, accepts: Callable[[Value], bool], inexact: bool = False) -> Value | None:
        """A visible tensor, most often the newest. With `inexact`, it may be one that can only be moved."""
        found = [x for x in (*self.arguments, *self.tensors) if (inexact or x.is_exact) and accepts(x)]
        return None if not found else found[-1] if self.chance(0.65) else self.one(*found)

    def any(
        self, ranks: Sequence[int] = range(7), elements: Sequence[str] = (), inexact: bool = False
    ) -> Value:
        def accepts(x: Value) -> bool:
            is_wanted = x.element in elements or not elements
            return x.rank in ranks and is_wanted and prod(x.shape) <= 4 * self.max_elements

        rank = self.one(*[n for n in (0, 1, 1, 2, 2, 2, 2, 3, 3, 4) if n in ranks])
        element = self.one(*elements or self.elements(inexact))
        return self.pick(accepts, inexact) or self.argument(self.shape(rank), element)

    def like(self, shape: Sequence[int], element: str | None = None) -> Value:
        """A tensor of this shape: one that is there, a slice of a larger one, or a new argument."""

        def covers(x: Value) -> bool:
            is_large = x.rank == len(shape) and all(have >= want for have, want in zip(x.shape, shape))
            return is_large and element in (None, x.element)

        if self.chance(0.8) and (x := self.pick(covers)):
            return x if x.shape == tuple(shape) else self.extract(x, *self.box(x, shape))
        return self.argument(shape, element or self.one(*self.elements()))

    def cast(self, x: Value, dynamic: frozenset[int]) -> Value:
        result = replace(x, dynamic=dynamic)
        return x if x == result else self.define(result, f"tensor.cast {x.name} : {x.type} to {result.type}")

    def empty(self, shape: Sequence[int], sizes: Sequence[Number], element: str) -> Value:
        result = Value("", element, tuple(shape), dynamic_axes(sizes))
        return self.define(
            result, f"tensor.empty({listed(sizes[n] for n in sorted(result.dynamic))}) : {result.type}"
        )

    def filled(self, shape: Sequence[int], element: str) -> Value:
        """A tensor for a reduction to start from."""
        if self.chance(0.4):
            return self.like(shape, element)
        return self.uniform(shape, element)

    def uniform(self, shape: Sequence[int], element: str) -> Value:
        blank = self.empty(shape, [*map(self.number, shape)], element)
        fill = f"linalg.fill ins({self.scalar(element)} : {element}) outs({typed([blank])}) -> {blank.type}"
        return self.define(blank, fill)

    def box(self, whole: Value, shape: Sequence[int]) -> tuple[Value, str]:
        """The type and the three lists of a slice."""
        offsets, strides = [], []
        for room, size in zip(whole.shape, shape):
            stride = (
                self.between(1, min((room - 1) // max(size - 1, 1), 3) or 1)
                if size and self.chance(0.3)
                else 1
            )
            offsets.append(self.offset(max(room - max(size - 1, 0) * stride - 1, 0)))
            strides.append(self.number(stride) if self.chance(0.3) else stride)
        sizes = [*map(self.number, shape)]
        part = replace(whole, shape=tuple(shape), dynamic=dynamic_axes(sizes))
        return part, " ".join(f"[{listed(numbers)}]" for numbers in (offsets, sizes, strides))

    def extract(self, whole: Value, part: Value, box: str) -> Value:
        return self.define(part, f"tensor.extract_slice {whole.name}{box} : {whole.type} to {part.type}")

    def insert(self, part: Value, whole: Value, box: str) -> Value:
        text = f"tensor.insert_slice {part.name} into {whole.name}{box} : {part.type} into {whole.type}"
        return self.define(replace(whole, bound=max(part.bound, whole.bound)), text)

    def config(self, loops: int, operands: int = 0, prefix: str = "") -> str:
        """Perhaps a lowering_config. It need not be a sensible one."""
        if not loops or not self.chance(self.config_share):
            return ""

        def level(*sizes: int) -> list[int]:
            return [self.one(*sizes) for _ in range(loops)]

        entries = [f"tiles = {[level(0, 0, 1, 2, 3, 4, 5, 8, 16) for _ in range(self.one(0, 1, 1, 2))]}"]
        entries += [f"order = {self.shuffled(range(loops))}"] * self.chance(0.4)
        entries += [flag for flag in ("static_tiles", "stream") if self.chance(0.3)]
        entries += [f"chunks = {level(0, 1, 2, 3, 8)}"] * self.chance(0.4)
        entries += [f"versions = {[level(0, 0, 1, 4, 16) for _ in range(self.one(1, 2))]}"] * self.chance(0.3)
        if operands and self.chance(0.7):
            vector, lane, lanes = [1] * loops, self.between(0, loops - 1), self.one(1, 2, 4, 8, 16)
            vector[self.between(0, loops - 1)] = self.one(1, 2, 3, 4)
            vector[lane] = self.one(lanes, lanes, 2 * lanes, lanes + 1)
            entries += [f"vector = {vector}, lane = {lane}, lanes = {lanes}"]
            entries += [f"interleave = {self.one(2, 2, 3, 4)}"] * self.chance(0.4)
            entries += [f"dot = [{loops - 1}], group = {self.one(2, 4)}"] * self.chance(0.2)
            entries += [f"stage = {[n for n in range(operands) if self.chance(0.25)]}"]
        return f"{prefix}{{lowering_config = {{{listed(entries)}}}}} "
