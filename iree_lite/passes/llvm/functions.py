"""The C ABIs, from both sides: a function's entry and exit, and calls to it. See docs/c-abi.md."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue

from iree_lite.analysis.assertions import OUT_OF_MEMORY
from iree_lite.analysis.index import Index
from iree_lite.analysis.signature import Signature, is_scalar
from iree_lite.analysis.size_map import dynamic_sizes_map, has_size_map, size_arguments
from iree_lite.analysis.values import MAX_SIZE, is_static, static_shape
from iree_lite.analysis.workgroups import Workgroups
from iree_lite.backend import runtime_abi as abi
from iree_lite.passes.llvm.arithmetic import affine_value
from iree_lite.passes.llvm.builder import Builder
from iree_lite.passes.llvm.heap import Heap
from iree_lite.passes.llvm.lowering import (
    Linker,
    Lowered,
    Lowering,
    Unsupported,
    Workgroup,
    field_types,
    llvm_type,
    lowers,
)
from iree_lite.passes.llvm.memrefs import aligned, all_equal
from iree_lite.passes.llvm.values import I32, I64, PTR, Type, Value
from iree_lite.passes.llvm.views import View, extends_sign, from_memory, in_memory, to_memory
from iree_lite.rewrite.views import ALIGNMENT
from iree_lite.target.elements import element
from iree_lite.target.machines import Options
from iree_lite.target.packing import packed_bits

# Values in memory: a descriptor, a vector, a scalar result, or a struct of several


def struct_layout(types: Sequence[Attribute]) -> Iterator[tuple[int, Type]]:
    """The offset of each field, as C would place it."""
    offset = 0
    for field in field_types(types):
        offset += -offset % field.bytes
        yield offset, field
        offset += field.bytes * (field.lanes or 1)


def _load(lower: Lowering, types: Sequence[Attribute], pointer: Value) -> list[Lowered]:
    b = lower.b
    stored = (
        (b.load(b.advance(pointer, offset), in_memory(field)), field)
        for offset, field in struct_layout(types)
    )
    return lower.unpack(types, [from_memory(b, value, field.element) for value, field in stored])


def _stored_fields(lower: Lowering, types: Sequence[Attribute], values: Sequence[Lowered]) -> list[Value]:
    """The fields of values, each extended to its C type."""
    return [
        to_memory(lower.b, field, extends_sign(type))
        for type, value in zip(types, values)
        for field in lower.pack([value])
    ]


def _store(lower: Lowering, types: Sequence[Attribute], values: Sequence[Lowered], pointer: Value) -> None:
    for (offset, _), field in zip(struct_layout(types), _stored_fields(lower, types, values)):
        lower.b.store(field, lower.b.advance(pointer, offset))


def struct_bytes(types: Sequence[Attribute]) -> int:
    return max(offset + field.bytes * (field.lanes or 1) for offset, field in struct_layout(types))


def _room(lower: Lowering, types: Sequence[Attribute]) -> Value:
    return lower.b.stack(struct_bytes(types))


# Parameters


def has_result_struct(signature: Signature) -> bool:
    return signature.kind == "ciface" and bool(signature.results) and not signature.returned


def c_type(signature: Signature) -> tuple[list[Type], Type | None]:
    """The parameters and the result of the function that C sees."""
    if signature.has_context:
        parameters, result = c_type(replace(signature, has_context=False))
        return [*parameters, PTR], result
    if signature.kind == "dispatch":
        if signature.arguments or signature.results:
            raise Unsupported("a function that uses bindings can have no arguments or results")
        return [PTR] * (3 if signature.workgroups else 2), I32
    if signature.kind == "native":
        if signature.results and not signature.returned:
            raise Unsupported(f"@{signature.name} needs llvm.emit_c_interface to return more than a scalar")
        parameters = [in_memory(field) for field in field_types(signature.arguments)]
    else:
        field_types(signature.arguments + signature.results)
        parameters = [in_memory(llvm_type(type)) if is_scalar(type) else PTR for type in signature.arguments]
    if signature.kind == "plain":
        parameters += [PTR] * len(signature.results)
    result = in_memory(llvm_type(signature.returned)) if signature.returned else None
    return [PTR] * has_result_struct(signature) + parameters, I32 if signature.has_status else result


def extension(type: Attribute) -> str | None:
    """How a scalar of fewer than 32 bits fills its register. Code that clang built relies on this."""
    if not is_scalar(type) or in_memory(llvm_type(type)).bits >= 32:
        return None
    return "signext" if element(type).has_signed_c_type else "zeroext"


def parameter_extensions(signature: Signature) -> list[str | None]:
    """The `extension` of each parameter of `c_type`."""
    extensions: list[str | None] = [None] * has_result_struct(signature)
    for type in signature.arguments:
        is_spread = signature.kind == "native" and isinstance(type, MemRefType)
        extensions += [None] * len(field_types([type])) if is_spread else [extension(type)]
    return extensions + [None] * (len(c_type(signature)[0]) - len(extensions))


def _is_bare(signature: Signature, position: int) -> bool:
    """Whether an argument that is a memref is passed as a pointer to its elements."""
    return signature.kind == "plain" or (signature.has_workspace and position == 0)


def _dynamic_sizes(
    lower: Lowering, function: Operation, signature: Signature, argument: BlockArgument
) -> list[Index]:
    """The sizes that a bare pointer lacks. Nothing asks for that of a workspace which C provides."""
    if has_size_map(function):
        symbols = lower.indices(size_arguments(function))
        return [
            affine_value(lower.b, expr, (), symbols)
            for expr in dynamic_sizes_map(function, argument.index).results
        ]
    if signature.kind == "plain" and not is_static(argument):
        raise Unsupported(f"the plain ABI cannot pass {argument.type}")
    return [Index(MAX_SIZE)] * static_shape(argument).count(DYNAMIC_INDEX)


def _receive(
    lower: Lowering, function: Operation, signature: Signature, parameters: Sequence[Value]
) -> list[Lowered]:
    """The arguments of a function. Scalars come first, since the sizes of the others may depend on them."""
    arguments = function.regions[0].blocks[0].args
    for argument, parameter in sorted(
        zip(arguments, parameters), key=lambda pair: not is_scalar(pair[0].type)
    ):
        type = argument.type
        if is_scalar(type):
            lower.values[argument] = from_memory(lower.b, parameter, llvm_type(type).element)
        elif isinstance(type, MemRefType) and _is_bare(signature, argument.index):
            lower.values[argument] = lower.dense(
                type, parameter, _dynamic_sizes(lower, function, signature, argument)
            )
        else:
            [lower.values[argument]] = _load(lower, [type], parameter)
    return [lower.values[argument] for argument in arguments]


def _send(lower: Lowering, signature: Signature, position: int, operand: SSAValue) -> list[Value]:
    type, value = operand.type, lower.values[operand]
    if isinstance(value, View) and _is_bare(signature, position):
        return [value.address(lower.b)]
    if is_scalar(type) or signature.kind == "native":
        return _stored_fields(lower, [type], [value])
    _store(lower, [type], [value], pointer := _room(lower, [type]))
    return [pointer]


@lowers("func.call")
def _call(lower: Lowering, op: Operation) -> list[Lowered]:
    b, (name, signature) = lower.b, lower.linker.callee(op)
    arguments = [field for pair in enumerate(op.operands) for field in _send(lower, signature, *pair)]
    if signature.kind == "dispatch":
        raise Unsupported("a dispatch is called from C only")
    groups = [[type] for type in op.result_types] if signature.kind == "plain" else []
    groups += [op.result_types] * has_result_struct(signature)
    slots = [_room(lower, group) for group in groups]
    arguments = arguments + slots if signature.kind == "plain" else slots + arguments
    returned = b.call(name, arguments + [*lower.interface[-1:]] * signature.has_context, c_type(signature)[1])
    if signature.has_status:
        lower.require(b.compare("eq", returned[0], 0), returned[0])
    if signature.returned:
        return [from_memory(b, returned[0], llvm_type(signature.returned).element)]
    results = [value for group, slot in zip(groups, slots) for value in _load(lower, group, slot)]
    lent = [view.allocated for view in map(lower.values.get, op.operands) if isinstance(view, View)]
    for result, view in zip(op.results, results):
        # A foreign function may return memory that is not the heap's, unless the program goes on to free it.
        is_freed = any(use.operation.name == "memref.dealloc" for use in result.uses)
        if isinstance(view, View) and (is_freed or not signature.imported):
            lower.heap.own(result, view.allocated, lent)
    return results


# Dispatches


@lowers("hal.interface.binding.subspan")
def _subspan(lower: Lowering, op: Any) -> View:
    b = lower.b
    if packed_bits(op.results[0].type, is_binding=True):
        raise Unsupported("its elements share bytes; run --unpack-elements first")
    binding = b.load(b.advance(lower.interface[0], op.binding_index, PTR), PTR)
    offset = lower.index(op.byte_offset) if op.byte_offset else 0
    view = lower.dense(type := op.results[0].type, b.advance(binding, offset), lower.indices(op.dynamic_dims))
    if type.get_offset() is not None:
        return view
    # A memref with a dynamic offset counts it from the start of the binding.
    elements = Index.of(offset) // view.stored.bytes
    return replace(view, aligned=b.advance(view.aligned, elements * -view.stored.bytes), offset=elements)


@lowers("hal.interface.constant.load")
def _push_constant(lower: Lowering, op: Any) -> Value:
    b, type = lower.b, llvm_type(op.results[0].type)
    word = b.load(b.advance(lower.interface[1], op.index, I32), I32)
    if type.is_float and type.bits != 32:
        raise Unsupported("a push constant has 32 bits")
    return b.cast("bitcast", word, type.element) if type.is_float else b.resize(word, type.element, "zext")


# Entry and exit


def _fail(lower: Lowering, has_status: bool) -> None:
    b, (block, [status]) = lower.b, lower.failure
    b.enter(block)
    if has_status:
        lower.heap.release(lambda pointer: lower.call_library("free", [pointer], None))
        lower.leave(status)
    else:
        b.emit("intr.trap", [])
        b.emit("unreachable", [])


def _specialized(
    lower: Lowering, body: Region, arguments: Sequence[Lowered], types: Sequence[Attribute]
) -> list[Lowered]:
    """Vector code gets a second version for when each unknown last stride is 1, free of tests for that."""
    strided = {
        n: a for n, a in enumerate(arguments) if isinstance(a, View) and a.strides and a.strides[-1].terms
    }
    strided = {n: view for n, view in strided.items() if view.sizes[-1] != 1}
    if not strided or not any(op.name.startswith("vector.transfer") for op in body.walk()):
        return lower.region(body, arguments, types)
    dense = {n: replace(view, strides=[*view.strides[:-1], Index(1)]) for n, view in strided.items()}
    fields = lower.b.branch(
        all_equal(lower.b, [view.strides[-1] for view in strided.values()], [1] * len(strided)),
        lambda: lower.pack(lower.region(body, [dense.get(n, a) for n, a in enumerate(arguments)], types)),
        lambda: lower.pack(lower.region(body, arguments, types)),
    )
    return lower.unpack(types, fields)


@contextmanager
def frame(lower: Lowering, code: Operation, has_status: bool) -> Iterator[None]:
    """The start of a function that runs the ops in `code`, and its way out after a failure."""
    b = lower.b
    lower.heap = Heap(b, None if lower.workgroup else code)
    b.enter(start := Block())
    with b.scope():
        lower.heap.clear()
        yield
    if lower.failure[0].uses:
        _fail(lower, has_status)
    b.block = b.entry
    b.jump(start)


def _enter_workgroup(lower: Lowering, plan: Workgroups) -> None:
    b, (_, dispatch, workgroup) = lower.b, lower.b.parameters

    def field(state: Value, offset: int, type: Type) -> Value:
        value = b.load(b.advance(state, offset), type)
        return value if type == PTR else b.cast("zext", value, "i64")

    lower.interface = [field(dispatch, offset, PTR) for offset in (abi.BINDINGS, abi.CONSTANTS)]
    memory = aligned(b, field(workgroup, abi.MEMORY, PTR), ALIGNMENT)
    lower.workgroup = Workgroup(plan, field(workgroup, abi.ID, I32), field(dispatch, abi.COUNT, I32), memory)


def _require_workgroup_memory(lower: Lowering, size: int) -> None:
    """Some of IREE's runtimes give a workgroup no memory, whatever its export asks for."""
    b, state = lower.b, lower.b.parameters[2]
    is_present = b.compare("ne", b.load(b.advance(state, abi.MEMORY), I64), 0)
    is_enough = b.compare("uge", b.load(b.advance(state, abi.MEMORY_SIZE), I32), size)
    lower.require(b.binary("and", is_present, is_enough), OUT_OF_MEMORY)


