"""The one access model: a read is a base, a stride along the lanes, and bounds that say where it is valid.

    stride 0        a scalar, broadcast where a vector is needed
    stride 1        a contiguous load
    stride -1       a contiguous load with the lanes, and so the mask, in reverse, then a shuffle
    stride 1 / n    a shorter load, then a shuffle that repeats each element (the bytes of packed elements)
    anything else   a gather

Operands, `tensor.extract`, loop tails and pads all come here. An operand has two more ways to avoid
a gather: every other lane of two loads, and a register transpose when its neighbours are read too.
"""

from collections.abc import Sequence
from functools import partial

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.access import Access, Border, Position, contiguous_axis, resolve
from iree_lite.analysis.index import Index, linearize, minimum
from iree_lite.analysis.lanewise import effects_of, is_speculatable
from iree_lite.analysis.values import bytes_of, constant_of, element_of, is_array, is_tensor, static_shape
from iree_lite.dialects.upstream import tensor, vector
from iree_lite.extensions import extension_of
from iree_lite.passes.codegen.body import Body
from iree_lite.passes.codegen.lanes import (
    ONE_LANE,
    Lanes,
    in_lane,
    known_lanes,
    lane_stride,
    mask_of,
    value_of,
    varies,
)
from iree_lite.passes.codegen.transposes import rows_to_columns
from iree_lite.passes.schedule.elementwise import transpose_columns
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder, vector_type


def _moving_axis(source: SSAValue, position: Position) -> tuple[int, int] | None:
    """The axis and the stride, if the lanes only move evenly along the contiguous axis."""
    strides, shape = [lane_stride(index) for index in position], static_shape(source)
    moving = [axis for axis, stride in enumerate(strides) if stride != 0]
    if len(moving) != 1 or (stride := strides[moving[0]]) is None:
        return None
    return (moving[0], stride) if all(size == 1 for size in shape[moving[0] + 1 :]) else None


