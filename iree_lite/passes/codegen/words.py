"""A contraction's narrow operand as *words*: integers that each hold neighbours along one of its axes.

Along the last axis the words are the operand's own bytes. Along another they are a copy.
"""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import IntegerType, TensorType, i16, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.index import Index, loop_indices, to_map
from iree_lite.analysis.network import is_weight
from iree_lite.analysis.schedule import Schedule, set_schedule
from iree_lite.analysis.structured import has_whole_words
from iree_lite.analysis.values import bits_of, element_of, is_integer, static_shape
from iree_lite.dialects.own import ViewAsWordsOp
from iree_lite.dialects.upstream import arith
from iree_lite.rewrite import pads, shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.conversions import converted
from iree_lite.rewrite.elements import map_elements
from iree_lite.rewrite.generics import Access


def _staged(copy: SSAValue) -> SSAValue:
    """Keep the op that makes a copy outside the loops of the reduction which reads it."""
    assert isinstance(copy.owner, Operation)
    set_schedule(copy.owner, Schedule(staged=True))
    return copy


def staged_map(
    b: Builder, source: SSAValue, element: Attribute, body: Callable[[SSAValue], SSAValue]
) -> SSAValue:
    return _staged(map_elements(b, source, element, body))


def _word(b: Builder, numbers: Sequence[SSAValue], bits: int, is_unsigned: bool) -> SSAValue:
    """An integer with so many bits for each number, the first lowest."""
    field, type = IntegerType(bits), IntegerType(bits * len(numbers))
    word = None
    for position, number in enumerate(numbers):
        if is_integer(number.type):
            number = converted(b, number, field, is_unsigned)
        else:
            number = b.cast(arith.BitcastOp, number, field)
        number = b.cast(arith.ExtUIOp, number, type)
        if word is None:
            word = number
        else:
            word = b.binary(
                arith.OrIOp, word, b.binary(arith.ShLIOp, number, b.constant(bits * position, type))
            )
    assert word is not None
    return word


def _viewed(b: Builder, source: SSAValue, group: int) -> SSAValue:
    """The words along the last axis. A pad of the other axes is applied to the words instead."""
    pad, bits = pads.uniform_pad(source), bits_of(source.type)
    *outer, length = static_shape(source)
    if pad and static_shape(pad.source)[-1] == length:
        sizes = [*b.facts.shape(source)[:-1], Index(length // group)]
        border = _word(b, [pads.border_at(b, pad, ())] * group, bits, False)
        padded = shaped.pad(
            b, _viewed(b, pad.source, group), b.facts.padding(pad)[0], sizes, lambda _: border
        )
        return staged_map(b, padded, border.type, lambda word: word)
    return b.pure(ViewAsWordsOp, [source], TensorType(IntegerType(bits * group), [*outer, length // group]))


def as_words(
    b: Builder, source: SSAValue, axis: int, group: int, is_unsigned: bool, filler: float
) -> SSAValue:
    """Each `group` neighbours along an axis as one word. `filler` completes the last word."""
    if has_whole_words(source, axis, group) and not is_weight(source):
        return _viewed(b, source, group)

    sizes, element = list(b.facts.shape(source)), element_of(source.type)
    sizes[axis] = sizes[axis].ceildiv(group)
    whole_sizes = [size * group if n == axis else size for n, size in enumerate(sizes)]
    source = shaped.pad(b, source, [Index()] * len(sizes), whole_sizes, lambda _: b.constant(filler, element))

    def member(which: int) -> Access:
        position = [i * group + which if n == axis else i for n, i in enumerate(loop_indices(sizes))]
        return source, to_map(position, len(sizes))

    bits = 8 if bits_of(element) <= 8 else 16
    output = shaped.empty(b, sizes, IntegerType(bits * group)), AffineMap.identity(len(sizes))
    members = [*map(member, range(group))]
    copy = shaped.generic(b, members, [output], lambda xs: [_word(b, xs[:-1], bits, is_unsigned)])
    return _staged(copy.results[0])


def widened_pairs(b: Builder, pairs: SSAValue, is_unsigned: bool) -> SSAValue:
    """Words of two bytes as words of two 16-bit integers."""

    def body(pair: SSAValue) -> SSAValue:
        shift_right, eight = arith.ShRUIOp if is_unsigned else arith.ShRSIOp, b.constant(8, i16)
        low = b.binary(shift_right, b.binary(arith.ShLIOp, pair, eight), eight)
        return _word(b, [low, b.binary(shift_right, pair, eight)], 16, is_unsigned)

    return staged_map(b, pairs, i32, body)
