"""linalg. A body runs on arrays that span every loop whose iterations are independent; the other loops run
in order."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from iree_lite.dialects.upstream import linalg
from iree_lite.interpreter.access import read, write
from iree_lite.interpreter.arithmetic import FOLDABLE, folded
from iree_lite.interpreter.attributes import affine_function, held
from iree_lite.interpreter.control import results
from iree_lite.interpreter.machine import Machine, Step, direct, is_lanewise, staged
from iree_lite.interpreter.numbers import rounded
from iree_lite.interpreter.values import Array, Fault, MemRef, joined, require_shape

# A reduction to fewer results than this, over no more points than that, is evaluated all at once.
_FEW_RESULTS, _MAX_POINTS = 1024, 1 << 26


def sweep(sizes: Sequence[int], ordered: Collection[int]) -> Iterator[Sequence[Any]]:
    """The points of a box: in order along the `ordered` axes, and as arrays along the others."""
    grid = np.indices(sizes, sparse=True)
    return itertools.product(*(at.flat if axis in ordered else [at] for axis, at in enumerate(grid)))


class _Nest:
    """The step of a structured op."""

    def __init__(self, machine: Machine, op: Any) -> None:
        self.machine, self.op, self.maps = machine, op, op.maps
        self.body, self.lanewise = machine.body(op.body), is_lanewise(op.body)
        self.inputs = len(op.inputs)
        self.indexings = [[affine_function(e, map.num_dims) for e in map.results] for map in self.maps]
        self.used = [argument.first_use is not None for argument in op.body.block.args]
        self.output_loops = {
            loop for map in self.maps[self.inputs :] for e in map.results for loop in e.used_dims()
        }
        self.captured = [
            v for inner in op.body.walk() for v in inner.operands if isinstance(v.type, MemRefType)
        ]
        identity = AffineMap.identity(len(op.iterators))
        self.writes_whole_tensors = bool(op.results) and all(x == identity for x in self.maps[self.inputs :])
        accumulators = op.body.block.args[self.inputs :]
        self.combiners = [*map(_combiner, accumulators, op.body.block.last_op.operands)]

    def __call__(self, *given: Array) -> Any:
        operands = [*given[: self.inputs], *(output.writable() for output in given[self.inputs :])]
        sizes = self._sizes(operands)
        if all(sizes):
            outer = self.machine.point
            self._run(operands, sizes)
            self.machine.point = outer
        return results(self.op, operands[self.inputs :])

    def _sizes(self, operands: Sequence[Array]) -> list[int]:
        sizes: dict[int, int] = {}
        for operand, map in zip(operands, self.maps):
            shape = operand.data.shape
            loops = (e.position if isinstance(e, AffineDimExpr) else None for e in map.results)
            require_shape(
                shape, [n if loop is None else sizes.setdefault(loop, n) for loop, n in zip(loops, shape)]
            )
        return [sizes[loop] for loop in range(len(sizes))]

    def _separates(self, loop: int, sizes: Sequence[int]) -> bool:
        """Whether each iteration of a loop has elements of its own in every output."""
        line = [np.arange(sizes[loop])] * len(sizes)
        return all(
            any(
                expr.used_dims() == {loop} and np.unique(function(line)).size == sizes[loop]
                for expr, function in zip(map.results, functions)
            )
            for map, functions in zip(self.maps[self.inputs :], self.indexings[self.inputs :])
        )

    def _overlaps(self, operands: Sequence[Array]) -> bool:
        """Whether one iteration may see, through another operand, what an earlier one wrote to a memref."""
        others = [*zip(operands, self.maps), *((self.machine.value(v), None) for v in self.captured)]
        for position, (output, map) in enumerate(others[self.inputs : len(operands)], self.inputs):
            for other, other_map in others[:position] + others[position + 1 :]:
                if isinstance(output, MemRef) and np.may_share_memory(output.data, other.data):
                    in_place = (
                        other is output and other_map == map and map is not None and map.is_minor_identity()
                    )
                    if not in_place or output.data.ndim < len(self.op.iterators):
                        return True
        return False

    def _run(self, operands: Sequence[Array], sizes: Sequence[int]) -> None:
        loops, outputs = range(len(sizes)), range(self.inputs, len(operands))
        one_by_one = not self.lanewise or self._overlaps(operands)
        ordered = [loop for loop in loops if one_by_one or not self._separates(loop, sizes)]

        def load(number: int, point: Sequence[Any]) -> Any:
            return self.used[number] and read(operands[number], [f(point) for f in self.indexings[number]])

        def store(values: Sequence[Array], point: Sequence[Any]) -> None:
            for number, value in zip(outputs, values):
                write(operands[number], [f(point) for f in self.indexings[number]], value)

        def evaluate(point: Sequence[Any], current: Sequence[Array]) -> Sequence[Array]:
            self.machine.point = point
            return self.body(*[load(number, point) for number in range(self.inputs)], *current)

        if one_by_one or self.output_loops.intersection(ordered):
            for point in sweep(sizes, ordered):
                store(evaluate(point, [load(number, point) for number in outputs]), point)
            return
        whole = next(sweep(sizes, ()))
        current = [load(number, whole) for number in outputs]
        kept = [1 if loop in ordered else sizes[loop] for loop in loops]
        if (
            ordered
            and all(self.combiners)
            and math.prod(kept) < _FEW_RESULTS
            and math.prod(sizes) <= _MAX_POINTS
        ):
            evaluate(whole, current)
            current = [self._fold(*pair, sizes, kept, ordered) for pair in zip(self.combiners, current)]
        else:
            for point in sweep(sizes, ordered):
                current = evaluate(point, current)
        if self.writes_whole_tensors:
            for number, value in zip(outputs, current):
                operands[number].assign(..., value)
        else:
            store(current, whole)

    def _fold(
        self, combiner: Any, first: Array, sizes: Sequence[int], kept: list[int], axes: list[int]
    ) -> Array:
        name, term = combiner

        def stacked(first: Any, terms: Any) -> Any:
            terms = np.moveaxis(np.broadcast_to(terms, sizes), axes, range(len(axes)))
            return np.concatenate([np.broadcast_to(first, [1, *kept]), terms.reshape(-1, *kept)])

        return folded(name, term.type, joined(stacked, (first, self.machine.value(term))))


def _combiner(accumulator: SSAValue, yielded: SSAValue) -> tuple[str, SSAValue] | None:
    """The op and the term, if the body only uses an accumulator to yield `op(accumulator, term)`."""
    op = yielded.owner
    if isinstance(op, Operation) and op.name in FOLDABLE and accumulator in op.operands:
        term = op.operands[op.operands[0] is accumulator]
        return (op.name, term) if accumulator.has_one_use() and yielded.has_one_use() else None
    return None


staged(*(cls.name for cls in linalg.Linalg.operations if issubclass(cls, linalg.StructuredOp)))(_Nest)


@staged("linalg.index", lanewise=True)
def _index(machine: Machine, op: Operation) -> Step:
    loop = held(op, "dim").value.data
    return lambda: Array(machine.point[loop])


@direct("linalg.softmax")
def _softmax(machine: Machine, op: Operation, source: Array, output: Array) -> Array:
    require_shape(source.data.shape, output.data.shape)
    along = {"axis": held(op, "dimension").value.data, "keepdims": True}
    data = source.data.astype(np.float64)
    powers = np.exp(data - data.max(initial=-np.inf, **along))
    poison = None if source.poison is None else source.poison.max(initial=0, **along)
    output = output.writable()
    output.assign(..., Array(rounded(powers / powers.sum(**along), source.data.dtype), poison))
    return output


@direct("linalg.range")
def _range(machine: Machine, op: Operation, *bounds: Array) -> Array:
    return Array(np.array(machine.integers(bounds)))


@direct("linalg.slice")
def _slice(machine: Machine, op: Operation, source: MemRef, *indexings: Array) -> MemRef:
    offset, shape, strides = source.offset, [], []
    for indexing, size, stride in zip(indexings, source.data.shape, source.strides):
        first, *rest = np.ravel(machine.defined(indexing)).tolist()
        if rest and rest[1] <= 0:
            raise Fault(f"the step {rest[1]} is not positive")
        count = len(range(first, min(rest[0], size), rest[1])) if rest else 1
        if count and not 0 <= first < size:
            raise Fault(f"index {first} is out of bounds for the size {size}")
        offset += first * stride
        if rest:
            shape.append(count)
            strides.append(stride * rest[1])
    return source.view(shape, strides, offset)
