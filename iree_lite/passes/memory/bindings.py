"""Turn a dispatch's bindings into memrefs, and its loads and stores into slices of their contents.

    %b = binding.subspan : !dispatch.tensor      %b = binding.subspan : memref
    %x = dispatch.tensor.load %b [box]      =>   %t = bufferization.to_tensor %b
    dispatch.tensor.store %y, %b [box]           %x = tensor.extract_slice %t [box]
                                                 %u = tensor.insert_slice %y into %t [box]
                                                 bufferization.materialize_in_destination %u in %b

That lets the bufferizer build %y in place. A binding that may overlap another, or that is written
under control flow, is instead copied from and to at each load and store.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import DYNAMIC_INDEX, FunctionType, IndexType, IntegerAttr, ModuleOp, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import Rewriter

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import Facts, Slice, bytes_of, kept_axes
from iree_lite.dialects import flow, hal
from iree_lite.dialects.encoding import binding_tiles
from iree_lite.dialects.upstream import arith, func, tensor
from iree_lite.dialects.upstream.common import shape_of
from iree_lite.passes.base import Pass
from iree_lite.passes.normalize.packed import refuse_packed
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, replace, users
from iree_lite.rewrite.shaped import materialize, to_tensor
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.machines import Options

Access = flow.TensorLoadOp | flow.TensorStoreOp


def _index_attribute(value: int) -> Attribute:
    return IntegerAttr(value, IndexType())


def _arguments_to_interface(function: func.FuncOp) -> None:
    """Replace the arguments of a flow dispatch by HAL bindings and constants, each numbered in order."""
    block = function.body.blocks[0]
    assert block.first_op is not None
    b = Builder(block.first_op)
    bindings = constants = 0
    for argument in block.args:
        if isinstance(argument.type, flow.DispatchTensorType):
            value = b.pure(
                hal.BindingSubspanOp,
                [],
                argument.type,
                set=_index_attribute(0),
                binding=_index_attribute(bindings),
                descriptor_type=hal.DescriptorTypeAttr("storage_buffer"),
                operandSegmentSizes=shaped.segments(0, 0),
            )
            bindings += 1
        elif argument.type in (i32, IndexType()):
            value = b.pure(hal.ConstantLoadOp, [], i32, ordinal=_index_attribute(constants))
            if argument.type != i32:
                value = b.cast(arith.IndexCastUIOp, value, argument.type)
            constants += 1
        else:
            raise CompileError(function, f"a dispatch's constants must be i32 or index, not {argument.type}")
        argument.replace_all_uses_with(value)
        block.erase_arg(argument)
    function.function_type = FunctionType.from_lists([], [])
    function.properties.pop("arg_attrs", None)


def _fold_tie_shape(op: Operation) -> None:
    """Replace a tie_shape of a binding by a subspan that has those dynamic sizes."""
    source, *sizes = op.operands
    subspan = source.owner
    if not isinstance(subspan, hal.BindingSubspanOp):
        replace(op, [source])
        return
    offset = [] if subspan.byte_offset is None else [subspan.byte_offset]
    properties = {**subspan.properties, "operandSegmentSizes": shaped.segments(len(offset), len(sizes))}
    sized = Builder(op).create(hal.BindingSubspanOp, [*offset, *sizes], op.result_types, (), **properties)
    replace(op, sized.results)


def _is_written(subspan: hal.BindingSubspanOp) -> bool:
    return not all(isinstance(user, flow.TensorLoadOp) for user in users(subspan.result))


def _byte_range(subspan: hal.BindingSubspanOp) -> tuple[Index, Index]:
    """The offset of the first byte, and a bound on that of the one after the last."""
    type = subspan.result.type
    if isinstance(type, flow.DispatchTensorType):
        type = type.tensor
    elements = prod(2**64 if size == DYNAMIC_INDEX else size for size in shape_of(type))
    start = Index() if subspan.byte_offset is None else Facts().of(subspan.byte_offset)
    return start, start + elements * bytes_of(type)


def _may_conflict(first: hal.BindingSubspanOp, second: hal.BindingSubspanOp) -> bool:
    """Whether two subspans may overlap, with at least one of them written."""
    if first is second or first.slot != second.slot:
        return False
    if not (_is_written(first) or _is_written(second)):
        return False
    start, stop = _byte_range(first)
    other_start, other_stop = _byte_range(second)
    return (other_start - stop).low < 0 and (start - other_stop).low < 0


def _accessed_tensor(access: Access) -> SSAValue:
    return access.result if isinstance(access, flow.TensorLoadOp) else access.value


def _convert_binding(subspan: hal.BindingSubspanOp, may_conflict: bool) -> None:
    type, block = subspan.result.type, subspan.parent
    assert isinstance(type, flow.DispatchTensorType) and block and block.last_op and subspan.next_op
    accesses: list[Access] = []
    for user in users(subspan.result):
        if not isinstance(user, Access):
            raise CompileError(user, f"{user.name} cannot take a binding; only loads and stores can")
        accesses.append(user)
    is_written = _is_written(subspan)
    is_straight_line = all(access.parent is block for access in accesses)

    buffer = Rewriter.replace_value_with_new_type(subspan.result, views.dense_type(type.tensor))
    if may_conflict or (is_written and not is_straight_line):
        for access in accesses:
            _access_by_copy(access, buffer)
    elif is_written:
        contents = to_tensor(Builder(subspan.next_op), buffer, "restrict", "writable")
        for access in [op for op in block.ops if isinstance(op, Access) and op in accesses]:
            contents = _access_as_slice(access, contents)
        materialize(Builder(block.last_op), contents, buffer, "restrict")
    else:
        contents = to_tensor(Builder(subspan.next_op), buffer, "restrict")
        for access in accesses:
            _access_as_slice(access, contents)


def _access_as_slice(access: Access, contents: SSAValue) -> SSAValue:
    """Replace a load or store by a slice op on the binding's contents. Return the contents after it."""
    b = Builder(access)
    value = _accessed_tensor(access)
    is_whole = b.facts.slice(access) == Slice.whole(b.facts.shape(contents)) and value.type == contents.type
    if isinstance(access, flow.TensorLoadOp):
        loaded = (
            contents if is_whole else _slice_like(b, access, tensor.ExtractSliceOp, [contents], value.type)
        )
        value.replace_all_uses_with(loaded)
    elif is_whole:
        contents = value
    else:
        contents = _slice_like(b, access, tensor.InsertSliceOp, [value, contents], contents.type)
    Rewriter.erase_op(access)
    return contents


