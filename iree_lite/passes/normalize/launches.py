"""Put the body of a dispatch in the place of the op that launches it.

    %y = flow.dispatch @negate(%x)
    func.func @negate(%in, %out) {
      %a = flow.dispatch.tensor.load %in           =>    %y = arith.negf %x
      %b = arith.negf %a
      flow.dispatch.tensor.store %b, %out
    }

A part of a binding is loaded by tensor.extract_slice and stored by tensor.insert_slice. If the stores are in
loops or branches, or in several workgroups, the bindings that they write become memrefs instead.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from iree_lite.analysis.index import Index
from iree_lite.analysis.values import Slice, element_of, is_tensor, kept_axes, static_shape
from iree_lite.dialects import dispatch_tensors, flow, util
from iree_lite.dialects.dispatch_tensors import DispatchTensorType, TensorLoadOp, TensorStoreOp
from iree_lite.dialects.flow_dispatch import (
    LaunchOp,
    RegionOp,
    WorkgroupIdOp,
    dims_of_each,
)
from iree_lite.dialects.upstream import func, memref, scf, tensor
from iree_lite.rewrite import shaped, views
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import inline, users
from iree_lite.support.diagnostics import CompileError

_ANNOTATIONS = (dispatch_tensors.TieShapeOp, dispatch_tensors.WorkloadOrdinalOp, util.AssumeIntOp)


def substitute(op: Operation, values: Sequence[SSAValue]) -> None:
    """Like `replace`, but it erases no other op: a binding may hold a tensor that nothing uses yet."""
    b = Builder(op)
    Rewriter.replace_op(op, [], [shaped.cast(b, value, type) for value, type in zip(values, op.result_types)])


def _scope(b: Builder, body: Region, types: Sequence[Attribute]) -> scf.ExecuteRegionOp:
    """Make an scf.execute_region of a body that has no arguments."""
    for block in body.blocks:
        if isinstance(end := block.last_op, func.ReturnOp | flow.ReturnOp):
            Builder(end).create(scf.YieldOp, end.operands)
            block.erase_op(end)
    return b.create(scf.ExecuteRegionOp, [], types, [body])


def _dissolve(scope: scf.ExecuteRegionOp) -> None:
    """If the region is one block, put its ops in its place."""
    if len(scope.regions[0].blocks) == 1 and scope.parent is not None:
        *ops, end = scope.regions[0].block.ops
        for op in ops:
            op.detach()
        scope.parent.insert_ops_before(ops, scope)
        Rewriter.replace_op(scope, [], list(end.operands))


def _is_whole(b: Builder, access: TensorLoadOp | TensorStoreOp, part: SSAValue, whole: SSAValue) -> bool:
    binding = access.source if isinstance(access, TensorLoadOp) else access.target
    assert isinstance(binding.type, DispatchTensorType)
    sizes = b.facts.merge(binding.type.tensor.get_shape(), access.dynamic_dims)
    return len(static_shape(part)) == len(static_shape(whole)) and b.facts.slice(access) == Slice.whole(sizes)


def _slice_op(
    b: Builder, cls: type[Operation], access: Operation, leading: Sequence[SSAValue], like: SSAValue
) -> SSAValue:
    """A tensor op on the slice that a load or a store names. Its result has the type of `like`."""
    lists = [getattr(access, name) for name in ("offsets", "sizes", "strides")]
    properties = {name: value for name, value in access.properties.items() if name.startswith("static_")}
    properties["operandSegmentSizes"] = shaped.segments(*[1] * len(leading), *map(len, lists))
    operands = [*leading, *(value for values in lists for value in values)]
    return b.create(cls, operands, [like.type], (), **properties).results[0]


def _load(op: TensorLoadOp, contents: SSAValue) -> None:
    b = Builder(op)
    if not is_tensor(contents):
        part = shaped.to_tensor(b, views.subview(b, contents, b.facts.slice(op), kept_axes(op, op.result)))
    elif _is_whole(b, op, op.result, contents):
        part = contents
    else:
        part = _slice_op(b, tensor.ExtractSliceOp, op, [contents], op.result)
    substitute(op, [part])


def _store(op: TensorStoreOp, contents: SSAValue) -> SSAValue:
    """Returns the tensor or the memref that holds the binding afterwards."""
    b = Builder(op)
    if not is_tensor(contents):
        shaped.materialize(
            b, op.value, views.subview(b, contents, b.facts.slice(op), kept_axes(op, op.value))
        )
        return contents
    if _is_whole(b, op, op.value, contents):
        return op.value
    return _slice_op(b, tensor.InsertSliceOp, op, [op.value, contents], contents)


def _workgroup_counts(b: Builder, launch: LaunchOp, count: Region) -> list[Index]:
    """Along x, y and z. Where the count is left to the code generator, we choose one."""
    if not count.blocks:
        return [*map(b.facts.of, launch.workload), Index(1), Index(1), Index(1)][:3]
    values: dict[SSAValue, SSAValue] = dict(zip(count.block.args, launch.workload))
    for op in count.block.ops:
        if isinstance(op, dispatch_tensors.WorkgroupCountOp):
            values |= dict.fromkeys(op.results, b.constant(1))
    return [*map(b.facts.of, inline(b, count.block, values))]


def _detached_body(body: Region) -> tuple[Region, Block]:
    """A copy of a body without its annotations, and a block that now has what were its arguments."""
    copy, is_outlined = body.clone(), isinstance(body.parent, func.FuncOp)
    entry = copy.blocks[0]
    holder = Block(arg_types=entry.arg_types)
    for old, new in zip(entry.args, holder.args):
        old.replace_all_uses_with(new)
        entry.erase_arg(old)
    for op in list(copy.walk()):
        if isinstance(op, _ANNOTATIONS):
            Rewriter.replace_op(op, [], op.operands[: len(op.results)])
        elif any(isinstance(value, SymbolRefAttr) for value in op.properties.values()) and is_outlined:
            raise CompileError(op, "a dispatch that is launched cannot use another symbol of its executable")
    return copy, holder


def _initial_values(b: Builder, launch: LaunchOp) -> tuple[list[SSAValue], list[int]]:
    """What each parameter of the body holds at first, and which parameter gives each result."""
    values, positions = list(launch.arguments), list[int]()
    all_dims = dims_of_each(launch.result_types, launch.result_dims)
    for type, tie, dims in zip(launch.result_types, launch.ties, all_dims):
        positions.append(len(values) if tie < 0 else tie)
        if tie < 0:
            values.append(b.create(tensor.EmptyOp, dims, [type]).results[0])
    return values, positions


def _bind(b: Builder, parameters: Sequence[SSAValue], values: Sequence[SSAValue]) -> dict[SSAValue, SSAValue]:
    """Pass the scalars, and return the tensor in each binding."""
    contents: dict[SSAValue, SSAValue] = {}
    for parameter, value in zip(parameters, values):
        if not isinstance(parameter.type, DispatchTensorType):
            parameter.replace_all_uses_with(value)
            continue
        for user in users(parameter):
            if not isinstance(user, TensorLoadOp | TensorStoreOp):
                raise CompileError(user, "a dispatch that is launched can only load and store its bindings")
        contents[parameter] = shaped.cast(b, value, parameter.type.tensor)
    return contents


def _insert_workgroups(b: Builder, body: Region, counts: Sequence[Index]) -> scf.ExecuteRegionOp:
    """Insert the body in a loop for each of `counts`, and answer what it asks about its workgroup."""
    ids: list[SSAValue] = []
    for count in reversed(counts):
        block = Block(arg_types=[INDEX])
        b.create(scf.ForOp, [b.constant(0), b.index(count), b.constant(1)], [], [Region(block)])
        with b.inside(block):
            end = b.create(scf.YieldOp, [])
        ids.insert(0, block.args[0])
        b = Builder(end, b.facts)

    answers = {"id": [*map(b.facts.of, ids)], "count": counts, "size": [1, 1, 1]}
    for op in list(body.walk()):
        if isinstance(op, WorkgroupIdOp):
            answer = answers[op.name.rpartition(".")[2]][op.dimension.value.data]
            Rewriter.replace_op(op, [], [b.index(answer)])
    return _scope(b, body, [])


def inline_launch(launch: LaunchOp) -> None:
    b = Builder(launch)
    original, count = launch.launched_regions()
    body, holder = _detached_body(original)
    values, positions = _initial_values(b, launch)
    contents = _bind(b, holder.args, values)

    ops = list(body.walk())
    stores = [op for op in ops if isinstance(op, TensorStoreOp) and op.target in contents]
    has_workgroups = any(isinstance(op, WorkgroupIdOp) for op in ops)
    runs_once = not has_workgroups and len(body.blocks) == 1 and all(op.parent is body.block for op in stores)
    buffered = [] if runs_once else list(dict.fromkeys(op.target for op in stores))
    for binding in buffered:
        initial = contents[binding]
        contents[binding] = views.allocate(b, b.facts.shape(initial), element_of(initial.type))
        shaped.materialize(b, initial, contents[binding])

    scope = _insert_workgroups(b, body, _workgroup_counts(b, launch, count) if has_workgroups else [])
    for op in ops:
        if isinstance(op, TensorLoadOp) and op.source in contents:
            _load(op, contents[op.source])
        elif isinstance(op, TensorStoreOp) and op.target in contents:
            contents[op.target] = _store(op, contents[op.target])
            Rewriter.erase_op(op)
    _dissolve(scope)

    for binding in buffered:
        buffer = contents[binding]
        contents[binding] = shaped.to_tensor(b, buffer)
        b.create(memref.DeallocOp, [buffer])
    substitute(launch, [contents[holder.args[position]] for position in positions])


def inline_region(op: RegionOp) -> None:
    body = op.detach_region(op.body)
    scope = _scope(Builder(op), body, op.result_types)
    Rewriter.replace_op(op, [], scope.results)
    _dissolve(scope)
