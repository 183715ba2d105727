"""The tensor dialect, with the memref ops that mean the same."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import Operation

from iree_lite.interpreter.access import kept_axes, read, read_slice, slice_reader, write, write_slice
from iree_lite.interpreter.attributes import filled, held, integers, segments, shape_of
from iree_lite.interpreter.machine import Machine, Step, direct, is_lanewise, staged
from iree_lite.interpreter.structured import sweep
from iree_lite.interpreter.values import (
    Array,
    Fault,
    dtype_of,
    index,
    joined,
    require_shape,
    undefined,
    zeros,
)

A = TypeVar("A", bound=Array)


def result_shape(machine: Machine, op: Operation, dynamic_sizes: Sequence[Array]) -> list[int]:
    return filled(shape_of(op.results[0].type), machine.integers(dynamic_sizes))


def typed(op: Operation, value: A) -> A:
    """The value, once it is known to have the static sizes of the op's result."""
    require_shape(value.data.shape, shape_of(op.results[0].type))
    return value


@direct("tensor.empty")
def _empty(machine: Machine, op: Operation, *sizes: Array) -> Array:
    return undefined(result_shape(machine, op, sizes), dtype_of(op.results[0].type), machine.origin(op))


@direct("tensor.cast")
def _cast(machine: Machine, op: Operation, source: Array) -> Array:
    return typed(op, source)


@direct("tensor.rank", lanewise=True, reader=True)
def _rank(machine: Machine, op: Operation, source: Array) -> Array:
    return index(source.data.ndim)


@direct("tensor.dim", "memref.dim", lanewise=True, reader=True)
def _dim(machine: Machine, op: Operation, source: Array, axis: Array) -> Array:
    return _extract(machine, op, Array(np.array(source.data.shape, np.int64)), axis)


@direct("tensor.extract", "memref.load", lanewise=True, reader=True)
def _extract(machine: Machine, op: Operation, source: Array, *indices: Array) -> Array:
    return read(source, [machine.defined(at) for at in indices], machine.active)


@direct("tensor.insert", "memref.store")
def _insert(machine: Machine, op: Operation, value: Array, target: Array, *indices: Array) -> Array:
    target = target.writable()
    write(target, [machine.defined(at) for at in indices], value)
    return target


@staged("tensor.extract_slice", reader=True)
def _extract_slice(machine: Machine, op: Operation) -> Step:
    slice_of, kept = slice_reader(machine, op), kept_axes(op, shape_of(op.results[0].type))
    return lambda *operands: typed(op, read_slice(operands[0], slice_of(operands), kept))


@staged("tensor.insert_slice", reader=True)
def _insert_slice(machine: Machine, op: Operation) -> Step:
    slice_of, kept = slice_reader(machine, op), kept_axes(op, shape_of(op.operands[0].type))

    def step(*operands: Array) -> Array:
        target = operands[1].writable()
        write_slice(target, slice_of(operands), kept, operands[0])
        return target

    return step


@direct("tensor.from_elements", "vector.from_elements")
def _from_elements(machine: Machine, op: Operation, *elements: Array) -> Array:
    shape, dtype = shape_of(op.results[0].type), dtype_of(op.results[0].type)
    if not elements:
        return Array(np.zeros(shape, dtype))
    return joined(lambda *scalars: np.stack(scalars).reshape(shape), elements)


@direct("tensor.splat")
def _splat(machine: Machine, op: Operation, value: Array, *sizes: Array) -> Array:
    result = Array(zeros(result_shape(machine, op, sizes), value.data.dtype))
    result.assign(..., value)
    return result


def _generate_into(machine: Machine, op: Operation, target: Array, where: Any) -> Array:
    """Set some elements of a tensor to what the op's region yields for their indices."""
    region, shape = op.regions[0], target.data.shape
    for point in sweep(shape, () if is_lanewise(region) else range(len(shape))):
        if np.any(live := where[tuple(point)]):
            with machine.only_where(live):
                (value,) = machine.body(region)(*map(Array, point))
            write(target, point, value, live)
    return target


@direct("tensor.generate")
def _generate(machine: Machine, op: Operation, *sizes: Array) -> Array:
    data = zeros(result_shape(machine, op, sizes), dtype_of(op.results[0].type))
    return _generate_into(machine, op, Array(data), np.ones(data.shape, bool))


@direct("tensor.pad", reader=True)
def _pad(machine: Machine, op: Operation, *operands: Array) -> Array:
    (source,), *dynamic = segments(op, operands)
    static = (integers(held(op, name)) for name in ("static_low", "static_high"))
    low, high = map(filled, static, map(machine.integers, dynamic))
    if min(low + high, default=0) < 0:
        raise Fault(f"the padding low{low} high{high} is negative")
    shape = [sum(parts) for parts in zip(low, source.data.shape, high)]
    inside = tuple(slice(before, before + size) for before, size in zip(low, source.data.shape))
    padded, outside = Array(zeros(shape, source.data.dtype)), np.ones(shape, bool)
    padded.assign(inside, source)
    outside[inside] = False
    return typed(op, _generate_into(machine, op, padded, outside))


@direct("tensor.concat")
def _concat(machine: Machine, op: Operation, *parts: Array) -> Array:
    axis = held(op, "dim").value.data
    for part in parts:
        require_shape(part.data.shape, [-1 if i == axis else n for i, n in enumerate(parts[0].data.shape)])
    return typed(op, joined(lambda *arrays: np.concatenate(arrays, axis), parts))


def _collapsed(op: Operation, shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis] for axis in integers(group)) for group in held(op, "reassociation")]


def reshaped_sizes(machine: Machine, op: Operation, source: Array, dynamic: Sequence[Array]) -> list[int]:
    """The shape that an expand_shape or a collapse_shape gives."""
    if op.name.endswith("collapse_shape"):
        return _collapsed(op, source.data.shape)
    shape = filled(integers(held(op, "static_output_shape")), machine.integers(dynamic))
    if min(shape, default=0) < 0:
        raise Fault(f"the shape {shape} has a negative size")
    require_shape(source.data.shape, _collapsed(op, shape))
    return shape


@direct("tensor.expand_shape", "tensor.collapse_shape")
def _regroup(machine: Machine, op: Operation, source: Array, *dynamic: Array) -> Array:
    shape = reshaped_sizes(machine, op, source, dynamic)
    return typed(op, source.moved(lambda array: array.reshape(shape)))


@direct("tensor.reshape")
def _reshape(machine: Machine, op: Operation, source: Array, sizes: Array) -> Array:
    shape = machine.defined(sizes).tolist()
    if min(shape, default=0) < 0 or math.prod(shape) != source.data.size:
        raise Fault(f"{source.data.size} elements do not make the shape {shape}")
    return typed(op, source.moved(lambda array: array.reshape(shape)))
