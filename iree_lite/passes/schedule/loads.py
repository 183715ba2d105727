"""What each read costs in a reduction's inner loop, and whether a packed copy of its operand would pay."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd, prod

from iree_lite.analysis import structured
from iree_lite.analysis.schedule import Schedule
from iree_lite.dialects.upstream import linalg
from iree_lite.passes.schedule import tuning
from iree_lite.passes.schedule.model import MemoryAccess, NestModel, Stride
from iree_lite.target.machines import Target


@dataclass(frozen=True)
class LoadCost:
    """The cost of one vector of an access, or of one scalar to broadcast."""

    access: MemoryAccess
    loads: int
    shuffles: int = 0
    l2_bytes: int = 0
    """What it takes from the L2 cache, because the L1 cache cannot keep it between uses."""
    packing_cycles: float | None = None
    """The time to pack the whole operand, or None if it is read where it is."""


def load_cost(
    model: NestModel,
    access: MemoryAccess,
    lane: int,
    reduction: Sequence[int],
    target: Target,
    may_pack: bool,
) -> LoadCost:
    """The cost of a read with `lane` across the lanes and the `reduction` loops in that order."""
    lanes, reuse = model.lanes(lane, target), model.reuse(access)
    vector_bytes, loads = lanes * access.element_bytes, access.loads_per_vector(lane, lanes)
    is_vector = access.depends_on(lane)

    # A panel is what the reduction loops of one register tile read of the operand.
    panel_loops = [dim for dim in reduction if access.depends_on(dim)]
    panel_rows = prod(model.sizes[dim] for dim in panel_loops if dim != lane)
    row_stride = access.stride_bytes[panel_loops[-1]] if panel_loops else 0
    overflows_l1 = access.footprint > target.l1_bytes
    is_scattered = (
        row_stride >= tuning.SCATTERED_STRIDE_LINES * target.line_bytes
        and panel_rows * row_stride > target.l2_bytes * tuning.L2_BLOCK_SHARE
    )
    alignment = gcd(*(stride for dim, stride in enumerate(access.stride_bytes) if dim != lane))
    fills_lines = is_vector and loads == 1 and vector_bytes >= target.line_bytes
    straddles_lines = fills_lines and alignment % vector_bytes != 0

    if is_vector:
        leaves_l1 = overflows_l1 and panel_rows * vector_bytes > target.l1_bytes * tuning.L1_ROWS_SHARE
        l2_bytes = vector_bytes if leaves_l1 and reuse > 1 else 0
        is_awkward = straddles_lines or is_scattered
        reuse_needed = tuning.WORTH_PACKING if is_awkward else tuning.ALWAYS_WORTH_PACKING
        packing_pays = access.is_weight or loads > 1 or (overflows_l1 and reuse > reuse_needed)
        # Short rows that follow each other are a panel already, which other ops may share.
        is_narrow = model.sizes[lane] * 8 <= lanes * target.vector_registers
        is_dense = (
            access.strides[lane] is Stride.UNIT and row_stride == model.sizes[lane] * access.element_bytes
        )
        packing_pays &= not (access.is_weight and is_narrow and is_dense)
    else:
        # Each scalar brings a cache line, which a few neighbouring rows of the tile share.
        l2_bytes = target.line_bytes // 4 if overflows_l1 and row_stride >= target.line_bytes else 0
        packing_pays = is_scattered and reuse > tuning.WORTH_PACKING_SCALARS

    if (
        may_pack
        and packing_pays
        and access.operand is not None
        and structured.axis_loops(model.op, access.operand)
    ):
        is_plain_copy = is_vector and loads == 1
        cycles_per_vector = 0 if access.is_weight else tuning.TRANSPOSE_COST * (1 if is_plain_copy else 2)
        packing_cycles = access.footprint / vector_bytes * cycles_per_vector
        return LoadCost(access, 1, 0, l2_bytes if is_vector else 0, packing_cycles)
    shuffles = 2 if access.strides[lane] is Stride.TWO else 0
    return LoadCost(access, loads + straddles_lines, shuffles, l2_bytes)


def packed_loop(op: linalg.StructuredOp, number: int, schedule: Schedule) -> int | None:
    """The loop whose register tile goes innermost in a packed input, or None if the input cannot be packed.

    It is the loop across the lanes if the input depends on it, or else that with the most rows in registers.
    """
    loops = structured.axis_loops(op, number) or []
    if schedule.lane is not None and schedule.lane in loops:
        return schedule.lane
    unrolled = [
        dim for dim in structured.independent_loops(op) or () if dim in loops and schedule.vector[dim] > 1
    ]
    return max(reversed(unrolled), key=lambda dim: schedule.vector[dim], default=None)
