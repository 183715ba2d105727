"""Put memrefs in the signatures of functions, so that only the tensors inside them are left to bufferize.

    func @f(%x: tensor<4xf32>) -> tensor<4xf32>      func @f(%m: memref<4xf32>, %r: memref<4xf32>)
                                                =>     %x = bufferization.to_tensor %m
      return %y                                        bufferization.materialize_in_destination %y in %r

That is a *plain* function: it takes no memref, and its tensors are static or a size map gives their sizes.
Any other function takes memrefs of any layout, and returns heap buffers that its caller frees.

An argument of a plain function that is tied to a result is read from the result's buffer, so that it can be
updated in place. It is copied there first, unless the caller passes one buffer for both. `ties.py` has the
same for other functions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    MemRefType,
    ModuleOp,
    ShapedType,
    TensorType,
    UnitAttr,
    VectorType,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from iree_lite.analysis.arguments import RESULT, marks_of, ties
from iree_lite.analysis.size_map import has_size_map
from iree_lite.analysis.values import is_tensor, static_shape
from iree_lite.dialects.upstream import bufferization, func, memref, vector
from iree_lite.passes.memory.ties import check_ties, split_in_place
from iree_lite.passes.normalize.packed import refuse_packed
from iree_lite.rewrite import views
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import find
from iree_lite.rewrite.shaped import materialize, to_tensor
from iree_lite.support.names import NAME

PLAIN = "iree_lite.plain"


@dataclass(frozen=True)
class _Signature:
    """A function's type once it has no tensors."""

    inputs: Sequence[Attribute]
    out_parameters: Sequence[MemRefType]
    """The trailing arguments that take the place of a plain function's results."""
    results: Sequence[Attribute]
    is_plain: bool


def _bufferized_signature(
    op: Operation, inputs: Sequence[Attribute], results: Sequence[Attribute]
) -> _Signature | None:
    """The new signature for the argument and result types of a function or a call. None without tensors."""
    types = [*inputs, *results]
    tensors = [type for type in types if isinstance(type, TensorType)]
    if not tensors:
        return None
    has_memref = any(isinstance(type, MemRefType) for type in types)
    is_static = all(DYNAMIC_INDEX not in type.get_shape() for type in tensors)
    is_plain = not has_memref and (is_static or has_size_map(op))

    input_type = views.dense_type if is_plain else views.any_layout_type
    inputs = [input_type(type) if isinstance(type, TensorType) else type for type in inputs]
    if is_plain:
        buffers = [views.dense_type(t) if isinstance(t, ShapedType) else MemRefType(t, []) for t in results]
        return _Signature(inputs, buffers, [], is_plain)
    results = [views.dense_type(type) if isinstance(type, TensorType) else type for type in results]
    return _Signature(inputs, [], results, is_plain)


def _signature_of(function: func.FuncOp) -> _Signature | None:
    type = function.function_type
    return _bufferized_signature(function, type.inputs.data, type.outputs.data)


def _zero_indices(b: Builder, value: SSAValue) -> list[SSAValue]:
    return [b.constant(0) for _ in static_shape(value)]


def _convert_function(function: func.FuncOp, signature: _Signature) -> None:
    tied, (marks, result_marks) = ties(function), marks_of(function)
    argument_types = [*signature.inputs, *signature.out_parameters]
    function.function_type = FunctionType.from_lists(argument_types, signature.results)
    if signature.is_plain:
        names = [{NAME: each[NAME]} if NAME in each else {} for each in result_marks]
        marks += [{RESULT: UnitAttr(), **name} for name in names]
        function.arg_attrs = ArrayAttr(map(DictionaryAttr, marks))
        function.properties.pop("res_attrs", None)
        function.attributes[PLAIN] = UnitAttr()

    entry = function.body.first_block
    if entry is None:
        return
    out_parameters = [entry.insert_arg(type, len(entry.args)) for type in signature.out_parameters]
    _convert_arguments(entry, signature.inputs, {tied[number]: out_parameters[number] for number in tied})
    for return_op in find(function, func.ReturnOp) if out_parameters else ():
        _store_results(return_op, out_parameters)


