"""Reads a memref layout that is written as an affine map as the strides and the offset that it means.

(d0, d1)[s0, s1] -> (d0 * s1 + s0 + d1)      =>      strided<[?, 1], offset: ?>
"""

from xdsl.dialects.builtin import NoneAttr, StridedLayoutAttr
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)

_OFFSET = -1
Factors = dict[int, int | None]
"""The factor of each dimension, and the offset. None depends on a symbol."""


def _factors(expr: AffineExpr) -> Factors | None:
    if isinstance(expr, AffineDimExpr):
        return {expr.position: 1}
    if not isinstance(expr, AffineBinaryOpExpr):
        return {_OFFSET: expr.value if isinstance(expr, AffineConstantExpr) else None}
    left, right = _factors(expr.lhs), _factors(expr.rhs)
    if left is None or right is None:
        return None
    if expr.kind is AffineBinaryOpKind.Add:
        pairs = {key: (left.get(key, 0), right.get(key, 0)) for key in left | right}
        return {key: None if a is None or b is None else a + b for key, (a, b) in pairs.items()}
    if expr.kind is AffineBinaryOpKind.Mul:
        for terms, scale in ((left, right), (right, left)):
            if scale.keys() == {_OFFSET}:
                by = scale[_OFFSET]
                return {
                    key: None if factor is None or by is None else factor * by
                    for key, factor in terms.items()
                }
    return None


def as_strides(layout: AffineMap, rank: int) -> StridedLayoutAttr | NoneAttr | None:
    """The same layout in today's spelling, if it has one."""
    if layout == AffineMap.identity(rank):
        return NoneAttr()
    if layout.num_dims != rank or len(layout.results) != 1 or not (factors := _factors(layout.results[0])):
        return None
    return StridedLayoutAttr([factors.get(dim, 0) for dim in range(rank)], factors.get(_OFFSET, 0))
