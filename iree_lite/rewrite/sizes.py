"""Answering tensor.dim and memref.dim from whatever fixed the shape.

    %e = tensor.empty(%n)                         %e = tensor.empty(%n)
    %f = linalg.fill ins(%c) outs(%e)      =>     %f = linalg.fill ins(%c) outs(%e)
    %d = tensor.dim %f, %c0                       (%d is %n)

Afterwards no result has a user that only wants its size, which would stand in the way of a rewrite.
"""

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, TensorType
from xdsl.ir import Attribute, Operation, SSAValue

from iree_lite.analysis.index import Index, Symbol
from iree_lite.analysis.values import Facts, constant_of
from iree_lite.dialects.upstream import memref, tensor
from iree_lite.dialects.upstream.layouts import layout_of
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import find, replace


class ShallowFacts(Facts):
    """Knows a value's range but not how it was computed, so that forms are built from the values at hand."""

    def __init__(self) -> None:
        super().__init__()
        self.deep = Facts()

    def size(self, value: SSAValue) -> Index:
        return self.of(value)

    def _read(self, value: SSAValue) -> Index | None:
        form = self.deep.of(value)
        return Index.of(Symbol(value, form.low, form.high, form.multiple or 1))


def _is_erased(symbol: Symbol) -> bool:
    value = symbol.key[0] if isinstance(symbol.key, tuple) else symbol.key
    return isinstance(value, SSAValue) and value.owner.parent is None


class LastingFacts(Facts):
    """Shapes that may be kept across rewrites: they are worked out anew if one rests on an erased value."""

    def shape(self, value: SSAValue) -> tuple[Index, ...]:
        if any(_is_erased(symbol) for size in super().shape(value) for symbol in size.symbols()):
            self._forms.clear()
            self._sizes.clear()
            self._shapes.clear()
        return super().shape(value)


def deep(facts: Facts) -> Facts:
    """Facts that see how values were computed, which is what comparing two of them needs."""
    return facts.deep if isinstance(facts, ShallowFacts) else facts


def static_parts(type: Attribute) -> list[int | None]:
    """The sizes, and a memref's strides and offset, with None for each that is dynamic."""
    assert isinstance(type, TensorType | MemRefType)
    layout = [*layout_of(type).strides, layout_of(type).offset] if isinstance(type, MemRefType) else []
    return [*(None if size == DYNAMIC_INDEX else size for size in type.get_shape()), *layout]


def only_forgets(source: Attribute, target: Attribute) -> bool:
    """Whether a cast between two types claims nothing that the first does not say."""
    return all(
        new in (old, None) for old, new in zip(static_parts(source), static_parts(target), strict=True)
    )


def resolved_dim(b: Builder, op: Operation) -> SSAValue | None:
    source, axis = op.operands[0], constant_of(op.operands[1])
    shape = b.facts.shape(source)
    if not isinstance(axis, int) or not 0 <= axis < len(shape) or Symbol((source, axis)) in shape[axis].terms:
        return None
    return b.index(shape[axis])


def resolve_dims(root: Operation) -> None:
    facts = ShallowFacts()
    for op in find(root, (tensor.DimOp, memref.DimOp)):
        if size := resolved_dim(Builder(op, facts), op):
            replace(op, [size])
