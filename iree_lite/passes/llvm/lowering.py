"""The walk that lowers one function: what each value has become, and the table of rules for ops."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    MemRefType,
    NoneAttr,
    ShapedType,
    StridedLayoutAttr,
    VectorType,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from iree_lite.analysis.index import Index
from iree_lite.analysis.signature import Signature
from iree_lite.analysis.values import integers
from iree_lite.analysis.workgroups import Workgroups
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.heap import Heap
from iree_lite.passes.llvm.values import I32, I64, PTR, Type, Value
from iree_lite.passes.llvm.views import View, row_major
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.limits import MAX_LANES
from iree_lite.support.recursion import postorder
from iree_lite.target.elements import find_element
from iree_lite.target.machines import Options

Lowered = Value | Index | View
Rule = TypeVar("Rule", bound=Callable[..., Lowered | Sequence[Lowered] | None])

RULES: dict[str, Callable[[Lowering, Any], Lowered | Sequence[Lowered] | None]] = {}


def lowers(*names: str) -> Callable[[Rule], Rule]:
    """Make a function the rule for these ops. It returns what their results become."""

    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


class Unsupported(Exception):
    """Why the op at hand cannot be lowered."""


def cannot_lower(op: Operation, reason: object) -> CompileError:
    return CompileError(op, f"cannot convert '{op.name}' to the LLVM dialect: {reason}")


def llvm_type(type: Any) -> Type:
    """The type of a scalar or a vector. A vector of any rank is flat, in row-major order."""
    if isinstance(type, VectorType):
        if type.element_count() > MAX_LANES:
            raise Unsupported(f"{type} has more than {MAX_LANES} lanes")
        return llvm_type(type.element_type).times(type.element_count())
    if type.name == "complex":
        raise Unsupported("it has complex values; run --split-complex first")
    if not isinstance(type, ShapedType) and (row := find_element(type)):
        is_native_float = row.kind == "float" and not row.is_emulated
        return Type(row.name if is_native_float else f"i{row.bits}")
    raise Unsupported(f"{type} is not supported{'; bufferize first' if type.name == 'tensor' else ''}")


def element_type(type: Any) -> Type:
    """The type of a memref's elements."""
    if not isinstance(type, MemRefType) or not isinstance(type.layout, NoneAttr | StridedLayoutAttr):
        raise Unsupported(f"{type} is not a memref with a rank and strides")
    if (row := find_element(type)) and row.kind == "complex":
        return Type(f"i{row.bits}")  # Only its size matters: elements are reached by `View.as_real`.
    if (element := llvm_type(type.element_type)).lanes:
        raise Unsupported(f"the elements of {type} are not scalars")
    return element


def field_types(types: Iterable[Attribute]) -> list[Type]:
    """What values are made of where they cross a block boundary: a memref is its descriptor's fields."""
    fields = []
    for type in types:
        is_memref = isinstance(type, MemRefType)
        fields += [PTR, PTR] + [I64] * (1 + 2 * type.get_num_dims()) if is_memref else [llvm_type(type)]
    return fields


def lanes_of(data: bytes, type: Type) -> tuple[int, ...]:
    """The bits of each element in a dense attribute's data."""
    return struct.unpack(f"<{len(data) // type.bytes}{' bh i   q'[type.bytes]}", data)


class Linker(Protocol):
    """What a function needs of the module around it."""

    def callee(self, call: Operation) -> tuple[str, Signature]: ...

    def variable(self, user: Operation) -> str | tuple[int, int]:
        """The name of a global, or else the number of a field of the context and an offset from that."""
        ...

    def declare(self, name: str, parameters: Sequence[Type], result: Type | None) -> None: ...

    def define(self, stem: str, b: Builder, result: Type | None) -> str:
        """Add a finished builder's code as a private function, and return its name."""
        ...


class Workgroup(NamedTuple):
    """One of the calls by which IREE's runtime runs a dispatch."""

    plan: Workgroups
    number: Value
    total: Value
    memory: Value


