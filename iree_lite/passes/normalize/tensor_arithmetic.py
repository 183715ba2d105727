"""Rewrite arith and math ops on tensors as generics.

Each op becomes a generic of its own, which fusion merges later. A very long chain becomes one generic at
once, since making thousands of generics and merging them again would take most of the compile time.
"""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from iree_lite.analysis.values import element_of, is_tensor, static_shape
from iree_lite.dialects.upstream.common import is_sign_cast
from iree_lite.rewrite import shaped
from iree_lite.rewrite.builder import Builder
from iree_lite.rewrite.editing import replace, users

_LONG_CHAIN = 64
_MAX_CHAIN_INPUTS = 16


def is_tensor_arithmetic(op: Operation) -> bool:
    is_listed = op.name.startswith(("arith.", "math.", "iree_lite.rounded")) or is_sign_cast(op)
    return is_listed and bool(op.operands) and is_tensor(op.operands[-1])


def as_generic(b: Builder, *chain: Operation) -> Sequence[SSAValue]:
    """One generic that gives the results of the last of some ops. Only these ops use the others' results."""
    model = chain[0].operands[-1]
    last, inner = chain[-1], {result for op in chain for result in op.results}
    inputs = list(last.operands)
    if len(chain) > 1:
        inputs = list(dict.fromkeys(value for op in chain for value in op.operands if value not in inner))

    def body(arguments: list[SSAValue]) -> Sequence[SSAValue]:
        elements = dict(zip(inputs, arguments))
        for op in chain:
            operands, types = [elements[x] for x in op.operands], [*map(element_of, op.result_types)]
            elements.update(zip(op.results, b.create(type(op), operands, types, (), **op.properties).results))
        return [elements[result] for result in last.results]

    same = AffineMap.identity(len(static_shape(last.results[0])))
    scalar = AffineMap(same.num_dims, 0, ())  # The condition of a select may be one.
    outputs = [(shaped.empty_like(b, model, element_of(type)), same) for type in last.result_types]
    return shaped.generic(b, [(x, same if is_tensor(x) else scalar) for x in inputs], outputs, body).results


def _next_in_chain(op: Operation) -> Operation | None:
    """The op that is the only user of an op's only result, if it is tensor arithmetic in the same block."""
    readers = users(op.results[0]) if len(op.results) == 1 else []
    is_linked = len(readers) == 1 and readers[0].parent is op.parent and is_tensor_arithmetic(readers[0])
    return readers[0] if is_linked else None


def merge_long_chains(root: Operation) -> None:
    seen: set[Operation] = set()
    for first in [op for op in root.walk() if is_tensor_arithmetic(op)]:
        chain: list[Operation] = []
        inputs: set[SSAValue] = set()
        op: Operation | None = first
        while op is not None and op not in seen and len(inputs) < _MAX_CHAIN_INPUTS:
            inputs.update(x for x in op.operands if not chain or x.owner is not chain[-1])
            chain.append(op)
            seen.add(op)
            op = _next_in_chain(op)
        if len(chain) >= _LONG_CHAIN:
            replace(chain[-1], as_generic(Builder(chain[-1]), *chain))
