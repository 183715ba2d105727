"""Puts memrefs at the edges of functions, so that only tensors inside them are left to bufferize.

    func @f(%x: tensor<4xf32>) -> tensor<4xf32>      func @f(%m: memref<4xf32>, %r: memref<4xf32>)
                                                =>     %x = bufferization.to_tensor %m
      return %y                                        bufferization.materialize_in_destination %y in %r

A function with a memref or a dynamic size in its type takes memrefs of any layout, and returns new ones.
A dispatch's bindings become memrefs too, and its loads and stores slices of their contents.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IndexType,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    ShapedType,
    TensorType,
    UnitAttr,
    VectorType,
    i32,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import Rewriter

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import Slice, bytes_of, element_of, is_tensor, kept_axes, static_shape
from iree_lite.dialects import flow, hal
from iree_lite.dialects.upstream import arith, bufferization, func, memref, tensor, vector
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, replace, users
from iree_lite.rewrite.shaped import materialize, to_tensor
from iree_lite.support.diagnostics import CompileError

PLAIN, RESULT = "iree_lite.plain", "bufferize.result"


def through_tensors(
    b: Builder,
    op: Operation,
    outputs: Sequence[SSAValue],
    rule: Callable[[list[SSAValue]], Sequence[SSAValue]],
) -> Sequence[SSAValue]:
    """An op's results, by a rule from its operands as tensors to the new value of each output."""
    memrefs = dict.fromkeys(operand for operand in op.operands if isinstance(operand.type, MemRefType))
    contents = {view: to_tensor(b, view, "restrict", *["writable"] * (view in outputs)) for view in memrefs}
    values = rule([contents.get(operand, operand) for operand in op.operands])
    for value, output in zip(values, outputs) if memrefs else ():
        materialize(b, value, output)
    return values[: len(op.results)]


@dataclass(frozen=True)
class _Convention:
    """A function's type once it has no tensors."""

    inputs: Sequence[Attribute]
    outputs: Sequence[Attribute]
    """Results that became trailing arguments."""
    results: Sequence[Attribute]
    is_plain: bool

    @staticmethod
    def of(inputs: Sequence[Attribute], results: Sequence[Attribute]) -> "_Convention | None":
        types = [*inputs, *results]
        tensors = [type for type in types if isinstance(type, TensorType)]
        if not tensors:
            return None
        is_plain = not any(isinstance(type, MemRefType) for type in types)
        is_plain &= all(DYNAMIC_INDEX not in type.get_shape() for type in tensors)
        layout = views.dense_type if is_plain else views.any_layout_type
        inputs = [layout(type) if isinstance(type, TensorType) else type for type in inputs]
        results = [views.dense_type(type) if isinstance(type, TensorType) else type for type in results]
        if not is_plain:
            return _Convention(inputs, [], results, False)
        outputs = [views.dense_type(t) if isinstance(t, ShapedType) else MemRefType(t, []) for t in results]
        return _Convention(inputs, outputs, [], True)


def _origin(b: Builder, value: SSAValue) -> list[SSAValue]:
    return [b.constant(0) for _ in static_shape(value)]


def _convert_function(function: func.FuncOp, convention: _Convention) -> None:
    function.function_type = FunctionType.from_lists(
        [*convention.inputs, *convention.outputs], convention.results
    )
    if convention.is_plain:
        attributes = function.arg_attrs or [DictionaryAttr({})] * len(convention.inputs)
        function.arg_attrs = ArrayAttr(
            [*attributes, *[DictionaryAttr({RESULT: UnitAttr()})] * len(convention.outputs)]
        )
        function.properties.pop("res_attrs", None)
        function.attributes[PLAIN] = UnitAttr()
    if (block := function.body.first_block) is None:
        return
    assert block.first_op is not None
    b = Builder(block.first_op)
    for old, type in zip(block.args, convention.inputs):
        if is_tensor(old):
            new = block.insert_arg(type, old.index)
            new.name_hint = old.name_hint
            old.replace_all_uses_with(to_tensor(b, new, "restrict"))
            block.erase_arg(old)
    outputs = [block.insert_arg(type, len(block.args)) for type in convention.outputs]
    for end in find(function, func.ReturnOp) if outputs else ():
        b = Builder(end)
        for value, output in zip(end.operands, outputs):
            if is_tensor(value):
                materialize(b, value, output, "restrict")
            else:
                store = vector.StoreOp if isinstance(value.type, VectorType) else memref.StoreOp
                b.create(store, [value, output, *_origin(b, value)])
        end.operands = []


