"""Turn a dispatch that IREE has partly compiled into a function that does all of its work in one call.

    %id = hal.interface.workgroup.id[0]       =>   scf.for %id = 0 to COUNT { ...the whole body... }
    %t = iree_codegen.load_from_buffer %m     =>   %t = bufferization.to_tensor %m
    iree_codegen.store_to_buffer %t, %m       =>   bufferization.materialize_in_destination %t in %m
    compilation_info = <lowering_config = C>  =>   lowering_config = C

Count hints, dispatch configurations and the descriptor types of memrefs go. Ukernels are refused.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.index import Index
from iree_lite.analysis.workgroup_count import WorkgroupCount, stated_count, workgroup_count
from iree_lite.dialects import codegen, codegen_ops, hal
from iree_lite.dialects.hal_attributes import DescriptorTypeAttr
from iree_lite.dialects.hal_workgroups import WorkgroupCountOp, WorkgroupIdOp, WorkgroupOp
from iree_lite.dialects.upstream import func, scf
from iree_lite.passes.base import Pass
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, erase_dead, find, replace, users
from iree_lite.rewrite.retyping import retype
from iree_lite.support.diagnostics import CompileError
from iree_lite.support.walking import all_ops
from iree_lite.target.machines import Options


def set_workgroup_count(root: Operation, sizes: Sequence[int]) -> None:
    """Give that count to each function that asks about its workgroup, unless the text gives it one."""
    for function in find(root, func.FuncOp):
        if any(find(function, WorkgroupOp)) and not stated_count(function):
            for hint in find(function, codegen_ops.WorkgroupCountHintOp):
                erase(hint)
            first = next(iter(function.body.blocks[0].ops))
            Builder(first).insert(codegen_ops.WorkgroupCountHintOp.of(list(sizes)))


def _computed(b: Builder, count: WorkgroupCount) -> list[Index]:
    """The sizes of a count, computed again where the builder is."""
    copies: dict[SSAValue, SSAValue] = {}
    for op in count.steps() or ():
        b.clone(op, copies)
        copies |= {argument: copies[value] for argument, value in count.workload.items() if value in copies}
    return [Index(size) if isinstance(size, int) else b.facts.of(copies[size]) for size in count.sizes]


def _insert_body(b: Builder, body: Region) -> None:
    """Move the ops of what was a function's body to where the builder is."""
    ends = [block.last_op for block in body.blocks if isinstance(block.last_op, func.ReturnOp)]
    if len(body.blocks) == 1:
        for op in list(body.block.ops)[:-1]:
            location = op.location
            op.detach()
            b.insert(op).location = location
        return
    for end in ends:
        Builder(end).create(scf.YieldOp, [])
        erase(end)
    b.create(scf.ExecuteRegionOp, [], [], [body])


def loop_over_workgroups(function: func.FuncOp, count: WorkgroupCount) -> None:
    if function.function_type.inputs.data or function.function_type.outputs.data:
        raise CompileError(function, "a function that has workgroups can have no arguments or results")
    queries = list(find(function, WorkgroupOp))
    body = function.detach_region(function.body)
    function.add_region(Region(Block([end := func.ReturnOp()])))
    end.location = function.location
    b = Builder(end)
    sizes = _computed(b, count)

    def workgroup(outermost_first: list[Index], _: list[SSAValue]) -> Sequence[SSAValue]:
        answers = {WorkgroupIdOp: outermost_first[::-1], WorkgroupCountOp: sizes}
        for op in queries:
            op.result.replace_all_uses_with(b.index(answers.get(type(op), [1, 1, 1])[op.axis]))
            erase(op)
        _insert_body(b, body)
        return []

    b.loops(sizes[::-1], [], workgroup)


def _binding_of(view: SSAValue) -> hal.BindingSubspanOp | None:
    """The binding that a memref is a view of, if that is plain to see."""
    while isinstance(op := view.owner, Operation) and not isinstance(op, hal.BindingSubspanOp):
        if not op.name.startswith("memref.") or not op.operands or not is_side_effect_free(op):
            return None
        view = op.operands[0]
    return op if isinstance(op, hal.BindingSubspanOp) else None


def _never_changes(view: SSAValue) -> bool:
    binding = _binding_of(view)
    return binding is not None and binding.is_read_only


def _is_only_access(store: codegen_ops.StoreToBufferOp) -> bool:
    """Whether nothing else in the function can see the memory, so that it may be written early."""
    binding = store.buffer.owner
    if not isinstance(binding, hal.BindingSubspanOp) or store.parent_op() is not binding.function:
        return False
    same = (op for op in find(binding.function, hal.BindingSubspanOp) if op.slot == binding.slot)
    return [user for op in same for user in users(op.result)] == [store]


def _without_descriptor_type(type: Attribute) -> Attribute:
    if isinstance(type, MemRefType) and isinstance(type.memory_space, DescriptorTypeAttr):
        return MemRefType(type.element_type, type.shape, type.layout)
    return type


def _lower(op: Operation) -> None:
    if isinstance(op, codegen_ops.LoadFromBufferOp):
        flags = ["restrict"] if _never_changes(op.buffer) else []
        replace(op, [shaped.to_tensor(Builder(op), op.buffer, *flags)])
    elif isinstance(op, codegen_ops.StoreToBufferOp):
        flags = ["restrict"] if _is_only_access(op) else []
        shaped.materialize(Builder(op), op.tensor, op.buffer, *flags)
        erase(op)
    elif isinstance(op, codegen_ops.WorkgroupCountHintOp | codegen_ops.DispatchConfigOp):
        erase(op)


def unwrap_dispatches(module: ModuleOp) -> None:
    ops = all_ops(module)
    for op in ops:
        if refusal := codegen.why_ukernel(op):
            raise CompileError(op, refusal)
        if isinstance(info := op.attributes.get("compilation_info"), codegen.CompilationInfoAttr):
            op.attributes["lowering_config"] = info.lowering_config
            del op.attributes["compilation_info"]

    if any(isinstance(op, hal.BindingSubspanOp) and isinstance(op.result.type, MemRefType) for op in ops):
        retype(module, _without_descriptor_type)
    if any(isinstance(op, WorkgroupOp) for op in ops):
        for function in find(module, func.FuncOp):
            if count := workgroup_count(function):
                loop_over_workgroups(function, count)
                erase_dead([function])
    for op in ops:
        if op.name.startswith("iree_codegen.") and module.is_ancestor(op):
            _lower(op)


@dataclass(frozen=True)
class UnwrapDispatches(Pass):
    """Loop over the workgroups of a dispatch that IREE has distributed, and lower its iree_codegen ops."""

    name = "unwrap-dispatches"

    def run(self, module: ModuleOp, options: Options) -> None:
        unwrap_dispatches(module)
