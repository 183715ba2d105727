"""Take a model out of the wrappers that IREE's frontend puts around it.

    util.func @f$async(%view, %wait, %signal) {          func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
      %x = hal.tensor.import wait(%wait) => %view          ...
      ...                                           =>     return %y
      %z = hal.tensor.barrier join(%y) => %signal        }
      util.return (hal.tensor.export %z)
    }
    util.func @f(%view) { call @f$async, and wait }

A module that launches dispatches is a host program, and stays as it is.
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    FloatAttr,
    FunctionType,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    StringAttr,
    i1,
    i8,
)
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from iree_lite.dialects import hal_host, util
from iree_lite.dialects.hal_attributes import BufferViewType, FenceType
from iree_lite.dialects.upstream import arith, func, tensor
from iree_lite.dialects.upstream.common import element_of, shape_of
from iree_lite.passes.base import Pass
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import erase, find, replace, users
from iree_lite.support.diagnostics import CompileError
from iree_lite.target.machines import Options

_WAITING = (
    util.NullOp,
    arith.ConstantOp,
    hal_host.DevicesGetOp,
    hal_host.FenceCreateOp,
    hal_host.FenceAwaitOp,
)


def _awaited(function: util.FuncOp) -> str | None:
    """The callee, if a function only passes its arguments on with fences, waits, and returns its results."""
    if len(function.body.blocks) != 1:
        return None
    ops = [op for op in function.body.ops if not isinstance(op, _WAITING)]
    if len(ops) != 2 or not isinstance(call := ops[0], util.CallOp):
        return None
    passed = [value for value in call.operands if not isinstance(value.type, FenceType)]
    is_plain = passed == list(function.body.block.args) and list(ops[1].operands) == list(call.results)
    return call.callee.root_reference.data if is_plain and len(passed) < len(call.operands) else None


def _check_encoding(op: hal_host.TensorImportOp | hal_host.TensorExportOp, value: SSAValue) -> None:
    is_import = isinstance(op, hal_host.TensorImportOp)
    encoding = op.target_encoding if is_import else op.source_encoding
    if shape_of(encoding) != shape_of(value.type) or (is_import and op.byte_offset):
        raise CompileError(op, f"{op.name} is only supported without an offset or a change of shape")
    old, new = element_of(encoding), element_of(value.type)
    only_sign = isinstance(old, IntegerType) and isinstance(new, IntegerType) and old.bitwidth == new.bitwidth
    is_boolean = {old, new} <= {i1, i8}
    if not (old == new or only_sign or is_boolean):
        raise CompileError(op, f"{op.name} cannot take {old} for {new}")


def _import(view: SSAValue) -> None:
    """Give a buffer view argument the type of the tensor that is imported from it."""
    imports = [op for op in users(view) if isinstance(op, hal_host.TensorImportOp)]
    others = [
        op for op in users(view) if not isinstance(op, hal_host.TensorImportOp | hal_host.BufferViewDimOp)
    ]
    if others or len({op.target.type for op in imports}) != 1:
        raise CompileError(view.owner.parent_op(), "each buffer view must be imported as one type of tensor")
    argument = Rewriter.replace_value_with_new_type(view, imports[0].target.type)
    for op in imports:
        _check_encoding(op, op.target)
        replace(op, [argument])
    for op in users(argument):
        if isinstance(op, hal_host.BufferViewDimOp):
            b = Builder(op)
            replace(op, [b.pure(tensor.DimOp, [argument, b.constant(op.index.value.data)], INDEX)])


def _unwrap(function: util.FuncOp, name: StringAttr) -> None:
    for op in find(function, (hal_host.TensorBarrierOp, hal_host.TensorExportOp, util.ReturnOp)):
        if isinstance(op, hal_host.TensorExportOp):
            _check_encoding(op, op.source)
        if isinstance(op, util.ReturnOp):
            Builder(op).insert(func.ReturnOp(*op.operands))
            erase(op)
        else:
            Rewriter.replace_op(op, [], op.operands[: len(op.results)])
    inputs, outputs = function.function_type.inputs.data, function.function_type.outputs.data
    if entry := function.body.first_block:
        for argument in entry.args:
            if isinstance(argument.type, BufferViewType):
                _import(argument)
        for argument in entry.args:
            if isinstance(argument.type, FenceType) and not argument.first_use:
                entry.erase_arg(argument)
        inputs = entry.arg_types
        outputs = next((op.operand_types for op in find(function, func.ReturnOp)), outputs)
    is_private = function.properties.get("sym_visibility") == StringAttr("private")
    body = function.detach_region(function.body)
    visibility = "private" if is_private or not body.blocks else None
    unwrapped = Builder(function).insert(func.FuncOp(name.data, (inputs, outputs), body, visibility))
    if not body.blocks:  # These say how the declared function is called.
        unwrapped.attributes.update(function.attributes)
        unwrapped.arg_attrs, unwrapped.res_attrs = function.arg_attrs, function.res_attrs
    erase(function)
    _check_unwrapped(unwrapped)


def _check_unwrapped(function: func.FuncOp) -> None:
    """Buffer views and fences have no counterpart inside a function, so none may pass between its blocks."""
    for block in list(function.body.blocks)[1:]:
        if any(isinstance(type, BufferViewType | FenceType) for type in block.arg_types):
            raise CompileError(block.first_op, "a block cannot take a buffer view or a fence; pass tensors")
    for end in find(function, func.ReturnOp):
        if tuple(end.operand_types) != function.function_type.outputs.data:
            raise CompileError(end, "each return of a function must export the same types of tensor")


def _convert_calls(module: ModuleOp) -> None:
    """Turn each util.call into a func.call, also in a function that never was a util.func."""
    types = {op.sym_name.data: op.function_type for op in module.ops if isinstance(op, func.FuncOp)}
    for call in find(module, util.CallOp):
        type = FunctionType.from_lists(call.operand_types, call.result_types)
        if types.get(call.callee.root_reference.data) != type:
            raise CompileError(call, "a call cannot pass buffer views or fences; pass tensors")
        converted = Builder(call).insert(func.CallOp(call.callee, call.operands, call.result_types))
        replace(call, converted.results)


def _inline_globals(module: ModuleOp) -> None:
    """A global that nothing can change is its initial value."""
    literals = DenseIntOrFPElementsAttr | IntegerAttr | FloatAttr
    fixed: dict[str, util.GlobalOp] = {
        op.sym_name.data: op
        for op in module.ops
        if isinstance(op, util.GlobalOp) and not op.is_mutable and isinstance(op.initial_value, literals)
    }
    for load in find(module, util.GlobalLoadOp):
        value = getattr(fixed.get(load.symbol.root_reference.data), "initial_value", None)
        if value is None or value.type != load.result.type:
            raise CompileError(load, "only a global that is immutable and holds its own data can be loaded")
        replace(load, Builder(load).create(arith.ConstantOp, [], [load.result.type], value=value).results)
    for op in fixed.values():
        erase(op)


def _launches(op: Operation) -> bool:
    return op.name in ("flow.dispatch", "flow.executable", "hal.executable")


def unwrap_entry_points(module: ModuleOp) -> None:
    functions = {op.sym_name.data: op for op in module.ops if isinstance(op, util.FuncOp)}
    if not functions or any(map(_launches, module.walk())):
        return
    names = {name: function.sym_name for name, function in functions.items()}
    callees = [op.callee.root_reference.data for op in find(module, util.CallOp)]
    for name, function in list(functions.items()):
        if (callee := _awaited(function)) and callees.count(callee) == 1 and name not in callees:
            names[callee] = function.sym_name
            functions[callee].properties.pop("sym_visibility", None)
            erase(functions.pop(name))
    _inline_globals(module)
    for name, function in functions.items():
        _unwrap(function, names[name])
    _convert_calls(module)


@dataclass(frozen=True)
class UnwrapEntryPoints(Pass):
    """Turn the util.func ops of `iree-compile --compile-to=input` into func.func ops on tensors."""

    name = "unwrap-entry-points"

    def run(self, module: ModuleOp, options: Options) -> None:
        unwrap_entry_points(module)