def _copy_unless_same(b: Builder, source: SSAValue, target: SSAValue) -> None:
    addresses = [b.pure(memref.ExtractAlignedPointerAsIndexOp, [each], INDEX) for each in (source, target)]
    b.branch(b.cmpi("ne", *addresses), lambda: b.create(memref.CopyOp, [source, target]).results, list)


def _convert_arguments(entry: Block, types: Sequence[Attribute], tied: Mapping[int, SSAValue]) -> None:
    """Give the tensor arguments their memref types, and their users a tensor of each.

    It is read-only, unless `tied` has the buffer of a result for its position.
    """
    assert entry.first_op is not None
    b = Builder(entry.first_op)
    for position, (argument, type) in enumerate(zip(entry.args, types)):
        if is_tensor(argument):
            uses = list(argument.uses)
            buffer = Rewriter.replace_value_with_new_type(argument, type)
            if uses and position in tied and tied[position].type == type:
                _copy_unless_same(b, buffer, tied[position])
                contents = to_tensor(b, tied[position], "restrict", "writable")
            else:
                contents = to_tensor(b, buffer, "restrict")
            for use in uses:
                use.operation.operands[use.index] = contents


def _store_results(return_op: func.ReturnOp, out_parameters: Sequence[SSAValue]) -> None:
    b = Builder(return_op)
    for value, buffer in zip(return_op.operands, out_parameters):
        if is_tensor(value):
            materialize(b, value, buffer, "restrict")
        else:
            store = vector.StoreOp if isinstance(value.type, VectorType) else memref.StoreOp
            b.create(store, [value, buffer, *_zero_indices(b, value)])
    return_op.operands = []


def _convert_call(call: func.CallOp, signature: _Signature) -> None:
    """Call with memrefs. Each result that comes back in a buffer is copied out, and the buffer freed."""
    b = Builder(call)
    arguments = [
        b.pure(bufferization.ToBufferOp, [value], type, read_only=UnitAttr()) if is_tensor(value) else value
        for value, type in zip(call.operands, signature.inputs)
    ]
    buffers = [
        views.allocate_as(b, b.facts.shape(result), type)
        for result, type in zip(call.results, signature.out_parameters)
    ]
    new_call = b.create(func.CallOp, [*arguments, *buffers], signature.results, callee=call.callee)
    if has_size_map(call):
        new_call.attributes.update(call.attributes)

    for old, returned in zip(call.results, buffers or new_call.results):
        if is_tensor(old):
            new = to_tensor(b, returned)
        elif buffers:
            load = vector.LoadOp if isinstance(old.type, VectorType) else memref.LoadOp
            new = b.pure(load, [returned, *_zero_indices(b, old)], old.type)
        else:
            new = returned
        old.replace_all_uses_with(new)
        if new is not returned:
            b.create(memref.DeallocOp, [returned])
    Rewriter.erase_op(call)


def convert_boundaries(module: ModuleOp) -> None:
    """Convert every signature, and every call but those of plain functions that return only tensors.

    Those calls are left to the bufferizer, which can pass the results' final buffers.
    """
    for function in find(module, func.FuncOp):
        refuse_packed(function)
        if signature := _signature_of(function):
            check_ties(function, signature.is_plain)
        if signature and not signature.is_plain and ties(function):
            function = split_in_place(function, FunctionType.from_lists(signature.inputs, signature.results))
            signature = _signature_of(function)
        if signature:
            _convert_function(function, signature)
        for call in find(function, func.CallOp):
            signature = _bufferized_signature(call, call.operand_types, call.result_types)
            if signature and not (signature.is_plain and all(map(is_tensor, call.results))):
                _convert_call(call, signature)