class Lowering:
    def __init__(self, b: Builder, linker: Linker, options: Options) -> None:
        self.b, self.linker, self.options = b, linker, options
        self.values: dict[SSAValue, Lowered] = {}
        self.blocks: dict[Block, tuple[Block, list[Value]]] = {}
        self.failure = b.new_block([I32])
        """Where to go with a status other than 0."""
        self.heap = Heap(b)
        """The live allocations, for `failure` to free."""
        self.stack_slots: dict[Operation, Value] = {}
        """The slot of each alloca, which all versions of the function's body share."""
        self.interface: Sequence[Value] = ()
        """In a dispatch, the tables of bindings and of push constants. Last comes the context, if any."""
        self.workgroup: Workgroup | None = None
        self.outlined: dict[Hashable, str] = {}
        """The functions that `outlining.py` has made for this one."""
        self.is_outlined = False
        self.streams = False
        """Whether there is a nontemporal store."""

    # Operands

    def value(self, operand: SSAValue) -> Value:
        lowered = self.values[operand]
        if isinstance(lowered, View):
            raise Unsupported("an operand is a memref")
        return self.b.index(lowered) if isinstance(lowered, Index) else lowered

    def index(self, operand: SSAValue) -> Index:
        lowered = self.values[operand]
        return (
            lowered if isinstance(lowered, Index) else self.b.form(self.b.resize(self.value(operand), "i64"))
        )

    def indices(self, operands: Iterable[SSAValue]) -> list[Index]:
        return [self.index(operand) for operand in operands]

    def view(self, operand: SSAValue) -> View:
        if not isinstance(lowered := self.values[operand], View):
            raise Unsupported(f"{operand.type} is not a memref")
        return lowered

    def merged(
        self, static: Sequence[int], dynamic: Iterable[SSAValue], marker: int = DYNAMIC_INDEX
    ) -> list[Index]:
        """A list of numbers in which each `marker` stands for the next operand."""
        operands = iter(dynamic)
        return [self.index(next(operands)) if n == marker else Index(n) for n in static]

    def mixed(self, op: Operation, names: Sequence[str], dynamic: Iterable[SSAValue]) -> list[list[Index]]:
        operands = iter(dynamic)
        return [self.merged(integers(op, name), operands) for name in names]

    def dense(self, type: Any, pointer: Value, dynamic_sizes: Iterable[Index] = ()) -> View:
        """Row-major elements at `pointer`, in memory that is not to be freed."""
        element, dynamic = element_type(type), iter(dynamic_sizes)
        sizes = [next(dynamic) if n == DYNAMIC_INDEX else Index(n) for n in type.get_shape()]
        strides = row_major(self.b, sizes)
        if any(n is not None and n != stride for n, stride in zip(type.get_strides() or (), strides)):
            raise Unsupported(f"{type} is not row-major")
        offset = type.get_offset() or 0
        aligned = self.b.advance(pointer, -offset * element.bytes)
        return View(element, self.b.constant(0, PTR), aligned, Index(offset), sizes, strides)

    def pack(self, values: Iterable[Lowered]) -> list[Value]:
        fields = []
        for value in values:
            if isinstance(value, View):
                numbers = (value.offset, *value.sizes, *value.strides)
                fields += [value.allocated, value.aligned, *map(self.b.index, numbers)]
            else:
                fields.append(self.b.index(value) if isinstance(value, Index) else value)
        return fields

    def fields(self, operands: Iterable[SSAValue]) -> list[Value]:
        return self.pack(self.values[operand] for operand in operands)

    def unpack(self, types: Iterable[Attribute], fields: Iterable[Value]) -> list[Lowered]:
        values, rest = [], iter(fields)
        for type in types:
            if isinstance(type, MemRefType):
                allocated, aligned, rank = next(rest), next(rest), type.get_num_dims()
                offset, *numbers = (self.b.form(next(rest)) for _ in range(1 + 2 * rank))
                view = View(element_type(type), allocated, aligned, offset, numbers[:rank], numbers[rank:])
                values.append(view.conformed(self.b, type))
            else:
                values.append(next(rest))
        return values

    # Effects

    def call_library(self, name: str, arguments: Sequence[Value], result: Type | None) -> list[Value]:
        self.linker.declare(name, [argument.type for argument in arguments], result)
        return self.b.call(name, arguments, result)

    def require(self, condition: Value, status: Value | int) -> None:
        """Leave the function with `status` unless `condition` holds."""
        success, failure = Block(), Block()
        self.b.fork(condition, success, failure)
        self.b.enter(failure)
        self.b.jump(self.failure[0], [self.b.constant(status, I32) if isinstance(status, int) else status])
        self.b.enter(success)

    def leave(self, value: Value) -> None:
        if self.streams:
            sizes = {"operandSegmentSizes": (0, 0), "op_bundle_sizes": ()}
            self.b.emit("call_intrinsic", [], None, (), intrin="llvm.x86.sse.sfence", **sizes)
        self.b.emit("return", [value])

    # The walk

    def op(self, op: Operation) -> None:
        outer, self.b.location = self.b.location, op.location
        try:
            if op.name not in RULES:
                raise Unsupported("no rule lowers it")
            results = RULES[op.name](self, op)
        except Unsupported as reason:
            raise cannot_lower(op, reason) from None
        if results is not None:
            self.values.update(zip(op.results, [results] if isinstance(results, Lowered) else results))
        self.b.location = outer

    def block(self, block: Block, arguments: Iterable[Lowered]) -> Operation:
        """Lower a block where the builder stands, up to its terminator, which is returned."""
        self.values.update(zip(block.args, arguments))
        self.heap.carry({each: self.view(each).allocated for each in block.args if each in self.heap.slots})
        *body, terminator = block.ops
        for op in body:
            self.op(op)
        return terminator

    def region(
        self, region: Region, arguments: Iterable[Lowered], types: Sequence[Attribute]
    ) -> list[Lowered]:
        """Lower a region where the builder stands, and give the values that it yields or returns."""
        entry, *others = _in_dominance_order(region)
        end = self.block(entry, arguments)
        if not end.successors:
            return [self.values[operand] for operand in end.operands]
        self.blocks.update({block: self.b.new_block(field_types(block.arg_types)) for block in others})
        after, results = self.b.new_block(field_types(types))
        self.op(end)
        for block in others:
            target, fields = self.blocks[block]
            self.b.enter(target)
            with self.b.scope():
                end = self.block(block, self.unpack(block.arg_types, fields))
                if end.successors:
                    self.op(end)
                else:
                    self.b.jump(after, self.fields(end.operands))
        self.b.enter(after)
        return self.unpack(types, results)


def _in_dominance_order(region: Region) -> list[Block]:
    """The blocks that can be reached, in reverse postorder."""

    def successors(block: Block) -> Iterator[Block]:
        return reversed(block.last_op.successors if block.last_op else ())

    return list(postorder([region.blocks[0]], successors))[::-1]


def segments(op: Operation) -> list[Sequence[SSAValue]]:
    """An op's operands, in the groups that `operandSegmentSizes` gives."""
    sizes: Any = op.get_attr_or_prop("operandSegmentSizes")
    operands = iter(op.operands)
    return [[next(operands) for _ in range(size)] for size in sizes.get_values()]
