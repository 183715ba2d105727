"""Decompose a Winograd transform, `M x transpose(M)` on each tile, into two generics: down, then across.

    %t = linalg.generic ins(%x, %x, ...)    one input for each of the 8 rows that a tile covers
           ^bb0(%x0, ..., %x7): all 8 rows of M times x, sharing their sums; linalg.index picks one
    %r = linalg.generic ins(%t, %t, ...)    the same for the columns

The vectorizer unrolls the loop that picks, so the selects vanish and each sum is computed once.
Narrow floats are transformed in f32.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import f32
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.index import Index, loop_indices, to_map
from iree_lite.analysis.values import bits_of, element_of
from iree_lite.dialects.linalg_ext import (
    INPUT_TILE,
    KERNEL,
    OUTPUT_TILE,
    WinogradFilterOp,
    WinogradInputOp,
    WinogradOp,
    WinogradOutputOp,
)
from iree_lite.dialects.upstream import arith
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.conversions import converted

Matrix = Sequence[Sequence[float]]
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
_SCALES = (1, -2 / 9, -2 / 9, 1 / 90, 1 / 90, 32 / 45, 32 / 45)
BT: Matrix = (
    (1, 0, -5.25, 0, 5.25, 0, -1, 0),
    (0, 1, 1, -4.25, -4.25, 1, 1, 0),
    (0, -1, 1, 4.25, -4.25, -1, 1, 0),
    (0, 0.5, 0.25, -2.5, -1.25, 2, 1, 0),
    (0, -0.5, 0.25, 2.5, -1.25, -2, 1, 0),
    (0, 2, 4, -2.5, -5, 0.5, 1, 0),
    (0, -2, 4, 2.5, -5, -0.5, 1, 0),
    (0, -1, 0, 5.25, 0, -5.25, 0, 1),
)
G: Matrix = (*([s * p**k for k in range(KERNEL)] for p, s in zip(_POINTS, _SCALES)), (0, 0, 1))
AT: Matrix = [[*(p**k for p in _POINTS), float(k == OUTPUT_TILE - 1)] for k in range(OUTPUT_TILE)]


def _signed_sum(b: Builder, terms: Sequence[tuple[float, SSAValue]]) -> tuple[float, SSAValue]:
    """Terms whose factors differ only in sign, as one. Neighbours pair up first, so that rows share them."""
    while len(terms) > 1:
        pairs = zip(terms[len(terms) % 2 :: 2], terms[len(terms) % 2 + 1 :: 2])
        sums = [(f, b.binary(arith.AddfOp if f == g else arith.SubfOp, x, y)) for (f, x), (g, y) in pairs]
        terms = [*terms[: len(terms) % 2], *sums]
    return terms[0]


def _dot(b: Builder, terms: Sequence[tuple[float, SSAValue]]) -> SSAValue:
    """A sum of products, with one multiply for each distinct size of factor."""
    sizes = sorted({abs(factor) for factor, _ in terms} - {0}, key=lambda size: (size != 1, size))
    total = None
    for factor, value in (_signed_sum(b, [term for term in terms if abs(term[0]) == size]) for size in sizes):
        if factor != 1:
            value = b.binary(arith.MulfOp, value, b.constant(float(factor), value.type))
        total = value if total is None else b.binary(arith.AddfOp, total, value)
    assert total is not None
    return total


def _times(b: Builder, matrix: Matrix, xs: Sequence[SSAValue]) -> list[SSAValue]:
    """Rows for the points p and -p differ only in the sign of their odd columns, and share both halves."""
    rows, results = [list(row) for row in matrix], []
    for number, row in enumerate(rows):
        mirror = [-factor if column % 2 else factor for column, factor in enumerate(row)]
        if mirror == row or mirror not in rows:
            results.append(_dot(b, list(zip(row, xs))))
            continue
        is_first = rows.index(mirror) > number
        terms = list(zip(row if is_first else mirror, xs))
        results.append(
            b.binary(arith.AddfOp if is_first else arith.SubfOp, _dot(b, terms[::2]), _dot(b, terms[1::2]))
        )
    return results


def _wide(type: Attribute) -> Attribute:
    return f32 if bits_of(type) < 32 else element_of(type)


@dataclass(frozen=True)
class _Named:
    """A tensor with a name for each axis."""

    value: SSAValue
    axes: Sequence[Hashable]


def _transform(
    b: Builder,
    matrix: Matrix,
    source: _Named,
    side: int,
    axes: Sequence[Hashable],
    sizes: Mapping[Hashable, Index],
    type: Attribute,
) -> _Named:
    """Multiply along the axis ("from", side), into ("to", side). Windows slide along a new ("grid", side)."""
    loops = dict(zip(axes, loop_indices([sizes[axis] for axis in axes])))
    start = Index() if ("grid", side) in source.axes else loops.get(("grid", side), Index()) * OUTPUT_TILE
    windows = [[loops.get(axis, start + column) for axis in source.axes] for column in range(len(matrix[0]))]
    output = shaped.empty(b, [sizes[axis] for axis in axes], type)

    def body(elements: list[SSAValue]) -> list[SSAValue]:
        chosen, *others = _times(b, matrix, [converted(b, x, _wide(type)) for x in elements[:-1]])
        row = shaped.loop_index(b, axes.index(("to", side)))
        for number, other in enumerate(others, 1):
            chosen = b.select(b.cmpi("eq", row, b.constant(number)), other, chosen)
        return [converted(b, chosen, type)]

    inputs = [(source.value, to_map(window, len(axes))) for window in windows]
    return _Named(shaped.generic(b, inputs, [(output, AffineMap.identity(len(axes)))], body).results[0], axes)


def decompose_transform(b: Builder, op: WinogradOp, source: SSAValue) -> SSAValue:
    is_inverse = isinstance(op, WinogradOutputOp)
    matrix = AT if is_inverse else G if isinstance(op, WinogradFilterOp) else BT
    element, shape = element_of(source.type), b.facts.shape(op.transformed)
    names: dict[int, Hashable] = {axis: plain for plain, axis in op.batch_axes}
    names |= {axis: ("grid", side) for side, axis in enumerate(op.grid_axes)}
    names |= {axis: ("from" if is_inverse else "to", side) for side, axis in enumerate(op.tile_axes)}
    transformed = [names[axis] for axis in range(len(shape))]
    sizes = dict(zip(transformed, shape)) | {("to", side): Index(len(matrix)) for side in (0, 1)}
    sides = {axis: side for side, axis in enumerate(op.spatial_axes)}

    def spread(axis: int) -> list[Hashable]:
        """A plain axis, with an image's rows or columns as tiles and positions within a tile."""
        return (
            [name for kind in ("grid", "to") if (name := (kind, sides[axis])) in sizes]
            if axis in sides
            else [axis]
        )

    if is_inverse:
        # Channels stay innermost until the end, where a transposing copy fuses with the consumer.
        order = sorted(range(len(op.layout)), key=lambda axis: "NHWC".index(op.layout[axis]))
        axes = [name for axis in order for name in spread(axis)]
        middle = [("from", 1) if name == ("to", 1) else name for name in axes]
        down = _transform(b, matrix, _Named(source, transformed), 0, middle, sizes, _wide(element))
        tiles = _transform(b, matrix, down, 1, axes, sizes, element).value
        image = shaped.collapse_shape(
            b, tiles, [[axes.index(name) for name in spread(axis)] for axis in order]
        )
        return shaped.transpose(b, image, [order.index(axis) for axis in range(len(order))])

    extents = list(b.facts.shape(source))
    if isinstance(op, WinogradInputOp):
        for axis, side in sides.items():
            extents[axis] = sizes["grid", side] * OUTPUT_TILE + (INPUT_TILE - OUTPUT_TILE)
        source = shaped.pad(b, source, [Index()] * len(extents), extents, lambda _: b.constant(0.0, element))
    plain = [("from", sides[axis]) if axis in sides else axis for axis in range(len(extents))]
    sizes["from", 1] = extents[op.spatial_axes[1]]
    middle = [
        name for axis, own in enumerate(plain) for name in (spread(axis) if own == ("from", 0) else [own])
    ]
    down = _transform(b, matrix, _Named(source, plain), 0, middle, sizes, _wide(element))
    return _transform(b, matrix, down, 1, transformed, sizes, element).value
