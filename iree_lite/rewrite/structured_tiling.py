"""Tiles of linalg's structured ops.

An operand's index is split into a part that is fixed for the tile, which becomes the slice's offset,
and a part that moves within it, which becomes the new map:

    (i) -> (22 - i)   on 4 trips from %o    =>   slice [19 - %o] [4], map (i) -> (3 - i)

Where the two do not come apart, as in `(%o + i) floordiv 3`, the tile reads the operand by index instead.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from iree_lite.analysis import structured
from iree_lite.analysis.index import Call, Index, apply_map, loop_indices, maximum, minimum, to_map
from iree_lite.analysis.values import Facts, Slice, element_of, is_array, is_tensor
from iree_lite.dialects.upstream import linalg
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.generics import Access, current_indices, inline_body, plain_dims, uses_indices
from iree_lite.rewrite.tiling import AxisLoops, Fetch, Tiler, box_of


class _TiledAxis(NamedTuple):
    """The part of one axis of an operand that a tile reads, and the tile's index into that part."""

    offset: Index
    size: Index
    within: Index


def _are_tile_loops(form: Index) -> list[bool]:
    """For each unknown of a form, whether it is one of the tile's own loops."""
    return [isinstance(symbol.key, int) for symbol in form.symbols()]


def _split_index(form: Index, box: Slice, whole: Index) -> _TiledAxis | None:
    """Split an index into an axis of size `whole`. None if a term mixes the tile's loops with its offsets."""
    terms = {atom: factor for atom, factor in form.terms.items() if any(_are_tile_loops(Index(0, {atom: 1})))}
    moving = Index(0, terms)
    if not all(_are_tile_loops(moving)):
        return None
    fixed = form - moving

    if calls := [atom for atom in terms if isinstance(atom, Call)]:
        if not fixed.terms and whole.terms:
            return _TiledAxis(Index(), whole, form)
        if not fixed.terms:
            low, high = max(form.low, 0), min(form.high, whole.offset - 1)
            return _TiledAxis(Index(low), Index(max(high - low + 1, 0)), form - low)
        if len(terms) > 1 or moving.low != 0 or calls[0].kind != "floordiv":
            return None
        return _TiledAxis(fixed, minimum(moving.high + 1, whole - fixed), moving)

    size = Index(1)
    for atom, factor in terms.items():
        trips = box.sizes[atom.key]  # pyright: ignore
        if factor < 0 and trips.terms:
            return None
        size += (trips - 1) * abs(factor)
    return _TiledAxis(fixed + moving.low, size if len(terms) < 2 else maximum(size, 0), moving - moving.low)


def shape_operands(b: Builder, sizes: Sequence[Index], operands: Sequence[Access]) -> list[Access]:
    """An empty tensor to give a size to the loops that no operand does, if there are any."""
    sized = {dim for _, indexing in operands for dim in plain_dims(indexing)}
    missing = [dim for dim in range(len(sizes)) if dim not in sized]
    if not missing:
        return []
    shape = shaped.empty(b, [sizes[dim] for dim in missing], element_of(operands[0][0].type))
    return [(shape, AffineMap(len(sizes), 0, tuple(map(AffineDimExpr, missing))))]


def why_not_tileable(op: linalg.StructuredOp) -> str | None:
    if structured.independent_loops(op) is None:
        return "its outputs are not indexed by the same plain loops"
    if any(isinstance(inner, linalg.IndexOp) and inner.parent is not op.body.block for inner in op.walk()):
        return "linalg.index is used in a nested region"
    return None


