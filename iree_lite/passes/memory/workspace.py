"""Hands a function's workspace to its callers, so that a whole network needs one allocation, or none.

func @f(%x, %r) {                       func @f_with_workspace(%w: memref<Nxi8>, %x, %r) { ... }
  %w = memref.alloc() : memref<Nxi8>    func @f(%x, %r) {
  ...                             =>      %w = memref.alloc() : memref<Nxi8>
  memref.dealloc %w                       call @f_with_workspace(%w, %x, %r)
}                                         memref.dealloc %w

A function that takes descriptors also gets `@f_workspace_bytes`, which works out N from the same arguments.
A dispatch states its N in its size map instead, so that its caller can plan with it.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    MemRefType,
    StringAttr,
    UnitAttr,
    f64,
    i8,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.index import Call, Index, apply_map, clamp
from iree_lite.analysis.lanewise import DIVISIONS, is_lanewise
from iree_lite.analysis.signature import WORKSPACE, WORKSPACE_SIZE_SUFFIX, WORKSPACE_SUFFIX, unique_names
from iree_lite.analysis.size_map import SIZES, has_size_map, size_arguments, size_map, to_size_map
from iree_lite.analysis.values import Facts, constant_of, fits, static_shape
from iree_lite.dialects import util
from iree_lite.dialects.upstream import arith, func, memref
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import erase, users
from iree_lite.support.recursion import postorder

WORKSPACE_BYTES = "iree_lite.workspace_bytes"
"""On the placeholder of a dispatch that was compiled by itself: the map from its sizes to its workspace's."""
_MAX_BITS = 62
"""A larger workspace is refused before its size can wrap around."""


def _approximately(b: Builder, size: Index) -> SSAValue:
    """A size as a float, which cannot wrap around."""
    total = b.constant(size.offset, f64)
    for atom, factor in size.terms.items():
        if isinstance(atom, Call) and atom.kind in ("mul", "floordiv"):
            operation = arith.MulfOp if atom.kind == "mul" else arith.DivfOp
            value = b.binary(operation, *(_approximately(b, argument) for argument in atom.arguments))
        else:
            value = b.cast(arith.SIToFPOp, b.cast(arith.IndexCastOp, b.index(Index.of(atom)), i64), f64)
        total = b.binary(arith.AddfOp, total, b.binary(arith.MulfOp, value, b.constant(factor, f64)))
    return total


def allocate_workspace(b: Builder, size: Index) -> SSAValue:
    """An allocation that fails if its size is out of all proportion."""
    if size.terms and not fits(size, _MAX_BITS):
        is_possible = b.cmpf("olt", _approximately(b, size), b.constant(2**_MAX_BITS, f64))
        size = Facts().of(b.select(is_possible, b.index(size), b.constant(-1)))
    return views.allocate(b, [size], i8)


def _size_forms(op: Operation, facts: Facts) -> list[Index]:
    return [facts.size(value) for value in size_arguments(op)] if has_size_map(op) else []


def bytes_map(dispatch: func.FuncOp, size: Index) -> AffineMap:
    """The size of a dispatch's workspace, as a map from its size arguments."""
    return to_size_map([size], _size_forms(dispatch, Facts()))


def _take_workspace(function: func.FuncOp, type: Attribute) -> SSAValue:
    """Give a function a new first argument."""
    block = function.body.block
    others = function.arg_attrs or [DictionaryAttr({})] * len(block.args)
    argument = block.insert_arg(type, 0)
    function.function_type = FunctionType.from_lists(block.arg_types, function.function_type.outputs.data)
    function.arg_attrs = ArrayAttr([DictionaryAttr({WORKSPACE: UnitAttr()}), *others])
    return argument


def _pass_workspace(call: func.CallOp, buffer: SSAValue) -> None:
    call.operands = [buffer, *call.operands]
    Builder(call.next_op or call).create(memref.DeallocOp, [buffer])


def take_callers_workspace(dispatch: func.FuncOp, size: AffineMap, calls: Sequence[func.CallOp]) -> SSAValue:
    """Give a dispatch a workspace as its first argument, which each of the calls allocates for it."""
    facts = Facts()
    [own] = apply_map(size, _size_forms(dispatch, facts))
    type = MemRefType(i8, shaped.static_sizes([own]))
    sizes = {}
    if own.terms:
        results = (*size.results, *size_map(dispatch).results)
        sizes[SIZES] = AffineMapAttr(AffineMap(0, size.num_symbols, results))
    for call in calls:
        b = Builder(call, facts)
        [count] = apply_map(size, _size_forms(call, facts))
        _pass_workspace(call, views.allocate_as(b, [count], type))
        call.attributes.update(sizes)
    dispatch.attributes.update(sizes)
    return _take_workspace(dispatch, type)


