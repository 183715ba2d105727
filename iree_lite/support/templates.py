"""Reading an op by its likeness to an earlier one. A network repeats each op once for every layer.

    %7 = arith.mulf %5, %6 : f32        has the template        %_ = arith.mulf %_, %_ : f32

A text that differs from a template's only in the names of its values gives the same op on other operands.
Whatever does not fit exactly is left to the parser, so a template never reports an error.
"""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.traits import IsolatedFromAbove

from iree_lite.support.lexer import SUFFIX

VALUE_NAME = re.compile(f"%({SUFFIX})", re.ASCII)

Scope = Mapping[str, Sequence[SSAValue]]
"""The values that each name stands for."""
Offsets = dict[Operation | SSAValue, int]
"""Where in the text the name of an op is, or the name that defines a value."""


class NotRepeatable(Exception):
    """An op's text might not mean the same with other names."""


class _Place(NamedTuple):
    """A place in an op's text: how many names come before it, and how far it is from the last of them."""

    names: int
    distance: int


class _Value(NamedTuple):
    type: Attribute
    place: _Place | None


class _Block(NamedTuple):
    arguments: Sequence[_Value]
    ops: "Sequence[_Op]"


class _Op(NamedTuple):
    cls: type[Operation]
    operands: Sequence[int]
    """Values have numbers: first those from outside, then the others in the order of their definitions."""
    results: Sequence[_Value]
    properties: Mapping[str, Attribute]
    attributes: Mapping[str, Attribute]
    regions: Sequence[Sequence[_Block]]
    place: _Place | None
    """None in a body that is not written out."""


def _first_mentions(names: Sequence[str]) -> list[int]:
    """For each name, where in the list it first appears."""
    first: dict[str, int] = {}
    return [first.setdefault(name, number) for number, name in enumerate(names)]


class _Describer:
    """Describes an op without its names and operands, so that later changes to it do not matter."""

    def __init__(self, outside: Sequence[SSAValue], starts: Sequence[int], offsets: Offsets) -> None:
        self.numbers = {value: number for number, value in enumerate(outside)}
        self.starts, self.offsets = starts, offsets

    def _place(self, part: Operation | SSAValue) -> _Place | None:
        if (offset := self.offsets.get(part)) is None:
            return None
        names = bisect_right(self.starts, offset) - 1
        return _Place(names, offset - self.starts[names])

    def _defined(self, values: Sequence[SSAValue]) -> list[_Value]:
        for value in values:
            self.numbers[value] = len(self.numbers)
        return [_Value(value.type, self._place(value)) for value in values]

    def _block(self, block: Block) -> _Block:
        if block.name_hint:
            raise NotRepeatable
        return _Block(self._defined(block.args), [*map(self.op, block.ops)])

    def op(self, op: Operation) -> _Op:
        looks_ahead = op.successors or any(operand not in self.numbers for operand in op.operands)
        if looks_ahead or op.has_trait(IsolatedFromAbove) or hasattr(op, "modernized"):
            raise NotRepeatable
        operands = [self.numbers[operand] for operand in op.operands]
        regions = [[*map(self._block, region.blocks)] for region in op.regions]
        results = self._defined(op.results)
        return _Op(
            type(op), operands, results, {**op.properties}, {**op.attributes}, regions, self._place(op)
        )


class Repeat:
    """An op that was made from a template."""

    def __init__(
        self, op: _Op, names: list[str], starts: list[int], outside: list[SSAValue], length: int
    ) -> None:
        self._names, self._starts, self._values = names, starts, outside
        self.end = starts[-1] + length
        self.op_offsets: dict[Operation, int] = {}
        self.value_offsets: dict[SSAValue, int] = {}
        self.op = self._op(op)
        self.results: dict[str, list[SSAValue]] = {}
        """By their names."""
        for result, (_, place) in zip(self.op.results, op.results):
            if place:
                self.results.setdefault(names[place.names], []).append(result)

    def _define(self, values: Sequence[SSAValue], described: Sequence[_Value]) -> None:
        self._values += values
        for value, (_, place) in zip(values, described):
            if place:
                self.value_offsets[value] = self._starts[place.names] + place.distance
                if not (name := self._names[place.names]).isdigit():
                    value.name_hint = name

    def _block(self, described: _Block) -> Block:
        block = Block(arg_types=[argument.type for argument in described.arguments])
        self._define(block.args, described.arguments)
        block.add_ops(map(self._op, described.ops))
        return block

    def _op(self, described: _Op) -> Operation:
        op = described.cls.create(
            operands=[self._values[number] for number in described.operands],
            result_types=[result.type for result in described.results],
            properties=described.properties,
            attributes=described.attributes,
            regions=[Region([*map(self._block, blocks)]) for blocks in described.regions],
        )
        self._define(op.results, described.results)
        if place := described.place:
            self.op_offsets[op] = self._starts[place.names] + place.distance
        return op


class Template:
    def __init__(
        self, op: Operation, text: str, span: range, ahead: str, scope: Scope, offsets: Offsets
    ) -> None:
        """Of an op that was just read from that span. `ahead` is what told the parser that it ends there.

        Raises NotRepeatable.
        """
        parts = VALUE_NAME.split(text[span.start : span.stop])
        pieces, names = parts[::2], parts[1::2]
        if any(piece.count('"') % 2 or "\\" in piece or "//" in piece for piece in pieces):
            raise NotRepeatable  # What looks like a name may be in a string or a comment.
        self._pieces, self._tail, self._ahead = pieces[:-1], pieces[-1], ahead
        self._mentions = _first_mentions(names)

        visible = {number: scope.get(names[number], ()) for number in self._mentions}
        outside = {number: [x for x in values if x.owner is not op] for number, values in visible.items()}
        self._types = {number: [value.type for value in values] for number, values in outside.items()}
        """Of what each name stands for before the op. One that the op defines must stand for nothing."""

        starts = [span.start, *(name.end() for name in VALUE_NAME.finditer(text, span.start, span.stop))]
        self._op = _Describer([x for values in outside.values() for x in values], starts, offsets).op(op)

    def repeat(self, text: str, start: int, scope: Scope) -> Repeat | None:
        """The op that starts here, if its text fits."""
        names: list[str] = []
        starts = [start]
        for piece in self._pieces:
            name = text.startswith(piece, starts[-1]) and VALUE_NAME.match(text, starts[-1] + len(piece))
            if not name:
                return None
            names.append(name[1])
            starts.append(name.end())
        if (
            not text.startswith(self._tail + self._ahead, starts[-1])
            or _first_mentions(names) != self._mentions
        ):
            return None

        outside: list[SSAValue] = []
        for number, types in self._types.items():
            values = scope.get(names[number], ())
            if [value.type for value in values] != types:
                return None
            outside += values
        return Repeat(self._op, names, starts, outside, len(self._tail))
