"""Lay out the weights of contractions that are narrow or shared, and decode them where they are used.

    %w = generic ins(%q[n, k], %s[n, k / 32]) {sitofp, mulf}
    %r = generic ins(%x[m, k], %w[n, k]) outs([m, n])

The constants go into blocks of columns, as %Q[n / 16, k, n % 16], which serve any number of rows. With few
rows the weights are decoded in registers, eight to a trip, and their sum is scaled once:

    %r[m, n] += %S[n, g] * (%x[m, k] * sitofp(%Q[n, k]) + ... + %x[m, k + 7] * sitofp(%Q[n, k + 7]))

With many rows the decoding is an op of its own, which tiling runs on one block at a time. Weights that are
arguments stay where they are, and are decoded in the same way.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import gcd, prod

from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import SSAValue

from iree_lite.analysis.index import Index, delinearize, minimum
from iree_lite.analysis.network import window_loops
from iree_lite.analysis.schedule import Schedule, set_schedule
from iree_lite.analysis.values import Facts, Slice, bits_of, element_of, is_integer, static_shape
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.passes.base import Pass
from iree_lite.passes.graph import lookups
from iree_lite.passes.graph.bit_fields import with_fields_in_place
from iree_lite.passes.graph.decoding import address_of, forms_of, rewritten, stored_elements, substituted
from iree_lite.passes.graph.fold_constants import Folded, folded
from iree_lite.passes.graph.group_products import merge_group_products
from iree_lite.passes.graph.lookups import Reader, contents_key
from iree_lite.passes.graph.scalar_terms import Apply, Element, Term
from iree_lite.passes.graph.term_nests import Loop, calls_in, dense_order, generic_of, loops_in, stored
from iree_lite.passes.graph.weight_products import Product, trips_of, weight_product
from iree_lite.passes.graph.weight_words import WORD_BITS, piece_of, read_by_words, regroup_fields
from iree_lite.passes.graph.weights import literal_value, table_of
from iree_lite.rewrite import editing, shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.support.diagnostics import CompileError, missed, remark
from iree_lite.target.dots import dot_group
from iree_lite.target.machines import Options, Target

MIN_WEIGHTS = 1024
"""Fewer weights than this are not worth a layout of their own."""
MIN_STREAMED_WEIGHTS = 1 << 14
"""Fewer are too short to read as several streams."""
FEW_ROWS = 2
"""With more rows, the registers cannot hold the sums that would share one decoded weight."""
TERMS_PER_SCALE = 8
"""So many products are summed before they are scaled, which makes the scaling's cost small."""


def _apply(cls: type, lhs: Term, rhs: Term) -> Term:
    return Apply(cls, [lhs, rhs], lhs.type)


def _is_narrow(product: Product) -> bool:
    return is_integer(product.main.type) or bits_of(product.main.type) < bits_of(product.total.type)


def _has_one_row(product: Product) -> bool:
    """Whether a large matrix is read once, so that the time is that of fetching it."""
    is_static = not any(loop.size.terms for loop in product.parallel)
    return is_static and product.rows == 1 and product.weight_count >= MIN_STREAMED_WEIGHTS


def _is_widening(term: Term) -> bool:
    return isinstance(term, Apply) and term.cls is arith.ExtFOp and isinstance(term.operands[0], Element)


def _is_for_dot(product: Product, options: Options) -> bool:
    """Whether both factors are bf16, and the scheduler has an instruction for them."""
    factors = (product.weight, product.activation)
    is_bf16 = all(_is_widening(x) and x.operands[0].type.name == "bf16" for x in factors)  # pyright: ignore
    return is_bf16 and dot_group(options.target, "bf16", "bf16", options.strict_fp) > 1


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
    if isinstance(weight, Apply) and weight.cls is arith.MulfOp:
        for steps, scale in (weight.operands, reversed(weight.operands)):
            if not loops_in(forms_of(scale), loops):
                return steps, scale
    return weight, None


