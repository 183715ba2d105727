"""The Winograd transforms F(6x6, 3x3), as products with their matrices in f64."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from xdsl.ir import Operation

from iree_lite.interpreter.attributes import held, integers
from iree_lite.interpreter.machine import Machine, direct
from iree_lite.interpreter.numbers import rounded
from iree_lite.interpreter.values import Array, require_shape

_OUTPUT_TILE, _KERNEL, _TILE = 6, 3, 8

# Interpolation at these points and at infinity.
_POINTS = np.array([0, 1, -1, 2, -2, 1 / 2, -1 / 2])


def _evaluation(terms: int) -> np.ndarray:
    """From the coefficients of a polynomial to its values at the points."""
    return np.vstack([_POINTS[:, None] ** np.arange(terms), np.eye(terms)[-1]])


# A row of BT is the polynomial whose roots are the other finite points. G divides by its value at the row's
# own point. IREE negates the first row of both.
_ROOTS = [np.poly(np.delete(_POINTS, i)) * (1 if i else -1) for i in range(len(_POINTS))]
_BT = np.array([*(np.append(row[::-1], 0) for row in _ROOTS), np.poly(_POINTS)[::-1]])
_G = _evaluation(_KERNEL) / np.array([*map(np.polyval, _ROOTS, _POINTS), 1])[:, None]
_AT = _evaluation(_OUTPUT_TILE).T


def _transformed(matrix: np.ndarray, source: Array, tiles: Callable[[Any], Any]) -> Array:
    """`matrix @ tile @ matrix.T` for each tile in the last two axes of `tiles(source)`. A zero in the
    matrix is no term at all, so it does not turn an infinity into a NaN."""

    def both_sides(array: Any, combine: Callable[[Any, Any], Any]) -> Any:
        array = np.moveaxis(array, (-2, -1), (0, 1))
        for _ in range(2):
            array = np.stack([combine(row[row != 0], array[row != 0]) for row in matrix]).swapaxes(0, 1)
        return np.moveaxis(array, (0, 1), (-2, -1))

    data = both_sides(tiles(source.data.astype(np.float64)), lambda row, terms: np.tensordot(row, terms, 1))
    poison = None
    if source.poison is not None and source.poison.any():
        poison = both_sides(tiles(source.poison), lambda row, terms: terms.max(axis=0))
    return Array(rounded(data, source.data.dtype), poison)


def _tile_axes(op: Operation) -> list[int]:
    return integers(held(op, "input_tile_dimensions")) or [0, 1]


def _stored(value: Array, output: Array, axes: list[int]) -> Array:
    """Write to the output, with the last two axes moved to `axes`."""
    value = value.moved(lambda array: np.moveaxis(array, (-2, -1), axes))
    require_shape(output.data.shape, value.data.shape)
    output = output.writable()
    output.assign(..., value)
    return output


@direct("iree_linalg_ext.winograd.input_transform")
def _input(machine: Machine, op: Operation, image: Array, output: Array) -> Array:
    def tiles(array: Any) -> Any:
        array = np.moveaxis(array, integers(held(op, "image_dimensions")), (-3, -2))  # [N,] H, W, C
        counts = [max(0, -((_KERNEL - 1 - size) // _OUTPUT_TILE)) for size in array.shape[-3:-1]]
        array = np.pad(array, [(0, 0)] * (array.ndim - 3) + [(0, _TILE), (0, _TILE), (0, 0)])
        rows, columns = (slice(0, count * _OUTPUT_TILE, _OUTPUT_TILE) for count in counts)
        return sliding_window_view(array, (_TILE, _TILE), axis=(-3, -2))[..., rows, columns, :, :, :]  # type: ignore

    return _stored(_transformed(_BT, image, tiles), output, _tile_axes(op))


@direct("iree_linalg_ext.winograd.filter_transform")
def _filter(machine: Machine, op: Operation, filter: Array, output: Array) -> Array:
    is_hwcf = integers(held(op, "kernel_dimensions")) == [0, 1]
    order = (2, 3, 0, 1) if is_hwcf else (1, 0, 2, 3)
    require_shape(filter.data.transpose(order).shape, [-1, -1, _KERNEL, _KERNEL])
    return _stored(_transformed(_G, filter, lambda array: array.transpose(order)), output, _tile_axes(op))


@direct("iree_linalg_ext.winograd.output_transform")
def _output(machine: Machine, op: Operation, source: Array, image: Array) -> Array:
    def assembled(array: Any) -> Any:
        *batch, rows, columns, channels, _, _ = array.shape
        array = np.moveaxis(array, (-5, -4), (-4, -2))  # [N,] C, rows, 6, columns, 6
        return array.reshape(*batch, channels, rows * _OUTPUT_TILE, columns * _OUTPUT_TILE)

    require_shape([source.data.shape[axis] for axis in _tile_axes(op)], [_TILE, _TILE])
    value = _transformed(_AT, source, lambda array: np.moveaxis(array, _tile_axes(op), (-2, -1)))
    return _stored(value.moved(assembled), image, integers(held(op, "image_dimensions")))
