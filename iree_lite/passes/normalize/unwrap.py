"""Take a model out of the wrappers that IREE puts around it, which leaves a func.func on tensors.

    util.func @f$async(%view, %wait, %signal) { ... }     =>    func.func @f(%x: tensor<4xf32>) { ... }
    util.func @f(%view) { call @f$async, and wait }

buffer_views.py converts the arguments and results, globals.py the weights, and state.py the state.
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, FunctionType, ModuleOp, StringAttr
from xdsl.rewriter import Rewriter

from iree_lite.dialects import hal_host, util
from iree_lite.dialects.flow_dispatch import launched_executables
from iree_lite.dialects.hal_attributes import DeviceType, FenceType
from iree_lite.dialects.upstream import arith, func
from iree_lite.passes.base import Pass
from iree_lite.passes.normalize.buffer_views import has_buffer_views, unwrap_buffer_views
from iree_lite.passes.normalize.globals import inline_globals
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, find, replace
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


def _drop_waiting_wrappers(module: ModuleOp) -> None:
    """An asynchronous function takes the name of the one that only waits for it."""
    functions = {op.sym_name.data: op for op in module.ops if isinstance(op, util.FuncOp)}
    callees = [op.callee.root_reference.data for op in find(module, util.CallOp)]
    for name, function in functions.items():
        if (callee := _awaited(function)) and callees.count(callee) == 1 and name not in callees:
            functions[callee].sym_name = function.sym_name
            functions[callee].sym_visibility = function.sym_visibility
            erase(function)


def _convert_function(function: util.FuncOp) -> func.FuncOp:
    for op in find(function, util.ReturnOp):
        Builder(op).insert(func.ReturnOp(*op.operands))
        Rewriter.erase_op(op)
    body = function.detach_region(function.body)
    is_private = function.sym_visibility == StringAttr("private") or not body.blocks
    converted = func.FuncOp(
        function.sym_name.data, function.function_type, body, "private" if is_private else None
    )
    Builder(function).insert(converted)
    converted.attributes.update(function.attributes)
    converted.arg_attrs, converted.res_attrs = function.arg_attrs, function.res_attrs
    erase(function)
    return converted


def _convert_calls(module: ModuleOp) -> None:
    """Turn each util.call into a func.call, and check that each call fits its callee's new type."""
    types = {op.sym_name.data: op.function_type for op in module.ops if isinstance(op, func.FuncOp)}
    for function in [op for op in module.ops if isinstance(op, func.FuncOp)]:
        for call in find(function, (util.CallOp, func.CallOp)):
            type = FunctionType.from_lists(call.operand_types, call.result_types)
            if types.get(call.callee.root_reference.data) != type:
                raise CompileError(call, "a call cannot pass buffer views or fences; pass tensors")
            if isinstance(call, util.CallOp):
                converted = Builder(call).insert(func.CallOp(call.callee, call.operands, call.result_types))
                replace(call, converted.results)


def _drop_devices(module: ModuleOp) -> None:
    """The module keeps the targets of its devices, in the attribute from which IREE makes their globals."""
    devices = [op for op in module.ops if isinstance(op, util.GlobalOp) and op.type == DeviceType()]
    if targets := [op.initial_value for op in devices if op.initial_value is not None]:
        module.attributes["hal.device.targets"] = ArrayAttr(targets)
    for op in devices:
        module.attributes.pop("stream.affinity.default", None)
        erase(op)


def is_wrapped(module: ModuleOp) -> bool:
    has_views = any(isinstance(op, func.FuncOp) and has_buffer_views(op) for op in module.ops)
    return has_views or any(op.dialect_name() in ("util", "ml_program") for op in module.ops)


def unwrap_entry_points(module: ModuleOp) -> None:
    if not is_wrapped(module):
        return
    _drop_waiting_wrappers(module)
    launched = launched_executables(module)
    inline_globals(module)
    for executable in launched - launched_executables(module):  # Only an unused initializer needed it.
        erase(executable)
    _drop_devices(module)

    for function in list(module.ops):
        if isinstance(function, util.FuncOp):
            function = _convert_function(function)
        if isinstance(function, func.FuncOp) and function.body.blocks:
            unwrap_buffer_views(function)
    _convert_calls(module)


@dataclass(frozen=True)
class UnwrapEntryPoints(Pass):
    """Turn IREE's util.func ops into func.func ops, inline constant globals, and make state of the rest."""

    name = "unwrap-entry-points"

    def run(self, module: ModuleOp, options: Options) -> None:
        unwrap_entry_points(module)
