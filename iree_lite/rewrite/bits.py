"""Reading the bits of one element type as another: for one element, and for whole tensors.

`split` and `join` are ordinary generics, so they fuse with their neighbours and are vectorized.
"""

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects.builtin import IntegerType, TensorType, UnrealizedConversionCastOp
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.index import Index, delinearize, linearize, product
from iree_lite.analysis.values import RESHAPES, bits_of, element_of, static_shape
from iree_lite.dialects.own import ViewAsWordsOp
from iree_lite.dialects.upstream import arith
from iree_lite.dialects.upstream.common import signless
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.generics import current_indices

_SHIFT_BITS = 32
"""Narrower lanes have no shift by a different amount in each."""


def bitcast(b: Builder, value: SSAValue, element: Attribute) -> SSAValue:
    """A scalar or a vector with another element type of the same width. arith casts no ui8 or si8."""
    if element_of(value.type) == element:
        return value
    steps = [
        (UnrealizedConversionCastOp, signless(element_of(value.type))),
        (arith.BitcastOp, signless(element)),
        (UnrealizedConversionCastOp, element),
    ]
    for cls, type in steps:
        value = value if element_of(value.type) == type else b.cast(cls, value, type)
    return value


def to_bits(b: Builder, value: SSAValue, width: int) -> SSAValue:
    """The low bits of a scalar, or all of them with zeros above, as a signless integer."""
    own = bits_of(value.type)
    bits = bitcast(b, value, IntegerType(own))
    if own == width:
        return bits
    return b.cast(arith.ExtUIOp if own < width else arith.TruncIOp, bits, IntegerType(width))


def from_bits(b: Builder, bits: SSAValue, element: Attribute) -> SSAValue:
    return bitcast(b, to_bits(b, bits, bits_of(element)), element)


def shift_amount(b: Builder, amount: Index, type: Attribute) -> SSAValue:
    if not amount.terms:
        return b.constant(amount.offset, type)
    return b.cast(arith.IndexCastOp, b.index(amount), type)


def piece_at(
    b: Builder,
    source: SSAValue,
    position: Sequence[Index],
    sizes: Sequence[Index],
    element: Attribute,
    widths: tuple[int, int],
) -> SSAValue:
    """One element of `source`, read as a tensor of `sizes` whose elements are narrower.

    `widths` are the bits that an element takes in the source and in that tensor.
    """
    wide, narrow = widths
    count, source_sizes = wide // narrow, b.facts.shape(source)
    if len(sizes) == len(source_sizes) and sizes and list(sizes[:-1]) == list(source_sizes[:-1]):
        offset = position[-1]
        holder = [*position[:-1], offset // count]
    else:
        offset = linearize(position, sizes)
        holder = delinearize(offset // count, source_sizes)
    bits = to_bits(b, shaped.load(b, source, holder), max(wide, _SHIFT_BITS))
    shifted = b.binary(arith.ShRUIOp, bits, shift_amount(b, offset % count * narrow, bits.type))
    return from_bits(b, shifted, element)


def split(
    b: Builder, source: SSAValue, sizes: Sequence[Index], element: Attribute, widths: tuple[int, int]
) -> SSAValue:
    """A tensor of `sizes` that has several elements for each of the source's, the low bits first."""
    same = AffineMap.identity(len(sizes))

    def body(_: list[SSAValue]) -> list[SSAValue]:
        return [piece_at(b, source, current_indices(b, same), sizes, element, widths)]

    return shaped.generic(b, [], [(shaped.empty(b, sizes, element), same)], body).results[0]


def _has_words_in_memory(source: SSAValue, widths: tuple[int, int]) -> bool:
    """Whether a view can do the work of `join`. A constant is joined by a generic, which is folded."""
    (narrow, wide), origin = widths, source
    while isinstance(origin.owner, RESHAPES):
        origin = origin.owner.operands[0]
    are_bytes = narrow == bits_of(source.type) and narrow < wide and {narrow, wide} <= {8, 16, 32, 64}
    are_whole = min(static_shape(source)) > 0 and static_shape(source)[-1] * narrow % wide == 0
    return are_bytes and are_whole and not isinstance(origin.owner, arith.ConstantOp)


def join(b: Builder, source: SSAValue, element: Attribute, widths: tuple[int, int]) -> SSAValue:
    """A tensor that has one element for each few along the source's last axis. Any left over are dropped.

    `widths` are the bits that an element takes in the source and in the result. They may be equal.
    """
    narrow, wide = widths
    count, (*leading, length) = wide // narrow, b.facts.shape(source)
    if _has_words_in_memory(source, widths):
        type = TensorType(IntegerType(wide), shaped.static_sizes([*leading, length // count]))
        words = b.pure(ViewAsWordsOp, [source], type)
        return words if type.element_type == element else join(b, words, element, (wide, wide))

    same = AffineMap.identity(len(leading) + 1)
    *outer, inner = same.results
    inputs = [(source, AffineMap(same.num_dims, 0, (*outer, inner * count + n))) for n in range(count)]
    output = shaped.empty(b, [*leading, length // count], element)

    def body(elements: list[SSAValue]) -> list[SSAValue]:
        pieces = [to_bits(b, piece, wide) for piece in elements[:count]]
        for number in range(1, count):
            amount = b.constant(number * narrow, pieces[0].type)
            pieces[number] = b.binary(arith.ShLIOp, pieces[number], amount)
        return [from_bits(b, reduce(lambda x, y: b.binary(arith.OrIOp, x, y), pieces), element)]

    return shaped.generic(b, inputs if count > 1 else [(source, same)], [(output, same)], body).results[0]


def flattened(b: Builder, source: SSAValue) -> SSAValue:
    rank = len(static_shape(source))
    if rank == 0:
        return shaped.expand_shape(b, source, [], [Index(1)])
    return shaped.collapse_shape(b, source, [range(rank)])


def _unflattened(b: Builder, flat: SSAValue, sizes: Sequence[Index]) -> SSAValue:
    if not sizes:
        return shaped.collapse_shape(b, shaped.fitted(b, flat, [Index(1)]), [])
    return shaped.expand_shape(b, flat, [range(len(sizes))], sizes)


def reinterpret(
    b: Builder, source: SSAValue, sizes: Sequence[Index], element: Attribute, widths: tuple[int, int]
) -> SSAValue:
    """The bits of `source` as a tensor of `sizes`. One of the two widths must divide the other."""
    if widths[0] > widths[1]:
        return split(b, source, sizes, element, widths)
    source_sizes = b.facts.shape(source)
    if len(sizes) == len(source_sizes) and sizes and list(sizes[:-1]) == list(source_sizes[:-1]):
        return shaped.fitted(b, join(b, source, element, widths), sizes)
    flat = flattened(b, source)
    if element_of(source.type) != element:
        flat = join(b, flat, element, widths)
    return _unflattened(b, shaped.fitted(b, flat, [product(sizes)]), sizes)
