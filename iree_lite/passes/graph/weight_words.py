"""Read weights of fewer than 8 bits a word at a time, so that each lane loads several of one column."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from math import prod

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerType, TensorType, i32
from xdsl.ir import Attribute, SSAValue

from iree_lite.analysis.index import Index, clamp, minimum
from iree_lite.analysis.values import Facts, bits_of, is_integer, static_shape
from iree_lite.dialects.own import ViewAsWordsOp
from iree_lite.dialects.upstream import arith
from iree_lite.passes.graph.decoding import (
    MAX_PIECES,
    address_of,
    forms_of,
    rewritten,
    stored_elements,
    substituted,
)
from iree_lite.passes.graph.scalar_terms import (
    Apply,
    Constant,
    Coordinate,
    Element,
    Term,
    binary,
    fits,
    range_of_type,
    value_range,
)
from iree_lite.passes.graph.term_constants import TermFolder, is_constant
from iree_lite.passes.graph.term_nests import Loop, calls_in, loops_in
from iree_lite.passes.graph.weight_products import Product
from iree_lite.passes.graph.weights import literal_value, table_of
from iree_lite.rewrite import bits, shaped
from iree_lite.rewrite.builder import Builder

WORD_BITS = 32


def resized(term: Term, type: Attribute, is_signed: bool = False) -> Term:
    if term.type == type:
        return term
    if bits_of(type) < bits_of(term.type):
        return Apply(arith.TruncIOp, [term], type)
    return Apply(arith.ExtSIOp if is_signed else arith.ExtUIOp, [term], type)


def piece_of(word: Term, number: Index, type: Attribute) -> Term:
    """One of the integers of a type that a word is made of."""
    return resized(Apply(arith.ShRUIOp, [word, Coordinate(number * bits_of(type), i32)], i32), type)


def from_dot_words(b: Builder, element: Element, axis: int, group: int, folder: TermFolder) -> Term:
    """An element of a constant, from the words that --convert-narrow-operands makes along one of its axes."""
    shape, field = static_shape(element.source), IntegerType(bits_of(element.type))
    width = 8 if field.bitwidth <= 8 else 16
    type = IntegerType(width * group)
    loops = [Loop(Index(size).ceildiv(group if n == axis else 1)) for n, size in enumerate(shape)]

    def bitcast(term: Term, type: Attribute) -> Term:
        return term if term.type == type else Apply(arith.BitcastOp, [term], type)

    def member(number: int) -> Term:
        position = [loop.index for loop in loops]
        at = position[axis] * group + number
        position[axis] = minimum(at, shape[axis] - 1)
        value = resized(bitcast(Element(element.source, tuple(position)), field), type)
        if at.high >= shape[axis]:  # Zeros complete the last word.
            value = binary(arith.MuliOp, value, Coordinate(clamp(shape[axis] - at, 0, 1), type))
        return binary(arith.ShLIOp, value, Constant(number * width, type))

    words = folder.stored(b, reduce(partial(binary, arith.OrIOp), map(member, range(group))), loops)
    position = tuple(at // group if n == axis else at for n, at in enumerate(element.position))
    word = resized(Element(words.source, position), i32)
    piece = piece_of(word, element.position[axis] % group, IntegerType(width))
    return bitcast(resized(piece, field), element.type)


def _viewed(b: Builder, source: SSAValue, row: int) -> SSAValue:
    """A tensor's bytes as a matrix of words with rows of that length."""
    count = prod(static_shape(source))
    per_row = row * WORD_BITS // bits_of(source.type)
    type = TensorType(i32, [count // per_row, row])
    if isinstance(table := table_of(source), DenseIntOrFPElementsAttr):
        return literal_value(b, DenseIntOrFPElementsAttr(type, table.data))
    matrix = shaped.expand_shape(
        b, bits.flattened(b, source), [[0, 1]], [Index(count // per_row), Index(per_row)]
    )
    return b.pure(ViewAsWordsOp, [matrix], type)


def read_by_words(b: Builder, product: Product) -> Sequence[Loop] | None:
    """Make the product read words, if the weights in each are of one sum. Returns the loops within a word."""
    main, fields = product.main, product.field_loops(product.reduction)
    per_word, address = WORD_BITS // bits_of(main.type), address_of(main)
    if not fields or product.field_loops(product.parallel) or loops_in([address], fields):
        return None
    if not is_integer(main.type) or bits_of(main.type) not in (8, 16, 32):
        return None
    if prod(loop.trips for loop in fields) * per_word > MAX_PIECES or calls_in([address]):
        return None
    if per_word == 1:
        return fields

    inner = next((loop for loop in product.reduction if address.terms.get(loop.symbol) == 1), None)
    count = prod(static_shape(main.source))
    if inner is None or any(n % per_word for n in (inner.trips, count, (address - inner.index).multiple)):
        return None
    within = product.split(inner, per_word)
    main = product.main
    address = address_of(main)
    steps = [address.terms[loop.symbol] for loop in loops_in([address], product.parallel)]
    row = (min(steps) if min(steps) > 0 and count % min(steps) == 0 else count) // per_word
    word = Element(_viewed(b, main.source, row), (address // per_word // row, address // per_word % row))
    piece = piece_of(word, within.index, main.type)
    product.weight = rewritten(product.weight, lambda part: piece if part == main else part)
    return [loop for loop in product.reduction if loop in (*fields, within)]


def _narrowest_part(product: Product, facts: Facts) -> tuple[Term, int, bool] | None:
    """The last integer of 2 or 4 bits on the way from the stored element: it, its width, and its sign."""
    for part in reversed(_original_parts(product.weight)):
        if is_integer(part.type) and stored_elements(part) == [product.main] and is_constant(part):
            for width in (2, 4):
                for is_signed in (False, True):
                    if fits(value_range(part, facts, not is_signed), range_of_type(width, not is_signed)):
                        return part, width, is_signed
    return None


def _original_parts(term: Term) -> list[Term]:
    operands = term.operands if isinstance(term, Apply) else ()
    return [*(part for operand in operands for part in _original_parts(operand)), term]


def regroup_fields(b: Builder, product: Product, folder: TermFolder) -> None:
    """Pack the fields of a constant anew, so that each word holds those of one sum. Needs unsplit loops."""
    loops = loops_in(forms_of(product.weight), [*product.parallel, *product.reduction])
    if (found := _narrowest_part(product, b.facts)) is None:
        return
    part, width, is_signed = found
    count = WORD_BITS // width
    divisible = [loop for loop in loops if loop in product.reduction and loop.trips % count == 0]
    if not divisible:
        return
    long = max(divisible, key=lambda loop: loop.trips)
    words, narrow = Loop(Index(long.trips // count)), IntegerType(width)

    def field(number: int) -> Term:
        value = substituted(part, {long.symbol: words.index * count + number})
        return Apply(arith.ShLIOp, [resized(resized(value, narrow), i32), Constant(number * width, i32)], i32)

    joined = reduce(lambda x, y: Apply(arith.OrIOp, [x, y], i32), map(field, range(count)))
    word = folder.stored(b, joined, [words if loop is long else loop for loop in loops])
    word = substituted(word, {words.symbol: long.index // count})
    piece = resized(piece_of(word, long.index % count, narrow), part.type, is_signed)
    product.weight = _replaced(product.weight, part, piece)


def _replaced(term: Term, old: Term, new: Term) -> Term:
    if term is old or not isinstance(term, Apply):
        return new if term is old else term
    return replace(term, operands=[_replaced(operand, old, new) for operand in term.operands])
