"""What each read costs in a reduction's inner loop, and whether a packed copy of its operand would pay."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd, prod

from iree_lite.analysis import structured
from iree_lite.analysis.network import is_weight
from iree_lite.analysis.values import bytes_of
from iree_lite.passes.schedule.profile import TRANSPOSE, Profile, Touch, Walk
from iree_lite.target.machines import LINE_BYTES, Target

_WORTH_PACKING = 24
"""How often each element must be read for a copy to pay, if it only improves the layout in the cache."""
_NEARLY_FREE = 512


@dataclass(frozen=True)
class Load:
    """The costs are those of one vector, or of one scalar to broadcast."""

    touch: Touch
    loads: int
    shuffles: int = 0
    l2_bytes: int = 0
    packing: float | None = None
    """The cycles that packing the operand takes, if it is to be packed."""


def load_of(
    profile: Profile, touch: Touch, lane: int, folded: Sequence[int], target: Target, may_pack: bool
) -> Load:
    """`folded` has the reduction loops in their order."""
    lanes, reuse, is_along = profile.lanes(lane, target), profile.reuse(touch), touch.moves(lane)
    size, loads = lanes * bytes_of(touch.source.type), touch.loads(lane, lanes)
    steps = prod(profile.sizes[dim] for dim in folded if touch.moves(dim) and dim != lane)
    jump = next((touch.strides[dim] for dim in reversed(folded) if touch.moves(dim)), 0)
    is_far = touch.footprint > target.l1_bytes
    # Its vectors straddle cache lines, or one panel of it crowds into a few of the cache's sets.
    alignment = gcd(*(stride for dim, stride in enumerate(touch.strides) if dim != lane))
    is_split = is_along and loads == 1 and size >= LINE_BYTES and alignment % size != 0
    is_spread = jump >= 8 * LINE_BYTES and steps * jump > target.l2_bytes // 4
    if is_along:
        l2_bytes = size if is_far and reuse > 1 and steps * size * 4 > target.l1_bytes else 0
        pays = (
            is_weight(touch.source)
            or loads > 1
            or (is_far and reuse > (_WORTH_PACKING if is_split or is_spread else _NEARLY_FREE))
        )
    else:
        l2_bytes = LINE_BYTES // 4 if is_far and jump >= LINE_BYTES else 0
        pays = is_spread and reuse > 4 * _WORTH_PACKING
    if may_pack and pays and touch.number is not None and structured.axis_loops(profile.op, touch.number):
        each = 0 if is_weight(touch.source) else 2 * TRANSPOSE if loads > 1 or not is_along else TRANSPOSE
        return Load(touch, 1, 0, l2_bytes * is_along, touch.footprint / size * each)
    return Load(touch, loads + is_split, 2 * (touch.walks[lane] is Walk.EVERY_OTHER), l2_bytes)