def _slice_like(
    b: Builder, access: Access, cls: type[Operation], tensors: Sequence[SSAValue], type: Attribute
) -> SSAValue:
    """Emit an extract_slice or insert_slice with the offsets, sizes and strides of a load or store."""
    counts = [1] * len(tensors) + [len(access.offsets), len(access.sizes), len(access.strides)]
    properties = {**access.properties, "operandSegmentSizes": shaped.segments(*counts)}
    operands = [*tensors, *access.offsets, *access.sizes, *access.strides]
    return b.create(cls, operands, [type], (), **properties).results[0]


def _access_by_copy(access: Access, buffer: SSAValue) -> None:
    """Replace a load or store by a copy from or to a subview, at that point of the program."""
    b = Builder(access)
    value = _accessed_tensor(access)
    part = views.subview(b, buffer, b.facts.slice(access), kept_axes(access, value))
    if isinstance(access, flow.TensorLoadOp):
        value.replace_all_uses_with(shaped.cast(b, to_tensor(b, part), value.type))
    else:
        materialize(b, value, part)
    Rewriter.erase_op(access)


@dataclass(frozen=True)
class BufferizeBindings(Pass):
    """Turn a dispatch's bindings into memrefs, and its loads and stores into slices of their contents."""

    name = "bufferize-bindings"

    def run(self, module: ModuleOp, options: Options) -> None:
        for function in find(module, func.FuncOp):
            refuse_packed(function)
            inputs = function.function_type.inputs.data
            if function.body.blocks and any(isinstance(type, flow.DispatchTensorType) for type in inputs):
                _arguments_to_interface(function)
            for op in find(function, flow.TieShapeOp):
                _fold_tie_shape(op)

            subspans = list(find(function, hal.BindingSubspanOp))
            conflicting = {one for one in subspans if any(_may_conflict(one, other) for other in subspans)}
            for subspan in subspans:
                if binding_tiles(subspan, subspan.result.type):
                    raise CompileError(subspan, "a binding in tiles needs --drop-encodings first")
                if isinstance(subspan.result.type, flow.DispatchTensorType):
                    _convert_binding(subspan, subspan in conflicting)
