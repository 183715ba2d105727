"""Compute on tensors that IREE laid out in tiles, without first copying them into row-major order.

    matmul(%a[m, k], %b[k, n])   =>   generic(%a[m1, k, m0, 0], %b[n1, k, n0, 0]) outs([m1, m0, n1, n0])

An op that reads such a tensor has its loops split into tiles too, and so has each op that uses its results.
Each of these tensors also gets a plain form, for the ops that cannot be split. Most of those end up unused.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import DenseArrayBase, i64
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from iree_lite.analysis.index import Index
from iree_lite.analysis.structured import domain, on_tensors, plain_dim
from iree_lite.analysis.values import Slice, element_of, is_tensor
from iree_lite.dialects.encoding import Tiles
from iree_lite.dialects.upstream import linalg, tensor
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase
from iree_lite.rewrite.generics import Access, accesses, current_indices, why_pinned
from iree_lite.rewrite.splitting import LoopSplit

Part = tuple[int, bool]
"""An axis of the plain tensor, and whether this is the position within a tile rather than which tile."""

_MAY_TRAP = ("divsi", "divui", "remsi", "remui", "ipowi")


@dataclass(frozen=True)
class InTiles:
    """A tensor as tiles. What fills up the last tile along an axis may be anything."""

    value: SSAValue
    parts: Sequence[Part]
    """What each axis of `value` is."""
    tile: Sequence[int]
    """The size of a tile along each plain axis."""

    def access(self, loops: int, indices: dict[Part, int]) -> Access:
        """The value, with each part indexed by the given loop. A part that has none is of size 1."""
        results = (
            AffineExpr.dimension(indices[p]) if p in indices else AffineExpr.constant(0) for p in self.parts
        )
        return self.value, AffineMap(loops, 0, tuple(results))


def _parts(tiles: Tiles) -> list[Part]:
    return [*((axis, False) for axis in tiles.order), *((axis, True) for axis in tiles.axes)]


def _part_sizes(parts: Sequence[Part], tile: Sequence[int], sizes: Sequence[Index]) -> list[Index]:
    return [Index(tile[axis]) if within else sizes[axis].ceildiv(tile[axis]) for axis, within in parts]


def _tile(tiles: Tiles) -> list[int]:
    return [tiles.size_along(axis) for axis in range(len(tiles.order))]


def tiled_sizes(tiles: Tiles, sizes: Sequence[Index]) -> list[Index]:
    """The shape in memory of a tensor of these sizes."""
    return _part_sizes(_parts(tiles), _tile(tiles), sizes)


def _split_parts(tile: Sequence[int]) -> list[Part]:
    """The axes of a row-major tensor whose tiled axes are each split in two."""
    return [
        (axis, within) for axis, size in enumerate(tile) for within in (False, True) if size > 1 or not within
    ]


def _is_safe_on_padding(op: linalg.StructuredOp) -> bool:
    names = [inner.name for inner in op.body.block.ops][:-1]
    return all(name.startswith(("arith.", "math.")) and not name.endswith(_MAY_TRAP) for name in names)


class TiledValues:
    def __init__(self) -> None:
        self.known: dict[SSAValue, InTiles] = {}
        """By the plain form."""

    def unpack(self, b: Builder, packed: SSAValue, tiles: Tiles, sizes: Sequence[Index]) -> SSAValue:
        """The plain form of what was loaded. It is one generic, so its consumer can tile it."""
        tile, each = _tile(tiles), AffineMap.identity(len(sizes))

        def element(_: list[SSAValue]) -> list[SSAValue]:
            point = current_indices(b, each)
            which_tile = [point[axis] // tile[axis] for axis in tiles.order]
            within_tile = [point[axis] % tile[axis] for axis in tiles.axes]
            return [shaped.load(b, packed, [*which_tile, *within_tile])]

        [plain] = shaped.generic(
            b, [], [(shaped.empty(b, sizes, element_of(packed.type)), each)], element
        ).results
        self.known[plain] = InTiles(packed, _parts(tiles), tile)
        return plain

    def pack(self, b: Builder, plain: SSAValue, tiles: Tiles, sizes: Sequence[Index]) -> SSAValue:
        """What to store for a tensor of these sizes: its tiles, filled up with zeros."""
        if (source := self.known.get(plain)) is not None and all(
            old == new or (new == 1 and size % old == 0)
            for old, new, size in zip(source.tile, _tile(tiles), sizes)
        ):
            return _retiled(b, source, tiles, sizes)
        element = element_of(plain.type)
        packed = shaped.empty(b, tiled_sizes(tiles, sizes), element)
        lists = {
            "inner_dims_pos": tiles.axes,
            "static_inner_tiles": tiles.sizes,
            "outer_dims_perm": tiles.order,
        }
        properties = {name: DenseArrayBase.from_list(i64, numbers) for name, numbers in lists.items()}
        operands = [shaped.fitted(b, plain, sizes), packed, b.constant(0, element)]
        segments = shaped.segments(1, 1, 1, 0)
        return b.pure(linalg.PackOp, operands, packed.type, operandSegmentSizes=segments, **properties)

    def _loop_tiles(self, op: linalg.StructuredOp, sizes: Sequence[Index]) -> list[int] | None:
        """The tile size of each loop, or None if the op cannot be split to match its operands."""
        dims = [[plain_dim(expr) for expr in indexing.results] for indexing in op.maps]
        if (
            why_pinned(op)
            or not on_tensors(op)
            or any(None in each or len(set(each)) < len(each) for each in dims)
        ):
            return None
        wanted = {
            (dim, size)
            for operand, each in zip(op.operands, dims)
            if operand in self.known
            for dim, size in zip(each, self.known[operand].tile)
        }
        if len(dict(wanted)) < len(wanted):
            return None
        tile = [dict(wanted).get(dim, 1) for dim in range(len(sizes))]
        ragged = [kind for kind, size, step in zip(op.iterators, sizes, tile) if size % step != 0]
        if ragged and (set(ragged) != {"parallel"} or not _is_safe_on_padding(op)):
            return None
        return tile

    def _in_tiles(self, b: Builder, value: SSAValue, tile: Sequence[int]) -> InTiles:
        if value in self.known:
            return self.known[value]
        parts, sizes, element = _split_parts(tile), b.facts.shape(value), element_of(value.type)
        shape = _part_sizes(parts, tile, sizes)
        if isinstance(value.owner, tensor.EmptyOp):
            return InTiles(shaped.empty(b, shape, element), parts, tile)
        if isinstance(fill := value.owner, linalg.FillOp) and fill.inputs[0].type == element:
            return InTiles(shaped.fill(b, fill.inputs[0], shaped.empty(b, shape, element)), parts, tile)
        rounded = [size.ceildiv(step) * step for size, step in zip(sizes, tile)]
        padded = shaped.pad(b, value, [Index()] * len(sizes), rounded, lambda _: b.constant(0, element))
        return InTiles(shaped.expand_shape(b, padded, _groups(parts), shape), parts, tile)

    def split(self, op: linalg.StructuredOp) -> None:
        """If an op reads tiles and can work on them as they are, replace it by one that does."""
        b = Builder(op)
        if not any(operand in self.known for operand in op.operands):
            return
        sizes = domain(op, b.facts)
        if (tile := self._loop_tiles(op, sizes)) is None:
            return
        halves = {dim: [sizes[dim].ceildiv(step), Index(step)] for dim, step in enumerate(tile) if step > 1}
        split = LoopSplit(op, halves)

        operands: list[Access] = []
        layouts: list[InTiles] = []
        for value, indexing in accesses(op):
            dims = [dim for dim in map(plain_dim, indexing.results) if dim is not None]
            if not is_tensor(value):
                operands.append((value, split.map(indexing)))
                continue
            layouts.append(self._in_tiles(b, value, [tile[dim] for dim in dims]))
            is_output = len(operands) >= len(op.inputs)
            if is_output:
                layouts[-1] = _row_major(b, layouts[-1])
            indices = {
                (axis, bool(n)): loop
                for axis, dim in enumerate(dims)
                for n, loop in enumerate(split.loops[dim])
            }
            operands.append(layouts[-1].access(split.count, indices))

        inputs, outputs = operands[: len(op.inputs)], operands[len(op.inputs) :]
        new = shaped.generic(b, inputs, outputs, lambda elements: split.trip(b, elements), split.iterators())
        for old, init, result, layout in zip(op.results, op.outputs, new.results, layouts[-len(outputs) :]):
            whole = shaped.collapse_shape(b, result, _groups(layout.parts))
            plain = shaped.cast(b, shaped.extract_slice(b, whole, Slice.whole(b.facts.shape(init))), old.type)
            self.known[plain] = InTiles(result, layout.parts, layout.tile)
            old.replace_all_uses_with(plain)
        erase(op)


def _groups(parts: Sequence[Part]) -> list[list[int]]:
    """For the parts of `_split_parts`, the positions of those that make up each plain axis."""
    return [
        [n for n, (other, _) in enumerate(parts) if other == axis] for axis, within in parts if not within
    ]


def _row_major(b: Builder, source: InTiles) -> InTiles:
    """The same tiles, in a tensor that collapses to the plain one."""
    parts = _split_parts(source.tile)
    if parts == source.parts:
        return source
    shape = dict(zip(source.parts, b.facts.shape(source.value)))
    output = shaped.empty(b, [shape[part] for part in parts], element_of(source.value.type))
    access = source.access(len(parts), {part: loop for loop, part in enumerate(parts)})
    copy = shaped.generic(b, [access], [(output, AffineMap.identity(len(parts)))], lambda xs: xs[:1])
    return InTiles(copy.results[0], parts, source.tile)


def _retiled(b: Builder, source: InTiles, tiles: Tiles, sizes: Sequence[Index]) -> SSAValue:
    """Copy tiles into a layout whose own are, along each axis, as large or of size 1."""
    loops: list[Part | None] = []  # None is an axis of size 1.
    groups: list[range] = []
    for axis, within in _parts(tiles):
        if tiles.size_along(axis) == source.tile[axis]:
            own = [(axis, within)]
        else:
            own = [None] if within else [(axis, False), (axis, True)]
        groups.append(range(len(loops), len(loops) + len(own)))
        loops += own
    indices = {part: loop for loop, part in enumerate(loops) if part is not None}
    shape = [Index(1) if part is None else _part_sizes([part], source.tile, sizes)[0] for part in loops]
    each, element = AffineMap.identity(len(loops)), element_of(source.value.type)

    def zero_padded(elements: list[SSAValue]) -> list[SSAValue]:
        value = elements[0]
        for axis, (size, step) in enumerate(zip(sizes, source.tile)):
            if size % step != 0:
                point = current_indices(b, each)
                index = point[indices[axis, False]] * step + point[indices[axis, True]]
                is_inside = b.cmpi("slt", b.index(index), b.index(size))
                value = b.select(is_inside, value, b.constant(0, element))
        return [value]

    output = shaped.empty(b, shape, element)
    copy = shaped.generic(b, [source.access(len(loops), indices)], [(output, each)], zero_padded)
    return shaped.collapse_shape(b, copy.results[0], groups)