class StructuredTiler(Tiler[linalg.StructuredOp]):
    def __init__(self, op: linalg.StructuredOp, facts: Facts) -> None:
        super().__init__(op, facts, structured.domain(op, facts), structured.independent_loops(op) or ())
        self.reduction = [dim for dim in range(len(self.sizes)) if dim not in self.parallel]
        self.is_pointwise = not self.reduction

    def may_reorder(self, strict_fp: bool) -> bool:
        return structured.may_reorder(self.op, strict_fp)

    def operand_loops(self, number: int) -> AxisLoops:
        return [structured.plain_dim(expr) for expr in self.op.maps[number].results]

    def result_loops(self, number: int) -> AxisLoops:
        return self.operand_loops(len(self.op.inputs) + number)

    def _access(self, number: int, box: Slice) -> tuple[Slice, AffineMap] | None:
        """The slice of an operand that a tile reads, and its map. None if it has to be read by index."""
        indexing, loops = self.op.maps[number], loop_indices(box.sizes)
        if None not in (dims := [*map(structured.plain_dim, indexing.results)]):
            return box_of([(box.offsets[dim], box.sizes[dim]) for dim in dims if dim is not None]), indexing
        forms = apply_map(indexing, [offset + loop for offset, loop in zip(box.offsets, loops)])
        spans, results = [], []
        for expr, form, whole in zip(indexing.results, forms, self.facts.shape(self.op.operands[number])):
            if (dim := structured.plain_dim(expr)) is not None:
                axis = _TiledAxis(box.offsets[dim], box.sizes[dim], loops[dim])
            elif (axis := _split_index(form, box, whole)) is None:
                return None
            [result] = to_map([axis.within], len(loops)).results
            # An index that has become a bare loop claims that the axis has the loop's size.
            dim = structured.plain_dim(result)
            spans.append((axis.offset, axis.size if dim is None else box.sizes[dim]))
            results.append(result)
        return box_of(spans), AffineMap(len(loops), 0, tuple(results))

    def _is_needed(self, number: int) -> bool:
        """Whether a tile takes a slice of an operand. It does not of a scalar, or of an unread output."""
        operand, is_output = self.op.operands[number], number >= len(self.op.inputs)
        is_overwritten = is_output and is_tensor(operand) and structured.overwrites(self.op, number)
        return is_array(operand) and not is_overwritten

    def needs(self, box: Slice) -> dict[int, Slice]:
        parts = {}
        for number in filter(self._is_needed, range(len(self.op.operands))):
            access = self._access(number, box)
            parts[number] = access[0] if access else Slice.whole(self.facts.shape(self.op.operands[number]))
        return parts

    def tile(self, b: Builder, box: Slice, fetch: Fetch) -> Operation:
        op, input_count = self.op, len(self.op.inputs)
        passed: dict[int, Access] = {}
        indexed: dict[int, SSAValue] = {}
        for number, operand in enumerate(op.operands):
            if not self._is_needed(number):
                value = operand if number < input_count else self.empty_result(b, number - input_count, box)
                passed[number] = value, op.maps[number]
            elif access := self._access(number, box):
                part, indexing = access
                passed[number] = fetch(number, part), indexing
            else:
                indexed[number] = fetch(number, Slice.whole(self.facts.shape(operand)))

        if [indexing for _, indexing in passed.values()] == list(op.maps) and not uses_indices(op):
            operands = [operand for operand, _ in passed.values()]
            types = [operand.type for operand in operands[input_count:] if is_tensor(operand)]
            return b.create(type(op), operands, types, [op.body.clone()], **op.properties)
        return self._generic_tile(b, box, passed, indexed)

    def _generic_tile(
        self, b: Builder, box: Slice, passed: dict[int, Access], indexed: dict[int, SSAValue]
    ) -> Operation:
        """A tile whose maps or indices differ from the op's. It loads the `indexed` operands in its body."""
        op = self.op
        shapes = shape_operands(b, box.sizes, list(passed.values()))
        operands = [*shapes, *passed.values()]

        def body(arguments: list[SSAValue]) -> list[SSAValue]:
            elements = dict(zip(passed, arguments[len(shapes) :]))
            indices = []
            if indexed or uses_indices(op):
                within = current_indices(b, AffineMap.identity(len(box.sizes)))
                indices = [offset + index for offset, index in zip(box.offsets, within)]
            for number, source in indexed.items():
                elements[number] = shaped.load(b, source, apply_map(op.maps[number], indices))
            return inline_body(b, op, elements, indices)

        input_count = len(operands) - len(op.outputs)
        return shaped.generic(b, operands[:input_count], operands[input_count:], body, op.iterators)
