"""Tiles of linalg's structured ops.

An operand's index is split into a part that is fixed for the tile, which becomes the slice's offset,
and a part that moves within it, which becomes the new map:

    (i) -> (22 - i)   on 4 trips from %o    =>   slice [19 - %o] [4], map (i) -> (3 - i)

Where the two do not come apart, as in `(%o + i) floordiv 3`, the tile reads the operand by index instead.
"""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from iree_lite.analysis import structured
from iree_lite.analysis.index import Call, Index, apply_map, loop_indices, maximum, minimum, to_map
from iree_lite.analysis.values import Facts, Slice, element_of, is_array, is_tensor
from iree_lite.dialects.upstream import linalg
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.generics import Access, current_indices, inline_body, plain_dims, uses_indices
from iree_lite.rewrite.tiling import Fetch, Tiler


def _is_local(form: Index) -> list[bool]:
    return [isinstance(symbol.key, int) for symbol in form.symbols()]


def _axis(form: Index, box: Slice, whole: Index) -> tuple[Index, Index, Index] | None:
    """An axis's offset and size in the operand, and its index within that."""
    local = Index(0, {atom: f for atom, f in form.terms.items() if any(_is_local(Index(0, {atom: 1})))})
    if not all(_is_local(local)):
        return None
    fixed, size = form - local, Index(1)
    if any(isinstance(atom, Call) for atom in local.terms):
        if not fixed.terms:
            return Index(), whole, form
        if len(local.terms) > 1 or local.low != 0 or any(atom.kind != "floordiv" for atom in local.terms):  # pyright: ignore
            return None
        return fixed, minimum(local.high + 1, whole - fixed), local
    for atom, factor in local.terms.items():
        trips = box.sizes[atom.key]  # pyright: ignore
        if factor < 0 and trips.terms:
            return None
        size += (trips - 1) * abs(factor)
    return fixed + local.low, size if len(local.terms) < 2 else maximum(size, 0), local - local.low


def shape_operands(b: Builder, sizes: Sequence[Index], pairs: Sequence[Access]) -> list[Access]:
    """An empty tensor to give a size to the loops that no operand does, if there are any."""
    sized = {dim for _, indexing in pairs for dim in plain_dims(indexing)}
    if not (missing := [dim for dim in range(len(sizes)) if dim not in sized]):
        return []
    shape = shaped.empty(b, [sizes[dim] for dim in missing], element_of(pairs[0][0].type))
    return [(shape, AffineMap(len(sizes), 0, tuple(map(AffineDimExpr, missing))))]


class StructuredTiler(Tiler[linalg.StructuredOp]):
    def __init__(self, op: linalg.StructuredOp, facts: Facts) -> None:
        super().__init__(op, facts, structured.domain(op, facts), structured.independent_loops(op) or ())
        self.carried = [dim for dim in range(len(self.sizes)) if dim not in self.free]

    def may_reorder(self, strict_fp: bool) -> bool:
        return structured.may_reorder(self.op, strict_fp)

    @staticmethod
    def why_not(op: linalg.StructuredOp) -> str | None:
        if structured.independent_loops(op) is None:
            return "its outputs are not indexed by the same plain loops"
        if any(
            isinstance(inner, linalg.IndexOp) and inner.parent is not op.body.block for inner in op.walk()
        ):
            return "linalg.index is used in a nested region"
        return None

    def operand_loops(self, number: int) -> Sequence[int | None]:
        return [structured.plain_dim(expr) for expr in self.op.maps[number].results]

    def result_loops(self, number: int) -> Sequence[int | None]:
        return self.operand_loops(len(self.op.inputs) + number)

    def _access(self, number: int, box: Slice) -> tuple[Slice, AffineMap] | None:
        indexing, loops = self.op.maps[number], loop_indices(box.sizes)
        forms = apply_map(indexing, [offset + loop for offset, loop in zip(box.offsets, loops)])
        offsets, sizes, results = [], [], list[AffineExpr]()
        for expr, form, whole in zip(indexing.results, forms, self.facts.shape(self.op.operands[number])):
            if (dim := structured.plain_dim(expr)) is not None:
                axis = box.offsets[dim], box.sizes[dim], loops[dim]
            elif (axis := _axis(form, box, whole)) is None:
                return None
            [result] = to_map(axis[2:], len(loops)).results
            if (dim := structured.plain_dim(result)) is not None and axis[1] != box.sizes[dim]:
                axis = axis[0], box.sizes[dim]  # A bare loop claims that the axis has the loop's size.
            offsets.append(axis[0])
            sizes.append(axis[1])
            results.append(result)
        return Slice.dense(offsets, sizes), AffineMap(len(loops), 0, tuple(results))

    def _is_needed(self, number: int) -> bool:
        operand = self.op.operands[number]
        is_blank = (
            number >= len(self.op.inputs) and is_tensor(operand) and structured.overwrites(self.op, number)
        )
        return is_array(operand) and not is_blank

    def needs(self, box: Slice) -> dict[int, Slice]:
        found = {}
        for number in filter(self._is_needed, range(len(self.op.operands))):
            access = self._access(number, box)
            found[number] = access[0] if access else Slice.whole(self.facts.shape(self.op.operands[number]))
        return found

    def tile(self, b: Builder, box: Slice, fetch: Fetch) -> Operation:
        op, split = self.op, len(self.op.inputs)
        passed: dict[int, tuple[SSAValue, AffineMap]] = {}
        indexed: dict[int, SSAValue] = {}
        for number, operand in enumerate(op.operands):
            if not self._is_needed(number):
                passed[number] = (
                    operand if number < split else self.blank(b, number - split, box),
                    op.maps[number],
                )
            elif access := self._access(number, box):
                passed[number] = fetch(number, access[0]), access[1]
            else:
                indexed[number] = fetch(number, Slice.whole(self.facts.shape(operand)))
        pairs = list(passed.values())
        if [indexing for _, indexing in pairs] == list(op.maps) and not uses_indices(op):
            operands = [operand for operand, _ in pairs]
            types = [operand.type for operand in operands[split:] if is_tensor(operand)]
            return b.create(type(op), operands, types, [op.body.clone()], **op.properties)
        shapes = shape_operands(b, box.sizes, pairs)
        pairs = [*shapes, *pairs]

        def body(arguments: list[SSAValue]) -> list[SSAValue]:
            elements, indices = dict(zip(passed, arguments[len(shapes) :])), []
            if indexed or uses_indices(op):
                local = current_indices(b, AffineMap.identity(len(box.sizes)))
                indices = [offset + index for offset, index in zip(box.offsets, local)]
            for number, source in indexed.items():
                elements[number] = shaped.load(b, source, apply_map(op.maps[number], indices))
            return inline_body(b, op, elements, indices)

        return shaped.generic(b, pairs[: -len(op.outputs)], pairs[-len(op.outputs) :], body, op.iterators)