def _repeats(position: Position, axis: int, width: int) -> int | None:
    """If the lanes walk along one axis and read each element a few times, as `j / 2` does: how often."""
    if any(varies(index) for other, index in enumerate(position) if other != axis):
        return None
    first, *others = (in_lane([position[axis]], lane)[0] for lane in range(width))
    if varies(first):
        return None
    steps = [0, *((other - first).constant for other in others)]
    repeats = steps.count(0)
    is_even = repeats > 1 and steps == [lane // repeats for lane in range(width)]
    return repeats if is_even else None


class Reader:
    """Reads for one register tile.

    `assumed` are forms that are known not to be negative in it. Of the operand `beyond`, it reads only the
    border of the outermost pad.
    """

    def __init__(
        self,
        b: Builder,
        notes: dict[tuple[Operation, str], None],
        assumed: Sequence[Index] = (),
        beyond: int | None = None,
    ) -> None:
        self.b, self.notes, self.assumed, self.beyond = b, notes, assumed, beyond
        self._neighbours: dict[tuple[SSAValue, Position, Lanes], set[int]] = {}

    def resolve(self, source: SSAValue, position: Sequence[Index], lanes: Lanes) -> Access:
        """Follow a read back through views, and keep only the bounds that `assumed` does not settle."""

        def may_enter(op: Operation, inner: Position) -> bool:
            if extension_of(op):  # A pad. With several lanes, its border is computed for all of them.
                return lanes.width == 1 or is_speculatable(op.regions[0].block)
            return not isinstance(op, tensor.CollapseShapeOp) or None not in map(lane_stride, inner)

        access = resolve(source, position, self.b.facts, may_enter)
        borders = [
            Border(border.pad, border.position, bounds)
            for border in access.borders
            if (
                bounds := tuple(
                    f for f in border.bounds if not any((f - known).low >= 0 for known in self.assumed)
                )
            )
        ]
        return Access(access.source, access.position, tuple(borders))

    def extract(self, lanes: Lanes, op: tensor.ExtractOp, position: list[Index]) -> SSAValue:
        value, how = self._read(self.resolve(op.operands[0], position, lanes), lanes, is_operand=False)
        self.notes[op, f"read by {how}"] = None
        return value

    def expect(self, source: SSAValue, position: Position, lanes: Lanes) -> None:
        """Announce an operand's read, so that reads of neighbouring elements can share a transpose."""
        axis = contiguous_axis(source)
        if axis is not None and any(varies(index) for index in position[:axis]):
            key = source, _moved(position, axis, -position[axis].offset), lanes
            self._neighbours.setdefault(key, set()).add(position[axis].offset)

    def operand(
        self, op: Operation, number: int, source: SSAValue, position: Position, lanes: Lanes
    ) -> SSAValue:
        def read() -> SSAValue:
            access = self.resolve(source, position, lanes)
            if number == self.beyond and access.borders:
                return self._border(access.borders[0], lanes)
            is_gather = any(map(varies, access.position)) and not _moving_axis(access.source, access.position)
            if is_gather and lanes.live == 1:
                # A transpose of one row is splats of its lanes, and LLVM has been seen to mix those up.
                return self.operand(op, number, source, in_lane(position, 0), lanes)
            value, how = (
                self._read_by_transpose(source, position, lanes) if is_gather else None,
                "register transposes",
            )
            if value is None:
                value, how = self._read(access, lanes)
            first = op.operands.index(source) if source in op.operands else number  # One note for all taps.
            self.notes[op, f"operand {first} is read by {how}"] = None
            return value

        return self.b.shared((self, source, position, lanes), read)

    def _read_by_transpose(self, source: SSAValue, position: Position, lanes: Lanes) -> SSAValue | None:
        """Read a short row for each lane, and transpose them into a vector for each column.

        Returns the column at `position`, or None if no read of a neighbouring column was announced.
        """
        if (axis := contiguous_axis(source)) is None or None in map(lane_stride, position):
            return None
        offset = position[axis].offset
        base = _moved(position, axis, -offset)
        wanted = self._neighbours.get((source, base, lanes), set())
        first, last = offset, offset
        while first - 1 in wanted:
            first -= 1
        while last + 1 in wanted:
            last += 1
        if first == last:
            return None
        size = transpose_columns(lanes.width, bytes_of(source.type), last + 1 - first)
        # The block that holds this column. The last block moves back, to stay within the wanted columns.
        start = max(first, min(offset - (offset - first) % size, last + 1 - size))
        row_lanes = Lanes(size, Index(min(size, last + 1 - start)))

        def read_row(lane: int) -> SSAValue:
            at = _moved(in_lane(base, minimum(lane, lanes.live - 1)), axis, row_lanes.number + start)
            key = self, source, at, row_lanes
            return self.b.shared(
                key, lambda: self.b.splat(self._read(self.resolve(source, at, row_lanes), row_lanes)[0], size)
            )

        keys = [
            (self, source, _moved(base, axis, start + column), lanes)
            for column in range(row_lanes.live.offset)
        ]
        columns = rows_to_columns(self.b, [read_row(lane) for lane in range(lanes.width)])
        for key, column in zip(keys, columns):  # Later reads of the other columns find them here.
            self.b.shared(key, lambda column=column: column)
        return columns[offset - start]

    def _read(self, access: Access, lanes: Lanes, is_operand: bool = True) -> tuple[SSAValue, str]:
        """The scalar or vector at an access, and a few words for a remark on how it is read.

        A masked load supplies the innermost pad's value. Pads with other values are selected in afterwards.
        An operand, unlike a `tensor.extract`, may be read in lanes past the end of the loop.
        """
        b, width = self.b, lanes.width
        # All lanes may read one element, as through a broadcast, and yet differ in the value of a pad.
        pad_indices = [
            index
            for border in access.borders
            for index, argument in zip(border.position, border.pad.region.block.args)
            if argument.first_use
        ]
        if not any(map(varies, (*access.position, *access.bounds, *pad_indices))):
            return self._scalar(access), "a broadcast" if width > 1 else "a scalar load"
        pad_values = [self._border(border, lanes) for border in access.borders]
        element = element_of(access.source.type)
        innermost_is_scalar = bool(pad_values) and pad_values[-1].type == element
        masked_fill = pad_values[-1] if innermost_is_scalar else b.constant(0, element)
        value, how = self._vector(access, lanes, masked_fill, is_operand)

        load_supplies_value = bool(access.position)  # A scalar source has no position, and no masked load.
        for border, pad_value in reversed(list(zip(access.borders, pad_values))):
            load_supplies_value = load_supplies_value and _same(pad_value, masked_fill)
            if not load_supplies_value and (inside := mask_of(b, border.bounds, width)) is not None:
                value = b.select(inside, b.splat(value, width), b.splat(pad_value, width))
        return value, how

    def _border(self, border: Border, lanes: Lanes) -> SSAValue:
        """The value that a pad's region yields at a position."""
        block, extract = border.pad.region.block, partial(self.extract, lanes)
        return Body(self.b, block, lanes, (), border.position.__getitem__, extract).run(effects_of(block))[0]

    def _scalar(self, access: Access) -> SSAValue:
        """One element, with a branch for each pad whose border it may be on."""
        b, source = self.b, access.source
        if any(bound.high < 0 for border in access.borders[:1] for bound in border.bounds):
            return self._border(access.borders[0], ONE_LANE)
        if access.borders:
            outer, rest = access.borders[0], Access(source, access.position, access.borders[1:])
            inside = b.all_nonnegative(outer.bounds)
            return b.branch(inside, lambda: [self._scalar(rest)], lambda: [self._border(outer, ONE_LANE)])[0]
        if is_array(source):
            return shaped.load(b, source, access.position)
        known = constant_of(source)  # A fill's constant may be inside its body.
        return b.constant(known, source.type) if known is not None and known == known else source

    def _vector(
        self, access: Access, lanes: Lanes, padding: SSAValue, is_operand: bool
    ) -> tuple[SSAValue, str]:
        """The elements, with `padding` in the lanes that are on a border."""
        b, source, position, width = self.b, access.source, access.position, lanes.width
        if not position:
            return self._scalar(Access(source, (), ())), "a broadcast"
        bounds = [*access.bounds, *lanes.bounds]
        sizes = b.facts.shape(source)
        if is_operand and all(at.low >= 0 and (size - at).low > 0 for at, size in zip(position, sizes)):
            bounds = access.bounds  # Lanes past the tail are within the source, and nothing looks at them.
        masked = "masked " if any(bound.low < 0 for bound in bounds) else ""
        axis, stride = _moving_axis(source, position) or (-1, None)

        def load(position: Sequence[Index], bounds: Sequence[Index]) -> SSAValue:
            if not any(known_lanes(bounds, width)):
                return b.splat(padding, width)
            mask = mask_of(b, bounds, width)
            return shaped.read_row(b, source, in_lane(position, 0), width, mask, padding, axis)

        if stride == 1:
            return load(position, bounds), f"a {masked}contiguous load"
        if stride == -1:
            flipped = width - 1 - lanes.number
            row = load(in_lane(position, flipped), in_lane(bounds, flipped))
            return b.shuffle(row, row, range(width - 1, -1, -1)), f"a {masked}contiguous load and a reversal"
        if stride == 2 and is_operand and None not in map(lane_stride, bounds):
            # The second load starts one early, so that neither goes beyond the elements that are wanted.
            # An element in between is read only if the lanes on both sides of it are valid.
            def half(shift: int) -> SSAValue:
                sides = [in_lane(bounds, (lanes.number + shift + up) // 2) for up in (0, 1)]
                return load(_moved(position, axis, shift), [*sides[0], *sides[1]])

            picks = [lane * 2 + (lane * 2 >= width) for lane in range(width)]
            return b.shuffle(half(0), half(width - 1), picks), f"two {masked}contiguous loads and a shuffle"
        axis = contiguous_axis(source) or 0
        if (repeats := _repeats(position, axis, width)) and not masked:
            row = shaped.read_row(b, source, in_lane(position, 0), -(-width // repeats), None, padding, axis)
            picks = [lane // repeats for lane in range(width)]
            return b.shuffle(row, row, picks), "a contiguous load and a shuffle"
        return self._gather(
            source, position, mask_of(b, bounds, width), b.splat(padding, width)
        ), f"a {masked}gather"

    def _gather(
        self, source: SSAValue, position: Position, mask: SSAValue | None, padding: SSAValue
    ) -> SSAValue:
        b, [width] = self.b, static_shape(padding)
        base = [Index() if varies(index) else index for index in position]
        offsets = linearize([index - start for index, start in zip(position, base)], b.facts.shape(source))
        mask = b.constant(1, vector_type(i1, width)) if mask is None else mask
        operands = [source, *map(b.index, base), b.splat(value_of(b, offsets, width), width), mask, padding]
        if is_tensor(source):
            return b.pure(vector.GatherOp, operands, padding.type)
        return b.create(vector.GatherOp, operands, [padding.type]).results[0]


def _moved(position: Position, axis: int, distance: Index | int) -> Position:
    return (*position[:axis], position[axis] + distance, *position[axis + 1 :])


def _same(first: SSAValue, second: SSAValue) -> bool:
    known = constant_of(first)
    if known is None or known != known:
        return first is second
    return first.type == second.type and repr(known) == repr(constant_of(second))
