"""Recipes for mutable globals, in the form that --unwrap-entry-points gives them. They start as zeros."""

from dataclasses import replace

from fuzzer import movement, structured
from fuzzer.writer import Value, Writer


def _memref(variable: Value) -> str:
    return variable.type.replace("tensor", "memref")


def definitions(w: Writer) -> list[str]:
    mark = '{iree_lite.context = "state"}'
    return [f'memref.global "private" {x.name} : {_memref(x)} = uninitialized {mark}' for x in w.globals]


def _buffer(w: Writer, variable: Value) -> str:
    return w.op(f"memref.get_global {variable.name} : {_memref(variable)}")


def _load(w: Writer, variable: Value) -> Value:
    text = f"bufferization.to_tensor {_buffer(w, variable)} : {_memref(variable)} to {variable.type}"
    return w.define(variable, text)


def _store(w: Writer, x: Value, variable: Value) -> None:
    x = structured.limited(w, w.cast(x, frozenset()), variable.bound)
    operands = f"{x.name} in writable {_buffer(w, variable)}"
    w.line(f"bufferization.materialize_in_destination {operands} : ({x.type}, {_memref(variable)}) -> ()")


def _changed(w: Writer, whole: Value) -> Value:
    shape = [w.between(min(size, 1), size) for size in whole.shape]
    part, box = w.box(whole, shape)
    return w.insert(w.cast(w.like(shape, whole.element), part.dynamic), whole, box)


def state(w: Writer) -> list[Value]:
    """A few loads, updates and stores in any order. Old values stay around for later recipes to read."""
    if w.is_dispatch:
        return movement.insert_slice(w)
    if not w.globals or w.chance(0.2):
        first = w.any(range(1, 4))
        w.globals.append(replace(first, name=f"@state{len(w.globals)}", dynamic=frozenset()))
        _store(w, first, w.globals[-1])
    variable = w.one(*w.globals)
    versions = [_load(w, variable)]
    for _ in range(w.between(1, 4)):
        x, step = w.one(versions[-1], *versions), w.one("update", "update", "store", "store", "load", "other")
        if step == "update":
            versions.append(_changed(w, x))
        elif step == "load":
            versions.append(_load(w, variable))
        else:
            _store(w, x if step == "store" else w.like(x.shape, x.element), variable)
    return [x for x in versions if x is versions[-1] or w.chance(0.3)]
