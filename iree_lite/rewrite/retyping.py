"""Changing a kind of type wherever it stands: in values, in signatures, and in the types of constants."""

from collections.abc import Callable

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Attribute, Operation, ParametrizedAttribute
from xdsl.rewriter import Rewriter

from iree_lite.support.walking import all_ops


def retype(root: Operation, change: Callable[[Attribute], Attribute]) -> None:
    """Apply `change` to each type under `root`, inner types first. It returns the others as they are."""
    known: dict[int, tuple[Attribute, Attribute]] = {}  # By identity, since hashing a weight is slow.

    def changed(attribute: Attribute) -> Attribute:
        if id(attribute) not in known:
            known[id(attribute)] = attribute, change(with_changed_parts(attribute))
        return known[id(attribute)][1]

    def with_changed_parts(attribute: Attribute) -> Attribute:
        if not isinstance(attribute, ArrayAttr | ParametrizedAttribute):
            return attribute
        old = attribute.data if isinstance(attribute, ArrayAttr) else attribute.parameters
        new = [changed(part) for part in old]
        if all(a is b for a, b in zip(old, new)):
            return attribute
        return ArrayAttr(new) if isinstance(attribute, ArrayAttr) else attribute.new(new)

    for op in all_ops(root):
        arguments = [value for region in op.regions for block in region.blocks for value in block.args]
        for value in (*op.results, *arguments):
            if (type := changed(value.type)) is not value.type:
                Rewriter.replace_value_with_new_type(value, type)
        op.properties.update({name: changed(value) for name, value in op.properties.items()})
