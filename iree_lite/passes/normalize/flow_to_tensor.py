"""Turn IREE's host code back into ops on tensors, so that no later pass knows how IREE had split it up.

flow.dispatch, .region and .workgroups         =>  their bodies (launches.py)
flow.tensor.empty, splat, load, store          =>  tensor.empty, splat, extract, insert
flow.tensor.slice, update, reshape             =>  tensor.extract_slice, insert_slice, collapse and expand
flow.tensor.clone and other hints              =>  their operand
util.optimization_barrier %t                   =>  bufferization.to_tensor (bufferization.to_buffer %t)

No pass looks through a buffer, so the last keeps a test's constants from being folded.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from iree_lite.analysis.values import Slice, is_tensor, static_shape
from iree_lite.dialects import flow_host, util
from iree_lite.dialects.flow_dispatch import LaunchOp, RegionOp, launched_executables
from iree_lite.dialects.upstream import arith, tensor
from iree_lite.passes.base import Pass
from iree_lite.passes.normalize.launches import inline_launch, inline_region, substitute
from iree_lite.rewrite import reshapes, shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase, erase_dead, find
from iree_lite.target.machines import Options


def _hidden(b: Builder, value: SSAValue) -> SSAValue:
    return shaped.to_tensor(b, shaped.to_buffer(b, value), "restrict") if is_tensor(value) else value


def _constant(b: Builder, op: Any) -> SSAValue:
    return b.create(arith.ConstantOp, [], [op.value.type], value=op.value).results[0]


def _hidden_constant(b: Builder, op: Operation) -> Sequence[SSAValue]:
    return [_hidden(b, shaped.cast(b, _constant(b, op), op.results[0].type))]


def _reshape(b: Builder, op: flow_host.TensorReshapeOp) -> Sequence[SSAValue]:
    return [reshapes.reshaped(b, op.source, b.facts.merge(static_shape(op.result), op.result_dims))]


def _slice(b: Builder, op: flow_host.TensorSliceOp) -> Sequence[SSAValue]:
    sizes = b.facts.merge(static_shape(op.result), op.result_dims)
    return [shaped.extract_slice(b, op.source, Slice.dense([*map(b.facts.of, op.start_indices)], sizes))]


def _update(b: Builder, op: flow_host.TensorUpdateOp) -> Sequence[SSAValue]:
    box = Slice.dense([*map(b.facts.of, op.start_indices)], b.facts.shape(op.update))
    return [shaped.insert_slice(b, op.update, op.target, box)]


def _as(
    cls: type[Operation], operands: Callable[[Any], Sequence[SSAValue]]
) -> Callable[..., Sequence[SSAValue]]:
    return lambda b, op: b.create(cls, operands(op), op.result_types).results


_RULES: dict[type[Operation], Callable[[Builder, Any], Sequence[SSAValue]]] = {
    flow_host.TensorEmptyOp: _as(tensor.EmptyOp, lambda op: op.operands),
    flow_host.TensorSplatOp: _as(tensor.SplatOp, lambda op: op.operands),
    flow_host.ElementLoadOp: _as(tensor.ExtractOp, lambda op: [op.source, *op.indices]),
    flow_host.ElementStoreOp: _as(tensor.InsertOp, lambda op: [op.value, op.target, *op.indices]),
    flow_host.TensorReshapeOp: _reshape,
    flow_host.TensorSliceOp: _slice,
    flow_host.TensorUpdateOp: _update,
    flow_host.IdentityOp: lambda b, op: [op.source],
    flow_host.TensorConstantOp: lambda b, op: [_constant(b, op)],
    flow_host.TensorDynamicConstantOp: _hidden_constant,
    util.UnfoldableConstantOp: _hidden_constant,
    util.OptimizationBarrierOp: lambda b, op: [_hidden(b, value) for value in op.operands],
}


def _convert_tensor_ops(module: ModuleOp) -> bool:
    """Says whether there was one. Bitcasts are left to --unpack-elements."""
    ops = [op for op in find(module, tuple(_RULES)) if not isinstance(op, flow_host.TensorBitcastOp)]
    for op in ops:
        rule = next(rule for cls, rule in _RULES.items() if isinstance(op, cls))
        substitute(op, rule(Builder(op), op))
    return bool(ops)


@dataclass(frozen=True)
class ConvertFlowToTensor(Pass):
    """Inline the dispatches of host code, and turn flow.tensor ops and barriers into tensor ops."""

    name = "convert-flow-to-tensor"

    def run(self, module: ModuleOp, options: Options) -> None:
        executables = launched_executables(module)
        has_dispatches = any(find(module, (LaunchOp, RegionOp)))
        for op in find(module, RegionOp):
            inline_region(op)
        for op in find(module, LaunchOp):
            inline_launch(op)
        for executable in executables:
            erase(executable)
        if _convert_tensor_ops(module) or has_dispatches:
            erase_dead([module])