class _Rewrite:
    """Rebuilds one contraction."""

    def __init__(
        self, product: Product, options: Options, readers: dict[Hashable, Reader], earlier: Folded
    ) -> None:
        self.product, self.options, self.readers, self.earlier = product, options, readers, earlier
        self.b = Builder(product.op)
        self.unrolled: Sequence[Loop] = ()
        """The reduction loops whose trips the body does at once."""
        self.lane: Loop | None = None
        self.has_words = False
        self.parallel, self.total = list(product.parallel), product.total
        keeps_order = options.strict_fp or product.total.type != f32
        self.is_in_registers = product.rows <= FEW_ROWS and not keeps_order

    def prepare(self) -> str | None:
        """Split the loops, and choose those to unroll. Returns why the op must stay as it is, if it must."""
        whole, source = self.product.copy(), self.product.main.source
        within = read_by_words(self.b, self.product) if self.product.split_at_groups() else None
        if within is None and whole.is_constant and whole.field_loops([*whole.parallel, *whole.reduction]):
            regroup_fields(self.b, whole)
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
            copy = stored(b, moved, loops, fuse=False)  # Apart, it is a transpose in registers.
            if table_of(moved.source) is None:
                return copy
            copy = Element(folded(copy.source, self.earlier), copy.position)
            assert isinstance(part, Element)
            in_column = {blocks.symbol: column.index // size, lane.symbol: column.index % size}
            loops = [*product.parallel, *product.reduction]
            lookups.note_copy(self.readers, part, substituted(copy, in_column), loops)
            return copy

        product.weight, self.lane = rewritten(product.weight, packed), lane
        at = self.parallel.index(column)
        self.parallel[at : at + 1] = blocks, lane
        axis, sizes = self.total.position.index(column.index), list(b.facts.shape(self.total.source))
        sizes[axis] = blocks.size * size
        init = shaped.pad(
            b, self.total.source, [Index()] * len(sizes), sizes, lambda _: b.constant(0, self.total.type)
        )
        self.groups = [[n + (n > axis)] if n != axis else [n, n + 1] for n in range(len(sizes))]
        init = shaped.expand_shape(
            b, init, self.groups, [*sizes[:axis], blocks.size, lane.size, *sizes[axis + 1 :]]
        )
        position = self.total.position
        self.total = Element(init, (*position[:axis], blocks.index, lane.index, *position[axis + 1 :]))

    def _note_words(self, source: SSAValue, words: SSAValue) -> None:
        key, type = contents_key(words), element_of(source.type)
        count, table = WORD_BITS // bits_of(type), table_of(words)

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
        if not isinstance(term, Apply) or not _is_widening(term):
            return term
        [element] = term.operands
        assert isinstance(element, Element)
        if not element.position:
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
        steps, scale = (
            _split_scale(product.weight, self.unrolled) if self.unrolled else (product.weight, None)
        )
        terms = [
            _apply(
                arith.MulfOp, substituted(activation, trip), with_fields_in_place(substituted(steps, trip))
            )
            for trip in trips_of(self.unrolled)
        ]
        total = reduce(lambda x, y: _apply(arith.AddfOp, x, y), terms)
        return total if scale is None else _apply(arith.MulfOp, total, scale), rolled

    def _decoded_by_blocks(self, activation: Term) -> tuple[Term, Sequence[Loop]]:
        product = self.product
        weight = substituted(product.weight, product.in_own)
        if not isinstance(weight, Element):
            outer = [loop for loop in self.parallel if loop is not self.lane]
            assert self.lane is not None
            loops = loops_in(forms_of(weight), [*outer, *product.own_reduction, self.lane])
            weight = stored(self.b, weight, loops, **self._word_steps(loops))
        return _apply(arith.MulfOp, activation, weight), product.own_reduction

    def _word_steps(self, loops: Sequence[Loop]) -> dict[str, object]:
        """A register tile that decodes a word's fields together, so that their shifts are constants."""
        if not self.has_words or len(self.product.own_reduction) != 1:
            return {}
        fields = prod(loop.trips for loop in self.unrolled)
        vector = (*[1] * (len(loops) - 2), fields, _lanes(self.options.target))
        return {"vector": vector, "lane": len(loops) - 1}

    def finish(self) -> None:
        b, op = self.b, self.product.op
        decoded = self._decoded_in_registers if self.is_in_registers else self._decoded_by_blocks
        term, reduction = decoded(self._activation())
        reduction = [loop for loop in reduction if loop.trips > 1]
        new = generic_of(b, _apply(arith.AddfOp, self.total, term), self.total, self.parallel, reduction)
        new.attributes.update(op.attributes)
        if self.lane in (loops := [*self.parallel, *reduction]):
            set_schedule(new, Schedule(lane=loops.index(self.lane)))
        result: SSAValue = new.results[0]
        if self.total is not self.product.total:
            result = shaped.collapse_shape(b, result, self.groups)
            result = shaped.extract_slice(b, result, Slice.whole(b.facts.shape(op.outputs[0])))
        if _is_narrow(self.product):
            remark(
                op,
                f"its weights are decoded {'in registers' if self.is_in_registers else 'a block at a time'}",
            )
        editing.replace(op, [result])


def _shared_keys(products: Sequence[Product], tables: Sequence[SSAValue]) -> set[Hashable]:
    """The constants that contractions of different shapes read, or that are also looked up in."""
    shapes: dict[Hashable, set[Hashable]] = defaultdict(set)
    for product in products:
        shapes[contents_key(product.main.source)].add((tuple(product.op.loop_sizes), tuple(product.op.maps)))
    return {key for key, found in shapes.items() if len(found) > 1} | {*map(contents_key, tables)}


def pack_weights(module: ModuleOp, options: Options) -> None:
    readers: dict[Hashable, Reader] = {}
    earlier: Folded = {}
    merge_group_products(module, options.target, readers, earlier)

    facts = Facts()
    found = (weight_product(op, facts) for op in editing.find(module, linalg.StructuredOp))
    products = [x for x in found if x and x.weight_count >= MIN_WEIGHTS]
    tables = [stored_elements(lookup.term)[0].source for lookup in lookups.find_lookups(module, facts)]
    weights = {contents_key(x.main.source): x.main.source for x in products if x.is_constant}
    transposes = {
        table: weight
        for table in {contents_key(table): table for table in tables}.values()
        for weight in weights.values()
        if contents_key(table) not in weights and lookups.is_transpose(table, weight)
    }
    shared = _shared_keys(products, [*tables, *transposes.values()])
    twins = {contents_key(table): (table, contents_key(weight)) for table, weight in transposes.items()}

    is_uncached = sum(4 * x.weight_count for x in products if x.is_constant) > options.target.l2_bytes

    def wants_blocks(product: Product) -> bool:
        is_streamed = is_uncached and _has_one_row(product)
        return product.is_constant and (is_streamed or contents_key(product.main.source) in shared)

    chosen = [x.op for x in products if _is_narrow(x) or wants_blocks(x)]
    for op in chosen:
        product = weight_product(op, Facts())  # An earlier rewrite may have replaced its operands.
        if product is not None and not _is_for_dot(product, options):
            _rewrite(product, options, readers, earlier)
    for key, (table, weight_key) in twins.items():
        if weight_key in readers:
            readers[key] = lookups.transposed(readers[weight_key], table)
    for lookup in lookups.find_lookups(module, Facts()) if tables else ():
        lookups.redirect(lookup, readers)
    editing.erase_dead([module] if chosen or readers else [])


def _rewrite(product: Product, options: Options, readers: dict[Hashable, Reader], earlier: Folded) -> None:
    op, is_constant = product.op, product.is_constant
    if not is_constant and _is_widening(product.weight):
        return  # The scheduler knows best when to widen an argument.
    rewrite = _Rewrite(product, options, readers, earlier)
    try:
        reason = rewrite.prepare()
        if not reason and (is_constant or (rewrite.has_words and not rewrite.is_in_registers)):
            rewrite.pack()
    except CompileError:
        reason = "some are undefined"
    if reason:
        missed(op, f"its weights are decoded whole, ahead of the loops: {reason}")
    elif rewrite.lane or rewrite.is_in_registers:
        rewrite.finish()


@dataclass(frozen=True)
class PackWeights(Pass):
    """Pack narrow and shared weights once, and decode narrow ones inside the contractions that read them."""

    name = "pack-weights"

    def run(self, module: ModuleOp, options: Options) -> None:
        pack_weights(module, options)
