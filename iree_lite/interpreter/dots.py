"""iree_lite.dot, and the view of narrow numbers as the words that it multiplies."""

from typing import Any

import numpy as np
from xdsl.ir import Operation

from iree_lite.dialects.own import DotProduct
from iree_lite.interpreter.attributes import shape_of
from iree_lite.interpreter.machine import Machine, Step, direct, staged
from iree_lite.interpreter.values import Array, MemRef, computed, dtype_of

_NUMBERS = {"ui8": np.uint8, "si8": np.int8, "si16": np.int16, "bf16": np.uint16}


def _numbers(words: Any, element: str) -> Any:
    """The numbers in each word, along a new last axis, as i32 or f32."""
    numbers = np.ascontiguousarray(np.asarray(words)[..., None]).view(_NUMBERS[element]).astype(np.int32)
    return (numbers << 16).view(np.float32) if element == "bf16" else numbers


@staged("iree_lite.dot", "iree_lite.pair_dot", lanewise=True)
def _dot(machine: Machine, op: Operation) -> Step:
    assert isinstance(op, DotProduct)
    group, elements = op.group, op.elements

    def step(total: Array, *words: Array) -> Array:
        lhs, rhs = (_numbers(word.data, element) for word, element in zip(words, elements))
        result = total.data
        for position in reversed(range(group)):
            result = result + lhs[..., position] * rhs[..., position]
        return computed(result, (total, *words))

    return step


@staged("iree_lite.nibble_dot", lanewise=True)
def _nibble_dot(machine: Machine, op: Operation) -> Step:
    def step(total: Array, lhs: Array, rhs: Array) -> Array:
        products = (_numbers(lhs.data, "ui8") & 15) * _numbers(rhs.data, "si8")
        halves = _numbers(total.data, "si16") + products[..., ::2] + products[..., 1::2]
        return computed(halves[..., 0] & 0xFFFF | halves[..., 1] << 16, (total, lhs, rhs))

    return step


@direct("iree_lite.view_as_words")
def _view_as_words(machine: Machine, op: Operation, source: Array) -> Array:
    type, (*outer, length) = op.results[0].type, source.data.shape
    dtype, shape = dtype_of(type), [*outer, shape_of(type)[-1]]
    group = length // shape[-1]
    if isinstance(source, MemRef):
        return MemRef(source.storage, dtype, shape, base=source.base + source.offset * source.dtype.itemsize)
    poison = None if source.poison is None else source.poison.reshape(*shape, group).max(axis=-1)
    return Array(np.ascontiguousarray(source.data).view(dtype), poison)
