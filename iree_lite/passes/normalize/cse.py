"""Compute each value once.

    %a = memref.load %m[%i]             %a = memref.load %m[%i]
    %b = memref.load %m[%i]      =>     memref.store %a, %n[%i]         (%b is %a)
    memref.store %b, %n[%i]             %c = memref.load %m[%i]         (%n may be %m)
    %c = memref.load %m[%i]

An op's key is all that its results depend on. That of a read includes how many writes have gone before.
"""

import struct
from collections import ChainMap
from collections.abc import Hashable, MutableMapping
from dataclasses import dataclass
from functools import cache

from xdsl.dialects.builtin import FloatAttr, ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.traits import Commutative, IsTerminator, MemoryEffectKind, get_effects
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from iree_lite.dialects.upstream import linalg
from iree_lite.passes.base import Pass
from iree_lite.support.walking import all_ops
from iree_lite.support.xdsl_private import operands_of
from iree_lite.target.machines import Options


def sees_outside(op: Operation) -> bool:
    """Whether an op's regions may use values from around it."""
    return op.dialect_name() in ("scf", "linalg", "tensor")


def has_implicit_body(op: Operation | None) -> bool:
    """Whether an op's body follows from its name, and so must not be edited."""
    is_written = isinstance(op, linalg.GenericOp | linalg.ReduceOp | linalg.MapOp)
    return isinstance(op, linalg.StructuredOp) and not is_written


def attribute_key(attribute: Attribute) -> Hashable:
    """Floats are told apart by their bits: 0 from -0, and one NaN from another."""
    if type(attribute) is FloatAttr:
        return attribute.type, struct.pack("d", attribute.value.data)
    return attribute


def erase_unused(root: Operation) -> None:
    """Erase the ops that at most read or allocate, and whose results are not needed."""
    for op in reversed(all_ops(root)[1:]):
        if op.parent is not None and not has_implicit_body(op.parent_op()) and is_trivially_dead(op):
            op.parent.erase_op(op)


@cache
def _is_commutative(cls: type[Operation]) -> bool:
    return cls.has_trait(Commutative, value_if_unregistered=False)


def structure_key(op: Operation, local: dict[SSAValue | Block, int]) -> Hashable:
    """A key that is equal for ops with the same operands, attributes and regions.

    Pass an empty `local`. It numbers the values and blocks inside the op, which differ between equal ops.
    """
    operands = tuple([local.get(operand, operand) for operand in operands_of(op)])
    settings = frozenset([(name, attribute_key(a)) for name, a in (op.properties | op.attributes).items()])
    inside: list[Hashable] = []
    for region in op.regions:
        for block in region.blocks:
            for value in (block, *block.args):
                local[value] = len(local)
            inside.append(tuple(block.arg_types))
            for inner in block.ops:
                inside += (structure_key(inner, local), tuple(local.get(to, to) for to in inner.successors))
                for result in inner.results:
                    local[result] = len(local)
        inside.append(None)
    unordered = frozenset(operands) if _is_commutative(type(op)) else operands
    return op.name, unordered, settings, op.result_types, tuple(inside)


class _Eliminator:
    def __init__(self) -> None:
        self.writes = 0

    def visit_regions(self, op: Operation, outside: ChainMap[Hashable, Operation], may_write: bool) -> None:
        """Visit the blocks of `op`, given the ops that are available `outside` it.

        Every block can reuse the ops of the entry block, which dominates it. If `op` may write, no read is
        reused across a block's start, since a loop could have written in between.
        """
        for region in op.regions:
            entry = outside.new_child() if sees_outside(op) else ChainMap()
            for block in region.blocks:
                self.writes += may_write
                self.visit_block(block, entry if block is region.first_block else entry.new_child())
        self.writes += may_write

    def visit_block(self, block: Block, known: ChainMap[Hashable, Operation]) -> None:
        for op in block.ops:
            effects = get_effects(op)
            kinds = set(MemoryEffectKind) if effects is None else {effect.kind for effect in effects}
            self.visit_regions(op, known, bool(kinds - {MemoryEffectKind.READ, MemoryEffectKind.ALLOC}))
            if op.results and kinds <= {MemoryEffectKind.READ} and not op.has_trait(IsTerminator):
                self.merge(op, known, reads=bool(kinds))

    def merge(self, op: Operation, known: MutableMapping[Hashable, Operation], reads: bool) -> None:
        loops = op.parent if isinstance(op, linalg.IndexOp) else None
        first = known.setdefault((structure_key(op, {}), self.writes if reads else None, loops), op)
        if first is not op and op.parent is not None and not has_implicit_body(op.parent_op()):
            for old, new in zip(op.results, first.results):
                old.replace_all_uses_with(new)
            op.parent.erase_op(op)


def eliminate_common_subexpressions(root: Operation) -> None:
    _Eliminator().visit_regions(root, ChainMap(), may_write=True)
    erase_unused(root)


@dataclass(frozen=True)
class CSE(Pass):
    """Merge ops that compute the same value, and remove dead code."""

    name = "cse"

    def run(self, module: ModuleOp, options: Options) -> None:
        eliminate_common_subexpressions(module)
