"""Merge the two sums of a product of numbers that are quantized by group, and pack its weights for dots.

    %p[m, n, g] = sum over k of %x[m, g, k] * %w[n, g, k]           bytes times bytes or nibbles, in i32
    %r[m, n] += sitofp(%p[m, n, g]) * %s[n, g] * %t[m, g]

    %r[m, b, l] += sitofp(dot(... dot(%c[m, g], %W[b, g, 0, l], %X[m, g, 0]) ...)) * %S[b, g, l] * %t[m, g]

A group's sum then never leaves the registers. The columns go in blocks `b` of one vector, whatever the number
of rows. Most instructions want unsigned weights, so their least value is taken from them, and %c makes up
for that. The integer sums are exact, and the others keep their order.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce

from xdsl.dialects.builtin import IntegerType, ModuleOp, Signedness, TensorType, i8, i32
from xdsl.ir import Attribute, Operation

from iree_lite.analysis import structured
from iree_lite.analysis.index import Index, apply_map, wrapped
from iree_lite.analysis.schedule import Schedule, set_schedule
from iree_lite.analysis.values import Facts, constant_of, is_static, static_shape
from iree_lite.dialects.own import DotOp, NibbleDotOp, ViewAsWordsOp
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.passes.graph import lookups
from iree_lite.passes.graph.decoding import Decoder, forms_of, rewritten, stored_elements, substituted
from iree_lite.passes.graph.lookups import Reader
from iree_lite.passes.graph.scalar_terms import (
    Apply,
    Constant,
    Coordinate,
    Element,
    Term,
    body_term,
    elements_of,
    unfolded,
    value_range,
)
from iree_lite.passes.graph.term_constants import TermFolder, is_constant
from iree_lite.passes.graph.term_nests import Loop, generic_of, loops_in, stored
from iree_lite.passes.graph.weight_words import WORD_BITS, resized
from iree_lite.passes.graph.weights import table_of
from iree_lite.rewrite import editing, shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.generics import why_pinned
from iree_lite.support.diagnostics import CompileError, missed, remark
from iree_lite.target.dots import dot_group, nibble_instruction
from iree_lite.target.machines import Target

MAX_GROUP = 128
"""The dots of a group are unrolled."""
NIBBLE_DOTS = 8
"""So many results of iree_lite.nibble_dot fit in its 16-bit sums."""
_UI8, _SI8 = IntegerType(8, Signedness.UNSIGNED), IntegerType(8, Signedness.SIGNED)
_SI16 = IntegerType(16, Signedness.SIGNED)


@dataclass(frozen=True)
class GroupProduct:
    op: linalg.StructuredOp
    """The sum over the groups."""
    parallel: Sequence[Loop]
    groups: Sequence[Loop]
    update: Term
    """What a group makes of `total`. It reads `sums`."""
    total: Element
    sums: Element
    within: Loop
    """The loop through one group."""
    activation: Element
    """A signed byte."""
    weight: Term
    """An i32 that is made from constants."""
    column: Loop


@dataclass(frozen=True)
class Format:
    """How the weights are stored, and what multiplies them."""

    bits: int
    bias: int
    """What is added to each."""
    element: IntegerType | None
    """Their type in an iree_lite.dot, or None for iree_lite.nibble_dot."""

    @property
    def slot_bits(self) -> int:
        """The room that a number has in a dot's operands."""
        return self.element.width.data if self.element else 8

    @property
    def dots_per_word(self) -> int:
        return self.slot_bits // self.bits

    def shift(self, number: Index) -> Index:
        """Where a word has its weight of this number. One shift and mask give a dot its neighbours."""
        slots = WORD_BITS // self.slot_bits
        return number % slots * self.slot_bits + number // slots * self.bits


def _is_zero(element: Element) -> bool:
    return constant_of(element.source) == 0 or unfolded(element, Facts()) == Constant(0, i32)