def workspace_of(dispatch: func.FuncOp) -> AffineMap:
    """The size that `take_callers_workspace` was given."""
    [size] = static_shape(dispatch.body.block.args[0])
    sizes = size_map(dispatch) if has_size_map(dispatch) else AffineMap.empty()
    return AffineMap(0, sizes.num_symbols, (sizes if size < 0 else AffineMap.constant_map(size)).results[:1])


def _sources(value: SSAValue) -> Sequence[SSAValue]:
    return value.owner.operands if isinstance(value.owner, Operation) else ()


def _may_run_unchecked(op: Operation) -> bool:
    """Whether an op that a size is computed by is safe before the function's assertions."""
    if isinstance(op, memref.LoadOp):
        limits = zip(map(constant_of, op.operands[1:]), static_shape(op.operands[0]))
        return all(index is not None and 0 <= index < size for index, size in limits)
    if isinstance(op, memref.DimOp) or op.name in DIVISIONS:
        return (constant_of(op.operands[1]) or 0) > 0 or isinstance(op, memref.DimOp)
    return is_lanewise(op) or (isinstance(op, util.AssumeIntOp) and op.result_types == (INDEX,))


def _size_body(function: func.FuncOp, workspace: SSAValue) -> Block | None:
    """What computes the size of a workspace from the function's arguments, if nothing else goes into it."""
    values = list(postorder(_sources(workspace), _sources))
    ops = [value.owner for value in values if isinstance(value.owner, Operation)]
    if not all(map(_may_run_unchecked, ops)):
        return None
    block = Block([end := func.ReturnOp()], arg_types=function.function_type.inputs.data)
    end.location = function.location
    b, mapping = Builder(end), dict[SSAValue, SSAValue](zip(function.body.block.args, block.args))
    for op in dict.fromkeys(ops):
        if isinstance(op, util.AssumeIntOp):  # Nothing has checked the assumption yet.
            bounds, operand = Facts().of(op.results[0]), Facts().of(mapping[op.operands[0]])
            mapping[op.results[0]] = b.index(clamp(operand, bounds.low, bounds.high))
        else:
            b.clone(op, mapping)
    end.operands = [mapping[size] for size in _sources(workspace)] or [b.constant(static_shape(workspace)[0])]
    return block


def _add_sibling(function: func.FuncOp, name: str, body: Block) -> None:
    """Define a function with the attributes of another."""
    assert function.parent is not None and body.last_op is not None
    properties = function.properties | {"sym_name": StringAttr(name)}
    properties["function_type"] = FunctionType.from_lists(body.arg_types, body.last_op.operand_types)
    if properties["function_type"] != function.function_type:
        properties.pop("res_attrs", None)
    sibling = func.FuncOp.create(
        properties=properties, attributes=dict(function.attributes), regions=[Region(body)]
    )
    sibling.location = function.location
    function.parent.insert_op_after(sibling, function)


def add_entry_point(function: func.FuncOp, workspace: SSAValue, with_size_function: bool) -> None:
    """Give the body of a function a second name, under which it takes its workspace.

    Nothing changes if the size is not known until the function is under way.
    """
    size_body = _size_body(function, workspace) if with_size_function else None
    if _sources(workspace) and size_body is None:
        return
    table, own_name, type = function.parent, function.sym_name.data, function.function_type
    assert table is not None
    taken = (name.data for op in table.ops if isinstance(name := op.get_attr_or_prop("sym_name"), StringAttr))
    name, size_name = unique_names([own_name + WORKSPACE_SUFFIX, own_name + WORKSPACE_SIZE_SUFFIX], taken)

    block = Block(arg_types=type.inputs.data)
    for new, old in zip(block.args, function.body.block.args):
        new.name_hint = old.name_hint
    block.add_ops([call := func.CallOp(name, block.args, type.outputs.data), func.ReturnOp(*call.results)])
    call.location = function.location
    b = Builder(call)
    sizes = b.facts.shape(workspace)
    if _sources(workspace):
        sizes = [b.facts.of(b.insert(func.CallOp(size_name, block.args, [INDEX])).results[0])]
    _pass_workspace(call, views.allocate(b, sizes, i8))
    _add_sibling(function, own_name, block)
    if size_body is not None:
        _add_sibling(function, size_name, size_body)

    function.sym_name = StringAttr(name)
    allocation, argument = workspace.owner, _take_workspace(function, workspace.type)
    assert isinstance(allocation, Operation)
    workspace.replace_all_uses_with(argument)
    for op in (allocation, *(user for user in users(argument) if isinstance(user, memref.DeallocOp))):
        erase(op)
