"""The LinalgExt ops that the compiler rewrites at once: fft, im2col, the mapped copies and their kin."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation

from iree_lite.interpreter.access import read, write
from iree_lite.interpreter.attributes import filled, held, integers, segments
from iree_lite.interpreter.control import results
from iree_lite.interpreter.linalg_ext import stored
from iree_lite.interpreter.machine import Machine, direct, is_lanewise
from iree_lite.interpreter.numbers import rounded, signed, wrapper
from iree_lite.interpreter.structured import sweep
from iree_lite.interpreter.values import Array, Fault, computed, require_shape, selected


@direct("iree_linalg_ext.fft")
def _fft(machine: Machine, op: Operation, stage: Array, *operands: Array) -> Any:
    *factors, real, imaginary = operands
    shape, [level] = real.data.shape, machine.integers([stage])
    require_shape(imaginary.data.shape, shape)
    if not 0 < level < 63 or shape[-1] % 2**level:
        raise Fault(f"a row of {shape[-1]} has no stage {level}")
    half = 2 ** (level - 1)
    runs = (*shape[:-1], shape[-1] // (2 * half), 2, half)

    def halves(part: Array) -> list[Array]:
        return [part.moved(lambda array, n=n: array.reshape(runs)[..., n : n + 1, :]) for n in (0, 1)]

    (a, c), (b, d) = halves(real), halves(imaginary)
    factors = [read(factor, [np.arange(half)]) for factor in factors]
    angles = -np.pi * np.arange(half) / half
    cos, sin = [factor.data.astype(np.float64) for factor in factors] or (np.cos(angles), np.sin(angles))
    c64, d64, signs = c.data.astype(np.float64), d.data.astype(np.float64), np.array([[1], [-1]])
    parts = []
    for first, turned in (a, cos * c64 - sin * d64), (b, cos * d64 + sin * c64):
        data = rounded(first.data.astype(np.float64) + signs * turned, real.data.dtype)
        parts.append(computed(data, [first, c, d, *factors]).moved(lambda array: array.reshape(shape)))
    return stored(op, [real, imaginary], parts)


def _inside(position: Sequence[Any], shape: Sequence[int]) -> Any:
    inside = np.True_
    for at, size in zip(position, shape):
        inside = inside & (at >= 0) & (at < size)
    return inside


@direct("iree_linalg_ext.map_load", "iree_linalg_ext.map_store")
def _mapped_copy(machine: Machine, op: Operation, source: Array, output: Array) -> Any:
    region, is_load = op.regions[0], op.name.endswith("load")
    output = output.writable()
    shape = (output if is_load else source).data.shape
    for point in sweep(shape, () if is_lanewise(region) else range(len(shape))) if all(shape) else ():
        *indices, last = machine.body(region)(*map(Array, point))
        if is_load:
            position = [machine.defined(index) for index in indices]
            inside = _inside(position, source.data.shape)
            write(output, point, selected(Array(inside), read(source, position, inside), last))
        else:
            live = np.asarray(machine.defined(last))
            write(output, [machine.defined(index, live) for index in indices], read(source, point), live)
    return results(op, [output])


@direct("iree_linalg_ext.im2col")
def _im2col(machine: Machine, op: Operation, *operands: Array) -> Any:
    [image], [output], _, offsets, sizes, image_low, _, low, high, pad = segments(op, operands)

    def numbers(name: str, dynamic: Sequence[Array] = ()) -> list[int]:
        return filled(integers(held(op, name)), machine.integers(dynamic))

    shape, grid = output.data.shape, np.indices(output.data.shape, sparse=True)
    dynamic_sizes, coordinates = iter(machine.integers(sizes)), []
    for axis, (offset, group) in enumerate(
        zip(numbers("static_offsets", offsets), held(op, "static_output_sizes"))
    ):
        rest, digits = grid[numbers("output_perm").index(axis)] + offset, []
        for size in filled(integers(group), dynamic_sizes)[:0:-1]:
            rest, digit = np.divmod(rest, max(size, 1))
            digits.insert(0, digit)
        coordinates += [rest, *digits]

    batch, spatial, channels = numbers("batch_pos"), numbers("m_pos"), numbers("k_pos")
    places, taps = coordinates[len(batch) :][: len(spatial)], coordinates[len(batch) + len(spatial) :]
    tap_of = {sorted(spatial + channels)[n]: tap for n, tap in zip(numbers("input_k_perm"), taps)}
    position = dict(zip(batch, coordinates))
    position |= {axis: tap_of[in_order] for axis, in_order in zip(channels, sorted(channels))}
    for n, (axis, in_order) in enumerate(zip(spatial, sorted(spatial))):
        position[axis] = places[n] * numbers("strides")[n] + tap_of[in_order] * numbers("dilations")[n]
    before = numbers("static_input_pad_low", image_low) or [0] * len(position)
    source = [np.broadcast_to(position[axis] - amount, shape) for axis, amount in enumerate(before)]
    if not pad:
        return stored(op, [output], [read(image, source)])
    inside = _inside(source, image.data.shape)
    edges = numbers("static_output_pad_low", low), numbers("static_output_pad_high", high)
    for at, size, first, spare in zip(grid, shape, *edges):
        inside = inside & (at >= first) & (at < size - spare)
    return stored(op, [output], [selected(Array(inside), read(image, source, inside), pad[0])])


@direct("iree_linalg_ext.custom_op")
def _custom_op(machine: Machine, op: Operation, *operands: Array) -> Any:
    outer, machine.point = machine.point, [np.int64(0)] * len(held(op, "iterator_types"))
    tiles = machine.body(op.regions[0])(*(operand.snapshot() for operand in operands))
    machine.point = outer
    return stored(op, operands[len(operands) - len(tiles) :], tiles)


@direct("iree_linalg_ext.exp_reduction")
def _exp_reduction(machine: Machine, op: Any, *given: Array) -> Any:
    maps = [[loop.position for loop in indexing.results] for indexing in op.maps]
    sizes, first = dict[int, int](), len(op.inputs)
    for operand, loops in zip(given, maps):
        require_shape(
            operand.data.shape, [sizes.setdefault(*pair) for pair in zip(loops, operand.data.shape)]
        )

    def maxima_for(value: Array, number: int) -> Array:
        """A value for each maximum, broadcast to the shape of an operand."""
        grid = dict(zip(maps[number], np.indices(given[number].data.shape, sparse=True)))
        return read(value, [grid[loop] for loop in maps[first]])

    def power(x: Array, peak: Array) -> Array:
        return computed(rounded(np.exp2((x.data - peak.data).astype(np.float64)), x.data.dtype), (x, peak))

    kept = [maps[0].index(loop) for loop in maps[first]]
    folded = tuple(range(len(kept), len(maps[0])))
    rows = given[0].moved(lambda array: np.moveaxis(array, kept, range(len(kept))))
    largest = rows.data.astype(np.float64).max(folded, initial=-np.inf)
    causes = [given[first], Array(0, None if rows.poison is None else rows.poison.max(folded, initial=0))]
    peak = computed(
        rounded(np.maximum(largest, given[first].data.astype(np.float64)), rows.data.dtype), causes
    )

    operands, factor = list(given), power(given[first], peak)
    operands[0], operands[first] = power(given[0], maxima_for(peak, 0)), peak
    for number in (first + output for output in integers(op.exp_reduced_operands)):
        old, scale = given[number], maxima_for(factor, number)
        operands[number] = computed(old.data * rounded(scale.data, old.data.dtype), (old, scale))
    return results(op, [_reduced(machine, op, operands, maps, sizes, n) for n in range(len(op.results))])


def _reduced(
    machine: Machine,
    op: Any,
    operands: list[Array],
    maps: list[list[int]],
    sizes: dict[int, int],
    output: int,
) -> Array:
    """One output of an exp_reduction, over the loops that it depends on."""
    needed, number = op.arguments_of(output), len(op.inputs) + output
    loops, total = sorted({loop for n in needed for loop in maps[n]}), operands[number].snapshot()
    at_once = maps[number] if is_lanewise(op.body) else ()
    ordered = [axis for axis, loop in enumerate(loops) if loop not in at_once]
    for point in sweep([sizes[loop] for loop in loops], ordered):
        at = dict(zip(loops, point))
        elements = [
            read(total if n == number else operand, [at[loop] for loop in maps[n]])
            if n in needed
            else Array(np.ones((), operand.data.dtype))
            for n, operand in enumerate(operands)
        ]
        write(total, [at[loop] for loop in maps[number]], machine.body(op.body)(*elements)[output])
    return total


@direct("iree_linalg_ext.group_matmul")
def _group_matmul(
    machine: Machine, op: Operation, rows: Array, weights: Array, ends: Array, base: Array, output: Array
) -> Any:
    experts, depth, width = weights.data.shape
    require_shape(ends.data.shape, [experts])
    require_shape(rows.data.shape, [-1, depth])
    require_shape(output.data.shape, [len(rows.data), width])
    output, dtype = output.writable(), rows.data.dtype
    is_integer = dtype.kind in "bi"
    wide = np.int64 if is_integer else np.float64
    bounds = np.array([0, *signed(machine.defined(ends))]) - machine.integers([base])[0]
    for expert in range(experts):
        span = slice(*np.maximum(bounds[expert : expert + 2], 0))
        product = rows.data[span].astype(wide) @ weights.data[expert].astype(wide)
        causes = [] if rows.poison is None else [Array(0, rows.poison[span].max(1, initial=0, keepdims=True))]
        causes += [] if weights.poison is None else [Array(0, weights.poison[expert].max(0, initial=0))]
        output.assign(
            span,
            computed(
                wrapper(op.operands[0].type)(product) if is_integer else rounded(product, dtype), causes
            ),
        )
    return results(op, [output])


@direct("iree_linalg_ext.group_mmt4d")
def _group_mmt4d(machine: Machine, op: Any, rows: Array, weights: Array, ends: Array, *others: Array) -> Any:
    *numbering, output = others
    experts, column_tiles, depth_tiles, width, depth = weights.data.shape
    row_tiles, _, height, _ = rows.data.shape
    require_shape(ends.data.shape, [experts])
    require_shape(rows.data.shape, [-1, depth_tiles, -1, depth])
    require_shape(output.data.shape, [(row_tiles, column_tiles, height, width)[n] for n in op.output_axes])
    base, stride = machine.integers(numbering)
    numbers = base + stride * np.arange(row_tiles).reshape(-1, 1, 1, 1) + np.arange(height).reshape(-1, 1)
    bounds, dtype = [0, *signed(machine.defined(ends))], rows.data.dtype
    is_integer = dtype.kind in "bi"
    wide = np.int64 if is_integer else np.float64
    result = output.moved(lambda array: array.transpose(op.output_axes))
    for expert in range(experts):
        product = np.einsum("mkic,nkjc->mnij", rows.data.astype(wide), weights.data[expert].astype(wide))
        product = wrapper(op.operands[0].type)(product) if is_integer else rounded(product, dtype)
        causes = []
        if rows.poison is not None:
            causes.append(Array(0, rows.poison.max((1, 3), initial=0, keepdims=True)))
        if weights.poison is not None:
            causes.append(Array(0, weights.poison[expert].max((1, 3), initial=0)[:, None]))
        is_own = np.broadcast_to((bounds[expert] <= numbers) & (numbers < bounds[expert + 1]), product.shape)
        result = selected(Array(is_own), computed(product, causes), result)
    output = output.writable()
    output.assign(..., result.moved(lambda array: array.transpose(op.output_axes)))
    return results(op, [output])
