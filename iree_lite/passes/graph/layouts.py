"""Keep the channels of activations innermost from one convolution or pooling to the next.

    %a = conv ins(%x, %w) outs([n, f, h, w])            %a = conv ins(%x, %w) outs([n, h, w, f])
    %p = pad (relu %a) low[0, 0, 1, 1]             =>   %p = pad (relu %a) low[0, 1, 1, 0]
    %b = conv ins(%p[n, c, h + i, w + j], ...)          %b = conv ins(%p[n, h + i, w + j, c], ...)

A tensor's axes are permuted by permuting the maps of the ops that write and read it, so nothing is moved.
Only an op that has no map gets a transposed copy. One walk forward, after one backward that finds the
tensors on the way to a window.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.network import window_loops
from iree_lite.analysis.structured import axis_loops, is_elementwise, on_tensors, overwrites
from iree_lite.analysis.values import element_of, is_static, static_shape
from iree_lite.dialects.upstream import func, linalg, tensor
from iree_lite.passes.base import Pass
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import erase_dead, find
from iree_lite.rewrite.generics import accesses, why_pinned
from iree_lite.rewrite.pads import border_at
from iree_lite.support.diagnostics import remark
from iree_lite.target.machines import Options

Order = Sequence[int]
"""Axis n of the stored tensor is axis `order[n]` of the original."""


def _is_flexible(op: Operation) -> bool:
    """Whether an op can read and write its tensors with their axes in any order."""
    if isinstance(op, tensor.PadOp):
        return "nofold" not in op.properties and is_static(op.result)
    is_free = isinstance(op, linalg.StructuredOp) and on_tensors(op) and not why_pinned(op)
    return is_free and all(map(is_static, op.operands)) and is_side_effect_free(op)


def channel_loop(op: linalg.StructuredOp) -> int | None:
    """The loop of a windowed op that suits the lanes: the last that no window slides along.

    One that leaves the sliding operand still, as the filters of a convolution do, comes first.
    """
    if not (sliding := window_loops(op)):
        return None
    images = {dim for each in op.maps[: len(op.inputs)] if _slides(each, sliding) for dim in each.used_dims()}
    written = axis_loops(op, len(op.inputs)) or ()
    loops = [dim for dim in written if dim is not None and dim not in sliding and op.loop_sizes[dim] > 1]
    return max(reversed(loops), key=lambda dim: dim not in images, default=None)


def _slides(indexing: AffineMap, sliding: set[int]) -> bool:
    return any(len(expr.used_dims() & sliding) > 1 for expr in indexing.results)


def _feeding_windows(block: Block) -> set[SSAValue]:
    """The tensors that a window reads, directly or through pads and elementwise ops."""
    found: set[SSAValue] = set()
    for op in filter(_is_flexible, reversed(block.ops)):
        if isinstance(op, linalg.StructuredOp) and not is_elementwise(op):
            found.update(op.operands if window_loops(op) else ())
        elif found.intersection(op.results):
            found.update(op.operands)
    return found


def _permuted(items: Sequence, order: Order) -> list:
    return [items[axis] for axis in order]


def _permuted_map(indexing: AffineMap, order: Order) -> AffineMap:
    return AffineMap(indexing.num_dims, 0, tuple(_permuted(indexing.results, order)))


class Propagation:
    def __init__(self, block: Block) -> None:
        self.wanted = _feeding_windows(block)
        self.stored: dict[SSAValue, tuple[SSAValue, Order]] = {}
        """For each transposed copy that stands for an original tensor, its source and that one's order."""

    def _publish(self, b: Builder, old: SSAValue, new: SSAValue, order: Order) -> None:
        restored = shaped.transpose(b, new, [order.index(axis) for axis in range(len(order))])
        new.name_hint = old.name_hint
        old.replace_all_uses_with(restored)
        if restored is not new:
            self.stored[restored] = new, order

    def pad(self, op: tensor.PadOp) -> None:
        if op.source not in self.stored:
            return
        b, (source, order) = Builder(op), self.stored[op.source]
        low, sizes = _permuted(b.facts.padding(op)[0], order), _permuted(b.facts.shape(op.result), order)
        back = [order.index(axis) for axis in range(len(order))]
        new = shaped.pad(b, source, low, sizes, lambda at: border_at(b, op, _permuted(at, back)))
        self._publish(b, op.result, new, order)

    def _lane_loop(self, op: linalg.StructuredOp) -> int | None:
        """The loop that should be innermost in the op's results, if they are to be laid out."""
        if not self.wanted.intersection(op.results):
            return None
        if not is_elementwise(op):
            return channel_loop(op)
        for number, value in enumerate(op.operands):
            if value in self.stored and (loops := axis_loops(op, number)):
                return loops[self.stored[value][1][-1]]
        return None

    def structured(self, op: linalg.StructuredOp) -> None:
        lane, pairs, split = self._lane_loop(op), accesses(op), len(op.inputs)
        orders: list[Order] = []
        for number in range(split, len(pairs)):
            loops = axis_loops(op, number) or [None] * len(static_shape(pairs[number][0]))
            orders.append(
                sorted(range(len(loops)), key=lambda axis: lane is not None and loops[axis] == lane)
            )
        is_moved = any(order != sorted(order) for order in orders)
        if not is_moved and not any(value in self.stored for value in op.inputs):
            return
        b, inputs, outputs = Builder(op), [], []
        for value, indexing in pairs[:split]:
            source, order = self.stored.get(value, (value, range(len(indexing.results))))
            inputs.append((source, _permuted_map(indexing, order)))
        for number, order in enumerate(orders, split):
            value, indexing = pairs[number]
            if overwrites(op, number):
                init = shaped.empty(b, _permuted(b.facts.shape(value), order), element_of(value.type))
            else:
                init = shaped.transpose(b, value, order)
            outputs.append((init, _permuted_map(indexing, order)))
        operands, maps = [v for v, _ in (*inputs, *outputs)], [each for _, each in (*inputs, *outputs)]
        new = linalg.GenericOp(operands[:split], operands[split:], op.body.clone(), maps, op.iterators)
        b.insert(new).attributes.update(op.attributes if isinstance(op, linalg.GenericOp) else {})
        if is_moved:
            remark(op, f"its result is stored with loop {lane} innermost")
        for old, result, order in zip(op.results, new.results, orders):
            self._publish(b, old, result, order)


@dataclass(frozen=True)
class PropagateLayouts(Pass):
    """Store the tensors between convolutions and poolings with their channels innermost."""

    name = "propagate-layouts"

    def run(self, module: ModuleOp, options: Options) -> None:
        for block in [block for function in find(module, func.FuncOp) for block in function.body.blocks]:
            propagation = Propagation(block)
            for op in list(filter(_is_flexible, block.ops)) if propagation.wanted else ():
                if isinstance(op, tensor.PadOp):
                    propagation.pad(op)
                elif isinstance(op, linalg.StructuredOp):
                    propagation.structured(op)
            if propagation.stored:
                erase_dead(block.ops)
