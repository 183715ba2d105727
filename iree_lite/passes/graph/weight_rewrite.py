"""Rebuild one contraction for --pack-weights: split its loops, pack its constants, and place its decoding."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import reduce
from math import gcd, prod

from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue

from iree_lite.analysis.dots import best_dot_loop, dot_elements, widenings_of
from iree_lite.analysis.index import Index, delinearize, minimum
from iree_lite.analysis.network import window_loops
from iree_lite.analysis.schedule import Schedule, set_schedule
from iree_lite.analysis.structured import contracted_axes
from iree_lite.analysis.values import Slice, bits_of, element_of, is_integer, static_shape
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.passes.graph import lookups
from iree_lite.passes.graph.bit_fields import with_fields_in_place
from iree_lite.passes.graph.decoding import address_of, forms_of, rewritten, substituted
from iree_lite.passes.graph.lookups import Reader, contents_key
from iree_lite.passes.graph.scalar_terms import Apply, Element, Term, binary
from iree_lite.passes.graph.term_constants import TermFolder
from iree_lite.passes.graph.term_nests import Loop, calls_in, dense_order, generic_of, loops_in, stored
from iree_lite.passes.graph.weight_products import Product, trips_of
from iree_lite.passes.graph.weight_words import (
    WORD_BITS,
    from_dot_words,
    piece_of,
    read_by_words,
    regroup_fields,
)
from iree_lite.passes.graph.weights import literal_value, table_of
from iree_lite.rewrite import editing, shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.support.diagnostics import CompileError, missed, remark
from iree_lite.target.dots import dot_group
from iree_lite.target.machines import Options, Target

FEW_ROWS = 2
"""With more rows, the registers cannot hold the sums that would share one decoded weight."""
TERMS_PER_SCALE = 8
"""So many products are summed before they are scaled, which makes the scaling's cost small."""


def widened_element(term: Term) -> Element | None:
    """The element that a term only widens, if it does no more."""
    if isinstance(term, Apply) and term.cls in (arith.ExtFOp, arith.ExtSIOp, arith.ExtUIOp):
        return term.operands[0] if isinstance(term.operands[0], Element) else None
    return None


def _lanes(target: Target) -> int:
    return target.vector_bytes // 4


def block_size(columns: int, target: Target) -> int:
    """The width of a matmul's register tile, or a narrower one if that divides the columns."""
    lanes = _lanes(target)
    widest = lanes * target.vector_registers // 8
    fitting = [size for size in range(widest, lanes, -lanes) if columns % size == 0]
    return columns if columns <= widest else next(iter(fitting), widest)


def _split_scale(weight: Term, loops: Sequence[Loop]) -> tuple[Term, Term | None]:
    """A weight as a product with a factor that does not change along some loops, if it is one."""
    if loops and isinstance(weight, Apply) and weight.cls is arith.MulfOp:
        for steps, scale in (weight.operands, reversed(weight.operands)):
            if not loops_in(forms_of(scale), loops):
                return steps, scale
    return weight, None


