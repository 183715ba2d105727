"""Chooses how many of an op's innermost loops to merge, where the last alone would leave many lanes empty."""

from collections.abc import Sequence

from xdsl.ir import Operation

from iree_lite.analysis import structured
from iree_lite.analysis.access import is_view
from iree_lite.analysis.index import Index, product
from iree_lite.analysis.values import Facts, static_shape
from iree_lite.dialects.upstream import linalg, scf, tensor
from iree_lite.passes.schedule import tuning
from iree_lite.rewrite.editing import users
from iree_lite.rewrite.generics import accesses
from iree_lite.support.integers import round_up
from iree_lite.target.machines import Target


def _is_slicing(op: Operation) -> bool:
    return "static_strides" in op.properties


def _keeps_axes_whole(neighbour: object, count: int) -> bool:
    """Whether a tensor's producer or user leaves its last axes dense, so that merging them needs no copy."""
    if not isinstance(neighbour, Operation):
        return True
    if not _is_slicing(neighbour):
        is_fill = isinstance(neighbour, linalg.StructuredOp) and not any(map(static_shape, neighbour.inputs))
        return is_fill or not is_view(neighbour)
    facts = Facts()
    is_write = not neighbour.results or isinstance(neighbour, tensor.InsertSliceOp)
    box, whole = facts.slice(neighbour), facts.shape(neighbour.operands[int(is_write)])
    if any(size.terms for size in whole[1 - count :]):  # Its type would not show that the axes are dense.
        return False
    return box.sizes[1 - count :] == whole[1 - count :] and all(step == 1 for step in box.strides[-count:])


def can_collapse(op: linalg.StructuredOp, count: int) -> bool:
    """Whether the last loops are of one kind, and are the last axes of every operand that has one of them."""
    is_plain = structured.on_tensors(op) and not is_view(op)
    uses_indices = any(isinstance(inner, linalg.IndexOp) for inner in op.walk())
    if not is_plain or uses_indices or "library_call" in op.properties or len(set(op.iterators[-count:])) > 1:
        return False

    loops = list(range(len(op.iterators)))[-count:]
    for value, indexing in accesses(op):
        if indexing.used_dims().isdisjoint(loops):
            continue
        last = [structured.plain_dim(expr) for expr in indexing.results[-count:]]
        earlier = {dim for expr in indexing.results[:-count] for dim in expr.used_dims()}
        if last != loops or not earlier.isdisjoint(loops) or not _keeps_axes_whole(value.owner, count):
            return False
    slicing_users = [user for result in op.results for user in users(result) if _is_slicing(user)]
    return all(_keeps_axes_whole(user, count) for user in slicing_users)


def loops_to_collapse(op: linalg.StructuredOp, sizes: Sequence[Index], target: Target) -> int | None:
    """How many loops to merge, or None for just the one. `sizes` may be those of a chunk of the op."""
    if not sizes or isinstance(
        op.parent_op(), scf.ForOp
    ):  # A tile already has the shape that its nest wants.
        return None
    lanes = target.vector_bytes // 4
    count, trips, whole = 1, sizes[-1], structured.domain(op, Facts())
    while count < len(sizes):
        fills_lanes = trips.low >= tuning.FULL_LANES * round_up(trips.low, lanes)
        if trips.multiple % lanes == 0 if trips.terms else fills_lanes:
            break
        if sizes[-count] != whole[-count] or not can_collapse(op, count + 1):
            break
        count += 1
        trips *= sizes[-count]
    return count if count > 1 else None


def collapsed_sizes(sizes: Sequence[Index], count: int | None) -> list[Index]:
    """The loop sizes with the last `count` loops merged into the last: 64x7x7 and 2 give 64x1x49."""
    if not count:
        return list(sizes)
    return [*sizes[:-count], *[Index(1)] * (count - 1), product(sizes[-count:])]
