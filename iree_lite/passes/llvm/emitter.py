"""Emits the ops of one `llvm.func`, folding constants and sharing equal values as it goes.

Constants and index forms cost nothing until an op uses them, so no dead code is left behind.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from iree_lite.analysis.index import Index, Symbol, wrapped
from iree_lite.analysis.values import CMPF, CMPI
from iree_lite.dialects.upstream import llvm
from iree_lite.dialects.upstream.llvm_syntax import i32_array
from iree_lite.passes.llvm.values import I8, I64, PTR, Type, Value, literal, mlir_type

_FOLDS: dict[str, Callable[[int, int], int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor")},
    **{"and": operator.and_, "or": operator.or_, "intr.smin": min, "intr.smax": max},
}
_IDENTITIES = {"add": 0, "sub": 0, "or": 0, "xor": 0, "mul": 1, "and": -1, "sdiv": 1}


# How the Python value of a keyword argument of `Emitter.emit` becomes a property. The rest are i64.
_PROPERTIES: dict[str, Callable[[Any], Attribute]] = {
    **dict.fromkeys(("mask", "rawConstantIndices", "operandSegmentSizes", "op_bundle_sizes"), i32_array),
    **dict.fromkeys(("callee", "global_name"), builtin.SymbolRefAttr),
    **dict.fromkeys(("rw", "hint", "cache"), lambda number: builtin.IntegerAttr(number, 32)),
    "branch_weights": i32_array,
    "elem_type": mlir_type,
    "fastmathFlags": llvm.FastMathAttr,
    "intrin": builtin.StringAttr,
    "is_zero_poison": builtin.BoolAttr.from_bool,
    "nontemporal": lambda _: builtin.UnitAttr(),
}


@cache
def _property(name: str, value: Any) -> Attribute:
    return _PROPERTIES[name](value) if name in _PROPERTIES else builtin.IntegerAttr(value, builtin.i64)


class Emitter:
    def __init__(self, parameters: Sequence[Type], location: builtin.LocationAttr) -> None:
        self.location = location
        self.region = Region()
        self._serial = 0
        self._constants: dict[Hashable, Value] = {}
        self._shared: dict[Hashable, Value] = {}
        self._stored_constants: dict[Value, Value] = {}
        self.all_or_nothing: dict[Value, Value] = {}
        """For a mask whose lanes are all equal at run time, the scalar condition that sets them."""
        self.entry, self.parameters = self.new_block(parameters)
        """Holds the constants and the stack slots. It is the last block to be ended."""
        self.enter(self.entry)

    # Ops

    def _value(self, type: Type, ssa: SSAValue | None = None, known: tuple[int, ...] | None = None) -> Value:
        self._serial += 1
        return Value(type, self._serial, ssa, known)

    def _ssa(self, value: Value) -> SSAValue:
        if value.ssa is None:
            assert value.known is not None
            if value.type == PTR:
                op = llvm.OPS["mlir.zero"].create(result_types=[llvm.PTR], location=self.location)
            else:
                op = llvm.OPS["mlir.constant"].create(
                    result_types=[mlir_type(value.type)],
                    properties={"value": literal(value.type, value.known)},
                    location=self.location,
                )
            self.entry.add_op(op)
            value.ssa = op.results[0]
        return value.ssa

    def emit(
        self,
        name: str,
        operands: Sequence[Value],
        type: Type | None = None,
        successors: Sequence[Block] = (),
        **properties: Any,
    ) -> Operation:
        op = llvm.OPS[name].create(
            operands=[self._ssa(operand) for operand in operands],
            result_types=[mlir_type(type)] if type else (),
            properties={key: _property(key, value) for key, value in properties.items()},
            successors=successors,
            location=self.location,
        )
        self.block.add_op(op)
        return op

    def result(self, name: str, operands: Sequence[Value], type: Type, **properties: Any) -> Value:
        return self._value(type, self.emit(name, operands, type, **properties).results[0])

    def pure(self, name: str, operands: Sequence[Value], type: Type, **properties: Any) -> Value:
        key = (name, type, *operands, *properties.values())
        if (value := self._shared.get(key)) is None:
            value = self._shared[key] = self.result(name, operands, type, **properties)
        return value

    def call(self, callee: str, arguments: Sequence[Value], type: Type | None) -> list[Value]:
        sizes = {"operandSegmentSizes": (len(arguments), 0), "op_bundle_sizes": ()}
        op = self.emit("call", arguments, type, (), callee=callee, **sizes)
        return [self._value(type, op.results[0])] if type else []

    # Arithmetic

    def constant(self, value: int | Sequence[int], type: Type = I64) -> Value:
        """A scalar, a splat, or a vector of the listed lanes. A float is given by its bits."""
        bits = type.bits
        if isinstance(value, int):
            known = (wrapped(value, bits),) * (type.lanes or 1)
        else:
            known = tuple(wrapped(lane, bits) for lane in value)
        if (made := self._constants.get((type, known))) is None:
            made = self._constants[type, known] = self._value(type, None, known)
        return made

    def binary(self, name: str, lhs: Value, rhs: Value | int) -> Value:
        rhs = self.constant(rhs, lhs.type) if isinstance(rhs, int) else rhs
        if name in _FOLDS and lhs.known:
            if rhs.known:
                return self.constant(list(map(_FOLDS[name], lhs.known, rhs.known)), lhs.type)
            if name != "sub":
                lhs, rhs = rhs, lhs
        if rhs.known and name in _IDENTITIES and rhs.uniform == _IDENTITIES[name]:
            return lhs
        return self.pure(name, [lhs, rhs], lhs.type)

    def compare(self, predicate: str, lhs: Value, rhs: Value | int) -> Value:
        rhs = self.constant(rhs, lhs.type) if isinstance(rhs, int) else rhs
        type = lhs.type.of("i1")
        if lhs.type.is_float:
            return self.pure("fcmp", [lhs, rhs], type, predicate=CMPF.index(predicate))
        if lhs.known and rhs.known:
            test, mask = (
                getattr(operator, predicate[-2:]),
                2**lhs.type.bits - 1 if predicate[0] == "u" else -1,
            )
            return self.constant([test(a & mask, b & mask) for a, b in zip(lhs.known, rhs.known)], type)
        return self.pure("icmp", [lhs, rhs], type, predicate=CMPI.index(predicate))

    def select(self, condition: Value, then: Value, otherwise: Value) -> Value:
        if condition.uniform is not None or then is otherwise:
            return then if condition.uniform else otherwise
        result = self.pure("select", [condition, then, otherwise], then.type)
        if then.type.element == "i1" and not condition.type.lanes and then.uniform and otherwise.uniform == 0:
            self.all_or_nothing[result] = condition
        return result

    def cast(self, name: str, value: Value, element: str) -> Value:
        type = value.type.of(element)
        if type == value.type:
            return value
        if value.known and name in ("sext", "zext", "trunc"):
            mask = 2**value.type.bits - 1 if name == "zext" else -1
            return self.constant([lane & mask for lane in value.known], type)
        return self.pure(name, [value], type)

    def resize(self, value: Value, element: str, extension: str = "sext") -> Value:
        """An integer at another width."""
        return self.cast(extension if Type(element).bits > value.type.bits else "trunc", value, element)

    # Vectors

    def splat(self, value: Value, lanes: int) -> Value:
        return self.shuffle(self.insert(value, self.constant(0, value.type.times(1)), 0), [0] * lanes)

    def extract(self, vector: Value, lane: Value | int) -> Value:
        lane = self.constant(lane) if isinstance(lane, int) else lane
        if vector.known and lane.known and 0 <= lane.known[0] < vector.type.lanes:
            return self.constant(vector.known[lane.known[0]], vector.type.times(0))
        return self.pure("extractelement", [vector, lane], vector.type.times(0))

    def insert(self, value: Value, vector: Value, lane: Value | int) -> Value:
        lane = self.constant(lane) if isinstance(lane, int) else lane
        if value.known and vector.known and lane.known:
            lanes = [value.known[0] if i == lane.known[0] else old for i, old in enumerate(vector.known)]
            return self.constant(lanes, vector.type)
        return self.pure("insertelement", [vector, value, lane], vector.type)

    def shuffle(self, first: Value, picks: Sequence[int], second: Value | None = None) -> Value:
        """Lanes picked from two vectors laid end to end, which may differ in length. -1 is any value."""
        second, split = second or first, first.type.lanes
        type = first.type.times(len(picks))
        if first.known and second.known:
            lanes = first.known + second.known
            return self.constant([lanes[pick] for pick in picks], type)
        if list(picks) == list(range(split)):
            return first
        if split != second.type.lanes:
            width = max(split, second.type.lanes)
            picks = [pick + width - split if pick >= split else pick for pick in picks]
            first, second = (
                self.shuffle(v, [i if i < v.type.lanes else -1 for i in range(width)])
                for v in (first, second)
            )
        return self.pure("shufflevector", [first, second], type, mask=tuple(picks))

    def blend(self, part: Value, whole: Value, positions: Sequence[int]) -> Value:
        """`whole`, with the lanes of `part` at `positions`."""
        picks = list(range(whole.type.lanes))
        for lane, position in enumerate(positions):
            picks[position] = whole.type.lanes + lane
        return self.shuffle(whole, picks, part)

    def concatenate(self, parts: Sequence[Value]) -> Value:
        if len(parts) == 1:
            return parts[0]
        low, high = self.concatenate(parts[: len(parts) // 2]), self.concatenate(parts[len(parts) // 2 :])
        return self.shuffle(low, range(low.type.lanes + high.type.lanes), high)

    # Index forms, whose atoms are i64 values

    def form(self, value: Value) -> Index:
        return Index(value.known[0]) if value.known else Index.of(Symbol(value))

    def index(self, form: Index | int) -> Value:
        """The value of a form. Older terms are summed first, so that LLVM can hoist them from loops."""
        form, total = Index.of(form), self.constant(0)
        terms: list[Any] = [(atom.key, factor) for atom, factor in form.terms.items()]  # pyright: ignore
        for value, factor in sorted(terms, key=lambda term: term[0].serial):
            total = self.binary("add", total, self.binary("mul", value, factor))
        return self.binary("add", total, form.offset)

    def product(self, lhs: Index, rhs: Index) -> Index:
        """Multiplies so that `(i + 1) * n` and `i * n` share their product."""
        if not (lhs.terms and rhs.terms):
            return lhs * rhs
        lhs_rest, rhs_rest = lhs - lhs.offset, rhs - rhs.offset
        factors = sorted([self.index(lhs_rest), self.index(rhs_rest)], key=lambda value: value.serial)
        return self.form(self.binary("mul", *factors)) + lhs_rest * rhs.offset + rhs * lhs.offset

    # Memory

    def advance(self, pointer: Value, count: Index | int, element: Type = I8) -> Value:
        """`pointer + count`. Addresses that differ by a constant share the rest."""
        count = Index.of(count)
        for part in (count - count.offset, count.offset):
            if part != 0:
                pointer = self.elements(pointer, self.index(part), element)
        return pointer

    def elements(self, pointer: Value, index: Value, element: Type) -> Value:
        """The address of an element, or a vector of addresses for a vector of indices."""
        inline = index.known and not index.type.lanes and abs(index.known[0]) < 2**28
        operands, raw = ([pointer], index.known) if inline else ([pointer, index], (llvm.DYNAMIC_OFFSET,))
        return self.pure(
            "getelementptr", operands, index.type.of("ptr"), rawConstantIndices=raw, elem_type=element
        )

    def load(self, pointer: Value, type: Type) -> Value:
        return self.result("load", [pointer], type, alignment=type.bytes)

    def store(self, value: Value, pointer: Value) -> None:
        self.emit("store", [value, pointer], alignment=value.type.bytes)

    def stack(self, size: int, alignment: int = 8) -> Value:
        """A new slot of `size` bytes in the function's frame."""
        block, self.block = self.block, self.entry
        slot = self.result("alloca", [self.constant(size)], PTR, elem_type=I8, alignment=alignment)
        self.block = block
        return slot

    def stored_constant(self, constant: Value) -> Value:
        """The address of a slot in the function's frame that holds a constant vector."""
        if constant not in self._stored_constants:
            slot = self.stack(constant.type.lanes * constant.type.bytes, alignment=16)
            block, self.block = self.block, self.entry
            self.store(constant, slot)
            self.block, self._stored_constants[constant] = block, slot
        return self._stored_constants[constant]

    # Blocks

    def new_block(self, types: Sequence[Type] = ()) -> tuple[Block, list[Value]]:
        block = Block(arg_types=[mlir_type(type) for type in types])
        return block, [self._value(type, argument) for type, argument in zip(types, block.args)]

    def enter(self, block: Block) -> None:
        self.region.add_block(block)
        self.block = block

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is built inside does not dominate what follows, and is not shared with it."""
        size = len(self._shared)
        yield
        while len(self._shared) > size:
            self._shared.popitem()