class _Rewrite:
    """Rebuilds one contraction."""

    def __init__(
        self, product: Product, options: Options, readers: dict[Hashable, Reader], folder: TermFolder
    ) -> None:
        self.product, self.options, self.readers, self.folder = product, options, readers, folder
        self.b = Builder(product.op)
        self.unrolled: Sequence[Loop] = ()
        """The reduction loops whose trips the body does at once."""
        self.lane: Loop | None = None
        self.has_words = False
        self.groups: list[list[int]] = []
        """If the sums were split into blocks, the axes that make each of the original ones."""
        self.parallel, self.total = list(product.parallel), product.total
        keeps_order = options.strict_fp or product.total.type != f32
        self.is_in_registers = product.rows <= FEW_ROWS and not keeps_order

    def prepare(self) -> str | None:
        """Split the loops, and choose those to unroll. Returns why the op must stay as it is, if it must."""
        whole, source = self.product.copy(), self.product.main.source
        within = read_by_words(self.b, self.product) if self.product.split_at_groups() else None
        if within is None and whole.is_constant and whole.field_loops([*whole.parallel, *whole.reduction]):
            regroup_fields(self.b, whole, self.folder)
            self.product = whole
            within = read_by_words(self.b, whole) if whole.split_at_groups() else None
        elif within and bits_of(source.type) < WORD_BITS and whole.is_constant:
            self._note_words(source, self.product.main.source)
        product = self.product
        if not product.split_at_groups():
            return "its groups or its bytes do not divide the sums evenly"
        if product.is_constant and calls_in(product.main.position):
            return "several of its columns share each stored element"
        self.has_words = within is not None
        self.unrolled = within or self._loops_to_unroll()
        return None

    def _loops_to_unroll(self) -> list[Loop]:
        """Without words: the loops that pick fields, or else a few trips that have the same scale."""
        product = self.product
        fields = product.field_loops(product.reduction)
        if fields and prod(loop.trips for loop in fields) <= TERMS_PER_SCALE:
            return fields
        loops = loops_in(product.main.position, product.reduction)
        inner = max(reversed(loops), key=lambda loop: gcd(loop.trips, TERMS_PER_SCALE), default=None)
        if inner is None or _split_scale(product.weight, [inner])[1] is None:
            return []
        if not product.is_constant and address_of(product.main).terms.get(inner.symbol) == 1:
            lanes = _lanes(self.options.target)  # They go along this loop, so each term takes a vector.
            if inner.trips % (2 * lanes):
                return []
            inner = product.reduction[product.reduction.index(product.split(inner, lanes)) - 1]
            return [product.split(inner, gcd(inner.trips, TERMS_PER_SCALE // 2))]
        trips = gcd(inner.trips, TERMS_PER_SCALE)
        return [product.split(inner, trips)] if trips > 1 else []

    # Blocks of columns

    def pack(self) -> None:
        """Split the column loop, and copy each stored tensor that changes along it into blocks."""
        product, b = self.product, self.b
        column = product.column
        assert column is not None
        size = block_size(column.trips, self.options.target)
        blocks, lane = Loop(column.size.ceildiv(size)), Loop(Index(size))
        index = blocks.index * size + lane.index
        values = {column.symbol: minimum(index, column.trips - 1)}  # The last block repeats a column.
        outer = [blocks if loop is column else loop for loop in product.parallel]

        def packed(part: Term) -> Term:
            moved = substituted(part, values) if not isinstance(part, Apply) else part
            if not isinstance(moved, Element) or not loops_in(moved.position, [lane]):
                return moved
            loops = loops_in(moved.position, [*outer, *product.reduction, lane])
            if table_of(moved.source) is None:
                return stored(b, moved, loops, fuse=False)  # Apart, it is a transpose in registers.
            copy = self.folder.stored(b, moved, loops)
            assert isinstance(part, Element)
            in_column = {blocks.symbol: column.index // size, lane.symbol: column.index % size}
            loops = [*product.parallel, *product.reduction]
            lookups.note_copy(self.readers, part, substituted(copy, in_column), loops)
            return copy

        product.weight, self.lane = rewritten(product.weight, packed), lane
        at = self.parallel.index(column)
        self.parallel[at : at + 1] = blocks, lane
        self._split_total(self.total.position.index(column.index), blocks, lane)

    def _split_total(self, axis: int, blocks: Loop, lane: Loop) -> None:
        """Pad the sums to whole blocks, and split their axis."""
        b, total = self.b, self.total
        sizes = list(b.facts.shape(total.source))
        sizes[axis] = blocks.size * lane.size
        padded = shaped.pad(
            b, total.source, [Index()] * len(sizes), sizes, lambda _: b.constant(0, total.type)
        )
        self.groups = [[n, n + 1] if n == axis else [n + (n > axis)] for n in range(len(sizes))]
        sizes[axis : axis + 1] = blocks.size, lane.size
        position = (*total.position[:axis], blocks.index, lane.index, *total.position[axis + 1 :])
        self.total = Element(shaped.expand_shape(b, padded, self.groups, sizes), position)

    def _note_words(self, source: SSAValue, words: SSAValue) -> None:
        """Tell the look-ups in a constant to read its words, wherever those end up."""
        key, type = contents_key(words), element_of(source.type)
        count, table = WORD_BITS // bits_of(type), table_of(words)
        assert table is not None

        def reader(b: Builder, offset: Index) -> Term:
            if key in self.readers:
                return piece_of(self.readers[key](b, offset // count), offset % count, type)
            position = delinearize(offset // count, [*map(Index, static_shape(words))])
            return piece_of(Element(literal_value(b, table), tuple(position)), offset % count, type)

        self.readers.setdefault(contents_key(source), reader)

    # The new op

    def _activation(self) -> Term:
        """The other factor, widened once rather than for each weight."""
        term = self.product.activation
        element = widened_element(term)
        if not isinstance(term, Apply) or element is None or not element.position:
            return term
        loops = [*map(Loop, self.b.facts.shape(element.source))]
        whole = Element(element.source, tuple(loop.index for loop in loops))
        return Element(stored(self.b, replace(term, operands=[whole]), loops).source, element.position)

    def _along_words(self, activation: Term) -> tuple[Term, list[Loop]]:
        """For an argument: put its words across the lanes, and sort the activations by their field."""
        product, main = self.product, self.product.main
        rolled = [loop for loop in product.reduction if loop not in self.unrolled]
        address = address_of(main)
        run = address.substitute({loop.symbol: Index() for loop in product.parallel}) - address.offset
        loops = dense_order(run, rolled)
        if not loops or len(loops) != len(rolled) or main.position[-1] != run:
            return activation, rolled
        self.lane = lane = Loop(Index(prod(loop.trips for loop in loops)))
        values = dict(zip((loop.symbol for loop in loops), delinearize(lane.index, [x.size for x in loops])))
        word = Element(main.source, (*main.position[:-1], lane.index))
        product.weight = substituted(rewritten(product.weight, lambda x: word if x == main else x), values)
        activation = substituted(activation, values)
        axes = loops_in(forms_of(activation), [*product.parallel, *self.unrolled, lane])
        return stored(self.b, activation, axes), [lane]

    def _decoded_in_registers(self, activation: Term) -> tuple[Term, Sequence[Loop]]:
        product = self.product
        activation = substituted(activation, product.in_parts)
        rolled = [loop for loop in product.reduction if loop not in self.unrolled]
        if self.has_words and self.lane is None and not window_loops(product.op):
            activation, rolled = self._along_words(activation)
        elif self.lane is None and calls_in(product.main.position):
            self.lane = product.column
        steps, scale = _split_scale(product.weight, self.unrolled)
        terms = []
        for trip in trips_of(self.unrolled):
            weight = with_fields_in_place(substituted(steps, trip))
            terms.append(binary(arith.MulfOp, substituted(activation, trip), weight))
        total = reduce(lambda x, y: binary(arith.AddfOp, x, y), terms)
        return total if scale is None else binary(arith.MulfOp, total, scale), rolled

    def _decoded_by_blocks(self, activation: Term) -> tuple[Term, Sequence[Loop]]:
        product = self.product
        weight = substituted(product.weight, product.in_own)
        if not isinstance(weight, Element):
            outer = [loop for loop in self.parallel if loop is not self.lane]
            assert self.lane is not None
            loops = loops_in(forms_of(weight), [*outer, *product.own_reduction, self.lane])
            weight = stored(self.b, weight, loops, **self._word_steps(loops))
        return binary(arith.MulfOp, activation, weight), product.own_reduction

    def _word_steps(self, loops: Sequence[Loop]) -> dict[str, object]:
        """A register tile that decodes a word's fields together, so that their shifts are constants."""
        if not self.has_words or len(self.product.own_reduction) != 1:
            return {}
        fields = prod(loop.trips for loop in self.unrolled)
        vector = (*[1] * (len(loops) - 2), fields, _lanes(self.options.target))
        return {"vector": vector, "lane": len(loops) - 1}

    def decode(self) -> None:
        decoded = self._decoded_in_registers if self.is_in_registers else self._decoded_by_blocks
        if self.product.is_narrow:
            place = "in registers" if self.is_in_registers else "a block at a time"
            remark(self.product.op, f"its weights are decoded {place}")
        self.finish(*decoded(self._activation()))

    def finish(self, term: Term, reduction: Sequence[Loop]) -> linalg.GenericOp:
        """Replace the op by one that sums this term, and return that."""
        b, op = self.b, self.product.op
        add = arith.AddiOp if is_integer(term.type) else arith.AddfOp
        reduction = [loop for loop in reduction if loop.trips > 1]
        update = binary(add, self.total, term)
        new = generic_of(b, update, self.total, self.parallel, reduction, bool(window_loops(op)))
        new.attributes.update(op.attributes)
        if self.lane in (loops := [*self.parallel, *reduction]):
            set_schedule(new, Schedule(lane=loops.index(self.lane)))
        result: SSAValue = new.results[0]
        if self.groups:
            result = shaped.collapse_shape(b, result, self.groups)
            result = shaped.extract_slice(b, result, Slice.whole(b.facts.shape(op.outputs[0])))
        editing.replace(op, [result])
        return new


def rewrite_product(
    product: Product, options: Options, readers: dict[Hashable, Reader], folder: TermFolder
) -> None:
    op, is_constant = product.op, product.is_constant
    if not is_constant and widened_element(product.weight):
        return  # The scheduler knows best when to widen an argument.
    rewrite = _Rewrite(product, options, readers, folder)
    try:
        reason = rewrite.prepare()
        if not reason and (is_constant or (rewrite.has_words and not rewrite.is_in_registers)):
            rewrite.pack()
    except CompileError:
        reason = "some are undefined"
    if reason:
        missed(op, f"its weights are decoded whole, ahead of the loops: {reason}")
    elif rewrite.lane or rewrite.is_in_registers:
        rewrite.decode()


def pack_for_dot(
    product: Product, options: Options, readers: dict[Hashable, Reader], folder: TermFolder
) -> None:
    """Put a constant into blocks, and leave the body as it is for the scheduler's dot instructions.

    Those read the blocks as words. Look-ups get a constant of the same words, which is then stored once.
    """
    key, in_blocks = product.key, dict[Hashable, Reader]()
    rewrite = _Rewrite(product, options, in_blocks, folder)
    rewrite.pack()
    multiply = arith.MuliOp if is_integer(product.total.type) else arith.MulfOp
    op = rewrite.finish(binary(multiply, product.activation, product.weight), product.reduction)
    if key not in in_blocks:
        return
    elements = dot_elements(widenings_of(op), options.strict_fp)
    group = dot_group(options.target, *elements, options.strict_fp) if elements else 1
    loop = best_dot_loop(op, group) if group > 1 else None
    axes = None if loop is None else contracted_axes(op, loop)

    def reader(b: Builder, offset: Index) -> Term:
        term = in_blocks[key](b, offset)
        return from_dot_words(b, term, axes[1], group, folder) if axes and isinstance(term, Element) else term

    readers.setdefault(key, reader)
