"""Turn attention as exporters write it into the attention op, which never stores all the scores.

    %s = batch_matmul (transpose %q), (transpose %k)
    %p = softmax (%s * %scale + %mask)                  =>   %r = attention ins(%q, %k, %v, %scale, %mask)
    %r = transpose (batch_matmul %p, (transpose %v))

The ops from one contraction to the next are read as one formula on shared loops, so neither their names nor
their shapes matter. This file finds such chains of ops, and `attention_rewrite.py` replaces them.
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.traits import is_side_effect_free

from iree_lite.analysis.structured import axis_loops, factors, is_elementwise, on_tensors
from iree_lite.analysis.values import RESHAPES
from iree_lite.dialects.upstream import arith, linalg, math, tensor
from iree_lite.passes.base import Pass
from iree_lite.rewrite.editing import find, users
from iree_lite.rewrite.generics import why_pinned
from iree_lite.support.diagnostics import missed
from iree_lite.target.machines import Options

MAX_OPS = 48
"""How far to look from a contraction. An exporter writes about 15 ops between the two."""


def _holds(op: Operation, *classes: type[Operation]) -> bool:
    return isinstance(op, linalg.StructuredOp) and any(isinstance(x, classes) for x in op.body.block.ops)


def _is_product(op: Operation) -> bool:
    """Whether an op multiplies and reduces."""
    is_reduction = isinstance(op, linalg.StructuredOp) and len(op.inputs) > 1 and not is_elementwise(op)
    return is_reduction and _holds(op, arith.MulfOp)


def _may_join(op: Operation) -> bool:
    if isinstance(op, linalg.StructuredOp):
        return on_tensors(op) and is_side_effect_free(op)
    return isinstance(op, RESHAPES | tensor.CastOp)


@dataclass
class Chain:
    """A contraction and the ops that depend on it, until they all meet at or after a second contraction."""

    ops: list[Operation]
    has_other_users: bool = False

    @property
    def has_softmax(self) -> bool:
        has_maximum = any(_holds(op, arith.MaximumfOp, arith.MaxnumfOp) for op in self.ops)
        return has_maximum and any(_holds(op, math.ExpOp) for op in self.ops)


def chain_after(product: Operation, order: dict[Operation, int]) -> Chain | None:
    """The chain that a contraction starts, if it reaches another. `order` numbers the ops of its block."""
    chain, waiting, products = Chain([]), {product}, 0
    while waiting and len(chain.ops) < MAX_OPS:
        op = min(waiting, key=order.__getitem__)
        if products == 2 and _is_product(op):
            break
        waiting.remove(op)
        chain.ops.append(op)
        products += _is_product(op)
        if products == 2 and not waiting:
            break
        readers = {user for result in op.results for user in users(result)}
        readers = {user for user in readers if not isinstance(user, tensor.DimOp)}
        members = {user for user in readers if user in order and _may_join(user)}
        chain.has_other_users |= members != readers
        waiting |= members
    chain.has_other_users |= bool(waiting)
    return chain if products == 2 else None


def why_kept(chain: Chain, options: Options) -> str | None:
    if options.strict_fp:
        return "it would reorder sums, which --strict-fp forbids"
    if chain.has_other_users:
        return "the scores or the weights have another user"
    reasons = (why_pinned(op) for op in chain.ops if isinstance(op, linalg.StructuredOp))
    return next(filter(None, reasons), None)


def _starts_chain(op: Operation) -> bool:
    if not isinstance(op, linalg.StructuredOp) or not _is_product(op) or not on_tensors(op):
        return False
    return factors(op) is not None and all(axis_loops(op, number) is not None for number in range(3))


def raise_attention(block: Block, options: Options) -> None:
    order = {op: number for number, op in enumerate(block.ops)}
    for op in order:
        chain = chain_after(op, order) if op.parent and _starts_chain(op) else None
        if chain is None or not chain.has_softmax:
            continue
        from iree_lite.passes.graph.attention_rewrite import try_to_raise

        if reason := why_kept(chain, options) or try_to_raise(chain.ops):
            missed(op, f"not raised to attention: {reason}")


@dataclass(frozen=True)
class RaiseAttention(Pass):
    """Replace a contraction, a softmax of generics and a second contraction by the attention op.

    Scales, masks, and the reshapes, transposes and broadcasts around them go into the op.
    """

    name = "raise-attention"

    def run(self, module: ModuleOp, options: Options) -> None:
        exponentials = (op for op in find(module, linalg.StructuredOp) if _holds(op, math.ExpOp))
        for block in dict.fromkeys(op.parent for op in exponentials if op.parent):
            raise_attention(block, options)
