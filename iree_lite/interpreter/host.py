"""IREE's host code: the ops that launch dispatches, and those on whole tensors between them."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation

from iree_lite.interpreter.access import read, read_slice, write, write_slice
from iree_lite.interpreter.attributes import constant, filled, held, segments, shape_of
from iree_lite.interpreter.bits import reinterpreted
from iree_lite.interpreter.control import results
from iree_lite.interpreter.machine import MEANINGS, Machine, direct
from iree_lite.interpreter.tensors import result_shape
from iree_lite.interpreter.values import (
    Array,
    Fault,
    MemRef,
    dtype_of,
    index,
    require_shape,
    zeros,
)
from iree_lite.target.packing import bitcast_widths

MEANINGS["flow.return"] = MEANINGS["func.return"]
MEANINGS["flow.tensor.empty"] = MEANINGS["flow.tensor.alloca"] = MEANINGS["tensor.empty"]
MEANINGS["flow.tensor.splat"] = MEANINGS["tensor.splat"]


def _buffer_of(tensor: Array) -> MemRef:
    buffer = MemRef.of(zeros(tensor.data.shape, tensor.data.dtype))
    buffer.assign(..., tensor)
    return buffer


@direct("flow.dispatch.workgroup_count_from_slice", "iree_tensor_ext.dispatch.workgroup_count_from_slice")
@direct("iree_tensor_ext.dispatch.workgroup_count_split_reduction_modifier")
def _any_count(machine: Machine, op: Operation, *workload: Array) -> Sequence[Array]:
    """The count is left to the code generator, so one will do."""
    return [index(1)] * 3


@direct("flow.dispatch", "flow.dispatch.workgroups")
def _launch(machine: Machine, op: Any, *operands: Array) -> Any:
    body, count = op.launched_regions()
    workload, arguments, _, result_sizes = segments(op, operands)
    arguments = [
        _buffer_of(x) if isinstance(v.type, TensorType) else x for x, v in zip(arguments, op.arguments)
    ]
    sizes, outputs = iter(machine.integers(result_sizes)), []
    for type, tie in zip(op.result_types, op.ties):
        shape = filled(shape_of(type), sizes)
        if tie < 0:
            arguments.append(MemRef.of(zeros(shape, dtype_of(type)), machine.origin(op)))
        require_shape(arguments[tie].data.shape, shape)
        outputs.append(arguments[tie])

    counts = [1, 1, 1]
    if any(inner.name.startswith("flow.dispatch.workgroup.") for inner in body.walk()):
        counts = [*machine.integers(machine.body(count)(*workload)), 1, 1, 1][:3]
    outer = machine.workgroup
    for z, y, x in itertools.product(*map(range, reversed(counts))):
        machine.workgroup = {**outer, "id": (x, y, z), "count": counts}
        machine.body(body)(*arguments)
    machine.workgroup = outer
    return results(op, [output.snapshot() for output in outputs])


@direct("flow.dispatch.region")
def _region(machine: Machine, op: Operation, *operands: Array) -> Any:
    return results(op, machine.body(op.regions[0])())


@direct("flow.tensor.constant", "flow.tensor.dynamic_constant", "util.unfoldable_constant")
def _constant(machine: Machine, op: Operation) -> Array:
    return Array(constant(held(op, "value")))


@direct("util.optimization_barrier")
def _barrier(machine: Machine, op: Operation, *operands: Array) -> Any:
    return results(op, operands)


@direct(
    *(f"flow.tensor.{hint}" for hint in ("clone", "tie_shape", "barrier", "transfer")),
    *(f"iree_tensor_ext.compute_barrier.{side}" for side in ("start", "end")),
)
def _identity(machine: Machine, op: Operation, source: Array, *sizes: Array) -> Array:
    require_shape(source.data.shape, result_shape(machine, op, sizes))
    return source


@direct("flow.tensor.bitcast", "iree_tensor_ext.bitcast")
def _bitcast(machine: Machine, op: Operation, source: Array, *sizes: Array) -> Array:
    old, new = op.operands[0].type, op.results[0].type
    shape = result_shape(machine, op, sizes[len(sizes) - sum(size < 0 for size in shape_of(new)) :])
    widths = bitcast_widths(old, new)
    if widths is None or source.data.size * widths[0] != math.prod(shape) * widths[1]:
        raise Fault(f"the bits of {source.data.size} elements do not make the shape {list(shape)}")
    return reinterpreted(source, old, new, shape, widths)


@direct("flow.tensor.reshape")
def _reshape(machine: Machine, op: Operation, source: Array, *sizes: Array) -> Array:
    type = op.results[0].type
    shape = result_shape(machine, op, sizes[len(sizes) - sum(size < 0 for size in shape_of(type)) :])
    require_shape([source.data.size], [math.prod(shape)])
    result = MemRef(_buffer_of(source).storage, dtype_of(type), shape)
    return result.snapshot()


@direct("flow.tensor.slice")
def _slice(machine: Machine, op: Operation, *operands: Array) -> Array:
    (source,), _, offsets, sizes, _ = segments(op, operands)
    slice = [machine.integers(offsets), machine.integers(sizes), [1] * len(sizes)]
    return read_slice(source, slice, range(len(sizes)))


@direct("flow.tensor.update")
def _update(machine: Machine, op: Operation, *operands: Array) -> Array:
    (target,), _, offsets, (part,), _ = segments(op, operands)
    target, sizes = target.writable(), list(part.data.shape)
    write_slice(target, [machine.integers(offsets), sizes, [1] * len(sizes)], range(len(sizes)), part)
    return target


@direct("flow.tensor.load")
def _load_element(machine: Machine, op: Operation, *operands: Array) -> Array:
    (source,), _, indices = segments(op, operands)
    return read(source, machine.integers(indices))


@direct("flow.tensor.store")
def _store_element(machine: Machine, op: Operation, *operands: Array) -> Array:
    (value,), (target,), _, indices = segments(op, operands)
    write(target := target.writable(), machine.integers(indices), value)
    return target
