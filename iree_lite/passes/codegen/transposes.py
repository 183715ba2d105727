"""Register transposes, out of the shuffles that CPUs have one instruction for."""

from collections.abc import Sequence

from xdsl.dialects.builtin import i16, i32
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.values import bits_of, bytes_of, element_of, static_shape
from iree_lite.dialects.upstream import arith, vector
from iree_lite.passes.schedule.elementwise import SHUFFLE_GROUP_BYTES
from iree_lite.rewrite.bits import bitcast
from iree_lite.rewrite.builder import Builder, vector_type
from iree_lite.support.integers import power_of_two
from iree_lite.target.dots import merging_distance


def transposed(b: Builder, vectors: Sequence[SSAValue]) -> list[SSAValue]:
    """Transpose each square block of the vectors. Their count is a power of two that divides their width.

    [a0 a1 a2 a3], [b0 b1 b2 b3]   =>   [a0 b0 a2 b2], [a1 b1 a3 b3]
    """
    vectors, count = list(vectors), len(vectors)
    [width] = static_shape(vectors[0])
    group = min(count, SHUFFLE_GROUP_BYTES // bytes_of(vectors[0].type))
    half = group // 2
    # First unpack the low and high halves within each 128-bit group, as unpcklps and unpckhps do.
    low_mask = [lane // group * group + lane % group // 2 + lane % 2 * width for lane in range(width)]
    for _ in range(group.bit_length() - 1):
        vectors = [
            b.shuffle(vectors[first + n], vectors[first + n + half], [lane + shift for lane in low_mask])
            for first in range(0, count, group)
            for n in range(half)
            for shift in (0, half)
        ]
    # Then swap the off-diagonal blocks, of twice the size in each round.
    while group < count:
        low_mask = [lane + width - group if lane & group else lane for lane in range(width)]
        vectors = [
            b.shuffle(vectors[n & ~group], vectors[n | group], [lane + (n & group) for lane in low_mask])
            for n in range(count)
        ]
        group *= 2
    return vectors


def rows_to_columns(b: Builder, rows: Sequence[SSAValue]) -> list[SSAValue]:
    """From one short row for each lane, one vector for each column."""
    [count] = static_shape(rows[0])
    return transposed(b, [joined(b, rows[first::count]) for first in range(count)])


def columns_to_rows(b: Builder, columns: Sequence[SSAValue], rows: int) -> list[SSAValue]:
    """The inverse of `rows_to_columns`, for the first so many lanes."""
    count, whole = len(columns), columns[0].type
    if bits_of(whole) == 16 and count > 2:
        # Shifts interleave neighbours more cheaply than shuffles, and cancel those of a rounding to bf16.
        halves = [b.cast(arith.ExtUIOp, bitcast(b, column, i16), i32) for column in columns]
        shifted = (b.binary(arith.ShLIOp, half, b.constant(16, half.type)) for half in halves[1::2])
        pairs = transposed(b, [b.binary(arith.OrIOp, low, high) for low, high in zip(halves[::2], shifted)])
        type = vector_type(element_of(whole), 2 * static_shape(columns[0])[0])
        vectors = [b.pure(vector.BitcastOp, [pair], type) for pair in pairs]
    else:
        vectors = transposed(b, columns)
    pieces = [(vectors[lane % len(vectors)], lane // len(vectors) * count) for lane in range(rows)]
    return [b.shuffle(piece, piece, range(start, start + count)) for piece, start in pieces]


def totals(b: Builder, merge: type[Operation], vectors: Sequence[SSAValue]) -> SSAValue:
    """A vector whose lane n merges all the lanes of vector n. There are at most as many vectors as lanes.

    Each round merges the two halves of every group of lanes, and packs two vectors into one.
    """
    count, [width] = power_of_two(len(vectors)), static_shape(vectors[0])
    vectors, group = [*vectors, *[vectors[-1]] * (count - len(vectors))], width
    while group > 1:
        pairs = zip(vectors[::2], vectors[1::2]) if len(vectors) > 1 else [(vectors[0], vectors[0])]
        width, group = width if len(vectors) > 1 else width // 2, group // 2
        distance = merging_distance(2 * group, merge is arith.AddiOp)
        low = [lane // distance * 2 * distance + lane % distance for lane in range(width)]
        vectors = [
            b.binary(merge, *(b.shuffle(x, y, [lane + shift for lane in low]) for shift in (0, distance)))
            for x, y in pairs
        ]
    return vectors[0]


def joined(b: Builder, pieces: Sequence[SSAValue]) -> SSAValue:
    """One vector with the lanes of several. Their count is a power of two."""
    if len(pieces) == 1:
        return pieces[0]
    first, second = joined(b, pieces[: len(pieces) // 2]), joined(b, pieces[len(pieces) // 2 :])
    return b.shuffle(first, second, range(2 * static_shape(first)[0]))