def _convert_call(call: func.CallOp, convention: _Convention) -> None:
    b, arguments = Builder(call), []
    for value, type in zip(call.operands, convention.inputs):
        is_converted = is_tensor(value)
        arguments.append(
            b.pure(bufferization.ToBufferOp, [value], type, read_only=UnitAttr()) if is_converted else value
        )
    outputs = [views.allocate(b, list(map(Index, t.get_shape())), element_of(t)) for t in convention.outputs]  # pyright: ignore
    new = b.create(func.CallOp, [*arguments, *outputs], convention.results, callee=call.callee)
    for old, value in zip(call.results, outputs or new.results):
        if is_tensor(old) or outputs:
            load = vector.LoadOp if isinstance(old.type, VectorType) else memref.LoadOp
            old.replace_all_uses_with(
                to_tensor(b, value) if is_tensor(old) else b.pure(load, [value, *_origin(b, old)], old.type)
            )
            b.create(memref.DeallocOp, [value])
        else:
            old.replace_all_uses_with(value)
    Rewriter.erase_op(call)


def _number(value: int) -> Attribute:
    return IntegerAttr(value, IndexType())


def _bind_arguments(function: func.FuncOp) -> None:
    """A flow dispatch gets bindings and constants as arguments; number each kind in order."""
    block = function.body.blocks[0]
    assert block.first_op is not None
    b, bindings, constants = Builder(block.first_op), 0, 0
    for argument in block.args:
        if isinstance(argument.type, flow.DispatchTensorType):
            value = b.pure(
                hal.BindingSubspanOp,
                [],
                argument.type,
                set=_number(0),
                binding=_number(bindings),
                descriptor_type=hal.DescriptorTypeAttr("storage_buffer"),
                operandSegmentSizes=shaped.segments(0, 0),
            )
            bindings += 1
        elif argument.type in (i32, IndexType()):
            value = b.pure(hal.ConstantLoadOp, [], i32, ordinal=_number(constants))
            value = value if argument.type == i32 else b.cast(arith.IndexCastUIOp, value, argument.type)
            constants += 1
        else:
            raise CompileError(function, f"a dispatch's constants must be i32 or index, not {argument.type}")
        argument.replace_all_uses_with(value)
        block.erase_arg(argument)
    function.function_type = FunctionType.from_lists([], [])
    function.properties.pop("arg_attrs", None)


def _tie(op: Operation) -> None:
    """A binding that was an argument learns its dynamic sizes here, so make it here."""
    source, *sizes = op.operands
    if not isinstance(subspan := source.owner, hal.BindingSubspanOp):
        return replace(op, [source])
    offset = subspan.operands[: subspan.byte_offset is not None]
    properties = {**subspan.properties, "operandSegmentSizes": shaped.segments(len(offset), len(sizes))}
    replace(
        op,
        Builder(op)
        .create(hal.BindingSubspanOp, [*offset, *sizes], op.result_types, (), **properties)
        .results,
    )


def _is_written(subspan: hal.BindingSubspanOp) -> bool:
    return not all(isinstance(user, flow.TensorLoadOp) for user in users(subspan.result))


def _extent(subspan: hal.BindingSubspanOp) -> tuple[Index, Index]:
    """The first byte and the one after the last."""
    type, facts = subspan.result.type, Builder(subspan).facts
    type = type.tensor if isinstance(type, flow.DispatchTensorType) else type
    start = Index() if subspan.byte_offset is None else facts.of(subspan.byte_offset)
    return start, start + prod(
        2**64 if size == DYNAMIC_INDEX else size for size in type.get_shape()
    ) * bytes_of(type)  # pyright: ignore


