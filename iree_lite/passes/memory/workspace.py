"""Hands a function's workspace to its callers, so that a whole network needs one allocation, or none.

func @f(%x, %r) {                       func @f_with_workspace(%w: memref<Nxi8>, %x, %r) { ... }
  %w = memref.alloc() : memref<Nxi8>    func @f(%x, %r) {
  ...                             =>      %w = memref.alloc() : memref<Nxi8>
  memref.dealloc %w                       call @f_with_workspace(%w, %x, %r)
}                                         memref.dealloc %w
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    StringAttr,
    UnitAttr,
    i8,
)
from xdsl.ir import Block, Operation, Region, SSAValue

from iree_lite.analysis.index import Index
from iree_lite.analysis.signature import WORKSPACE, WORKSPACE_SUFFIX, unique_names
from iree_lite.dialects.upstream import func, memref
from iree_lite.rewrite import views
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, users

WORKSPACE_BYTES = "iree_lite.workspace_bytes"
"""On the placeholder of a dispatch that was compiled by itself: the size of the workspace that it takes."""


def reserved_workspace(function: func.FuncOp) -> SSAValue | None:
    """If a function stands in for a dispatch that was compiled apart, allocate that dispatch's workspace."""
    size = function.attributes.pop(WORKSPACE_BYTES, None)
    first = function.body.block.first_op
    if not isinstance(size, IntegerAttr) or first is None:
        return None
    return views.allocate(Builder(first), [Index(size.value.data)], i8)


def pass_workspace(function: func.FuncOp, workspace: SSAValue, calls: Sequence[func.CallOp]) -> None:
    """Make the workspace the function's first argument, which each of the calls allocates for it."""
    block, allocation = function.body.block, workspace.owner
    assert isinstance(allocation, Operation)
    for call in calls:
        b = Builder(call)
        call.operands = [buffer := views.allocate(b, b.facts.shape(workspace), i8), *call.operands]
        Builder(call.next_op or call).create(memref.DeallocOp, [buffer])
    others = function.arg_attrs or [DictionaryAttr({})] * len(block.args)
    workspace.replace_all_uses_with(argument := block.insert_arg(workspace.type, 0))
    for op in (allocation, *(user for user in users(argument) if isinstance(user, memref.DeallocOp))):
        erase(op)
    function.function_type = FunctionType.from_lists(block.arg_types, function.function_type.outputs.data)
    function.arg_attrs = ArrayAttr([DictionaryAttr({WORKSPACE: UnitAttr()}), *others])


def add_entry_point(function: func.FuncOp, workspace: SSAValue) -> None:
    """Give the body of a function without results a second name, under which it takes its workspace."""
    table = function.parent
    assert table is not None
    taken = (name.data for op in table.ops if isinstance(name := op.get_attr_or_prop("sym_name"), StringAttr))
    [name] = unique_names([function.sym_name.data + WORKSPACE_SUFFIX], taken)
    block = Block(arg_types=function.function_type.inputs.data)
    block.add_ops([call := func.CallOp(name, block.args, []), func.ReturnOp()])
    wrapper = func.FuncOp.create(
        properties=dict(function.properties), attributes=dict(function.attributes), regions=[Region(block)]
    )
    wrapper.location = call.location = function.location
    table.insert_op_after(wrapper, function)
    function.sym_name = StringAttr(name)
    pass_workspace(function, workspace, [call])
