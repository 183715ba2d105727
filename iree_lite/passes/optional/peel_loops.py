"""Split the last, partial step off a loop, so that every other step is known to be whole.

    scf.for %i = %lb to %ub step 8 {            scf.for %i = %lb to %split step 8 { ... 8 ... }
      affine.min(8, %ub - %i)            =>     scf.for %i = %split to %ub step 8 { ... %ub - %i ... }
    }

%split is lb + max(ub - lb, 0) floordiv step * step. If lb is above ub, it is lb, and neither loop runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from iree_lite.analysis.index import INDEX_MAX, Index, Symbol, maximum
from iree_lite.analysis.values import Facts
from iree_lite.dialects.upstream import affine, arith, scf
from iree_lite.passes.base import Pass
from iree_lite.passes.optional.canonical.indices import composed, rebuilt, results_of
from iree_lite.rewrite.builder import INDEX, Builder
from iree_lite.rewrite.editing import find, replace
from iree_lite.rewrite.sizes import ShallowFacts
from iree_lite.support.diagnostics import missed
from iree_lite.target.machines import Options


def _contenders(forms: Sequence[Index], sign: int) -> list[int]:
    """The forms that may be the least, or the greatest for a negative sign."""
    kept = list(range(len(forms)))
    for number in reversed(range(len(forms))):
        if any(other != number and ((forms[number] - forms[other]) * sign).low >= 0 for other in kept):
            kept.remove(number)
    return kept


def _simplify_bounds(loop: scf.ForOp, counter: Index, facts: Facts) -> None:
    """Drop the arguments of each min and max that cannot win when the loop's counter has this form."""
    symbol, shallow = Symbol(loop.body.block.args[0]), ShallowFacts()
    for op in find(loop, (affine.MinOp, affine.MaxOp)):
        forms = [form.substitute({symbol: counter}) for form in results_of(op, facts.of)]
        kept = _contenders(forms, 1 if isinstance(op, affine.MinOp) else -1)
        if len(kept) < len(forms):
            own = results_of(op, shallow.of, levels=0)
            replace(op, [rebuilt(Builder(op, shallow), op, [own[number] for number in kept])])


def peel_loop(loop: scf.ForOp) -> scf.ForOp | None:
    """Returns the loop over the partial step, if there may be one."""
    facts, b = Facts(), Builder(loop, ShallowFacts())
    start, stop, step = (composed(value, facts.of) for value in (loop.lb, loop.ub, loop.step))
    if step.high <= 1 or (stop - start) % step == 0 or (stop - start).high <= 0:
        return None
    if (stop - start - step).high < 0:
        return missed(loop, "the loop has no whole step")
    low, high, stride = map(b.facts.of, (loop.lb, loop.ub, loop.step))
    split = b.index(low + maximum(high - low, 0) // stride * stride)
    if loop.lb.type != INDEX:
        split = b.cast(arith.IndexCastOp, split, loop.lb.type)
    assert loop.parent is not None
    tail = loop.clone()
    loop.parent.insert_op_after(tail, loop)
    for old, new in zip(loop.results, tail.results):
        old.replace_all_uses_with(new)
    tail.operands = [split, loop.ub, loop.step, *loop.results]
    loop.operands[1] = split
    slack = Index.of(Symbol("slack", 0, INDEX_MAX))
    _simplify_bounds(loop, stop - step - slack, facts)
    _simplify_bounds(tail, stop - step + 1 + Index.of(Symbol("slack", 0, step.high - 2)), facts)
    return tail


def peel_loops(root: Operation, skip_partial: bool = True) -> None:
    """Outer loops go first, so that what they settle is known inside."""
    for op in [op for region in root.regions for block in region.blocks for op in block.ops]:
        tail = peel_loop(op) if isinstance(op, scf.ForOp) else None
        peel_loops(op, skip_partial)
        if tail is not None and not skip_partial:
            peel_loops(tail, skip_partial)


@dataclass(frozen=True)
class PeelLoops(Pass):
    """Peel the partial last step of each scf.for, and simplify affine.min and max in both parts.

    With `skip-partial=false`, loops inside a partial step are peeled too. Each level doubles the code.
    """

    name = "peel-loops"
    skip_partial: bool = True

    def run(self, module: ModuleOp, options: Options) -> None:
        peel_loops(module, self.skip_partial)