def _may_clash(first: hal.BindingSubspanOp, second: hal.BindingSubspanOp) -> bool:
    if first is second or first.slot != second.slot or not (_is_written(first) or _is_written(second)):
        return False
    (start, stop), (other_start, other_stop) = _extent(first), _extent(second)
    return (other_start - stop).low < 0 and (start - other_stop).low < 0


def _convert_binding(subspan: hal.BindingSubspanOp, is_shared: bool) -> None:
    """With all accesses in a straight line, the contents are one tensor that is stored once, at the end."""
    type = subspan.result.type
    assert isinstance(type, flow.DispatchTensorType) and subspan.parent and subspan.next_op
    accesses, is_written = [], _is_written(subspan)
    for access in users(subspan.result):
        if not isinstance(access, flow.TensorLoadOp | flow.TensorStoreOp):
            raise CompileError(access, f"{access.name} cannot take a binding; only loads and stores can")
        accesses.append(access)
    view = Rewriter.replace_value_with_new_type(subspan.result, views.dense_type(type.tensor))
    if is_shared or (is_written and any(access.parent is not subspan.parent for access in accesses)):
        return _access_one_by_one(view, accesses)
    contents = to_tensor(Builder(subspan.next_op), view, "restrict", *["writable"] * is_written)
    for access in [op for op in subspan.parent.ops if op in accesses] if is_written else accesses:
        b = Builder(access)
        is_whole = b.facts.slice(access) == Slice.whole(b.facts.shape(contents))
        is_whole &= (*access.results, *access.operands)[0].type == contents.type
        if isinstance(access, flow.TensorLoadOp):
            access.result.replace_all_uses_with(
                contents
                if is_whole
                else _same_slice(b, tensor.ExtractSliceOp, [contents], access, access.result.type)
            )
        elif is_whole:
            contents = access.operands[0]
        else:
            assert isinstance(access, flow.TensorStoreOp)
            contents = _same_slice(b, tensor.InsertSliceOp, [access.value, contents], access, contents.type)
        Rewriter.erase_op(access)
    if is_written:
        materialize(Builder(subspan.parent.last_op), contents, view, "restrict")  # pyright: ignore


def _same_slice(
    b: Builder,
    cls: type[Operation],
    leading: Sequence[SSAValue],
    access: flow.TensorLoadOp | flow.TensorStoreOp,
    type: Attribute,
) -> SSAValue:
    lists = access.offsets, access.sizes, access.strides
    properties = {
        **access.properties,
        "operandSegmentSizes": shaped.segments(*[1] * len(leading), *map(len, lists)),
    }
    return b.create(
        cls, [*leading, *(value for values in lists for value in values)], [type], (), **properties
    ).results[0]


def _access_one_by_one(view: SSAValue, accesses: Sequence[Operation]) -> None:
    for access in accesses:
        b, value = Builder(access), (*access.results, *access.operands)[0]
        part = views.subview(b, view, b.facts.slice(access), kept_axes(access, value))
        if isinstance(access, flow.TensorLoadOp):
            value.replace_all_uses_with(shaped.cast(b, to_tensor(b, part), value.type))
        else:
            materialize(b, value, part)
        Rewriter.erase_op(access)


def convert_boundaries(module: ModuleOp) -> None:
    for function in find(module, func.FuncOp):
        inputs, results = function.function_type.inputs.data, function.function_type.outputs.data
        if function.body.blocks and any(isinstance(type, flow.DispatchTensorType) for type in inputs):
            _bind_arguments(function)
        elif convention := _Convention.of(inputs, results):
            _convert_function(function, convention)
        for call in find(function, func.CallOp):
            convention = _Convention.of(call.operand_types, call.result_types)
            if convention and not (convention.is_plain and all(map(is_tensor, call.results))):
                _convert_call(call, convention)
        for tie in find(function, flow.TieShapeOp):
            _tie(tie)
        subspans = list(find(function, hal.BindingSubspanOp))
        shared = [any(_may_clash(subspan, other) for other in subspans) for subspan in subspans]
        for subspan, is_shared in zip(subspans, shared):
            if isinstance(subspan.result.type, flow.DispatchTensorType):
                _convert_binding(subspan, is_shared)
