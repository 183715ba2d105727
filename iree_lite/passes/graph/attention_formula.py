"""Recognises softmax(scores) . value in a formula.

    peak = max over keys of scores       e = exp(scores - peak)       total = sum over keys of e

    sum over keys of (e / total) * value          or          (sum over keys of e * value) / total

A division may be a product with `1 / total`. In the first form a NaN weight may be replaced by 0, which is
how PyTorch's exporter treats a row whose keys are all masked.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from xdsl.dialects.builtin import f32, f64

from iree_lite.analysis.values import CMPF
from iree_lite.dialects.upstream import arith
from iree_lite.passes.graph.formulas import ELEMENT, REDUCE, UNKNOWN, Node
from iree_lite.passes.graph.shared_loops import Loop

_SUM, _MAXIMA = f"{REDUCE} arith.addf", ("arith.maximumf", "arith.maxnumf")
_LOWEST = {f32: -float.fromhex("0x1.fffffep127"), f64: -float.fromhex("0x1.fffffffffffffp1023")}


@dataclass(frozen=True)
class AttentionFormula:
    scores: Node
    value: Node
    keys: set[Loop]
    divides_last: bool
    drops_nans: bool


def _quotient(node: Node) -> tuple[Node, Node] | None:
    """The dividend and the divisor."""
    if node.kind == "arith.divf":
        return node.operands[0], node.operands[1]
    for dividend, factor in node.as_pairs("arith.mulf"):
        if factor.kind == "arith.divf" and factor.operands[0].constant == 1:
            return dividend, factor.operands[1]
    return None


def _summed(node: Node) -> Node | None:
    """The term of a sum that starts from zero."""
    return node.operands[0] if node.kind == _SUM and node.operands[1].constant == 0 else None


def _is_maximum(peak: Node, scores: Node, keys: set[Loop]) -> bool:
    """Whether a node is the largest score of a row. A row without a finite one gives NaN anyway."""
    floors = -inf, _LOWEST.get(scores.value.type)
    peak = next((other for other, floor in peak.as_pairs(*_MAXIMA) if floor.constant == -inf), peak)
    if peak.kind not in (f"{REDUCE} {name}" for name in _MAXIMA):
        return False
    term, start = peak.operands
    starts_as_nan = peak.kind.endswith("maxnumf") and start.constant != start.constant
    is_floor = start.constant is not None and start.constant in floors
    return term is scores and peak.loops == keys and (is_floor or starts_as_nan)


def _scores_of(weight: Node, total: Node, keys: set[Loop]) -> Node | None:
    """The scores, if `weight / total` is their softmax."""
    if weight.kind != "math.exp" or _summed(total) is not weight or total.loops != keys:
        return None
    [gap] = weight.operands
    is_shifted = gap.kind == "arith.subf" and _is_maximum(gap.operands[1], gap.operands[0], keys)
    return gap.operands[0] if is_shifted else None


def _before_dropping_nans(node: Node) -> Node:
    """`x` for `isnan(x) ? 0 : x`, and any other node as it is."""
    if node.kind != "arith.select":
        return node
    test, replacement, kept = node.operands
    op = test.value.owner
    is_comparison = isinstance(op, arith.CmpfOp) and CMPF[op.predicate.value.data] in ("une", "uno")
    tests_for_nan = (is_comparison or test.kind == "math.isnan") and set(test.operands) == {kept}
    return kept if tests_for_nan and replacement.constant == 0 else node


def _weights_and_values(total: Node) -> Iterator[tuple[Node, Node]]:
    """The factors of a sum of products, of which the second is read from a tensor and perhaps widened."""
    term = _summed(total)
    for weight, value in term.as_pairs("arith.mulf") if term else ():
        value = value.operands[0] if value.kind == "arith.extf" else value
        if value.kind == ELEMENT:
            yield weight, value


def match_attention(result: Node) -> AttentionFormula | None:
    late = _quotient(result)
    products = late[0] if late else result
    for factor, value in _weights_and_values(products):
        weight = factor if late else _before_dropping_nans(factor)
        parts = (weight, late[1]) if late else _quotient(weight)
        scores = _scores_of(*parts, products.loops) if parts else None
        if scores and not any(node.kind.startswith((REDUCE, UNKNOWN)) for node in scores.nodes()):
            return AttentionFormula(scores, value, products.loops, bool(late), weight is not factor)
    return None