def _summed_factors(sums: Element) -> tuple[Loop, Sequence[Term]] | None:
    """For an element that is a sum of products in i32 along one loop: that loop, and the two factors."""
    op = sums.source.owner
    if not isinstance(op, linalg.StructuredOp) or op.results[1:] or sums.type != i32 or why_pinned(op):
        return None
    at = dict(zip(structured.axis_loops(op, len(op.inputs)) or (), sums.position))
    reduction = [dim for dim in range(len(op.iterators)) if dim not in at]
    if (
        len(reduction) != 1
        or op.loop_sizes[reduction[0]] <= 0
        or not _is_zero(Element(op.outputs[0], sums.position))
    ):
        return None
    within, combiners = Loop(Index(op.loop_sizes[reduction[0]])), structured.combiners(op)
    if not combiners or not isinstance(combiners[0].op, arith.AddiOp):
        return None
    [value] = [x for x in combiners[0].op.operands if x is not op.body.block.args[-1]]
    term = body_term(op, value, [at.get(dim, within.index) for dim in range(len(op.iterators))])
    return (within, term.operands) if isinstance(term, Apply) and term.cls is arith.MuliOp else None


def _row_of_bytes(term: Term, within: Loop) -> Element | None:
    """The element that a term extends, if it is a signed byte and the loop runs along its last axis alone."""
    if not isinstance(term, Apply) or term.cls is not arith.ExtSIOp:
        return None
    [element] = term.operands
    if not isinstance(element, Element) or element.type != i8 or element.position[-1:] != (within.index,):
        return None
    is_whole_row = static_shape(element.source)[-1] == within.trips
    return element if is_whole_row and not loops_in(element.position[:-1], [within]) else None


def group_product(op: linalg.StructuredOp, facts: Facts) -> GroupProduct | None:
    order = structured.independent_loops(op)
    if not order or len(order) == len(op.iterators) or len(op.results) != 1 or 0 in op.loop_sizes:
        return None
    if why_pinned(op):
        return None
    loops = [*map(Loop, structured.domain(op, facts))]
    point, parallel = [loop.index for loop in loops], [loops[dim] for dim in order]
    if (update := body_term(op, structured.yielded(op)[0], point)) is None:
        return None
    total = Element(op.outputs[0], tuple(apply_map(op.maps[-1], point)))
    groups = [loop for loop in loops if loop not in parallel]

    running = sum(loop.trips > 1 for loop in loops)
    for sums in elements_of(update):
        is_read_once = sums.source.has_one_use() and len(loops_in(sums.position, loops)) == running
        within, factors = (is_read_once and _summed_factors(sums)) or (Loop(Index()), ())
        for first, second in zip(factors, reversed(factors)):
            activation, weight = _row_of_bytes(first, within), Decoder(facts).of(second)
            if not activation or not weight or not stored_elements(weight) or not is_constant(weight):
                continue
            used = loops_in(forms_of(weight), [*loops, within])
            static = {loop.symbol for loop in used if not loop.size.terms}
            columns = [
                loop for loop in used if loop in parallel and not loops_in(activation.position, [loop])
            ]
            if columns and within in used and all(form.symbols() <= static for form in forms_of(weight)):
                parts = within, activation, weight, columns[-1]
                return GroupProduct(op, parallel, groups, update, total, sums, *parts)
    return None


def format_for(product: GroupProduct, target: Target) -> Format | None:
    """None if the weights are wider than bytes, or if the CPU has no instruction for them."""
    low, high = value_range(product.weight, Facts())
    bits = 4 if high - low < 16 else 8
    if high - low >= 256:
        return None
    if dot_group(target, "ui8", "si8") == 4:
        return Format(bits, -low, _UI8)
    if dot_group(target, "si8", "si8") == 4:
        return Format(bits, -low - 128 * (bits == 8), _SI8)
    if bits == 4 and nibble_instruction(target, 8 * target.vector_bytes):
        return Format(bits, -low, None)
    return Format(bits, -low, _SI16) if dot_group(target, "si16", "si16") == 2 else None


