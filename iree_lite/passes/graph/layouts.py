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
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.network import window_loops
from iree_lite.analysis.structured import axis_loops, is_elementwise, on_tensors, overwrites
from iree_lite.analysis.values import Facts, element_of, static_shape
from iree_lite.dialects.upstream import func, linalg, tensor
from iree_lite.extensions import is_view_extension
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


def _accepts_any_layout(op: Operation) -> bool:
    """Whether an op can read and write its tensors with their axes in any order."""
    if is_view_extension(op):
        return "nofold" not in op.properties
    if not isinstance(op, linalg.StructuredOp) or not on_tensors(op) or why_pinned(op):
        return False
    return is_side_effect_free(op)


def channel_loop(op: linalg.StructuredOp) -> int | None:
    """The output channel loop of a convolution or pooling, which suits the vector lanes. None for other ops.

    That is the last loop of the result that no window slides along. A loop that does not index the image,
    such as that over a convolution's filters, is preferred.
    """
    sliding = window_loops(op)
    if not sliding:
        return None
    image_maps = [indexing for indexing in op.maps[: len(op.inputs)] if _slides(indexing, sliding)]
    image_loops = {dim for indexing in image_maps for dim in indexing.used_dims()}
    written = axis_loops(op, len(op.inputs)) or ()
    loops = [dim for dim in written if dim is not None and dim not in sliding and op.loop_sizes[dim] > 1]
    return max(reversed(loops), key=lambda dim: dim not in image_loops, default=None)


def _slides(indexing: AffineMap, sliding: set[int]) -> bool:
    return any(len(expr.used_dims() & sliding) > 1 for expr in indexing.results)


def _feeding_windows(block: Block) -> set[SSAValue]:
    """The tensors that a window reads, directly or through pads and elementwise ops."""
    found: set[SSAValue] = set()
    for op in filter(_accepts_any_layout, reversed(block.ops)):
        if isinstance(op, linalg.StructuredOp) and not is_elementwise(op):
            found.update(op.operands if window_loops(op) else ())
        elif found.intersection(op.results):
            found.update(op.operands)
    return found


def _permuted(items: Sequence, order: Order) -> list:
    return [items[axis] for axis in order]


def _permuted_map(indexing: AffineMap, order: Order) -> AffineMap:
    return AffineMap(indexing.num_dims, 0, tuple(_permuted(indexing.results, order)))


def _inverse(order: Order) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


class Propagation:
    """Rewrites the ops of one block in order.

    A result in a new layout is replaced by a transpose back to the old one. Users that accept any layout
    then read the transpose's source, so most of these transposes end up unused.
    """

    def __init__(self, block: Block) -> None:
        self.window_inputs, self.facts = _feeding_windows(block), Facts()
        self.stored: dict[SSAValue, tuple[SSAValue, Order]] = {}
        """For the result of each such transpose, its source and the order of that one's axes."""

    def _replace_result(self, b: Builder, old: SSAValue, new: SSAValue, order: Order) -> None:
        restored = shaped.transpose(b, new, _inverse(order))
        new.name_hint = old.name_hint
        old.replace_all_uses_with(restored)
        if restored is not new:
            self.stored[restored] = new, order

    def pad(self, op: tensor.PadOp) -> None:
        """Give a pad the layout of its source."""
        if op.source not in self.stored:
            return
        b = Builder(op, self.facts)
        source, order = self.stored[op.source]
        low = _permuted(b.facts.padding(op)[0], order)
        sizes = _permuted(b.facts.shape(op.result), order)
        new = shaped.pad(b, source, low, sizes, lambda at: border_at(b, op, _permuted(at, _inverse(order))))
        self._replace_result(b, op.result, new, order)

    def _innermost_loop(self, op: linalg.StructuredOp) -> int | None:
        """The loop that should be innermost in the op's results, if they are to be laid out."""
        if not self.window_inputs.intersection(op.results):
            return None
        if not is_elementwise(op):
            return channel_loop(op)
        for number, value in enumerate(op.operands):
            if value in self.stored and (loops := axis_loops(op, number)):
                return loops[self.stored[value][1][-1]]
        return None

    def structured(self, op: linalg.StructuredOp) -> None:
        """Make an op read its inputs as they are stored, and write its results with the channels last."""
        innermost = self._innermost_loop(op)
        input_count = len(op.inputs)
        orders = [_order_with_last(op, number, innermost) for number in range(input_count, len(op.operands))]
        is_permuted = any(order != sorted(order) for order in orders)
        if not is_permuted and not any(value in self.stored for value in op.inputs):
            return

        b = Builder(op, self.facts)
        operands, maps = [], []
        for number, (value, indexing) in enumerate(accesses(op)):
            if number < input_count:
                operand, order = self.stored.get(value, (value, range(len(indexing.results))))
            elif overwrites(op, number):
                order = orders[number - input_count]
                operand = shaped.empty(b, _permuted(b.facts.shape(value), order), element_of(value.type))
            else:
                order = orders[number - input_count]
                operand = shaped.transpose(b, value, order)
            operands.append(operand)
            maps.append(_permuted_map(indexing, order))

        inputs, outputs = operands[:input_count], operands[input_count:]
        new = b.insert(linalg.GenericOp(inputs, outputs, op.body.clone(), maps, op.iterators))
        if isinstance(op, linalg.GenericOp):
            new.attributes.update(op.attributes)
        if is_permuted:
            remark(op, f"its result is stored with loop {innermost} innermost")
        for old, result, order in zip(op.results, new.results, orders):
            self._replace_result(b, old, result, order)


def _order_with_last(op: linalg.StructuredOp, number: int, loop: int | None) -> list[int]:
    """The axes of an operand in order, but with the one that `loop` indexes moved to the end."""
    axes = list(range(len(static_shape(op.operands[number]))))
    loops = axis_loops(op, number)
    if loop is not None and loops and loop in loops:
        axes.append(axes.pop(loops.index(loop)))
    return axes


@dataclass(frozen=True)
class PropagateLayouts(Pass):
    """Store the tensors between convolutions and poolings with their channels innermost."""

    name = "propagate-layouts"

    def run(self, module: ModuleOp, options: Options) -> None:
        for block in [block for function in find(module, func.FuncOp) for block in function.body.blocks]:
            propagation = Propagation(block)
            if not propagation.window_inputs:
                continue
            for op in list(filter(_accepts_any_layout, block.ops)):
                if isinstance(op, linalg.StructuredOp):
                    propagation.structured(op)
                else:
                    propagation.pad(cast(tensor.PadOp, op))
            if propagation.stored:
                erase_dead(block.ops)
