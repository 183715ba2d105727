"""Look-ups in a weight, such as an embedding, that read the stored tensors where the contractions keep them.

    %t = generic ins(%q, %s) {dequantize}     =>     extract %packed_q[%i / 16, %k, %i % 16]
    extract %t[%i, %k]                                 * extract %packed_s[%i / 16, %i % 16]

So a table is not decoded whole for a few rows, and one that is tied to a matmul's weight is stored once.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import prod

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, i8
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.index import Index, delinearize
from iree_lite.analysis.values import Facts, element_of, is_static, is_tensor, static_shape
from iree_lite.dialects.upstream import arith, linalg, tensor
from iree_lite.extensions import is_view_extension
from iree_lite.passes.graph.decoding import Decoder, address_of, rewritten, stored_elements, substituted
from iree_lite.passes.graph.scalar_terms import Apply, Constant, Element, Term, binary
from iree_lite.passes.graph.term_nests import Loop, dense_order, emit, generic_of
from iree_lite.passes.graph.weights import literal_value, table_of
from iree_lite.rewrite import editing, shaped
from iree_lite.rewrite.builder import Builder

MIN_TABLE_ELEMENTS = 1024
"""A smaller table costs little to keep twice, or to decode whole."""
_FEW_ROWS = 8
"""A slice is a look-up if its table is so many times as large."""

Reader = Callable[[Builder, Index], Term]
"""Gives the element of a constant that has this offset in row-major order."""


def contents_key(source: SSAValue) -> Hashable:
    """Equal for constants with the same elements in the same order, whatever their shapes."""
    table = table_of(source)
    return (table.data, table.get_element_type()) if isinstance(table, DenseIntOrFPElementsAttr) else source


def note_copy(readers: dict[Hashable, Reader], original: Element, copy: Term, loops: Sequence[Loop]) -> None:
    """Say that a term of constants equals an element of another, if the loops go through all of that once."""
    order = dense_order(address_of(original), loops)
    if order is None or prod(loop.trips for loop in order) != prod(static_shape(original.source)):
        return
    tables = {each.source: table_of(each.source) for each in stored_elements(copy)}

    def reader(b: Builder, offset: Index) -> Term:
        def local(part: Term) -> Term:
            table = tables.get(part.source) if isinstance(part, Element) else None
            return part if table is None else replace(part, source=literal_value(b, table))

        position = delinearize(offset, [loop.size for loop in order])
        return substituted(rewritten(copy, local), dict(zip((loop.symbol for loop in order), position)))

    readers.setdefault(contents_key(original.source), reader)


@dataclass(frozen=True)
class Lookup:
    op: Operation
    """A tensor.extract, or a tensor.extract_slice."""
    term: Term
    loops: Sequence[Loop]
    """Those of a slice's axes."""


def find_lookups(root: Operation, facts: Facts) -> Iterator[Lookup]:
    """The look-ups, at places that are only known at run time, in what is made from large constants."""
    for op in editing.find(root, (tensor.ExtractOp, tensor.ExtractSliceOp)):
        table, result = op.operands[0], op.results[0]
        size = prod(static_shape(table))
        if (
            len(op.operands) == 1
            or not is_static(table)
            or not is_static(result)
            or size < MIN_TABLE_ELEMENTS
        ):
            continue
        loops = [Loop(Index(n)) for n in static_shape(result)]
        if not is_tensor(result):
            element = Element(table, tuple(facts.of(index) for index in op.operands[1:]))
        elif 0 < prod(static_shape(result)) * _FEW_ROWS <= size:
            element = Element(result, tuple(loop.index for loop in loops))
        else:
            continue
        term = Decoder(facts).of(element)
        if term and any(table_of(each.source) is not None for each in stored_elements(term)[:1]):
            yield Lookup(op, term, loops)


def _matrix_shape(source: SSAValue) -> list[int]:
    return [size for size in static_shape(source) if size != 1]


def as_twin(table: SSAValue, weight: SSAValue) -> Callable[[Reader], Reader] | None:
    """What makes a table's reader of a weight's, if the two constants differ only in their form.

    The weight may be transposed. If it has bytes, it may have the other signedness, for a dot instruction.
    """
    shape, type = _matrix_shape(table), element_of(table.type)
    if len(shape) != 2 or type != element_of(weight.type):
        return None
    from iree_lite.passes.graph.evaluation import are_transposes

    def adapted(rows: int, flipped: int, reader: Reader) -> Reader:
        columns = prod(shape) // rows

        def read(b: Builder, offset: Index) -> Term:
            term = reader(b, offset % columns * rows + offset // columns if rows > 1 else offset)
            return binary(arith.XOrIOp, term, Constant(-flipped, type)) if flipped else term

        return read

    # A matrix of one row has its elements in the same order as its transpose.
    heights = [
        rows for rows, order in [(1, shape), (shape[0], shape[::-1])] if _matrix_shape(weight) == order
    ]
    for rows, flipped in product(heights, [0, 128] if type == i8 else [0]):
        if are_transposes(table_of(table), table_of(weight), rows, flipped):
            return partial(adapted, rows, flipped)
    return None


def redirect(lookup: Lookup, readers: dict[Hashable, Reader]) -> None:
    """Make a look-up read the stored tensors, each through its reader if it has one."""
    op, b = lookup.op, Builder(lookup.op)
    is_moved = any(contents_key(each.source) in readers for each in stored_elements(lookup.term))
    if not is_moved and not isinstance(lookup.term, Apply):
        return
    outermost = op
    while (parent := outermost.parent_op()) and (
        is_view_extension(parent) or isinstance(parent, linalg.StructuredOp)
    ):
        outermost = parent
    outside = Builder(outermost)  # A constant does not belong in a body.

    def read(part: Term) -> Term:
        reader = (
            readers.get(contents_key(part.source)) if isinstance(part, Element) and part.position else None
        )
        return reader(outside, address_of(part)) if reader and isinstance(part, Element) else part

    term, result = rewritten(lookup.term, read), op.results[0]
    if is_tensor(result):
        output = Element(shaped.empty_like(b, result), tuple(loop.index for loop in lookup.loops))
        editing.replace(op, generic_of(b, term, output, lookup.loops).results)
    else:
        editing.replace(op, [emit(b, term, {})])