def why_not_merged(product: GroupProduct, format: Format, target: Target) -> str | None:
    if product.within.trips > MAX_GROUP or product.within.trips % (WORD_BITS // format.bits):
        return f"a group must fill whole words, and have at most {MAX_GROUP} weights"
    if product.column.trips % (target.vector_bytes // 4):
        return "its columns do not fill whole vectors"
    if not is_static(product.activation.source):
        return "its activations have a dynamic size"
    return None


def will_be_merged(sums: linalg.StructuredOp, target: Target) -> bool:
    """Whether an op gives the sums of a group product, so that earlier passes should leave it as it is."""
    reader = sums.results[0].get_user_of_unique_use()
    product = group_product(reader, Facts()) if isinstance(reader, linalg.StructuredOp) else None
    if product is None or product.sums.source.owner is not sums:
        return False
    format = format_for(product, target)
    return format is not None and not why_not_merged(product, format, target)


def _with(cls: type, lhs: Term, rhs: Term | int) -> Term:
    return Apply(cls, [lhs, Constant(wrapped(rhs, 32), i32) if isinstance(rhs, int) else rhs], i32)


def _dot(total: Term, lhs: Term, rhs: Term, lhs_element: Attribute, rhs_element: Attribute) -> Term:
    return Apply(DotOp, [total, lhs, rhs], i32, {"lhs_element": lhs_element, "rhs_element": rhs_element})


class _Merger:
    def __init__(
        self,
        product: GroupProduct,
        format: Format,
        lanes: int,
        readers: dict[Hashable, Reader],
        folder: TermFolder,
    ) -> None:
        self.product, self.format, self.b = product, format, Builder(product.op)
        self.readers, self.folder = readers, folder
        self.blocks, self.lane = Loop(product.column.size // lanes), Loop(Index(lanes))
        self.in_blocks = {product.column.symbol: self.blocks.index * lanes + self.lane.index}
        self.outer = [self.blocks if loop is product.column else loop for loop in product.parallel]
        self.per_word = WORD_BITS // format.bits
        self.words = Loop(product.within.size // self.per_word)

    def _packed(self, term: Term, *inner: Loop) -> Element:
        """A constant that holds a term, with the lanes last."""
        term = substituted(term, self.in_blocks)
        loops = loops_in(forms_of(term), [*self.outer, *self.product.groups, *inner, self.lane])
        return self.folder.stored(self.b, term, loops)

    def _note_copy(self, original: Element, copy: Term) -> None:
        """Let look-ups read `copy`, a term in the new loops, instead of the original."""
        product, lanes = self.product, self.lane.trips
        column, words = product.column.index, product.within.index // self.per_word
        values = {
            self.blocks.symbol: column // lanes,
            self.lane.symbol: column % lanes,
            self.words.symbol: words,
        }
        loops = [*product.parallel, *product.groups, product.within]
        lookups.note_copy(self.readers, original, substituted(copy, values), loops)

    def _weight_words(self) -> Element:
        product, format = self.product, self.format
        mask = (1 << format.bits) - 1

        def field(number: int) -> Term:
            weight = substituted(
                product.weight, {product.within.symbol: self.words.index * self.per_word + number}
            )
            bits = _with(arith.AndIOp, _with(arith.AddiOp, weight, format.bias), mask)
            return _with(arith.ShLIOp, bits, format.shift(Index(number)).offset)

        fields = map(field, range(self.per_word))
        word = self._packed(reduce(lambda x, y: _with(arith.OrIOp, x, y), fields), self.words)
        weight = product.weight
        is_extended = isinstance(weight, Apply) and weight.cls in (arith.ExtSIOp, arith.ExtUIOp)
        original = weight.operands[0] if isinstance(weight, Apply) and is_extended else None
        if isinstance(original, Element) and original.type == i8 and format.bits == 8:
            shift = Coordinate(format.shift(product.within.index % self.per_word), i32)
            byte = _with(arith.SubiOp, _with(arith.ShRUIOp, word, shift), format.bias)
            self._note_copy(original, resized(byte, i8))
        return word

    def _in_blocks(self, part: Term) -> Term:
        """A scale or the like, read from a packed copy if it is a constant that changes along the columns."""
        if not isinstance(part, Element) or part in (self.product.sums, self.product.total):
            return part
        if table_of(part.source) is None or not loops_in(part.position, [self.product.column]):
            return substituted(part, self.in_blocks)
        self._note_copy(part, copy := self._packed(part))
        return copy

    def _activation_words(self) -> tuple[list[Term], Term]:
        """The second operand of each dot, and the total that makes up for the bias of the weights."""
        b, activation = self.b, self.product.activation
        *rows, within = loops = [*map(Loop, b.facts.shape(activation.source))]
        each = Element(activation.source, tuple(loop.index for loop in loops))
        slot = IntegerType(self.format.slot_bits)
        numbers = each if slot == i8 else stored(b, resized(each, slot, is_signed=True), loops)
        count = within.trips * self.format.slot_bits // WORD_BITS
        type = TensorType(i32, [*static_shape(activation.source)[:-1], count])
        words, at = b.pure(ViewAsWordsOp, [numbers.source], type), activation.position[:-1]
        operands: list[Term] = [Element(words, (*at, Index(number))) for number in range(count)]
        if not self.format.bias:
            return operands, Constant(0, i32)

        row = tuple(loop.index for loop in rows)
        element = _SI8 if slot == i8 else _SI16
        ones = Constant(sum(1 << shift for shift in range(0, WORD_BITS, self.format.slot_bits)), i32)
        total: Term = Constant(0, i32)
        for number in range(count):
            word = Element(words, (*row, Index(number)))
            total = _dot(total, ones, word, self.format.element or _UI8, element)
        return operands, Element(stored(b, _with(arith.MuliOp, total, -self.format.bias), rows).source, at)

    def _sum(self) -> Term:
        format, word, operands = self.format, self._weight_words(), []
        mask = sum((1 << format.bits) - 1 << shift for shift in range(0, WORD_BITS, format.slot_bits))
        for number in range(self.words.trips):
            whole = substituted(word, {self.words.symbol: Index(number)})
            for part in range(format.dots_per_word):
                moved = _with(arith.ShRUIOp, whole, part * format.bits) if part else whole
                needs_mask = format.element is not None and format.dots_per_word > 1
                operands.append(_with(arith.AndIOp, moved, mask) if needs_mask else moved)

        activations, total = self._activation_words()
        pairs = list(zip(operands, activations, strict=True))
        if format.element is not None:
            for lhs, rhs in pairs:
                total = _dot(total, lhs, rhs, format.element, _SI8 if format.slot_bits == 8 else _SI16)
            return total
        for first in range(0, len(pairs), NIBBLE_DOTS):
            halves: Term = Constant(0, i32)
            for lhs, rhs in pairs[first : first + NIBBLE_DOTS]:
                halves = Apply(NibbleDotOp, [halves, lhs, rhs], i32)
            total = _dot(total, halves, Constant(0x10001, i32), _SI16, _SI16)
        return total

    def run(self) -> None:
        b, product = self.b, self.product
        axis, sizes = product.parallel.index(product.column), list(b.facts.shape(product.total.source))
        groups = [[n + (n > axis)] if n != axis else [n, n + 1] for n in range(len(sizes))]
        parallel = [*self.outer[: axis + 1], self.lane, *self.outer[axis + 1 :]]
        init = shaped.expand_shape(b, product.total.source, groups, [loop.size for loop in parallel])
        total = Element(init, tuple(loop.index for loop in parallel))

        new: dict[Term, Term] = {product.sums: self._sum(), product.total: total}
        update = rewritten(product.update, lambda part: new.get(part) or self._in_blocks(part))
        merged = generic_of(b, update, total, parallel, product.groups)
        set_schedule(merged, Schedule(lane=axis + 1, off=frozenset({"stage"})))
        remark(
            product.op, f"each group of {product.within.trips} is summed by dot instructions, in registers"
        )
        editing.replace(product.op, [shaped.collapse_shape(b, merged.results[0], groups)])


def merge_group_products(
    module: ModuleOp, target: Target, readers: dict[Hashable, Reader], folder: TermFolder
) -> None:
    for op in editing.find(module, linalg.StructuredOp):
        if (product := group_product(op, Facts())) is None:
            continue
        format = format_for(product, target)
        if format is None:
            missed(op, "the CPU has no dot instruction for its weights")
        elif reason := why_not_merged(product, format, target):
            missed(op, f"its two sums stay apart: {reason}")
        else:
            with suppress(CompileError):  # Packing fails if a weight is undefined.
                _Merger(product, format, target.vector_bytes // 4, readers, folder).run()
                editing.erase_dead(op for op in [product.sums.source.owner] if isinstance(op, Operation))