def lower_body(
    function: Operation, signature: Signature, linker: Linker, options: Options, plan: Workgroups | None
) -> Region:
    b = Builder(c_type(signature)[0], function.location)
    lower, region = Lowering(b, linker, options), function.regions[0]
    if plan and signature.has_context:
        raise Unsupported("a kernel for IREE's runtime can have no state, and no weights outside its object")
    if plan:
        _enter_workgroup(lower, plan)
    elif signature.kind == "dispatch":
        lower.interface = b.parameters
    elif signature.has_context:
        lower.interface = b.parameters[-1:]
    with frame(lower, function, signature.has_status):
        if plan and plan.memory:
            _require_workgroup_memory(lower, plan.memory)
        types, parameters = region.blocks[0].arg_types, b.parameters[has_result_struct(signature) :]
        arguments = _receive(lower, function, signature, parameters)
        result_types = (signature.arguments + signature.results)[len(types) :]
        results = _specialized(lower, region, arguments, result_types)
        if has_result_struct(signature):
            _store(lower, result_types, results, b.parameters[0])
        elif signature.kind == "plain":
            for type, result, pointer in zip(result_types, results, parameters[len(types) :]):
                if isinstance(type, MemRefType):
                    raise Unsupported("the plain ABI cannot return a memref")
                _store(lower, [type], [result], pointer)
        lower.leave(
            b.constant(0, I32) if signature.has_status else _stored_fields(lower, result_types, results)[0]
        )
    return b.region
