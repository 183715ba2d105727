"""Loops that can be split, and generics that are built from terms in those loops."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from xdsl.ir import SSAValue

from iree_lite.analysis.index import Atom, Call, Index, Symbol, is_affine, linearize, loop_indices, to_map
from iree_lite.analysis.schedule import Schedule, set_schedule
from iree_lite.analysis.values import Slice, is_tensor
from iree_lite.dialects.upstream import arith, linalg
from iree_lite.passes.graph.decoding import is_whole_table, parts_of, substituted
from iree_lite.passes.graph.scalar_terms import Apply, Constant, Coordinate, Element, Term
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import erase_dead
from iree_lite.rewrite.structured_tiling import shape_operands


@dataclass(frozen=True, eq=False)
class Loop:
    """The key of its own symbol."""

    size: Index

    @property
    def trips(self) -> int:
        """At most."""
        return self.size.high

    @cached_property
    def symbol(self) -> Symbol:
        return Symbol(self, 0, max(self.trips - 1, 0))

    @cached_property
    def index(self) -> Index:
        return Index.of(self.symbol)


def loops_in(forms: Iterable[Index], loops: Iterable[Loop]) -> list[Loop]:
    """Those of the loops on which any of the forms depends."""
    symbols = {symbol for form in forms for symbol in form.symbols()}
    return [loop for loop in loops if loop.symbol in symbols]


def dense_order(address: Index, loops: Sequence[Loop]) -> list[Loop] | None:
    """The loops of an address, outermost first, if it is their row-major offset."""
    used = sorted(loops_in([address], loops), key=lambda loop: -address.terms.get(loop.symbol, 0))
    return used if address == linearize([x.index for x in used], [x.size for x in used]) else None


def calls_in(forms: Iterable[Index]) -> list[Call]:
    """The divisions and the like in some forms, the innermost first."""
    atoms: list[Atom] = [atom for form in forms for atom in form.terms]
    return [each for atom in atoms if isinstance(atom, Call) for each in (*calls_in(atom.arguments), atom)]


def _is_operand(element: Element) -> bool:
    """Whether an indexing map can say where an element is."""
    if not is_tensor(element.source) or is_whole_table(element):
        return False
    symbols = (symbol for index in element.position for symbol in index.symbols())
    return all(isinstance(symbol.key, int) for symbol in symbols) and all(
        map(is_affine, calls_in(element.position))
    )


def _cropped(b: Builder, element: Element, sizes: Sequence[Index], has_window: bool) -> SSAValue:
    """An element's tensor, cut to the loops that index it alone: a bare loop claims its axis's size.

    Dynamic sizes agree unless the index was a window's `row + tap`, of which one loop has a single trip.
    """
    shape = list(b.facts.shape(element.source))
    for axis, index in enumerate(element.position):
        loop = index.atom.key if isinstance(index.atom, Symbol) else None
        if isinstance(loop, int) and (has_window or not (shape[axis].terms or sizes[loop].terms)):
            shape[axis] = sizes[loop]
    is_whole = tuple(shape) == b.facts.shape(element.source)
    return element.source if is_whole else shaped.extract_slice(b, element.source, Slice.whole(shape))


def emit(
    b: Builder, term: Term, known: dict[Term, SSAValue], point: Callable[[Index], Index] = lambda form: form
) -> SSAValue:
    """A term's value. `point` takes its forms to those of the IR. An element not `known` is loaded."""
    if isinstance(term, Constant):
        return b.constant(term.value, term.type)
    if term not in known:
        if isinstance(term, Apply):
            operands = [emit(b, operand, known, point) for operand in term.operands]
            known[term] = b.pure(term.cls, operands, term.type, **term.properties)
        elif isinstance(term, Coordinate):
            index = b.index(point(term.form))
            known[term] = index if term.type == INDEX else b.cast(arith.IndexCastOp, index, term.type)
        elif is_tensor(term.source) and not is_whole_table(term):
            known[term] = shaped.load(b, term.source, [*map(point, term.position)])
        else:
            known[term] = term.source
    return known[term]


def generic_of(
    b: Builder,
    term: Term,
    output: Element,
    parallel: Sequence[Loop],
    reduction: Sequence[Loop] = (),
    has_window: bool = False,
) -> linalg.GenericOp:
    """The generic that writes a term to `output`, which the term may read."""
    loops = [*parallel, *reduction]
    sizes = [loop.size for loop in loops]
    numbered = dict(zip((loop.symbol for loop in loops), loop_indices(sizes)))
    term, written = substituted(term, numbered), substituted(output, numbered)
    assert isinstance(written, Element)

    # A loop of one trip is a constant in forms, but the output has to name it.
    unit_loops = iter(Index(0, {Symbol(dim): 1}) for dim, loop in enumerate(parallel) if loop.trips == 1)
    position = [index if index.terms else next(unit_loops, index) for index in written.position]
    iterators = ["parallel"] * len(parallel) + ["reduction"] * len(reduction)
    return numbered_generic(b, term, written, sizes, iterators, position, has_window)


def numbered_generic(
    b: Builder,
    term: Term,
    written: Element,
    sizes: Sequence[Index],
    iterators: Sequence[str],
    position: Sequence[Index] = (),
    has_window: bool = False,
) -> linalg.GenericOp:
    """The same for terms in `loop_indices`. `position` may spell that of the output in another way."""
    read = [part for part in parts_of(term) if isinstance(part, Element) and part != written]
    read = [element for element in dict.fromkeys(read) if _is_operand(element)]
    inputs = [
        (_cropped(b, element, sizes, has_window), to_map(element.position, len(sizes))) for element in read
    ]
    outputs = [(written.source, to_map(position or written.position, len(sizes)))]
    shapes = shape_operands(b, sizes, [*inputs, *outputs])

    def point(form: Index) -> Index:
        dims = [symbol for symbol in form.symbols() if isinstance(symbol.key, int)]
        counters = {dim: shaped.loop_index(b, dim.key) for dim in dims}  # pyright: ignore[reportArgumentType]
        return form.substitute({dim: Index.of(Symbol(x, dim.low, dim.high)) for dim, x in counters.items()})

    def body(arguments: list[SSAValue]) -> list[SSAValue]:
        return [emit(b, term, dict(zip([*read, written], arguments[len(shapes) :])), point)]

    made = shaped.generic(b, [*shapes, *inputs], outputs, body, iterators)
    erase_dead(made.body.block.ops)
    return made


def stored(b: Builder, term: Term, loops: Sequence[Loop], **schedule: Any) -> Element:
    """A tensor with an axis for each loop, which holds the term. It is not fused back into its reader."""
    position = tuple(loop.index for loop in loops)
    empty = shaped.empty(b, [loop.size for loop in loops], term.type)
    copy = generic_of(b, term, Element(empty, position), loops)
    set_schedule(copy, Schedule(staged=True, **schedule))
    return Element(copy.results[0], position)
