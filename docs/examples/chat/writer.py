"""Writes the body of an MLIR function as text, with one call for each op."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

import numpy as np


@dataclass(frozen=True)
class Value:
    name: str
    element: str
    shape: tuple[int | str, ...] | None = None
    """None for a scalar. A dynamic size is "?"."""

    def __str__(self) -> str:
        return self.name

    @property
    def type(self) -> str:
        if self.shape is None:
            return self.element
        return f"tensor<{'x'.join([*map(str, self.shape), self.element])}>"

    def at(self, indices: str) -> "Access":
        return Access(self, indices)


@dataclass(frozen=True)
class Access:
    """A tensor and the index on each of its axes, such as "m, 1 - s"."""

    value: Value
    indices: str


def listed(things: Sequence[object]) -> str:
    return ", ".join(map(str, things))


def typed(values: Sequence[Value]) -> str:
    return f"{listed(values)} : {listed([value.type for value in values])}"


def loops_of(*indices: str) -> list[str]:
    return list(dict.fromkeys(re.findall("[a-z]+", " ".join(indices))))


def maps(loops: Sequence[str], *indices: str) -> str:
    return listed([f"affine_map<({listed(loops)}) -> ({each})>" for each in indices])


class Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._numbers = count()
        self._depth = 1

    def line(self, text: str) -> None:
        self.lines.append("  " * self._depth + text)

    def fresh(self, element: str, shape: Sequence[int | str] | None = None) -> Value:
        return Value(f"%{next(self._numbers)}", element, None if shape is None else tuple(shape))

    def define(self, text: str, element: str, shape: Sequence[int | str] | None = None) -> Value:
        """An op whose text ends in the type of its result."""
        result = self.fresh(element, shape)
        self.line(f"{result} = {text} {result.type}")
        return result

    @contextmanager
    def region(self, result: Value, head: str, elements: Sequence[str]) -> Iterator[list[Value]]:
        """An op with a region, whose block takes these scalars."""
        arguments = [self.fresh(element) for element in elements]
        self.line(f"{result} = {head} {{")
        self.line(f"^bb0({listed([f'{each}: {each.type}' for each in arguments])}):")
        self._depth += 1
        yield arguments
        self._depth -= 1
        self.line(f"}} -> {result.type}")

    # Scalars

    def constant(self, number: float, element: str = "f32") -> Value:
        text = f"0x{np.float32(number).view(np.uint32):08X}" if element == "f32" else number
        return self.define(f"arith.constant {text} :", element)

    def apply(self, op: str, *operands: Value) -> Value:
        """An op whose result has the type of its last operand."""
        return self.define(f"{op} {listed(operands)} :", operands[-1].element)

    def compare(self, op: str, left: Value, right: Value) -> Value:
        result = self.fresh("i1")
        self.line(f"{result} = {op}, {left}, {right} : {left.type}")
        return result

    def cast(self, op: str, value: Value, element: str) -> Value:
        return value if value.element == element else self.define(f"{op} {value} : {value.type} to", element)

    def to_f32(self, value: Value) -> Value:
        return self.cast("arith.sitofp" if value.element[0] == "i" else "arith.extf", value, "f32")

    def product(self, first: Value, *others: Value) -> Value:
        """In f32, whatever the factors' types."""
        result = self.to_f32(first)
        for factor in others:
            result = self.apply("arith.mulf", result, self.to_f32(factor))
        return result

    # Tensors

    def empty(self, shape: Sequence[int | str], element: str = "f32") -> Value:
        return self.define("tensor.empty() :", element, shape)

    def zeros(self, shape: Sequence[int | str], element: str = "f32") -> Value:
        zero, empty = self.constant(0, element), self.empty(shape, element)
        return self.define(f"linalg.fill ins({typed([zero])}) outs({typed([empty])}) ->", element, shape)

    def generic(self, body: Callable[..., Value], *accesses: Access) -> Value:
        """The last access is the output, and loops that it lacks reduce. `body` gets an element of each."""
        *inputs, output = accesses
        parallel = loops_of(output.indices)
        loops = loops_of(output.indices, *(each.indices for each in inputs))
        iterators = listed(['"parallel"' if loop in parallel else '"reduction"' for loop in loops])
        indexing = maps(loops, *(each.indices for each in accesses))
        head = f"linalg.generic {{indexing_maps = [{indexing}], iterator_types = [{iterators}]}}"
        head += f" ins({typed([each.value for each in inputs])}) outs({typed([output.value])})"
        result = self.fresh(output.value.element, output.value.shape)
        with self.region(result, head, [each.value.element for each in accesses]) as elements:
            self.line(f"linalg.yield {typed([body(*elements)])}")
        return result

    def map(self, body: Callable[..., Value], first: Access, *others: Access, element: str = "f32") -> Value:
        """An elementwise result with the shape of the first tensor."""
        output = self.empty(first.value.shape, element).at(first.indices)
        return self.generic(lambda *elements: body(*elements[:-1]), first, *others, output)

    def sum_of_products(self, *accesses: Access) -> Value:
        """Adds them to the last tensor."""
        return self.generic(lambda *x: self.apply("arith.addf", x[-1], self.product(*x[:-1])), *accesses)

    def split(self, value: Value, axis: int, *sizes: int) -> Value:
        """Make several axes of one."""
        shape = (*value.shape[:axis], *sizes, *value.shape[axis + 1 :])
        groups = _groups(len(shape), axis, len(sizes))
        text = f"tensor.expand_shape {value} {groups} output_shape {list(shape)} : {value.type} into"
        return self.define(text, value.element, shape)

    def merge(self, value: Value, axis: int, axes: int) -> Value:
        """Make one axis of several."""
        shape = (
            *value.shape[:axis],
            int(np.prod(value.shape[axis : axis + axes])),
            *value.shape[axis + axes :],
        )
        text = f"tensor.collapse_shape {value} {_groups(len(value.shape), axis, axes)} : {value.type} into"
        return self.define(text, value.element, shape)

    def slice(self, value: Value, axis: int, start: int | Value, size: int | Value) -> Value:
        shape = [*value.shape[:axis], "?" if isinstance(size, Value) else size, *value.shape[axis + 1 :]]
        text = f"tensor.extract_slice {value}{_box(value, axis, start, size)} : {value.type} to"
        return self.define(text, value.element, shape)

    def insert(self, part: Value, whole: Value, axis: int, start: Value) -> Value:
        box = _box(whole, axis, start, part.shape[axis])
        text = f"tensor.insert_slice {part} into {whole}{box} : {part.type} into"
        return self.define(text, whole.element, whole.shape)


def _groups(rank: int, axis: int, axes: int) -> list[list[int]]:
    return [
        *([n] for n in range(axis)),
        list(range(axis, axis + axes)),
        *([n] for n in range(axis + axes, rank)),
    ]


def _box(value: Value, axis: int, start: object, size: object) -> str:
    starts, sizes = [0] * len(value.shape), list(value.shape)
    starts[axis], sizes[axis] = start, size
    return f"[{listed(starts)}] [{listed(sizes)}] [{listed([1] * len(sizes))}]"
